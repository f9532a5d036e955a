//! The trajectory of an ISMRMRD scan as it is stored, in its records or in another file.

use anyhow::{Context, Result, ensure};
use larmor::io::{Ismrmrd, Readouts};
use larmor::ndarray::Axis;

use super::open_trajectory;
use crate::axes::Extent;
use crate::options::TrajectoryOptions;
use crate::points::Points;
use crate::units::Span;

pub fn extent(readouts: &Readouts<'_>) -> Extent {
    Extent::of_records(&readouts.lengths())
}

/// A trajectory from another file, in the order of the records.
fn given_points(options: &TrajectoryOptions, extent: Extent) -> Result<Points> {
    let input = open_trajectory(options)?;
    let variable = input.variable()?;
    let points = Points::read(variable, options.coordinate_axis, &|own| {
        own.count() == extent.count()
    })?;
    let (own, readout) = (points.extent, extent.readout());
    let is_in_order = own.lengths.len() == 1 || own.readout() == readout;
    let is_transposed = own.lengths.len() == 2 && own.lengths.contains(&readout);
    ensure!(
        own.count() == extent.count() && (is_in_order || is_transposed),
        "{variable}: it has {:?} samples, but an image has {} readouts of {readout}, with its averages \
         and without discarded samples",
        own.lengths,
        extent.count() / readout
    );
    let across = |at: usize| at % readout * own.readout() + at / readout;
    let values = match is_in_order {
        true => points.values,
        false => points
            .values
            .select(Axis(0), &Vec::from_iter((0..own.count()).map(across))),
    };
    Points::new(points.source, values, extent)
}

pub fn stored_points(
    source: &str,
    readouts: &Readouts<'_>,
    options: &TrajectoryOptions,
) -> Result<Points> {
    match options.trajectory {
        Some(_) => given_points(options, extent(readouts)),
        None => Points::new(source.into(), readouts.points()?, extent(readouts)),
    }
}

pub fn measured(scan: &Ismrmrd) -> impl Iterator<Item = Readouts<'_>> {
    (0..scan.image_count())
        .map(|image| scan.imaging(image))
        .filter(|readouts| !readouts.is_empty())
}

pub fn first_measured(scan: &Ismrmrd) -> Result<Readouts<'_>> {
    measured(scan).next().context("no image has records")
}

/// Of each stored column over all images. There are none if the trajectory is absent or all zeros.
pub fn survey(source: &str, scan: &Ismrmrd, options: &TrajectoryOptions) -> Result<Vec<Span>> {
    let mut spans = Vec::<Span>::new();
    let mut images = Vec::from_iter(measured(scan));
    if options.trajectory.is_some() {
        images.dedup_by_key(|readouts| extent(readouts));
    }
    for readouts in images {
        let own = stored_points(source, &readouts, options)?.spans;
        spans = Vec::from_iter(
            own.iter()
                .enumerate()
                .map(|(at, &span)| span.union(*spans.get(at).unwrap_or(&span))),
        );
    }
    Ok(if spans.iter().all(|span| span.is_zero()) {
        Vec::new()
    } else {
        spans
    })
}

/// Whether a third column could be other than kz.
pub fn has_doubtful_column(spans: &[Span], is_3d: bool) -> bool {
    has_third_column(spans) && (!is_3d || Points::has_likely_weights(spans))
}

pub fn has_third_column(spans: &[Span]) -> bool {
    spans.get(2).is_some_and(|span| !span.is_zero())
}
