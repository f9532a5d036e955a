mod plot;

use std::path::PathBuf;

use anyhow::{Result, bail};
use larmor::Hint;
use larmor::io::Input;
use larmor::scan::{Finding, inspect};

use crate::console::Console;
use crate::flags::{flag, quoted, with_flags};
use crate::outputs::Outputs;

/// Show what files hold, and the recon line to try
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  larmor inspect scan.h5\n  larmor inspect data.mat k.npy -o trajectory.png"
)]
pub struct Inspect {
    /// Each is FILE or FILE:NAME
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Plot the first trajectory or Cartesian sampling pattern into this picture
    #[arg(short, long, value_name = "PNG")]
    output: Option<PathBuf>,
}

/// The array that is named, or all that the file holds.
fn print_contents(input: &Input, console: &Console) -> Result<()> {
    console.print(format_args!(
        "{}: {}",
        input.paths()[0].display(),
        input.format()
    ))?;
    let is_named = input.name().is_some() && !input.is_raw();
    let variables = if is_named {
        std::slice::from_ref(input.variable()?)
    } else {
        input.variables()
    };
    for variable in variables {
        let name = if variable.name().is_empty() {
            "array"
        } else {
            variable.name()
        };
        console.print(format_args!(
            "  {name:14} {} {:?}",
            variable.type_name(),
            variable.shape()
        ))?;
    }
    if !is_named && !input.is_raw() {
        for (name, what) in input.others() {
            console.print(format_args!("  {name:14} {what}"))?;
        }
    }
    Ok(())
}

fn print_finding(finding: &Finding, console: &Console) -> Result<()> {
    console.print(format_args!("\n{}", finding.title))?;
    for fact in &finding.facts {
        console.print(format_args!(
            "  {:14} {}",
            fact.label,
            with_flags(&fact.value)
        ))?;
    }
    if finding.is_refused {
        return Ok(());
    }
    let data = finding.data.as_deref().map_or("DATA".into(), quoted);
    let flags = finding
        .hints
        .worded(|advice| match (advice.hint, &advice.value) {
            (Hint::Shape, None) => "--shape N".into(),
            _ => flag(advice),
        });
    console.print(format_args!(
        "\ntry: larmor recon {data}{flags} -o image.png"
    ))
}

impl Inspect {
    pub fn run(self, console: &Console) -> Result<()> {
        let outputs = Outputs::at(self.output.clone(), &self.files)?;
        let inputs: Vec<_> = self
            .files
            .iter()
            .map(Input::open)
            .collect::<Result<_, _>>()?;
        for input in &inputs {
            print_contents(input, console)?;
        }
        console.busy("reading");
        let findings = inspect(&inputs)?;
        for finding in &findings {
            print_finding(finding, console)?;
        }
        if findings.is_empty() {
            console.print(
                "\nno scan was recognised; name non-Cartesian samples together with their trajectory's file",
            )?;
        }
        if self.output.is_none() {
            return Ok(());
        }
        let Some(points) = findings.iter().find_map(|finding| finding.points.as_ref()) else {
            bail!(
                "{}: there is no trajectory to plot",
                self.files[0].display()
            );
        };
        let picture = plot::draw(points.view()).into_dyn();
        outputs.write_real(|_| picture.view(), console)
    }
}
