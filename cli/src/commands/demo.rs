use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use larmor::DeviceArray;
use larmor::mri::{self, Method, Phantom, Reconstruction, root_sum_of_squares};
use larmor::ndarray::{Axis, concatenate};

use crate::Running;
use crate::console::Console;
use crate::outputs::Outputs;

const SHAPE: [usize; 2] = [256, 256];
const COILS: usize = 8;
/// A seventh of what the Nyquist rate asks for.
const SPOKES: usize = 55;
const ITERATIONS: usize = 100;

/// Simulate an undersampled multi-coil scan, reconstruct it, and write a side-by-side picture
#[derive(clap::Args)]
#[command(after_help = "Example:\n  larmor demo -o demo.png")]
pub struct Demo {
    /// The picture: the object, gridding, and the default reconstruction
    #[arg(short, long, value_name = "FILE", default_value = "demo.png")]
    output: PathBuf,
}

impl Demo {
    pub fn run(self, running: &Running, console: &Console) -> Result<()> {
        let outputs = Outputs::at([self.output], [])?.for_viewing();
        let device = running.device()?;
        console.note(
            "scan",
            format_args!("a phantom, with {COILS} coils and {SPOKES} golden-angle spokes"),
        );
        console.note("device", format_args!("{device:?}"));
        console.busy("simulating");
        let phantom = Phantom::new(&SHAPE, COILS)?;
        let k = mri::golden_angle(SPOKES, 2 * SHAPE[0])?;
        let samples = phantom.samples::<f32>(&k)?;

        let reconstruction = || Reconstruction::new(&SHAPE, &k).reproducible(running.reproducible);
        let gridded = reconstruction()
            .method(Method::Gridding)
            .run(&samples, &device)?;
        let result = reconstruction()
            .iterations(ITERATIONS)
            .callback(|progress| {
                console.progress(
                    "reconstructing",
                    progress.iteration as f64 / ITERATIONS as f64,
                );
                ControlFlow::Continue(())
            })
            .run(&samples, &device)?;
        console.summary(&result);

        let sensitivity =
            root_sum_of_squares(&DeviceArray::from_host(&device, &phantom.maps::<f32>()?)?)?;
        let object = phantom.image::<f32>()? * sensitivity.to_host()?;
        let panels = concatenate(
            Axis(1),
            &[object.view(), gridded.image().view(), result.image().view()],
        )?;
        console.note(
            "picture",
            "from the left: the object as the coils see it, gridding, and compressed sensing",
        );
        outputs.write_complex(|_| panels.view(), console)
    }
}
