//! Whether samples are strong where their sequence has the centre of k-space. Two sequences may well have the same counts.

use crate::Result;
use crate::message::refusal;
use crate::scan::Scan;

/// So many coils show it.
const COILS: usize = 4;
/// The share of the samples that count as central, and the share that count as strong.
const CENTRAL: f64 = 0.05;
const STRONG: f64 = 0.005;
/// Fewer strong samples could be spikes.
const MIN_STRONG: usize = 8;
/// The strong ones among the central samples have at least this share of the energy of those among all.
const MIN_SHARE: f64 = 0.1;

/// In the middle image of a `scan` that has the trajectory of this `sequence`.
pub(in crate::scan) fn check_energy(scan: &Scan, sequence: &str) -> Result<()> {
    let (middle, coils) = (scan.image_count() / 2, 0..scan.coils.min(COILS));
    let Some(kspace) = scan.reader.stored(middle, &coils)? else {
        return Ok(());
    };
    let (points, values) = (kspace.trajectory().points(), kspace.samples());
    let energies = values.columns().into_iter().map(|coils| {
        coils
            .iter()
            .map(|value| f64::from(value.norm()).powi(2))
            .sum()
    });
    // Each sample's squared distance from the centre, and its energy.
    let mut samples: Vec<(f64, f64)> = points
        .outer_iter()
        .map(|k| k.dot(&k))
        .zip(energies)
        .collect();
    let [central, strong] = [CENTRAL, STRONG].map(|share| (share * samples.len() as f64) as usize);
    if strong < MIN_STRONG {
        return Ok(());
    }
    let weakest_strong = |samples: &mut [(f64, f64)]| {
        let (_, &mut (_, energy), _) =
            samples.select_nth_unstable_by(strong, |a, b| b.1.total_cmp(&a.1));
        energy
    };
    let of_all = weakest_strong(&mut samples);
    let (nearest, ..) = samples.select_nth_unstable_by(central, |a, b| a.0.total_cmp(&b.0));
    if weakest_strong(nearest) < MIN_SHARE * of_all {
        return Err(scan.blame(refusal!(
            "its energy does not lie where {sequence} has the centre of k-space; it seems to be of another sequence, \
             or an array with its readouts and their samples exchanged"
        )));
    }
    Ok(())
}
