//! Orthonormal Daubechies wavelets.

mod filter;

use std::fmt;
use std::marker::PhantomData;

use filter::{Level, daubechies};

use super::{Operator, check_image};
use crate::array::{AxisMatrix, Placement, Scratch};
use crate::fft::cpu::as_three;
use crate::{Device, DeviceArray, Element, Error, Result};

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
/// let haar = Wavelet::<f64>::builder(&[4]).order(1).levels(2).build(&device)?;
/// let x = DeviceArray::from_host(&device, &array![3.0, 3.0, 1.0, 1.0])?;
/// let mut y = x.zeros_like()?;
/// haar.forward_into(&x, &mut y)?;
/// assert_eq!(y.to_host()?.round(), array![4.0, 2.0, 0.0, 0.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Wavelet<E: Element> {
    device: Device,
    shape: Vec<usize>,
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
            device: device.clone(),
            shape,
        })
    }

    fn steps(&self, device: &Device) -> Result<Vec<[Step<E::Real>; 2]>> {
        let (low_pass, shape) = (
            daubechies(self.order),
            as_three(&self.shape, 1, |&length| length),
        );
        let shortest = if self.levels.is_some() {
            2
        } else {
            SHORTEST_SPLIT
        };
        let (mut steps, mut corner) = (Vec::new(), shape);
        for level in 0..self.levels.unwrap_or(usize::MAX) {
            let axes = Vec::from_iter((0..3).filter(|&axis| corner[axis] >= shortest));
            if axes.is_empty() {
                break;
            }
            let placement = |axis| Placement {
                shape,
                corner,
                axis,
                row_shift: 0,
                column_shift: 0,
            };
            let split = |axis: usize| {
                let (length, taps) = (corner[axis], low_pass.len());
                let matrix = Level {
                    low_pass: &low_pass,
                    length,
                };
                Result::Ok(Step {
                    analysis: AxisMatrix::new(device, (length, taps), |r, t| {
                        matrix.analysis(r, t)
                    })?,
                    synthesis: AxisMatrix::new(device, (length, taps), |r, t| {
                        matrix.synthesis(r, t)
                    })?,
                    placement: placement(axis),
                    is_first: level == 0,
                })
            };
            let copy = || {
                let identity = || AxisMatrix::new(device, (corner[0], 1), |row, _| (row, 1.0));
                Ok(Step {
                    analysis: identity()?,
                    synthesis: identity()?,
                    placement: placement(0),
                    is_first: false,
                })
            };
            for pair in axes.chunks(2) {
                steps.push([
                    split(pair[0])?,
                    pair.get(1).map_or_else(copy, |&axis| split(axis))?,
                ]);
            }
            axes.iter()
                .for_each(|&axis| corner[axis] = corner[axis].div_ceil(2));
        }
        Ok(steps)
    }
}

impl<T> Step<T> {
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

    pub(crate) fn check(&self, argument: &'static str, array: &DeviceArray<E>) -> Result<()> {
        array.check_is(argument, &self.device, &self.shape)
    }

    /// Transforms the image as if it began at `shifts`, which end with the last axis.
    pub(crate) fn analyse(&self, x: &mut DeviceArray<E>, shifts: [usize; 3]) -> Result<()> {
        self.check("x", x)?;
        let run = |step: &Step<_>, from: &_, to: &mut DeviceArray<E>| {
            let column_shift = step.shift(shifts);
            to.assign_axis_product(
                &step.analysis,
                from,
                Placement {
                    column_shift,
                    ..step.placement
                },
            )
        };
        self.scratch.lend(|scratch| {
            (self.steps.iter()).try_for_each(|[there, back]| {
                run(there, x, scratch)?;
                run(back, scratch, x)
            })
        })
    }

    /// The inverse of [`Wavelet::analyse`].
    pub(crate) fn synthesise(&self, x: &mut DeviceArray<E>, shifts: [usize; 3]) -> Result<()> {
        self.check("x", x)?;
        let run = |step: &Step<_>, from: &_, to: &mut DeviceArray<E>| {
            let length = step.placement.corner[step.placement.axis];
            let row_shift = (length - step.shift(shifts)) % length;
            to.assign_axis_product(
                &step.synthesis,
                from,
                Placement {
                    row_shift,
                    ..step.placement
                },
            )
        };
        self.scratch.lend(|scratch| {
            (self.steps.iter().rev()).try_for_each(|[back, there]| {
                run(there, x, scratch)?;
                run(back, scratch, x)
            })
        })
    }
}

impl<E: Element> Operator for Wavelet<E> {
    type Element = E;

    fn device(&self) -> &Device {
        &self.device
    }

    fn input_shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn forward_into(&self, x: &DeviceArray<E>, y: &mut DeviceArray<E>) -> Result<()> {
        self.check("y", y)?;
        y.assign(x)?;
        self.analyse(y, [0; 3])
    }

    fn adjoint_into(&self, y: &DeviceArray<E>, x: &mut DeviceArray<E>) -> Result<()> {
        self.check("y", y)?;
        self.check("x", x)?;
        x.assign(y)?;
        self.synthesise(x, [0; 3])
    }
}

impl<E: Element> fmt::Debug for Wavelet<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Wavelet"))
            .field("device", &self.device)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}
