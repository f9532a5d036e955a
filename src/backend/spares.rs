//! Freed blocks of a GPU's memory, kept for the next allocation of the same size.
//!
//! A driver takes longer to allocate and free than a slice takes to solve, and waits for the queue to free.
//! A queue runs in order, so later work on it can have a block at once.

use std::collections::VecDeque;

use super::MemoryHandle;

/// Finding a size goes through all blocks.
const MAX_BLOCKS: usize = 1024;

#[derive(Default)]
pub(super) struct Spares {
    /// With their sizes. The newest is last.
    blocks: VecDeque<(usize, MemoryHandle)>,
    bytes: u64,
}

impl Spares {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn add(&mut self, bytes: usize, handle: MemoryHandle) {
        self.bytes += bytes as u64;
        self.blocks.push_back((bytes, handle));
    }

    pub fn take(&mut self, bytes: usize) -> Option<MemoryHandle> {
        let newest = self.blocks.iter().rposition(|block| block.0 == bytes)?;
        self.remove(newest).map(|block| block.1)
    }

    /// The oldest block, if they are too many or hold more than `most_bytes`.
    pub fn take_excess(&mut self, most_bytes: u64) -> Option<(usize, MemoryHandle)> {
        let is_full = self.bytes > most_bytes || self.blocks.len() > MAX_BLOCKS;
        is_full.then(|| self.remove(0))?
    }

    fn remove(&mut self, index: usize) -> Option<(usize, MemoryHandle)> {
        let block = self.blocks.remove(index)?;
        self.bytes -= block.0 as u64;
        Some(block)
    }
}

#[test]
fn freed_memory_is_used_again_within_its_bound_and_not_under_a_limit() -> crate::Result<()> {
    use crate::budget::Budget;
    use crate::lock::locked;

    for device in super::testing::devices_under_test() {
        let Some(backend) = device
            .gpu()
            .map(|gpu| gpu.driver.backend.sibling())
            .transpose()?
            .flatten()
        else {
            continue;
        };
        let gpu = super::Gpu::new("gpu".into(), backend, Budget::unlimited("gpu"), 1000);
        let spare = || locked(&gpu.driver.spares).bytes();
        let first = gpu.allocate(400)?.handle().0;
        assert_eq!((spare(), gpu.budget.held()), (400, 0));
        assert_eq!(gpu.allocate(400)?.handle().0, first);
        drop([gpu.allocate(300)?, gpu.allocate(500)?, gpu.allocate(2000)?]);
        assert_eq!(spare(), 800);
        drop(gpu.with_budget(gpu.budget.limited(1000)).allocate(300)?);
        assert_eq!(spare(), 500);

        let sibling = gpu.sibling()?.expect("the driver has given one before");
        assert!(sibling.zeros(64)?.copy_from(&gpu.zeros(64)?).is_err());
        drop(sibling);
        assert_eq!(spare(), 628);
    }
    Ok(())
}
