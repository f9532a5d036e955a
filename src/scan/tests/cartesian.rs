use ndarray::{ArrayD, IxDyn, s, stack};

use super::*;
use crate::io::{self, Input};
use crate::scan::model::Model;
use crate::scan::{Settings, inspect};

/// `[cells..., coordinates]`, in cycles per field of view.
fn grid(shape: &[usize]) -> ArrayD<f64> {
    ArrayD::from_shape_fn([shape, &[shape.len()]].concat(), |index: IxDyn| {
        let axis = index[shape.len()];
        index[axis] as f64 - (shape[axis] / 2) as f64
    })
}

/// `[coils, shape...]`, with its centre moved by so many cells along each axis.
fn shifted_kspace(shape: &[usize], coils: usize, cells: f64) -> ArrayD<Complex32> {
    let points = grid(shape).into_shape_with_order((shape.iter().product(), shape.len()));
    let samples = measure(shape, coils, &(points.unwrap() - cells));
    samples
        .into_shape_with_order([&[coils], shape].concat())
        .unwrap()
}

fn kspace(shape: &[usize], coils: usize) -> ArrayD<Complex32> {
    shifted_kspace(shape, coils, 0.0)
}

fn open(samples: ArrayD<Complex32>) -> Result<Scan> {
    Scan::open(samples, &Hints::default())
}

/// With zeros in the lines of the last axis that are not `kept`.
fn with_lines(mut samples: ArrayD<Complex32>, kept: impl Fn(usize) -> bool) -> ArrayD<Complex32> {
    let last = Axis(samples.ndim() - 1);
    for (line, mut values) in samples.axis_iter_mut(last).enumerate() {
        if !kept(line) {
            values.fill(Complex32::ZERO);
        }
    }
    samples
}

fn measured_count(scan: &Scan, image: usize) -> usize {
    scan.kspace(image)
        .unwrap()
        .map_or(0, |kspace| kspace.trajectory().len())
}

#[test]
fn the_axes_of_kspace_are_found_with_any_pattern() {
    let patterns: [fn(usize) -> bool; 5] = [
        |_| true,
        |line| line % 2 == 1,
        |line| line % 3 == 0,
        |line| line >= 9,
        |line| (6..19).contains(&line),
    ];
    for kept in patterns {
        for cells in [0.0, 2.0] {
            let scan = open(with_lines(shifted_kspace(&[32, 25], 4, cells), kept)).unwrap();
            assert_eq!((scan.shape(), scan.coil_count()), (&[32, 25][..], 4));
            let lines: Vec<_> = (0..25)
                .filter(|&line| kept(line))
                .map(|line| line as f64 - 12.0)
                .collect();
            assert_eq!(
                coordinates(scan.kspace(0).unwrap().unwrap().trajectory(), 1),
                lines
            );
        }
    }
}

#[test]
fn a_volume_is_told_from_slices() {
    let volume = open(kspace(&[12, 16, 20], 2)).unwrap();
    assert_eq!(
        (volume.shape(), volume.coil_count()),
        (&[12, 16, 20][..], 2)
    );

    // The middle slices are the brightest, and the outer ones are empty.
    let one = kspace(&[16, 20], 2);
    let gains = [0.0, 0.2, 0.6, 0.8, 0.9, 1.0, 0.9, 0.8, 0.6, 0.0];
    let slices = gains.map(|gain| one.mapv(|value| gain * value));
    let scan = open(stack(Axis(0), &slices.each_ref().map(|slice| slice.view())).unwrap()).unwrap();
    assert_eq!(axes(&scan), [(AxisKind::Unknown, 10)]);
    assert_eq!([0, 1].map(|image| measured_count(&scan, image)), [0, 320]);
}

