//! Which scans are echo-planar, and which navigators go with each of their lines.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::io::{EncodingHeader, Purpose, RawData};

/// As `epi`, `ConventionalEPI` and `Echo-Planar` do, but not GE's `EPIC`.
fn names_echo_planar(text: &str) -> bool {
    let lower = text.to_lowercase();
    let words: Vec<_> = lower
        .split(|letter: char| !letter.is_alphabetic())
        .collect();
    text.contains("EPI") && !text.contains("EPIC")
        || words.iter().any(|word| word.ends_with("epi"))
        || words.concat().contains("echoplanar")
}

/// By any name in its header.
pub(super) fn is_named_echo_planar(raw: &RawData, header: &EncodingHeader) -> bool {
    let names = [
        &header.trajectory,
        &header.trajectory_identifier,
        &raw.header().sequence_type,
    ];
    names.into_iter().any(|name| names_echo_planar(name))
}

pub(super) fn has_both_directions(raw: &RawData, records: &[usize]) -> bool {
    let has = |is_reversed| {
        records
            .iter()
            .any(|&index| raw.records()[index].is_reversed == is_reversed)
    };
    has(true) && has(false)
}

/// Runs of lines without phase encoding, in both directions. Each serves the later lines of its slice.
#[derive(Default)]
pub(super) struct Navigators {
    pub runs: Vec<Vec<usize>>,
    /// Of each run, once it has been read: the phase by which its forward lines lead the reversed ones.
    pub phases: Vec<OnceLock<f64>>,
    run_of_record: Vec<Option<usize>>,
}

impl Navigators {
    /// Those that have so many `coils`, and `columns` of trajectory.
    pub fn new(raw: &RawData, coils: usize, columns: usize) -> Self {
        let records = raw.records();
        let is_navigator = |index: usize| {
            let record = &records[index];
            record.purpose == Purpose::PHASE_CORRECTION
                && (record.coils, record.columns) == (coils, columns)
                && record.kept.len() > 1
        };
        let kind = |index: usize| (is_navigator(index), records[index].counters.slice);
        let (mut navigators, mut latest) = (Self::default(), HashMap::new());
        for run in (0..records.len())
            .collect::<Vec<_>>()
            .chunk_by(|&a, &b| kind(a) == kind(b))
        {
            let (are_navigators, slice) = kind(run[0]);
            if are_navigators && has_both_directions(raw, run) {
                latest.insert(slice, navigators.runs.len());
                navigators.runs.push(run.to_vec());
                navigators.phases.push(OnceLock::new());
            }
            // Some sequences measure one run for all slices.
            let own = latest
                .get(&slice)
                .copied()
                .or(navigators.runs.len().checked_sub(1));
            navigators.run_of_record.extend(run.iter().map(|_| own));
        }
        navigators
    }

    /// The run that serves a record, if there are any. Lines before the first run take that one.
    pub fn of_record(&self, index: usize) -> Option<usize> {
        if self.runs.is_empty() {
            return None;
        }
        Some(self.run_of_record[index].unwrap_or(0))
    }
}
