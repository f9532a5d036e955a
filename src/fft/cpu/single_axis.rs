//! The FFT of a single axis, between images and the grid, with every correction.
//!
//! A short axis is one row. A long one is folded into several, which fit in the cache and which
//! threads can share, and this is the first half of its four-step FFT. Row `r` takes every `rows`th
//! point of the padded image from `r` on, transformed and twiddled. A transform down the columns
//! then leaves the cells in their natural order.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use num_traits::Zero;

use super::butterfly::root;
use super::contiguous::Contiguous;
use super::{Image, Layout};
use crate::Result;
use crate::cpu::simd::{Lane, Simd, Split, Vector, kernel, prefetch_run};
use crate::cpu::{Disjoint, HostMemory, Team, zeroed_vec};

/// The rows of one task, whose pixels are neighbours in the image.
const TASK_ROWS: usize = 8;

/// How many elements of a row before their use pixels are asked for.
const AHEAD: usize = 8;

/// A twiddle is the product of one for a cell's place in a span of so many, and one for the span.
const SPAN: usize = 32;

pub(super) struct SingleAxisPass<T> {
    fft: Contiguous<T>,
    image: Image<T>,
    layout: Layout,
    /// For each row, those of the places and then those of the spans.
    twiddles: Vec<Complex<T>>,
}

impl<T: Lane> SingleAxisPass<T> {
    pub fn new(mut image: Image<T>, layout: Layout) -> Result<Self> {
        let [_, rows, len] = layout.shape;
        let (_, across) = image.row(&layout, 0);
        (image.corrections[2].iter_mut()).for_each(|along| *along *= across);
        let of_row = SPAN + len.div_ceil(SPAN);
        let mut twiddles = zeroed_vec(rows * of_row)?;
        for (row, twiddles) in twiddles.chunks_exact_mut(of_row).enumerate().skip(1) {
            let cells = (0..SPAN).chain((0..len).step_by(SPAN));
            for (twiddle, cell) in twiddles.iter_mut().zip(cells) {
                *twiddle = root(row * cell, rows * len);
            }
        }
        Ok(Self {
            fft: Contiguous::new(len)?,
            image,
            layout,
            twiddles,
        })
    }

    pub fn scratch_bytes(&self) -> usize {
        let lines = self.rows(0).len() * self.pitch();
        (lines + self.fft.scratch_len()) * size_of::<Complex<T>>()
    }

    /// The distance between a task's lines. It is odd in spans, so that they fall in different sets of the cache.
    fn pitch(&self) -> usize {
        (self.layout.shape[2].div_ceil(SPAN) | 1) * SPAN
    }

    pub fn tasks(&self) -> usize {
        self.layout.shape[1].div_ceil(TASK_ROWS)
    }

    fn rows(&self, task: usize) -> Range<usize> {
        task * TASK_ROWS..self.layout.shape[1].min((task + 1) * TASK_ROWS)
    }

