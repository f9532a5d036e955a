//! Density compensation for a stack.

use ndarray::Array1;

use super::analysis::Analysis;
use super::order::Order;
use crate::{DeviceArray, Real, Result, Trajectory};

/// The weights of a stack, from those that `planar` gives its planar points, in the caller's sample order.
/// `None` if the trajectory is no stack at this `tolerance`.
///
/// Along the stack the Fejér kernel is zero at every other partition, so each has the share of one
/// cell, whether or not its neighbours are sampled.
pub(crate) fn density<T: Real>(
    shape: &[usize],
    trajectory: &Trajectory,
    tolerance: f64,
    planar: impl FnOnce(&[usize], &Trajectory) -> Result<DeviceArray<T>>,
) -> Result<Option<DeviceArray<T>>> {
    let Ok(stack) = Analysis::of(shape, trajectory, tolerance) else {
        return Ok(None);
    };
    let planar = planar(&stack.partitions.planar_shape(), &stack.planar)?;
    let device = planar.device();
    let share = |sharers: usize| T::rounded(1.0 / (sharers * stack.partitions.length()) as f64);
    let shares = Array1::from(stack.partitions.multiplicities()).mapv(share);
    let mut by_partition = DeviceArray::zeros(device, &[shares.len(), planar.len()])?;
    by_partition.fill(T::one())?;
    by_partition.multiply_axes(&[&DeviceArray::from_host(device, &shares)?, &planar])?;
    by_partition.reshape(&[trajectory.len()])?;
    let Some(order) = Order::new(device, &stack)? else {
        return Ok(Some(by_partition));
    };
    let mut weights = by_partition.zeros_like()?;
    order.to_callers(&by_partition, &mut weights)?;
    Ok(Some(weights))
}
