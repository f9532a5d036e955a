//! Estimates calibrations from the centre of k-space, with one whitening and one phase reference for all.

use std::sync::Arc;

use faer::{Mat, Row};
use ndarray::ArrayView2;
use num_complex::Complex64;
use num_traits::Zero;

use super::one_coil::check_one_coil;
use super::{Calibration, CoilMaps, EstimatedMaps, MapEstimate, VirtualCoils};
use crate::array::DeviceView;
use crate::error::check_count;
use crate::mri::Array;
use crate::mri::covariance::{Covariance, Mixture};
use crate::mri::encoding::uniform_maps;
use crate::mri::kspace::Sampling;
use crate::mri::maps::{
    Centre, MIN_COVERAGE, MapSettings, Region, RegionFitter, Thumbnail, phase_reference,
    too_many_gaps,
};
use crate::mri::partition::{CoilPartition, Placement, RecentPlans};
use crate::mri::reconstruction::{Problem, SolverSettings};
use crate::scalar::narrowed;
use crate::{Complex, Error, Real, Result};

/// More coils add little to an image, and ESPIRiT's time grows with their cube.
const VIRTUAL_COILS: usize = 16;
/// Data that cover this much less of the centre than the best would only add their gaps to the maps.
const COVERAGE_SLACK: f64 = 0.02;

/// What the centre of one image's k-space, or of a calibration scan's, shows of the measured coils.
#[derive(Default)]
pub(crate) struct Observation {
    /// Where the coils are compressed.
    covariance: Option<Covariance>,
    /// One for each contrast that determines it, where maps are estimated.
    regions: Vec<Region>,
}

/// How the frames of a series differ.
#[derive(Clone, Copy)]
pub(crate) enum FrameContrast<'a, T> {
    Unknown,
    /// They are echoes or sets.
    Differs,
    /// `[frames, components]`.
    Basis(ArrayView2<'a, Complex<T>>),
}

/// Serves one file, or one stream of frames.
pub(crate) struct Calibrator<T> {
    coils: CoilPartition,
    whitening: Option<Mixture>,
    /// The combination of the whitened coils whose phase all images have.
    reference: Option<Row<Complex64>>,
    virtual_count: usize,
    has_given_maps: bool,
    /// Whether maps are needed, and are not given.
    finds_maps: bool,
    map_settings: MapSettings,
    /// Whether the solver can take a second set that nobody asked for.
    may_add_set: bool,
    fitters: RecentPlans<Sampling<T>, RegionFitter<T>>,
    placement: Placement,
}

impl<T: Real> Calibrator<T> {
    /// For images like those of `problem`. `noise` is that of this rank's `coils`.
    pub fn new(
        problem: &Problem<T>,
        settings: &SolverSettings,
        coils: &CoilPartition,
        noise: Option<ArrayView2<'_, Complex<T>>>,
        has_given_maps: bool,
        placement: &Placement,
    ) -> Result<Self> {
        let device = &placement.device;
        coils.ranks().check_same(settings)?;
        check_count("virtual_coils", settings.virtual_coils.unwrap_or(1))?;
        if let Some(sets) = settings.sets.filter(|_| has_given_maps) {
            return Err(Error::invalid(
                "sets",
                sets,
                "left out where maps are given, as those have their own",
            ));
        }
        let finds_maps = !has_given_maps && problem.needs_maps(settings);
        let most_coils = match settings.virtual_coils {
            Some(count) => count,
            None if finds_maps => VIRTUAL_COILS,
            None => usize::MAX,
        };
        let virtual_count = most_coils.min(coils.total());
        let map_settings = MapSettings {
            method: settings.map_method.unwrap_or_default(),
            sets: settings.sets,
            reproducible: settings.reproducible,
            ..MapSettings::new(&problem.sampling.shape)
        };
        map_settings.check()?;
        if finds_maps {
            map_settings.check_coils(virtual_count)?;
        }
        // A method that is asked for may suit an object that is known to be sparse, and frames fill each other's gaps.
        let is_plain = settings.method.is_none() && problem.sampling.frames.is_none();
        if finds_maps && coils.total() == 1 && is_plain {
            check_one_coil(&problem.sampling, &map_settings, coils, device)?;
        }
        let whitening = noise.map(|noise| Mixture::whitening_of_ranks(noise, coils, device));
        Ok(Self {
            coils: coils.clone(),
            whitening: whitening.transpose()?,
            reference: None,
            virtual_count,
            has_given_maps,
            finds_maps,
            map_settings,
            may_add_set: true,
            fitters: RecentPlans::new(placement),
            placement: placement.clone(),
        })
    }

