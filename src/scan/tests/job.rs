use std::ops::ControlFlow;

use ndarray::Array1;

use super::*;
use crate::Device;
use crate::mri::{MapMethod, Method};
use crate::scan::model::Model;
use crate::scan::{Event, FieldUnit, Settings, Source};

fn scan() -> Scan {
    Scan::open(radial_samples(2), &radial_hints()).unwrap()
}

fn model(settings: Settings) -> Result<Model> {
    Model::new(&scan(), &settings, &mut Vec::new())
}

fn zeros(shape: &[usize]) -> Option<Source> {
    Some(ndarray::ArrayD::<f32>::zeros(shape).into())
}

#[test]
fn settings_out_of_range_are_invalid_arguments() {
    let usual = Settings::default;
    for (settings, name) in [
        (
            Settings {
                strength: f64::NAN,
                ..usual()
            },
            "strength",
        ),
        (
            Settings {
                iterations: 0,
                ..usual()
            },
            "iterations",
        ),
        (
            Settings {
                virtual_coils: Some(0),
                ..usual()
            },
            "virtual_coils",
        ),
        (
            Settings {
                spokes_per_frame: Some(0),
                ..usual()
            },
            "spokes_per_frame",
        ),
        (
            Settings {
                bins: Some(0),
                ..usual()
            },
            "bins",
        ),
        (
            Settings {
                dwell_time: Some(0.0),
                ..usual()
            },
            "dwell_time",
        ),
        (
            Settings {
                echo_time: Some(-1.0),
                ..usual()
            },
            "echo_time",
        ),
    ] {
        let error = scan().reconstruct(&settings, &Device::cpu()).unwrap_err();
        assert!(
            matches!(error, Error::InvalidArgument { argument, .. } if argument == name),
            "{error}"
        );
    }
}

#[test]
fn settings_that_do_not_go_together_are_both_named() {
    let usual = Settings::default;
    let field = || Settings {
        field: zeros(&[SIDE; 2]),
        ..usual()
    };
    let binned = || Settings {
        bin_by: zeros(&[SPOKES]),
        bins: Some(2),
        ..usual()
    };
    let low_resolution = Some(MapMethod::LowResolution);
    for (settings, hints) in [
        (
            Settings {
                decay: zeros(&[SIDE; 2]),
                ..usual()
            },
            [Hint::Decay, Hint::Field],
        ),
        (
            Settings {
                field_units: FieldUnit::RadiansPerSecond,
                ..usual()
            },
            [Hint::FieldUnits, Hint::Field],
        ),
        (
            Settings {
                times: zeros(&[READOUT]),
                echo_time: Some(0.0),
                ..field()
            },
            [Hint::Times, Hint::EchoTime],
        ),
        (
            Settings {
                bins: None,
                ..binned()
            },
            [Hint::BinBy, Hint::Bins],
        ),
        (
            Settings {
                bin_by: None,
                ..binned()
            },
            [Hint::Bins, Hint::BinBy],
        ),
        (
            Settings {
                spokes_per_frame: Some(2),
                ..binned()
            },
            [Hint::SpokesPerFrame, Hint::BinBy],
        ),
        (
            Settings {
                maps: zeros(&[2]),
                map_method: low_resolution,
                ..usual()
            },
            [Hint::Maps, Hint::MapMethod],
        ),
    ] {
        assert_eq!(advice(scan().reconstruct(&settings, &Device::cpu())), hints);
    }
    let series = Scan::open(
        radial_samples(2),
        &Hints {
            frame_axis: Some(1),
            ..radial_hints()
        },
    )
    .unwrap();
    assert_eq!(
        advice(series.reconstruct(&binned(), &Device::cpu())),
        [Hint::BinBy, Hint::FrameAxis]
    );
}

#[test]
fn a_signal_sorts_the_spokes_into_frames() {
    let falling = Array1::range(0.0, -(SPOKES as f64), -1.0);
    let model = model(Settings {
        bin_by: Some(falling.into()),
        bins: Some(3),
        ..Settings::default()
    })
    .unwrap();
    let kspace = model.image(0, &(0..0)).unwrap().unwrap();
    assert_eq!(
        model.series_axis().map(|axis| (axis.kind, axis.length)),
        Some((AxisKind::Frame, 3))
    );
    assert!(
        kspace
            .frames()
            .unwrap()
            .samples_of(0)
            .eq(8 * READOUT..SPOKES * READOUT)
    );
}

#[test]
fn times_count_from_the_centre_of_each_readout() {
    let settings = Settings {
        field: zeros(&[SIDE; 2]),
        dwell_time: Some(0.25 / 64.0),
        echo_time: Some(0.25),
        ..Settings::default()
    };
    let kspace = model(settings).unwrap().image(0, &(0..0)).unwrap().unwrap();
    let times = kspace.sampling.times.unwrap();
    assert_eq!(
        [times[READOUT], times[READOUT + READOUT / 2]],
        [0.1875, 0.25]
    );
}

#[test]
fn an_observer_gets_the_new_notes_and_rising_progress_and_can_cancel() {
    let scan = scan();
    let settings = Settings {
        method: Some(Method::Sense),
        iterations: 4,
        ..Settings::default()
    };
    let mut notes = scan.notes().to_vec();
    let mut fractions = Vec::new();
    let job = scan.job(&settings).observer(|event| {
        match event {
            Event::Note(note) => notes.push(note.clone()),
            Event::Progress(fraction) => fractions.push(fraction),
        }
        ControlFlow::Continue(())
    });
    let images = job.reconstruct(&Device::cpu()).unwrap();
    assert_eq!(images.notes(), notes);
    assert!(
        fractions.is_sorted() && fractions.last() == Some(&1.0),
        "{fractions:?}"
    );

    let job = scan.job(&settings).observer(|event| match event {
        Event::Progress(fraction) if fraction > 0.0 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    assert!(matches!(
        job.reconstruct(&Device::cpu()),
        Err(Error::Cancelled)
    ));
}

#[test]
fn each_set_of_given_maps_counts_against_a_memory_limit() {
    let needed = |shape: &[usize]| {
        let settings = Settings {
            maps: Some(noise(shape, 0).into()),
            ..Settings::default()
        };
        match scan().reconstruct(&settings, &Device::cpu().with_memory_limit(1000)) {
            Err(Error::OutOfMemory { needed, .. }) => needed,
            other => panic!("{other:?}"),
        }
    };
    let of_one_set = (2 * SIDE * SIDE * size_of::<Complex32>()) as u64;
    assert_eq!(
        needed(&[2, 2, SIDE, SIDE]),
        needed(&[2, SIDE, SIDE]) + of_one_set
    );
}
