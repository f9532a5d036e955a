//! Where the energy of some records lies, along their readout or a phase encoding.

use std::collections::BTreeMap;

use crate::Result;
use crate::io::RawData;

/// Real scans peak up to so many cells from their centre of k-space.
pub(super) const PEAK_SLACK: f64 = 2.5;

/// A peak is at least this many times as high as the floor.
const MIN_CONTRAST: f64 = 4.0;

/// An echo is at least this many times as high as the floor.
const ECHO_CONTRAST: f64 = 100.0;

/// The energy of each kept sample in all coils. Each takes the least of itself and its neighbours, which
/// removes spikes.
fn sample_energies(raw: &RawData, index: usize) -> Result<Vec<f64>> {
    let samples = raw.samples(&[index], 0..raw.records()[index].coils)?;
    let mut energies = vec![0.0; samples.ncols()];
    for coil in samples.rows() {
        for (sum, value) in energies.iter_mut().zip(coil) {
            *sum += f64::from(value.re).powi(2) + f64::from(value.im).powi(2);
        }
    }
    let least_near = |at: usize| {
        let near = &energies[at.saturating_sub(1)..energies.len().min(at + 2)];
        near.iter().copied().fold(f64::INFINITY, f64::min)
    };
    Ok((0..energies.len()).map(least_near).collect())
}

/// The sum of a record's [`sample_energies`].
pub(super) fn record_energy(raw: &RawData, index: usize) -> Result<f64> {
    Ok(sample_energies(raw, index)?.iter().sum())
}

/// The energy at each position along an axis.
pub(super) struct Profile(BTreeMap<usize, f64>);

impl Profile {
    /// The mean of the records at each step of a phase encoding.
    pub fn along_steps(raw: &RawData, records: &[usize], axis: usize) -> Result<Self> {
        let mut sums = BTreeMap::<usize, (f64, f64)>::new();
        for &index in records {
            let step = raw.records()[index].steps[axis];
            let (sum, count) = sums.entry(step.into()).or_default();
            *sum += record_energy(raw, index)?;
            *count += 1.0;
        }
        let means = sums
            .into_iter()
            .map(|(step, (sum, count))| (step, sum / count));
        Ok(Self(means.collect()))
    }

    /// By the samples' places after reversed readouts are turned round. Each record counts alike, so that
    /// no single one decides.
    pub fn along_readout(raw: &RawData, records: &[usize]) -> Result<Self> {
        let mut sums = BTreeMap::<usize, f64>::new();
        for &index in records {
            let record = &raw.records()[index];
            let energies = sample_energies(raw, index)?;
            let total = energies.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            for (sample, energy) in record.kept.clone().zip(energies) {
                *sums.entry(record.place_of(sample)).or_default() += energy / total;
            }
        }
        Ok(Self(sums))
    }

    pub fn strongest(&self) -> usize {
        let strongest = self.0.iter().max_by(|a, b| a.1.total_cmp(b.1));
        strongest.map_or(0, |(&position, _)| position)
    }

    /// The lower quartile and the greatest of the energies.
    fn floor_and_highest(&self) -> Option<(f64, f64)> {
        let mut energies: Vec<_> = self.0.values().copied().collect();
        energies.sort_by(f64::total_cmp);
        let highest = *energies.last().filter(|highest| highest.is_finite())?;
        Some((energies[energies.len() / 4], highest))
    }

    pub fn has_echo(&self) -> bool {
        self.floor_and_highest()
            .is_some_and(|(floor, highest)| highest > ECHO_CONTRAST * floor)
    }

    /// The centroid of what stands above the floor, unless nothing does. Tagging splits the peak into two,
    /// and the centroid stays between them.
    pub fn peak(&self) -> Option<f64> {
        let (floor, highest) = self.floor_and_highest()?;
        let (mut moment, mut total) = (0.0, 0.0);
        for (&position, energy) in &self.0 {
            let weight = ((energy - floor).max(0.0) / highest).powi(2);
            moment += weight * position as f64;
            total += weight;
        }
        (highest > MIN_CONTRAST * floor).then_some(moment / total)
    }
}

/// The centre of k-space among the readings that a file allows: the `usual` one, unless that is more than
/// `slack` from the peak and one of the `others` is at it. The `profile` is made only if the readings differ enough.
pub(super) fn choose_centre(
    usual: usize,
    slack: f64,
    others: &[usize],
    profile: impl FnOnce() -> Result<Profile>,
) -> Result<usize> {
    if others.iter().all(|other| other.abs_diff(usual) <= 1) {
        return Ok(usual);
    }
    let Some(peak) = profile()?.peak() else {
        return Ok(usual);
    };
    let miss = |centre: usize| (centre as f64 - peak).abs();
    let is_clearly_better =
        |&other: &usize| miss(other) <= PEAK_SLACK && miss(other) < miss(usual) / 2.0;
    let better = others.iter().copied().find(is_clearly_better);
    Ok(better.filter(|_| miss(usual) > slack).unwrap_or(usual))
}
