//! The headers of NIfTI-1, NIfTI-2 and their forerunner, Analyze 7.5.

use std::array::from_fn;
use std::io::{self, Read};

use super::{HEADER_BYTES, MAGIC, MAX_AXES, SpaceFields, field};
use crate::io::invalid;
use crate::io::number::{Class, Number};

const WIDE_HEADER_BYTES: i32 = 540;

/// Byte offsets, named as in `nifti2.h`. Its fields are twice or four times as wide as NIfTI-1's.
mod wide {
    pub const MAGIC: usize = 4;
    pub const DATATYPE: usize = 12;
    pub const DIM: usize = 16;
    pub const PIXDIM: usize = 104;
    pub const VOX_OFFSET: usize = 168;
    pub const SCL_SLOPE: usize = 176;
    pub const QFORM_CODE: usize = 344;
    pub const QUATERN_B: usize = 352;
    pub const XYZT_UNITS: usize = 500;
}

pub(super) struct Header {
    dim: [f64; MAX_AXES + 1],
    datatype: i16,
    is_big_endian: bool,
    /// Whether the data follow in the same file.
    pub is_single: bool,
    /// Where the data begin in their file.
    pub offset: u64,
    /// The slope and the intercept.
    pub scaling: [f64; 2],
    pub space: SpaceFields,
}

/// The length of the header that begins with these bytes, and whether it is big-endian.
pub(super) fn length_and_order(start: [u8; 4]) -> Option<(usize, bool)> {
    let orders = [
        (i32::from_le_bytes(start), false),
        (i32::from_be_bytes(start), true),
    ];
    let (length, is_big_endian) = orders
        .into_iter()
        .find(|(length, _)| [HEADER_BYTES, WIDE_HEADER_BYTES].contains(length))?;
    Some((length as usize, is_big_endian))
}

/// Whether these first bytes are those of a `.nii` file.
pub(super) fn has_single_magic(start: &[u8]) -> bool {
    let has = |at: usize, magic: &[u8]| start.get(at..at + 4) == Some(magic);
    has(field::MAGIC, MAGIC) || has(wide::MAGIC, b"n+2\0")
}

struct Fields {
    bytes: Vec<u8>,
    is_big_endian: bool,
}

impl Fields {
    fn numbers<const N: usize>(&self, at: usize, class: Class, width: usize) -> [f64; N] {
        let number = Number::new(class, width, self.is_big_endian).expect("the widths are known");
        let mut values = Vec::new();
        number.decode(&self.bytes[at..at + N * width], &mut values);
        from_fn(|index| values[index])
    }

    fn integers<const N: usize>(&self, at: usize, width: usize) -> [f64; N] {
        self.numbers(at, Class::Signed, width)
    }

    fn floats<const N: usize>(&self, at: usize, width: usize) -> [f64; N] {
        self.numbers(at, Class::Float, width)
    }

    fn version_1(&self) -> Header {
        let mut space = SpaceFields {
            pixdim: self.floats(field::PIXDIM, 4),
            units: 0,
            codes: [0; 2],
            forms: [0.0; 18],
        };
        // Analyze has no magic, and other things where NIfTI has its orientation.
        let is_single = self.bytes[field::MAGIC..].starts_with(MAGIC);
        if is_single || self.bytes[field::MAGIC..].starts_with(b"ni1\0") {
            space.units = self.bytes[field::XYZT_UNITS];
            space.codes = self.integers(field::QFORM_CODE, 2).map(|code| code as i16);
            space.forms = self.floats(field::QUATERN_B, 4);
        }
        Header {
            dim: self.integers(field::DIM, 2),
            datatype: self.integers::<1>(field::DATATYPE, 2)[0] as i16,
            is_big_endian: self.is_big_endian,
            is_single,
            offset: self.floats::<1>(field::VOX_OFFSET, 4)[0] as u64,
            scaling: self.floats(field::SCL_SLOPE, 4),
            space,
        }
    }

    fn version_2(&self) -> Header {
        Header {
            dim: self.integers(wide::DIM, 8),
            datatype: self.integers::<1>(wide::DATATYPE, 2)[0] as i16,
            is_big_endian: self.is_big_endian,
            is_single: self.bytes[wide::MAGIC..].starts_with(b"n+2\0"),
            offset: self.integers::<1>(wide::VOX_OFFSET, 8)[0] as u64,
            scaling: self.floats(wide::SCL_SLOPE, 8),
            space: SpaceFields {
                pixdim: self.floats(wide::PIXDIM, 8),
                units: self.integers::<1>(wide::XYZT_UNITS, 4)[0] as u8,
                codes: self.integers(wide::QFORM_CODE, 4).map(|code| code as i16),
                forms: self.floats(wide::QUATERN_B, 8),
            },
        }
    }
}

impl Header {
    pub fn read(reader: &mut dyn Read) -> io::Result<Self> {
        let mut start = [0; 4];
        reader.read_exact(&mut start)?;
        let (length, is_big_endian) = length_and_order(start).ok_or_else(|| {
            invalid("it has no NIfTI header; if it is another format in gzip, unpack it first")
        })?;
        let mut bytes = vec![0; length];
        reader.read_exact(&mut bytes[start.len()..])?;
        let fields = Fields {
            bytes,
            is_big_endian,
        };
        let mut header = if length == HEADER_BYTES as usize {
            fields.version_1()
        } else {
            fields.version_2()
        };
        if header.is_single {
            // Four bytes after the header say whether extensions follow.
            header.offset = header.offset.max(length as u64 + 4);
        }
        Ok(header)
    }

    pub fn shape(&self) -> io::Result<Vec<usize>> {
        let length = |axis: usize| Some(self.dim[axis] as usize).filter(|&length| length > 0);
        let axes = length(0).filter(|&axes| axes <= MAX_AXES);
        axes.and_then(|axes| (1..=axes).map(length).collect())
            .ok_or_else(|| invalid("its dimensions are not valid"))
    }

    /// The type of a part, and whether there are two.
    pub fn number(&self) -> io::Result<(Number, bool)> {
        use Class::{Float, Signed, Unsigned};
        let code = self.datatype;
        #[rustfmt::skip]
        let known = [
            (2, Unsigned, 1), (512, Unsigned, 2), (768, Unsigned, 4), (1280, Unsigned, 8),
            (256, Signed, 1), (4, Signed, 2), (8, Signed, 4), (1024, Signed, 8),
            (16, Float, 4), (64, Float, 8), (32, Float, 4), (1792, Float, 8),
        ];
        let found = known.iter().find(|known| known.0 == code);
        let number =
            found.and_then(|&(_, class, bytes)| Number::new(class, bytes, self.is_big_endian));
        let number = number.ok_or_else(|| {
            invalid(format_args!(
                "its datatype {code} is colours or long doubles, or unknown"
            ))
        })?;
        Ok((number, matches!(code, 32 | 1792)))
    }
}
