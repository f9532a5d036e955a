//! Reads an image's samples, and makes them ready: corrected for delays, and within the matrix.

use std::collections::HashMap;
use std::ops::Range;

use ndarray::ArcArrayD;
use num_complex::Complex32;

use super::order::{ImageIndex, indices};
use super::report::{Once, Reporter};
use crate::mri::field_of_view::continued;
use crate::mri::partition::CoilPartition;
use crate::mri::{GradientDelays, KSpace};
use crate::scan::Delays;
use crate::scan::delays::{blames_samples, in_readout_order};
use crate::scan::model::Model;
use crate::scan::reader::CalibrationScope;
use crate::scan::readouts::Readouts;
use crate::{Error, Hint, Note, Ranks, Result, Topic};

/// Gives this rank's coils. All ranks of the team ask for the same images in the same order.
pub(super) struct Loader<'a> {
    model: &'a Model,
    delays: Option<&'a Delays>,
    pub team: &'a Ranks,
    coils: Range<usize>,
    /// The images that will be asked for, in batches that one pass over the file reads together.
    batches: Vec<Vec<usize>>,
    batch_of_image: HashMap<usize, usize>,
    held_batch: Option<usize>,
    /// Calibrating and solving often ask for the same image in turn.
    last: Option<(usize, KSpace<f32>)>,
    estimated_delays: HashMap<usize, GradientDelays>,
    /// For the images of each contrast that do not determine their own.
    shared_delays: HashMap<usize, GradientDelays>,
    /// The shape that is solved for, where the object is wider than the scan's.
    wider: Option<Vec<usize>>,
}

impl<'a> Loader<'a> {
    pub fn new(model: &'a Model, delays: Option<&'a Delays>, team: &'a Ranks) -> Self {
        Self {
            model,
            delays,
            team,
            coils: team.share(model.scan.coils),
            batches: Vec::new(),
            batch_of_image: HashMap::new(),
            held_batch: None,
            last: None,
            estimated_delays: HashMap::new(),
            shared_delays: HashMap::new(),
            wider: None,
        }
    }

    /// From now on its images have this wider `shape`, with the same pixels.
    pub fn widen(&mut self, shape: Vec<usize>) {
        self.wider = Some(shape);
        self.last = None;
    }

    /// Drops the cached image. It shares its samples with its whole batch, which could otherwise not be freed.
    pub fn forget_image(&mut self) {
        self.last = None;
    }

    /// From now on it reads these `indices` so many at a time.
    pub fn read_in_batches(&mut self, indices: &[ImageIndex], size: usize) {
        let images = |batch: &[ImageIndex]| batch.iter().map(|index| index.image).collect();
        self.held_batch = None;
        self.batches = indices.chunks(size).map(images).collect();
        let numbered = indices.iter().enumerate();
        self.batch_of_image = numbered
            .map(|(at, index)| (index.image, at / size))
            .collect();
    }

    /// Reads the samples and any given maps of an image's batch, unless that was the last to be read.
    pub fn read_batch(&mut self, image: usize) -> Result<()> {
        let batch = self.batch_of_image.get(&image).copied();
        if batch != self.held_batch
            && let Some(new) = batch
        {
            let images = &self.batches[new];
            self.model.scan.read_ahead(images, &self.coils)?;
            if let Some(maps) = &self.model.maps {
                maps.read_ahead(images, &self.coils)?;
            }
        }
        self.held_batch = batch;
        Ok(())
    }

    /// `None` if it was not measured.
    pub fn image(
        &mut self,
        image: usize,
        reporter: &mut Reporter<'_>,
    ) -> Result<Option<KSpace<f32>>> {
        if let Some((_, kspace)) = self.last.as_ref().filter(|(last, _)| *last == image) {
            return Ok(Some(kspace.clone()));
        }
        self.last = None;
        self.read_batch(image)?;
        let scan = &self.model.scan;
        let Some(mut kspace) = self.model.image(image, &self.coils)? else {
            return Ok(None);
        };
        if let Some((delays, readouts)) = self.delays.zip(self.model.readouts) {
            kspace = in_readout_order(kspace, readouts, &scan.name)?;
            if *delays == Delays::Estimated && !self.estimated_delays.contains_key(&image) {
                let found = self.estimate_delays(image, &kspace, readouts, reporter);
                let found = found.map_err(|error| scan.blame(error).about(Hint::Delays))?;
                self.estimated_delays.insert(image, found);
            }
            self.apply_delays(image, &mut kspace)?;
        }
        let kspace = self.on_solved_grid(kspace)?;
        self.last = Some((image, kspace.clone()));
        Ok(Some(kspace))
    }

