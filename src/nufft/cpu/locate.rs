//! Finds the tiles and cells of many samples at once.
//!
//! Whole numbers stay in `f64`, which holds them exactly, so that every loop here is vectorised.

use std::ops::Range;

use super::tiling::Tiling;
use crate::cpu::simd::{Simd, kernel};
use crate::fft::Axis;
use crate::nufft::rows::Rows;
use crate::nufft::trajectory::Coordinates;

/// How many samples are located at once.
pub(super) const BATCH: usize = 64;

/// A coordinate this many cells from zero needs the exact reduction of [`Rows::locate`].
const FAR: f64 = (1u64 << 40) as f64;

type Column = [f64; BATCH];

pub(super) struct Located {
    pub tiles: [u32; BATCH],
    /// Start cells in the local copies of the tiles.
    pub cells: [u32; BATCH],
    /// The polynomials' arguments, `[axis][sample]`.
    pub arguments: [Column; 3],
}

pub(super) struct Locator<'a> {
    pub axes: &'a [Axis],
    /// Where each of the axes is among the tiling's three.
    pub places: Vec<usize>,
    pub rows: &'a Rows<'a>,
    pub tiling: &'a Tiling,
}

impl Locator<'_> {
    /// Visits `samples` in batches.
    pub fn for_batches<S: Simd>(
        &self,
        simd: S,
        samples: Range<usize>,
        mut visit: impl FnMut(Range<usize>, &Located),
    ) {
        let mut located = Located {
            tiles: [0; BATCH],
            cells: [0; BATCH],
            arguments: [[0.0; BATCH]; 3],
        };
        for first in samples.clone().step_by(BATCH) {
            let batch = first..samples.end.min(first + BATCH);
            self.locate(simd, batch.clone(), &mut located);
            visit(batch, &located);
        }
    }

    fn locate<S: Simd>(&self, simd: S, samples: Range<usize>, to: &mut Located) {
        kernel!(simd, {
            let (mut tiles, mut cells) = ([0.0; BATCH], [0.0; BATCH]);
            for (column, &axis) in self.places.iter().enumerate() {
                let (mut starts, arguments) = ([0.0; BATCH], &mut to.arguments[column]);
                let along = &self.axes[column];
                let split = match self.rows {
                    Rows::Computed { coordinates, .. } if !along.is_indexed() => split_near(
                        coordinates,
                        along,
                        column,
                        samples.clone(),
                        &mut starts,
                        arguments,
                    ),
                    _ => false,
                };
                if !split {
                    for (i, sample) in samples.clone().enumerate() {
                        let (start, argument) = self.rows.locate(self.axes, sample, column);
                        (starts[i], arguments[i]) = (start.into(), argument);
                    }
                }
                let side = self.tiling.sides[axis] as f64;
                let tile_stride = self.tiling.counts[axis + 1..].iter().product::<usize>() as f64;
                let cell_stride = self.tiling.local_strides()[axis] as f64;
                for i in 0..BATCH {
                    let (position, within) = divide(starts[i], side);
                    tiles[i] += position * tile_stride;
                    cells[i] += within * cell_stride;
                }
            }
            for i in 0..BATCH {
                (to.tiles[i], to.cells[i]) = (to_integer(tiles[i]), to_integer(cells[i]));
            }
        })
    }
}

/// Does what [`Rows::locate`] does, unless it returns false because a sample is [`FAR`] out.
#[inline(always)]
fn split_near(
    coordinates: &Coordinates<'_>,
    along: &Axis,
    axis: usize,
    samples: Range<usize>,
    starts: &mut Column,
    arguments: &mut Column,
) -> bool {
    let (cells, half_width) = (along.cells as f64, (along.width - 1) as f64 / 2.0);
    let (high, low) = coordinates.cells_per_unit(axis, cells);
    coordinates.copy_column(axis, samples, starts);
    let mut near = true;
    // In one loop, each sample's steps would be too long a chain for the next samples' to overlap it.
    for i in 0..BATCH {
        let (value, product) = (starts[i], starts[i] * high);
        let rest = value.mul_add(high, -product) + value * low;
        starts[i] = product.round_ties_even();
        arguments[i] = (product - starts[i]) + rest - half_width;
        near &= product.abs() < FAR;
    }
    for i in 0..BATCH {
        let nearest = arguments[i].round_ties_even();
        starts[i] += nearest;
        arguments[i] = 2.0 * (arguments[i] - nearest);
    }
    for start in &mut *starts {
        *start = divide(*start, cells).1;
    }
    if !near {
        starts.fill(0.0);
    }
    near
}

/// The floored quotient and the remainder of whole numbers, up to about [`FAR`].
#[inline(always)]
fn divide(dividend: f64, divisor: f64) -> (f64, f64) {
    // The half keeps the product's rounding from crossing a whole number.
    let quotient = ((dividend + 0.5) * divisor.recip()).floor();
    (quotient, dividend - quotient * divisor)
}

/// A cast would saturate, which is not vectorised.
#[inline(always)]
fn to_integer(whole: f64) -> u32 {
    (whole + (1u64 << 52) as f64).to_bits() as u32
}
