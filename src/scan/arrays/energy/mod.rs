//! How an array's energy is spread along each axis, and whether that looks like k-space.
//!
//! The peak of k-space is about as many cells wide as the object fits into the field of view, whatever
//! the matrix. That of an image, or of a stack of slices, grows with the matrix. Their widths multiply
//! to about the axis's length N, so √N tells them apart.

mod unusual;

use num_complex::Complex64;

use crate::Result;
use crate::io::Variable;
use crate::scan::finite::is_finite;

/// A peak rises at least this many times as far above the floor as the indices away from it do. Noise
/// makes a flat floor, and coils a jagged one.
const MIN_PROMINENCE: f64 = 6.0;
/// No floor counts as flatter than this fraction of its height.
const MIN_RIPPLE: f64 = 0.05;
/// The [contrast](Profile::contrast) of a sharp peak. The strongest of some coils rarely has it.
const SHARP_CONTRAST: f64 = 50.0;
/// The most cells above half of a peak's height, over √N.
const MAX_WIDTH: f64 = 1.5;
const SHARP_WIDTH: f64 = 0.75;
/// Two cells from its top, a narrow peak has fallen by this factor.
const NARROW_FALL: f64 = 10.0;
/// A few coils or slices peak by chance, so shorter axes are never sure to be k-space.
const MIN_LENGTH: usize = 8;
/// From this length on, a peak that is not sharp is no chance either.
const LONG: usize = 16;

/// What a [`Profile`] says about its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Peak {
    /// As along coils, slices, spokes or an image.
    Absent,
    /// Like that of k-space, but far from the middle.
    Displaced,
    /// Near the middle of an axis that is too short to tell.
    Doubtful,
    /// One cell near the middle, with nothing beside it: one strong coil, or the k-space of an object
    /// that does not change along the axis.
    Isolated,
    /// Near the middle, but low or wide: noisy k-space, that of a small object, or a few bright slices.
    Broad,
    /// As only k-space has it.
    Sharp,
}

/// The energy at each index of one axis. Zeros were not measured, and do not count, so that a
/// sampling pattern makes no peak and hides none.
#[derive(Clone, Debug)]
pub(super) struct Profile {
    energies: Vec<f64>,
    counts: Vec<usize>,
    /// The indices that do not count, as they hold spikes.
    spikes: Vec<usize>,
}

/// The mean energy at an index that was measured.
#[derive(Clone, Copy)]
struct Level {
    index: usize,
    energy: f64,
}

/// The sum of the squared magnitudes.
pub(super) fn energy<'a>(values: impl IntoIterator<Item = &'a Complex64>) -> f64 {
    values.into_iter().map(Complex64::norm_sqr).sum()
}

/// Real and imaginary parts count apart, since some files store them apart.
fn nonzero_parts(value: Complex64) -> usize {
    usize::from(value.re != 0.0) + usize::from(value.im != 0.0)
}

fn highest(levels: &[Level]) -> Option<Level> {
    levels
        .iter()
        .copied()
        .max_by(|a, b| a.energy.total_cmp(&b.energy))
}

impl Profile {
    pub fn new(length: usize) -> Self {
        Self {
            energies: vec![0.0; length],
            counts: vec![0; length],
            spikes: Vec::new(),
        }
    }

    /// Along each axis, from one pass over the file. A sample that is not finite counts as zero.
    pub fn of_each_axis(data: &Variable) -> Result<Vec<Self>> {
        let mut profiles: Vec<_> = data
            .shape()
            .iter()
            .map(|&length| Self::new(length))
            .collect();
        data.for_each_run(|run| {
            let mut energy = 0.0;
            let mut count = 0;
            for (index, value) in (run.index[run.axis]..).zip(run.values()) {
                let value = if is_finite(value) {
                    value
                } else {
                    Complex64::ZERO
                };
                profiles[run.axis].add(index, value);
                energy += value.norm_sqr();
                count += nonzero_parts(value);
            }
            for (axis, profile) in profiles.iter_mut().enumerate() {
                if axis != run.axis {
                    profile.energies[run.index[axis]] += energy;
                    profile.counts[run.index[axis]] += count;
                }
            }
        })?;
        Ok(profiles.into_iter().map(Self::without_spikes).collect())
    }

    pub fn add(&mut self, index: usize, value: Complex64) {
        self.energies[index] += value.norm_sqr();
        self.counts[index] += nonzero_parts(value);
    }

    /// How many real and imaginary parts are not zero.
    pub fn nonzero_parts(&self) -> usize {
        self.counts.iter().sum()
    }

