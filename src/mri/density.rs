//! Density compensation.

use std::mem::swap;

use ndarray::Array1;

use super::Frames;
use crate::nufft::check_sampled_image;
use crate::nufft::{Lags, Lattice, stacked};
use crate::{Device, DeviceArray, Nufft, NufftBuilder, Real, Result, Trajectory};

pub(super) const TOLERANCE: f64 = 1e-4;

/// Weights that even out how densely a trajectory samples k-space (Pipe and Menon, 1999).
///
/// Each is the share of k-space that its sample stands for, so `AᴴWA` is near the identity wherever
/// k-space is covered. A full Cartesian grid of `n` pixels gets `1 / n`, which is also the most that
/// any sample gets: gaps are left empty, and not filled with streaks and noise.
///
/// An iteration is `w ← min(w / |K w|, 1 / n)`, where `K` convolves with the image's Fejér kernel.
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
    tolerance: f64,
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
            tolerance: TOLERANCE,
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

    pub(super) fn tolerance(mut self, tolerance: f64) -> Self {
        self.tolerance = tolerance;
        self
    }

    /// As for [a transform](crate::NufftBuilder::reproducible).
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.reproducible = reproducible;
        self
    }

    /// One weight for each sample.
    ///
    /// # Errors
    /// Those of [`NufftBuilder::build`](crate::NufftBuilder::build), or [`ShapeMismatch`](crate::Error::ShapeMismatch) for frames
    /// of another trajectory.
    #[inline(never)] // Other crates then link to this crate's copy.
    pub fn weights<T: Real>(&self, device: &Device) -> Result<DeviceArray<T>> {
        let Some(frames) = self.frames else {
            return self.weights_of(self.trajectory, &mut None, device);
        };
        let (shape, trajectory) = (&self.shape, self.trajectory);
        frames.check(trajectory)?;
        check_sampled_image(shape, trajectory)?;
        if Lags::<T>::take_frames_at_once(shape, frames.count(), self.reproducible, device)?
            && Lattice::find(shape, trajectory, self.tolerance)?.is_none()
        {
            let build = |lags: NufftBuilder<'_, T>| self.build(lags, device);
            let lags = Lags::of_frames(shape, trajectory, &frames.labels()?, build)?;
            return self.iterate(&lags);
        }
        let mut all = DeviceArray::zeros(device, &[frames.sample_count()])?;
        let mut plan = None;
        for frame in 0..frames.count() {
            let of_frame = frames.trajectory(frame, trajectory)?;
            let weights = self.weights_of(&of_frame, &mut plan, device)?;
            all.set_selected(&frames.selection(frame, device)?, &weights)?;
        }
        Ok(all)
    }

    /// `plan` is kept from one trajectory to the next.
    fn weights_of<T: Real>(
        &self,
        trajectory: &Trajectory,
        plan: &mut Option<Lags<T>>,
        device: &Device,
    ) -> Result<DeviceArray<T>> {
        check_sampled_image(&self.shape, trajectory)?;
        if self.iterations > 0
            && let Some(lattice) = Lattice::find(&self.shape, trajectory, self.tolerance)?
        {
            return DeviceArray::from_host(device, &Array1::from(lattice.density()?));
        }
        let planar = |shape: &[usize], planar: &Trajectory| {
            Density {
                shape: shape.to_vec(),
                ..self.clone()
            }
            .weights_of(planar, plan, device)
        };
        if let Some(weights) = stacked::density(&self.shape, trajectory, self.tolerance, planar)? {
            return Ok(weights);
        }
        if let Some(lags) = plan.as_mut()
            && lags.image_shape() == self.shape
        {
            lags.set_points(&trajectory.into())?;
            return self.iterate(lags);
        }
        let in_parts =
            Lags::<T>::need_parts(&self.shape, trajectory.len(), self.reproducible, device)?;
        let lags = Lags::new(&self.shape, &trajectory.into(), in_parts, |lags| {
            self.build(lags, device)
        });
        self.iterate(plan.insert(lags?))
    }

    fn build<T: Real>(&self, lags: NufftBuilder<'_, T>, device: &Device) -> Result<Nufft<T>> {
        let builder = lags.tolerance(self.tolerance);
        builder.reproducible(self.reproducible).build(device)
    }

    fn iterate<T: Real>(&self, lags: &Lags<T>) -> Result<DeviceArray<T>> {
        // The image of the lags, and the samples.
        let mut arrays = lags.arrays()?;
        let mut convolved = arrays[1].zeros_like()?;
        let device = &convolved.device().clone();
        // The autocorrelation of the field of view is a triangle along each axis. In k-space it is the
        // Fejér kernel, which is never negative and is zero at every other point of the Cartesian grid.
        let mut triangles = Vec::new();
        for part in 0..lags.parts() {
            let mut of_part = Vec::new();
            for (axis, &length) in self.shape.iter().enumerate() {
                let overlap = |lag: isize| T::rounded(1.0 - lag.abs() as f64 / length as f64);
                let triangle: Array1<T> = lags.along(part, axis).map(overlap).collect();
                of_part.push(DeviceArray::from_host(device, &triangle)?);
            }
            triangles.push(of_part);
        }
        let most = T::rounded(1.0 / self.shape.iter().product::<usize>() as f64);

        let mut weights = DeviceArray::zeros(device, convolved.shape())?;
        let mut coverage = weights.zeros_like()?;
        weights.fill(most)?;
        for _ in 0..self.iterations {
            for (part, triangles) in triangles.iter().enumerate() {
                lags.spread(part, Some(&weights), &mut arrays)?;
                arrays[0].multiply_axes(&triangles.iter().collect::<Vec<_>>())?;
                lags.sample(part, &mut arrays)?;
                if part == 0 {
                    swap(&mut convolved, &mut arrays[1]);
                } else {
                    convolved.add(&arrays[1])?;
                }
            }
            coverage.assign_magnitude(&convolved)?;
            weights.divide_or_zero(&coverage)?;
            weights.clip_magnitudes(most)?;
        }
        Ok(weights)
    }
}
