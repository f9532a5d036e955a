//! A Siemens measurement on its way to ISMRMRD.

use std::path::Path;

use super::hints::first_given;
use super::sequence::SequenceFile;
use super::{Hints, Source};
use crate::io::{Draft, Format, Output, Purpose, RawData};
use crate::message::refusal;
use crate::{Hint, Result};

/// The records of a Siemens file, to be written as ISMRMRD. With a Pulseq sequence as the hint `trajectory`, they get
/// its trajectory and its counters. The patient's details stay behind.
///
/// ```
/// use larmor::scan::{Hints, RawScan, Scan};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("scan.h5");
/// RawScan::open("tests/fixtures/files/twix.dat", &Hints::default())?.write(&path)?;
/// assert_eq!(Scan::open(&path, &Hints::default())?.shape(), [4, 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct RawScan {
    raw: RawData,
    /// The latest other measurement that has a noise scan, unless this one has its own.
    adjustment: Option<RawData>,
}

fn noise_records(raw: &RawData) -> Vec<usize> {
    let records = raw.records().iter().enumerate();
    records
        .filter(|(_, record)| record.purpose == Purpose::Noise)
        .map(|(index, _)| index)
        .collect()
}

impl RawScan {
    /// Opens `FILE` for its last measurement, or `FILE:NUMBER`.
    ///
    /// # Errors
    /// [`Error::Refused`](crate::Error::Refused) for another kind of file or trajectory, for a sequence that does not
    /// match, and for a file that is cut short, unless the hints keep what is incomplete;
    /// [`Error::File`](crate::Error::File).
    pub fn open(data: impl Into<Source>, hints: &Hints) -> Result<Self> {
        let (input, hints) = (data.into().open("samples")?, hints.checked()?);
        let (name, format) = (input.paths()[0].display(), input.format());
        if format != Format::Twix {
            return Err(refusal!(
                "{name}: it is {format}, and only Siemens raw data are written as ISMRMRD records"
            ));
        }
        let for_images = first_given([
            (Hint::GradientDelay, hints.gradient_delay.is_some()),
            (Hint::Shape, hints.shape.is_some()),
            (
                Hint::FieldOfView,
                hints.field_of_view.is_some() && hints.trajectory.is_none(),
            ),
            (Hint::Noise, hints.noise.is_some()),
        ]);
        if let Some(hint) = for_images {
            return Err(refusal!(
                "{name}: its records are written as they are; pass ",
                hint,
                " when they are reconstructed"
            ));
        }
        let mut raw = input.twix()?;
        match SequenceFile::of_hints(&hints)? {
            Some(sequence) => raw = sequence.apply(raw, &hints)?.raw,
            None if hints.trajectory.is_some() => {
                return Err(refusal!(
                    "{name}: its records take only a Pulseq sequence as ",
                    Hint::Trajectory
                ));
            }
            None => {}
        }
        if raw.header().is_cut_short && !hints.keep_incomplete {
            return Err(refusal!(
                "{name}: it is cut short, which ISMRMRD could not show; to convert what there is, pass ",
                Hint::KeepIncomplete
            ));
        }
        let mut adjustment = None;
        if noise_records(&raw).is_empty() && input.measurements()?.len() > 1 {
            let others = input.measurements()?.filter_map(|(_, other)| other.ok());
            adjustment = others
                .filter(|other| !noise_records(other).is_empty())
                .last();
        }
        Ok(Self { raw, adjustment })
    }

    /// As the group `dataset`. The noise scan of another measurement becomes the group `noise`.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if reading or writing fails, or the output is neither `.h5` nor `.mrd`.
    pub fn draft(&self, output: &Output) -> Result<Draft> {
        let mut groups = vec![(
            "dataset",
            &self.raw,
            (0..self.raw.records().len()).collect(),
        )];
        groups.extend(
            self.adjustment
                .iter()
                .map(|raw| ("noise", raw, noise_records(raw))),
        );
        output.draft_records(&groups)
    }

    /// The file appears whole, or not at all.
    ///
    /// # Errors
    /// Those of [`Output::new`], [`Self::draft`] and [`Draft::commit`].
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.draft(&Output::new(path)?)?.commit()
    }
}
