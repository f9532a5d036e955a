//! The settings of a transform, their checks, and the way from them to a plan.

use std::marker::PhantomData;

use super::design::Design;
use super::engine::{Allowance, MAX_COUNT, MAX_WIDTH, MIN_PLAIN_TERMS, Problem, Sizes};
use super::plan::{self, CheckedEngine};
use super::planner::{Planner, Request};
use super::points::Points;
use super::settings::TransformSettings;
use super::window::plain_terms;
use super::{Interpolator, Nufft, general};
use crate::backend::Capabilities;
use crate::error::{bounded_product, check_tolerance};
use crate::fft::{Runs, next_smooth};
use crate::memo::Memo;
use crate::{Device, Error, Real, Result};

/// The settings of a [`Nufft`], from [`Nufft::builder`]. [`NufftBuilder::build`] checks them.
///
/// ```
/// use larmor::{Device, Nufft, mri};
///
/// let k = mri::golden_angle(5, 32)?;
/// let builder = Nufft::<f32>::builder(&[16, 16], &k).batch(4).oversampling(2.0);
/// let nufft = builder.tolerance(1e-3).build(&Device::cpu())?;
/// assert_eq!(nufft.grid(), [32, 32]);
/// assert!(nufft.estimated_error() <= 1e-3);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NufftBuilder<'a, T> {
    points: Points<'a>,
    settings: NufftSettings,
    precision: PhantomData<T>,
}

#[derive(Clone, Debug)]
pub(super) struct NufftSettings {
    shape: Vec<usize>,
    common: TransformSettings,
    grid: Option<Grid>,
    widths: Option<Vec<usize>>,
    interpolator: Interpolator,
    untransformed: Vec<usize>,
    is_only_adjoint: bool,
}

#[derive(Clone, Debug)]
enum Grid {
    Oversampling(f64),
    Lengths(Vec<usize>),
}

/// All that the fastest design depends on.
#[derive(PartialEq, Eq, Hash)]
struct DesignKey {
    gpu: Option<Capabilities>,
    sizes: Sizes,
    requests: Vec<Request>,
    tolerance_bits: u64,
}

impl<'a, T: Real> NufftBuilder<'a, T> {
    pub(super) fn new(shape: &[usize], points: Points<'a>) -> Self {
        let settings = NufftSettings {
            shape: shape.to_vec(),
            common: TransformSettings::new::<T>(),
            grid: None,
            widths: None,
            interpolator: Interpolator::default(),
            untransformed: Vec::new(),
            is_only_adjoint: false,
        };
        Self::with(settings, points)
    }

    pub(super) fn with(settings: NufftSettings, points: Points<'a>) -> Self {
        Self {
            points,
            settings,
            precision: PhantomData,
        }
    }

