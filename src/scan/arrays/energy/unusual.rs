//! Profiles that are not one plain peak in the middle: spikes, tags, another centre, and an image's outline.

use super::{Level, Peak, Profile, highest};
use crate::mri::centring::{Centring, cyclic_distance};

/// The top of a peak is at most this many cells wide.
const PEAK_REACH: usize = 4;
/// A spike has at least this many times the energy of both its neighbours. So has a peak that is not noise,
/// over the median.
const MIN_RISE: f64 = 4.0;
/// One index in this many may hold a spike.
const INDICES_PER_SPIKE: usize = 32;
/// The shares of a peak's height at which its [foot](Profile::foot) is measured.
const FOOT_LEVELS: [f64; 2] = [5e-2, 5e-3];

impl Profile {
    /// Leaves out a few lone indices, if only they hide the peak of k-space.
    pub(super) fn without_spikes(self) -> Self {
        let mut rest = self.clone();
        let (levels, middle) = (self.levels(), self.counts.len() / 2);
        for (at, level) in levels.iter().enumerate() {
            let mut neighbours = [at.wrapping_sub(1), at + 1]
                .into_iter()
                .flat_map(|at| levels.get(at));
            let rises = neighbours.all(|other| level.energy > MIN_RISE * other.energy);
            if rises && 2 * level.index.abs_diff(middle) > PEAK_REACH {
                rest.spikes.push(level.index);
            }
        }
        let are_few = rest.spikes.len() <= self.counts.len() / INDICES_PER_SPIKE;
        if are_few && !self.suits_a_plane() && rest.suits_a_plane() {
            rest
        } else {
            self
        }
    }

    /// Whether it has two peaks of k-space that mirror each other, as stripes across the object give.
    pub fn is_tagged(&self) -> bool {
        let length = self.counts.len();
        let [lower, upper] = [length / 2..length, 0..length / 2].map(|other_half| {
            let mut half = self.clone();
            half.counts[other_half].fill(0);
            highest(&half.levels()).filter(|_| half.peak() == Peak::Displaced)
        });
        lower.zip(upper).is_some_and(|(lower, upper)| {
            let ratio = lower.energy / upper.energy;
            (lower.index + upper.index).abs_diff(length) <= PEAK_REACH
                && ratio.max(1.0 / ratio) < MIN_RISE
        })
    }

    /// Whether the energy clearly lies about its strongest index, and not about the middle.
    pub fn is_off_centre(&self) -> bool {
        let length = self.counts.len();
        let about = |centre: usize| {
            Centring::of(self.levels().into_iter().map(|level| {
                let offset = level.index as f64 - centre as f64;
                (cyclic_distance(offset, length as f64), level.energy.sqrt())
            }))
        };
        let mut levels = self.levels();
        levels.sort_by(|a, b| a.energy.total_cmp(&b.energy));
        let Some(top) = levels.last() else {
            return false;
        };
        let strongest = top.index;
        top.energy > MIN_RISE * levels[levels.len() / 2].energy
            && !self.is_near_middle(strongest)
            && !self.is_tagged()
            && about(strongest).is_clearly_better_than(about(length / 2))
    }

    /// The peak's widths at two low levels. K-space fades slowly, so the lower is far wider, but an object
    /// in an image ends at its outline. `None` if the peak is too narrow or too wide to tell.
    pub fn foot(&self) -> Option<[f64; 2]> {
        let (levels, floor) = (self.levels(), self.floor());
        let height = highest(&levels)?.energy - floor;
        let widths = FOOT_LEVELS.map(|share| {
            // In logarithms over that level, which are taken to be linear between indices.
            let over = |level: &Level| ((level.energy - floor) / (share * height)).max(1e-3).ln();
            let part_above = |pair: &[Level]| {
                let [a, b] = [over(&pair[0]), over(&pair[1])];
                (a.max(0.0) + b.max(0.0)) / (a.abs() + b.abs())
            };
            levels.windows(2).map(part_above).sum::<f64>()
        });
        let is_told = widths[0] > PEAK_REACH as f64 && 2.0 * widths[1] < levels.len() as f64;
        is_told.then_some(widths)
    }
}
