//! How far an object reaches, from oversampled readouts.
//!
//! Along a readout, a point at `r` fields of view from the centre turns by `r · Δk` cycles from sample to
//! sample. So the spectrum of a run of samples shows how far the object reaches in that direction.

use ndarray::{ArrayViewD, Axis, Dimension, indices};
use rayon::prelude::*;

use super::spectra::{BLUR, powers};
use super::walk::Walk;
use super::{Margin, lengthened};
use crate::mri::Array;
use crate::mri::kspace::Sampling;
use crate::mri::partition::CoilPartition;
use crate::vector::Vector;
use crate::{Real, Result};

/// A run may have this share of a typical run's amplitude outside.
const MAX_OUTSIDE: f64 = 0.02;
/// The field of view grows in quarters, up to twice its length.
const QUARTERS: usize = 4;
/// A run lies along an axis if it moves along no other by this share as much.
const MAX_SLOPE: f64 = 0.15;
/// An object touches a border if it reaches this share of the way there.
const NEAR_BORDER: f64 = 0.98;
/// With fewer bins from the centre to a border, the blur alone makes an object seem to touch it.
const MIN_TO_BORDER: f64 = 5.0 * BLUR;

pub(super) struct Extent {
    /// The least with the same pixels that holds what the readouts show.
    pub shape: Vec<usize>,
    /// A curved run shows only what lies beyond the image's corners, and a coarse one nothing.
    pub is_certain: bool,
}

/// The axis along which a run with these `steps` lies, if any, and the quarters by which that must grow
/// so that the object in the run's `spectrum` does not touch both its borders.
fn quarters_to_clear(steps: &[Vector], spectrum: ArrayViewD<'_, f64>) -> Option<(usize, usize)> {
    let longest = [0, 1, 2].map(|axis| steps.iter().map(|step| step[axis]).fold(0.0, f64::max));
    let along = (0..3).find(|&along| {
        (0..3).all(|axis| axis == along || longest[axis] < MAX_SLOPE * longest[along])
    })?;
    let count = spectrum.len();
    let to_border = longest[along] * count as f64 / 2.0;
    if to_border < MIN_TO_BORDER {
        return None;
    }
    let touches = |more: usize, side: f64| {
        let border = NEAR_BORDER * width(more) * to_border;
        let bins = spectrum.iter().enumerate();
        let beyond = bins.filter(|&(bin, _)| side * (bin as f64 - (count / 2) as f64) > border);
        beyond.map(|(_, power)| power).sum::<f64>() > MAX_OUTSIDE * MAX_OUTSIDE
    };
    let spanned = (0..QUARTERS).take_while(|&more| touches(more, -1.0) && touches(more, 1.0));
    Some((along, spanned.count()))
}

/// In fields of view, with so many quarters `more`.
fn width(more: usize) -> f64 {
    1.0 + more as f64 / QUARTERS as f64
}

/// How far the object reaches. The `sampling` must not be empty.
pub(super) fn extent<T: Real>(
    sampling: &Sampling<T>,
    samples: &Array<T>,
    coils: &CoilPartition,
    margin: Margin,
) -> Result<Extent> {
    let (shape, axes) = (&sampling.shape, sampling.trajectory.sample_shape());
    let strides = (0..axes.len())
        .rev()
        .map(|axis| axes[axis + 1..].iter().product());
    let mut walks = strides
        .map(|stride| Walk::new(sampling, stride))
        .map(|walk| (walk.runs(), walk));
    let Some((runs, walk)) = walks.find(|(runs, _)| !runs.is_empty()) else {
        return Ok(Extent {
            shape: shape.clone(),
            is_certain: false,
        });
    };
    let powers = powers(&runs, samples, coils)?;
    let count = runs[0].len();
    let steps = |run: &Vec<usize>| {
        run[..count - 1]
            .iter()
            .map(|&sample| walk.step(sample))
            .collect::<Vec<_>>()
    };
    let steps: Vec<_> = runs.par_iter().map(steps).collect();

    let holds = |quarters: &[usize]| {
        // The blur may hide an edge just outside. It must not do so again once the shape grows.
        let blur = if quarters.iter().all(|&more| more == 0) {
            BLUR
        } else {
            1.0
        };
        let reach = |step: &Vector| -> f64 {
            quarters
                .iter()
                .zip(step)
                .map(|(&more, step)| width(more) * step / 2.0)
                .sum()
        };
        steps
            .iter()
            .zip(powers.axis_iter(Axis(0)))
            .all(|(steps, spectrum)| {
                let edge = steps.iter().map(reach).fold(0.0, f64::max) * count as f64 + blur;
                let bins = spectrum.iter().enumerate();
                let outside = bins.filter(|(bin, _)| bin.abs_diff(count / 2) as f64 > edge);
                outside.map(|(_, power)| power).sum::<f64>() <= MAX_OUTSIDE * MAX_OUTSIDE
            })
    };
    let mut choices: Vec<_> = indices(vec![QUARTERS + 1; shape.len()])
        .into_iter()
        .collect();
    if margin == Margin::ForMaps && coils.total() > 1 {
        for (steps, spectrum) in steps.iter().zip(powers.outer_iter()) {
            if let Some((axis, least)) = quarters_to_clear(steps, spectrum) {
                choices.retain(|quarters| quarters[axis] >= least);
            }
        }
    }
    choices.sort_by_key(|quarters| {
        quarters
            .slice()
            .iter()
            .map(|more| QUARTERS + more)
            .product::<usize>()
    });
    let chosen = choices.iter().find(|quarters| holds(quarters.slice()));
    let quarters = chosen.unwrap_or(&choices[choices.len() - 1]).slice();
    let axes = shape.iter().zip(quarters);
    Ok(Extent {
        shape: axes
            .map(|(&length, &more)| lengthened(length, more))
            .collect(),
        is_certain: walk.is_straight(&runs[runs.len() / 2]),
    })
}
