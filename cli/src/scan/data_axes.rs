//! Which axes of an array of samples hold the trajectory's, the coils, frames and partitions.

use anyhow::{Result, bail, ensure};
use larmor::io::{Format, Variable};

use crate::axes::{BART_COILS, Extent, Match, sample_matches};
use crate::options::ScanOptions;

fn check_named(data: &Variable, options: &ScanOptions) -> Result<()> {
    let shape = data.shape();
    if let Some(axis) = options.coil_axis {
        ensure!(
            axis < shape.len() || data.format() == Format::Cfl,
            "{data}: --coil-axis {axis} is not an axis of {shape:?}"
        );
    }
    let named = Vec::from_iter(options.named_axes());
    for (at, &(flag, axis)) in named.iter().enumerate() {
        ensure!(
            flag == "--coil-axis" || shape.get(axis) > Some(&1),
            "{data}: {flag} {axis} is not an axis of {shape:?} that is longer than 1"
        );
        if let Some((other, _)) = named[..at].iter().find(|other| other.1 == axis) {
            bail!("{data}: {other} and {flag} both name axis {axis}");
        }
    }
    Ok(())
}

/// The match with the coils as the last of its other axes, and their axis if there are several.
pub fn find_axes(
    data: &Variable,
    extent: &Extent,
    options: &ScanOptions,
) -> Result<(Match, Option<usize>)> {
    check_named(data, options)?;
    let (shape, is_cfl) = (data.shape(), data.format() == Format::Cfl);
    let is_named = |axis: usize| [options.frame_axis, options.partition_axis].contains(&Some(axis));
    let is_bart_layout = is_cfl
        && shape[0] == 1
        && shape.get(BART_COILS) > Some(&1)
        && extent.lengths.len() < BART_COILS
        && !is_named(BART_COILS);
    let known = options.coil_axis.or(is_bart_layout.then_some(BART_COILS));
    let is_stack = |axis: usize| is_cfl && axis > BART_COILS.max(extent.lengths.len() + 1);
    let is_free =
        |axis: usize| ![known, options.partition_axis].contains(&Some(axis)) && !is_stack(axis);
    // Frames may share a trajectory, or be one of its axes.
    let matches = sample_matches(data, extent, |axis| is_free(axis) && !is_named(axis))
        .or_else(|_| sample_matches(data, extent, is_free))?;
    let mut left = Vec::from_iter(
        matches
            .iter()
            .flat_map(|found| found.others.clone())
            .filter(|&axis| !is_stack(axis) && !is_named(axis)),
    );
    left.sort();
    left.dedup();
    if known.is_none() && left.len() > 1 {
        let axes = Vec::from_iter(left.iter().map(usize::to_string)).join(" or ");
        bail!("{data}: axis {axes} of {shape:?} could hold the coils; pass --coil-axis");
    }
    let Ok([mut found]) = <[Match; 1]>::try_from(matches) else {
        bail!(
            "{data}: its shape {shape:?} fits the trajectory's {:?} in several ways; give both the same order",
            extent.lengths
        );
    };
    let coil_axis = known
        .or(left.pop())
        .filter(|axis| found.others.contains(axis));
    found.others.sort_by_key(|&axis| Some(axis) == coil_axis);
    Ok((found, coil_axis))
}
