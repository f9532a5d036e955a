//! The passes against a direct convolution, on devices that are small or short of memory.

use ndarray::{ArrayD, Dimension, IxDyn};
use num_complex::Complex32;

use super::*;
use crate::backend::testing::{compile_only_device, minimal, watched_devices};
use crate::fft::convolution::{self, Coupling, HalfScales};
use crate::fft::gpu::tests::support::limits;
use crate::scalar::Precision;
use crate::{Device, DeviceArray, Error};

fn extent(shape: &[usize], batch: usize) -> Extent {
    Extent {
        precision: Precision::Single,
        shape: shape.to_vec(),
        couplings: vec![Coupling::Linear; shape.len()],
        members: 1,
        runs_all: false,
        batch,
        has_maps: true,
        reproducible: false,
        half: None,
    }
}

fn spectrum(device: &Device, extent: &Extent, lags: &Buffer, parities: &[bool]) -> Buffer {
    let kernel = convolution::Kernel {
        member: 0,
        lags,
        parities,
    };
    extent.add_to_spectrum(device, kernel, None).unwrap()
}

#[test]
fn a_small_device_short_of_memory_takes_the_coils_in_turns() {
    let (shape, coils) = ([20, 18], 25);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |shape: &[usize]| {
        ArrayD::from_shape_simple_fn(shape, || Complex32::new(rng.f32() - 0.5, rng.f32() - 0.5))
    };
    let (x, maps, any) = (random(&shape), random(&[coils, 20, 18]), random(&[41, 37]));
    let kernel = ArrayD::from_shape_fn(IxDyn(&[40, 36]), |at| {
        any[&at] + any[[40 - at[0], 36 - at[1]]].conj()
    });
    let exact = ArrayD::from_shape_fn(IxDyn(&shape), |to| {
        let term = |(from, &map): (IxDyn, &Complex32)| {
            let lag = kernel[[20 + to[0] - from[1], 18 + to[1] - from[2]]];
            maps[[from[0], to[0], to[1]]].conj() * lag * map * x[&from.slice()[1..]]
        };
        maps.indexed_iter().map(term).sum::<Complex32>()
    });
    for (device, probe) in watched_devices(minimal) {
        let upload = |host: &ArrayD<Complex32>| DeviceArray::from_host(&device, host).unwrap();
        let [x, maps, kernel, mut out] = [&x, &maps, &kernel, &x].map(upload);
        let spectrum = spectrum(&device, &extent(&shape, coils), kernel.buffer(), &[]);
        probe.leave_free(58 << 10);
        let plan = extent(&shape, coils).plan(&device).unwrap();
        let before = probe.counts();
        (plan.apply(
            (&spectrum, 0),
            x.buffer(),
            Some(maps.buffer()),
            out.buffer_mut(),
        ))
        .unwrap();
        let after = probe.counts();
        assert!(after.launches - before.launches >= 3 * 4);
        assert_eq!(
            (after.allocations, after.transfers),
            (before.allocations, before.transfers)
        );
        let norm = |values: &ArrayD<Complex32>| values.mapv(|v| v.norm_sqr()).sum().sqrt();
        assert!(norm(&(out.to_host().unwrap() - &exact)) < 1e-5 * norm(&exact));

        let reproducible = Extent {
            reproducible: true,
            ..extent(&shape, coils)
        };
        let [roomy, tight, starved] = [u64::MAX, 96 << 10, 24 << 10].map(|free| {
            probe.leave_free(free);
            let plan = reproducible.plan(&device)?;
            plan.apply(
                (&spectrum, 0),
                x.buffer(),
                Some(maps.buffer()),
                out.buffer_mut(),
            )?;
            out.to_host()
        });
        assert_eq!(roomy.unwrap(), tight.unwrap());
        assert!(matches!(starved, Err(Error::OutOfMemory { .. })));
    }
}