#[test]
fn each_image_has_its_own_mask_whichever_coils_are_read() {
    let even = with_lines(kspace(&[16, 20], 2), |line| line % 2 == 0);
    let mut most = with_lines(kspace(&[16, 20], 2), |line| line > 2);
    // A zero in one coil was measured.
    most[[0, 8, 10]] = Complex32::ZERO;
    let both = stack![Axis(0), even, most];
    let with_grid = Hints {
        trajectory: Some((grid(&[16, 20]) + 0.5).into()),
        coil_axis: Some(1),
        ..radial_hints()
    };
    for hints in [Hints::default(), with_grid] {
        let scan = Scan::open(both.clone(), &hints).unwrap();
        for coils in [0..0, 0..1, 0..2] {
            let count = |image| scan.image(image, &coils).unwrap().unwrap().samples().dim();
            assert_eq!(
                [0, 1].map(count),
                [(coils.len(), 16 * 10), (coils.len(), 16 * 17)]
            );
        }
    }

    let frames = Hints {
        frame_axis: Some(0),
        ..Hints::default()
    };
    let series = Scan::open(both, &frames)
        .unwrap()
        .kspace(0)
        .unwrap()
        .unwrap();
    let count = |frame| series.frames().unwrap().samples_of(frame).len();
    assert_eq!([0, 1].map(count), [16 * 10, 16 * 17]);
}

#[test]
fn zeros_along_spokes_are_samples() {
    let mut samples = radial_samples(2);
    samples.slice_mut(s![.., 3, ..]).fill(Complex32::ZERO);
    let scan = Scan::open(samples, &radial_hints()).unwrap();
    assert_eq!(measured_count(&scan, 0), SPOKES * READOUT);
}

#[test]
fn in_one_coils_integers_only_whole_readouts_are_unmeasured() {
    let whole = |part: f32| (100.0 * part).round();
    let integers =
        kspace(&[16, 20], 1).mapv(|value| Complex32::new(whole(value.re), whole(value.im)));
    let mut integers = with_lines(integers, |line| line != 3);
    integers[[0, 2, 7]] = Complex32::ZERO;
    assert_eq!(measured_count(&open(integers.clone()).unwrap(), 0), 16 * 19);
    assert_eq!(
        measured_count(&open(integers.mapv(|value| value / 7.0)).unwrap(), 0),
        16 * 19 - 1
    );
}

#[test]
fn what_is_not_cartesian_kspace_needs_a_trajectory() {
    let image = Phantom::new(&[32, 32], 1).unwrap().image::<f32>().unwrap();
    let spiral =
        &mri::spiral(SPOKES, 64, 2.0).unwrap().points() * (SIDE as f64 / std::f64::consts::TAU);
    let spiral = measure(&[SIDE; 2], 2, &spiral)
        .into_shape_with_order(vec![2, SPOKES, 64])
        .unwrap();
    let stars = Array2::from_shape_fn((SPOKES * 16 * READOUT, 3), {
        let spokes = spokes();
        move |(sample, axis)| match axis {
            2 => (sample / READOUT % 16) as f64 - 8.0,
            _ => spokes[[sample / (16 * READOUT), sample % READOUT, axis]],
        }
    });
    let stars = measure(&[SIDE; 3], 2, &stars)
        .into_shape_with_order(vec![2, SPOKES, 16, READOUT])
        .unwrap();
    for samples in [radial_samples(2).into_dyn(), spiral, stars, image] {
        assert_eq!(advice(open(samples))[0], Hint::Trajectory);
    }
    let real = kspace(&[16, 20], 1).mapv(|value| value.re);
    assert_eq!(
        advice(Scan::open(real, &Hints::default()))[0],
        Hint::Trajectory
    );
}

#[test]
fn coils_where_numpy_does_not_have_them_are_a_doubt() {
    let usual = kspace(&[16, 20], 3);
    let expected = usual.to_shape((3, 320)).unwrap();
    for (samples, axis) in [
        (usual.clone().permuted_axes(vec![1, 2, 0]), 2),
        (usual.clone().permuted_axes(vec![1, 0, 2]), 1),
        (usual.clone().insert_axis(Axis(1)), 0),
    ] {
        assert_eq!(advice(open(samples.clone()))[0], Hint::CoilAxis);
        let hints = Hints {
            coil_axis: Some(axis),
            ..Hints::default()
        };
        let scan = Scan::open(samples, &hints).unwrap();
        assert_eq!(scan.kspace(0).unwrap().unwrap().samples(), expected);
    }
    let one_coil = Hints {
        coil_axis: Some(3),
        ..Hints::default()
    };
    assert_eq!(
        axes(&Scan::open(usual, &one_coil).unwrap()),
        [(AxisKind::Unknown, 3)]
    );
}

