//! The library's `Scan`, as Python holds it.

mod keywords;

use std::path::PathBuf;
use std::sync::Mutex;

use keywords::{HintKeywords, ImageKeywords, MapKeywords, PathOrArray};
use larmor::io::{DicomOutput, Output};
use larmor::ndarray::IxDyn;
use larmor::num_complex::Complex32;
use larmor::scan::{Hints, Images, Job, RawScan, ScanArray, Settings};
use larmor::{Device, Element};
use pyo3::prelude::*;

use crate::arrays::{DlpackArray, Typed};
use crate::failure::Result;
use crate::messages::{NoteFields, note_fields};
use crate::results::ArrayAndNotes;
use crate::threads::{Interrupt, interruptible, pooled};

#[pyclass(frozen, module = "larmor._core")]
pub struct Scan {
    scan: larmor::scan::Scan,
    /// A scan reads ahead into one cache, which two calls at once would keep replacing. This is locked
    /// only outside the pool, whose threads may take up another call while they wait.
    one_at_a_time: Mutex<()>,
}

impl Scan {
    /// Runs `work` without the GIL, and gives its array with the notes that the scan does not have.
    fn result_of<E: Typed + Element>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<ScanArray<E>> + Send,
    ) -> Result<ArrayAndNotes> {
        let result = py.detach(|| {
            let _guard = self.one_at_a_time.lock();
            work()
        })?;
        let mut notes = result.notes().to_vec();
        notes.retain(|note| !self.scan.notes().contains(note));
        Ok(ArrayAndNotes::new(result.into_array(), &notes))
    }

    fn images(&self, array: &DlpackArray) -> Result<Images> {
        Ok(self
            .scan
            .images(array.on_host::<Complex32, IxDyn>("images")?.to_owned())?)
    }

    fn run_job(
        &self,
        settings: &Settings,
        keywords: &MapKeywords,
        run: impl FnOnce(Job<'_>, &Device) -> larmor::Result<Images> + Send,
    ) -> Result<Images> {
        let interrupt = Interrupt::default();
        interruptible(&interrupt, |_| {
            let job = self.scan.job(settings).observer(|_| interrupt.poll());
            Ok(run(job, &keywords.device()?)?)
        })
    }
}

#[pymethods]
impl Scan {
    #[new]
    fn new(py: Python<'_>, data: PathOrArray, hints: HintKeywords) -> Result<Self> {
        let open = || {
            Ok(larmor::scan::Scan::open(
                data.source("path")?,
                &hints.hints()?,
            )?)
        };
        Ok(Self {
            scan: py.detach(|| pooled(open))?,
            one_at_a_time: Mutex::default(),
        })
    }

    fn notes(&self) -> Vec<NoteFields> {
        note_fields(self.scan.notes())
    }

    /// The kind and the length of each.
    fn axes(&self) -> Vec<(String, usize)> {
        let axes = self.scan.axes().iter();
        axes.map(|axis| (axis.kind.to_string(), axis.length))
            .collect()
    }

    fn shape(&self) -> &[usize] {
        self.scan.shape()
    }

    fn encoded_shape(&self) -> &[usize] {
        self.scan.encoded_shape()
    }

    fn coil_count(&self) -> usize {
        self.scan.coil_count()
    }

    fn voxel_size(&self) -> Option<(f64, f64, f64)> {
        Some(self.scan.geometry()?.voxel_size().into())
    }

    fn affine(&self) -> Option<[[f64; 4]; 4]> {
        self.scan.geometry()?.affine()
    }

    fn noise(&self) -> Option<ArrayAndNotes> {
        let noise = self.scan.noise()?.as_standard_layout().into_owned();
        Some(ArrayAndNotes::new(noise, &[]))
    }

    fn samples(&self, py: Python<'_>) -> Result<ArrayAndNotes> {
        self.result_of(py, || pooled(|| Ok(self.scan.samples()?)))
    }

    fn calibration(&self, py: Python<'_>) -> Result<Option<ArrayAndNotes>> {
        if !self.scan.has_calibration_lines()? {
            return Ok(None);
        }
        let grids = self.result_of(py, || pooled(|| Ok(self.scan.calibration_grids()?)))?;
        Ok(Some(grids))
    }

    fn trajectory(&self, py: Python<'_>) -> Result<ArrayAndNotes> {
        self.result_of(py, || pooled(|| Ok(self.scan.trajectories()?)))
    }

    fn write(&self, py: Python<'_>, images: DlpackArray, path: PathBuf, bids: bool) -> Result<()> {
        let images = self.images(&images)?;
        py.detach(|| {
            let output = Output::new(path)?;
            let sidecar = bids.then(|| images.draft_sidecar(&output)).transpose()?;
            images.draft(&output)?.commit()?;
            Ok(sidecar.into_iter().try_for_each(|draft| draft.commit())?)
        })
    }

    fn write_dicom(
        &self,
        py: Python<'_>,
        images: DlpackArray,
        folder: PathBuf,
        patient_details: bool,
    ) -> Result<()> {
        let (images, mut output) = (self.images(&images)?, DicomOutput::new(folder)?);
        if patient_details {
            output = output.with_patient();
        }
        py.detach(|| Ok(images.draft_dicom(&output)?.commit()?))
    }

    #[staticmethod]
    fn convert(
        py: Python<'_>,
        data: PathBuf,
        sequence: Option<PathBuf>,
        path: PathBuf,
    ) -> Result<()> {
        let hints = Hints {
            trajectory: sequence.map(Into::into),
            ..Hints::default()
        };
        py.detach(|| Ok(RawScan::open(data, &hints)?.write(path)?))
    }

    fn coil_maps(&self, py: Python<'_>, maps: MapKeywords) -> Result<ArrayAndNotes> {
        self.result_of(py, || {
            self.run_job(&maps.settings()?, &maps, |job, device| {
                job.coil_maps(device)
            })
        })
    }

    fn reconstruct(
        &self,
        py: Python<'_>,
        maps: MapKeywords,
        images: ImageKeywords,
    ) -> Result<ArrayAndNotes> {
        self.result_of(py, || {
            let settings = images.settings(maps.settings()?)?;
            self.run_job(&settings, &maps, |job, device| job.reconstruct(device))
        })
    }
}
