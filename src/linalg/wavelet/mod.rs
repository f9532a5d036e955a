//! Orthonormal Daubechies wavelets.

mod filter;

use std::fmt;
use std::marker::PhantomData;

use filter::{Level, daubechies};

use super::Operator;
use super::shapes::{Shapes, answered_by_shapes};
use crate::array::{AxisMatrix, Placement, Scratch};
use crate::fft::cpu::as_three;
use crate::nufft::check_image;
use crate::{Device, DeviceArray, Element, Error, Real, Result};

const MAX_ORDER: usize = 10;

/// By default, an axis of the coarse band is halved while it is at least this long.
const SHORTEST_SPLIT: usize = 16;

/// The periodic Daubechies wavelet transform of images of any size. It is orthonormal, so its
/// adjoint is its inverse, and the coefficients have the image's shape.
///
/// Each level splits the corner at the origin along every axis: the first `ceil(length / 2)`
/// elements become the coarse band, and the rest the details.
///
/// ```
/// use larmor::linalg::{Operator, Wavelet};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let device = Device::cpu();
/// let haar = Wavelet::<f32>::builder(&[4]).order(1).levels(2).build(&device)?;
/// let x = DeviceArray::from_host(&device, &array![3.0, 3.0, 1.0, 1.0])?;
/// let mut y = x.zeros_like()?;
/// haar.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?.round(), array![4.0, 2.0, 0.0, 0.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Wavelet<E: Element> {
    shapes: Shapes,
    /// Two steps take a corner to the scratch array and back.
    steps: Vec<[Step<E::Real>; 2]>,
    scratch: Scratch<E>,
}

struct Step<T> {
    analysis: AxisMatrix<T>,
    synthesis: AxisMatrix<T>,
    placement: Placement,
    /// Whether this is the first split of its axis, where a shift of the image applies.
    is_first: bool,
}

/// The settings of a [`Wavelet`], from [`Wavelet::builder`].
///
/// ```
/// use larmor::Device;
/// use larmor::linalg::{Operator, Wavelet};
///
/// let wavelet = Wavelet::<f32>::builder(&[16, 16]).order(2).levels(1).batch(3).build(&Device::cpu())?;
/// assert_eq!(wavelet.input_shape(), [3, 16, 16]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct WaveletBuilder<E> {
    shape: Vec<usize>,
    batch: Option<usize>,
    order: usize,
    levels: Option<usize>,
    element: PhantomData<E>,
}

impl<E: Element> WaveletBuilder<E> {
    /// Adds a first axis of this length, which is not transformed.
    pub fn batch(mut self, batch: usize) -> Self {
        self.batch = Some(batch);
        self
    }

    /// The vanishing moments, from 1 (Haar) to 10; the filters have twice as many taps. The default is 2.
    pub fn order(mut self, order: usize) -> Self {
        self.order = order;
        self
    }

    /// How often each axis is halved, if it is long enough. By default, until it is shorter than 16.
    pub fn levels(mut self, levels: usize) -> Self {
        self.levels = Some(levels);
        self
    }

    /// Plans the transform on `device`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for the shape, batch or order, or as for [`DeviceArray::zeros`].
    pub fn build(&self, device: &Device) -> Result<Wavelet<E>> {
        let shape = check_image(&self.shape, self.batch)?;
        if !(1..=MAX_ORDER).contains(&self.order) {
            let expected = format_args!("from 1 to {MAX_ORDER}");
            return Err(Error::invalid("order", self.order, expected));
        }
        Ok(Wavelet {
            scratch: Scratch::new(device, &shape)?,
            steps: self.steps(device)?,
            shapes: Shapes::new(device, &shape, &shape),
        })
    }

