//! A temporal basis from a file.

use ndarray::Array2;
use num_complex::Complex32;

use crate::io::Format;
use crate::message::refusal;
use crate::scan::Source;
use crate::scan::axis::bart;
use crate::scan::layout::{AxisMatch, long_axes};
use crate::{Hint, Result};

pub(super) struct Basis {
    name: String,
    /// `[frames, components]`.
    pub values: Array2<Complex32>,
}

impl Basis {
    /// There are no more components than frames, so the longer axis is the frames'.
    pub fn read(source: &Source) -> Result<Self> {
        let variable = &source.variable(Hint::Basis.name())?;
        let shape = variable.shape();
        let (frames, components) = match long_axes(shape)[..] {
            [bart::ECHOES, bart::COMPONENTS] if variable.format() == Format::Cfl => {
                (bart::ECHOES, vec![bart::COMPONENTS])
            }
            [first, second] if shape[first] >= shape[second] => (first, vec![second]),
            [first, second] => (second, vec![first]),
            [only] => (only, Vec::new()),
            _ => {
                return Err(refusal!(
                    "{variable}: its shape is {shape:?}, but must be [frames, components]"
                ));
            }
        };
        let found = AxisMatch {
            axes: components,
            others: vec![frames],
        };
        let values = found.read::<Complex32>(variable)?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(refusal!("{variable}: the basis must be finite"));
        }
        Ok(Self {
            name: variable.to_string(),
            values,
        })
    }

    pub fn check_frames(&self, frames: usize) -> Result<()> {
        let name = &self.name;
        let (rows, components) = self.values.dim();
        if rows != frames {
            return Err(refusal!(
                Hint::Basis,
                ": {name}: it has {components} components of {rows} frames, but the scan has {frames} frames"
            ));
        }
        Ok(())
    }
}
