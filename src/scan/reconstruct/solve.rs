//! One image at a time: its delays, its coil maps and its reconstruction.

use std::ops::ControlFlow;

use ndarray::{ArcArrayD, ArrayD, Axis};
use num_complex::Complex32;

use super::report::Reporter;
use crate::message::message;
use crate::mri::{GradientDelays, KSpace, MapMethod, Method, Reconstructed, Reconstruction};
use crate::scan::delays::{blames_samples, estimate, in_readout_order};
use crate::scan::model::Model;
use crate::scan::readouts::Readouts;
use crate::scan::{Delays, Settings};
use crate::{Device, Error, Hint, Note, Ranks, Result, Topic};

pub(super) struct Solver<'a> {
    model: &'a Model,
    settings: &'a Settings,
    device: Device,
    /// For the images that do not determine their own.
    typical_delays: Option<GradientDelays>,
    /// The last maps, and what they came from. A slice's repetitions have the same calibration scan.
    last_maps: Option<(KSpace<f32>, ArcArrayD<Complex32>)>,
    /// The first image's notes stand for the rest.
    is_first_image: bool,
    has_warned_of_maps: bool,
}

impl<'a> Solver<'a> {
    pub fn new(model: &'a Model, settings: &'a Settings, device: Device) -> Self {
        Self {
            model,
            settings,
            device,
            typical_delays: None,
            last_maps: None,
            is_first_image: true,
            has_warned_of_maps: false,
        }
    }

    /// Before it is cropped.
    pub fn image(
        &mut self,
        image: usize,
        team: &Ranks,
        reporter: &mut Reporter<'_>,
    ) -> Result<Option<ArrayD<Complex32>>> {
        let Self {
            model, settings, ..
        } = *self;
        let coils = team.share(model.scan.coils);
        let Some(kspace) = model.image(image, &coils)? else {
            return Ok(None);
        };
        let mut calibration = None;
        if model.maps.is_none() && settings.method != Some(Method::Gridding) && model.scan.coils > 1
        {
            calibration = model
                .scan
                .calibration_scans(image, &coils)?
                .into_iter()
                .next();
        }
        let kspace = self.correct_delays(kspace, calibration.as_mut(), team, reporter)?;
        let kspace = self.within_matrix(kspace)?;
        let mut maps = model
            .maps
            .as_ref()
            .map(|maps| maps.of_image(image, &coils))
            .transpose()?;
        if let Some(calibration) = calibration {
            maps = Some(self.maps(calibration, team, reporter)?);
            if self.is_first_image {
                reporter.note(Note::new(
                    Topic::Maps,
                    "from the scan's calibration records",
                ))?;
            }
        }
        let off_resonance = model.off_resonance(image, &kspace)?;

        let mut is_cancelled = false;
        let mut reconstruction = self
            .reconstruction(&kspace, team)
            .strength(settings.strength)
            .iterations(settings.iterations)
            .callback(|progress| {
                let fraction = progress.iteration as f64 / settings.iterations as f64;
                is_cancelled = reporter.progress(fraction).is_err();
                if is_cancelled {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            });
        if let Some(method) = settings.method {
            reconstruction = reconstruction.method(method);
        }
        if let Some(method) = settings.map_method {
            reconstruction = reconstruction.map_method(method);
        }
        if let Some(maps) = &maps {
            reconstruction = reconstruction.maps(maps);
        }
        if let Some(off_resonance) = &off_resonance {
            reconstruction = reconstruction.off_resonance(off_resonance);
        }
        if let Some(frames) = kspace.frames() {
            reconstruction = reconstruction.frames(frames);
        }
        if let Some(basis) = model.basis() {
            reconstruction = reconstruction.basis(basis);
        }
        let result = reconstruction.run(&kspace.samples, &self.device);
        drop(reconstruction);
        if is_cancelled {
            return Err(Error::Cancelled);
        }
        let result = result.map_err(|error| model.scan.blame(error))?;
        if std::mem::take(&mut self.is_first_image) {
            for note in summary(&result) {
                reporter.note(note)?;
            }
        }
        self.warn_of_doubtful_maps(&result, team, reporter)?;
        Ok(Some(result.into_image()))
    }

    pub fn coil_maps(
        &mut self,
        image: usize,
        team: &Ranks,
        reporter: &mut Reporter<'_>,
    ) -> Result<Option<ArrayD<Complex32>>> {
        let model = self.model;
        let coils = team.share(model.scan.coils);
        let mut calibration = model
            .scan
            .calibration_scans(image, &coils)?
            .into_iter()
            .next();
        if (calibration.is_none() || self.settings.delays.is_some())
            && let Some(kspace) = model.image(image, &coils)?
        {
            let kspace = self.correct_delays(kspace, calibration.as_mut(), team, reporter)?;
            calibration.get_or_insert(kspace);
        }
        let Some(calibration) = calibration else {
            return Ok(None);
        };
        self.is_first_image = false;
        Ok(Some(self.maps(calibration, team, reporter)?.into_owned()))
    }

    fn within_matrix(&self, kspace: KSpace<f32>) -> Result<KSpace<f32>> {
        let blame = |error| self.model.scan.blame(error);
        match kspace.sampling.within_matrix().map_err(blame)? {
            Some(kept) => kspace.select(&kept).map_err(blame),
            None => Ok(kspace),
        }
    }

    fn reconstruction<'k>(&self, kspace: &'k KSpace<f32>, team: &Ranks) -> Reconstruction<'k, f32>
    where
        'a: 'k,
    {
        let scan = &self.model.scan;
        let mut reconstruction = Reconstruction::new(kspace.shape(), kspace.trajectory())
            .reproducible(self.settings.reproducible)
            .ranks(team);
        if let Some(weights) = kspace.weights() {
            reconstruction = reconstruction.weights(weights);
        }
        if let Some(noise) = &scan.noise {
            reconstruction =
                reconstruction.noise(noise.slice_axis(Axis(0), team.share(scan.coils).into()));
        }
        if let Some(coils) = self.settings.virtual_coils {
            reconstruction = reconstruction.virtual_coils(coils);
        }
        reconstruction
    }