#[test]
fn a_short_or_displaced_third_axis_is_a_doubt() {
    let short = kspace(&[4, 16, 20], 2);
    let displaced = kspace(&[32, 24, 24], 2)
        .slice_move(s![.., 12.., .., ..])
        .into_dyn();
    let given = |axes: &[usize]| Hints {
        kspace_axes: Some(axes.to_vec()),
        ..Hints::default()
    };
    for (samples, is_centred) in [(short, true), (displaced, false)] {
        assert_eq!(advice(open(samples.clone())), [Hint::KspaceAxes; 2]);
        let volume = given(&[3, 1, 2]);
        if is_centred {
            let scan = Scan::open(samples.clone(), &volume).unwrap();
            assert_eq!(scan.shape(), &samples.shape()[1..]);
        } else {
            assert!(refusal(samples.clone(), &volume).contains("index 4 of axis 1"));
        }
        for axes in [&[1][..], &[1, 1], &[2, 4], &[0, 1, 2, 3]] {
            assert_eq!(
                advice(Scan::open(samples.clone(), &given(axes))),
                [Hint::KspaceAxes]
            );
        }
    }
}

#[test]
fn the_coils_of_a_linear_array_are_not_taken_for_kz() {
    let mut coils = kspace(&[32, 32], 16);
    for (coil, mut samples) in coils.outer_iter_mut().enumerate() {
        let gain = 1.0 / (1.0 + ((coil as f32 - 8.0) / 2.0).powi(2));
        samples.mapv_inplace(|value| gain * value);
    }
    let slices = stack![Axis(0), coils, coils];
    for (samples, axis) in [(coils, 0), (slices, 1)] {
        assert_eq!(advice(open(samples.clone())), [Hint::KspaceAxes; 2]);
        let hints = Hints {
            coil_axis: Some(axis),
            ..Hints::default()
        };
        assert_eq!(Scan::open(samples, &hints).unwrap().coil_count(), 16);
    }
    for shape in [[16, 32, 32], [24, 24, 24]] {
        let volume = kspace(&shape, 1).index_axis_move(Axis(0), 0);
        assert_eq!(open(volume).unwrap().shape(), shape);
    }
}

#[test]
fn spokes_that_turn_past_a_thin_object_need_a_trajectory() {
    let samples = Array2::from_shape_fn((100, 128), |(spoke, sample)| {
        let (sin, cos) = (spoke as f32 * std::f32::consts::PI / 100.0).sin_cos();
        let radius = sample as f32 - 64.0;
        let exponent = (0.6 * radius * cos).powi(2) + (0.03 * radius * sin).powi(2);
        Complex32::new(1.0, 1.0) * (-exponent).exp().max(1e-6)
    });
    assert!(refusal(samples, &Hints::default()).contains("looks like spokes"));
}

#[test]
fn a_flaw_in_cartesian_kspace_is_named() {
    let whole = kspace(&[32, 64], 2);
    let none = Hints::default();
    for missing in [10, 16] {
        let partial = whole.slice(s![.., .., missing..]).to_owned();
        assert!(refusal(partial, &none).contains("pad partial Fourier"));
    }

    // The hint names the axes, and does not move their centre.
    let given = Hints {
        kspace_axes: Some(vec![1, 2]),
        ..Hints::default()
    };
    let partial = whole.slice(s![.., .., 16..]).to_owned();
    assert!(refusal(partial, &given).contains("index 16 of axis 2"));
    let unshifted = whole.select(Axis(2), &(32..64).chain(0..32).collect::<Vec<_>>());
    assert!(refusal(unshifted, &given).contains("index 0 of axis 2"));
}

#[test]
fn spikes_tags_and_noise_are_no_flaws() {
    let whole = kspace(&[64, 64], 2);
    let mut spiked = whole.clone();
    spiked[[0, 5, 50]] = 5.0 * whole[[0, 32, 32]];
    let tagged = shifted_kspace(&[64, 64], 2, 9.0) + shifted_kspace(&[64, 64], 2, -9.0);
    let given = Hints {
        kspace_axes: Some(vec![1, 2]),
        ..Hints::default()
    };
    for samples in [spiked, tagged] {
        for hints in [&Hints::default(), &given] {
            let scan = Scan::open(samples.clone(), hints).unwrap();
            assert_eq!((scan.shape(), scan.coil_count()), (&[64, 64][..], 2));
        }
    }
    for seed in 0..20 {
        Scan::open(noise(&[2, 20, 24], seed), &given).unwrap();
    }
}

