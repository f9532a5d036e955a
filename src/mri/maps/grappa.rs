//! Fills the lines that are missing about a small calibration block, by GRAPPA (Griswold and others, 2002).
//!
//! Each missing sample is a linear combination of its neighbours in the nearest measured line to either side. Unlike
//! NLINV, this does not assume one image, so it also serves an object that wraps around.

use std::collections::BTreeMap;

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};
use ndarray::{ArrayD, ArrayViewD, Axis, Dimension, IxDyn, Slice, indices};
use num_complex::Complex64;

/// The neighbours to either side within a line, by the number of axes.
const REACH: [usize; 3] = [0, 2, 1];
/// Measured lines that lie further apart say too little about those between them.
const WIDEST_SPACING: usize = 4;
/// The fewest places at which a combination must have been measured whole.
const MIN_EXAMPLES: usize = 3;
/// Of the mean eigenvalue.
const LAMBDA: f64 = 1e-4;

/// The cells about the centre of k-space, with the undersampled axis first.
struct Lines<'a> {
    /// `[coils, lines, others...]`.
    values: ArrayViewD<'a, Complex64>,
    is_measured: Vec<bool>,
    /// The lengths of the part of a line that is filled.
    inner: Vec<usize>,
    reach: usize,
}

/// The `length` cells in the middle of `whole`.
fn centred(whole: usize, length: usize) -> std::ops::Range<usize> {
    whole / 2 - length / 2..whole / 2 - length / 2 + length
}

impl Lines<'_> {
    /// How far the nearest measured lines lie before and after a missing `line`.
    fn neighbours(&self, line: usize) -> Option<(usize, usize)> {
        let before = self.is_measured[..line].iter().rev().position(|&is| is)? + 1;
        let after = self.is_measured[line..].iter().position(|&is| is)?;
        let is_known = self.examples((before, after)).len() >= MIN_EXAMPLES;
        (before + after <= WIDEST_SPACING && is_known).then_some((before, after))
    }

    /// The measured lines that have measured neighbours at these distances.
    fn examples(&self, (before, after): (usize, usize)) -> Vec<usize> {
        let lines = before..self.is_measured.len() - after;
        let is_whole =
            |&at: &usize| [at - before, at, at + after].map(|at| self.is_measured[at]) == [true; 3];
        lines.filter(is_whole).collect()
    }

    /// A column for each inner cell of these `lines`. Its rows are the coils of each cell within `reach`, in the lines
    /// at these `offsets`.
    fn matrix(&self, lines: &[usize], offsets: &[isize], reach: usize) -> Mat<Complex64> {
        let (shape, cells) = (self.values.shape(), self.inner.iter().product::<usize>());
        let shifts: Vec<_> = indices(vec![2 * reach + 1; self.inner.len()])
            .into_iter()
            .collect();
        let mut matrix = Mat::zeros(offsets.len() * shifts.len() * shape[0], lines.len() * cells);
        for (number, &line) in lines.iter().enumerate() {
            let neighbours = offsets
                .iter()
                .flat_map(|offset| shifts.iter().map(move |shift| (offset, shift)));
            for (neighbour, (&offset, shift)) in neighbours.enumerate() {
                let mut part = self
                    .values
                    .index_axis(Axis(1), line.wrapping_add_signed(offset));
                for (axis, (&length, &shift)) in self.inner.iter().zip(shift.slice()).enumerate() {
                    let first = centred(shape[axis + 2], length).start + shift - reach;
                    part.slice_axis_inplace(Axis(axis + 1), Slice::from(first..first + length));
                }
                for (at, &value) in part.iter().enumerate() {
                    matrix[(
                        neighbour * shape[0] + at / cells,
                        number * cells + at % cells,
                    )] = value;
                }
            }
        }
        matrix
    }

    /// `[coils, inner cells of the missing lines]`.
    fn predicted(
        &self,
        missing: &[usize],
        (before, after): (usize, usize),
    ) -> Option<Mat<Complex64>> {
        let examples = self.examples((before, after));
        let offsets = [-(before as isize), after as isize];
        let sources = self.matrix(&examples, &offsets, self.reach);
        let targets = self.matrix(&examples, &[0], 0);
        let mut gram = &sources * sources.adjoint();
        let penalty = LAMBDA * sources.squared_norm_l2() / gram.nrows() as f64;
        for at in 0..gram.nrows() {
            gram[(at, at)] += penalty;
        }
        let weights = gram
            .llt(Side::Lower)
            .ok()?
            .solve(&sources * targets.adjoint());
        Some(weights.adjoint() * self.matrix(missing, &offsets, self.reach))
    }
}

/// As much of the `region` as can be filled, if that is more than the fully sampled `block`. `values` are
/// `[coils, cells...]` about the centre. Only one axis may have gaps.
pub(super) fn filled(
    values: &ArrayD<Complex64>,
    is_measured: &ArrayD<bool>,
    block: &[usize],
    region: &[usize],
) -> Option<ArrayD<Complex64>> {
    let axis = (0..block.len()).find(|&axis| block[axis] < region[axis])?;
    let (mut values, mut is_measured, mut region) =
        (values.view(), is_measured.view(), region.to_vec());
    values.swap_axes(1, axis + 1);
    is_measured.swap_axes(0, axis);
    region.swap(0, axis);
    let reach = REACH[region.len() - 1];
    let others = region[1..].iter().zip(&values.shape()[2..]);
    let lines = Lines {
        inner: others
            .map(|(&most, &cells)| most.min(cells.saturating_sub(2 * reach)))
            .collect(),
        is_measured: is_measured
            .outer_iter()
            .map(|line| line.iter().all(|&is| is))
            .collect(),
        values,
        reach,
    };
    let count = lines.is_measured.len();
    let is_known = |line: usize| lines.is_measured[line] || lines.neighbours(line).is_some();
    let length =
        (block[axis] + 1..=region[0]).rfind(|&length| centred(count, length).all(is_known))?;
    let kept = centred(count, length);
    if lines.inner.contains(&0) {
        return None;
    }

    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for line in kept.clone().filter(|&line| !lines.is_measured[line]) {
        groups
            .entry(lines.neighbours(line)?)
            .or_default()
            .push(line);
    }
    let mut all = lines.matrix(&kept.clone().collect::<Vec<_>>(), &[0], 0);
    let cells = all.ncols() / length;
    for (distances, missing) in groups {
        let predicted = lines.predicted(&missing, distances)?;
        for (number, line) in missing.into_iter().enumerate() {
            let mut place = all.subcols_mut((line - kept.start) * cells, cells);
            place.copy_from(predicted.subcols(number * cells, cells));
        }
    }
    let elements = all
        .row_iter()
        .flat_map(|coil| coil.iter().copied())
        .collect();
    let shape = [&[all.nrows(), length], &lines.inner[..]].concat();
    let mut filled = ArrayD::from_shape_vec(IxDyn(&shape), elements).expect("it has so many cells");
    filled.swap_axes(1, axis + 1);
    Some(filled.as_standard_layout().into_owned())
}
