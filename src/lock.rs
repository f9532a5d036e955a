//! Locks that outlive a panic, and lending without holding one.

use std::sync::{LockResult, Mutex, MutexGuard, PoisonError};

use crate::Result;

/// The guard, even if a holder has panicked. Our locks guard scratch memory, caches and drivers'
/// handles, which a panic leaves usable.
pub(crate) fn unpoisoned<G>(guard: LockResult<G>) -> G {
    guard.unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn locked<V>(mutex: &Mutex<V>) -> MutexGuard<'_, V> {
    unpoisoned(mutex.lock())
}

/// Calls `borrower` with one of the `idle` values, or else with a new one that then joins them.
///
/// It never waits for a value: a rayon thread that waits for a task runs others meanwhile, and one
/// of those could ask for the value that the thread already holds.
pub(crate) fn lend<V, R>(
    idle: &Mutex<Vec<V>>,
    make: impl FnOnce() -> Result<V>,
    borrower: impl FnOnce(&mut V) -> Result<R>,
) -> Result<R> {
    let found = locked(idle).pop();
    let mut value = found.map_or_else(make, Ok)?;
    let result = borrower(&mut value);
    locked(idle).push(value);
    result
}
