//! A head with a disc in it that swings and swells, scanned with golden-angle spokes.

use std::f64::consts::TAU;

use larmor::mri::{self, Frames, Phantom};
use larmor::ndarray::{Array2, Array3, ArrayD, Axis, s};
use larmor::num_complex::Complex32;
use larmor::{Device, Nufft, Result, Trajectory};

pub const SPOKES_PER_FRAME: usize = 13;
const COILS: usize = 8;

pub struct Scan {
    pub k: Trajectory,
    pub frames: Frames,
    pub samples: Array2<Complex32>,
    /// Each frame as the coils see it: times their root sum of squares.
    pub movie: Array3<f32>,
}

impl Scan {
    /// For square images of this `length`.
    pub fn new(length: usize, frames: usize) -> Result<Self> {
        let (shape, per_frame) = ([length; 2], SPOKES_PER_FRAME * 2 * length);
        let phantom = Phantom::new(&shape, COILS)?;
        let (head, maps) = (phantom.image::<f32>()?, phantom.maps::<f32>()?);
        let mut movie = Array3::from_shape_fn((frames, length, length), |(frame, y, x)| {
            let (sine, cosine) = (TAU * frame as f64 / frames as f64).sin_cos();
            let [down, right] = [y, x].map(|at| at as f64 / length as f64 - 0.5);
            let depth = 0.08 + 0.02 * cosine - (down - 0.18).hypot(right - 0.08 * sine);
            head[[y, x]].re + 0.6 * (0.5 + depth * length as f64).clamp(0.0, 1.0) as f32
        });

        let k = mri::golden_angle(frames * SPOKES_PER_FRAME, 2 * length)?;
        let mut samples = Array2::zeros((COILS, 0));
        for (frame, image) in movie.outer_iter().enumerate() {
            let spokes = k
                .points()
                .slice_move(s![frame * per_frame..(frame + 1) * per_frame, ..]);
            let spokes = Trajectory::new(spokes, k.units().clone())?;
            let nufft = Nufft::builder(&shape, &spokes)
                .batch(COILS)
                .build(&Device::cpu())?;
            let measured = nufft.forward(&(&maps * &image))?;
            samples
                .append(Axis(1), measured.slice(s![.., ..]))
                .expect("the coils are the same");
        }
        movie *= &maps.mapv(|map| map.norm_sqr()).sum_axis(Axis(0)).sqrt();
        Ok(Self {
            frames: Frames::consecutive(k.len(), per_frame)?,
            k,
            samples,
            movie,
        })
    }

    /// The relative distance of the frames' magnitudes from the truth.
    pub fn error(&self, frames: &ArrayD<Complex32>) -> f32 {
        let misfit = frames.mapv(Complex32::norm) - &self.movie;
        (misfit.pow2().sum() / self.movie.pow2().sum()).sqrt()
    }
}
