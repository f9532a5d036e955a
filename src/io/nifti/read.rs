//! Reading NIfTI-1.

use std::array::from_fn;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;

use super::{DATA_OFFSET, HEADER_BYTES, MAGIC, MOST_AXES, SpaceFields, field, flipped};
use crate::io::blocks::{self, Block, Parts};
use crate::io::entry::{
    Entries, MOST_COMPRESSION, Source, Stored, claimed_bytes, in_storage_order, open_regular,
};
use crate::io::geometry::{Geometry, Placement, Vector, dot};
use crate::io::invalid;
use crate::io::number::{Class, Number};

const GZIP: &[u8] = b"\x1f\x8b";

/// From a file's first bytes. Whatever is gzipped counts, and so do the variants that are refused by name.
pub fn is_nifti(start: &[u8]) -> bool {
    let has = |at: usize, magic: &[u8]| start.get(at..).is_some_and(|rest| rest.starts_with(magic));
    has(0, GZIP) || has(field::MAGIC, MAGIC) || has(field::MAGIC, b"ni1\0") || has(4, b"n+2\0")
}

/// The unpacked bytes, the file's size, and whether it is gzipped.
fn open(path: &Path) -> io::Result<(Box<dyn Read>, u64, bool)> {
    let (file, size) = open_regular(path)?;
    let mut reader = BufReader::new(file);
    Ok(
        match io::BufRead::fill_buf(&mut reader)?.starts_with(GZIP) {
            true => (Box::new(MultiGzDecoder::new(reader)), size, true),
            false => (Box::new(reader), size, false),
        },
    )
}

struct Header {
    bytes: [u8; HEADER_BYTES as usize],
    is_big_endian: bool,
}

impl Header {
    /// In little-endian order.
    fn word<const N: usize>(&self, at: usize) -> [u8; N] {
        let mut word = from_fn(|byte| self.bytes[at + byte]);
        if self.is_big_endian {
            word.reverse();
        }
        word
    }

    fn short(&self, at: usize) -> i16 {
        i16::from_le_bytes(self.word(at))
    }

    fn floats<const N: usize>(&self, at: usize) -> [f64; N] {
        from_fn(|index| f32::from_le_bytes(self.word(at + 4 * index)).into())
    }

    fn shape(&self) -> io::Result<Vec<usize>> {
        let length = |axis: usize| {
            usize::try_from(self.short(field::DIM + 2 * axis))
                .ok()
                .filter(|&length| length > 0)
        };
        let axes = length(0).filter(|&axes| axes <= MOST_AXES);
        (axes.and_then(|axes| (1..=axes).map(length).collect()))
            .ok_or_else(|| invalid("its dimensions are not valid"))
    }

