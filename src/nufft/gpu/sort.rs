//! Sorts samples by tile and plane, into the arrays that `kernels/pell.h` describes.

use rayon::prelude::*;

use super::tiling::{X, Y, Z};
use super::tuning::{Interpolation, Tuning};
use crate::Result;
use crate::backend::{Gpu, Memory};
use crate::cpu::zeroed_vec;
use crate::nufft::engine::Problem;
use crate::nufft::rows::Rows;

pub(super) struct Sorted {
    /// The caller's index of each sample.
    pub order: Memory,
    /// The inverse of `order`, if interpolation needs it.
    pub ranks: Memory,
    pub places: Memory,
    pub rows: Memory,
}

/// The sorted samples, and where each key's samples begin among them, with the count at the end.
pub(super) fn sort(
    gpu: &Gpu,
    problem: &Problem,
    rows: &Rows<'_>,
    tuning: &Tuning,
) -> Result<(Sorted, Vec<u32>)> {
    let (axes, count, tiling) = (&problem.axes, problem.samples, &tuning.tiling);
    let mut filed: Vec<[u32; 2]> = zeroed_vec(count)?;
    filed
        .par_iter_mut()
        .enumerate()
        .for_each(|(sample, filed)| {
            let start = (tiling.shape.axes)
                .map(|axis| axis.map_or(0, |axis| rows.locate(axes, sample, axis).0));
            let [(box_z, z), (box_y, y), (box_x, x)] = [Z, Y, X].map(|axis| {
                let step = tiling.steps[axis] as u32;
                (start[axis] / step, start[axis] % step)
            });
            let tile = (box_z * tiling.boxes(Y) as u32 + box_y) * tiling.boxes(X) as u32 + box_x;
            *filed = [tile * tiling.steps[Z] as u32 + z, x | y << 8 | z << 16];
        });

    let mut begins: Vec<u32> = zeroed_vec(tiling.keys() + 1)?;
    filed.iter().for_each(|&[key, _]| begins[key as usize] += 1);
    let mut total = 0;
    for begin in &mut begins {
        total += *begin;
        *begin = total;
    }
    let mut order: Vec<u32> = zeroed_vec(count)?;
    let has_ranks = tuning.interpolation == Interpolation::CachedThenUnsorted;
    let mut ranks: Vec<u32> = zeroed_vec(if has_ranks { count } else { 0 })?;
    for (sample, &[key, _]) in filed.iter().enumerate().rev() {
        begins[key as usize] -= 1;
        order[begins[key as usize] as usize] = sample as u32;
        if has_ranks {
            ranks[sample] = begins[key as usize];
        }
    }

    let mut places: Vec<u32> = zeroed_vec(count)?;
    (places.par_iter_mut().zip(&order).enumerate()).for_each(|(sorted, (to, &sample))| {
        let [key, place] = filed[sample as usize];
        *to = place | (begins[key as usize + 1] - sorted as u32).min(255) << 24;
    });
    drop(filed);

    let upload = |values: &[f64]| gpu.upload_reals(problem.precision, values);
    let rows = match rows {
        Rows::Computed { .. } => upload(&gather(&order, axes.len(), |sample, axis| {
            rows.locate(axes, sample, axis).1
        })?),
        Rows::Stored { weights, .. } => {
            let taps: usize = axes.iter().map(|axis| axis.width).sum();
            upload(bytemuck::cast_slice(&gather(
                &order,
                taps,
                |sample, tap| weights[sample * taps + tap],
            )?))
        }
    }?;
    let sorted = Sorted {
        order: gpu.upload(&order)?,
        ranks: gpu.upload(&ranks)?,
        places: gpu.upload(&places)?,
        rows,
    };
    Ok((sorted, begins))
}

/// `[row][sorted sample]` from a function of the sample and the row.
fn gather<V: bytemuck::Pod + Send>(
    order: &[u32],
    rows: usize,
    value: impl Fn(usize, usize) -> V + Sync,
) -> Result<Vec<V>> {
    let mut values = zeroed_vec(rows * order.len())?;
    for (row, values) in values.chunks_mut(order.len().max(1)).enumerate() {
        (values.par_iter_mut().zip(order))
            .for_each(|(to, &sample)| *to = value(sample as usize, row));
    }
    Ok(values)
}
