use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread;

use anyhow::{Result, ensure};
use clap::ArgGroup;
use clap::builder::TypedValueParser;
use larmor::Ranks;
use larmor::io::{DicomOutput, Format};
use larmor::mri::{MapMethod, Method};
use larmor::scan::{FieldUnit, Hints, Images, Scan, Settings};

use crate::Running;
use crate::console::Console;
use crate::job::check_same_job;
use crate::options::{
    OutputOptions, ReadoutOptions, ScanOptions, field_units, map_methods, source,
};
use crate::outputs::{Extra, Outputs};
use crate::parse::{self, MAX_LENGTH, choice, one_of};
use crate::signals::uninterrupted;

fn methods() -> impl TypedValueParser<Value = Method> {
    let gridding = "The weighted adjoint, with no iterations";
    let sense = "Least squares with coil maps and a small Tikhonov penalty";
    let dct = "Compressed sensing that shrinks the DCT of small blocks by their neighbours' energy";
    let temporal_dct = "As dct, with blocks that span three frames";
    let generalised = "Compressed sensing with total generalised variation";
    let wavelet = "Compressed sensing with an L1-wavelet penalty";
    let variation = "Compressed sensing with total variation";
    let temporal = "Total variation from frame to frame";
    let low_rank =
        "Low rank over the frames, or a basis's components, in small blocks of the image";
    one_of([
        (choice("gridding", gridding), Method::Gridding),
        (choice("sense", sense), Method::Sense),
        (choice("dct", dct), Method::Dct),
        (choice("wavelet", wavelet), Method::Wavelet),
        (choice("tv", variation), Method::TotalVariation),
        (
            choice("tgv", generalised),
            Method::TotalGeneralisedVariation,
        ),
        (choice("temporal-dct", temporal_dct), Method::TemporalDct),
        (choice("temporal-tv", temporal), Method::TemporalVariation),
        (choice("locally-low-rank", low_rank), Method::LocallyLowRank),
    ])
}

/// Reconstruct an image from samples
#[derive(clap::Args)]
#[command(mut_arg("outputs", |argument| argument.required(false)))]
#[command(group = ArgGroup::new("results").args(["outputs", "dicom"]).required(true).multiple(true))]
#[command(after_help = "\
Examples:
  larmor recon meas.dat -o image.nii.gz --bids
  larmor recon meas.dat -t spiral.seq -o image.png --dicom series/
  larmor recon scan.h5 -o image.nii.gz -o image.png
  larmor recon ksp -t traj --method sense -o image.cfl
  larmor recon scan.mat:data -t scan.mat:k --units cycles-per-pixel --shape 256x256 -o image.npy
  larmor recon data.npy -t k.npy --units cycles-per-metre --fov 0.24 --strength 2 -o image.png
  larmor recon spiral.h5 --field hz.nii.gz --dwell-time 4e-6 -o image.nii.gz
  larmor recon ksp -t traj --delays estimate --spokes-per-frame 13 -o movie.nii.gz
  larmor recon ksp -t traj --basis basis -o components.cfl
  mpirun -n 4 larmor recon ksp -t traj --memory 8GB -o volume.nii.gz")]
pub struct Recon {
    /// How to reconstruct [default: dct; with frames, temporal-dct, or locally-low-rank for frames of echoes]
    #[arg(long, value_parser = methods())]
    method: Option<Method>,

    /// Multiplies the penalty that the data's noise suggests; 2 is visibly smoother
    #[arg(long, value_name = "X", default_value_t = Settings::default().strength, value_parser = parse::not_negative)]
    strength: f64,

    /// The most iterations
    #[arg(long, value_name = "N", default_value_t = Settings::default().iterations, value_parser = parse::count::<1_000_000>)]
    iterations: usize,

    /// Coil maps, as `larmor maps` or `bart ecalib` writes them [default: estimated]
    #[arg(long, value_name = "FILE")]
    maps: Option<PathBuf>,