    /// A line for each of `rows`, and the FFT's scratch memory.
    fn scratch<'a>(
        &self,
        rows: &Range<usize>,
        memory: &'a mut HostMemory,
    ) -> [&'a mut [Complex<T>]; 2] {
        memory
            .as_mut_slice()
            .split_at_mut(rows.len() * self.pitch())
            .into()
    }

    fn twiddle<S: Simd>(&self, simd: S, row: usize, line: &mut [Complex<T>]) {
        if row == 0 {
            return;
        }
        let of_row = self.twiddles.len() / self.layout.shape[1];
        let (places, spans) = self.twiddles[row * of_row..][..of_row].split_at(SPAN);
        kernel!(simd, {
            let reals = 2 * Vector::<T, S>::LANES;
            for (cells, &span) in line.as_chunks_mut::<SPAN>().0.iter_mut().zip(spans) {
                let (cells, span): (&mut [T], _) =
                    (cast_slice_mut(cells), Split::splat(simd, span));
                for first in (0..2 * SPAN).step_by(reals) {
                    let twiddle = Split::load(simd, &cast_slice(places)[first..]) * span;
                    (Split::load(simd, &cells[first..]) * twiddle).store(&mut cells[first..]);
                }
            }
        })
    }

    /// Visits the pixels of `rows` in runs: the pixels, where the first lies in the rows' lines, and
    /// the step from each to the next there.
    #[inline(always)]
    fn for_runs(
        &self,
        image: *const Complex<T>,
        rows: &Range<usize>,
        mut visit: impl FnMut(Range<usize>, usize, usize),
    ) {
        let ([_, step, len], along) = (self.layout.shape, self.image.along[2]);
        let (padding, pitch) = (along.padding(), self.pitch());
        for (cells, first_mode) in [
            (0..padding.start, along.centre),
            (padding.end..along.cells, 0),
        ] {
            if step == 1 {
                visit(first_mode..first_mode + cells.len(), cells.start, 1);
                continue;
            }
            for x in cells.start / step..cells.end.div_ceil(step).min(len) {
                let first = x * step + rows.start;
                let run = first.max(cells.start)..(first + rows.len()).min(cells.end);
                if !run.is_empty() {
                    let mode = first_mode + run.start - cells.start;
                    let later = mode + AHEAD * step;
                    prefetch_run(image.wrapping_add(later), run.len());
                    prefetch_run(
                        self.image.corrections[2].as_ptr().wrapping_add(later),
                        run.len(),
                    );
                    visit(
                        mode..mode + run.len(),
                        (run.start - first) * pitch + x,
                        pitch,
                    );
                }
            }
        }
    }

    /// Pads and corrects the pixels of `rows`.
    fn load_pixels(&self, image: &[Complex<T>], rows: &Range<usize>, lines: &mut [Complex<T>]) {
        lines.fill(Complex::zero());
        self.for_runs(image.as_ptr(), rows, |run, first, step| {
            let pixels = image[run.clone()]
                .iter()
                .zip(&self.image.corrections[2][run]);
            for (i, (pixel, &correction)) in pixels.enumerate() {
                lines[first + i * step] = pixel.scale(correction);
            }
        });
    }

    /// The adjoint of [`Self::load_pixels`], for `lines` that are conjugated. The image begins at `start`.
    ///
    /// # Safety
    /// Nothing else may use the pixels of `rows`.
    unsafe fn store_pixels(
        &self,
        lines: &[Complex<T>],
        rows: &Range<usize>,
        images: &Disjoint<'_, Complex<T>>,
        start: usize,
    ) {
        self.for_runs(
            images.as_ptr().wrapping_add(start),
            rows,
            |run, first, step| {
                // SAFETY: the caller owns these pixels.
                let pixels = unsafe { images.part(start + run.start, run.len()) };
                for (i, (pixel, &correction)) in pixels
                    .iter_mut()
                    .zip(&self.image.corrections[2][run])
                    .enumerate()
                {
                    *pixel = lines[first + i * step].conj().scale(correction);
                }
            },
        );
    }

    pub fn forward<S: Simd>(
        &self,
        simd: S,
        team: Team<'_>,
        images: &[Complex<T>],
        grid: &mut [T],
    ) -> Result<()> {
        let (layout, len, grid) = (&self.layout, self.layout.shape[2], Disjoint::new(grid));
        let images = images.chunks_exact(self.image.pixels());
        team.run(self.tasks(), |task, memory| {
            let rows = self.rows(task);
            let [lines, scratch] = self.scratch(&rows, memory);
            // SAFETY: each task has its own rows.
            let reals = unsafe {
                grid.part(
                    layout.row_start(0, rows.start),
                    rows.len() * layout.row_stride,
                )
            };
            for row in reals.chunks_exact_mut(layout.row_stride) {
                let written = if images.len() == layout.coils {
                    len * layout.cell_reals()
                } else {
                    0
                };
                row[written..].fill(T::zero());
            }
            for (coil, image) in images.clone().enumerate() {
                self.load_pixels(image, &rows, lines);
                let pairs = lines
                    .chunks_exact_mut(self.pitch())
                    .zip(reals.chunks_exact_mut(layout.row_stride));
                for (row, (line, reals)) in rows.clone().zip(pairs) {
                    self.fft.run(&mut line[..len], scratch);
                    self.twiddle(simd, row, line);
                    let cells: &mut [Complex<T>] = cast_slice_mut(reals);
                    if layout.coils == 1 {
                        cells[..len].copy_from_slice(&line[..len]);
                        continue;
                    }
                    for (cell, &value) in cells.chunks_exact_mut(layout.coils).zip(&line[..len]) {
                        cell[coil] = value;
                    }
                }
            }
        })
    }

    /// The forward FFT between two conjugations is the adjoint one.
    pub fn adjoint<S: Simd>(
        &self,
        simd: S,
        team: Team<'_>,
        grid: &[T],
        images: &mut [Complex<T>],
    ) -> Result<()> {
        let (layout, len, pixels) = (&self.layout, self.layout.shape[2], self.image.pixels());
        let (coils, images) = (images.len() / pixels, Disjoint::new(images));
        team.run(self.tasks(), |task, memory| {
            let rows = self.rows(task);
            let [lines, scratch] = self.scratch(&rows, memory);
            for coil in 0..coils {
                for (row, line) in rows.clone().zip(lines.chunks_exact_mut(self.pitch())) {
                    let cells: &[Complex<T>] =
                        cast_slice(&grid[layout.row_start(0, row)..][..len * layout.cell_reals()]);
                    for (value, cell) in line.iter_mut().zip(cells.chunks_exact(layout.coils)) {
                        *value = cell[coil].conj();
                    }
                    self.twiddle(simd, row, line);
                    self.fft.run(&mut line[..len], scratch);
                }
                // SAFETY: a pixel belongs to one row, and so to one task.
                unsafe { self.store_pixels(lines, &rows, &images, coil * pixels) };
            }
        })
    }
}