#[test]
fn frames_that_run_together_get_what_each_would_alone() -> Result<()> {
    const FRAMES: usize = 5;
    for (device, probe) in watched_devices(|_| ()) {
        let random =
            |shape: &[usize], seed| crate::linalg::random::<Complex32>(&device, shape, seed);
        let (x, maps) = (random(&[FRAMES, 10, 12], 1)?, random(&[9, 10, 12], 2)?);
        let single = Extent {
            members: FRAMES,
            ..extent(&[10, 12], 9)
        };
        let mut spectra = None;
        for member in 0..FRAMES {
            let lags = random(&[20, 24], member as u64)?;
            let kernel = convolution::Kernel {
                member,
                lags: lags.buffer(),
                parities: &[],
            };
            spectra = Some(single.add_to_spectrum(&device, kernel, spectra)?);
        }
        let (spectra, plan) = (spectra.unwrap(), single.plan(&device)?);
        let (mut expected, mut out, mut one) =
            (x.zeros_like()?, x.zeros_like()?, random(&[10, 12], 3)?);
        for member in 0..FRAMES {
            let frame = x.slice(member..member + 1)?;
            plan.apply(
                (&spectra, member),
                frame.buffer(),
                Some(maps.buffer()),
                one.buffer_mut(),
            )?;
            expected.set_part(&one, member * one.len())?;
        }
        // With room for all frames, and for two.
        let together = Extent {
            runs_all: true,
            reproducible: true,
            ..single
        };
        for (free, sweeps) in [(u64::MAX, 1), (100 << 10, 3)] {
            probe.leave_free(free);
            let plan = together.plan(&device)?;
            out.fill(Complex32::ONE)?;
            let before = probe.counts().launches;
            plan.apply(
                (&spectra, 0),
                x.buffer(),
                Some(maps.buffer()),
                out.buffer_mut(),
            )?;
            assert_eq!(probe.counts().launches - before, 4 * sweeps);
            assert_eq!(out.to_host()?, expected.to_host()?);
        }
    }
    Ok(())
}

#[test]
fn usual_shapes_take_one_pass_for_the_first_axis_and_waste_few_lanes() {
    let tuning = Tuning::new(&limits(1024, 227), Precision::Single);
    for shape in [&[256, 256][..], &[320, 320], &[255, 301], &[192; 3]] {
        for batch in [1, 8, 13, 20, 32] {
            let steps = Steps::choose(&tuning, &extent(shape, batch), usize::MAX);
            assert_eq!(steps.passes.len(), 2 * shape.len() - 1);
            let lanes = steps.sizes.lanes;
            assert!(lanes >= batch.min(4) && batch.next_multiple_of(lanes) <= batch + 1);
        }
    }
}

#[test]
fn a_sweep_of_convolutions_compiles_for_cuda() {
    for (precision, fp64) in [(Precision::Single, false), (Precision::Double, true)] {
        let Some((device, probe)) = compile_only_device(|limits| limits.fp64 = fp64) else {
            return;
        };
        for (shape, batch, has_maps) in [
            (&[256, 256][..], 32, true),
            (&[20, 9, 48], 3, false),
            (&[20_000], 2, true),
        ] {
            let extent = Extent {
                precision,
                has_maps,
                half: (batch == 2).then_some(HalfScales {
                    maps: 1.0,
                    spectrum: 1.0,
                }),
                ..extent(shape, batch)
            };
            let parities = vec![true; if has_maps { 0 } else { shape.len() }];
            let doubled_axes = shape.len() - parities.len();
            let lags = (extent.pixels() << doubled_axes) * precision.complex_bytes();
            spectrum(
                &device,
                &extent,
                &Buffer::zeros(&device, lags).unwrap(),
                &parities,
            );
            extent.plan(&device).unwrap();
            if batch == 32 {
                let couplings = vec![Coupling::Circular, Coupling::None];
                Extent {
                    couplings,
                    ..extent
                }
                .plan(&device)
                .unwrap();
            }
        }
        let is_pass = |source: &&String| source.contains("ENTRY_fft_convolve");
        assert!(probe.sources().iter().filter(is_pass).count() >= 12);
    }
}