    fn steps(&self, device: &Device) -> Result<Vec<[Step<E::Real>; 2]>> {
        let low_pass = daubechies(self.order);
        let shape = as_three(&self.shape, 1, |&length| length);
        let shortest = self.levels.map_or(SHORTEST_SPLIT, |_| 2);
        let (mut steps, mut corner) = (Vec::new(), shape);
        for level in 0..self.levels.unwrap_or(usize::MAX) {
            let axes: Vec<_> = (0..3).filter(|&axis| corner[axis] >= shortest).collect();
            if axes.is_empty() {
                break;
            }
            let along = |axis| Placement {
                shape,
                corner,
                axis,
                row_shift: 0,
                column_shift: 0,
            };
            let split = |axis| Step::split(device, along(axis), &low_pass, level == 0);
            for pair in axes.chunks(2) {
                let there = split(pair[0])?;
                let back = match pair.get(1) {
                    Some(&axis) => split(axis)?,
                    None => Step::copy(device, along(0))?,
                };
                steps.push([there, back]);
            }
            for axis in axes {
                corner[axis] = corner[axis].div_ceil(2);
            }
        }
        Ok(steps)
    }
}

impl<T: Real> Step<T> {
    fn split(
        device: &Device,
        placement: Placement,
        low_pass: &[f64],
        is_first: bool,
    ) -> Result<Self> {
        let length = placement.corner[placement.axis];
        let (level, size) = (Level { low_pass, length }, (length, low_pass.len()));
        Ok(Self {
            analysis: AxisMatrix::new(device, size, |row, tap| level.analysis(row, tap))?,
            synthesis: AxisMatrix::new(device, size, |row, tap| level.synthesis(row, tap))?,
            placement,
            is_first,
        })
    }

    /// The way back from the scratch array, after an odd number of splits.
    fn copy(device: &Device, placement: Placement) -> Result<Self> {
        let length = placement.corner[placement.axis];
        let identity = || AxisMatrix::new(device, (length, 1), |row, _| (row, 1.0));
        Ok(Self {
            analysis: identity()?,
            synthesis: identity()?,
            placement,
            is_first: false,
        })
    }

    fn shift(&self, shifts: [usize; 3]) -> usize {
        let Placement { corner, axis, .. } = self.placement;
        if self.is_first {
            shifts[axis] % corner[axis]
        } else {
            0
        }
    }
}

impl<E: Element> Wavelet<E> {
    /// Starts a plan for images of one to three axes.
    pub fn builder(shape: &[usize]) -> WaveletBuilder<E> {
        WaveletBuilder {
            shape: shape.to_vec(),
            batch: None,
            order: 2,
            levels: None,
            element: PhantomData,
        }
    }

    pub(crate) fn check(&self, x: &DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, x)
    }

    /// Transforms the image as if it began at `shifts`, which end with the last axis.
    pub(crate) fn analyse(&self, x: &mut DeviceArray<E>, shifts: [usize; 3]) -> Result<()> {
        self.check(x)?;
        let run = |step: &Step<_>, from: &_, to: &mut DeviceArray<E>| {
            let mut placement = step.placement;
            placement.column_shift = step.shift(shifts);
            to.assign_axis_product(&step.analysis, from, placement)
        };
        self.scratch.lend(|scratch| {
            self.steps.iter().try_for_each(|[there, back]| {
                run(there, x, scratch)?;
                run(back, scratch, x)
            })
        })
    }

    /// The inverse of [`Wavelet::analyse`].
    pub(crate) fn synthesise(&self, x: &mut DeviceArray<E>, shifts: [usize; 3]) -> Result<()> {
        self.check(x)?;
        let run = |step: &Step<_>, from: &_, to: &mut DeviceArray<E>| {
            let mut placement = step.placement;
            let length = placement.corner[placement.axis];
            placement.row_shift = (length - step.shift(shifts)) % length;
            to.assign_axis_product(&step.synthesis, from, placement)
        };
        self.scratch.lend(|scratch| {
            self.steps.iter().rev().try_for_each(|[back, there]| {
                run(there, x, scratch)?;
                run(back, scratch, x)
            })
        })
    }
}

impl<E: Element> Operator for Wavelet<E> {
    type Element = E;

    answered_by_shapes!(shapes);

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        y.assign(x)?;
        self.analyse(y, [0; 3])
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.shapes.check(x, y)?;
        x.assign(y)?;
        self.synthesise(x, [0; 3])
    }
}

impl<E: Element> fmt::Debug for Wavelet<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Wavelet")
            .field(&self.shapes)
            .finish()
    }
}
