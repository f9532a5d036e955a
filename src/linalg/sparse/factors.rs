//! The incomplete factors of one matrix on a device, made and applied stage by stage.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::SparseMatrix;
use super::elimination::{Pattern, least_pivot};
use crate::array::launch::{group_size, source};
use crate::array::{Buffer, run};
use crate::backend::{Arg, Gpu, Kernel, template};
use crate::cpu::{Disjoint, zeroed_vec};
use crate::scalar::sealed::Real as _;
use crate::{Device, DeviceArray, Element, Error, Result};

/// Small groups, since a stage may have few rows.
const THREADS: usize = 128;

/// The rows of one task on the host. A stage of no more stays on the calling thread.
const ROWS_PER_TASK: usize = 1 << 11;

pub(super) struct Factors<E> {
    block: usize,
    stage_starts: Vec<u32>,
    /// The row at each place.
    rows: Buffer,
    row_starts: Buffer,
    diagonals: Buffer,
    columns: Buffer,
    values: DeviceArray<E>,
    solver: Option<Arc<Kernel>>,
}

fn kernel<E: Element>(gpu: &Gpu, entry: &'static str, block: usize) -> Result<Arc<Kernel>> {
    let least = E::Real::PRECISION.literal(least_pivot::<E>());
    gpu.fitting(|gpu| {
        let source = source::<E, E>(template!("sparse_ilu.cl"), entry, group_size(gpu, THREADS));
        gpu.kernel(&source.define("BLOCK", block).define("LEAST_PIVOT", &least))
    })
}

/// The least of what `task` returns for the parts of a stage.
fn in_parts(
    stage: Range<usize>,
    task: impl Fn(Range<usize>) -> Option<usize> + Sync,
) -> Option<usize> {
    if stage.len() <= ROWS_PER_TASK {
        return task(stage);
    }
    let firsts = stage.clone().into_par_iter().step_by(ROWS_PER_TASK);
    firsts
        .filter_map(|first| task(first..stage.end.min(first + ROWS_PER_TASK)))
        .min()
}

impl<E: Element> Factors<E> {
    /// `stage_starts` and `rows` are the [stages](super::Schedule::stages) of the square `matrix`.
    pub fn new(
        device: &Device,
        matrix: &SparseMatrix<E>,
        stage_starts: &[u32],
        rows: &[u32],
    ) -> Result<Self> {
        let area = matrix.block.pow(2);
        let mut places = zeroed_vec::<u32>(rows.len())?;
        for (place, &row) in (0..).zip(rows) {
            places[row as usize] = place;
        }
        let mut row_starts = zeroed_vec::<u32>(rows.len() + 1)?;
        let mut diagonals = zeroed_vec::<u32>(rows.len())?;
        let mut columns = zeroed_vec::<u32>(matrix.columns.len())?;
        let mut values = zeroed_vec(matrix.values.len())?;
        let mut entries = Vec::new();
        for (place, &row) in rows.iter().enumerate() {
            entries.clear();
            entries.extend(matrix.entries(row as usize));
            entries.sort_unstable_by_key(|&entry| places[matrix.columns[entry] as usize]);
            let diagonal = entries
                .iter()
                .position(|&entry| matrix.columns[entry] == row);
            let start = row_starts[place];
            diagonals[place] =
                start + diagonal.ok_or(Error::ZeroPivot { row: row as usize })? as u32;
            row_starts[place + 1] = start + entries.len() as u32;
            for (to, &entry) in (start as usize..).zip(&entries) {
                columns[to] = matrix.columns[entry];
                values[to * area..][..area].copy_from_slice(&matrix.values[entry * area..][..area]);
            }
        }
        let mut factors = Self {
            block: matrix.block,
            values: DeviceArray::from_host(device, &ndarray::aview1(&values))?,
            stage_starts: stage_starts.to_vec(),
            rows: Buffer::upload(device, rows)?,
            row_starts: Buffer::upload(device, &row_starts)?,
            diagonals: Buffer::upload(device, &diagonals)?,
            columns: Buffer::upload(device, &columns)?,
            solver: device
                .gpu()
                .map(|gpu| kernel::<E>(gpu, "ilu_solve", matrix.block))
                .transpose()?,
        };
        let failure = match device.gpu() {
            Some(gpu) => factors.factor_on_gpu(gpu, &places)?,
            None => {
                let pattern = Pattern {
                    block: matrix.block,
                    row_starts: &row_starts,
                    diagonals: &diagonals,
                    columns: &columns,
                };
                factor_on_host(pattern, stage_starts, &places, factors.values.host_mut()?)
            }
        };
        if let Some(place) = failure {
            let row = rows[place] as usize;
            return Err(Error::ZeroPivot { row });
        }
        Ok(factors)
    }

