//! Derivatives with respect to the trajectory.

mod column;
#[cfg(test)]
mod tests;

use std::f64::consts::TAU;

use column::Column;

use super::batch_axis;
use crate::array::{Scratch, shaped};
use crate::cpu::zeroed_vec;
use crate::{Complex, DeviceArray, Nufft, Real, Result, Trajectory, Units};

type Array<T> = DeviceArray<Complex<T>>;

/// A [`Nufft`] with the derivatives of its forward and adjoint with respect to the trajectory, for
/// trajectory learning (Wang and Fessler, 2023).
///
/// With `r` a pixel's index along axis `a` less `floor(N / 2)`, and `k` in radians per pixel:
///
/// ```text
/// ∂ forward(x)[m] / ∂ k[m, a] = -i forward(r · x)[m]
/// ```
///
/// So each method takes one transform for each transformed axis. It runs on device arrays and
/// allocates nothing. Gradients and displacements are real, of shape `[samples, axes]`, in the units of
/// the latest points. As in PyTorch, the gradient of a real loss `L` with respect to a complex `z` is
/// `∂L/∂Re(z) + i ∂L/∂Im(z)`.
///
/// ```
/// use larmor::{Complex, Device, DeviceArray, DifferentiableNufft, Nufft, Trajectory, Units};
/// use larmor::ndarray::array;
///
/// let (device, k) = (Device::cpu(), Trajectory::new(&array![[1.0]], Units::RadiansPerPixel)?);
/// let plan = DifferentiableNufft::new(Nufft::<f32>::builder(&[3], &k).build(&device)?)?;
/// // The sample of this image is exp(-ik), and the loss is its real part.
/// let image = DeviceArray::from_host(&device, &array![0.0, 0.0, 1.0].mapv(Complex::from))?;
/// let of_samples = DeviceArray::from_host(&device, &array![Complex::ONE])?;
/// let mut gradient = DeviceArray::zeros(&device, &[1, 1])?;
/// plan.forward_gradient(&image, &of_samples, &mut gradient)?;
/// assert!((gradient.to_host()?[[0, 0]] + 1f32.sin()).abs() < 3e-4);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct DifferentiableNufft<T> {
    nufft: Nufft<T>,
    /// For each transformed axis, `r` in a shape that broadcasts over the images.
    ramps: Vec<(usize, DeviceArray<T>)>,
    /// Radians per pixel in one unit of each axis.
    radians: [f64; 3],
    images: Scratch<Complex<T>>,
    samples: Scratch<Complex<T>>,
}

fn radians_per_unit(units: &Units, shape: &[usize]) -> [f64; 3] {
    let mut radians = [0.0; 3];
    for (axis, (radians, &length)) in radians.iter_mut().zip(shape).enumerate() {
        *radians = match units {
            Units::RadiansPerPixel => 1.0,
            Units::CyclesPerPixel => TAU,
            _ => TAU * units.field_of_view(axis) / length as f64,
        };
    }
    radians
}

