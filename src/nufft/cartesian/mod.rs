//! The transform of Cartesian samples: a plain FFT, and a choice of its cells.

mod lags;
mod lattice;

pub(super) use lags::LatticeLags;
pub(crate) use lattice::Lattice;

use super::Array;
use super::normal::{Family, NormalBuilder, Regularity, if_feasible};
use super::plan::check_batch;
use super::planner::always_reachable;
use super::settings::TransformSettings;
use crate::fft::cartesian::Cartesian;
use crate::{Device, DeviceArray, Indices, Real, Result, Trajectory};

pub(crate) struct CartesianTransform<T> {
    fft: Cartesian<T>,
    /// The samples of each frame.
    frames: Vec<Indices>,
    /// Of the first frame.
    trajectory: Trajectory,
    shape: Vec<usize>,
    batch: usize,
    tolerance: f64,
    reproducible: bool,
}

impl<T: Real> CartesianTransform<T> {
    /// `None` unless the samples of the `first` frame and of all `others` lie on the image's grid.
    pub(super) fn new(
        shape: &[usize],
        (first, others): (&Trajectory, impl Iterator<Item = Result<Trajectory>>),
        settings: TransformSettings,
        device: &Device,
    ) -> Result<Option<Self>> {
        let (batch, tolerance) = (settings.batch_size(), settings.tolerance);
        let mut lattices = Vec::new();
        for trajectory in [Ok(first.clone())].into_iter().chain(others) {
            match Lattice::find(shape, &trajectory?, tolerance)? {
                Some(lattice) if tolerance >= always_reachable(T::PRECISION) => {
                    lattices.push(lattice)
                }
                _ => return Ok(None),
            }
        }
        check_batch(batch, shape, first.len())?;
        let fft = Cartesian::new(device, shape, Some(batch), settings.runs)?;
        let frames = lattices
            .into_iter()
            .map(|lattice| fft.frequencies(lattice.cells.into_iter()));
        Ok(Some(Self {
            frames: frames.collect::<Result<_>>()?,
            fft,
            trajectory: first.clone(),
            shape: shape.to_vec(),
            batch,
            tolerance,
            reproducible: settings.reproducible,
        }))
    }

    pub(super) fn forward(
        &self,
        frame: usize,
        images: &Array<T>,
        samples: &mut Array<T>,
    ) -> Result<()> {
        self.check(images)?;
        self.fft.forward(&self.frames[frame], images, samples)
    }

    pub(super) fn adjoint(
        &self,
        frame: usize,
        samples: &Array<T>,
        images: &mut Array<T>,
    ) -> Result<()> {
        self.check(images)?;
        self.fft.adjoint(&self.frames[frame], Some(samples), images)
    }

    fn check(&self, images: &Array<T>) -> Result<()> {
        self.device().check_holds("images", images.device())?;
        images.check_shaped("images", images, &[self.batch], &self.shape)
    }

    fn device(&self) -> &Device {
        self.frames[0].device()
    }

    fn normal(&self, regularity: Regularity) -> NormalBuilder<'_, T> {
        let builder =
            NormalBuilder::new(&self.shape, (&self.trajectory).into()).tolerance(self.tolerance);
        builder
            .reproducible(self.reproducible)
            .regularity(regularity)
    }

    /// Estimated seconds for a forward and an adjoint. They pass through memory twice as often as a convolution.
    pub(super) fn seconds(&self) -> f64 {
        let extent = self.normal(Regularity::Lattice).extent(self.batch, false);
        2.0 * extent.seconds(self.device())
    }

    /// The first frame's normal operator as a family of one, unless memory is too short for it.
    pub fn family(
        &self,
        weights: Option<&DeviceArray<T>>,
        has_maps: bool,
    ) -> Result<Option<Family<T>>> {
        let on_host = weights.map(DeviceArray::to_host).transpose()?;
        let weight = |sample: usize| on_host.as_ref().map_or(T::one(), |weights| weights[sample]);
        let builder = self.normal(Regularity::of(
            &self.shape,
            &self.trajectory,
            self.tolerance,
            weight,
        )?);
        let extent = builder.extent(self.batch, has_maps);
        if_feasible(
            builder.plan_toeplitz(self.device(), &extent, weights),
            self.reproducible,
        )
    }
}
