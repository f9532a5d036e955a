//! What a file's arrays or records mean, and the reconstruction of all its images. This module needs
//! the feature `io`.
//!
//! ```
//! use larmor::Device;
//! use larmor::scan::{Hints, Scan, Settings};
//!
//! # let folder = tempfile::tempdir()?;
//! # let output = folder.path().join("t2.nii.gz");
//! let scan = Scan::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?;
//! let images = scan.reconstruct(&Settings::default(), &Device::cpu())?;
//! images.write(output)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Where a file leaves a doubt, the call is [refused](crate::Error::Refused) with the name of the
//! [hint](Hints) that settles it. What was found or chosen comes back as [notes](crate::Note).

mod arrays;
mod axis;
mod bare;
mod columns;
mod delays;
mod export;
mod finite;
mod grids;
mod hints;
mod inspect;
mod joined;
mod layout;
mod matrix;
mod measured;
mod model;
mod noise;
mod points;
mod raw_scan;
mod reader;
mod readouts;
mod reconstruct;
mod records;
mod sampling;
mod sequence;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod transform;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use axis::{AxisKind, StackAxis};
pub use bare::BareTrajectory;
pub use export::PlainArray;
pub use hints::{Hints, ThirdColumn};
pub use inspect::{Fact, Finding, inspect};
use layout::{Extent, Layout};
pub use layout::{Images, ScanArray};
use ndarray::{ArcArray1, ArcArray2, ArrayD, ArrayView2};
use num_complex::Complex32;
pub use raw_scan::RawScan;
use reader::{CalibrationScope, ImageReader};
pub use reconstruct::{Event, Job};
use sequence::SequenceFile;
pub use settings::{Delays, FieldUnit, Settings};
pub use source::Source;
pub use transform::{Direction, Transform};

use crate::io::{Geometry, Input, Protocol};
use crate::message::{joined, refusal};
use crate::mri::KSpace;
use crate::mri::kspace::Sampling;
use crate::{Error, Hint, Note, Result, Topic};

/// A stack of images to reconstruct, from a raw file or from arrays. Its samples stay in the file until
/// they are needed.
///
/// ```
/// use larmor::scan::{Hints, Scan};
///
/// let scan = Scan::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?;
/// assert_eq!((scan.image_count(), scan.coil_count(), scan.shape()), (2, 2, &[4, 4][..]));
/// let first = scan.kspace(0)?.unwrap();
/// assert_eq!(first.samples().dim(), (2, first.trajectory().len()));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone)]
pub struct Scan {
    /// The file, for messages.
    name: String,
    reader: Arc<dyn ImageReader>,
    /// Of all the stored samples of the first image that has any.
    sampling: Sampling<f32>,
    /// The axes that those samples were stored with.
    extent: Extent,
    /// The central part of an image that is kept.
    cropped: Vec<usize>,
    /// Slowest first.
    stack: Vec<StackAxis>,
    /// The axes along which a file of trajectories varies.
    trajectory_axes: Vec<StackAxis>,
    /// Where each image of the stack is a series of frames.
    frames: Option<StackAxis>,
    /// How many copies of an image's samples reading it makes.
    copies_in_reading: usize,
    /// Whether opening it showed all samples to be finite.
    is_known_finite: bool,
    coils: usize,
    noise: Option<ArcArray2<Complex32>>,
    geometry: Option<Geometry>,
    /// Whether it has that vendor's sign of k-space, which reverses the geometry's axes.
    is_siemens: bool,
    /// In seconds, if the file gives one for all images.
    dwell_time: Option<f64>,
    /// The seconds of off-resonance at each sample of the first image, if its sequence gives them.
    times: Option<ArcArray1<f64>>,
    /// Whether its trajectory has been corrected for a delay that its samples show.
    has_estimated_delay: bool,
    protocol: Arc<Protocol>,
    /// The hint of that name.
    readout_length: Option<usize>,
    notes: Vec<Note>,
}

impl Scan {
    /// Opens a Siemens or ISMRMRD file, or an array of samples. An array needs the hint `trajectory`, unless it is
    /// Cartesian k-space. Samples of a grid that are zero in every coil count as not measured.
    ///
    /// # Errors
    /// [`Error::Refused`] if the scan is ambiguous, or its parts do not fit; [`Error::InvalidArgument`]
    /// for a hint out of range; [`Error::File`].
    pub fn open(data: impl Into<Source>, hints: &Hints) -> Result<Self> {
        let hints = &hints.checked()?;
        let input = data.into().open("samples")?;
        let mut scan = if input.is_raw() {
            records::open(&input, hints)?
        } else {
            Self::of_arrays(&input, hints)?
        };
        scan.readout_length = hints.readout_length;
        let mut text = format!("{} a coil", joined(&scan.extent.lengths));
        if scan.image_count() > 1 {
            text += &format!(
                ", for each of {} images",
                joined(StackAxis::lengths(&scan.stack))
            );
        }
        scan.notes.push(Note::new(Topic::Samples, text));
        Ok(scan)
    }

    fn of_arrays(input: &Input, hints: &Hints) -> Result<Self> {
        let name = input.paths()[0].display();
        if hints.encoding.is_some() {
            return Err(refusal!("{name}: ", Hint::Encoding, " is for a raw file"));
        }
        if let Some(file) = SequenceFile::of_hints(hints)? {
            let raw =
                sequence::records_of_array(arrays::main_variable(input)?, hints.coil_axis, &file)?;
            let hints = Hints {
                coil_axis: None,
                ..hints.clone()
            };
            return records::open_sequenced(file.apply(raw, &hints)?, None);
        }
        if input.format() == crate::io::Format::Pulseq {
            return Err(refusal!(
                "{name}: it is a sequence, and has no samples; pass it beside those, as ",
                Hint::Trajectory
            ));
        }
        if hints.gradient_delay.is_some() {
            return Err(refusal!(
                "{name}: ",
                Hint::GradientDelay,
                " is for a raw file or a Pulseq sequence; for spokes, pass ",
                Hint::Delays
            ));
        }
        let mut scan = arrays::open(input, hints)?;
        if let Some(source) = &hints.noise {
            let receiver = noise::Receiver::of_coils(scan.coils);
            scan.noise = Some(noise::given(source, &receiver, &mut scan.notes)?);
        }
        Ok(scan)
    }

