use anyhow::Result;
use larmor::Topic;
use larmor::io::{Format, Input, Purpose};
use larmor::ndarray::{Array2, array, s};
use larmor::num_complex::Complex32;
use larmor::scan::{AxisKind, Hints, Scan};

use crate::{assert_refused, fixture};

fn second_slice() -> Array2<Complex32> {
    Array2::from_shape_fn((2, 16), |(coil, at)| {
        Complex32::from((1001 + 100 * (at / 8) + 10 * coil + at % 8) as f32)
    })
}

#[test]
fn the_header_and_the_records_are_read_as_they_were_written() -> Result<()> {
    let input = Input::open(fixture("ismrmrd.h5"))?;
    let raw = input.ismrmrd()?;
    assert_eq!(input.format(), Format::Ismrmrd);
    let encoding = raw.encoding(0)?;
    assert_eq!(encoding.trajectory, "radial");
    assert_eq!(encoding.encoded.matrix, [8, 4, 1]);
    assert_eq!(encoding.reconstructed.matrix, [4, 4, 1]);
    assert_eq!(encoding.encoded.field_of_view, [0.4, 0.2, 0.005].map(Some));
    assert_refused(raw.encoding(1), &["no encoding 1"]);

    let records = raw.records();
    assert_eq!(records[0].purpose, Purpose::Noise);
    assert_eq!(raw.samples(&[0], 0..2)?[[1, 3]], Complex32::new(0.0, 3.0));
    let second: Vec<_> = (0..records.len())
        .filter(|&index| records[index].counters.slice == 65)
        .collect();
    assert_eq!(records[second[0]].dwell_time, None);
    assert_eq!(raw.samples(&second, 0..2)?, second_slice());
    assert_eq!(
        raw.samples(&second, 1..2)?,
        second_slice().slice(s![1.., ..])
    );
    assert!(raw.samples(&second, 1..3).is_err());
    assert!(raw.trajectory(&[0, second[0]]).is_err());
    assert_eq!(
        raw.trajectory(&second)?.slice(s![..;8, ..]),
        array![[-4.0, 0.0, 0.0], [0.0, -2.0, 0.0]]
    );
    Ok(())
}

#[test]
fn a_scan_sorts_them_into_images_noise_and_the_rest() -> Result<()> {
    let scan = Scan::open(fixture("ismrmrd.h5"), &Hints::default())?;
    let axes: Vec<_> = scan
        .axes()
        .iter()
        .map(|axis| (axis.kind, axis.length))
        .collect();
    assert_eq!(axes, [(AxisKind::Slice, 2)]);
    let skipped = scan
        .notes()
        .iter()
        .filter(|note| note.topic == Topic::Skipped);
    assert_eq!(skipped.count(), 2);
    assert_eq!(scan.kspace(1)?.unwrap().samples(), second_slice());
    assert!(scan.kspace(2).is_err());

    let geometry = scan.geometry().unwrap();
    assert!(geometry.is_oriented());
    assert_eq!(geometry.voxel_size(), [0.05, 0.05, 0.006]);
    // Two slices are no stack of volumes.
    let volumes = Hints {
        shape: Some(vec![4, 4, 2]),
        ..Hints::default()
    };
    let scan = Scan::open(fixture("ismrmrd.h5"), &volumes)?;
    assert!(!scan.geometry().unwrap().is_oriented());
    Ok(())
}

#[test]
fn other_files_and_groups_hold_no_scan() -> Result<()> {
    assert_refused(
        Input::open(fixture("plain.h5"))?.ismrmrd(),
        &["plain.h5", "ISMRMRD"],
    );
    assert_refused(
        Input::open(fixture("ismrmrd.h5:other"))?.ismrmrd(),
        &["[\"dataset\"]"],
    );
    assert!(
        Input::open(fixture("ismrmrd.h5:/dataset"))?
            .ismrmrd()
            .is_ok()
    );
    Ok(())
}
