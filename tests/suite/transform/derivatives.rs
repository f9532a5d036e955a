//! Derivatives with respect to the trajectory, against central differences of the direct sum.

use std::f64::consts::TAU;

use approx::assert_abs_diff_eq;
use larmor::ndarray::{Array1, Array2, ArrayD, Axis, s};
use larmor::num_complex::Complex64;
use larmor::{Complex, Device, DeviceArray, DifferentiableNufft, Error, Nufft, Real};
use larmor::{Result, Trajectory, Units, direct};

use super::measure::*;
use crate::support::{devices, devices_for, random_points, real, widen};

/// A step in radians per pixel. With it, differences of fourth order err by about 1e-11.
const STEP: f64 = 3e-4;

/// Points in some units, with the radians per pixel in one unit of each axis.
struct Points {
    values: Array2<f64>,
    units: Units,
    radians: Array1<f64>,
}

fn in_every_unit(shape: &[usize], samples: usize, seed: u64) -> [Points; 4] {
    let field_of_view = [0.2, 0.35, 0.1][..shape.len()].to_vec();
    let per_fov = Array1::from_iter(shape.iter().map(|&length| TAU / length as f64));
    let per_metre = &per_fov * Array1::from(field_of_view.clone());
    [
        (Units::RadiansPerPixel, Array1::ones(shape.len())),
        (Units::CyclesPerPixel, Array1::from_elem(shape.len(), TAU)),
        (Units::CyclesPerFov, per_fov),
        (Units::CyclesPerMetre { field_of_view }, per_metre),
    ]
    .map(|(units, radians)| Points {
        values: random_points(samples, shape.len(), seed) / &radians,
        units,
        radians,
    })
}

impl Points {
    fn trajectory(&self) -> Trajectory {
        Trajectory::new(&self.values, self.units.clone()).unwrap()
    }

    /// The derivative of `of` along `displacement`, which is about a radian per pixel.
    fn difference(
        &self,
        displacement: &Array2<f64>,
        of: impl Fn(&Trajectory) -> Result<ArrayD<Complex64>>,
    ) -> ArrayD<Complex64> {
        let at = |steps: f64| {
            let moved = &self.values + displacement * (steps * STEP);
            of(&Trajectory::new(&moved, self.units.clone()).unwrap()).unwrap()
        };
        ((at(1.0) - at(-1.0)) * Complex64::from(8.0) - (at(2.0) - at(-2.0)))
            / Complex64::from(12.0 * STEP)
    }
}

/// The change in a real loss, as PyTorch defines the gradient with respect to complex numbers.
fn loss_change<T: Real>(gradient: &ArrayD<Complex<T>>, change: &ArrayD<Complex64>) -> ArrayD<f64> {
    (widen(gradient).mapv(|value| value.conj()) * change).mapv(|value| value.re)
}

