//! The interpolation matrix in pELL form, as an engine receives it: for each sample and axis, a
//! start cell and `width` weights. A row of the matrix is their Kronecker product.

use num_complex::Complex64;
use rayon::prelude::*;

use super::design::Design;
use super::trajectory::{Coordinates, Trajectory};
use super::turns::nearest_integer;
use super::window::Polynomial;
use crate::Result;
use crate::cpu::zeroed_vec;
use crate::fft::Axis;

/// Sample `m` is the sum over taps `j` of `weight[m][j] * grid[(start[m] + j) mod cells]`.
pub(crate) enum Rows<'a> {
    /// Real weights that kernels recompute, from one polynomial per axis.
    Computed {
        coordinates: Coordinates<'a>,
        polynomials: Vec<Polynomial>,
    },
    /// Complex weights that kernels load.
    Stored {
        /// `[sample][axis]`, each below its axis's `cells`.
        starts: Vec<u32>,
        /// `[sample][tap]`, with the taps of the first axis first.
        weights: Vec<Complex64>,
    },
}

impl<'a> Rows<'a> {
    /// The rows of a transform. An axis without a window is untransformed, and has the one weight 1.
    pub(super) fn of(trajectory: &'a Trajectory, design: &Design) -> Result<Self> {
        let Design { problem, windows } = design;
        let shape = problem.shape();
        let coordinates = trajectory.on_image(&shape)?;
        for axis in (0..shape.len()).filter(|&axis| windows[axis].is_none()) {
            let length = shape[axis];
            let expected = format!("a whole number below {length}, as the axis is untransformed");
            let is_index = |k: f64| k.fract() == 0.0 && (0.0..length as f64).contains(&k);
            trajectory.check_axis(axis, &expected, is_index)?;
        }
        if problem.stored_weights {
            Self::stored(&coordinates, design)
                .map(|(starts, weights)| Self::Stored { starts, weights })
        } else {
            Ok(Self::Computed {
                coordinates,
                polynomials: design.polynomials(),
            })
        }
    }

    /// None if weights are stored.
    pub fn polynomials(&self) -> &[Polynomial] {
        match self {
            Self::Computed { polynomials, .. } => polynomials,
            Self::Stored { .. } => &[],
        }
    }

    /// The parts of [`Rows::Stored`].
    pub(super) fn stored(
        coordinates: &Coordinates<'_>,
        design: &Design,
    ) -> Result<(Vec<u32>, Vec<Complex64>)> {
        Self::stored_at(design, &|sample, axis| {
            locate(coordinates, &design.problem.axes[axis], sample, axis)
        })
    }

    /// The same, where `locate` gives the start cell and the offset of a sample along an axis.
    pub(super) fn stored_at(
        design: &Design,
        locate: &(dyn Fn(usize, usize) -> (u32, f64) + Sync),
    ) -> Result<(Vec<u32>, Vec<Complex64>)> {
        let Design { problem, windows } = design;
        let (axes, taps) = (&problem.axes, problem.taps());
        let mut starts = zeroed_vec(problem.samples * axes.len())?;
        let mut weights = zeroed_vec(problem.samples * taps)?;
        let rows = starts
            .par_chunks_mut(axes.len())
            .zip(weights.par_chunks_mut(taps));
        rows.enumerate().for_each(|(sample, (starts, mut row))| {
            for (axis, (along, window)) in axes.iter().zip(windows).enumerate() {
                let (start, t) = locate(sample, axis);
                starts[axis] = start;
                let (taps, rest) = row.split_at_mut(along.width);
                match window {
                    Some(window) => {
                        for (tap, weight) in taps.iter_mut().zip(window.complex_weights(t)) {
                            *tap = weight;
                        }
                    }
                    None => taps.fill(Complex64::ONE),
                }
                row = rest;
            }
        });
        Ok((starts, weights))
    }

    /// A sample's start cell along `axis`, and its polynomial's argument (0 for stored weights).
    #[inline]
    pub fn locate(&self, axes: &[Axis], sample: usize, axis: usize) -> (u32, f64) {
        match self {
            Self::Stored { starts, .. } => (starts[sample * axes.len() + axis], 0.0),
            Self::Computed { coordinates, .. } => locate(coordinates, &axes[axis], sample, axis),
        }
    }
}

/// Splits a coordinate into a start cell and an offset `t`. The sample lies
/// `(width - 1 + t) / 2` cells after the start.
#[inline]
fn locate(coordinates: &Coordinates<'_>, along: &Axis, sample: usize, axis: usize) -> (u32, f64) {
    if along.is_indexed() {
        return (coordinates.index(sample, axis), 0.0);
    }
    split(
        along,
        coordinates.turns(sample, axis).times(along.cells as f64),
    )
}

/// What [`locate`] gives for a place in cells: a whole number and a small remainder.
#[inline]
pub(super) fn split(along: &Axis, (whole, fraction): (f64, f64)) -> (u32, f64) {
    let centre = fraction - (along.width - 1) as f64 / 2.0;
    let nearest = nearest_integer(centre);
    let (start, cells) = ((whole + nearest) as i64, along.cells as i64);
    // One addition wraps all but the smallest grids, and spares a division.
    let start = if start < 0 { start + cells } else { start };
    let start = if (0..cells).contains(&start) {
        start
    } else {
        start.rem_euclid(cells)
    };
    (start as u32, 2.0 * (centre - nearest))
}
