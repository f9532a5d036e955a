//! The samples near the centre of k-space, from which the coils are calibrated.

use std::collections::{BTreeSet, HashMap};
use std::slice::ChunksExact;

use ndarray::{Array1, Array2, Dimension, indices};
use rayon::prelude::*;

use super::MapSettings;
use crate::mri::kspace::Sampling;
use crate::{Error, Real, Result, Trajectory, Units};

/// The fit takes samples this many cells beyond the calibration region, whose edge would be poorly
/// known otherwise.
pub(in crate::mri) const MARGIN: usize = 2;
/// In cycles per field of view. Samples this near the cells of the grid are Cartesian.
const ROUNDING: f64 = 1e-3;
/// A fully sampled block with fewer lines than this gives worse maps than a larger region with gaps.
const MIN_LINES: usize = 6;
/// The middle third of the region has less than this many times the power of the rest if it holds only noise.
const FLAT: f64 = 1.5;
/// So many samples stand for a trajectory that has none near the centre.
const SUBSTITUTES: usize = 1024;
/// The samples that a thread searches at a time.
const TASK: usize = 1 << 15;

/// A cell of the Cartesian grid, counted from the centre of k-space. Unused axes are zero.
pub(crate) type Cell = [i32; 3];

pub(crate) struct Centre {
    /// The lengths of the calibration region.
    region: Vec<usize>,
    /// The samples within the region and its margin, in rising order.
    picks: Vec<usize>,
    /// Their positions, in cycles per field of view.
    points: Array2<f64>,
    /// Samples from all over k-space, where there are no picks.
    substitutes: Vec<usize>,
}

fn nearest_cell(point: &[f64]) -> Cell {
    let mut cell = Cell::default();
    for (index, k) in cell.iter_mut().zip(point) {
        // A grid that is offset by half a cell must round the same way everywhere.
        *index = (k + ROUNDING).round() as i32;
    }
    cell
}

fn squared_radius(point: &[f64]) -> f64 {
    point.iter().map(|k| k * k).sum()
}

/// Whether a point lies in a block of these `lengths` about the centre.
fn is_within(point: &[f64], lengths: &[usize]) -> bool {
    let mut axes = point.iter().zip(lengths);
    axes.all(|(k, &length)| 2.0 * k.abs() <= length as f64)
}

/// For each cell, the row of `points` that is nearest its middle. They rise.
fn nearest_in_each_cell(points: ChunksExact<'_, f64>) -> Vec<usize> {
    let mut nearest = HashMap::new();
    for (row, point) in points.enumerate() {
        let cell = nearest_cell(point);
        let offsets = point
            .iter()
            .zip(cell)
            .map(|(k, middle)| k - f64::from(middle));
        let distance: f64 = offsets.map(f64::abs).sum();
        let (best_row, least) = nearest.entry(cell).or_insert((row, distance));
        // Rounding must not decide between samples that are equally near.
        if distance < *least - ROUNDING {
            (*best_row, *least) = (row, distance);
        }
    }
    let mut rows: Vec<_> = nearest.into_values().map(|(row, _)| row).collect();
    rows.sort_unstable();
    rows
}

