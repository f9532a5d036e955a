//! Notices that this process is a forked child. It lacks the threads of an OpenCL driver, and would wait for them for ever.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) const REASON: &str =
    "OpenCL was loaded before this process was forked; spawn the process instead";

static HAS_HAPPENED: AtomicBool = AtomicBool::new(false);

/// Starts to watch for forks. Only Linux needs it: elsewhere, programs such as Python spawn their workers.
pub(super) fn watch() {
    #[cfg(target_os = "linux")]
    {
        extern "C" fn in_child() {
            HAS_HAPPENED.store(true, Relaxed);
        }
        // SAFETY: the handler only stores a flag.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

pub(crate) fn has_happened() -> bool {
    HAS_HAPPENED.load(Relaxed)
}
