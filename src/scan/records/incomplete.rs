//! Images that were not measured to their end: those of a stopped scan, and the last phases of a gated one.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};

use super::encodes::Encode;
use super::stack::{ECHO, ImageKey, ImageRecords, PHASE, SET, SLICE, describe_key};
use super::steps::StepRange;
use crate::io::{Purpose, RawData};
use crate::message::{message, refusal};
use crate::{Hint, Note, Result, Topic};

/// An image is compared with at most so many of those before it.
const MAX_COMPARED: usize = 64;

/// An image that begins like an earlier one is whole with this share of its records, if it has another
/// contrast, or is another slice of spokes or arms. Otherwise it needs all.
const WHOLE_SHARE: f64 = 0.8;

/// Patterns that vary from image to image still have this share of each other's records.
const MIN_SHARE: f64 = 0.25;

struct Image<'a> {
    raw: &'a RawData,
    is_on_grid: bool,
    key: ImageKey,
    /// Without those that only calibrate.
    records: Vec<usize>,
    /// The indices of its first and its last record in the file.
    start: usize,
    end: usize,
    pattern: OnceCell<Vec<Encode>>,
}

impl<'a> Image<'a> {
    fn new(raw: &'a RawData, key: ImageKey, all: &[usize], is_on_grid: bool) -> Self {
        let mut records = all.to_vec();
        records.retain(|&index| raw.records()[index].purpose != Purpose::Calibration);
        Self {
            raw,
            is_on_grid,
            key,
            records,
            start: all[0],
            end: all[all.len() - 1],
            pattern: OnceCell::new(),
        }
    }

    /// What it measures, in order and without repeats. So an image that lacks only averages is whole.
    fn pattern(&self) -> Result<&[Encode]> {
        if let Some(pattern) = self.pattern.get() {
            return Ok(pattern);
        }
        let mut pattern: Vec<_> = Encode::of_each(self.raw, &self.records)?;
        // Spokes whose trajectory is in another file may all look alike.
        if self.is_on_grid || self.raw.records()[self.start].columns > 0 {
            let mut seen = HashSet::new();
            pattern.retain(|&encode| seen.insert(encode));
        }
        Ok(self.pattern.get_or_init(|| pattern))
    }

    fn share_of(&self, other: &Self) -> Result<f64> {
        Ok(self.pattern()?.len() as f64 / other.pattern()?.len() as f64)
    }

    fn ranges(&self, other: &Self, axis: usize) -> [StepRange; 2] {
        [self, other].map(|image| StepRange::of(self.raw, &image.records, axis))
    }

    /// Whether `other` has its pattern and then goes on. Central lines alone do not count, since they may
    /// be calibration lines without their flag.
    fn is_start_of(&self, other: &Self) -> Result<bool> {
        let rest = other.pattern()?.strip_prefix(self.pattern()?);
        let Some(rest) = rest.filter(|rest| !rest.is_empty()) else {
            return Ok(false);
        };
        let [range, _] = self.ranges(other, 0);
        let central = range.least + range.count() / 8..range.most - range.count() / 8;
        let is_central = |encode: &Encode| central.contains(&(encode.in_plane as usize));
        Ok(!(self.is_on_grid && rest.iter().all(is_central)))
    }

    /// Whether its Cartesian lines start at the same edge of k-space as those of `other`, and end before
    /// their middle.
    fn ends_before(&self, other: &Self) -> bool {
        let ends_early = |axis: usize| {
            let [short, long] = self.ranges(other, axis);
            short.least.abs_diff(long.least) <= long.count() / 8
                && short.most + long.count() / 2 < long.most
        };
        self.is_on_grid && (0..2).any(ends_early)
    }

    /// `earlier` are the images that ended before it began, in the order of their ends.
    fn is_cut_short(&self, earlier: &[&Self]) -> Result<bool> {
        let earlier = &earlier[earlier.len().saturating_sub(MAX_COMPARED)..];
        let is_longer = |other: &&Self| other.records.len() > self.records.len();
        if !earlier.iter().any(is_longer) {
            return Ok(false);
        }
        let mut is_repeated = false;
        for other in earlier {
            is_repeated |= self.pattern()? == other.pattern()?;
        }
        let is_marked_last = self.raw.records()[self.end].is_last;
        let mut is_far_shorter = true;
        for other in earlier {
            let share = self.share_of(other)?;
            let is_same = |axis: usize| self.key[axis] == other.key[axis];
            let needs_all = is_same(SET) && is_same(ECHO) && (self.is_on_grid || is_same(SLICE));
            // A pattern that was measured before is as it was meant to be, unless it is only a first shot.
            let is_meant = is_marked_last || is_repeated && share >= MIN_SHARE;
            let is_short = !is_meant && (needs_all || share < WHOLE_SHARE);
            if is_short && self.is_start_of(other)?
                || share < WHOLE_SHARE && self.ends_before(other)
            {
                return Ok(true);
            }
            is_far_shorter &= share < MIN_SHARE;
        }
        Ok(is_far_shorter && !is_marked_last)
    }
}

