//! The plain DFT of images of any size, as a pruned FFT with nothing to prune.

use fearless_simd::Level;

use super::{Axis, Correction, Runs, cpu, gpu};
use crate::array::{Buffer, Scratch};
use crate::cpu::simd::{Lane, Simd, Vector, with_simd};
use crate::cpu::{Pool, zeroed_vec};
use crate::scalar::Precision;
use crate::{Complex, Device, DeviceArray, Indices, Real, Result};

/// Between a batch of images and their grids, whose layout suits the device.
trait Passes: Send + Sync {
    /// The complex elements in one image's grid and in its scratch memory.
    fn sizes(&self) -> [usize; 2];

    /// Where a cell lies in its grid.
    fn offset(&self, cell: [usize; 3]) -> usize;

    fn forward(&self, images: &Buffer, grids: &mut Buffer, scratch: &mut Buffer) -> Result<()>;

    /// Uses the grids up.
    fn adjoint(&self, grids: &mut Buffer, images: &mut Buffer, scratch: &mut Buffer) -> Result<()>;
}

/// The unscaled DFT, with the image's origin at index `length / 2`. Callers check shapes.
pub(crate) struct Cartesian<T> {
    passes: Box<dyn Passes>,
    lengths: [usize; 3],
    device: Device,
    grids: Scratch<Complex<T>>,
    scratch: Scratch<Complex<T>>,
}

impl<T: Real> Cartesian<T> {
    /// `shape` has one to three positive lengths, whose product is below 2³¹.
    pub fn new(device: &Device, shape: &[usize], batch: Option<usize>, runs: Runs) -> Result<Self> {
        let passes = plan(device, T::PRECISION, shape, batch.unwrap_or(1), runs)?;
        let scratch = |size| Scratch::new(device, &[batch.as_slice(), &[size]].concat());
        let [grids, scratch] = passes.sizes().map(scratch);
        Ok(Self {
            grids: grids?,
            scratch: scratch?,
            lengths: cpu::as_three(shape, 1, |&length| length),
            device: device.clone(),
            passes,
        })
    }

    /// Where some frequencies lie in a grid. They are given by their row-major index, modulo the lengths.
    pub fn frequencies(&self, cells: impl ExactSizeIterator<Item = usize>) -> Result<Indices> {
        let _tables = self
            .device
            .claim_on_host(cells.len() * size_of::<(usize, [u32; 3])>())?;
        let (mut offsets, [_, rows, columns]) = (zeroed_vec(cells.len())?, self.lengths);
        for (offset, cell) in offsets.iter_mut().zip(cells) {
            let row = cell / columns;
            *offset = self.passes.offset([row / rows, row % rows, cell % columns]);
        }
        Indices::new(&self.device, &self.passes.sizes()[..1], &offsets)
    }

    /// All of them in this `shape`, with zero in the middle.
    pub fn all_frequencies(&self, shape: &[usize]) -> Result<Indices> {
        let cell = |mut pixel: usize| {
            let (mut cell, mut stride) = (0, 1);
            for &length in shape.iter().rev() {
                cell += (pixel % length + length.div_ceil(2)) % length * stride;
                (pixel, stride) = (pixel / length, stride * length);
            }
            cell
        };
        Ok(self
            .frequencies((0..shape.iter().product()).map(cell))?
            .arranged(shape))
    }

    pub fn forward(
        &self,
        frequencies: &Indices,
        images: &DeviceArray<Complex<T>>,
        spectra: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.grids.lend(|grids| {
            self.scratch.lend(|scratch| {
                self.passes
                    .forward(images.buffer(), grids.buffer_mut(), scratch.buffer_mut())
            })?;
            spectra.assign_gathered(frequencies, grids)
        })
    }

    /// Without `spectra`, the `images` hold them at first.
    pub fn adjoint(
        &self,
        frequencies: &Indices,
        spectra: Option<&DeviceArray<Complex<T>>>,
        images: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.grids.lend(|grids| {
            grids.assign_scattered(frequencies, spectra.unwrap_or(images))?;
            self.scratch.lend(|scratch| {
                self.passes.adjoint(
                    grids.buffer_mut(),
                    images.buffer_mut(),
                    scratch.buffer_mut(),
                )
            })
        })
    }
}

