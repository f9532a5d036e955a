//! The header of one acquisition: its flags, counters and place.

use std::io;

use super::table::Field;
use crate::io::{Counters, Purpose, Record};

/// ISMRMRD's flags, which it counts from 1. The first that a record has gives its purpose.
const PURPOSES: [(u32, Purpose); 11] = [
    (19, Purpose::Noise),
    // Siemens's lines for phase correction have the flags 23 and 28 too.
    (24, Purpose::PHASE_CORRECTION),
    (NAVIGATOR, Purpose::Other("navigator")),
    (26, Purpose::Other("feedback")),
    (27, Purpose::Other("dummy scan")),
    (28, Purpose::Other("feedback")),
    (29, Purpose::Other("surface coil correction")),
    (30, Purpose::Other("phase stabilisation")),
    (31, Purpose::Other("phase stabilisation")),
    (21, Purpose::CalibrationAndImaging),
    (20, Purpose::Calibration),
];
const NAVIGATOR: u32 = 23;
const REVERSED: u32 = 22;
/// The last in a slice, a repetition and the measurement.
const LAST: [u32; 3] = [8, 14, 25];

/// Those that say what a `record` does. One of a purpose that has no flag is marked as a navigator.
pub(super) fn flags(record: &Record) -> u64 {
    let own = PURPOSES
        .iter()
        .find(|(_, purpose)| *purpose == record.purpose);
    let other = (record.purpose != Purpose::Imaging).then_some(NAVIGATOR);
    let flags = [
        own.map(|&(flag, _)| flag).or(other),
        record.is_reversed.then_some(REVERSED),
        record.is_last.then_some(LAST[0]),
    ];
    flags
        .into_iter()
        .flatten()
        .map(|flag| 1 << (flag - 1))
        .sum()
}

/// The function from the bytes of a row to its record. `find` locates a member by its path and
/// the number of its elements.
pub(super) fn decoder(
    find: &dyn Fn(&str, usize) -> io::Result<Field>,
) -> io::Result<impl Fn(&[u8]) -> Record + use<>> {
    let scalar = |name: &str| find(&format!("head/{name}"), 1);
    let vector = |name: &str| find(&format!("head/{name}"), 3);
    let flags = scalar("flags")?;
    let length = scalar("number_of_samples")?;
    let discard_pre = scalar("discard_pre")?;
    let discard_post = scalar("discard_post")?;
    let coils = scalar("active_channels")?;
    let centre = scalar("center_sample")?;
    let encoding = scalar("encoding_space_ref")?;
    let columns = scalar("trajectory_dimensions")?;
    let steps = [
        scalar("idx/kspace_encode_step_1")?,
        scalar("idx/kspace_encode_step_2")?,
    ];
    let slice = scalar("idx/slice")?;
    let phase = scalar("idx/phase")?;
    let repetition = scalar("idx/repetition")?;
    let set = scalar("idx/set")?;
    let contrast = scalar("idx/contrast")?;
    let average = scalar("idx/average").ok();
    let segment = scalar("idx/segment").ok();
    let user_counters = find("head/idx/user", 8).ok();
    let microseconds = scalar("sample_time_us").ok();
    let millimetres = vector("position")?;
    let directions = [
        vector("read_dir")?,
        vector("phase_dir")?,
        vector("slice_dir")?,
    ];

    Ok(move |row: &[u8]| {
        let has_flag = |flag: u32| flags.bits(row) >> (flag - 1) & 1 == 1;
        let size = |field: &Field| usize::from(field.count(row));
        let count_or_zero = |field: &Option<Field>| field.as_ref().map_or(0, |own| own.count(row));
        let flagged = PURPOSES.iter().find(|(flag, _)| has_flag(*flag));
        let dwell_time = microseconds
            .as_ref()
            .map(|field| field.floats::<1>(row)[0] / 1e6);
        Record {
            purpose: flagged.map_or(Purpose::Imaging, |(_, purpose)| *purpose),
            encoding: size(&encoding),
            coils: size(&coils),
            length: size(&length),
            kept: size(&discard_pre)..size(&length).saturating_sub(size(&discard_post)),
            centre_sample: Some(size(&centre)).filter(|&sample| sample > 0),
            is_reversed: has_flag(REVERSED),
            columns: size(&columns),
            steps: steps.each_ref().map(|field| field.count(row)),
            counters: Counters {
                slice: slice.count(row),
                phase: phase.count(row),
                repetition: repetition.count(row),
                set: set.count(row),
                contrast: contrast.count(row),
            },
            average: count_or_zero(&average),
            segment: count_or_zero(&segment),
            user_counters: user_counters
                .as_ref()
                .map_or([0; 8], |field| field.floats(row).map(|count| count as u16)),
            is_last: LAST.into_iter().any(has_flag),
            dwell_time: dwell_time.filter(|time| time.is_finite() && *time > 0.0),
            position: millimetres.floats(row).map(|length| length / 1e3),
            directions: directions.each_ref().map(|field| field.floats(row)),
            time_stamps: [0; 2],
        }
    })
}
