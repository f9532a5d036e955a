//! Which step of each phase encoding is at the centre of k-space.

use super::profile::{PEAK_SLACK, Profile, choose_centre};
use super::stack::ImageRecords;
use crate::Result;
use crate::io::{EncodingHeader, RawData, Record};

/// A centre that is only a guess gives way where the signal peaks more than so many steps from it.
const GUESS_SLACK: f64 = 1.5;

/// The signal of so many images is enough to find the centre by, even if some slices are empty.
const IMAGES_SEEN: usize = 4;

/// The steps that some records take along one phase encoding.
#[derive(Clone, Copy)]
pub(super) struct StepRange {
    pub least: usize,
    pub most: usize,
}

impl StepRange {
    pub fn of(raw: &RawData, records: &[usize], axis: usize) -> Self {
        let steps = || {
            records
                .iter()
                .map(|&index| usize::from(raw.records()[index].steps[axis]))
        };
        Self {
            least: steps().min().unwrap_or(0),
            most: steps().max().unwrap_or(0),
        }
    }

    pub fn count(self) -> usize {
        self.most - self.least + 1
    }

    fn middle(self) -> usize {
        self.least + self.count() / 2
    }
}

/// The steps that a file allows for the centre of one phase encoding.
struct AllowedCentres {
    usual: usize,
    /// Whether the file states the usual one. Otherwise it is a guess from the matrix.
    is_stated: bool,
    others: Vec<usize>,
}

impl AllowedCentres {
    /// The usual one is the first that keeps the records within the matrix.
    fn new(raw: &RawData, records: &[usize], header: &EncodingHeader, axis: usize) -> Self {
        let range = StepRange::of(raw, records, axis);
        let length = header.encoded.matrix[axis + 1];
        let half = length / 2;
        let declared = header.centres[axis].map(usize::from);
        let counter =
            |&index: &usize| raw.records()[index].user_counters[Record::CENTRE_COUNTERS[axis]];
        let in_counter = records
            .first()
            .map(counter)
            .filter(|&first| first > 0 && records.iter().all(|index| counter(index) == first))
            .map(usize::from);

        // A centre of 0 is more often one that the writer did not set than that of half a scan.
        let likely = [
            in_counter.filter(|_| raw.header().is_siemens()),
            declared.filter(|&centre| centre > 0),
            Some(half),
        ];
        let fits = |centre: &usize| {
            let reach = centre
                .abs_diff(range.least)
                .max(centre.abs_diff(range.most));
            reach <= half + half.min(1)
        };
        // Partial Fourier whose first measured line is numbered 0.
        let by_last_line = (range.most + 1).checked_sub(length - half);
        let by_last_line = by_last_line.filter(|_| range.count() < length);
        let middle = range.middle();
        let others = [in_counter, declared, Some(half), by_last_line, Some(middle)];
        let usual = likely.into_iter().flatten().find(fits).unwrap_or(middle);
        Self {
            usual,
            is_stated: likely[..2].contains(&Some(usual)),
            others: others.into_iter().flatten().collect(),
        }
    }
}

/// Of the images. The signal is consulted only along the axes whose counter places the records.
pub(super) fn image_centres(
    raw: &RawData,
    images: &ImageRecords,
    header: &EncodingHeader,
    is_counted: [bool; 2],
) -> Result<[usize; 2]> {
    let all: Vec<_> = images.values().flatten().copied().collect();
    let step = images.len().div_ceil(IMAGES_SEEN);
    let seen = images.values().skip(step / 2).step_by(step);
    let seen: Vec<_> = seen.flatten().copied().collect();
    let centre = |axis: usize| {
        let allowed = AllowedCentres::new(raw, &all, header, axis);
        if !is_counted[axis] {
            return Ok(allowed.usual);
        }
        let slack = if allowed.is_stated {
            PEAK_SLACK
        } else {
            GUESS_SLACK
        };
        let profile = || Profile::along_steps(raw, &seen, axis);
        choose_centre(allowed.usual, slack, &allowed.others, profile)
    };
    Ok([centre(0)?, centre(1)?])
}

/// What its header suggests for a calibration scan in an encoding of its own.
pub(super) fn usual_centres(
    raw: &RawData,
    records: &[usize],
    header: &EncodingHeader,
) -> [usize; 2] {
    [0, 1].map(|axis| AllowedCentres::new(raw, records, header, axis).usual)
}

/// Some writers number calibration lines as the header says, which gives `declared`, and others from
/// zero. Where that makes a difference, the signal decides.
pub(super) fn calibration_centre(
    raw: &RawData,
    records: &[usize],
    axis: usize,
    declared: usize,
) -> Result<usize> {
    let middle = StepRange::of(raw, records, axis).middle();
    if declared.abs_diff(middle) <= 1 {
        return Ok(declared);
    }
    let strongest = Profile::along_steps(raw, records, axis)?.strongest();
    let nearer = std::cmp::min_by_key(declared, middle, |step| step.abs_diff(strongest));
    let is_near = nearer.abs_diff(strongest) as f64 <= PEAK_SLACK;
    Ok(if is_near { nearer } else { strongest })
}