    /// For a caller who takes no sets of maps but those that were asked for.
    pub fn forbid_added_set(&mut self) {
        self.may_add_set = false;
    }

    /// Whether a calibration depends on the samples at all.
    pub fn needs_observations(&self) -> bool {
        self.is_compressed() || self.estimates_maps()
    }

    fn is_compressed(&self) -> bool {
        self.virtual_count < self.coils.total()
    }

    /// Whether the images' phase depends on a choice among the coils.
    pub fn needs_reference(&self) -> bool {
        !self.has_given_maps && self.coils.total() > 1
    }

    pub fn estimates_maps(&self) -> bool {
        self.finds_maps && self.virtual_count > 1
    }

    /// How many like it could work at once, in half of the memory that is free on the device and on the host.
    pub fn most_at_once(&self) -> Result<usize> {
        if !self.estimates_maps() {
            return Ok(usize::MAX);
        }
        let device = &self.placement.device;
        let free = device
            .available_bytes()?
            .min(device.host().available_bytes()?);
        Ok((free / (2 * self.map_settings.working_bytes::<T>(self.virtual_count))) as usize)
    }

    /// The samples of a pattern that calibration uses. A weight of zero rejects a sample.
    pub fn centre(&self, sampling: &Sampling<T>) -> Centre {
        Centre::of(&self.map_settings, sampling)
    }

    fn fitter(&mut self, sampling: &Sampling<T>) -> Result<&mut RegionFitter<T>> {
        let (settings, device) = (&self.map_settings, &self.placement.device);
        self.fitters.find_or_make(sampling, || {
            let centre = Centre::of(settings, sampling);
            Ok(RegionFitter::new(centre, settings, device))
        })
    }

    /// Whether a pattern covers the centre of k-space well enough for maps.
    pub fn is_covered(&mut self, sampling: &Sampling<T>) -> Result<bool> {
        let coils = self.coils.clone();
        let fitter = self.fitter(sampling)?;
        Ok(coils.value_once(|| fitter.coverage())? >= MIN_COVERAGE)
    }

    /// What a [phase reference](Self::set_reference) needs of this rank's `samples`.
    pub fn thumbnail(&mut self, sampling: &Sampling<T>, samples: &Array<T>) -> Result<Thumbnail> {
        let coils = self.coils.clone();
        Thumbnail::new(self.fitter(sampling)?.centre(), samples, &coils)
    }

    /// Whether the work for one image may go to several threads, and its plans be made in any order. On a GPU, one
    /// thread spends most of its time on the host.
    pub fn works_side_by_side(&self) -> bool {
        let Placement {
            device,
            patterns_kept,
            ..
        } = &self.placement;
        device.gpu().is_some() && *patterns_kept > 0 && self.coils.ranks().count() == 1
    }

    pub fn coils(&self) -> &CoilPartition {
        &self.coils
    }

    pub fn virtual_coils(&self) -> CoilPartition {
        self.coils.with_total(self.virtual_count)
    }

