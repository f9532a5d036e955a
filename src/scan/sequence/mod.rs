//! Gives the readouts of a scan the trajectory and the counters of its Pulseq sequence.

mod arrays;
mod counters;
mod energy;
mod navigators;
mod paths;
mod space;
mod timing;

use std::cmp::Ordering;
use std::sync::Arc;

pub(super) use arrays::{records_of_array, records_without_samples};
use counters::Role;
pub(super) use energy::check_energy;
use ndarray::ArcArray1;
use paths::Path;
use space::Encoding;

use super::Hints;
use crate::io::pulseq::{Label, Sequence};
use crate::io::{EncodingHeader, Input, Protocol, Purpose, RawData, RawHeader, Record};
use crate::message::refusal;
use crate::mri::TrajectoryUnit;
use crate::vector::moved;
use crate::{Hint, Note, Result, Topic};

/// The part of a sequence's readout that one record holds. Scanners cut long readouts into several.
#[derive(Clone, Copy)]
struct Part {
    readout: usize,
    first_sample: usize,
}

/// The sequence that the hint `trajectory` names.
pub(super) struct SequenceFile {
    name: String,
    sequence: Arc<Sequence>,
}

/// Records that now have their own trajectory.
pub(super) struct Sequenced {
    pub raw: RawData,
    /// Those that they are to be read with.
    pub hints: Hints,
    pub times: SampleTimes,
    /// Of the sequence.
    pub name: String,
    pub notes: Vec<Note>,
}

pub(super) struct SampleTimes {
    sequence: Arc<Sequence>,
    parts: Arc<[Option<Part>]>,
}

impl SampleTimes {
    /// The seconds for which off-resonance has acted on each sample of these `records`.
    pub fn of_records(&self, raw: &RawData, records: &[usize]) -> ArcArray1<f64> {
        let of_record = |&index: &usize| {
            let Part {
                readout,
                first_sample,
            } = self.parts[index].expect("an image's records are in the sequence");
            let samples = raw.records()[index].kept.clone();
            samples
                .map(move |sample| self.sequence.readouts[readout].dephasing(first_sample + sample))
        };
        records.iter().flat_map(of_record).collect()
    }
}

/// What a scanner's header would say about the imaging readouts among these `paths`.
fn encoding_header(encoding: &Encoding, paths: &[Path], roles: &[Role]) -> EncodingHeader {
    let imaging = paths
        .iter()
        .zip(roles)
        .filter(|(_, role)| role.is_imaging());
    let (paths, roles): (Vec<_>, Vec<_>) = imaging.unzip();
    let trajectory = if roles.iter().any(|role| role.is_reversed) {
        "epi"
    } else if paths.iter().all(|path| path.is_spoke()) {
        "radial"
    } else {
        "other"
    };
    EncodingHeader {
        trajectory: trajectory.into(),
        trajectory_identifier: EncodingHeader::PULSEQ.into(),
        ..EncodingHeader::cartesian(encoding.space(&paths))
    }
}

impl SequenceFile {
    /// `None` if the hint is another kind of trajectory.
    pub fn of_hints(hints: &Hints) -> Result<Option<Self>> {
        let Some(path) = hints.trajectory.as_ref().and_then(|source| source.path()) else {
            return Ok(None);
        };
        match Input::open_if_sequence(path)? {
            Some(input) => Self::of_input(&input, hints),
            None => Ok(None),
        }
    }

    /// `None` if the input is of another format. It refuses `hints` that a sequence has no use for.
    pub fn of_input(input: &Input, hints: &Hints) -> Result<Option<Self>> {
        let Some(sequence) = input.sequence().cloned() else {
            return Ok(None);
        };
        let name = input.paths()[0].display().to_string();
        let has_other_units = hints
            .units
            .is_some_and(|unit| unit != TrajectoryUnit::CyclesPerMetre);
        let other = super::hints::first_given([
            (Hint::Units, has_other_units),
            (Hint::ThirdColumn, hints.third_column.is_some()),
            (Hint::CoordinateAxis, hints.coordinate_axis.is_some()),
        ]);
        match other {
            Some(hint) => Err(refusal!("{name}: a Pulseq sequence has no use for ", hint)),
            None => Ok(Some(Self { name, sequence })),
        }
    }

    /// The part that each of the `records` holds, if those that are `counted` fill the readouts exactly.
    fn parts(
        &self,
        records: &[Record],
        is_counted: impl Fn(&Record) -> bool,
    ) -> Option<Vec<Option<Part>>> {
        let readouts = &self.sequence.readouts;
        let mut parts = Vec::new();
        let (mut readout, mut first_sample) = (0, 0);
        for record in records {
            if !is_counted(record) {
                parts.push(None);
                continue;
            }
            parts.push(Some(Part {
                readout,
                first_sample,
            }));
            first_sample += record.length;
            match first_sample.cmp(&readouts.get(readout)?.len()) {
                Ordering::Less => {}
                Ordering::Equal => (readout, first_sample) = (readout + 1, 0),
                Ordering::Greater => return None,
            }
        }
        (readout == readouts.len()).then_some(parts)
    }

