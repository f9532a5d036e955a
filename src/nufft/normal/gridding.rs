//! The normal operator as it is defined: forward, weights, adjoint.

use crate::array::Scratch;
use crate::{Complex, DeviceArray, Nufft, Real, Result};

pub(super) struct Gridding<T> {
    nufft: Nufft<T>,
    weights: Option<DeviceArray<T>>,
    samples: Scratch<Complex<T>>,
    /// Empty without maps.
    coils: Scratch<Complex<T>>,
}

impl<T: Real> Gridding<T> {
    pub fn new(nufft: Nufft<T>, weights: Option<DeviceArray<T>>, has_maps: bool) -> Result<Self> {
        // Only maps need an image for each coil.
        let coil_count = if has_maps { nufft.batch() } else { 0 };
        let coils = [&[coil_count], nufft.shape()].concat();
        Ok(Self {
            samples: Scratch::new(nufft.device(), &[nufft.batch(), nufft.sample_count()])?,
            coils: Scratch::new(nufft.device(), &coils)?,
            nufft,
            weights,
        })
    }

    pub fn apply(
        &self,
        x: &DeviceArray<Complex<T>>,
        maps: Option<&DeviceArray<Complex<T>>>,
        out: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.samples.lend(|samples| {
            let Some(maps) = maps else {
                self.weighted_samples(x, samples)?;
                return self.nufft.adjoint_into(samples, out);
            };
            self.coils.lend(|coils| {
                coils.assign_distributed(maps, x)?;
                self.weighted_samples(coils, samples)?;
                self.nufft.adjoint_into(samples, coils)?;
                out.assign_merged(maps, coils)
            })
        })
    }

    fn weighted_samples(
        &self,
        images: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.nufft.forward_into(images, samples)?;
        if let Some(weights) = &self.weights {
            samples.multiply(weights)?;
        }
        Ok(())
    }
}
