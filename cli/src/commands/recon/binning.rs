//! The flags that sort readouts into frames.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use larmor::io::Input;
use larmor::mri::Frames;
use larmor::ndarray::Array1;

use crate::axes::long_axes;
use crate::options::count;
use crate::pipeline::Pipeline;
use crate::readouts::Readouts;
use crate::sampling::Sampling;

#[derive(clap::Args)]
#[command(next_help_heading = "Frames")]
pub struct BinningOptions {
    /// Make a frame of every N spokes or arms, in each partition. The last also takes the remainder.
    #[arg(long, value_name = "N", value_parser = count::<{ i32::MAX as usize }>, conflicts_with_all = ["bin_by", "frame_axis"])]
    spokes_per_frame: Option<NonZeroUsize>,

    /// Make frames by a signal, such as breathing, with a value for each spoke or arm
    #[arg(
        long,
        value_name = "FILE",
        requires = "bins",
        conflicts_with = "frame_axis"
    )]
    pub bin_by: Option<PathBuf>,

    /// How many: they have equally many spokes, and the first has the lowest signal
    #[arg(long, value_name = "N", requires = "bin_by", value_parser = count::<{ i32::MAX as usize }>)]
    bins: Option<NonZeroUsize>,
}

enum Rule {
    Consecutive(usize),
    Signal {
        source: String,
        values: Vec<f64>,
        bins: usize,
    },
}

pub struct Binning {
    rule: Rule,
    readouts: Readouts,
    pub count: usize,
}

fn read_signal(name: &Path, bins: usize) -> Result<Rule> {
    let input = Input::open(name)?;
    let variable = input.variable()?;
    ensure!(
        long_axes(variable.shape()).len() <= 1,
        "{variable}: its shape is {:?}, but it must be a vector",
        variable.shape()
    );
    Ok(Rule::Signal {
        source: variable.to_string(),
        values: variable.read()?.into_iter().collect(),
        bins,
    })
}

impl BinningOptions {
    pub fn is_asked(&self) -> bool {
        self.spokes_per_frame.is_some() || self.bin_by.is_some()
    }

    pub fn read(&self, pipeline: &Pipeline<'_>) -> Result<Option<Binning>> {
        let rule = match (self.spokes_per_frame, &self.bin_by, self.bins) {
            (Some(spokes), ..) => Rule::Consecutive(spokes.get()),
            (_, Some(name), Some(bins)) => read_signal(name, bins.get()).context("--bin-by")?,
            _ => return Ok(None),
        };
        let (scan, readouts) = (pipeline.scan, pipeline.readouts()?);
        let count = rule.sort(&scan.sampling, readouts, &scan.source)?.0.count();
        Ok(Some(Binning {
            rule,
            readouts,
            count,
        }))
    }
}

impl Rule {
    /// Frames of spokes, and which of those spokes each readout is. Partitions may share them.
    fn sort(
        &self,
        sampling: &Sampling,
        readouts: Readouts,
        scan: &str,
    ) -> Result<(Frames, Vec<usize>)> {
        readouts.check(sampling.trajectory.len(), scan)?;
        let mut numbers = readouts.within_partitions(sampling.trajectory.points());
        let (all, spokes) = (
            numbers.len(),
            numbers.iter().max().map_or(0, |last| last + 1),
        );
        let frames = match self {
            &Self::Consecutive(each) if each > spokes => {
                bail!("{scan}: --spokes-per-frame {each} is more than its {spokes} spokes")
            }
            &Self::Consecutive(each) => Frames::consecutive(spokes, each)?,
            Self::Signal {
                source,
                values,
                bins,
            } => {
                if values.len() == all {
                    numbers = (0..all).collect();
                }
                ensure!(
                    [all, spokes].contains(&values.len()),
                    "--bin-by: {source}: it has {} values, but {scan} has {all} readouts{}",
                    values.len(),
                    match all == spokes {
                        true => String::new(),
                        false => format!(", {spokes} in a partition"),
                    }
                );
                Frames::by_signal(values, 1, *bins)
                    .with_context(|| format!("--bin-by {source} --bins {bins}"))?
            }
        };
        Ok((frames, numbers))
    }
}

impl Binning {
    /// The frame of each sample.
    pub fn frames(&self, sampling: &Sampling, scan: &str) -> Result<Array1<usize>> {
        let (frames, numbers) = self.rule.sort(sampling, self.readouts, scan)?;
        ensure!(
            frames.count() == self.count,
            "{scan}: one image has {} frames, but another has {}",
            self.count,
            frames.count()
        );
        let mut frame_of = vec![0; numbers.len()];
        for frame in 0..self.count {
            (frames.samples_of(frame)).for_each(|spoke| frame_of[spoke] = frame);
        }
        let frame = |sample| frame_of[numbers[self.readouts.readout_of(sample)]];
        Ok(Array1::from_shape_fn(sampling.trajectory.len(), frame))
    }
}
