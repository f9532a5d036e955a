//! Arithmetic on single elements, real or complex: the host's side of `kernels/array.h`.

use num_complex::Complex;
use num_traits::Float;

use crate::scalar::Precision;
use crate::{Element, Factor, Real};

#[inline(always)]
pub(crate) fn times<E: Element, F: Factor<E>>(value: E, factor: F) -> E {
    if F::IS_COMPLEX {
        E::from_complex(value.into_complex() * factor.into_complex())
    } else {
        scaled(value, factor.into_complex().re)
    }
}

#[inline(always)]
pub(crate) fn scaled<E: Element>(value: E, scale: E::Real) -> E {
    E::from_complex(value.into_complex().scale(scale))
}

#[inline(always)]
pub(crate) fn conjugate<E: Element>(value: E) -> E {
    E::from_complex(value.into_complex().conj())
}

/// `factor` if `sign` is 1, and its conjugate if `sign` is -1.
#[inline(always)]
pub(crate) fn signed_imaginary<F: Element>(factor: F, sign: F::Real) -> F {
    let Complex { re, im } = factor.into_complex();
    F::from_complex(Complex::new(re, im * sign))
}

#[inline(always)]
pub(crate) fn largest_part<E: Element>(value: E) -> E::Real {
    let Complex { re, im } = value.into_complex();
    re.abs().max(im.abs())
}

#[inline(always)]
pub(crate) fn squared_magnitude<E: Element>(value: E) -> E::Real {
    value.into_complex().norm_sqr()
}

/// Numbers between the reciprocal of `limit` and `limit` have squares that can be summed. A factor
/// of `rescale`, or its reciprocal, brings any other number there.
pub(crate) struct SafeRange {
    pub limit: f64,
    pub rescale: f64,
}

impl SafeRange {
    #[inline(always)]
    pub fn of(precision: Precision) -> Self {
        let two_to = |exponent: u64| f64::from_bits((1023 + exponent) << 52);
        let (limit, rescale) = match precision {
            Precision::Single => (two_to(48), two_to(88)),
            Precision::Double => (two_to(384), two_to(704)),
        };
        Self { limit, rescale }
    }
}

/// A power of four that brings numbers up to `largest` to where their squares are in range.
#[inline(always)]
pub(crate) fn safe_scale<T: Real>(largest: T) -> T {
    let SafeRange { limit, rescale } = SafeRange::of(T::PRECISION);
    if largest > T::rounded(limit) {
        T::rounded(1.0 / rescale)
    } else if largest < T::rounded(1.0 / limit) {
        T::rounded(rescale)
    } else {
        T::one()
    }
}

/// `1 / value`, also where its square is out of range.
#[inline(always)]
pub(crate) fn reciprocal<E: Element>(value: E) -> E {
    let scale = safe_scale(largest_part(value));
    let value = scaled(value, scale);
    let inverse = conjugate(value)
        .into_complex()
        .unscale(squared_magnitude(value));
    E::from_complex(inverse.scale(scale))
}

/// Adds `term` to `high + low`, a sum in twice the working precision.
///
/// Two-sum, then renormalisation: a residue that only grew would drift like a plain sum.
#[inline(always)]
pub(crate) fn accumulate<E: Element>(high: &mut E, low: &mut E, term: E) {
    let rounded = *high + term;
    let term_part = rounded - *high;
    let lost = (*high - (rounded - term_part)) + (term - term_part) + *low;
    *high = rounded + lost;
    *low = lost - (*high - rounded);
}
