//! Locks that outlive a panic, and the sharing of a plan's scratch memory among threads.

use std::hint::spin_loop;
use std::sync::{Condvar, LockResult, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A thread tries this often before it sleeps. The pauses let another take the lock several times in a row.
const ATTEMPTS: u32 = 300;
const BETWEEN_ATTEMPTS: Duration = Duration::from_micros(3);
use std::thread::{self, ThreadId};

use crate::Result;

/// The guard, even if a holder has panicked. Our locks guard scratch memory, caches and drivers'
/// handles, which a panic leaves usable.
pub(crate) fn unpoisoned<G>(guard: LockResult<G>) -> G {
    guard.unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn locked<V>(mutex: &Mutex<V>) -> MutexGuard<'_, V> {
    unpoisoned(mutex.lock())
}

/// As [`locked`], but a thread that must wait spins at first.
pub(crate) fn locked_spinning<V>(mutex: &Mutex<V>) -> MutexGuard<'_, V> {
    if let Ok(guard) = mutex.try_lock() {
        return guard;
    }
    let start = Instant::now();
    for attempt in 1..=ATTEMPTS {
        while start.elapsed() < attempt * BETWEEN_ATTEMPTS {
            spin_loop();
        }
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
    }
    locked(mutex)
}

/// Scratch buffers that are each lent to one borrower at a time.
///
/// Without a memory limit, callers that overlap each get a buffer, which is kept for later calls.
/// Under a limit they [wait for each other](Self::lock) instead, so that sharing a plan takes no more
/// memory than was planned.
#[derive(Debug)]
pub(crate) struct Lender<V> {
    idle: Mutex<Vec<V>>,
    is_limited: bool,
}

impl<V> Lender<V> {
    pub fn new(buffers: Vec<V>, is_limited: bool) -> Self {
        Self {
            idle: Mutex::new(buffers),
            is_limited,
        }
    }

    pub fn idle(&self) -> MutexGuard<'_, Vec<V>> {
        locked(&self.idle)
    }

    /// Under a memory limit, waits until no other thread holds this lock.
    ///
    /// Where waiting could deadlock, it returns at once and the lock has several holders:
    /// - if a holder is this thread, or waits for it through any chain of these locks;
    /// - on a thread of a rayon pool. Such a thread starts a new task whenever its own is waiting, so
    ///   the holder, or work that the holder waits for, may be further down its stack.
    pub fn lock(&self) -> Option<LenderGuard<'_>> {
        self.is_limited.then(|| LenderGuard::new(&self.is_limited))
    }

    /// Calls `borrower` with an idle buffer, or else with a new one from `make`. It never waits.
    /// Under a limit the new buffer is freed afterwards, so that it cannot starve later work.
    pub fn lend<R>(
        &self,
        make: impl FnOnce() -> Result<V>,
        borrower: impl FnOnce(&mut V) -> Result<R>,
    ) -> Result<R> {
        let idle = self.idle().pop();
        let is_kept = idle.is_some() || !self.is_limited;
        let mut buffer = match idle {
            Some(buffer) => buffer,
            None => make()?,
        };
        let result = borrower(&mut buffer);
        if is_kept {
            self.idle().push(buffer);
        }
        result
    }
}

/// A thread, and the address of a lock that it holds or waits for.
#[derive(Clone, Copy, PartialEq)]
struct Edge {
    thread: ThreadId,
    lock: usize,
}

/// The wait-for graph of all lenders' locks. It has no cycle, as no thread waits if it would close one.
struct Graph {
    holding: Vec<Edge>,
    waiting: Vec<Edge>,
}

static GRAPH: Mutex<Graph> = Mutex::new(Graph {
    holding: Vec::new(),
    waiting: Vec::new(),
});
static RELEASED: Condvar = Condvar::new();

impl Graph {
    fn holders(&self, lock: usize) -> impl Iterator<Item = ThreadId> {
        let edges = self.holding.iter().filter(move |edge| edge.lock == lock);
        edges.map(|edge| edge.thread)
    }

    /// Whether `lock` cannot be released before `thread` goes on.
    fn depends_on(&self, lock: usize, thread: ThreadId) -> bool {
        self.holders(lock).any(|holder| {
            let awaited = self.waiting.iter().find(|edge| edge.thread == holder);
            holder == thread || awaited.is_some_and(|edge| self.depends_on(edge.lock, thread))
        })
    }
}