    /// Takes the phase reference and the calibration from the `samples` of one image.
    pub fn calibrate_alone<'a>(
        &mut self,
        problem: &Problem<T>,
        samples: &Array<T>,
        given: Option<DeviceView<'a, Complex<T>>>,
    ) -> Result<Calibration<'a, T>> {
        let mut centre = None;
        if self.needs_reference() {
            centre = Some(Arc::clone(self.fitter(&problem.sampling)?.centre()));
        }
        let coils = self.coils.clone();
        let whitening = self.whitening.as_ref().map(Mixture::normalised);
        let find_reference = || -> Result<_> {
            let Some(centre) = centre else {
                return Ok(None);
            };
            let thumbnail = Thumbnail::new(&centre, samples, &coils)?;
            let whitening = whitening.as_ref().map(Mat::as_ref);
            Ok(Some(phase_reference(&[thumbnail], whitening)))
        };
        let observations = if self.works_side_by_side() {
            let (observations, reference) =
                rayon::join(|| self.observe_image(problem, samples), find_reference);
            self.reference = reference?;
            observations?
        } else {
            self.reference = find_reference()?;
            self.observe_image(problem, samples)?
        };
        self.calibrate(&observations, given)
    }

    /// What the `samples` of one image show of the coils, if there is any use for that.
    pub fn observe_image(
        &mut self,
        problem: &Problem<T>,
        samples: &Array<T>,
    ) -> Result<Vec<Observation>> {
        if !self.needs_observations() {
            return Ok(Vec::new());
        }
        let contrast = match &problem.basis {
            Some(basis) => FrameContrast::Basis(basis.view()),
            None => FrameContrast::Unknown,
        };
        Ok(vec![self.observe(&problem.sampling, samples, contrast)?])
    }

    /// Chooses the phase reference of all later calibrations, from at least one thumbnail.
    pub fn set_reference(&mut self, thumbnails: &[Thumbnail]) {
        let whitening = self.whitening.as_ref().map(Mixture::normalised);
        let reference = phase_reference(thumbnails, whitening.as_ref().map(Mat::as_ref));
        self.reference = Some(reference);
    }

    /// All that a calibration needs. Frames count as one contrast: their time average, or the first
    /// component of a basis that is not zero. But frames that each cover the centre count apart if they
    /// may cancel and have no gaps to fill for each other.
    pub fn observe(
        &mut self,
        sampling: &Sampling<T>,
        samples: &Array<T>,
        contrast: FrameContrast<'_, T>,
    ) -> Result<Observation> {
        let mut observation = Observation::default();
        if self.is_compressed() {
            let picks = self.fitter(sampling)?.centre().representatives();
            let central = self
                .coils
                .gather_at(samples, &picks, &self.placement.device)?;
            observation.covariance = Some(Covariance::of("samples", &central)?);
        }
        if !self.estimates_maps() {
            return Ok(observation);
        }
        let regions = &mut observation.regions;
        match (&sampling.frames, contrast) {
            (Some(frames), FrameContrast::Basis(basis)) => {
                // A signal that changes its sign would cancel in a plain average.
                let mut components = basis.columns().into_iter();
                let first = components.find(|column| !column.iter().all(Complex::is_zero));
                let first = first.expect("the basis was checked");
                let factors = frames.spread(|frame| first[frame])?;
                regions.extend(self.region(sampling, samples, Some(&factors))?);
            }
            (Some(frames), _) if self.frames_count_apart(sampling, contrast)? => {
                for frame in 0..frames.count() {
                    let own = sampling.of_frame(frame)?;
                    if !self.fitter(&own)?.centre().is_empty() {
                        let picks: Vec<_> = frames.samples_of(frame).collect();
                        regions.extend(self.region(&own, &samples.picked(&picks)?, None)?);
                    }
                }
            }
            _ => regions.extend(self.region(sampling, samples, None)?),
        }
        if self.placement.patterns_kept == 0 {
            self.fitters.clear();
        }
        Ok(observation)
    }

    fn frames_count_apart(
        &mut self,
        sampling: &Sampling<T>,
        contrast: FrameContrast<'_, T>,
    ) -> Result<bool> {
        let first = sampling.of_frame(0)?;
        let is_complete = self.centre(&first).cells() == self.fitter(sampling)?.centre().cells();
        let differs = matches!(contrast, FrameContrast::Differs);
        Ok((differs || is_complete) && self.is_covered(&first)?)
    }

    fn region(
        &mut self,
        sampling: &Sampling<T>,
        samples: &Array<T>,
        factors: Option<&[Complex<T>]>,
    ) -> Result<Option<Region>> {
        let (coils, whitening) = (self.coils.clone(), self.whitening.clone());
        self.fitter(sampling)?
            .region(samples, factors, whitening.as_ref(), &coils)
    }

    /// Of the whitened coils, unless all are kept.
    fn compression(&self, observations: &[Observation]) -> Result<Option<Mixture>> {
        let covariances = observations.iter().flat_map(|seen| &seen.covariance);
        let Some(mut covariance) = Covariance::pooled(covariances) else {
            return Ok(None);
        };
        if let Some(whitening) = &self.whitening {
            covariance = covariance.after(whitening);
        }
        covariance.compression(self.virtual_count).map(Some)
    }

    /// From all `observations` of one position, of which there must be one if any are
    /// [needed](Self::needs_observations), and after any phase reference is set. `given` are this
    /// rank's maps of the measured coils, with any sets after the coils.
    pub fn calibrate<'a>(
        &mut self,
        observations: &[Observation],
        given: Option<DeviceView<'a, Complex<T>>>,
    ) -> Result<Calibration<'a, T>> {
        let compression = self.compression(observations)?;
        let reference = match (&self.reference, &compression) {
            (Some(reference), Some(compression)) => reference * &compression.pseudo_inverse,
            (Some(reference), None) => reference.clone(),
            (None, _) => Row::ones(self.virtual_count),
        };
        let (whitening, device) = (self.whitening.as_ref(), &self.placement.device);
        let coils = VirtualCoils::new(&self.coils, whitening, compression.as_ref(), device)?;
        let mut calibration = Calibration {
            coils: Arc::new(coils),
            reference,
            maps: None,
            shape: self.map_settings.shape.clone(),
            asked_sets: self.map_settings.sets,
            shared: EstimatedMaps(None),
            current: EstimatedMaps(None),
        };

        let (coils, partition) = (&calibration.coils, &calibration.coils.partition);
        if let Some(given) = given {
            given.finite_norm("maps")?;
            let values = coils.mix(given, &self.placement.home)?;
            calibration.maps = Some(CoilMaps::given(values, partition, device)?);
        } else if self.virtual_count == 1 {
            let phase = narrowed(Complex64::cis(-calibration.reference[0].arg()));
            let shape = [&[partition.own().len()], &self.map_settings.shape[..]].concat();
            let values = uniform_maps(&self.placement.home, &shape, phase)?;
            calibration.maps = Some(CoilMaps::normalised(values, partition, device)?);
        } else if self.finds_maps {
            let mut regions = regions(&calibration, observations);
            let best = regions
                .iter()
                .map(|region| region.coverage)
                .reduce(f64::max);
            let best = best.ok_or_else(too_many_gaps)?;
            regions.retain(|region| region.coverage >= best - COVERAGE_SLACK);
            let estimate = EstimatedMaps(Some(self.estimate(&calibration, &regions)?));
            calibration.shared = estimate.clone();
            self.use_maps(&mut calibration, estimate)?;
        }
        Ok(calibration)
    }

    fn estimate(
        &self,
        calibration: &Calibration<'_, T>,
        regions: &[Region],
    ) -> Result<Arc<MapEstimate<T>>> {
        let (reference, coils) = (calibration.reference.as_ref(), &calibration.coils.partition);
        let (settings, device) = (&self.map_settings, &self.placement.device);
        let mut spectra = settings.estimate(regions, reference, coils, device)?;
        if !self.may_add_set && settings.sets.is_none() {
            spectra = spectra.into_first_set()?;
        }
        Ok(Arc::new(MapEstimate {
            spectra,
            method: self.map_settings.method,
            disagreement: regions
                .iter()
                .filter_map(|region| region.disagreement)
                .reduce(f64::max),
        }))
    }

    /// Enlarges an `estimate` into the maps of `calibration`, unless it has those already.
    pub fn use_maps(
        &self,
        calibration: &mut Calibration<'_, T>,
        estimate: EstimatedMaps<T>,
    ) -> Result<()> {
        let new = match &estimate.0 {
            Some(new) if estimate != calibration.current => new,
            _ => return Ok(()),
        };
        // Drop the old maps first, so that the old and the new never take memory at once.
        calibration.maps = None;
        calibration.current = EstimatedMaps(None);
        let (settings, coils) = (&self.map_settings, &calibration.coils.partition);
        let device = &self.placement.device;
        let home = self.placement.home_of_maps(new.spectra.set_count());
        let values = settings.enlarge(&new.spectra, coils, device, &home)?;
        calibration.maps = Some(CoilMaps::normalised(values, coils, device)?);
        calibration.current = estimate;
        Ok(())
    }

    /// `maps` if they fit the `observations`, and else those from the observations alone. They stop
    /// fitting where the subject or the coils move, or an image has signal that the others lack.
    /// Whitening, compression and the phase reference stay.
    pub fn refit<'o>(
        &self,
        calibration: &Calibration<'_, T>,
        maps: &EstimatedMaps<T>,
        observations: impl IntoIterator<Item = &'o Observation>,
    ) -> Result<EstimatedMaps<T>> {
        let mut regions = regions(calibration, observations);
        regions.retain(|region| region.coverage >= MIN_COVERAGE);
        let Some(tried) = maps.0.as_ref().filter(|_| !regions.is_empty()) else {
            return Ok(maps.clone());
        };
        let (settings, device) = (&self.map_settings, &self.placement.device);
        let before = settings.misfit(&tried.spectra, &regions, device)?;
        if self.coils.any(before.is_large())? {
            let own = self.estimate(calibration, &regions)?;
            let after = settings.misfit(&own.spectra, &regions, device)?;
            // Otherwise the fault is not in the sharing, and the images are better off with the same maps.
            if self.coils.any(before.is_cured_by(after))? {
                return Ok(EstimatedMaps(Some(own)));
            }
        }
        Ok(maps.clone())
    }
}

/// The calibration regions of `observations`, in the virtual coils.
fn regions<'o, T: Real>(
    calibration: &Calibration<'_, T>,
    observations: impl IntoIterator<Item = &'o Observation>,
) -> Vec<Region> {
    let measured = observations.into_iter().flat_map(|seen| &seen.regions);
    measured
        .map(|region| calibration.coils.mix_region(region))
        .collect()
}
