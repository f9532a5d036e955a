mod delays;
mod plot;

use std::path::PathBuf;

use anyhow::{Context, Result};
use larmor::io::{Counter, Format, Input, Space, Variable};
use larmor::ndarray::{Array2, s};

use crate::axes::{Extent, long_axes, sample_matches};
use crate::console::{Console, joined, rounded};
use crate::options::{ThirdColumn, TrajectoryOptions};
use crate::outputs::{Layout, Outputs};
use crate::points::{Points, series_axes};
use crate::scan::{first_measured, is_raw, likely_flags, stored_points};
use crate::units::{Span, Unit, least_shape, reach};

/// Larger arrays are not read to see whether they are trajectories.
const MOST_ELEMENTS: usize = 1 << 27;

/// Samples peak at the centre of k-space. A trajectory's largest value is within this many root mean squares.
const MOST_PEAK: f64 = 6.0;

/// Show what files hold, and the recon line to try
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  larmor inspect scan.h5\n  larmor inspect data.mat k.npy -o trajectory.png"
)]
pub struct Inspect {
    /// Each is FILE or FILE:NAME
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Plot the first trajectory into this picture
    #[arg(short, long, value_name = "PNG")]
    output: Option<PathBuf>,
}

/// As one word for a shell.
fn quoted(name: impl ToString) -> String {
    let name = name.to_string();
    let name = if name.starts_with('-') {
        format!("./{name}")
    } else {
        name
    };
    shlex::try_quote(&name).map_or(name.clone(), Into::into)
}

fn size(variable: &Variable) -> usize {
    variable.shape().iter().product()
}

fn holds_samples(data: &Variable, extent: &Extent) -> bool {
    data.is_complex() && sample_matches(data, extent, |_| true).is_ok()
}

/// Its points and how many coordinates they have, if they spread evenly to both sides of zero.
fn as_trajectory(variable: &Variable, all: &[&Variable]) -> Option<(Points, usize)> {
    let (shape, axes) = (variable.shape(), long_axes(variable.shape()));
    let has_coordinates = [axes.first()?, axes.last()?]
        .iter()
        .any(|&&axis| shape[axis] <= 3);
    let may_be_complex =
        variable.is_complex() && (variable.format() != Format::Cfl || shape[0] == 1);
    if !(has_coordinates || may_be_complex)
        || axes.len() > 4 + series_axes(variable).len()
        || !(8..MOST_ELEMENTS).contains(&size(variable))
    {
        return None;
    }
    let fits = |extent: &Extent| {
        all.iter()
            .any(|data| !std::ptr::eq(*data, variable) && holds_samples(data, extent))
    };
    let points = Points::read_series(variable, None, &fits)
        .ok()
        .filter(|points| points.spans.len() > 1)?;
    let third_column = Points::has_likely_weights(&points.spans).then_some(ThirdColumn::Weight);
    let ndim = points
        .ndim(&TrajectoryOptions {
            third_column,
            ..Default::default()
        })
        .ok()?;
    let is_spread = |axis: usize| {
        let (span, column) = (points.spans[axis], points.values.column(axis));
        let is_two_sided = span.most.min(-span.least) > span.reach() / 16.0;
        is_two_sided
            && span.reach() < MOST_PEAK * (column.dot(&column) / column.len() as f64).sqrt()
    };
    (0..2).all(is_spread).then_some((points, ndim))
}

fn print_spans(spans: &[Span], console: &Console) -> Result<()> {
    (spans.iter().enumerate())
        .try_for_each(|(axis, span)| console.print(format_args!("  column {axis}       {span}")))
}

fn described(space: Space) -> String {
    let millimetres = space
        .field_of_view
        .map(|metres| metres.map_or("?".into(), |metres| rounded(1e3 * metres)));
    format!(
        "{}, over {} mm",
        joined(space.matrix),
        millimetres.join(" x ")
    )
}

