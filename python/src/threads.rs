//! Where the library runs while Python goes on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use larmor::Device;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::failure::Result;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// This process's pool. A forked child, such as a data loader, would wait for ever on its parent's.
fn pool() -> Result<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let (mut latest, process) = (
        POOL.lock().unwrap_or_else(PoisonError::into_inner),
        std::process::id(),
    );
    if let Some((_, pool)) = latest.filter(|&(owner, _)| owner == process) {
        return Ok(pool);
    }
    let pool = ThreadPoolBuilder::new()
        .build()
        .map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    Ok(latest.insert((process, Box::leak(Box::new(pool)))).1)
}

pub fn pooled<R: Send>(work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    pool()?.install(work)
}

/// For work that a GPU only has to queue, which takes less time than waking a thread.
pub fn pooled_on_cpu<R: Send>(
    device: &Device,
    work: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    if *device == Device::cpu() {
        pooled(work)
    } else {
        work()
    }
}

/// Raises the flag that `work` is given when a signal's handler raises an exception, and then returns that.
pub fn interruptible<R: Send>(work: impl FnOnce(&AtomicBool) -> Result<R> + Send) -> Result<R> {
    let (stop, (sender, receiver)) = (&AtomicBool::new(false), channel());
    let (mut result, mut signal) = (None, Ok(()));
    pool()?.in_place_scope(|scope| {
        scope.spawn(|_| {
            let _hangs_up_at_the_end: std::sync::mpsc::Sender<()> = sender;
            result = Some(work(stop));
        });
        // Python runs its handlers only on the main thread, so this one has to ask.
        while signal.is_ok()
            && receiver.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout)
        {
            signal = Python::attach(|py| py.check_signals());
        }
        stop.store(true, Relaxed);
    });
    signal?;
    result.expect("the scope has ended")
}
