//! The vector work of FISTA, in two passes over memory and one wait for the device.

use std::mem::swap;
use std::ops::Range;

use num_traits::{Float, Zero};
use rayon::prelude::*;

use super::DeviceArray;
use super::host::{TASK, vectorised};
use super::launch::{kernel, launch, size};
use crate::backend::{Arg, Gpu, Template, template};
use crate::scalar::real;
use crate::{Element, Real, Result};

const FILE: Template = template!("array_momentum.cl");

/// The most work-groups, whose sums the host adds up.
const MAX_GROUPS: usize = 512;
const _: () = assert!(MAX_GROUPS * size_of::<[f64; 4]>() <= Gpu::SCRATCH_BYTES);

/// Independent sums on the host.
const LANES: usize = 16;

/// The vectors besides the present point `x`. Each point has its product with the normal operator `M`, which
/// is linear and so follows any extrapolation.
pub(crate) struct Momentum<E> {
    pub product: DeviceArray<E>,
    /// The candidate for the next `x`.
    pub next: DeviceArray<E>,
    pub next_product: DeviceArray<E>,
    /// Where the momentum leads from `x`.
    ahead: DeviceArray<E>,
    ahead_product: DeviceArray<E>,
    /// The norms of points and of products, roughly. Sums are relative to them, so that they cannot overflow.
    sizes: [f64; 2],
}

/// The move `d` from the point ahead to the candidate.
pub(crate) struct Move {
    /// `‖d‖`.
    pub distance: f64,
    /// `⟨d, Md⟩ / ‖d‖²`.
    pub curvature: f64,
    /// Whether it leads back towards `x`.
    pub turns_back: bool,
    /// Of the candidate.
    pub norm: f64,
}

fn reals<E: Element>(array: &DeviceArray<E>) -> Result<&[E::Real]> {
    array.buffer.host()
}

/// The four sums of the kernel `measure_move`. The halving does not depend on the number of threads.
fn measure_on_host<T: Real>(vectors: [&[T]; 5], run: Range<usize>, scales: [T; 2]) -> [f64; 4] {
    if run.len() >= 2 * TASK {
        let middle = run.start + (run.len() / 2).next_multiple_of(LANES);
        let (left, right) = rayon::join(
            || measure_on_host(vectors, run.start..middle, scales),
            || measure_on_host(vectors, middle..run.end, scales),
        );
        return [0, 1, 2, 3].map(|sum| left[sum] + right[sum]);
    }
    let vectors = vectors.map(|vector| vector[run.clone()].as_chunks::<LANES>());
    let tails = vectors.map(|(_, rest)| {
        let mut tail = [T::zero(); LANES];
        tail[..rest.len()].copy_from_slice(rest);
        tail
    });
    let sums = vectorised(
        #[inline(always)]
        move || {
            let ([scale, product_scale], mut sums) = (scales, [[T::zero(); LANES]; 4]);
            for chunk in 0..=run.len() / LANES {
                let of = |vector: usize| *vectors[vector].0.get(chunk).unwrap_or(&tails[vector]);
                let (x, next, next_product) = (of(0), of(1), of(2));
                let (ahead, ahead_product) = (of(3), of(4));
                for i in 0..LANES {
                    let (step, point) = ((next[i] - ahead[i]) * scale, next[i] * scale);
                    sums[0][i] += step * step;
                    sums[1][i] += step * ((next_product[i] - ahead_product[i]) * product_scale);
                    sums[2][i] += step * ((next[i] - x[i]) * scale);
                    sums[3][i] += point * point;
                }
            }
            sums
        },
    );
    sums.map(|lanes| lanes.into_iter().map(Into::<f64>::into).sum())
}

impl<E: Element> Momentum<E> {
    pub const VECTORS: usize = 5;

    /// With the `product` of `x`, if that is known.
    pub fn like(x: &DeviceArray<E>, product: Option<DeviceArray<E>>) -> Result<Self> {
        let vector = || DeviceArray::unwritten(x.device(), x.shape());
        Ok(Self {
            product: match product {
                Some(product) => product,
                None => vector()?,
            },
            next: vector()?,
            next_product: vector()?,
            ahead: vector()?,
            ahead_product: vector()?,
            sizes: [1.0; 2],
        })
    }

    /// Starts at rest from `x`, whose product the caller has set. Gradients are about as long as `gradient_norm`.
    pub fn begin(&mut self, x: &DeviceArray<E>, gradient_norm: f64, step: f64) -> Result<()> {
        let gradient_norm = gradient_norm.max(self.product.norm()?.into());
        self.sizes = [(step * gradient_norm).max(x.norm()?.into()), gradient_norm];
        self.ahead.assign(x)?;
        self.ahead_product.assign(&self.product)
    }

    /// `next = ahead - 2 step (M ahead - b)`.
    pub fn descend(&mut self, b: &DeviceArray<E>, step: f64) -> Result<()> {
        self.next.assign(&self.ahead_product)?;
        self.next.subtract(b)?;
        self.next
            .axpby(real::<E>(1.0), &self.ahead, real::<E>(-2.0 * step))
    }

