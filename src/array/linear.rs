//! Copies, fills, scalings and sums of whole arrays.

use num_complex::Complex;
use num_traits::One;

use super::host::{combine, update, update_with};
use super::launch::launch;
use super::number::times;
use super::{Buffer, DeviceArray, Factor};
use crate::backend::{Arg, Template, template};
use crate::scalar::real;
use crate::{Element, Result};

const FILE: Template = template!("array_linear.cl");

impl<E: Element> DeviceArray<E> {
    /// A copy on the same device.
    ///
    /// # Errors
    /// As for [`DeviceArray::zeros`].
    pub fn try_clone(&self) -> Result<Self> {
        let mut copy = Self::unwritten(&self.device, &self.shape)?;
        copy.assign(self)?;
        Ok(copy)
    }

    /// A copy of `values` as elements that may be complex: `values + 0i`.
    ///
    /// # Errors
    /// As for [`DeviceArray::zeros`].
    pub fn from_real(values: &DeviceArray<E::Real>) -> Result<Self> {
        let mut copy = Self::unwritten(&values.device, &values.shape)?;
        copy.assign_real(values)?;
        Ok(copy)
    }

    pub(crate) fn assign_real(&mut self, values: &DeviceArray<E::Real>) -> Result<()> {
        values.check_is("values", &self.device, &self.shape)?;
        let Some(gpu) = values.device.gpu() else {
            let element = |_, x: E::Real| E::from_complex(Complex::from(x));
            update_with(self.host_mut()?, values.host()?, element);
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), values.pointer()?];
        // SAFETY: both arrays have that count.
        unsafe { launch::<E, E, _>(gpu, FILE, "assign_real", self.len(), args) }
    }

    /// Takes the elements of `x`, which then holds anything. Where no caller can know their addresses, the two only
    /// exchange their memory.
    pub(crate) fn take_from(&mut self, x: &mut Self) -> Result<()> {
        self.check_same("x", x)?;
        match (&mut self.buffer, &mut x.buffer) {
            (Buffer::Gpu(own), Buffer::Gpu(other)) if own.is_private() && other.is_private() => {
                std::mem::swap(own, other);
                Ok(())
            }
            _ => self.assign(x),
        }
    }

    /// `self = x`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign(&mut self, x: &Self) -> Result<()> {
        self.check_same("x", x)?;
        match &mut self.buffer {
            Buffer::Gpu(memory) => memory.copy_from(x.buffer.gpu()?)?,
            Buffer::Host(memory) => update_with(memory.as_mut_slice(), x.host()?, |_, x| x),
        }
        Ok(())
    }

    /// `self = value`, in every element.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn fill(&mut self, value: E) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            update(self.host_mut()?, move |_| value);
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), Arg::value(value)];
        // SAFETY: the kernel stays below the count.
        unsafe { launch::<E, E, _>(gpu, FILE, "fill", self.len(), args) }
    }

    /// `self = a · self`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn scale<F: Factor<E>>(&mut self, a: F) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            update(self.host_mut()?, move |y| times(y, a));
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), Arg::value(a)];
        // SAFETY: the kernel stays below the count.
        unsafe { launch::<E, F, _>(gpu, FILE, "scale", self.len(), args) }
    }

    /// Divides by `norm`, unless that is zero. Two steps serve where its reciprocal would overflow.
    pub(crate) fn unscale(&mut self, norm: f64) -> Result<()> {
        if norm == 0.0 {
            return Ok(());
        }
        let factor = real::<E>(1.0 / norm);
        if factor.into() != f64::INFINITY {
            return self.scale(factor);
        }
        let root = real::<E>(1.0 / norm.sqrt());
        self.scale(root)?;
        self.scale(root)
    }

    /// Scales to norm 1, and returns the norm before.
    pub(crate) fn normalise(&mut self) -> Result<f64> {
        let norm = self.norm()?.into();
        self.unscale(norm)?;
        Ok(norm)
    }

    /// `self = self + value`, in every element.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn add_scalar(&mut self, value: E) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            update(self.host_mut()?, move |y| y + value);
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), Arg::value(value)];
        // SAFETY: the kernel stays below the count.
        unsafe { launch::<E, E, _>(gpu, FILE, "add_scalar", self.len(), args) }
    }

    /// `self = self + x`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn add(&mut self, x: &Self) -> Result<()> {
        self.check_same("x", x)?;
        let Some(gpu) = self.device.gpu() else {
            update_with(self.host_mut()?, x.host()?, |y, x| y + x);
            return Ok(());
        };
        let args = [
            self.pointer()?,
            self.count(),
            Arg::value(E::Real::one()),
            x.pointer()?,
        ];
        // SAFETY: both arrays have that count.
        unsafe { launch::<E, E::Real, _>(gpu, FILE, "axpy", self.len(), args) }
    }

    /// `self = self - x`.
    pub(crate) fn subtract(&mut self, x: &Self) -> Result<()> {
        self.axpy(real::<E>(-1.0), x)
    }

    /// `self = a + b`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_sum(&mut self, a: &Self, b: &Self) -> Result<()> {
        self.check_same("a", a)?;
        self.check_same("b", b)?;
        let Some(gpu) = self.device.gpu() else {
            combine(self.host_mut()?, a.host()?, b.host()?, |a, b| a + b);
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), a.pointer()?, b.pointer()?];
        // SAFETY: all three arrays have that count.
        unsafe { launch::<E, E, _>(gpu, FILE, "assign_sum", self.len(), args) }
    }

    /// `self = a · x + self`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn axpy<F: Factor<E>>(&mut self, a: F, x: &Self) -> Result<()> {
        self.check_same("x", x)?;
        let Some(gpu) = self.device.gpu() else {
            update_with(self.host_mut()?, x.host()?, move |y, x| times(x, a) + y);
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), Arg::value(a), x.pointer()?];
        // SAFETY: both arrays have that count.
        unsafe { launch::<E, F, _>(gpu, FILE, "axpy", self.len(), args) }
    }

    /// `self = a · x + b · self`. A zero `b` does not clear a NaN in `self`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn axpby<F: Factor<E>>(&mut self, a: F, x: &Self, b: F) -> Result<()> {
        self.check_same("x", x)?;
        let Some(gpu) = self.device.gpu() else {
            update_with(self.host_mut()?, x.host()?, move |y, x| {
                times(x, a) + times(y, b)
            });
            return Ok(());
        };
        let (a, b) = (Arg::value(a), Arg::value(b));
        let args = [self.pointer()?, self.count(), a, x.pointer()?, b];
        // SAFETY: both arrays have that count.
        unsafe { launch::<E, F, _>(gpu, FILE, "axpby", self.len(), args) }
    }
}
