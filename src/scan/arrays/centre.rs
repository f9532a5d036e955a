//! The samples around the centre of a plane of k-space. They are far above the noise, so they show best
//! what an array's other axes are.

use std::collections::BTreeMap;

use ndarray::{ArrayD, Axis, Dimension};
use num_complex::Complex64;

use super::energy::Profile;
use super::{flat_index, strides};
use crate::Result;
use crate::io::Variable;

/// In cells from the centre: a square, and a longer arm along each axis of the plane.
const SQUARE_REACH: isize = 3;
const ARM_REACH: isize = 8;

/// Fewer spokes make no image.
const LEAST_SPOKES: usize = 8;
/// Spokes differ at least this many times as much along their readouts as where they cross.
const SPOKE_VARIATION_RATIO: f64 = 8.0;
/// Less variation than this fraction of the energy is rounding or drift.
const LEAST_VARIATION: f64 = 0.01;
/// Even with gradient delays, spokes vary by less than this fraction of the energy where they cross.
const MOST_CROSSING_VARIATION: f64 = 0.03;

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
                if is_kept(offsets) {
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

    /// Whether the plane is the readout and kz of a stack of stars, whose spokes lie along `axis`. All
    /// spokes measure the line along kz, and each a readout of its own. Coils, slices and frames differ
    /// along both lines, or along neither.
    pub fn has_spokes_along(&self, axis: usize, length: usize) -> bool {
        if length < LEAST_SPOKES {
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
                && along_readout > LEAST_VARIATION * readout_energy
                && along_kz < MOST_CROSSING_VARIATION * kz_energy
        };
        (0..2).any(is_readout)
    }
}

fn energy(values: &ArrayD<Complex64>) -> f64 {
    values.iter().map(Complex64::norm_sqr).sum()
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
