//! The weights, transforms and normal operator of one signal model, which serve any coil maps.

use std::sync::Arc;

use crate::linalg::{power_iteration_in, random};
use crate::mri::calibration::CoilMaps;
use crate::mri::encoding::{Encoder, SignalModel, Toeplitz, Transforms, uniform_maps};
use crate::mri::partition::CoilPartition;
use crate::mri::{Array, Density};
use crate::solve::Fit;
use crate::{Complex, Device, DeviceArray, Ranks, Real, Result};

/// A rough first step will do, as FISTA checks it at every move.
const POWER_ITERATIONS: usize = 5;

/// Each part is made when it is first needed.
pub(super) struct EncodingPlans<T> {
    pub model: SignalModel,
    pub weights: Arc<DeviceArray<T>>,
    transforms: Option<Arc<Transforms<T>>>,
    normal: Option<NormalPlan<T>>,
    /// The largest eigenvalue of `AᴴWA` for one coil that is 1 everywhere.
    curvature: Option<f64>,
}

/// Without Toeplitz embedding, the transforms serve.
struct NormalPlan<T>(Option<Arc<Toeplitz<T>>>);

/// Pipe and Menon's weights for a `model`, the same on all ranks.
pub(super) fn density_weights<T: Real>(
    model: &SignalModel,
    coils: &CoilPartition,
    device: &Device,
) -> Result<DeviceArray<T>> {
    let mut density =
        Density::new(&model.shape, &model.trajectory).reproducible(model.reproducible);
    if let Some(frames) = model.separate_frames() {
        density = density.frames(frames);
    }
    coils.once(device, &[model.trajectory.len()], || {
        density.weights(device)
    })
}

impl<T: Real> EncodingPlans<T> {
    pub fn new(model: SignalModel, weights: Arc<DeviceArray<T>>) -> Self {
        Self {
            model,
            weights,
            transforms: None,
            normal: None,
            curvature: None,
        }
    }

    /// Frees all but the weights.
    pub fn release(&mut self) {
        (self.transforms, self.normal) = (None, None);
    }

    pub fn encoder<'m>(
        &mut self,
        maps: &'m CoilMaps<'_, T>,
        coils: &CoilPartition,
    ) -> Result<Encoder<'m, T>> {
        let (maps, device) = (maps.values.view(), self.weights.device());
        if let Some(transforms) = &self.transforms {
            return Encoder::with_transforms(transforms, maps, coils.ranks(), device);
        }
        let encoder = Encoder::plan(self.model.clone(), |_| Ok(maps), coils.ranks(), device)?;
        self.transforms = Some(Arc::clone(encoder.transforms()));
        Ok(encoder)
    }

    /// Plans the normal operator, for a solver that has yet to allocate so many `vectors`.
    pub fn plan_normal(&mut self, encoder: &Encoder<'_, T>, vectors: usize) -> Result<()> {
        if self.normal.is_none() {
            let elements = vectors * self.model.input_shape().iter().product::<usize>();
            let bytes = (elements * size_of::<Complex<T>>()) as u64;
            let toeplitz = encoder.plan_toeplitz(Some(&self.weights), bytes)?;
            self.normal = Some(NormalPlan(toeplitz));
        }
        Ok(())
    }

    /// The data term, with the [planned](Self::plan_normal) normal operator.
    pub fn fit<'a>(&'a self, encoder: &'a Encoder<'_, T>) -> Result<Fit<'a, Complex<T>>> {
        let toeplitz = self.normal.as_ref().and_then(|normal| normal.0.clone());
        let normal = encoder.normal_with(toeplitz, Some(&self.weights))?;
        Ok(Fit::with_normal(encoder, &self.weights, normal))
    }

    /// A bound on the eigenvalues of `AᴴWA`, for any maps whose root sum of squares is at most 1. It
    /// does not depend on the maps, so no image depends on which came before it.
    pub fn curvature(&mut self, encoder: &Encoder<'_, T>, coils: &CoilPartition) -> Result<f64> {
        if let Some(curvature) = self.curvature {
            return Ok(curvature);
        }
        let device = self.weights.device();
        let curvature = coils.value_once(|| {
            // A group of equal maps acts as one coil.
            let group = encoder.coils_at_once();
            let value = Complex::from(T::rounded((group as f64).sqrt().recip()));
            let maps = uniform_maps(device, &[&[group], &self.model.shape[..]].concat(), value)?;
            let one_coil = Encoder::with_transforms(
                encoder.transforms(),
                maps.into(),
                &Ranks::single(),
                device,
            )?;
            let mut x: Array<T> = random(device, &self.model.input_shape(), 0)?;
            let mut product = x.zeros_like()?;
            let mut fit = self.fit(&one_coil)?;
            power_iteration_in([&mut x, &mut product], fit.normal()?, POWER_ITERATIONS)
        })?;
        Ok(*self.curvature.insert(curvature))
    }
}
