//! Sparsity in a wavelet basis.

use super::Prox;
use super::prox::{check_shifts, threshold};
use crate::error::check_not_negative;
use crate::linalg::Wavelet;
use crate::scalar::real;
use crate::{DeviceArray, Element, Ranks, Result};

/// `λ Σ |Ψx|` for an orthonormal [`Wavelet`] transform `Ψ`.
///
/// ```
/// use larmor::linalg::Wavelet;
/// use larmor::solve::{L1Wavelet, Prox};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let haar = Wavelet::builder(&[4]).order(1).levels(2).build(&Device::cpu())?;
/// let mut x = DeviceArray::from_host(&Device::cpu(), &array![4f32, 6.0, 4.0, 6.0])?;
/// L1Wavelet::new(haar, 2.0).prox(&mut x, 1.0)?;
/// assert_eq!(x.to_host()?.round(), array![4.0, 4.0, 4.0, 4.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct L1Wavelet<E: Element> {
    wavelet: Wavelet<E>,
    lambda: f64,
    shifts: usize,
    ranks: Ranks,
    /// The input, and the result for one shift.
    workspace: Option<[DeviceArray<E>; 2]>,
}

impl<E: Element> L1Wavelet<E> {
    /// `lambda` is finite, and zero or more.
    pub fn new(wavelet: Wavelet<E>, lambda: f64) -> Self {
        Self {
            wavelet,
            lambda,
            shifts: 1,
            ranks: Ranks::single(),
            workspace: None,
        }
    }

    /// Hides the basis's blocks by averaging the proximal map over this many shifts of the image,
    /// each at the cost of a transform and its inverse. The default is 1, 4 is usually enough, and
    /// the most is 64.
    ///
    /// The shifts are the same in every call, so solvers converge. The penalty is then the proximal
    /// average of the shifted norms, which depends on the solver's step. It is near their mean for the
    /// short steps of [`Fista`](super::Fista), and weaker with the other solvers.
    pub fn cycle_spinning(mut self, shifts: usize) -> Self {
        self.shifts = shifts;
        self
    }

    /// Divides the shifts among `ranks`, which then call it together on equal images.
    pub(crate) fn among(mut self, ranks: &Ranks) -> Self {
        self.ranks = ranks.clone();
        self
    }
}

/// The first four meet every parity of each pair of axes, and three residues or more modulo 4.
fn offsets(shift: usize) -> [usize; 3] {
    [shift / 2 + 2 * shift, shift / 2 + shift, shift]
}

impl<E: Element> Prox<E> for L1Wavelet<E> {
    fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()> {
        let threshold = real::<E>(threshold(self.lambda, step)?);
        self.prepare(x)?;
        let shrink = |image: &mut DeviceArray<E>, shift| {
            self.wavelet.analyse(image, offsets(shift))?;
            image.shrink_magnitudes(threshold)?;
            self.wavelet.synthesise(image, offsets(shift))
        };
        let Some([input, shifted]) = &mut self.workspace else {
            return shrink(x, 0);
        };
        input.assign(x)?;
        let mut own = self.ranks.share(self.shifts);
        match own.next() {
            Some(shift) => shrink(x, shift)?,
            None => x.fill(E::zero())?,
        }
        for shift in own {
            shifted.assign(input)?;
            shrink(shifted, shift)?;
            x.add(shifted)?;
        }
        self.ranks.sum(x)?;
        x.scale(real::<E>(1.0 / self.shifts as f64))
    }

    fn prepare(&mut self, like: &DeviceArray<E>) -> Result<()> {
        check_not_negative("lambda", self.lambda)?;
        check_shifts(self.shifts)?;
        self.wavelet.check(like)?;
        if self.shifts > 1 && self.workspace.is_none() {
            self.workspace = Some([like.zeros_like()?, like.zeros_like()?]);
        }
        Ok(())
    }
}
