//! Gradient delays of radial scans.

mod echoes;
mod pairs;
mod ring;
mod search;
mod spokes;

use std::fmt;

use echoes::Echo;
use ndarray::ArrayView2;
use spokes::Spokes;

use super::CoilMatrix;
use super::covariance::Mixture;
use super::partition::CoilPartition;
use crate::{Complex, DeviceArray, Error, Ranks, Real, Result, Trajectory};

/// How far the gradients' timing moves the spokes of a radial scan, in samples.
///
/// A spoke that takes the step `n` from each sample to the next is really at `k + S n`, where
///
/// ```text
/// S = | along[0]  cross    |
///     | cross     along[1] |
/// ```
///
/// So positive values put the samples further along the spoke than the trajectory says, and the echo
/// comes early. A gradient that lags behind the receiver gives a negative one.
///
/// The axes are the trajectory's two columns. A stack of stars has three, and they are then the two
/// along which the spokes run, in their order.
///
/// ```
/// use larmor::mri::{self, GradientDelays, Phantom};
/// use larmor::{Device, DeviceArray};
///
/// let nominal = mri::golden_angle(5, 32)?;
/// let real = GradientDelays::new([0.8, -0.3], 0.1)?.apply(&nominal, 32)?;
/// let samples = Phantom::new(&[16, 16], 2)?.samples::<f32>(&real)?;
///
/// let samples = DeviceArray::from_host(&Device::cpu(), &samples)?;
/// let delays = GradientDelays::estimate(&nominal, 32, &samples)?;
/// assert!((delays.along()[0] - 0.8).abs() < 0.02);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct GradientDelays {
    along: [f64; 2],
    cross: f64,
}

impl GradientDelays {
    /// Known delays: the diagonal of `S`, and the element beside it.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless they are finite.
    pub fn new(along: [f64; 2], cross: f64) -> Result<Self> {
        if !along.iter().all(|delay| delay.is_finite()) {
            return Err(Error::invalid("along", format_args!("{along:?}"), "finite"));
        }
        if !cross.is_finite() {
            return Err(Error::invalid("cross", cross, "finite"));
        }
        Ok(Self { along, cross })
    }

    /// Finds the delays at which spokes measure the same where they cross (RING: Rosenzweig, Holme
    /// and Uecker, 2019). It searches up to 4 samples along the axes, and 2 across.
    ///
    /// The trajectory is spokes of `readout` samples, one after another, in any order and units.
    /// `samples` has the shape `[coils, samples]` or `[samples]`. Of a stack, only the partition
    /// nearest the centre counts. The central 65 samples of at most 256 spokes are read back, and
    /// the host fits the three numbers.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] for samples that do not fit the trajectory.
    /// [`Error::InvalidArgument`] as for [`Self::apply`]; unless every spoke passes through the centre
    /// with 4 samples on each side, and the spokes have 3 directions well apart; for samples that are
    /// zero or not finite; and where they leave the delays uncertain by more than 0.1 samples, as noise
    /// does, or a round object in a single coil.
    pub fn estimate<T: Real>(
        trajectory: &Trajectory,
        readout: usize,
        samples: &DeviceArray<Complex<T>>,
    ) -> Result<Self> {
        Self::estimate_on_ranks(trajectory, readout, samples, &Ranks::single())
    }

    /// The same from the coils of all `ranks`, which call this together.
    ///
    /// # Errors
    /// As for [`Self::estimate`], or [that of another rank](Ranks#errors).
    pub fn estimate_on_ranks<T: Real>(
        trajectory: &Trajectory,
        readout: usize,
        samples: &DeviceArray<Complex<T>>,
        ranks: &Ranks,
    ) -> Result<Self> {
        let coils = CoilPartition::of_samples(ranks, samples, trajectory.len())?;
        Self::estimate_whitened(trajectory, readout, samples, None, &coils)
    }

    /// The same after whitening with any `noise` of this rank's coils.
    pub(crate) fn estimate_whitened<T: Real>(
        trajectory: &Trajectory,
        readout: usize,
        samples: &DeviceArray<Complex<T>>,
        noise: Option<ArrayView2<'_, Complex<T>>>,
        coils: &CoilPartition,
    ) -> Result<Self> {
        let spokes = Spokes::of(trajectory, readout)?.central()?;
        // All ranks must refuse together, since a caller may go on to other samples.
        let norm = samples.finite_norm("samples");
        if coils.any(norm.is_err())? {
            norm?;
            let value = "not finite on another rank";
            return Err(Error::invalid("samples", value, "finite"));
        }
        let echoes = Echo::read(spokes, readout, |picks| {
            let picked = coils.gather_at(samples, picks, samples.device())?;
            match noise {
                Some(noise) => {
                    let whitening = Mixture::whitening_of_ranks(noise, coils, picked.device())?;
                    CoilMatrix::upload(&whitening, picked.device())?.apply(&picked)
                }
                None => Ok(picked),
            }
        })?;
        let [first, second, cross] = ring::fit(&echoes)?;
        Self::new([first, second], cross)
    }

    /// The diagonal of `S`.
    pub fn along(&self) -> [f64; 2] {
        self.along
    }

    /// The element beside the diagonal. It is zero unless the image's axes are oblique to the
    /// gradients', or the gradients are coupled.
    pub fn cross(&self) -> f64 {
        self.cross
    }

    /// Where the samples really are, in the trajectory's units. It is spokes of `readout` samples,
    /// which need not pass through the centre.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless `readout` is at least 2 and divides the number of samples,
    /// and the spokes are straight, evenly sampled, and in 2D or in the planes of a stack.
    pub fn apply(&self, trajectory: &Trajectory, readout: usize) -> Result<Trajectory> {
        let spokes = Spokes::of(trajectory, readout)?;
        let mut points = trajectory.points().to_owned();
        let readouts = points.axis_chunks_iter_mut(ndarray::Axis(0), readout);
        for (mut points, step) in readouts.zip(spokes.steps()) {
            let shift = shift([self.along[0], self.along[1], self.cross], step);
            for (axis, shift) in spokes.axes().into_iter().zip(shift) {
                points.column_mut(axis).mapv_inplace(|k| k + shift);
            }
        }
        Trajectory::new(&points, trajectory.units().clone())
    }
}

impl fmt::Display for GradientDelays {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Adding zero drops the sign of what rounds to it.
        let [first, second, cross] = [self.along[0], self.along[1], self.cross]
            .map(|delay| (1e3 * delay).round() / 1e3 + 0.0);
        write!(
            formatter,
            "{first:.3} and {second:.3} samples along the axes, {cross:.3} across"
        )
    }
}

/// The diagonal of `S`, and then the element beside it.
type Delays = [f64; 3];

type Vector = [f64; 2];

fn shift([first, second, cross]: Delays, [x, y]: Vector) -> Vector {
    [first * x + cross * y, cross * x + second * y]
}

/// The area that two vectors span, with its sign.
fn wedge(a: Vector, b: Vector) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}
