//! Sizes at which the host uses threads, `f32` cannot hold an index, and plain sums drift.

use super::layout::{check_axis_vectors, check_differences, check_indexing, check_resizing};
use super::*;
use crate::support::{devices, pool_of};

#[test]
fn indices_past_the_integers_of_f32_are_exact() -> Result<()> {
    const LENGTH: usize = (1 << 24) + 4;
    const ROW: usize = LENGTH / 5;
    let counting = |length| Vec::from_iter((0..length).map(|i| (i % 8191) as f32));
    let (host_all, host_row) = (counting(LENGTH), counting(ROW));
    for device in devices() {
        let (all, row) = (vector(device, &host_all)?, vector(device, &host_row)?);
        let mut y = DeviceArray::zeros(device, &[LENGTH])?;
        let check = |y: &DeviceArray<f32>, expected: &dyn Fn(usize) -> f32| {
            let wrong = (values(y).into_iter().enumerate()).find(|&(i, y)| y != expected(i));
            assert_eq!(wrong, None, "on {device}");
        };
        y.assign(&all)?;
        check(&y, &|i| host_all[i]);
        y.assign_resized(&all, Anchor::Centre)?;
        y.reshape(&[5, ROW])?;
        y.multiply(&row)?;
        check(&y, &|i| host_all[i] * host_row[i % ROW]);
        y.assign_populated(&row)?;
        check(&y, &|i| host_row[i % ROW]);
        y.multiply_axes(&[&vector(device, &host_row[..5])?, &row])?;
        check(&y, &|i| {
            host_row[i % ROW] * ((i / ROW) as f32 * host_row[i % ROW])
        });
    }
    Ok(())
}

#[test]
fn uploads_that_are_queued_behind_work_keep_their_values() -> Result<()> {
    const ROUNDS: usize = 200;
    for (device, length) in devices()
        .iter()
        .flat_map(|d| [(d, 3), (d, 32768), (d, 32769)])
    {
        let mut sum = DeviceArray::<f32>::zeros(device, &[length])?;
        let (mut term, mut source) = (sum.zeros_like()?, arr1(&vec![0.0; length]));
        for round in 1..=ROUNDS {
            source.fill(round as f32);
            term.copy_from_host(&source)?;
            sum.add(&term)?;
        }
        let expected = (ROUNDS * (ROUNDS + 1) / 2) as f32;
        assert!(
            values(&sum).iter().all(|&sum| sum == expected),
            "on {device}"
        );
    }
    Ok(())
}

#[test]
fn a_million_tenths_make_a_hundred_thousand() -> Result<()> {
    const TERMS: usize = 1_000_000;
    for device in devices() {
        let (tenths, ones) = (
            vector(device, &vec![0.1f32; TERMS])?,
            vector(device, &vec![1.0; TERMS])?,
        );
        let mut sums = vec![tenths.dot(&ones)?, tenths.norm()? * 1000.0];
        let mut cell = stale(device, &[])?;
        cell.assign_batch_sum(&tenths)?;
        sums.extend(values(&cell));
        cell.assign_merged(&ones, &tenths)?;
        sums.extend(values(&cell));
        cell.assign_scattered(&Indices::new(device, &[], &vec![0; TERMS])?, &tenths)?;
        sums.extend(values(&cell));
        assert!(
            sums.iter().all(|sum| (sum / 1e5 - 1.0).abs() <= 1e-6),
            "{sums:?} on {device}"
        );
    }
    Ok(())
}

#[test]
fn reductions_give_the_same_bits_on_any_threads() -> Result<()> {
    for device in devices() {
        let (a, host_a) = sample::<Complex32>(device, &[300_007], 1)?;
        let (b, host_b) = sample(device, &[300_007], 2)?;
        let reduce = || (a.dot(&b).unwrap(), a.norm().unwrap());
        let first = reduce();
        // One rounding of the result, and a random walk of the products' roundings.
        let expected = inner_product(&host_a, &host_b);
        let bound = f64::from(f32::EPSILON) * (expected.norm() / 2.0 + norm(&host_a));
        assert!(
            (first.0.widened() - expected).norm() <= bound,
            "{first:?} is not {expected} on {device}"
        );
        for threads in [1, 3, 8] {
            let pool = pool_of(threads);
            assert_eq!(pool.broadcast(|_| reduce()), vec![first; threads]);
        }
    }
    Ok(())
}

#[test]
fn work_that_is_split_in_mid_row_matches() -> Result<()> {
    const SHAPE: &[usize] = &[3, 211, 347];
    for device in devices() {
        check_axis_vectors::<Complex32, Complex32>(device, SHAPE, 2)?;
        check_resizing::<Complex32>(device, SHAPE, &[3, 300, 101])?;
        check_resizing::<Complex32>(device, &[70_001], &[200_002])?;
        check_indexing::<Complex32>(device, &SHAPE[..1], &SHAPE[1..], 50_021)?;
        check_differences::<Complex32>(device, SHAPE, &[0, 1, 2])?;

        let (mut batch, host) = sample::<Complex32>(device, SHAPE, 1)?;
        let (mut image, mut lengths) = (
            stale(device, &SHAPE[1..])?,
            stale::<f32>(device, &SHAPE[1..])?,
        );
        let squares = host
            .mapv(|x| Complex64::from(x.norm_sqr()))
            .sum_axis(Axis(0));
        image.assign_merged(&batch, &batch)?;
        assert_matches(&image, &squares);
        lengths.assign_root_sum_of_squares(&batch)?;
        assert_matches(&lengths, &squares.mapv(Complex64::sqrt));
        let mut coils = stale(device, SHAPE)?;
        coils.assign_distributed(&batch, &image)?;
        assert_matches(&coils, &(&host * exact(&image)));
        batch.shrink_jointly(1.0)?;
        assert_matches(&batch, &elementwise::shrunk_jointly(&host, 1.0));
    }
    Ok(())
}
