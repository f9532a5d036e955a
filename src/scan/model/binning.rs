//! Sorts readouts into frames.

use super::Context;
use crate::message::{message, refusal};
use crate::mri::Frames;
use crate::scan::Source;
use crate::scan::layout::long_axes;
use crate::scan::readouts::Readouts;
use crate::{Hint, Result, Trajectory};

enum Rule {
    Consecutive {
        spokes_per_frame: usize,
    },
    Signal {
        name: String,
        values: Vec<f64>,
        bins: usize,
    },
}

pub(super) struct Binning {
    rule: Rule,
    readouts: Readouts,
    /// Of frames.
    pub count: usize,
}

impl Rule {
    fn of_signal(source: &Source, bins: usize) -> Result<Self> {
        let variable = source.variable(Hint::BinBy.name())?;
        let shape = variable.shape();
        if long_axes(shape).len() > 1 {
            return Err(refusal!(
                "{variable}: its shape is {shape:?}, but it must be a vector"
            ));
        }
        Ok(Self::Signal {
            name: variable.to_string(),
            values: variable.read()?.into_iter().collect(),
            bins,
        })
    }

    /// The frame of each readout. The partitions of a stack are sorted alike, unless a signal has a
    /// value for each of their readouts.
    fn sort(&self, trajectory: &Trajectory, readouts: Readouts, scan: &str) -> Result<Vec<usize>> {
        readouts.check(trajectory.len(), scan)?;
        let spoke_of_readout = readouts.within_partitions(trajectory.points());
        let all = spoke_of_readout.len();
        let spokes = spoke_of_readout.iter().max().map_or(0, |last| last + 1);
        let frames = match self {
            &Self::Consecutive { spokes_per_frame } if spokes_per_frame > spokes => {
                return Err(refusal!(
                    "{scan}: ",
                    Hint::SpokesPerFrame.with_count(spokes_per_frame),
                    " is more than its {spokes} spokes"
                ));
            }
            &Self::Consecutive { spokes_per_frame } => {
                Frames::consecutive(spokes, spokes_per_frame)?
            }
            Self::Signal { name, values, bins } => {
                let count = values.len();
                if count != all && count != spokes {
                    let mut text =
                        format!(": {name}: it has {count} values, but {scan} has {all} readouts");
                    if all != spokes {
                        text += &format!(", {spokes} in a partition");
                    }
                    return Err(refusal!(Hint::BinBy, text));
                }
                Frames::by_signal(values, 1, *bins).map_err(|error| {
                    error.about(message!(
                        Hint::BinBy.with_word(name),
                        " ",
                        Hint::Bins.with_count(*bins)
                    ))
                })?
            }
        };
        let labels = frames.labels()?;
        if labels.len() == all {
            return Ok(labels);
        }
        Ok(spoke_of_readout
            .into_iter()
            .map(|spoke| labels[spoke])
            .collect())
    }
}

impl Binning {
    /// `None` unless the settings ask for it.
    pub fn read(context: &mut Context<'_>) -> Result<Option<Self>> {
        let settings = context.settings;
        let rule = match (settings.spokes_per_frame, &settings.bin_by, settings.bins) {
            (Some(spokes_per_frame), ..) => Rule::Consecutive { spokes_per_frame },
            (None, Some(source), Some(bins)) => {
                Rule::of_signal(source, bins).map_err(|error| error.about(Hint::BinBy))?
            }
            _ => return Ok(None),
        };
        let readouts = context.readouts()?;
        let labels = rule.sort(
            &context.scan.sampling.trajectory,
            readouts,
            &context.scan.name,
        )?;
        Ok(Some(Self {
            rule,
            readouts,
            count: labels.iter().max().map_or(0, |last| last + 1),
        }))
    }

    /// Of any image of the scan.
    pub fn frames(&self, trajectory: &Trajectory, scan: &str) -> Result<Frames> {
        let frame_of_readout = self.rule.sort(trajectory, self.readouts, scan)?;
        let frame_of = |sample| frame_of_readout[self.readouts.readout_of(sample)];
        let frames = Frames::new(&(0..trajectory.len()).map(frame_of).collect::<Vec<_>>())?;
        let expected = self.count;
        let count = frames.count();
        if count != expected {
            return Err(refusal!(
                "{scan}: one image has {expected} frames, but another has {count}"
            ));
        }
        Ok(frames)
    }
}
