//! Several sets of coil maps, each with an image of its own (Uecker and others, 2014).
//!
//! Callers' maps are `[sets, coils, shape...]`, as in BART. Ours are `[coils, sets, shape...]`, so that
//! groups and ranks divide them as they do any array of coils.

use ndarray::{ArrayBase, IxDyn, RawData};

use super::Array;
use super::encoding::SignalModel;
use super::gridding::{phase_of, root_sum_of_squares};
use crate::array::Mixing;
use crate::error::{bounded_product, check_count};
use crate::message::refusal;
use crate::{Error, Hint, Real, Result};

/// An object would have to be four times as wide as the field of view to need them all.
pub(crate) const MAX_SETS: usize = 4;

pub(super) fn check_sets(sets: usize) -> Result<()> {
    check_count("sets", sets)?;
    bounded_product("the number of sets", [sets], MAX_SETS).map(drop)
}

/// For a caller who expects one set of maps, where two are needed.
pub(super) fn one_set_cannot_serve() -> Error {
    refusal!(
        "the object is wider than the field of view, so one set of coil maps cannot serve; pass ",
        Hint::Sets.with_count(2)
    )
}

/// The lengths of the axes that a caller's maps of this `shape` have before the image's `ndim`.
pub(super) fn sets_and_coils(shape: &[usize], ndim: usize) -> (Option<usize>, usize) {
    match shape[..shape.len().saturating_sub(ndim)] {
        [] => (None, 1),
        [sets @ (1..), coils] => (Some(sets), coils),
        [coils, ..] => (None, coils),
    }
}

/// From a caller's order of axes to ours, or back. Maps without sets stay as they are.
pub(crate) fn swap_sets_and_coils<S: RawData>(
    mut maps: ArrayBase<S, IxDyn>,
    ndim: usize,
) -> ArrayBase<S, IxDyn> {
    if maps.ndim() == ndim + 2 {
        maps.swap_axes(0, 1);
    }
    maps
}

/// The same as a copy, for maps that have sets.
pub(super) fn swapped_on_device<T: Real>(maps: &Array<T>) -> Result<Array<T>> {
    let mut shape = maps.shape().to_vec();
    shape.swap(0, 1);
    let mut swapped = Array::zeros(maps.device(), &shape)?;
    for entry in 0..maps.entries() {
        let part = maps.slice(entry..entry + 1)?.reshaped(maps.entry_shape())?;
        swapped.set_columns(&part, entry * part.entry_len())?;
    }
    Ok(swapped)
}

/// At each pixel, the matrix from the sets to the coils.
fn matrices<'a, T: Real>(
    maps: &'a Array<T>,
    coil_images: &Array<T>,
) -> Mixing<'a, crate::Complex<T>> {
    Mixing::new(
        maps,
        [maps.entries(), maps.shape()[1]],
        coil_images.entry_len(),
    )
}

/// `coil_images[c] = Σ maps[c, s] · x[s]`, over any sets.
pub(super) fn distribute<T: Real>(
    maps: &Array<T>,
    x: &Array<T>,
    coil_images: &mut Array<T>,
) -> Result<()> {
    if maps.shape() == coil_images.shape() {
        return coil_images.assign_distributed(maps, x);
    }
    coil_images.mix(matrices(maps, coil_images), x)
}

/// The adjoint of [`distribute`].
pub(super) fn merge<T: Real>(
    maps: &Array<T>,
    coil_images: &Array<T>,
    x: &mut Array<T>,
) -> Result<()> {
    if maps.shape() == coil_images.shape() {
        return x.assign_merged(maps, coil_images);
    }
    x.mix(matrices(maps, coil_images).adjoint(), coil_images)
}

/// The sets' root sum of squares with the phase of the first, from the unknowns of a `model`.
///
/// That is the sets' sum with weights of norm 1 at each pixel. The components of a basis all take the weights of
/// the strongest, so that they still add up to the frames.
pub(super) fn combined<T: Real>(images: &Array<T>, model: &SignalModel) -> Result<Array<T>> {
    let (device, count) = (images.device(), model.images().unwrap_or(1));
    let mut all = Array::zeros(device, &[model.images().as_slice(), &model.shape].concat())?;
    let mut sets = Array::zeros(device, &model.sets_shape())?;
    let (mut weights, mut image) = (sets.zeros_like()?, Array::zeros(device, &model.shape)?);
    let mut strongest = None;
    if model.basis.is_some() {
        let mut norms = Vec::new();
        for component in 0..count {
            norms.push(images.slice(component..component + 1)?.norm()?.into());
        }
        strongest = (0..count).max_by(|&a, &b| f64::total_cmp(&norms[a], &norms[b]));
    }
    for index in 0..count {
        weights.assign_part(images, strongest.unwrap_or(index) * sets.len())?;
        weights.divide_or_zero(&root_sum_of_squares(&weights)?)?;
        weights.multiply_conj(&phase_of(weights.slice(0..1)?.try_clone()?)?)?;
        sets.assign_part(images, index * sets.len())?;
        image.assign_merged(&weights, &sets)?;
        all.set_part(&image, index * image.len())?;
    }
    Ok(all)
}
