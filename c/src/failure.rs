//! Errors and panics as a status and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use larmor::Error;

use crate::{LARMOR_FAILED, LARMOR_INVALID, LARMOR_OK, LARMOR_OUT_OF_MEMORY, LARMOR_UNAVAILABLE};

pub type Result<T> = std::result::Result<T, Failure>;

thread_local!(static MESSAGE: RefCell<CString> = RefCell::default());

pub struct Failure {
    status: i32,
    message: String,
}

impl Failure {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self {
            status: LARMOR_INVALID,
            message: message.into(),
        }
    }

    pub fn null(argument: &str) -> Self {
        Self::invalid(format!("`{argument}` is null"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::OutOfMemory { .. } => LARMOR_OUT_OF_MEMORY,
            Error::DeviceUnavailable { .. } | Error::Unsupported { .. } => LARMOR_UNAVAILABLE,
            Error::Driver { .. } | Error::Diverged { .. } => LARMOR_FAILED,
            _ => LARMOR_INVALID,
        };
        Self {
            status,
            message: error.to_string(),
        }
    }
}

pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("it has no NUL")
}

/// The status of a `call`, whose message this keeps. No panic passes.
pub fn guarded(call: impl FnOnce() -> Result<()>) -> i32 {
    let outcome = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text
            .or(panic.downcast_ref::<&str>().copied())
            .unwrap_or("a panic");
        Err(Failure {
            status: LARMOR_FAILED,
            message: format!("larmor has a bug: {text}"),
        })
    });
    let (status, message) = match outcome {
        Ok(()) => (LARMOR_OK, String::new()),
        Err(Failure { status, message }) => (status, message),
    };
    // A thread that is ending, as in a static destructor, has no place for it.
    let _ = MESSAGE.try_with(|last| last.replace(c_text(&message)));
    status
}

pub fn last_message() -> *const c_char {
    MESSAGE
        .try_with(|last| last.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}
