//! Puts each result in the axes that its format's users expect, and writes all of them or none.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail, ensure};
use larmor::io::{Draft, Format, Geometry, Input, Output};
use larmor::ndarray::{ArrayViewD, Axis};
use larmor::{Complex, Element, Real};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::axes::{BatchAxis, Extent};
use crate::console::Console;
use crate::options::OutputOptions;

const SPACE_AXES: usize = 3;

/// What an array's axes are.
#[derive(Clone, Copy)]
pub enum Layout<'a> {
    /// Nothing is known, so each keeps its index.
    Plain,
    /// These, and then those of an image.
    Images(&'a [BatchAxis]),
    /// These, and then a trajectory's samples. The array holds them flat.
    Samples(&'a [BatchAxis], &'a Extent),
}

impl Layout<'_> {
    fn arrange<'v, E>(
        self,
        mut array: ArrayViewD<'v, E>,
        format: Format,
    ) -> Result<ArrayViewD<'v, E>> {
        if let Self::Samples(batch, extent) = self {
            array = extent.unflatten(array, &BatchAxis::lengths(batch), format)?;
        }
        let (batch, first) = match (self, format) {
            (Self::Plain, _) | (_, Format::Npy) => return Ok(array),
            // BART's first axis holds a trajectory's coordinates.
            (Self::Samples(batch, _), Format::Cfl) => (batch, 1),
            (Self::Samples(batch, _) | Self::Images(batch), _) => (batch, 0),
        };
        let own = array.ndim() - batch.len();
        let mut places = vec![None; first];
        places.extend((batch.len()..array.ndim()).map(Some));
        places.resize(places.len().max(SPACE_AXES), None);
        let mut fastest_first = Vec::from_iter(batch.iter().enumerate().rev());
        if format == Format::Cfl {
            fastest_first.sort_by_key(|(_, axis)| axis.bart);
        }
        for (axis, &BatchAxis { bart, .. }) in fastest_first {
            match format {
                Format::Cfl => places.resize(places.len().max(bart), None),
                _ if bart == BatchAxis::SLICES && own < SPACE_AXES => {
                    places[SPACE_AXES - 1] = Some(axis);
                    continue;
                }
                _ => {}
            }
            places.push(Some(axis));
        }
        let or_new = |place: Option<usize>| {
            place.unwrap_or_else(|| {
                array.insert_axis_inplace(Axis(array.ndim()));
                array.ndim() - 1
            })
        };
        let order = Vec::from_iter(places.into_iter().map(or_new));
        Ok(array.permuted_axes(order))
    }
}

/// Holds Ctrl-C back while `work` has temporary files. It is told whether one is waiting.
fn uninterrupted<R>(work: impl FnOnce(&dyn Fn() -> bool) -> Result<R>) -> Result<R> {
    static STATE: OnceLock<(Arc<AtomicBool>, Arc<AtomicUsize>)> = OnceLock::new();
    let is_first = STATE.get().is_none();
    let (is_idle, waiting) = STATE.get_or_init(Default::default);
    for signal in [SIGINT, SIGTERM].into_iter().filter(|_| is_first) {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(is_idle))?;
        signal_hook::flag::register_usize(signal, Arc::clone(waiting), signal as usize)?;
    }
    is_idle.store(false, SeqCst);
    let result = work(&|| waiting.load(SeqCst) != 0);
    is_idle.store(true, SeqCst);
    if let signal @ 1.. = waiting.load(SeqCst) {
        signal_hook::low_level::emulate_default_handler(signal as i32)?;
    }
    result
}

