//! The FFT of one line in each lane, of any length.

use num_complex::Complex;

use super::butterfly::{RADICES, Stage};
use super::contiguous::Contiguous;
use crate::Result;
use crate::cpu::simd::{Lane, Simd, Split, Vector, kernel, with_lanes};
use crate::cpu::zeroed_vec;

/// A part of a line this small stays in the first-level cache through all of its stages.
const CACHED_BYTES: usize = 24 << 10;

/// The radices of a length's stages, unless it has a prime factor above 7.
pub(super) fn radices(mut len: usize) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    for radix in RADICES {
        // Sixteen is cheaper as 4 · 4 than as 8 · 2.
        while len.is_multiple_of(radix) && (radix != 8 || len.trailing_zeros() != 4) {
            radices.push(radix);
            len /= radix;
        }
    }
    // The last stage has no twiddles, which saves the most where it is the largest.
    radices.sort_unstable();
    (len == 1).then_some(radices)
}

pub(super) struct Line<T> {
    method: Method<T>,
    /// Where [`Line::run`] leaves each output.
    pub order: Vec<u32>,
}

enum Method<T> {
    Stages(Vec<Stage<T>>),
    /// For a length with a prime factor above 7. The number is the length of its scratch memory.
    LaneByLane(Contiguous<T>, usize),
}

impl<T: Lane> Line<T> {
    pub fn new<S: Simd>(_: S, len: usize) -> Result<Self> {
        match radices(len) {
            Some(radices) => Self::smooth(len, &radices),
            None => {
                let mut order = zeroed_vec(len)?;
                order.iter_mut().zip(0..).for_each(|(to, k)| *to = k);
                let (fft, lanes) = (Contiguous::new(len)?, Vector::<T, S>::LANES);
                let scratch_len =
                    2 * len.next_multiple_of(lanes) + fft.scratch_len().div_ceil(lanes);
                let method = Method::LaneByLane(fft, scratch_len);
                Ok(Self { method, order })
            }
        }
    }

    fn smooth(len: usize, radices: &[usize]) -> Result<Self> {
        let mut order: Vec<u32> = zeroed_vec(len)?;
        let (mut stages, mut done) = (Vec::new(), 1);
        for &radix in radices {
            let stride = len / done / radix;
            stages.push(Stage::new(radix, stride)?);
            for k in done..done * radix {
                order[k] = order[k - done] + stride as u32;
            }
            done *= radix;
        }
        let method = Method::Stages(stages);
        Ok(Self { method, order })
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// How many elements [`Line::run`] works in.
    pub fn scratch_len(&self) -> usize {
        match &self.method {
            Method::Stages(_) => self.len(),
            Method::LaneByLane(_, scratch_len) => *scratch_len,
        }
    }

    /// Transforms the start of `line`.
    pub fn run<S: Simd>(&self, simd: S, line: &mut [Split<T, S>]) {
        match &self.method {
            Method::Stages(stages) => depth_first(simd, stages, &mut line[..self.len()]),
            Method::LaneByLane(fft, _) => {
                with_lanes!(L of Vector<T, S> => lane_by_lane::<T, S, L>(simd, fft, self.len(), line));
            }
        }
    }
}

fn depth_first<T: Lane, S: Simd>(simd: S, stages: &[Stage<T>], line: &mut [Split<T, S>]) {
    match stages {
        [first, rest @ ..] if size_of_val(line) > CACHED_BYTES => {
            first.run(simd, line);
            for part in line.chunks_exact_mut(first.stride) {
                depth_first(simd, rest, part);
            }
        }
        _ => stages.iter().for_each(|stage| stage.run(simd, line)),
    }
}

/// Transposes the start of `line` into a contiguous line for each of the `L` lanes, and their
/// transforms back.
fn lane_by_lane<T: Lane, S: Simd, const L: usize>(
    simd: S,
    fft: &Contiguous<T>,
    len: usize,
    line: &mut [Split<T, S>],
) {
    let pitch = len.next_multiple_of(L);
    let (line, rest) = line.split_at_mut(pitch);
    let (lines, scratch) = Split::reals(rest).split_at_mut(2 * L * pitch);
    kernel!(simd, {
        let (mut re, mut im) = ([Vector::zero(simd); L], [Vector::zero(simd); L]);
        line[len..].fill(Split::zero(simd));
        let squares = line.as_chunks_mut::<L>().0;
        for (block, square) in squares.iter().enumerate() {
            for x in 0..L {
                Split {
                    re: re[x],
                    im: im[x],
                } = square[x];
            }
            let (re, im) = (Vector::zip(re), Vector::zip(im));
            for lane in 0..L {
                Split::new(re[lane], im[lane]).store(&mut lines[2 * (lane * pitch + block * L)..]);
            }
        }
        let scratch: &mut [Complex<T>] = bytemuck::cast_slice_mut(scratch);
        for line in bytemuck::cast_slice_mut(lines).chunks_exact_mut(pitch) {
            fft.run(&mut line[..len], scratch);
        }
        for (block, square) in squares.iter_mut().enumerate() {
            for lane in 0..L {
                Split {
                    re: re[lane],
                    im: im[lane],
                } = Split::load(simd, &lines[2 * (lane * pitch + block * L)..]);
            }
            let (re, im) = (Vector::zip(re), Vector::zip(im));
            for x in 0..L {
                square[x] = Split::new(re[x], im[x]);
            }
        }
    })
}
