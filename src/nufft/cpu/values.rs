//! Moves a block's values between the caller's `[coil][sample]` arrays and one vector per sample.
//!
//! A sample's vector is laid out like a run of cells, `[cell][coil][re, im]`. Where it has `P`
//! cells, `P` samples are handled together, as one vector of `[coil][re, im][sample]`.

use num_complex::Complex;

use super::weights::BLOCK;
use crate::cpu::simd::{Lane, Simd, Vector, kernel, prefetch, with_constant};
use crate::cpu::{CACHE_LINE, Disjoint};

/// The shape of a group's part of the caller's samples.
#[derive(Clone, Copy)]
pub(super) struct Values {
    pub samples: usize,
    /// The coils that exist. A cell may have room for more.
    pub coils: usize,
    pub cell_reals: usize,
}

impl Values {
    /// Starts loading the values of some samples. In one burst, their address translations overlap.
    #[inline(always)]
    pub fn ask_for<T>(self, start: *const Complex<T>, indices: &[u32]) {
        // Along a readout, several samples share a cache line.
        let (mut distinct, mut len, mut last) = ([0; BLOCK], 0, usize::MAX);
        for &index in indices {
            let line = index as usize * size_of::<Complex<T>>() / CACHE_LINE;
            distinct[len % BLOCK] = index;
            len += usize::from(std::mem::replace(&mut last, line) != line);
        }
        for coil in 0..self.coils {
            for &index in &distinct[..len] {
                prefetch(start.wrapping_add(coil * self.samples + index as usize));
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
                            let value = from[coil * self.samples + index as usize];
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
        with_constant!(P = Vector::<T, S>::LANES / self.cell_reals, [1 2 4 8] up to Vector::<T, S>::LANES / 2 => kernel!(simd, {
            for (vectors, indices) in from.as_chunks::<P>().0.iter().zip(indices.chunks(P)) {
                let mut sums = *vectors;
                for round in 1..P.ilog2() + 1 {
                    for i in 0..P >> round {
                        let (first, second) = sums[i].interleave(sums[i + (P >> round)]);
                        sums[i] = first + second;
                    }
                }
                let packed = if P > 1 { &sums[0] } else { &vectors[0] }.lanes();
                for (sample, &index) in indices.iter().enumerate() {
                    for coil in 0..Vector::<T, S>::LANES / 2 / P {
                        if coil < self.coils {
                            let value = Complex::new(packed[2 * coil * P + sample], packed[(2 * coil + 1) * P + sample]);
                            // SAFETY: the caller owns the sample.
                            unsafe { to.part(coil * self.samples + index as usize, 1)[0] = value };
                        }
                    }
                }
            }
        }))
    }
}
