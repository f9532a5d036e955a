//! Noise prewhitening and coil compression.

use faer::{Mat, Scale};
use ndarray::Array2;
use num_complex::Complex64;

use super::coil_axis::{mixed, split_coils};
use super::eigen::{Eigen, sum_over};
use crate::scalar::{narrowed, widened};
use crate::{Complex, Device, DeviceArray, Error, Ranks, Real, Result};

/// Noise this much weaker than the strongest, in roundings of its variance, counts as none.
const SINGULAR: f64 = 10.0;

/// A matrix that mixes coils into other coils. Apply it to the samples, and to any maps made for them.
///
/// The covariance of the coils is summed on the device, and its eigenvectors are found on the host.
///
/// ```
/// use larmor::mri::{self, CoilMatrix, Phantom};
/// use larmor::{Device, DeviceArray};
///
/// let samples = Phantom::new(&[16, 16], 8)?.samples::<f32>(&mri::radial(4, 16)?)?;
/// let samples = DeviceArray::from_host(&Device::cpu(), &samples)?;
/// let compression = CoilMatrix::compression(&samples, 5)?;
/// assert!(compression.kept_energy() > 0.99);
/// let fewer = compression.apply(&samples)?;
/// assert_eq!(fewer.shape(), [5, 64]);
/// assert!(compression.undo(&fewer)?.norm()? > 0.99 * samples.norm()?);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct CoilMatrix<T> {
    matrix: DeviceArray<Complex<T>>,
    pseudo_inverse: DeviceArray<Complex<T>>,
    kept_energy: f64,
}

/// `Σ x[a] conj(x[b]) / ‖x‖²` over the columns so far, and that norm.
pub(super) struct Covariance {
    argument: &'static str,
    products: Mat<Complex64>,
    norm: f64,
}

impl Covariance {
    pub fn new(argument: &'static str, coils: usize) -> Result<Self> {
        Eigen::check_size("the number of coils", [coils])?;
        Ok(Self {
            argument,
            products: Mat::zeros(coils, coils),
            norm: 0.0,
        })
    }

    fn of<T: Real>(argument: &'static str, x: &DeviceArray<Complex<T>>) -> Result<Self> {
        let mut covariance = Self::new(argument, split_coils(argument, x)?.0)?;
        covariance.add(x).map(|()| covariance)
    }

    pub fn add<T: Real>(&mut self, x: &DeviceArray<Complex<T>>) -> Result<()> {
        let norm = x.finite_norm(self.argument)?;
        let gram = x
            .gram(T::rounded(1.0 / norm).min(T::max_value()))?
            .to_host()?;
        self.rescale(self.norm.hypot(norm));
        let weight = if norm == 0.0 {
            0.0
        } else {
            (norm / self.norm).powi(2)
        };
        let coils = self.products.nrows();
        self.products += Mat::from_fn(coils, coils, |a, b| widened(gram[[a, b]]) * weight);
        Ok(())
    }

    /// Takes in the columns that other ranks have added.
    pub fn combine(&mut self, ranks: &Ranks) -> Result<()> {
        self.rescale(ranks.norm(self.norm)?);
        sum_over(ranks, &mut self.products)
    }

    fn rescale(&mut self, norm: f64) {
        if norm > 0.0 {
            self.products *= Scale(Complex64::from((self.norm / norm).powi(2)));
        }
        self.norm = norm;
    }

    fn principal_components(&self) -> Result<Eigen> {
        Eigen::of(self.argument, &self.products)
    }
}

