//! A phantom in an uneven field: two gradient echoes, and an echo-planar pair encoded along axis 0.

use std::f32::consts::TAU;

use larmor::mri::Phantom;
use larmor::ndarray::{Array1, Array2, ArrayRef2, Zip};
use larmor::num_complex::Complex32;

pub const ECHO_SPACING: f64 = 0.002;

/// Spins in each pixel, along the phase-encoding axis.
const SPINS: usize = 8;

/// The most noise in a real or an imaginary part. The brain has a density of 0.2.
const NOISE: f32 = 0.004;

pub struct Scan {
    /// As a scan in an even field would show it, without noise.
    pub object: Array2<f32>,
    /// In Hz.
    pub field: Array2<f32>,
    pub echoes: [Array2<Complex32>; 2],
    pub up: Array2<f32>,
    pub down: Array2<f32>,
}

/// Two bumps, as above the sinuses and the ear, at a place in fields of view. They are steep
/// enough to fold the image over.
fn hertz(down: f32, across: f32) -> f32 {
    let bump = |centre: [f32; 2], width: f32| {
        (-((down - centre[0]).powi(2) + (across - centre[1]).powi(2)) / width.powi(2)).exp()
    };
    220.0 * bump([0.3, 0.45], 0.06) - 140.0 * bump([0.65, 0.7], 0.05)
}

impl Scan {
    pub fn new(shape @ [rows, columns]: [usize; 2], readout_time: f64) -> larmor::Result<Self> {
        let spins = Phantom::new(&[rows * SPINS, columns], 1)?.image::<f32>()?;
        let field_at =
            |row: f32, column: usize| hertz(row / rows as f32, column as f32 / columns as f32);
        // Line k of k-space is read at the time k / rows of the readout, from its middle.
        let scan = |signed_time: f64| {
            let lines = Array1::from_iter((0..rows).map(|line| line as f32 - (rows / 2) as f32));
            let mut image = Array2::<Complex32>::zeros(shape);
            for (column, mut pixels) in image.columns_mut().into_iter().enumerate() {
                for &k in &lines {
                    let signal = (0..rows * SPINS).map(|spin| {
                        let row = spin as f32 / SPINS as f32;
                        let turns =
                            k * (row + field_at(row, column) * signed_time as f32) / rows as f32;
                        spins[[spin, column]] * Complex32::cis(-TAU * turns)
                    });
                    let signal = signal.sum::<Complex32>() / (rows * SPINS) as f32;
                    for (row, pixel) in pixels.iter_mut().enumerate() {
                        *pixel += signal * Complex32::cis(TAU * k * row as f32 / rows as f32);
                    }
                }
            }
            image
        };
        let mut rng = fastrand::Rng::with_seed(1);
        let mut noisy = |image: Array2<Complex32>| {
            image.mapv(|pixel| {
                pixel + Complex32::new(rng.f32() - 0.5, rng.f32() - 0.5) * 2.0 * NOISE
            })
        };
        let field = Array2::from_shape_fn(shape, |(row, column)| field_at(row as f32, column));
        let first = scan(0.0);
        let turned = |&pixel: &Complex32, hertz: &f32| {
            pixel * Complex32::cis(-TAU * hertz * ECHO_SPACING as f32)
        };
        let second = Zip::from(&first).and(&field).map_collect(turned);
        Ok(Self {
            object: first.mapv(Complex32::norm),
            field,
            echoes: [noisy(first), noisy(second)],
            up: noisy(scan(readout_time)).mapv(Complex32::norm),
            down: noisy(scan(-readout_time)).mapv(Complex32::norm),
        })
    }

    /// The distance from the object, relative to it.
    pub fn error(&self, image: &ArrayRef2<f32>) -> f32 {
        ((&image.view() - &self.object).pow2().sum() / self.object.pow2().sum()).sqrt()
    }
}
