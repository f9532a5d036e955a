use ndarray::{Array1, stack};

use super::*;
use crate::scan::readouts::Readouts;

#[test]
fn a_scan_can_be_shared_among_threads() {
    let scan = Scan::open(radial_samples(2), &radial_hints()).unwrap();
    let read = || scan.kspace(0).unwrap().unwrap().samples().to_owned();
    let from_thread = std::thread::scope(|scope| scope.spawn(read).join().unwrap());
    assert_eq!(from_thread, read());
}

#[test]
fn the_coils_may_be_on_any_axis() {
    let samples = radial_samples(3);
    let expected = samples.to_shape((3, SPOKES * READOUT)).unwrap();
    for order in [[0, 1, 2], [1, 2, 0], [2, 0, 1]] {
        let scan = Scan::open(samples.clone().permuted_axes(order), &radial_hints()).unwrap();
        assert_eq!(scan.shape(), [SIDE; 2]);
        assert_eq!(scan.kspace(0).unwrap().unwrap().samples(), expected);
        assert_eq!(scan.samples().unwrap().array(), samples.view().into_dyn());
        assert_eq!(
            scan.trajectories().unwrap().into_array(),
            spokes().into_dyn()
        );
    }
}

#[test]
fn a_further_axis_is_a_stack_frames_or_partitions_as_the_hints_say() {
    let one = radial_samples(3);
    let both = stack![Axis(0), one, one.mapv(|value| 2.0 * value)];
    let open = |hints: Hints| Scan::open(both.clone(), &hints);
    assert_eq!(advice(open(radial_hints())), [Hint::CoilAxis]);

    let images = open(Hints {
        coil_axis: Some(1),
        ..radial_hints()
    })
    .unwrap();
    assert_eq!(axes(&images), [(AxisKind::Unknown, 2)]);
    let second = images.image(1, &(2..3)).unwrap().unwrap();
    assert_eq!(second.samples()[[0, 5]], both[[1, 2, 0, 5]]);

    let series = open(Hints {
        frame_axis: Some(0),
        ..radial_hints()
    })
    .unwrap();
    let kspace = series.kspace(0).unwrap().unwrap();
    assert_eq!(
        (series.image_count(), kspace.frames().unwrap().count()),
        (1, 2)
    );

    let volume = open(Hints {
        partition_axis: Some(0),
        ..radial_hints()
    })
    .unwrap();
    assert_eq!(volume.shape(), [SIDE, SIDE, 2]);
    assert_eq!(
        coordinates(volume.kspace(0).unwrap().unwrap().trajectory(), 2),
        [-1.0, 0.0]
    );
}

#[test]
fn units_are_asked_for_and_checked() {
    let open = |units| {
        Scan::open(
            radial_samples(1),
            &Hints {
                units,
                ..radial_hints()
            },
        )
    };
    assert_eq!(advice(open(None)), [Hint::Units, Hint::Units]);
    assert_eq!(advice(open(Some(TrajectoryUnit::Radians)))[0], Hint::Units);
    assert_eq!(
        advice(open(Some(TrajectoryUnit::CyclesPerMetre))),
        [Hint::FieldOfView]
    );
}

#[test]
fn maps_stand_in_for_the_shape_and_weights_follow_the_samples() {
    let weights = Array2::from_shape_fn((READOUT, SPOKES), |(at, spoke)| {
        (spoke * READOUT + at) as f32
    });
    let hints = Hints {
        shape_from_maps: Some(Array3::<f32>::ones((2, 20, 18)).into()),
        weights: Some(weights.into()),
        ..radial_hints()
    };
    let kspace = Scan::open(radial_samples(2), &hints)
        .unwrap()
        .kspace(0)
        .unwrap()
        .unwrap();
    assert_eq!(kspace.shape(), [20, 18]);
    assert_eq!(
        kspace.weights().unwrap(),
        Array1::range(0.0, (SPOKES * READOUT) as f32, 1.0)
    );
}

#[test]
fn hints_out_of_range_are_invalid_arguments() {
    for (hints, name) in [
        (
            Hints {
                shape: Some(vec![]),
                ..radial_hints()
            },
            "shape",
        ),
        (
            Hints {
                shape: Some(vec![4, 0]),
                ..radial_hints()
            },
            "shape",
        ),
        (
            Hints {
                field_of_view: Some(vec![240.0]),
                ..radial_hints()
            },
            "field_of_view",
        ),
        (
            Hints {
                field_of_view: Some(vec![f64::NAN]),
                ..radial_hints()
            },
            "field_of_view",
        ),
        (
            Hints {
                readout_length: Some(0),
                ..radial_hints()
            },
            "readout_length",
        ),
    ] {
        let error = Scan::open(radial_samples(1), &hints).unwrap_err();
        assert!(
            matches!(error, Error::InvalidArgument { argument, .. } if argument == name),
            "{error}"
        );
    }
}

#[test]
fn readouts_are_found_along_any_axis_and_in_a_flat_list() {
    let flat = spokes()
        .into_shape_with_order((SPOKES * READOUT, 2))
        .unwrap();
    let across = spokes().permuted_axes([1, 0, 2]);
    for (points, second_sample) in [
        (spokes().into_dyn(), 1),
        (flat.into_dyn(), 1),
        (across.into_dyn(), SPOKES),
    ] {
        let trajectory = Trajectory::new(&points, Units::CyclesPerFov).unwrap();
        let readouts = Readouts::find(&trajectory, None, "").unwrap();
        assert_eq!(readouts.length, READOUT);
        assert_eq!(
            (
                readouts.readout_of(second_sample),
                readouts.position_of(second_sample)
            ),
            (0, 1)
        );
    }
}