/// Gives the first image's trajectory.
fn print_scan(input: &Input, name: &str, console: &Console) -> Result<Array2<f64>> {
    let scan = input.ismrmrd()?;
    let line = |topic: &str, text: String| console.print(format_args!("  {topic:14} {text}"));
    line("encoded", described(scan.encoded()))?;
    line("reconstructed", described(scan.reconstructed()))?;
    line("coils", scan.coil_count().to_string())?;
    scan.stack()
        .iter()
        .try_for_each(|(counter, length)| line("stack", format!("{length} {counter}s")))?;
    line("noise", format!("{} samples", scan.noise().sample_count()))?;
    scan.skipped().try_for_each(|(reason, count)| {
        line("skipped", format!("{count} of the records: {reason}"))
    })?;
    let first = first_measured(&scan)?;
    line(
        "trajectory",
        format!("{}, with {first:?} for an image", scan.trajectory_name()),
    )?;

    if let Some(readouts) = scan.calibration(0) {
        line("calibration", format!("{readouts:?}"))?;
    }
    let Points {
        values: mut points,
        extent,
        ..
    } = stored_points(name, &first, &TrajectoryOptions::default())?;
    if scan.trajectory_name() == "cartesian" && points.iter().all(|&k| k == 0.0) {
        points = first.cartesian()?;
    }
    print_spans(&Span::of_columns(points.view()), console)?;
    let (unit, flags) = likely_flags(name, &scan)?;
    line("likely units", unit.to_string())?;
    let ndim = if scan.encoded().matrix[2] > 1 { 3 } else { 2 }.min(points.ncols());
    let has_weights = Points::has_likely_weights(&Span::of_columns(points.view()));
    let third_column = if has_weights {
        ThirdColumn::Weight
    } else {
        ThirdColumn::Kz
    };
    let options = TrajectoryOptions {
        units: Some(unit),
        third_column: Some(third_column),
        ..Default::default()
    };
    let coordinates = points.slice(s![.., ..if has_weights { 2 } else { ndim }]);
    let size = (first.sample_count() * scan.coil_count())
        .saturating_mul(scan.counter_values(Counter::Repetition).len());
    if let Some(text) = delays::described(coordinates, &extent, (name.into(), size), options) {
        line("delays", text)?;
    }
    let flags = String::from_iter(flags.iter().map(|flag| format!(" {flag}")));
    console.print(format_args!(
        "\ntry: larmor recon {}{flags} -o image.png",
        quoted(name)
    ))?;
    Ok(points.slice_move(s![.., ..ndim]))
}

fn print_trajectory(
    variable: &Variable,
    points: &Points,
    ndim: usize,
    data: Option<&Variable>,
    console: &Console,
) -> Result<()> {
    let (unit, lengths) = (points.likely_unit(ndim), &points.extent.lengths);
    console.print(format_args!(
        "\n{variable} looks like a {ndim}D trajectory of {lengths:?} samples"
    ))?;
    print_spans(&points.spans, console)?;
    console.print(format_args!("  likely units   {unit}"))?;
    let matrix = match unit {
        Unit::CyclesPerFov => joined(least_shape(&points.spans[..ndim])),
        Unit::CyclesPerMetre => format!(
            "{} times the field of view",
            rounded(2.0 * reach(&points.spans[..ndim]))
        ),
        _ => format!(
            "{}, if readouts are at the Nyquist rate",
            points.likely_size(unit, ndim).unwrap_or_default()
        ),
    };
    console.print(format_args!("  likely matrix  {matrix}"))?;
    let has_weights = Points::has_likely_weights(&points.spans);
    let options = TrajectoryOptions {
        third_column: has_weights.then_some(ThirdColumn::Weight),
        ..delays::of_array(variable.to_string().into(), unit)
    };
    let delays = data.and_then(|data| {
        let coordinates = points.values.slice(s![.., ..ndim]);
        delays::described(
            coordinates,
            &points.extent,
            (data.to_string().into(), size(data)),
            options,
        )
    });
    if let Some(text) = delays {
        console.print(format_args!("  delays         {text}"))?;
    }
    let mut flags = match variable.format() == Format::Cfl && unit == Unit::CyclesPerFov {
        true => String::new(),
        false => format!(
            " {}",
            points.likely_flags(ndim, &TrajectoryOptions::default())
        ),
    };
    if has_weights {
        flags += " --third-column weight";
    }
    let data = data.map_or("DATA".into(), quoted);
    console.print(format_args!(
        "\ntry: larmor recon {data} -t {}{flags} -o image.png",
        quoted(variable)
    ))
}

