//! A temporal basis from a file.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use larmor::io::{Format, Input};
use larmor::ndarray::Array2;
use larmor::num_complex::Complex32;

use crate::axes::{BatchAxis, Match, long_axes};

pub struct Basis {
    source: String,
    /// `[frames, components]`.
    pub values: Array2<Complex32>,
}

impl Basis {
    /// There are no more components than frames, so the longer axis is the frames'.
    pub fn read(name: &Path) -> Result<Self> {
        let input = Input::open(name)?;
        let variable = input.variable()?;
        let (shape, is_cfl) = (variable.shape(), variable.format() == Format::Cfl);
        let (frames, components) = match long_axes(shape)[..] {
            [BatchAxis::ECHOES, BatchAxis::COMPONENTS] if is_cfl => {
                (BatchAxis::ECHOES, Some(BatchAxis::COMPONENTS))
            }
            [first, second] if shape[first] >= shape[second] => (first, Some(second)),
            [first, second] => (second, Some(first)),
            [only] => (only, None),
            _ => bail!("{variable}: its shape is {shape:?}, but must be [frames, components]"),
        };
        let found = Match {
            axes: Vec::from_iter(components),
            others: vec![frames],
        };
        let values = found.read::<Complex32>(variable)?;
        ensure!(
            values.iter().all(|value| value.is_finite()),
            "{variable}: the basis must be finite"
        );
        Ok(Self {
            source: variable.to_string(),
            values,
        })
    }

    pub fn check_frames(&self, frames: usize) -> Result<()> {
        let (rows, components) = self.values.dim();
        ensure!(
            rows == frames,
            "--basis: {}: it has {components} components of {rows} frames, but the scan has {frames} frames",
            self.source
        );
        Ok(())
    }
}
