//! Encodings of Cartesian samples, which take plain FFTs, against the direct sum.

use larmor::linalg::Operator;
use larmor::mri::{Density, Encoding, Frames, OffResonance};
use larmor::ndarray::{Array1, Array2, ArrayD, Axis, Dimension, indices};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, DeviceArray, Real, Result, Trajectory, Units};

use crate::exact;
use crate::reconstruction::distance;
use crate::support::{devices, devices_for, random, real, widen};
use crate::transform::measure::is_emulated;

/// The cells that are `kept`, by their indices.
fn pattern(shape: &[usize], kept: impl Fn(&[usize]) -> bool) -> Array2<f64> {
    let mut points = Array2::zeros((0, shape.len()));
    for cell in indices(shape).into_iter().filter(|cell| kept(cell.slice())) {
        let cycles = cell
            .slice()
            .iter()
            .zip(shape)
            .map(|(&at, length)| at as f64 - (length / 2) as f64);
        points.push_row(Array1::from_iter(cycles).view()).unwrap();
    }
    points
}

/// Two in three of the lines along the last axis.
fn lines(shape: &[usize]) -> Array2<f64> {
    pattern(shape, |cell| {
        (cell[0] + cell.iter().rev().skip(1).sum::<usize>() / 2) % 3 != 1
    })
}

fn applied<T: Real>(
    operator: &dyn Operator<Element = Complex<T>>,
    x: &ArrayD<Complex<T>>,
) -> Result<ArrayD<Complex64>> {
    let mut y = DeviceArray::zeros(operator.device(), &operator.output_shape())?;
    operator.forward_into(&DeviceArray::from_host(operator.device(), x)?, &mut y)?;
    Ok(widen(&y.to_host()?))
}

/// No gridding comes this near at the default tolerance.
fn rounding<T: Real>() -> f64 {
    20.0 * T::epsilon().into()
}

fn check<T: Real>(
    device: &Device,
    (shape, coils): (&[usize], usize),
    points: &Array2<f64>,
    weight: impl Fn(usize) -> f64,
) -> Result<()> {
    let k = Trajectory::new(points, Units::CyclesPerFov)?;
    let (x, maps) = (
        random::<T>(shape, 1),
        random::<T>(&[&[coils], shape].concat(), 2),
    );
    let weights = Array1::from_shape_fn(k.len(), weight);
    let samples = exact::forward(shape, &k, &(widen(&maps) * widen(&x)))?;
    let coil_images = exact::adjoint(shape, &k, &(&samples * &weights.mapv(Complex64::from)))?;
    let expected = (coil_images * widen(&maps).mapv(|map| map.conj())).sum_axis(Axis(0));

    let encoding = Encoding::builder(shape, &k).device_maps(DeviceArray::from_host(device, &maps)?);
    let (encoding, weights) = (
        encoding.build(device)?,
        DeviceArray::from_host(device, &weights.mapv(real::<T>))?,
    );
    let normals = [
        encoding.normal(Some(&weights))?,
        encoding.round_trip(Some(&weights))?,
    ];
    let mut errors = vec![distance(&applied(&encoding, &x)?, &samples)];
    for normal in normals {
        errors.push(distance(&applied(&*normal, &x)?, &expected));
    }
    assert!(
        errors.iter().all(|&error| error < rounding::<T>()),
        "{errors:?} for {shape:?} on {device}"
    );
    Ok(())
}

#[test]
fn whole_lines_match_the_direct_sum() -> Result<()> {
    let check = |device| {
        check::<f32>(device, (&[10, 11], 3), &lines(&[10, 11]), |at| {
            (1 + at / 11) as f64
        })
    };
    devices().iter().try_for_each(check)
}

