//! Phases in twice the precision of `f64`.

use std::f64::consts::TAU;

use num_complex::Complex64;

/// A number of turns as the unrounded sum of two floats. One float would lose the phase at the edge
/// of a long axis, where it is multiplied by half the length.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turns {
    pub high: f64,
    pub low: f64,
}

pub(super) const ONE_RADIAN: Turns = Turns {
    high: 0.159_154_943_091_895_35,
    low: -9.839_338_337_591_243e-18,
};

impl Turns {
    pub fn quotient(numerator: f64, denominator: f64) -> Self {
        let high = numerator / denominator;
        let low = high.mul_add(-denominator, numerator) / denominator;
        Self { high, low }
    }

    #[inline]
    pub fn scaled(self, factor: f64) -> Self {
        let high = self.high * factor;
        let low = self.high.mul_add(factor, -high) + self.low * factor;
        Self { high, low }
    }

    /// The product with `value - origin`, a difference that need not be a float.
    #[inline]
    pub fn scaled_from(self, origin: f64, value: f64) -> Self {
        let difference = value - origin;
        let of_origin = value - difference;
        let lost = (value - (difference + of_origin)) + (of_origin - origin);
        let Self { high, low } = self.scaled(difference);
        let low = low + self.high * lost;
        Self { high, low }
    }

    /// The product with `factor`, as a whole number and a small remainder.
    #[inline]
    pub fn times(self, factor: f64) -> (f64, f64) {
        let Self { high, low } = self.scaled(factor);
        let whole = nearest_integer(high);
        (whole, (high - whole) + low)
    }
}

/// The same angle, small enough for [`ONE_RADIAN`]. The sine and cosine are exact for any argument.
#[inline]
pub(super) fn within_reach(radians: f64) -> f64 {
    if radians.abs() > 1e12 {
        radians.sin().atan2(radians.cos())
    } else {
        radians
    }
}

/// `exp(-i k · p)`, to about 1e-15 however large the finite products are.
#[inline]
pub(super) fn wave(k: &[f64], p: &[f64]) -> Complex64 {
    let turns = |(&k, &p): (&f64, &f64)| {
        let product = k * p;
        let Turns { high, low } = ONE_RADIAN.scaled(within_reach(product));
        let lost = match k.mul_add(p, -product) {
            small if small.abs() < 1.0 => small * ONE_RADIAN.high,
            large => ONE_RADIAN.times(within_reach(large)).1,
        };
        (high - nearest_integer(high)) + (low + lost)
    };
    let turns: f64 = k.iter().zip(p).map(turns).sum();
    Complex64::cis(-TAU * (turns - nearest_integer(turns)))
}

/// Rounds without the library call that `round` is on baseline x86-64.
#[inline]
pub(crate) fn nearest_integer(value: f64) -> f64 {
    const ALL_INTEGERS: f64 = (1u64 << 52) as f64;
    let shift = ALL_INTEGERS.copysign(value);
    if value.abs() < ALL_INTEGERS {
        (value + shift) - shift
    } else {
        value
    }
}
