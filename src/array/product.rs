//! Elementwise products and quotients, broadcast over the batch.

use num_traits::{One, Zero};

use super::host::{combine, update_with};
use super::launch::launch;
use super::number::{signed_imaginary, times};
use super::{DeviceArray, Factor};
use crate::backend::{Arg, Template, template};
use crate::{Element, Result};

const FILE: Template = template!("array_product.cl");

impl<E: Element> DeviceArray<E> {
    /// `self = a · self`, elementwise. `a` [broadcasts](Self#operations).
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn multiply<F: Factor<E>>(&mut self, a: &DeviceArray<F>) -> Result<()> {
        self.multiply_signed(a, E::Real::one())
    }

    /// `self = conj(a) · self`, elementwise. `a` [broadcasts](Self#operations).
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn multiply_conj<F: Factor<E>>(&mut self, a: &DeviceArray<F>) -> Result<()> {
        self.multiply_signed(a, -E::Real::one())
    }

    /// `self = a · x`, elementwise. Both [broadcast](Self#operations).
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_product<F: Factor<E>>(&mut self, a: &DeviceArray<F>, x: &Self) -> Result<()> {
        self.assign_signed_product(a, x, E::Real::one())
    }

    /// `self = conj(a) · x`, elementwise. Both [broadcast](Self#operations).
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_product_conj<F: Factor<E>>(
        &mut self,
        a: &DeviceArray<F>,
        x: &Self,
    ) -> Result<()> {
        self.assign_signed_product(a, x, -E::Real::one())
    }

    /// `self = self / a`, elementwise, and zero where `a` is zero. `a` [broadcasts](Self#operations).
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn divide_or_zero(&mut self, a: &DeviceArray<E::Real>) -> Result<()> {
        self.check_broadcasts("a", a)?;
        let Some(gpu) = self.device.gpu() else {
            let quotient = |y: E, a: E::Real| {
                if a.is_zero() {
                    E::zero()
                } else {
                    E::from_complex(y.into_complex().unscale(a))
                }
            };
            update_with(self.host_mut()?, a.host()?, quotient);
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), a.pointer()?, a.count()];
        // SAFETY: each array comes with its count, and `a` is empty only if `self` is.
        unsafe { launch::<E, E::Real, _>(gpu, FILE, "divide_or_zero", self.len(), args) }
    }

    fn multiply_signed<F: Factor<E>>(&mut self, a: &DeviceArray<F>, sign: E::Real) -> Result<()> {
        self.check_broadcasts("a", a)?;
        let Some(gpu) = self.device.gpu() else {
            let product = move |y, a| times(y, signed_imaginary::<F>(a, sign));
            update_with(self.host_mut()?, a.host()?, product);
            return Ok(());
        };
        let args = [
            self.pointer()?,
            self.count(),
            a.pointer()?,
            a.count(),
            Arg::value(sign),
        ];
        // SAFETY: each array comes with its count, and `a` is empty only if `self` is.
        unsafe { launch::<E, F, _>(gpu, FILE, "multiply", self.len(), args) }
    }

    fn assign_signed_product<F: Factor<E>>(
        &mut self,
        a: &DeviceArray<F>,
        x: &Self,
        sign: E::Real,
    ) -> Result<()> {
        self.check_broadcasts("a", a)?;
        self.check_broadcasts("x", x)?;
        let Some(gpu) = self.device.gpu() else {
            let product = move |a, x| times(x, signed_imaginary::<F>(a, sign));
            combine(self.host_mut()?, a.host()?, x.host()?, product);
            return Ok(());
        };
        let (y, sign) = (self.pointer()?, Arg::value(sign));
        let args = [
            y,
            self.count(),
            a.pointer()?,
            a.count(),
            x.pointer()?,
            x.count(),
            sign,
        ];
        // SAFETY: each array comes with its count, and an operand is empty only if `self` is.
        unsafe { launch::<E, F, _>(gpu, FILE, "assign_product", self.len(), args) }
    }
}
