//! The FFT of one line in each lane, of any length.

use fearless_simd::Level;
use num_complex::{Complex, Complex64};

use super::butterfly::{RADICES, Stage, root};
use crate::Result;
use crate::budget::Budget;
use crate::cpu::simd::{Lane, Simd, Split, kernel, with_simd};
use crate::cpu::{HostMemory, zeroed_vec};
use crate::fft::next_smooth;
use crate::scalar::narrowed;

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
    Chirp(Box<Chirp<T>>),
}

impl<T: Lane> Line<T> {
    pub fn new<S: Simd>(simd: S, len: usize) -> Result<Self> {
        match radices(len) {
            Some(radices) => Self::smooth(len, &radices),
            None => {
                let mut order = zeroed_vec(len)?;
                order.iter_mut().zip(0..).for_each(|(to, k)| *to = k);
                let method = Method::Chirp(Box::new(Chirp::new(simd, len)?));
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
            Method::Chirp(chirp) => 2 * chirp.padded.len(),
        }
    }

    /// Transforms the start of `line`.
    pub fn run<S: Simd>(&self, simd: S, line: &mut [Split<T, S>]) {
        match &self.method {
            Method::Stages(stages) => depth_first(simd, stages, &mut line[..self.len()]),
            Method::Chirp(chirp) => chirp.run(simd, line),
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

/// The plain FFT of a table that a plan makes once.
pub(crate) fn transform_table(values: &mut [Complex64]) -> Result<()> {
    fn in_first_lane<S: Simd>(simd: S, values: &mut [Complex64]) -> Result<()> {
        let plan = Line::<f64>::new(simd, values.len())?;
        let mut memory = HostMemory::zeros(
            Budget::of_host(),
            plan.scratch_len() * size_of::<Split<f64, S>>(),
        )?;
        let line = Split::<f64, S>::view(simd, memory.as_mut_slice());
        (line.iter_mut().zip(&*values)).for_each(|(to, &from)| *to = Split::splat(simd, from));
        plan.run(simd, line);
        for (to, &from) in values.iter_mut().zip(&plan.order) {
            let value = &line[from as usize];
            *to = Complex::new(value.re.lanes()[0], value.im.lanes()[0]);
        }
        Ok(())
    }
    with_simd!(Level::baseline(), simd => in_first_lane(simd, values))
}

/// Bluestein's algorithm: a transform of any length as a convolution of a smooth length.
struct Chirp<T> {
    padded: Line<T>,
    /// `exp(-πi n² / len)`.
    chirp: Vec<Complex<T>>,
    /// The transform of the conjugate chirp, over the padded length.
    spectrum: Vec<Complex<T>>,
}

impl<T: Lane> Chirp<T> {
    fn new<S: Simd>(simd: S, len: usize) -> Result<Self> {
        let padded = next_smooth(2 * len - 1);
        let (mut chirp, mut taps) = (zeroed_vec(len)?, zeroed_vec(padded)?);
        for (n, to) in chirp.iter_mut().enumerate() {
            let exact = root::<f64>((n as u64 * n as u64 % (2 * len as u64)) as usize, 2 * len);
            *to = narrowed(exact);
            taps[n] = exact.conj() / padded as f64;
            taps[(padded - n) % padded] = taps[n];
        }
        transform_table(&mut taps)?;
        let mut spectrum = zeroed_vec(padded)?;
        (spectrum.iter_mut().zip(taps)).for_each(|(to, exact)| *to = narrowed(exact));
        Ok(Self {
            padded: Line::new(simd, padded)?,
            chirp,
            spectrum,
        })
    }

    fn run<S: Simd>(&self, simd: S, line: &mut [Split<T, S>]) {
        kernel!(simd, {
            let (line, product) = line.split_at_mut(self.padded.len());
            let order = &self.padded.order;
            for (x, &chirp) in line.iter_mut().zip(&self.chirp) {
                *x = *x * Split::splat(simd, chirp);
            }
            line[self.chirp.len()..].fill(Split::zero(simd));
            self.padded.run(simd, line);
            for (k, &factor) in self.spectrum.iter().enumerate() {
                product[k] = (line[order[k] as usize] * Split::splat(simd, factor)).swapped();
            }
            self.padded.run(simd, product);
            for (k, &chirp) in self.chirp.iter().enumerate() {
                line[k] = product[order[k] as usize].swapped() * Split::splat(simd, chirp);
            }
        })
    }
}
