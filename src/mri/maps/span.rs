//! Whether an object spans the field of view, from the coarse images of NLINV.
//!
//! NLINV then fits the samples nearly as well as ever, and the same way from any start. But it has moved what lies
//! outside, or what wraps around, into wrong maps, and those leave ghosts in an undersampled image.

use ndarray::Axis;

use super::region::RegionFitter;
use super::resample::magnitudes;
use crate::mri::{Array, root_sum_of_squares};
use crate::{Real, Result};

/// Of the object's typical brightness. One that only just fits has up to 0.35 of it on the border.
const MIN_ON_BORDER: f64 = 0.5;
/// Along a shorter axis, the blur alone takes an object to the border.
const MIN_LENGTH: usize = 24;
/// So large an object has this many times the power in the middle of the region, unless noise drowns it.
const MIN_PEAK: f64 = 10.0;

impl<T: Real> RegionFitter<T> {
    /// The axes on both of whose borders the coil `images` are bright. They were fitted to the `central` samples.
    pub(super) fn spanned_axes(&self, images: &Array<T>, central: &Array<T>) -> Result<Vec<usize>> {
        if self
            .centre()
            .peaks_less_than(MIN_PEAK, &magnitudes(central)?)
        {
            return Ok(Vec::new());
        }
        let image = root_sum_of_squares(images)?.to_host()?;
        let image = image.mapv(Into::<f64>::into);
        // Weighted by the energy, so that the background does not count.
        let typical = image.powi(3).sum() / image.powi(2).sum();
        let is_spanned = |&axis: &usize| {
            let length = image.shape()[axis];
            let is_bright = |at| {
                let border = image.index_axis(Axis(axis), at);
                border.iter().any(|&pixel| pixel > MIN_ON_BORDER * typical)
            };
            length >= MIN_LENGTH && is_bright(0) && is_bright(length - 1)
        };
        Ok((0..image.ndim()).filter(is_spanned).collect())
    }
}