/// Gives the arrays: the one that is named, or all.
fn print_contents<'a>(input: &'a Input, console: &Console) -> Result<&'a [Variable]> {
    console.print(format_args!(
        "{}: {}",
        input.paths()[0].display(),
        input.format()
    ))?;
    let is_named = input.name().is_some() && !is_raw(input);
    let variables = if is_named {
        std::slice::from_ref(input.variable()?)
    } else {
        input.variables()
    };
    for variable in variables {
        let name = if variable.name().is_empty() {
            "array"
        } else {
            variable.name()
        };
        console.print(format_args!(
            "  {name:14} {} {:?}",
            variable.type_name(),
            variable.shape()
        ))?;
    }
    (input.others().filter(|_| !is_named && !is_raw(input)))
        .try_for_each(|(name, what)| console.print(format_args!("  {name:14} {what}")))?;
    Ok(variables)
}

/// Gives the first of the arrays that look like one.
fn print_trajectories(
    mut arrays: Vec<&Variable>,
    console: &Console,
) -> Result<Option<Array2<f64>>> {
    let mut first = None;
    // Smallest first, so that samples are known as such before they would be read.
    arrays.sort_by_key(|variable| size(variable));
    let mut samples = Vec::<&Variable>::new();
    for &variable in &arrays {
        let is_samples = samples.iter().any(|data| std::ptr::eq(*data, variable));
        let Some((points, ndim)) = (!is_samples)
            .then(|| as_trajectory(variable, &arrays))
            .flatten()
        else {
            continue;
        };
        let others = arrays
            .iter()
            .copied()
            .filter(|data| !std::ptr::eq(*data, variable));
        let data = (others.filter(|data| holds_samples(data, &points.extent)))
            .max_by_key(|data| data.format() == variable.format());
        // Without samples to go with it, a complex array of many axes is more likely images.
        if data.is_none() && points.extent.lengths.len() > 2 && variable.is_complex() {
            continue;
        }
        print_trajectory(variable, &points, ndim, data, console)?;
        samples.extend(data);
        first.get_or_insert(points.values.slice_move(s![.., ..ndim]));
    }
    Ok(first)
}

impl Inspect {
    pub fn run(self, console: &Console) -> Result<()> {
        let outputs = Outputs::at(self.output.clone(), &self.files)?;
        let inputs = Result::<Vec<_>, _>::from_iter(self.files.iter().map(Input::open))?;
        let (mut arrays, mut plotted) = (Vec::new(), None);
        console.busy("reading");
        for (input, name) in inputs.iter().zip(&self.files) {
            let variables = print_contents(input, console)?;
            if is_raw(input) {
                let points = print_scan(input, &name.to_string_lossy(), console)?;
                plotted = plotted.or((!points.is_empty()).then_some(points));
                continue;
            }
            arrays.extend(variables);
        }

        let plotted = plotted.or(print_trajectories(arrays, console)?);
        if self.output.is_none() {
            return Ok(());
        }
        let points = plotted.with_context(|| {
            format!(
                "{}: there is no trajectory to plot",
                self.files[0].display()
            )
        })?;
        outputs.write_real(
            plot::draw(points.view()).into_dyn().view(),
            Layout::Plain,
            console,
        )
    }
}
