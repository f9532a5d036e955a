//! A scan whose every part may be extreme.

use larmor::mri::{self, Frames, OffResonance};
use larmor::ndarray::{Array1, Array2, ArrayD};
use larmor::num_complex::Complex32;
use larmor::{Device, Nufft, Result, Trajectory, Units};

use super::arguments::{matrix, sometimes, vector};
use crate::extremes::draw::Draw;

fn scattered(draw: &mut Draw, ndim: usize) -> Result<Trajectory> {
    let count = draw.pick(&[48, 0, 1, 2, 7]);
    let reach = draw.pick(&[3.0, 0.0, 1e-300, 1e6, 1e300]);
    let field_of_view = vec![draw.number(1.0); ndim];
    let units = draw.pick(&[
        Units::CyclesPerFov,
        Units::RadiansPerPixel,
        Units::CyclesPerPixel,
        Units::CyclesPerMetre { field_of_view },
    ]);
    let coordinate = || reach * (2.0 * draw.rng.f64() - 1.0);
    Trajectory::new(
        &Array2::from_shape_simple_fn((count, ndim), coordinate),
        units,
    )
}

fn trajectory(draw: &mut Draw, ndim: usize) -> Option<Trajectory> {
    let (readouts, samples) = (draw.count(4), draw.count(12));
    match (ndim, draw.rng.u8(..8)) {
        (2, 0) => draw.call("radial", |_| mri::radial(readouts, samples)),
        (2, 1) => draw.call("golden_angle", |_| mri::golden_angle(readouts, samples)),
        (2, 2) => draw.call("spiral", |draw| {
            mri::spiral(readouts, samples, draw.number(2.0))
        }),
        (3, 0) => draw.call("radial_3d", |_| mri::radial_3d(readouts, samples)),
        (3, 1..=4) => {
            let (ndim, axis) = (draw.pick(&[2, 1, 3]), draw.pick(&[0, 1, 2, 3, usize::MAX]));
            let planar = trajectory(draw, ndim)?;
            draw.call("stack", |draw| mri::stack(&planar, draw.count(3), axis))
        }
        _ => scattered(draw, ndim).ok(),
    }
}

fn frames(draw: &mut Draw, samples: usize) -> Option<Frames> {
    let frames = match draw.rng.u8(..3) {
        0 => draw.call("Frames::new", |draw| {
            let frames = [draw.count(0), 1, draw.count(2)];
            Frames::new(&frames.into_iter().cycle().take(samples).collect::<Vec<_>>())
        }),
        1 => draw.call("Frames::consecutive", |draw| {
            Frames::consecutive(draw.count(samples), draw.count(samples / 3))
        }),
        _ => draw.call("Frames::by_signal", |draw| {
            let signal = vector(draw, samples / 2, 1.0).to_vec();
            Frames::by_signal(&signal, draw.count(2), draw.count(3))
        }),
    }?;
    let members = (0..frames.count())
        .chain([usize::MAX])
        .map(|frame| frames.samples_of(frame).len());
    assert_eq!(members.sum::<usize>(), frames.sample_count());
    Some(frames)
}

fn off_resonance(draw: &mut Draw, image: &[usize], samples: usize) -> Option<OffResonance> {
    let map = |draw: &mut Draw| draw.reals(image).mapv(f64::from) * draw.number(50.0);
    let model = draw.call("OffResonance::new", |draw| {
        OffResonance::new(&map(draw), &vector(draw, samples, 5e-3))
    })?;
    if draw.rng.bool() {
        draw.call("with_decay", |draw| model.with_decay(&map(draw)))
    } else {
        Some(model)
    }
}

/// What most calls take. The arrays usually suit each other.
pub struct Scan {
    pub shape: Vec<usize>,
    pub k: Trajectory,
    pub coils: usize,
    pub samples: ArrayD<Complex32>,
    pub maps: ArrayD<Complex32>,
    pub weights: Array1<f32>,
    pub frames: Option<Frames>,
    pub basis: Option<Array2<Complex32>>,
    pub off_resonance: Option<OffResonance>,
    pub reproducible: bool,
}

impl Scan {
    pub fn new(draw: &mut Draw) -> Option<Self> {
        let (ndim, coils) = (draw.rng.usize(1..=3), draw.pick(&[2, 0, 1, 5]));
        let lengths = (0..ndim).map(|_| draw.pick(&[6, 1, 2, 3, 0, 7, 1 << 33, usize::MAX]));
        let mut shape = Vec::from_iter(lengths);
        shape.resize(draw.pick(&[ndim, ndim, ndim, ndim, 0, ndim + 1]), 2);
        let image: Vec<_> = shape.iter().map(|&length| length.min(7)).collect();
        let k = trajectory(draw, ndim)?;
        let frames = (draw.rng.u8(..5) < 2)
            .then(|| frames(draw, k.len()))
            .flatten();
        let has_basis = draw.rng.u8(..20) < if frames.is_some() { 10 } else { 1 };
        Some(Self {
            samples: draw.values(&[coils, k.len()]),
            maps: draw.values(&[&[coils], &image[..]].concat()),
            weights: draw.reals(&[k.len()]).into_flat(),
            basis: has_basis.then(|| matrix(draw, 3, 2)),
            off_resonance: sometimes(draw, |draw| off_resonance(draw, &image, k.len())).flatten(),
            reproducible: draw.rng.bool(),
            frames,
            coils,
            shape,
            k,
        })
    }

    pub fn nufft(&self, device: &Device) -> Result<Nufft<f32>> {
        let builder = Nufft::builder(&self.shape, &self.k).batch(self.coils);
        builder.reproducible(self.reproducible).build(device)
    }
}
