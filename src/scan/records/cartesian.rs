//! Where the counters of a Cartesian scan put its samples.

use std::collections::HashMap;
use std::ops::Range;

use ndarray::Array2;

use super::echo_planar::has_both_directions;
use super::profile::{PEAK_SLACK, Profile, choose_centre};
use crate::Result;
use crate::cpu::zeroed_vec;
use crate::io::{EncodingHeader, Ramps, RawData, Record};

/// So many lines around the centre of k-space show where their echo is.
const CENTRAL_LINES: usize = 8;

/// What the records have in common whose echo is at the same place.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Readout {
    length: usize,
    kept: Range<usize>,
    centre_sample: Option<usize>,
    is_reversed: bool,
}

impl Readout {
    fn of(record: &Record) -> Self {
        Self {
            length: record.length,
            kept: record.kept.clone(),
            centre_sample: record.centre_sample,
            is_reversed: record.is_reversed,
        }
    }

    /// If `center_sample` counts the samples of a reversed readout as they are stored. Siemens and
    /// Gadgetron count them after it is turned round.
    fn mirrored_centre(&self) -> Option<usize> {
        let centre = self.centre_sample.filter(|_| self.is_reversed)?;
        self.length.checked_sub(centre + 1)
    }

    /// A readout whose centre sample is not within it is taken to be centred.
    fn declared_echo(&self) -> usize {
        let within = |&sample: &usize| sample + 1 < self.length;
        self.centre_sample.filter(within).unwrap_or(self.length / 2)
    }

    /// The other places that its header allows, where `encoded` samples would fill the matrix.
    fn other_echoes(&self, encoded: usize) -> Vec<usize> {
        let is_partial = self.length < encoded;
        let places = [
            self.mirrored_centre(),
            self.centre_sample,
            // Counted from the first sample that is kept.
            self.centre_sample.map(|sample| sample + self.kept.start),
            Some(self.length / 2),
            // An asymmetric echo that ends or starts at the edge of k-space.
            is_partial.then(|| self.kept.end.saturating_sub(encoded.div_ceil(2))),
            is_partial.then(|| self.kept.start + encoded / 2),
        ];
        places.into_iter().flatten().collect()
    }
}

/// Where k-space has its centre, in the counters and the samples of some records.
pub(in crate::scan) struct Grid {
    /// The step of each phase encoding.
    pub(super) centres: [usize; 2],
    /// The [place](Record::place_of) along each kind of readout.
    echoes: HashMap<Readout, usize>,
    spacing: Spacing,
}

/// Of the samples along a readout, in cells of the encoded matrix.
enum Spacing {
    Even(f64),
    /// With the cells that they span.
    Ramped(Ramps, f64),
}

impl Grid {
    /// For records whose trajectory gives their place along the readout.
    pub(super) fn of_steps(centres: [usize; 2]) -> Self {
        Self {
            centres,
            echoes: HashMap::new(),
            spacing: Spacing::Even(1.0),
        }
    }

    pub(super) fn new(
        raw: &RawData,
        records: &[usize],
        header: &EncodingHeader,
        centres: [usize; 2],
    ) -> Result<Self> {
        let mut kinds = HashMap::<_, Vec<usize>>::new();
        for &index in records {
            let readout = Readout::of(&raw.records()[index]);
            kinds.entry(readout).or_default().push(index);
        }
        let mut grid = Self::of_steps(centres);
        if let Some(ramps) = header.ramps {
            let cells = header.encoded.matrix[0] as f64;
            // A reference scan with ordinary readouts has the same oversampling.
            grid.spacing = Spacing::Even(cells / ramps.samples as f64);
            if has_both_directions(raw, records) {
                grid.spacing = Spacing::Ramped(ramps, cells);
                return Ok(grid);
            }
        }
        for (readout, own) in &kinds {
            // The mirrored count is the likelier where it makes the readout centred, or like forward ones.
            let is_likelier = |&mirrored: &usize| {
                let forward = Readout {
                    centre_sample: Some(mirrored),
                    is_reversed: false,
                    ..readout.clone()
                };
                mirrored == readout.length / 2 || kinds.contains_key(&forward)
            };
            let mirrored = readout.mirrored_centre().filter(is_likelier);
            let usual = mirrored.unwrap_or(readout.declared_echo());
            let others = readout.other_echoes(header.encoded.matrix[0]);
            let profile = || Profile::along_readout(raw, &grid.central_lines(raw, own));
            let echo = choose_centre(usual, PEAK_SLACK, &others, profile)?;
            grid.echoes.insert(readout.clone(), echo);
        }
        Ok(grid)
    }

    /// A record's phase encodings, in cycles per encoded field of view.
    fn offsets(&self, record: &Record) -> [f64; 2] {
        [0, 1].map(|axis| f64::from(record.steps[axis]) - self.centres[axis] as f64)
    }

    /// The same records, the nearest to the centre of k-space first.
    pub(super) fn outwards(&self, raw: &RawData, records: &[usize]) -> Vec<usize> {
        let mut sorted = records.to_vec();
        sorted.sort_by_cached_key(|&index| {
            let [y, z] = self.offsets(&raw.records()[index]);
            (y * y + z * z) as u64
        });
        sorted
    }

    pub(super) fn central_lines(&self, raw: &RawData, records: &[usize]) -> Vec<usize> {
        let mut central = self.outwards(raw, records);
        central.truncate(CENTRAL_LINES);
        central
    }

    fn echo(&self, record: &Record) -> usize {
        let readout = Readout::of(record);
        self.echoes
            .get(&readout)
            .copied()
            .unwrap_or(readout.declared_echo())
    }

    /// Twice the farthest that these records reach from the centre of k-space, along each axis.
    pub(super) fn spans(&self, raw: &RawData, records: &[usize]) -> [usize; 3] {
        let mut spans = [1; 3];
        for record in records.iter().map(|&index| &raw.records()[index]) {
            let ends = [record.kept.start, record.kept.end - 1];
            let [a, b] = ends.map(|sample| record.place_of(sample).abs_diff(self.echo(record)));
            let [y, z] = self.offsets(record).map(|offset| offset.abs() as usize);
            for (span, reach) in spans.iter_mut().zip([a.max(b), y, z]) {
                *span = (*span).max(2 * reach);
            }
        }
        spans
    }

    /// `[samples, 3]`, in cycles per encoded field of view.
    pub fn positions(&self, raw: &RawData, records: &[usize]) -> Result<Array2<f64>> {
        let mut points = zeroed_vec::<[f64; 3]>(raw.sample_count(records))?;
        let mut start = 0;
        for &index in records {
            let record = &raw.records()[index];
            let echo = self.echo(record) as f64;
            let [y, z] = self.offsets(record);
            for (point, sample) in points[start..].iter_mut().zip(record.kept.clone()) {
                let x = match self.spacing {
                    Spacing::Even(step) => step * (record.place_of(sample) as f64 - echo),
                    Spacing::Ramped(ramps, cells) if record.is_reversed => {
                        -cells * ramps.position(sample)
                    }
                    Spacing::Ramped(ramps, cells) => cells * ramps.position(sample),
                };
                *point = [x, y, z];
            }
            start += record.kept.len();
        }
        Ok(points.into())
    }
}
