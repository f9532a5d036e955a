//! The units of an ISMRMRD trajectory, from how far it reaches towards the header's Nyquist limit.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use larmor::io::Ismrmrd;

use super::matrix::{self, MatrixAxis};
use super::stored::{has_doubtful_column, survey};
use crate::console::{Console, rounded};
use crate::options::TrajectoryOptions;
use crate::points::Points;
use crate::units::{OVERSHOOT, Span, Unit};

/// The least share of the header's Nyquist limit that a trajectory reaches in its right units.
const LEAST_REACH: f64 = 0.7;

/// A given unit is refused where it would put the trajectory this many times too far in or out.
const MOST_MISFIT: f64 = 5.0;

fn factors(unit: Unit, axes: &[MatrixAxis]) -> Option<Vec<f64>> {
    axes.iter()
        .map(|axis| unit.cycles(axis.encoded, axis.encoded_metres))
        .collect()
}

/// Each unit with how far the trajectory reaches in it, as a share of the header's Nyquist limit. The
/// likeliest is first.
fn reaches(spans: &[Span], axes: &[MatrixAxis]) -> Vec<(Unit, f64)> {
    let reach = |&unit: &Unit| {
        let shares = spans
            .iter()
            .zip(axes)
            .zip(factors(unit, axes)?)
            .filter(|((_, axis), _)| axis.encoded > 1);
        let shares =
            shares.map(|((span, axis), factor)| 2.0 * span.reach() * factor / axis.encoded as f64);
        Some((unit, shares.fold(0.0, f64::max)))
    };
    let mut reaches = Vec::from_iter(Unit::value_variants().iter().filter_map(reach));
    reaches.sort_by(|a, b| a.1.ln().abs().total_cmp(&b.1.ln().abs()));
    reaches
}

fn only_fitting(reaches: &[(Unit, f64)]) -> Option<(Unit, f64)> {
    let mut fitting = reaches
        .iter()
        .filter(|(_, reach)| (LEAST_REACH..=OVERSHOOT).contains(reach));
    fitting.next().copied().filter(|_| fitting.next().is_none())
}

/// For each axis, its cycles per encoded field of view in one unit of the trajectory.
pub fn settle(
    source: &str,
    spans: &[Span],
    axes: &[MatrixAxis],
    given: Option<Unit>,
    console: &Console,
) -> Result<Vec<f64>> {
    let reaches = reaches(spans, axes);
    let likely = reaches[0].0;
    let needs_fov = |unit| format!("{source}: {unit} needs --fov, since its header gives none");
    let described =
        |(unit, reach)| format!("{} of the header's Nyquist limit in {unit}", rounded(reach));
    let (unit, reach) = match (given, only_fitting(&reaches)) {
        (Some(unit), _) => {
            *(reaches.iter().find(|(known, _)| *known == unit)).with_context(|| needs_fov(unit))?
        }
        (None, Some(fitting)) => fitting,
        (None, None) => {
            let [best, second] = [reaches[0], reaches[1]].map(described);
            bail!(
                "{source}: the trajectory needs --units, since it reaches {best} and {second}; likely --units {likely}"
            )
        }
    };
    let described = described((unit, reach));
    ensure!(
        unit == likely || (1.0 / MOST_MISFIT..MOST_MISFIT).contains(&reach),
        "{source}: the trajectory reaches {described}; likely --units {likely}"
    );
    console.note("units", format_args!("the trajectory reaches {described}"));
    factors(unit, axes).with_context(|| needs_fov(unit))
}

/// The flags that `recon` would ask for, with their likeliest values.
pub fn likely_flags(source: &str, scan: &Ismrmrd) -> Result<(Unit, Vec<String>)> {
    let (options, mut flags) = (TrajectoryOptions::default(), Vec::new());
    let spans = survey(source, scan, &options)?;
    let reaches = reaches(&spans, &matrix::axes(scan, 2, &options)?);
    if spans.is_empty() {
        flags.extend((scan.trajectory_name() != "cartesian").then(|| "-t TRAJ".into()));
        return Ok((Unit::CyclesPerFov, flags));
    }
    if has_doubtful_column(&spans, scan.encoded().matrix[2] > 1) {
        let meaning = if Points::has_likely_weights(&spans) {
            "weight"
        } else {
            "kz"
        };
        flags.push(format!("--third-column {meaning}"));
    }
    let fitting = only_fitting(&reaches);
    flags.extend(
        fitting
            .is_none()
            .then(|| format!("--units {}", reaches[0].0)),
    );
    Ok((fitting.unwrap_or(reaches[0]).0, flags))
}