impl Centre {
    /// For checked settings. Only the samples that are `usable` count.
    pub(in crate::mri) fn new(
        settings: &MapSettings,
        trajectory: &Trajectory,
        usable: impl Fn(usize) -> bool + Sync,
    ) -> Self {
        let (shape, region) = (&settings.shape, settings.region());
        let ndim = shape.len();
        let per_unit: Vec<_> = (0..ndim)
            .map(|axis| trajectory.cycles_per_unit(axis, shape[axis]))
            .collect();
        let if_near = |(sample, point): (usize, &[f64])| {
            let mut cycles = [0.0; 3];
            for axis in 0..ndim {
                let (k, period) = (point[axis] * per_unit[axis], shape[axis] as f64);
                cycles[axis] = if 2.0 * k.abs() <= period {
                    k
                } else {
                    k - period * (k / period).round()
                };
                let is_near = cycles[axis].abs() <= region[axis] as f64 / 2.0 + MARGIN as f64;
                if !is_near {
                    return None;
                }
            }
            usable(sample).then_some((sample, cycles))
        };
        let all = trajectory
            .points()
            .to_slice()
            .expect("it is in row-major order");
        let all = all.par_chunks_exact(ndim).with_min_len(TASK).enumerate();
        let (picks, near): (Vec<_>, Vec<_>) = all.filter_map(if_near).unzip();
        let coordinates = near
            .iter()
            .flat_map(|cycles| &cycles[..ndim])
            .copied()
            .collect();
        let points = Array2::from_shape_vec((picks.len(), ndim), coordinates)
            .expect("each pick has a coordinate for each axis");

        let mut substitutes = Vec::new();
        if picks.is_empty() {
            let spaced = (0..trajectory.len()).step_by(trajectory.len() / SUBSTITUTES + 1);
            substitutes.extend(spaced.filter(|&sample| usable(sample)));
        }
        Self {
            region,
            picks,
            points,
            substitutes,
        }
    }

    /// The same for a pattern, in which a weight of zero rejects a sample.
    pub(in crate::mri) fn of<T: Real>(settings: &MapSettings, sampling: &Sampling<T>) -> Self {
        let weights = sampling.weights.as_ref();
        let is_usable = |sample| weights.is_none_or(|weights| weights[sample] > T::zero());
        Self::new(settings, &sampling.trajectory, is_usable)
    }

