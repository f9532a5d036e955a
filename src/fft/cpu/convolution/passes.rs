//! The passes of a convolution over a grid `[coil][column][z][y]`, each element of which is a
//! vector of neighbours along x.

use super::Plan;
use super::halves::Halves;
use super::stored::Stored;
use crate::Result;
use crate::cpu::simd::{Lane, Simd, Split, Vector, kernel, with_lanes};
use crate::cpu::{Disjoint, HostMemory, Team};
use crate::fft::cpu::transpose::MAX_LANES;

/// How many rows before its use a part of an image is asked for.
const ROWS_AHEAD: usize = 12;

/// The lines that a task works in.
pub(super) const LINES: usize = 4;

type Grid<'a, T, S> = Disjoint<'a, Split<T, S>>;

#[inline(always)]
fn store<T: Lane, S: Simd>(value: Split<T, S>, to: &mut [T]) {
    if to.len() == 2 * Vector::<T, S>::LANES {
        return value.store(to);
    }
    let mut whole = [T::zero(); 2 * MAX_LANES];
    value.store(&mut whole);
    to.copy_from_slice(&whole[..to.len()]);
}

#[inline(always)]
fn transpose<T: Lane, S: Simd, const L: usize>(
    simd: S,
    from: &[Split<T, S>],
    to: &mut [Split<T, S>],
) {
    let (mut re, mut im) = ([Vector::zero(simd); L], [Vector::zero(simd); L]);
    for (i, value) in from[..L].iter().enumerate() {
        (re[i], im[i]) = (value.re, value.im);
    }
    let (re, im) = (Vector::zip(re), Vector::zip(im));
    for (i, value) in to[..L].iter_mut().enumerate() {
        *value = Split::new(re[i], im[i]);
    }
}

/// The cells of one line along y or z, which no other task uses.
struct Cells<'a, T: Lane, S: Simd> {
    grid: &'a Grid<'a, T, S>,
    start: usize,
    step: usize,
}

impl<T: Lane, S: Simd> Cells<'_, T, S> {
    #[inline(always)]
    fn at(&mut self, cell: usize) -> &mut Split<T, S> {
        // SAFETY: the line is this task's alone, and `self` lends one cell at a time.
        unsafe { &mut self.grid.part(self.start + cell * self.step, 1)[0] }
    }

    #[inline(always)]
    fn write_spectrum(
        &mut self,
        simd: S,
        axis: &Halves<T>,
        pixels: &[Split<T, S>],
        line: &mut [Split<T, S>],
    ) {
        for half in 0..axis.count {
            axis.forward(simd, half, pixels, line);
            for (cell, &at) in (half * axis.line.len()..).zip(&axis.line.order) {
                *self.at(cell) = line[at as usize];
            }
        }
    }

    #[inline(always)]
    fn read_spectrum(
        &mut self,
        simd: S,
        axis: &Halves<T>,
        pixels: &mut [Split<T, S>],
        line: &mut [Split<T, S>],
    ) {
        for half in 0..axis.count {
            for (cell, to) in (half * axis.line.len()..).zip(&mut line[..axis.line.len()]) {
                *to = self.at(cell).swapped();
            }
            axis.back(simd, half, line, pixels);
        }
    }
}