    /// The maps that were given for an image.
    pub fn given_maps(&mut self, image: usize) -> Result<Option<ArcArrayD<Complex32>>> {
        let Some(maps) = &self.model.maps else {
            return Ok(None);
        };
        self.read_batch(image)?;
        let maps = maps.of_image(image, &self.coils)?;
        Ok(Some(match &self.wider {
            Some(shape) => continued(&maps, shape).into(),
            None => maps,
        }))
    }

    /// The separate calibration scans of an image that has been [loaded](Self::image).
    pub fn calibration_scans(
        &self,
        image: usize,
        scope: CalibrationScope,
    ) -> Result<Vec<KSpace<f32>>> {
        let readout = self.model.readouts.map(|readouts| readouts.length);
        let scan = &self.model.scan;
        let mut scans = Vec::new();
        for mut kspace in scan.calibration_scans(image, &self.coils, scope)? {
            // The image's delays hold for a calibration scan with the same readouts.
            if kspace.trajectory().sample_shape().last() == readout.as_ref() {
                self.apply_delays(image, &mut kspace)?;
            }
            scans.push(self.on_solved_grid(kspace)?);
        }
        Ok(scans)
    }

    /// Those of an image that has been loaded.
    pub fn delays_of(&self, image: usize) -> Option<&GradientDelays> {
        match self.delays? {
            Delays::Known(delays) => Some(delays),
            Delays::Estimated => self.estimated_delays.get(&image),
        }
    }

    fn apply_delays(&self, image: usize, kspace: &mut KSpace<f32>) -> Result<()> {
        if let Some((delays, readouts)) = self.delays_of(image).zip(self.model.readouts) {
            let moved = delays.apply(kspace.trajectory(), readouts.length);
            let blame = |error| self.model.scan.blame(error).about(Hint::Delays);
            kspace.sampling.trajectory = moved.map_err(blame)?;
        }
        Ok(())
    }

    fn on_solved_grid(&self, mut kspace: KSpace<f32>) -> Result<KSpace<f32>> {
        let blame = |error| self.model.scan.blame(error);
        if let Some(kept) = kspace.sampling.within_matrix().map_err(blame)? {
            kspace = kspace.select(&kept).map_err(blame)?;
        }
        if let Some(shape) = &self.wider {
            kspace.sampling = kspace.sampling.widened(shape)?;
        }
        Ok(kspace)
    }

    fn estimate_delays(
        &mut self,
        image: usize,
        kspace: &KSpace<f32>,
        readouts: Readouts,
        reporter: &mut Reporter<'_>,
    ) -> Result<GradientDelays> {
        let scan = &self.model.scan;
        match scan.estimate_delays(kspace, readouts, self.team) {
            Err(error) if blames_samples(&error) && scan.image_count() > 1 => {}
            result => return result,
        }
        let has_signal = kspace.samples.iter().any(|&value| value != Complex32::ZERO);
        let has_signal = CoilPartition::even(self.team, scan.coils).any(has_signal)?;
        let delays = match self.delays_of_others(image, readouts) {
            // Any delays leave an image of zeros as it is.
            Err(Error::Refused(_)) if !has_signal => GradientDelays::new([0.0; 2], 0.0)?,
            result => result?,
        };
        if has_signal {
            let text = format!(
                "{}: images too faint to show their delays take those that the others share: {delays}",
                scan.name
            );
            reporter.once(
                Once::SharedDelays,
                self.team,
                vec![Note::warning(Topic::Delays, text)],
            )?;
        }
        Ok(delays)
    }

    /// Those of the images with its contrast, since echoes and sets may be read out with other gradients.
    fn delays_of_others(&mut self, image: usize, readouts: Readouts) -> Result<GradientDelays> {
        let scan = &self.model.scan;
        let all = indices(&scan.stack);
        let own = all.iter().find(|index| index.image == image);
        let contrast = own.expect("the stack has the image").contrast;
        if !self.shared_delays.contains_key(&contrast) {
            let alike = all.iter().filter(|index| index.contrast == contrast);
            let alike: Vec<_> = alike.map(|index| index.image).collect();
            // Reading other images displaces the batch.
            self.held_batch = None;
            let delays = scan.shared_delays(&alike, readouts, self.team)?;
            self.shared_delays.insert(contrast, delays);
        }
        Ok(self.shared_delays[&contrast].clone())
    }
}
