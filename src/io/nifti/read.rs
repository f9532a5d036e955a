//! Reading the voxels.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;

use super::header::{Header, has_single_magic};
use crate::Result;
use crate::io::blocks::{self, Block, Parts};
use crate::io::entry::{
    Entries, MAX_COMPRESSION, Source, Stored, claimed_bytes, in_storage_order, open_regular,
};
use crate::io::format::has_extension;
use crate::io::number::{Class, Number};
use crate::io::{Geometry, about, invalid};

/// The magic, and the only method of compression.
const GZIP: &[u8] = b"\x1f\x8b\x08";

/// An `f32` tells integers apart up to 2²⁴, of which those of a file may take 2¹⁶.
const MAX_STEPS: f64 = (1 << 23) as f64;

/// From a file's first bytes. Whatever is gzipped counts.
pub fn is_nifti(start: &[u8]) -> bool {
    start.starts_with(GZIP) || has_single_magic(start)
}

/// The unpacked bytes, and how many there may be.
pub(super) fn open(path: &Path) -> io::Result<(Box<dyn Read>, u128)> {
    let (file, size) = open_regular(path)?;
    let mut reader = BufReader::new(file);
    // The voxels in an .img file may begin with any bytes.
    if !has_extension(path, "img") && reader.fill_buf()?.starts_with(GZIP) {
        let most = u128::from(size) * u128::from(MAX_COMPRESSION);
        return Ok((Box::new(MultiGzDecoder::new(reader)), most));
    }
    Ok((Box::new(reader), size.into()))
}

/// Of one file, or of the data and then their header.
pub fn list(paths: &[PathBuf]) -> Result<(Entries, Option<Geometry>)> {
    let (data, described) = (&paths[0], &paths[paths.len() - 1]);
    let header = open(described).and_then(|(mut reader, _)| Header::read(&mut reader));
    let header = header.map_err(about(described))?;
    if header.is_single != (paths.len() == 1) {
        let reason = if header.is_single {
            "it holds its own voxels; rename it to .nii"
        } else {
            "it is a header without voxels; name it .hdr, with its .img beside it"
        };
        return Err(about(described)(invalid(reason)));
    }
    let stored = voxels(data, &header).map_err(about(data))?;
    Ok((Entries::only(stored), header.space.geometry()))
}

fn voxels(path: &Path, header: &Header) -> io::Result<Stored> {
    let (shape, (number, is_complex)) = (header.shape()?, header.number()?);
    let (parts, offset) = (Parts::of(is_complex), header.offset);
    let element_bytes = number.bytes() * parts.count();
    let claimed = claimed_bytes(&shape, element_bytes)?.saturating_add(offset.into());
    let most = open(path)?.1;
    if claimed > most {
        return Err(invalid(format_args!(
            "its header claims {claimed} bytes, but it holds at most {most}"
        )));
    }
    // A slope of zero or NaN means that the values are not scaled.
    let scaling = Some(header.scaling).filter(|&[slope, intercept]| {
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
                    let values = &block
                        .values
                        .iter()
                        .map(|value| value * slope + intercept)
                        .collect::<Vec<_>>();
                    sink(Block { values, ..block })
                }
            },
        )?;
        // Some writers pad the file. Reaching its end checks gzip's sum.
        io::copy(&mut reader, &mut io::sink()).map(drop)
    });
    let needs_f64 = scaling.is_some_and(|[slope, intercept]| (intercept / slope).abs() > MAX_STEPS);
    Ok(Stored {
        runs: None,
        shape,
        is_column_major: true,
        number: Number::new(Class::Float, 8, false)
            .filter(|_| needs_f64)
            .unwrap_or(number),
        is_complex,
        source,
    })
}
