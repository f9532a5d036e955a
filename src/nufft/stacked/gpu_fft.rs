//! The FFT along the stack on a GPU.
//!
//! It is one pass of the pruned FFT, whose grid has the stack's axis first, wherever the images have
//! it. An offset adds a modulation before it. Unless the partitions are all cells in order, a gather
//! follows.

use ndarray::ArrayD;

use super::partitions::{Partitions, untransformed};
use crate::array::{Scratch, shaped};
use crate::backend::Gpu;
use crate::cpu::zeroed_vec;
use crate::fft::Runs;
use crate::fft::gpu::{Fft, Layout, Usage};
use crate::nufft::Array;
use crate::scalar::narrowed;
use crate::{Complex, Device, DeviceArray, Indices, Real, Result};

/// Between images and `[batch · partitions, rows, columns]`. Callers check the sizes.
pub(super) struct GpuFft<T> {
    fft: Fft,
    batch: usize,
    scratch: Scratch<Complex<T>>,
    /// Factors that broadcast over the images, and scratch for the product.
    modulation: Option<(Array<T>, Scratch<Complex<T>>)>,
    /// Where the sampled planes lie in the grids, and scratch for those grids.
    gather: Option<(Indices, Scratch<Complex<T>>)>,
}

impl<T: Real> GpuFft<T> {
    pub fn new(device: &Device, gpu: &Gpu, partitions: &Partitions, batch: usize) -> Result<Self> {
        let length = partitions.length();
        let stride = partitions.stride();
        let plane = partitions.plane();
        let (sampled, offset) = (&partitions.sampled, partitions.offset);
        let first = sampled[0].cell;
        let is_consecutive = sampled.len() == length
            && sampled
                .iter()
                .zip(first..)
                .all(|(partition, cell)| partition.cell == cell % length);
        // Modulating the slices rotates the FFT's cells, which can bring the first partition to cell 0.
        // That is free if an offset needs a modulation anyway, or for a rotation by half the length,
        // whose factors are ±1 and so fit the FFT's own real correction.
        let rotation = if offset != 0.0 || 2 * first == length {
            first
        } else {
            0
        };
        let factors = partitions.modulation(rotation as f64 + offset);
        let (along, modulation) = if offset == 0.0 {
            (
                partitions.transformed(factors.map(|factor| factor.re)),
                None,
            )
        } else {
            let product = Scratch::new(device, &[&[batch], &partitions.shape[..]].concat())?;
            let factors = DeviceArray::from_host(device, &over_slices(partitions, factors)?)?;
            let along = partitions.transformed(std::iter::repeat(1.0));
            (along, Some((factors, product)))
        };
        let gather = if is_consecutive && rotation == first {
            None
        } else {
            let grids = Scratch::new(device, &[batch, length * plane])?;
            let mut pixels = zeroed_vec(sampled.len() * plane)?;
            for (pixels, partition) in pixels.chunks_mut(plane).zip(sampled) {
                let start = (partition.cell + length - rotation) % length * plane;
                for (to, pixel) in pixels.iter_mut().zip(start..) {
                    *to = pixel;
                }
            }
            Some((Indices::new(device, &[length * plane], &pixels)?, grids))
        };
        let axes = [untransformed(plane / stride), along, untransformed(stride)];
        let layout = Layout {
            lanes: 1,
            strides: vec![stride, plane, 1],
            group_stride: length * plane,
        };
        let fft = gpu.fitting(|gpu| {
            Fft::plan(gpu, T::PRECISION, &axes, &layout, Usage::whole(Runs::Many))
        })?;
        let scratch = fft.scratch_bytes_per_group() / size_of::<Complex<T>>();
        Ok(Self {
            scratch: Scratch::new(device, &[batch, scratch])?,
            fft,
            batch,
            modulation,
            gather,
        })
    }

    pub fn forward(&self, images: &Array<T>, planes: &mut Array<T>) -> Result<()> {
        let Some((factors, product)) = &self.modulation else {
            return self.transform_and_gather(images, planes);
        };
        product.lend(|product| {
            product.reshape(images.shape())?;
            product.assign_product(factors, images)?;
            self.transform_and_gather(product, planes)
        })
    }

    fn transform_and_gather(&self, images: &Array<T>, planes: &mut Array<T>) -> Result<()> {
        let transform = |grids: &mut Array<T>| {
            self.scratch.lend(|scratch| {
                let (images, grids) = (images.buffer().gpu()?, grids.buffer().gpu()?);
                self.fft
                    .forward(images, 0..self.batch, grids, scratch.buffer().gpu()?)
            })
        };
        let Some((gather, grids)) = &self.gather else {
            return transform(planes);
        };
        grids.lend(|grids| {
            transform(grids)?;
            self.by_image(planes, |planes| planes.assign_gathered(gather, grids))
        })
    }

    /// It may overwrite the planes.
    pub fn adjoint(&self, planes: &mut Array<T>, images: &mut Array<T>) -> Result<()> {
        let transform = |grids: &mut Array<T>| {
            self.scratch.lend(|scratch| {
                let (images, grids) = (images.buffer().gpu()?, grids.buffer().gpu()?);
                self.fft
                    .adjoint(grids, images, 0..self.batch, scratch.buffer().gpu()?)
            })
        };
        match &self.gather {
            None => transform(planes),
            Some((gather, grids)) => grids.lend(|grids| {
                self.by_image(planes, |planes| grids.assign_scattered(gather, planes))?;
                transform(grids)
            }),
        }?;
        if let Some((factors, _)) = &self.modulation {
            images.multiply_conj(factors)?;
        }
        Ok(())
    }

    /// Calls `borrower` while the planes have one row for each image.
    fn by_image(
        &self,
        planes: &mut Array<T>,
        borrower: impl FnOnce(&mut Array<T>) -> Result<()>,
    ) -> Result<()> {
        planes.with_shape(&[self.batch, planes.len() / self.batch], borrower)
    }
}

/// One factor for each slice, repeated along the axes after the stack.
fn over_slices<T: Real>(
    partitions: &Partitions,
    factors: impl Iterator<Item = Complex<f64>>,
) -> Result<ArrayD<Complex<T>>> {
    let mut values = zeroed_vec(partitions.length() * partitions.stride())?;
    for (slice, factor) in values.chunks_mut(partitions.stride()).zip(factors) {
        slice.fill(narrowed(factor));
    }
    shaped(&partitions.shape[partitions.axis..], values)
}
