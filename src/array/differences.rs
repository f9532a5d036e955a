//! Periodic finite differences and their adjoint.

use super::DeviceArray;
use super::check::{MAX_AXES, check_axis_count};
use super::host::for_blocks;
use super::launch::{launch, size};
use crate::backend::{Arg, Gpu, template};
use crate::{Element, Error, Result};

/// In the flat array, a step along an axis is a rotation by `stride` within runs of `span` elements.
#[derive(Clone, Copy, Default)]
struct Axis {
    stride: usize,
    span: usize,
}

fn describe_axes(shape: &[usize], axes: &[usize]) -> Result<[Axis; MAX_AXES]> {
    check_axis_count("axes", axes.len(), shape.len())?;
    let mut described = [Axis::default(); MAX_AXES];
    for (place, &axis) in axes.iter().enumerate() {
        if axis >= shape.len() || axes[..place].contains(&axis) {
            let expected = format!("distinct and below {}", shape.len());
            return Err(Error::invalid("axes", format_args!("{axes:?}"), expected));
        }
        let stride = shape[axis + 1..].iter().product();
        let span = stride * shape[axis];
        described[place] = Axis { stride, span };
    }
    Ok(described)
}

/// Refuses `axes` unless [`DeviceArray::assign_differences`] takes them for this shape.
pub(crate) fn check_difference_axes(shape: &[usize], axes: &[usize]) -> Result<()> {
    super::element_count::<u8>(shape)?;
    describe_axes(shape, axes).map(drop)
}

/// Calls `store` with each element of `block`, which begins at `start`, and `x[j] - x[i]`, where
/// `j` is `i` rotated by `shift` within runs of `span`.
fn rotated_differences<E: Element>(
    (mut start, mut block): (usize, &mut [E]),
    x: &[E],
    (shift, span): (usize, usize),
    store: impl Fn(&mut E, E),
) {
    while !block.is_empty() {
        let (own, other) = (start % span, (start + shift) % span);
        let (part, rest) = block.split_at_mut(block.len().min(span - own.max(other)));
        let pairs = x[start - own + other..].iter().zip(&x[start..]);
        for (y, (&other, &own)) in part.iter_mut().zip(pairs) {
            store(y, other - own);
        }
        (start, block) = (start + part.len(), rest);
    }
}

impl<E: Element> DeviceArray<E> {
    /// Forward differences along one to four `axes`, stacked on a new first axis:
    /// `self[a, .., i, ..] = x[.., i + 1, ..] - x[.., i, ..]` along `axes[a]`. The element after
    /// the last is the first.
    ///
    /// ```
    /// use larmor::{Device, DeviceArray, ndarray::array};
    ///
    /// let x = DeviceArray::from_host(&Device::cpu(), &array![1.0f32, 3.0, 6.0])?;
    /// let mut steps = DeviceArray::zeros(x.device(), &[1, 3])?;
    /// steps.assign_differences(&x, &[0])?;
    /// assert_eq!(steps.to_host()?, array![[2.0, 3.0, -5.0]].into_dyn());
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [Those of every operation](Self#operations), or [`Error::InvalidArgument`] unless `axes`
    /// names one to four distinct axes of `x`.
    #[doc(alias = "gradient")]
    pub fn assign_differences(&mut self, x: &Self, axes: &[usize]) -> Result<()> {
        let described = describe_axes(&x.shape, axes)?;
        self.device.check_holds("x", &x.device)?;
        self.check_shaped("self", self, &[axes.len()], &x.shape)?;
        if let Some(gpu) = self.device.gpu() {
            // SAFETY: `self` holds one array like `x` for each axis.
            return unsafe {
                self.launch_differences(gpu, "differences", x, described, axes.len())
            };
        }
        let x = x.host()?;
        for (out, Axis { stride, span }) in
            self.host_mut()?.chunks_mut(x.len().max(1)).zip(described)
        {
            for_blocks(out, 1, |start, block| {
                rotated_differences((start, block), x, (stride, span), |y, step| *y = step);
            });
        }
        Ok(())
    }

    /// The adjoint of [`Self::assign_differences`], which is minus the divergence:
    /// `self[.., i, ..] = Σ x[a, .., i - 1, ..] - x[a, .., i, ..]`. `axes` are those of `self`.
    ///
    /// # Errors
    /// As for [`Self::assign_differences`].
    #[doc(alias = "divergence")]
    pub fn assign_differences_adjoint(&mut self, x: &Self, axes: &[usize]) -> Result<()> {
        let described = describe_axes(&self.shape, axes)?;
        self.check_shaped("x", x, &[axes.len()], &self.shape)?;
        if let Some(gpu) = self.device.gpu() {
            let entry = "differences_adjoint";
            // SAFETY: `x` holds one array like `self` for each axis.
            return unsafe { self.launch_differences(gpu, entry, x, described, axes.len()) };
        }
        let (x, count) = (x.host()?, self.len());
        for_blocks(self.host_mut()?, axes.len(), |start, block| {
            block.fill(E::zero());
            for (x, Axis { stride, span }) in x.chunks(count).zip(described) {
                rotated_differences((start, block), x, (span - stride, span), |y, step| {
                    *y += step
                });
            }
        });
        Ok(())
    }

    /// # Safety
    /// The stacked array of `entry` must hold `used` arrays like the other, which `axes` describe.
    unsafe fn launch_differences(
        &self,
        gpu: &Gpu,
        entry: &'static str,
        x: &Self,
        axes: [Axis; MAX_AXES],
        used: usize,
    ) -> Result<()> {
        let (count, used) = (self.len().min(x.len()), Arg::value(used as u32));
        let [a0, a1, a2, a3] = axes.map(|axis| Arg::value([axis.stride as u64, axis.span as u64]));
        let args = [
            self.pointer()?,
            x.pointer()?,
            size(count),
            used,
            a0,
            a1,
            a2,
            a3,
        ];
        // SAFETY: the caller checked the shapes, and a rotation stays within its span.
        unsafe { launch::<E, E, _>(gpu, template!("array_differences.cl"), entry, count, args) }
    }
}
