//! What the settings add to a scan, all checked against it: frames, times, a field map and coil maps.

mod basis;
mod binning;
mod field;
mod given_maps;
mod placed;
mod series;
mod times;

use std::ops::Range;

use basis::Basis;
use binning::Binning;
use field::Field;
pub(super) use given_maps::GivenMaps;
use ndarray::ArrayView2;
use num_complex::Complex32;
pub(super) use series::FrameUse;

use super::axis::bart;
use super::readouts::Readouts;
use super::{AxisKind, Delays, Scan, Settings, StackAxis};
use crate::message::{message, refusal};
use crate::mri::{KSpace, Method, OffResonance};
use crate::{Hint, Note, Result, Topic};

pub(super) struct Model {
    /// With the axis of its stack that holds frames, if the settings ask for one, joined into series.
    pub scan: Scan,
    pub maps: Option<GivenMaps>,
    /// They are known where there are delays to correct.
    pub readouts: Option<Readouts>,
    field: Option<Field>,
    binning: Option<Binning>,
    basis: Option<Basis>,
}

/// What the parts of a [`Model`] are read with.
struct Context<'a> {
    scan: &'a Scan,
    settings: &'a Settings,
    notes: &'a mut Vec<Note>,
    readouts: Option<Readouts>,
}

impl Context<'_> {
    /// They are found on first use: only some settings need them, and not every trajectory has them.
    fn readouts(&mut self) -> Result<Readouts> {
        if let Some(readouts) = self.readouts {
            return Ok(readouts);
        }
        let readouts = self.scan.readouts()?;
        let count = readouts.count(self.scan.sampling.len());
        let text = format!("{count} of {} samples", readouts.length);
        self.notes.push(Note::new(Topic::Readouts, text));
        Ok(*self.readouts.insert(readouts))
    }
}

fn frame_use(settings: &Settings, basis: Option<&Basis>) -> FrameUse {
    if settings.spokes_per_frame.is_some() || settings.bin_by.is_some() {
        return FrameUse::Binning;
    }
    match (basis, settings.method) {
        (Some(basis), _) => FrameUse::Basis {
            frames: basis.values.nrows(),
        },
        (None, Some(method)) if method.needs_frames() => FrameUse::Method,
        _ => FrameUse::None,
    }
}

impl Model {
    pub fn new(scan: &Scan, settings: &Settings, notes: &mut Vec<Note>) -> Result<Self> {
        settings.check(scan.frames.is_some())?;
        if scan.has_estimated_delay && matches!(settings.delays, Some(Delays::Known(_))) {
            return Err(scan.blame(refusal!(
                "its gradients' delay has been corrected already; for ",
                Hint::Delays,
                " to apply, pass ",
                Hint::GradientDelay.with_count(0)
            )));
        }
        let basis = settings.basis.as_ref().map(Basis::read).transpose();
        let basis = basis.map_err(|error| error.about(Hint::Basis))?;
        let frame_use = frame_use(settings, basis.as_ref());
        let scan = scan.clone().with_frames_for(frame_use, notes)?;
        let maps = settings
            .maps
            .as_ref()
            .map(|source| GivenMaps::new(source, &scan))
            .transpose()?;
        let within_matrix = scan.sampling.within_matrix();
        if let Some(kept) = within_matrix.map_err(|error| scan.blame(error))? {
            // A delay moves the ends of the readouts past the edge. Under 5% of the samples are nothing to warn of.
            let is_from_delay =
                scan.has_estimated_delay && 20 * kept.len() >= 19 * scan.sampling.len();
            if !is_from_delay {
                notes.push(scan.sampling.left_out(&kept));
            }
        }
        let mut context = Context {
            scan: &scan,
            settings,
            notes,
            readouts: None,
        };
        if settings.delays.is_some() {
            context.readouts()?;
        }
        let model = Self {
            field: Field::read(&mut context)?,
            binning: Binning::read(&mut context)?,
            readouts: context.readouts,
            scan,
            maps,
            basis,
        };
        match (model.frame_axis(), &model.basis) {
            (Some(frames), Some(basis)) => basis.check_frames(frames.length)?,
            (None, basis) if frame_use != FrameUse::None => {
                let subject = match basis {
                    Some(_) => message!(Hint::Basis),
                    None => message!("this ", Hint::Method),
                };
                return Err(model.scan.blame(refusal!(
                    subject,
                    " needs frames, but the scan has none; pass ",
                    Hint::FrameAxis,
                    ", ",
                    Hint::SpokesPerFrame,
                    " or ",
                    Hint::BinBy
                )));
            }
            _ => {}
        }
        Ok(model)
    }

    fn frame_axis(&self) -> Option<StackAxis> {
        match &self.binning {
            Some(binning) => Some(StackAxis::new(AxisKind::Frame, binning.count)),
            None => self.scan.frames,
        }
    }

    /// The frames or components that each image of the stack becomes.
    pub fn series_axis(&self) -> Option<StackAxis> {
        match &self.basis {
            Some(basis) => Some(StackAxis::new(AxisKind::Component, basis.values.ncols())),
            None => self.frame_axis(),
        }
    }

    /// Echoes differ only in contrast, which suits low rank better than the default for frames.
    pub fn own_default_method(&self) -> Option<Method> {
        let axis = self.series_axis();
        let has_echoes = axis.is_some_and(|axis| axis.cfl_dimension == bart::ECHOES);
        has_echoes.then_some(Method::LocallyLowRank)
    }

    /// `[frames, components]`.
    pub fn basis(&self) -> Option<ArrayView2<'_, Complex32>> {
        self.basis.as_ref().map(|basis| basis.values.view())
    }

    /// [`Scan::image`], with each sample's frame and time.
    pub fn image(&self, image: usize, coils: &Range<usize>) -> Result<Option<KSpace<f32>>> {
        let scan = &self.scan;
        // Frames and times go by the stored order, so they are set before any sample is left out.
        let Some(mut stored) = scan.reader.stored(image, coils)? else {
            return Ok(None);
        };
        let sampling = &mut stored.sampling;
        if let Some(binning) = &self.binning {
            sampling.frames = Some(binning.frames(&sampling.trajectory, &scan.name)?);
        }
        if let Some(field) = &self.field {
            sampling.times = Some(field.times.of_samples(sampling.len(), &scan.name)?.into());
        }
        scan.without_unmeasured(image, stored)
    }

    /// For the samples that `kspace` still has of an [image](Self::image).
    pub fn off_resonance(
        &self,
        image: usize,
        kspace: &KSpace<f32>,
    ) -> Result<Option<OffResonance>> {
        match (&self.field, &kspace.sampling.times) {
            (Some(field), Some(times)) => {
                Ok(Some(field.of_image(image, times)?.widened(kspace.shape())))
            }
            _ => Ok(None),
        }
    }
}
