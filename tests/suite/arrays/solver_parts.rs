//! Quotients, clipping, small matrices and parts of arrays.

use larmor::ndarray::s;

use super::*;

test_every_type!(quotients, clipping, parts);
test_every_type!(factors: mixing);

fn quotients<E: Number<Real: Number>>(device: &Device) -> Result<()> {
    let (mut y, host) = sample::<E>(device, &[2, 3], 1)?;
    let divisors = vector(device, &[2.0, 0.0, -0.5].map(real::<E::Real>))?;
    y.divide_or_zero(&divisors)?;
    assert_matches(&y, &(host * arr1(&[0.5, 0.0, -2.0]).mapv(Complex64::from)));
    assert_eq!(
        exact(&DeviceArray::<E>::from_real(&divisors)?),
        exact(&divisors)
    );
    Ok(())
}

fn clipping<E: Number>(device: &Device) -> Result<()> {
    let (x, host) = sample::<E>(device, &[3, 7, 13], 1)?;
    let mut y = x.try_clone()?;
    y.clip_magnitudes(real(0.5))?;
    assert_matches(&y, &host.mapv(|x| x * (0.5 / x.norm()).min(1.0)));
    y.assign(&x)?;
    y.clip_jointly(real(1.0))?;
    let lengths = host.mapv(|x| x.norm_sqr()).sum_axis(Axis(0)).sqrt();
    assert_matches(
        &y,
        &(host * lengths.mapv(|length| Complex64::from(length.recip().min(1.0)))),
    );
    Ok(())
}

fn parts<E: Number>(device: &Device) -> Result<()> {
    let (mut whole, mut host) = sample::<E>(device, &[4, 75], 1)?;
    let mut part = stale::<E>(device, &[75])?;
    part.assign_part(&whole, 225)?;
    let row = host.slice(s![3, ..]).into_owned().into_dyn();
    assert_eq!(exact(&part), row);
    whole.set_part(&part, 75)?;
    host.slice_mut(s![1, ..]).assign(&row);
    assert_eq!(exact(&whole), host);
    for start in [226, usize::MAX] {
        assert!(part.assign_part(&whole, start).is_err() && whole.set_part(&part, start).is_err());
    }
    assert_eq!(exact(&whole), host);
    Ok(())
}

fn mixing<E: Number, F: Number + Factor<E>>(device: &Device) -> Result<()> {
    for (shape, varies) in SHAPES.into_iter().flat_map(|s| [(s, false), (s, true)]) {
        let (x, host_x) = sample::<E>(device, &[&[3], shape].concat(), 1)?;
        let positions = if varies { shape } else { &[] };
        let (matrix, host_matrix) = sample::<F>(device, &[&[2, 3], positions].concat(), 2)?;
        let mut y = stale(device, &[&[2], shape].concat())?;
        y.assign_matrix_product(&matrix, &x)?;
        let mut expected = Exact::zeros(y.shape());
        for (mut sum, row) in expected.outer_iter_mut().zip(host_matrix.outer_iter()) {
            for (weight, entry) in row.outer_iter().zip(host_x.outer_iter()) {
                sum += &(&weight * &entry);
            }
        }
        assert_matches(&y, &expected);
        assert!(
            y.assign_matrix_product(&stale::<F>(device, &[3, 2])?, &x)
                .is_err()
        );
    }
    Ok(())
}
