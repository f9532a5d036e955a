//! Arrays that Python lends through DLPack.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use dlpark::python::consumer::stream::no_sync;
use dlpark::python::{DlpackStream, ImportRequest, StreamArg};
use dlpark::{AllocationDeleter, DlpackFlags};
use larmor::ndarray::{ArrayView, Dimension};
use larmor::{Complex, Device, DeviceArray, Real, Storable};
use pyo3::prelude::*;

use crate::failure::{Failure, Result};

/// A number that DLPack has a code for.
pub trait Typed: bytemuck::Pod {
    const CODE: DLDataTypeCode;
    const DTYPE: DLDataType = DLDataType::scalar(Self::CODE, 8 * size_of::<Self>() as u8);
}

impl Typed for f32 {
    const CODE: DLDataTypeCode = DLDataTypeCode::FLOAT;
}

impl Typed for f64 {
    const CODE: DLDataTypeCode = DLDataTypeCode::FLOAT;
}

impl Typed for usize {
    const CODE: DLDataTypeCode = DLDataTypeCode::UINT;
}

impl<T: Real> Typed for Complex<T> {
    const CODE: DLDataTypeCode = DLDataTypeCode::COMPLEX;
}

fn dtype_name(DLDataType { code, bits, .. }: DLDataType) -> String {
    match code {
        DLDataTypeCode::INT => format!("int{bits}"),
        DLDataTypeCode::UINT => format!("uint{bits}"),
        DLDataTypeCode::FLOAT => format!("float{bits}"),
        DLDataTypeCode::COMPLEX => format!("complex{bits}"),
        DLDataTypeCode::BOOL => "bool".into(),
        DLDataTypeCode(code) => format!("DLPack's type {code} of {bits} bits"),
    }
}

/// The stride of an axis of length 1 may be anything.
fn is_row_major(shape: &[i64], strides: &[i64]) -> bool {
    let fits = |axis: usize| {
        shape[axis] == 1 || strides[axis] == shape[axis + 1..].iter().product::<i64>()
    };
    shape.contains(&0) || (0..shape.len()).all(fits)
}

/// Asks for no synchronisation: [`DlpackArray::on_stream`] orders the work, in both directions.
struct OrderedLater;

// SAFETY: it names no stream.
unsafe impl DlpackStream for OrderedLater {
    fn as_python_arg(&self, _: Python<'_>, _: DLDevice) -> PyResult<StreamArg> {
        Ok(no_sync())
    }

    unsafe fn wait_for_producer(&self, _: DLDevice, _: *mut c_void) -> PyResult<bool> {
        Ok(true)
    }
}

/// A contiguous array on the CPU or on a CUDA device. Like NumPy, we trust Python's other threads to
/// leave it alone during a call.
pub struct DlpackArray {
    pub place: Device,
    pub shape: Vec<usize>,
    dtype: DLDataType,
    bytes: Range<usize>,
    is_writable: bool,
    owner: Arc<Mutex<AllocationDeleter>>,
}

impl<'a, 'py> FromPyObject<'a, 'py> for DlpackArray {
    type Error = Failure;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> Result<Self> {
        let request = ImportRequest::new(object)?;
        let DLDevice {
            device_type,
            device_id,
        } = request.device()?;
        let (place, stream): (_, Option<&dyn DlpackStream>) = match device_type {
            DLDeviceType::CPU | DLDeviceType::CUDAHOST => (Device::cpu(), None),
            DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => {
                (Device::cuda(device_id as usize)?, Some(&OrderedLater))
            }
            other => {
                return Err(Failure::of_value(format!(
                    "an array is on {other:?}, but must be on the CPU or CUDA"
                )));
            }
        };
        let imported = request.import(stream, None)?;
        let malformed = |error: dlpark::tensor::Error| Failure::of_value(error.to_string());
        let tensor = imported.validate().map_err(malformed)?;
        if !is_row_major(
            tensor.shape(),
            &tensor.strides_or_compact().map_err(malformed)?,
        ) {
            return Err(Failure::of_value("an array is not contiguous".into()));
        }
        let start = tensor.data_ptr() as usize + tensor.byte_offset() as usize;
        Ok(Self {
            place,
            shape: tensor
                .shape()
                .iter()
                .map(|&length| length as usize)
                .collect(),
            dtype: tensor.dtype(),
            bytes: start..start + tensor.num_bytes(),
            is_writable: !imported.flags().contains(DlpackFlags::READ_ONLY),
            owner: Arc::new(imported.into_deleter().into()),
        })
    }
}

impl DlpackArray {
    pub fn holds<E: Typed>(&self) -> bool {
        self.dtype.matches(E::DTYPE)
    }

