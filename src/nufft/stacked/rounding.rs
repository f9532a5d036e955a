//! Restores the exact coordinates of a stack that was saved in `f32`.

use ndarray::Array2;

use super::decomposition::{Decomposition, max_deviation};
use crate::cpu::check_available;
use crate::{Result, Trajectory};

/// The exact stack that a trajectory is within the rounding of `f32` of. One that is farther from any,
/// or that passes for a stack at this `tolerance` already, stays as it is.
pub(crate) fn unrounded(
    shape: &[usize],
    trajectory: Trajectory,
    tolerance: f64,
) -> Result<Trajectory> {
    let longest = shape.iter().copied().max().unwrap_or(0);
    // In cycles per field of view: at least four roundings at the edge of k-space.
    let rounding = f64::from(f32::EPSILON) * longest as f64;
    if Decomposition::find(shape, &trajectory, tolerance)?.is_some() {
        return Ok(trajectory);
    }
    let loose_tolerance = rounding / max_deviation(1.0);
    let Some(stack) = Decomposition::find(shape, &trajectory, loose_tolerance)? else {
        return Ok(trajectory);
    };
    let partitions = &stack.partitions;
    let cycles = trajectory.cycles_per_unit(partitions.axis, partitions.length());
    check_available(2 * (trajectory.points().len() * size_of::<f64>()) as u64)?;
    let mut points = Array2::zeros((trajectory.len(), 3));
    let (planar, mut seen) = (stack.planar.points(), vec![0; partitions.sampled.len()]);
    let partition_of_samples = stack
        .runs
        .iter()
        .flat_map(|run| (0..run.len).map(|_| run.partition as usize));
    for (mut point, partition) in points.outer_iter_mut().zip(partition_of_samples) {
        point[partitions.axis] = (partitions.sampled[partition].step + partitions.offset) / cycles;
        for (column, axis) in partitions.planar_axes().into_iter().enumerate() {
            point[axis] = planar[[seen[partition], column]];
        }
        seen[partition] += 1;
    }
    Trajectory::new(&points, trajectory.units().clone())
}
