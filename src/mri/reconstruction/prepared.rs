//! A reconstruction that is prepared once, and run on many sets of samples.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use ndarray::{ArrayRef, Dimension};

use super::penalty::BoxedProx;
use super::reading::check_reading;
use super::{Problem, Reconstructed, Reconstruction, Solver, SolverSettings, checked_view};
use crate::array::{DeviceView, check_host_array};
use crate::backend::Rehearsal;
use crate::message::{joined, refusal};
use crate::mri::calibration::{Calibration, Calibrator};
use crate::mri::field_of_view::{Margin, Search, continued, note_of_wider, shape_to_hold_object};
use crate::mri::kspace::{Sampling, check_size};
use crate::mri::partition::{CoilPartition, Placement};
use crate::mri::sets::{sets_and_coils, swap_sets_and_coils};
use crate::mri::{Array, GradientDelays};
use crate::solve::{Callback, Progress};
use crate::{Anchor, Complex, Device, DeviceArray, Error, Hint, Note, Real, Result, Topic};

/// A [`Reconstruction`] that has been [prepared](Reconstruction::prepare) for a stream of frames, or
/// for the echoes of one slice.
///
/// Its images share their coil maps, scale and phase reference, so they can be subtracted and divided.
/// If the subject moves so that estimated maps stop fitting, it estimates them again.
///
/// ```
/// use larmor::mri::{self, Phantom, Reconstruction};
/// use larmor::{Complex, Device};
///
/// let k = mri::golden_angle(21, 24)?;
/// let first = Phantom::new(&[12, 12], 2)?.samples::<f32>(&k)?;
/// let mut stream = Reconstruction::new(&[12, 12], &k).prepare(&first, &Device::cpu())?;
/// let before = stream.run(&first)?.into_image();
/// let after = stream.run(&(first * Complex::I))?.into_image();
/// assert!((after[[6, 6]] / before[[6, 6]] - Complex::I).norm() < 1e-3);
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct PreparedReconstruction<'a, T> {
    layout: SampleLayout,
    /// Of the result's images.
    shape: Vec<usize>,
    /// After the delays, without the samples that are left out, and wide enough for the object.
    problem: Problem<T>,
    calibrator: Calibrator<T>,
    calibration: Calibration<'a, T>,
    solver: Solver<T>,
    reproducible: bool,
    delays: Option<GradientDelays>,
    notes: Vec<Note>,
    callback: Option<SendCallback<'a, Complex<T>>>,
    device: Device,
    /// Until the first image is solved.
    rehearsal: Option<Rehearsal>,
}

type SendCallback<'a, E> = Box<dyn FnMut(&Progress<'_, E>) -> ControlFlow<()> + Send + 'a>;

/// How the caller's samples become `[coils, samples]`.
struct SampleLayout {
    /// As they are given.
    shape: Vec<usize>,
    coils: usize,
    count: usize,
    /// Those within the image's k-space, unless all are.
    kept: Option<Arc<[usize]>>,
}

/// The coils in an array of this `shape`, whose other axes are those of the trajectory's `points`.
/// One of the two may be flattened.
fn coil_count(shape: &[usize], points: &[usize]) -> Result<usize> {
    let count: usize = points.iter().product();
    let holds_samples = |axes: &[usize]| {
        let is_flat = axes.len() == 1 || points.len() == 1 && axes.iter().all(|&n| n > 1);
        axes == points || !axes.is_empty() && is_flat && axes.iter().product::<usize>() == count
    };
    match shape {
        [coils, axes @ ..] if holds_samples(axes) => Ok(*coils),
        // Flat points cannot tell `[spokes, readout]` of one coil from too few samples of many.
        _ if shape == points || shape == [count] => Ok(1),
        [coils, _, ..] => Err(Error::shape(
            "samples",
            shape,
            &[&[*coils], points].concat(),
        )),
        _ => Err(Error::shape("samples", shape, points)),
    }
}

