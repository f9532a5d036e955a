use std::io;
use std::ops::Range;

use super::*;
use crate::Topic;
use crate::io::{
    Counters, EncodingHeader, Purpose, RawData, RawHeader, Record, RecordStore, Space,
};
use crate::scan::reader::CalibrationScope;

const LINES: u16 = 32;
const CENTRE: u16 = LINES / 2;

/// Each record's numbers, for one coil.
struct Store(Vec<Vec<f64>>);

impl RecordStore for Store {
    fn samples(
        &self,
        index: usize,
        record: &Record,
        _: Range<usize>,
        values: &mut Vec<Complex32>,
    ) -> io::Result<()> {
        assert_eq!(self.0[index].len(), 2 * record.length);
        let pairs = self.0[index].chunks(2);
        *values = pairs
            .map(|pair| Complex32::new(pair[0] as f32, pair[1] as f32))
            .collect();
        Ok(())
    }
}

fn encoding(lines: u16, metres: f64) -> EncodingHeader {
    let space = Space {
        matrix: [8, lines.into(), 1],
        field_of_view: [Some(metres), Some(metres), Some(0.005)],
    };
    EncodingHeader {
        centres: [Some(lines / 2), None],
        ..EncodingHeader::cartesian(space)
    }
}

/// A Cartesian scan of one coil.
struct Builder {
    encodings: Vec<EncodingHeader>,
    records: Vec<Record>,
    numbers: Vec<Vec<f64>>,
}

fn imaging() -> Record {
    Record {
        coils: 1,
        length: 8,
        kept: 0..8,
        ..Record::default()
    }
}

fn calibration() -> Record {
    Record {
        purpose: Purpose::Calibration,
        ..imaging()
    }
}

fn with_counters(record: Record, set: impl FnOnce(&mut Counters)) -> Record {
    let mut counters = record.counters;
    set(&mut counters);
    Record { counters, ..record }
}

impl Builder {
    fn new() -> Self {
        Self {
            encodings: vec![encoding(LINES, 0.2)],
            records: Vec::new(),
            numbers: Vec::new(),
        }
    }

    /// With every second line of an image.
    fn undersampled() -> Self {
        Self::new().lines((0..LINES).step_by(2), CENTRE, imaging())
    }

    /// Records like `model`, whose signal peaks at the step `centre`.
    fn lines(mut self, steps: impl IntoIterator<Item = u16>, centre: u16, model: Record) -> Self {
        for step in steps {
            self.numbers.push(vec![
                0.7 / f64::from(1 + step.abs_diff(centre));
                2 * model.length
            ]);
            self.records.push(Record {
                steps: [step, 0],
                ..model.clone()
            });
        }
        self
    }

    fn open(self) -> Result<Scan> {
        let header = RawHeader {
            encodings: self.encodings.into_iter().map(Ok).collect(),
            ..RawHeader::default()
        };
        let raw = RawData::new("raw".as_ref(), header, self.records, Store(self.numbers));
        crate::scan::records::open_measurement(raw, None, &Hints::default(), None)
    }
}

fn cycles(range: Range<i32>, step: f64) -> Vec<f64> {
    range.map(|index| f64::from(index) * step).collect()
}

fn image_lines(scan: &Scan, image: usize) -> Vec<f64> {
    coordinates(scan.kspace(image).unwrap().unwrap().trajectory(), 1)
}

fn calibration_lines(scan: &Scan, image: usize) -> Vec<Vec<f64>> {
    let scans = scan
        .calibration_scans(image, &(0..1), CalibrationScope::Slice)
        .unwrap();
    scans
        .iter()
        .map(|kspace| coordinates(kspace.trajectory(), 1))
        .collect()
}

#[test]
fn counters_make_the_stack_and_slices_are_in_their_order_in_space() {
    let mut builder = Builder::new();
    for (slice, height) in [(0, 0.0), (1, 0.02), (2, 0.01)] {
        for contrast in [4, 7] {
            let record = Record {
                counters: Counters {
                    slice,
                    contrast,
                    ..Counters::default()
                },
                position: [0.0, 0.0, height],
                directions: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
                ..imaging()
            };
            builder = builder.lines([CENTRE - 5 + 3 * slice + contrast], CENTRE, record);
        }
    }
    let scan = builder.open().unwrap();
    assert_eq!(axes(&scan), [(AxisKind::Slice, 3), (AxisKind::Echo, 2)]);
    let lines: Vec<_> = (0..6).flat_map(|image| image_lines(&scan, image)).collect();
    assert_eq!(lines, [-1.0, 2.0, 5.0, 8.0, 2.0, 5.0]);
    assert_eq!(scan.geometry().unwrap().voxel_size()[2], 0.01);
}

#[test]
fn reversed_and_discarded_samples_keep_their_places() {
    let record = Record {
        is_reversed: true,
        kept: 1..6,
        centre_sample: Some(4),
        ..imaging()
    };
    let scan = Builder::new()
        .lines([CENTRE], CENTRE, record)
        .open()
        .unwrap();
    let kspace = scan.kspace(0).unwrap().unwrap();
    assert_eq!(
        kspace.trajectory().points().column(0).to_vec(),
        [2.0, 1.0, 0.0, -1.0, -2.0]
    );
}

#[test]
fn records_of_zeros_were_not_measured() {
    let mut builder = Builder::new().lines(0..LINES, CENTRE, imaging());
    builder.numbers[0].fill(0.0);
    assert_eq!(
        image_lines(&builder.open().unwrap(), 0),
        cycles(-15..16, 1.0)
    );
}

