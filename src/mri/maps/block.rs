//! The calibration region of Cartesian samples, which lie in its cells already.

use ndarray::{Array2, ArrayD, Axis};
use num_complex::Complex64;

use super::centre::MARGIN;
use super::region::{FEW_LINES, RegionFitter};
use super::unexplained::share_beyond_noise;
use super::{MapMethod, grappa};
use crate::mri::Array;
use crate::scalar::widened;
use crate::{Real, Result};

/// A block with fewer lines has too few patches for two sets of maps, so GRAPPA fills the lines about it.
const AMPLE_LINES: usize = 20;
/// An object that wraps around needs a block of so many lines for each step from one line about it to the next.
const LINES_PER_STEP: usize = 3;
/// NLINV leaves less than this share of a block unexplained, unless the object wraps around.
const MAX_UNEXPLAINED: f64 = 0.01;

impl<T: Real> RegionFitter<T> {
    /// Whether the Cartesian block is shorter than this along some axis, and than the region.
    pub(super) fn has_fewer_lines(&self, least: usize) -> bool {
        let Some(block) = &self.cartesian_block else {
            return false;
        };
        let mut axes = block.iter().zip(self.settings.region());
        axes.any(|(&lines, most)| lines < most.min(least))
    }

    /// Whether there is a Cartesian block, with lines enough for the maps of an object that wraps around.
    pub(super) fn has_lines_for_two_sets(&self) -> bool {
        let centre = self.centre();
        let steps = (0..centre.ndim()).map(|axis| centre.widest_step(axis));
        let needed = LINES_PER_STEP * steps.max().unwrap_or(1);
        self.cartesian_block.is_some() && !self.has_fewer_lines(needed.min(FEW_LINES))
    }

    /// Whether the samples are Cartesian, and the object in NLINV's `images` of the `central` ones wraps around along
    /// an axis that has gaps.
    pub(super) fn wraps_across_gaps(&self, images: &Array<T>, central: &Array<T>) -> Result<bool> {
        let centre = self.centre();
        if centre.on_grid().contains(&false) {
            return Ok(false);
        }
        let spanned = self.spanned_axes(images, central)?;
        Ok(spanned.into_iter().any(|axis| centre.widest_step(axis) > 1))
    }

    /// A small `block` and the lines about it, where GRAPPA can fill those and NLINV was not asked for.
    pub(super) fn filled(
        &self,
        central: &Array<T>,
        block: &[usize],
    ) -> Result<Option<ArrayD<Complex64>>> {
        if !self.has_fewer_lines(AMPLE_LINES) || self.settings.method == MapMethod::Nlinv {
            return Ok(None);
        }
        let cells = self
            .settings
            .capped(self.settings.calibration.saturating_add(2 * MARGIN));
        let (values, is_measured) = self.placed(central, &cells)?;
        Ok(grappa::filled(
            &values,
            &is_measured,
            block,
            &self.settings.region(),
        ))
    }

    /// Whether a `fitted` region agrees with the Cartesian samples in it.
    pub(super) fn explains_block(
        &self,
        fitted: &ArrayD<Complex64>,
        central: &Array<T>,
    ) -> Result<bool> {
        let (values, is_measured) = self.placed(central, &fitted.shape()[1..])?;
        let measured = |cells: ArrayD<Complex64>| {
            let sizes = cells
                .mapv(|z| z.norm_sqr())
                .sum_axis(Axis(0))
                .mapv(f64::sqrt);
            let sizes = sizes.into_iter().zip(&is_measured);
            sizes
                .filter_map(|(size, &is)| is.then_some(size))
                .collect::<Vec<_>>()
        };
        let (residuals, signals) = (measured(fitted - &values), measured(values));
        let share = share_beyond_noise(&residuals, &signals, &vec![1.0; signals.len()]);
        Ok(share < MAX_UNEXPLAINED)
    }

    /// Cartesian samples in the cells of a `block`, and which cells have any. Several in one cell are averaged.
    pub(super) fn placed(
        &self,
        central: &Array<T>,
        block: &[usize],
    ) -> Result<(ArrayD<Complex64>, ArrayD<bool>)> {
        let (coils, cells) = (central.entries(), block.iter().product());
        let samples = central.to_host()?;
        let mut sums = Array2::<Complex64>::zeros((coils, cells));
        let mut counts = ndarray::Array1::<f64>::zeros(cells);
        'picks: for (pick, cell) in self.centre().picked_cells().enumerate() {
            let mut place = 0;
            for (&offset, &length) in cell.iter().zip(block) {
                match (length / 2).checked_add_signed(offset as isize) {
                    Some(index) if index < length => place = place * length + index,
                    _ => continue 'picks,
                }
            }
            counts[place] += 1.0;
            for coil in 0..coils {
                sums[[coil, place]] += widened(samples[[coil, pick]]);
            }
        }
        let means = sums / counts.mapv(|count| Complex64::from(count.max(1.0)));
        let means = means.into_shape_with_order([&[coils], block].concat());
        let is_measured = counts
            .mapv(|count| count > 0.0)
            .into_shape_with_order(block);
        let fits = "the block has so many cells";
        Ok((means.expect(fits), is_measured.expect(fits)))
    }
}
