//! The number types that arrays and plans hold.

use std::fmt::{Debug, Display};

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::{Float, FloatConst, NumAssign};

/// The precision of a computation: `f32` or `f64`. Sealed.
pub trait Real:
    Element<Real = Self> + Float + FloatConst + Display + Into<f64> + sealed::Real
{
}

/// What an array can hold: a [`Real`] or a [`Complex`] of one. Sealed.
pub trait Element:
    Pod + NumAssign + Debug + Send + Sync + sealed::Element<<Self as Element>::Real>
{
    /// The type of this element's magnitude.
    type Real: Real + Factor<Self>;
}

/// What can multiply the element `E`: another `E`, or a real number if `E` is complex. Sealed.
pub trait Factor<E: Element>: Element<Real = E::Real> {}

impl<E: Element> Factor<E> for E {}
impl<T: Real> Factor<Complex<T>> for T {}

/// An element in `f64`, where solvers do their scalar arithmetic.
pub(crate) fn widened<E: Element>(value: E) -> Complex<f64> {
    let Complex { re, im } = value.into_complex();
    Complex::new(re.into(), im.into())
}

/// The inverse of [`widened`].
pub(crate) fn narrowed<E: Element>(value: Complex<f64>) -> E {
    E::from_complex(Complex::new(real::<E>(value.re), real::<E>(value.im)))
}

/// A real number in the precision of `E`.
pub(crate) fn real<E: Element>(value: f64) -> E::Real {
    sealed::Real::rounded(value)
}

pub(crate) use sealed::Precision;

pub(crate) mod sealed {
    use num_complex::Complex;

    /// A [`Real`](super::Real) as a value, so that planners need no type parameter.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum Precision {
        Single,
        Double,
    }

    pub trait Real {
        #[doc(hidden)]
        const PRECISION: Precision;
        #[doc(hidden)]
        fn rounded(value: f64) -> Self;
    }

    pub trait Element<T> {
        #[doc(hidden)]
        const IS_COMPLEX: bool;
        #[doc(hidden)]
        fn into_complex(self) -> Complex<T>;
        /// A real element keeps the real part.
        #[doc(hidden)]
        fn from_complex(value: Complex<T>) -> Self;
    }
}

macro_rules! impl_real {
    ($type:ty, $precision:ident) => {
        impl Real for $type {}

        impl sealed::Real for $type {
            const PRECISION: Precision = Precision::$precision;
            fn rounded(value: f64) -> Self {
                value as $type
            }
        }

        impl Element for $type {
            type Real = Self;
        }

        impl sealed::Element<$type> for $type {
            const IS_COMPLEX: bool = false;
            fn into_complex(self) -> Complex<Self> {
                Complex::new(self, 0.0)
            }
            fn from_complex(value: Complex<Self>) -> Self {
                value.re
            }
        }
    };
}

impl_real!(f32, Single);
impl_real!(f64, Double);

impl<T: Real> Element for Complex<T> {
    type Real = T;
}

impl<T: Real> sealed::Element<T> for Complex<T> {
    const IS_COMPLEX: bool = true;
    fn into_complex(self) -> Self {
        self
    }
    fn from_complex(value: Self) -> Self {
        value
    }
}

impl Precision {
    pub(crate) fn real_bytes(self) -> usize {
        match self {
            Self::Single => 4,
            Self::Double => 8,
        }
    }

    pub(crate) fn complex_bytes(self) -> usize {
        2 * self.real_bytes()
    }

    /// The largest relative error of one rounding.
    pub(crate) fn unit_roundoff(self) -> f64 {
        match self {
            Self::Single => f64::from(f32::EPSILON) / 2.0,
            Self::Double => f64::EPSILON / 2.0,
        }
    }
}
