//! One array in a file, read straight into the type and the layout that it is wanted in.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, IxDyn};

use super::blocks::{Block, Parts, check_fits_f32};
use super::entry::{Stored, in_storage_order};
use super::number::Number;
use super::{Format, about, invalid};
use crate::cpu::zeroed_vec;
use crate::scalar::{Precision, narrowed, widened};
use crate::{Complex, Element, Error, Result};

/// An array of numbers in an [`Input`](super::Input). It prints as the `FILE:NAME` that opens it.
#[derive(Clone)]
pub struct Variable {
    path: PathBuf,
    format: Format,
    name: String,
    stored: Stored,
}

impl Variable {
    pub(super) fn new(path: &Path, format: Format, name: String, stored: Stored) -> Self {
        Self {
            path: path.into(),
            format,
            name,
            stored,
        }
    }

    /// Its name, which is empty in a cfl, .npy or NIfTI file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its file's format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Its shape. That of a cfl has no trailing ones.
    pub fn shape(&self) -> &[usize] {
        &self.stored.shape
    }

    /// Whether it has imaginary parts, which may all be zero.
    pub fn is_complex(&self) -> bool {
        self.stored.is_complex
    }

    /// Whether its type needs `f64`: it is that, or an integer of more than 16 bits.
    pub fn needs_f64(&self) -> bool {
        self.stored.number.precision() == Precision::Double
    }

    /// Its type in words, such as `complex f32` or `i16`.
    pub fn type_name(&self) -> String {
        let kind = if self.is_complex() { "complex " } else { "" };
        format!("{kind}{}", self.stored.number)
    }

    /// The elements, converted to `E`, in the file's memory order. Reading needs a few megabytes, or
    /// a few of HDF5's chunks, beside the result.
    ///
    /// # Errors
    /// [`Error::File`] if the data are damaged, beyond the range of `E`, or complex where `E` is real;
    /// [`Error::OutOfMemory`].
    pub fn read<E: Element>(&self) -> Result<ArrayD<E>> {
        let axes = self.storage_axes();
        Ok(self.read_permuted(&axes)?.permuted_axes(axes))
    }

    /// The elements in row-major order, with axis `a` of the result being the file's `axes[a]`.
    ///
    /// # Errors
    /// As for [`Variable::read`], and [`Error::InvalidArgument`] unless `axes` names each axis once.
    pub fn read_permuted<E: Element>(&self, axes: &[usize]) -> Result<ArrayD<E>> {
        let position = |axis| axes.iter().position(|&given| given == axis);
        let positions = Option::<Vec<_>>::from_iter(self.storage_axes().into_iter().map(position));
        let Some(positions) = positions.filter(|positions| positions.len() == axes.len()) else {
            let expected = format_args!("an order of the {} axes", self.shape().len());
            return Err(Error::invalid("axes", format_args!("{axes:?}"), expected));
        };
        let shape = Vec::from_iter(axes.iter().map(|&axis| self.shape()[axis]));
        let array = ArrayD::from_shape_vec(shape.clone(), zeroed_vec(shape.iter().product())?);
        let mut array = array.map_err(invalid).map_err(about(&self.path))?;
        let mut in_storage = array.view_mut().permuted_axes(positions);
        (self.stored.source)(&mut |block| store(&mut in_storage, &block))
            .map_err(about(&self.path))?;
        Ok(array)
    }

    fn storage_axes(&self) -> Vec<usize> {
        in_storage_order(
            &Vec::from_iter(0..self.shape().len()),
            self.stored.is_column_major,
        )
    }
}

fn store<E: Element>(array: &mut ArrayViewMutD<'_, E>, block: &Block<'_>) -> io::Result<()> {
    let Block {
        ranges,
        parts,
        values,
    } = *block;
    if Number::of::<E>() == Number::F32 {
        values.iter().try_for_each(|&value| check_fits_f32(value))?;
    }
    let mut imaginary = values.iter().skip(parts.count() - 1).step_by(parts.count());
    if !E::IS_COMPLEX && parts != Parts::Real && imaginary.any(|&part| part != 0.0) {
        let reason = "it has imaginary parts, but real numbers are needed";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    // An innermost axis of one element would make the loops slow.
    let mut to = array
        .slice_each_axis_mut(|axis| ranges[axis.axis.index()].clone().into())
        .squeeze();
    let shape = IxDyn(to.shape());
    if parts == Parts::Interleaved {
        let from = ArrayViewD::from_shape(shape, bytemuck::cast_slice(values)).map_err(invalid)?;
        to.zip_mut_with(&from, |to, &from| *to = narrowed(from));
    } else {
        let from = ArrayViewD::from_shape(shape, values).map_err(invalid)?;
        match parts {
            Parts::Real => to.zip_mut_with(&from, |to, &re| *to = narrowed(re.into())),
            _ => to.zip_mut_with(&from, |to, &im| {
                *to = narrowed(Complex::new(widened(*to).re, im))
            }),
        }
    }
    Ok(())
}

impl fmt::Display for Variable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.name.is_empty() { "" } else { ":" };
        write!(formatter, "{}{colon}{}", self.path.display(), self.name)
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{self} ({} {:?})",
            self.type_name(),
            self.shape()
        )
    }
}
