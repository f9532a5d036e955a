//! From the coils as they were measured to whitened and compressed ones, and back.

use faer::{Mat, MatRef};
use ndarray::ArrayD;
use num_complex::Complex64;

use crate::array::DeviceView;
use crate::mri::covariance::Mixture;
use crate::mri::maps::Region;
use crate::mri::partition::CoilPartition;
use crate::mri::{Array, CoilMatrix};
use crate::{Complex, Device, Note, Real, Result, Topic};

/// The coils that an image is reconstructed from.
#[derive(Debug)]
pub(in crate::mri) struct VirtualCoils<T> {
    measured: CoilPartition,
    pub partition: CoilPartition,
    is_whitened: bool,
    /// The share of the signal's energy that is left, if they are compressed.
    kept_energy: Option<f64>,
    /// Absent if they are the measured coils.
    mixing: Option<CoilMixing<T>>,
}

#[derive(Debug)]
struct CoilMixing<T> {
    on_device: CoilMatrix<T>,
    /// The same up to a factor, for calibration regions.
    on_host: Mat<Complex64>,
}

impl<T: Real> VirtualCoils<T> {
    /// `compression` takes the whitened coils.
    pub fn new(
        measured: &CoilPartition,
        whitening: Option<&Mixture>,
        compression: Option<&Mixture>,
        device: &Device,
    ) -> Result<Self> {
        let mixture = match (whitening, compression) {
            (Some(whitening), Some(compression)) => Some(whitening.then(compression)),
            _ => whitening.or(compression).cloned(),
        };
        let mixing = match mixture {
            Some(mixture) => Some(CoilMixing {
                on_device: CoilMatrix::upload(&mixture, device)?,
                on_host: mixture.normalised(),
            }),
            None => None,
        };
        Ok(Self {
            measured: measured.clone(),
            partition: match compression {
                Some(compression) => measured.with_total(compression.matrix.nrows()),
                None => measured.clone(),
            },
            is_whitened: whitening.is_some(),
            kept_energy: compression.map(|compression| compression.kept_energy),
            mixing,
        })
    }

    /// For a reconstruction that transforms so many `coils_at_once`.
    pub fn note(&self, coils_at_once: usize) -> Note {
        let mut parts = vec![self.measured.total().to_string()];
        if self.is_whitened {
            parts.push("whitened".into());
        }
        if let Some(share) = self.kept_energy {
            let (coils, percent) = (self.partition.total(), 100.0 * share);
            parts.push(format!(
                "compressed to {coils} with {percent:.2}% of the energy"
            ));
        }
        if let ranks @ 2.. = self.partition.ranks().count() {
            parts.push(format!("on {ranks} ranks"));
        }
        if coils_at_once < self.partition.own().len() {
            parts.push(format!("{coils_at_once} at a time for lack of memory"));
        }
        Note::new(Topic::Coils, parts.join(", "))
    }

    /// This rank's virtual coils at `home`, from its measured ones.
    pub fn mix<'a>(
        &self,
        measured: DeviceView<'a, Complex<T>>,
        home: &Device,
    ) -> Result<DeviceView<'a, Complex<T>>> {
        let Some(mixing) = &self.mixing else {
            return measured.moved_to(home);
        };
        let own = self.partition.own();
        let mut mixed = Array::zeros(home, &[&[own.len()], measured.entry_shape()].concat())?;
        let matrix = mixing.on_device.matrix();
        self.measured.mix_into(matrix, own, &measured, &mut mixed)?;
        Ok(mixed.into())
    }

    /// The reverse, less what compression dropped, for the caller.
    pub fn unmix(&self, mixed: &Array<T>) -> Result<ArrayD<Complex<T>>> {
        let Some(mixing) = &self.mixing else {
            return mixed.to_host();
        };
        let own = self.measured.own();
        let shape = [&[own.len()], mixed.entry_shape()].concat();
        let matrix = mixing.on_device.pseudo_inverse();
        let mut measured = Array::host_zeros(&shape)?;
        self.partition.mix_into(matrix, own, mixed, &mut measured)?;
        measured.into_host()
    }

    /// A calibration region of all measured coils, in all virtual ones.
    pub fn mix_region(&self, region: &Region) -> Region {
        let Some(mixing) = &self.mixing else {
            return region.clone();
        };
        let values = region.values.as_slice().expect("it is in row-major order");
        let cells = values.len() / self.measured.total();
        let mixed =
            &mixing.on_host * MatRef::from_row_major_slice(values, self.measured.total(), cells);
        let elements = (0..mixed.nrows() * cells).map(|at| mixed[(at / cells, at % cells)]);
        let shape = [&[mixed.nrows()], region.lengths()].concat();
        Region {
            values: ArrayD::from_shape_vec(shape, elements.collect()).expect("they are so many"),
            ..*region
        }
    }
}
