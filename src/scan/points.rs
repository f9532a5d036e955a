//! A trajectory's numbers, in whichever layout they were saved.

use std::io::ErrorKind;

use ndarray::{Array2, s};
use num_complex::Complex64;

use super::axis::bart;
use super::hints::per_axis;
use super::layout::{AxisMatch, Extent, long_axes, slowest_first};
use super::{Hints, StackAxis, ThirdColumn};
use crate::io::{Format, Input, Variable};
use crate::message::refusal;
use crate::mri::units::{Span, UnitEvidence};
use crate::{Error, Hint, Result};

/// Says whether the data could go with samples of some extent.
pub(super) type Fits<'a> = &'a dyn Fn(&Extent) -> bool;

#[derive(Clone)]
pub(super) struct Points {
    /// The file, for messages.
    pub name: String,
    /// `[samples, columns]`, all finite.
    pub values: Array2<f64>,
    pub spans: Vec<Span>,
    pub extent: Extent,
}

/// The file of the hint `trajectory`.
pub(super) fn open_trajectory(hints: &Hints) -> Result<Input> {
    match &hints.trajectory {
        Some(source) => source.open(Hint::Trajectory.name()),
        None => Err(refusal!("there is no trajectory; pass ", Hint::Trajectory)),
    }
}

/// The array of that hint.
pub(super) fn trajectory_variable(hints: &Hints) -> Result<Variable> {
    let input = open_trajectory(hints)?;
    if input.is_raw() {
        let path = input.paths()[0].display();
        return Err(refusal!(
            "{path}: it is a raw scan; take its trajectory out with `larmor convert --trajectory-output`"
        ));
    }
    input.variable().cloned()
}

/// The long axes besides that of the `coordinates`, slowest first, and their extent.
fn sample_axes(variable: &Variable, coordinates: Option<usize>) -> (Vec<usize>, Extent) {
    let shape = variable.shape();
    let is_column_major = variable.format().is_column_major();
    let mut axes = long_axes(shape);
    axes.retain(|&axis| Some(axis) != coordinates);
    let extent = Extent::new(axes.iter().map(|&axis| shape[axis]), is_column_major);
    // Lines of text follow the samples' order in any format.
    if variable.format() == Format::Text && axes.len() == 1 {
        return (axes, extent.as_records());
    }
    (slowest_first(axes, is_column_major), extent)
}

/// The axis of a real array that holds the coordinates, or `None` if there is just one of them.
fn coordinate_axis(
    variable: &Variable,
    given: Option<usize>,
    fits: Fits<'_>,
) -> Result<Option<usize>> {
    let shape = variable.shape();
    if let Some(axis) = given {
        if !matches!(shape.get(axis), Some(1..=3)) {
            return Err(refusal!(
                "{variable}: ",
                Hint::CoordinateAxis.with_count(axis),
                " is not an axis of length 1 to 3 in {shape:?}"
            ));
        }
        return Ok(given);
    }
    let long = long_axes(shape);
    let mut ends: Vec<_> = long
        .first()
        .into_iter()
        .chain(long.last())
        .copied()
        .collect();
    ends.dedup();
    ends.retain(|&axis| matches!(shape[axis], 2 | 3));
    let is_flat = long.len() < 2 || shape[0] == 1 || shape[shape.len() - 1] == 1;
    let fits = |axis| fits(&sample_axes(variable, axis).1);
    let has_fitting_end = ends.iter().any(|&axis| fits(Some(axis)));
    // A vector of two or three numbers is as many samples.
    if shape.len() < 2 || is_flat && fits(None) && !has_fitting_end {
        return Ok(None);
    }
    if has_fitting_end {
        ends.retain(|&axis| fits(Some(axis)));
    }
    match ends[..] {
        [axis] => Ok(Some(axis)),
        [0, _] if variable.format() == Format::Cfl => Ok(Some(0)),
        [first, last] => Err(refusal!(
            "{variable}: axis {first} or axis {last} of {shape:?} could hold the coordinates; pass ",
            Hint::CoordinateAxis
        )),
        _ if is_flat => Ok(None),
        _ => Err(refusal!(
            "{variable}: a trajectory is complex, or has 1 to 3 coordinates along its first or last axis, \
             but its shape is {shape:?}; for another axis, pass ",
            Hint::CoordinateAxis
        )),
    }
}

/// The dimensions along which a cfl has a trajectory for each image, slowest first.
pub(super) fn series_axes(variable: &Variable) -> Vec<StackAxis> {
    let mut axes = slowest_first(long_axes(variable.shape()), true);
    axes.retain(|&axis| variable.format() == Format::Cfl && axis > bart::COILS);
    StackAxis::of_array(variable, &axes, 0)
}

