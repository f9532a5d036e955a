//! The launches of `kernels/dense_qr.cl`. Sizes are rounded up, so that few kernels serve all.

use std::sync::Arc;

use super::{Penalty, Qr, Size};
use crate::array::launch::{GROUP_SIZE, group_size, source};
use crate::backend::{Arg, Gpu, Kernel, Source, Template, template};
use crate::{DeviceArray, Element, Result};

const FILE: Template = template!("dense_qr.cl");

const WARP: usize = 32;

/// A thread of a team has about this many of a column's rows, or more.
const ROWS_PER_LANE: usize = 4;

/// What drivers keep of the local memory, and the steps in which a matrix's share of it grows.
const RESERVED_BYTES: usize = 256;
const WORKSPACE_STEP: usize = 4 << 10;

pub(super) struct Solver(Arc<Kernel>);

impl Solver {
    pub fn new<E: Element>(gpu: &Gpu, size: Size) -> Result<Self> {
        let rows = size.rows.next_power_of_two();
        let threads = group_size(gpu, (rows / ROWS_PER_LANE).clamp(WARP, GROUP_SIZE));
        let source = source::<E, E>(FILE, "qr_solve", threads)
            .define("HELD", (rows / threads).max(ROWS_PER_LANE));
        gpu.kernel(&source).map(Self)
    }
}

/// The kernel that factors, and the distance between its columns.
fn factor_source<E: Element>(gpu: &Gpu, size: Size) -> (Source, usize) {
    let [rows, columns] = [size.rows, size.columns].map(usize::next_power_of_two);
    let threads = group_size(
        gpu,
        (rows * columns / (4 * ROWS_PER_LANE)).clamp(WARP, GROUP_SIZE),
    );
    let lanes = (threads / columns).clamp(ROWS_PER_LANE, WARP).min(threads);
    let most_columns = columns.max(64);
    // An odd number of teams' widths puts neighbouring teams on different banks.
    let pitch = (size.rows.div_ceil(lanes) | 1) * lanes;
    let workspace = (size.columns * pitch * size_of::<E>()).next_multiple_of(WORKSPACE_STEP);
    let beside =
        threads * size_of::<E>() + most_columns * (size_of::<u32>() + size_of::<E::Real>());
    let source = source::<E, E>(FILE, "qr_factor", threads).define("MOST_COLUMNS", most_columns);
    match workspace + beside + RESERVED_BYTES <= gpu.capabilities().local_bytes {
        true => (source.define("LANES", lanes).workspace(workspace), pitch),
        // A warp then reads whole lines of the cache.
        false => (source.define("LANES", WARP.min(threads)), size.rows),
    }
}

impl Size {
    /// A kernel's `Size`, and its `given`.
    fn arguments(self) -> [Arg<'static>; 2] {
        [
            Arg::value([self.rows as u32, self.columns as u32]),
            Arg::value(self.given as u32),
        ]
    }
}

impl<E: Element> Qr<E> {
    pub(super) fn factor_on_gpu(
        &self,
        gpu: &Gpu,
        matrices: &DeviceArray<E>,
        penalty: Penalty<'_, E>,
    ) -> Result<()> {
        let ((source, pitch), [size, given]) =
            (factor_source::<E>(gpu, self.size), self.size.arguments());
        #[rustfmt::skip]
        let args = [
            self.factors.pointer()?, self.lengths.pointer()?, self.orders.gpu()?.into(),
            self.device_ranks.gpu()?.into(), size, given, matrices.pointer()?,
            penalty.matrices.pointer()?, Arg::value(penalty.count as u32), Arg::value(penalty.weight),
            Arg::value(self.size.least_square::<E>()), Arg::value(pitch as u32),
        ];
        // SAFETY: the size is that of the matrices and the penalty, and the rest was allocated for it.
        unsafe { gpu.kernel(&source)?.launch(self.size.matrices, args) }
    }

    /// # Safety
    /// `y` and `x` must hold the same positive number of vectors for each matrix.
    pub(super) unsafe fn solve_on_gpu(
        &self,
        solver: &Solver,
        y: &DeviceArray<E>,
        x: &mut DeviceArray<E>,
    ) -> Result<()> {
        let (solutions, [size, given]) = (x.len() / self.size.columns, self.size.arguments());
        let [matrices, sides] =
            [self.size.matrices, solutions / self.size.matrices].map(|n| Arg::value(n as u32));
        #[rustfmt::skip]
        let args = [
            x.pointer()?, y.pointer()?, self.factors.pointer()?, self.lengths.pointer()?,
            self.orders.gpu()?.into(), self.device_ranks.gpu()?.into(), size, given, matrices, sides,
        ];
        // SAFETY: the caller vouches for the vectors, and every rank is at most the columns.
        unsafe { solver.0.launch(solutions, args) }
    }
}
