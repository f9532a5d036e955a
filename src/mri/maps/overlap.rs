//! Whether the data call for a second set of maps, from what ESPIRiT's second eigenvector sees.

use ndarray::{Dimension, indices};

use super::eigenvectors::SIGNAL;
use crate::Result;
use crate::mri::partition::CoilPartition;

/// A second eigenvalue above this shows that two parts of the object overlap. One above [`SIGNAL`] shows that
/// they overlap a little or only come near, which ESPIRiT's small patches cannot tell apart.
const OVERLAP: f64 = 0.95;
/// The shares of the amplitude of the object's detail that a second set must see at each of those.
const MIN_NEAR_SHARE: f64 = 0.012;
const MIN_OVERLAP_SHARE: f64 = 0.018;
/// The part of each axis, at either end, that is near the border.
const BORDER: usize = 10;
/// An object that the border cuts is 0.6 times as bright on it as near it, or more. One that fits has a dip there.
const MIN_ON_BORDER: f64 = 0.5;
/// Less than this near the border is background.
const MIN_BRIGHTNESS: f64 = 0.3;
/// The share of the field of view that an overlap can take.
const MAX_AREA: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum SecondSet {
    Idle,
    Useful,
    /// One set alone gives an undersampled scan half as much error again, or more.
    Needed,
}

/// At one pixel of the coarse grid.
pub(super) struct Evidence {
    pub eigenvalue: f64,
    /// What the second set sees of the object's detail, which has a norm of 1.
    pub detail: f64,
    /// Of the coils' images, with no window, over its root mean square.
    pub brightness: f64,
}

/// From this rank's `pixels`, which begin at `first` in the `grid`. Unless the samples `may_wrap`, nothing
/// overlaps: a second set then only spares the maps a jump where the object is cut by opposite borders.
pub(super) fn second_set(
    pixels: impl Iterator<Item = Evidence>,
    (grid, first): (&[usize], usize),
    may_wrap: bool,
    coils: &CoilPartition,
) -> Result<SecondSet> {
    let mut counted = Vec::new();
    for (pixel, place) in pixels.zip(indices(grid).into_iter().skip(first)) {
        let axes = || {
            place
                .slice()
                .iter()
                .zip(grid)
                .filter(|(_, length)| **length >= BORDER)
        };
        let is_near_border = axes().any(|(&at, &length)| at.min(length - 1 - at) < length / BORDER);
        if pixel.eigenvalue > SIGNAL && (may_wrap || is_near_border) {
            counted.push((pixel, axes().any(|(&at, _)| at == 0)));
        }
    }
    // Over the counted pixels of all ranks. The term is told whether a pixel is on the border.
    let norm = |term: &dyn Fn(&Evidence, bool) -> f64| {
        let squares = counted
            .iter()
            .map(|(pixel, is_on_border)| term(pixel, *is_on_border).powi(2));
        coils.norm(squares.sum::<f64>().sqrt())
    };
    if norm(&|pixel, _| pixel.detail)? <= MIN_NEAR_SHARE {
        return Ok(SecondSet::Idle);
    }
    let count = norm(&|_, _| 1.0)?.powi(2);
    if !may_wrap {
        let beside = norm(&|pixel, _| pixel.brightness)? / count.sqrt();
        let on_border = norm(&|pixel, is_on| f64::from(is_on) * pixel.brightness)?;
        let is_cut = beside > MIN_BRIGHTNESS
            && on_border > MIN_ON_BORDER * beside * norm(&|_, is_on| is_on.into())?;
        return Ok(if is_cut {
            SecondSet::Useful
        } else {
            SecondSet::Idle
        });
    }
    // Two coils have no third eigenvalue to tell noise by. But noise raises the second everywhere.
    if coils.total() == 2 && count > MAX_AREA * grid.iter().product::<usize>() as f64 {
        return Ok(SecondSet::Idle);
    }
    let overlapping = norm(&|pixel, _| f64::from(pixel.eigenvalue > OVERLAP) * pixel.detail)?;
    Ok(if overlapping > MIN_OVERLAP_SHARE {
        SecondSet::Needed
    } else {
        SecondSet::Useful
    })
}
