//! The reconstruction of all the images of a scan.

mod distribute;
mod drift;
mod load;
mod observe;
mod order;
mod report;
mod task;
mod threads;
mod worker;

use std::fmt;
use std::ops::ControlFlow;

use distribute::Distribution;
pub use report::Event;
use report::{Observer, Reporter};
use task::Task;

use super::layout::Layout;
use super::model::Model;
use super::{AxisKind, Images, Scan, Settings, StackAxis};
use crate::message::joined;
use crate::mri::field_of_view::cropped;
use crate::mri::kspace::check_size;
use crate::{Device, DeviceKind, Error, Note, Ranks, Result, Topic};

/// A reconstruction that can be watched, cancelled, or run on several ranks. [`Scan::job`] makes it.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use larmor::scan::{Hints, Scan, Settings};
/// use larmor::{Device, Error};
///
/// let scan = Scan::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?;
/// let settings = Settings::default();
/// let job = scan.job(&settings).observer(|_| ControlFlow::Break(()));
/// assert!(matches!(job.reconstruct(&Device::cpu()), Err(Error::Cancelled)));
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct Job<'a> {
    scan: &'a Scan,
    settings: &'a Settings,
    observer: Option<Observer<'a>>,
}

#[derive(Clone, Copy)]
enum Product {
    Images,
    CoilMaps,
}

impl Scan {
    /// All its images: `[stack..., frames or components, shape...]`. Those that were not measured are zero.
    ///
    /// On the CPU, the device's [memory limit](Device::with_memory_limit) also covers what is held of
    /// the input and the output.
    ///
    /// # Errors
    /// [`Error::Refused`] if the settings do not suit each other or the scan, or its samples cannot be
    /// used; [`Error::InvalidArgument`] for a setting out of range; [`Error::File`]; those of the device.
    pub fn reconstruct(&self, settings: &Settings, device: &Device) -> Result<Images> {
        self.job(settings).reconstruct(device)
    }

    /// The coil maps of all its images, as the setting `maps` takes them: `[stack..., coils, shape...]`,
    /// not cropped. Only the settings `map_method`, `sets`, `virtual_coils`, `delays` and `reproducible` count.
    /// With `sets`, their axis comes before the coils.
    ///
    /// # Errors
    /// As for [`Scan::reconstruct`]. It is refused if the data need a second set and `sets` is not given.
    pub fn coil_maps(&self, settings: &Settings, device: &Device) -> Result<Images> {
        self.job(settings).coil_maps(device)
    }

    /// For either of those with an observer, or on several ranks.
    pub fn job<'a>(&'a self, settings: &'a Settings) -> Job<'a> {
        Job {
            scan: self,
            settings,
            observer: None,
        }
    }
}

