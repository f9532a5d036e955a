//! Direct sums that a test computes only once, though it compares several devices and tolerances with them.

use std::cell::RefCell;
use std::collections::HashMap;

use larmor::ndarray::{ArrayD, ArrayRef, Dimension};
use larmor::num_complex::Complex64;
use larmor::{Complex, Real, Result, Trajectory, direct};
use sha2::{Digest, Sha256};

use crate::support::widen;

thread_local! {
    /// By a digest of the arguments. Each test has a thread of its own.
    static SUMS: RefCell<HashMap<Vec<u8>, ArrayD<Complex64>>> = RefCell::default();
}

pub fn forward<T: Real>(
    shape: &[usize],
    k: &Trajectory,
    images: &ArrayRef<Complex<T>, impl Dimension>,
) -> Result<ArrayD<Complex64>> {
    sum(true, shape, k, &widen(images))
}

pub fn adjoint<T: Real>(
    shape: &[usize],
    k: &Trajectory,
    samples: &ArrayRef<Complex<T>, impl Dimension>,
) -> Result<ArrayD<Complex64>> {
    sum(false, shape, k, &widen(samples))
}

fn sum(
    is_forward: bool,
    shape: &[usize],
    k: &Trajectory,
    input: &ArrayD<Complex64>,
) -> Result<ArrayD<Complex64>> {
    let (points, input) = (k.points(), input.as_standard_layout());
    let sizes = (is_forward, shape, points.shape(), k.units(), input.shape());
    let key = Sha256::new()
        .chain_update(format!("{sizes:?}"))
        .chain_update(bytemuck::cast_slice::<_, u8>(&points.flatten().to_vec()))
        .chain_update(bytemuck::cast_slice::<_, u8>(input.as_slice().unwrap()))
        .finalize()
        .to_vec();
    if let Some(known) = SUMS.with_borrow(|sums| sums.get(&key).cloned()) {
        return Ok(known);
    }
    let sum = if is_forward {
        direct::forward(shape, k, &input)?
    } else {
        direct::adjoint(shape, k, &input)?
    };
    SUMS.with_borrow_mut(|sums| sums.insert(key, sum.clone()));
    Ok(sum)
}
