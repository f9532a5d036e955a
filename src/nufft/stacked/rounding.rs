//! Undoes what saving a stack in `f32` did to it.

use ndarray::Array2;

use super::analysis::{Analysis, slack};
use crate::cpu::check_available;
use crate::{Result, Trajectory};

/// The exact stack that a trajectory is within the rounding of `f32` of. One that is farther from any,
/// or that passes for a stack at this `tolerance` already, stays as it is.
pub(crate) fn unrounded(
    shape: &[usize],
    trajectory: Trajectory,
    tolerance: f64,
) -> Result<Trajectory> {
    // In cycles per field of view: at least four roundings at the edge of k-space.
    let rounding = f64::from(f32::EPSILON) * shape.iter().fold(0, |a, &b| b.max(a)) as f64;
    let within = |tolerance| Analysis::of(shape, &trajectory, tolerance).ok();
    let stack = match within(tolerance) {
        Some(_) => None,
        None => within(rounding / slack(1.0)),
    };
    let Some(Analysis {
        partitions,
        planar,
        runs,
    }) = stack
    else {
        return Ok(trajectory);
    };
    let cycles = trajectory.cycles_per_unit(partitions.axis, partitions.length());
    check_available(2 * (trajectory.points().len() * size_of::<f64>()) as u64)?;
    let mut points = Array2::zeros((trajectory.len(), 3));
    let (planar, mut seen) = (planar.points(), vec![0; partitions.sampled.len()]);
    let owners = (runs.iter()).flat_map(|run| (0..run.len).map(|_| run.partition as usize));
    for (mut point, owner) in points.outer_iter_mut().zip(owners) {
        point[partitions.axis] = (partitions.sampled[owner].step + partitions.offset) / cycles;
        for (column, axis) in partitions.planar_axes().into_iter().enumerate() {
            point[axis] = planar[[seen[owner], column]];
        }
        seen[owner] += 1;
    }
    Trajectory::new(&points, trajectory.units().clone())
}