    /// The caller has set the candidate and its product. This waits for the device.
    pub fn measure(&self, x: &DeviceArray<E>) -> Result<Move> {
        self.next.check_same("x", x)?;
        let scales = self.sizes.map(|size| real::<E>(1.0 / size));
        let scales = scales.map(|scale| scale.min(E::Real::max_value()));
        let [squares, rise, progress, next_squares] = match x.device.gpu() {
            Some(gpu) => self.measure_on_gpu(gpu, x, scales)?,
            None => {
                #[rustfmt::skip]
                let vectors = [
                    reals(x)?, reals(&self.next)?, reals(&self.next_product)?,
                    reals(&self.ahead)?, reals(&self.ahead_product)?,
                ];
                measure_on_host(vectors, 0..self.real_count(), scales)
            }
        };
        let [scale, product_scale]: [f64; 2] = scales.map(Into::into);
        Ok(Move {
            distance: squares.sqrt() / scale,
            curvature: rise / squares * (scale / product_scale),
            turns_back: progress < 0.0,
            norm: next_squares.sqrt() / scale,
        })
    }

    /// The move that was measured and another vector, as scratch until the next [advance](Self::advance).
    pub fn spare_move(&mut self) -> Result<[&mut DeviceArray<E>; 2]> {
        self.ahead.subtract(&self.next)?;
        Ok([&mut self.ahead, &mut self.ahead_product])
    }

    fn real_count(&self) -> usize {
        self.next.len() * size_of::<E>() / size_of::<E::Real>()
    }

    fn measure_on_gpu(
        &self,
        gpu: &Gpu,
        x: &DeviceArray<E>,
        [scale, product_scale]: [E::Real; 2],
    ) -> Result<[f64; 4]> {
        let measure = kernel::<E::Real, E::Real>(gpu, FILE, "measure_move")?;
        let groups = self.real_count().div_ceil(measure.group_size());
        let mut partials = [[E::Real::zero(); 4]; MAX_GROUPS];
        let partials = &mut partials[..groups.min(MAX_GROUPS)];
        gpu.with_scratch(|scratch| {
            #[rustfmt::skip]
            let args = [
                scratch.into(), x.pointer()?, self.next.pointer()?, self.next_product.pointer()?,
                self.ahead.pointer()?, self.ahead_product.pointer()?, size(self.real_count()),
                Arg::value(scale), Arg::value(product_scale),
            ];
            // SAFETY: the five arrays have one shape, and the scratch has room for each group's sums.
            unsafe { measure.launch(partials.len(), args)? };
            scratch.read(bytemuck::cast_slice_mut(partials.as_flattened_mut()))
        })?;
        Ok([0, 1, 2, 3].map(|sum| partials.iter().map(|group| group[sum].into()).sum()))
    }

    /// Moves `x` to the candidate, carries on by the share `carried` of that way, and [descends](Self::descend).
    pub fn advance(
        &mut self,
        x: &mut DeviceArray<E>,
        b: &DeviceArray<E>,
        carried: f64,
        step: f64,
    ) -> Result<()> {
        self.next.check_same("x", x)?;
        self.next.check_same("b", b)?;
        let [carried, rate] = [carried, 2.0 * step].map(real::<E>);
        if let Some(gpu) = x.device.gpu() {
            let count = self.real_count();
            #[rustfmt::skip]
            let args = [
                x.pointer()?, self.product.pointer()?, self.next.pointer()?, self.next_product.pointer()?,
                self.ahead.pointer()?, self.ahead_product.pointer()?, b.pointer()?, size(count),
                Arg::value(carried), Arg::value(rate),
            ];
            // SAFETY: all arrays have so many reals.
            unsafe { launch::<E::Real, E::Real, _>(gpu, FILE, "extrapolate", count, args)? };
        } else {
            let written = (
                x.buffer.host_mut::<E::Real>()?.par_chunks_mut(TASK),
                self.next.buffer.host_mut::<E::Real>()?.par_chunks_mut(TASK),
                self.ahead.buffer.host_mut()?.par_chunks_mut(TASK),
                self.ahead_product.buffer.host_mut()?.par_chunks_mut(TASK),
            );
            let read = (
                reals(&self.product)?.par_chunks(TASK),
                reals(&self.next_product)?.par_chunks(TASK),
                reals(b)?.par_chunks(TASK),
            );
            written.into_par_iter().zip(read).for_each(
                |((x, next, ahead, ahead_product), (product, next_product, b))| {
                    let (carried, rate) = (carried, rate);
                    for ((to, &old), &new) in
                        ahead_product.iter_mut().zip(product).zip(next_product)
                    {
                        *to = new + carried * (new - old);
                    }
                    let gradients = ahead_product.iter().zip(b).map(|(&image, &b)| image - b);
                    for (((x, next), ahead), gradient) in
                        x.iter_mut().zip(next).zip(ahead).zip(gradients)
                    {
                        *ahead = *next + carried * (*next - *x);
                        (*x, *next) = (*next, *ahead - rate * gradient);
                    }
                },
            );
        }
        swap(&mut self.product, &mut self.next_product);
        Ok(())
    }
}
