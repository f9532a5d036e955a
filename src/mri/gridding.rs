//! Images without iterations.

use crate::linalg::{Operator, weighted_adjoint};
use crate::{Complex, DeviceArray, Error, Nufft, Real, Result};

/// Each coil's image `Aᴴ W y`. With [density weights](super::Density) it has the object's scale.
///
/// # Errors
/// [Those of every operation](DeviceArray#operations), or [`Error::OutOfMemory`].
pub fn gridding<T: Real>(
    nufft: &Nufft<T>,
    samples: &DeviceArray<Complex<T>>,
    weights: &DeviceArray<T>,
) -> Result<DeviceArray<Complex<T>>> {
    samples.check_is("samples", nufft.device(), &nufft.output_shape())?;
    weights.check_broadcasts_to("weights", nufft.device(), samples.shape())?;
    weighted_adjoint(nufft, Some(weights), samples)
}

/// `√(Σ |images[c]|²)`, over the first axis.
///
/// # Errors
/// [`Error::InvalidArgument`] for an array without axes, or [`Error::OutOfMemory`].
pub fn root_sum_of_squares<T: Real>(images: &DeviceArray<Complex<T>>) -> Result<DeviceArray<T>> {
    let (_, shape) = split_coils("images", images)?;
    let mut combined = DeviceArray::zeros(images.device(), shape)?;
    combined
        .assign_root_sum_of_squares(images)
        .map(|()| combined)
}

/// `Σ conj(S[c]) · images[c] / Σ |S[c]|²`, which keeps the phase. It is zero where the maps `S` are.
///
/// # Errors
/// As for [`root_sum_of_squares`], and [those of every operation](DeviceArray#operations).
pub fn combine_with_maps<T: Real>(
    images: &DeviceArray<Complex<T>>,
    maps: &DeviceArray<Complex<T>>,
) -> Result<DeviceArray<Complex<T>>> {
    let mut combined = DeviceArray::zeros(images.device(), split_coils("images", images)?.1)?;
    combined.assign_merged(maps, images)?;
    divide_by_sensitivity(combined, maps)
}

/// Divides by `Σ |S[c]|²`, in two steps so that it cannot overflow.
pub(super) fn divide_by_sensitivity<T: Real>(
    mut merged: DeviceArray<Complex<T>>,
    maps: &DeviceArray<Complex<T>>,
) -> Result<DeviceArray<Complex<T>>> {
    let sensitivity = root_sum_of_squares(maps)?;
    merged.divide_or_zero(&sensitivity)?;
    merged.divide_or_zero(&sensitivity).map(|()| merged)
}

/// The number of coils, and the shape of one coil's array.
pub(super) fn split_coils<'a, E>(
    argument: &'static str,
    array: &'a DeviceArray<E>,
) -> Result<(usize, &'a [usize])> {
    match array.shape() {
        [coils @ (1..), rest @ ..] => Ok((*coils, rest)),
        shape => {
            let value = format_args!("of shape {shape:?}");
            Err(Error::invalid(
                argument,
                value,
                "an array of one or more coils, on its first axis",
            ))
        }
    }
}