/// The images that the end of the file cut short.
fn stopped(images: &[&Image<'_>]) -> Result<Vec<ImageKey>> {
    let mut by_end = images.to_vec();
    by_end.sort_by_key(|image| image.end);
    let mut keys = Vec::new();
    // The scan was still running when its last whole image began.
    let mut last_whole_start = 0;
    for image in by_end.iter().rev() {
        if image.end < last_whole_start {
            break;
        }
        let earlier = &by_end[..by_end.partition_point(|other| other.end < image.start)];
        if image.is_cut_short(earlier)? {
            keys.push(image.key);
        } else {
            last_whole_start = last_whole_start.max(image.start);
        }
    }
    Ok(keys)
}

/// Whether the file ends while the slices or echoes of its first image are still measured in turn, so that
/// some have a shot more than others.
fn is_stopped_in_first_pass(images: &[&Image<'_>]) -> Result<bool> {
    let all = || images.iter().copied();
    let Some(first) = all().min_by_key(|image| image.start) else {
        return Ok(false);
    };
    let last_record = all().map(|image| image.end).max().unwrap_or(0);
    if !first.is_on_grid || first.raw.records()[last_record].is_last {
        return Ok(false);
    }
    let is_alongside = |image: &&Image<'_>| {
        let may_differ = |axis| [SLICE, ECHO].contains(&axis) || image.key[axis] == first.key[axis];
        image.start < first.end && (0..first.key.len()).all(may_differ)
    };
    if !all()
        .filter(is_alongside)
        .any(|image| image.end == last_record)
    {
        return Ok(false);
    }
    for image in all().filter(is_alongside) {
        let shot = first.records.partition_point(|&index| index < image.start);
        if image.records.len() + shot >= first.records.len() && image.is_start_of(first)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// With retrospective gating only the longest heartbeats reach the last phases, which then have just some
/// of the lines that the first phases have.
fn partial_phases(images: &[Image<'_>]) -> Result<HashSet<ImageKey>> {
    let mut cines = BTreeMap::<_, Vec<_>>::new();
    for image in images.iter().filter(|image| image.is_on_grid) {
        let mut key = image.key;
        key[PHASE] = 0;
        cines.entry(key).or_default().push(image);
    }
    let mut keys = HashSet::new();
    for phases in cines.values().filter(|phases| phases.len() > 2) {
        let mut patterns = Vec::<HashSet<_>>::new();
        for image in phases {
            patterns.push(image.pattern()?.iter().collect());
        }
        let full = &patterns[0];
        let whole = patterns.iter().take_while(|&lines| lines == full).count();
        let is_part = |lines: &HashSet<_>| lines.len() < full.len() && lines.is_subset(full);
        // The phases of a gated scan are measured in turn, and not one after another.
        let is_gated = phases[1].start < phases[0].end;
        if is_gated && whole > 1 && patterns[whole..].iter().all(is_part) {
            keys.extend(phases[whole..].iter().map(|image| image.key));
        }
    }
    Ok(keys)
}

/// In a file that is known to be cut short, an image is whole if its last record is marked so, or if it has as many as
/// the longest that is.
fn unfinished(images: &[&Image<'_>]) -> Vec<ImageKey> {
    let is_marked = |image: &Image<'_>| image.raw.records()[image.end].is_last;
    let whole = images
        .iter()
        .filter(|image| is_marked(image))
        .map(|image| image.records.len())
        .max();
    let is_unfinished = |image: &Image<'_>| {
        !is_marked(image) && whole.is_none_or(|count| image.records.len() < count)
    };
    images
        .iter()
        .filter(|image| is_unfinished(image))
        .map(|image| image.key)
        .collect()
}

/// Takes them out of `images`, and says so.
pub(super) fn leave_out(
    raw: &RawData,
    images: &mut ImageRecords,
    is_on_grid: bool,
) -> Result<Option<Note>> {
    let name = raw.path().display();
    let all: Vec<_> = images
        .iter()
        .map(|(&key, records)| Image::new(raw, key, records, is_on_grid))
        .filter(|image| !image.records.is_empty())
        .collect();
    let mut keys = partial_phases(&all)?;
    let mut others: Vec<_> = all.iter().collect();
    others.retain(|image| !keys.contains(&image.key));
    let is_cut_short = raw.header().is_cut_short;
    if !is_cut_short && is_stopped_in_first_pass(&others)? {
        return Err(refusal!(
            "{name}: it was stopped while its first slices or echoes were measured in turn, so none is known \
             to be complete; to reconstruct what there is, pass ",
            Hint::KeepIncomplete
        ));
    }
    let cut_short = if is_cut_short {
        unfinished(&others)
    } else {
        stopped(&others)?
    };
    if is_cut_short && cut_short.len() == others.len() {
        return Err(refusal!(
            "{name}: it is cut short before any image is complete; to reconstruct what there is, pass ",
            Hint::KeepIncomplete
        ));
    }
    let cause = if is_cut_short {
        "it is cut short"
    } else if cut_short.is_empty() {
        "only some heartbeats reach its last phases"
    } else {
        "it was stopped"
    };
    keys.extend(cut_short);
    let Some(&first) = keys.iter().min() else {
        let text = format!(
            "{name}: it is cut short; its images are complete, but later ones may be missing"
        );
        return Ok(is_cut_short.then(|| Note::warning(Topic::Skipped, text)));
    };
    let (first, dropped, count) = (describe_key(first, images), keys.len(), images.len());
    let removed = keys.iter().filter_map(|key| images.remove(key));
    let records: usize = removed.map(|records| records.len()).sum();
    let text = message!(
        "{name}: {cause}, so {dropped} of its {count} images, with {records} records, are incomplete and left \
         out; the first is {first}, and ",
        Hint::KeepIncomplete,
        " keeps them"
    );
    Ok(Some(Note::warning(Topic::Skipped, text)))
}
