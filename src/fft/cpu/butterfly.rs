//! One stage of an in-place FFT that decimates in frequency, on whole vectors.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use num_complex::Complex;

use crate::Result;
use crate::cpu::simd::{Lane, Simd, Split, Vector, kernel, with_constant};
use crate::cpu::zeroed_vec;

/// The radices with a butterfly, in the order that a length is divided by them.
pub(super) const RADICES: [usize; 6] = [8, 4, 2, 3, 5, 7];

/// `exp(-2πi numerator / denominator)`.
pub(super) fn root<T: Lane>(numerator: usize, denominator: usize) -> Complex<T> {
    let turns = (numerator % denominator) as f64 / denominator as f64;
    let (sin, cos) = (-TAU * if turns > 0.5 { turns - 1.0 } else { turns }).sin_cos();
    Complex::new(T::rounded(cos), T::rounded(sin))
}

/// Turns transforms of length `radix * stride` into `radix` times as many of length `stride`.
pub(super) struct Stage<T> {
    pub radix: usize,
    pub stride: usize,
    /// The powers of the radix's own root of unity.
    roots: Vec<Complex<T>>,
    /// `[butterfly][output - 1]`.
    twiddles: Vec<Complex<T>>,
}

impl<T: Lane> Stage<T> {
    pub fn new(radix: usize, stride: usize) -> Result<Self> {
        let mut twiddles = zeroed_vec(stride * (radix - 1))?;
        for (i, twiddle) in twiddles.iter_mut().enumerate() {
            *twiddle = root(i / (radix - 1) * (i % (radix - 1) + 1), radix * stride);
        }
        Ok(Self {
            radix,
            stride,
            roots: (0..radix).map(|power| root(power, radix)).collect(),
            twiddles,
        })
    }

    pub fn run<S: Simd>(&self, simd: S, line: &mut [Split<T, S>]) {
        with_constant!(R = self.radix, [2 3 4 5 7 8] up to 8 => self.butterflies::<S, R>(simd, line));
    }

    #[inline(never)]
    fn butterflies<S: Simd, const R: usize>(&self, simd: S, line: &mut [Split<T, S>]) {
        kernel!(simd, {
            let mut roots = [Split::zero(simd); R];
            for (to, &root) in roots.iter_mut().zip(&self.roots[..R]) {
                *to = Split::splat(simd, root);
            }
            let stride = self.stride;
            if stride == 1 {
                for block in line.as_chunks_mut::<R>().0 {
                    *block = dft(simd, *block, &roots);
                }
                return;
            }
            for block in line.chunks_exact_mut(R * stride) {
                for (j, twiddles) in self.twiddles.chunks_exact(R - 1).enumerate() {
                    let mut x = [block[j]; R];
                    for q in 1..R {
                        x[q] = block[j + q * stride];
                    }
                    let y = dft(simd, x, &roots);
                    block[j] = y[0];
                    for q in 1..R {
                        block[j + q * stride] = y[q] * Split::splat(simd, twiddles[q - 1]);
                    }
                }
            }
        })
    }
}

#[inline(always)]
fn dft<T: Lane, S: Simd, const R: usize>(
    simd: S,
    mut x: [Split<T, S>; R],
    roots: &[Split<T, S>; R],
) -> [Split<T, S>; R] {
    if const { R == 2 } {
        (x[0], x[1]) = (x[0] + x[1], x[0] - x[1]);
    } else if const { R == 4 } {
        [x[0], x[1], x[2], x[3]] = dft4([x[0], x[1], x[2], x[3]]);
    } else if const { R == 8 } {
        let even = dft4([x[0], x[2], x[4], x[6]]);
        let odd = dft4([x[1], x[3], x[5], x[7]]);
        let half = Vector::splat(simd, T::rounded(FRAC_1_SQRT_2));
        let first = odd[1].minus_plus_i(odd[1]).0;
        let third = odd[3].minus_plus_i(odd[3]).1;
        (x[0], x[4]) = (even[0] + odd[0], even[0] - odd[0]);
        (x[2], x[6]) = even[2].minus_plus_i(odd[2]);
        x[1] = first.scale_add(half, even[1]);
        x[5] = first.scale_add(-half, even[1]);
        x[3] = third.scale_add(-half, even[3]);
        x[7] = third.scale_add(half, even[3]);
    } else {
        x = odd_dft(x, roots);
    }
    x
}

#[inline(always)]
fn dft4<T: Lane, S: Simd>([a, b, c, d]: [Split<T, S>; 4]) -> [Split<T, S>; 4] {
    let (first, third) = (a - c).minus_plus_i(b - d);
    [(a + c) + (b + d), first, (a + c) - (b + d), third]
}

/// Inputs `j` and `R - j` meet conjugate roots: their sum takes the cosine, their difference the sine.
#[inline(always)]
fn odd_dft<T: Lane, S: Simd, const R: usize>(
    mut x: [Split<T, S>; R],
    roots: &[Split<T, S>; R],
) -> [Split<T, S>; R] {
    let mut y = x;
    for j in 1..R / 2 + 1 {
        (x[j], x[R - j]) = (x[j] + x[R - j], x[j] - x[R - j]);
        y[0] = y[0] + x[j];
    }
    for k in 1..R / 2 + 1 {
        let mut cosines = x[1].scale_add(roots[k].re, x[0]);
        let mut sines = x[R - 1].scaled(roots[k].im);
        for j in 2..R / 2 + 1 {
            cosines = x[j].scale_add(roots[j * k % R].re, cosines);
            sines = x[R - j].scale_add(roots[j * k % R].im, sines);
        }
        (y[R - k], y[k]) = cosines.minus_plus_i(sines);
    }
    y
}
