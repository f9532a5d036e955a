//! The FFT along the stack on the host, in one pass over memory.
//!
//! A task copies some pixels of every slice into a tile that stays in the cache, transforms its
//! columns, and copies out the rows that are sampled.

use fearless_simd::Level;

use super::partitions::{Partitions, untransformed};
use crate::array::Buffer;
use crate::array::host::TASK;
use crate::budget::Budget;
use crate::cpu::simd::{Lane, Simd, Vector, kernel, with_simd};
use crate::cpu::{Disjoint, Pool, check_available};
use crate::fft::cpu::{Fft, Layout};
use crate::scalar::{Precision, narrowed};
use crate::{Complex, Result};

const TILE_BYTES: usize = 256 << 10;

/// A grid keeps a row this long in one piece.
const MAX_TILE_WIDTH: usize = 1024;

/// The pixels that are transposed together where the stack is the last axis.
const TRANSPOSED: usize = 16;

/// Between images and `[batch, partitions, plane]`. Callers check the sizes.
pub(super) trait HostFft: Send + Sync {
    fn forward(&self, images: &Buffer, planes: &mut Buffer) -> Result<()>;

    fn adjoint(&self, planes: &Buffer, images: &mut Buffer) -> Result<()>;
}

pub(super) fn plan(
    budget: &Budget,
    precision: Precision,
    partitions: &Partitions,
) -> Result<Box<dyn HostFft>> {
    with_simd!(Level::new(), simd => match precision {
        Precision::Single => TiledFft::<f32, _>::boxed(simd, budget, partitions),
        Precision::Double => TiledFft::<f64, _>::boxed(simd, budget, partitions),
    })
}

struct TiledFft<T, S> {
    simd: S,
    partitions: Partitions,
    is_complete: bool,
    /// A factor for each slice, or none where there is no offset.
    modulation: Vec<Complex<T>>,
    width: usize,
    /// The elements from one row of a tile to the next.
    pitch: usize,
    fft: Fft<T, S>,
    tiles: Pool,
    lines: Pool,
}

/// The pixels of one task: `width` of every slice of one image.
struct Tile<'a, T> {
    /// The image's place in the batch.
    entry: usize,
    /// The first pixel within a slice.
    first: usize,
    width: usize,
    cells: &'a mut [Complex<T>],
}

impl<T: Lane, S: Simd> TiledFft<T, S> {
    fn boxed(simd: S, budget: &Budget, partitions: &Partitions) -> Result<Box<dyn HostFft>> {
        let (length, lanes) = (partitions.length(), Vector::<T, S>::LANES);
        let fitting = (TILE_BYTES / size_of::<Complex<T>>() / length).clamp(1, MAX_TILE_WIDTH);
        let width = fitting.min(partitions.plane()).next_multiple_of(lanes);
        check_available((2 * length * width * size_of::<Complex<T>>()) as u64)?;
        let axes = [
            partitions.transformed(std::iter::repeat(1.0)),
            untransformed(width),
        ];
        let layout = Layout::new(&axes, 1, lanes);
        let fft = Fft::new(simd, budget, &axes, layout)?;
        let threads = rayon::current_num_threads();
        let modulation = partitions
            .modulation(partitions.offset)
            .take_while(|_| partitions.offset != 0.0)
            .map(narrowed);
        Ok(Box::new(Self {
            simd,
            partitions: partitions.clone(),
            is_complete: partitions.is_complete(),
            modulation: modulation.collect(),
            width,
            pitch: layout.row_stride / 2,
            tiles: Pool::new(budget, layout.reals() * size_of::<T>(), threads)?,
            lines: Pool::new(budget, fft.scratch_bytes(), threads)?,
            fft,
        }))
    }