impl<T: Real> DifferentiableNufft<T> {
    /// Takes a plan, and memory for one more batch of images and of samples.
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::Error::OutOfMemory).
    pub fn new(nufft: Nufft<T>) -> Result<Self> {
        let units = nufft.points.units();
        let (device, shape) = (nufft.device(), nufft.shape());
        let ramp = |axis: usize| {
            let mut values = zeroed_vec(shape[axis..].iter().product())?;
            let slices = values.chunks_mut(shape[axis + 1..].iter().product());
            for (index, slice) in slices.enumerate() {
                slice.fill(T::rounded(index as f64 - (shape[axis] / 2) as f64));
            }
            Ok((
                axis,
                DeviceArray::from_host(device, &shaped(&shape[axis..], values)?)?,
            ))
        };
        let transformed = (0..shape.len()).filter(|&axis| nufft.axes()[axis].correction.is_some());
        Ok(Self {
            ramps: transformed.map(ramp).collect::<Result<_>>()?,
            radians: radians_per_unit(units, shape),
            images: Scratch::new(device, &[&[nufft.batch()], shape].concat())?,
            samples: Scratch::new(device, &[nufft.batch(), nufft.sample_count()])?,
            nufft,
        })
    }

    /// The transform itself.
    pub fn nufft(&self) -> &Nufft<T> {
        &self.nufft
    }

    /// As [`Nufft::set_points`]. Gradients and displacements are then in this trajectory's units.
    ///
    /// # Errors
    /// As for [`Nufft::set_points`].
    pub fn set_points(&mut self, trajectory: &Trajectory) -> Result<()> {
        let set = |nufft: &mut Nufft<T>| nufft.set_points(trajectory);
        self.move_points(trajectory.points().shape(), trajectory.units(), set)
    }

    /// As [`Nufft::set_device_points`]. Gradients and displacements are then in these units.
    ///
    /// # Errors
    /// As for [`Nufft::set_device_points`].
    pub fn set_device_points<P: Real>(
        &mut self,
        points: &DeviceArray<P>,
        units: &Units,
    ) -> Result<()> {
        self.move_points(points.shape(), units, |nufft| {
            nufft.set_device_points(points, units)
        })
    }

    /// Memory comes first, so that an error leaves everything as it was.
    fn move_points(
        &mut self,
        shape: &[usize],
        units: &Units,
        set: impl FnOnce(&mut Nufft<T>) -> Result<()>,
    ) -> Result<()> {
        let nufft = &mut self.nufft;
        let resized = match *shape {
            [samples, axes] if samples != nufft.sample_count() && axes == nufft.shape().len() => {
                Some(Scratch::new(nufft.device(), &[nufft.batch(), samples])?)
            }
            _ => None,
        };
        set(nufft)?;
        self.radians = radians_per_unit(units, nufft.shape());
        if let Some(resized) = resized {
            self.samples = resized;
        }
        Ok(())
    }

    /// Overwrites `gradient` with that of a real loss with respect to the points, summed over the
    /// batch. `images` went into the forward transform, and `samples_gradient` is the loss's gradient
    /// with respect to what came out. Along an untransformed axis the gradient is zero.
    ///
    /// ```text
    /// gradient[m, a] = sum over c of Im(conj(samples_gradient[c, m]) forward(r · images)[c, m])
    /// ```
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::Error::ShapeMismatch), [`DeviceMismatch`](crate::Error::DeviceMismatch), or the device's own failure.
    pub fn forward_gradient(
        &self,
        images: &DeviceArray<Complex<T>>,
        samples_gradient: &DeviceArray<Complex<T>>,
        gradient: &mut DeviceArray<T>,
    ) -> Result<()> {
        self.check(
            ("images", images),
            ("samples_gradient", samples_gradient),
            ("gradient", gradient),
        )?;
        self.gradient(images, samples_gradient, gradient)
    }

    /// As [`DifferentiableNufft::forward_gradient`], where `samples` went into the adjoint transform.
    ///
    /// ```text
    /// gradient[m, a] = sum over c of Im(conj(samples[c, m]) forward(r · images_gradient)[c, m])
    /// ```
    ///
    /// # Errors
    /// As for [`DifferentiableNufft::forward_gradient`].
    pub fn adjoint_gradient(
        &self,
        samples: &DeviceArray<Complex<T>>,
        images_gradient: &DeviceArray<Complex<T>>,
        gradient: &mut DeviceArray<T>,
    ) -> Result<()> {
        self.check(
            ("images_gradient", images_gradient),
            ("samples", samples),
            ("gradient", gradient),
        )?;
        self.gradient(images_gradient, samples, gradient)
    }

    /// Overwrites `samples` with the derivative of the forward transform of `images` in `t`, where
    /// the points move by `t · displacement`. Untransformed axes do not move.
    ///
    /// ```text
    /// samples[c, m] = -i sum over a of displacement[m, a] forward(r · images)[c, m]
    /// ```
    ///
    /// # Errors
    /// As for [`DifferentiableNufft::forward_gradient`].
    pub fn forward_derivative(
        &self,
        images: &DeviceArray<Complex<T>>,
        displacement: &DeviceArray<T>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.check(
            ("images", images),
            ("samples", samples),
            ("displacement", displacement),
        )?;
        samples.fill(Complex::from(T::zero()))?;
        self.for_moments(images, |axis, moments| {
            self.column(axis, -1.0)
                .add_displaced(samples, displacement, moments)
        })
    }

    /// The same for the adjoint transform of `samples`. It overwrites `images`.
    ///
    /// ```text
    /// images[c] = i sum over a of r · adjoint(displacement[.., a] · samples[c])
    /// ```
    ///
    /// # Errors
    /// As for [`DifferentiableNufft::forward_gradient`].
    pub fn adjoint_derivative(
        &self,
        samples: &DeviceArray<Complex<T>>,
        displacement: &DeviceArray<T>,
        images: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.check(
            ("images", images),
            ("samples", samples),
            ("displacement", displacement),
        )?;
        images.fill(Complex::from(T::zero()))?;
        self.images.lend(|term| {
            term.reshape(images.shape())?;
            self.samples.lend(|displaced| {
                self.ramps.iter().try_for_each(|(axis, ramp)| {
                    displaced.fill(Complex::from(T::zero()))?;
                    self.column(*axis, 1.0)
                        .add_displaced(displaced, displacement, samples)?;
                    self.nufft.adjoint_into(displaced, term)?;
                    term.multiply(ramp)?;
                    images.add(term)
                })
            })
        })
    }

    /// That of `Re Σ conj(samples) forward(images)`, which is what either loss is to first order.
    fn gradient(
        &self,
        images: &Array<T>,
        samples: &Array<T>,
        gradient: &mut DeviceArray<T>,
    ) -> Result<()> {
        if self.ramps.len() < self.nufft.shape().len() {
            gradient.fill(T::zero())?;
        }
        self.for_moments(images, |axis, moments| {
            self.column(axis, 1.0)
                .assign_gradient(gradient, samples, moments)
        })
    }

    /// Calls `body` with each transformed axis and its `forward(r · images)`.
    fn for_moments(
        &self,
        images: &Array<T>,
        mut body: impl FnMut(usize, &Array<T>) -> Result<()>,
    ) -> Result<()> {
        self.images.lend(|product| {
            product.reshape(images.shape())?;
            self.samples.lend(|moments| {
                self.ramps.iter().try_for_each(|(axis, ramp)| {
                    product.assign_product(ramp, images)?;
                    self.nufft.forward_into(product, moments)?;
                    body(*axis, moments)
                })
            })
        })
    }

    fn column(&self, axis: usize, sign: f64) -> Column<T> {
        Column {
            samples: self.nufft.sample_count(),
            axes: self.nufft.shape().len(),
            axis,
            scale: T::rounded(sign * self.radians[axis]),
        }
    }

    /// Each array comes with its argument's name.
    fn check(
        &self,
        images: (&'static str, &Array<T>),
        samples: (&'static str, &Array<T>),
        points: (&'static str, &DeviceArray<T>),
    ) -> Result<()> {
        let (nufft, count) = (&self.nufft, self.nufft.sample_count());
        for ((argument, array), per_coil) in [(images, nufft.shape()), (samples, &[count])] {
            nufft.device().check_holds(argument, array.device())?;
            batch_axis(nufft.batch(), argument, array.shape(), per_coil)?;
        }
        points
            .1
            .check_is(points.0, nufft.device(), &[count, nufft.shape().len()])
    }
}