impl<'a> Job<'a> {
    /// It is told of progress, and of each note that the [scan](Scan::notes) does not have yet. `Break`
    /// ends the work with [`Error::Cancelled`].
    pub fn observer(mut self, observer: impl FnMut(Event<'_>) -> ControlFlow<()> + 'a) -> Self {
        self.observer = Some(Box::new(observer));
        self
    }

    /// As [`Scan::reconstruct`].
    ///
    /// # Errors
    /// The same, and [`Error::Cancelled`].
    pub fn reconstruct(self, device: &Device) -> Result<Images> {
        let images = self.reconstruct_on_ranks(&Ranks::single(), device)?;
        Ok(images.expect("the only rank has the result"))
    }

    /// The same on `ranks`, which all call it with the same scan and settings. Only rank 0 gets the images
    /// and the notes, except that another's observer gets the warnings about that rank's own images.
    ///
    /// # Errors
    /// As for [`Job::reconstruct`], or [that of another rank](Ranks#errors).
    pub fn reconstruct_on_ranks(self, ranks: &Ranks, device: &Device) -> Result<Option<Images>> {
        let settings = self.settings;
        self.run(Product::Images, settings, ranks, device)
    }

    /// As [`Scan::coil_maps`].
    ///
    /// # Errors
    /// The same, and [`Error::Cancelled`].
    pub fn coil_maps(self, device: &Device) -> Result<Images> {
        let settings = Settings {
            map_method: Some(self.settings.map_method.unwrap_or_default()),
            sets: self.settings.sets,
            virtual_coils: self.settings.virtual_coils,
            delays: self.settings.delays.clone(),
            reproducible: self.settings.reproducible,
            ..Settings::default()
        };
        let maps = self.run(Product::CoilMaps, &settings, &Ranks::single(), device)?;
        Ok(maps.expect("the only rank has the result"))
    }

    fn run(
        self,
        product: Product,
        settings: &Settings,
        ranks: &Ranks,
        device: &Device,
    ) -> Result<Option<Images>> {
        let sampling = &self.scan.sampling;
        check_size(&sampling.shape, sampling.len()).map_err(|error| self.scan.blame(error))?;
        let mut notes = Vec::new();
        let model = Model::new(self.scan, settings, &mut notes)?;
        notes.push(Note::new(Topic::Device, format!("{device:?}")));
        let scan = &model.scan;
        let mut reporter = Reporter::new(self.observer, scan.notes.clone(), ranks);
        for note in notes {
            reporter.note(note)?;
        }
        let (own_axes, image_shape) = match product {
            Product::Images => (Vec::from_iter(model.series_axis()), &scan.cropped),
            Product::CoilMaps => {
                let sets = settings
                    .sets
                    .map(|sets| StackAxis::new(AxisKind::MapSet, sets));
                let coils = StackAxis::new(AxisKind::Coil, scan.coils);
                ([sets.as_slice(), &[coils]].concat(), &scan.sampling.shape)
            }
        };
        if image_shape != &scan.cropped {
            let text = format!("{}, as they are not cropped", joined(image_shape));
            reporter.note(Note::new(Topic::Maps, text))?;
        }
        let shape = [&StackAxis::lengths(&own_axes)[..], image_shape].concat();

        let limit = device.budget().limit();
        let distribution = Distribution::new(&model, limit, ranks)?;
        let mut reserved = 0;
        let mut device = device.clone();
        if let Some(limit) = limit.filter(|_| device.info().kind == DeviceKind::Cpu) {
            reserved = distribution.host_bytes(&shape, settings.delays.is_some())?;
            if reserved >= limit {
                return Err(Error::OutOfMemory {
                    device: device.to_string(),
                    needed: reserved,
                    available: limit,
                });
            }
            device = device.with_memory_limit(limit - reserved);
        }
        if let Some(note) = distribution.note() {
            reporter.note(note)?;
        }
        let indices = order::indices(&scan.stack);
        distribution.check_finite(&indices, &mut reporter)?;
        let values = distribution.gather(&indices, &shape, |own, team, deliver| {
            let task = Task {
                model: &model,
                settings,
                product,
                indices: &indices,
                own,
                read_ahead: distribution.read_ahead(),
                team,
                device: &device,
            };
            let mut crop = |image, result| deliver(image, cropped(result, image_shape));
            let outcome = task.run(&mut reporter, &mut crop);
            outcome.map_err(|error| with_reserved_bytes(error, reserved))
        })?;
        reporter.start_step(1, 1)?;
        let axes = [&scan.stack[..], &own_axes].concat();
        let geometry = scan.geometry.filter(|_| *image_shape == scan.cropped);
        Ok(values.map(|values| {
            Images::new(values, axes, Layout::Image)
                .with_geometry(geometry)
                .with_protocol(&scan.protocol)
                .with_notes(reporter.into_notes())
        }))
    }
}

/// States a lack of memory against the caller's whole limit.
fn with_reserved_bytes(mut error: Error, reserved: u64) -> Error {
    if let Error::OutOfMemory {
        needed, available, ..
    } = &mut error
    {
        *needed = needed.saturating_add(reserved);
        *available = available.saturating_add(reserved);
    }
    error
}

impl fmt::Debug for Job<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Job")
            .field("scan", self.scan)
            .field("settings", self.settings)
            .finish_non_exhaustive()
    }
}
