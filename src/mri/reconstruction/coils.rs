//! From the coils as they were measured to whitened and compressed ones, and back.

use ndarray::ArrayD;

use crate::mri::Array;
use crate::mri::CoilMatrix;
use crate::mri::coil_matrix::Covariance;
use crate::mri::share::Share;
use crate::{Complex, Device, DeviceArray, Real, Result};

#[derive(Debug)]
pub(super) struct Coils<T> {
    pub measured: Share,
    pub mixed: Share,
    pub whitening: Option<CoilMatrix<T>>,
    pub compression: Option<CoilMatrix<T>>,
}

impl<T: Real> Coils<T> {
    /// `noise` is that of this rank's coils.
    pub fn new(measured: Share, noise: Option<Array<T>>, device: &Device) -> Result<Self> {
        let whitening =
            noise.map(|noise| CoilMatrix::whitening(&measured.gathered(noise, device)?));
        Ok(Self {
            whitening: whitening.transpose()?,
            compression: None,
            mixed: measured.clone(),
            measured,
        })
    }

    /// All measured coils' values, whitened, in an array of their own.
    pub fn whitened(&self, values: &Array<T>) -> Result<Array<T>> {
        (self.whitening.as_ref()).map_or_else(|| values.try_clone(), |matrix| matrix.apply(values))
    }

    /// Finds the `kept` strongest combinations. Without the weights, the crowded centre of k-space would
    /// decide alone.
    pub fn compress(
        &mut self,
        kept: usize,
        samples: &Array<T>,
        weights: &DeviceArray<T>,
        reproducible: bool,
    ) -> Result<()> {
        let (device, ranks) = (weights.device(), &self.measured.ranks);
        let mut covariance = Covariance::new("samples", self.measured.total)?;
        let mut turns = (0..ranks.count()).cycle();
        self.measured
            .for_columns(samples, (device, reproducible), |start, columns| {
                if turns.next() != Some(ranks.rank()) {
                    return Ok(());
                }
                let mut weighted = self.whitened(columns)?;
                let mut roots = DeviceArray::<T>::zeros(device, columns.entry_shape())?;
                roots.assign_part(weights, start)?;
                roots.sqrt()?;
                weighted.multiply(&roots)?;
                covariance.add(&weighted)
            })?;
        covariance.combine(ranks)?;
        self.compression = Some(CoilMatrix::strongest(&covariance, kept, device)?);
        self.mixed = Share::even(ranks, kept);
        Ok(())
    }

    fn matrices(&self) -> impl DoubleEndedIterator<Item = &CoilMatrix<T>> {
        self.whitening.iter().chain(&self.compression)
    }

    /// This rank's mixed coils at `home`, from its measured ones.
    pub fn mix(&self, array: Array<T>, home: &Device) -> Result<Array<T>> {
        let matrices = Vec::from_iter(self.matrices().map(CoilMatrix::matrix));
        if matrices.is_empty() {
            return array.moved_to(home);
        }
        let mut mixed = Array::zeros(
            home,
            &[&[self.mixed.own.len()], array.entry_shape()].concat(),
        )?;
        self.measured
            .mix_into(&matrices, &array, (&self.mixed.own, &mut mixed))?;
        Ok(mixed)
    }

    /// The reverse, less what compression dropped.
    pub fn unmix(&self, array: &Array<T>) -> Result<ArrayD<Complex<T>>> {
        let matrices = Vec::from_iter(self.matrices().rev().map(CoilMatrix::pseudo_inverse));
        let own = &self.measured.own;
        Array::for_caller(&[&[own.len()], array.entry_shape()].concat(), |measured| {
            self.mixed.mix_into(&matrices, array, (own, measured))
        })
    }
}