    /// How to estimate coil maps [default: espirit]
    #[arg(long, value_name = "METHOD", conflicts_with = "maps", value_parser = map_methods())]
    map_method: Option<MapMethod>,

    /// Estimate this many sets of maps [default: 1, or 2 where the object is wider than the field of view]
    #[arg(long, value_name = "N", conflicts_with = "maps", value_parser = parse::count::<4>)]
    sets: Option<usize>,

    /// Compress to this many coils [default: 16 where maps are estimated]
    #[arg(long, value_name = "N", value_parser = parse::count::<4096>)]
    virtual_coils: Option<usize>,

    #[command(flatten)]
    scan: ScanOptions,

    #[command(flatten)]
    readouts: ReadoutOptions,

    #[command(flatten)]
    field: FieldOptions,

    #[command(flatten)]
    frames: FrameOptions,

    /// Work alone under mpirun or srun, as where each process has its own files
    #[arg(long, help_heading = "Running")]
    pub no_mpi: bool,

    #[command(flatten)]
    output: OutputOptions,

    /// Write a DICOM series of the magnitudes into this new or empty folder, marked as derived and for research
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    dicom: Option<PathBuf>,

    /// Put the patient's name, number, date of birth and sex into that series
    #[arg(long, requires = "dicom", help_heading = "Output")]
    patient_details: bool,

    /// Write a JSON with the echo and repetition times beside each NIfTI file, as BIDS has it
    #[arg(long, help_heading = "Output")]
    bids: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Off-resonance")]
struct FieldOptions {
    /// A field map on the image's grid. A positive field makes the phase fall with time.
    #[arg(long, value_name = "FILE")]
    field: Option<PathBuf>,

    /// The field map's units
    #[arg(long, value_name = "U", default_value = "hz", requires = "field", value_parser = field_units())]
    field_units: FieldUnit,

    /// A map of the decay rate R2*, in 1/s
    #[arg(long, value_name = "FILE", requires = "field")]
    decay: Option<PathBuf>,

    /// The time in seconds of each sample, or of each position in a readout
    #[arg(long, value_name = "FILE", requires = "field", conflicts_with_all = ["dwell_time", "echo_time"])]
    times: Option<PathBuf>,

    /// The time from one sample of a readout to the next [default: that of a raw file's records]
    #[arg(long, value_name = "SECONDS", requires = "field", value_parser = parse::positive)]
    dwell_time: Option<f64>,

    /// The time at which a readout is nearest the centre of k-space [default: 0]
    #[arg(long, value_name = "SECONDS", requires = "field", value_parser = parse::not_negative)]
    echo_time: Option<f64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Frames")]
struct FrameOptions {
    /// Make a frame of every N spokes or arms, in each partition. The last also takes the remainder.
    #[arg(long, value_name = "N", value_parser = parse::count::<MAX_LENGTH>, conflicts_with_all = ["bin_by", "frame_axis"])]
    spokes_per_frame: Option<usize>,

    /// Make frames by a signal, such as breathing, with a value for each spoke or arm
    #[arg(
        long,
        value_name = "FILE",
        requires = "bins",
        conflicts_with = "frame_axis"
    )]
    bin_by: Option<PathBuf>,

    /// How many: they have equally many spokes, and the first has the lowest signal
    #[arg(long, value_name = "N", requires = "bin_by", value_parser = parse::count::<MAX_LENGTH>)]
    bins: Option<usize>,

    /// Solve for the components of this temporal basis: [frames, components], or dimensions 5 and 6 of a cfl
    #[arg(long, value_name = "FILE")]
    basis: Option<PathBuf>,
}

