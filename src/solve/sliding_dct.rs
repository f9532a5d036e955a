//! Sparsity in the DCT of every small block, with each coefficient's gain taken from its neighbours.

use super::Prox;
use crate::array::DctLayout;
use crate::error::{check_not_negative, check_positive};
use crate::nufft::check_image;
use crate::{Complex, DeviceArray, Error, Real, Result};

/// Shrinks the DCT of every block of 3 × 3 pixels, or 3 × 3 × 3 voxels, and averages the blocks.
///
/// Each coefficient but the block's mean is multiplied by `1 - (1 + e / t²)^(-3/4)`, where `t² = λ² · step`
/// and `e` is the mean energy of that coefficient in the 3 × 3 nearest blocks of its plane. So noise goes,
/// while an edge loses the less the stronger it is. The image is mirrored at its borders.
///
/// The parts of a coefficient along and across the phase of its block's mean have a gain each, from twice
/// their own energy. An image's phase is mostly smooth, so the second part is mostly error; this also fills
/// in partial Fourier scans. Where the mean is below `t`, and so has no phase, the two gains become one.
///
/// It is the proximal map of no convex penalty, and suits [`Fista`](super::Fista) from a fair start.
///
/// ```
/// use larmor::solve::{Prox, SlidingDct};
/// use larmor::{Complex, Device, DeviceArray, ndarray::array};
///
/// let rough = array![0.2f32, -0.2, 0.2, -0.2, 99.8, 100.2, 99.8, 100.2].mapv(Complex::from);
/// let mut x = DeviceArray::from_host(&Device::cpu(), &rough)?;
/// SlidingDct::new(&[8], 1.0).prox(&mut x, 1.0)?;
/// let x = x.to_host()?;
/// assert!(x[1].norm() < 0.1 && (x[4] - x[3]).re > 99.5);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct SlidingDct<T> {
    shape: Vec<usize>,
    lambda: f64,
    temporal_weight: Option<f64>,
    input: Option<DeviceArray<Complex<T>>>,
}

impl<T: Real> SlidingDct<T> {
    /// For arrays whose last axes are images of this `shape`. `lambda` is finite, and zero or more.
    pub fn new(shape: &[usize], lambda: f64) -> Self {
        Self {
            shape: shape.to_vec(),
            lambda,
            temporal_weight: None,
            input: None,
        }
    }

    /// Takes the first axis as frames. A block then spans three of them, and the image's last two axes.
    /// `weight` multiplies `t` for the coefficients that change with time.
    pub fn temporal(mut self, weight: f64) -> Self {
        self.temporal_weight = Some(weight);
        self
    }

    fn layout(&self, array: &[usize]) -> Result<DctLayout> {
        check_not_negative("lambda", self.lambda)?;
        check_positive("weight", self.temporal_weight.unwrap_or(1.0))?;
        check_image(&self.shape, None)?;
        // A series needs an axis of frames before its images.
        let required: &[usize] = if self.temporal_weight.is_some() {
            &[1]
        } else {
            &[]
        };
        let leading = array.strip_suffix(&self.shape[..]);
        let Some(leading) = leading.filter(|axes| axes.len() >= required.len()) else {
            let expected = [required, &self.shape].concat();
            return Err(Error::shape("x", array, &expected));
        };
        let mut lengths = self
            .shape
            .iter()
            .rev()
            .copied()
            .filter(|&length| length > 1);
        let [columns, rows, slices] = [(); 3].map(|()| lengths.next().unwrap_or(1));
        let (depth, inner, depth_weight) = match (self.temporal_weight, leading) {
            (Some(weight), &[frames @ (2..), ref others @ ..]) => {
                (frames, others.iter().product::<usize>() * slices, weight)
            }
            _ => (slices, 1, 1.0),
        };
        Ok(DctLayout {
            depth,
            inner,
            rows,
            columns,
            depth_weight,
        })
    }
}

impl<T: Real> Prox<Complex<T>> for SlidingDct<T> {
    fn prox(&mut self, x: &mut DeviceArray<Complex<T>>, step: f64) -> Result<()> {
        check_not_negative("step", step)?;
        let layout = self.layout(x.shape())?;
        // Mirroring repeats a single row, which triples the energies.
        let repeats: f64 = if layout.rows == 1 { 3.0 } else { 1.0 };
        let threshold = self.lambda * (repeats * step).sqrt();
        let least = threshold * layout.depth_weight.min(1.0);
        if x.is_empty() || least < T::min_positive_value().into() {
            return Ok(());
        }
        let input = match self.input.take() {
            Some(kept) => kept,
            None => x.zeros_like()?,
        };
        let input = self.input.insert(input);
        input.take_from(x)?;
        let most = T::max_value().into() / layout.depth_weight.max(1.0);
        x.assign_shrunk_dct(input, layout, T::rounded(threshold.min(most)))
    }

    fn prepare(&mut self, like: &DeviceArray<Complex<T>>) -> Result<()> {
        like.load_dct_kernel(self.layout(like.shape())?)?;
        self.input = None;
        self.input = Some(DeviceArray::unwritten(like.device(), like.shape())?);
        Ok(())
    }
}
