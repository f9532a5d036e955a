//! NIfTI, of which both versions are read, in one file or two, and NIfTI-1 is written.
//!
//! The `nifti` crate writes only to a path of its own choosing, so the header is laid out here.

use crate::vector::Vector;

mod header;
mod pair;
mod read;
mod space;
mod write;

pub(super) use pair::{is_header, pair};
pub(super) use read::{is_nifti, list};
pub(super) use write::write;

const HEADER_BYTES: i32 = 348;
/// Four zeros after the header say that there are no extensions.
const DATA_OFFSET: usize = 352;
const MAX_AXES: usize = 7;
const MAGIC: &[u8; 4] = b"n+1\0";

/// Byte offsets, named as in `nifti1.h`.
mod field {
    pub const DIM: usize = 40;
    pub const DATATYPE: usize = 70;
    pub const PIXDIM: usize = 76;
    pub const VOX_OFFSET: usize = 108;
    pub const SCL_SLOPE: usize = 112;
    pub const XYZT_UNITS: usize = 123;
    pub const QFORM_CODE: usize = 252;
    pub const QUATERN_B: usize = 256;
    pub const QOFFSET_X: usize = 268;
    pub const SROW_X: usize = 280;
    pub const MAGIC: usize = 344;
}

/// The header's fields about space and time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SpaceFields {
    pixdim: [f64; 8],
    units: u8,
    /// Of the qform and the sform.
    codes: [i16; 2],
    /// From `quatern_b` to the end of `srow_z`.
    forms: [f64; 18],
}

/// Between the patient's left and back, and NIfTI's right and front.
pub(super) fn flipped([x, y, z]: Vector) -> Vector {
    [-x, -y, z]
}
