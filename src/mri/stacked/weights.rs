//! Density compensation for a stack.

use ndarray::Array1;

use super::analysis::Analysis;
use super::order::Order;
use crate::mri::Density;
use crate::{Device, DeviceArray, Real, Result, Trajectory};

/// What [`Density`] gives for a stack, from the planar points alone, in the caller's sample order.
/// `tolerance` is the one that the stack is recognised with.
///
/// Along the stack the Fejér kernel is zero at every other partition, so each has the share of one
/// cell, whether or not its neighbours are sampled.
pub(crate) fn density<T: Real>(
    shape: &[usize],
    trajectory: &Trajectory,
    tolerance: f64,
    reproducible: bool,
    device: &Device,
) -> Result<DeviceArray<T>> {
    let stack = Analysis::of(shape, trajectory, tolerance)?;
    let planar = Density::new(&stack.partitions.planar_shape(), &stack.planar)
        .reproducible(reproducible)
        .weights::<T>(device)?;
    let share = |sharers: usize| T::rounded(1.0 / (sharers * stack.partitions.length()) as f64);
    let shares = Array1::from(stack.partitions.multiplicities()).mapv(share);
    let mut by_partition = DeviceArray::zeros(device, &[shares.len(), planar.len()])?;
    by_partition.fill(T::one())?;
    by_partition.multiply_axes(&[&DeviceArray::from_host(device, &shares)?, &planar])?;
    by_partition.reshape(&[trajectory.len()])?;
    let Some(order) = Order::new(device, &stack)? else {
        return Ok(by_partition);
    };
    let mut weights = by_partition.zeros_like()?;
    order.to_callers(&by_partition, &mut weights)?;
    Ok(weights)
}
