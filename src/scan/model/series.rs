//! Which axis of a stack holds frames, where no hint names it.

use crate::message::refusal;
use crate::scan::axis::bart;
use crate::scan::{AxisKind, Scan, StackAxis};
use crate::{Hint, Note, Result, Topic};

/// What frames are needed for.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::scan) enum FrameUse {
    /// Only frames with a trajectory each make a series.
    None,
    /// Repetitions make one run of spokes, which is then sorted anew.
    Binning,
    Method,
    Basis {
        frames: usize,
    },
}

impl Scan {
    pub(in crate::scan) fn with_frames_for(
        self,
        frame_use: FrameUse,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        if self.frames.is_some() {
            return Ok(self);
        }
        let is_required = matches!(frame_use, FrameUse::Method | FrameUse::Basis { .. });
        let unknown = self
            .stack
            .iter()
            .filter(|axis| axis.kind == AxisKind::Unknown)
            .count();
        if is_required && unknown > 1 && unknown == self.stack.len() {
            return Err(self.blame(refusal!(
                "several axes could hold the frames; pass ",
                Hint::FrameAxis
            )));
        }
        let dimensions = match frame_use {
            FrameUse::Basis { .. } => [bart::ECHOES, bart::TIME, bart::PHASES],
            _ => [bart::TIME, bart::PHASES, bart::ECHOES],
        };
        let is_wanted = |axis: &StackAxis| {
            let is_run = frame_use == FrameUse::Binning && axis.kind == AxisKind::Repetition;
            is_required || is_run || axis.is_among(&self.trajectory_axes)
        };
        let find = |dimension: usize| {
            let mut axes = self.stack.iter();
            axes.position(|axis| axis.cfl_dimension == dimension && is_wanted(axis))
        };
        // The first in that order, unless another is as long as the basis.
        let found: Vec<_> = dimensions.into_iter().filter_map(find).collect();
        let suits_basis = |&&axis: &&usize| matches!(frame_use, FrameUse::Basis { frames } if frames == self.stack[axis].length);
        let Some(&index) = found.iter().find(suits_basis).or(found.first()) else {
            return Ok(self);
        };
        let axis = self.stack[index];
        if axis.kind != AxisKind::Unknown {
            let text = format!(
                "the {axis}, which are dimension {} of a cfl",
                axis.cfl_dimension
            );
            notes.push(Note::new(Topic::Frames, text));
        }
        self.with_frames_along(index)
    }
}
