//! The exclusive prefix sum of counts on the device.

use std::sync::Arc;

use super::source::shared_source;
use super::{count, wide};
use crate::Result;
use crate::backend::{Gpu, Kernel, Memory, template};
use crate::scalar::Precision;

const COUNTS_PER_THREAD: usize = 8;

/// Each work-group adds up the totals of all chunks before its own, so they must be few.
pub(super) const MAX_CHUNKS: usize = 1024;

pub(super) struct PrefixSum {
    sum_chunks: Arc<Kernel>,
    prefix_sum: Arc<Kernel>,
    totals: Memory,
}

impl PrefixSum {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let sources = ["sum_chunks", "prefix_sum"].map(|entry| {
            shared_source(gpu.capabilities(), entry, Precision::Single)
                .define("COUNTS_PER_THREAD", COUNTS_PER_THREAD)
                .include(template!("prefix_sum.cl"))
        });
        let kernels = gpu.kernels_together(&sources)?;
        Ok(Self {
            sum_chunks: kernels[0].clone(),
            prefix_sum: kernels[1].clone(),
            totals: gpu.allocate(MAX_CHUNKS * size_of::<u32>())?,
        })
    }

    /// Replaces each `u32` in `counts`, which is not empty, by the sum of those before it.
    pub fn apply(&mut self, counts: &Memory) -> Result<()> {
        let length = counts.bytes() / size_of::<u32>();
        let at_once = COUNTS_PER_THREAD * self.prefix_sum.group_size();
        let chunk = length.div_ceil(MAX_CHUNKS).next_multiple_of(at_once);
        let chunks = length.div_ceil(chunk);
        let [counts, totals] = [counts.into(), (&self.totals).into()];
        // SAFETY: all chunks but the last are whole, and `totals` has room for each.
        unsafe {
            (self.sum_chunks).launch(chunks - 1, [counts, count(chunk), totals])?;
            (self.prefix_sum).launch(chunks, [counts, wide(length), count(chunk), totals])
        }
    }
}
