//! A raw file's records as a stack of images, with their calibration scans.

use std::collections::{BTreeMap, BTreeSet};

use super::calibration::{self, CalibrationScan};
use super::cartesian::Grid;
use super::echo_planar::has_both_directions;
use super::stack::Stack;
use super::uses::{RecordUses, Skip};
use super::{incomplete, oversampling, parts, steps, stored};
use crate::io::{EncodingHeader, Purpose, RawData, Record};
use crate::scan::Hints;
use crate::{Note, Result, Topic};

/// A raw file's records by their use. Lists of records hold their indices, in the file's order.
pub(in crate::scan) struct Sorted {
    pub raw: RawData,
    /// A record of the kind that holds most of the image data.
    pub typical: Record,
    /// Of the images.
    pub header: EncodingHeader,
    /// The indices of the encodings that are like it, and have images.
    pub(super) encodings: BTreeSet<usize>,
    /// Those of other encodings that have images.
    pub(super) other_encodings: BTreeSet<usize>,
    /// Of an image.
    pub ndim: usize,
    /// Whether the records or the hints give one.
    pub(super) has_trajectory: bool,
    /// Whether the lines of an image run in both directions.
    pub(super) is_echo_planar: bool,
    /// Whether each phase encoding's counter places the records in k-space.
    pub(super) is_counted: [bool; 2],
    pub grid: Grid,
    pub stack: Stack,
    /// For each slice of the stack.
    pub(super) calibration: Vec<Vec<CalibrationScan>>,
    pub skipped: BTreeMap<Skip, usize>,
    /// What was done about counters and a header that do not tell the whole story.
    pub notes: Vec<Note>,
}

impl Sorted {
    pub fn new(raw: RawData, hints: &Hints) -> Result<Self> {
        let mut uses = RecordUses::new(&raw, hints.encoding)?;
        let mut header = raw.encoding(uses.typical.encoding)?.clone();
        let has_3d_shape = hints.shape.as_ref().is_some_and(|shape| shape.len() == 3);
        let is_3d = header.encoded.matrix[2] > 1 || has_3d_shape;
        let has_trajectory =
            hints.trajectory.is_some() || stored::has_own_trajectory(&raw, &uses.all_imaging())?;
        let is_echo_planar = has_both_directions(&raw, uses.first_image());
        if !has_trajectory && header.trajectory == "epi" {
            // Its counters place it, and its name stays known.
            header.trajectory_identifier =
                std::mem::replace(&mut header.trajectory, "cartesian".into());
        }
        let is_on_grid = header.trajectory == "cartesian" && !has_trajectory;
        let counts_partitions = is_3d && !stored::gives_kz(&raw, uses.first_image(), hints);
        let is_counted = [is_on_grid, counts_partitions];
        let mut notes = Vec::new();

        let centres = steps::image_centres(&raw, &uses.images, &header, is_counted)?;
        notes.extend(centre_notes(&header, centres, is_counted));
        calibration::embed(&raw, &mut uses, &header, centres);
        let grid = if is_on_grid {
            let all = uses.all_imaging();
            let grid = Grid::new(&raw, &all, &header, centres)?;
            let counts = oversampling::cell_counts(&raw, &all);
            let spans = grid.spans(&raw, &all);
            if let Some(text) = oversampling::correct_header(&mut header, counts, spans) {
                let name = raw.path().display();
                notes.push(Note::warning(Topic::Shape, format!("{name}: {text}")));
            }
            grid
        } else {
            Grid::of_steps(centres)
        };
        // A trajectory that is given for all of an image's records says that they belong together.
        if hints.trajectory.is_none() || stored::points(&raw, uses.first_image(), hints).is_err() {
            parts::split(&raw, &mut uses.images, &mut notes)?;
        }
        if !hints.keep_incomplete {
            notes.extend(incomplete::leave_out(&raw, &mut uses.images, is_on_grid)?);
        }
        if uses.typical.purpose == Purpose::Calibration {
            let name = raw.path().display();
            let text = format!(
                "{name}: it has only calibration lines, so the images are those of its reference scan"
            );
            notes.push(Note::warning(Topic::Stack, text));
        }

        let mut sorted = Self {
            stack: Stack::new(&raw, uses.images)?,
            raw,
            typical: uses.typical,
            header,
            encodings: uses.encodings,
            other_encodings: uses.other_encodings,
            ndim: if is_3d { 3 } else { 2 },
            has_trajectory,
            is_echo_planar,
            is_counted,
            grid,
            calibration: Vec::new(),
            skipped: uses.skipped,
            notes,
        };
        calibration::sort(&mut sorted, &uses.calibration)?;
        Ok(sorted)
    }

    /// The file, for messages.
    pub fn name(&self) -> String {
        self.raw.path().display().to_string()
    }

    /// Whether the counters alone place the samples.
    pub fn is_on_grid(&self) -> bool {
        self.is_counted[0]
    }

    /// Whether it is a Pulseq scan whose lines only their order places.
    pub(super) fn has_unlabelled_lines(&self) -> bool {
        self.is_on_grid()
            && self.header.is_pulseq()
            && self.typical.user_counters[Record::CENTRE_COUNTERS[0]] == 0
    }

    /// In seconds, if all imaging records give the same.
    pub fn dwell_time(&self) -> Option<f64> {
        let mut records = self.stack.images().flatten();
        let dwell_time = self.typical.dwell_time;
        dwell_time
            .filter(|_| records.all(|&index| self.raw.records()[index].dwell_time == dwell_time))
    }
}

fn centre_notes(header: &EncodingHeader, centres: [usize; 2], is_counted: [bool; 2]) -> Vec<Note> {
    let mut notes = Vec::new();
    for axis in (0..2).filter(|&axis| is_counted[axis]) {
        let (counter, centre) = (axis + 1, centres[axis]);
        if let Some(declared) = header.centres[axis].filter(|&own| usize::from(own) != centre) {
            let text = format!(
                "kspace_encode_step_{counter} has its centre at {centre}, not at the header's {declared}"
            );
            notes.push(Note::new(Topic::Samples, text));
        }
    }
    notes
}
