//! The weights, transforms and normal operator of one signal model, which serve any coil maps.

use std::sync::Arc;

use crate::linalg::power_iteration;
use crate::mri::Density;
use crate::mri::aliasing::Aliasing;
use crate::mri::calibration::CoilMaps;
use crate::mri::encoding::{Encoder, SignalModel, Toeplitz, Transforms};
use crate::mri::partition::CoilPartition;
use crate::solve::Fit;
use crate::{Complex, Device, DeviceArray, Real, Result};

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

    /// Frees what was planned for another number of sets of maps, and says whether it had to.
    pub fn adapt_to(&mut self, maps: &CoilMaps<'_, T>) -> bool {
        let sets = maps.sets(self.model.shape.len());
        let has_changed = std::mem::replace(&mut self.model.sets, sets) != sets;
        if has_changed {
            self.release();
        }
        has_changed
    }

    /// For maps that the plans are [adapted to](Self::adapt_to).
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

    /// Makes the plans for one set of maps of all `coils`, before those are known.
    pub fn plan_ahead(&mut self, coils: &CoilPartition, vectors: usize) -> Result<()> {
        let (device, shape) = (self.weights.device(), &self.model.shape);
        let maps = DeviceArray::zeros(device, &[&[coils.own().len()], &shape[..]].concat())?;
        let encoder = Encoder::plan(
            self.model.clone(),
            |_| Ok(maps.into()),
            coils.ranks(),
            device,
        )?;
        self.transforms = Some(Arc::clone(encoder.transforms()));
        self.plan_normal(&encoder, vectors)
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

    /// Whether the samples leave no aliasing in the `encoder` of one coil. It refuses those that fold the image.
    pub fn covers_one_coil(
        &self,
        encoder: &Encoder<'_, T>,
        maps: &CoilMaps<'_, T>,
        coils: &CoilPartition,
    ) -> Result<bool> {
        let aliasing = Aliasing::of(self.fit(encoder)?.normal()?, &self.model.shape)?;
        let has_one_image = self.model.frames.is_none() && !maps.are_given();
        if coils.any(has_one_image && aliasing.has_equal_copies())? {
            return Err(Aliasing::cannot_unfold());
        }
        coils.any(aliasing.is_fully_sampled())
    }

    /// The largest eigenvalue of `AᴴWA`, for the `encoder` of one coil that is uniform.
    pub fn curvature(&mut self, encoder: &Encoder<'_, T>) -> Result<f64> {
        let curvature = match self.curvature {
            Some(known) => known,
            None => power_iteration(self.fit(encoder)?.normal()?, POWER_ITERATIONS)?,
        };
        Ok(*self.curvature.insert(curvature))
    }
}