    fn levels(&self) -> Vec<Level> {
        let is_spike = |index: &usize| self.spikes.binary_search(index).is_ok();
        let measured = (0..self.counts.len()).filter(|at| self.counts[*at] > 0 && !is_spike(at));
        let level = |index: usize| Level {
            index,
            energy: self.energies[index] / self.counts[index] as f64,
        };
        measured.map(level).collect()
    }

    /// The index with the most energy.
    pub fn strongest(&self) -> usize {
        highest(&self.levels()).map_or(self.counts.len() / 2, |top| top.index)
    }

    /// The median energy of the measured indices that are farthest from the strongest.
    pub fn floor(&self) -> f64 {
        let mut levels = self.levels();
        let strongest = self.strongest();
        let distance = |level: &Level| level.index.abs_diff(strongest);
        let farthest = levels.iter().map(distance).max().unwrap_or(0);
        levels.retain(|level| 4 * distance(level) >= 3 * farthest);
        levels.sort_by(|a, b| a.energy.total_cmp(&b.energy));
        levels
            .get(levels.len() / 2)
            .map_or(0.0, |median| median.energy)
    }

    /// The highest energy over the floor.
    pub fn contrast(&self) -> f64 {
        highest(&self.levels()).map_or(0.0, |top| top.energy / self.floor())
    }

    /// Delays and a phase across the object move the peak of k-space by a few cells.
    fn is_near_middle(&self, index: usize) -> bool {
        let length = self.counts.len();
        let slack = match length {
            ..MIN_LENGTH => 0,
            MIN_LENGTH..LONG => 1,
            _ => (length / 16).max(3),
        };
        ((length - 1) / 2 - slack..=length / 2 + slack).contains(&index)
    }

    /// Whether it has a peak that the two longest axes of k-space may have.
    pub fn suits_a_plane(&self) -> bool {
        matches!(self.peak(), Peak::Sharp | Peak::Broad) || self.is_tagged()
    }

    /// Whether the energy falls as fast as along kz, where the object fills most of the slab.
    /// Neighbouring coils overlap too much for that.
    pub fn is_narrow(&self) -> bool {
        let levels = self.levels();
        highest(&levels).is_some_and(|top| {
            let mut beyond = levels
                .iter()
                .filter(|level| level.index.abs_diff(top.index) >= 2);
            beyond.all(|level| NARROW_FALL * level.energy <= top.energy)
        })
    }

    pub fn peak(&self) -> Peak {
        let length = self.counts.len();
        let levels = self.levels();
        let Some(top) = highest(&levels).filter(|_| levels.len() >= 3) else {
            return Peak::Absent;
        };
        let floor = self.floor();
        let excess = |level: &Level| level.energy - floor;
        let distance = |level: &Level| level.index.abs_diff(top.index);
        let width = levels
            .iter()
            .filter(|level| excess(level) >= excess(&top) / 2.0)
            .count();
        let root = (length as f64).sqrt();
        let most_width = if length < MIN_LENGTH {
            2.0
        } else {
            MAX_WIDTH * root
        };
        let near = levels
            .iter()
            .filter(|level| distance(level) <= length.div_ceil(8));
        let holds_most = 2.0 * near.map(excess).sum::<f64>() >= levels.iter().map(excess).sum();
        let far = levels
            .iter()
            .filter(|level| distance(level) >= (length / 4).max(2));
        let mut ripples: Vec<_> = far.map(excess).collect();
        ripples.sort_by(|a, b| b.total_cmp(a));
        // A long axis may have a few spikes.
        let ripple = ripples
            .get(length / 64)
            .copied()
            .unwrap_or(0.0)
            .max(MIN_RIPPLE * floor);
        if excess(&top) < MIN_PROMINENCE * ripple || width as f64 > most_width || !holds_most {
            return Peak::Absent;
        }

        let before = levels.iter().rfind(|level| level.index < top.index);
        let after = levels.iter().find(|level| level.index > top.index);
        let least_shoulder = floor.min(excess(&top) / 50.0);
        let has_shoulders = before
            .into_iter()
            .chain(after)
            .all(|level| excess(level) >= least_shoulder);
        let is_high = top.energy >= floor * SHARP_CONTRAST;
        if !self.is_near_middle(top.index) {
            // Echoes and the samples of a spiral fall from one end.
            let is_inside = (length / 8..length - length / 8).contains(&top.index);
            let is_kspace = length >= LONG && is_inside && has_shoulders && is_high;
            return if is_kspace {
                Peak::Displaced
            } else {
                Peak::Absent
            };
        }
        if length < MIN_LENGTH {
            Peak::Doubtful
        } else if !has_shoulders {
            Peak::Isolated
        } else if is_high && width as f64 <= SHARP_WIDTH * root {
            Peak::Sharp
        } else if length >= LONG {
            Peak::Broad
        } else {
            Peak::Doubtful
        }
    }
}
