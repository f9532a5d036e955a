//! The samples around the centre of a plane of k-space. They are far above the noise, so they show best
//! what an array's other axes are.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ndarray::{ArrayD, Axis, Dimension};
use num_complex::Complex64;

use super::energy::{Profile, energy};
use super::{flat_index, strides};
use crate::Result;
use crate::io::Variable;
use crate::scan::finite::is_finite;

/// In cells from the centre: a square, and a longer arm along each axis of the plane.
const SQUARE_REACH: isize = 3;
const ARM_REACH: isize = 8;

/// Partitions this far from the middle of kz miss the centre of k-space.
const OUTER_PARTITIONS: RangeInclusive<usize> = 3..=8;
/// The plane's peak stands out at least this many times less in those than in the middle one.
const PEAK_LOSS: f64 = 8.0;
/// Cells with less than this many times the noise's energy say nothing about a peak.
const MIN_SIGNAL: f64 = 3.0;
/// Where neighbouring spokes cross, the weakest has at least this fraction of the strongest's energy.
const CROSSING_AGREEMENT: f64 = 0.9;

/// Fewer spokes make no image.
const MIN_SPOKES: usize = 8;
/// Spokes differ at least this many times as much along their readouts as where they cross.
const SPOKE_VARIATION_RATIO: f64 = 8.0;
/// Less variation than this fraction of the energy is rounding or drift.
const MIN_VARIATION: f64 = 0.01;
/// Even with gradient delays, spokes vary by less than this fraction of the energy where they cross.
const MAX_CROSSING_VARIATION: f64 = 0.03;

pub(super) struct Centre {
    /// By their offsets from the centre, the cells' values over the other axes. The plane's own axes
    /// have the length 1.
    cells: BTreeMap<[isize; 2], ArrayD<Complex64>>,
    /// The variance that noise gives a magnitude, as the edge of k-space shows it.
    noise: f64,
}

fn is_kept([a, b]: [isize; 2]) -> bool {
    let reach = if a == 0 || b == 0 {
        ARM_REACH
    } else {
        SQUARE_REACH
    };
    a.abs().max(b.abs()) <= reach
}

impl Centre {
    /// `profiles` has one for each axis of `data`.
    pub fn read(data: &Variable, plane: [usize; 2], profiles: &[Profile]) -> Result<Self> {
        // Spokes cross at the middle, also where a phase across the object moves the peak a little.
        let centre = plane.map(|axis| {
            let middle = data.shape()[axis] / 2;
            let strongest = profiles[axis].strongest();
            if middle.abs_diff(strongest) <= SQUARE_REACH as usize {
                middle
            } else {
                strongest
            }
        });
        let mut shape = data.shape().to_vec();
        for axis in plane {
            shape[axis] = 1;
        }
        let others: Vec<_> = (0..shape.len())
            .filter(|axis| !plane.contains(axis))
            .collect();
        let strides = strides(&shape, &others);
        let mut cells = BTreeMap::new();
        data.for_each_run(|run| {
            let first = flat_index(run.index, &strides);
            let start = [0, 1].map(|side| run.index[plane[side]] as isize - centre[side] as isize);
            let steps = plane.map(|axis| isize::from(axis == run.axis));
            if (0..2).any(|side| steps[side] == 0 && start[side].abs() > ARM_REACH) {
                return;
            }
            for along in 0..run.len() {
                let offsets = [0, 1].map(|side| start[side] + steps[side] * along as isize);
                if is_kept(offsets) && is_finite(run.value(along)) {
                    let cell = cells
                        .entry(offsets)
                        .or_insert_with(|| ArrayD::zeros(shape.clone()));
                    let values = cell.as_slice_mut().expect("it is in row-major order");
                    values[first + along * strides[run.axis]] += run.value(along);
                }
            }
        })?;
        let noise = profiles[plane[0]].floor().min(profiles[plane[1]].floor());
        Ok(Self { cells, noise })
    }

    /// Along one of the other axes, which has this length.
    pub fn profile(&self, axis: usize, length: usize) -> Profile {
        let mut profile = Profile::new(length);
        for (index, &value) in self.cells.values().flat_map(|cell| cell.indexed_iter()) {
            profile.add(index.slice()[axis], value);
        }
        profile
    }

    /// The cells along one `side` of the plane, through the centre, with their distances from it.
    fn arm(&self, side: usize) -> impl Iterator<Item = (isize, &ArrayD<Complex64>)> {
        let on_arm = self
            .cells
            .iter()
            .filter(move |(offsets, _)| offsets[1 - side] == 0);
        on_arm.map(move |(offsets, values)| (offsets[side].abs(), values))
    }