#[test]
fn a_sweep_of_cartesian_patterns_matches_the_direct_sum() -> Result<()> {
    for device in devices() {
        // Lengths with a prime factor above 7 keep their doubled grid.
        let small: [(&[usize], usize); 3] = [(&[13, 40], 2), (&[6, 11, 18], 3), (&[45], 2)];
        let others: [(&[usize], usize); 5] = [
            (&[96, 80], 9),
            (&[2, 3], 1),
            (&[9, 1, 20], 2),
            (&[11, 12, 5], 5),
            (&[21, 37], 16),
        ];
        let is_quick = *device == Device::cpu() || device.info().is_gpu;
        for (shape, coils) in small
            .into_iter()
            .chain(others.into_iter().filter(|_| is_quick))
        {
            check::<f32>(device, (shape, coils), &lines(shape), |_| 0.5)?;
            // A partial echo, whose first samples are measured again a whole period away.
            let mut partial = pattern(shape, |cell| cell[cell.len() - 1] > 0 && cell[0] != 1);
            let again = partial.select(Axis(0), &[0, 1]) + shape.iter().product::<usize>() as f64;
            partial.append(Axis(0), again.view()).unwrap();
            check::<f32>(device, (shape, coils), &partial, |at| 1.0 + (at % 7) as f64)?;
        }
    }
    devices_for::<f64>()
        .try_for_each(|device| check::<f64>(device, (&[12, 9], 2), &lines(&[12, 9]), |_| 1.0))
}

#[test]
fn a_sweep_of_cartesian_series_has_the_normal_operator_of_its_transforms() -> Result<()> {
    let (shape, coils) = ([15, 12], 5);
    let k = Trajectory::new(&pattern(&shape, |_| true), Units::CyclesPerFov)?;
    let by_lines = Frames::new(&Vec::from_iter((0..k.len()).map(|at| at / 12 % 3)))?;
    let by_samples = Frames::new(&Vec::from_iter((0..k.len()).map(|at| at % 7 % 3)))?;
    let basis = random::<f32>(&[3, 2], 4).into_dimensionality().unwrap();
    let field = OffResonance::new(
        &Array2::from_shape_fn(shape, |(row, _)| 3.0 * row as f64),
        &Array1::from_shape_fn(k.len(), |at| 1e-4 * (at % 12) as f64),
    )?;
    for device in devices().iter().filter(|device| !is_emulated(device)) {
        let with_maps = |axes: &[usize]| {
            let maps = DeviceArray::from_host(device, &random::<f32>(&[axes, &shape].concat(), 2))?;
            Result::Ok(Encoding::builder(&shape, &k).device_maps(maps))
        };
        for (builder, most) in [
            (with_maps(&[coils])?.frames(&by_lines), rounding::<f32>()),
            (with_maps(&[coils])?.frames(&by_samples), rounding::<f32>()),
            (with_maps(&[2, coils])?.frames(&by_lines), rounding::<f32>()),
            (with_maps(&[coils])?.frames(&by_lines).basis(&basis), 1e-4),
            (with_maps(&[coils])?.off_resonance(&field), 1e-4),
        ] {
            let encoding = builder.build(device)?;
            let x = random::<f32>(&encoding.input_shape(), 1);
            let [normal, round_trip] = [encoding.normal(None)?, encoding.round_trip(None)?];
            let error = distance(&applied(&*normal, &x)?, &applied(&*round_trip, &x)?);
            assert!(error < most, "{error:e} for {encoding:?}");
        }
    }
    Ok(())
}

#[test]
fn samples_beside_the_grid_are_not_moved_onto_it() -> Result<()> {
    let (shape, x) = ([16, 16], random::<f32>(&[16, 16], 1));
    let mut points = lines(&shape);
    points[[100, 1]] += 0.01;
    let k = Trajectory::new(&points, Units::CyclesPerFov)?;
    let encoding = Encoding::<f32>::builder(&shape, &k).build(&Device::cpu())?;
    let (found, exact) = (
        applied(&encoding, &x)?,
        exact::forward(&shape, &k, &widen(&x))?,
    );
    assert!((found[[0, 100]] - exact[100]).norm() < 1e-3 * exact[100].norm());
    Ok(())
}

#[test]
fn samples_in_one_cell_divide_its_weight() -> Result<()> {
    let points =
        larmor::ndarray::array![[0.0, 1.0], [-2.0, 0.0], [0.0, 1.0], [2.0, 0.0], [1.0, 1.0]];
    let k = Trajectory::new(&points, Units::CyclesPerFov)?;
    let weights = Density::new(&[4, 4], &k)
        .weights::<f32>(&Device::cpu())?
        .to_host()?;
    assert_eq!(
        (weights * 32.0).as_slice(),
        Some(&[1.0, 1.0, 1.0, 1.0, 2.0][..])
    );
    Ok(())
}
