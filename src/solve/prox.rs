//! The trait of regularisers, and those that need no memory.

use crate::error::{bounded_product, check_count, check_not_negative};
use crate::scalar::real;
use crate::{DeviceArray, Element, Result};

/// Of cycle spinning.
const MAX_SHIFTS: usize = 64;

/// A convex penalty `g`, known by its proximal map.
///
/// ```
/// use larmor::linalg::Identity;
/// use larmor::solve::{Fista, Prox};
/// use larmor::{Device, DeviceArray, Result, ndarray::array};
///
/// /// Zero for magnitudes up to 1, and infinite beyond.
/// struct Bounded;
///
/// impl Prox<f32> for Bounded {
///     fn prox(&mut self, x: &mut DeviceArray<f32>, _step: f64) -> Result<()> {
///         x.clip_magnitudes(1.0)
///     }
/// }
///
/// let y = DeviceArray::from_host(&Device::cpu(), &array![5.0, -3.0])?;
/// let mut x = y.zeros_like()?;
/// Fista::new(&Identity::new(y.device(), &[2]), Bounded).solve(&y, &mut x)?;
/// assert_eq!(x.to_host()?.round(), array![1.0, -1.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
pub trait Prox<E: Element> {
    /// Replaces `x` by the `z` that minimises `g(z) + ‖z - x‖² / (2 · step)`. It should not allocate.
    ///
    /// # Errors
    /// Those of the array operations, or a setting out of range.
    fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()>;

    /// Solvers call this before their first iteration, with an array like those that will follow.
    /// It is the place to check settings, to allocate, and to forget an earlier solve.
    ///
    /// # Errors
    /// As for [`Prox::prox`].
    fn prepare(&mut self, like: &DeviceArray<E>) -> Result<()> {
        let _ = like;
        Ok(())
    }
}

macro_rules! delegate {
    ($pointer:ty) => {
        impl<E: Element, P: Prox<E> + ?Sized> Prox<E> for $pointer {
            fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()> {
                P::prox(self, x, step)
            }

            fn prepare(&mut self, like: &DeviceArray<E>) -> Result<()> {
                P::prepare(self, like)
            }
        }
    };
}

delegate!(&mut P);
delegate!(Box<P>);

/// `lambda · step`, of which both are checked.
pub(super) fn threshold(lambda: f64, step: f64) -> Result<f64> {
    check_not_negative("lambda", lambda)?;
    check_not_negative("step", step)?;
    Ok(lambda * step)
}

pub(super) fn check_shifts(shifts: usize) -> Result<()> {
    check_count("cycle_spinning", shifts)?;
    bounded_product("the number of shifts", [shifts], MAX_SHIFTS).map(drop)
}

/// `λ ‖x‖²`.
///
/// ```
/// use larmor::solve::{Prox, Tikhonov};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let mut x = DeviceArray::from_host(&Device::cpu(), &array![3f32, -6.0])?;
/// Tikhonov::new(1.0).prox(&mut x, 1.0)?;
/// assert_eq!(x.to_host()?.round(), array![1.0, -2.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Tikhonov {
    lambda: f64,
}

impl Tikhonov {
    /// `lambda` is finite, and zero or more.
    pub fn new(lambda: f64) -> Self {
        Self { lambda }
    }
}

impl<E: Element> Prox<E> for Tikhonov {
    fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()> {
        x.scale(real::<E>(1.0 / (1.0 + 2.0 * threshold(self.lambda, step)?)))
    }

    fn prepare(&mut self, _: &DeviceArray<E>) -> Result<()> {
        check_not_negative("lambda", self.lambda)
    }
}

/// `λ Σ |x|`. After [`Differences`](crate::linalg::Differences) it is total variation.
///
/// ```
/// use larmor::solve::{L1, Prox};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let mut x = DeviceArray::from_host(&Device::cpu(), &array![[7f32, 0.5], [-9.0, 2.0]])?;
/// L1::new(1.0).prox(&mut x, 1.0)?;
/// assert_eq!(x.to_host()?.round(), array![[6.0, 0.0], [-8.0, 1.0]].into_dyn());
/// L1::joint(5.0).prox(&mut x, 1.0)?;
/// assert_eq!(x.to_host()?.round(), array![[3.0, 0.0], [-4.0, 0.0]].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct L1 {
    lambda: f64,
    is_joint: bool,
}

impl L1 {
    /// Sums the magnitude of each element. `lambda` is finite, and zero or more.
    pub fn new(lambda: f64) -> Self {
        Self {
            lambda,
            is_joint: false,
        }
    }

    /// Sums the length of each vector along the first axis.
    pub fn joint(lambda: f64) -> Self {
        Self {
            lambda,
            is_joint: true,
        }
    }
}

impl<E: Element> Prox<E> for L1 {
    fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()> {
        let threshold = real::<E>(threshold(self.lambda, step)?);
        if self.is_joint {
            x.shrink_jointly(threshold)
        } else {
            x.shrink_magnitudes(threshold)
        }
    }

    fn prepare(&mut self, _: &DeviceArray<E>) -> Result<()> {
        check_not_negative("lambda", self.lambda)
    }
}