impl<T: Lane, S: Simd> Plan<T, S> {
    fn lines<'a>(&self, scratch: &'a mut HostMemory) -> [&'a mut [Split<T, S>]; LINES] {
        let mut lines = Split::view(self.simd, scratch.as_mut_slice()).chunks_mut(self.longest);
        std::array::from_fn(|_| lines.next().unwrap_or_default())
    }

    /// For line `index` along y of a coil: its cells, and where its pixels start in the coil's image
    /// and how many lie side by side, in reals.
    fn along_y<'a>(
        &self,
        grid: &'a Grid<'a, T, S>,
        coil: usize,
        index: usize,
    ) -> (Cells<'a, T, S>, usize, usize) {
        let ([_, y, x], lanes) = (&self.axes, Vector::<T, S>::LANES);
        let (z, column) = (index / self.columns, index % self.columns);
        let start = (coil * self.columns + column) * self.rows + z * y.cells();
        let first = z * y.modes * x.modes + column * lanes;
        let cells = Cells {
            grid,
            start,
            step: 1,
        };
        (cells, 2 * first, 2 * lanes.min(x.modes - column * lanes))
    }

    /// Transforms `coils` images along y. With `maps`, they are those times the one image.
    pub(super) fn enter(
        &self,
        team: Team<'_>,
        coils: usize,
        images: &[T],
        maps: Option<Stored<'_, T>>,
        grid: &Grid<'_, T, S>,
    ) -> Result<()> {
        let (simd, [z, y, x]) = (self.simd, &self.axes);
        let per_coil = z.modes * self.columns;
        team.run(coils * per_coil, |task, scratch| {
            kernel!(simd, {
                let ([pixels, line, ..], coil) = (self.lines(scratch), task / per_coil);
                let (mut cells, first, run) = self.along_y(grid, coil, task % per_coil);
                let images = Stored::Full(images);
                let own = maps.unwrap_or(images).skip(coil * self.image_reals);
                for (row, pixel) in pixels[..y.modes].iter_mut().enumerate() {
                    let at = first + row * 2 * x.modes;
                    own.prefetch(at + ROWS_AHEAD * 2 * x.modes, run);
                    *pixel = own.complex(simd, at, run);
                    if maps.is_some() {
                        *pixel = *pixel * images.complex(simd, at, run);
                    }
                }
                cells.write_spectrum(simd, y, pixels, line);
            })
        })
    }

    /// The adjoint of [`Plan::enter`]. With `maps`, it adds coil after coil to the one image.
    pub(super) fn leave(
        &self,
        team: Team<'_>,
        coils: usize,
        grid: &Grid<'_, T, S>,
        maps: Option<Stored<'_, T>>,
        images: &mut [T],
    ) -> Result<()> {
        let (simd, [z, y, x], images) = (self.simd, &self.axes, &Disjoint::new(images));
        let (per_coil, merged) = (z.modes * self.columns, maps.map_or(1, |_| coils));
        team.run(coils / merged * per_coil, |task, scratch| {
            kernel!(simd, {
                let ([pixels, line, ..], image) = (self.lines(scratch), task / per_coil);
                for coil in image..image + merged {
                    let (mut cells, first, run) = self.along_y(grid, coil, task % per_coil);
                    cells.read_spectrum(simd, y, pixels, line);
                    for (row, &pixel) in pixels[..y.modes].iter().enumerate() {
                        let at = first + row * 2 * x.modes;
                        // SAFETY: each task has its own pixels.
                        let to = unsafe { images.part(image * self.image_reals + at, run) };
                        let Some(maps) = maps else {
                            store(pixel, to);
                            continue;
                        };
                        let at = coil * self.image_reals + at;
                        maps.prefetch(at + ROWS_AHEAD * 2 * x.modes, run);
                        let map = maps.complex(simd, at, run);
                        let sum = Stored::Full(to).complex(simd, 0, run);
                        store(sum + pixel * Split::new(map.re, -map.im), to);
                    }
                }
            })
        })
    }

    /// Transforms along z, in place.
    pub(super) fn cross_planes(
        &self,
        team: Team<'_>,
        coils: usize,
        grid: &Grid<'_, T, S>,
        back: bool,
    ) -> Result<()> {
        let (simd, z, step) = (self.simd, &self.axes[0], self.axes[1].cells());
        let tasks = coils * self.columns * step * usize::from(z.count > 1);
        team.run(tasks, |task, scratch| {
            kernel!(simd, {
                let [pixels, line, ..] = self.lines(scratch);
                let (pixels, start) = (
                    &mut pixels[..z.modes],
                    task / step * self.rows + task % step,
                );
                let mut cells = Cells { grid, start, step };
                if back {
                    cells.read_spectrum(simd, z, pixels, line);
                    for (plane, &pixel) in pixels.iter().enumerate() {
                        *cells.at(plane) = pixel;
                    }
                } else {
                    for (plane, pixel) in pixels.iter_mut().enumerate() {
                        *pixel = *cells.at(plane);
                    }
                    cells.write_spectrum(simd, z, pixels, line);
                }
            })
        })
    }

    /// Transforms along x, multiplies by the spectrum and transforms back, with a row in each lane.
    pub(super) fn filter(
        &self,
        spectrum: Stored<'_, T>,
        team: Team<'_>,
        coils: usize,
        grid: &Grid<'_, T, S>,
    ) -> Result<()> {
        let (simd, x, lanes) = (self.simd, &self.axes[2], Vector::<T, S>::LANES);
        let bundles = self.rows / lanes;
        team.run(coils * bundles, |task, scratch| {
            with_lanes!(L of Vector<T, S> => kernel!(simd, {
                let [pixels, line, product, result] = self.lines(scratch);
                let (coil, bundle) = (task / bundles, task % bundles);
                let start = |column| (coil * self.columns + column) * self.rows + bundle * L;
                for column in 0..self.columns {
                    // SAFETY: each task has its own rows.
                    let block = unsafe { grid.part(start(column), L) };
                    transpose::<T, S, L>(simd, block, &mut pixels[column * L..]);
                }
                for half in 0..x.count {
                    x.forward(simd, half, pixels, line);
                    let spectrum = spectrum.skip((bundle * x.count + half) * x.line.len() * L);
                    for (cell, (to, &at)) in product.iter_mut().zip(&x.line.order).enumerate() {
                        *to = line[at as usize].scaled(spectrum.vector(simd, cell * L)).swapped();
                    }
                    x.back(simd, half, product, result);
                }
                for column in 0..self.columns {
                    // SAFETY: as above.
                    let block = unsafe { grid.part(start(column), L) };
                    transpose::<T, S, L>(simd, &result[column * L..], block);
                }
            }))
        })
    }
}
