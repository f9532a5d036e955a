//! Where an image's voxels are.

use super::nifti::{SpaceFields, flipped};
use crate::Result;
use crate::error::check_positive;
use crate::vector::Vector;

/// In metres. No scanner's field of view is as large, so a larger number is in other units.
pub(crate) const MAX_FIELD_OF_VIEW: f64 = 5.0;

/// The size of a voxel and, from [a scan](crate::scan::Scan::geometry) or [NIfTI](super::Input::geometry),
/// its place in the patient.
///
/// ```
/// use larmor::{io::{Geometry, Input, Output}, ndarray::array};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("image.nii");
/// let voxels = Geometry::new([1e-3, 1e-3, 5e-3])?;
/// Output::new(&path)?.with_geometry(voxels).draft(&array![1.0f32, 2.0])?.commit()?;
/// let read = Input::open(&path)?.geometry().unwrap();
/// assert!(read.coincides_with(&voxels) && !read.is_oriented());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Geometry {
    pub(super) voxel_size: Vector,
    pub(super) placement: Option<Placement>,
    /// What a NIfTI file said, to be written back as it was.
    pub(super) original: Option<SpaceFields>,
}

/// In the patient's left, posterior and superior, as ISMRMRD and DICOM have it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Placement {
    /// Of each image axis. They are orthonormal, unless a NIfTI file sheared them.
    pub directions: [Vector; 3],
    /// The centre of the first voxel, in metres.
    pub origin: Vector,
}

impl Placement {
    /// The first three rows of [`Geometry::affine`], for voxels of this size.
    pub(super) fn affine_rows(&self, millimetres: Vector) -> [[f64; 4]; 3] {
        let (columns, origin) = (self.directions.map(flipped), flipped(self.origin));
        [0, 1, 2].map(|row| {
            let [a, b, c] = [0, 1, 2].map(|axis| columns[axis][row] * millimetres[axis]);
            [a, b, c, 1e3 * origin[row]]
        })
    }
}

impl Geometry {
    /// Voxels of this size along each axis, in metres.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) unless each is finite and positive.
    pub fn new(voxel_size: [f64; 3]) -> Result<Self> {
        for size in voxel_size {
            check_positive("voxel_size", size)?;
        }
        Ok(Self {
            voxel_size,
            placement: None,
            original: None,
        })
    }

    pub(crate) fn placed(voxel_size: Vector, placement: Placement) -> Self {
        Self {
            voxel_size,
            placement: Some(placement),
            original: None,
        }
    }

    /// The distance between voxels along each axis, in metres.
    pub fn voxel_size(&self) -> [f64; 3] {
        self.voxel_size
    }

    /// Whether the position and the orientation are known.
    pub fn is_oriented(&self) -> bool {
        self.placement.is_some()
    }

    /// Whether its [affine](Self::affine) is the identity, which programs write where they know no better.
    pub fn is_placeholder(&self) -> bool {
        let identity = [0, 1, 2, 3].map(|row| [0, 1, 2, 3].map(|column| f64::from(row == column)));
        self.affine() == Some(identity)
    }

    /// NIfTI's matrix, if it is oriented: from a voxel's indices `[x, y, z or slice, 1]` to millimetres
    /// towards the patient's right, anterior and superior.
    pub fn affine(&self) -> Option<[[f64; 4]; 4]> {
        let millimetres = self.voxel_size.map(|metres| 1e3 * metres);
        let [x, y, z] = self.placement?.affine_rows(millimetres);
        Some([x, y, z, [0.0, 0.0, 0.0, 1.0]])
    }

    /// Whether the voxels have the same size and place, but for rounding. What either leaves open is not
    /// compared.
    pub fn coincides_with(&self, other: &Self) -> bool {
        let is_near =
            |a: Vector, b: Vector, most: f64| (0..3).all(|axis| (a[axis] - b[axis]).abs() <= most);
        let smallest = self.voxel_size.into_iter().fold(f64::MAX, f64::min);
        is_near(self.voxel_size, other.voxel_size, 1e-3 * smallest)
            && self.placement.zip(other.placement).is_none_or(|(a, b)| {
                is_near(a.origin, b.origin, 0.1 * smallest)
                    && (0..3).all(|axis| is_near(a.directions[axis], b.directions[axis], 1e-3))
            })
    }
}

/// Where the rotation of a quaternion `[w, x, y, z]` takes each axis, if it is about 1 long.
pub(super) fn rotation_columns(quaternion: [f64; 4]) -> Option<[Vector; 3]> {
    let norm = quaternion
        .iter()
        .map(|part| part * part)
        .sum::<f64>()
        .sqrt();
    let [w, x, y, z] = quaternion.map(|part| part / norm);
    let halves = [
        [0.5 - y * y - z * z, x * y + w * z, x * z - w * y],
        [x * y - w * z, 0.5 - x * x - z * z, y * z + w * x],
        [x * z + w * y, y * z - w * x, 0.5 - x * x - y * y],
    ];
    ((norm - 1.0).abs() < 0.01).then(|| halves.map(|column| column.map(|half| 2.0 * half)))
}
