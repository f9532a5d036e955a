//! The echo times, the repetition time and the flip angle of a sequence's first slice.

use std::collections::BTreeMap;

use super::counters::Role;
use super::paths::Path;
use crate::io::Protocol;
use crate::io::pulseq::Sequence;

/// In cycles per field of view. Of readouts that pass about equally near the centre, the first gives the echo time.
const NEARER: f64 = 0.25;

/// Sums of many durations are not exact.
fn rounded(seconds: f64) -> f64 {
    (seconds * 1e7).round() / 1e7
}

/// The rest is as the `scanner` has it.
pub(super) fn protocol(
    sequence: &Sequence,
    roles: &[Role],
    paths: &[Path],
    scanner: &Protocol,
) -> Protocol {
    let mut imaging: Vec<_> = (0..roles.len())
        .filter(|&at| roles[at].is_imaging())
        .collect();
    let slice = roles[imaging[0]].counters.slice;
    imaging.retain(|&at| roles[at].counters.slice == slice);
    let excitation_of = |at: usize| {
        let index = sequence.readouts[at].excitation();
        sequence.excitations[index.expect("an image's readouts follow one")]
    };

    // For each echo, the readout that passes nearest the centre.
    let mut central = BTreeMap::new();
    for &at in &imaging {
        let best: &mut usize = central.entry(roles[at].counters.contrast).or_insert(at);
        if paths[at].least_radius() < paths[*best].least_radius() - NEARER {
            *best = at;
        }
    }
    let mut echo_times = Vec::new();
    for (echo, at) in central {
        let time = sequence.readouts[at].time(paths[at].nearest_sample) - excitation_of(at).time;
        echo_times.resize(usize::from(echo) + 1, rounded(time));
    }

    let excitations: Vec<_> = imaging.into_iter().map(excitation_of).collect();
    let intervals = excitations
        .windows(2)
        .map(|pair| pair[1].time - pair[0].time);
    let mut intervals: Vec<_> = intervals.filter(|&interval| interval > 0.0).collect();
    intervals.sort_by(f64::total_cmp);
    let mut angles = excitations
        .iter()
        .map(|excitation| (excitation.flip_angle * 10.0).round() / 10.0);
    Protocol {
        repetition_time: intervals.get(intervals.len() / 2).copied().map(rounded),
        echo_times,
        flip_angle: angles
            .next()
            .filter(|&first| angles.all(|angle| angle == first)),
        ..scanner.clone()
    }
}
