//! The transform that is non-uniform on both sides.
//!
//! The [`extents`] of both clouds are centred, which takes a phase factor on each side. Values are
//! spread from their positions to a lattice, which is the image of an ordinary transform to the
//! frequencies, and there the spreading window is divided out. [`search`] sizes these two stages so
//! that they keep their [`promise`], and [`stages`] plans them from what is worked out [`on_host`] or [`on_gpu`].

mod builder;
mod clouds;
mod extents;
mod on_gpu;
mod on_host;
mod promise;
mod search;
mod stages;
#[cfg(test)]
mod tests;

use std::fmt;

use builder::Given;
pub use builder::Type3Builder;
use clouds::Clouds;
use ndarray::{ArrayD, ArrayRef, AsArray, Dimension, Ix2};

use super::map_host_array;
use super::plan::{CheckedEngine, batch_axis};
use crate::array::Scratch;
use crate::{Complex, Device, DeviceArray, Real, Result};

/// A planned transform from values at scattered positions to samples at scattered frequencies, and
/// its adjoint. Neither is scaled.
///
/// ```text
/// forward   y[m] = sum over j of x[j] exp(-i k[m] · p[j])    k in radians per unit of p
/// adjoint   x[j] = sum over m of y[m] exp(+i k[m] · p[j])
/// ```
///
/// Values have the shape `[batch, positions]` and samples `[batch, frequencies]`. A batch axis of
/// length 1 may be left out. Time and memory grow with the product of the two clouds' extents along
/// each axis, and not with their distance from the origin. Threads may share a plan.
///
/// ```
/// use larmor::{Complex, Device, Type3, ndarray::array};
///
/// let (positions, frequencies) = (array![[0.0], [2.5]], array![[-1.0], [0.4], [30.0]]);
/// let type3 = Type3::<f32>::builder(&positions, &frequencies).build(&Device::cpu())?;
/// let samples = type3.forward(&array![Complex::ZERO, Complex::ONE])?;
/// assert!((samples[1] - Complex::cis(-1.0)).norm() < 3e-4);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Type3<T> {
    /// From the lattice to the positions, by interpolation alone.
    outer: CheckedEngine<T>,
    /// From the lattice to the frequencies.
    inner: CheckedEngine<T>,
    lattice: Scratch<Complex<T>>,
    /// Absent if the frequencies are centred already.
    at_positions: Option<Factors<T>>,
    at_frequencies: Factors<T>,
    grid: Vec<usize>,
    pub(crate) has_batch_axis: bool,
}

/// A diagonal matrix, with scratch for its product with an input.
struct Factors<T> {
    factors: DeviceArray<Complex<T>>,
    product: Scratch<Complex<T>>,
}

