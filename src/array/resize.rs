//! Padding and cropping.

use super::DeviceArray;
use super::check::MAX_AXES;
use super::host::for_row_parts;
use super::launch::launch;
use crate::backend::{Arg, template};
use crate::{Element, Error, Result};

/// The element of each axis that stays in place when an array is padded or cropped.
///
/// ```
/// use larmor::{Anchor, Device, DeviceArray, ndarray::array};
///
/// let x = DeviceArray::from_host(&Device::cpu(), &array![1f32, 2.0])?;
/// let mut padded = DeviceArray::zeros(x.device(), &[4])?;
/// padded.assign_resized(&x, Anchor::Centre)?;
/// assert_eq!(padded.to_host()?, array![0.0, 1.0, 2.0, 0.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Anchor {
    /// Index 0.
    Start,
    /// Index `length / 2`, rounded down, which is the origin of the transform.
    Centre,
}

impl Anchor {
    fn index(self, length: usize) -> usize {
        match self {
            Self::Start => 0,
            Self::Centre => length / 2,
        }
    }
}

/// `axes` holds the lengths in `out` and in `x`, innermost first.
fn resize_on_host<E: Element>(
    out: &mut [E],
    x: &[E],
    axes: [[usize; 2]; MAX_AXES],
    anchor: Anchor,
) {
    let [[row_length, source_length], outer_axes @ ..] = axes;
    let source_row = |mut outer: usize| {
        let (mut source, mut stride) = (0, source_length);
        for [to, from] in outer_axes {
            let position = (outer % to + anchor.index(from)).checked_sub(anchor.index(to));
            source += position.filter(|&position| position < from)? * stride;
            (outer, stride) = (outer / to, stride * from);
        }
        Some(&x[source + outer * stride..][..source_length])
    };
    for_row_parts(out, row_length, |start, part| {
        let row = source_row(start / row_length).unwrap_or_default();
        let first = start % row_length + anchor.index(source_length);
        let origin = anchor.index(row_length);
        let (before, rest) = part.split_at_mut(origin.saturating_sub(first).min(part.len()));
        let source = row.get(first.saturating_sub(origin)..).unwrap_or_default();
        let (inside, after) = rest.split_at_mut(source.len().min(rest.len()));
        before.fill(E::zero());
        inside.copy_from_slice(&source[..inside.len()]);
        after.fill(E::zero());
    });
}

impl<E: Element> DeviceArray<E> {
    /// Copies `x`, cropping each axis that is shorter here and padding each that is longer with
    /// zeros. The last four axes may differ. Resizing back is the adjoint.
    ///
    /// Along an axis, `self[i] = x[i - a + b]`, where `a` and `b` are the anchor's indices here and in `x`.
    ///
    /// ```
    /// use larmor::{Anchor, Device, DeviceArray, ndarray::array};
    ///
    /// let x = DeviceArray::from_host(&Device::cpu(), &array![1.0f32, 2.0, 3.0])?;
    /// let mut padded = DeviceArray::zeros(x.device(), &[4])?;
    /// padded.assign_resized(&x, Anchor::Centre)?;
    /// assert_eq!(padded.to_host()?, array![0.0, 1.0, 2.0, 3.0].into_dyn());
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [Those of every operation](Self#operations), or [`Error::InvalidArgument`] if `x` has
    /// another number of axes.
    #[doc(alias = "pad", alias = "crop", alias = "tensor_copy")]
    pub fn assign_resized(&mut self, x: &Self, anchor: Anchor) -> Result<()> {
        if x.shape.len() != self.shape.len() {
            let expected = format!("an array with {} axes", self.shape.len());
            return Err(Error::invalid(
                "x",
                format_args!("of shape {:?}", x.shape),
                expected,
            ));
        }
        let batch = self.leading_axes(MAX_AXES);
        self.check_shaped("x", x, batch, &x.shape[batch.len()..])?;
        let mut lengths = self.shape.iter().zip(&x.shape).rev();
        let axes =
            std::array::from_fn(|_| lengths.next().map_or([1, 1], |(&to, &from)| [to, from]));
        let Some(gpu) = self.device.gpu() else {
            resize_on_host(self.host_mut()?, x.host()?, axes, anchor);
            return Ok(());
        };
        let [a0, a1, a2, a3] = axes.map(|lengths| Arg::value(lengths.map(|n| n as u64)));
        let centred = Arg::value(u32::from(anchor == Anchor::Centre));
        let args = [
            self.pointer()?,
            self.count(),
            x.pointer()?,
            centred,
            a0,
            a1,
            a2,
            a3,
        ];
        let file = template!("array_tensor.cl");
        // SAFETY: the batches are equal, and the kernel reads only within the lengths of `x`.
        unsafe { launch::<E, E, _>(gpu, file, "resize", self.len(), args) }
    }
}
