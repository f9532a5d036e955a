//! Finds the calibration data that a scan has for one slice position.

use std::collections::{BTreeMap, BTreeSet};

use ndarray::{Axis, concatenate};
use num_complex::Complex32;

use super::drift::Drift;
use super::load::Loader;
use super::order::ImageIndex;
use super::report::Reporter;
use crate::array::DeviceView;
use crate::mri::KSpace;
use crate::mri::calibration::{Calibrator, FrameContrast, Observation};
use crate::mri::kspace::Sampling;
use crate::scan::axis::bart;
use crate::scan::model::Model;
use crate::scan::reader::{CalibrationScope, MAX_POOLED};
use crate::{Device, Result, Trajectory};

/// Interleaves that lie more images apart than this are not merged.
const LONGEST_CYCLE: usize = 64;

/// What one position's shared calibration is estimated from.
#[derive(Default)]
pub(super) struct PositionData {
    pub observations: Vec<Observation>,
    pub has_separate_scan: bool,
    /// Where no image covers the centre of k-space: for each, the images that do so together with it.
    cycles: BTreeMap<usize, Vec<usize>>,
    /// Each of those images' phase, in radians.
    phases: BTreeMap<usize, f64>,
}

/// Looks through a position's images for what they show of the coils.
pub(super) struct Search<'s, 'a, 'r> {
    pub model: &'a Model,
    pub loader: &'s mut Loader<'a>,
    pub calibrator: &'s mut Calibrator<f32>,
    pub reporter: &'s mut Reporter<'r>,
}

impl Search<'_, '_, '_> {
    /// From the centre of each image that has one, or else of each cycle of interleaves, and from any
    /// separate calibration scans. `None` if no image of the position was measured.
    pub fn position(&mut self, images: &[ImageIndex]) -> Result<Option<PositionData>> {
        let mut data = PositionData::default();
        if !self.calibrator.needs_observations() {
            return Ok(Some(data));
        }
        let mut measured = Vec::new();
        let mut moments = EvenSample::default();
        for of_moment in images.chunk_by(|a, b| a.moment == b.moment) {
            let (mut observations, mut has_centre) = (Vec::new(), false);
            for index in of_moment {
                let Some(kspace) = self.loader.image(index.image, self.reporter)? else {
                    continue;
                };
                measured.push(*index);
                if self.calibrator.estimates_maps() && !self.is_covered(&kspace)? {
                    continue;
                }
                has_centre = true;
                if moments.wants_next() {
                    observations.push(self.observe(&kspace)?);
                }
            }
            if has_centre {
                moments.offer(observations);
            }
        }
        data.observations = moments.kept.into_iter().flatten().collect();
        let Some(first) = measured.first() else {
            return Ok(None);
        };
        if !self.calibrator.estimates_maps() {
            return Ok(Some(data));
        }

        let needs_interleaves = data.observations.is_empty();
        let scope = CalibrationScope::Slice;
        for kspace in self.loader.calibration_scans(first.image, scope)? {
            data.observations.push(self.observe(&kspace)?);
            data.has_separate_scan = true;
        }
        if needs_interleaves {
            measured.sort_by_key(|index| (index.contrast, index.moment));
            for of_contrast in measured.chunk_by(|a, b| a.contrast == b.contrast) {
                self.add_interleaves(of_contrast, &mut data)?;
            }
        }
        Ok(Some(data))
    }

    /// What shows the coils as they were for one image: its centre, a calibration scan with its
    /// counters, or its cycle of interleaves.
    pub fn image(&mut self, image: usize, data: &PositionData) -> Result<Vec<Observation>> {
        let Some(kspace) = self.loader.image(image, self.reporter)? else {
            return Ok(Vec::new());
        };
        if self.is_covered(&kspace)? {
            return Ok(vec![self.observe(&kspace)?]);
        }
        let mut own = self
            .loader
            .calibration_scans(image, CalibrationScope::Image)?;
        if let Some(cycle) = data.cycles.get(&image).filter(|_| own.is_empty()) {
            own.push(self.merged_centres(cycle, data)?);
        }
        let mut observations = Vec::new();
        for kspace in &own {
            if self.is_covered(kspace)? {
                observations.push(self.observe(kspace)?);
            }
        }
        Ok(observations)
    }

    fn is_covered(&mut self, kspace: &KSpace<f32>) -> Result<bool> {
        self.calibrator.is_covered(&kspace.sampling)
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

    /// Merges the `images` of one contrast over as many moments as fill each other's gaps.
    fn add_interleaves(&mut self, images: &[ImageIndex], data: &mut PositionData) -> Result<()> {
        let mut cells = Vec::new();
        let mut drift = Drift::new(LONGEST_CYCLE);
        for index in images {
            let kspace = self.measured(index.image)?;
            let centre = self.calibrator.centre(&kspace.sampling);
            drift.add(&kspace, centre.samples());
            cells.push(centre.cells());
        }
        let numbers = images.iter().map(|index| index.image);
        data.phases
            .extend(numbers.zip(drift.phases(self.loader.team)?));
        let all = cells.iter().flatten().collect::<BTreeSet<_>>().len();
        let mut pooled = BTreeSet::new();
        for (at, index) in images.iter().enumerate() {
            let members = cycle_around(at, &cells, all).into_iter();
            let cycle: Vec<_> = members.map(|member| images[member].image).collect();
            if at % images.len().div_ceil(MAX_POOLED) == 0 {
                pooled.insert(cycle.clone());
            }
            if cycle.len() > 1 {
                data.cycles.insert(index.image, cycle);
            }
        }
        for cycle in pooled {
            let merged = self.merged_centres(&cycle, data)?;
            if !data.has_separate_scan || self.is_covered(&merged)? {
                data.observations.push(self.observe(&merged)?);
            }
        }
        Ok(())
    }

    fn measured(&mut self, image: usize) -> Result<KSpace<f32>> {
        let kspace = self.loader.image(image, self.reporter)?;
        Ok(kspace.expect("it was loaded before"))
    }

    /// The samples near the centre of all these images, as one and with one phase.
    fn merged_centres(&mut self, images: &[usize], data: &PositionData) -> Result<KSpace<f32>> {
        if let &[only] = images {
            return self.measured(only);
        }
        let mut parts = Vec::new();
        for &image in images {
            let mut kspace = self.measured(image)?;
            kspace.sampling.frames = None;
            let mut part = kspace.select(self.calibrator.centre(&kspace.sampling).samples())?;
            let factor = Complex32::cis((data.phases[&images[0]] - data.phases[&image]) as f32);
            part.samples.mapv_inplace(|value| value * factor);
            parts.push(part);
        }
        let points: Vec<_> = parts
            .iter()
            .map(|part| part.trajectory().points())
            .collect();
        let samples: Vec<_> = parts.iter().map(KSpace::samples).collect();
        let alike = "all images have the same axes and coils";
        let points = concatenate(Axis(0), &points).expect(alike);
        let trajectory = Trajectory::new(&points, parts[0].trajectory().units().clone())?;
        Ok(KSpace {
            sampling: Sampling::new(parts[0].shape(), trajectory),
            samples: concatenate(Axis(1), &samples).expect(alike).into(),
        })
    }
}

