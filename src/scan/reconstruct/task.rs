//! One team's images: what holds for all of them, and on how many threads they are solved.

use std::collections::BTreeSet;

use ndarray::{ArrayD, Axis};
use num_complex::Complex32;

use super::load::Loader;
use super::order::{ImageIndex, at_position};
use super::report::Reporter;
use super::worker::Worker;
use super::{Product, threads};
use crate::array::DeviceView;
use crate::backend::Rehearsal;
use crate::mri::KSpace;
use crate::mri::calibration::Calibrator;
use crate::mri::field_of_view::{Margin, Search, around_both, note_of_wider, shape_to_hold_object};
use crate::mri::maps::Thumbnail;
use crate::mri::partition::{CoilPartition, Placement};
use crate::mri::reconstruction::{Problem, SolverSettings};
use crate::scan::Settings;
use crate::scan::model::{GivenMaps, Model};
use crate::{Device, Error, Ranks, Result};

/// The phase reference comes from at most this many images, spread evenly over the scan.
const REFERENCE_IMAGES: usize = 8;

/// What a team of ranks is to do.
pub(super) struct Task<'a> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub product: Product,
    /// All images of the scan, and the run of them that is this team's.
    pub indices: &'a [ImageIndex],
    pub own: &'a [ImageIndex],
    /// How many images the host can hold at a time.
    pub read_ahead: usize,
    pub team: &'a Ranks,
    pub device: &'a Device,
}

/// Takes each image's number and result.
pub(super) type Deliver<'a> = &'a mut dyn FnMut(usize, ArrayD<Complex32>) -> Result<()>;

/// What holds for all images of the scan.
pub(super) struct Setup {
    /// That of an image which was measured.
    first: Problem<f32>,
    /// The shape that is solved for, where the object is wider than the scan's.
    pub wider: Option<Vec<usize>>,
    pub placement: Placement,
    /// What the phase reference comes from. There are none unless one is needed.
    thumbnails: Vec<Thumbnail>,
}

impl<'a> Task<'a> {
    pub fn run(&self, reporter: &mut Reporter<'_>, deliver: Deliver<'_>) -> Result<()> {
        let mut loader = self.loader();
        let Some(setup) = self.setup(&mut loader, reporter)? else {
            return Ok(());
        };
        let _rehearsal = self.rehearsal(&setup);
        let each = self.images_per_position();
        let (first, last) = (self.own[0].position, self.own[self.own.len() - 1].position);
        // Calibrating goes through a position's images before they are solved, so batches end between
        // positions if they can.
        let size = self
            .batch_positions()
            .map_or(self.read_ahead, |positions| positions * each);
        loader.read_in_batches(&self.indices[first * each..(last + 1) * each], size);

        let threads = setup
            .placement
            .images_at_once
            .min(self.own.len())
            .min(self.read_ahead);
        if threads > 1 && self.team.count() == 1 && self.batch_positions().is_some() {
            reporter.start_step(0, 1)?;
            loader.forget_image();
            return threads::solve(self, &setup, threads, &mut loader, reporter, deliver);
        }
        let mut worker = Worker::new(self, &setup, setup.placement.clone(), loader, reporter)?;
        for own in self.own.chunk_by(|a, b| a.position == b.position) {
            worker.solve_position(own, deliver)?;
        }
        Ok(())
    }

    fn rehearsal(&self, setup: &Setup) -> Option<Rehearsal> {
        let (Product::Images, 1) = (self.product, self.team.count()) else {
            return None;
        };
        let (coils, image) = (self.model.scan.coils, &setup.first.sampling.shape);
        let shape = |maps: &GivenMaps| [&[coils], maps.sets().as_slice(), image].concat();
        let maps = self.model.maps.as_ref().map(shape);
        setup
            .first
            .rehearsal(&self.solver_settings(), coils, maps, &setup.placement)
    }

