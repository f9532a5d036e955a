//! Convolution of images with a Hermitian kernel, by FFTs of about twice their length.

use super::{Axis, cpu, gpu, next_smooth};
use crate::array::Buffer;
use crate::scalar::Precision;
use crate::{Device, Result};

/// The sizes of a convolution.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub precision: Precision,
    /// One to three axes.
    pub shape: Vec<usize>,
    pub batch: usize,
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
    /// Takes one more kernel, as [`Extent::plan`] took the first. All work in the same memory.
    fn add_kernel(&mut self, device: &Device, kernel: &Buffer) -> Result<()>;

    /// Convolves with the kernel of that number.
    fn apply(
        &self,
        kernel: usize,
        x: &Buffer,
        maps: Option<&Buffer>,
        out: &mut Buffer,
    ) -> Result<()>;
}

impl Extent {
    pub fn pixels(&self) -> usize {
        self.shape.iter().product()
    }

    /// An even period within which no two lags of `modes` pixels meet.
    pub fn cells(modes: usize) -> usize {
        2 * next_smooth(modes)
    }

    /// The memory that each kernel takes.
    pub fn spectrum_bytes(&self) -> u64 {
        let cells = self.shape.iter().map(|&modes| Self::cells(modes) as u64);
        cells.fold(self.precision.real_bytes() as u64, u64::saturating_mul)
    }

    /// The spectrum's norm over the kernel's, by Parseval's theorem.
    pub fn spectrum_gain(&self) -> f64 {
        let cells = self.shape.iter().map(|&modes| Self::cells(modes) as f64);
        cells.product::<f64>().sqrt().recip()
    }

    /// The FFT from the kernel to its spectrum, which includes the inverse FFT's scale.
    pub fn kernel_axes(&self) -> Vec<Axis> {
        let axis = |&modes: &usize| Axis {
            modes: 2 * modes,
            cells: Self::cells(modes),
            width: 1,
            correction: Some(vec![1.0 / Self::cells(modes) as f64; 2 * modes]),
        };
        self.shape.iter().map(axis).collect()
    }

    /// Estimated seconds for one application; on the host, on one thread.
    pub fn seconds(&self, device: &Device) -> f64 {
        match device.gpu() {
            Some(gpu) => gpu::convolution::seconds(gpu.capabilities(), self),
            None => cpu::convolution::seconds(self),
        }
    }

    /// `kernel` holds the lags from `-length` to `length - 1` along each axis. Only its Hermitian
    /// part counts, as the spectrum's imaginary part is dropped. For half precision it is divided by
    /// the spectrum's scale.
    pub fn plan(&self, device: &Device, kernel: &Buffer) -> Result<Box<dyn Convolution>> {
        match device.gpu() {
            Some(gpu) => gpu::convolution::plan(gpu, self, kernel.gpu()?),
            None => cpu::convolution::plan(self, kernel),
        }
    }
}
