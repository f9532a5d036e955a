//! Shrinking the singular values of many small matrices.

mod host;

use std::marker::PhantomData;

use num_traits::Float;

use super::launch::{kernel, size};
use super::{Buffer, DeviceArray};
use crate::backend::{Arg, template};
use crate::error::bounded_product;
use crate::{Device, Element, Result};

/// The time grows with the square of a matrix's shorter side.
const MAX_VECTORS: usize = 256;
const MAX_LENGTH: usize = 1 << 16;

/// Five to ten are usual.
const MAX_SWEEPS: u32 = 30;

/// The workspace for arrays of shape `[rows, matrices, columns]`.
///
/// Hestenes's method rotates pairs of a matrix's rows or columns, whichever are fewer, until they are
/// orthogonal, and their lengths are the singular values. Each vector is followed by a column of the
/// identity, which collects the rotations. Unlike an eigenproblem of the Gram matrix, this keeps small
/// singular values accurate. Vectors so short that together they stay below the threshold need not
/// be rotated against each other.
pub(crate) struct SingularValues<E> {
    element: PhantomData<E>,
    device: Device,
    layout: Layout,
    work: Buffer,
}

#[derive(Clone, Copy)]
struct Layout {
    shape: [usize; 3],
    vectors: usize,
    length: usize,
    vector_stride: usize,
    element_stride: usize,
}

/// Convergence is quadratic, so a sweep that meets no larger squared cosine is the last.
fn settled<T: Float>() -> T {
    T::epsilon()
}

impl<E: Element> SingularValues<E> {
    pub fn new(device: &Device, shape @ [rows, matrices, columns]: [usize; 3]) -> Result<Self> {
        let vectors = bounded_product(
            "the shorter side of a matrix",
            [rows.min(columns)],
            MAX_VECTORS,
        )?;
        let length = bounded_product(
            "the longer side of a matrix",
            [rows.max(columns)],
            MAX_LENGTH,
        )?;
        let [vector_stride, element_stride] = if rows <= columns {
            [matrices * columns, 1]
        } else {
            [1, matrices * columns]
        };
        let bytes = match device.gpu() {
            Some(_) => matrices * size_of::<E>(),
            None => matrices.div_ceil(host::LANES) * size_of::<host::Numbers<E::Real>>(),
        };
        Ok(Self {
            element: PhantomData,
            device: device.clone(),
            layout: Layout {
                shape,
                vectors,
                length,
                vector_stride,
                element_stride,
            },
            work: Buffer::zeros(device, bytes * vectors * (length + vectors))?,
        })
    }

    /// Takes `threshold` off each singular value, down to zero. The elements are at most about 1, so
    /// that no fourth power overflows.
    pub fn shrink(&mut self, x: &mut DeviceArray<E>, threshold: E::Real) -> Result<()> {
        let layout @ Layout { shape, .. } = self.layout;
        x.check_is("x", &self.device, &shape)?;
        if x.is_empty() {
            return Ok(());
        }
        let Some(gpu) = self.device.gpu() else {
            host::shrink(layout, x.host_mut()?, self.work.host_mut()?, threshold);
            return Ok(());
        };
        let small = |count: usize| Arg::value(count as u32);
        #[rustfmt::skip]
        let args = [
            x.pointer()?, self.work.gpu()?.into(), small(layout.vectors), small(layout.length),
            size(layout.vector_stride), size(layout.element_stride), small(shape[2]),
            Arg::value(threshold), Arg::value(settled::<E::Real>()), Arg::value(MAX_SWEEPS),
        ];
        let kernel = kernel::<E, E>(
            gpu,
            template!("array_singular.cl"),
            "shrink_singular_values",
        )?;
        // SAFETY: `x` has the shape for which the strides and the workspace were made.
        unsafe { kernel.launch(shape[1], args) }
    }
}
