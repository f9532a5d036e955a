//! Where shapes allow several readings of samples and their trajectory, the energy chooses.

use std::f64::consts::TAU;

use ndarray::{Array1, Array4, ArrayRef, ArrayView2, Dimension, concatenate, s, stack};

use super::*;
use crate::Device;
use crate::mri::{Method, Reconstruction};

const N: usize = 48;

/// `[N readouts, N, 2]`, from each sample's radius and angle.
fn polar(place: impl Fn(f64, f64) -> (f64, f64)) -> Array3<f64> {
    Array3::from_shape_fn((N, N, 2), |(readout, at, axis)| {
        let (radius, angle) = place(readout as f64, at as f64);
        radius * [angle.cos(), angle.sin()][axis]
    })
}

fn radial() -> Array3<f64> {
    polar(|spoke, at| (at / 2.0 - 12.0, 1.9416 * spoke))
}

/// `[rows, columns, 2]`, with these first coordinates.
fn grid(shape: [usize; 2], first: [f64; 2]) -> Array3<f64> {
    Array3::from_shape_fn((shape[0], shape[1], 2), |(row, column, axis)| {
        [row, column][axis] as f64 + first[axis]
    })
}

/// `[coils, the points' axes...]`.
fn samples_at<D: Dimension>(points: &ArrayRef<f64, D>) -> ArrayD<Complex32> {
    let (&ndim, axes) = points.shape().split_last().unwrap();
    let flat = points.to_shape((points.len() / ndim, ndim)).unwrap();
    let samples = measure(&vec![24; ndim], 3, &flat.to_owned());
    samples.into_shape_clone([&[3], axes].concat()).unwrap()
}

fn hints<D: Dimension>(points: &ArrayRef<f64, D>) -> Hints {
    Hints {
        trajectory: Some(points.to_owned().into()),
        ..radial_hints()
    }
}

fn transposed(samples: &ArrayD<Complex32>) -> ArrayD<Complex32> {
    let mut samples = samples.clone();
    samples.swap_axes(1, 2);
    samples
}

fn flat(samples: &ArrayD<Complex32>) -> ArrayD<Complex32> {
    samples
        .to_shape(vec![3, samples.len() / 3])
        .unwrap()
        .into_owned()
}

/// It is read as `expected`, with a warning only if that took another order.
#[track_caller]
fn assert_read(samples: &ArrayD<Complex32>, hints: &Hints, expected: &ArrayD<Complex32>) {
    let scan = Scan::open(samples.clone(), hints).unwrap();
    let kspace = scan.kspace(0).unwrap().unwrap();
    assert!(kspace.samples().iter().eq(expected));
    let is_reordered = !samples.iter().eq(expected) && hints.kspace_axes.is_none();
    assert_eq!(
        scan.notes().iter().any(|note| note.is_warning),
        is_reordered
    );
}

#[test]
fn a_square_scan_is_read_right_either_way_round() {
    let spiral = polar(|arm, at| (at / 4.0, TAU * (arm + at / 2.0) / N as f64));
    let gapped = polar(|spoke, at| (3.0 + at / 5.0, 2.4 * spoke));
    for points in [radial(), spiral, gapped] {
        let plain = samples_at(&points);
        let tag = Array1::from(vec![4.0, 0.0]);
        let tagged = samples_at(&(&points + &tag)) + samples_at(&(&points - &tag));
        let mut spiked = plain.clone();
        spiked[[1, N / 2, 3]] = 1e4.into();
        let noisy = &plain + noise(plain.shape(), 0) * 3.0;
        for samples in [plain, tagged, spiked, noisy] {
            assert_read(&samples, &hints(&points), &samples);
            assert_read(&transposed(&samples), &hints(&points), &samples);
        }
    }
}

#[test]
fn noise_and_equal_values_keep_their_order() {
    for seed in 0..10 {
        let samples = noise(&[3, N, N], seed);
        assert_read(&samples, &hints(&radial()), &samples);
    }
    let ones = ArrayD::from_elem(vec![3, N, N], Complex32::new(0.1, 0.7));
    assert_read(&ones, &hints(&radial()), &ones);
}

#[test]
fn an_empty_first_slice_hides_no_transposition() {
    let samples = samples_at(&radial());
    let slices = stack![Axis(0), &samples * 0.0, transposed(&samples)];
    let hints = Hints {
        coil_axis: Some(1),
        ..hints(&radial())
    };
    let second = Scan::open(slices, &hints).unwrap().kspace(1).unwrap();
    assert!(second.unwrap().samples().iter().eq(&samples));
}

