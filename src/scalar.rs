//! The number types that arrays and plans hold.

use std::fmt::{Debug, Display};

use bytemuck::Pod;
use half::f16;
use num_complex::Complex;
use num_traits::{Float, FloatConst, NumAssign};

/// The precision of a computation: `f32` or `f64`. Sealed.
///
/// ```
/// use larmor::Real;
///
/// fn wavelength<T: Real>(radians_per_pixel: T) -> f64 {
///     (T::TAU() / radians_per_pixel).into()
/// }
///
/// assert_eq!(wavelength(std::f32::consts::PI), 2.0);
/// ```
pub trait Real:
    Element<Real = Self, Single = f32>
    + Float
    + FloatConst
    + Display
    + Into<f64>
    + sealed::Real
    + sealed::Part
{
    /// The tolerance of a transform in this precision, unless another is asked for.
    const DEFAULT_TOLERANCE: f64;
}

/// What an array can hold: an [`Element`], or a real or complex [`f16`](struct@f16), which can only be
/// [converted](crate::DeviceArray::assign_converted). Sealed.
///
/// ```
/// use larmor::{Complex, Device, DeviceArray, Storable, half::f16};
///
/// fn bytes<E: Storable>(x: &DeviceArray<E>) -> usize {
///     x.len() * size_of::<E>()
/// }
///
/// assert_eq!(bytes(&DeviceArray::<Complex<f16>>::zeros(&Device::cpu(), &[3])?), 12);
/// # Ok::<(), larmor::Error>(())
/// ```
pub trait Storable: Pod + Debug + Send + Sync + sealed::Storable {
    /// `f32` for a real type, and `Complex<f32>` for a complex one. Types that share it convert into
    /// each other.
    type Single;
}

/// What operations compute with: a [`Real`] or a [`Complex`] of one. Sealed.
///
/// ```
/// use larmor::{Complex, Device, DeviceArray, Element, Result};
///
/// fn norm_of_four<E: Element>(value: E) -> Result<E::Real> {
///     let mut x = DeviceArray::zeros(&Device::cpu(), &[4])?;
///     x.fill(value)?;
///     x.norm()
/// }
///
/// assert_eq!(norm_of_four(Complex::new(3.0f32, 4.0))?, norm_of_four(5.0f32)?);
/// # Ok::<(), larmor::Error>(())
/// ```
pub trait Element: Storable + NumAssign + sealed::Element<<Self as Element>::Real> {
    /// The type of this element's magnitude.
    type Real: Real + Factor<Self>;
}

/// What can multiply the element `E`: another `E`, or a real number if `E` is complex. Sealed.
///
/// ```
/// use larmor::{Complex, Device, DeviceArray, ndarray::array};
///
/// let mut x = DeviceArray::from_host(&Device::cpu(), &array![Complex::new(1.0f32, 2.0)])?;
/// x.scale(2.0)?;
/// x.scale(Complex::I)?;
/// assert_eq!(x.to_host()?[0], Complex::new(-4.0, 2.0));
/// # Ok::<(), larmor::Error>(())
/// ```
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
    sealed::Part::rounded(value)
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

    /// A real number as it is stored.
    pub trait Part: bytemuck::Pod + std::fmt::Debug + Send + Sync {
        #[doc(hidden)]
        fn exact(self) -> f64;
        /// The nearest, with ties to even.
        #[doc(hidden)]
        fn rounded(value: f64) -> Self;
    }

    pub trait Storable {
        #[doc(hidden)]
        type Part: Part;
    }

    pub trait Real {
        #[doc(hidden)]
        const PRECISION: Precision;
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
    ($type:ty, $precision:ident, $tolerance:literal) => {
        impl Real for $type {
            const DEFAULT_TOLERANCE: f64 = $tolerance;
        }

        impl sealed::Real for $type {
            const PRECISION: Precision = Precision::$precision;
        }

        impl sealed::Part for $type {
            fn exact(self) -> f64 {
                self.into()
            }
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

impl_real!(f32, Single, 1e-4);
impl_real!(f64, Double, 1e-9);

impl sealed::Part for f16 {
    fn exact(self) -> f64 {
        self.into()
    }

    /// `f16::from_f64` rounds twice. An odd `f32` in between cannot become a false tie.
    fn rounded(value: f64) -> Self {
        let single = value as f32;
        let is_exact = f64::from(single) == value || value.is_nan();
        let truncated = single.to_bits() - u32::from(f64::from(single).abs() > value.abs());
        Self::from_f32(f32::from_bits(truncated | u32::from(!is_exact)))
    }
}

macro_rules! impl_storable {
    ($($type:ty),+) => {$(
        impl Storable for $type {
            type Single = f32;
        }

        impl sealed::Storable for $type {
            type Part = Self;
        }
    )+};
}

impl_storable!(f16, f32, f64);

impl<P: sealed::Part> Storable for Complex<P> {
    type Single = Complex<f32>;
}

impl<P: sealed::Part> sealed::Storable for Complex<P> {
    type Part = P;
}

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
    /// What a device must support to handle `E`.
    pub(crate) fn needed_for<E: Storable>() -> Self {
        match size_of::<E::Part>() {
            8 => Self::Double,
            _ => Self::Single,
        }
    }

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
