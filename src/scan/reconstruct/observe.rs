//! Finds all the calibration data that a scan has for one slice position.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ndarray::{Axis, concatenate};

use super::load::Loader;
use super::order::Place;
use super::report::Reporter;
use crate::array::DeviceView;
use crate::mri::KSpace;
use crate::mri::calibration::{Calibrator, FrameContrast, Observation};
use crate::mri::kspace::Sampling;
use crate::scan::axis::bart;
use crate::scan::model::Model;
use crate::{Device, Result, Trajectory, Units};

/// What one position's calibration is estimated from.
#[derive(Default)]
pub(super) struct CalibrationData {
    pub observations: Vec<Observation>,
    /// The observations that were measured at each moment, or in the cycle of interleaves around it.
    of_moment: BTreeMap<usize, Vec<usize>>,
    pub has_separate_scan: bool,
}

impl CalibrationData {
    fn add(&mut self, observation: Observation, places: &[Place]) {
        for place in places {
            let own = self.of_moment.entry(place.moment).or_default();
            own.push(self.observations.len());
        }
        self.observations.push(observation);
    }

    /// What can show whether the maps still fit at a `moment`. It is nothing if they came from that alone.
    pub fn at_moment(&self, moment: usize) -> Vec<&Observation> {
        match self.of_moment.get(&moment) {
            Some(own) if own.len() < self.observations.len() => {
                own.iter().map(|&index| &self.observations[index]).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Looks through a position's images.
pub(super) struct Observer<'s, 'a, 'r> {
    pub model: &'a Model,
    pub loader: &'s mut Loader<'a>,
    pub calibrator: &'s mut Calibrator<f32>,
    pub reporter: &'s mut Reporter<'r>,
}

impl Observer<'_, '_, '_> {
    /// From the centre of each image that has one, or else of each cycle of interleaves, and from any
    /// separate calibration scans. `None` if no image of the position was measured.
    pub fn position(&mut self, places: &[Place]) -> Result<Option<CalibrationData>> {
        let mut data = CalibrationData::default();
        if !self.calibrator.needs_observations() {
            return Ok(Some(data));
        }
        let mut measured = Vec::new();
        for place in places {
            let Some(kspace) = self.loader.image(place.image, self.reporter)? else {
                continue;
            };
            measured.push(*place);
            if !self.calibrator.estimates_maps() || self.calibrator.is_covered(&kspace.sampling)? {
                data.add(self.observe(&kspace)?, &[*place]);
            }
        }
        let Some(first) = measured.first() else {
            return Ok(None);
        };
        if !self.calibrator.estimates_maps() {
            return Ok(Some(data));
        }

        let needs_interleaves = data.observations.is_empty();
        for kspace in self.loader.calibration_scans(first.image)? {
            data.add(self.observe(&kspace)?, &[]);
            data.has_separate_scan = true;
        }
        if needs_interleaves {
            measured.sort_by_key(|place| (place.contrast, place.moment));
            for of_contrast in measured.chunk_by(|a, b| a.contrast == b.contrast) {
                self.interleaves(of_contrast, &mut data)?;
            }
        }
        Ok(Some(data))
    }

    fn observe(&mut self, kspace: &KSpace<f32>) -> Result<Observation> {
        let samples = DeviceView::of_host(&Device::cpu(), kspace.samples.view())?;
        let frame_axis = self.model.scan.frames.map(|axis| axis.cfl_dimension);
        let contrast = match (self.model.basis(), frame_axis) {
            (Some(basis), _) => FrameContrast::Basis(basis),
            (None, Some(bart::ECHOES | bart::COMPONENTS)) => FrameContrast::Differs,
            (None, _) => FrameContrast::Unknown,
        };
        let observation = self
            .calibrator
            .observe(&kspace.sampling, &samples, contrast);
        observation.map_err(|error| self.model.scan.blame(error))
    }

    /// Merges the images of one contrast over as many moments as fill each other's gaps.
    fn interleaves(&mut self, places: &[Place], data: &mut CalibrationData) -> Result<()> {
        let mut cells = Vec::new();
        for place in places {
            let kspace = self.measured(place)?;
            cells.push(self.calibrator.centre(&kspace.sampling).cells());
        }
        for cycle in cycles(&cells) {
            let merged = self.merged_centres(&places[cycle.merged])?;
            if !data.has_separate_scan || self.calibrator.is_covered(&merged.sampling)? {
                data.add(self.observe(&merged)?, &places[cycle.served]);
            }
        }
        Ok(())
    }

    fn measured(&mut self, place: &Place) -> Result<KSpace<f32>> {
        let kspace = self.loader.image(place.image, self.reporter)?;
        Ok(kspace.expect("it was loaded before"))
    }

    /// The samples near the centre of all these images, as one.
    fn merged_centres(&mut self, places: &[Place]) -> Result<KSpace<f32>> {
        if let [only] = places {
            return self.measured(only);
        }
        let mut parts = Vec::new();
        for place in places {
            let mut kspace = self.measured(place)?;
            kspace.sampling.frames = None;
            parts.push(kspace.select(self.calibrator.centre(&kspace.sampling).samples())?);
        }
        let points: Vec<_> = parts
            .iter()
            .map(|part| part.trajectory().points())
            .collect();
        let samples: Vec<_> = parts.iter().map(KSpace::samples).collect();
        let alike = "all images have the same axes and coils";
        let points = concatenate(Axis(0), &points).expect(alike);
        Ok(KSpace {
            sampling: Sampling::new(
                parts[0].shape(),
                Trajectory::new(&points, Units::CyclesPerFov)?,
            ),
            samples: concatenate(Axis(1), &samples).expect(alike).into(),
        })
    }
}

/// Consecutive images whose samples calibrate together.
#[derive(Debug, PartialEq)]
struct Cycle {
    merged: Range<usize>,
    /// The images that it stands for. An incomplete last cycle also merges some that came before.
    served: Range<usize>,
}

/// From the `cells` of k-space that each image has. A cycle grows for as long as it gains cells.
fn cycles<C: Copy + Ord>(cells: &[BTreeSet<C>]) -> Vec<Cycle> {
    let mut cycles = Vec::new();
    let mut start = 0;
    while start < cells.len() {
        let mut union = cells[start].clone();
        let mut gains = |own: &&BTreeSet<C>| {
            let before = union.len();
            union.extend(*own);
            union.len() > before
        };
        let end = start + 1 + cells[start + 1..].iter().take_while(&mut gains).count();
        let mut earlier = 0;
        if end == cells.len() {
            earlier = cells[..start].iter().rev().take_while(gains).count();
        }
        cycles.push(Cycle {
            merged: start - earlier..end,
            served: start..end,
        });
        start = end;
    }
    cycles
}

#[test]
fn cycles_fill_k_space_and_repeated_patterns_stay_apart() {
    let every_third = |first| (first % 3..12).step_by(3).collect::<BTreeSet<_>>();
    let merged = |cells: Vec<_>| {
        let cycles = cycles(&cells).into_iter();
        cycles.map(|cycle| cycle.merged).collect::<Vec<_>>()
    };
    assert_eq!(
        merged((0..7).map(every_third).collect()),
        [0..3, 3..6, 4..7]
    );
    assert_eq!(merged(vec![every_third(0); 2]), [0..1, 1..2]);
}