impl SampleLayout {
    fn flattened<'s, T: Real>(
        &self,
        samples: DeviceView<'s, Complex<T>>,
    ) -> Result<DeviceView<'s, Complex<T>>> {
        if samples.shape() != self.shape {
            return Err(Error::shape("samples", samples.shape(), &self.shape));
        }
        samples.reshaped(&[self.coils, self.count])
    }

    fn kept<'s, T: Real>(
        &self,
        flat: DeviceView<'s, Complex<T>>,
    ) -> Result<DeviceView<'s, Complex<T>>> {
        match &self.kept {
            Some(kept) => Ok(flat.picked(kept)?.into()),
            None => Ok(flat),
        }
    }
}

impl<T: Real> Reconstruction<'_, T> {
    pub(super) fn checked_problem(&self) -> Result<Problem<T>> {
        let problem = Problem {
            sampling: Sampling {
                weights: self.weights.map(|weights| weights.to_shared()),
                frames: self.frames.cloned(),
                ..Sampling::new(&self.shape, self.trajectory.clone())
            },
            off_resonance: self.off_resonance.cloned(),
            basis: self.basis.map(|basis| basis.to_owned()),
        };
        problem.check(&self.settings)?;
        problem.sampling.check_units()?;
        check_size(&self.shape, self.trajectory.len())?;
        Ok(problem)
    }
}

/// The calibration from one image's `samples`, and a solver for it.
pub(super) fn calibrate<'a, T: Real>(
    calibrator: &mut Calibrator<T>,
    problem: &Problem<T>,
    settings: &SolverSettings,
    samples: &DeviceArray<Complex<T>>,
    given_maps: Option<DeviceView<'a, Complex<T>>>,
    placement: &Placement,
) -> Result<(Calibration<'a, T>, Solver<T>)> {
    let (coils, virtual_coils) = (calibrator.coils().clone(), calibrator.virtual_coils());
    let new_solver = || Solver::new(problem, settings, &coils, placement);
    if !(calibrator.estimates_maps() && calibrator.works_side_by_side()) {
        let solver = new_solver()?;
        return Ok((
            calibrator.calibrate_alone(problem, samples, given_maps)?,
            solver,
        ));
    }
    let (calibration, solver) = rayon::join(
        || calibrator.calibrate_alone(problem, samples, given_maps),
        || {
            let mut solver = new_solver()?;
            if settings.sets.is_none_or(|sets| sets == 1) {
                solver.plan_ahead(&virtual_coils)?;
            }
            Result::Ok(solver)
        },
    );
    let solver = solver?;
    Ok((calibration?, solver))
}