    /// The type of a part, and whether there are two.
    fn number(&self) -> io::Result<(Number, bool)> {
        use Class::{Float, Signed, Unsigned};
        let code = self.short(field::DATATYPE);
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

    /// Each axis's step and the origin by the sform, and then by the qform, of those that are set.
    fn affines(&self) -> impl Iterator<Item = ([Vector; 3], Vector)> {
        let rows: [[f64; 4]; 3] = from_fn(|row| self.floats(field::SROW_X + 16 * row));
        let column = |column: usize| rows.map(|row| row[column]);
        let (vector @ [b, c, d], [handedness, x, y, z]) =
            (self.floats(field::QUATERN_B), self.floats(field::PIXDIM));
        let a = (1.0 - dot(vector, vector)).max(0.0).sqrt();
        let rotated = [
            (
                [
                    a * a + b * b - c * c - d * d,
                    2.0 * (b * c + a * d),
                    2.0 * (b * d - a * c),
                ],
                x,
            ),
            (
                [
                    2.0 * (b * c - a * d),
                    a * a + c * c - b * b - d * d,
                    2.0 * (c * d + a * b),
                ],
                y,
            ),
            (
                [
                    2.0 * (b * d + a * c),
                    2.0 * (c * d - a * b),
                    a * a + d * d - b * b - c * c,
                ],
                if handedness < 0.0 { -z } else { z },
            ),
        ];
        let steps = rotated.map(|(direction, size)| direction.map(|part| part * size));
        let sform = (self.short(field::SFORM_CODE) > 0).then(|| (from_fn(column), column(3)));
        sform.into_iter().chain(
            (self.short(field::QFORM_CODE) > 0).then(|| (steps, self.floats(field::QOFFSET_X))),
        )
    }

    fn geometry(&self) -> Option<Geometry> {
        let metres = match self.bytes[field::XYZT_UNITS] & 7 {
            1 => 1.0,
            3 => 1e-6,
            _ => 1e-3,
        };
        let placed = |(steps, origin): ([Vector; 3], Vector)| {
            let sizes = steps.map(|step| dot(step, step).sqrt());
            let directions: [Vector; 3] =
                from_fn(|axis| flipped(steps[axis].map(|part| part / sizes[axis])));
            let mut geometry = Geometry::new(sizes.map(|size| size * metres)).ok()?;
            geometry.placement = Some(Placement {
                directions,
                origin: flipped(origin).map(|part| part * metres),
            });
            dot(origin, origin).is_finite().then_some(geometry)
        };
        let sizes = self
            .floats(field::PIXDIM + 4)
            .map(|size| size.abs() * metres);
        let geometry = self
            .affines()
            .find_map(placed)
            .or(Geometry::new(sizes).ok())?;
        let original = Some(SpaceFields {
            pixdim: self.floats(field::PIXDIM),
            units: self.bytes[field::XYZT_UNITS],
            codes: [field::QFORM_CODE, field::SFORM_CODE].map(|at| self.short(at)),
            forms: self.floats(field::QUATERN_B),
        });
        Some(Geometry {
            original,
            ..geometry
        })
    }
}

pub fn list(path: &Path) -> io::Result<(Entries, Option<Geometry>)> {
    let (mut reader, size, is_packed) = open(path)?;
    let mut bytes = [0; HEADER_BYTES as usize];
    reader.read_exact(&mut bytes)?;
    if !bytes[field::MAGIC..].starts_with(MAGIC) {
        return Err(invalid(
            "of gzipped files and kinds of NIfTI, only NIfTI-1 in one .nii or .nii.gz is read",
        ));
    }
    let header = Header {
        bytes,
        is_big_endian: bytes.starts_with(&HEADER_BYTES.to_be_bytes()),
    };
    let (shape, (number, is_complex)) = (header.shape()?, header.number()?);
    let (parts, [offset]) = (Parts::of(is_complex), header.floats(field::VOX_OFFSET));
    let (element_bytes, offset) = (
        number.bytes() * parts.count(),
        (offset as u64).max(DATA_OFFSET as u64),
    );
    let claimed = claimed_bytes(&shape, element_bytes)?.saturating_add(offset.into());
    if claimed > u128::from(size) * u128::from(if is_packed { MOST_COMPRESSION } else { 1 }) {
        return Err(invalid(format_args!(
            "it claims {claimed} bytes, which {size} cannot hold"
        )));
    }
    // A slope of zero or NaN means that the values are not scaled.
    let scaling = Some(header.floats(field::SCL_SLOPE)).filter(|&[slope, intercept]| {
        slope != 0.0 && (slope + intercept).is_finite() && [slope, intercept] != [1.0, 0.0]
    });

    let (path, stored_shape) = (path.to_owned(), in_storage_order(&shape, true));
    let source: Source = Arc::new(move |sink| {
        let mut reader = open(&path)?.0;
        io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
        blocks::stream(
            &mut reader,
            &stored_shape,
            number,
            parts,
            &mut |block| match scaling {
                None => sink(block),
                Some([slope, intercept]) => {
                    let values =
                        &Vec::from_iter(block.values.iter().map(|value| value * slope + intercept));
                    sink(Block { values, ..block })
                }
            },
        )?;
        // Some writers pad the file. Reaching its end checks gzip's sum.
        io::copy(&mut reader, &mut io::sink()).map(drop)
    });
    let stored = Stored {
        shape,
        is_column_major: true,
        number,
        is_complex,
        source,
    };
    Ok((Entries::only(stored), header.geometry()))
}
