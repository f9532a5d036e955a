//! Images that have the same loop counters, and differ in position, encoding or a user counter.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use super::encodes::Encode;
use super::slices::{are_rotated, distance, rounded_place};
use super::stack::{ImageRecords, SET, SLICE};

use crate::io::{RawData, Record};
use crate::{Note, Result, Topic};

/// Whole sampling patterns have at least this share of their lines in common, and so many unless that is all.
/// Undersampled ones may share only their centre, but shots share no more than a navigator line.
const MIN_COMMON_SHARE: f64 = 0.15;
const MIN_COMMON_LINES: usize = 4;

/// Positions that are nearer than this share of the slice's thickness belong to one slice.
const SAME_SLICE: f64 = 0.25;

/// The records with each `label`, in the order in which the labels first occur.
pub(super) fn parts_of<L: Eq + Hash>(
    raw: &RawData,
    records: &[usize],
    label: impl Fn(&Record) -> L,
) -> Vec<Vec<usize>> {
    let mut numbers = HashMap::new();
    let mut parts = Vec::<Vec<usize>>::new();
    for &index in records {
        let label = label(&raw.records()[index]);
        let number = *numbers.entry(label).or_insert(parts.len());
        parts.resize(parts.len().max(number + 1), Vec::new());
        parts[number].push(index);
    }
    parts
}

/// Whether each part is a whole sampling pattern, whose lines would recur if the parts were one image.
/// Motion tracking also varies positions and counters, but from line to line or from shot to shot.
pub(super) fn are_whole_patterns(raw: &RawData, parts: &[Vec<usize>]) -> Result<bool> {
    let most = parts.iter().map(Vec::len).max().unwrap_or(0);
    // A scan may have been stopped in its last part. Where there is only one other, that must begin alike.
    let parts = match parts {
        [first, last] if 2 * last.len() < most && last[0] > first[first.len() - 1] => {
            let start: Vec<_> = Encode::of_each(raw, &first[..last.len().min(first.len())])?;
            let average = |part: &[usize]| raw.records()[part[0]].average;
            return Ok(average(first) == average(last)
                && start.iter().any(|&encode| encode != start[0])
                && start == Encode::of_each::<Vec<_>>(raw, last)?);
        }
        [others @ .., last] if others.len() > 1 && last.len() < most => others,
        all => all,
    };
    if parts.len() < 2 || parts.iter().any(|part| 2 * part.len() < most) {
        return Ok(false);
    }
    let mut common: Option<HashSet<_>> = None;
    let mut most_lines = 0;
    for part in parts {
        let mut lines = HashSet::new();
        for &index in part {
            let record = &raw.records()[index];
            lines.insert((Encode::of(raw, index)?, record.average, record.segment));
        }
        // Without a trajectory, records whose counters were never set all look like one line.
        if lines.len() == 1 && raw.records()[part[0]].columns == 0 {
            return Ok(false);
        }
        most_lines = most_lines.max(lines.len());
        lines.retain(|line| common.as_ref().is_none_or(|common| common.contains(line)));
        let least = (MIN_COMMON_SHARE * most_lines as f64).ceil() as usize;
        if lines.len() < least.max(MIN_COMMON_LINES).min(most_lines) {
            return Ok(false);
        }
        common = Some(lines);
    }
    Ok(true)
}

