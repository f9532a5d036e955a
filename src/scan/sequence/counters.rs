//! What each readout of a sequence is for, and which image it belongs to. Labels say so where the sequence uses
//! them, and otherwise its pulses and gradients do.

use std::collections::{BTreeSet, HashMap};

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

pub(super) struct Role {
    pub purpose: Purpose,
    pub counters: Counters,
    /// Whether it is a line of an echo-planar train that runs backwards.
    pub is_reversed: bool,
    /// Of its slice, in metres.
    pub offset: f64,
}

impl Role {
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
    let purpose = match () {
        () if has(Label::Noise) || excitation.is_none() => Purpose::Noise,
        () if has(Label::Navigator) => Purpose::PHASE_CORRECTION,
        () if has(Label::Reference) && has(Label::Imaging) => Purpose::CalibrationAndImaging,
        () if has(Label::Reference) => Purpose::Calibration,
        () => Purpose::Imaging,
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

/// In their order in space.
fn count_slices(roles: &mut [Role]) -> Result<()> {
    let mut offsets = Vec::from_iter(
        roles
            .iter()
            .filter(|role| role.is_imaging())
            .map(|role| role.offset),
    );
    offsets.sort_by(f64::total_cmp);
    offsets.dedup_by(|later, earlier| *later - *earlier < SAME_SLICE);
    for role in roles {
        role.counters.slice = counter(
            offsets
                .partition_point(|&first| first <= role.offset)
                .saturating_sub(1),
        )?;
    }
    Ok(())
}

/// Lines that repeat each other before a train moves on are its navigators. An echo's lines recur equally often.
fn mark_navigators(roles: &mut [Role], paths: &[Path]) {
    let leading = paths
        .iter()
        .take_while(|path| path.line() == paths[0].line())
        .count();
    let Some(next) = paths.get(leading) else {
        return;
    };
    if leading
        > paths
            .iter()
            .filter(|path| path.line() == next.line())
            .count()
    {
        for role in roles[..leading].iter_mut().filter(|role| role.is_imaging()) {
            role.purpose = Purpose::PHASE_CORRECTION;
        }
    }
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
    let own = Vec::from_iter(
        (0..roles.len())
            .filter(|&at| roles[at].counters == last)
            .map(|at| directions[at]),
    );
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

/// Where every path of every image is measured equally often, each time is a repetition. They may differ in their
/// preparation, so they are not averaged.
fn count_repetitions(roles: &mut [Role], paths: &[Path]) -> Result<()> {
    let (mut counts, mut repeats) = (HashMap::<_, usize>::new(), Vec::new());
    for (role, path) in roles
        .iter()
        .zip(paths)
        .filter(|(role, _)| role.is_imaging())
    {
        let count = counts.entry((role.counters, path.ends())).or_default();
        repeats.push(*count);
        *count += 1;
    }
    if BTreeSet::from_iter(counts.into_values()).len() == 1 {
        for (role, repeat) in roles
            .iter_mut()
            .filter(|role| role.is_imaging())
            .zip(repeats)
        {
            role.counters.repetition = counter(repeat)?;
        }
    }
    Ok(())
}

/// One for each readout. Some are for an image.
pub(super) fn roles(sequence: &Sequence, encoding: &Encoding, paths: &[Path]) -> Result<Vec<Role>> {
    let mut roles = (0..paths.len())
        .map(|at| labelled(sequence, encoding, at))
        .collect::<Result<Vec<_>>>()?;
    let uses = |label| sequence.used_labels.contains(&label);
    if !uses(Label::Slice) {
        count_slices(&mut roles)?;
    }
    let mut start = 0;
    for train in sequence
        .readouts
        .chunk_by(|a, b| a.excitation() == b.excitation())
    {
        let (roles, paths) = (
            &mut roles[start..start + train.len()],
            &paths[start..start + train.len()],
        );
        start += train.len();
        if !uses(Label::Navigator) {
            mark_navigators(roles, paths);
        }
        if !uses(Label::Echo) {
            count_echoes(roles, paths)?;
        }
        mark_reversed(roles, paths);
    }
    if ![Label::Repetition, Label::Average].into_iter().any(uses) {
        count_repetitions(&mut roles, paths)?;
    }
    if !roles.iter().any(Role::is_imaging) {
        return Err(refusal!("none of its readouts is for an image"));
    }
    Ok(roles)
}
