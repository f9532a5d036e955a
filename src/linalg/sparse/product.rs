//! A sparse matrix on a device, times a batch of vectors.

use std::marker::PhantomData;
use std::sync::Arc;

use super::SparseMatrix;
use crate::array::host::for_row_parts;
use crate::array::launch::{GROUP_SIZE, group_size, source};
use crate::array::number::{accumulate, times};
use crate::array::{Buffer, run};
use crate::backend::{Arg, Gpu, Kernel, Memory, template};
use crate::{Device, DeviceArray, Element, Factor, Result};

/// The most strips that a thread holds.
const MAX_HELD: usize = 4;

/// Longer rows are summed with compensation on the host, as they are on a GPU.
const PLAIN_TERMS: usize = MAX_HELD * GROUP_SIZE;

/// What is added to a product.
#[derive(Clone, Copy)]
pub(super) enum Addend<'a, E> {
    Nothing,
    Output,
    Other(&'a DeviceArray<E>),
}

pub(super) struct Product<E, F> {
    shape: [usize; 2],
    block: usize,
    row_starts: Buffer,
    columns: Buffer,
    values: DeviceArray<F>,
    launch: Option<Launch>,
    element: PhantomData<E>,
}

struct Launch {
    kernel: Arc<Kernel>,
    groups: usize,
    tasks: Memory,
}

impl Launch {
    fn new<E: Element, F: Element>(gpu: &Gpu, matrix: &SparseMatrix<F>) -> Result<Self> {
        let (block, threads) = (matrix.block, group_size(gpu, GROUP_SIZE));
        let held = MAX_HELD.div_ceil(block);
        let source = source::<E, F>(template!("sparse_product.cl"), "sparse_product", threads);
        let most = (held * threads / block) as u32;
        let mut tasks = vec![[0, 0]];
        for (row, ends) in (0..).zip(matrix.row_starts.windows(2)) {
            let [first_row, first_entry] = tasks[tasks.len() - 1];
            if row > first_row && (ends[1] - first_entry > most || row - first_row >= most) {
                tasks.push([row, ends[0]]);
            }
        }
        tasks.push([matrix.block_rows() as u32, matrix.columns.len() as u32]);
        Ok(Self {
            kernel: gpu.kernel(&source.define("BLOCK", block).define("HELD", held))?,
            groups: tasks.len() - 1,
            tasks: gpu.upload(&tasks)?,
        })
    }
}

impl<E: Element, F: Factor<E>> Product<E, F> {
    pub fn new(device: &Device, matrix: &SparseMatrix<F>) -> Result<Self> {
        Ok(Self {
            shape: matrix.shape(),
            block: matrix.block,
            values: DeviceArray::from_host(device, &ndarray::aview1(&matrix.values))?,
            row_starts: Buffer::upload(device, &matrix.row_starts)?,
            columns: Buffer::upload(device, &matrix.columns)?,
            launch: device
                .gpu()
                .map(|gpu| gpu.fitting(|gpu| Launch::new::<E, F>(gpu, matrix)))
                .transpose()?,
            element: PhantomData,
        })
    }

    /// `y = alpha A x + addend`.
    ///
    /// # Safety
    /// The arrays must be on this device, and hold `batch` vectors that suit the matrix.
    pub unsafe fn apply(
        &self,
        (batch, alpha): (usize, E),
        x: &DeviceArray<E>,
        addend: Addend<'_, E>,
        y: &mut DeviceArray<E>,
    ) -> Result<()> {
        let Some(launch) = &self.launch else {
            return self.apply_on_host(alpha, x.host()?, addend, y.host_mut()?);
        };
        let (adds, addend) = match addend {
            Addend::Nothing => (0, &*y),
            Addend::Output => (1, &*y),
            Addend::Other(other) => (1, other),
        };
        let [batch, rows, columns, adds] =
            [batch, self.shape[0], self.shape[1], adds].map(|n| Arg::value(n as u32));
        #[rustfmt::skip]
        let args = [
            y.pointer()?, addend.pointer()?, x.pointer()?, batch, rows, columns,
            (&launch.tasks).into(), self.row_starts.gpu()?.into(), self.columns.gpu()?.into(),
            self.values.pointer()?, Arg::value(alpha), adds,
        ];
        // SAFETY: the caller vouches for the vectors, and the matrix was checked when it was made.
        unsafe { launch.kernel.launch(launch.groups, args) }
    }

    fn apply_on_host(&self, alpha: E, x: &[E], addend: Addend<'_, E>, y: &mut [E]) -> Result<()> {
        let ([rows, length], block) = (self.shape, self.block);
        let (starts, columns) = (self.row_starts.host::<u32>()?, self.columns.host::<u32>()?);
        let (values, keeps) = (self.values.host()?, matches!(addend, Addend::Output));
        let other = match addend {
            Addend::Other(other) => Some(other.host()?),
            _ => None,
        };
        for_row_parts(y, rows, |start, part| {
            let x = &x[start / rows * length..][..length];
            for (offset, (y, row)) in part.iter_mut().zip(start % rows..).enumerate() {
                let sum = if block == 1 {
                    let entries = run(starts, row);
                    let pairs = columns[entries.clone()]
                        .iter()
                        .zip(&values[entries.clone()]);
                    total(
                        entries.len(),
                        pairs.map(|(&column, &value)| times(x[column as usize], value)),
                    )
                } else {
                    let entries = run(starts, row / block);
                    let strip = |entry: usize| {
                        let strip = &values[(entry * block + row % block) * block..][..block];
                        let pairs = x[columns[entry] as usize * block..].iter().zip(strip);
                        total(block, pairs.map(|(&x, &value)| times(x, value)))
                    };
                    total(entries.len(), entries.map(strip))
                };
                *y = match other {
                    Some(other) => other[start + offset] + alpha * sum,
                    None if keeps => *y + alpha * sum,
                    None => alpha * sum,
                };
            }
        });
        Ok(())
    }
}

#[inline(always)]
fn total<E: Element>(count: usize, terms: impl Iterator<Item = E>) -> E {
    if count <= PLAIN_TERMS {
        return terms.fold(E::zero(), |sum, term| sum + term);
    }
    let (mut high, mut low) = (E::zero(), E::zero());
    for term in terms {
        accumulate(&mut high, &mut low, term);
    }
    high
}
