//! Which arrays look like trajectories, which like their samples, and which like Cartesian k-space.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ptr;

use ndarray::s;

use super::{Finding, cartesian, delays};
use crate::Hint;
use crate::io::{Format, Variable};
use crate::message::{joined, message, rounded};
use crate::mri::TrajectoryUnit;
use crate::mri::units::{least_shape, reach};
use crate::scan::arrays::is_fastmri;
use crate::scan::layout::{Extent, long_axes, sample_matches};
use crate::scan::points::{Points, has_likely_weights, series_axes};
use crate::scan::{Hints, ThirdColumn};

/// Larger arrays are not read to see whether they are trajectories.
const MAX_ELEMENTS: usize = 1 << 27;

/// Each array is compared with all others, so of very many only the largest few of each shape are.
const MAX_ARRAYS: usize = 128;
const MAX_ALIKE: usize = 8;

/// Samples peak at the centre of k-space. A trajectory's largest value is within this many root mean squares.
const MAX_PEAK: f64 = 6.0;

struct Candidate<'a> {
    variable: &'a Variable,
    points: Points,
    ndim: usize,
    third_column: Option<ThirdColumn>,
}

/// The arrays besides `trajectory` that could be samples of this extent.
fn samples_for<'a>(
    trajectory: &Variable,
    extent: &Extent,
    all: &[&'a Variable],
) -> Vec<&'a Variable> {
    let fits = |data: &&Variable| {
        !ptr::eq(*data, trajectory)
            && data.is_complex()
            && sample_matches(data, extent, |_| true).is_ok()
    };
    all.iter().copied().filter(fits).collect()
}

impl<'a> Candidate<'a> {
    /// If the variable has the shape of a trajectory, and its values spread evenly to both sides of zero.
    fn new(variable: &'a Variable, all: &[&Variable]) -> Option<Self> {
        let shape = variable.shape();
        let axes = long_axes(shape);
        let has_coordinates = shape[*axes.first()?] <= 3 || shape[*axes.last()?] <= 3;
        let may_be_complex =
            variable.is_complex() && (variable.format() != Format::Cfl || shape[0] == 1);
        if !(has_coordinates || may_be_complex)
            || is_fastmri(variable)
            || axes.len() > 4 + series_axes(variable).len()
            || !(8..MAX_ELEMENTS).contains(&variable.size())
        {
            return None;
        }
        let fits = |extent: &Extent| !samples_for(variable, extent, all).is_empty();
        let points = Points::read_series(variable, None, &fits).ok()?;
        let is_spread = |axis: usize| {
            let span = points.spans[axis];
            let column = points.values.column(axis);
            let root_mean_square = (column.dot(&column) / column.len() as f64).sqrt();
            let is_two_sided = span.most.min(-span.least) > span.reach() / 16.0;
            is_two_sided && span.reach() < MAX_PEAK * root_mean_square
        };
        if points.spans.len() < 2 || !(0..2).all(is_spread) {
            return None;
        }
        let third_column = has_likely_weights(&points.spans).then_some(ThirdColumn::Weight);
        let hints = Hints {
            third_column,
            ..Hints::default()
        };
        Some(Self {
            variable,
            ndim: points.ndim(&hints).ok()?,
            points,
            third_column,
        })
    }

    /// Delays are in samples, so any size of image will do for a trajectory that needs one.
    fn hints_for_delays(&self, unit: TrajectoryUnit) -> Hints {
        Hints {
            trajectory: Some(self.variable.to_string().into()),
            units: Some(if unit.is_per_pixel() {
                unit
            } else {
                TrajectoryUnit::CyclesPerFov
            }),
            shape: unit.is_per_pixel().then(|| vec![256]),
            third_column: self.third_column,
            ..Hints::default()
        }
    }

    fn describe(&self, data: Option<&Variable>) -> Finding {
        let Self {
            variable,
            points,
            ndim,
            ..
        } = self;
        let lengths = &points.extent.lengths;
        let title = format!("{variable} looks like a {ndim}D trajectory of {lengths:?} samples");
        let mut finding = Finding::new(title, data.map(Variable::to_string));
        finding.add_spans(&points.spans);
        let evidence = points.evidence(*ndim);
        let unit = evidence.likely_unit();
        finding.add_fact("likely units", unit.to_string());
        let matrix = match unit {
            TrajectoryUnit::CyclesPerFov => message!(joined(least_shape(evidence.spans()))),
            TrajectoryUnit::CyclesPerMetre => {
                message!(
                    rounded(2.0 * reach(evidence.spans())),
                    " times the field of view"
                )
            }
            _ => message!(
                evidence.likely_size(unit).unwrap_or_default(),
                ", if readouts are at the Nyquist rate"
            ),
        };
        finding.add_fact("likely matrix", matrix);
        let coordinates = points.values.slice(s![.., ..*ndim]);
        if let Some(data) = data
            && delays::is_radial(coordinates, &points.extent)
            && let Some(text) =
                delays::describe(&data.to_string(), data.size(), &self.hints_for_delays(unit))
        {
            finding.add_fact("delays", text);
        }

        finding.add_hint(Hint::Trajectory.with_word(variable));
        if variable.format() != Format::Cfl || unit != TrajectoryUnit::CyclesPerFov {
            finding.add_hint(evidence.likely_hints(false, false));
        }
        if self.third_column.is_some() {
            finding.add_hint(Hint::ThirdColumn.with_word("weight"));
        }
        finding.points = Some(coordinates.to_owned());
        finding
    }
}

fn is_among(variable: &Variable, others: &[&Variable]) -> bool {
    others.iter().any(|&other| ptr::eq(other, variable))
}

pub(super) fn describe(mut variables: Vec<&Variable>) -> Vec<Finding> {
    if variables.len() > MAX_ARRAYS {
        let mut alike = HashMap::new();
        variables.retain(|&variable| {
            let count = alike
                .entry((variable.shape(), variable.is_complex()))
                .or_insert(0);
            *count += 1;
            *count <= MAX_ALIKE
        });
        variables.sort_by_key(|variable| Reverse(variable.size()));
        variables.truncate(MAX_ARRAYS);
    }
    // Smallest first, so that samples are known as such before they would be read.
    variables.sort_by_key(|variable| variable.size());
    let mut explained = Vec::<&Variable>::new();
    let mut findings = Vec::new();
    for &variable in &variables {
        if is_among(variable, &explained) {
            continue;
        }
        let Some(candidate) = Candidate::new(variable, &variables) else {
            continue;
        };
        let extent = &candidate.points.extent;
        let data = samples_for(variable, extent, &variables)
            .into_iter()
            .max_by_key(|data| data.format() == variable.format());
        // Without samples to go with it, a complex array of many axes is more likely images.
        if data.is_none() && extent.lengths.len() > 2 && variable.is_complex() {
            continue;
        }
        // Coil maps and coil images have a value for each sample of each coil, and a trajectory does not.
        let is_of_each_coil =
            |data: &Variable| data.size() == extent.count() && cartesian::has_several_coils(data);
        if data.is_some_and(is_of_each_coil) {
            continue;
        }
        findings.push(candidate.describe(data));
        explained.push(variable);
        explained.extend(data);
    }
    variables.retain(|variable| !is_among(variable, &explained));
    findings.extend(variables.into_iter().flat_map(cartesian::describe));
    findings
}
