use anyhow::Result;
use larmor::io::{Counter, Format, Geometry, Input};
use larmor::ndarray::{Array2, s};
use larmor::num_complex::Complex32;

use crate::{assert_refused, fixture};

#[test]
fn records_are_sorted_into_images_noise_and_the_rest() -> Result<()> {
    let input = Input::open(fixture("ismrmrd.h5"))?;
    let scan = input.ismrmrd()?;
    assert_eq!(
        (input.format(), scan.trajectory_name()),
        (Format::Ismrmrd, "radial")
    );
    assert_eq!(
        (scan.encoded().matrix, scan.reconstructed().matrix),
        ([8, 4, 1], [4, 4, 1])
    );
    assert_eq!(scan.encoded().field_of_view, [0.4, 0.2, 0.005].map(Some));
    assert_eq!(
        (scan.stack(), scan.image_count()),
        (vec![(Counter::Slice, 2)], 2)
    );
    assert_eq!(
        Vec::from_iter(scan.skipped()),
        [("navigator", 1), ("one sample", 1)]
    );
    assert_eq!(scan.noise().samples()?[[1, 3]], Complex32::new(0.0, 3.0));
    assert!(scan.calibration(0).is_none() && scan.imaging(2).is_empty());

    let readouts = scan.imaging(1);
    assert_eq!(readouts.dwell_time(), None);
    let expected = Array2::from_shape_fn((2, 16), |(coil, at)| {
        1001 + 100 * (at / 8) + 10 * coil + at % 8
    });
    assert_eq!(
        readouts.samples()?,
        expected.mapv(|value| Complex32::from(value as f32))
    );
    assert_eq!(
        readouts.coil_samples(1..2)?,
        readouts.samples()?.slice(s![1.., ..])
    );
    assert!(readouts.coil_samples(1..3).is_err());
    let points = readouts.points()?;
    assert_eq!(
        points.slice(s![..;8, ..]),
        larmor::ndarray::array![[-4.0, 0.0, 0.0], [0.0, -2.0, 0.0]]
    );

    let geometry = scan.geometry([4, 4, 1], Geometry::new([0.05, 0.05, 0.005])?);
    assert!(geometry.is_oriented());
    assert_eq!(geometry.voxel_size(), [0.05, 0.05, 0.006]);
    // Two slices are no stack of volumes, wherever the voxels were before.
    assert!(!scan.geometry([4, 4, 2], geometry).is_oriented());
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
