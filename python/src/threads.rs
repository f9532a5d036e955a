//! Where the library runs while Python goes on.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use larmor::{Device, Error};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::failure::Result;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
const CALL_INTERVAL: Duration = Duration::from_millis(1);

/// A panic in another call leaves nothing half done that a later one relies on, so poison is ignored.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This process's pool. A forked child, such as a data loader, would wait for ever on its parent's.
fn pool() -> Result<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut latest = locked(&POOL);
    let process = std::process::id();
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

type PythonCall = Box<dyn FnOnce(Python<'_>) + Send>;

/// The Python thread that waits for some work. Libraries keep their stream and their modes with a thread.
pub struct Caller(Sender<PythonCall>);

impl Caller {
    /// Runs a `call` there. Meanwhile this thread serves the pool, since the call may call the library.
    pub fn run(
        &self,
        call: impl FnOnce(Python<'_>) -> PyResult<()> + Send + 'static,
    ) -> Result<()> {
        let (sender, receiver) = channel();
        let _ = self.0.send(Box::new(move |py| _ = sender.send(call(py))));
        loop {
            match receiver.recv_timeout(CALL_INTERVAL) {
                Ok(result) => return Ok(result?),
                Err(RecvTimeoutError::Timeout) => _ = rayon::yield_now(),
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Cancelled.into()),
            }
        }
    }
}

/// Runs `work` in the pool. If a signal's handler raises an exception meanwhile, this sets `interrupt`,
/// which `work` should poll, and returns that exception.
pub fn interruptible<R: Send>(
    interrupt: &Interrupt,
    work: impl FnOnce(&Caller) -> Result<R> + Send,
) -> Result<R> {
    interrupt.0.store(false, Relaxed);
    let (sender, receiver) = channel::<PythonCall>();
    let (mut result, mut signal) = (None, Ok(()));
    pool()?.in_place_scope(|scope| {
        // It hangs up when the work ends.
        scope.spawn(|_| result = Some(work(&Caller(sender))));
        while signal.is_ok() {
            match receiver.recv_timeout(SIGNAL_INTERVAL) {
                Ok(call) => Python::attach(call),
                // Python runs its handlers only on the main thread, so this one has to ask.
                Err(RecvTimeoutError::Timeout) => signal = Python::attach(|py| py.check_signals()),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        interrupt.0.store(true, Relaxed);
        drop(receiver);
    });
    signal?;
    result.expect("the scope has ended")
}
