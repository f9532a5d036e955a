//! Samples that lie on the image's own grid of frequencies.

use super::super::stacked::max_deviation;
use crate::cpu::zeroed_vec;
use crate::{Real, Result, Trajectory, Units};

/// Weights that differ by fewer roundings than this are equal.
const ROUNDINGS: f64 = 4.0;

pub(crate) struct Lattice {
    /// For each sample, the row-major index of its frequencies modulo the image's lengths.
    pub cells: Vec<usize>,
    pixels: usize,
    /// The length of the last axis that has more than one pixel.
    line: usize,
}

/// The whole number of cycles per field of view that is within `limit` of a coordinate, with its rounding.
fn whole(cycles: f64, limit: f64) -> Option<f64> {
    let nearest = cycles.round();
    ((cycles - nearest).abs() + f64::EPSILON * cycles.abs() <= limit).then_some(nearest)
}

fn cycles_per_unit(shape: &[usize], trajectory: &Trajectory) -> Vec<f64> {
    // Along one pixel, every frequency is zero.
    let along = |(axis, &length)| f64::from(length > 1) * trajectory.cycles_per_unit(axis, length);
    shape.iter().enumerate().map(along).collect()
}

/// Each sample's frequencies in whole cycles per field of view, unless there are none or one is farther than `limit`.
fn rounded(shape: &[usize], trajectory: &Trajectory, limit: f64) -> Result<Option<Vec<f64>>> {
    let coordinates = trajectory.on_image(shape)?;
    let per_unit = cycles_per_unit(shape, trajectory);
    let values = coordinates.values().iter().zip(per_unit.iter().cycle());
    let cycles: Option<Vec<_>> = values
        .map(|(value, per_unit)| whole(value * per_unit, limit))
        .collect();
    Ok(cycles.filter(|cycles| !cycles.is_empty()))
}

impl Lattice {
    /// `None` unless moving the samples onto the grid keeps well within the `tolerance`.
    pub fn find(shape: &[usize], trajectory: &Trajectory, tolerance: f64) -> Result<Option<Self>> {
        let Some(cycles) = rounded(shape, trajectory, max_deviation(tolerance))? else {
            return Ok(None);
        };
        let cell = |point: &[f64]| {
            let step = |cell: usize, (&k, &length): (&f64, &usize)| {
                cell * length + (k as i64).rem_euclid(length as i64) as usize
            };
            point.iter().zip(shape).fold(0, step)
        };
        Ok(Some(Self {
            cells: cycles.chunks(shape.len()).map(cell).collect(),
            pixels: shape.iter().product(),
            line: shape
                .iter()
                .copied()
                .rfind(|&length| length > 1)
                .unwrap_or(1),
        }))
    }

    /// The exact frequencies of a Cartesian trajectory that is within the rounding of `f32` of them.
    pub fn unrounded(shape: &[usize], trajectory: &Trajectory) -> Result<Option<Trajectory>> {
        let longest = shape.iter().copied().max().unwrap_or(0);
        let cycles = rounded(shape, trajectory, f64::from(f32::EPSILON) * longest as f64)?;
        let exact = |cycles| {
            let points = ndarray::Array2::from_shape_vec((trajectory.len(), shape.len()), cycles);
            Trajectory::of_valid(
                points.expect("each sample has its row"),
                Units::CyclesPerFov,
            )
        };
        Ok(cycles.map(exact))
    }

    /// The sum of the samples' weights in each cell.
    fn sums(&self, weight: impl Fn(usize) -> f64) -> Result<Vec<f64>> {
        let mut sums = zeroed_vec(self.pixels)?;
        for (sample, &cell) in self.cells.iter().enumerate() {
            sums[cell] += weight(sample);
        }
        Ok(sums)
    }

    /// Each sample's share of k-space, which it divides with any others in its cell.
    pub fn density<T: Real>(&self) -> Result<Vec<T>> {
        let counts = self.sums(|_| 1.0)?;
        let share = |&cell: &usize| T::rounded(1.0 / (counts[cell] * self.pixels as f64));
        Ok(self.cells.iter().map(share).collect())
    }

    /// Whether the samples' weights are the same all along each line, as where whole readouts were measured.
    pub fn has_even_lines<T: Real>(&self, weight: impl Fn(usize) -> T) -> Result<bool> {
        let rounding = ROUNDINGS * T::epsilon().into();
        let is_even = |line: &[f64]| {
            line.iter()
                .all(|sum| (sum - line[0]).abs() <= rounding * line[0].abs())
        };
        Ok(self
            .sums(|sample| weight(sample).into())?
            .chunks(self.line)
            .all(is_even))
    }
}