    /// The error that is promised: by default 1e-4 in `f32` and 1e-9 in `f64`, and always within
    /// reach down to 1e-6 and 1e-12.
    ///
    /// Error is the L2 distance from the [direct sum](crate::direct), over the larger of the exact
    /// result's norm and √outputs times the input's. On random input it is at most the tolerance; on
    /// one pixel, or on coincident or on-grid samples, at most three times that.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.settings.common.tolerance = tolerance;
        self
    }

    /// The number of images, usually coils, in one transform. The default is 1, and as an
    /// [`Operator`](crate::linalg::Operator) such a plan has no batch axis.
    pub fn batch(mut self, batch: usize) -> Self {
        self.settings.common.batch = Some(batch);
        self
    }

    /// Whether every run gives the same bits, in any process and at any number of threads, as long as
    /// the device, its driver and this crate's version stay the same. Otherwise a GPU's adjoint adds
    /// in no fixed order, which is faster.
    pub fn reproducible(mut self, reproducible: bool) -> Self {
        self.settings.common.reproducible = reproducible;
        self
    }

    /// Makes the grid at least this many times as long as the image, in place of
    /// [`grid`](Self::grid). It must be above 1.
    pub fn oversampling(mut self, oversampling: f64) -> Self {
        self.settings.grid = Some(Grid::Oversampling(oversampling));
        self
    }

    /// Sets the grid's length along each axis (PyNUFFT's `Kd`), in place of
    /// [`oversampling`](Self::oversampling). Any length from the image's on works; those with no
    /// prime factor above 7 are the fastest.
    pub fn grid(mut self, lengths: &[usize]) -> Self {
        self.settings.grid = Some(Grid::Lengths(lengths.to_vec()));
        self
    }

    /// Sets how many cells, 1 to 16, a sample touches along each axis (PyNUFFT's `Jd`). Together with
    /// a grid this replaces the tolerance: see [`Nufft::estimated_error`].
    pub fn widths(mut self, widths: &[usize]) -> Self {
        self.settings.widths = Some(widths.to_vec());
        self
    }

    /// How samples are interpolated from the grid.
    pub fn interpolator(mut self, interpolator: Interpolator) -> Self {
        self.settings.interpolator = interpolator;
        self
    }

    /// Leaves these axes as they are. Along them a sample's coordinate is an index into the image,
    /// whatever the trajectory's units; the grid is as long as the image, and the width is 1.
    ///
    /// ```
    /// use larmor::{Complex, Device, Nufft, Trajectory, Units, ndarray::array};
    ///
    /// // The sum of row 1.
    /// let k = Trajectory::new(&array![[1.0, 0.0]], Units::CyclesPerPixel)?;
    /// let nufft = Nufft::<f32>::builder(&[2, 2], &k).untransformed(&[0]).build(&Device::cpu())?;
    /// let samples = nufft.forward(&array![[1.0, 2.0], [3.0, 4.0]].mapv(Complex::from))?;
    /// assert!((samples[0] - 7.0).norm() < 3e-3);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    pub fn untransformed(mut self, axes: &[usize]) -> Self {
        self.settings.untransformed = axes.to_vec();
        self
    }

    pub(super) fn transform_settings(mut self, settings: TransformSettings) -> Self {
        self.settings.common = settings;
        self
    }

    pub(crate) fn runs(mut self, runs: Runs) -> Self {
        self.settings.common.runs = runs;
        self
    }

    /// The plan may refuse to run forwards.
    pub(super) fn only_adjoint(mut self) -> Self {
        self.settings.is_only_adjoint = true;
        self
    }

    /// Chooses the grid and the window, sorts the samples and loads the kernels. Where memory is
    /// short, it takes fewer coils at a time, and a smaller grid with a wider window.
    ///
    /// # Errors
    /// - [`Error::InvalidArgument`] or [`Error::InvalidCoordinate`] for a setting out of range.
    /// - [`Error::UnreachableTolerance`], which states what is reachable.
    /// - [`Error::TooLarge`] from 2³¹ cells in one coil's grid on, or [`Error::OutOfMemory`].
    /// - [`Error::Unsupported`] for `f64` on a device without it.
    #[inline(never)] // Other crates then link to this crate's copy.
    pub fn build(&self, device: &Device) -> Result<Nufft<T>> {
        if let Some(nufft) = self.build_fastest(device)? {
            return Ok(nufft);
        }
        let smallest = self.design(device, Allowance::Least)?;
        let problem = smallest.problem.clone();
        self.assemble(device, smallest).or_else(|error| {
            if let Error::OutOfMemory { .. } = error {
                // This states all that is needed, and not only what failed.
                device.make_room(plan::needed_bytes(device, &problem)?)?;
            }
            Err(error)
        })
    }

    /// `None` if memory is too short. A reproducible plan must not depend on what happens to be free,
    /// so it goes by the limit alone.
    fn build_fastest(&self, device: &Device) -> Result<Option<Nufft<T>>> {
        let design = self.fastest_design(device)?;
        let reproducible = self.settings.common.reproducible;
        if reproducible
            && let Some(limit) = device.budget().limit()
            && plan::needed_bytes(device, &design.problem)? > limit
        {
            return Ok(None);
        }
        match self.assemble(device, design) {
            Err(Error::OutOfMemory { .. }) if !reproducible => Ok(None),
            nufft => nufft.map(Some),
        }
    }

    /// The memory that is enough to [build](Self::build) this plan and run it on device arrays,
    /// wherever its samples lie. It allocates nothing on the device. With more, a plan may take more
    /// and run faster.
    ///
    /// ```
    /// use larmor::{Device, Nufft, mri};
    ///
    /// let k = mri::golden_angle(5, 16)?;
    /// let builder = Nufft::<f32>::builder(&[8, 8], &k).batch(4);
    /// let needed = builder.needed_bytes(&Device::cpu())?;
    /// assert!(builder.build(&Device::cpu().with_memory_limit(needed)).is_ok());
    /// assert!(builder.build(&Device::cpu().with_memory_limit(100)).is_err());
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Self::build`] that concern the settings.
    pub fn needed_bytes(&self, device: &Device) -> Result<u64> {
        plan::needed_bytes(device, &self.design(device, Allowance::Least)?.problem)
    }

    /// Estimated seconds for a forward and an adjoint.
    pub(super) fn seconds(&self, device: &Device) -> Result<f64> {
        Ok(plan::estimate(device, &self.fastest_design(device)?.problem).seconds)
    }

    fn fastest_design(&self, device: &Device) -> Result<Design> {
        self.design(
            device,
            Allowance::on(device, self.settings.common.reproducible)?,
        )
    }

    /// Checks every setting.
    fn design(&self, device: &Device, allowance: Allowance) -> Result<Design> {
        let (settings, samples) = (&self.settings, self.points.len());
        self.points.check_image(&settings.shape)?;
        plan::check_batch(settings.common.batch_size(), &settings.shape, samples)?;
        check_tolerance(settings.common.tolerance)?;
        let problem = |axes, allowance| Problem {
            precision: T::PRECISION,
            axes,
            batch: settings.common.batch_size(),
            samples,
            stored_weights: settings.interpolator == Interpolator::MinMax,
            reproducible: settings.common.reproducible,
            plain_terms: MIN_PLAIN_TERMS,
            is_only_adjoint: false,
            runs: Runs::Many,
            allowance,
        };
        let (requests, tolerance) = (settings.requests()?, settings.common.tolerance);
        let choose = |allowance| {
            Planner::new(
                &requests,
                T::PRECISION,
                settings.interpolator,
                tolerance,
                samples,
            )
            .choose(device, |axes| problem(axes, allowance))
        };
        if allowance == Allowance::Least {
            return choose(allowance);
        }
        if settings.common.runs == Runs::Few
            && device.gpu().is_some()
            && let Some(design) =
                general::design(&requests, tolerance, &problem(Vec::new(), allowance))
            && allowance.holds(plan::estimate(device, &design.problem))
        {
            return Ok(design);
        }
        static FASTEST: Memo<DesignKey, Option<Design>> = Memo::new(256);
        let key = DesignKey {
            gpu: device.gpu().map(|gpu| gpu.capabilities().clone()),
            sizes: problem(Vec::new(), allowance).sizes(),
            requests: requests.clone(),
            tolerance_bits: tolerance.to_bits(),
        };
        match FASTEST.get(key, || choose(Allowance::Bytes(u64::MAX)).ok()) {
            Some(mut fastest) if allowance.holds(plan::estimate(device, &fastest.problem)) => {
                fastest.problem.allowance = allowance;
                Ok(fastest)
            }
            _ => choose(allowance),
        }
    }

    fn assemble(&self, device: &Device, mut design: Design) -> Result<Nufft<T>> {
        let (settings, accuracy) = (&self.settings, design.accuracy());
        design.problem.is_only_adjoint = settings.is_only_adjoint;
        plan::check_fits(device, &design.problem)?;
        let estimated_error = accuracy.expected_error(T::PRECISION);
        let tolerance = if settings.is_fixed() {
            estimated_error
        } else {
            settings.common.tolerance
        };
        design.problem.plain_terms = plain_terms(T::PRECISION, tolerance, accuracy.gain.rms);
        let points = self.points.kept_for(device)?;
        Ok(Nufft {
            plan: CheckedEngine::at(device, &design, &points, "images")?,
            grid: design.problem.axes.iter().map(|axis| axis.cells).collect(),
            estimated_error,
            tolerance,
            has_batch_axis: settings.common.batch.is_some(),
            points,
            settings: settings.clone(),
            design,
        })
    }
}

impl NufftSettings {
    /// Whether a given grid and widths replace the tolerance.
    pub(super) fn is_fixed(&self) -> bool {
        self.grid.is_some() && self.widths.is_some()
    }

    fn requests(&self) -> Result<Vec<Request>> {
        let ndim = self.shape.len();
        if let Some(axis) = self.untransformed.iter().find(|&&axis| axis >= ndim) {
            let expected = format_args!("axes below {ndim}");
            return Err(Error::invalid("untransformed", axis, expected));
        }
        let cells = self.cells()?;
        if let Some(widths) = &self.widths {
            let widest = |axis| if self.transforms(axis) { MAX_WIDTH } else { 1 };
            let valid = |(axis, width)| (1..=widest(axis)).contains(width);
            if widths.len() != ndim || !widths.iter().enumerate().all(valid) {
                let expected = format_args!(
                    "{ndim} widths from 1 to {MAX_WIDTH}, with 1 for an untransformed axis"
                );
                return Err(Error::invalid(
                    "widths",
                    format_args!("{widths:?}"),
                    expected,
                ));
            }
        }
        let request = |axis: usize| Request {
            modes: self.shape[axis],
            cells: cells.as_ref().map(|cells| cells[axis]),
            width: self.widths.as_ref().map(|widths| widths[axis]),
            transformed: self.transforms(axis),
        };
        Ok((0..ndim).map(request).collect())
    }

    fn transforms(&self, axis: usize) -> bool {
        !self.untransformed.contains(&axis)
    }

    /// The grid's lengths, if the caller chose them.
    fn cells(&self) -> Result<Option<Vec<usize>>> {
        let bounded = |length| bounded_product("the length of the grid", [length], MAX_COUNT);
        let lengths: Result<_> = match &self.grid {
            None => return Ok(None),
            &Some(Grid::Oversampling(factor)) => {
                if !(factor > 1.0 && factor.is_finite()) {
                    let expected = "above 1; 1.25 to 2 is usual, and 2 reaches every tolerance";
                    return Err(Error::invalid("oversampling", factor, expected));
                }
                let length = |(axis, &modes): (usize, &usize)| {
                    if self.transforms(axis) {
                        bounded((factor * modes as f64).ceil() as usize).map(next_smooth)
                    } else {
                        Ok(modes)
                    }
                };
                self.shape.iter().enumerate().map(length).collect()
            }
            Some(Grid::Lengths(lengths)) => {
                let valid = |axis: usize| {
                    if self.transforms(axis) {
                        lengths[axis] >= self.shape[axis]
                    } else {
                        lengths[axis] == self.shape[axis]
                    }
                };
                if lengths.len() != self.shape.len() || !(0..lengths.len()).all(valid) {
                    let expected = format_args!(
                        "at least the image's shape, {:?}, and equal to it along an untransformed axis",
                        self.shape
                    );
                    return Err(Error::invalid(
                        "grid",
                        format_args!("{lengths:?}"),
                        expected,
                    ));
                }
                lengths.iter().copied().map(bounded).collect()
            }
        };
        lengths.map(Some)
    }
}
