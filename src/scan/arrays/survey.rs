//! The one pass over an array of samples that follows once its axes are known.

use super::data_axes::DataAxes;
use super::{flat_index, strides};
use crate::Result;
use crate::io::Variable;
use crate::scan::StackAxis;
use crate::scan::finite::{first_not_finite, not_finite};
use crate::scan::measured::Mask;

/// What is to be found besides whether the samples are finite.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub masks: bool,
    pub magnitudes: bool,
}

pub(super) struct Survey {
    /// Of each image. There are none if no sample is zero in every coil.
    pub masks: Vec<Mask>,
    /// Each sample's root sum of squares over all coils and images.
    pub magnitudes: Vec<f64>,
}

impl Survey {
    /// Refuses a sample that is not finite.
    pub fn of(
        data: &Variable,
        axes: &DataAxes,
        stack: &[StackAxis],
        wanted: Wanted,
    ) -> Result<Self> {
        let shape = data.shape();
        let count = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product();
        let image_strides = strides(shape, &axes.stack);
        let sample_strides = strides(shape, &axes.samples);
        let (mut masks, mut energies, mut fault) = (Vec::new(), Vec::new(), None);
        if wanted.masks {
            masks = vec![Mask::new(count(&axes.samples)); count(&axes.stack)];
        }
        if wanted.magnitudes {
            energies = vec![0.0; count(&axes.samples)];
        }
        data.for_each_run(|run| {
            if fault.is_none() {
                fault = first_not_finite(run);
            }
            if !wanted.masks && !wanted.magnitudes {
                return;
            }
            let mut image = flat_index(run.index, &image_strides);
            let mut sample = flat_index(run.index, &sample_strides);
            for value in run.values() {
                if let Some(mask) = masks.get_mut(image) {
                    mask.add(sample, value);
                }
                if let Some(energy) = energies.get_mut(sample) {
                    *energy += value.norm_sqr();
                }
                image += image_strides[run.axis];
                sample += sample_strides[run.axis];
            }
        })?;
        if let Some((index, value)) = fault {
            let image = flat_index(&index, &image_strides);
            let sample = flat_index(&index, &sample_strides);
            let coil = axes.coils.map_or(0, |axis| index[axis]);
            let error = not_finite(value, sample, coil, stack, image);
            return Err(error.about(format!("{data} at {index:?}")));
        }
        if masks.iter().all(Mask::is_full) {
            masks.clear();
        }
        let magnitudes = energies.into_iter().map(f64::sqrt).collect();
        Ok(Self { masks, magnitudes })
    }
}
