//! Scans under a memory limit and across ranks, against the same scans without.

mod limits;
mod ranks;
mod stress;

use larmor::mri::{
    self, Encoding, EncodingBuilder, Frames, MapMethod, Method, OffResonance, Phantom,
    Reconstructed, Reconstruction,
};
use larmor::ndarray::{Array1, Array2, ArrayD, ArrayRef, Axis, Dimension, Ix2, Slice};
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, Error, Ranks, Result, Trajectory};

use crate::support::{devices, norm, pool_of, random, widen};
use crate::transform::measure::is_emulated;

const SHAPE: [usize; 2] = [40, 33];
const READOUT: usize = 80;

/// The pipeline's transforms are good to 1e-5, and its weights to 1e-4. Its solvers magnify that.
const PIPELINE_TOLERANCE: f64 = 1e-3;

/// A count of its own, under a limit that is never reached.
fn counted(device: &Device) -> Device {
    device.with_memory_limit(1 << 60)
}

/// Each thread has scratch memory of its own, which limits as small as these would feel.
fn on_two_threads<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    pool_of(2).install(work)
}

/// Under the first limit from `least` bytes on that allows groups of several coils, but not of all.
/// What is enough depends on the device, and on the CPU's number of threads.
#[track_caller]
fn in_groups(builder: &EncodingBuilder<'_, f32>, device: &Device, least: f64) -> Encoding<f32> {
    let limits = (0..40).map(|step| (least * 1.2f64.powi(step)) as u64);
    let mut encodings = limits.flat_map(|limit| builder.build(&device.with_memory_limit(limit)));
    let encoding = encodings
        .find(|encoding| encoding.coils_at_once() > 1)
        .unwrap();
    assert!(encoding.coils_at_once() < encoding.maps().shape()[0]);
    encoding
}

#[track_caller]
fn assert_close<D: Dimension>(
    actual: &ArrayRef<Complex32, D>,
    expected: &ArrayRef<Complex32, D>,
    most: f64,
    case: impl std::fmt::Debug,
) {
    assert_eq!(actual.shape(), expected.shape());
    let (distance, size) = (
        norm(&(widen(actual) - widen(expected))),
        norm(&widen(expected)),
    );
    assert!(
        distance <= most * size,
        "{:.1e} for {case:?}",
        distance / size
    );
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Gridding,
    GivenMaps,
    /// With whitening, compression, ESPIRiT and gradient delays.
    Defaults,
    OffResonance,
    Frames,
    Basis,
    Stack,
    /// So that the noise has to be found by a trial.
    FewSamples,
}

const CASES: [Case; 8] = [
    Case::Gridding,
    Case::GivenMaps,
    Case::Defaults,
    Case::OffResonance,
    Case::Frames,
    Case::Basis,
    Case::Stack,
    Case::FewSamples,
];

/// Those that a device can run in a reasonable time.
fn cases(device: &Device) -> &'static [Case] {
    if is_emulated(device) {
        &[Case::Defaults]
    } else {
        &CASES
    }
}

struct Scan {
    case: Case,
    shape: Vec<usize>,
    k: Trajectory,
    samples: Array2<Complex32>,
    maps: ArrayD<Complex32>,
    noise: Array2<Complex32>,
    frames: Frames,
    basis: Array2<Complex32>,
    field: OffResonance,
}

fn matrix(rows: usize, columns: usize, seed: u64) -> Array2<Complex32> {
    random(&[rows, columns], seed)
        .into_dimensionality::<Ix2>()
        .unwrap()
}

impl Scan {
    fn new(case: Case, coils: usize) -> Result<Self> {
        let (shape, k) = match case {
            Case::Stack => (
                vec![6, 20, 21],
                mri::stack(&mri::golden_angle(24, 40)?, 6, 0)?,
            ),
            Case::FewSamples => (SHAPE.into(), mri::golden_angle(4, READOUT)?),
            _ => (SHAPE.into(), mri::golden_angle(52, READOUT)?),
        };
        let phantom = Phantom::new(&shape, coils)?;
        let hertz = ArrayD::from_shape_fn(&shape[..], |at| 2.0 * at[0] as f64 - 30.0);
        let times = Array1::from_shape_fn(k.len(), |sample| 5e-5 * (sample % READOUT) as f64);
        Ok(Self {
            samples: phantom.samples(&k)? + matrix(coils, k.len(), 1) * 0.2,
            maps: phantom.maps()?,
            noise: matrix(coils, 200, 2),
            frames: Frames::consecutive(k.len(), k.len() / 4)?,
            basis: Array2::from_shape_fn((4, 2), |(frame, order)| {
                (frame.pow(order as u32) as f32).into()
            }),
            field: OffResonance::new(&hertz, &times)?,
            case,
            shape,
            k,
        })
    }

    fn run(&self, ranks: &Ranks, device: &Device) -> Result<Reconstructed<f32>> {
        let own = Slice::from(ranks.share(self.samples.nrows()));
        let (maps, noise) = (
            self.maps.slice_axis(Axis(0), own),
            self.noise.slice_axis(Axis(0), own),
        );
        let job = Reconstruction::new(&self.shape, &self.k)
            .iterations(6)
            .ranks(ranks);
        let mut job = match self.case {
            Case::Gridding => job.method(Method::Gridding),
            Case::GivenMaps => job.method(Method::Sense).maps(maps).noise(noise),
            Case::Defaults => job.noise(noise).virtual_coils(5).correct_delays(READOUT),
            Case::OffResonance => job
                .method(Method::TotalVariation)
                .maps(maps)
                .off_resonance(&self.field),
            Case::Frames => job
                .frames(&self.frames)
                .map_method(MapMethod::LowResolution),
            Case::Basis => job
                .frames(&self.frames)
                .basis(&self.basis)
                .map_method(MapMethod::LowResolution),
            Case::Stack | Case::FewSamples => job.maps(maps),
        };
        job.run(&self.samples.slice_axis(Axis(0), own), device)
    }
}
