//! The description of each readout, which Siemens calls its measurement data header, and its samples.

use std::fs::File;
use std::io;
use std::ops::Range;

use num_complex::Complex32;

use super::word;
use crate::io::entry::read_at;
use crate::io::geometry::rotation_columns;
use crate::io::{Counters, Purpose, Record, RecordStore};

/// Bits of a readout's mask. The first that it has gives its purpose.
const PURPOSES: [(u32, Purpose); 12] = [
    (25, Purpose::Noise),
    // These lines are marked as feedback too.
    (21, Purpose::PHASE_CORRECTION),
    (1, Purpose::Other("feedback")),
    (2, Purpose::Other("feedback")),
    (14, Purpose::Other("phase stabilisation")),
    (15, Purpose::Other("phase stabilisation")),
    (38, Purpose::Other("multiband reference")),
    (39, Purpose::Other("multiband reference")),
    (51, Purpose::Other("dummy scan")),
    (60, Purpose::Other("feedback")),
    (23, Purpose::CalibrationAndImaging),
    (22, Purpose::Calibration),
];
const END: u32 = 0;
/// Physiological signals and the like, which have no coils.
const SYNCHRONISATION: u32 = 5;
const REFLECTED: u32 = 24;
/// The last of a measurement and of a slice.
const LAST: [u32; 2] = [11, 29];
/// The part of the first word that is the readout's length in bytes.
const LENGTH_BITS: u32 = (1 << 25) - 1;
const SAMPLE_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Software {
    /// Each coil's samples follow a whole description.
    Vb,
    /// They follow a short one, and all coils share a long one.
    FromVd,
}

/// Where things are, in bytes.
struct Layout {
    description: usize,
    /// What comes before all coils, and before each.
    shared: usize,
    of_coil: usize,
    /// Within a description. The counters and centres follow the mask.
    mask: usize,
    position: usize,
    /// Within what comes before each coil.
    channel: usize,
}

impl Software {
    fn layout(self) -> Layout {
        match self {
            Self::Vb => Layout {
                description: 128,
                shared: 0,
                of_coil: 128,
                mask: 20,
                position: 96,
                channel: 124,
            },
            Self::FromVd => Layout {
                description: 192,
                shared: 192,
                of_coil: 32,
                mask: 40,
                position: 100,
                channel: 24,
            },
        }
    }
}

pub(super) struct Store {
    file: File,
    layout: Layout,
    /// Of each record.
    offsets: Vec<u64>,
}

pub(super) struct Readouts {
    pub records: Vec<Record>,
    pub store: Store,
    /// Whether the mark of the measurement's end is there.
    pub is_whole: bool,
}

fn record(description: &[u8], layout: &Layout, has: impl Fn(u32) -> bool) -> Record {
    let short = |number: usize| u16::from_le_bytes(word(description, layout.mask + 8 + 2 * number));
    let float = |number: usize| {
        f64::from(f32::from_le_bytes(word(
            description,
            layout.position + 4 * number,
        )))
    };
    let [
        length,
        coils,
        line,
        average,
        slice,
        partition,
        contrast,
        phase,
        repetition,
        set,
        segment,
        a,
        b,
        c,
        d,
        e,
        discard_pre,
        discard_post,
        centre,
    ] = std::array::from_fn(short);
    let [centre_line, centre_partition] = [24, 25].map(short);
    let directions = rotation_columns([3, 4, 5, 6].map(float))
        .map(|[phase, read, normal]| [read, phase, normal]);
    let flagged = PURPOSES.iter().find(|(bit, _)| has(*bit));
    Record {
        purpose: flagged.map_or(Purpose::Imaging, |(_, purpose)| *purpose),
        coils: coils.into(),
        length: length.into(),
        kept: discard_pre.into()..length.saturating_sub(discard_post).into(),
        centre_sample: (centre > 0).then_some(centre.into()),
        is_reversed: has(REFLECTED),
        steps: [line, partition],
        counters: Counters {
            slice,
            phase,
            repetition,
            set,
            contrast,
        },
        average,
        segment,
        user_counters: [a, b, c, d, e, centre_line, centre_partition, 0],
        is_last: LAST.into_iter().any(&has),
        position: [0, 1, 2].map(|axis| float(axis) / 1e3),
        directions: directions.unwrap_or_default(),
        time_stamps: [12, 16].map(|at| u32::from_le_bytes(word(description, at))),
        ..Record::default()
    }
}

/// Those that are whole within these `bytes` of a file. Their samples stay there.
pub(super) fn read(file: File, software: Software, bytes: Range<u64>) -> io::Result<Readouts> {
    let layout = software.layout();
    let (mut records, mut offsets) = (Vec::new(), Vec::new());
    let mut description = vec![0; layout.description];
    let (mut offset, mut is_whole) = (bytes.start, false);
    while offset + layout.description as u64 <= bytes.end {
        read_at(&file, offset, &mut description)?;
        let mask = u64::from_le_bytes(word(&description, layout.mask));
        let has = |bit: u32| mask >> bit & 1 == 1;
        is_whole = has(END);
        let record = record(&description, &layout, has);
        // The stated length is wrong where readouts were packed together.
        let length = if has(SYNCHRONISATION) {
            (u32::from_le_bytes(word(&description, 0)) & LENGTH_BITS) as usize
        } else {
            layout.shared + record.coils * (layout.of_coil + SAMPLE_BYTES * record.length)
        };
        let end = offset + length as u64;
        // A copy that was broken off may end in zeros.
        let is_blank = length < layout.description || description.iter().all(|&byte| byte == 0);
        if is_whole || is_blank || end > bytes.end {
            break;
        }
        if !has(SYNCHRONISATION) {
            records.push(record);
            offsets.push(offset);
        }
        offset = end;
    }
    let store = Store {
        file,
        layout,
        offsets,
    };
    Ok(Readouts {
        records,
        store,
        is_whole,
    })
}

impl Store {
    /// Each of these `coils` of a record, with the bytes that come before its samples.
    fn for_each_coil(
        &self,
        index: usize,
        record: &Record,
        coils: Range<usize>,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> io::Result<()> {
        let stride = self.layout.of_coil + SAMPLE_BYTES * record.length;
        let mut bytes = vec![0; stride * coils.len()];
        let first = self.layout.shared + stride * coils.start;
        read_at(&self.file, self.offsets[index] + first as u64, &mut bytes)?;
        for coil in bytes.chunks_exact(stride) {
            let (before, samples) = coil.split_at(self.layout.of_coil);
            visit(before, samples);
        }
        Ok(())
    }

    /// The receiver's channel of each coil.
    pub fn channels(&self, index: usize, record: &Record) -> io::Result<Vec<u16>> {
        let mut channels = Vec::new();
        self.for_each_coil(index, record, 0..record.coils, |before, _| {
            channels.push(u16::from_le_bytes(word(before, self.layout.channel)));
        })?;
        Ok(channels)
    }
}

impl RecordStore for Store {
    fn samples(
        &self,
        index: usize,
        record: &Record,
        coils: Range<usize>,
        values: &mut Vec<Complex32>,
    ) -> io::Result<()> {
        values.clear();
        self.for_each_coil(index, record, coils, |_, samples| {
            values.extend(samples.as_chunks::<SAMPLE_BYTES>().0.iter().map(|sample| {
                let [re, im] = [0, 4].map(|at| f32::from_le_bytes(word(sample, at)));
                Complex32::new(re, im)
            }));
        })
    }
}
