//! What the main field and relaxation do to a pixel during the readout.

mod segments;

use std::f64::consts::TAU;

use ndarray::{ArcArray, ArcArray1, ArrayRef, AsArray, Axis, Dimension, Ix1, IxDyn};
pub(super) use segments::Segments;

use super::field_of_view::continued;
use crate::array::check_host_array;
use crate::cpu::check_available;
use crate::{Error, Real, Result};

/// The segments number about as many as the cycles by which pixels drift apart during the readout.
const MAX_CYCLES: f64 = 100.0;
const MAX_TIME_CONSTANTS: f64 = 200.0;

/// A shorter readout counts as this long. Equal times would otherwise admit rates that overflow.
const MIN_SECONDS: f64 = 1e-12;

/// A field map, an optional decay, and the time of each sample. In an [`Encoding`](super::Encoding),
///
/// ```text
/// y[m] = sum over n of x[n] exp(-(R2*[n] + 2πi f[n]) t[m]) exp(-i k[m] · (n - floor(N / 2)))
/// ```
///
/// So a positive `f` turns the phase the same way as a positive `k` at a positive position. Scanners
/// differ in this: if correction doubles the blur, negate the map. The image is that at time 0.
///
/// ```
/// use larmor::linalg::Operator;
/// use larmor::mri::{Encoding, OffResonance};
/// use larmor::{Complex, Device, DeviceArray, Trajectory, Units, ndarray::array};
///
/// // One pixel, seen after 5 ms: a quarter of a cycle at 50 Hz, and one time constant at 200 per second.
/// let model = OffResonance::new(&array![50.0], &[5e-3])?.with_decay(&array![200.0])?;
/// let (cpu, k) = (Device::cpu(), Trajectory::new(&array![[0.0]], Units::CyclesPerFov)?);
/// let encoding = Encoding::<f32>::builder(&[1], &k).off_resonance(&model).build(&cpu)?;
/// let mut y = DeviceArray::zeros(&cpu, &[1, 1])?;
/// encoding.forward_into(&DeviceArray::from_host(&cpu, &array![Complex::ONE])?, &mut y)?;
/// assert!((y.to_host()?[[0, 0]] - Complex::new(0.0, -f32::exp(-1.0))).norm() < 1e-3);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct OffResonance {
    field: ArcArray<f64, IxDyn>,
    decay: Option<ArcArray<f64, IxDyn>>,
    times: ArcArray1<f64>,
}

/// The range from the least of some values to the largest.
#[derive(Clone, Copy, Debug, Default)]
struct Interval {
    start: f64,
    length: f64,
}

impl Interval {
    fn of<'a>(values: impl IntoIterator<Item = &'a f64>) -> Self {
        let (mut start, mut end) = (f64::INFINITY, f64::NEG_INFINITY);
        for &value in values {
            (start, end) = (start.min(value), end.max(value));
        }
        if start > end {
            return Self::default();
        }
        Self {
            start,
            length: end - start,
        }
    }

    fn end(self) -> f64 {
        self.start + self.length
    }

    fn middle(self) -> f64 {
        self.start + self.length / 2.0
    }
}

/// A copy in row-major order of values that must be finite.
fn copied<T: Real, D: Dimension>(
    argument: &'static str,
    values: &ArrayRef<T, D>,
    shape: &[usize],
) -> Result<ArcArray<f64, D>> {
    check_available((values.len() as u64).saturating_mul(size_of::<f64>() as u64))?;
    check_host_array(argument, values, shape)?;
    let mut copy = ArcArray::zeros(values.raw_dim());
    copy.zip_mut_with(values, |to, &from| *to = from.into());
    Ok(copy)
}

impl OffResonance {
    /// Copies a `field` map in Hz, in the image's shape, and the `times` of all samples in seconds.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a value that is not finite, or if pixels drift more than 100
    /// cycles apart between the first time and the last; [`Error::OutOfMemory`].
    pub fn new<'a, F: Real, S: Real, D: Dimension>(
        field: &ArrayRef<F, D>,
        times: impl AsArray<'a, S, Ix1>,
    ) -> Result<Self> {
        let times = times.into();
        let field = copied("field", field, field.shape())?.into_dyn();
        let times = copied("times", &times, times.shape())?;
        let [hertz, seconds] = [Interval::of(&field), Interval::of(&times)];
        let phases =
            [hertz.start, hertz.end()].map(|f| [seconds.start, seconds.end()].map(|t| TAU * f * t));
        let duration = seconds.length.max(MIN_SECONDS);
        if hertz.length * duration <= MAX_CYCLES
            && phases.as_flattened().iter().all(|phase| phase.is_finite())
        {
            return Ok(Self {
                field,
                decay: None,
                times,
            });
        }
        let value = format_args!(
            "from {:e} to {:e} Hz, over {duration:e} s",
            hertz.start,
            hertz.end()
        );
        let expected = format_args!(
            "within {MAX_CYCLES} cycles of drift: give the times in seconds, and mask the noise in the map"
        );
        Err(Error::invalid("field", value, expected))
    }

    /// Adds the decay rate R2* of each pixel, in 1/s.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`] unless it has the field map's shape; [`Error::InvalidArgument`] for a
    /// rate or a time that is negative, or for more than 200 time constants between the first time
    /// and the last; [`Error::OutOfMemory`].
    pub fn with_decay<R: Real, D: Dimension>(mut self, decay: &ArrayRef<R, D>) -> Result<Self> {
        let decay = copied("decay", decay, self.field.shape())?.into_dyn();
        let [rates, seconds] = [Interval::of(&decay), Interval::of(&self.times)];
        if seconds.start < 0.0 {
            let value = format_args!("as early as {:e} s", seconds.start);
            return Err(Error::invalid(
                "times",
                value,
                "zero or more where the signal decays",
            ));
        }
        let duration = seconds.length.max(MIN_SECONDS);
        if rates.start < 0.0 || rates.end() * duration > MAX_TIME_CONSTANTS {
            let value = format_args!("from {:e} to {:e} per second", rates.start, rates.end());
            let expected = format_args!(
                "from 0 to {MAX_TIME_CONSTANTS} over the {duration:e} s of the readout"
            );
            return Err(Error::invalid("decay", value, expected));
        }
        self.decay = Some(decay);
        Ok(self)
    }

    pub(super) fn without_decay(&self) -> Self {
        Self {
            decay: None,
            ..self.clone()
        }
    }

    pub(super) fn check(&self, shape: &[usize], samples: usize) -> Result<()> {
        if self.field.shape() != shape {
            return Err(Error::shape("field", self.field.shape(), shape));
        }
        if self.times.len() != samples {
            return Err(Error::shape("times", self.times.shape(), &[samples]));
        }
        Ok(())
    }

    /// For a wider image, in which the maps go on with their edges.
    pub(crate) fn widened(self, shape: &[usize]) -> Self {
        if self.field.shape() == shape {
            return self;
        }
        Self {
            field: continued(&self.field, shape).into(),
            decay: self.decay.map(|decay| continued(&decay, shape).into()),
            ..self
        }
    }

    /// For some of the samples, in this order.
    pub(super) fn select(&self, samples: &[usize]) -> Self {
        Self {
            times: self.times.select(Axis(0), samples).into_shared(),
            ..self.clone()
        }
    }
}