/// Holds a [`Lender::lock`] until it is dropped.
pub(crate) struct LenderGuard<'a> {
    edge: Edge,
    /// The borrow keeps the lender, whose address names the lock, in its place.
    _lender: &'a bool,
}

impl<'a> LenderGuard<'a> {
    fn new(lender: &'a bool) -> Self {
        let edge = Edge {
            thread: thread::current().id(),
            lock: std::ptr::from_ref(lender).addr(),
        };
        let may_wait = rayon::current_thread_index().is_none();
        let mut graph = locked(&GRAPH);
        if may_wait && !graph.depends_on(edge.lock, edge.thread) {
            graph.waiting.push(edge);
            let is_held = |graph: &mut Graph| graph.holders(edge.lock).next().is_some();
            graph = unpoisoned(RELEASED.wait_while(graph, is_held));
            graph.waiting.retain(|&other| other != edge);
        }
        graph.holding.push(edge);
        Self {
            edge,
            _lender: lender,
        }
    }
}

impl Drop for LenderGuard<'_> {
    fn drop(&mut self) {
        let mut graph = locked(&GRAPH);
        if let Some(place) = graph.holding.iter().position(|&edge| edge == self.edge) {
            graph.holding.swap_remove(place);
        }
        if graph.waiting.iter().any(|edge| edge.lock == self.edge.lock) {
            RELEASED.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use rayon::prelude::*;

    use super::*;

    /// One buffer, and a count of the extra ones that were made.
    struct Counted(Lender<()>, AtomicUsize);

    impl Counted {
        fn new(is_limited: bool) -> Self {
            Self(Lender::new(vec![()], is_limited), AtomicUsize::new(0))
        }

        fn borrow(&self, borrower: impl FnOnce()) {
            let _guard = self.0.lock();
            let make = || {
                self.1.fetch_add(1, Relaxed);
                Ok(())
            };
            let run = |_: &mut ()| {
                borrower();
                Ok(())
            };
            self.0.lend(make, run).unwrap();
        }

        fn made(&self) -> usize {
            self.1.load(Relaxed)
        }

        fn kept(&self) -> usize {
            self.0.idle().len()
        }
    }

    #[test]
    fn threads_under_a_limit_share_the_planned_buffers() {
        let [outer, inner] = [true; 2].map(Counted::new);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..200 {
                        outer.borrow(|| inner.borrow(thread::yield_now));
                        inner.borrow(thread::yield_now);
                    }
                });
            }
        });
        assert_eq!([outer.made(), inner.made()], [0, 0]);
    }

    #[test]
    fn threads_without_a_limit_overlap_and_keep_their_buffers() {
        let (lender, barrier) = (Counted::new(false), Barrier::new(3));
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| lender.borrow(|| _ = barrier.wait()));
            }
        });
        assert_eq!(lender.kept(), 3);
    }

    #[test]
    fn a_cycle_of_borrowers_is_broken_by_one_temporary_buffer() {
        for length in 1..=3 {
            let lenders: Vec<_> = (0..length).map(|_| Counted::new(true)).collect();
            let barrier = &Barrier::new(length);
            thread::scope(|scope| {
                for (first, second) in lenders.iter().zip(lenders.iter().cycle().skip(1)) {
                    scope.spawn(move || {
                        first.borrow(|| {
                            barrier.wait();
                            second.borrow(|| ());
                        });
                    });
                }
            });
            assert_eq!(lenders.iter().map(Counted::made).sum::<usize>(), 1);
            assert!(lenders.iter().all(|lender| lender.kept() == 1));
        }
    }

    #[test]
    fn rayon_tasks_that_the_holder_waits_for_get_temporary_buffers() {
        let lender = Counted::new(true);
        lender.borrow(|| (0..16).into_par_iter().for_each(|_| lender.borrow(|| ())));
        assert_eq!((lender.made(), lender.kept()), (16, 1));
    }

    #[test]
    fn a_panic_releases_the_lock() {
        let lender = Counted::new(true);
        let panicked = thread::scope(|scope| scope.spawn(|| lender.borrow(|| panic!())).join());
        assert!(panicked.is_err());
        lender.borrow(|| ());
    }
}