fn has_imaginary_parts(error: &Error) -> bool {
    matches!(error, Error::File { cause, .. } if cause.kind() == ErrorKind::InvalidInput)
}

/// Whether a third column is more like weights than like a coordinate.
pub(super) fn has_likely_weights(spans: &[Span]) -> bool {
    matches!(spans, [first, _, third, ..] if first.least < 0.0 && third.least >= 0.0 && !third.is_zero())
}

pub(super) fn third_column_doubt(name: &str, span: Span) -> Error {
    refusal!(
        "{name}: the trajectory's third column runs from {span}, which is kz to some writers and a \
         weight to others; pass ",
        Hint::ThirdColumn.with_word("kz"),
        " or ",
        Hint::ThirdColumn.with_word("weight")
    )
}

impl Points {
    pub fn new(name: String, values: Array2<f64>, extent: Extent) -> Result<Self> {
        if let Some(((sample, axis), value)) = values.indexed_iter().find(|(_, k)| !k.is_finite()) {
            return Err(refusal!(
                "{name}: sample {sample} has the coordinate {value} on axis {axis}, which must be finite"
            ));
        }
        Ok(Self {
            name,
            spans: Span::of_columns(values.view()),
            values,
            extent,
        })
    }

    /// Of one image.
    pub fn read(variable: &Variable, given_axis: Option<usize>, fits: Fits<'_>) -> Result<Self> {
        if !series_axes(variable).is_empty() {
            let shape = variable.shape();
            return Err(refusal!(
                "{variable}: its shape {shape:?} has a trajectory for each frame; give one at a time"
            ));
        }
        Self::read_series(variable, given_axis, fits)
    }

    /// Any [`series_axes`] are the slowest of the extent.
    pub fn read_series(
        variable: &Variable,
        given_axis: Option<usize>,
        fits: Fits<'_>,
    ) -> Result<Self> {
        let axis = match coordinate_axis(variable, given_axis, fits) {
            Ok(axis) => axis,
            Err(_) if variable.is_complex() => return Self::read_complex(variable),
            Err(error) => return Err(error),
        };
        let (others, extent) = sample_axes(variable, axis);
        let axes = axis.into_iter().collect();
        match (AxisMatch { axes, others }).read(variable) {
            Ok(values) => Self::new(variable.to_string(), values, extent),
            Err(error) if has_imaginary_parts(&error) => Self::read_complex(variable),
            Err(error) => Err(error),
        }
    }

    /// As kx + i ky.
    fn read_complex(variable: &Variable) -> Result<Self> {
        let (axes, extent) = sample_axes(variable, None);
        let values = AxisMatch::new(variable, axes).read::<Complex64>(variable)?;
        let rows: Vec<_> = values.iter().map(|k| [k.re, k.im]).collect();
        Self::new(variable.to_string(), rows.into(), extent)
    }

    /// How many columns are coordinates.
    pub fn ndim(&self, hints: &Hints) -> Result<usize> {
        let name = &self.name;
        let columns = self.spans.len();
        let is_used = |axis: usize| self.spans.get(axis).is_some_and(|span| !span.is_zero());
        let given_axes = hints.shape.as_ref().map(Vec::len);
        let ndim = match (given_axes, hints.third_column) {
            (_, Some(ThirdColumn::Weight)) if is_used(2) => 2,
            (_, Some(ThirdColumn::Weight)) => {
                return Err(refusal!("{name}: there are no weights in a third column"));
            }
            (Some(2), None) if is_used(2) => return Err(third_column_doubt(name, self.spans[2])),
            (None | Some(1), None) if has_likely_weights(&self.spans) => {
                return Err(third_column_doubt(name, self.spans[2]));
            }
            (Some(axes @ 2..), _) => axes.min(columns),
            _ if is_used(2) => 3,
            (Some(_), _) if !is_used(1) => 1,
            _ => columns.min(2),
        };
        if let Some(shape) = hints.shape_for(ndim).filter(|shape| shape.len() != ndim) {
            return Err(refusal!(
                "{name}: it has {ndim} coordinates, which does not suit ",
                per_axis(Hint::Shape, &shape)
            ));
        }
        Ok(ndim)
    }

    /// What the first `ndim` columns say about their unit.
    pub fn evidence(&self, ndim: usize) -> UnitEvidence<'_> {
        UnitEvidence::new(
            self.values.slice(s![.., ..ndim]),
            &self.extent.sample_shape(),
        )
    }
}