#[test]
fn separate_calibration_lines_are_centred_however_they_are_numbered() {
    // As the header says, also where they are lopsided; and from zero, also where they pass its centre.
    for (steps, centre) in [
        (12..20, CENTRE),
        (14..26, CENTRE),
        (0..8, 4),
        (0..24, 12),
        (0..12, 2),
    ] {
        let scan = Builder::undersampled()
            .lines(steps.clone(), centre, calibration())
            .open()
            .unwrap();
        let expected: Vec<_> = steps
            .map(|step| f64::from(step) - f64::from(centre))
            .collect();
        assert_eq!(calibration_lines(&scan, 0), [expected]);
        assert_eq!(image_lines(&scan, 0), cycles(-8..8, 2.0));
    }
}

#[test]
fn calibration_in_another_encoding_is_placed_by_its_own_header() {
    let short = Record {
        encoding: 1,
        length: 4,
        kept: 0..4,
        ..calibration()
    };
    let mut builder = Builder::undersampled().lines(0..8, 4, short);
    builder.encodings.push(encoding(8, 0.4));
    let scan = builder.open().unwrap();
    let scans = scan
        .calibration_scans(0, &(0..1), CalibrationScope::Slice)
        .unwrap();
    assert_eq!(scans[0].shape(), [8, 32]);
    assert_eq!(coordinates(scans[0].trajectory(), 0), cycles(-2..2, 0.5));
    assert_eq!(coordinates(scans[0].trajectory(), 1), cycles(-4..4, 0.5));
}

#[test]
fn each_set_of_counters_is_a_scan_for_every_image_of_its_slice() {
    let both = Record {
        purpose: Purpose::CalibrationAndImaging,
        ..imaging()
    };
    let scan = Builder::new()
        .lines([0, 30], CENTRE, imaging())
        .lines([14, 16], CENTRE, both)
        .lines([15, 17], CENTRE, calibration())
        .lines(
            13..19,
            CENTRE,
            with_counters(calibration(), |counters| counters.set = 5),
        )
        .lines(
            [1, 16, 31],
            CENTRE,
            with_counters(imaging(), |counters| counters.repetition = 1),
        )
        .open()
        .unwrap();
    assert_eq!(axes(&scan), [(AxisKind::Repetition, 2)]);
    assert_eq!(image_lines(&scan, 0), [-16.0, -2.0, 0.0, 14.0]);
    for image in 0..2 {
        assert_eq!(
            calibration_lines(&scan, image),
            [cycles(-2..2, 1.0), cycles(-3..3, 1.0)]
        );
    }
}

#[test]
fn embedded_lines_join_their_image_unless_they_are_numbered_apart() {
    let mut builder = Builder::undersampled()
        .lines([15, 17], CENTRE, calibration())
        .lines(
            14..18,
            CENTRE,
            with_counters(calibration(), |counters| counters.contrast = 1),
        );
    builder.encodings[0].has_embedded_calibration = true;
    let scan = builder.open().unwrap();
    assert_eq!((scan.image_count(), image_lines(&scan, 0).len()), (1, 18));
    assert_eq!(calibration_lines(&scan, 0), [cycles(-2..2, 1.0)]);

    let mut builder = Builder::undersampled().lines(0..8, 4, calibration());
    builder.encodings[0].has_embedded_calibration = true;
    assert_eq!(
        calibration_lines(&builder.open().unwrap(), 0),
        [cycles(-4..4, 1.0)]
    );
}

#[test]
fn calibration_goes_to_the_slice_at_its_position() {
    let at = |record: Record, slice, height| Record {
        position: [0.0, 0.0, height],
        ..with_counters(record, |counters| counters.slice = slice)
    };
    let scan = Builder::new()
        .lines([CENTRE], CENTRE, at(imaging(), 0, 0.0))
        .lines([CENTRE], CENTRE, at(imaging(), 1, 0.01))
        .lines(15..17, CENTRE, at(calibration(), 0, 0.01))
        .lines(14..18, CENTRE, at(calibration(), 1, 0.0))
        .lines(13..19, CENTRE, at(calibration(), 2, 0.05))
        .open()
        .unwrap();
    assert_eq!(calibration_lines(&scan, 0), [cycles(-2..2, 1.0)]);
    assert_eq!(calibration_lines(&scan, 1), [cycles(-1..1, 1.0)]);
    assert!(scan.notes().iter().any(|note| note.topic == Topic::Skipped));
}

#[test]
fn a_cartesian_image_is_no_wider_than_what_was_encoded_unless_it_can_be_unfolded() {
    let narrow = || {
        let mut builder = Builder::new().lines(0..LINES, CENTRE, imaging());
        builder.encodings[0].reconstructed.matrix[1] = 40;
        builder.encodings[0].reconstructed.field_of_view[1] = Some(0.25);
        builder
    };
    let scan = narrow().open().unwrap();
    assert_eq!(
        (scan.shape(), scan.encoded_shape()),
        (&[8, 32][..], &[8, 32][..])
    );
    assert_eq!(image_lines(&scan, 0), cycles(-16..16, 1.0));

    let wide = Record {
        encoding: 1,
        ..calibration()
    };
    let mut builder = narrow().lines(0..8, 4, wide);
    builder.encodings.push(encoding(8, 0.25));
    assert_eq!(builder.open().unwrap().shape(), [8, 40]);
}

#[test]
fn lines_are_packed_unless_they_are_the_whole_grid_in_its_order() {
    let is_packed = |builder: Builder| builder.open().unwrap().has_packed_lines().unwrap();
    assert!(is_packed(Builder::undersampled()));
    assert!(is_packed(Builder::undersampled().lines(
        (1..LINES).step_by(2),
        CENTRE,
        imaging()
    )));
    assert!(!is_packed(Builder::new().lines(
        0..LINES,
        CENTRE,
        imaging()
    )));
}