    /// One image of one coil, with nothing else known about it.
    fn new(
        name: String,
        reader: impl ImageReader + 'static,
        sampling: Sampling<f32>,
        extent: Extent,
    ) -> Self {
        Self {
            name,
            reader: Arc::new(reader),
            cropped: sampling.shape.clone(),
            sampling,
            extent,
            stack: Vec::new(),
            trajectory_axes: Vec::new(),
            frames: None,
            copies_in_reading: 0,
            is_known_finite: false,
            coils: 1,
            noise: None,
            geometry: None,
            is_siemens: false,
            dwell_time: None,
            times: None,
            has_estimated_delay: false,
            protocol: Arc::default(),
            readout_length: None,
            notes: Vec::new(),
        }
    }

    /// What was found in the file or chosen for it.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The axes along which its images are stacked, slowest first. Images are numbered in that order.
    /// Frames that a hint names are within each image, and not among these.
    pub fn axes(&self) -> &[StackAxis] {
        &self.stack
    }

    /// The product of the lengths of its [axes](Self::axes).
    pub fn image_count(&self) -> usize {
        self.stack.iter().map(|axis| axis.length).product()
    }

    /// Of one image in the result.
    pub fn shape(&self) -> &[usize] {
        &self.cropped
    }

    /// Of the image that is solved for, whose field of view the trajectory's units refer to. Where the
    /// samples are oversampled it is larger than [`Self::shape`], which is its central part.
    pub fn encoded_shape(&self) -> &[usize] {
        &self.sampling.shape
    }

    /// The number of coils.
    pub fn coil_count(&self) -> usize {
        self.coils
    }

    /// The size of its voxels if the field of view is known, and their place if the records give it.
    pub fn geometry(&self) -> Option<Geometry> {
        self.geometry
    }

    /// `[coils, samples]`: its noise scan, if it has one that can whiten the coils. It is scaled to the level
    /// of the noise in the images' samples.
    pub fn noise(&self) -> Option<ArrayView2<'_, Complex32>> {
        self.noise.as_ref().map(|noise| noise.view())
    }

    /// The measured samples of one image, with their trajectory in cycles per field of view, or `None`
    /// if there are none.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if there is no such image; [`Error::File`] or [`Error::Refused`] if its
    /// data are damaged; [`Error::OutOfMemory`].
    pub fn kspace(&self, image: usize) -> Result<Option<KSpace<f32>>> {
        if image >= self.image_count() {
            let expected = format!("below {}", self.image_count());
            return Err(Error::invalid("image", image, expected));
        }
        self.image(image, &(0..self.coils))
    }

    /// An `array` like [that of its reconstruction](ScanArray::array), with this scan's axes, geometry and protocol, as
    /// after a step of one's own. One more axis before the image's holds frames.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`].
    pub fn images(&self, array: ArrayD<Complex32>) -> Result<Images> {
        let mut axes = self.stack.clone();
        if array.ndim() == axes.len() + self.cropped.len() + 1 {
            axes.push(StackAxis::new(
                AxisKind::Frame,
                array.shape()[axes.len()].max(1),
            ));
        }
        let expected = [StackAxis::lengths(&axes), self.cropped.clone()].concat();
        if array.shape() != expected {
            return Err(Error::shape("images", array.shape(), &expected));
        }
        Ok(Images::new(array, axes, Layout::Image)
            .with_geometry(self.geometry)
            .with_protocol(&self.protocol))
    }

    /// Reads images that will be asked for in this order, where one pass over the file serves them all.
    pub(crate) fn read_ahead(&self, images: &[usize], coils: &Range<usize>) -> Result<()> {
        self.reader.read_ahead(images, coils)
    }

    /// [`Self::kspace`] for some coils, which may be none. Its sampling does not depend on them.
    pub(crate) fn image(&self, image: usize, coils: &Range<usize>) -> Result<Option<KSpace<f32>>> {
        match self.reader.stored(image, coils)? {
            Some(stored) => self.without_unmeasured(image, stored),
            None => Ok(None),
        }
    }

    /// The records of an image's slice that serve only calibration, apart for each set of counters, in
    /// the image's cycles per field of view. They may reach beyond its matrix.
    pub(crate) fn calibration_scans(
        &self,
        image: usize,
        coils: &Range<usize>,
        scope: CalibrationScope,
    ) -> Result<Vec<KSpace<f32>>> {
        self.reader.calibration_scans(image, coils, scope)
    }

    fn without_unmeasured(&self, image: usize, stored: KSpace<f32>) -> Result<Option<KSpace<f32>>> {
        match self.reader.measured(image)? {
            None => Ok(Some(stored)),
            Some(indices) if indices.is_empty() => Ok(None),
            Some(indices) => Ok(Some(
                stored.select(&indices).map_err(|error| self.blame(error))?,
            )),
        }
    }

    /// Names the file in an error that is about its content.
    fn blame(&self, error: Error) -> Error {
        error.about(self.name.as_str())
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Scan")
            .field("name", &self.name)
            .field("axes", &self.stack)
            .field("shape", &self.cropped)
            .field("coils", &self.coils)
            .finish_non_exhaustive()
    }
}
