//! Values that can be checked by hand.

use super::*;

test_every_type!(reals: complex_products, shrinking_by_one, square_roots, merging_unit_coils);
test_every_type!(sums_that_cancel);

#[track_caller]
fn assert_is<T: Real>(actual: &DeviceArray<Complex<T>>, re: f64, im: f64) {
    assert_matches(
        actual,
        &ArrayD::from_elem(actual.shape(), Complex64::new(re, im)),
    );
}

fn complex_products<T: Real>(device: &Device) -> Result<()> {
    let first = vector(device, &[complex::<T>(1.0, 2.0)])?;
    let mut y = vector(device, &[complex::<T>(1.0, 2.0)])?;
    y.scale(Complex::i())?;
    assert_is(&y, -2.0, 1.0);
    y.fill(complex(3.0, 4.0))?;
    y.multiply(&first)?;
    assert_is(&y, -5.0, 10.0);
    y.fill(complex(3.0, 4.0))?;
    assert_eq!(first.dot(&y)?, complex(11.0, -2.0));
    y.multiply_conj(&first)?;
    assert_is(&y, 11.0, -2.0);
    Ok(())
}

fn shrinking_by_one<T: Real>(device: &Device) -> Result<()> {
    let mut y = vector(device, &[complex::<T>(-3.0, -3.0)])?;
    y.shrink_components(T::one())?;
    assert_is(&y, -2.0, -2.0);
    y.fill(complex(3.0, 4.0))?;
    y.shrink_magnitudes(T::one())?;
    assert_is(&y, 2.4, 3.2);
    Ok(())
}

fn square_roots<T: Real>(device: &Device) -> Result<()> {
    for ((re, im), (root_re, root_im)) in [
        ((3.0, 4.0), (2.0, 1.0)),
        ((-4.0, 0.0), (0.0, 2.0)),
        ((-4.0, -0.0), (0.0, -2.0)),
        ((0.0, 0.0), (0.0, 0.0)),
    ] {
        let mut y = vector(device, &[complex::<T>(re, im)])?;
        y.sqrt()?;
        assert_is(&y, root_re, root_im);
    }
    let mut negative = vector(device, &[real::<T>(-4.0)])?;
    negative.sqrt()?;
    assert!(values(&negative)[0].is_nan());
    Ok(())
}

fn merging_unit_coils<T: Real>(device: &Device) -> Result<()> {
    for coils in [33, 64] {
        let mut ones = stale::<Complex<T>>(device, &[coils, 5])?;
        ones.fill(complex(1.0, 0.0))?;
        let mut image = stale(device, &[5])?;
        image.assign_merged(&ones, &ones)?;
        assert_is(&image, coils as f64, 0.0);
        image.assign_batch_mean(&ones)?;
        assert_is(&image, 1.0, 0.0);
    }
    Ok(())
}

/// A plain sum of these terms is 0, even in `f64`.
fn sums_that_cancel<E: Number>(device: &Device) -> Result<()> {
    let terms = [1e20, 1.0, -1e20].map(|term| E::narrowed(Complex64::new(term, -term)));
    let (x, ones) = (vector(device, &terms)?, vector(device, &[E::one(); 3])?);
    assert_eq!(ones.dot(&x)?, terms[1]);
    let mut sums = [(); 3].map(|()| stale(device, &[]).unwrap());
    sums[0].assign_batch_sum(&x)?;
    sums[1].assign_merged(&ones, &x)?;
    sums[2].assign_scattered(&Indices::new(device, &[], &[0; 3])?, &x)?;
    assert_eq!(sums.each_ref().map(values), [[terms[1]]; 3]);
    Ok(())
}