impl Recon {
    fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let FieldOptions {
            field,
            decay,
            times,
            ..
        } = &self.field;
        let FrameOptions { bin_by, basis, .. } = &self.frames;
        let files = [field, decay, times, &self.maps, basis, bin_by];
        self.scan.inputs().chain(files.into_iter().flatten())
    }

    fn hints(&self) -> Hints {
        Hints {
            shape_from_maps: source(&self.maps),
            readout_length: self.readouts.readout_length,
            ..self.scan.hints()
        }
    }

    fn settings(&self, running: &Running) -> Settings {
        Settings {
            method: self.method,
            strength: self.strength,
            iterations: self.iterations,
            virtual_coils: self.virtual_coils,
            map_method: self.map_method,
            sets: self.sets,
            maps: source(&self.maps),
            delays: self.readouts.delays.clone(),
            field: source(&self.field.field),
            field_units: self.field.field_units,
            decay: source(&self.field.decay),
            times: source(&self.field.times),
            dwell_time: self.field.dwell_time,
            echo_time: self.field.echo_time,
            spokes_per_frame: self.frames.spokes_per_frame,
            bin_by: source(&self.frames.bin_by),
            bins: self.frames.bins,
            basis: source(&self.frames.basis),
            reproducible: running.reproducible,
        }
    }

    /// Refuses, before any work, what cannot be written.
    fn outputs(&self) -> Result<(Outputs, Option<DicomOutput>)> {
        let outputs = Outputs::new(&self.output, self.inputs())?.for_viewing();
        ensure!(
            !self.bids || outputs.has(Format::Nifti),
            "--bids needs a NIfTI output"
        );
        let dicom =
            uninterrupted(|_| Ok(self.dicom.as_ref().map(DicomOutput::new).transpose()?))?;
        let with_details = |dicom: DicomOutput| {
            if self.patient_details {
                dicom.with_patient()
            } else {
                dicom
            }
        };
        Ok((outputs, dicom.map(with_details)))
    }

    fn write(
        &self,
        images: &Images,
        outputs: Outputs,
        dicom: Option<DicomOutput>,
        console: &Console,
    ) -> Result<()> {
        let mut extras = Vec::<Extra<'_>>::new();
        if let Some(dicom) = dicom {
            let geometry = images.geometry();
            if !geometry.is_some_and(|geometry| geometry.is_oriented()) {
                console.note("DICOM", "secondary captures, as no orientation is known");
            }
            extras.push((
                dicom.folder().into(),
                Box::new(move || images.draft_dicom(&dicom)),
            ));
        }
        for file in outputs.files() {
            if self.bids
                && let Some(path) = file.sidecar_path()
            {
                let file = file.clone();
                extras.push((path, Box::new(move || images.draft_sidecar(&file))));
            }
        }
        outputs.write_result(images, &extras, console)
    }

    pub fn run(&self, running: &Running, ranks: &Ranks, console: &Console) -> Result<()> {
        // Only the first rank writes, and says what all ranks know.
        let outputs = match ranks.rank() {
            0 => Some(self.outputs()?),
            _ => None,
        };
        check_same_job(ranks, (&self.scan.data, &self.output.outputs, &self.dicom))?;
        console.busy("reading");
        // A GPU's driver takes about as long to start as a file takes to check.
        let (device, scan) = thread::scope(|scope| {
            let opening = scope.spawn(|| running.device_of(ranks));
            let scan = Scan::open(&self.scan.data, &self.hints());
            (
                opening.join().unwrap_or_else(|panic| resume_unwind(panic)),
                scan,
            )
        });
        let (device, scan) = (device?, scan?);
        if let Some((outputs, _)) = &outputs {
            console.notes(scan.notes());
            if outputs.has(Format::Nifti) {
                describe_geometry(&scan, console);
            }
        }
        let settings = self.settings(running);
        let job = scan.job(&settings).observer(|event| console.observe(event));
        let images = job.reconstruct_on_ranks(ranks, &device);
        match outputs.zip(images.map_err(|error| running.explain(error))?) {
            Some(((outputs, dicom), images)) => self.write(&images, outputs, dicom, console),
            None => Ok(()),
        }
    }
}

fn describe_geometry(scan: &Scan, console: &Console) {
    match scan.geometry() {
        None => console.warn("the NIfTI file has no voxel size; pass --fov"),
        Some(geometry) if !geometry.is_oriented() => {
            console.note("NIfTI", "has a voxel size, but no orientation is known");
        }
        Some(_) => {}
    }
}