    pub fn stages(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator {
        (0..self.stage_starts.len() - 1).map(|stage| run(&self.stage_starts, stage))
    }

    /// A kernel's `STAGE_PARAMETERS`.
    fn stage_arguments(&self, stage: &Range<usize>) -> Result<[Arg<'_>; 5]> {
        let [first, count] = [stage.start, stage.len()].map(|n| Arg::value(n as u32));
        let [starts, diagonals, columns] =
            [&self.row_starts, &self.diagonals, &self.columns].map(Buffer::gpu);
        Ok([
            first,
            count,
            starts?.into(),
            diagonals?.into(),
            columns?.into(),
        ])
    }

    /// The first place whose pivot is zero, if there is one.
    fn factor_on_gpu(&self, gpu: &Gpu, places: &[u32]) -> Result<Option<usize>> {
        let kernel = kernel::<E>(gpu, "ilu_factor", self.block)?;
        let (places, failure, mut found) = (gpu.upload(places)?, gpu.upload(&[0u32])?, [0; 4]);
        for stage in self.stages() {
            let [first, count, starts, diagonals, columns] = self.stage_arguments(&stage)?;
            #[rustfmt::skip]
            let args = [
                first, count, starts, diagonals, columns,
                (&places).into(), self.values.pointer()?, (&failure).into(),
            ];
            // SAFETY: `new` built the arrays from a checked, square matrix.
            unsafe { kernel.launch(stage.len().div_ceil(kernel.group_size()), args)? };
        }
        failure.read(&mut found)?;
        Ok((found != [0; 4]).then(|| !u32::from_ne_bytes(found) as usize))
    }

    /// `x = U⁻¹ L⁻¹ b`.
    ///
    /// # Safety
    /// The arrays must be on this device, and hold `batch` vectors that suit the matrix.
    pub unsafe fn solve(
        &self,
        batch: usize,
        b: &DeviceArray<E>,
        x: &mut DeviceArray<E>,
    ) -> Result<()> {
        let length = x.len() / batch;
        let Some(kernel) = &self.solver else {
            let mut pairs = b
                .host()?
                .chunks(length.max(1))
                .zip(x.host_mut()?.chunks_mut(length.max(1)));
            return pairs.try_for_each(|(b, x)| self.solve_on_host(b, x));
        };
        for (stage, is_upper) in self.sweeps() {
            let [first, count, starts, diagonals, columns] = self.stage_arguments(&stage)?;
            let [length, members, is_upper] =
                [length, batch, is_upper.into()].map(|n| Arg::value(n as u32));
            #[rustfmt::skip]
            let args = [
                first, count, starts, diagonals, columns, self.rows.gpu()?.into(),
                self.values.pointer()?, b.pointer()?, x.pointer()?, length, members, is_upper,
            ];
            // SAFETY: as in `factor_on_gpu`, and the caller vouches for the vectors.
            unsafe { kernel.launch((stage.len() * batch).div_ceil(kernel.group_size()), args)? };
        }
        Ok(())
    }

    /// The stages down through L and up through U, and whether each is one of U.
    fn sweeps(&self) -> impl Iterator<Item = (Range<usize>, bool)> {
        let down = self.stages().map(|stage| (stage, false));
        down.chain(self.stages().rev().map(|stage| (stage, true)))
    }

    fn solve_on_host(&self, b: &[E], x: &mut [E]) -> Result<()> {
        let pattern = Pattern {
            block: self.block,
            row_starts: self.row_starts.host()?,
            diagonals: self.diagonals.host()?,
            columns: self.columns.host()?,
        };
        let (rows, values) = (self.rows.host::<u32>()?, self.values.host()?);
        let x = &Disjoint::new(x);
        for (stage, is_upper) in self.sweeps() {
            let b = (!is_upper).then_some(b);
            in_parts(stage, |places| {
                for at in places.map(|place| (place, rows[place] as usize)) {
                    // SAFETY: each row of a stage is in one part, and stages follow each other.
                    unsafe {
                        // A constant size removes the loops over a block.
                        match pattern.block {
                            1 => Pattern {
                                block: 1,
                                ..pattern
                            }
                            .solve(at, values, b, x),
                            _ => pattern.solve(at, values, b, x),
                        }
                    }
                }
                None
            });
        }
        Ok(())
    }
}

/// The first place whose pivot is zero, if there is one.
fn factor_on_host<E: Element>(
    pattern: Pattern<'_>,
    stage_starts: &[u32],
    places: &[u32],
    values: &mut [E],
) -> Option<usize> {
    let values = &Disjoint::new(values);
    (0..stage_starts.len() - 1).find_map(|stage| {
        in_parts(run(stage_starts, stage), |mut part| {
            let mut scratch = vec![E::zero(); pattern.block.pow(2)];
            // SAFETY: each row of a stage is in one part, and stages follow each other.
            part.find(|&place| !unsafe { pattern.factor(place, places, values, &mut scratch) })
        })
    })
}
