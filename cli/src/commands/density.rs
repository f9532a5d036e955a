use std::path::PathBuf;

use anyhow::Result;
use larmor::scan::BareTrajectory;

use crate::Running;
use crate::console::Console;
use crate::options::TrajectoryOptions;
use crate::outputs::Outputs;

/// Compute a trajectory's density weights
#[derive(clap::Args)]
#[command(mut_arg("trajectory", |argument| argument.required(true)), after_help = "\
Each weight is the share of k-space that its sample stands for.

Example:
  larmor density -t k.npy --units radians --shape 256x256 -o weights.npy")]
pub struct Weights {
    #[command(flatten)]
    trajectory: TrajectoryOptions,

    /// A .cfl, .npy, .nii, .nii.gz, .h5, .mat or .png file; repeat it for several
    #[arg(short, long = "output", value_name = "OUT")]
    #[arg(required = true, help_heading = "Output")]
    outputs: Vec<PathBuf>,
}

impl Weights {
    pub fn run(self, running: &Running, console: &Console) -> Result<()> {
        let outputs = Outputs::at(self.outputs, &self.trajectory.trajectory)?;
        let device = running.device()?;
        console.busy("reading");
        let trajectory = BareTrajectory::open(&self.trajectory.hints())?;
        console.busy("weighing");
        let weights = trajectory.density_weights(running.reproducible, &device)?;
        console.notes(weights.notes());
        outputs.write_real(|format| weights.in_format(format), console)
    }
}
