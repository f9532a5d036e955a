//! What each readout of a sequence is for, and which image it belongs to. Labels say so where the sequence uses
//! them, and otherwise its pulses and gradients do.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::navigators;
use super::paths::Path;
use super::space::Encoding;
use crate::Result;
use crate::io::pulseq::{Label, Sequence};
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
    let count = |label| {
        counter(if is_counted {
            readout.label(label)
        } else {
            readout.label(label).max(0)
        })
    };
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
    for (role, path) in roles
        .iter_mut()
        .zip(paths)
        .filter(|(role, _)| !matches!(role.purpose, Purpose::Other(_)))
    {
        let count = seen.entry((role.counters, path.line())).or_default();
        role.counters.contrast = counter(*count)?;
        *count += 1;
    }
    Ok(())
}

/// The lines after one excitation are echo-planar if some of one image run each way along one axis.
fn mark_reversed(roles: &mut [Role], paths: &[Path]) {
    let Some(directions) = paths
        .iter()
        .map(Path::direction)
        .collect::<Option<Vec<_>>>()
    else {
        return;
    };
    let Some(last) = roles.last().map(|role| role.counters) else {
        return;
    };
    let own: Vec<_> = (0..roles.len())
        .filter(|&at| roles[at].counters == last)
        .map(|at| directions[at])
        .collect();
    let kinds = BTreeSet::from_iter(&own);
    if own.len() >= SHORTEST_TRAIN
        && kinds.len() == 2
        && directions.iter().all(|other| other.0 == own[0].0)
    {
        roles
            .iter_mut()
            .zip(directions)
            .for_each(|(role, (_, is_reversed))| role.is_reversed = is_reversed);
    }
}

/// Which repeat each of these `readouts` is, if all their paths recur `count` times.
fn repeats(readouts: &[usize], ids: &[usize], count: usize) -> Option<Vec<usize>> {
    let mut seen = HashMap::<_, usize>::new();
    let repeat_of = |&at: &usize| {
        *seen
            .entry(ids[at])
            .and_modify(|last| *last += 1)
            .or_insert(0)
    };
    let repeats: Vec<_> = readouts.iter().map(repeat_of).collect();
    seen.values()
        .all(|&last| last + 1 == count)
        .then_some(repeats)
}

/// Numbers the repeats of one image's `readouts`, if its paths recur equally often but for a shorter scan before them,
/// which then serves as a reference. Repeats may differ in their preparation, so they are not averaged.
fn count_repetitions(roles: &mut [Role], readouts: &[usize], ids: &[usize]) -> Result<()> {
    let mut counts = HashMap::<_, usize>::new();
    readouts
        .iter()
        .for_each(|&at| *counts.entry(ids[at]).or_default() += 1);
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
        if let Some(repeats) =
            repeats(repeated, ids, count).filter(|_| reference.len() < repeated.len())
        {
            reference
                .iter()
                .for_each(|&at| roles[at].purpose = Purpose::Calibration);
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
            role.counters.slice = counter(
                offsets
                    .partition_point(|&first| first <= role.offset)
                    .saturating_sub(1),
            )?;
        }
    }

    let (mut trains, mut start, ids) = (Vec::new(), 0, Path::ids(paths));
    let kind = |at: &usize| (readouts[*at].excitation(), roles[*at].is_encoded());
    for train in (0..roles.len())
        .collect::<Vec<_>>()
        .chunk_by(|a, b| kind(a) == kind(b))
    {
        trains.extend(
            roles[start]
                .is_encoded()
                .then_some(start..start + train.len()),
        );
        start += train.len();
    }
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
    for (at, role) in roles
        .iter()
        .enumerate()
        .filter(|(_, role)| role.is_imaging())
    {
        images.entry(role.counters).or_default().push(at);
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