#[test]
fn the_hint_overrides_the_energy() {
    let samples = samples_at(&radial());
    let given = |axes: &[usize]| Hints {
        kspace_axes: Some(axes.to_vec()),
        ..hints(&radial())
    };
    let turned = transposed(&samples);
    assert_read(&turned, &given(&[1, 2]), &turned);
    assert_read(&turned, &given(&[2, 1]), &samples);
    assert_read(&flat(&turned), &given(&[1]), &turned);
    for axes in [&[0, 1][..], &[1, 1], &[1], &[1, 7]] {
        assert_eq!(
            advice(Scan::open(samples.clone(), &given(axes))),
            [Hint::KspaceAxes]
        );
    }
}

#[test]
fn either_side_may_be_flattened_in_either_order() {
    let points = radial().slice_move(s![..29, .., ..]);
    let samples = samples_at(&points);
    let flat_points = points.to_shape((29 * N, 2)).unwrap();
    for stored in [samples.clone(), transposed(&samples)] {
        assert_read(&flat(&stored), &hints(&points), &samples);
        assert_read(&stored, &hints(&flat_points), &samples);
    }
}

#[test]
fn the_lines_that_were_not_measured_follow_their_samples() {
    let points = grid([20, 24], [-10.0, -12.0]);
    let mut samples = samples_at(&points);
    samples.slice_mut(s![.., 3, ..]).fill(Complex32::ZERO);
    let [plain, turned] = [flat(&samples), flat(&transposed(&samples))].map(|stored| {
        let scan = Scan::open(stored, &hints(&points)).unwrap();
        scan.kspace(0).unwrap().unwrap()
    });
    assert_eq!(plain.trajectory().len(), 19 * 24);
    assert_eq!(
        (turned.trajectory(), turned.samples()),
        (plain.trajectory(), plain.samples())
    );
}

#[test]
fn spokes_and_partitions_of_equal_number_are_told_apart() {
    let planar = radial();
    let points = Array4::from_shape_fn((16, 16, N, 3), |(partition, spoke, at, axis)| match axis {
        2 => partition as f64 - 8.0,
        _ => planar[[spoke, at, axis]],
    });
    let samples = samples_at(&points);
    assert_read(&samples, &hints(&points), &samples);
    assert_read(&transposed(&samples), &hints(&points), &samples);

    let partitions = Hints {
        partition_axis: Some(1),
        coil_axis: Some(0),
        ..hints(&planar.slice(s![..16, .., ..]))
    };
    Scan::open(samples.clone(), &partitions).unwrap();
    let unshifted = samples.select(Axis(1), &(8..16).chain(0..8).collect::<Vec<_>>());
    assert!(refusal(unshifted, &partitions).contains("index 0 of axis 1"));
}

#[test]
fn a_square_grid_in_another_format_is_a_doubt() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("k.cfl");
    let points = grid([24, 24], [-12.0; 2]);
    crate::io::write(&path, &points).unwrap();
    let samples = samples_at(&points);
    let mut hints = Hints {
        trajectory: Some((&path).into()),
        ..Hints::default()
    };
    assert_eq!(
        advice(Scan::open(samples.clone(), &hints)),
        [Hint::KspaceAxes]
    );
    hints.kspace_axes = Some(vec![1, 2]);
    assert_read(&samples, &hints, &transposed(&samples));
}

#[test]
fn weights_keep_their_order_and_are_refused_if_they_seem_transposed() {
    let points = radial();
    let ramp = points.map_axis(Axis(2), |k| k.dot(&k).sqrt() as f32 + 0.1);
    let breath = |spoke: usize| 1.1 + (spoke as f32 / 3.0).sin();
    let gate = Array2::from_shape_fn((N, N), |(spoke, _)| breath(spoke));
    let open = |weights: ArrayView2<'_, f32>, kspace_axes| {
        let hints = Hints {
            weights: Some(weights.to_owned().into()),
            kspace_axes,
            ..hints(&points)
        };
        Scan::open(samples_at(&points), &hints)
    };
    assert_eq!(advice(open(ramp.t(), None)), [Hint::KspaceAxes]);
    for (weights, axes) in [
        (ramp.view(), None),
        (gate.view(), None),
        (ramp.t(), Some(vec![1, 2])),
    ] {
        let kspace = open(weights, axes).unwrap().kspace(0).unwrap().unwrap();
        assert!(kspace.weights().unwrap().iter().eq(weights));
    }
}

