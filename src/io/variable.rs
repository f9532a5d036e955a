//! One array in a file, read straight into the type and the layout that it is wanted in.

use std::fmt;
use std::path::{Path, PathBuf};

use ndarray::{ArcArrayD, Array2, ArrayD};

use super::entry::{RunSource, Stored, in_storage_order};
use super::runs::{self, Run};
use super::store::{check, store, store_rows};
use super::{EncodingHeader, Format, about, invalid, ismrmrd, memory};
use crate::cpu::zeroed_vec;
use crate::scalar::Precision;
use crate::{Element, Error, Result};

/// An array of numbers in an [`Input`](super::Input). It prints as the `FILE:NAME` that opens it.
///
/// ```
/// use larmor::{io, ndarray::array};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("a.npy");
/// let values = array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// io::write(&path, &values)?;
/// let input = io::Input::open(&path)?;
/// let variable = input.variable()?;
/// assert_eq!((variable.shape(), &*variable.type_name()), (&[2, 3][..], "f32"));
/// assert_eq!(variable.read_permuted::<f32>(&[1, 0])?, values.t().into_dyn());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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

    /// An array in memory, with NumPy's conventions. Messages call it `label`.
    pub(crate) fn in_memory<E: Element>(label: &str, array: ArcArrayD<E>) -> Self {
        let stored = memory::stored(array);
        Self::new(label.as_ref(), Format::Npy, String::new(), stored)
    }

    /// The same array, which messages call `label`.
    pub(crate) fn labelled(&self, label: &str) -> Self {
        Self {
            path: label.into(),
            ..self.clone()
        }
    }

    /// A real array as complex numbers, whose parts lie along an `axis` of length 2.
    pub(crate) fn with_parts_along(&self, axis: usize) -> Self {
        Self {
            stored: super::pairs::as_complex(&self.stored, axis),
            ..self.clone()
        }
    }

    /// The number of elements.
    pub(crate) fn size(&self) -> usize {
        self.shape().iter().product()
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
        let positions = self.positions(axes)?;
        let mut array = self.zeros(
            axes.iter()
                .map(|&axis| self.shape()[axis])
                .collect::<Vec<_>>(),
        )?;
        let mut in_storage = array.view_mut().permuted_axes(positions);
        (self.stored.source)(&mut |block| {
            check::<E>(&block)?;
            let to = in_storage
                .slice_each_axis_mut(|axis| block.ranges[axis.axis.index()].clone().into());
            store(to, &block, |_| (..).into())
        })
        .map_err(about(&self.path))?;
        Ok(array)
    }

    /// Some `rows` of [that result](Self::read_permuted), with its first `leading` axes flattened into
    /// one and the others into another. Only these rows take memory. The whole file passes by,
    /// unless it is a cfl or an .npy that holds them in this order.
    ///
    /// ```
    /// use larmor::{io, ndarray::array};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("a.npy");
    /// // Two samples of three coils, of which the first and the last are wanted.
    /// io::write(&path, &array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
    /// let coils = io::Input::open(&path)?.variable()?.read_rows::<f32>(&[1, 0], 1, &[0, 2])?;
    /// assert_eq!(coils, array![[1.0, 4.0], [3.0, 6.0]]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Variable::read_permuted`], and [`Error::InvalidArgument`] unless the rows rise and exist.
    pub fn read_rows<E: Element>(
        &self,
        axes: &[usize],
        leading: usize,
        rows: &[usize],
    ) -> Result<Array2<E>> {
        let positions = self.positions(axes)?;
        let shape: Vec<_> = axes.iter().map(|&axis| self.shape()[axis]).collect();
        let Some((outer, inner)) = shape.split_at_checked(leading) else {
            return Err(Error::invalid(
                "leading",
                leading,
                format_args!("at most {}", shape.len()),
            ));
        };
        let [count, length] = [outer, inner].map(|lengths| lengths.iter().product::<usize>());
        if !rows.is_sorted_by(|a, b| a < b) || rows.last().is_some_and(|&last| last >= count) {
            let value = format_args!(
                "{} numbers that end in {}",
                rows.len(),
                rows[rows.len() - 1]
            );
            return Err(Error::invalid(
                "rows",
                value,
                format_args!("rising, and below {count}"),
            ));
        }
        if let Some(runs) = self.runs_in(axes) {
            let mut array = self.zeros(vec![rows.len() * length])?;
            let mut start = 0;
            for adjacent in rows.chunk_by(|a, b| a + 1 == *b) {
                let run = adjacent[0] * length..(adjacent[0] + adjacent.len()) * length;
                runs(run, &mut |block| {
                    check::<E>(&block)?;
                    let (first, end) = (start + block.ranges[0].start, start + block.ranges[0].end);
                    store(
                        array.slice_each_axis_mut(|_| (first..end).into()),
                        &block,
                        |_| (..).into(),
                    )
                })
                .map_err(about(&self.path))?;
                start += adjacent.len() * length;
            }
            return Ok(array
                .into_shape_with_order((rows.len(), length))
                .expect("it has so many"));
        }
        let mut array = if rows.len() == count {
            self.read_permuted(axes)?
        } else {
            self.zeros([&[rows.len()], inner].concat())?
        };
        if (1..count).contains(&rows.len()) {
            (self.stored.source)(&mut |block| {
                store_rows(&mut array, rows, outer, &positions, &block)
            })
            .map_err(about(&self.path))?;
        }
        array
            .into_shape_with_order((rows.len(), length))
            .map_err(invalid)
            .map_err(about(&self.path))
    }

    /// Whether [rows](Self::read_rows) with these `axes` can be read without passing the others.
    pub(crate) fn has_direct_rows(&self, axes: &[usize]) -> bool {
        self.runs_in(axes).is_some()
    }

    fn runs_in(&self, axes: &[usize]) -> Option<&RunSource> {
        let is_long = |axis: &&usize| self.shape()[**axis] > 1;
        let is_in_order = axes
            .iter()
            .filter(is_long)
            .eq(self.storage_axes().iter().filter(is_long));
        self.stored.runs.as_ref().filter(|_| is_in_order)
    }

    /// Shows all elements to `visitor`, in the file's order, with a few megabytes of memory.
    pub(crate) fn for_each_run(&self, mut visitor: impl FnMut(&Run<'_>)) -> Result<()> {
        let axes = self.storage_axes();
        let visited = (self.stored.source)(&mut |block| {
            runs::visit(&block, &axes, &mut visitor);
            Ok(())
        });
        visited.map_err(about(&self.path))
    }

    /// The first encoding of the ISMRMRD header that its HDF5 file has in the dataset called `name`, if
    /// there is such a dataset.
    pub(crate) fn ismrmrd_header(&self, name: &str) -> Result<Option<EncodingHeader>> {
        ismrmrd::lone_header(&self.path, name).map_err(about(&self.path))
    }

    /// Where each axis of the storage is among `axes`.
    fn positions(&self, axes: &[usize]) -> Result<Vec<usize>> {
        let position = |axis| axes.iter().position(|&given| given == axis);
        let positions: Option<Vec<_>> = self.storage_axes().into_iter().map(position).collect();
        positions
            .filter(|positions| positions.len() == axes.len())
            .ok_or_else(|| {
                let expected = format!("an order of the {} axes", self.shape().len());
                Error::invalid("axes", format_args!("{axes:?}"), expected)
            })
    }

    fn zeros<E: Element>(&self, shape: Vec<usize>) -> Result<ArrayD<E>> {
        let values = zeroed_vec(shape.iter().product())?;
        ArrayD::from_shape_vec(shape, values)
            .map_err(invalid)
            .map_err(about(&self.path))
    }

    fn storage_axes(&self) -> Vec<usize> {
        in_storage_order(
            &(0..self.shape().len()).collect::<Vec<_>>(),
            self.stored.is_column_major,
        )
    }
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
