//! Checks the output files before the work, and writes all of them or none.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail, ensure};
use larmor::io::{Draft, Format, Geometry, Input, Output};
use larmor::ndarray::ArrayViewD;
use larmor::scan::ScanArray;
use larmor::{Complex, Real};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::console::Console;
use crate::options::OutputOptions;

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

    pub fn draft_complex<T: Real>(
        &self,
        file: &Output,
        array: ArrayViewD<'_, Complex<T>>,
    ) -> Result<Draft> {
        if file.format() == Format::Nifti && !self.keeps_phase {
            Ok(file.draft(&array.mapv(Complex::norm))?)
        } else {
            Ok(file.draft(&array)?)
        }
    }

    /// `array` gives what a file of each format holds.
    pub fn write_real<'a, T: Real>(
        &self,
        array: impl Fn(Format) -> ArrayViewD<'a, T>,
        console: &Console,
    ) -> Result<()> {
        let content = |file: &Output| Ok(file.draft(&array(file.format()))?);
        Self::write_all(&[(self, &content)], console)
    }

    pub fn write_complex<'a, T: Real>(
        &self,
        array: impl Fn(Format) -> ArrayViewD<'a, Complex<T>>,
        console: &Console,
    ) -> Result<()> {
        if self.has(Format::Nifti) && !self.keeps_phase {
            console.note("NIfTI", "holds magnitudes; --complex-nifti keeps the phase");
        }
        let content = |file: &Output| self.draft_complex(file, array(file.format()));
        Self::write_all(&[(self, &content)], console)
    }

    pub fn write_result<T: Real>(
        self,
        result: &ScanArray<Complex<T>>,
        console: &Console,
    ) -> Result<()> {
        self.with_geometry(result.geometry())
            .write_complex(|format| result.in_format(format), console)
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
