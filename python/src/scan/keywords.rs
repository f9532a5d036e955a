//! The keywords of `read_scan` and of a scan's methods, as the library's hints and settings.

use std::path::PathBuf;

use larmor::ndarray::{Array, IxDyn};
use larmor::num_complex::{Complex32, Complex64};
use larmor::scan::{Hints, Settings, Source};
use larmor::{Device, Element};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::arguments::{map_method, open_device, parsed};
use crate::arrays::{DlpackArray, Typed};
use crate::failure::Result;

#[derive(FromPyObject)]
pub enum PathOrArray {
    Path(PathBuf),
    Array(DlpackArray),
}

fn copied<E: Typed + Element>(name: &str, array: &DlpackArray) -> Result<Source> {
    let view = array.on_host::<E, IxDyn>(name)?;
    let mut values = Vec::new();
    values.try_reserve_exact(view.len()).map_err(|_| {
        PyMemoryError::new_err(format!("there is no memory for a copy of `{name}`"))
    })?;
    values.extend_from_slice(view.as_slice().expect("lent arrays are contiguous"));
    let copy = Array::from_shape_vec(view.raw_dim(), values);
    Ok(copy.expect("there is a value for each element").into())
}

impl PathOrArray {
    /// An array is copied, since a scan outlives the call that it was lent to.
    pub fn source(&self, name: &str) -> Result<Source> {
        match self {
            Self::Path(path) => Ok(path.into()),
            Self::Array(array) if array.holds::<f32>() => copied::<f32>(name, array),
            Self::Array(array) if array.holds::<f64>() => copied::<f64>(name, array),
            Self::Array(array) if array.holds::<Complex32>() => copied::<Complex32>(name, array),
            Self::Array(array) => copied::<Complex64>(name, array),
        }
    }
}

fn source(name: &str, given: &Option<PathOrArray>) -> Result<Option<Source>> {
    given.as_ref().map(|given| given.source(name)).transpose()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct HintKeywords {
    trajectory: Option<PathOrArray>,
    units: Option<String>,
    shape: Option<Vec<usize>>,
    shape_from_maps: Option<PathOrArray>,
    field_of_view: Option<Vec<f64>>,
    third_column: Option<String>,
    coordinate_axis: Option<usize>,
    coil_axis: Option<usize>,
    frame_axis: Option<usize>,
    partition_axis: Option<usize>,
    kspace_axes: Option<Vec<usize>>,
    readout_length: Option<usize>,
    weights: Option<PathOrArray>,
    noise: Option<PathOrArray>,
    encoding: Option<usize>,
    keep_incomplete: bool,
    gradient_delay: Option<f64>,
}

impl HintKeywords {
    pub fn hints(&self) -> Result<Hints> {
        Ok(Hints {
            trajectory: source("trajectory", &self.trajectory)?,
            units: parsed(&self.units)?,
            shape: self.shape.clone(),
            shape_from_maps: source("shape_from_maps", &self.shape_from_maps)?,
            field_of_view: self.field_of_view.clone(),
            third_column: parsed(&self.third_column)?,
            coordinate_axis: self.coordinate_axis,
            coil_axis: self.coil_axis,
            frame_axis: self.frame_axis,
            partition_axis: self.partition_axis,
            kspace_axes: self.kspace_axes.clone(),
            readout_length: self.readout_length,
            weights: source("weights", &self.weights)?,
            noise: source("noise", &self.noise)?,
            encoding: self.encoding,
            keep_incomplete: self.keep_incomplete,
            gradient_delay: self.gradient_delay,
        })
    }
}

/// The keywords of `coil_maps`, which `reconstruct` has too.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MapKeywords {
    map_method: Option<String>,
    sets: Option<usize>,
    virtual_coils: Option<usize>,
    delays: Option<String>,
    device: String,
    memory: Option<u64>,
    reproducible: bool,
}

impl MapKeywords {
    pub fn device(&self) -> Result<Device> {
        open_device::<f32>(&self.device, self.memory)
    }

    pub fn settings(&self) -> Result<Settings> {
        let name = self.map_method.as_deref();
        Ok(Settings {
            map_method: name
                .map(|name| map_method("map_method", name))
                .transpose()?,
            sets: self.sets,
            virtual_coils: self.virtual_coils,
            delays: parsed(&self.delays)?,
            reproducible: self.reproducible,
            ..Settings::default()
        })
    }
}

/// The other keywords of `reconstruct`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct ImageKeywords {
    method: Option<String>,
    strength: f64,
    iterations: Option<usize>,
    maps: Option<PathOrArray>,
    field: Option<PathOrArray>,
    field_units: String,
    decay: Option<PathOrArray>,
    times: Option<PathOrArray>,
    dwell_time: Option<f64>,
    echo_time: Option<f64>,
    spokes_per_frame: Option<usize>,
    bin_by: Option<PathOrArray>,
    bins: Option<usize>,
    basis: Option<PathOrArray>,
}

impl ImageKeywords {
    pub fn settings(&self, rest: Settings) -> Result<Settings> {
        Ok(Settings {
            method: parsed(&self.method)?,
            strength: self.strength,
            iterations: self.iterations.unwrap_or(rest.iterations),
            maps: source("maps", &self.maps)?,
            field: source("field", &self.field)?,
            field_units: self.field_units.parse()?,
            decay: source("decay", &self.decay)?,
            times: source("times", &self.times)?,
            dwell_time: self.dwell_time,
            echo_time: self.echo_time,
            spokes_per_frame: self.spokes_per_frame,
            bin_by: source("bin_by", &self.bin_by)?,
            bins: self.bins,
            basis: source("basis", &self.basis)?,
            ..rest
        })
    }
}
