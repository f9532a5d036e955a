//! The library's errors as Python's.

use larmor::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};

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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        Self(match error {
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::Driver { .. } | Error::Diverged { .. } => PyRuntimeError::new_err(message),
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

/// The value that goes by `name`.
pub fn named<V: Clone>(argument: &str, name: &str, choices: &[(&str, V)]) -> Result<V> {
    let found = choices.iter().find(|choice| choice.0 == name);
    found.map(|choice| choice.1.clone()).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|choice| choice.0));
        Failure::of_value(format!(
            "`{argument}` is {name:?}, but must be one of {names:?}"
        ))
    })
}
