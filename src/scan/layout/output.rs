//! Puts a result in the axes that each format's users expect.

use std::path::Path;
use std::sync::Arc;

use ndarray::{ArcArrayD, ArrayD, ArrayViewD, Axis};
use num_complex::Complex32;

use super::Extent;
use crate::io::{Draft, Format, Geometry, Output, Protocol};
use crate::scalar::{narrowed, widened};
use crate::scan::StackAxis;
use crate::scan::axis::bart;
use crate::{Element, Note, Result};

const SPACE_AXES: usize = 3;

/// What follows the stack's axes in a [`ScanArray`].
#[derive(Clone, Debug)]
pub(in crate::scan) enum Layout {
    Image,
    /// A value for each sample, in the flat order.
    Samples(Extent),
    /// `[readouts, readout, 3]`, of which this many coordinates are in use.
    Points {
        ndim: usize,
    },
}

/// Images, samples, weights or trajectories, with what their axes mean.
///
/// | Format | Images | Samples |
/// |---|---|---|
/// | .npy, HDF5 | `[stack..., x, y, z]` | `[stack..., coils, the trajectory's axes...]` |
/// | cfl | `[x, y, z, BART's dimensions...]` | `[1, readout, spokes, coils, BART's dimensions...]` |
/// | NIfTI, MATLAB, PNG | `[x, y, z or slices, the rest...]` | |
///
/// ```
/// use larmor::io::Format;
/// use larmor::scan::{Hints, Scan};
///
/// let samples = Scan::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?.samples()?;
/// // Two slices of two coils, with two spokes of eight samples.
/// assert_eq!(samples.array().shape(), [2, 2, 2, 8]);
/// assert_eq!(samples.in_format(Format::Cfl).shape()[..4], [1, 8, 2, 2]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ScanArray<E> {
    /// In row-major order.
    pub(super) values: ArcArrayD<E>,
    pub(super) axes: Vec<StackAxis>,
    pub(super) layout: Layout,
    pub(super) geometry: Option<Geometry>,
    pub(super) protocol: Arc<Protocol>,
    notes: Vec<Note>,
}

/// The images of a [`Scan`](crate::scan::Scan), or its coil maps.
///
/// ```
/// use larmor::scan::{Hints, Images, Scan, Settings};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("image.nii.gz");
/// let scan = Scan::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?;
/// let images: Images = scan.reconstruct(&Settings::default(), &larmor::Device::cpu())?;
/// images.write(&path)?;
/// assert_eq!(larmor::io::read::<f32>(&path)?.shape(), [4, 4, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub type Images = ScanArray<Complex32>;

impl<E: Element> ScanArray<E> {
    pub(in crate::scan) fn new(
        values: impl Into<ArcArrayD<E>>,
        axes: Vec<StackAxis>,
        layout: Layout,
    ) -> Self {
        let mut values = values.into();
        if !values.is_standard_layout() {
            values = values.as_standard_layout().into_owned().into();
        }
        Self {
            values,
            axes,
            layout,
            geometry: None,
            protocol: Arc::default(),
            notes: Vec::new(),
        }
    }

    pub(in crate::scan) fn with_geometry(self, geometry: Option<Geometry>) -> Self {
        Self { geometry, ..self }
    }

    pub(in crate::scan) fn with_protocol(self, protocol: &Arc<Protocol>) -> Self {
        Self {
            protocol: Arc::clone(protocol),
            ..self
        }
    }

    pub(in crate::scan) fn with_notes(self, notes: Vec<Note>) -> Self {
        Self { notes, ..self }
    }

