//! Solves images one after another: with a calibration for each slice position, and plans for each sampling pattern.

use std::ops::ControlFlow;

use ndarray::ArrayD;
use num_complex::Complex32;

use super::Product;
use super::load::Loader;
use super::observe::{PositionData, Search};
use super::order::{ImageIndex, at_moment, at_position};
use super::report::{Once, Reporter};
use super::task::{Deliver, Setup, Task};
use crate::array::DeviceView;
use crate::mri::KSpace;
use crate::mri::calibration::{Calibration, Calibrator};
use crate::mri::partition::{CoilPartition, Placement, RecentPlans};
use crate::mri::reconstruction::{Problem, Solver, SolverSettings};
use crate::solve::Progress;
use crate::{Note, Result, Topic};

/// What lasts from one image to the next.
pub(super) struct Worker<'a, 'r> {
    task: &'a Task<'a>,
    loader: Loader<'a>,
    pub reporter: &'a mut Reporter<'r>,
    settings: SolverSettings,
    coils: CoilPartition,
    placement: Placement,
    calibrator: Calibrator<f32>,
    solvers: RecentPlans<Problem<f32>, Solver<f32>>,
    /// How many images it has done.
    done: usize,
}

impl<'a, 'r> Worker<'a, 'r> {
    pub fn new(
        task: &'a Task<'a>,
        setup: &Setup,
        placement: Placement,
        loader: Loader<'a>,
        reporter: &'a mut Reporter<'r>,
    ) -> Result<Self> {
        Ok(Self {
            task,
            loader,
            reporter,
            settings: task.solver_settings(),
            coils: task.coils(),
            calibrator: task.calibrator(setup, &placement)?,
            solvers: RecentPlans::new(&placement),
            placement,
            done: 0,
        })
    }

    /// Some images of one position. Any others of that position calibrate too.
    pub fn solve_position(&mut self, own: &[ImageIndex], deliver: Deliver<'_>) -> Result<()> {
        let task = self.task;
        let blame = |error| task.blame(error);
        self.reporter.start_step(self.done, task.own.len())?;
        let of_position = at_position(task.indices, own[0].position);
        let Some(data) = self.search().position(of_position)? else {
            self.done += own.len();
            self.loader.forget_image();
            return Ok(());
        };

        let given_entry =
            |index: &ImageIndex| Some(task.model.maps.as_ref()?.entry_of(index.image));
        for with_same_maps in own.chunk_by(|a, b| given_entry(a) == given_entry(b)) {
            let given = self.loader.given_maps(with_same_maps[0].image)?;
            let given = given.as_ref();
            let given = given.map(|maps| DeviceView::of_host(&self.placement.device, maps.view()));
            let calibration = self
                .calibrator
                .calibrate(&data.observations, given.transpose()?);
            let mut calibration = calibration.map_err(blame)?;
            for of_moment in with_same_maps.chunk_by(|a, b| a.moment == b.moment) {
                let all = at_moment(of_position, of_moment[0].moment);
                self.solve_moment(of_moment, all, &mut calibration, &data, deliver)?;
            }
        }
        self.loader.forget_image();
        Ok(())
    }

    fn search(&mut self) -> Search<'_, 'a, 'r> {
        Search {
            model: self.task.model,
            loader: &mut self.loader,
            calibrator: &mut self.calibrator,
            reporter: self.reporter,
        }
    }

    /// The `own` images among `all` of one moment. Each takes the first maps that fit it: those
    /// of its position, of its moment, or of itself alone.
    fn solve_moment(
        &mut self,
        own: &[ImageIndex],
        all: &[ImageIndex],
        calibration: &mut Calibration<'_, f32>,
        data: &PositionData,
        deliver: Deliver<'_>,
    ) -> Result<()> {
        let mut observed = Vec::new();
        // Maps from a single source fit it as well as any can.
        if self.calibrator.estimates_maps() && data.observations.len() > 1 {
            for index in all {
                observed.push((index.image, self.search().image(index.image, data)?));
            }
            observed.retain(|(_, observations)| !observations.is_empty());
        }
        let shared = calibration.shared_maps();
        let together = observed.iter().flat_map(|(_, observations)| observations);
        let of_moment = self.calibrator.refit(calibration, &shared, together)?;
        for index in own {
            let mut maps = of_moment.clone();
            let alone = observed.iter().find(|(image, _)| *image == index.image);
            if let Some((_, observations)) = alone.filter(|_| observed.len() > 1) {
                maps = self
                    .calibrator
                    .refit(calibration, &of_moment, observations)?;
            }
            if maps != shared {
                let image = index.image;
                let text = format!(
                    "estimated again where a slice's shared ones do not fit, first for image {image}"
                );
                let note = Note::new(Topic::Maps, text);
                self.reporter
                    .once(Once::NewMaps, self.task.team, vec![note])?;
            }
            self.calibrator.use_maps(calibration, maps)?;
            if let Some(result) = self.solve_image(index.image, calibration, data)? {
                deliver(index.image, result)?;
            }
            self.done += 1;
        }
        Ok(())
    }

    /// The image or its maps, before they are cropped. It is `None` if the image was not measured.
    fn solve_image(
        &mut self,
        image: usize,
        calibration: &Calibration<'_, f32>,
        data: &PositionData,
    ) -> Result<Option<ArrayD<Complex32>>> {
        self.reporter.start_step(self.done, self.task.own.len())?;
        let Some(kspace) = self.loader.image(image, self.reporter)? else {
            return Ok(None);
        };
        let (result, mut notes) = match self.task.product {
            Product::Images => self.run_solver(image, &kspace, calibration)?,
            Product::CoilMaps => {
                let maps = calibration
                    .found_maps()
                    .expect("maps were asked for")
                    .as_asked();
                let maps = maps.map_err(|error| self.task.blame(error))?;
                (maps, vec![calibration.note_on_maps()])
            }
        };
        if data.has_separate_scan {
            notes.insert(
                0,
                Note::new(Topic::Maps, "from the scan's calibration records"),
            );
        }
        if let Some(delays) = self.loader.delays_of(image) {
            notes.insert(0, Note::new(Topic::Delays, delays.to_string()));
        }
        self.reporter
            .once(Once::FirstImage, self.task.team, notes)?;
        Ok(Some(result))
    }

    fn run_solver(
        &mut self,
        image: usize,
        kspace: &KSpace<f32>,
        calibration: &Calibration<'_, f32>,
    ) -> Result<(ArrayD<Complex32>, Vec<Note>)> {
        let (task, settings) = (self.task, &self.settings);
        let blame = |error| task.blame(error);
        let problem = task.problem(image, kspace)?;
        let solver = self.solvers.find_or_make(&problem, || {
            problem.check(settings)?;
            Solver::new(&problem, settings, &self.coils, &self.placement)
        });
        let solver = solver.map_err(blame)?;
        let samples = DeviceView::of_host(&self.placement.device, kspace.samples.view())?;
        let (iterations, mut reported) = (solver.iterations, Ok(()));
        let watch = |progress: &Progress<'_, Complex32>| {
            let fraction = progress.iteration as f64 / iterations as f64;
            reported = self.reporter.progress(fraction);
            match reported {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            }
        };
        let result = solver.solve(samples, calibration, iterations, &mut Some(Box::new(watch)));
        reported?;
        let result = result.and_then(|result| result.on_host()).map_err(blame)?;
        let notes = result.notes().to_vec();
        Ok((result.into_image(), notes))
    }
}
