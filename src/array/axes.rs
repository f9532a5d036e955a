//! Multiplying and dividing by the outer product of one vector per axis.

use super::check::{MAX_AXES, check_axis_count};
use super::host::for_row_parts;
use super::launch::launch;
use super::number::{reciprocal, times};
use super::{DeviceArray, Factor};
use crate::backend::{Arg, template};
use crate::{Element, Result};

#[inline(always)]
fn over<E: Element, F: Factor<E>>(value: E, divisor: F) -> E {
    if !F::IS_COMPLEX {
        return E::from_complex(value.into_complex().unscale(divisor.into_complex().re));
    }
    times(value, reciprocal(divisor))
}

/// `out = apply(out, outer product of vectors)`, with the innermost axis's vector first.
fn apply_on_host<E: Element, F: Element>(
    out: &mut [E],
    vectors: &[&[F]],
    apply: impl Fn(E, F) -> E + Sync,
) {
    let (inner, outer) = (vectors[0], &vectors[1..]);
    for_row_parts(out, inner.len(), |start, part| {
        let (mut row, mut row_factor) = (start / inner.len(), F::one());
        for vector in outer {
            row_factor *= vector[row % vector.len()];
            row /= vector.len();
        }
        for (y, &factor) in part.iter_mut().zip(&inner[start % inner.len()..]) {
            *y = apply(*y, row_factor * factor);
        }
    });
}

impl<E: Element> DeviceArray<E> {
    /// Multiplies by one vector for each of the last one to four axes. With two vectors,
    /// `self[.., i, j] *= vectors[0][i] · vectors[1][j]`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations), or
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for the wrong number of vectors.
    #[doc(alias = "tensor_multiply")]
    pub fn multiply_axes<F: Factor<E>>(&mut self, vectors: &[&DeviceArray<F>]) -> Result<()> {
        self.apply_axes(vectors, false)
    }

    /// Divides by what [`Self::multiply_axes`] multiplies by. With two vectors,
    /// `self[.., i, j] /= vectors[0][i] · vectors[1][j]`. A zero gives infinity or NaN.
    ///
    /// # Errors
    /// As for [`Self::multiply_axes`].
    #[doc(alias = "tensor_divide")]
    pub fn divide_axes<F: Factor<E>>(&mut self, vectors: &[&DeviceArray<F>]) -> Result<()> {
        self.apply_axes(vectors, true)
    }

    fn apply_axes<F: Factor<E>>(
        &mut self,
        vectors: &[&DeviceArray<F>],
        divide: bool,
    ) -> Result<()> {
        let used = vectors.len();
        check_axis_count("vectors", used, self.shape.len())?;
        for (vector, &length) in vectors.iter().rev().zip(self.shape.iter().rev()) {
            self.check_shaped("vectors", vector, &[], &[length])?;
        }
        // Innermost first. The places past `used` are filled, but not read.
        let [v0, v1, v2, v3]: [_; MAX_AXES] =
            std::array::from_fn(|axis| vectors[used.saturating_sub(axis + 1)]);
        let Some(gpu) = self.device.gpu() else {
            let vectors = &[v0.host()?, v1.host()?, v2.host()?, v3.host()?][..used];
            if divide {
                apply_on_host(self.host_mut()?, vectors, over::<E, F>)
            } else {
                apply_on_host(self.host_mut()?, vectors, times::<E, F>)
            }
            return Ok(());
        };
        #[rustfmt::skip]
        let args = [
            self.pointer()?, self.count(), Arg::value(used as u32), Arg::value(u32::from(divide)),
            v0.pointer()?, v0.count(), v1.pointer()?, v1.count(),
            v2.pointer()?, v2.count(), v3.pointer()?, v3.count(),
        ];
        let file = template!("array_tensor.cl");
        // SAFETY: each array comes with its count, and a vector is empty only if `self` is.
        unsafe { launch::<E, F, _>(gpu, file, "apply_axes", self.len(), args) }
    }
}