    fn each_point(&self) -> ChunksExact<'_, f64> {
        let coordinates = self.points.as_slice().expect("they are in row-major order");
        coordinates.chunks_exact(self.ndim())
    }

    /// All that a calibration uses, in rising order.
    pub fn samples(&self) -> &[usize] {
        &self.picks
    }

    /// The samples whose covariance stands for that of the coils. They are one of each cell, so that the
    /// crowded middle counts no more than the rest.
    pub(in crate::mri) fn representatives(&self) -> Vec<usize> {
        let rows = nearest_in_each_cell(self.each_point()).into_iter();
        let of_cells = rows.map(|row| self.picks[row]);
        of_cells.chain(self.substitutes.iter().copied()).collect()
    }

    pub(super) fn ndim(&self) -> usize {
        self.region.len()
    }

    /// The lengths of the region, with none above `most`.
    pub(super) fn region_within(&self, most: usize) -> Vec<usize> {
        self.region.iter().map(|&length| length.min(most)).collect()
    }

    /// The samples in a block of these `lengths`, with their positions.
    pub(super) fn samples_within(
        &self,
        lengths: &[usize],
    ) -> impl Iterator<Item = (usize, &[f64])> {
        let samples = self.picks.iter().copied().zip(self.each_point());
        samples.filter(|&(_, point)| is_within(point, lengths))
    }

    pub(super) fn trajectory(&self) -> Result<Trajectory> {
        Trajectory::new(&self.points, Units::CyclesPerFov)
    }

    /// The cells of the calibration region that have a sample.
    pub fn cells(&self) -> BTreeSet<Cell> {
        let points = self.each_point();
        let inside = points.filter(|&point| is_within(point, &self.region));
        inside.map(nearest_cell).collect()
    }

    pub fn is_empty(&self) -> bool {
        let mut points = self.each_point();
        !points.any(|point| is_within(point, &self.region))
    }

    /// How near the samples come to the centre, in cycles per field of view.
    pub(super) fn least_radius(&self) -> f64 {
        self.each_point()
            .map(squared_radius)
            .fold(f64::INFINITY, f64::min)
            .sqrt()
    }

    /// Of a `term` for each pick and its distance from the centre, in cycles per field of view. The order of the sum
    /// does not depend on the threads.
    pub(super) fn sum_over_radii(&self, term: impl Fn(usize, f64) -> f64 + Sync) -> f64 {
        let coordinates = self.points.as_slice().expect("they are in row-major order");
        let sum_of = |(task, points): (usize, &[f64])| {
            let picks = (task * TASK..).zip(points.chunks_exact(self.ndim()));
            picks
                .map(|(pick, point)| term(pick, squared_radius(point).sqrt()))
                .sum()
        };
        let sums: Vec<f64> = coordinates
            .par_chunks(TASK * self.ndim())
            .enumerate()
            .map(sum_of)
            .collect();
        sums.iter().sum()
    }

    /// Whether the `magnitudes` of the picks are those of noise, which unlike an object has no peak at the centre.
    pub(super) fn is_flat(&self, magnitudes: &[f64]) -> bool {
        self.peaks_less_than(FLAT, magnitudes)
    }

    /// Whether the middle third of the region has less than `ratio` times the power of the rest.
    pub(super) fn peaks_less_than(&self, ratio: f64, magnitudes: &[f64]) -> bool {
        let inner = self
            .region
            .iter()
            .map(|length| length / 3)
            .collect::<Vec<_>>();
        let mean_power = |is_inner: bool| {
            let picks = self.each_point().zip(magnitudes);
            let picks = picks.filter(|&(point, _)| is_within(point, &inner) == is_inner);
            let powers: Array1<f64> = picks.map(|(_, magnitude)| magnitude * magnitude).collect();
            powers.mean()
        };
        mean_power(true)
            .zip(mean_power(false))
            .is_some_and(|(inner, outer)| inner < ratio * outer)
    }

    pub(super) fn check_not_empty(&self) -> Result<()> {
        if !self.is_empty() {
            return Ok(());
        }
        let region = &self.region;
        let expected =
            format_args!("one with samples in the central {region:?} of k-space, for coil maps");
        Err(Error::invalid(
            "trajectory",
            "empty at the centre",
            expected,
        ))
    }

    /// The cell of each pick.
    pub(super) fn picked_cells(&self) -> impl Iterator<Item = Cell> {
        self.each_point().map(nearest_cell)
    }

    /// For each axis, whether all samples are Cartesian along it.
    pub fn on_grid(&self) -> Vec<bool> {
        let is_whole = |k: &f64| (k - k.round()).abs() < ROUNDING;
        let axes = self.points.columns().into_iter();
        axes.map(|along| along.iter().all(is_whole)).collect()
    }

    /// The longest step along an `axis` from one cell of the region that has a sample to the next.
    pub(super) fn widest_step(&self, axis: usize) -> usize {
        let mut last_of_row = HashMap::new();
        // The cells rise along each row.
        let steps = self.cells().into_iter().filter_map(|mut row| {
            let at = std::mem::take(&mut row[axis]);
            Some(at.abs_diff(last_of_row.insert(row, at)?))
        });
        steps.max().unwrap_or(1) as usize
    }

    /// The lengths of the largest fully sampled block about the centre, within the region, if the
    /// samples are Cartesian and the block is large enough to calibrate from.
    pub(super) fn cartesian_block(&self) -> Option<Vec<usize>> {
        if self.on_grid().contains(&false) {
            return None;
        }
        let cells = self.cells();
        let is_full = |block: &[usize]| {
            indices(block).into_iter().all(|index| {
                let mut cell = Cell::default();
                for (axis, &at) in index.slice().iter().enumerate() {
                    cell[axis] = at as i32 - (block[axis] / 2) as i32;
                }
                cells.contains(&cell)
            })
        };
        // The axes grow in turn, so that none of them takes the gaps that would stop the others.
        let mut block = vec![0; self.region.len()];
        for length in 1..=self.region.iter().copied().max()? {
            for axis in 0..block.len() {
                if block[axis] == length - 1 && length <= self.region[axis] {
                    block[axis] = length;
                    if !is_full(&block) {
                        block[axis] -= 1;
                    }
                }
            }
        }
        let mut axes = block.iter().zip(&self.region);
        let is_large = axes.all(|(&lines, &most)| lines >= most.min(MIN_LINES));
        is_large.then_some(block)
    }
}
