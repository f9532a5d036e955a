use anyhow::Result;
use larmor::mri::MapMethod;
use larmor::scan::{Hints, Scan, Settings};

use crate::Running;
use crate::console::Console;
use crate::options::{OutputOptions, ReadoutOptions, ScanOptions, map_methods};
use crate::outputs::Outputs;
use crate::parse;

/// Estimate coil maps from samples
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  larmor maps ksp -t traj -o sens.cfl -o sens.png
  larmor recon ksp -t traj --maps sens -o image.png")]
pub struct Maps {
    /// How to estimate them
    #[arg(long, default_value = "espirit", value_parser = map_methods())]
    method: MapMethod,

    /// Write this many sets of maps, as an axis before the coils; 2 serve an object wider than the field of view
    #[arg(long, value_name = "N", value_parser = parse::count::<4>)]
    sets: Option<usize>,

    /// Estimate them from this many combinations of the coils [default: 16]
    #[arg(long, value_name = "N", value_parser = parse::count::<4096>)]
    virtual_coils: Option<usize>,

    #[command(flatten)]
    scan: ScanOptions,

    #[command(flatten)]
    readouts: ReadoutOptions,

    #[command(flatten)]
    output: OutputOptions,
}

impl Maps {
    pub fn run(self, running: &Running, console: &Console) -> Result<()> {
        let outputs = Outputs::new(&self.output, self.scan.inputs())?;
        let device = running.device()?;
        let hints = Hints {
            readout_length: self.readouts.readout_length,
            ..self.scan.hints()
        };
        let settings = Settings {
            map_method: Some(self.method),
            sets: self.sets,
            virtual_coils: self.virtual_coils,
            delays: self.readouts.delays,
            reproducible: running.reproducible,
            ..Settings::default()
        };
        console.busy("reading");
        let scan = Scan::open(&self.scan.data, &hints)?;
        console.notes(scan.notes());
        let job = scan.job(&settings).observer(|event| console.observe(event));
        let maps = job
            .coil_maps(&device)
            .map_err(|error| running.explain(error))?;
        outputs.write_result(&maps, &[], console)
    }
}
