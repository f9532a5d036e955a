//! The Toeplitz kernel of Cartesian samples, which repeats after the image's length.

use ndarray::{Dimension, indices};

use super::Lattice;
use crate::fft::Runs;
use crate::fft::cartesian::Cartesian;
use crate::fft::convolution::{Coupling, Extent};
use crate::nufft::Array;
use crate::{Complex, Device, DeviceArray, Indices, Real, Result};

pub(in crate::nufft) struct LatticeLags<T> {
    /// Of the axes that couple pixels.
    fft: Cartesian<T>,
    shape: Vec<usize>,
    /// The length of a last axis that does not. Adding its samples up gives the lag 0.
    line: usize,
    frequencies: Indices,
    /// Continues the lags along the axes that need all of them.
    continuation: Option<Indices>,
}

impl<T: Real> LatticeLags<T> {
    pub fn new(extent: &Extent, lattice: &Lattice, device: &Device) -> Result<Self> {
        let (mut shape, mut lags) = (extent.shape.clone(), extent.lags());
        let mut line = 1;
        if extent.couplings.ends_with(&[Coupling::None]) {
            (line, _) = shape.pop().zip(lags.pop()).expect("it has that axis");
        }
        let mut continuation = None;
        if lags != shape {
            let place = |index: ndarray::IxDyn| {
                let axes = index.slice().iter().zip(&lags).zip(&shape);
                axes.fold(0, |flat, ((at, lags), length)| {
                    flat * length + (at + length + length / 2 - lags / 2) % length
                })
            };
            let places: Vec<_> = indices(lags.clone()).into_iter().map(place).collect();
            continuation = Some(Indices::new(device, &shape, &places)?);
        }
        let fft = Cartesian::new(device, &shape, None, Runs::Few)?;
        Ok(Self {
            frequencies: fft.frequencies(lattice.cells.iter().map(|cell| cell / line))?,
            fft,
            shape,
            line,
            continuation,
        })
    }

    pub fn set_points(&mut self, lattice: &Lattice) -> Result<()> {
        let cells = lattice.cells.iter().map(|cell| cell / self.line);
        self.frequencies = self.fft.frequencies(cells)?;
        Ok(())
    }

    /// The adjoint of the weights, which are 1 by default, at the [lags of the convolution](Extent::lags).
    pub fn of(&self, weights: Option<&DeviceArray<T>>) -> Result<Array<T>> {
        let device = self.frequencies.device();
        let mut samples = Array::zeros(device, &[self.frequencies.len()])?;
        samples.fill(Complex::from(T::one()))?;
        if let Some(weights) = weights {
            samples.multiply(weights)?;
        }
        let mut lags = Array::zeros(device, &self.shape)?;
        self.fft
            .adjoint(&self.frequencies, Some(&samples), &mut lags)?;
        let Some(continuation) = &self.continuation else {
            return Ok(lags);
        };
        let mut all = Array::zeros(device, &[continuation.len()])?;
        all.assign_gathered(continuation, &lags)?;
        Ok(all)
    }
}
