//! The interpolation matrix with the caller's weights, against its dense form.

use larmor::ndarray::{Array2, ArrayD, ArrayView2, Dimension, indices, s};
use larmor::num_complex::Complex64;
use larmor::{Complex, DeviceArray, Error, Pell, PellBuilder, Real};

use super::measure::{dense_products, distance};
use crate::support::{devices, devices_for, random};

#[derive(Clone)]
struct Matrix<T> {
    shape: Vec<usize>,
    starts: Array2<usize>,
    weights: Vec<Array2<Complex<T>>>,
}

impl<T: Real> Matrix<T> {
    /// The first row starts in the last cell, so it wraps around every axis.
    fn random(shape: &[usize], widths: &[usize], samples: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let start = |(sample, axis): (usize, usize)| match sample {
            0 => shape[axis] - 1,
            _ => rng.usize(..shape[axis]),
        };
        // Column-major, as the builder takes any strides.
        let weights = |(seed, &width)| {
            random(&[width, samples], seed)
                .reversed_axes()
                .into_dimensionality()
                .unwrap()
        };
        Self {
            shape: shape.to_vec(),
            starts: Array2::from_shape_fn((samples, shape.len()), start),
            weights: (10..).zip(widths).map(weights).collect(),
        }
    }

    fn builder(&self) -> PellBuilder<'_, T> {
        let weights: Vec<ArrayView2<'_, _>> = self.weights.iter().map(|axis| axis.view()).collect();
        Pell::builder(&self.shape, &self.starts, &weights)
    }

    fn dense(&self) -> Array2<Complex64> {
        let widths = Vec::from_iter(self.weights.iter().map(|axis| axis.ncols()));
        let mut dense = Array2::zeros((self.starts.nrows(), self.shape.iter().product()));
        for (sample, mut row) in dense.rows_mut().into_iter().enumerate() {
            for taps in indices(&widths[..]) {
                let (mut cell, mut entry) = (0, Complex64::ONE);
                for (axis, (&tap, length)) in taps.slice().iter().zip(&self.shape).enumerate() {
                    let weight = self.weights[axis][[sample, tap]];
                    cell = cell * length + (self.starts[[sample, axis]] + tap) % length;
                    entry *= Complex64::new(weight.re.into(), weight.im.into());
                }
                row[cell] += entry;
            }
        }
        dense
    }
}

fn check<T: Real>(
    shape: &[usize],
    widths: &[usize],
    samples: usize,
    batch: usize,
    reproducible: bool,
) {
    let matrix = Matrix::<T>::random(shape, widths, samples);
    let input = [
        random::<T>(&[&[batch], shape].concat(), 2),
        random(&[batch, samples], 3),
    ];
    let expected = dense_products(&matrix.dense(), &input);
    for device in devices_for::<T>() {
        let pell = matrix
            .builder()
            .batch(batch)
            .reproducible(reproducible)
            .build(device)
            .unwrap();
        assert_eq!(
            (pell.device(), pell.shape(), pell.widths()),
            (device, shape, widths)
        );
        assert_eq!((pell.batch(), pell.sample_count()), (batch, samples));

        // The outputs start as copies of the inputs, so they have to be overwritten.
        let upload = || {
            input
                .each_ref()
                .map(|host| DeviceArray::from_host(device, host).unwrap())
        };
        let ([grid, values], [mut spread, mut interpolated]) = (upload(), upload());
        pell.spmv_into(&grid, &mut interpolated).unwrap();
        pell.spmvh_into(&values, &mut spread).unwrap();
        let products = [
            pell.spmv(&input[0]),
            pell.spmvh(&input[1]),
            interpolated.to_host(),
            spread.to_host(),
        ];
        for (index, actual) in products.into_iter().enumerate() {
            let error = distance(&actual.unwrap(), &expected[index % 2]);
            assert!(
                error < 16.0 * T::epsilon().into(),
                "product {index} errs by {error:.2e}: {pell:?}"
            );
        }
    }
}

#[test]
fn one_axis() {
    check::<f32>(&[37], &[5], 100, 1, false);
}

#[test]
fn two_axes_of_unequal_widths() {
    check::<f32>(&[11, 14], &[2, 7], 150, 3, true);
}

#[test]
fn three_axes_of_unequal_widths() {
    check::<f64>(&[7, 9, 5], &[4, 1, 3], 100, 2, false);
}

