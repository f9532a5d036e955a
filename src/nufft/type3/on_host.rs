//! What planning needs of each point, computed on the host.

use ndarray::{Array2, aview1};
use num_complex::Complex64;
use rayon::prelude::*;

use super::stages::{Places, Side, Stages};
use crate::cpu::zeroed_vec;
use crate::fft::Axis;
use crate::nufft::cloud::Cloud;
use crate::nufft::points::Points;
use crate::nufft::rows::{Rows, split};
use crate::nufft::turns::wave;
use crate::scalar::narrowed;
use crate::{Device, DeviceArray, Real, Result, Trajectory, Units};

/// The points that a thread takes at a time.
const TASK_POINTS: usize = 1 << 12;

/// Of the positions, if `side` is 0, or of the frequencies.
pub(super) fn side<T: Real>(
    device: &Device,
    stages: &Stages<'_>,
    side: usize,
    cloud: &Cloud,
) -> Result<Side<'static, T>> {
    let (rulers, inner) = (stages.rulers(side), &stages.choice.inner.problem.axes);
    let outer = stages.correction(1, 0);
    let tables: Result<Vec<Vec<f64>>> = inner
        .iter()
        .filter(|_| side == 0)
        .map(Axis::factors)
        .collect();
    let tables = tables?;
    // The other stage's. At the positions it only sets a margin, so the nearest pixel's will do.
    let correction = |point: &[f64]| {
        let along = |axis: usize| {
            let place = rulers[axis].measure(point).high;
            match tables.get(axis) {
                Some(table) => table[(place + table.len() as f64 / 2.0) as usize],
                None => outer.at(place),
            }
        };
        (0..rulers.len()).map(along).product::<f64>()
    };
    let [c, d] = &stages.extents.centres;
    let (at_centres, shifts_positions) = (wave(d, c).conj(), c.iter().any(|&x| x != 0.0));
    let factor = |point: &[f64], correction: f64| match side {
        0 => wave(d, point),
        _ if shifts_positions => wave(point, c) * at_centres * correction,
        _ => Complex64::from(correction),
    };

    let mut factors = zeroed_vec(cloud.len())?;
    let has_factors = stages.has_factors(side);
    let sum_of_task = |(task, factors): (usize, &mut [_])| {
        let mut squares = 0.0;
        for (index, own) in (task * TASK_POINTS..).zip(factors) {
            let correction = correction(cloud.point(index));
            squares += correction * correction;
            if has_factors {
                *own = narrowed(factor(cloud.point(index), correction));
            }
        }
        squares
    };
    // Summed in order, so that a plan does not depend on the threads.
    let tasks = factors.par_chunks_mut(TASK_POINTS).enumerate();
    let sums: Vec<f64> = tasks.map(sum_of_task).collect();
    let upload = || DeviceArray::from_host(device, &aview1(&factors));
    Ok(Side {
        places: places(stages, side, cloud)?,
        factors: has_factors.then(upload).transpose()?,
        squared_corrections: sums.iter().sum(),
    })
}

fn places(stages: &Stages<'_>, side: usize, cloud: &Cloud) -> Result<Places<'static>> {
    let (rulers, design) = (stages.rulers(side), stages.design(side));
    let (axes, ndim) = (&design.problem.axes, design.problem.axes.len());
    // A point's cell along an axis, as a whole number and a small remainder.
    let place = |point: usize, axis: usize| {
        let measured = rulers[axis].measure(cloud.point(point));
        if side == 0 {
            let (whole, fraction) = measured.times(1.0);
            (whole + (axes[axis].modes / 2) as f64, fraction)
        } else {
            measured.times(axes[axis].cells as f64)
        }
    };
    if design.problem.stored_weights {
        let locate = |point, axis: usize| split(&axes[axis], place(point, axis));
        let (starts, weights) = Rows::stored_at(design, &locate)?;
        return Ok(Places::Exact(Rows::Stored { starts, weights }));
    }
    let per_cell: Vec<_> = axes
        .iter()
        .map(|axis| axis.modes as f64 / axis.cells as f64)
        .collect();
    let mut cells = zeroed_vec(cloud.len() * ndim)?;
    let rows = cells.par_chunks_mut(ndim).enumerate();
    rows.with_min_len(TASK_POINTS).for_each(|(point, row)| {
        for (axis, cell) in row.iter_mut().enumerate() {
            let (whole, fraction) = place(point, axis);
            *cell = (whole + fraction) * per_cell[axis];
        }
    });
    let cells = Array2::from_shape_vec((cloud.len(), ndim), cells).expect("it has this size");
    Ok(Points::from(Trajectory::of_valid(cells, Units::CyclesPerFov)).into())
}
