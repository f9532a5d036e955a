//! The pruned FFT on the host, for a group of coils at once.
//!
//! Every pass copies a few lines into scratch memory, one to a lane, transforms them there and
//! writes them back. The pass along the last axis also pads, corrects and brings the coils together.
//! Lines that hold only padding are skipped. A single axis, and a length with a prime factor above
//! 7, go through `rustfft` one line at a time.

mod butterfly;
mod columns;
mod contiguous;
pub(crate) mod convolution;
mod copy;
mod cost;
mod layout;
mod line;
mod rows;
mod single_axis;
mod transpose;

use std::ops::Range;

use columns::Columns;
use contiguous::Contiguous;
pub(crate) use contiguous::transform_table;
use copy::CopyPass;
pub(crate) use cost::{SERIAL_SECONDS, host_lanes, nanoseconds, uncached_share};
use layout::is_single;
pub(crate) use layout::{Layout, as_three};
use line::{Line, radices};
use num_complex::Complex;
use rows::RowPass;
use single_axis::SingleAxisPass;

use super::Axis;
use crate::Result;
use crate::budget::{Budget, Claim};
use crate::cpu::Team;
use crate::cpu::simd::{Lane, Simd, Split, Vector};

/// Where the modes of an axis lie among its cells.
#[derive(Clone, Copy)]
struct Placement {
    modes: usize,
    cells: usize,
    /// The mode in cell 0.
    centre: usize,
}

impl Placement {
    fn of(axis: &Axis) -> Self {
        Self {
            modes: axis.modes,
            cells: axis.cells,
            centre: axis.correction.as_ref().map_or(0, |_| axis.modes / 2),
        }
    }

    fn full(cells: usize) -> Self {
        Self {
            modes: cells,
            cells,
            centre: 0,
        }
    }

    #[inline(always)]
    fn cell(self, mode: usize) -> usize {
        let wrapped = mode + self.cells - self.centre;
        mode.checked_sub(self.centre).unwrap_or(wrapped)
    }

    #[inline(always)]
    fn padding(self) -> Range<usize> {
        self.modes - self.centre..self.cells - self.centre
    }
}

/// One coil's image, as three axes.
struct Image<T> {
    along: [Placement; 3],
    /// Empty along an axis that is not transformed.
    corrections: [Vec<T>; 3],
}

impl<T: Lane> Image<T> {
    fn new(axes: &[Axis]) -> Result<Self> {
        let [z, y, x] = as_three(axes, None, |axis| axis.correction.is_some().then_some(axis))
            .map(|axis| axis.map_or(Ok(Vec::new()), Axis::factors));
        Ok(Self {
            along: as_three(axes, Placement::full(1), Placement::of),
            corrections: [z?, y?, x?],
        })
    }

    fn rows(&self) -> usize {
        self.along[0].modes * self.along[1].modes
    }

    fn pixels(&self) -> usize {
        self.rows() * self.along[2].modes
    }

    /// Where a row begins in the grid, and its correction along the first two axes.
    fn row(&self, layout: &Layout, row: usize) -> (usize, T) {
        let (z, y) = (row / self.along[1].modes, row % self.along[1].modes);
        let correction = |axis: usize, mode| *self.corrections[axis].get(mode).unwrap_or(&T::one());
        let start = layout.row_start(self.along[0].cell(z), self.along[1].cell(y));
        (start, correction(0, z) * correction(1, y))
    }
}

enum LastAxis<T> {
    Transformed(RowPass<T>),
    Single(SingleAxisPass<T>),
    Untransformed(CopyPass<T>),
}

/// The map from up to `layout.coils` images to a grid, and its adjoint.
pub(crate) struct Fft<T, S> {
    simd: S,
    last: LastAxis<T>,
    /// In the forward order.
    columns: Vec<Columns<T>>,
    /// For lengths with a prime factor above 7. Other tables are small beside the grid.
    _tables: Claim,
}

impl<T: Lane, S: Simd> Fft<T, S> {
    pub fn new(simd: S, budget: &Budget, axes: &[Axis], layout: Layout) -> Result<Self> {
        debug_assert!(layout.cell_reals() <= Vector::<T, S>::LANES);
        let image = Image::new(axes)?;
        let transformed = as_three(axes, false, |axis| axis.correction.is_some());
        let is_folded = is_single(axes) && transformed[2];
        let table_bytes = (layout.shape.into_iter().zip(transformed))
            .filter(|&(len, is_transformed)| {
                (is_transformed || is_folded) && radices(len).is_none()
            })
            .map(|(len, _)| Contiguous::<T>::table_bytes(len));
        let tables = budget.claim(table_bytes.sum())?;
        let ([z, y, _], all_rows) = (image.along, Placement::full(layout.shape[1]));
        let mut columns = Vec::new();
        if transformed[1] && y.cells > 1 {
            columns.push(Columns::new(simd, &layout, 1, y, z)?);
        }
        if transformed[0] && z.cells > 1 {
            columns.push(Columns::new(simd, &layout, 0, z, all_rows)?);
        }
        let last = if !transformed[2] {
            LastAxis::Untransformed(CopyPass { image, layout })
        } else if is_single(axes) {
            if all_rows.cells > 1 {
                columns.push(Columns::new(simd, &layout, 1, all_rows, z)?);
            }
            LastAxis::Single(SingleAxisPass::new(image, layout)?)
        } else {
            let line = Line::new(simd, layout.shape[2])?;
            LastAxis::Transformed(RowPass {
                line,
                image,
                layout,
            })
        };
        Ok(Self {
            simd,
            last,
            columns,
            _tables: tables,
        })
    }

    /// Whether nearly all the work is one task, as for a single axis that cannot be folded. Its
    /// scratch memory is then larger than the grid, and a team of one thread is enough.
    pub fn is_serial(&self) -> bool {
        matches!(&self.last, LastAxis::Single(pass) if pass.tasks() == 1)
    }

    /// The scratch memory that each thread of a team needs.
    pub fn scratch_bytes(&self) -> usize {
        let element = size_of::<Split<T, S>>();
        let last = match &self.last {
            LastAxis::Transformed(pass) => pass.line.scratch_len() * element,
            LastAxis::Single(pass) => pass.scratch_bytes(),
            LastAxis::Untransformed(_) => 0,
        };
        (self.columns.iter().map(|pass| pass.scratch_len() * element)).fold(last, usize::max)
    }

    /// Overwrites every cell. Coils without an image become zero.
    pub fn forward(&self, team: Team<'_>, images: &[Complex<T>], grid: &mut [T]) -> Result<()> {
        match &self.last {
            LastAxis::Transformed(pass) => pass.forward(self.simd, team, images, grid),
            LastAxis::Single(pass) => pass.forward(self.simd, team, images, grid),
            LastAxis::Untransformed(pass) => pass.forward(team, images, grid),
        }?;
        (self.columns.iter()).try_for_each(|pass| pass.run::<S, false>(self.simd, team, grid))
    }

    /// Uses the grid up.
    pub fn adjoint(&self, team: Team<'_>, grid: &mut [T], images: &mut [Complex<T>]) -> Result<()> {
        for pass in self.columns.iter().rev() {
            pass.run::<S, true>(self.simd, team, grid)?;
        }
        match &self.last {
            LastAxis::Transformed(pass) => pass.adjoint(self.simd, team, grid, images),
            LastAxis::Single(pass) => pass.adjoint(self.simd, team, grid, images),
            LastAxis::Untransformed(pass) => pass.adjoint(team, grid, images),
        }
    }
}
