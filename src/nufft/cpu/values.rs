//! Moves a block's values between the caller's `[coil][sample]` arrays and one vector per sample.
//!
//! A sample's vector is laid out like a run of cells, `[cell][coil][re, im]`. Where it has `P`
//! cells, `P` samples are handled together, as one vector of `[coil][re, im][sample]`.

use std::ops::Range;

use num_complex::Complex;

use super::weights::BLOCK;
use crate::cpu::simd::{Lane, Simd, Vector, kernel, prefetch, with_constant, with_lanes};
use crate::cpu::{CACHE_LINE, Disjoint};
use crate::nufft::Interleaving;

/// The widest vector holds a cell of so many coils.
const MAX_COILS: usize = 8;

/// A group's part of the caller's samples.
#[derive(Clone, Copy)]
pub(super) struct Values {
    /// Where each coil's indices count from.
    starts: [usize; MAX_COILS],
    /// The coils that exist. A cell may have room for more.
    coils: usize,
    cell_reals: usize,
}

impl Values {
    pub fn new(
        coils: Range<usize>,
        samples: usize,
        interleaving: &Interleaving,
        cell_reals: usize,
    ) -> Self {
        Self {
            starts: std::array::from_fn(|coil| interleaving.start(coils.start + coil, samples)),
            coils: coils.len(),
            cell_reals,
        }
    }

    /// Where the first coil's indices count from.
    pub fn start(&self) -> usize {
        self.starts[0]
    }

    /// Starts loading the values of some samples. In one burst, their address translations overlap.
    #[inline(always)]
    pub fn prefetch<T>(&self, start: *const Complex<T>, indices: &[u32]) {
        // Along a readout, several samples share a cache line.
        let (mut distinct, mut len, mut last) = ([0; BLOCK], 0, usize::MAX);
        for &index in indices {
            let line = index as usize * size_of::<Complex<T>>() / CACHE_LINE;
            distinct[len % BLOCK] = index;
            len += usize::from(std::mem::replace(&mut last, line) != line);
        }
        for &first in &self.starts[..self.coils] {
            for &index in &distinct[..len] {
                prefetch(start.wrapping_add(first + index as usize));
            }
        }
    }

    /// Puts each sample's values in every cell of its vector.
    pub fn gather<T: Lane, S: Simd>(
        self,
        simd: S,
        from: &[Complex<T>],
        indices: &[u32],
        to: &mut [Vector<T, S>; BLOCK],
    ) {
        with_constant!(P = Vector::<T, S>::LANES / self.cell_reals, [1 2 4 8] up to Vector::<T, S>::LANES / 2 => kernel!(simd, {
            let to = to.as_chunks_mut::<P>().0;
            for (vectors, indices) in to.iter_mut().zip(indices.chunks(P)) {
                vectors[0] = Vector::zero(simd);
                let packed = vectors[0].lanes_mut();
                for (sample, &index) in indices.iter().enumerate() {
                    for coil in 0..Vector::<T, S>::LANES / 2 / P {
                        if coil < self.coils {
                            let value = from[self.starts[coil] + index as usize];
                            packed[2 * coil * P + sample] = value.re;
                            packed[(2 * coil + 1) * P + sample] = value.im;
                        }
                    }
                }
            }
            if P > 1 {
                for vectors in &mut to[..indices.len().div_ceil(P)] {
                    *vectors = Vector::unzip([vectors[0]; P]);
                }
            }
        }))
    }

    /// Stores the sum over the cells of each sample's vector.
    ///
    /// # Safety
    /// Nothing else may use these samples of `to`.
    pub unsafe fn scatter<T: Lane, S: Simd>(
        self,
        simd: S,
        from: &[Vector<T, S>; BLOCK],
        indices: &[u32],
        to: &Disjoint<'_, Complex<T>>,
    ) {
        if self.cell_reals == Vector::<T, S>::LANES {
            // SAFETY: the caller's promise.
            return with_lanes!(L of Vector<T, S> => unsafe { self.scatter_cells::<T, S, { L / 2 }>(simd, from, indices, to) });
        }
        with_constant!(P = Vector::<T, S>::LANES / self.cell_reals, [2 4 8] up to Vector::<T, S>::LANES / 2 => kernel!(simd, {
            for (vectors, indices) in from.as_chunks::<P>().0.iter().zip(indices.chunks(P)) {
                let mut sums = *vectors;
                for round in 1..P.ilog2() + 1 {
                    for i in 0..P >> round {
                        let (first, second) = sums[i].interleave(sums[i + (P >> round)]);
                        sums[i] = first + second;
                    }
                }
                let packed = sums[0].lanes();
                for (sample, &index) in indices.iter().enumerate() {
                    for coil in 0..Vector::<T, S>::LANES / 2 / P {
                        if coil < self.coils {
                            let value = Complex::new(packed[2 * coil * P + sample], packed[(2 * coil + 1) * P + sample]);
                            // SAFETY: the caller owns the sample.
                            unsafe { to.part(self.starts[coil] + index as usize, 1)[0] = value };
                        }
                    }
                }
            }
        }))
    }

    /// Where a vector is one cell of `N` coils. `N` neighbouring samples are transposed and stored as
    /// whole vectors, so that fewer stores wait for memory. Loads gain nothing from that.
    ///
    /// # Safety
    /// As for [`Values::scatter`].
    unsafe fn scatter_cells<T: Lane, S: Simd, const N: usize>(
        self,
        simd: S,
        from: &[Vector<T, S>; BLOCK],
        indices: &[u32],
        to: &Disjoint<'_, Complex<T>>,
    ) {
        kernel!(simd, {
            for (vectors, indices) in from.as_chunks::<N>().0.iter().zip(indices.chunks(N)) {
                if let Some(first) = first_of_neighbours::<N>(indices) {
                    for (coil, row) in Vector::zip(*vectors).iter().enumerate() {
                        if coil < self.coils {
                            // SAFETY: the caller owns these samples.
                            let values = unsafe { to.part(self.starts[coil] + first, N) };
                            row.halves_interleaved()
                                .store(bytemuck::cast_slice_mut(values));
                        }
                    }
                    continue;
                }
                for (vector, &index) in vectors.iter().zip(indices) {
                    let cell: &[Complex<T>] = bytemuck::cast_slice(vector.lanes());
                    for (coil, &value) in cell[..N].iter().enumerate() {
                        if coil < self.coils {
                            // SAFETY: the caller owns the sample.
                            unsafe { to.part(self.starts[coil] + index as usize, 1)[0] = value };
                        }
                    }
                }
            }
        })
    }
}

/// The first of `indices`, if they are `N` in a row, as along a readout.
#[inline(always)]
fn first_of_neighbours<const N: usize>(indices: &[u32]) -> Option<usize> {
    let indices: &[u32; N] = indices.try_into().ok()?;
    let gaps = (0..N).fold(0, |gaps, at| {
        gaps | (indices[at] ^ (indices[0] + at as u32))
    });
    (gaps == 0).then_some(indices[0] as usize)
}
