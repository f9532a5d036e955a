//! Arrays that live on a device, and the operations on them.

mod axes;
mod axis_matrix;
mod batch;
mod buffer;
#[cfg(test)]
mod calibration_tests;
mod check;
mod convert;
mod dct;
mod descent;
mod dft;
mod differences;
mod feed;
mod foreign;
mod groups;
mod hermitian;
pub(crate) mod host;
mod indices;
pub(crate) mod launch;
mod linear;
mod magnitude;
mod mix;
mod momentum;
pub(crate) mod number;
mod part;
mod power;
mod product;
mod quantile;
mod reduce;
mod resize;
mod scratch;
mod selection;
mod shrink;
mod sinc;
mod singular;
mod sort;
#[cfg(test)]
mod tests;
mod transfer;
mod view;

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayD, ArrayRef, ArrayViewMut, Dimension};
use smallvec::SmallVec;

pub(crate) use axis_matrix::{AxisMatrix, Placement};
pub(crate) use buffer::Buffer;
pub(crate) use check::check_host_array;
pub(crate) use dct::DctLayout;
pub(crate) use descent::Descent;
pub(crate) use differences::check_difference_axes;
pub(crate) use feed::Feed;
pub(crate) use groups::{grouped, run};
pub(crate) use hermitian::Offsets;
pub use indices::Indices;
pub(crate) use mix::Mixing;
pub(crate) use momentum::Momentum;
pub use resize::Anchor;
pub(crate) use scratch::Scratch;
pub(crate) use selection::Selection;
pub(crate) use singular::SingularValues;
pub(crate) use view::DeviceView;

use crate::cpu::{HostMemory, zeroed_vec};
use crate::error::bounded_product;
use crate::scalar::Precision;
use crate::{Device, Error, Factor, Result, Storable};

/// A contiguous, row-major array of real or complex numbers on a [`Device`].
///
/// ```
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let host = array![[1.0f32, 2.0], [3.0, 4.0]];
/// let on_device = DeviceArray::from_host(&Device::cpu(), &host.t())?;
/// assert_eq!(on_device.to_host()?, host.t().into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Operations
///
/// A method named by a verb updates `self` in place, and one named `assign…` overwrites it. None
/// allocates once its kernel is loaded, and all accept empty arrays.
///
/// Operands have the shape of `self` unless the method says otherwise. The *batch* is any number of
/// leading axes, written `c` in formulas. An operand that *broadcasts* may leave them out: with
/// `self` of shape `[8, 64, 32]` it may have that shape, `[64, 32]`, `[32]` or `[]`.
///
/// Every operation returns [`Error::DeviceMismatch`] or [`Error::ShapeMismatch`], and changes
/// nothing, if an operand does not fit; and [`Error::Driver`] if a GPU fails.
///
/// ```
/// use larmor::{Complex, Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let weights = DeviceArray::from_host(&device, &array![3.0f32, 4.0])?;
/// let mut coils = DeviceArray::<Complex<f32>>::zeros(&device, &[4, 2])?;
/// coils.fill(Complex::I)?;
/// coils.multiply(&weights)?;
/// coils.scale(0.5)?;
/// assert!((coils.norm()? - 5.0).abs() < 1e-6);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct DeviceArray<E> {
    device: Device,
    shape: Shape,
    buffer: Buffer,
    element: PhantomData<E>,
}

/// Inline for all usual shapes, so that a view or a reshape allocates nothing.
type Shape = SmallVec<[usize; 6]>;

/// The elements in `shape`. Empty axes do not excuse the others, as in `ndarray`.
fn element_count<E>(shape: &[usize]) -> Result<usize> {
    let limit = isize::MAX as usize / size_of::<E>();
    let lengths = shape.iter().map(|&length| length.max(1));
    bounded_product("the number of elements", lengths, limit)?;
    Ok(shape.iter().product())
}

/// Row-major `values` as a host array.
pub(crate) fn shaped<E>(shape: &[usize], values: Vec<E>) -> Result<ArrayD<E>> {
    ArrayD::from_shape_vec(shape, values)
        .map_err(|error| Error::invalid("shape", format_args!("{shape:?}"), error))
}

impl<E: Storable> DeviceArray<E> {
    /// An array of zeros.
    ///
    /// # Errors
    /// [`Error::TooLarge`], [`Error::OutOfMemory`], [`Error::Unsupported`] for `f64` on a device
    /// without it, or [`Error::Driver`].
    pub fn zeros(device: &Device, shape: &[usize]) -> Result<Self> {
        Self::allocated(device, shape, Buffer::zeros)
    }

    /// For a caller who sets all its elements.
    pub(crate) fn unwritten(device: &Device, shape: &[usize]) -> Result<Self> {
        Self::allocated(device, shape, Buffer::unwritten)
    }

    fn allocated(
        device: &Device,
        shape: &[usize],
        allocate: fn(&Device, usize) -> Result<Buffer>,
    ) -> Result<Self> {
        if let Some(gpu) = device.gpu() {
            gpu.require(Precision::needed_for::<E>())?;
        }
        let buffer = allocate(device, element_count::<E>(shape)? * size_of::<E>())?;
        Ok(Self::on_buffer(device, shape, buffer))
    }

