//! The types that files store numbers in.

use std::fmt;

use crate::scalar::sealed::Real;
use crate::{Element, scalar::Precision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Number {
    class: Class,
    bytes: usize,
    is_big_endian: bool,
}

impl Number {
    pub const F32: Self = Self {
        class: Class::Float,
        bytes: 4,
        is_big_endian: false,
    };

    /// `None` for a size that cannot be decoded.
    pub fn new(class: Class, bytes: usize, is_big_endian: bool) -> Option<Self> {
        let is_known = matches!(bytes, 2 | 4 | 8) || (bytes == 1 && class != Class::Float);
        is_known.then_some(Self {
            class,
            bytes,
            is_big_endian,
        })
    }

    /// The little-endian form of one part of an `E`.
    pub fn of<E: Element>() -> Self {
        Self {
            bytes: E::Real::PRECISION.real_bytes(),
            ..Self::F32
        }
    }

    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// The least precision that holds every value, or for 64-bit integers the most there is.
    pub fn precision(self) -> Precision {
        match (self.class, self.bytes) {
            (_, 1 | 2) | (Class::Float, 4) => Precision::Single,
            _ => Precision::Double,
        }
    }

    /// Replaces `values` with the numbers in `bytes`.
    pub fn decode(self, bytes: &[u8], values: &mut Vec<f64>) {
        macro_rules! each {
            ($type:ty, $widen:expr) => {{
                let words = bytes.as_chunks().0.iter();
                if self.is_big_endian {
                    values.extend(words.map(|&word| $widen(<$type>::from_be_bytes(word))))
                } else {
                    values.extend(words.map(|&word| $widen(<$type>::from_le_bytes(word))))
                }
            }};
        }
        values.clear();
        match (self.class, self.bytes) {
            (Class::Signed, 1) => each!(i8, f64::from),
            (Class::Signed, 2) => each!(i16, f64::from),
            (Class::Signed, 4) => each!(i32, f64::from),
            (Class::Signed, _) => each!(i64, |value| value as f64),
            (Class::Unsigned, 1) => each!(u8, f64::from),
            (Class::Unsigned, 2) => each!(u16, f64::from),
            (Class::Unsigned, 4) => each!(u32, f64::from),
            (Class::Unsigned, _) => each!(u64, |value| value as f64),
            (Class::Float, 2) => each!(half::f16, f64::from),
            (Class::Float, 4) => each!(f32, f64::from),
            (Class::Float, _) => each!(f64, f64::from),
        }
    }

    /// The bits of the one integer in `bytes`, which an `f64` would round.
    pub fn bits(self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rev().fold(0, append)
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self.class {
            Class::Signed => 'i',
            Class::Unsigned => 'u',
            Class::Float => 'f',
        };
        write!(formatter, "{letter}{}", 8 * self.bytes)
    }
}
