//! Reconstructs any number of images that have one sampling pattern.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::gain::restore_gain;
use super::gridded::Gridder;
use super::penalty::{BoxedProx, Penalty, Schedule, suggested_lambda};
use super::pilot::{DataTerm, TimeAverage};
use super::plans::{EncodingPlans, density_weights};
use super::result::Iterations;
use super::{Method, Problem, Reconstructed, SolverSettings};
use crate::array::{Descent, DeviceView};
use crate::linalg::Operator;
use crate::mri::Array;
use crate::mri::calibration::{Calibration, CoilMaps};
use crate::mri::encoding::{Encoder, SignalModel};
use crate::mri::gridding::divide_by_sensitivity;
use crate::mri::level::{signal_level, support};
use crate::mri::partition::{CoilPartition, Placement};
use crate::mri::sets::combined;
use crate::nufft::{Lattice, stacked};
use crate::solve::{Callback, Fista, LeastSquares, Progress};
use crate::{Complex, DeviceArray, Note, Real, Result, Topic};

/// The relative residual at which the picture has stopped changing.
const TOLERANCE: f64 = 1e-5;
/// Every solver has the image and `AᴴWy`, besides its own vectors.
const COMMON_VECTORS: usize = 2;

pub(crate) struct Solver<T> {
    method: Method,
    strength: f64,
    /// The most for one image.
    pub iterations: usize,
    has_given_weights: bool,
    plans: EncodingPlans<T>,
    /// Of one image for all frames, where each frame has its own.
    average_plans: Option<EncodingPlans<T>>,
    gridder: Option<Gridder<T>>,
    penalty: Option<Penalty<T>>,
    /// Whether that is the caller's, which is never made again.
    has_given_penalty: bool,
    placement: Placement,
}

/// An image on the device, and how it was made.
struct Solution<T> {
    image: Array<T>,
    iterations: Option<Iterations>,
    coils_at_once: usize,
    segments: Option<usize>,
    is_stacked: bool,
}

impl<T: Real> Solution<T> {
    fn new(image: Array<T>, iterations: Option<Iterations>, encoder: &Encoder<'_, T>) -> Self {
        Self {
            image,
            iterations,
            coils_at_once: encoder.coils_at_once(),
            segments: encoder.segment_count(),
            is_stacked: encoder.sampler().is_stacked(),
        }
    }
}

impl<T: Real> Solver<T> {
    /// Finds the weights of a checked `problem`. The first image makes the plans.
    pub fn new(
        problem: &Problem<T>,
        settings: &SolverSettings,
        coils: &CoilPartition,
        placement: &Placement,
    ) -> Result<Self> {
        let (method, device) = (problem.method(settings), &placement.device);
        let mut model = problem.signal_model(settings)?;
        model.trajectory = match Lattice::unrounded(&model.shape, &model.trajectory)? {
            Some(exact) => exact,
            None => stacked::unrounded(&model.shape, model.trajectory, model.tolerance)?,
        };
        // Each frame's weights take time, so a series that cannot fit is refused before them.
        device.make_room(problem.memory_need(settings, device).unknown_bytes())?;
        // The weights, the transform and the Toeplitz kernel each sort all points.
        if model.frames.is_none() {
            model.trajectory.keep_on(device)?;
        }
        let weights = match &problem.sampling.weights {
            Some(weights) => DeviceArray::from_host(device, weights)?,
            None => density_weights(&model, coils, device)?,
        };
        weights.finite_norm("weights")?;

        let mut average_plans = None;
        if model.separate_frames().is_some() && method != Method::Gridding {
            let average = SignalModel {
                frames: None,
                ..model.clone()
            };
            let mut of_average = density_weights::<T>(&average, coils, device)?;
            of_average.multiply(&support(&weights)?)?;
            average_plans = Some(EncodingPlans::new(average, Arc::new(of_average)));
        }
        Ok(Self {
            method,
            strength: settings.strength,
            iterations: settings.iterations,
            has_given_weights: problem.sampling.weights.is_some(),
            plans: EncodingPlans::new(model, Arc::new(weights)),
            average_plans,
            gridder: None,
            penalty: None,
            has_given_penalty: false,
            placement: placement.clone(),
        })
    }

    /// Makes an iterative method's plans now, for these virtual `coils`. It is for ample memory, where their
    /// order does not matter.
    pub(super) fn plan_ahead(&mut self, coils: &CoilPartition) -> Result<()> {
        if self.method == Method::Gridding {
            return Ok(());
        }
        let plan = |plans: &mut EncodingPlans<T>| {
            plans.plan_ahead(coils, COMMON_VECTORS + Fista::<T>::VECTORS)
        };
        let (own, average) = rayon::join(
            || plan(&mut self.plans),
            || self.average_plans.iter_mut().try_for_each(plan),
        );
        own.and(average)
    }

    /// Takes the caller's penalty in place of the method's, for unknowns with these `sets`.
    pub(super) fn with_penalty(mut self, prox: BoxedProx<T>, sets: Option<usize>) -> Self {
        self.plans.model.sets = sets;
        self.penalty = Some(Penalty::given(prox, self.plans.model.input_shape()));
        self.has_given_penalty = true;
        self
    }

