//! Parallel loops whose tasks borrow scratch memory and write to parts of one array.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;
use rayon::prelude::*;

use super::HostMemory;
use crate::Result;
use crate::budget::Budget;
use crate::lock::{Lender, LenderGuard};

/// How many times a thread comes back for more tasks, if all take equally long.
const CLAIMS_PER_THREAD: usize = 32;

type Task<'a> = dyn Fn(usize, &mut HostMemory) -> Result<()> + Sync + 'a;

/// Blocks of memory of one size, each [lent](Lender) to one thread at a time.
pub(crate) struct Pool {
    budget: Budget,
    bytes: usize,
    blocks: Lender<HostMemory>,
    lent: AtomicUsize,
}

impl Pool {
    pub fn new(budget: &Budget, bytes: usize, blocks: usize) -> Result<Self> {
        let mut pool = Self {
            budget: budget.clone(),
            bytes,
            blocks: Lender::new(Vec::new(), budget.limit().is_some()),
            lent: AtomicUsize::new(0),
        };
        pool.reserve(blocks)?;
        Ok(pool)
    }

    /// Makes sure that `blocks` can be lent at once without allocating.
    pub fn reserve(&mut self, blocks: usize) -> Result<()> {
        let mut idle = self.blocks.idle();
        while idle.len() < blocks {
            idle.push(HostMemory::zeros(&self.budget, self.bytes)?);
        }
        Ok(())
    }

    /// [Commits](HostMemory::commit) the blocks, where all of each will be written.
    pub fn commit(&mut self) {
        self.blocks.idle().iter_mut().for_each(HostMemory::commit);
    }

    pub fn block_bytes(&self) -> usize {
        self.bytes
    }

    /// How many blocks are ready to be lent.
    pub fn blocks(&self) -> usize {
        self.blocks.idle().len()
    }

    /// The size of the blocks that [`Pool::reserve`] would add.
    pub fn missing_bytes(&self, blocks: usize) -> u64 {
        blocks.saturating_sub(self.blocks()) as u64 * self.bytes as u64
    }

    /// How many blocks are in use.
    pub fn lent(&self) -> usize {
        self.lent.load(Ordering::Relaxed)
    }

    /// See [`Lender::lock`]. Blocks are lent on rayon's threads, which cannot wait, so a plan takes
    /// this lock on its caller's thread, for the whole call.
    pub fn lock(&self) -> Option<LenderGuard<'_>> {
        self.blocks.lock()
    }

    /// Runs loops on up to `threads` threads of the current rayon pool.
    pub fn team(&self, threads: usize) -> Team<'_> {
        Team {
            pool: self,
            threads,
        }
    }

    /// Calls `borrower` with a block that holds anything.
    pub fn lend(&self, borrower: impl FnOnce(&mut HostMemory) -> Result<()>) -> Result<()> {
        let make = || HostMemory::zeros(&self.budget, self.bytes);
        self.blocks.lend(make, |block| {
            self.lent.fetch_add(1, Ordering::Relaxed);
            let result = borrower(block);
            self.lent.fetch_sub(1, Ordering::Relaxed);
            result
        })
    }
}

/// Some threads, and the pool that their scratch memory comes from.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pool: &'a Pool,
    threads: usize,
}

impl Team<'_> {
    /// Calls `task` once with each number below `count`, and a block that holds anything.
    pub fn try_run(self, count: usize, task: &Task<'_>) -> Result<()> {
        let threads = self.threads.min(count);
        let claim = count.div_ceil(self.threads * CLAIMS_PER_THREAD);
        let next = AtomicUsize::new(0);
        let work = |block: &mut HostMemory| loop {
            let first = next.fetch_add(claim, Ordering::Relaxed);
            if first >= count {
                return Ok(());
            }
            (first..count.min(first + claim)).try_for_each(|index| task(index, block))?;
        };
        match threads {
            0 => Ok(()),
            1 => self.pool.lend(work),
            _ => (0..threads)
                .into_par_iter()
                .try_for_each(|_| self.pool.lend(work)),
        }
    }

    /// As [`Team::try_run`], for tasks that cannot fail.
    pub fn run(self, count: usize, task: impl Fn(usize, &mut HostMemory) + Sync) -> Result<()> {
        self.try_run(count, &|index, block| {
            task(index, block);
            Ok(())
        })
    }
}

/// A slice that several tasks write at once, in parts too scattered for `split_at_mut`.
pub(crate) struct Disjoint<'a, E> {
    start: *mut E,
    len: usize,
    borrowed: PhantomData<&'a mut [E]>,
}

// SAFETY: it stands for a `&mut [E]`, and `part` leaves each element to one thread.
unsafe impl<E: Send> Sync for Disjoint<'_, E> {}

impl<'a, E> Disjoint<'a, E> {
    pub fn new(slice: &'a mut [E]) -> Self {
        Self {
            start: slice.as_mut_ptr(),
            len: slice.len(),
            borrowed: PhantomData,
        }
    }

    /// The same memory as elements that are no more strictly aligned.
    #[inline(always)]
    pub fn cast<F: Pod>(&self) -> Disjoint<'_, F>
    where
        E: Pod,
    {
        const { assert!(align_of::<F>() <= align_of::<E>()) };
        Disjoint {
            start: self.start.cast(),
            len: self.len * size_of::<E>() / size_of::<F>(),
            borrowed: PhantomData,
        }
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *const E {
        self.start
    }

    /// As [`Disjoint::part`], for elements that other tasks may read too.
    ///
    /// # Safety
    /// No part that overlaps them may be in use.
    #[inline(always)]
    pub unsafe fn shared(&self, first: usize, len: usize) -> &[E] {
        assert!(first <= self.len && len <= self.len - first);
        // SAFETY: the elements are in bounds, and nothing writes them.
        unsafe { std::slice::from_raw_parts(self.start.add(first), len) }
    }

    /// `len` elements from `first` on. The bounds are checked.
    ///
    /// # Safety
    /// No other part that overlaps this one may be in use.
    #[inline(always)]
    pub unsafe fn part(&self, first: usize, len: usize) -> &'a mut [E] {
        assert!(first <= self.len && len <= self.len - first);
        // SAFETY: the part is in bounds, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(first), len) }
    }
}
