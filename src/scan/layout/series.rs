//! Writes images with their counters and their protocol.

use std::path::Path;

use super::output::{Layout, ScanArray};
use crate::io::{Counters, DicomOutput, Draft, Output, Series};
use crate::message::refusal;
use crate::scalar::widened;
use crate::scan::{AxisKind, StackAxis};
use crate::{Element, Result};

/// The counters of an `image`. Axes that share a counter count through it together.
fn counters(axes: &[StackAxis], mut image: usize) -> Result<Counters> {
    let (mut counts, mut strides) = ([0; 5], [1; 5]);
    for axis in axes.iter().rev() {
        let counter = match axis.kind {
            AxisKind::Slice => 0,
            AxisKind::Phase => 1,
            AxisKind::Repetition | AxisKind::Frame | AxisKind::Unknown => 2,
            AxisKind::Set | AxisKind::Component | AxisKind::Coil | AxisKind::MapSet => 3,
            AxisKind::Echo => 4,
        };
        counts[counter] += image % axis.length * strides[counter];
        strides[counter] *= axis.length;
        image /= axis.length;
    }
    if counts.iter().any(|&count| count > u16::MAX.into()) {
        return Err(refusal!(
            "DICOM and ISMRMRD get at most 65536 images along one axis"
        ));
    }
    let [slice, phase, repetition, set, contrast] = counts.map(|count| count as u16);
    Ok(Counters {
        slice,
        phase,
        repetition,
        set,
        contrast,
    })
}

impl<E: Element> ScanArray<E> {
    pub(super) fn series(&self) -> Result<Series<'_, E>> {
        if !matches!(self.layout, Layout::Image) {
            return Err(refusal!(
                "DICOM and ISMRMRD's images cannot hold samples or a trajectory; write .h5 or .npy"
            ));
        }
        let (stack, image) = self.values.shape().split_at(self.axes.len());
        let count = stack.iter().product();
        let [x, y, z] = [0, 1, 2].map(|axis| *image.get(axis).unwrap_or(&1));
        let images = self.values.view().into_shape_with_order((count, x, y, z));
        Ok(Series {
            images: images.expect("it is in row-major order"),
            counters: (0..count)
                .map(|image| counters(&self.axes, image))
                .collect::<Result<_>>()?,
            geometry: self.geometry,
            protocol: &self.protocol,
        })
    }

    /// Its magnitudes as a DICOM series, in a temporary folder.
    ///
    /// # Errors
    /// [`Error::Refused`](crate::Error::Refused) unless it is images, or if it is real and has signs; [`Error::File`](crate::Error::File).
    pub fn draft_dicom(&self, output: &DicomOutput) -> Result<Draft> {
        if self.is_real() && self.values.iter().any(|&value| widened(value).re < 0.0) {
            return Err(refusal!(
                "a DICOM series holds magnitudes, and would lose these values' signs; write NIfTI"
            ));
        }
        output.draft(&self.series()?)
    }

    /// The same in a new or empty `folder`, without the patient's details. The files appear once all are written.
    ///
    /// # Errors
    /// Those of [`DicomOutput::new`], [`Self::draft_dicom`] and [`Draft::commit`].
    pub fn write_dicom(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.draft_dicom(&DicomOutput::new(folder)?)?.commit()
    }

    /// The JSON that BIDS keeps beside a `nifti` file, with the echo and repetition times.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if that output is not NIfTI, or writing fails.
    pub fn draft_sidecar(&self, nifti: &Output) -> Result<Draft> {
        nifti.draft_sidecar(&self.protocol)
    }
}
