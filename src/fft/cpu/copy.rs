//! Moves pixels between images and the grid where the last axis is not transformed.

use num_complex::Complex;

use super::{Image, Layout};
use crate::Result;
use crate::cpu::simd::Lane;
use crate::cpu::{Disjoint, Team};

pub(super) struct CopyPass<T> {
    pub image: Image<T>,
    pub layout: Layout,
}

/// One row of the grid.
struct Run<T> {
    first_real: usize,
    first_pixel: usize,
    len: usize,
    correction: T,
}

impl<T: Lane> CopyPass<T> {
    fn runs_per_line(&self) -> usize {
        self.image.along[2].modes.div_ceil(self.layout.shape[2])
    }

    fn run(&self, task: usize) -> Run<T> {
        let (row, modes) = (task / self.runs_per_line(), self.image.along[2].modes);
        let x = task % self.runs_per_line() * self.layout.shape[2];
        let (start, correction) = self.image.row(&self.layout, row);
        let (offset, len) = self.layout.run_at(x);
        Run {
            first_real: start + offset,
            first_pixel: row * modes + x,
            len: len.min(modes - x),
            correction,
        }
    }

    pub fn forward(&self, team: Team<'_>, images: &[Complex<T>], grid: &mut [T]) -> Result<()> {
        let grid = Disjoint::new(grid);
        team.run(self.image.rows() * self.runs_per_line(), |task, _| {
            let run = self.run(task);
            // SAFETY: each task has its own row.
            let row = unsafe { grid.part(run.first_real, self.layout.row_stride) };
            row.fill(T::zero());
            let row: &mut [Complex<T>] = bytemuck::cast_slice_mut(row);
            for (coil, image) in images.chunks_exact(self.image.pixels()).enumerate() {
                let pixels = &image[run.first_pixel..][..run.len];
                for (cell, pixel) in row.chunks_exact_mut(self.layout.coils).zip(pixels) {
                    cell[coil] = pixel * run.correction;
                }
            }
        })
    }

    pub fn adjoint(&self, team: Team<'_>, grid: &[T], images: &mut [Complex<T>]) -> Result<()> {
        let (coils, images) = (images.len() / self.image.pixels(), Disjoint::new(images));
        team.run(self.image.rows() * self.runs_per_line(), |task, _| {
            let run = self.run(task);
            let row: &[Complex<T>] = bytemuck::cast_slice(&grid[run.first_real..]);
            for coil in 0..coils {
                let first = coil * self.image.pixels() + run.first_pixel;
                // SAFETY: each task has its own pixels.
                let pixels = unsafe { images.part(first, run.len) };
                for (cell, pixel) in row.chunks_exact(self.layout.coils).zip(pixels) {
                    *pixel = cell[coil] * run.correction;
                }
            }
        })
    }
}