    pub(super) fn into_given_penalty(self) -> Option<BoxedProx<T>> {
        Some(self.penalty.filter(|_| self.has_given_penalty)?.unit)
    }

    fn adapt_to(&mut self, maps: &CoilMaps<'_, T>) {
        if self.plans.adapt_to(maps) {
            self.penalty = None;
        }
        if let Some(plans) = &mut self.average_plans {
            plans.adapt_to(maps);
        }
    }

    /// From this rank's finite `samples` of the measured coils, on the device or on the host.
    pub fn solve(
        &mut self,
        samples: DeviceView<'_, Complex<T>>,
        calibration: &Calibration<'_, T>,
        iterations: usize,
        callback: &mut Option<Callback<'_, Complex<T>>>,
    ) -> Result<Reconstructed<T, Array<T>>> {
        if let Some(maps) = &calibration.maps {
            self.adapt_to(maps);
        }
        let samples = calibration.coils.mix(samples, &self.placement.home)?;
        let coils = &calibration.coils.partition;
        let solution = match &calibration.maps {
            None => self.grid_without_maps(&samples, calibration),
            Some(maps) if self.method == Method::Gridding => self.grid(&samples, maps, coils),
            Some(maps) => self.iterate(&samples, maps, coils, iterations, callback),
        };
        if self.placement.patterns_kept == 0 {
            self.plans.release();
            self.gridder = None;
            self.penalty.take_if(|_| !self.has_given_penalty);
        }
        drop(samples);
        let mut solution = solution?;
        if self.plans.model.sets.is_some() {
            solution.image = combined(&solution.image, &self.plans.model)?;
        }
        if let Some(maps) = calibration.maps.as_ref().filter(|maps| maps.gain != 1.0) {
            solution.image.scale(T::rounded(maps.gain))?;
        }
        solution.image.finite_norm("the image")?;
        let scale = signal_level(&solution.image)?;
        Ok(Reconstructed {
            notes: self.notes(&solution, scale, calibration),
            image: solution.image,
            scale,
            weights: Arc::clone(&self.plans.weights),
            kept_samples: None,
            shape: self.plans.model.shape.clone(),
            coil_count: coils.total(),
            maps: calibration.found_maps(),
            delays: None,
            iterations: solution.iterations,
        })
    }

    fn grid_without_maps(
        &mut self,
        samples: &Array<T>,
        calibration: &Calibration<'_, T>,
    ) -> Result<Solution<T>> {
        let gridder = match self.gridder.take() {
            Some(gridder) => gridder,
            None => Gridder::new(&self.plans.model, samples.entries(), &self.placement.device)?,
        };
        let gridder = self.gridder.insert(gridder);
        let (reference, coils) = (calibration.reference.as_ref(), &calibration.coils.partition);
        Ok(Solution {
            image: gridder.grid(samples, &self.plans.weights, reference, coils)?,
            iterations: None,
            coils_at_once: gridder.group_size,
            segments: None,
            is_stacked: gridder.sampler.is_stacked(),
        })
    }

    fn grid(
        &mut self,
        samples: &Array<T>,
        maps: &CoilMaps<'_, T>,
        coils: &CoilPartition,
    ) -> Result<Solution<T>> {
        let encoder = self.plans.encoder(maps, coils)?;
        let merged = encoder.back_project(samples, Some(&self.plans.weights))?;
        let image = divide_by_sensitivity(merged, &maps.sensitivity)?;
        Ok(Solution::new(image, None, &encoder))
    }

    /// One frame has too few samples to fill k-space or to tell noise by, so all frames start from
    /// their time average.
    fn time_average(
        &mut self,
        samples: &Array<T>,
        maps: &CoilMaps<'_, T>,
        coils: &CoilPartition,
    ) -> Result<Option<TimeAverage<T>>> {
        let Some(plans) = &mut self.average_plans else {
            return Ok(None);
        };
        let encoder = plans.encoder(maps, coils)?;
        plans.plan_normal(&encoder, COMMON_VECTORS + Descent::<T>::VECTORS)?;
        let data = DataTerm {
            encoder: &encoder,
            weights: &plans.weights,
            samples,
            coils,
        };
        let average = data
            .pilot(
                plans.fit(&encoder)?,
                maps.typical_sensitivity,
                None,
                self.method.pilot_iterations(),
            )?
            .into_time_average();
        if self.placement.patterns_kept == 0 {
            plans.release();
        }
        Ok(Some(average))
    }

