//! Small DFTs as plain sums. They take any lengths with no plan, and with no kernel of their own.

use std::f64::consts::TAU;

use fearless_simd::Level;
use rayon::prelude::*;

use super::launch::launch;
use super::{Buffer, DeviceArray};
use crate::backend::{Arg, template};
use crate::cpu::simd::{Lane, Simd, Split, Vector, kernel, with_simd};
use crate::cpu::zeroed_vec;
use crate::scalar::{Precision, narrowed};
use crate::{Complex, Real, Result};

/// The lines that one task on the host takes.
const LINES: usize = 64;
/// The vectors of outputs whose sums run side by side, which hides their latency.
const CHAINS: usize = 4;

/// From `[outer, terms, inner]` to `[outer, inner, length]`.
#[derive(Clone, Copy)]
struct Pass {
    terms: usize,
    inner: usize,
    length: usize,
    /// From one term to the next, for the output after the middle one.
    turns: f64,
}

/// `Σ terms[n] · roots^n`, given the last term first.
#[inline(always)]
fn horner<T: Lane, S: Simd>(
    simd: S,
    terms: &[Complex<T>],
    roots: [Split<T, S>; CHAINS],
) -> [Split<T, S>; CHAINS] {
    let mut sums = [Split::zero(simd); CHAINS];
    for &term in terms {
        for (sum, root) in sums.iter_mut().zip(roots) {
            *sum = sum.mul_add(root, Split::splat(simd, term));
        }
    }
    sums
}

fn on_host<T: Lane, S: Simd>(simd: S, y: &mut Buffer, x: &Buffer, pass: Pass) -> Result<()> {
    let (x, lanes) = (x.host::<Complex<T>>()?, Vector::<T, S>::LANES);
    let mut roots = zeroed_vec::<Complex<T>>(pass.length.next_multiple_of(CHAINS * lanes))?;
    for (at, root) in roots.iter_mut().enumerate() {
        *root = narrowed(Complex::cis(
            TAU * pass.turns * (at as f64 - (pass.length / 2) as f64),
        ));
    }
    let roots: &[T] = bytemuck::cast_slice(&roots);
    let tasks = y.host_mut::<T>()?.par_chunks_mut(LINES * 2 * pass.length);
    tasks.enumerate().for_each(|(task, lines)| {
        kernel!(simd, {
            let mut terms = Vec::with_capacity(pass.terms);
            for (line, y) in (task * LINES..).zip(lines.chunks_mut(2 * pass.length)) {
                let first = line / pass.inner * pass.terms * pass.inner + line % pass.inner;
                terms.clear();
                terms.extend(x[first..].iter().step_by(pass.inner).take(pass.terms));
                let (below, above) = terms.split_at_mut(pass.terms / 2);
                above.reverse();
                let reals = CHAINS * 2 * lanes;
                for (y, roots) in y.chunks_mut(reals).zip(roots.chunks(reals)) {
                    let mut up = [Split::zero(simd); CHAINS];
                    let mut down = up;
                    for chain in 0..CHAINS {
                        up[chain] = Split::load(simd, &roots[chain * 2 * lanes..]);
                        down[chain] = up[chain].conj();
                    }
                    let (above, below) = (horner(simd, above, up), horner(simd, below, down));
                    for (chain, y) in y.chunks_mut(2 * lanes).enumerate() {
                        below[chain]
                            .mul_add(down[chain], above[chain])
                            .store_part(y);
                    }
                }
            }
        })
    });
    Ok(())
}

impl<T: Real> DeviceArray<Complex<T>> {
    /// The DFT of each entry, or a part of it: `y[j] = Σ x[k] exp(2πi j k / period)` along each axis, where `j` and
    /// `k` count from the middle. `y` has these `lengths`, and a negative period makes it the forward transform.
    ///
    /// The time goes with the size of `y` times the length of `x`. Horner's rule runs from both ends, so a term loses
    /// as many roundings as it lies from the middle.
    pub(crate) fn partial_dft(&self, lengths: &[usize], periods: &[f64]) -> Result<Self> {
        assert!(lengths.len() == self.entry_shape().len() && lengths.len() == periods.len());
        let mut result = None;
        // Each pass moves its axis to the end, so the last restores their order.
        for (&length, period) in lengths.iter().zip(periods) {
            let x = result.as_ref().unwrap_or(self);
            let pass = Pass {
                terms: x.shape[1],
                inner: x.shape[2..].iter().product(),
                length,
                turns: period.recip(),
            };
            let shape = [&[x.entries()], &x.shape[2..], &[length]].concat();
            let mut y = Self::unwritten(&x.device, &shape)?;
            y.assign_pass(x, pass)?;
            result = Some(y);
        }
        Ok(result.expect("entries have an axis"))
    }

    fn assign_pass(&mut self, x: &Self, pass: Pass) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            return with_simd!(Level::new(), simd => match T::PRECISION {
                Precision::Single => on_host::<f32, _>(simd, &mut self.buffer, &x.buffer, pass),
                Precision::Double => on_host::<f64, _>(simd, &mut self.buffer, &x.buffer, pass),
            });
        };
        let [terms, inner, length] =
            [pass.terms, pass.inner, pass.length].map(|n| Arg::value(n as u32));
        let half_turns = Arg::value(T::rounded(2.0 * pass.turns));
        #[rustfmt::skip]
        let args = [self.pointer()?, self.count(), x.pointer()?, terms, inner, length, half_turns];
        let file = template!("array_calibration.cl");
        // SAFETY: the pass was made from the two shapes.
        unsafe { launch::<Complex<T>, T, _>(gpu, file, "partial_dft", self.len(), args) }
    }
}
