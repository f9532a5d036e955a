//! Buffers and streams of the crate `cust`, which shares each GPU's primary context with us.

use std::ffi::c_void;
use std::sync::Arc;

use cust::memory::{DeviceBuffer, DeviceCopy};
use cust::stream::Stream;

use crate::backend::Owner;
use crate::error::bounded_product;
use crate::{Device, DeviceArray, Error, Result, Storable};

impl<E: Storable + DeviceCopy> DeviceArray<E> {
    /// An array in a row-major `cust` buffer, with no copy. Keep a clone of the `Arc` to go on using the
    /// buffer, and order the two sides' work with [`Device::on_cust_stream`]. As between two of `cust`'s own
    /// streams, work that is not ordered may meet half-written values.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] unless `shape` has the buffer's length, [`Error::Unsupported`] unless the
    /// device is a CUDA device, and [`Error::InvalidArgument`] for a buffer of another context.
    ///
    /// # Example
    /// ```no_run
    #[doc = include_str!("../examples/cust.rs")]
    /// ```
    pub fn from_cust(
        device: &Device,
        buffer: impl Into<Arc<DeviceBuffer<E>>>,
        shape: &[usize],
    ) -> Result<Self> {
        let buffer = buffer.into();
        device.as_cuda()?;
        let length = bounded_product("the number of elements", shape.iter().copied(), usize::MAX)?;
        if buffer.len() != length {
            return Err(Error::shape("buffer", &[buffer.len()], &[length]));
        }
        let memory = buffer.as_device_ptr().as_raw() as *mut c_void;
        // SAFETY: the buffer has these elements, and the array keeps it until its work is done.
        unsafe { Self::owned_by(Owner::Shared { _holder: buffer }, device, memory, shape) }
    }
}

impl Device {
    /// [`Device::on_cuda_stream`], for a stream of `cust`. [`DeviceArray::from_cust`] has an example.
    ///
    /// # Errors
    /// As for [`Device::on_cuda_stream`].
    pub fn on_cust_stream<R>(&self, stream: &Stream, work: impl FnOnce() -> R) -> Result<R> {
        // SAFETY: the stream is borrowed, and events order streams of other contexts or are refused.
        unsafe { self.on_cuda_stream(stream.as_inner().cast(), work) }
    }
}