    fn iterate(
        &mut self,
        samples: &Array<T>,
        maps: &CoilMaps<'_, T>,
        coils: &CoilPartition,
        iterations: usize,
        callback: &mut Option<Callback<'_, Complex<T>>>,
    ) -> Result<Solution<T>> {
        let start = self.time_average(samples, maps, coils)?;
        let plans = &mut self.plans;
        if self.penalty.is_none() {
            self.penalty = Penalty::new(self.method, &plans.model, &self.placement)?;
        }
        let encoder = plans.encoder(maps, coils)?;
        let vectors = match self.penalty {
            Some(_) => Fista::<T>::VECTORS,
            None => Descent::<T>::VECTORS,
        };
        plans.plan_normal(&encoder, COMMON_VECTORS + vectors)?;
        // FISTA's first step comes from ‖AᴴWA‖. In one coil, aliasing raises that well above the pilot's
        // gain. Several coils cancel the aliasing, so the gain serves and there is nothing to search for.
        let mut curvature = None;
        if self.penalty.is_some() && coils.total() == 1 && !maps.are_given() {
            curvature = Some(plans.curvature(&encoder)?);
        }

        let is_fully_sampled =
            coils.total() == 1 && plans.covers_one_coil(&encoder, maps, coils)?;

        let data = DataTerm {
            encoder: &encoder,
            weights: &plans.weights,
            samples,
            coils,
        };
        let element_size = maps.typical_sensitivity * plans.model.temporal_factor();
        let pilot = data.pilot(
            plans.fit(&encoder)?,
            element_size,
            start,
            self.method.pilot_iterations(),
        )?;
        // A penalty that rests on a guess of the noise would only blur a scan that has no aliasing to remove.
        let wants_penalty = self.strength > 1.0 || self.has_given_penalty;
        let is_left_alone = is_fully_sampled && !pilot.is_noise_measured && !wants_penalty;
        let strength = if is_left_alone { 0.0 } else { self.strength };
        let lambda = strength * suggested_lambda(self.method, &pilot, plans.model.basis.is_some());

        let is_aliased = coils.total() == 1 && !is_fully_sampled;
        let schedule = Schedule::new(self.method, pilot.relative_noise, iterations, is_aliased);

        // All ranks must stop in the same iteration.
        let mut is_cancelled = Ok(false);
        let watch = |progress: &Progress<'_, Complex<T>>| {
            let breaks = callback
                .as_mut()
                .is_some_and(|call| call(progress).is_break());
            is_cancelled = coils.any(breaks);
            match is_cancelled {
                Ok(false) => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        };
        let (mut image, product) = (pilot.image, pilot.product.filter(|_| self.method.is_dct()));
        let report = match &mut self.penalty {
            Some(penalty) => {
                penalty.set_lambda(lambda, &schedule);
                let mut fista = Fista::of(pilot.fit, penalty);
                if self.method.is_dct() {
                    fista = fista.running_start(product);
                }
                fista
                    .curvature(curvature.unwrap_or(pilot.gain))
                    .iterations(iterations)
                    .earliest_stop(schedule.relaxing)
                    .tolerance(TOLERANCE.max(schedule.settled * self.strength.min(1.0)))
                    .callback(watch)
                    .solve_projected(&pilot.projection, &mut image)?
            }
            None => LeastSquares::of(pilot.fit)
                .lambda(lambda)
                .iterations(iterations)
                .tolerance(TOLERANCE)
                .callback(watch)
                .solve_projected(&pilot.projection, &mut image)?,
        };
        is_cancelled?;
        if self.method.darkens() && !self.has_given_penalty && lambda > 0.0 {
            let frames = plans.model.parts();
            restore_gain(
                &mut image,
                &pilot.projection,
                plans.fit(&encoder)?.normal()?,
                frames,
            )?;
        }
        // Where no coil sees anything, the penalty alone has filled the image in.
        image.multiply(&support(&maps.sensitivity)?)?;
        let iterations = Iterations {
            noise: pilot.relative_noise,
            lambda,
            is_left_alone,
            report,
        };
        Ok(Solution::new(image, Some(iterations), &encoder))
    }

    fn notes(
        &self,
        solution: &Solution<T>,
        scale: f64,
        calibration: &Calibration<'_, T>,
    ) -> Vec<Note> {
        let model = &self.plans.model;
        let method = if self.has_given_penalty {
            "a given penalty"
        } else {
            self.method.name()
        };
        let mut notes = vec![Note::new(Topic::Method, method)];
        if let Some(frames) = &model.frames {
            let text = match &model.basis {
                Some(basis) => format!("{}, in a basis of {}", frames.count(), basis.ncols()),
                None => frames.count().to_string(),
            };
            notes.push(Note::new(Topic::Frames, text));
        }
        if let Some(segments) = solution.segments {
            let plural = if segments == 1 { "" } else { "s" };
            let text = format!("{segments} time segment{plural}");
            notes.push(Note::new(Topic::Field, text));
        }
        if solution.is_stacked {
            let text = "an FFT along it, and one planar transform";
            notes.push(Note::new(Topic::Stack, text));
        }
        notes.push(calibration.coils.note(solution.coils_at_once));
        let weights = if self.has_given_weights {
            "given"
        } else {
            "Pipe-Menon"
        };
        notes.push(Note::new(Topic::Weights, weights));
        notes.push(calibration.note_on_maps());
        let shape = solution.image.shape();
        let text = format!("{shape:?}, typical magnitude {scale:.2e}");
        notes.push(Note::new(Topic::Image, text));
        notes.extend(solution.iterations.iter().flat_map(Iterations::notes));
        notes
    }
}