    fn matched(&self, raw: &RawData) -> Result<Vec<Option<Part>>> {
        // The scanner may add a noise scan of its own.
        let is_measured = |record: &Record| record.purpose != Purpose::Noise && record.length > 0;
        let all = self.parts(raw.records(), |record| record.length > 0);
        if let Some(parts) = all.or_else(|| self.parts(raw.records(), is_measured)) {
            return Ok(parts);
        }
        let measured = raw.records().iter().filter(|record| is_measured(record));
        let records = measured.clone().count();
        let samples: usize = measured.map(|record| record.length).sum();
        let cause = if raw.header().is_cut_short {
            ", and is cut short"
        } else {
            ""
        };
        let (data, theirs) = (raw.path().display(), self.describe());
        Err(refusal!(
            "{data}: it has {records} readouts with {samples} samples in all{cause}, but {theirs}"
        ))
    }

    pub fn sample_count(&self) -> usize {
        self.sequence.sample_count()
    }

    pub fn describe(&self) -> String {
        let (readouts, samples) = (self.sequence.readouts.len(), self.sequence.sample_count());
        format!(
            "the sequence {} has {readouts} readouts with {samples} samples",
            self.name
        )
    }

    /// Gives the records of `raw` this sequence's trajectory, counters and timing.
    pub fn apply(&self, raw: RawData, hints: &Hints) -> Result<Sequenced> {
        let parts: Arc<[_]> = self.matched(&raw)?.into();
        let sequence = Arc::clone(&self.sequence);
        let mut encoding = Encoding::new(&sequence, raw.encoding(0).ok(), hints)
            .map_err(|error| error.about(self.name.as_str()))?;
        let paths: Vec<_> = sequence
            .readouts
            .iter()
            .map(|readout| Path::of(readout, &encoding))
            .collect();
        let has_directions = raw
            .records()
            .iter()
            .any(|record| record.directions[2] != [0.0; 3]);
        let roles = counters::roles(&sequence, &encoding, &paths, has_directions)
            .map_err(|error| error.about(self.name.as_str()))?;
        let slice_thickness =
            encoding.fit_to_slices(&counters::slice_offsets(&roles), has_directions);

        // A scanner that was told of the slices has given their positions already.
        let mut places = raw
            .records()
            .iter()
            .zip(&*parts)
            .filter(|(record, part)| part.is_some() && record.purpose != Purpose::Noise);
        let first_position = places.next().map(|(record, _)| record.position);
        let is_placed = places.any(|(record, _)| Some(record.position) != first_position);
        let mut records = raw.records().to_vec();
        for (record, part) in records.iter_mut().zip(&*parts) {
            record.columns = 0;
            let Some(part) = part else { continue };
            let (readout, role) = (&sequence.readouts[part.readout], &roles[part.readout]);
            let count = |label| readout.label(label).clamp(0, u16::MAX.into()) as u16;
            let directions = encoding.axes.map(|axis| record.directions[axis]);
            let partition = if encoding.ndim == 3 {
                count(Label::Partition)
            } else {
                0
            };
            let offset = if is_placed { 0.0 } else { role.offset };
            *record = Record {
                purpose: role.purpose,
                encoding: 0,
                columns: encoding.ndim,
                centre_sample: None,
                is_reversed: role.is_reversed,
                steps: [count(Label::Line), partition],
                counters: role.counters,
                average: count(Label::Average),
                segment: count(Label::Segment),
                user_counters: [0; 8],
                dwell_time: Some(readout.dwell_time()).filter(|&seconds| seconds > 0.0),
                position: moved(record.position, offset, directions[2]),
                directions,
                ..record.clone()
            };
        }
        let header = RawHeader {
            encodings: vec![Ok(encoding_header(&encoding, &paths, &roles))],
            sequence_type: String::new(),
            is_cut_short: false,
            protocol: Protocol {
                slice_thickness,
                ..timing::protocol(&sequence, &roles, &paths, &raw.header().protocol)
            },
            ..raw.header().clone()
        };
        let mut notes = Vec::new();
        if sequence.field_of_view[0].is_none() && hints.field_of_view.is_none() {
            let text = "the field of view is the raw file's, as the sequence defines none";
            notes.push(Note::new(Topic::Geometry, text));
        }
        let hints = Hints {
            trajectory: None,
            units: None,
            keep_incomplete: true,
            ..hints.clone()
        };
        let times = SampleTimes {
            sequence: Arc::clone(&sequence),
            parts: Arc::clone(&parts),
        };
        let raw = raw.with_trajectory(header, records, move |index, length, points| {
            if let Some(Part {
                readout,
                first_sample,
            }) = parts[index]
            {
                for sample in first_sample..first_sample + length {
                    points.extend(
                        &encoding.cycles(sequence.readouts[readout].k(sample))[..encoding.ndim],
                    );
                }
            }
        });
        Ok(Sequenced {
            raw,
            hints,
            times,
            name: self.name.clone(),
            notes,
        })
    }
}
