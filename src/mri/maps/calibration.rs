//! The Cartesian centre of k-space, fitted to the samples near it.

use ndarray::Array2;

use super::MapEstimator;
use super::resample::{resized, spectra};
use crate::mri::Density;
use crate::solve::LeastSquares;
use crate::{Complex, Device, DeviceArray, Error, Nufft, Real, Result, Trajectory, Units};

/// The fit takes samples this far beyond the region, whose edge would be poorly known otherwise.
/// Its image has as much room again, so that opposite edges do not meet.
const MARGIN: usize = 2;

const LAMBDA: f64 = 1e-3;
const ITERATIONS: usize = 20;

/// The weak penalty lets the fit magnify the transform's error, tenfold in the maps.
const TOLERANCE: f64 = 1e-5;

/// The standard deviation of the bell that weighs the centre of k-space, in cycles per field of view.
const CENTRE: f64 = 2.5;

impl MapEstimator<'_> {
    /// How much of the centre of k-space the samples cover at the Nyquist rate. Below about 0.9 the
    /// maps are aliased, and should come from a calibration scan.
    ///
    /// ```
    /// use larmor::{Device, mri::{self, MapEstimator}};
    ///
    /// let coverage = |k| MapEstimator::new(&[12, 12], &k).centre_coverage(&Device::cpu());
    /// assert!(coverage(mri::radial(20, 24)?)? > 0.9);
    /// assert!(coverage(mri::radial(2, 24)?)? < 0.5);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`MapEstimator::estimate`].
    pub fn centre_coverage(&self, device: &Device) -> Result<f64> {
        self.check()?;
        let (shape, (_, centre)) = (self.fitted_shape(), self.central_samples()?);
        let density = Density::new(&shape, &centre).reproducible(self.reproducible);
        let weights = density.weights::<f32>(device)?.to_host()?;
        let bell = |cycles: f64| (-0.5 * (cycles / CENTRE).powi(2)).exp();
        let mean = |&length: &usize| {
            (0..length)
                .map(|cell| bell(cell.abs_diff(length / 2) as f64))
                .sum::<f64>()
                / length as f64
        };
        let points = centre.points();
        let covered = (points.outer_iter().zip(weights))
            .map(|(point, weight)| f64::from(weight) * bell(point.dot(&point).sqrt()));
        Ok((covered.sum::<f64>() / shape.iter().map(mean).product::<f64>()).min(1.0))
    }

    fn fitted_shape(&self) -> Vec<usize> {
        self.capped(self.calibration.saturating_add(4 * MARGIN))
    }

    /// `[coils, region...]` from the [central samples](Self::central_samples), at a scale that does not
    /// depend on theirs.
    pub(super) fn calibrate<T: Real>(
        &self,
        mut y: DeviceArray<Complex<T>>,
        centre: &Trajectory,
    ) -> Result<DeviceArray<Complex<T>>> {
        let (device, coils, shape) = (&y.device().clone(), y.entries(), self.fitted_shape());
        y.normalise()?;

        let weights = Density::new(&shape, centre)
            .reproducible(self.reproducible)
            .weights(device)?;
        let nufft = (Nufft::<T>::builder(&shape, centre).batch(coils))
            .tolerance(TOLERANCE)
            .reproducible(self.reproducible)
            .build(device)?;
        let mut images = DeviceArray::zeros(device, &[&[coils], &shape[..]].concat())?;
        (LeastSquares::new(&nufft).weights(&weights).lambda(LAMBDA))
            .iterations(ITERATIONS)
            .solve(&y, &mut images)?;
        resized(&spectra(&images)?, &self.capped(self.calibration))
    }

    /// Their indices, and their positions in cycles per field of view.
    pub(super) fn central_samples(&self) -> Result<(Vec<usize>, Trajectory)> {
        let region = self.capped(self.calibration);
        let coordinates = self.trajectory.on_image(&self.shape)?;
        let cycles = |sample: usize, axis: usize| {
            let (whole, rest) = coordinates
                .turns(sample, axis)
                .times(self.shape[axis] as f64);
            whole + rest
        };
        let is_within = |sample: usize, margin: usize| {
            let reach = |axis: usize| region[axis] as f64 / 2.0 + margin as f64;
            (0..region.len()).all(|axis| cycles(sample, axis).abs() <= reach(axis))
        };
        let counts = |&sample: &usize| {
            self.mask.is_none_or(|mask| mask[sample]) && is_within(sample, MARGIN)
        };
        let chosen = Vec::from_iter((0..self.trajectory.len()).filter(counts));
        if !chosen.iter().any(|&sample| is_within(sample, 0)) {
            let expected = format_args!(
                "one with samples in the central {region:?} of k-space, for coil maps"
            );
            return Err(Error::invalid(
                "trajectory",
                "empty at the centre",
                expected,
            ));
        }
        let points = Array2::from_shape_fn((chosen.len(), region.len()), |(row, axis)| {
            cycles(chosen[row], axis)
        });
        Ok((chosen, Trajectory::new(&points, Units::CyclesPerFov)?))
    }
}