/// Whether parts that differ in their position or directions are slices. Those that lie within one slice are
/// not, as where its position follows a small movement. Those that do not overlap are, if their counters recur.
fn are_slices(raw: &RawData, parts: &[Vec<usize>]) -> Result<bool> {
    let record = |&index: &usize| &raw.records()[index];
    let firsts: Vec<_> = parts.iter().map(|part| record(&part[0])).collect();
    let space = raw.encoding(firsts[0].encoding)?.encoded;
    let thickness = space.field_of_view[2].map(|depth| depth / space.matrix[2] as f64);
    let Some(thickness) = thickness else {
        return are_whole_patterns(raw, parts);
    };
    let is_near = |other: &&Record| {
        distance(firsts[0], other) < SAME_SLICE * thickness && !are_rotated(firsts[0], other)
    };
    if firsts.iter().all(is_near) {
        return Ok(false);
    }
    let counters = |part: &Vec<usize>| {
        let records = part.iter().map(record);
        records
            .map(|one| (one.steps, one.average, one.segment))
            .collect::<HashSet<_>>()
    };
    let common = parts.iter().map(counters).reduce(|all, next| &all & &next);
    let are_apart = |pair: &[&Record]| distance(pair[0], pair[1]) >= thickness;
    if firsts.windows(2).all(are_apart) && common.is_some_and(|all| all.len() >= MIN_COMMON_LINES) {
        return Ok(true);
    }
    are_whole_patterns(raw, parts)
}

/// What may tell images apart, besides their loop counters.
#[derive(Clone, Copy)]
enum Difference {
    Place,
    Encoding,
    UserCounter(usize),
}

impl Difference {
    /// Slices in the order in which they were measured, and sets in that of their counter.
    fn parts(self, raw: &RawData, records: &[usize]) -> Vec<Vec<usize>> {
        let counter = |record: &Record| match self {
            Self::UserCounter(counter) => record.user_counters[counter].into(),
            _ => record.encoding,
        };
        if let Self::Place = self {
            return parts_of(raw, records, rounded_place);
        }
        let mut parts = parts_of(raw, records, counter);
        parts.sort_by_key(|part| counter(&raw.records()[part[0]]));
        parts
    }

    /// The first image that has several parts decides for all. Encodings are always apart, as in Gadgetron.
    fn tells_apart(self, raw: &RawData, images: &ImageRecords) -> Result<bool> {
        let mut all_parts = images.values().map(|records| self.parts(raw, records));
        let Some(parts) = all_parts.find(|parts| parts.len() > 1) else {
            return Ok(false);
        };
        match self {
            Self::Encoding => Ok(true),
            Self::Place => are_slices(raw, &parts),
            Self::UserCounter(_) => are_whole_patterns(raw, &parts),
        }
    }

    /// Each image's parts follow one another along the slices or the sets.
    fn split(self, raw: &RawData, images: &ImageRecords) -> ImageRecords {
        let axis = if let Self::Place = self { SLICE } else { SET };
        let mut parts = Vec::new();
        let mut distinct = BTreeSet::new();
        for (&key, records) in images {
            for (number, part) in self.parts(raw, records).into_iter().enumerate() {
                distinct.insert((key[axis], number));
                parts.push((key, number, part));
            }
        }
        let places: BTreeMap<_, _> = distinct.into_iter().zip(0..).collect();
        let mut split = ImageRecords::new();
        for (mut key, number, part) in parts {
            key[axis] = places[&(key[axis], number)];
            split.insert(key, part);
        }
        split
    }

    fn note(self) -> Note {
        let text = match self {
            Self::Place => "records that differ only in their position are slices".into(),
            Self::Encoding => "records that differ only in their encoding are sets".into(),
            Self::UserCounter(counter) => {
                format!("records that differ only in their user counter {counter} are sets")
            }
        };
        Note::new(Topic::Stack, text)
    }
}

pub(super) fn split(raw: &RawData, images: &mut ImageRecords, notes: &mut Vec<Note>) -> Result<()> {
    let is_centre =
        |counter: &usize| raw.header().is_siemens() && Record::CENTRE_COUNTERS.contains(counter);
    let counters = (0..8).filter(|counter| !is_centre(counter));
    let differences = [Difference::Place, Difference::Encoding].into_iter();
    for difference in differences.chain(counters.map(Difference::UserCounter)) {
        if difference.tells_apart(raw, images)? {
            *images = difference.split(raw, images);
            notes.push(difference.note());
        }
    }
    Ok(())
}
