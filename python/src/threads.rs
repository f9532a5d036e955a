//! Where the library runs while Python goes on.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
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

/// Tells a callback or an observer that Python wants the work to end.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn poll(&self) -> ControlFlow<()> {
        if self.0.load(Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

/// Runs `work` in the pool. If a signal's handler raises an exception meanwhile, this sets `interrupt`,
/// which `work` should poll, and returns that exception.
pub fn interruptible<R: Send>(
    interrupt: &Interrupt,
    work: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    interrupt.0.store(false, Relaxed);
    let (sender, receiver) = channel();
    let (mut result, mut signal) = (None, Ok(()));
    pool()?.in_place_scope(|scope| {
        scope.spawn(|_| {
            let _hangs_up_at_the_end: std::sync::mpsc::Sender<()> = sender;
            result = Some(work());
        });
        // Python runs its handlers only on the main thread, so this one has to ask.
        while signal.is_ok()
            && receiver.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout)
        {
            signal = Python::attach(|py| py.check_signals());
        }
        interrupt.0.store(true, Relaxed);
    });
    signal?;
    result.expect("the scope has ended")
}
