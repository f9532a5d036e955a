//! Which axis of a stack holds frames, where no flag names it.

use anyhow::{Result, ensure};

use super::Scan;
use crate::axes::BatchAxis;
use crate::console::Console;

/// What the frames are needed for.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// Only frames with a trajectory each make a series.
    None,
    /// Repetitions make one run of spokes, which is then sorted anew.
    Binning,
    Method,
    /// A basis of so many frames.
    Basis(usize),
}

impl Scan {
    pub fn with_frames_for(self, need: Need, console: &Console) -> Result<Self> {
        if self.frames.is_some() {
            return Ok(self);
        }
        let is_asked = matches!(need, Need::Method | Need::Basis(_));
        ensure!(
            !is_asked || self.has_known_axes || self.stack.len() < 2,
            "{}: several axes could hold the frames; pass --frame-axis",
            self.source
        );
        let places = match need {
            Need::Basis(_) => [BatchAxis::ECHOES, BatchAxis::TIME, BatchAxis::PHASES],
            _ => [BatchAxis::TIME, BatchAxis::PHASES, BatchAxis::ECHOES],
        };
        let is_wanted = |axis: &BatchAxis| {
            let is_run =
                need == Need::Binning && self.has_known_axes && axis.bart == BatchAxis::TIME;
            is_asked || is_run || self.series.contains(axis)
        };
        let at = |place: usize| {
            (self.stack.iter()).position(|axis| axis.bart == place && is_wanted(axis))
        };
        let chosen = (places.into_iter().filter_map(at))
            .min_by_key(|&axis| need != Need::Basis(self.stack[axis].length));
        let Some(axis) = chosen else {
            return Ok(self);
        };
        if self.has_known_axes {
            let BatchAxis { length, bart } = self.stack[axis];
            let name = match bart {
                BatchAxis::TIME => "repetitions",
                BatchAxis::PHASES => "phases",
                _ => "contrasts",
            };
            console.note(
                "series",
                format_args!("the {length} {name}, which are dimension {bart} of a cfl"),
            );
        }
        self.with_frames_along(axis)
    }
}