/// Keeps at most [`MAX_POOLED`] evenly spaced items of a sequence whose length is not known beforehand.
struct EvenSample<T> {
    kept: Vec<T>,
    offered: usize,
    stride: usize,
}

impl<T> Default for EvenSample<T> {
    fn default() -> Self {
        Self {
            kept: Vec::new(),
            offered: 0,
            stride: 1,
        }
    }
}

impl<T> EvenSample<T> {
    fn wants_next(&self) -> bool {
        self.offered.is_multiple_of(self.stride)
    }

    fn offer(&mut self, item: T) {
        if self.wants_next() {
            self.kept.push(item);
        }
        self.offered += 1;
        if self.kept.len() > MAX_POOLED {
            self.kept = std::mem::take(&mut self.kept)
                .into_iter()
                .step_by(2)
                .collect();
            self.stride *= 2;
        }
    }
}

/// The image `at`, and the nearest others that add to its `cells` of k-space, until it has `all` of them.
fn cycle_around<C: Copy + Ord>(at: usize, cells: &[BTreeSet<C>], all: usize) -> Vec<usize> {
    let (mut cycle, mut union) = (vec![at], cells[at].clone());
    let distances = 1..=LONGEST_CYCLE;
    let neighbours = distances.flat_map(|distance| [at.checked_sub(distance), Some(at + distance)]);
    for other in neighbours.flatten().filter(|&other| other < cells.len()) {
        if union.len() == all {
            break;
        }
        if !cells[other].is_subset(&union) {
            union.extend(&cells[other]);
            cycle.push(other);
        }
    }
    cycle.sort_unstable();
    cycle
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_takes_the_nearest_images_that_fill_its_gaps() {
        let every_third = |first| (first..12).step_by(3).collect::<BTreeSet<_>>();
        let in_turn = [0, 1, 2, 0, 1].map(every_third);
        assert_eq!(cycle_around(0, &in_turn, 12), [0, 1, 2]);
        assert_eq!(cycle_around(4, &in_turn, 12), [2, 3, 4]);
        let each_twice = [0, 0, 1, 1, 2, 2].map(every_third);
        assert_eq!(cycle_around(0, &each_twice, 12), [0, 2, 4]);
        assert_eq!(cycle_around(1, &[0, 0].map(every_third), 4), [1]);
    }

    #[test]
    fn a_long_series_is_sampled_evenly() {
        let mut sample = EvenSample::default();
        for moment in 0..100 {
            sample.offer(moment);
        }
        assert!(sample.kept.into_iter().eq((0..100).step_by(8)));
    }
}
