mod agreement;
mod placing;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use larmor::Error;
use larmor::io::{Format, Geometry, Input, Variable};
use larmor::mri::Unwarp;
use larmor::ndarray::{ArrayD, Axis};
use larmor::num_complex::Complex32;
use larmor::scan::FieldUnit;

use self::placing::Grid;
use crate::Running;
use crate::console::Console;
use crate::options::field_units;
use crate::outputs::Outputs;
use crate::parse::positive;

/// Undo echo-planar distortion, from two images with opposite phase encoding and a field map
#[derive(clap::Args)]
#[command(after_help = "\
The images may be a series: its axes come first in NumPy and HDF5, and last in the other formats.
NIfTI files with an orientation are placed by it, on the grid of UP.

Example:
  larmor unwarp pa.nii.gz ap.nii.gz --field hz.nii.gz --axis 1 --readout-time 0.05 -o image.nii.gz")]
pub struct Pair {
    /// The image in which a positive field moves signal to higher indices
    up: PathBuf,

    /// The image with the opposite phase encoding
    down: PathBuf,

    /// The undistorted field map. Without an orientation, it must be on the images' grid.
    #[arg(long, value_name = "FILE")]
    field: PathBuf,

    /// The field map's units
    #[arg(long, value_name = "U", default_value = "hz", value_parser = field_units())]
    field_units: FieldUnit,

    /// The images' axis, from 0 and not counting a series, along which the phase is encoded
    #[arg(long)]
    axis: usize,

    /// The length of that axis times the effective echo spacing
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    readout_time: f64,

    /// The weight of the differences between neighbours [default: 0.01]
    #[arg(long, value_name = "X", value_parser = positive)]
    smoothness: Option<f64>,

    /// A .cfl, .npy, .nii, .nii.gz, .h5, .mat or .png file; repeat it for several
    #[arg(short, long = "output", value_name = "OUT", required = true)]
    outputs: Vec<PathBuf>,
}

/// Complex images give their magnitudes. A cfl, which is always complex, may hold real ones.
fn read_image(variable: &Variable, console: &Console) -> Result<ArrayD<f32>> {
    if !variable.is_complex() {
        return Ok(variable.read()?);
    }
    let values = variable.read::<Complex32>()?;
    if values.iter().all(|value| value.im == 0.0) {
        return Ok(values.mapv(|value| value.re));
    }
    console.note(
        "images",
        format_args!("{variable} is complex, and its magnitudes are used"),
    );
    Ok(values.mapv(Complex32::norm))
}

/// Without the trailing axes of length 1, which programs keep or drop as they like.
fn tidied(mut values: ArrayD<f32>) -> ArrayD<f32> {
    while let [_, .., 1] = values.shape() {
        values.index_axis_inplace(Axis(values.ndim() - 1), 0);
    }
    values
}

/// The order of the image's axes that puts a series first.
fn series_first(image: &Variable, shape: &[usize], field: &[usize]) -> Result<Vec<usize>> {
    let mut order: Vec<_> = (0..shape.len()).collect();
    match (shape.starts_with(field), shape.ends_with(field)) {
        (true, false) => order.rotate_left(field.len()),
        (true, true) if image.format().is_column_major() => order.rotate_left(field.len()),
        (_, true) => {}
        _ => bail!(
            "{image} has shape {shape:?}, but the field map has {field:?}; they must share a grid"
        ),
    }
    Ok(order)
}

fn naming_the_file(error: Error, [up, down]: [&Variable; 2], field: &Variable) -> anyhow::Error {
    let Error::InvalidArgument { argument, .. } = error else {
        return error.into();
    };
    let file = match argument {
        "up" => format!("{up}, with any series first"),
        "down" => format!("{down}, with any series first"),
        "field" => field.to_string(),
        _ => return error.into(),
    };
    anyhow::Error::from(error).context(file)
}

impl Pair {
    pub fn run(self, running: &Running, console: &Console) -> Result<()> {
        let outputs = Outputs::at(self.outputs.clone(), [&self.up, &self.down, &self.field])?;
        let up = Input::open(&self.up)?;
        let down = Input::open(&self.down)?;
        let field = Input::open(&self.field)?;
        let device = running.device()?;
        let grid = Grid::of(&up, &down)?;
        let geometries = [
            grid.as_ref().map(|grid| grid.geometry),
            up.geometry(),
            down.geometry(),
            field.geometry(),
        ];
        let geometry = geometries.into_iter().flatten().next();
        if outputs.has(Format::Nifti) && !geometry.as_ref().is_some_and(Geometry::is_oriented) {
            console.note("NIfTI", "has no orientation, as the images give none");
        }
        console.busy("reading");
        let (files, map) = ([up.variable()?, down.variable()?], field.variable()?);
        let images = [
            read_image(files[0], console)?,
            read_image(files[1], console)?,
        ];
        let ([up, down], field) = match grid {
            Some(grid) => {
                let [first, second] = images;
                let images = [first, grid.place_image(&down, second, console)?];
                let field = grid.place_field(&field, map.read()?, &images, console)?;
                (images, field)
            }
            None => (images, map.read()?),
        };
        let field = tidied(field) / self.field_units.per_hertz();
        let arrange = |file: &Variable, image| -> Result<_> {
            let image = tidied(image);
            let order = series_first(file, image.shape(), field.shape())?;
            Ok((image.permuted_axes(&order[..]), order))
        };
        let ((up, order), (down, _)) = (arrange(files[0], up)?, arrange(files[1], down)?);
        let [first, second] = files.map(Variable::shape);
        ensure!(
            up.shape() == down.shape(),
            "{} has shape {first:?}, but {} has {second:?}",
            files[0],
            files[1]
        );

        console.busy("unwarping");
        let mut unwarp = Unwarp::new(self.axis, self.readout_time);
        if let Some(smoothness) = self.smoothness {
            unwarp = unwarp.smoothness(smoothness);
        }
        agreement::check([&up, &down], &field, self.axis, self.readout_time)?;
        let image = unwarp
            .run(&up, &down, &field, &device)
            .map_err(|error| naming_the_file(error, files, map))?;
        let strongest = field.fold(0f32, |most, hertz| most.max(hertz.abs()));
        console.note(
            "shifts",
            format_args!(
                "up to {:.1} pixels, on {device}",
                f64::from(strongest) * self.readout_time
            ),
        );
        let mut back: Vec<_> = (0..order.len()).collect();
        back.sort_by_key(|&axis| order[axis]);
        let mut image = image.permuted_axes(back);
        for axis in image.ndim()..first.len() {
            image.insert_axis_inplace(Axis(axis));
        }
        outputs
            .with_geometry(geometry)
            .write_real(|_| image.view(), console)
    }
}