impl<T: Real> Type3<T> {
    /// Starts a plan. Both arrays have the shape `[count, axes]`, with the same one to three axes,
    /// and any strides. Each may have either precision, whatever `T` is.
    pub fn builder<'a, P: Real, K: Real>(
        positions: impl AsArray<'a, P, Ix2>,
        frequencies: impl AsArray<'a, K, Ix2>,
    ) -> Type3Builder<'a, T, P, K> {
        Type3Builder::new(Given::Views(positions.into(), frequencies.into()))
    }

    /// The same for arrays on one device. They are copied there, and a GPU with `f64` plans from them where they
    /// are, unless phases pass 10¹² radians or the tolerance is near the rounding of the largest.
    ///
    /// ```
    /// use larmor::{Complex, Device, DeviceArray, Type3, ndarray::array};
    ///
    /// let device = Device::cpu();
    /// let positions = DeviceArray::from_host(&device, &array![[0.0], [2.5]])?;
    /// let frequencies = DeviceArray::from_host(&device, &array![[-1.0], [0.4]])?;
    /// let type3 = Type3::<f32>::device_builder(&positions, &frequencies)?.build(&device)?;
    /// assert!((type3.forward(&array![Complex::ZERO, Complex::ONE])?[1] - Complex::cis(-1.0)).norm() < 3e-4);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::DeviceMismatch`](crate::Error::DeviceMismatch), and those of [`Type3Builder::build`] for the arrays.
    pub fn device_builder<'a, P: Real, K: Real>(
        positions: &DeviceArray<P>,
        frequencies: &DeviceArray<K>,
    ) -> Result<Type3Builder<'a, T, P, K>> {
        Ok(Type3Builder::new(Given::Copies(Clouds::of(
            positions,
            frequencies,
        )?)))
    }

    /// The samples of host values, which may have any strides.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`](crate::Error::ShapeMismatch),
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory), or the device's own failure.
    pub fn forward<D: Dimension>(
        &self,
        values: &ArrayRef<Complex<T>, D>,
    ) -> Result<ArrayD<Complex<T>>> {
        let batch = batch_axis(
            self.batch(),
            "values",
            values.shape(),
            &[self.position_count()],
        )?;
        let shape = [batch, &[self.frequency_count()]].concat();
        map_host_array(self.device(), values, &shape, |values, samples| {
            self.forward_into(values, samples)
        })
    }

    /// The values of host samples, which may have any strides.
    ///
    /// # Errors
    /// As for [`Type3::forward`].
    pub fn adjoint<D: Dimension>(
        &self,
        samples: &ArrayRef<Complex<T>, D>,
    ) -> Result<ArrayD<Complex<T>>> {
        let batch = batch_axis(
            self.batch(),
            "samples",
            samples.shape(),
            &[self.frequency_count()],
        )?;
        let shape = [batch, &[self.position_count()]].concat();
        map_host_array(self.device(), samples, &shape, |samples, values| {
            self.adjoint_into(samples, values)
        })
    }

    /// Overwrites `samples`, with no allocation. On a GPU the work is queued.
    ///
    /// # Errors
    /// As for [`Type3::forward`], and [`Error::DeviceMismatch`](crate::Error::DeviceMismatch).
    pub fn forward_into(
        &self,
        values: &DeviceArray<Complex<T>>,
        samples: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.check_arrays(values, samples)?;
        self.lattice.lend(|lattice| {
            match &self.at_positions {
                None => self.outer.adjoint_into(0, values, lattice),
                Some(Factors { factors, product }) => product.lend(|product| {
                    product.assign_product(factors, values)?;
                    self.outer.adjoint_into(0, product, lattice)
                }),
            }?;
            self.inner.forward_into(0, lattice, samples)
        })?;
        samples.multiply(&self.at_frequencies.factors)
    }

    /// Overwrites `values`, with no allocation. On a GPU the work is queued.
    ///
    /// # Errors
    /// As for [`Type3::forward_into`].
    pub fn adjoint_into(
        &self,
        samples: &DeviceArray<Complex<T>>,
        values: &mut DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.check_arrays(values, samples)?;
        let Factors { factors, product } = &self.at_frequencies;
        self.lattice.lend(|lattice| {
            product.lend(|product| {
                product.assign_product_conj(factors, samples)?;
                self.inner.adjoint_into(0, product, lattice)
            })?;
            self.outer.forward_into(0, lattice, values)
        })?;
        for at in self.at_positions.iter() {
            values.multiply_conj(&at.factors)?;
        }
        Ok(())
    }

    fn check_arrays(
        &self,
        values: &DeviceArray<Complex<T>>,
        samples: &DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.device().check_holds("values", values.device())?;
        self.device().check_holds("samples", samples.device())?;
        batch_axis(
            self.batch(),
            "values",
            values.shape(),
            &[self.position_count()],
        )?;
        batch_axis(
            self.batch(),
            "samples",
            samples.shape(),
            &[self.frequency_count()],
        )
        .map(drop)
    }
}

impl<T> Type3<T> {
    /// Where the plan runs.
    pub fn device(&self) -> &Device {
        &self.outer.device
    }

    /// The number of sets of values in one transform.
    pub fn batch(&self) -> usize {
        self.outer.batch
    }

    /// The number of positions.
    pub(crate) fn position_count(&self) -> usize {
        self.outer.samples[0]
    }

    /// The number of frequencies.
    pub(crate) fn frequency_count(&self) -> usize {
        self.inner.samples[0]
    }
}

impl<T> fmt::Debug for Type3<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Type3")
            .field("device", self.device())
            .field("batch", &self.batch())
            .field("positions", &self.position_count())
            .field("frequencies", &self.frequency_count())
            .field("lattice", &self.outer.shape)
            .field("grid", &self.grid)
            .field("widths", &[&self.outer.widths, &self.inner.widths])
            .finish_non_exhaustive()
    }
}
