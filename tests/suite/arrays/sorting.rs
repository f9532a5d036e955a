//! Sorting, medians and quantiles.

use larmor::Error;

use super::*;

test_every_type!(reals: lines_are_sorted, large_arrays_are_sorted, quantiles_are_numpys);

/// With duplicates, zeros and infinities of both signs, and NaNs.
fn awkward<T: Real>(shape: &[usize]) -> ArrayD<T> {
    let special = [
        f64::NAN,
        -f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        0.0,
        -0.0,
        0.5,
        1e-42,
    ];
    random::<f64>(shape, 1)
        .mapv(|z| real(*special.get(((z.im + 1.0) * 40.0) as usize).unwrap_or(&z.re)))
}

fn sorted<'a, T: Real>(line: impl IntoIterator<Item = &'a T>) -> Vec<f64> {
    let mut line = Vec::from_iter(line.into_iter().map(|&value| value.into()));
    line.sort_by(|a: &f64, b| a.is_nan().cmp(&b.is_nan()).then(a.total_cmp(b)));
    line
}

#[track_caller]
fn assert_same<'a, T: Real>(actual: impl IntoIterator<Item = &'a T>, expected: &[f64]) {
    let bits = |value: f64| {
        if value.is_nan() {
            u64::MAX
        } else {
            value.to_bits()
        }
    };
    assert!(
        actual
            .into_iter()
            .map(|&value| bits(value.into()))
            .eq(expected.iter().copied().map(bits))
    );
}

fn check_sorts<T: Real>(device: &Device, shape: &[usize]) -> Result<()> {
    println!("{shape:?}");
    let host = awkward::<T>(shape);
    let mut whole = DeviceArray::from_host(device, &host)?;
    whole.sort()?;
    assert_same(&whole.to_host()?, &sorted(&host));
    for axis in (0..shape.len()).filter(|_| shape.len() > 1) {
        let mut lines = DeviceArray::from_host(device, &host)?;
        lines.sort_axis(axis)?;
        for (actual, given) in lines
            .to_host()?
            .lanes(Axis(axis))
            .into_iter()
            .zip(host.lanes(Axis(axis)))
        {
            assert_same(actual, &sorted(given));
        }
    }
    let refused = whole.sort_axis(shape.len());
    assert!(matches!(
        refused,
        Err(Error::InvalidArgument {
            argument: "axis",
            ..
        })
    ));
    Ok(())
}

fn lines_are_sorted<T: Real>(device: &Device) -> Result<()> {
    (SHAPES.iter().chain(&[&[1, 2][..]])).try_for_each(|shape| check_sorts::<T>(device, shape))
}

fn large_arrays_are_sorted<T: Real>(device: &Device) -> Result<()> {
    let shapes: [&[usize]; 5] = [
        &[4096],
        &[4097],
        &[257, 1031],
        &[3, 20_011, 2],
        &[70_001, 1],
    ];
    shapes
        .iter()
        .try_for_each(|shape| check_sorts::<T>(device, shape))
}

fn quantiles_are_numpys<T: Real>(device: &Device) -> Result<()> {
    let mut host =
        random::<f64>(&[3, 12, 5], 2).mapv(|z| real::<T>(if z.im > 0.6 { f64::NAN } else { z.re }));
    host.slice_mut(larmor::ndarray::s![1, .., 2]).fill(T::nan());
    let x = DeviceArray::from_host(device, &host)?;
    let assert_quantile = |actual: T, mut line: Vec<f64>, share: f64| {
        line.retain(|value| !value.is_nan());
        if line.is_empty() {
            return assert!(actual.is_nan());
        }
        let place = share * (line.len() - 1) as f64;
        let (below, above) = (line[place as usize], line[place.ceil() as usize]);
        assert!(
            (actual.into() - below - (above - below) * place.fract()).abs() <= tolerance::<T>()
        );
    };
    for share in [0.0, 0.3, 0.5, 0.99, 1.0] {
        assert_quantile(x.quantile(share)?, sorted(&host), share);
        for (&actual, line) in x
            .quantile_axis(1, share)?
            .to_host()?
            .iter()
            .zip(host.lanes(Axis(1)))
        {
            assert_quantile(actual, sorted(line), share);
        }
    }
    assert_eq!(x.median_axis(0)?.shape(), [12, 5]);
    let extremes = vector(
        device,
        &[T::infinity(), T::min_value(), T::infinity(), T::max_value()],
    )?;
    assert_eq!(
        [extremes.quantile(0.0)?, extremes.quantile(0.9)?],
        [T::min_value(), T::infinity()]
    );
    assert_eq!(
        vector(device, &[T::min_value(), T::max_value()])?.median()?,
        T::zero()
    );
    let spiked = Vec::from_iter((0..10).map(|n| real(n.into())).chain([T::infinity()]));
    assert_eq!(vector(device, &spiked)?.quantile(0.9)?, real(9.0));
    assert!(vector::<T>(device, &[])?.median()?.is_nan());
    for share in [-0.1, 1.1, f64::NAN] {
        assert!(matches!(
            x.quantile(share),
            Err(Error::InvalidArgument {
                argument: "share",
                ..
            })
        ));
    }
    Ok(())
}
