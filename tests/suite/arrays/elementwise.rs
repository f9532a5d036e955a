//! Operations that treat every element alike, and the reductions.

use super::*;

test_every_type!(
    copies_and_sums,
    magnitudes_and_roots,
    shrinkage,
    dot_and_norm
);
test_every_type!(factors: scalings, products);

const A: Complex64 = Complex64::new(0.75, -1.25);
const B: Complex64 = Complex64::new(-0.5, 0.25);

fn copies_and_sums<E: Number>(device: &Device) -> Result<()> {
    let value = E::narrowed(A);
    for shape in SHAPES {
        let ((a, host_a), (b, host_b)) =
            (sample::<E>(device, shape, 1)?, sample(device, shape, 2)?);
        let mut y = stale(device, shape)?;
        y.assign(&a)?;
        assert_eq!(exact(&y), host_a);
        y.add(&b)?;
        assert_matches(&y, &(&host_a + &host_b));
        y.fill(value)?;
        assert_eq!(exact(&y), ArrayD::from_elem(shape, value.widened()));
        y.assign_sum(&a, &b)?;
        y.add_scalar(value)?;
        assert_matches(&y, &(host_a + host_b + value.widened()));
    }
    Ok(())
}

fn scalings<E: Number, F: Number + Factor<E>>(device: &Device) -> Result<()> {
    let (a, b) = (F::narrowed(A), F::narrowed(B));
    for shape in SHAPES {
        let (mut y, _) = sample::<E>(device, shape, 1)?;
        let (x, host_x) = sample(device, shape, 2)?;
        let expected = exact(&y) * a.widened();
        y.scale(a)?;
        assert_matches(&y, &expected);
        let expected = &host_x * b.widened() + exact(&y);
        y.axpy(b, &x)?;
        assert_matches(&y, &expected);
        let expected = host_x * a.widened() + exact(&y) * b.widened();
        y.axpby(a, &x, b)?;
        assert_matches(&y, &expected);
    }
    Ok(())
}

fn products<E: Number, F: Number + Factor<E>>(device: &Device) -> Result<()> {
    for shape in SHAPES {
        for left_out in 0..=shape.len() {
            let (a, host_a) = sample::<F>(device, &shape[left_out..], 1)?;
            let conjugate = host_a.mapv(|a| a.conj());
            let (mut y, host_y) = sample::<E>(device, shape, 2)?;
            y.multiply(&a)?;
            assert_matches(&y, &(host_y * &host_a));
            let expected = exact(&y) * &conjugate;
            y.multiply_conj(&a)?;
            assert_matches(&y, &expected);

            let (x, host_x) = sample(device, &shape[shape.len().min(1)..], 3)?;
            let spread = ArrayD::<Complex64>::zeros(shape) + host_x;
            y.assign_product(&a, &x)?;
            assert_matches(&y, &(&spread * &host_a));
            y.assign_product_conj(&a, &x)?;
            assert_matches(&y, &(spread * conjugate));
        }
    }
    Ok(())
}

fn magnitudes_and_roots<E: Number<Real: Number>>(device: &Device) -> Result<()> {
    for shape in SHAPES {
        let ((a, host_a), (b, host_b)) =
            (sample::<E>(device, shape, 1)?, sample(device, shape, 2)?);
        let mut y = stale::<E::Real>(device, shape)?;
        y.assign_magnitude(&a)?;
        assert_matches(&y, &host_a.mapv(|a| a.norm().into()));
        y.assign_hypot(&a, &b)?;
        let hypot = |i: IxDyn| host_a[&i].norm().hypot(host_b[&i].norm()).into();
        assert_matches(&y, &ArrayD::from_shape_fn(shape, hypot));

        // Squares reach every quadrant if complex, and are not negative if real.
        let squares = host_a.mapv(|a| E::narrowed(a * a));
        let mut roots = DeviceArray::from_host(device, &squares)?;
        roots.sqrt()?;
        assert_matches(&roots, &host_a.mapv(|a| a * a.re.signum()));
    }
    Ok(())
}

pub(super) fn shrunk_jointly(x: &Exact, threshold: f64) -> Exact {
    let lengths = x.mapv(|x| x.norm_sqr()).sum_axis(Axis(0)).sqrt();
    x * lengths.mapv(|length| Complex64::from((length - threshold).max(0.0) / length))
}

fn shrinkage<E: Number>(device: &Device) -> Result<()> {
    for (shape, threshold) in SHAPES.into_iter().flat_map(|s| [(s, 0.0), (s, 0.75)]) {
        let soft = |x: f64| x.signum() * (x.abs() - threshold).max(0.0);
        let (mut y, host) = sample::<E>(device, shape, 1)?;
        y.shrink_components(real(threshold))?;
        assert_matches(&y, &host.mapv(|y| Complex64::new(soft(y.re), soft(y.im))));

        let (mut y, host) = sample::<E>(device, shape, 2)?;
        y.shrink_magnitudes(real(threshold))?;
        assert_matches(&y, &host.mapv(|y| y / y.norm() * soft(y.norm())));

        let shape = [&[3], shape].concat();
        let (mut y, host) = sample::<E>(device, &shape, 3)?;
        y.shrink_jointly(real(threshold))?;
        assert_matches(&y, &shrunk_jointly(&host, threshold));
    }
    let mut zeros = DeviceArray::<E>::zeros(device, &[2, 2])?;
    zeros.shrink_jointly(real(0.0))?;
    assert_eq!(values(&zeros), [E::zero(); 4]);
    Ok(())
}

fn dot_and_norm<E: Number>(device: &Device) -> Result<()> {
    for shape in SHAPES {
        let ((a, host_a), (b, host_b)) =
            (sample::<E>(device, shape, 1)?, sample(device, shape, 2)?);
        let error = (a.dot(&b)?.widened() - inner_product(&host_a, &host_b)).norm();
        assert!(error <= tolerance::<E>() * norm(&host_a) * norm(&host_b));
        assert!((a.norm()?.into() - norm(&host_a)).abs() <= tolerance::<E>() * norm(&host_a));
    }
    Ok(())
}
