//! Density compensation for a stack.

use ndarray::Array1;

use super::decomposition::Decomposition;
use super::order::Order;
use crate::{DeviceArray, Real, Result, Trajectory};

/// The weights of a stack, from those that `planar` gives its planar points, in the caller's sample order.
/// `None` if the trajectory is no stack at this `tolerance`.
///
/// Along the stack the Fejér kernel is zero at every other partition, so a partition weighs
/// `1 / (N m)`, whether or not its neighbours are sampled. `N` is the image's length along the stack,
/// and `m` the number of partitions that alias to the same cell.
pub(crate) fn density<T: Real>(
    shape: &[usize],
    trajectory: &Trajectory,
    tolerance: f64,
    planar: impl FnOnce(&[usize], &Trajectory) -> Result<DeviceArray<T>>,
) -> Result<Option<DeviceArray<T>>> {
    let Some(stack) = Decomposition::find(shape, trajectory, tolerance)? else {
        return Ok(None);
    };
    let planar = planar(&stack.partitions.planar_shape(), &stack.planar)?;
    let device = planar.device();
    let weight = |aliases: usize| T::rounded(1.0 / (aliases * stack.partitions.length()) as f64);
    let along = Array1::from(stack.partitions.multiplicities()).mapv(weight);
    let mut by_partition = DeviceArray::zeros(device, &[along.len(), planar.len()])?;
    by_partition.fill(T::one())?;
    by_partition.multiply_axes(&[&DeviceArray::from_host(device, &along)?, &planar])?;
    by_partition.reshape(&[trajectory.len()])?;
    let Some(order) = Order::new(device, &stack)? else {
        return Ok(Some(by_partition));
    };
    let mut weights = by_partition.zeros_like()?;
    order.to_callers(&by_partition, &mut weights)?;
    Ok(Some(weights))
}
