//! What the images of one slice position share: whitening, compression and coil maps.

mod calibrator;
mod coils;
mod one_coil;

use std::sync::Arc;

pub(crate) use calibrator::Calibrator;
#[cfg(feature = "io")]
pub(crate) use calibrator::{FrameContrast, Observation};
pub(super) use coils::VirtualCoils;
use faer::Row;
use ndarray::{ArrayD, Axis};
use num_complex::Complex64;

use super::gridding::RootSumOfSquares;
use super::level::signal_level;
use super::maps::MapSpectra;
use super::partition::CoilPartition;
use super::sets::{one_set_cannot_serve, swap_sets_and_coils};
use super::{Array, MapMethod};
use crate::array::DeviceView;
use crate::{Complex, Device, DeviceArray, Note, Real, Result, Topic};

/// The solvers' products hold the fourth power of the maps, so maps that are farther from 1 than this
/// factor are copied and scaled.
const MAX_MAP_SCALE: f64 = 1e3;

/// NLINV's two fits differ by more than this only where it barely managed.
const DOUBTFUL_DISAGREEMENT: f64 = 0.015;

/// How the coils of one slice position are combined. A [`Calibrator`] makes it.
pub(crate) struct Calibration<'a, T> {
    pub(super) coils: Arc<VirtualCoils<T>>,
    /// The combination of the virtual coils whose phase the images have, unless maps are given.
    pub(super) reference: Row<Complex64>,
    /// Absent where gridding takes the root sum of squares.
    pub(super) maps: Option<CoilMaps<'a, T>>,
    /// Of the image.
    shape: Vec<usize>,
    asked_sets: Option<usize>,
    /// The estimate from all of the position's data.
    shared: EstimatedMaps<T>,
    /// The estimate that `maps` are enlarged from: the shared one, unless that does not fit.
    current: EstimatedMaps<T>,
}

/// Maps in their small form, or none where they are not estimated. Only copies of one estimate are equal.
#[derive(Clone)]
pub(crate) struct EstimatedMaps<T>(Option<Arc<MapEstimate<T>>>);

impl<T> PartialEq for EstimatedMaps<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

struct MapEstimate<T> {
    spectra: MapSpectra<T>,
    method: MapMethod,
    /// Between NLINV's fits from two starts, where it filled the centre of k-space.
    disagreement: Option<f64>,
}

/// This rank's maps of the virtual coils: `[coils, shape...]`, or `[coils, sets, shape...]`.
pub(in crate::mri) struct CoilMaps<'a, T> {
    pub values: DeviceView<'a, Complex<T>>,
    /// The same, unless they are the caller's.
    found: Option<Arc<Array<T>>>,
    /// Their root sum of squares over all coils, on the device, and its typical value.
    pub sensitivity: DeviceArray<T>,
    pub typical_sensitivity: f64,
    /// What the caller's maps were multiplied by. It makes the image too small by as much.
    pub gain: f64,
}

impl<'a, T: Real> CoilMaps<'a, T> {
    fn given(
        mut values: DeviceView<'a, Complex<T>>,
        coils: &CoilPartition,
        device: &Device,
    ) -> Result<Self> {
        let mut sensitivity = RootSumOfSquares::of(&values, coils, device)?;
        let (level, mut gain) = (signal_level(&sensitivity)?, 1.0);
        if level > 0.0 && level.max(1.0 / level) > MAX_MAP_SCALE {
            gain = (-level.log2().round()).exp2();
            let mut scaled = values.try_clone()?;
            scaled.scale(T::rounded(gain))?;
            sensitivity.scale(T::rounded(gain))?;
            values = scaled.into();
        }
        Ok(Self {
            values,
            found: None,
            typical_sensitivity: level * gain,
            gain,
            sensitivity,
        })
    }

    pub fn are_given(&self) -> bool {
        self.found.is_none()
    }

    /// The length of their axis of sets, for images with `ndim` axes.
    pub fn sets(&self, ndim: usize) -> Option<usize> {
        let shape = self.values.entry_shape();
        (shape.len() > ndim).then(|| shape[0])
    }