    /// What a .npy file gets.
    pub fn array(&self) -> ArrayViewD<'_, E> {
        self.in_format(Format::Npy)
    }

    /// The same in row-major order, without a copy where it is stored so.
    pub fn into_array(self) -> ArrayD<E> {
        let array = self.array();
        if !array.is_standard_layout() || array.len() != self.values.len() {
            return array.as_standard_layout().into_owned();
        }
        let shape = array.raw_dim();
        let values = self.values.into_owned().into_shape_with_order(shape);
        values.expect("they are in row-major order")
    }

    /// The leading axes of the [array](Self::array). Those of one image, or of its samples, follow.
    pub fn axes(&self) -> &[StackAxis] {
        &self.axes
    }

    /// Where the voxels of images are, if that is known.
    pub fn geometry(&self) -> Option<Geometry> {
        self.geometry
    }

    /// What was found or chosen on the way from the file to this result.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The array with the axes that a file of this format gets.
    pub fn in_format(&self, format: Format) -> ArrayViewD<'_, E> {
        let format = if format == Format::Hdf5 {
            Format::Npy
        } else {
            format
        };
        let mut array = self.values.view();
        let mut has_coordinate_dimension = false;
        match &self.layout {
            Layout::Image => {}
            Layout::Samples(extent) => {
                array = extent.unflatten(array, &StackAxis::lengths(&self.axes), format);
                has_coordinate_dimension = format == Format::Cfl;
            }
            &Layout::Points { ndim } => {
                let last = array.ndim() - 1;
                if format == Format::Npy {
                    array.slice_axis_inplace(Axis(last), (..ndim).into());
                } else {
                    array.swap_axes(last - 2, last);
                }
            }
        }
        if format == Format::Npy {
            return array;
        }
        let mut order = Vec::new();
        for axis in self.file_order(array.ndim(), has_coordinate_dimension, format) {
            order.push(axis.unwrap_or(array.ndim()));
            if axis.is_none() {
                array.insert_axis_inplace(Axis(array.ndim()));
            }
        }
        array.permuted_axes(order)
    }

    /// For each axis of a file that has its batch last, the array's axis, or `None` for a length of 1.
    /// BART keeps its first dimension for a trajectory's coordinates, also in the samples.
    fn file_order(
        &self,
        ndim: usize,
        has_coordinate_dimension: bool,
        format: Format,
    ) -> Vec<Option<usize>> {
        let own_axes = self.axes.len()..ndim;
        let is_planar = own_axes.len() < SPACE_AXES;
        let mut order = Vec::new();
        if has_coordinate_dimension {
            order.push(None);
        }
        order.extend(own_axes.map(Some));
        order.resize(order.len().max(SPACE_AXES), None);
        let mut fastest_first: Vec<_> = self.axes.iter().enumerate().rev().collect();
        if format == Format::Cfl {
            fastest_first.sort_by_key(|(_, axis)| axis.cfl_dimension);
        }
        for (index, axis) in fastest_first {
            if format == Format::Cfl {
                order.resize(order.len().max(axis.cfl_dimension), None);
                order.push(Some(index));
            } else if axis.cfl_dimension == bart::SLICES && is_planar {
                order[SPACE_AXES - 1] = Some(index);
            } else {
                order.push(Some(index));
            }
        }
        order
    }

    /// As a map of phases or of the field is.
    pub(super) fn is_real(&self) -> bool {
        self.values.iter().all(|&value| widened(value).im == 0.0)
    }

    /// Writes it to a temporary file, in the axes of the output's format. NIfTI gets the geometry and, for viewers,
    /// the magnitudes, unless all values are real. ISMRMRD gets each image with its counters and its place.
    ///
    /// # Errors
    /// Those of [`Output::draft`]; [`Error::Refused`](crate::Error::Refused) for ISMRMRD unless it is images.
    pub fn draft(&self, output: &Output) -> Result<Draft> {
        let mut output = output.clone();
        if let Some(geometry) = self.geometry {
            output = output.with_geometry(geometry);
        }
        let array = self.in_format(output.format());
        match output.format() {
            Format::Ismrmrd => output.draft_series(&self.series()?),
            Format::Nifti if E::IS_COMPLEX && self.is_real() => {
                output.draft(&array.mapv(|value| narrowed::<E::Real>(widened(value))))
            }
            Format::Nifti if E::IS_COMPLEX => {
                output.draft(&array.mapv(|value| narrowed::<E::Real>(widened(value).norm().into())))
            }
            _ => output.draft(&array),
        }
    }

    /// The same in the format of the path's extension. The file appears whole, or not at all.
    ///
    /// # Errors
    /// Those of [`Output::new`], [`Self::draft`] and [`Draft::commit`].
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.draft(&Output::new(path)?)?.commit()
    }
}
