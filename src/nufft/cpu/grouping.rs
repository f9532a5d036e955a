//! The order of the axes, and how many coils share a grid.

use std::ops::Range;

use super::tiling::Tiling;
use crate::fft::Axis;
use crate::fft::cpu::Layout;
use crate::nufft::engine::Problem;

/// Groups shrink until their grid is this small, or they have one coil.
const MAX_GRID_BYTES: usize = 5 << 29;

/// Axes of one cell go first, since rows should be long. That leaves an image's memory as it is.
fn goes_later(axis: &Axis) -> bool {
    axis.cells > 1
}

/// The axes in the engine's order.
pub(super) fn ordered(axes: &[Axis]) -> Vec<Axis> {
    let mut ordered = axes.to_vec();
    ordered.sort_by_key(goes_later);
    ordered
}

/// Where each axis is in that order, after padding it at the front to three axes.
pub(super) fn places(axes: &[Axis]) -> Vec<usize> {
    let key = |axis: usize| (goes_later(&axes[axis]), axis);
    let after = |axis: usize| {
        (0..axes.len())
            .filter(|&other| key(other) > key(axis))
            .count()
    };
    (0..axes.len()).map(|axis| 2 - after(axis)).collect()
}

/// The shapes of a problem's work at one vector length.
pub(super) struct Grouping {
    /// The grids, widest first. The first serves `repeats` groups and each other one a single group.
    pub layouts: Vec<Layout>,
    repeats: usize,
    batch: usize,
    pub tiling: Tiling,
}

impl Grouping {
    /// The ways to group the batch, at most the power of two `widest` at a time. Coils that fill no
    /// group are padded to a power of two, or first give up as many as fill a narrower group, and so on.
    pub fn candidates(problem: &Problem, lanes: usize, widest: usize) -> Vec<Self> {
        let (axes, batch) = (&ordered(&problem.axes), problem.batch);
        let real_bytes = problem.precision.real_bytes();
        let layout = |coils: usize| Layout::new(axes, coils, lanes);
        let mut most = batch.min(widest).next_power_of_two();
        while most > 1 && layout(most).reals().saturating_mul(real_bytes) > MAX_GRID_BYTES {
            most /= 2;
        }
        let with_tail = |tail: &[usize]| {
            let mut sizes = Vec::from_iter((batch >= most).then_some(most));
            sizes.extend(tail);
            let repeats = (batch / most).max(1);
            let layouts = Vec::from_iter(sizes.into_iter().map(layout));
            let cell_bytes = layouts[0].cell_reals() * real_bytes;
            let vector_cells = lanes / layouts[layouts.len() - 1].cell_reals();
            Self {
                layouts,
                repeats,
                batch,
                tiling: Tiling::new(axes, cell_bytes, vector_cells),
            }
        };
        let (mut candidates, mut filled, mut rest) = (Vec::new(), Vec::new(), batch % most);
        while rest > 0 {
            let tail = [&filled[..], &[rest.next_power_of_two()]].concat();
            candidates.push(with_tail(&tail));
            filled.push(1 << rest.ilog2());
            rest -= 1 << rest.ilog2();
        }
        if candidates.is_empty() {
            candidates.push(with_tail(&[]));
        }
        candidates
    }

    /// The number of groups.
    pub fn len(&self) -> usize {
        self.repeats + self.layouts.len() - 1
    }

    /// Whether all groups have cells of one size.
    pub fn is_uniform(&self) -> bool {
        (self.layouts.iter()).all(|layout| layout.coils == self.layouts[0].coils)
    }

    /// A group's place in `layouts`, and its coils.
    pub fn group(&self, index: usize) -> (usize, Range<usize>) {
        let place = (index + 1).saturating_sub(self.repeats);
        let coils = |place: usize| self.layouts[place].coils;
        let first = (index - place) * coils(0) + (0..place).map(coils).sum::<usize>();
        (place, first..self.batch.min(first + coils(place)))
    }

    /// Each layout, with the number of its groups and the coils that exist in one.
    pub fn kinds(&self) -> impl Iterator<Item = (&Layout, usize, usize)> {
        self.layouts.iter().enumerate().map(|(place, layout)| {
            let groups = if place == 0 { self.repeats } else { 1 };
            (layout, groups, self.group(self.repeats - 1 + place).1.len())
        })
    }

    /// The size of the largest grid.
    pub fn grid_reals(&self) -> usize {
        self.layouts.iter().map(Layout::reals).fold(0, usize::max)
    }

    /// The size of the largest local copy of a tile.
    pub fn tile_reals(&self) -> usize {
        self.tiling.local_cells() * self.layouts[0].cell_reals()
    }
}