    /// Maps whose root sum of squares is 1 or 0.
    fn normalised(values: Array<T>, coils: &CoilPartition, device: &Device) -> Result<Self> {
        let values = Arc::new(values);
        Ok(Self {
            sensitivity: RootSumOfSquares::of(&values, coils, device)?,
            typical_sensitivity: 1.0,
            gain: 1.0,
            found: Some(Arc::clone(&values)),
            values: values.into(),
        })
    }

    fn into_owned(self) -> Result<CoilMaps<'static, T>> {
        let values = match &self.found {
            Some(found) => Arc::clone(found).into(),
            None => self.values.try_clone()?.into(),
        };
        Ok(CoilMaps {
            values,
            found: self.found,
            sensitivity: self.sensitivity,
            typical_sensitivity: self.typical_sensitivity,
            gain: self.gain,
        })
    }
}

impl<T: Real> Calibration<'_, T> {
    /// With a copy of the maps, if they are the caller's.
    pub(super) fn into_owned(self) -> Result<Calibration<'static, T>> {
        Ok(Calibration {
            maps: self.maps.map(CoilMaps::into_owned).transpose()?,
            coils: self.coils,
            reference: self.reference,
            shape: self.shape,
            asked_sets: self.asked_sets,
            shared: self.shared,
            current: self.current,
        })
    }

    pub fn shared_maps(&self) -> EstimatedMaps<T> {
        self.shared.clone()
    }

    pub(super) fn current_maps(&self) -> EstimatedMaps<T> {
        self.current.clone()
    }

    /// Unless the maps were given or there are none.
    pub fn found_maps(&self) -> Option<FoundMaps<T>> {
        let estimate = self.current.0.as_ref();
        Some(FoundMaps {
            values: self.maps.as_ref()?.found.clone()?,
            coils: Arc::clone(&self.coils),
            ndim: self.shape.len(),
            asked_sets: self.asked_sets,
            needs_two_sets: estimate.is_some_and(|estimate| estimate.spectra.needs_two_sets),
            are_doubtful: estimate
                .and_then(|estimate| estimate.disagreement)
                .is_some_and(|disagreement| disagreement > DOUBTFUL_DISAGREEMENT),
        })
    }

    /// Where the maps came from.
    pub fn note_on_maps(&self) -> Note {
        let origin = match (&self.maps, &self.current.0) {
            (None, _) => "none: root sum of squares, with the phase of one combination",
            (Some(maps), None) if maps.are_given() => "given",
            (Some(_), None) => "1 everywhere",
            (Some(_), Some(estimate)) => match (estimate.method, estimate.disagreement.is_some()) {
                (MapMethod::Espirit, false) => "ESPIRiT",
                (MapMethod::Espirit, true) => "NLINV, as the centre of k-space has gaps",
                (MapMethod::Nlinv, _) => "NLINV",
                (MapMethod::LowResolution, _) => "low resolution",
            },
        };
        let maps = self.maps.as_ref();
        match maps.and_then(|maps| maps.sets(self.shape.len())) {
            Some(sets @ 2..) => Note::new(Topic::Maps, format!("{origin}, {sets} sets")),
            _ => Note::new(Topic::Maps, origin),
        }
    }
}

/// Estimated maps, on their way to a caller.
#[derive(Debug)]
pub(crate) struct FoundMaps<T> {
    values: Arc<Array<T>>,
    coils: Arc<VirtualCoils<T>>,
    ndim: usize,
    asked_sets: Option<usize>,
    needs_two_sets: bool,
    pub are_doubtful: bool,
}

impl<T: Real> FoundMaps<T> {
    /// `[sets, coils, shape...]`, for this rank's coils as they were measured.
    pub fn sets(&self) -> Result<ArrayD<Complex<T>>> {
        let mut maps = self.coils.unmix(&self.values)?;
        if maps.ndim() == self.ndim + 1 {
            maps.insert_axis_inplace(Axis(0));
            return Ok(maps);
        }
        Ok(swap_sets_and_coils(maps, self.ndim)
            .as_standard_layout()
            .into_owned())
    }

    /// The same, if sets were asked for, and else the first set alone.
    pub fn as_asked(&self) -> Result<ArrayD<Complex<T>>> {
        let maps = self.sets()?;
        match self.asked_sets {
            Some(_) => Ok(maps),
            None if self.needs_two_sets => Err(one_set_cannot_serve()),
            None => Ok(maps.index_axis_move(Axis(0), 0)),
        }
    }
}
