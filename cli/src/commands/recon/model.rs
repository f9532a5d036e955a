//! What the flags add to a scan, all checked against it.

use anyhow::{Context, Result};
use larmor::mri::{Frames, OffResonance};
use larmor::ndarray::Array1;

use super::basis::Basis;
use super::binning::Binning;
use super::field::Field;
use crate::axes::BatchAxis;
use crate::scan::{GivenMaps, Measurement, Scan};

pub struct Model {
    pub maps: Option<GivenMaps>,
    pub field: Option<Field>,
    pub binning: Option<Binning>,
    pub basis: Option<Basis>,
}

impl Model {
    fn frame_axis(&self, scan: &Scan) -> Option<BatchAxis> {
        let binned = (self.binning.as_ref()).map(|binning| BatchAxis::frames(binning.count));
        binned.or(scan.frames)
    }

    /// The frames or components that each image of the stack becomes.
    pub fn series(&self, scan: &Scan) -> Result<Option<BatchAxis>> {
        let (Some(frames), Some(basis)) = (self.frame_axis(scan), &self.basis) else {
            return Ok(self.frame_axis(scan));
        };
        basis.check_frames(frames.length)?;
        Ok(Some(BatchAxis {
            length: basis.values.ncols(),
            bart: BatchAxis::COMPONENTS,
        }))
    }

    /// Gives each sample its frame and its time, before any are reordered or left out.
    pub fn label(&self, measurement: &mut Measurement, scan: &Scan) -> Result<()> {
        if let Some(binning) = &self.binning {
            measurement.frames = Some(binning.frames(&measurement.sampling, &scan.source)?);
        }
        if let Some(Field { times, .. }) = &self.field {
            measurement.times = Some(times.of_samples(measurement.samples.ncols(), &scan.source)?);
        }
        Ok(())
    }

    pub fn frames(&self, measurement: &Measurement, scan: &Scan) -> Result<Option<Frames>> {
        let frames = |(labels, axis): (&Array1<usize>, BatchAxis)| {
            let frames = Frames::new(&labels.to_vec()).ok();
            (frames.filter(|frames| frames.count() == axis.length)).with_context(|| {
                format!(
                    "{}: a frame has no samples within the image's k-space",
                    scan.source
                )
            })
        };
        (measurement.frames.as_ref().zip(self.frame_axis(scan)))
            .map(frames)
            .transpose()
    }

    pub fn off_resonance(
        &self,
        measurement: &Measurement,
        image: usize,
    ) -> Result<Option<OffResonance>> {
        (self.field.as_ref().zip(measurement.times.as_ref()))
            .map(|(field, times)| field.of_image(image, times))
            .transpose()
    }
}