#[test]
fn rows_that_wrap_around_more_than_once() {
    check::<f32>(&[3, 1], &[16, 2], 40, 1, false);
}

#[test]
fn sweep_of_wide_rows_and_many_coils() {
    check::<f32>(&[17, 20, 18], &[16, 16, 16], 60, 1, true);
    check::<f64>(&[70, 45], &[16, 9], 500, 35, false);
    check::<f32>(&[5000], &[1], 300, 8, true);
}

#[test]
fn a_matrix_without_rows_spreads_zeros() {
    for device in devices() {
        let pell = Matrix::<f32>::random(&[37], &[5], 0)
            .builder()
            .build(device)
            .unwrap();
        assert_eq!(pell.spmv(&random(&[37], 1)).unwrap().shape(), [0]);
        assert_eq!(
            pell.spmvh(&random(&[0], 1)).unwrap(),
            ArrayD::zeros(&[37][..])
        );
    }
}

#[test]
fn a_malformed_matrix_is_refused() {
    let good = Matrix::<f32>::random(&[11, 14], &[2, 7], 20);
    for device in devices() {
        let refusal = |damage: &dyn Fn(&mut Matrix<f32>)| {
            let mut matrix = good.clone();
            damage(&mut matrix);
            matrix.builder().build(device).unwrap_err()
        };
        let named = |damage: &dyn Fn(&mut Matrix<f32>)| match refusal(damage) {
            Error::InvalidArgument { argument, .. } | Error::ShapeMismatch { argument, .. } => {
                argument
            }
            other => panic!("{other:?}"),
        };
        for shape in [&[][..], &[11, 0], &[11, 14, 2, 2]] {
            assert_eq!(named(&|matrix| matrix.shape = shape.to_vec()), "shape");
        }
        assert_eq!(
            named(&|matrix| matrix.starts.slice_collapse(s![.., ..1])),
            "starts"
        );
        assert_eq!(named(&|matrix| matrix.weights.truncate(1)), "weights");
        for size in [(19, 7), (20, 0), (20, 17)] {
            assert_eq!(
                named(&|matrix| matrix.weights[1] = Array2::zeros(size)),
                "weights"
            );
        }
        assert_eq!(
            named(&|matrix| matrix.weights[0][[3, 1]].im = f32::NAN),
            "weights"
        );
        for start in [14, 1 << 32, usize::MAX] {
            let error = refusal(&|matrix| matrix.starts[[5, 1]] = start);
            assert!(matches!(
                error,
                Error::InvalidCoordinate {
                    sample: 5,
                    axis: 1,
                    ..
                }
            ));
        }
        assert!(matches!(
            refusal(&|matrix| matrix.shape = vec![1 << 16; 2]),
            Error::TooLarge { .. }
        ));
        let no_coils = good.builder().batch(0).build(device);
        assert!(matches!(
            no_coils,
            Err(Error::InvalidArgument {
                argument: "batch",
                ..
            })
        ));
    }
}

#[test]
fn arrays_of_the_wrong_shape_are_refused() {
    for device in devices() {
        let pell = Matrix::<f32>::random(&[37], &[5], 100)
            .builder()
            .build(device)
            .unwrap();
        let wrong = random(&[2, 37], 1);
        assert!(matches!(
            pell.spmv(&wrong),
            Err(Error::ShapeMismatch {
                argument: "grid",
                ..
            })
        ));
        assert!(matches!(
            pell.spmvh(&wrong),
            Err(Error::ShapeMismatch {
                argument: "samples",
                ..
            })
        ));
    }
}

#[test]
fn reproducible_sums_stay_accurate_where_large_weights_meet_small_values() {
    let mut matrix = Matrix::<f32>::random(&[4], &[1], 40);
    let mut input = [random::<f32>(&[1, 4], 2), random(&[1, 40], 3)];
    for (sample, scale) in [(3, 1e20), (8, 1e-20)] {
        matrix.weights[0][[sample, 0]] *= scale;
        input[1][[0, sample]] /= scale;
    }
    let [_, expected] = dense_products(&matrix.dense(), &input);
    for device in devices() {
        let pell = matrix.builder().reproducible(true).build(device).unwrap();
        let error = distance(&pell.spmvh(&input[1]).unwrap(), &expected);
        assert!(error < 1e-6, "{device}: {error:e}");
    }
}
