//! Operations that depend on where an element is.

use super::*;

test_every_type!(resizing, gather_and_scatter, differences);
test_every_type!(factors: axis_vectors);

pub(super) fn check_axis_vectors<E: Number, F: Number + Factor<E>>(
    device: &Device,
    shape: &[usize],
    axes: usize,
) -> Result<()> {
    let first = shape.len() - axes;
    let vectors = (first..shape.len()).map(|axis| sample::<F>(device, &[shape[axis]], axis as u64));
    let (vectors, host_vectors): (Vec<_>, Vec<_>) = vectors.collect::<Result<_>>()?;
    let outer = Exact::from_shape_fn(shape, |i| {
        (first..)
            .zip(&host_vectors)
            .map(|(axis, vector)| vector[[i[axis]]])
            .product()
    });
    let (mut y, host) = sample::<E>(device, shape, 10)?;
    y.multiply_axes(&Vec::from_iter(&vectors))?;
    assert_matches(&y, &(host * &outer));
    let (mut y, host) = sample::<E>(device, shape, 11)?;
    y.divide_axes(&Vec::from_iter(&vectors))?;
    assert_matches(&y, &(host / outer));
    Ok(())
}

fn axis_vectors<E: Number, F: Number + Factor<E>>(device: &Device) -> Result<()> {
    for shape in [&[33][..], &[3, 0, 2], &[3, 7, 1], &[2, 3, 2, 5, 7]] {
        for axes in 1..=shape.len().min(4) {
            check_axis_vectors::<E, F>(device, shape, axes)?;
        }
    }
    Ok(())
}

pub(super) fn check_resizing<E: Number>(
    device: &Device,
    from: &[usize],
    to: &[usize],
) -> Result<()> {
    for anchor in [Anchor::Start, Anchor::Centre] {
        let origin = |length: usize| {
            if anchor == Anchor::Centre {
                length / 2
            } else {
                0
            }
        };
        let (x, host) = sample::<E>(device, from, 1)?;
        let expected = Exact::from_shape_fn(to, |mut i| {
            for axis in 0..to.len() {
                i[axis] = (i[axis] + origin(from[axis])).wrapping_sub(origin(to[axis]));
            }
            host.get(i).copied().unwrap_or_default()
        });
        let mut y = stale(device, to)?;
        y.assign_resized(&x, anchor)?;
        assert_eq!(exact(&y), expected);
        let resize = |y: &mut DeviceArray<E>, x: &DeviceArray<E>| y.assign_resized(x, anchor);
        assert_adjoint(device, [from, to], resize, resize)?;
    }
    Ok(())
}

fn resizing<E: Number>(device: &Device) -> Result<()> {
    let pairs: [[&[usize]; 2]; 6] = [
        [&[], &[]],
        [&[5], &[8]],
        [&[4], &[7]],
        [&[2, 0], &[3, 3]],
        [&[3, 9, 1], &[3, 4, 6]],
        [&[2, 3, 2, 5, 4], &[2, 2, 5, 3, 7]],
    ];
    for [a, b] in pairs {
        check_resizing::<E>(device, a, b)?;
        check_resizing::<E>(device, b, a)?;
    }
    Ok(())
}

pub(super) fn check_indexing<E: Number>(
    device: &Device,
    batch: &[usize],
    shape: &[usize],
    picks: usize,
) -> Result<()> {
    let (entries, cells): (usize, usize) = (batch.iter().product(), shape.iter().product());
    let mut rng = fastrand::Rng::with_seed(1);
    let list = Vec::from_iter((0..picks).map(|_| rng.usize(..cells)));
    let indices = Indices::new(device, shape, &list)?;
    assert_eq!((indices.shape(), indices.len()), (shape, picks));
    let (full, picked) = ([batch, shape].concat(), [batch, &[picks]].concat());

    let (x, host) = sample::<E>(device, &full, 2)?;
    let mut y = stale(device, &picked)?;
    y.assign_gathered(&indices, &x)?;
    let expected = host
        .to_shape((entries, cells))
        .unwrap()
        .select(Axis(1), &list);
    assert!(exact(&y).iter().eq(&expected));

    let (y, host) = sample::<E>(device, &picked, 3)?;
    let mut x = stale(device, &full)?;
    x.assign_scattered(&indices, &y)?;
    let mut expected = vec![Complex64::ZERO; x.len()];
    for (i, value) in host.iter().enumerate() {
        expected[i / picks * cells + list[i % picks]] += value;
    }
    assert_matches(&x, &ArrayD::from_shape_vec(&full[..], expected).unwrap());

    assert_adjoint::<E>(
        device,
        [&full, &picked],
        |y, x| y.assign_gathered(&indices, x),
        |x, y| x.assign_scattered(&indices, y),
    )
}

fn gather_and_scatter<E: Number>(device: &Device) -> Result<()> {
    check_indexing::<E>(device, &[], &[33], 70)?;
    check_indexing::<E>(device, &[2, 3], &[7, 9], 20)?;
    check_indexing::<E>(device, &[2], &[], 3)?;
    check_indexing::<E>(device, &[2], &[5], 0)?;
    check_indexing::<E>(device, &[2], &[0], 0)?;
    check_indexing::<E>(device, &[0], &[5], 4)
}

pub(super) fn check_differences<E: Number>(
    device: &Device,
    shape: &[usize],
    axes: &[usize],
) -> Result<()> {
    let stacked = [&[axes.len()], shape].concat();
    let (x, host) = sample::<E>(device, shape, 1)?;
    let expected = Exact::from_shape_fn(&stacked[..], |i| {
        let (axis, here) = (axes[i[0]], &i.slice()[1..]);
        let mut next = IxDyn(here);
        next[axis] = (next[axis] + 1) % shape[axis];
        host[next] - host[here]
    });
    let mut y = stale(device, &stacked)?;
    y.assign_differences(&x, axes)?;
    assert_matches(&y, &expected);
    assert_adjoint::<E>(
        device,
        [shape, &stacked],
        |y, x| y.assign_differences(x, axes),
        |x, y| x.assign_differences_adjoint(y, axes),
    )
}

fn differences<E: Number>(device: &Device) -> Result<()> {
    check_differences::<E>(device, &[33], &[0])?;
    check_differences::<E>(device, &[3, 7, 13], &[1, 2])?;
    check_differences::<E>(device, &[3, 0, 2], &[0, 1])?;
    check_differences::<E>(device, &[2, 3, 1, 5, 4], &[4, 0, 2, 1])
}
