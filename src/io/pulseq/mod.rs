//! Pulseq's sequences, of versions 1.3 to 1.5, as the path that they take through k-space.

mod events;
mod gradient;
mod labels;
mod sections;
mod shapes;
mod timeline;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) use labels::Label;
use ndarray::Array2;
pub(crate) use timeline::{Excitation, Readout};

use super::entry::{Entries, Stored};
use super::geometry::MAX_FIELD_OF_VIEW;
use super::number::Number;
use super::{memory, text};
use crate::cpu::zeroed_vec;
use crate::vector::Vector;

#[derive(Debug)]
pub(crate) struct Sequence {
    /// In metres, along the gradients' x, y and z.
    pub field_of_view: [Option<f64>; 3],
    /// In metres.
    pub slice_thickness: Option<f64>,
    pub excitations: Vec<Excitation>,
    pub readouts: Vec<Readout>,
}

/// From a file's first bytes.
pub(super) fn is_pulseq(start: &[u8]) -> bool {
    let text = encoding_rs::UTF_8.decode(start).0;
    let mut lines = text.split(['\n', '\r']).map(str::trim);
    lines.any(|line| line == "[VERSION]") && lines.any(|line| line.starts_with("major"))
}

pub(super) fn read(path: &Path) -> io::Result<Sequence> {
    let text = text::read_whole(path)?;
    let sections = sections::Sections::new(&text)?;
    let metres = |name: &str, number: usize| {
        let lengths = sections.definition(name);
        // Old sequences give millimetres.
        let per_metre = if lengths.iter().any(|&length| length > MAX_FIELD_OF_VIEW) {
            1e3
        } else {
            1.0
        };
        Some(lengths.get(number)? / per_metre)
            .filter(|&length| length > 1e-6 && length <= MAX_FIELD_OF_VIEW)
    };
    let timeline = timeline::play(&sections, &events::Events::new(&sections)?)?;
    Ok(Sequence {
        field_of_view: [0, 1, 2].map(|axis| metres("FOV", axis)),
        slice_thickness: metres("SliceThickness", 0),
        excitations: timeline.excitations,
        readouts: timeline.readouts,
    })
}

impl Sequence {
    pub fn sample_count(&self) -> usize {
        self.readouts.iter().map(Readout::len).sum()
    }

    /// The length of every readout, if they have one.
    pub fn readout_length(&self) -> Option<usize> {
        let first = self.readouts.first()?.len();
        self.readouts
            .iter()
            .all(|readout| readout.len() == first)
            .then_some(first)
    }

    /// Its trajectory as the only array of its file, in cycles per metre: `[readouts, readout, 3]`, or
    /// `[samples, 3]` if their lengths differ.
    pub(in crate::io) fn entries(self: &Arc<Self>) -> Entries {
        let count = self.sample_count();
        let shape = match self.readout_length() {
            Some(length) => vec![self.readouts.len(), length, 3],
            None => vec![count, 3],
        };
        let (sequence, own_shape) = (Arc::clone(self), shape.clone());
        Entries::only(Stored {
            shape,
            is_column_major: false,
            number: Number::of::<f64>(),
            is_complex: false,
            runs: None,
            source: Arc::new(move |sink| {
                let mut points = zeroed_vec::<Vector>(count).map_err(io::Error::other)?;
                let readouts = sequence.readouts.iter();
                let all =
                    readouts.flat_map(|readout| (0..readout.len()).map(|sample| readout.k(sample)));
                for (point, k) in points.iter_mut().zip(all) {
                    *point = k;
                }
                let points = Array2::from(points).into_shape_with_order(own_shape.clone());
                memory::stream(
                    points.expect("there is a point for each sample").view(),
                    sink,
                )
            }),
        })
    }
}
