//! The crate's one error type.

use std::fmt::Display;

use crate::Message;

/// A result whose error is [`Error`].
///
/// ```
/// use larmor::{Device, Result};
///
/// let device: Result<Device> = "abacus".parse();
/// assert!(device.is_err());
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused or failed.
///
/// ```
/// use larmor::{Device, Error};
///
/// let error = "abacus".parse::<Device>().unwrap_err();
/// assert!(matches!(error, Error::InvalidArgument { argument: "device", .. }));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument has a value that the call cannot use.
    #[error("`{argument}` is {value}, but must be {expected}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The argument's name.
        argument: &'static str,
        /// What was given.
        value: String,
        /// What would work.
        expected: String,
    },

    /// An array has the wrong shape.
    #[error("`{argument}` has shape {actual:?}, but must have shape {expected:?}")]
    #[non_exhaustive]
    ShapeMismatch {
        /// The argument's name.
        argument: &'static str,
        /// The shape that was given.
        actual: Vec<usize>,
        /// The shape that would work.
        expected: Vec<usize>,
    },

    /// An array lives on another device than the rest of the operation.
    #[error("`{argument}` is on {actual}, but the operation runs on {expected}")]
    #[non_exhaustive]
    DeviceMismatch {
        /// The argument's name.
        argument: &'static str,
        /// Where the array is.
        actual: String,
        /// Where it has to be.
        expected: String,
    },

    /// A trajectory holds a coordinate that cannot be used.
    #[error("sample {sample} has the coordinate {value} on axis {axis}, which must be {expected}")]
    #[non_exhaustive]
    InvalidCoordinate {
        /// The row of the trajectory.
        sample: usize,
        /// The column of the trajectory.
        axis: usize,
        /// The coordinate.
        value: f64,
        /// What would work.
        expected: String,
    },

    /// No plan with the given precision and settings is as accurate as was asked.
    #[error("tolerance {requested:e} is out of reach: the best is {reachable:.1e}; {remedy}")]
    #[non_exhaustive]
    UnreachableTolerance {
        /// The tolerance that was asked for.
        requested: f64,
        /// The smallest tolerance that these settings reach.
        reachable: f64,
        /// What to change.
        remedy: String,
    },

    /// A size is past one of the crate's limits.
    #[error("{what} is {size}, above the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// The count, saturated at the largest `u128`.
        size: u128,
        /// The largest count that works.
        limit: u128,
    },

    /// The device has too little memory. Against a [limit](crate::Device::with_memory_limit), the
    /// figures are that limit and the total so far, which later steps may exceed.
    #[error("{device} has {available} bytes available, but {needed} bytes are needed")]
    #[non_exhaustive]
    OutOfMemory {
        /// The device's name.
        device: String,
        /// Bytes needed.
        needed: u64,
        /// Bytes that could be had.
        available: u64,
    },

    /// A device does not exist or cannot be opened.
    #[error("{device} is not available: {reason}")]
    #[non_exhaustive]
    DeviceUnavailable {
        /// The device's name.
        device: String,
        /// Why not.
        reason: String,
    },

    /// A device lacks something that the call needs.
    #[error("{device} does not support {feature}")]
    #[non_exhaustive]
    Unsupported {
        /// The device's name.
        device: String,
        /// What it lacks.
        feature: String,
    },

    /// A GPU driver or kernel compiler reported a failure.
    #[error("{operation} failed: {message}")]
    #[non_exhaustive]
    Driver {
        /// What was being done.
        operation: &'static str,
        /// The driver's own words.
        message: String,
    },

    /// An iteration moved away from the solution, or could not go on.
    #[error("{solver} diverged in iteration {iteration}: {reason}")]
    #[non_exhaustive]
    Diverged {
        /// The method's name.
        solver: &'static str,
        /// Counted from 1.
        iteration: usize,
        /// What was seen, and what may help.
        reason: String,
    },

    /// A preconditioner would have to divide by zero, or by what rounding left of it.
    #[error("the pivot of row {row} is zero, so the matrix is singular or needs another order")]
    #[non_exhaustive]
    ZeroPivot {
        /// The row or, in a matrix of blocks, the row of blocks.
        row: usize,
    },

    /// A scan is ambiguous, or cannot be reconstructed as it is described. The message has the hints
    /// that would settle it.
    #[error("{0}")]
    Refused(Message),

    /// The caller's observer asked for the work to end.
    #[error("it was cancelled")]
    Cancelled,

    /// A file cannot be read or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: std::path::PathBuf,
        /// The system's error. Content that is at fault has the kind `InvalidData`, or `UnexpectedEof`
        /// if it is cut short, or `InvalidInput` if it is complex where real numbers were asked for.
        cause: std::io::Error,
    },

    /// Another [rank](crate::Ranks) has failed, or is out of step with this one.
    #[error("rank {rank}: {message}")]
    #[non_exhaustive]
    Rank {
        /// Its number among all ranks.
        rank: usize,
        /// Its error.
        message: String,
    },

    /// An error of the caller's own, from an [operator](crate::linalg::Operator) or a
    /// [regulariser](crate::solve::Prox) that it wrote.
    #[error(transparent)]
    Custom(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn invalid(
        argument: &'static str,
        value: impl Display,
        expected: impl Display,
    ) -> Self {
        Self::InvalidArgument {
            argument,
            value: value.to_string(),
            expected: expected.to_string(),
        }
    }

    pub(crate) fn shape(argument: &'static str, actual: &[usize], expected: &[usize]) -> Self {
        Self::ShapeMismatch {
            argument,
            actual: actual.to_vec(),
            expected: expected.to_vec(),
        }
    }

    /// The choice that goes by `name`.
    pub(crate) fn choose<V, const N: usize>(
        argument: &'static str,
        name: &str,
        choices: [(&str, V); N],
    ) -> Result<V> {
        let names = choices.each_ref().map(|(name, _)| *name);
        match choices.into_iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Ok(value),
            None => Err(Self::invalid(
                argument,
                format_args!("{name:?}"),
                format_args!("one of {names:?}"),
            )),
        }
    }

    /// Says which file or hint is at fault. Failures of the machine, and of a file that they name
    /// already, stay as they are.
    pub(crate) fn about(self, subject: impl Into<Message>) -> Self {
        let cause = match self {
            Self::Refused(message) => message,
            Self::InvalidArgument { .. }
            | Self::ShapeMismatch { .. }
            | Self::InvalidCoordinate { .. }
            | Self::TooLarge { .. } => self.to_string().into(),
            _ => return self,
        };
        Self::Refused(subject.into().then(": ").then(cause))
    }

    /// States the limit of a part that had this `share` of `tolerance` as one of the whole.
    pub(crate) fn of_share(mut self, tolerance: f64, share: f64) -> Self {
        if let Self::UnreachableTolerance {
            requested,
            reachable,
            ..
        } = &mut self
        {
            // The margin covers rounding to the two digits that are printed.
            (*requested, *reachable) = (tolerance, 1.1 * *reachable / share);
        }
        self
    }

    pub(crate) fn driver(operation: &'static str, message: impl Display) -> Self {
        Self::Driver {
            operation,
            message: message.to_string(),
        }
    }
}

