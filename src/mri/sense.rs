//! The signal model of a multi-coil scan.

use std::sync::Arc;

use ndarray::{ArrayRef, Dimension};

use crate::array::Scratch;
use crate::linalg::{Array, BoxedOperator, Operator, Weights, fastest_normal};
use crate::{Complex, Device, DeviceArray, Nufft, Real, Result};

/// One image to the samples of all coils: `y[c] = F (S[c] · x)`, for the transform `F` and the coil
/// maps `S`. See [`LeastSquares`](crate::solve::LeastSquares) for CG-SENSE.
#[derive(Debug)]
pub struct Sense<T> {
    nufft: Nufft<T>,
    maps: Arc<DeviceArray<Complex<T>>>,
    coil_images: Scratch<Complex<T>>,
}

impl<T: Real> Sense<T> {
    /// Takes a plan whose batch is the number of coils, and maps of shape `[coils, shape...]`.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch),
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for maps that are not finite, or
    /// [`OutOfMemory`](crate::Error::OutOfMemory).
    pub fn new<D: Dimension>(nufft: Nufft<T>, maps: &ArrayRef<Complex<T>, D>) -> Result<Self> {
        let maps = DeviceArray::from_host(nufft.device(), maps)?;
        Self::with_device_maps(nufft, maps)
    }

    /// The same for maps that are on the plan's device already, and may be shared.
    ///
    /// # Errors
    /// As for [`Sense::new`], and [`DeviceMismatch`](crate::Error::DeviceMismatch).
    pub fn with_device_maps(
        nufft: Nufft<T>,
        maps: impl Into<Arc<DeviceArray<Complex<T>>>>,
    ) -> Result<Self> {
        let (maps, shape) = (maps.into(), [&[nufft.batch()], nufft.shape()].concat());
        maps.check_is("maps", nufft.device(), &shape)?;
        maps.finite_norm("maps")?;
        let coil_images = Scratch::new(nufft.device(), &shape)?;
        Ok(Self {
            nufft,
            maps,
            coil_images,
        })
    }

    /// The transform.
    pub fn nufft(&self) -> &Nufft<T> {
        &self.nufft
    }

    /// The coil maps.
    pub fn maps(&self) -> &DeviceArray<Complex<T>> {
        &self.maps
    }

    fn check(&self, x: &Array<Self>, y: &Array<Self>) -> Result<()> {
        x.check_is("x", self.device(), self.nufft.shape())?;
        y.check_is(
            "y",
            self.device(),
            &[self.nufft.batch(), self.nufft.samples()],
        )
    }
}

impl<T: Real> Operator for Sense<T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.nufft.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.nufft.shape().to_vec()
    }

    fn output_shape(&self) -> Vec<usize> {
        vec![self.nufft.batch(), self.nufft.samples()]
    }

    fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
        self.check(x, y)?;
        self.coil_images.lend(|images| {
            images.assign_distributed(&self.maps, x)?;
            self.nufft.forward_into(images, y)
        })
    }

    fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
        self.check(x, y)?;
        self.coil_images.lend(|images| {
            self.nufft.adjoint_into(y, images)?;
            x.assign_merged(&self.maps, images)
        })
    }

    /// As [the transform's](Nufft#method.normal), with the maps fused in.
    fn normal<'a>(&'a self, weights: Weights<'a, Self>) -> Result<BoxedOperator<'a, Complex<T>>> {
        fastest_normal(self, &self.nufft, weights, Some(&self.maps))
    }
}
