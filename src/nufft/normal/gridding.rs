//! The normal operator as it is defined: forward, weights, adjoint.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Complex, DeviceArray, Nufft, Real, Result};

pub(super) struct Gridding<T> {
    nufft: Nufft<T>,
    weights: Option<DeviceArray<T>>,
    /// This grows where a lock would wait, for the reason that [`Pool`](crate::cpu::Pool) gives.
    idle: Mutex<Vec<Workspace<T>>>,
}

struct Workspace<T> {
    samples: DeviceArray<Complex<T>>,
    /// Empty without maps.
    coils: DeviceArray<Complex<T>>,
}

impl<T: Real> Workspace<T> {
    fn new(nufft: &Nufft<T>, has_maps: bool) -> Result<Self> {
        let coils = [&[nufft.batch() * usize::from(has_maps)], nufft.shape()].concat();
        Ok(Self {
            samples: DeviceArray::zeros(nufft.device(), &[nufft.batch(), nufft.samples()])?,
            coils: DeviceArray::zeros(nufft.device(), &coils)?,
        })
    }
}

impl<T: Real> Gridding<T> {
    pub fn new(nufft: Nufft<T>, weights: Option<DeviceArray<T>>, has_maps: bool) -> Result<Self> {
        Ok(Self {
            idle: Mutex::new(vec![Workspace::new(&nufft, has_maps)?]),
            nufft,
            weights,
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Workspace<T>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn apply(
        &self,
        x: &DeviceArray<Complex<T>>,
        maps: Option<&DeviceArray<Complex<T>>>,
        out: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        let idle = self.idle().pop();
        let mut workspace = idle.map_or_else(|| Workspace::new(&self.nufft, maps.is_some()), Ok)?;
        let Workspace { samples, coils } = &mut workspace;
        let result = match maps {
            None => (self.weighted_samples(x, samples))
                .and_then(|()| self.nufft.adjoint_into(samples, out)),
            Some(maps) => (coils.assign_distributed(maps, x))
                .and_then(|()| self.weighted_samples(coils, samples))
                .and_then(|()| self.nufft.adjoint_into(samples, coils))
                .and_then(|()| out.assign_merged(maps, coils)),
        };
        self.idle().push(workspace);
        result
    }

    fn weighted_samples(
        &self,
        images: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.nufft.forward_into(images, samples)?;
        (self.weights.as_ref()).map_or(Ok(()), |weights| samples.multiply(weights))
    }
}
