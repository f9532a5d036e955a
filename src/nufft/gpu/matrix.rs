//! The pELL matrix on the device: all that depends on where the samples lie.
//!
//! Its memory only grows, so that moving a plan to as many points allocates nothing.

use num_complex::Complex64;
use rayon::prelude::*;

use super::runs::RUN_LENGTH;
use super::tuning::{Order, Tuning};
use crate::Result;
use crate::backend::{Gpu, Memory};
use crate::cpu::zeroed_vec;
use crate::fft::gpu::Layout;
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;
use crate::nufft::window::Polynomial;

/// Of the structs in `kernels/pell_item.h`.
pub(super) const ITEM_BYTES: usize = 32;
pub(super) const CROWD_BYTES: usize = 12;

pub(super) struct Matrix {
    pub sorted: Sorted,
    pub work: Work,
    /// Those of `kernels/corners.h`, if the plan skips corners.
    pub reaches: Option<Memory>,
    pub gains: Gains,
    pub order: Order,
    /// False before the first sort, and after the device failed in the middle of one.
    pub is_whole: bool,
}

/// The arrays that `kernels/pell.h` describes.
pub(super) struct Sorted {
    pub samples: usize,
    /// The caller's index of each sample.
    pub order: Memory,
    /// The inverse of `order`, or empty unless values are copied into sorted order.
    pub ranks: Memory,
    /// Empty unless that copy has buckets. It is then in this order, of which `ranks` are the inverse.
    pub slots: Memory,
    pub places: Memory,
    pub rows: Memory,
    /// Those of `kernels/pell_runs.h`, or empty unless the plan takes runs.
    pub runs: Memory,
    pub run_starts: Memory,
    pub run_rows: Memory,
}

/// How the sorted samples are shared among work-groups.
pub(super) struct Work {
    pub items: Memory,
    pub item_count: usize,
    pub crowds: Memory,
    pub crowd_count: usize,
}

/// Bounds on the magnitudes in the rows of the matrix, by which reproducible sums are scaled.
pub(super) enum Gains {
    Shared(f64),
    /// In the caller's order.
    OfEachSample(Memory),
}

impl Matrix {
    /// Room for the problem's samples, and none in it.
    pub fn allocate(
        gpu: &Gpu,
        problem: &Problem,
        tuning: &Tuning,
        layout: &Layout,
    ) -> Result<Self> {
        let reaches = tuning
            .skips_corners
            .then(|| gpu.allocate(layout.reach_count() * size_of::<u32>()));
        Ok(Self {
            reaches: reaches.transpose()?,
            sorted: Sorted::allocate(gpu, problem, tuning, problem.samples)?,
            work: Work::allocate(gpu, 0)?,
            gains: Gains::Shared(0.0),
            order: Order::Scattered,
            is_whole: false,
        })
    }
}

impl Sorted {
    /// Room for `samples`, and none in it.
    pub fn allocate(gpu: &Gpu, problem: &Problem, tuning: &Tuning, samples: usize) -> Result<Self> {
        let indices = samples * size_of::<u32>();
        let row_bytes = problem.row_reals() * problem.precision.real_bytes();
        let runs = usize::from(tuning.runs.is_some()) * samples.div_ceil(RUN_LENGTH);
        Ok(Self {
            samples: 0,
            order: gpu.allocate(indices)?,
            ranks: gpu.allocate(indices * usize::from(tuning.makes_copy(Order::Scattered)))?,
            slots: gpu.allocate(indices * usize::from(tuning.has_slots(Order::Scattered)))?,
            places: gpu.allocate(indices)?,
            rows: gpu.allocate(samples * row_bytes)?,
            runs: gpu.allocate(runs * size_of::<u32>())?,
            run_starts: gpu.allocate(runs * RUN_LENGTH * size_of::<u32>())?,
            run_rows: gpu.allocate(runs * RUN_LENGTH * row_bytes)?,
        })
    }

    pub fn capacity(&self) -> usize {
        self.order.bytes() / size_of::<u32>()
    }
}

impl Work {
    /// Room for `items`, and none in it.
    pub fn allocate(gpu: &Gpu, items: usize) -> Result<Self> {
        Ok(Self {
            items: gpu.allocate(items * ITEM_BYTES)?,
            item_count: 0,
            crowds: gpu.allocate(items * CROWD_BYTES)?,
            crowd_count: 0,
        })
    }

    pub fn capacity(&self) -> usize {
        self.items.bytes() / ITEM_BYTES
    }
}

impl Gains {
    pub fn of_polynomials(polynomials: &[Polynomial]) -> Self {
        Self::Shared(polynomials.iter().map(Polynomial::bound).product())
    }

    pub fn of(gpu: &Gpu, problem: &Problem, rows: &Rows<'_>) -> Result<Self> {
        let weights = match rows {
            Rows::Computed { polynomials, .. } => return Ok(Self::of_polynomials(polynomials)),
            Rows::Stored { weights, .. } => weights,
        };
        let mut gains = zeroed_vec(problem.samples)?;
        (gains.par_iter_mut().zip(weights.par_chunks(problem.taps()))).for_each(|(gain, row)| {
            let mut sizes = row.iter().map(Complex64::l1_norm);
            let largest = |width| sizes.by_ref().take(width).fold(0.0, f64::max);
            let widths = problem.axes.iter().map(|axis| axis.width);
            *gain = widths.map(largest).product();
        });
        (gpu.upload_reals(problem.precision, &gains)).map(Self::OfEachSample)
    }
}