fn plan(
    device: &Device,
    precision: Precision,
    shape: &[usize],
    batch: usize,
    runs: Runs,
) -> Result<Box<dyn Passes>> {
    let axes: Vec<_> = shape
        .iter()
        .map(|&length| Axis {
            modes: length,
            cells: length,
            width: 1,
            correction: Some(Correction::Uniform(1.0)),
        })
        .collect();
    let Some(gpu) = device.gpu() else {
        return with_simd!(Level::new(), simd => match precision {
            Precision::Single => OnHost::<f32, _>::boxed(simd, device, &axes),
            Precision::Double => OnHost::<f64, _>::boxed(simd, device, &axes),
        });
    };
    let layout = gpu::Layout::new(&axes, 1);
    let runs = runs.of_size(precision, batch.saturating_mul(layout.group_stride));
    let fft =
        gpu.fitting(|gpu| gpu::Fft::plan(gpu, precision, &axes, &layout, gpu::Usage::whole(runs)))?;
    let scratch = fft.scratch_bytes_per_group() / precision.complex_bytes();
    Ok(Box::new(OnGpu {
        fft,
        layout,
        scratch,
        batch,
    }))
}

struct OnGpu {
    fft: gpu::Fft,
    layout: gpu::Layout,
    scratch: usize,
    batch: usize,
}

impl Passes for OnGpu {
    fn sizes(&self) -> [usize; 2] {
        [self.layout.group_stride, self.scratch]
    }

    fn offset(&self, cell: [usize; 3]) -> usize {
        let steps = cell.iter().rev().zip(self.layout.strides.iter().rev());
        steps.map(|(index, stride)| index * stride).sum()
    }

    fn forward(&self, images: &Buffer, grids: &mut Buffer, scratch: &mut Buffer) -> Result<()> {
        self.fft
            .forward(images.gpu()?, 0..self.batch, grids.gpu()?, scratch.gpu()?)
    }

    fn adjoint(&self, grids: &mut Buffer, images: &mut Buffer, scratch: &mut Buffer) -> Result<()> {
        self.fft
            .adjoint(grids.gpu()?, images.gpu()?, 0..self.batch, scratch.gpu()?)
    }
}

struct OnHost<T, S> {
    fft: cpu::Fft<T, S>,
    layout: cpu::Layout,
    pixels: usize,
    lines: Pool,
}

impl<T: Lane, S: Simd> OnHost<T, S> {
    fn threads(fft: &cpu::Fft<T, S>) -> usize {
        if fft.is_serial() {
            1
        } else {
            rayon::current_num_threads()
        }
    }

    fn boxed(simd: S, device: &Device, axes: &[Axis]) -> Result<Box<dyn Passes>> {
        let layout = cpu::Layout::new(axes, 1, Vector::<T, S>::LANES);
        let fft = cpu::Fft::<T, S>::new(simd, device.budget(), axes, layout)?;
        Ok(Box::new(Self {
            lines: Pool::new(device.budget(), fft.scratch_bytes(), Self::threads(&fft))?,
            pixels: axes.iter().map(|axis| axis.modes).product(),
            fft,
            layout,
        }))
    }
}

impl<T: Lane, S: Simd> Passes for OnHost<T, S> {
    fn sizes(&self) -> [usize; 2] {
        [self.layout.reals() / 2, 0]
    }

    fn offset(&self, [plane, row, cell]: [usize; 3]) -> usize {
        (self.layout.row_start(plane, row) + self.layout.run_at(cell).0) / 2
    }

    fn forward(&self, images: &Buffer, grids: &mut Buffer, _: &mut Buffer) -> Result<()> {
        let _guard = self.lines.lock();
        let team = self.lines.team(Self::threads(&self.fft));
        let grids = grids.host_mut()?.chunks_mut(self.layout.reals());
        for (image, grid) in images.host()?.chunks(self.pixels).zip(grids) {
            self.fft.forward(team, image, grid)?;
        }
        Ok(())
    }

    fn adjoint(&self, grids: &mut Buffer, images: &mut Buffer, _: &mut Buffer) -> Result<()> {
        let _guard = self.lines.lock();
        let team = self.lines.team(Self::threads(&self.fft));
        let grids = grids.host_mut()?.chunks_mut(self.layout.reals());
        for (image, grid) in images.host_mut()?.chunks_mut(self.pixels).zip(grids) {
            self.fft.adjoint(team, grid, image)?;
        }
        Ok(())
    }
}
