//! How the operations share their work among the host's threads.

use fearless_simd::Level;
use rayon::prelude::*;

use crate::cpu::simd::{kernel, with_simd};

/// The elements that one task handles. Less work than two of these stays on the calling thread.
pub(crate) const TASK: usize = 1 << 15;

/// The columns whose running sums are kept on the stack while a batch is walked.
pub(crate) const COLUMNS: usize = 256;

/// Compiles `body`, which must be `#[inline(always)]`, for the widest vectors of this processor.
/// It pays where arithmetic is the limit, not memory.
#[inline(always)]
pub(crate) fn vectorised<R>(body: impl FnOnce() -> R) -> R {
    with_simd!(Level::new(), simd => kernel!(simd, { body() }))
}

/// Calls `body` with the start and the elements of each block of `out`, where an element of `out`
/// takes `cost` elements to compute.
pub(crate) fn for_blocks<E: Send>(
    out: &mut [E],
    cost: usize,
    body: impl Fn(usize, &mut [E]) + Sync,
) {
    // Behind `dyn`, all bodies share one copy of rayon's loop, which takes long to compile.
    for_blocks_dyn(out, cost, &body);
}

#[inline(never)]
fn for_blocks_dyn<E: Send>(out: &mut [E], cost: usize, body: &(dyn Fn(usize, &mut [E]) + Sync)) {
    let block = (TASK / cost.max(1)).max(COLUMNS);
    if out.len() >= 2 * block {
        let blocks = out.par_chunks_mut(block).enumerate();
        blocks.for_each(|(index, out)| body(index * block, out));
    } else if !out.is_empty() {
        body(0, out);
    }
}

/// As [`for_blocks`], with blocks that each lie within one row of `row_length` elements.
pub(crate) fn for_row_parts<E: Send>(
    out: &mut [E],
    row_length: usize,
    body: impl Fn(usize, &mut [E]) + Sync,
) {
    for_blocks(out, 1, |mut start, mut rest| {
        while !rest.is_empty() {
            let length = rest.len().min(row_length - start % row_length);
            let (part, tail) = rest.split_at_mut(length);
            body(start, part);
            (start, rest) = (start + length, tail);
        }
    });
}

// Each loop below takes its own copy of `new`, which should capture by value. A constant behind a
// reference might alias the output, and reloading it keeps the loop from vectorising.

/// `out[i] = new(out[i])`.
pub(crate) fn update<E: Copy + Send>(out: &mut [E], new: impl Fn(E) -> E + Copy + Sync) {
    for_blocks(out, 1, |_, out| {
        let own = new;
        out.iter_mut().for_each(|y| *y = own(*y));
    });
}

/// `out[i] = new(out[i], x[i])`, where `x` repeats if it is shorter.
pub(crate) fn update_with<E: Copy + Send, X: Copy + Sync>(
    out: &mut [E],
    x: &[X],
    new: impl Fn(E, X) -> E + Copy + Sync,
) {
    for_row_parts(out, x.len(), |start, out| {
        let own = new;
        for (y, &x) in out.iter_mut().zip(&x[start % x.len()..]) {
            *y = own(*y, x);
        }
    });
}

/// `out[i] = new(a[i], b[i])`, where `a` and `b` repeat. The shorter's length divides the other's.
pub(crate) fn combine<E: Send, A: Copy + Sync, B: Copy + Sync>(
    out: &mut [E],
    a: &[A],
    b: &[B],
    new: impl Fn(A, B) -> E + Copy + Sync,
) {
    for_row_parts(out, a.len().min(b.len()), |start, out| {
        let own = new;
        let pairs = a[start % a.len()..].iter().zip(&b[start % b.len()..]);
        for (y, (&a, &b)) in out.iter_mut().zip(pairs) {
            *y = own(a, b);
        }
    });
}
