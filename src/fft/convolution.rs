//! Convolution of images with a Hermitian kernel, by FFTs.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::{Axis, Correction, cpu, gpu, next_smooth};
use crate::array::Buffer;
use crate::scalar::Precision;
use crate::{Device, Result};

/// How a kernel couples the pixels along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coupling {
    /// By any lags, which takes an FFT of about twice the length.
    Linear,
    /// By lags that repeat after the length, which is smooth and above 1.
    Circular,
    /// Not at all. Only the last of several axes can be such.
    None,
}

/// The sizes of a convolution.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub precision: Precision,
    /// One to three axes.
    pub shape: Vec<usize>,
    pub couplings: Vec<Coupling>,
    pub batch: usize,
    /// The kernels, whose spectra share one buffer.
    pub members: usize,
    /// Whether an application takes them all, each for an input of its own.
    pub runs_all: bool,
    /// Whether each coil sees the same image through a map, and the results are merged into one.
    pub has_maps: bool,
    /// Whether free memory must not change the result.
    pub reproducible: bool,
    /// Set if the maps and the spectrum are stored in half precision.
    pub half: Option<HalfScales>,
}

/// What the stored numbers are multiplied by as they are loaded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HalfScales {
    pub maps: f64,
    pub spectrum: f64,
}

/// A planned convolution. Callers check the buffers' device and size, and running allocates nothing.
pub(crate) trait Convolution: Send + Sync {
    /// Convolves with one of the [spectra](Extent::add_to_spectrum), or with all from the first on.
    fn apply(
        &self,
        spectra: (&Buffer, usize),
        x: &Buffer,
        maps: Option<&Buffer>,
        out: &mut Buffer,
    ) -> Result<()>;
}

/// A kernel's [lags](Extent::lags), or a part of them.
#[derive(Clone, Copy)]
pub(crate) struct Kernel<'a> {
    pub member: usize,
    /// On a GPU, the whole lags of further members may follow.
    pub lags: &'a Buffer,
    /// Empty, or else along each axis whether it has only the odd lags or only the even ones. It is then
    /// `length` long, with the lag 1 or 0 at `length / 2`.
    pub parities: &'a [bool],
}

impl Extent {
    pub fn pixels(&self) -> usize {
        self.shape.iter().product()
    }

    fn along_axes(&self, length: impl Fn(usize, Coupling) -> usize) -> Vec<usize> {
        let axes = self.shape.iter().zip(&self.couplings);
        axes.map(|(&modes, &coupling)| length(modes, coupling))
            .collect()
    }

    /// How many lags a kernel has along each axis. The lag 0 is in their middle.
    pub fn lags(&self) -> Vec<usize> {
        self.along_axes(|modes, coupling| match coupling {
            Coupling::Linear => 2 * modes,
            Coupling::Circular => modes,
            Coupling::None => 1,
        })
    }

    /// The lengths of its spectrum. Within those periods, no two different lags meet.
    pub fn cells(&self) -> Vec<usize> {
        self.along_axes(|modes, coupling| match coupling {
            Coupling::Linear => 2 * next_smooth(modes),
            Coupling::Circular => modes,
            Coupling::None => 1,
        })
    }

    /// The inputs of one application.
    pub(super) fn frames(&self) -> usize {
        if self.runs_all { self.members } else { 1 }
    }

    /// The complex elements of one of them, and of its result.
    pub(super) fn frame_len(&self) -> usize {
        self.pixels() * if self.has_maps { 1 } else { self.batch }
    }

    /// The memory that each kernel takes.
    pub fn spectrum_bytes(&self) -> u64 {
        let cells = self.cells().into_iter().map(|cells| cells as u64);
        cells.fold(self.precision.real_bytes() as u64, u64::saturating_mul)
    }

    /// The spectrum's norm over the kernel's, by Parseval's theorem.
    pub fn spectrum_gain(&self) -> f64 {
        let cells = self.cells().into_iter().map(|cells| cells as f64);
        cells.product::<f64>().sqrt().recip()
    }

    /// About enough for a plan to work in: one coil's grid, in which one axis is not doubled. The
    /// host's is half that in 3D, and its threads take the rest.
    pub fn workspace_bytes(&self) -> u64 {
        let image_bytes = (self.pixels() * self.precision.complex_bytes()) as u64;
        self.spectrum_bytes().max(image_bytes)
    }

    /// The FFT from a kernel to its spectrum, which includes the inverse FFT's scale. That of a part
    /// has half the period.
    pub(super) fn kernel_axes(&self, kernel: Kernel<'_>) -> Vec<Axis> {
        let spacing = if kernel.parities.is_empty() { 1 } else { 2 };
        let axis = |(lags, cells): (usize, usize)| Axis {
            modes: lags / spacing,
            cells: cells / spacing,
            width: 1,
            correction: Some(Correction::Uniform(1.0 / cells as f64)),
        };
        self.lags()
            .into_iter()
            .zip(self.cells())
            .map(axis)
            .collect()
    }

    /// For each of three axes, what the place of a part's lags does to each frequency.
    pub(super) fn phases(&self, kernel: Kernel<'_>) -> [Vec<Complex64>; 3] {
        let axes: Vec<_> = self.cells().into_iter().enumerate().collect();
        cpu::as_three(&axes, vec![Complex64::ONE], |&(axis, cells)| {
            let is_odd = kernel.parities.get(axis) == Some(&true);
            let step = -TAU * f64::from(is_odd) / cells as f64;
            (0..cells)
                .map(|frequency| Complex64::cis(step * frequency as f64))
                .collect()
        })
    }

    /// Estimated seconds for one member; on the host, on one thread.
    pub fn seconds(&self, device: &Device) -> f64 {
        match device.gpu() {
            Some(gpu) => gpu::convolution::seconds(gpu.capabilities(), self),
            None => cpu::convolution::seconds(self),
        }
    }

    /// Adds a kernel's share to its spectrum, and first makes all spectra if there are none. Only its Hermitian part counts, as the
    /// imaginary part is dropped. For half precision it is whole, and divided by the spectrum's scale.
    pub fn add_to_spectrum(
        &self,
        device: &Device,
        kernel: Kernel<'_>,
        spectrum: Option<Buffer>,
    ) -> Result<Buffer> {
        match device.gpu() {
            Some(gpu) => gpu::convolution::add_to_spectrum(gpu, self, kernel, spectrum),
            None => cpu::convolution::add_to_spectrum(device, self, kernel, spectrum),
        }
    }

    pub fn plan(&self, device: &Device) -> Result<Box<dyn Convolution>> {
        let allowance = device.room(self.reproducible)?;
        match device.gpu() {
            Some(gpu) => gpu.fitting(|gpu| gpu::convolution::plan(gpu, self, allowance)),
            None => cpu::convolution::plan(device, self, allowance),
        }
    }
}
