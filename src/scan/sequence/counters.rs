//! What each readout of a sequence is for, and which image it belongs to. Labels say so where the sequence uses
//! them, and otherwise its pulses and gradients do.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::navigators;
use super::paths::Path;
use super::space::Encoding;
use crate::Result;
use crate::io::pulseq::{Label, Readout, Sequence};
use crate::io::{Counters, Purpose};
use crate::message::refusal;

/// In metres. Excitations that are nearer each other than this are of one slice.
const SAME_SLICE: f64 = 1e-4;
/// Fewer lines after one excitation are no echo train.
const SHORTEST_TRAIN: usize = 3;

const UNENCODED: Purpose = Purpose::Other("no gradient");

pub(super) struct Role {
    pub purpose: Purpose,
    pub counters: Counters,
    /// Whether it is a line of an echo-planar train that runs backwards.
    pub is_reversed: bool,
    /// Of its slice, in metres.
    pub offset: f64,
}

impl Role {
    /// Whether it moves through k-space after an excitation.
    fn is_encoded(&self) -> bool {
        ![Purpose::Noise, UNENCODED].contains(&self.purpose)
    }

    pub fn is_imaging(&self) -> bool {
        matches!(
            self.purpose,
            Purpose::Imaging | Purpose::CalibrationAndImaging
        )
    }
}

fn counter(count: impl TryInto<u16>) -> Result<u16> {
    count.try_into().map_err(|_| {
        refusal!("its slices, echoes and other images must be counted from 0 to 65535")
    })
}

fn labelled(sequence: &Sequence, encoding: &Encoding, at: usize) -> Result<Role> {
    let readout = &sequence.readouts[at];
    let has = |label| readout.label(label) != 0;
    let excitation = readout
        .excitation()
        .map(|index| sequence.excitations[index]);
    let purpose = if has(Label::Noise) || excitation.is_none() {
        Purpose::Noise
    } else if !readout.has_gradient() {
        UNENCODED
    } else if has(Label::Navigator) {
        Purpose::PHASE_CORRECTION
    } else if has(Label::Reference) && has(Label::Imaging) {
        Purpose::CalibrationAndImaging
    } else if has(Label::Reference) {
        Purpose::Calibration
    } else {
        Purpose::Imaging
    };
    // Other readouts may come before a counter is first incremented from −1.
    let is_counted = !matches!(purpose, Purpose::Noise | Purpose::Other(_));
    let least = if is_counted { i32::MIN } else { 0 };
    let count = |label| counter(readout.label(label).max(least));
    Ok(Role {
        purpose,
        counters: Counters {
            slice: count(Label::Slice)?,
            phase: count(Label::Phase)?,
            repetition: count(Label::Repetition)?,
            set: count(Label::Set)?,
            contrast: count(Label::Echo)?,
        },
        is_reversed: false,
        offset: excitation.map_or(0.0, |excitation| excitation.offset[encoding.axes[2]]),
    })
}

/// Of each slice that is imaged, rising.
pub(super) fn slice_offsets(roles: &[Role]) -> Vec<f64> {
    let mut offsets: Vec<_> = roles
        .iter()
        .filter(|role| role.is_imaging())
        .map(|role| role.offset)
        .collect();
    offsets.sort_by(f64::total_cmp);
    offsets.dedup_by(|later, earlier| *later - *earlier < SAME_SLICE);
    offsets
}

/// A line that is measured again after one excitation is the next echo.
fn count_echoes(roles: &mut [Role], paths: &[Path]) -> Result<()> {
    let mut seen = HashMap::<_, usize>::new();
    for (role, path) in roles.iter_mut().zip(paths) {
        if matches!(role.purpose, Purpose::Other(_)) {
            continue;
        }
        let count = seen.entry((role.counters, path.line())).or_default();
        role.counters.contrast = counter(*count)?;
        *count += 1;
    }
    Ok(())
}

/// The lines after one excitation are echo-planar if some of one image run each way along one axis.
fn mark_reversed(roles: &mut [Role], paths: &[Path]) {
    let directions: Option<Vec<_>> = paths.iter().map(Path::direction).collect();
    let Some(directions) = directions else {
        return;
    };
    let Some(last) = roles.last().map(|role| role.counters) else {
        return;
    };
    let own: Vec<_> = (0..roles.len())
        .filter(|&at| roles[at].counters == last)
        .map(|at| directions[at])
        .collect();
    let kinds: BTreeSet<_> = own.iter().collect();
    if own.len() >= SHORTEST_TRAIN
        && kinds.len() == 2
        && directions.iter().all(|other| other.0 == own[0].0)
    {
        for (role, (_, is_reversed)) in roles.iter_mut().zip(directions) {
            role.is_reversed = is_reversed;
        }
    }
}

