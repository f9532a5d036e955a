//! A scan whose samples and trajectory are plain arrays.

use anyhow::{Result, bail, ensure};
use larmor::io::{Format, Input, Variable};
use larmor::ndarray::{Array3, Axis};
use larmor::num_complex::Complex32;

use super::{Frame, Frames, Scan, open_trajectory};
use crate::axes::{BART_COILS, BatchAxis, Extent, Match, image_shape, sample_matches};
use crate::console::{Console, joined};
use crate::options::{PerAxis, ScanOptions};
use crate::points::Points;
use crate::sampling::{Sampling, geometry, read_weights};

/// BART's axis for time, where a stack of unknown meaning goes.
const BART_TIME: usize = 10;

struct Arrays {
    sampling: Sampling,
    /// `[images, coils, samples]`.
    samples: Array3<Complex32>,
}

impl Frames for Arrays {
    fn imaging(&self, image: usize) -> Result<Option<Frame<'_>>> {
        let samples = self.samples.index_axis(Axis(0), image).into();
        Ok(Some(Frame {
            sampling: self.sampling.clone(),
            samples,
        }))
    }
}

/// The match with the coils as the last of its other axes, and their axis if there are several.
fn find_axes(
    data: &Variable,
    extent: &Extent,
    given: Option<usize>,
) -> Result<(Match, Option<usize>)> {
    let (shape, is_cfl) = (data.shape(), data.format() == Format::Cfl);
    if let Some(axis) = given {
        ensure!(
            axis < shape.len() || is_cfl,
            "{data}: --coil-axis {axis} is not an axis of {shape:?}"
        );
    }
    let is_bart_layout = is_cfl
        && shape[0] == 1
        && shape.get(BART_COILS) > Some(&1)
        && extent.lengths.len() < BART_COILS;
    let known = given.or(is_bart_layout.then_some(BART_COILS));
    let is_stack = |axis: usize| is_cfl && axis > BART_COILS.max(extent.lengths.len() + 1);
    let matches = sample_matches(data, extent, |axis| Some(axis) != known && !is_stack(axis))?;
    let mut left = Vec::from_iter(
        matches
            .iter()
            .flat_map(|found| found.others.clone())
            .filter(|&axis| !is_stack(axis)),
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

pub fn read(
    data: &Variable,
    options: &ScanOptions,
    maps: Option<&Input>,
    console: &Console,
) -> Result<Scan> {
    ensure!(
        options.trajectory.trajectory.is_some(),
        "{data}: these samples need a trajectory; pass -t TRAJ, which `larmor inspect` helps to find"
    );
    let (input, mut settings) = (
        open_trajectory(&options.trajectory)?,
        options.trajectory.clone(),
    );
    ensure!(
        input.variable()?.to_string() != data.to_string(),
        "{data}: it is both the samples and the trajectory"
    );
    let fits = |extent: &Extent| sample_matches(data, extent, |_| true).is_ok();
    let points = Points::read(input.variable()?, settings.coordinate_axis, &fits)?;
    let (found, coil_axis) = find_axes(data, &points.extent, options.coil_axis)?;
    if let Some(maps) = maps.filter(|_| settings.shape.is_none()) {
        let shape = image_shape(maps.variable()?, points.ndim(&settings)?)?;
        console.note(
            "shape",
            format_args!("{}, as the maps have", joined(&shape)),
        );
        settings.shape = Some(PerAxis(shape));
    }
    let mut sampling = Sampling::settle(points, input.format(), &settings, console)?;
    if let Some(name) = &options.weights {
        sampling.weights = Some(read_weights(name, &sampling.extent, console)?);
    }

    let coils = coil_axis.map_or(1, |axis| data.shape()[axis]);
    let stack = BatchAxis::of(
        data,
        &found.others[..found.others.len() - usize::from(coil_axis.is_some())],
        BART_TIME,
    );
    found.explain(data, &sampling.extent, console);
    if coils == 2 && !data.is_complex() {
        console.warn(format_args!(
            "{data}: it is real, and is read as two coils; if those are real and imaginary parts, save it as complex"
        ));
    }
    let rows = found.read(data)?;
    ensure!(!rows.is_empty(), "{data}: it is empty");
    let shape = (rows.nrows() / coils, coils, rows.ncols());
    let samples = rows.into_shape_with_order(shape)?;
    if let Some(axis) = coil_axis {
        console.note(
            "data",
            format_args!("{:?}, with the coils along axis {axis}", data.shape()),
        );
    }
    Ok(Scan {
        source: data.to_string(),
        frames: Box::new(Arrays {
            sampling: sampling.clone(),
            samples,
        }),
        cropped: sampling.shape.clone(),
        geometry: geometry(&settings, &sampling.shape)?,
        sampling,
        stack,
        coils,
        noise: None,
    })
}