    /// Zeros on the CPU, for a result that [`Self::into_host`] gives to the caller. Like the caller's
    /// other host arrays, they count against no limit.
    pub(crate) fn host_zeros(shape: &[usize]) -> Result<Self> {
        let memory = HostMemory::from_vec(zeroed_vec::<E>(element_count::<E>(shape)?)?);
        Ok(Self::on_buffer(&Device::cpu(), shape, Buffer::Host(memory)))
    }

    /// A copy of `values`, which may have any strides.
    ///
    /// # Errors
    /// As for [`DeviceArray::zeros`].
    pub fn from_host<D: Dimension>(device: &Device, values: &ArrayRef<E, D>) -> Result<Self> {
        let mut array = Self::unwritten(device, values.shape())?;
        array.copy_from_host(values)?;
        Ok(array)
    }

    /// Zeros on this array's device, in its shape.
    ///
    /// # Errors
    /// As for [`DeviceArray::zeros`].
    pub fn zeros_like(&self) -> Result<Self> {
        Self::zeros(&self.device, &self.shape)
    }

    /// Overwrites this array with `values`, which may have any strides.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] unless the shapes are equal, [`Error::OutOfMemory`] if values with gaps
    /// cannot be packed on the host, or [`Error::Driver`].
    pub fn copy_from_host<D: Dimension>(&mut self, values: &ArrayRef<E, D>) -> Result<()> {
        let mismatch = || Error::shape("values", values.shape(), &self.shape);
        if values.shape() != self.shape() {
            return Err(mismatch());
        }
        if let Some(contiguous) = values.as_slice() {
            return self.buffer.write(contiguous);
        }
        let mut contiguous = zeroed_vec(self.len())?;
        let view = ArrayViewMut::from_shape(values.raw_dim(), &mut contiguous);
        view.map_err(|_| mismatch())?.assign(values);
        self.buffer.write::<E>(&contiguous)
    }

    /// A copy on the host. It waits for queued work.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] on the host, or [`Error::Driver`] if queued work failed.
    pub fn to_host(&self) -> Result<ArrayD<E>> {
        let mut values = zeroed_vec(self.len())?;
        self.buffer.read(&mut values)?;
        shaped(&self.shape, values)
    }

    /// As [`Self::to_host`], but without a copy for an array from [`Self::host_zeros`].
    pub(crate) fn into_host(mut self) -> Result<ArrayD<E>> {
        if let Buffer::Host(memory) = &mut self.buffer
            && let Some(values) = memory.take_vec()
        {
            return shaped(&self.shape, values);
        }
        self.to_host()
    }

    /// Copies the elements into `values`, in row-major order. It waits for queued work.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] for another length, or [`Error::Driver`] if queued work failed.
    pub fn copy_to_slice(&self, values: &mut [E]) -> Result<()> {
        if values.len() != self.len() {
            return Err(Error::shape("values", &[values.len()], &[self.len()]));
        }
        self.buffer.read(values)
    }

    /// Gives the same elements another shape.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `shape` has another number of elements, or [`Error::TooLarge`].
    pub fn reshape(&mut self, shape: &[usize]) -> Result<()> {
        if element_count::<E>(shape)? != self.len() {
            let expected = format!("a shape with {} elements", self.len());
            return Err(Error::invalid("shape", format_args!("{shape:?}"), expected));
        }
        self.shape.clear();
        self.shape.extend_from_slice(shape);
        Ok(())
    }

    /// The elements of an array on the CPU.
    pub(crate) fn host(&self) -> Result<&[E]> {
        self.buffer.host()
    }

    pub(crate) fn host_mut(&mut self) -> Result<&mut [E]> {
        self.buffer.host_mut()
    }
}

impl<E> DeviceArray<E> {
    /// `buffer` must be on `device`, and hold the elements of `shape`.
    fn on_buffer(device: &Device, shape: &[usize], buffer: Buffer) -> Self {
        Self {
            device: device.clone(),
            shape: Shape::from_slice(shape),
            buffer,
            element: PhantomData,
        }
    }

    /// Where the array lives.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn bytes(&self) -> u64 {
        (self.len() * size_of::<E>()) as u64
    }

    /// An *entry* is what one index of the first axis holds. An array without axes is one.
    pub(crate) fn entries(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    pub(crate) fn entry_shape(&self) -> &[usize] {
        self.shape.get(1..).unwrap_or_default()
    }

    pub(crate) fn entry_len(&self) -> usize {
        self.entry_shape().iter().product()
    }

    /// The shape without its last `trailing` axes.
    pub(crate) fn leading_axes(&self, trailing: usize) -> &[usize] {
        &self.shape[..self.shape.len().saturating_sub(trailing)]
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    pub(crate) fn buffer_mut(&mut self) -> &mut Buffer {
        &mut self.buffer
    }
}

impl<E> fmt::Debug for DeviceArray<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("DeviceArray")
            .field("device", &self.device)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}
