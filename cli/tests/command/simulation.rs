//! Scans of objects that change while they are measured, summed exactly.

use larmor::Trajectory;
use larmor::ndarray::{Array2, indices};
use larmor::num_complex::Complex64;

use crate::*;

/// In pixels from the centre.
pub type Position = [f64; 2];

fn position((row, column): (usize, usize)) -> Position {
    [row, column].map(|index| index as f64 - (SIDE / 2) as f64)
}

/// Smooth enough for a round k-space to hold all of it.
pub fn spot([x, y]: Position, centre: Position) -> f64 {
    (-((x - centre[0]).powi(2) + (y - centre[1]).powi(2)) / 8.0).exp()
}

pub fn map(value: impl Fn(Position) -> f64) -> Array2<f64> {
    Array2::from_shape_fn((SIDE, SIDE), |pixel| value(position(pixel)))
}

pub fn images(count: usize, value: impl Fn(usize, Position) -> f64) -> ArrayD<Complex32> {
    let pixel = |(image, row, column)| (value(image, position((row, column))) as f32).into();
    Array3::from_shape_fn((count, SIDE, SIDE), pixel).into_dyn()
}

/// `[readouts, length, 2]`, in cycles per field of view.
pub fn in_readouts(k: &Trajectory, length: usize) -> Array3<f64> {
    let points = &k.points() * (SIDE as f64 / TAU);
    points
        .into_shape_clone((k.len() / length, length, 2))
        .unwrap()
}

/// `[readouts, length]` of one coil. `object` is given the readout and the sample within it.
pub fn measure(
    points: &Array3<f64>,
    object: impl Fn((usize, usize), Position) -> Complex64,
) -> Array2<Complex32> {
    let (readouts, length, _) = points.dim();
    Array2::from_shape_fn((readouts, length), |(readout, at)| {
        let k = [0, 1].map(|axis| TAU * points[[readout, at, axis]] / SIDE as f64);
        let term =
            |[x, y]: Position| object((readout, at), [x, y]) * Complex64::cis(-k[0] * x - k[1] * y);
        let sum: Complex64 = indices((SIDE, SIDE))
            .into_iter()
            .map(position)
            .map(term)
            .sum();
        Complex32::new(sum.re as f32, sum.im as f32)
    })
}
