//! Numbers whose squares leave the range of their type, and numbers that are not finite.

use super::*;

test_every_type!(reals: results_scale_with_the_input, infinity_and_nan_are_kept);
test_every_type!(reals: real_numbers_get_a_positive_imaginary_zero);

#[track_caller]
fn assert_relative<E: Number>(actual: E, unit: f64, re: f64, im: f64) {
    let expected = Complex64::new(re, im);
    let error = (actual.widened().unscale(unit) - expected).norm();
    assert!(
        error <= tolerance::<E>() * expected.norm(),
        "{actual:?} is not {unit:e} × {expected}"
    );
}

fn results_scale_with_the_input<T: Real + Number>(device: &Device) -> Result<()> {
    let top = T::max_value().into().log2().round() as i32;
    // Both ends of the range, and steps between them.
    for exponent in (6 - top..top - 4)
        .step_by(top as usize / 16)
        .chain([top - 4])
    {
        let unit = 2f64.powi(exponent);
        let number = |re: f64, im: f64| complex::<T>(re * unit, im * unit);
        let (z, mut length) = (
            vector(device, &[number(3.0, 4.0)])?,
            stale::<T>(device, &[1])?,
        );
        length.assign_magnitude(&z)?;
        assert_relative(values(&length)[0], unit, 5.0, 0.0);
        length.assign_hypot(&z, &vector(device, &[number(0.0, -12.0)])?)?;
        assert_relative(values(&length)[0], unit, 13.0, 0.0);

        let mut pair = vector(device, &[number(3.0, 4.0), number(0.0, -12.0)])?;
        assert_relative(pair.norm()?, unit, 13.0, 0.0);
        pair.shrink_jointly(real(6.5 * unit))?;
        assert_relative(values(&pair)[0], unit, 1.5, 2.0);

        let mut y = vector(device, &[number(-3.0, 4.0)])?;
        y.sqrt()?;
        assert_relative(values(&y)[0], unit.sqrt(), 1.0, 2.0);
        y.fill(number(-5.0, 10.0))?;
        y.divide_axes(&[&z])?;
        assert_relative(values(&y)[0], 1.0, 1.0, 2.0);
    }

    // The magnitude of this number overflows, but not its root.
    let mut y = vector(device, &[Complex::new(T::max_value(), T::max_value())])?;
    y.sqrt()?;
    let root = Complex64::new(1.0, 1.0).sqrt();
    assert_relative(
        values(&y)[0],
        T::max_value().into().sqrt(),
        root.re,
        root.im,
    );
    Ok(())
}

fn infinity_and_nan_are_kept<T: Real + Number>(device: &Device) -> Result<()> {
    let special = [complex::<T>(f64::INFINITY, 1.0), complex(f64::NAN, 1.0)];
    let mut lengths = stale::<T>(device, &[2])?;
    lengths.assign_magnitude(&vector(device, &special)?)?;
    assert!(values(&lengths)[0].is_infinite() && values(&lengths)[1].is_nan());
    assert!(vector(device, &special[1..])?.norm()?.is_nan());
    assert!(!vector(device, &special[..1])?.norm()?.is_finite());

    let operations: [fn(&mut DeviceArray<_>) -> _; 3] = [
        |y| y.sqrt(),
        |y| y.shrink_components(T::one()),
        |y| y.shrink_magnitudes(T::one()),
    ];
    for operation in operations {
        let mut y = vector(device, &special)?;
        operation(&mut y)?;
        assert!(values(&y)[0].re.is_infinite() && values(&y)[1].re.is_nan());
    }
    Ok(())
}

fn real_numbers_get_a_positive_imaginary_zero<T: Real + Number>(device: &Device) -> Result<()> {
    let given = [real::<T>(-4.0), T::infinity()];
    let copy = DeviceArray::<Complex<T>>::from_real(&vector(device, &given)?)?;
    assert_eq!(values(&copy), given.map(Complex::from));
    assert!(values(&copy).iter().all(|z| z.im.is_sign_positive()));
    Ok(())
}
