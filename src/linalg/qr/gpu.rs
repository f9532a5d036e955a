//! The kernels of `kernels/dense_qr.cl` for one size, and their launches.

use std::sync::Arc;

use super::{Qr, Size};
use crate::array::launch::{GROUP_SIZE, group_size, source};
use crate::backend::{Arg, Gpu, Kernel, Source, template};
use crate::scalar::sealed::Real as _;
use crate::{DeviceArray, Element, Result};

const WARP: usize = 32;

/// A thread has about this many of a column's rows, or more.
const ROWS_PER_THREAD: usize = 4;

/// The fewest threads that share a column.
const MIN_LANES: usize = 4;

/// What drivers keep of the local memory.
const RESERVED_BYTES: usize = 256;

pub(super) struct Kernels {
    factor: Arc<Kernel>,
    solve: Arc<Kernel>,
}

/// With at least a warp, and a thread for every few of `elements`.
fn sized<E: Element>(gpu: &Gpu, entry: &'static str, size: Size, elements: usize) -> Source {
    let threads = (elements / ROWS_PER_THREAD)
        .next_power_of_two()
        .clamp(WARP, GROUP_SIZE);
    source::<E, E>(template!("dense_qr.cl"), entry, group_size(gpu, threads))
        .define("ROWS", size.rows)
        .define("GIVEN", size.given)
        .define("COLUMNS", size.columns)
}

fn factor_source<E: Element>(gpu: &Gpu, size: Size) -> Source {
    let least = E::Real::PRECISION.literal(size.least_square::<E>().into());
    let source = sized::<E>(gpu, "qr_factor", size, size.rows * size.columns / MIN_LANES)
        .define("LEAST_SQUARE", least);
    let threads = source.group_size;
    let lanes = (threads / size.columns.next_power_of_two())
        .clamp(MIN_LANES, WARP)
        .min(threads);
    // An odd number of teams' widths puts neighbouring teams on different banks.
    let pitch = (size.rows.div_ceil(lanes) | 1) * lanes;
    let workspace = size.columns * pitch * size_of::<E>();
    let beside =
        threads * size_of::<E>() + size.columns * (size_of::<u32>() + size_of::<E::Real>());
    if workspace + beside + RESERVED_BYTES <= gpu.capabilities().local_bytes {
        source
            .define("LANES", lanes)
            .define("PITCH", pitch)
            .workspace(workspace)
    } else {
        // A warp then reads whole lines of the cache.
        source
            .define("LANES", WARP.min(threads))
            .define("PITCH", size.rows)
    }
}

impl Kernels {
    pub fn new<E: Element>(gpu: &Gpu, size: Size) -> Result<Self> {
        Ok(Self {
            factor: gpu.kernel(&factor_source::<E>(gpu, size))?,
            solve: gpu.kernel(&sized::<E>(gpu, "qr_solve", size, size.rows))?,
        })
    }

    /// # Safety
    /// These must be the kernels of `qr`, and `matrices` must have its size.
    pub unsafe fn factor<E: Element>(&self, qr: &Qr<E>, matrices: &DeviceArray<E>) -> Result<()> {
        #[rustfmt::skip]
        let args = [
            qr.factors.pointer()?, qr.lengths.pointer()?, qr.orders.gpu()?.into(),
            qr.device_ranks.gpu()?.into(), matrices.pointer()?, qr.penalty.pointer()?,
            Arg::value(qr.size.penalties as u32),
        ];
        // SAFETY: the caller vouches for the matrices, and the rest was allocated for their size.
        unsafe { self.factor.launch(qr.size.matrices, args) }
    }

    /// # Safety
    /// These must be the kernels of `qr`, and `y` and `x` must hold the same positive number of
    /// vectors for each matrix.
    pub unsafe fn solve<E: Element>(
        &self,
        qr: &Qr<E>,
        y: &DeviceArray<E>,
        x: &mut DeviceArray<E>,
    ) -> Result<()> {
        let solutions = x.len() / qr.size.columns;
        let [matrices, sides] =
            [qr.size.matrices, solutions / qr.size.matrices].map(|n| Arg::value(n as u32));
        #[rustfmt::skip]
        let args = [
            x.pointer()?, y.pointer()?, qr.factors.pointer()?, qr.lengths.pointer()?,
            qr.orders.gpu()?.into(), qr.device_ranks.gpu()?.into(), matrices, sides,
        ];
        // SAFETY: the caller vouches for the vectors, and `factor` left valid orders and ranks.
        unsafe { self.solve.launch(solutions, args) }
    }
}
