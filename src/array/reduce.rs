//! Compensated dot products and norms, summed in an order that only the length and device decide.

use num_complex::Complex64;
use num_traits::{Float, One};
use rayon::prelude::*;

use super::DeviceArray;
use super::host::{TASK, vectorised};
use super::launch::{kernel, size};
use super::number::{accumulate, conjugate, safe_scale, scaled};
use crate::backend::{Arg, Gpu, Template, template};
use crate::{Element, Result};

const FILE: Template = template!("array_reduce.cl");

/// Independent sums on the host: enough to fill its vectors and hide their latency.
const LANES: usize = 64;

/// The most work-groups, and so partial sums, on a GPU.
pub(super) const MAX_GROUPS: usize = 1024;

// A GPU's scratch holds the partial sums, each two elements of the widest type.
const _: () = assert!(MAX_GROUPS * 2 * size_of::<Complex64>() <= Gpu::SCRATCH_BYTES);

/// The high and the low part of the sum. The halving does not depend on the number of threads.
fn dot_on_host<E: Element>(a: &[E], b: &[E], scale: E::Real) -> [E; 2] {
    if a.len() >= 2 * TASK {
        let middle = (a.len() / 2).next_multiple_of(LANES);
        let ([mut high, mut low], right) = rayon::join(
            || dot_on_host(&a[..middle], &b[..middle], scale),
            || dot_on_host(&a[middle..], &b[middle..], scale),
        );
        for part in right {
            accumulate(&mut high, &mut low, part);
        }
        return [high, low];
    }
    let (mut highs, mut lows) = ([E::zero(); LANES], [E::zero(); LANES]);
    vectorised(
        #[inline(always)]
        || {
            for (a, b) in a.chunks(LANES).zip(b.chunks(LANES)) {
                let sums = highs.iter_mut().zip(&mut lows);
                for ((high, low), (&a, &b)) in sums.zip(a.iter().zip(b)) {
                    accumulate(high, low, conjugate(scaled(a, scale)) * scaled(b, scale));
                }
            }
        },
    );
    total(highs.into_iter().chain(lows))
}

fn total<E: Element>(parts: impl Iterator<Item = E>) -> [E; 2] {
    let (mut high, mut low) = (E::zero(), E::zero());
    for part in parts {
        accumulate(&mut high, &mut low, part);
    }
    [high, low]
}

impl<E: Element> DeviceArray<E> {
    /// `Σ conj(self) · x`, compensated: the products are rounded, and their sum is kept in twice
    /// the precision. The bits are the same on every run, at any number of threads. A product that
    /// is not finite makes it NaN. It waits for queued work.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn dot(&self, x: &Self) -> Result<E> {
        self.check_same("x", x)?;
        self.scaled_dot(x, E::Real::one())
    }

    /// `√(Σ |self|²)`, summed as in [`Self::dot`]. It is right even where the squares would
    /// overflow or underflow, which costs a second pass.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn norm(&self) -> Result<E::Real> {
        let norm_at = |scale| Ok(self.scaled_dot::<E::Real>(self, scale)?.sqrt() / scale);
        let norm = norm_at(E::Real::one())?;
        // Overflow shows as NaN, which `min` turns into infinity.
        match safe_scale(norm.min(E::Real::infinity())) {
            scale if scale.is_one() => Ok(norm),
            scale => norm_at(scale),
        }
    }

    /// `scale² · Σ self[a, i] · conj(self[b, i])` for each pair of entries along the first axis.
    pub(crate) fn gram(&self, scale: E::Real) -> Result<Self> {
        let (rows, length) = (self.entries(), self.entry_len());
        let mut gram = Self::zeros(&self.device, &[rows, rows])?;
        if let Some(gpu) = self.device.gpu() {
            let (x, scale) = (self.pointer()?, Arg::value(scale));
            let args = [gram.pointer()?, x, size(rows), size(length), scale];
            // SAFETY: each group reads two of the rows, and writes its own element.
            unsafe { kernel::<E, E>(gpu, FILE, "gram")?.launch(gram.len(), args)? };
            return Ok(gram);
        }
        let (x, pairs) = (self.host()?, gram.host_mut()?);
        let row = |index: usize| &x[index * length..][..length];
        pairs.par_iter_mut().enumerate().for_each(|(pair, sum)| {
            if pair / rows >= pair % rows {
                *sum = dot_on_host(row(pair % rows), row(pair / rows), scale)[0];
            }
        });
        for (a, b) in (0..rows).flat_map(|a| (0..a).map(move |b| (a, b))) {
            pairs[b * rows + a] = conjugate(pairs[a * rows + b]);
        }
        Ok(gram)
    }

    /// The dot product of `scale · self` and `scale · x`, which have one shape, read as `Part`s:
    /// whole elements, or their real components.
    fn scaled_dot<Part: Element<Real = E::Real>>(&self, x: &Self, scale: E::Real) -> Result<Part> {
        let Some(gpu) = self.device.gpu() else {
            return Ok(dot_on_host(self.buffer.host()?, x.buffer.host()?, scale)[0]);
        };
        let partial_dots = kernel::<Part, Part>(gpu, FILE, "partial_dots")?;
        let count = self.len() * size_of::<E>() / size_of::<Part>();
        let groups = count.div_ceil(partial_dots.group_size()).min(MAX_GROUPS);
        let mut partials = [[Part::zero(); 2]; MAX_GROUPS];
        let partials = partials[..groups].as_flattened_mut();
        gpu.with_scratch(|scratch| {
            let args = [
                scratch.into(),
                self.pointer()?,
                x.pointer()?,
                size(count),
                Arg::value(scale),
            ];
            // SAFETY: both arrays hold `count` parts, and the scratch a sum for each group.
            unsafe { partial_dots.launch(groups, args)? };
            scratch.read(bytemuck::cast_slice_mut(partials))
        })?;
        Ok(total(partials.iter().copied())[0])
    }
}