    /// Along the first axis.
    pub fn entry(&self, index: usize) -> Result<Self> {
        let Some((&entries, shape)) = self
            .shape
            .split_first()
            .filter(|(entries, _)| index < **entries)
        else {
            return Err(Failure::of_value(format!("an array has no entry {index}")));
        };
        let bytes = self.bytes.len() / entries;
        let start = self.bytes.start + index * bytes;
        Ok(Self {
            place: self.place.clone(),
            shape: shape.to_vec(),
            bytes: start..start + bytes,
            owner: self.owner.clone(),
            ..*self
        })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.place == other.place
            && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
    }

    pub fn check_beside(&self, name: &str, input: &Self) -> Result<()> {
        if self.place != input.place {
            return Err(Failure::of_value(format!(
                "`{name}` is on {}, but must be on {} as the input is",
                self.place, input.place
            )));
        }
        Ok(())
    }

    pub fn check_shape(&self, name: &str, expected: &[usize]) -> Result<()> {
        match &self.shape {
            shape if shape == expected => Ok(()),
            shape => Err(Failure::of_value(format!(
                "`{name}` has shape {shape:?}, but must have shape {expected:?}"
            ))),
        }
    }

    /// Runs `work` in the order of the stream that the array's library is on.
    pub fn on_stream<R>(
        &self,
        stream: Option<usize>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        match stream {
            // SAFETY: the package passes the live stream that PyTorch or CuPy names for this GPU.
            Some(stream) => unsafe { self.place.on_cuda_stream(stream as *mut c_void, work) }?,
            None => work(),
        }
    }

    /// Where the elements begin, once they are known to be of this type and within reach of `device`.
    fn start<E: Typed>(&self, name: &str, device: &Device) -> Result<*mut E> {
        if !self.holds::<E>() {
            let [actual, expected] = [self.dtype, E::DTYPE].map(dtype_name);
            return Err(Failure::of_type(format!(
                "`{name}` has dtype {actual}, but must have dtype {expected}"
            )));
        }
        if self.place != *device && self.place != Device::cpu() {
            return Err(Failure::of_value(format!(
                "`{name}` is on {}, but the operation runs on {device}",
                self.place
            )));
        }
        match self.bytes.start as *mut E {
            _ if self.bytes.is_empty() => Ok(std::ptr::dangling_mut()),
            start if start.is_aligned() => Ok(start),
            _ => Err(Failure::of_value(format!("`{name}` is not aligned"))),
        }
    }

    pub fn on_host<E: Typed, D: Dimension>(&self, name: &str) -> Result<ArrayView<'_, E, D>> {
        // SAFETY: these are aligned elements of this type on the host, which live as long as `self`.
        let view = unsafe {
            ArrayView::from_shape_ptr(self.shape.clone(), self.start::<E>(name, &Device::cpu())?)
        };
        view.into_dimensionality().map_err(|_| {
            let (shape, axes) = (&self.shape, D::NDIM.unwrap_or_default());
            Failure::of_value(format!(
                "`{name}` has shape {shape:?}, but must be {axes}-dimensional"
            ))
        })
    }

    /// `device`, unless that is a GPU and the array is on the host, from where it can stream.
    pub fn reached_from(&self, device: &Device) -> Device {
        if self.place == Device::cpu() && *device != self.place {
            Device::cpu()
        } else {
            device.clone()
        }
    }

    /// Calls `reader` with the array itself or, if it is on the host and `device` is a GPU, with a copy.
    pub fn read<E: Typed + Storable, R>(
        &self,
        name: &str,
        device: &Device,
        reader: impl FnOnce(DeviceArray<E>) -> Result<R>,
    ) -> Result<R> {
        let start = self.start::<E>(name, device)?;
        reader(if self.place == *device {
            // SAFETY: readers neither write nor keep the array, and its library frees in stream order.
            unsafe { DeviceArray::from_raw(device, start.cast(), &self.shape) }?
        } else {
            DeviceArray::from_host(device, &self.on_host::<E, larmor::ndarray::IxDyn>(name)?)?
        })
    }

    /// The same for a `writer` that overwrites all elements. No array that overlaps this one may be in use.
    pub fn write<E: Typed + Storable>(
        &self,
        name: &str,
        device: &Device,
        writer: impl FnOnce(&mut DeviceArray<E>) -> larmor::Result<()>,
    ) -> Result<()> {
        let start = self.start::<E>(name, device)?;
        if !self.is_writable {
            return Err(Failure::of_value(format!("`{name}` is read-only")));
        }
        if self.place == *device {
            // SAFETY: as in `read`, and the memory is writable.
            return Ok(writer(&mut unsafe {
                DeviceArray::from_raw(device, start.cast(), &self.shape)
            }?)?);
        }
        let mut result = DeviceArray::zeros(device, &self.shape)?;
        writer(&mut result)?;
        // SAFETY: these are as many writable elements on the host.
        Ok(result.copy_to_slice(unsafe { std::slice::from_raw_parts_mut(start, result.len()) })?)
    }
}