fn check<T: Real>(plan: &DifferentiableNufft<T>, points: &Points, tolerance: f64) -> Result<()> {
    let (nufft, device, shape) = (plan.nufft(), plan.nufft().device(), plan.nufft().shape());
    let [x, y] = inputs(nufft, 4);
    let (on_x, on_y) = (
        DeviceArray::from_host(device, &x)?,
        DeviceArray::from_host(device, &y)?,
    );
    let forward = |k: &Trajectory| direct::forward(shape, k, &x);
    // A ramp weighs the edge of the image, as structured input does.
    let assert_close = |what: &str, distance: f64| {
        let units = &points.units;
        assert!(
            distance <= STRUCTURED * tolerance,
            "{what} errs by {distance:.1e} in {units:?}: {nufft:?}"
        );
    };

    let displacement =
        (random_points(nufft.sample_count(), shape.len(), 9) / 3.0) / &points.radians;
    let on_displacement = DeviceArray::from_host(device, &displacement.mapv(real::<T>))?;
    let (mut images, mut samples) = (on_x.try_clone()?, on_y.try_clone()?);
    plan.forward_derivative(&on_x, &on_displacement, &mut samples)?;
    let expected = points.difference(&displacement, forward);
    assert_close(
        "forward's derivative",
        distance(&samples.to_host()?, &expected),
    );
    plan.adjoint_derivative(&on_y, &on_displacement, &mut images)?;
    let expected = points.difference(&displacement, |k| direct::adjoint(shape, k, &y));
    assert_close(
        "adjoint's derivative",
        distance(&images.to_host()?, &expected),
    );

    let (mut of_forward, mut of_adjoint) = (on_displacement.try_clone()?, on_displacement);
    plan.forward_gradient(&on_x, &on_y, &mut of_forward)?;
    plan.adjoint_gradient(&on_y, &on_x, &mut of_adjoint)?;
    let in_radians = |gradient: &DeviceArray<T>| {
        (gradient.to_host())
            .map(|values| (values.mapv(Into::<f64>::into) / &points.radians).mapv(Complex::from))
    };
    let (mut for_forward, mut for_adjoint) = (points.values.clone(), points.values.clone());
    for axis in 0..shape.len() {
        let mut along = Array2::zeros(points.values.dim());
        along.column_mut(axis).fill(1.0 / points.radians[axis]);
        // Each sample depends on its own point alone, so all can move at once.
        let change = loss_change(&y, &points.difference(&along, forward));
        for_forward
            .column_mut(axis)
            .assign(&change.sum_axis(Axis(0)));
        // The adjoint is a sum of one term for each sample.
        for sample in 0..nufft.sample_count() {
            let one = s![sample..=sample, ..];
            let alone = Points {
                values: points.values.slice(one).to_owned(),
                units: points.units.clone(),
                radians: points.radians.clone(),
            };
            let term =
                |k: &Trajectory| direct::adjoint(shape, k, &y.slice(s![.., sample..=sample]));
            let change = alone.difference(&along.slice(one).to_owned(), term);
            for_adjoint[[sample, axis]] = loss_change(&x, &change).sum();
        }
    }
    assert_close(
        "forward's gradient",
        distance(&in_radians(&of_forward)?, &for_forward.mapv(Complex::from)),
    );
    assert_close(
        "adjoint's gradient",
        distance(&in_radians(&of_adjoint)?, &for_adjoint.mapv(Complex::from)),
    );
    Ok(())
}

#[test]
fn derivatives_follow_points_that_move_on_the_device() -> Result<()> {
    for device in devices() {
        let mut plan = DifferentiableNufft::new(plan(device, &SHAPE, &scattered(SAMPLES, 2), 3))?;
        let [.., points] = in_every_unit(&SHAPE, 33, 1);
        plan.set_device_points(
            &DeviceArray::from_host(device, &points.values.mapv(|k| k as f32))?,
            &points.units,
        )?;
        // Refused points change neither the units nor the number of samples.
        let refused = DeviceArray::from_host(device, &Array2::from_elem((5, 2), f32::NAN))?;
        assert!(
            plan.set_device_points(&refused, &Units::CyclesPerPixel)
                .is_err()
        );
        check(&plan, &points, TOLERANCE)?;
    }
    Ok(())
}

#[test]
fn a_sweep_of_shapes_and_units_matches_finite_differences() -> Result<()> {
    let shapes: [&[usize]; 6] = [&[5, 4, 3], &[16], &[15], &[7, 10], &[1, 9], &[4, 6, 7]];
    for device in devices_for::<f64>() {
        for (shape, batch) in shapes[..if is_emulated(device) { 1 } else { 6 }]
            .iter()
            .zip([2, 1, 3].into_iter().cycle())
        {
            for (index, points) in in_every_unit(shape, 40, 2).iter().enumerate() {
                let k = points.trajectory();
                let nufft = Nufft::<f64>::builder(shape, &k)
                    .batch(batch)
                    .build(device)?;
                let mut plan = DifferentiableNufft::new(nufft)?;
                check(&plan, points, 1e-9)?;
                let next = &in_every_unit(shape, 20 + 10 * index, 3)[(index + 1) % 4];
                plan.set_points(&next.trajectory())?;
                check(&plan, next, 1e-9)?;
            }
        }
    }
    Ok(())
}

#[test]
fn a_large_batch_of_samples_has_the_gradient_of_its_directional_derivative() -> Result<()> {
    for device in devices().iter().filter(|device| !is_emulated(device)) {
        let plan = DifferentiableNufft::new(plan(device, &SHAPE, &scattered(70_001, 2), 3))?;
        let [x, y] =
            inputs(plan.nufft(), 1).map(|values| DeviceArray::from_host(device, &values).unwrap());
        let (mut gradient, mut change) =
            (DeviceArray::zeros(device, &[70_001, 2])?, y.zeros_like()?);
        plan.forward_gradient(&x, &y, &mut gradient)?;
        plan.forward_derivative(&x, &gradient, &mut change)?;
        let ratio = y.dot(&change)?.re / gradient.dot(&gradient)?;
        assert_abs_diff_eq!(ratio, 1.0, epsilon = 1e-5);
    }
    Ok(())
}

