//! The Cartesian FFT as an operator.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayViewD, AsArray, Dimension};

use super::shapes::{Shapes, answered_by_shapes};
use super::{Array, Operator};
use crate::fft::Runs;
use crate::fft::cartesian::Cartesian;
use crate::nufft::check_image;
use crate::{Complex, Device, DeviceArray, Indices, Real, Result};

/// The DFT of images of any size, with an optional sampling mask.
///
/// ```text
/// y[j] = mask[j] · Σ x[n] exp(-2πi (j - floor(N / 2)) (n - floor(N / 2)) / N)
/// ```
///
/// It is the [`Nufft`](crate::Nufft) at the frequencies `j - floor(N / 2)` cycles per field of view:
/// the origin is at index `floor(N / 2)` in both domains, and neither direction is scaled.
///
/// ```
/// use larmor::linalg::{Fft, Operator};
/// use larmor::{Complex, Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let fft = Fft::<f32>::builder(&[3]).mask(&array![false, true, true]).build(&device)?;
/// let image = DeviceArray::from_host(&device, &array![0.0, 2.0, 0.0].mapv(Complex::from))?;
/// let mut spectrum = image.zeros_like()?;
/// fft.forward_into(&image, &mut spectrum)?;
/// assert_eq!(spectrum.to_host()?.mapv(|z| z.re.round()), array![0.0, 2.0, 2.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Fft<T> {
    shapes: Shapes,
    plan: Cartesian<T>,
    frequencies: Indices,
    mask: Option<DeviceArray<T>>,
}

/// The settings of an [`Fft`], from [`Fft::builder`].
///
/// ```
/// use larmor::Device;
/// use larmor::linalg::{Fft, Operator};
///
/// let fft = Fft::<f32>::builder(&[4, 6]).batch(3).build(&Device::cpu())?;
/// assert_eq!(fft.output_shape(), [3, 4, 6]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct FftBuilder<'a, T> {
    shape: Vec<usize>,
    batch: Option<usize>,
    mask: Option<ArrayViewD<'a, bool>>,
    precision: PhantomData<T>,
}

impl<T: Real> Fft<T> {
    /// Starts a plan for images of one to three axes.
    pub fn builder<'a>(shape: &[usize]) -> FftBuilder<'a, T> {
        FftBuilder {
            shape: shape.to_vec(),
            batch: None,
            mask: None,
            precision: PhantomData,
        }
    }

    /// The adjoint, without the mask.
    pub(crate) fn adjoint_in_place(&self, x: &mut DeviceArray<Complex<T>>) -> Result<()> {
        self.shapes.check(x, x)?;
        self.plan.adjoint(&self.frequencies, None, x)
    }
}

impl<'a, T: Real> FftBuilder<'a, T> {
    /// Adds a first axis of this length, which is not transformed.
    pub fn batch(mut self, batch: usize) -> Self {
        self.batch = Some(batch);
        self
    }

    /// Which frequencies are sampled; the others are multiplied by zero. The mask
    /// [broadcasts](DeviceArray#operations).
    pub fn mask<D: Dimension>(mut self, mask: impl AsArray<'a, bool, D>) -> Self {
        self.mask = Some(mask.into().into_dyn());
        self
    }

    /// Plans the transform on `device`.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for the shape or the batch,
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch) for the mask, or as for [`DeviceArray::zeros`].
    pub fn build(&self, device: &Device) -> Result<Fft<T>> {
        let shape = check_image(&self.shape, self.batch)?;
        let upload = |mask: &ArrayViewD<'_, bool>| {
            // A broadcast view may be too long for any memory, so it is copied last.
            let mut factors = DeviceArray::zeros(device, mask.shape())?;
            factors.check_broadcasts_to("mask", device, &shape)?;
            factors.copy_from_host(&mask.mapv(|is_sampled| T::rounded(is_sampled.into())))?;
            Result::Ok(factors)
        };
        let mask = self.mask.as_ref().map(upload).transpose()?;
        let plan = Cartesian::new(device, &self.shape, self.batch, Runs::Many)?;
        Ok(Fft {
            frequencies: plan.all_frequencies(&self.shape)?,
            plan,
            mask,
            shapes: Shapes::new(device, &shape, &shape),
        })
    }
}

impl<T: Real> Operator for Fft<T> {
    type Element = Complex<T>;

    answered_by_shapes!(shapes);

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.shapes.check(x, y)?;
        self.plan.forward(&self.frequencies, x, y)?;
        if let Some(mask) = &self.mask {
            y.multiply(mask)?;
        }
        Ok(())
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.shapes.check(x, y)?;
        match &self.mask {
            Some(mask) => x.assign_product(mask, y)?,
            None => x.assign(y)?,
        }
        self.plan.adjoint(&self.frequencies, None, x)
    }
}

impl<T> fmt::Debug for Fft<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Fft").field(&self.shapes).finish()
    }
}