#[test]
fn coordinates_that_count_from_the_edge_are_refused() {
    let centred = grid([24, 24], [-12.0; 2]);
    let samples = samples_at(&centred);
    let wrapped = centred.mapv(|k| k.rem_euclid(24.0));
    let firsts = [[0.0, 0.0], [1.0, 1.0], [-0.3, -0.3], [-12.0, 0.0]];
    for points in firsts
        .map(|first| grid([24, 24], first))
        .iter()
        .chain([&wrapped])
    {
        for shape in [None, Some(vec![24])] {
            let hints = Hints {
                shape,
                ..hints(points)
            };
            assert!(refusal(samples.clone(), &hints).contains("centre of k-space is at zero"));
        }
    }
    let per_pixel = |cycles: &Array3<f64>| Hints {
        units: Some(TrajectoryUnit::CyclesPerPixel),
        shape: Some(vec![24]),
        ..hints(&(cycles / 24.0))
    };
    assert_read(&samples, &per_pixel(&wrapped), &samples);
    assert!(refusal(samples, &per_pixel(&(centred + 12.0))).contains("runs from 0 to 0.9583"));
}

#[test]
fn one_side_of_kspace_is_not_taken_for_indices() {
    let half = grid([24, 13], [-12.0, 0.0]);
    let samples = samples_at(&half);
    assert_read(&samples, &hints(&half), &samples);

    // Tags move the energy to the middle of that side, so it takes the hint.
    let tagged = samples_at(&grid([24, 13], [-12.0, -6.0]));
    assert_eq!(
        advice(Scan::open(tagged.clone(), &hints(&half))),
        [Hint::Shape]
    );
    let shape = Some(vec![24]);
    assert_read(
        &tagged,
        &Hints {
            shape,
            ..hints(&half)
        },
        &tagged,
    );
}

#[test]
fn real_samples_with_an_axis_of_two_are_complex() {
    let samples = radial_samples(3).into_dyn();
    let [re, im] = [samples.mapv(|z| z.re), samples.mapv(|z| z.im)];
    for axis in 0..4 {
        let pairs = stack(Axis(axis), &[re.view(), im.view()]).unwrap();
        let scan = Scan::open(pairs, &radial_hints()).unwrap();
        assert!(
            scan.kspace(0)
                .unwrap()
                .unwrap()
                .samples()
                .iter()
                .eq(&samples)
        );
    }
    let coils = |axis| Hints {
        coil_axis: Some(axis),
        ..radial_hints()
    };
    let of_two = stack![Axis(3), re, im].slice_move(s![..2, .., .., ..]);
    let as_coils = concatenate![Axis(0), re, im];
    for doubt in [of_two.clone().into_dyn(), as_coils] {
        assert_eq!(advice(Scan::open(doubt, &radial_hints())), [Hint::CoilAxis]);
    }
    let scan = Scan::open(of_two, &coils(0)).unwrap();
    assert_eq!((scan.coil_count(), scan.image_count()), (2, 1));

    let polar = stack![
        Axis(3),
        samples.mapv(|z| z.norm()),
        samples.mapv(|z| z.arg())
    ];
    assert!(refusal(polar, &radial_hints()).contains("magnitudes and phases"));
}

#[test]
fn the_one_call_refuses_what_the_energy_contradicts() {
    let run = |points: &ArrayD<f64>, units: Units, samples: &ArrayD<Complex32>| {
        let k = Trajectory::new(points, units).unwrap();
        let mut job = Reconstruction::new(&[24, 24], &k).method(Method::Gridding);
        job.run(samples, &Device::cpu())
            .map(drop)
            .map_err(|error| error.to_string())
    };
    let (points, cycles) = (radial().into_dyn(), || Units::CyclesPerFov);
    let samples = samples_at(&points);
    run(&points, cycles(), &samples).unwrap();
    let turned = transposed(&samples);
    for stored in [&turned, &flat(&turned)] {
        assert!(
            run(&points, cycles(), stored)
                .unwrap_err()
                .contains("transpose")
        );
    }
    let flat_points = points.to_shape(vec![N * N, 2]).unwrap().into_owned();
    run(&flat_points, cycles(), &flat(&turned)).unwrap();

    let from_zero = &points / 24.0 + 0.5;
    let error = run(&from_zero, Units::CyclesPerPixel, &samples).unwrap_err();
    assert!(error.contains("centre of k-space"), "{error}");
}