    pub fn loader(&self) -> Loader<'a> {
        Loader::new(self.model, self.settings.delays.as_ref(), self.team)
    }

    /// How many whole positions are read at a time, unless the host cannot hold one.
    fn batch_positions(&self) -> Option<usize> {
        let positions = self.read_ahead / self.images_per_position();
        (positions > 0).then_some(positions)
    }

    fn images_per_position(&self) -> usize {
        at_position(self.indices, self.own[0].position).len()
    }

    /// The number of an image's batch of whole positions.
    pub fn batch_of(&self, index: &ImageIndex) -> usize {
        (index.position - self.own[0].position) / self.batch_positions().unwrap_or(1)
    }

    /// Every team takes it from the same images. It is `None` if none was measured.
    fn setup(&self, loader: &mut Loader<'_>, reporter: &mut Reporter<'_>) -> Result<Option<Setup>> {
        // A scan's first echo is its strongest.
        let first_contrasts = self.indices.iter().filter(|index| index.contrast == 0);
        let step = first_contrasts.clone().count().div_ceil(REFERENCE_IMAGES);
        let mut spread: Vec<_> = first_contrasts
            .copied()
            .skip(step / 2)
            .step_by(step)
            .collect();
        // Shoulders and hips lie in the outermost slices.
        let ends = [self.indices[0], self.indices[self.indices.len() - 1]];
        let mut with_ends = spread.clone();
        with_ends.extend(
            ends.into_iter()
                .filter(|end| !spread.iter().any(|index| index.position == end.position)),
        );
        // A scan that fits is read in one pass, which then serves its phase reference too.
        let fits = self.read_ahead >= self.indices.len();
        loader.read_in_batches(
            if fits { self.indices } else { &with_ends },
            self.read_ahead,
        );

        let mut first = None;
        for &index in spread.iter().chain(self.indices) {
            if let Some(kspace) = loader.image(index.image, reporter)? {
                first = Some((index, self.problem(index.image, &kspace)?));
                break;
            }
        }
        let Some((first_index, mut first)) = first else {
            return Ok(None);
        };
        if !spread.contains(&first_index) {
            spread = vec![first_index];
        }
        let (settings, mut wider) = (self.solver_settings(), None);
        if first.may_widen(&settings) {
            wider = self.shape_to_hold_object(&with_ends, loader, reporter)?;
        }
        if let Some(wider) = &wider {
            first = first.widened(wider)?;
            reporter.note(note_of_wider(wider))?;
            loader.widen(wider.clone());
        }
        first.check(&settings).map_err(|error| self.blame(error))?;
        let sets = self
            .model
            .maps
            .as_ref()
            .map_or(settings.sets, GivenMaps::sets);
        let need = first.memory_need(&settings, self.device).with_sets(sets);
        let mut setup = Setup {
            placement: need.placement(&self.coils())?,
            first,
            wider,
            thumbnails: Vec::new(),
        };
        let mut calibrator = self.calibrator(&setup, &setup.placement)?;
        let placement = &mut setup.placement;
        placement.images_at_once = placement.images_at_once.min(calibrator.most_at_once()?);
        if !calibrator.needs_reference() {
            spread.clear();
        }
        for index in spread {
            if let Some(kspace) = loader.image(index.image, reporter)? {
                let samples = DeviceView::of_host(&Device::cpu(), kspace.samples.view())?;
                let thumbnail = calibrator.thumbnail(&kspace.sampling, &samples);
                setup
                    .thumbnails
                    .push(thumbnail.map_err(|error| self.blame(error))?);
            }
        }
        Ok(Some(setup))
    }

    pub fn coils(&self) -> CoilPartition {
        CoilPartition::even(self.team, self.model.scan.coils)
    }

    /// With the phase reference, once the `setup` has one.
    pub fn calibrator(&self, setup: &Setup, placement: &Placement) -> Result<Calibrator<f32>> {
        let (settings, coils) = (self.solver_settings(), self.coils());
        let noise = self.model.scan.noise.as_ref();
        let noise = noise.map(|noise| noise.slice_axis(Axis(0), coils.own().into()));
        let has_maps = self.model.maps.is_some();
        let calibrator =
            Calibrator::new(&setup.first, &settings, &coils, noise, has_maps, placement);
        let mut calibrator = calibrator.map_err(|error| self.blame(error))?;
        if matches!(self.product, Product::CoilMaps) {
            calibrator.forbid_added_set();
        }
        if !setup.thumbnails.is_empty() {
            calibrator.set_reference(&setup.thumbnails);
        }
        Ok(calibrator)
    }

    fn shape_to_hold_object(
        &self,
        indices: &[ImageIndex],
        loader: &mut Loader<'_>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Option<Vec<usize>>> {
        let coils = self.coils();
        let mut shapes = Vec::new();
        let mut positions: Vec<_> = indices.iter().map(|index| index.position).collect();
        positions.sort_unstable();
        // A thorough search takes about as long as an image, so only the middle and the ends get one.
        let mut to_search =
            BTreeSet::from([0, positions.len() / 2, positions.len() - 1].map(|at| positions[at]));
        for index in indices {
            if let Some(kspace) = loader.image(index.image, reporter)? {
                let samples = DeviceView::of_host(&Device::cpu(), kspace.samples.view())?;
                let search = if to_search.remove(&index.position) {
                    Search::Thorough
                } else {
                    Search::Quick
                };
                shapes.extend(shape_to_hold_object(
                    &kspace.sampling,
                    &samples,
                    &coils,
                    search,
                    Margin::of(self.model.maps.is_none()),
                )?);
            }
        }
        Ok(shapes.into_iter().reduce(around_both))
    }

    pub fn solver_settings(&self) -> SolverSettings {
        let given = self.settings;
        SolverSettings {
            method: given.method.or(self.model.own_default_method()),
            strength: given.strength,
            iterations: given.iterations,
            virtual_coils: given.virtual_coils,
            map_method: given.map_method,
            sets: given.sets,
            reproducible: given.reproducible,
        }
    }

    pub fn problem(&self, image: usize, kspace: &KSpace<f32>) -> Result<Problem<f32>> {
        Ok(Problem {
            sampling: kspace.sampling.clone(),
            off_resonance: self.model.off_resonance(image, kspace)?,
            basis: self.model.basis().map(|basis| basis.to_owned()),
        })
    }

    pub fn blame(&self, error: Error) -> Error {
        self.model.scan.blame(error)
    }
}