    fn for_tiles(
        &self,
        pixels: usize,
        task: impl Fn(Tile<'_, T>) -> Result<()> + Sync,
    ) -> Result<()> {
        let plane = self.partitions.plane();
        let per_entry = plane.div_ceil(self.width);
        let batch = pixels / plane / self.partitions.length();
        let threads = (pixels / TASK).clamp(1, rayon::current_num_threads());
        let _guard = self.tiles.lock();
        self.tiles
            .team(threads)
            .try_run(batch * per_entry, &|index, memory| {
                let first = index % per_entry * self.width;
                task(Tile {
                    entry: index / per_entry,
                    first,
                    width: self.width.min(plane - first),
                    cells: memory.as_mut_slice(),
                })
            })
    }

    /// The inverse FFT of each column, in place: an adjoint with no image to copy its result to.
    /// With its input reversed, it is the forward FFT too.
    fn transform(&self, tile: &mut Tile<'_, T>) -> Result<()> {
        let grid = bytemuck::cast_slice_mut(tile.cells);
        self.fft.adjoint(self.lines.team(1), grid, &mut [])
    }

    /// The row of a tile that holds `slice` after the inverse FFT, or else before the forward one.
    #[inline(always)]
    fn row_of(&self, slice: usize, reversed: bool) -> usize {
        let length = self.partitions.length();
        let row = if reversed {
            length + length / 2 - slice
        } else {
            length + slice - length / 2
        };
        row.checked_sub(length).unwrap_or(row)
    }

    /// Calls `part` for each run of a tile's columns, with its first column, its number of columns, and
    /// where their slice 0 is in the images. Neighbouring columns lie one pixel apart there or, if the
    /// stack is the last axis, one line.
    #[inline(always)]
    fn for_parts(
        &self,
        entry: usize,
        first: usize,
        width: usize,
        mut part: impl FnMut(usize, usize, usize),
    ) {
        let (length, stride) = (self.partitions.length(), self.partitions.stride());
        let (start, mut column) = (entry * self.partitions.plane() + first, 0);
        while column < width {
            let (line, within) = ((start + column) / stride, (start + column) % stride);
            let longest = if stride == 1 {
                TRANSPOSED
            } else {
                stride - within
            };
            let count = longest.min(width - column);
            part(column, count, line * length * stride + within);
            column += count;
        }
    }

    fn modulate(&self, tile: &mut Tile<'_, T>, adjoint: bool) {
        kernel!(self.simd, {
            for (slice, &factor) in self.modulation.iter().enumerate() {
                let factor = if adjoint { factor.conj() } else { factor };
                let row = &mut tile.cells[self.row_of(slice, !adjoint) * self.pitch..];
                for cell in &mut row[..tile.width] {
                    *cell *= factor;
                }
            }
        })
    }

    /// Where each partition's pixels of a tile begin, in the tile and in the planes.
    fn rows(&self, entry: usize, first: usize) -> impl Iterator<Item = (usize, usize)> {
        let (sampled, plane) = (&self.partitions.sampled, self.partitions.plane());
        let starts = (entry * sampled.len() * plane + first..).step_by(plane);
        sampled.iter().map(|at| at.cell * self.pitch).zip(starts)
    }
}

impl<T: Lane, S: Simd> HostFft for TiledFft<T, S> {
    fn forward(&self, images: &Buffer, planes: &mut Buffer) -> Result<()> {
        let images: &[Complex<T>] = images.host()?;
        let planes = Disjoint::new(planes.host_mut()?);
        let (length, stride) = (self.partitions.length(), self.partitions.stride());
        self.for_tiles(images.len(), |mut tile| {
            self.for_parts(tile.entry, tile.first, tile.width, |column, count, at| {
                for slice in 0..length {
                    let row = self.row_of(slice, true) * self.pitch;
                    let to = &mut tile.cells[row + column..][..count];
                    let from = &images[at + slice * stride..];
                    if stride == 1 {
                        for (i, to) in to.iter_mut().enumerate() {
                            *to = from[i * length];
                        }
                    } else {
                        to.copy_from_slice(&from[..count]);
                    }
                }
            });
            self.modulate(&mut tile, false);
            self.transform(&mut tile)?;
            for (row, start) in self.rows(tile.entry, tile.first) {
                // SAFETY: each task has its own pixels.
                let to = unsafe { planes.part(start, tile.width) };
                to.copy_from_slice(&tile.cells[row..][..tile.width]);
            }
            Ok(())
        })
    }

    fn adjoint(&self, planes: &Buffer, images: &mut Buffer) -> Result<()> {
        let (planes, images): (&[Complex<T>], _) = (planes.host()?, images.host_mut()?);
        let (pixels, images) = (images.len(), Disjoint::<Complex<T>>::new(images));
        let (length, stride) = (self.partitions.length(), self.partitions.stride());
        self.for_tiles(pixels, |mut tile| {
            if !self.is_complete {
                tile.cells.fill(Complex::default());
            }
            for (row, start) in self.rows(tile.entry, tile.first) {
                let (to, from) = (&mut tile.cells[row..][..tile.width], &planes[start..]);
                if self.is_complete {
                    to.copy_from_slice(&from[..tile.width])
                } else {
                    for (to, &from) in to.iter_mut().zip(from) {
                        *to += from;
                    }
                }
            }
            self.transform(&mut tile)?;
            self.modulate(&mut tile, true);
            self.for_parts(tile.entry, tile.first, tile.width, |column, count, at| {
                for slice in 0..length {
                    let row = self.row_of(slice, false) * self.pitch;
                    let from = &tile.cells[row + column..][..count];
                    if stride == 1 {
                        // SAFETY: each task has its own pixels, and these lines are whole.
                        let to = unsafe { &mut images.part(at, count * length)[slice..] };
                        for (i, &from) in from.iter().enumerate() {
                            to[i * length] = from;
                        }
                    } else {
                        // SAFETY: each task has its own pixels.
                        unsafe { images.part(at + slice * stride, count) }.copy_from_slice(from);
                    }
                }
            });
            Ok(())
        })
    }
}
