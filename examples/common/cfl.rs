//! BART's format: `NAME.hdr` lists the dimensions, and `NAME.cfl` holds little-endian complex
//! `f32` values with the first dimension fastest.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use larmor::ndarray::{ArrayD, ShapeBuilder};
use larmor::num_complex::Complex32;

use super::output::Output;

/// Headers are a few lines long, so no more of one is searched.
const HEADER_BYTES: u64 = 1 << 20;

/// The header and the data of `name`, which may end in either's extension.
fn paths(name: &Path) -> [PathBuf; 2] {
    let stem = match name.extension() {
        Some(extension) if extension == "hdr" || extension == "cfl" => name.with_extension(""),
        _ => name.into(),
    };
    [".hdr", ".cfl"].map(|extension| {
        let mut path = stem.clone();
        path.as_mut_os_string().push(extension);
        path
    })
}

/// The file and its size.
fn open(path: &Path) -> Result<(File, u64)> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a regular file");
    Ok((File::open(path)?, metadata.len()))
}

/// The dimensions, without trailing ones.
fn read_header(path: &Path) -> Result<Vec<usize>> {
    let mut bytes = Vec::new();
    open(path)?.0.take(HEADER_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let line = (lines.skip_while(|&line| line != "# Dimensions").nth(1))
        .context("it has no line `# Dimensions` followed by the dimensions")?;
    let parse = |word: &str| {
        (word.parse().ok().filter(|&length| length > 0))
            .with_context(|| format!("a dimension is {word:?}, but must be a positive integer"))
    };
    let mut dimensions: Vec<usize> = line.split_whitespace().map(parse).collect::<Result<_>>()?;
    while dimensions.pop_if(|length| *length == 1).is_some() {}
    Ok(dimensions)
}

fn read_values(path: &Path, dimensions: &[usize]) -> Result<ArrayD<Complex32>> {
    let (mut file, actual) = open(path)?;
    let expected = (dimensions.iter()).fold(8u128, |bytes, &n| bytes.saturating_mul(n as u128));
    ensure!(
        u128::from(actual) == expected,
        "it has {actual} bytes, but the dimensions {dimensions:?} need {expected}"
    );
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let values = (bytes.as_chunks().0.as_chunks().0.iter())
        .map(|&[re, im]| Complex32::new(f32::from_le_bytes(re), f32::from_le_bytes(im)));
    Ok(ArrayD::from_shape_vec(dimensions.f(), values.collect())?)
}

/// The array that `name` holds, with its axes in the header's order and without trailing ones.
pub fn read(name: &Path) -> Result<ArrayD<Complex32>> {
    let [header, data] = paths(name);
    let failure = |path: &Path| format!("cannot read {}", path.display());
    let dimensions = read_header(&header).with_context(|| failure(&header))?;
    read_values(&data, &dimensions).with_context(|| failure(&data))
}

pub struct Writer {
    header: Output,
    data: Output,
}

impl Writer {
    pub fn reserve(name: &Path) -> Result<Self> {
        let [header, data] = paths(name);
        let (header, data) = (Output::reserve(&header)?, Output::reserve(&data)?);
        Ok(Self { header, data })
    }

    pub fn write(self, values: &ArrayD<Complex32>) -> Result<()> {
        let parts = values.t().into_iter().flat_map(|z| [z.re, z.im]);
        self.data
            .write(&Vec::from_iter(parts.flat_map(f32::to_le_bytes)))?;
        let dimensions = Vec::from_iter(values.shape().iter().map(usize::to_string)).join(" ");
        self.header
            .write(format!("# Dimensions\n{dimensions}\n").as_bytes())
    }
}
