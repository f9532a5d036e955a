//! A reconstruction that is prepared once, and what its images share.

use larmor::mri::{self, MapMethod, Method, Phantom, Reconstruction};
use larmor::ndarray::{Array2, Axis, Ix2, concatenate, s};
use larmor::num_complex::Complex32;
use larmor::{Nufft, Topic, Trajectory};

use super::*;

/// As in the tests of the one call, so that a GPU compiles no more kernels.
const SHAPE: [usize; 2] = [48, 45];
const COILS: usize = 4;

struct Subject {
    k: Trajectory,
    image: ArrayD<Complex32>,
    maps: ArrayD<Complex32>,
}

impl Subject {
    fn new() -> Result<Self> {
        let phantom = Phantom::new(&SHAPE, COILS)?;
        Ok(Self {
            k: mri::golden_angle(55, 96)?,
            image: phantom.image()?,
            maps: phantom.maps()?,
        })
    }

    fn samples(
        &self,
        maps: &ArrayD<Complex32>,
        image: &ArrayD<Complex32>,
    ) -> Result<Array2<Complex32>> {
        let builder = Nufft::builder(&SHAPE, &self.k).batch(COILS);
        let samples = builder.build(&Device::cpu())?.forward(&(maps * image))?;
        Ok(samples.into_dimensionality::<Ix2>().unwrap())
    }

    fn job(&self) -> Reconstruction<'_, f32> {
        Reconstruction::new(&SHAPE, &self.k).iterations(20)
    }

    /// The image with a phase that changes from side to side, as a field gradient gives it.
    fn with_phase_ramp(&self) -> ArrayD<Complex32> {
        let ramp =
            ArrayD::from_shape_fn(&SHAPE[..], |at| Complex32::cis(2.0 + 0.05 * at[1] as f32));
        &self.image * ramp
    }
}

/// The mean angle in radians between the phase of `later / first`, and that of `truth / object`.
fn phase_error(first: &Exact, later: &Exact, object: &Exact, truth: &Exact) -> f64 {
    let conj = |image: &Exact| image.mapv(|z| z.conj());
    let errors = later * conj(first) * conj(truth) * object;
    errors.mapv(|z| z.norm() * z.arg().abs()).sum() / errors.mapv(|z| z.norm()).sum()
}

fn has_new_maps(result: &mri::Reconstructed<f32>) -> bool {
    let about_maps = result
        .notes()
        .iter()
        .filter(|note| note.topic == Topic::Maps);
    about_maps.count() > 1
}

#[test]
fn a_large_stream_repeats_the_one_call_and_keeps_each_frames_phase() -> Result<()> {
    let subject = Subject::new()?;
    let later_image = subject.with_phase_ramp();
    let first = subject.samples(&subject.maps, &subject.image)?;
    let later = subject.samples(&subject.maps, &later_image)?;
    for device in devices() {
        let jobs: [&dyn Fn() -> _; 3] = [
            &|| subject.job(),
            &|| subject.job().method(Method::Gridding),
            &|| subject.job().map_method(MapMethod::LowResolution),
        ];
        let mut phases = Vec::new();
        for job in jobs {
            let mut stream = job().prepare(&first, device)?;
            let (result, before) = (stream.run(&later)?, widen(stream.run(&first)?.image()));
            assert!(!has_new_maps(&result), "{result}");
            let alone = widen(job().run(&first, device)?.image());
            assert!(distance(&before, &alone) < 1e-3, "{result}");
            let (object, truth) = (widen(&subject.image), widen(&later_image));
            let error = phase_error(&before, &widen(result.image()), &object, &truth);
            assert!(error < 0.02, "{error} for {result}");
            phases.push(before);
        }
        // Every method has the same reference.
        let object = widen(&subject.image);
        for image in &phases[1..] {
            assert!(phase_error(&phases[0], image, &object, &object) < 0.03);
        }
    }
    Ok(())
}

#[test]
fn a_large_stream_estimates_maps_again_where_they_stop_fitting() -> Result<()> {
    let subject = Subject::new()?;
    let first = subject.samples(&subject.maps, &subject.image)?;
    let (head, tail) = (
        subject.maps.slice_axis(Axis(0), (..1).into()),
        subject.maps.slice_axis(Axis(0), (1..).into()),
    );
    let moved_coils = concatenate(Axis(0), &[tail, head]).unwrap();
    let moved = subject.samples(&moved_coils, &subject.image)?;
    let faint_and_noisy = &first * 0.001 + random::<f32>(first.shape(), 1).slice(s![.., ..]);
    for device in devices() {
        let mut stream = subject.job().prepare(&first, device)?;
        assert!(!has_new_maps(&stream.run(&faint_and_noisy)?));
        let result = stream.run(&moved)?;
        assert!(has_new_maps(&result));
        let alone = subject.job().run(&moved, device)?;
        assert!(image_error(&widen(result.image()), &widen(alone.image())) < 0.02);
        assert!(!has_new_maps(&stream.run(&moved)?));
    }
    Ok(())
}

#[test]
fn gridding_keeps_the_root_sum_of_squares() -> Result<()> {
    let (subject, cpu) = (Subject::new()?, Device::cpu());
    let samples = subject.samples(&subject.maps, &subject.image)?;
    let result = subject.job().method(Method::Gridding).run(&samples, &cpu)?;
    let nufft = Nufft::builder(&SHAPE, &subject.k)
        .batch(COILS)
        .tolerance(1e-5);
    let coils = widen(
        &nufft
            .build(&cpu)?
            .adjoint(&(&samples * &result.weights()?))?,
    );
    let expected = coils.map_axis(Axis(0), |pixel| Complex64::from(norm(&pixel)));
    let magnitudes = widen(result.image()).mapv(|z| Complex64::from(z.norm()));
    assert!(distance(&magnitudes, &expected) < 1e-4);
    Ok(())
}

#[test]
fn a_stream_works_under_a_tight_limit_and_after_bad_samples() -> Result<()> {
    let subject = Subject::new()?;
    let samples = subject.samples(&subject.maps, &subject.image)?;
    let job = || subject.job().maps(&subject.maps);
    let counted = Device::cpu().with_memory_limit(u64::MAX);
    let expected = widen(job().run(&samples, &counted)?.image());

    let limited = Device::cpu().with_memory_limit(counted.peak_bytes());
    let mut stream = job().prepare(&samples, &limited)?;
    assert_names(stream.run(&samples.slice(s![1.., ..])), "samples");
    assert_names(stream.run(&(&samples * f32::NAN)), "samples");
    for _ in 0..2 {
        assert!(distance(&widen(stream.run(&samples)?.image()), &expected) < 1e-3);
    }
    Ok(())
}

#[test]
fn a_large_image_that_stays_on_the_device_is_the_one_that_the_host_gets() -> Result<()> {
    let subject = Subject::new()?;
    let samples = subject.samples(&subject.maps, &subject.image)?;
    for device in devices() {
        let expected = widen(subject.job().run(&samples, device)?.image());
        let there = DeviceArray::from_host(device, &samples)?;
        let prepared = subject
            .job()
            .prepare(&samples, device)?
            .run_to_device(&there)?;
        for result in [prepared, subject.job().run_to_device(there)?] {
            assert_eq!(result.image().device(), device);
            assert_close(result.image(), &expected, 1e-3);
        }
    }
    Ok(())
}
