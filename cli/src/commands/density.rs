use std::path::PathBuf;

use anyhow::Result;
use larmor::mri::Density;
use larmor::ndarray::Array1;

use crate::Settings;
use crate::console::Console;
use crate::options::TrajectoryOptions;
use crate::outputs::{Layout, Outputs};
use crate::scan::read_sampling;

/// Compute a trajectory's density weights
#[derive(clap::Args)]
#[command(mut_arg("trajectory", |argument| argument.required(true)), after_help = "\
Each weight is the share of k-space that its sample stands for.

Example:
  larmor density -t k.npy --units radians --shape 256x256 -o weights.npy")]
pub struct Weights {
    #[command(flatten)]
    trajectory: TrajectoryOptions,

    /// A .cfl, .npy, .nii, .nii.gz or .png file; repeat it for several
    #[arg(short, long = "output", value_name = "OUT")]
    #[arg(required = true, help_heading = "Output")]
    outputs: Vec<PathBuf>,
}

impl Weights {
    pub fn run(self, settings: &Settings, console: &Console) -> Result<()> {
        let (outputs, device) = (
            Outputs::at(self.outputs, &self.trajectory.trajectory)?,
            settings.device()?,
        );
        let all = read_sampling(&self.trajectory, console)?;
        all.warn_of_samples_outside(console)?;
        let (within, kept) = all.within_matrix()?;
        console.busy("weighing");
        let density =
            Density::new(&within.shape, &within.trajectory).reproducible(settings.reproducible);
        let mut weights = Array1::<f32>::zeros(all.trajectory.len());
        for (index, weight) in density.weights(&device)?.to_host()?.into_iter().enumerate() {
            weights[kept.as_ref().map_or(index, |kept| kept[index])] = weight;
        }
        outputs.write_real(
            weights.into_dyn().view(),
            Layout::Samples(&[], &all.extent),
            console,
        )
    }
}
