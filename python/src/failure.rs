//! The library's errors as Python's.

use std::io::{self, ErrorKind};

use larmor::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};

use crate::messages::with_keywords;

pub type Result<T> = std::result::Result<T, Failure>;

pub struct Failure(PyErr);

impl Failure {
    pub fn of_type(message: String) -> Self {
        Self(PyTypeError::new_err(message))
    }

    pub fn of_value(message: String) -> Self {
        Self(PyValueError::new_err(message))
    }
}

fn is_about_content(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof
    )
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        Self(match error {
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::Driver { .. } | Error::Diverged { .. } => PyRuntimeError::new_err(message),
            Error::Refused(refusal) => PyValueError::new_err(with_keywords(&refusal)),
            // PyO3 picks the subclass of `OSError`, such as `FileNotFoundError`, by the kind.
            Error::File { cause, .. } if !is_about_content(&cause) => {
                io::Error::new(cause.kind(), message).into()
            }
            _ => PyValueError::new_err(message),
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}
