//! The FFT of one contiguous line, which is `rustfft`'s.

use std::sync::Arc;

use num_complex::{Complex, Complex64};
use rustfft::{Fft, FftPlanner};

use crate::Result;
use crate::cpu::simd::Lane;
use crate::cpu::{check_available, zeroed_vec};
use crate::scalar::{Precision, narrowed, widened};

/// A plan's tables are at most about so many times as long as its line, with Bluestein's algorithm.
const TABLE_LINES: u64 = 8;

/// The rounding error grows with a length's prime factors. Up to this one it stays near 4 roundings.
const MAX_SINGLE_PRIME: usize = 1000;

/// The forward transform, of any length.
pub(super) enum Contiguous<T> {
    Plain(Arc<dyn Fft<T>>),
    /// A line of `f32` that is transformed in `f64`.
    Widened(Arc<dyn Fft<f64>>),
}

impl<T: Lane> Contiguous<T> {
    pub fn new(len: usize) -> Result<Self> {
        if Self::is_widened(len) {
            plan(len).map(Self::Widened)
        } else {
            plan(len).map(Self::Plain)
        }
    }

    fn is_widened(len: usize) -> bool {
        T::PRECISION == Precision::Single && has_large_prime(len)
    }

    /// The most that the tables for this length take.
    pub fn table_bytes(len: usize) -> u64 {
        if Self::is_widened(len) {
            table_bytes::<f64>(len)
        } else {
            table_bytes::<T>(len)
        }
    }

    pub fn scratch_len(&self) -> usize {
        match self {
            Self::Plain(fft) => fft.get_inplace_scratch_len(),
            Self::Widened(fft) => 2 * (fft.len() + fft.get_inplace_scratch_len()),
        }
    }

    /// `scratch` is aligned for `f64`.
    pub fn run(&self, line: &mut [Complex<T>], scratch: &mut [Complex<T>]) {
        match self {
            Self::Plain(fft) => fft.process_with_scratch(line, scratch),
            Self::Widened(fft) => {
                let scratch: &mut [Complex64] =
                    bytemuck::cast_slice_mut(&mut scratch[..self.scratch_len()]);
                let (wide, scratch) = scratch.split_at_mut(line.len());
                (wide.iter_mut().zip(&*line)).for_each(|(to, &from)| *to = widened(from));
                fft.process_with_scratch(wide, scratch);
                (line.iter_mut().zip(&*wide)).for_each(|(to, &from)| *to = narrowed(from));
            }
        }
    }
}

fn has_large_prime(mut len: usize) -> bool {
    for factor in 2..=MAX_SINGLE_PRIME.min(len) {
        while len.is_multiple_of(factor) {
            len /= factor;
        }
    }
    len > 1
}

fn table_bytes<T>(len: usize) -> u64 {
    TABLE_LINES * len as u64 * size_of::<Complex<T>>() as u64
}

fn plan<T: Lane>(len: usize) -> Result<Arc<dyn Fft<T>>> {
    // rustfft would abort if memory ran out.
    check_available(table_bytes::<T>(len))?;
    Ok(FftPlanner::new().plan_fft_forward(len))
}

/// The plain FFT of a table that a plan makes once.
pub(crate) fn transform_table(values: &mut [Complex64]) -> Result<()> {
    let fft = plan(values.len())?;
    fft.process_with_scratch(values, &mut zeroed_vec(fft.get_inplace_scratch_len())?);
    Ok(())
}
