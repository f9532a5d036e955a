//! Checks the output files before the work, and writes all of them or none.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use larmor::io::{Draft, Format, Geometry, Input, Output};
use larmor::ndarray::{ArrayRef, ArrayViewD, IxDyn};
use larmor::scan::ScanArray;
use larmor::{Complex, Real};

use crate::console::Console;
use crate::options::OutputOptions;
use crate::signals::uninterrupted;

/// Whether the imaginary parts are mere rounding, as where a cfl holds a field map.
pub fn is_real<T: Real>(array: &ArrayRef<Complex<T>, IxDyn>) -> bool {
    let (mut real, mut imaginary) = (T::zero(), T::zero());
    for value in array.iter().filter(|value| value.re.is_finite()) {
        real = real.max(value.re.abs());
        imaginary = imaginary.max(value.im.abs());
    }
    imaginary <= (real + real) * T::epsilon()
}

/// The same for every spelling of a path, also before the file exists.
fn identity(path: &Path) -> Option<PathBuf> {
    if let Ok(existing) = path.canonicalize() {
        return Some(existing);
    }
    let absolute = std::path::absolute(path).ok()?;
    let folder = absolute.parent()?.canonicalize().ok()?;
    Some(folder.join(path.file_name()?))
}

/// Writes one output's draft.
pub type Content<'a> = &'a dyn Fn(&Output) -> Result<Draft>;

/// Something to write besides [`Outputs`], with its name.
pub type Extra<'a> = (PathBuf, Box<dyn Fn() -> larmor::Result<Draft> + 'a>);

pub struct Outputs {
    files: Vec<Output>,
    keeps_phase: bool,
    is_for_viewing: bool,
}

impl Outputs {
    /// Refuses, before any work, what cannot be written or would replace an input.
    pub fn new<'a>(
        options: &OutputOptions,
        inputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<Self> {
        let files: Vec<Output> = uninterrupted(|_| {
            options
                .outputs
                .iter()
                .map(|path| Ok(Output::new(path)?))
                .collect()
        })?;
        for name in inputs {
            for input in &Input::paths_of(name)? {
                let mut paths = files.iter().flat_map(Output::paths);
                if let Some(output) = paths.find(|output| identity(output) == identity(input)) {
                    bail!("{}: the output would replace an input", output.display());
                }
            }
        }
        Ok(Self {
            files,
            keeps_phase: options.complex_nifti,
            is_for_viewing: false,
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

    /// For reconstructed images, whose magnitudes are right without their phase.
    pub fn for_viewing(mut self) -> Self {
        self.is_for_viewing = true;
        self
    }

    pub fn files(&self) -> &[Output] {
        &self.files
    }

    pub fn has(&self, format: Format) -> bool {
        self.files.iter().any(|file| file.format() == format)
    }

    /// NIfTI is real unless the phase was asked for: it holds the magnitudes, or the real parts if there
    /// are no others.
    pub fn draft_complex<T: Real>(
        &self,
        file: &Output,
        array: ArrayViewD<'_, Complex<T>>,
        console: &Console,
    ) -> Result<Draft> {
        if file.format() != Format::Nifti || self.keeps_phase {
            return Ok(file.draft(&array)?);
        }
        if is_real(&array) {
            return Ok(file.draft(&array.mapv(|value| value.re))?);
        }
        let text = "holds magnitudes; --complex-nifti keeps the phase";
        if self.is_for_viewing {
            console.note("NIfTI", text);
        } else {
            console.warn(format_args!("{} {text}", file.paths()[0].display()));
        }
        Ok(file.draft(&array.mapv(Complex::norm))?)
    }

    /// `array` gives what a file of each format holds.
    pub fn write_real<'a, T: Real>(
        &self,
        array: impl Fn(Format) -> ArrayViewD<'a, T>,
        console: &Console,
    ) -> Result<()> {
        let content = |file: &Output| Ok(file.draft(&array(file.format()))?);
        Self::write_all(&[(self, &content)], &[], console)
    }

    pub fn write_complex<'a, T: Real>(
        &self,
        array: impl Fn(Format) -> ArrayViewD<'a, Complex<T>>,
        console: &Console,
    ) -> Result<()> {
        let content = |file: &Output| self.draft_complex(file, array(file.format()), console);
        Self::write_all(&[(self, &content)], &[], console)
    }

    pub fn write_result<T: Real>(
        self,
        result: &ScanArray<Complex<T>>,
        extras: &[Extra<'_>],
        console: &Console,
    ) -> Result<()> {
        let outputs = self.with_geometry(result.geometry());
        let content = |file: &Output| match file.format() {
            Format::Ismrmrd => Ok(result.draft(file)?),
            format => outputs.draft_complex(file, result.in_format(format), console),
        };
        Self::write_all(&[(&outputs, &content)], extras, console)
    }

    pub fn write_all(
        groups: &[(&Self, Content<'_>)],
        extras: &[Extra<'_>],
        console: &Console,
    ) -> Result<()> {
        let files = || {
            groups.iter().flat_map(|&(outputs, content)| {
                outputs.files.iter().map(move |file| (file, content))
            })
        };
        console.busy("writing");
        uninterrupted(|is_interrupted| {
            // A series must find its folder empty, also if another output goes there.
            let drafts = extras.iter().map(|(_, draft)| Ok(draft()?));
            let drafts = drafts.chain(files().map(|(file, content)| content(file)));
            let drafts = drafts
                .take_while(|_| !is_interrupted())
                .collect::<Result<Vec<_>>>()?;
            ensure!(!is_interrupted(), "interrupted");
            Ok(drafts.into_iter().try_for_each(Draft::commit)?)
        })?;
        let paths = files().map(|(file, _)| &file.paths()[0]);
        for path in paths.chain(extras.iter().map(|(path, _)| path)) {
            console.note("wrote", path.display());
        }
        Ok(())
    }
}
