//! A scan's samples and trajectories as whole arrays, and arrays that are no scan.

use std::ops::Range;

use ndarray::{Array3, Axis, s};
use num_complex::Complex32;

use super::arrays::main_variable;
use super::hints::first_given;
use super::layout::{Extent, Layout};
use super::{AxisKind, Hints, Scan, ScanArray, Source, StackAxis};
use crate::cpu::zeroed_vec;
use crate::io::{Geometry, Variable};
use crate::message::refusal;
use crate::mri::KSpace;
use crate::{Hint, Note, Result, Topic};

fn zeros<E: bytemuck::Zeroable>(shape: [usize; 3]) -> Result<Array3<E>> {
    let values = zeroed_vec(shape.into_iter().fold(1, usize::saturating_mul))?;
    Ok(Array3::from_shape_vec(shape, values).expect("there is a value for each element"))
}

impl Scan {
    /// The stored samples of an image, which must be as many as the first image has.
    fn stored_like_first(&self, image: usize, coils: &Range<usize>) -> Result<KSpace<f32>> {
        match self.reader.stored(image, coils)? {
            Some(kspace) if kspace.sampling.len() == self.sampling.len() => Ok(kspace),
            _ => Err(self.blame(refusal!(
                "its images have different numbers of samples, and make no array"
            ))),
        }
    }

    /// The samples of all images as `[stack..., coils, readouts, readout]`. They are not whitened, but echo-planar lines have their phase corrected.
    /// Its [noise](Self::noise_samples) and [calibration lines](Self::calibration_grids) are arrays of their own.
    ///
    /// # Errors
    /// [`Error::Refused`](crate::Error::Refused) if the images have different numbers of samples; those
    /// of [`Scan::kspace`].
    pub fn samples(&self) -> Result<ScanArray<Complex32>> {
        let coils = 0..self.coils;
        let images: Vec<_> = (0..self.image_count()).collect();
        self.read_ahead(&images, &coils)?;
        let values = if images.len() == 1 {
            self.stored_like_first(0, &coils)?.samples.into_dyn()
        } else {
            let mut all = zeros([images.len(), self.coils, self.sampling.len()])?;
            for (image, mut rows) in all.outer_iter_mut().enumerate() {
                rows.assign(&self.stored_like_first(image, &coils)?.samples);
            }
            all.into_dyn().into()
        };

        let mut notes = self.notes.clone();
        if self.sampling.weights.is_some() {
            let text = format!("{}: the samples come without their weights", self.name);
            notes.push(Note::warning(Topic::Weights, text));
        }
        let mut axes = self.stack.clone();
        axes.push(StackAxis::new(AxisKind::Coil, self.coils));
        let layout = Layout::Samples(self.extent.as_records());
        Ok(ScanArray::new(values, axes, layout).with_notes(notes))
    }

    /// Its [noise scan](Self::noise), to be written as samples are.
    pub fn noise_samples(&self) -> Option<ScanArray<Complex32>> {
        let noise = self.noise.clone()?;
        let layout = Layout::Samples(Extent::of_records(&[noise.ncols()]));
        let axes = vec![StackAxis::new(AxisKind::Coil, self.coils)];
        Some(ScanArray::new(noise.into_dyn(), axes, layout))
    }

    /// Where its [samples](Self::samples) lie, in cycles per field of view:
    /// `[readouts, readout, coordinates]`, after the stack's axes if its images differ in that.
    ///
    /// # Errors
    /// As for [`Scan::samples`].
    pub fn trajectories(&self) -> Result<ScanArray<f64>> {
        let first = &self.sampling.trajectory;
        let of_image = |image| -> Result<_> {
            Ok(self.stored_like_first(image, &(0..0))?.sampling.trajectory)
        };
        let mut axes = Vec::new();
        for image in 0..self.image_count() {
            if of_image(image)?.points() != first.points() {
                axes = self.stack.clone();
                break;
            }
        }
        let mut shape = StackAxis::lengths(&axes);
        let mut points = zeros([shape.iter().product(), first.len(), 3])?;
        for (image, mut rows) in points.axis_iter_mut(Axis(0)).enumerate() {
            rows.slice_mut(s![.., ..first.ndim()])
                .assign(&of_image(image)?.points());
        }
        let readout = self.extent.readout();
        shape.extend([first.len() / readout, readout, 3]);
        let points = points
            .into_shape_with_order(shape)
            .expect("the readouts fill it");
        Ok(ScanArray::new(
            points,
            axes,
            Layout::Points { ndim: first.ndim() },
        ))
    }
}

/// An array that is to keep its indices, since nothing says that it is a scan.
///
/// ```
/// use larmor::scan::{Hints, PlainArray};
///
/// let plain = PlainArray::open("tests/fixtures/files/v7.mat:cube", &Hints::default())?;
/// assert_eq!(plain.unwrap().variable.shape(), [2, 3, 4]);
/// assert!(PlainArray::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?.is_none());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlainArray {
    /// Its numbers.
    pub variable: Variable,
    /// The voxels of its first three axes, from the hint `field_of_view` or else from its file.
    pub geometry: Option<Geometry>,
}

impl PlainArray {
    /// `None` if it is a [`Scan`]: a raw file, or samples whose trajectory or k-space axes are given.
    ///
    /// # Errors
    /// [`Error::Refused`](crate::Error::Refused) for a hint that only a scan has a use for; those of
    /// [`Scan::open`].
    pub fn open(data: impl Into<Source>, hints: &Hints) -> Result<Option<Self>> {
        let hints = hints.checked()?;
        let input = data.into().open("array")?;
        if input.is_raw() || hints.trajectory.is_some() || hints.kspace_axes.is_some() {
            return Ok(None);
        }
        let variable = main_variable(&input)?.clone();
        let about_images = first_given([
            (Hint::Shape, hints.shape.is_some()),
            (Hint::Noise, hints.noise.is_some()),
            (Hint::Encoding, hints.encoding.is_some()),
        ]);
        let named_axis = hints.named_axes().first().map(|&(hint, _)| hint);
        if let Some(hint) = about_images.or(hints.about_a_trajectory()).or(named_axis) {
            return Err(refusal!(
                "{variable}: ",
                hint,
                " is for a scan; pass ",
                Hint::Trajectory
            ));
        }
        let mut space: Vec<_> = variable.shape().iter().copied().take(3).collect();
        while space.last() == Some(&1) {
            space.pop();
        }
        let geometry = hints.geometry_for(&space)?.or(input.geometry());
        Ok(Some(Self { variable, geometry }))
    }
}
