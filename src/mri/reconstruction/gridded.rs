//! Gridding without maps: the coils' root sum of squares, with the phase of the reference.

use faer::RowRef;
use ndarray::Array2;
use num_complex::Complex64;

use crate::array::Feed;
use crate::mri::Array;
use crate::mri::coil_axis::mixed;
use crate::mri::encoding::SignalModel;
use crate::mri::gridding::{RootSumOfSquares, phase_of};
use crate::mri::partition::{CoilPartition, MemoryNeed};
use crate::nufft::Sampler;
use crate::scalar::narrowed;
use crate::{Complex, Device, DeviceArray, Real, Result};

/// The transform of one group of coils.
pub(super) struct Gridder<T> {
    pub sampler: Sampler<T>,
    pub group_size: usize,
    /// Of a group.
    images: Array<T>,
}

impl<T: Real> Gridder<T> {
    pub fn new(model: &SignalModel, coils: usize, device: &Device) -> Result<Self> {
        let samples = model.trajectory.len();
        let need = MemoryNeed::new::<T>(&model.shape, samples, model.reproducible, device);
        let group_size = need.group_size(coils, 0)?;
        let images = Array::zeros(device, &[&[group_size], &model.shape[..]].concat())?;
        let sampler = Sampler::new(
            &model.shape,
            (1, |part| model.trajectory_of(part)),
            model.transform_settings(group_size),
            device,
        )?;
        Ok(Self {
            sampler,
            group_size,
            images,
        })
    }

    /// For the coil images `c = AᴴWy`: `‖c‖ · exp(i arg(reference · c))`. Maps that were estimated with
    /// this `reference` give the same phase.
    pub fn grid(
        &mut self,
        samples: &Array<T>,
        weights: &DeviceArray<T>,
        reference: RowRef<'_, Complex64>,
        coils: &CoilPartition,
    ) -> Result<Array<T>> {
        let (shape, device) = (&self.images.entry_shape().to_vec()[..], weights.device());
        let groups = Feed::new(samples, device, self.group_size)?;
        let mut magnitude = RootSumOfSquares::new(device, shape)?;
        let mut combined = Array::zeros(device, &[&[1], shape].concat())?;
        for index in 0..groups.groups() {
            let row = Array2::from_shape_fn((1, self.group_size), |(_, member)| {
                match coils.own().nth(index * self.group_size + member) {
                    Some(coil) => narrowed(reference[coil]),
                    None => Complex::from(T::zero()),
                }
            });
            groups.lend(index, |samples| {
                let mut weighted = samples.zeros_like()?;
                weighted.assign_product(weights, samples)?;
                self.sampler.adjoint(0, &weighted, &mut self.images)?;
                magnitude.add(&self.images)?;
                combined.add(&mixed(
                    &DeviceArray::from_host(device, &row)?,
                    &self.images,
                )?)
            })?;
        }
        let magnitude = magnitude.finish(coils)?;
        coils.sum(&mut combined)?;
        let mut image = phase_of(combined)?;
        image.multiply(&magnitude)?;
        Ok(image)
    }
}