#[test]
fn real_and_imaginary_parts_along_an_axis_are_complex_numbers() {
    let whole = kspace(&[32, 64], 3);
    let expected = whole.to_shape((3, 32 * 64)).unwrap();
    let parts = [whole.mapv(|z| z.re), whole.mapv(|z| z.im)];
    for axis in [0, 3] {
        let pairs = stack(Axis(axis), &[parts[0].view(), parts[1].view()]).unwrap();
        let scan = Scan::open(pairs, &Hints::default()).unwrap();
        assert_eq!(scan.kspace(0).unwrap().unwrap().samples(), expected);
    }
}

#[test]
fn two_partitions_in_a_cfl_are_not_taken_for_slices() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("k.cfl");
    io::write(
        &path,
        &kspace(&[2, 24, 20], 3).permuted_axes(vec![2, 3, 1, 0]),
    )
    .unwrap();
    assert_eq!(
        advice(Scan::open(&path, &Hints::default())),
        [Hint::KspaceAxes; 2]
    );
}

#[test]
fn kspace_on_an_axis_that_the_format_keeps_for_something_else_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("k.cfl");
    let late = kspace(&[32, 32], 1).insert_axis(Axis(0));
    io::write(&path, &late).unwrap();
    assert!(
        refusal(&path, &Hints::default()).contains("axis 3 of [1, 1, 32, 32] looks like k-space")
    );
}

#[test]
fn maps_in_a_cfl_are_paired_with_the_stack_by_their_dimensions() {
    let folder = tempfile::tempdir().unwrap();
    let [data, maps] = ["k.cfl", "maps.cfl"].map(|name| folder.path().join(name));
    let one = kspace(&[16, 20], 4);
    // Three slices on dimension 2, and two echoes.
    let shape = vec![16, 20, 3, 4, 1, 2];
    io::write(
        &data,
        &ArrayD::from_shape_fn(shape.clone(), |at| one[[at[3], at[0], at[1]]]),
    )
    .unwrap();
    let scan = Scan::open(&data, &Hints::default()).unwrap();
    assert_eq!(axes(&scan), [(AxisKind::Echo, 2), (AxisKind::Slice, 3)]);

    for slice_dimension in [2, 13] {
        let mut shape = shape.clone();
        shape.resize(14, 1);
        shape.swap(2, slice_dimension);
        let label =
            |at: IxDyn| Complex32::new((3 * at[5] + at[slice_dimension]) as f32, at[3] as f32);
        io::write(&maps, &ArrayD::from_shape_fn(shape, label)).unwrap();
        let settings = Settings {
            maps: Some((&maps).into()),
            ..Settings::default()
        };
        let given = Model::new(&scan, &settings, &mut Vec::new())
            .unwrap()
            .maps
            .unwrap();
        for image in 0..6 {
            let own = given.of_image(image, &(0..4)).unwrap();
            assert_eq!(own[[2, 0, 0]], Complex32::new(image as f32, 2.0));
        }
    }
}

#[test]
fn inspect_gives_each_reading_of_a_slab_and_takes_no_maps_for_a_trajectory() {
    let folder = tempfile::tempdir().unwrap();
    let input = |name: &str, array: &ArrayD<Complex32>| {
        let path = folder.path().join(name);
        io::write(&path, array).unwrap();
        Input::open(path).unwrap()
    };
    let slab = inspect(&[input("slab.npy", &kspace(&[4, 16, 20], 2))]).unwrap();
    let ndims: Vec<_> = slab
        .iter()
        .map(|found| found.points.as_ref().unwrap().ncols())
        .collect();
    assert_eq!(ndims, [2, 3]);

    let maps = ArrayD::from_shape_fn(vec![4, 16, 20], |at| {
        Complex32::cis(1.5 * at[0] as f32 + 0.05 * at[1] as f32)
    });
    let found = inspect(&[
        input("maps.npy", &maps),
        input("k.npy", &kspace(&[16, 20], 4)),
    ])
    .unwrap();
    assert_eq!(found.len(), 1);
    assert!(
        found[0]
            .title
            .ends_with("k.npy looks like Cartesian k-space")
    );
}
