//! Density compensation.

use ndarray::Array1;

use super::{Frames, stacked};
use crate::linalg::check_sampled_image;
use crate::{Complex, Device, DeviceArray, Nufft, NufftBuilder, Real, Result, Trajectory};

const TOLERANCE: f64 = 1e-4;

/// Weights that even out how densely a trajectory samples k-space (Pipe and Menon, 1999).
///
/// Each is the share of k-space that its sample stands for, so `AᴴWA` is near the identity wherever
/// k-space is covered. A full Cartesian grid of `n` pixels gets `1 / n`, which is also the most that
/// any sample gets: gaps are left empty, and not filled with streaks and noise.
///
/// ```
/// use larmor::{Device, Trajectory, Units, mri::Density, ndarray::array};
///
/// let k = Trajectory::new(&array![[-1.0], [0.0], [0.0]], Units::CyclesPerFov)?;
/// let weights = Density::new(&[2], &k).weights::<f32>(&Device::cpu())?.to_host()?;
/// assert_eq!((weights * 100.0).round(), array![50.0, 25.0, 25.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Density<'a> {
    shape: Vec<usize>,
    trajectory: &'a Trajectory,
    frames: Option<&'a Frames>,
    iterations: usize,
    reproducible: bool,
}

impl<'a> Density<'a> {
    /// For images of this shape.
    pub fn new(shape: &[usize], trajectory: &'a Trajectory) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory,
            frames: None,
            iterations: 10,
            reproducible: false,
        }
    }

    /// Evens out each frame by itself.
    pub fn frames(mut self, frames: &'a Frames) -> Self {
        self.frames = Some(frames);
        self
    }

    /// Each is a transform and its adjoint, on twice the shape. The default is 10.
    pub fn iterations(mut self, iterations: usize) -> Self {
        self.iterations = iterations;
        self
    }

    /// As for [a transform](NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.reproducible = reproducible;
        self
    }

    /// One weight for each sample.
    ///
    /// # Errors
    /// Those of [`NufftBuilder::build`], or [`ShapeMismatch`](crate::Error::ShapeMismatch) for frames
    /// of another trajectory.
    pub fn weights<T: Real>(&self, device: &Device) -> Result<DeviceArray<T>> {
        let Some(frames) = self.frames else {
            return self.weights_of(self.trajectory, &mut None, device);
        };
        frames.check(self.trajectory)?;
        let (mut all, mut plan) = (DeviceArray::zeros(device, &[frames.samples()])?, None);
        for frame in 0..frames.count() {
            let weights = self.weights_of(
                &frames.trajectory(frame, self.trajectory)?,
                &mut plan,
                device,
            )?;
            all.set_selected(&frames.selection(frame, device)?, &weights)?;
        }
        Ok(all)
    }

    /// `plan` is kept from one trajectory to the next.
    fn weights_of<T: Real>(
        &self,
        trajectory: &Trajectory,
        plan: &mut Option<Nufft<T>>,
        device: &Device,
    ) -> Result<DeviceArray<T>> {
        let planar = |shape: &[usize], planar: &Trajectory| {
            Density {
                shape: shape.to_vec(),
                ..self.clone()
            }
            .weights_of(planar, plan, device)
        };
        if let Some(weights) = stacked::density(&self.shape, trajectory, TOLERANCE, planar)? {
            return Ok(weights);
        }
        let doubled = self.shape.iter().map(|length| length.saturating_mul(2));
        match plan
            .as_mut()
            .filter(|nufft| doubled.eq(nufft.shape().iter().copied()))
        {
            Some(nufft) => {
                nufft.set_points(&trajectory.widened(&vec![2; self.shape.len()])?)?;
                self.iterate(nufft)
            }
            None => {
                let configure = |builder: NufftBuilder<'_, T>| {
                    builder.reproducible(self.reproducible).build(device)
                };
                self.iterate(plan.insert(over_lags(&self.shape, trajectory, configure)?))
            }
        }
    }

    fn iterate<T: Real>(&self, nufft: &Nufft<T>) -> Result<DeviceArray<T>> {
        let device = nufft.device();
        // The field of view's autocorrelation. In k-space it is the Fejér kernel, which is never
        // negative and is zero at every other point of the Cartesian grid.
        let triangle = |&length: &usize| {
            let overlap =
                |lag: usize| T::rounded(1.0 - lag.abs_diff(length) as f64 / length as f64);
            DeviceArray::from_host(device, &Array1::from_shape_fn(2 * length, overlap))
        };
        let triangles = Result::<Vec<_>>::from_iter(self.shape.iter().map(triangle))?;
        let triangles = Vec::from_iter(&triangles);
        let most = T::rounded(1.0 / self.shape.iter().product::<usize>() as f64);

        let mut weights = DeviceArray::zeros(device, &[nufft.samples()])?;
        let mut coverage = weights.zeros_like()?;
        let mut samples = DeviceArray::zeros(device, weights.shape())?;
        let mut lags = DeviceArray::zeros(device, nufft.shape())?;
        weights.fill(most)?;
        for _ in 0..self.iterations {
            samples.fill(Complex::from(T::one()))?;
            samples.multiply(&weights)?;
            nufft.adjoint_into(&samples, &mut lags)?;
            lags.multiply_axes(&triangles)?;
            nufft.forward_into(&lags, &mut samples)?;
            coverage.assign_magnitude(&samples)?;
            weights.divide_or_zero(&coverage)?;
            weights.clip_magnitudes(most)?;
        }
        Ok(weights)
    }
}

/// A transform of all lags between two pixels of `shape`: an image twice as long.
pub(super) fn over_lags<T: Real>(
    shape: &[usize],
    trajectory: &Trajectory,
    build: impl FnOnce(NufftBuilder<'_, T>) -> Result<Nufft<T>>,
) -> Result<Nufft<T>> {
    check_sampled_image(shape, trajectory)?;
    let doubled = Vec::from_iter(shape.iter().map(|length| 2 * length));
    let trajectory = trajectory.widened(&vec![2; shape.len()])?;
    build(Nufft::builder(&doubled, &trajectory).tolerance(TOLERANCE))
}