/// The product of `factors`, or [`Error::TooLarge`] if it exceeds `limit`.
pub(crate) fn bounded_product(
    what: &'static str,
    factors: impl IntoIterator<Item = usize>,
    limit: usize,
) -> Result<usize> {
    let size = factors
        .into_iter()
        .fold(1u128, |size, factor| size.saturating_mul(factor as u128));
    let limit = limit as u128;
    if size > limit {
        return Err(Error::TooLarge { what, size, limit });
    }
    Ok(size as usize)
}

/// Refuses a count of zero.
pub(crate) fn check_count(argument: &'static str, count: usize) -> Result<()> {
    match count {
        0 => Err(Error::invalid(argument, 0, "at least 1")),
        _ => Ok(()),
    }
}

/// Refuses a negative number, an infinity or a NaN.
pub(crate) fn check_not_negative(argument: &'static str, value: f64) -> Result<()> {
    if value >= 0.0 && value.is_finite() {
        Ok(())
    } else {
        Err(Error::invalid(argument, value, "finite, and zero or more"))
    }
}

/// Refuses zero, a negative number, an infinity or a NaN.
pub(crate) fn check_positive(argument: &'static str, value: f64) -> Result<()> {
    if value > 0.0 && value.is_finite() {
        Ok(())
    } else {
        Err(Error::invalid(argument, value, "finite and positive"))
    }
}

pub(crate) fn check_tolerance(tolerance: f64) -> Result<()> {
    if tolerance > 0.0 && tolerance < 1.0 {
        Ok(())
    } else {
        Err(Error::invalid(
            "tolerance",
            tolerance,
            "above 0 and below 1",
        ))
    }
}