impl<T: Real> CoilMatrix<T> {
    /// Makes noise like `noise`, of shape `[coils, samples]`, uncorrelated and of variance 1: the
    /// inverse square root of its covariance.
    ///
    /// ```
    /// use larmor::{Complex, Device, DeviceArray, mri::CoilMatrix, ndarray::array};
    ///
    /// let noise = array![[2.0f32, 2.0], [5.0, -5.0]].mapv(Complex::from);
    /// let noise = DeviceArray::from_host(&Device::cpu(), &noise)?;
    /// let white = CoilMatrix::whitening(&noise)?.apply(&noise)?.to_host()?;
    /// assert!(white.iter().all(|value| (value.norm() - 1.0).abs() < 1e-5));
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for noise that is not finite or whose covariance is singular, as
    /// with a dead coil or fewer samples than coils; [`Error::TooLarge`] above 4096 coils.
    pub fn whitening(noise: &DeviceArray<Complex<T>>) -> Result<Self> {
        let covariance = Covariance::of("noise", noise)?;
        let (Eigen { values, vectors }, norm) =
            (covariance.principal_components()?, covariance.norm);
        let (coils, floor) = (values.len(), SINGULAR * T::epsilon().into() * values[0]);
        let rank = values.iter().filter(|&&value| value > floor).count();
        if rank < coils {
            let value = format_args!("of rank {rank}, with shape {:?}", noise.shape());
            let expected = format_args!(
                "of rank {coils}: more samples than coils, and no dead or repeated coil"
            );
            return Err(Error::invalid("noise", value, expected));
        }
        let samples = (noise.len() / coils) as f64;
        let gain = |mode: usize| (samples / values[mode]).sqrt() / norm;
        let power = |exponent: i32| {
            let scaled = |coil, mode| vectors[(coil, mode)] * gain(mode).powi(exponent);
            Mat::from_fn(coils, coils, scaled) * vectors.adjoint()
        };
        Self::upload(noise.device(), [power(1), power(-1)], 1.0)
    }

    /// Keeps the `coils` strongest combinations in `samples`, by their singular value decomposition.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for samples that are not finite, or unless `coils` is from 1 to
    /// their number of coils; [`Error::TooLarge`] above 4096 coils.
    pub fn compression(samples: &DeviceArray<Complex<T>>, coils: usize) -> Result<Self> {
        let (given, _) = split_coils("samples", samples)?;
        if !(1..=given).contains(&coils) {
            return Err(Error::invalid(
                "coils",
                coils,
                format_args!("from 1 to {given}"),
            ));
        }
        Self::strongest(
            &Covariance::of("samples", samples)?,
            coils,
            samples.device(),
        )
    }

    pub(super) fn strongest(
        covariance: &Covariance,
        coils: usize,
        device: &Device,
    ) -> Result<Self> {
        let Eigen { values, vectors } = covariance.principal_components()?;
        let lost = values[coils..].iter().sum::<f64>().max(0.0);
        let kept = vectors.subcols(0, coils);
        Self::upload(
            device,
            [kept.adjoint().to_owned(), kept.to_owned()],
            1.0 - lost,
        )
    }

    fn upload(device: &Device, pair: [Mat<Complex64>; 2], kept_energy: f64) -> Result<Self> {
        let [matrix, pseudo_inverse] = pair.map(|matrix| {
            let values = Array2::from_shape_fn(matrix.shape(), |index| narrowed(matrix[index]));
            DeviceArray::from_host(device, &values)
        });
        Ok(Self {
            matrix: matrix?,
            pseudo_inverse: pseudo_inverse?,
            kept_energy,
        })
    }

    /// `y[a] = Σ matrix[a, c] · x[c]`, for an array whose first axis is the coils.
    ///
    /// # Errors
    /// [Those of every operation](DeviceArray#operations), or [`Error::OutOfMemory`].
    pub fn apply(&self, x: &DeviceArray<Complex<T>>) -> Result<DeviceArray<Complex<T>>> {
        mixed(&self.matrix, x)
    }

    /// Takes an array back to the original coils, less what a compression dropped.
    ///
    /// # Errors
    /// As for [`CoilMatrix::apply`].
    pub fn undo(&self, x: &DeviceArray<Complex<T>>) -> Result<DeviceArray<Complex<T>>> {
        mixed(&self.pseudo_inverse, x)
    }

    /// Of shape `[new coils, coils]`.
    pub fn matrix(&self) -> &DeviceArray<Complex<T>> {
        &self.matrix
    }

    pub(super) fn pseudo_inverse(&self) -> &DeviceArray<Complex<T>> {
        &self.pseudo_inverse
    }

    /// The share of the samples' energy that a compression keeps. Whitening keeps all.
    pub fn kept_energy(&self) -> f64 {
        self.kept_energy
    }
}
