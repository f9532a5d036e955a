//! BART's format: `NAME.hdr` lists the dimensions, and `NAME.cfl` holds little-endian complex `f32`
//! with the first dimension fastest.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::ArrayViewD;

use super::blocks::{self, Parts};
use super::entry::{Entries, Stored, check_size, in_storage_order, open_regular, runs_in_file};
use super::format::has_extension;
use super::number::Number;
use super::{about, invalid};
use crate::{Element, Result};

/// Headers are a few lines long, so no more of one is searched.
const HEADER_BYTES: u64 = 1 << 20;
const BART_AXES: usize = 16;

pub(super) fn has_own_extension(name: &Path) -> bool {
    has_extension(name, "hdr") || has_extension(name, "cfl")
}

/// The data and the header of `name`, which may end in either's extension. Each is the file that
/// exists, in any case of its extension, or else the one that BART would look for.
pub(super) fn paths(name: &Path) -> [PathBuf; 2] {
    let stem = if has_own_extension(name) {
        name.with_extension("")
    } else {
        name.into()
    };
    ["cfl", "hdr"].map(|extension| {
        if has_extension(name, extension) {
            return name.into();
        }
        // Each of the three bits of `capitals` says whether one letter is upper case.
        let spelled = |capitals: u8| {
            let letter = |(at, letter): (usize, char)| match capitals >> at & 1 {
                0 => letter,
                _ => letter.to_ascii_uppercase(),
            };
            let mut path = stem.clone().into_os_string();
            path.push(".");
            path.push(extension.char_indices().map(letter).collect::<String>());
            PathBuf::from(path)
        };
        (0..8)
            .map(spelled)
            .find(|path| path.exists())
            .unwrap_or_else(|| spelled(0))
    })
}

/// Without trailing ones.
fn read_dimensions(path: &Path) -> io::Result<Vec<usize>> {
    let (file, _) = open_regular(path)?;
    let mut bytes = Vec::new();
    file.take(HEADER_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text
        .split(['\r', '\n'])
        .filter(|line| !line.trim().is_empty());
    let is_title = |line: &str| {
        line.split_once('#')
            .is_some_and(|(_, title)| title.trim().eq_ignore_ascii_case("dimensions"))
    };
    let line = lines
        .skip_while(|line| !is_title(line))
        .nth(1)
        .ok_or_else(|| invalid("it has no line `# Dimensions` followed by the dimensions"))?;
    let parse = |word: &str| {
        word.parse()
            .ok()
            .filter(|&length: &usize| length > 0)
            .ok_or_else(|| {
                invalid(format_args!(
                    "a dimension is {word:.40?}, but must be a positive integer"
                ))
            })
    };
    let mut dimensions = line
        .split_whitespace()
        .map(parse)
        .collect::<io::Result<Vec<_>>>()?;
    while let [_, .., 1] = dimensions[..] {
        dimensions.pop();
    }
    Ok(dimensions)
}

pub(super) fn list([data, header]: &[PathBuf; 2]) -> Result<Entries> {
    let shape = read_dimensions(header).map_err(about(header))?;
    let (_, size) = open_regular(data).map_err(about(data))?;
    check_size(&shape, 8, size).map_err(about(data))?;
    let (data, stored_shape) = (data.clone(), in_storage_order(&shape, true));
    Ok(Entries::only(Stored {
        shape,
        is_column_major: true,
        number: Number::F32,
        is_complex: true,
        runs: Some(runs_in_file(&data, 0, Number::F32, Parts::Interleaved)),
        source: Arc::new(move |sink| {
            let file = &mut File::open(&data)?;
            blocks::stream(file, &stored_shape, Number::F32, Parts::Interleaved, sink)
        }),
    }))
}

pub(super) fn write_header(writer: &mut dyn Write, shape: &[usize]) -> io::Result<()> {
    if shape.contains(&0) || shape.iter().skip(BART_AXES).any(|&length| length > 1) {
        return Err(invalid(format_args!(
            "a cfl has at most {BART_AXES} axes, none empty, but the shape is {shape:?}"
        )));
    }
    let lengths = shape.iter().chain(&[1; BART_AXES]).take(BART_AXES);
    let line = lengths.map(usize::to_string).collect::<Vec<_>>().join(" ");
    write!(writer, "# Dimensions\n{line}\n")
}

pub(super) fn write_data<E: Element>(
    writer: &mut dyn Write,
    array: ArrayViewD<'_, E>,
) -> io::Result<()> {
    blocks::encode(
        writer,
        array.reversed_axes(),
        Number::F32,
        Parts::Interleaved,
    )
}