#[test]
fn an_untransformed_axis_has_no_gradient_and_does_not_move() -> Result<()> {
    let (cpu, planar) = (Device::cpu(), random_points(30, 1, 1));
    let mut points = Array2::ones((30, 2));
    points.slice_mut(s![.., 1..]).assign(&planar);
    let sliced = Nufft::<f64>::builder(&[3, 8], &radians(&points))
        .untransformed(&[0])
        .build(&cpu)?;
    let alone = Nufft::builder(&[8], &radians(&planar)).build(&cpu)?;
    let [x, y] = inputs(&sliced, 1).map(|values| values.index_axis_move(Axis(0), 0));
    let run = |nufft: Nufft<f64>, x: ArrayD<Complex64>| -> Result<_> {
        let (x, mut y) = (
            DeviceArray::from_host(&cpu, &x)?,
            DeviceArray::from_host(&cpu, &y)?,
        );
        let ones = DeviceArray::from_host(&cpu, &Array2::ones((30, nufft.shape().len())))?;
        let (plan, mut gradient) = (DifferentiableNufft::new(nufft)?, ones.try_clone()?);
        plan.forward_gradient(&x, &y, &mut gradient)?;
        plan.forward_derivative(&x, &ones, &mut y)?;
        Ok((gradient.to_host()?.mapv(Complex64::from), y.to_host()?))
    };
    let (expected, actual) = (
        run(alone, x.index_axis(Axis(0), 1).to_owned())?,
        run(sliced, x)?,
    );
    assert!(
        actual
            .0
            .slice(s![.., 0])
            .iter()
            .all(|&value| value == Complex::ZERO)
    );
    assert!(distance(&actual.0.slice(s![.., 1..]), &expected.0) < 1e-8);
    assert!(distance(&actual.1, &expected.1) < 1e-8);
    Ok(())
}

#[test]
fn mismatched_arrays_are_refused_by_name() -> Result<()> {
    let cpu = Device::cpu();
    let mut plan = DifferentiableNufft::new(plan(&cpu, &SHAPE, &scattered(7, 2), 3))?;
    let complex = |shape: &[usize]| DeviceArray::zeros(&cpu, shape).unwrap();
    let reals = |shape: &[usize]| DeviceArray::zeros(&cpu, shape).unwrap();
    let (mut x, mut y, mut points) = (complex(&[3, 12, 10]), complex(&[3, 7]), reals(&[7, 2]));
    for (refused, culprit) in [
        (
            plan.forward_gradient(&complex(&SHAPE), &y, &mut points),
            "images",
        ),
        (
            plan.forward_gradient(&x, &complex(&[3, 8]), &mut points),
            "samples_gradient",
        ),
        (
            plan.forward_gradient(&x, &y, &mut reals(&[2, 7])),
            "gradient",
        ),
        (
            plan.adjoint_gradient(&y, &y, &mut points),
            "images_gradient",
        ),
        (
            plan.forward_derivative(&x, &reals(&[7, 3]), &mut y),
            "displacement",
        ),
        (
            plan.adjoint_derivative(&complex(&[7]), &points, &mut x),
            "samples",
        ),
        (plan.set_points(&scattered(9, 3)), "trajectory"),
    ] {
        assert!(
            matches!(refused, Err(Error::ShapeMismatch { argument, .. }) if argument == culprit),
            "{refused:?}"
        );
    }
    for other in devices().iter().filter(|device| **device != cpu) {
        let refused = plan.forward_gradient(&x, &y, &mut DeviceArray::zeros(other, &[7, 2])?);
        assert!(matches!(
            refused,
            Err(Error::DeviceMismatch {
                argument: "gradient",
                ..
            })
        ));
    }
    plan.set_points(&scattered(0, 2))?;
    x.fill(Complex::ONE)?;
    plan.forward_gradient(&x, &complex(&[3, 0]), &mut reals(&[0, 2]))?;
    plan.adjoint_derivative(&complex(&[3, 0]), &reals(&[0, 2]), &mut x)?;
    assert_eq!(x.norm()?, 0.0);
    Ok(())
}