/// Which repeat each of these `readouts` is, if all their paths recur `count` times.
fn repeats(readouts: &[usize], ids: &[usize], count: usize) -> Option<Vec<usize>> {
    let mut seen = HashMap::<_, usize>::new();
    let mut repeats = Vec::new();
    for &at in readouts {
        let times_seen = seen.entry(ids[at]).or_default();
        repeats.push(*times_seen);
        *times_seen += 1;
    }
    seen.values()
        .all(|&times| times == count)
        .then_some(repeats)
}

/// Numbers the repeats of one image's `readouts`, if its paths recur equally often but for a shorter scan before them,
/// which then serves as a reference. Repeats may differ in their preparation, so they are not averaged.
fn count_repetitions(roles: &mut [Role], readouts: &[usize], ids: &[usize]) -> Result<()> {
    let mut counts = HashMap::<_, usize>::new();
    for &at in readouts {
        *counts.entry(ids[at]).or_default() += 1;
    }
    let paths_from = |least: usize| counts.values().filter(|&&count| count >= least).count();
    // The reference may have measured each path of the repeats once.
    let fewest = counts
        .values()
        .copied()
        .filter(|&count| count > 1)
        .min()
        .unwrap_or(1);
    for count in [fewest, fewest - 1].into_iter().filter(|&count| count > 1) {
        let (reference, repeated) = readouts.split_at(readouts.len() - count * paths_from(count));
        if reference.len() < repeated.len()
            && let Some(repeats) = repeats(repeated, ids, count)
        {
            for &at in reference {
                roles[at].purpose = Purpose::Calibration;
            }
            for (&at, repeat) in repeated.iter().zip(repeats) {
                roles[at].counters.repetition = counter(repeat)?;
            }
            return Ok(());
        }
    }
    if 2 * paths_from(2) > counts.len() {
        return Err(refusal!(
            "most of its readouts recur, but not equally often, so its images cannot be told apart; label them with \
             REP, AVG or REF"
        ));
    }
    Ok(())
}

/// The runs of encoded readouts that follow one excitation.
fn trains(readouts: &[Readout], roles: &[Role]) -> Vec<Range<usize>> {
    let kind = |at: usize| (readouts[at].excitation(), roles[at].is_encoded());
    let all: Vec<_> = (0..roles.len()).collect();
    all.chunk_by(|&a, &b| kind(a) == kind(b))
        .filter(|run| roles[run[0]].is_encoded())
        .map(|run| run[0]..run[0] + run.len())
        .collect()
}

/// One for each readout. Some are for an image. Unless the records give directions, their offsets order them.
pub(super) fn roles(
    sequence: &Sequence,
    encoding: &Encoding,
    paths: &[Path],
    has_directions: bool,
) -> Result<Vec<Role>> {
    let mut roles = (0..paths.len())
        .map(|at| labelled(sequence, encoding, at))
        .collect::<Result<Vec<_>>>()?;
    let readouts = &sequence.readouts;
    let varies = |label| {
        readouts
            .iter()
            .any(|readout| readout.label(label) != readouts[0].label(label))
    };
    let offsets = slice_offsets(&roles);
    if !varies(Label::Slice) || !has_directions && offsets.len() > 1 {
        for role in &mut roles {
            let slices_below = offsets.partition_point(|&first| first <= role.offset);
            role.counters.slice = counter(slices_below.saturating_sub(1))?;
        }
    }

    let (trains, ids) = (trains(readouts, &roles), Path::ids(paths));
    if !varies(Label::Navigator) {
        for (role, is_navigator) in roles.iter_mut().zip(navigators::find(paths, &ids, &trains)) {
            if is_navigator && role.is_imaging() {
                role.purpose = Purpose::PHASE_CORRECTION;
            }
        }
    }
    let has_echo_labels = varies(Label::Echo);
    for train in trains {
        let (roles, paths) = (&mut roles[train.clone()], &paths[train]);
        if !has_echo_labels {
            count_echoes(roles, paths)?;
        }
        mark_reversed(roles, paths);
    }

    let mut images = BTreeMap::<_, Vec<usize>>::new();
    for (at, role) in roles.iter().enumerate() {
        if role.is_imaging() {
            images.entry(role.counters).or_default().push(at);
        }
    }
    if images.is_empty() {
        return Err(refusal!("none of its readouts is for an image"));
    }
    if !varies(Label::Repetition) && !varies(Label::Average) {
        for own in images.values() {
            count_repetitions(&mut roles, own, &ids)?;
        }
    }
    Ok(roles)
}