    /// For this rank's coils as they were measured.
    fn maps(
        &mut self,
        kspace: KSpace<f32>,
        team: &Ranks,
        reporter: &mut Reporter<'_>,
    ) -> Result<ArcArrayD<Complex32>> {
        let kspace = self.within_matrix(kspace)?;
        let known = self.last_maps.take().filter(|(last, _)| {
            last.samples == kspace.samples && last.trajectory() == kspace.trajectory()
        });
        // A rank's own coils may be the same where another's are not.
        let misses = team.total(f64::from(known.is_none()))?;
        let maps = match known {
            Some((_, maps)) if misses == 0.0 => maps,
            _ => {
                let result = self
                    .reconstruction(&kspace, team)
                    .method(Method::Gridding)
                    .map_method(self.settings.map_method.unwrap_or(MapMethod::Espirit))
                    .run(&kspace.samples, &self.device)
                    .map_err(|error| self.model.scan.blame(error))?;
                self.warn_of_doubtful_maps(&result, team, reporter)?;
                result.maps()?.expect("maps were asked for").into()
            }
        };
        self.last_maps = Some((kspace, maps.clone()));
        Ok(maps)
    }

    fn warn_of_doubtful_maps(
        &mut self,
        result: &Reconstructed<f32>,
        team: &Ranks,
        reporter: &mut Reporter<'_>,
    ) -> Result<()> {
        if !result.has_doubtful_maps() || std::mem::replace(&mut self.has_warned_of_maps, true) {
            return Ok(());
        }
        let name = &self.model.scan.name;
        let text = message!(
            "{name}: the centre of k-space has too many gaps to trust the coil maps; pass ",
            Hint::Maps,
            " from a calibration scan"
        );
        reporter.note_for(team, Note::warning(Topic::Maps, text))
    }

    /// Moves the spokes to where the gradients put them, and those of a calibration scan with the same readouts.
    fn correct_delays(
        &mut self,
        kspace: KSpace<f32>,
        calibration: Option<&mut KSpace<f32>>,
        team: &Ranks,
        reporter: &mut Reporter<'_>,
    ) -> Result<KSpace<f32>> {
        let Self {
            model, settings, ..
        } = *self;
        let (Some(given), Some(readouts)) = (&settings.delays, model.readouts) else {
            return Ok(kspace);
        };
        let blame = |error| model.scan.blame(error).about(Hint::Delays);
        let mut kspace = in_readout_order(kspace, readouts, &model.scan.name)?;
        let delays = match given {
            Delays::Known(delays) => delays.clone(),
            Delays::Estimated => self
                .estimate_delays(&kspace, readouts, team, reporter)
                .map_err(blame)?,
        };
        let calibration = calibration
            .filter(|other| other.trajectory().sample_shape().last() == Some(&readouts.length));
        for KSpace { sampling, .. } in [&mut kspace].into_iter().chain(calibration) {
            sampling.trajectory = delays
                .apply(&sampling.trajectory, readouts.length)
                .map_err(blame)?;
        }
        if self.is_first_image {
            reporter.note(Note::new(Topic::Delays, delays.to_string()))?;
        }
        Ok(kspace)
    }

    fn estimate_delays(
        &mut self,
        kspace: &KSpace<f32>,
        readouts: Readouts,
        team: &Ranks,
        reporter: &mut Reporter<'_>,
    ) -> Result<GradientDelays> {
        let scan = &self.model.scan;
        match estimate(kspace, readouts, team) {
            Err(error) if blames_samples(&error) && scan.image_count() > 1 => {}
            result => return result,
        }
        if let Some(delays) = &self.typical_delays {
            return Ok(delays.clone());
        }
        let delays = scan.typical_delays(readouts, team)?;
        let text = format!(
            "{}: images that do not determine their delays take another's: {delays}",
            scan.name
        );
        reporter.note_for(team, Note::warning(Topic::Delays, text))?;
        Ok(self.typical_delays.insert(delays).clone())
    }
}

/// The lines of the result's summary, each under its topic.
fn summary(result: &Reconstructed<f32>) -> Vec<Note> {
    use Topic::{Coils, Field, Frames, Image, Lambda, Maps, Method, Solver, Stack, Weights};
    let topics = [
        Method, Frames, Field, Stack, Coils, Weights, Maps, Image, Lambda, Solver,
    ];
    let note = |line: &str| {
        let (word, text) = line.split_once(' ')?;
        let topic = topics.into_iter().find(|topic| topic.to_string() == word)?;
        Some(Note::new(topic, text.trim_start()))
    };
    result.to_string().lines().filter_map(note).collect()
}