impl<'a, T: Real> PreparedReconstruction<'a, T> {
    /// Calibrates from finite `samples`, and gives them back as [`Self::solve`] takes them.
    pub(super) fn new<'s>(
        job: &mut Reconstruction<'a, T>,
        samples: DeviceView<'s, Complex<T>>,
        device: &Device,
    ) -> Result<(Self, DeviceView<'s, Complex<T>>)> {
        let mut problem = job.checked_problem()?;
        let mut layout = SampleLayout {
            shape: samples.shape().to_vec(),
            coils: coil_count(samples.shape(), job.trajectory.sample_shape())?,
            count: job.trajectory.len(),
            kept: None,
        };
        let samples = layout.flattened(samples)?;
        let coils = CoilPartition::of_samples(&job.ranks, &samples, layout.count)?;
        check_reading(&problem.sampling, &layout.shape, &samples, &coils)?;
        let (settings, ndim) = (&job.settings, job.shape.len());
        let (has_maps, mut sets) = (job.maps.is_some(), settings.sets.filter(|&sets| sets > 1));
        if let Some(maps) = &job.maps {
            sets = sets_and_coils(maps.shape(), ndim).0;
            let expected = [sets.as_slice(), &[layout.coils], &job.shape].concat();
            check_host_array("maps", maps, &expected)?;
        }
        let mut wider = None;
        if problem.may_widen(settings) {
            // A caller's penalty is made for the caller's shape, so it goes without a margin.
            let margin = Margin::of(!has_maps && job.penalty.is_none());
            wider = shape_to_hold_object(
                &problem.sampling,
                &samples,
                &coils,
                Search::Thorough,
                margin,
            )?;
        }
        if let Some(wider) = wider.as_ref().filter(|_| job.penalty.is_some()) {
            let wider = joined(wider);
            return Err(refusal!(
                "anatomy lies outside the field of view; pass a ",
                Hint::Shape,
                " of {wider}, with the trajectory in radians or cycles per pixel"
            ));
        }

        let (mut notes, mut delays) = (Vec::new(), None);
        let mut kept = problem.sampling.within_matrix()?;
        notes.extend(kept.as_ref().map(|kept| problem.sampling.left_out(kept)));
        if let Some(readout) = job.readout {
            let found = GradientDelays::estimate_whitened(
                job.trajectory,
                readout,
                &samples,
                job.noise,
                &coils,
            )?;
            problem.sampling.trajectory = found.apply(job.trajectory, readout)?;
            // Delays move the ends of the spokes past the edge, which is nothing to warn of.
            kept = problem.sampling.within_matrix()?;
            notes.push(Note::new(Topic::Delays, found.to_string()));
            delays = Some(found);
        }
        if let Some(kept) = kept {
            problem = problem.select(&kept)?;
            layout.kept = Some(kept.into());
        }
        let samples = layout.kept(samples)?;
        if let Some(wider) = &wider {
            problem = problem.widened(wider)?;
            notes.push(note_of_wider(wider));
        }
        let given_maps = job.maps.clone().map(|maps| {
            let maps = swap_sets_and_coils(maps, ndim);
            match &wider {
                Some(wider) => {
                    Ok(DeviceArray::from_host(&device.host(), &continued(&maps, wider))?.into())
                }
                None => DeviceView::of_host(device, maps),
            }
        });

        let need = problem.memory_need(settings, device).with_sets(sets);
        let placement = need.placement(&coils)?;
        let mut calibrator =
            Calibrator::new(&problem, settings, &coils, job.noise, has_maps, &placement)?;
        if job.penalty.is_some() {
            calibrator.forbid_added_set();
        }
        let given_maps: Option<DeviceView<'a, _>> = given_maps.transpose()?;
        let maps_shape = given_maps.as_ref().map(|maps| maps.shape().to_vec());
        let rehearsal = problem.rehearsal(settings, layout.coils, maps_shape, &placement);
        let (calibration, mut solver) = calibrate(
            &mut calibrator,
            &problem,
            settings,
            &samples,
            given_maps,
            &placement,
        )?;
        if let Some(penalty) = job.penalty.take() {
            solver = solver.with_penalty(penalty, sets);
        }
        let prepared = Self {
            calibration,
            shape: job.shape.clone(),
            layout,
            problem,
            calibrator,
            solver,
            reproducible: settings.reproducible,
            delays,
            notes,
            callback: None,
            device: device.clone(),
            rehearsal,
        };
        Ok((prepared, samples))
    }

    /// Called after each iteration of each run. `Break` ends that run with the image as it is then.
    #[must_use]
    pub fn callback(
        mut self,
        callback: impl FnMut(&Progress<'_, Complex<T>>) -> ControlFlow<()> + Send + 'a,
    ) -> Self {
        self.callback = Some(Box::new(callback));
        self
    }

    /// The same with nothing borrowed, to keep in a struct or to move to another thread. It has a copy
    /// of any given maps, and no [callback](Self::callback).
    ///
    /// # Errors
    /// [`Error::OutOfMemory`].
    pub fn into_owned(self) -> Result<PreparedReconstruction<'static, T>> {
        Ok(PreparedReconstruction {
            calibration: self.calibration.into_owned()?,
            shape: self.shape,
            layout: self.layout,
            problem: self.problem,
            calibrator: self.calibrator,
            solver: self.solver,
            reproducible: self.reproducible,
            delays: self.delays,
            notes: self.notes,
            callback: None,
            device: self.device,
            rehearsal: self.rehearsal,
        })
    }

    pub(super) fn into_penalty(self) -> Option<BoxedProx<T>> {
        self.solver.into_given_penalty()
    }

    pub(super) fn iterations(&self) -> usize {
        self.solver.iterations
    }

    pub(super) fn solve(
        &mut self,
        samples: DeviceView<'_, Complex<T>>,
        iterations: usize,
        callback: &mut Option<Callback<'_, Complex<T>>>,
    ) -> Result<Reconstructed<T, Array<T>>> {
        let _rehearsal = self.rehearsal.take();
        let mut result = self
            .solver
            .solve(samples, &self.calibration, iterations, callback)?;
        if result.shape != self.shape {
            let shape = [result.image.leading_axes(self.shape.len()), &self.shape].concat();
            let mut cropped = Array::unwritten(result.image.device(), &shape)?;
            cropped.assign_resized(&result.image, Anchor::Centre)?;
            result.image = cropped;
        }
        result.shape.clone_from(&self.shape);
        // The method stays first.
        result.notes.splice(1..1, self.notes.iter().cloned());
        result.delays = self.delays.clone();
        let kept = self.layout.kept.clone();
        result.kept_samples = kept.map(|kept| (kept, self.layout.count));
        Ok(result)
    }

    /// Reconstructs `samples`, which have the shape of those that it was prepared with.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`], [`Error::InvalidArgument`] for samples that are not finite, or those
    /// of the steps.
    pub fn run<D: Dimension>(
        &mut self,
        samples: &ArrayRef<Complex<T>, D>,
    ) -> Result<Reconstructed<T>> {
        self.run_view(checked_view(samples, self.reproducible, &self.device)?)?
            .on_host()
    }

    /// The same for samples that are on the device already.
    ///
    /// # Errors
    /// As for [`Self::run`], and [`Error::DeviceMismatch`].
    pub fn run_on_device(&mut self, samples: &DeviceArray<Complex<T>>) -> Result<Reconstructed<T>> {
        self.run_to_device(samples)?.on_host()
    }

    /// The same, and the image stays there too.
    ///
    /// # Errors
    /// As for [`Self::run_on_device`].
    pub fn run_to_device(
        &mut self,
        samples: &DeviceArray<Complex<T>>,
    ) -> Result<Reconstructed<T, DeviceArray<Complex<T>>>> {
        samples.check_reaches("samples", &self.device, &self.layout.shape)?;
        samples.finite_norm("samples")?;
        self.run_view(samples.view())
    }

    fn run_view(
        &mut self,
        samples: DeviceView<'_, Complex<T>>,
    ) -> Result<Reconstructed<T, Array<T>>> {
        let samples = self.layout.kept(self.layout.flattened(samples)?)?;
        let earlier = self.calibration.current_maps();
        if self.calibrator.estimates_maps() && self.calibrator.is_covered(&self.problem.sampling)? {
            let observations = self.calibrator.observe_image(&self.problem, &samples)?;
            let maps = self
                .calibrator
                .refit(&self.calibration, &earlier, &observations)?;
            self.calibrator.use_maps(&mut self.calibration, maps)?;
        }
        let mut callback = self.callback.take();
        let mut borrowed = callback.as_mut().map(|call| Box::new(call) as Callback<_>);
        let result = self.solve(samples, self.iterations(), &mut borrowed);
        drop(borrowed);
        self.callback = callback;
        let mut result = result?;
        if self.calibration.current_maps() != earlier {
            let text = "estimated again, since the earlier ones no longer fit";
            result.notes.push(Note::new(Topic::Maps, text));
        }
        Ok(result)
    }
}

impl<T> fmt::Debug for PreparedReconstruction<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("PreparedReconstruction")
            .field("samples", &self.layout.shape)
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}
