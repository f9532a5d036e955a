//! The dominant eigenvector of a small matrix at each pixel, with all iterations in one pass over the matrices.

use fearless_simd::Level;
use rayon::prelude::*;

use super::launch::{GROUP_SIZE, group_size, size, source};
use super::{Buffer, DeviceArray};
use crate::backend::{Arg, template};
use crate::cpu::Disjoint;
use crate::cpu::simd::{Lane, Simd, Split, Vector, kernel, with_simd};
use crate::scalar::Precision;
use crate::{Complex, Real, Result};

/// Of a work-group.
const PIXELS: usize = 16;

/// Sets `vector` to `product` over its norm, or else to zero. Returns the norm.
#[inline(always)]
fn normalise<T: Lane, S: Simd>(
    simd: S,
    vector: &mut [Split<T, S>],
    product: &[Split<T, S>],
) -> Vector<T, S> {
    let (mut norm, mut inverse) = (Vector::zero(simd), Vector::zero(simd));
    for term in product {
        norm = term.re.mul_add(term.re, term.im.mul_add(term.im, norm));
    }
    for (norm, inverse) in norm.lanes_mut().iter_mut().zip(inverse.lanes_mut()) {
        *norm = T::sqrt(*norm);
        *inverse = if *norm > T::zero() {
            norm.recip()
        } else {
            T::zero()
        };
    }
    for (to, term) in vector.iter_mut().zip(product) {
        *to = term.scaled(inverse);
    }
    norm
}

/// With a pixel in each lane.
fn on_host<T: Lane, S: Simd>(
    simd: S,
    [vectors, values]: [&mut Buffer; 2],
    [matrices, earlier]: [&Buffer; 2],
    iterations: usize,
) -> Result<()> {
    let (matrices, earlier) = (matrices.host::<T>()?, earlier.host::<T>()?);
    let (vectors, values) = (vectors.host_mut::<T>()?, values.host_mut::<T>()?);
    let (row_reals, lanes) = (2 * values.len(), Vector::<T, S>::LANES);
    let (size, vectors) = (vectors.len() / row_reals, &Disjoint::new(vectors));
    values
        .par_chunks_mut(lanes)
        .enumerate()
        .for_each(|(task, values)| {
            kernel!(simd, {
                let (first, reals) = (2 * task * lanes, 2 * values.len());
                let (mut matrix, mut others, mut vector) = (Vec::new(), Vec::new(), Vec::new());
                for (to, from) in [(&mut matrix, matrices), (&mut others, earlier)] {
                    for row in from.chunks(row_reals) {
                        to.push(Split::load_part(simd, &row[first..][..reals]));
                    }
                }
                // SAFETY: each task has its own pixels.
                let own = |row: usize| unsafe { vectors.part(row * row_reals + first, reals) };
                for row in 0..size {
                    vector.push(Split::load_part(simd, own(row)));
                }
                let mut product = vector.clone();
                for _ in 0..iterations {
                    for (sum, row) in product.iter_mut().zip(matrix.chunks(size)) {
                        let mut total = Split::zero(simd);
                        for (&entry, &term) in row.iter().zip(&vector) {
                            total = total + entry * term;
                        }
                        *sum = total;
                    }
                    for other in others.chunks(size) {
                        let mut overlap = Split::zero(simd);
                        for (entry, &term) in other.iter().zip(&product) {
                            overlap = overlap + entry.conj() * term;
                        }
                        for (term, &entry) in product.iter_mut().zip(other) {
                            *term = *term - entry * overlap;
                        }
                    }
                    let norm = normalise(simd, &mut vector, &product);
                    values.copy_from_slice(&norm.lanes()[..values.len()]);
                }
                for (row, term) in vector.iter().enumerate() {
                    term.store_part(own(row));
                }
            })
        });
    Ok(())
}

impl<T: Real> DeviceArray<Complex<T>> {
    /// Power iterations on these vectors `[size, pixels]`, with `matrices` `[size, size, pixels]` whose norm is near 1.
    /// They are kept orthogonal to the `earlier` unit vectors `[count, size, pixels]`. Returns the eigenvalues.
    pub(crate) fn iterate_powers(
        &mut self,
        matrices: &Self,
        earlier: &Self,
        iterations: usize,
    ) -> Result<DeviceArray<T>> {
        let (rows, pixels) = (self.entries(), self.entry_len());
        self.check_shaped("matrices", matrices, &[rows], &self.shape)?;
        self.check_shaped("earlier", earlier, &[earlier.entries()], &self.shape)?;
        let mut values = DeviceArray::<T>::zeros(&self.device, &[pixels])?;
        if self.is_empty() {
            return Ok(values);
        }
        let Some(gpu) = self.device.gpu() else {
            let written = [&mut self.buffer, &mut values.buffer];
            let read = [&matrices.buffer, &earlier.buffer];
            with_simd!(Level::new(), simd => match T::PRECISION {
                Precision::Single => on_host::<f32, _>(simd, written, read, iterations),
                Precision::Double => on_host::<f64, _>(simd, written, read, iterations),
            })?;
            return Ok(values);
        };
        let kernel = gpu.named_kernel::<Self>("power_iterations", |gpu| {
            let file = template!("array_calibration.cl");
            let threads = group_size(gpu, GROUP_SIZE);
            source::<Complex<T>, T>(file, "power_iterations", threads).define("PIXELS", PIXELS)
        })?;
        let products = self.zeros_like()?;
        let [count, rows, iterations] =
            [earlier.entries(), rows, iterations].map(|n| Arg::value(n as u32));
        #[rustfmt::skip]
        let args = [
            self.pointer()?, products.pointer()?, values.pointer()?, matrices.pointer()?,
            earlier.pointer()?, count, rows, size(pixels), iterations,
        ];
        // SAFETY: the shapes were checked, and threads past the last pixel touch nothing.
        unsafe { kernel.launch(pixels.div_ceil(PIXELS), args)? };
        Ok(values)
    }
}