    /// Whether the energy halves within a few cells along this `side`. It does in k-space, but not from
    /// spoke to spoke, since all of those measure the centre.
    pub fn falls_along(&self, side: usize) -> bool {
        let mut highest = 0f64;
        let mut outer = 0f64;
        for (distance, values) in self.arm(side) {
            highest = highest.max(energy(values));
            if 2 * distance > ARM_REACH {
                outer = outer.max(energy(values));
            }
        }
        2.0 * outer <= highest
    }

    /// Whether the energy stays the same along this `side`, as from spoke to spoke.
    pub fn is_flat_along(&self, side: usize) -> bool {
        let energies = || self.arm(side).map(|(_, values)| energy(values));
        let highest = energies().fold(0.0, f64::max);
        energies().all(|energy| energy > CROSSING_AGREEMENT * highest)
    }

    /// Whether the plane's peak fades away from the index `middle` of another axis. It does along kz,
    /// whose outer partitions pass by the centre of k-space. A weak coil has the peak of a strong one.
    pub fn loses_its_peak_along(&self, axis: usize, middle: usize) -> bool {
        let in_middle = |values: &ArrayD<Complex64>| energy(values.index_axis(Axis(axis), middle));
        let cells = self.cells.iter();
        let Some((top, _)) = cells.max_by(|a, b| in_middle(a.1).total_cmp(&in_middle(b.1))) else {
            return false;
        };
        // The mean energy of the measured cells at these distances from the top, in some partitions.
        let mean = |in_plane: RangeInclusive<usize>, along_axis: RangeInclusive<usize>| {
            let mut sum = 0.0;
            let mut count = 0;
            for (offsets, values) in &self.cells {
                if !in_plane.contains(&offsets[0].abs_diff(top[0]).max(offsets[1].abs_diff(top[1])))
                {
                    continue;
                }
                for (index, value) in values.indexed_iter() {
                    if along_axis.contains(&index[axis].abs_diff(middle))
                        && *value != Complex64::ZERO
                    {
                        sum += value.norm_sqr();
                        count += 1;
                    }
                }
            }
            sum / f64::from(count.max(1))
        };
        let [peak, around] = [0..=1, 3..=usize::MAX].map(|cells| mean(cells, 0..=0));
        let [outer_peak, outer_around] =
            [0..=1, 3..=usize::MAX].map(|cells| mean(cells, OUTER_PARTITIONS));
        // Noise flattens the peak of a weak coil too, so it is taken out. A sample has two parts.
        let noise = 2.0 * self.noise;
        outer_peak > MIN_SIGNAL * noise
            && peak * (outer_around - noise) > PEAK_LOSS * outer_peak * around
    }

    /// Whether the plane is the readout and kz of a stack of stars, whose spokes lie along `axis`. All
    /// spokes measure the line along kz, and each a readout of its own. Coils, slices and frames differ
    /// along both lines, or along neither.
    pub fn has_spokes_along(&self, axis: usize, length: usize) -> bool {
        if length < MIN_SPOKES {
            return false;
        }
        let above_noise = |values: &ArrayD<Complex64>| {
            let measured = values
                .iter()
                .filter(|&&value| value != Complex64::ZERO)
                .count();
            (variation(values, axis) - self.noise * measured as f64).max(0.0)
        };
        // Twice the standard deviation of the variation that noise gives one cell.
        let values_per_cell = self.cells.values().next().map_or(0, |values| values.len());
        let uncertainty = 2.0 * self.noise * (2.0 * values_per_cell as f64).sqrt();
        let is_readout = |side: usize| {
            let mut along_readout = 0.0;
            let mut readout_energy = 0.0;
            for (_, values) in self.arm(side).filter(|(distance, _)| *distance > 0) {
                along_readout += above_noise(values);
                readout_energy += energy(values);
            }
            let mut along_kz = 0.0;
            let mut kz_energy = 0.0;
            for (_, values) in self.arm(1 - side) {
                along_kz += above_noise(values);
                kz_energy += energy(values);
            }
            along_readout > SPOKE_VARIATION_RATIO * (along_kz + uncertainty)
                && along_readout > MIN_VARIATION * readout_energy
                && along_kz < MAX_CROSSING_VARIATION * kz_energy
        };
        (0..2).any(is_readout)
    }
}

/// The energy of the magnitudes' deviations from their means along `axis`. Movement changes only the
/// phases, and zeros were not measured.
fn variation(values: &ArrayD<Complex64>, axis: usize) -> f64 {
    let mut sum = 0.0;
    for lane in values.lanes(Axis(axis)) {
        let magnitudes = || {
            lane.iter()
                .map(|value| value.norm())
                .filter(|&magnitude| magnitude > 0.0)
        };
        let mean = magnitudes().sum::<f64>() / magnitudes().count() as f64;
        sum += magnitudes()
            .map(|magnitude| (magnitude - mean).powi(2))
            .sum::<f64>();
    }
    sum
}