/// The same for every spelling of a path, also before the file exists.
fn identity(path: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(path).ok()?;
    (path.canonicalize().ok()).or_else(|| {
        Some(
            absolute
                .parent()?
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    })
}

/// Writes one output's draft.
pub type Content<'a> = &'a dyn Fn(&Output) -> Result<Draft>;

pub struct Outputs {
    files: Vec<Output>,
    keeps_phase: bool,
}

impl Outputs {
    /// Refuses, before any work, what cannot be written or would replace an input.
    pub fn new<'a>(
        options: &OutputOptions,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<Self> {
        let files: Vec<_> = uninterrupted(|_| {
            Ok(options
                .outputs
                .iter()
                .map(Output::new)
                .collect::<Result<_, _>>()?)
        })?;
        for name in inputs {
            for input in Input::open(name)?.paths() {
                let mut paths = files.iter().flat_map(Output::paths);
                if let Some(output) = paths.find(|output| identity(output) == identity(input)) {
                    bail!("{}: the output would replace an input", output.display());
                }
            }
        }
        Ok(Self {
            files,
            keeps_phase: options.complex_nifti,
        })
    }

    /// For the outputs of a flag other than [`OutputOptions`].
    pub fn at<'a>(
        paths: impl IntoIterator<Item = PathBuf>,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<Self> {
        let options = OutputOptions {
            outputs: paths.into_iter().collect(),
            complex_nifti: false,
        };
        Self::new(&options, inputs)
    }

    pub fn check_apart_from(&self, others: &Self) -> Result<()> {
        for path in self.files.iter().flat_map(Output::paths) {
            let mut paths = others.files.iter().flat_map(Output::paths);
            ensure!(
                paths.all(|other| identity(other) != identity(path)),
                "{}: two outputs have this name",
                path.display()
            );
        }
        Ok(())
    }

    pub fn with_geometry(mut self, geometry: Option<Geometry>) -> Self {
        if let Some(geometry) = geometry {
            self.files = self
                .files
                .into_iter()
                .map(|file| file.with_geometry(geometry))
                .collect();
        }
        self
    }

    pub fn has(&self, format: Format) -> bool {
        self.files.iter().any(|file| file.format() == format)
    }

    pub fn draft<E: Element>(
        file: &Output,
        array: ArrayViewD<'_, E>,
        layout: Layout<'_>,
    ) -> Result<Draft> {
        Ok(file.draft(&layout.arrange(array, file.format())?)?)
    }

    pub fn draft_complex<T: Real>(
        &self,
        file: &Output,
        array: ArrayViewD<'_, Complex<T>>,
        layout: Layout<'_>,
    ) -> Result<Draft> {
        match file.format() == Format::Nifti && !self.keeps_phase {
            true => Self::draft(file, array.mapv(Complex::norm).view(), layout),
            false => Self::draft(file, array, layout),
        }
    }

    pub fn write_real<T: Real>(
        &self,
        array: ArrayViewD<'_, T>,
        layout: Layout<'_>,
        console: &Console,
    ) -> Result<()> {
        Self::write_all(
            &[(self, &|file| Self::draft(file, array.view(), layout))],
            console,
        )
    }

    pub fn write_complex<T: Real>(
        &self,
        array: ArrayViewD<'_, Complex<T>>,
        layout: Layout<'_>,
        console: &Console,
    ) -> Result<()> {
        if self.has(Format::Nifti) && !self.keeps_phase {
            console.note("NIfTI", "holds magnitudes; --complex-nifti keeps the phase");
        }
        Self::write_all(
            &[(self, &|file| self.draft_complex(file, array.view(), layout))],
            console,
        )
    }

    pub fn write_all(groups: &[(&Self, Content<'_>)], console: &Console) -> Result<()> {
        let files = || {
            groups.iter().flat_map(|&(outputs, content)| {
                outputs.files.iter().map(move |file| (file, content))
            })
        };
        console.busy("writing");
        uninterrupted(|is_interrupted| {
            let drafts = files()
                .take_while(|_| !is_interrupted())
                .map(|(file, content)| content(file));
            let drafts = Result::<Vec<_>>::from_iter(drafts)?;
            ensure!(!is_interrupted(), "interrupted");
            Ok(drafts.into_iter().try_for_each(Draft::commit)?)
        })?;
        files().for_each(|(file, _)| console.note("wrote", file.paths()[0].display()));
        Ok(())
    }
}
