//! The kernel launches of one direction, as plain data.

use super::Layout;
use super::transform::{Place, Transform, transforms};
use super::tuning::{Shape, Tuning, balanced_factors};
use crate::fft::Axis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Adjoint,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Forward, Self::Adjoint];
}

/// One launch: a whole transform or, if that is too long for a work-group, one Stockham stage of
/// it through global memory, whose radix is `length`.
#[derive(Clone, Debug)]
pub(super) struct Pass {
    /// With the ends of this pass.
    pub transform: Transform,
    pub length: usize,
    /// The product of the lengths of the transform's earlier passes.
    pub done: usize,
    pub shape: Shape,
}

impl Pass {
    /// The product of the lengths of the transform's later passes.
    pub fn blocks(&self) -> usize {
        self.transform.length / (self.done * self.length)
    }

    /// How many DFTs of `length` one group needs.
    pub fn line_count(&self) -> usize {
        self.transform.line_count() * self.done * self.blocks()
    }

    /// The work-groups for one group.
    pub fn tiles(&self) -> usize {
        self.line_count().div_ceil(self.shape.lines)
    }

    /// The distance between the points of a DFT within the transform, as read and as written.
    pub fn spacings(&self) -> [usize; 2] {
        [self.transform.length / self.length, self.done]
    }

    /// The same in memory.
    pub fn steps(&self) -> [usize; 2] {
        let [from, to] = self.spacings();
        [from * self.transform.from.step, to * self.transform.to.step]
    }
}

pub(super) fn schedule(
    tuning: &Tuning,
    axes: &[Axis],
    layout: &Layout,
    direction: Direction,
) -> Vec<Pass> {
    let mut transforms = transforms(axes, layout);
    if let Some(last) = transforms.last_mut() {
        last.to.window.skips_corners = tuning.skips_corners;
    }
    if direction == Direction::Adjoint {
        transforms = Vec::from_iter(transforms.into_iter().rev().map(Transform::adjoint));
    }
    passes(tuning, &transforms)
}

/// Each transform in as few passes as can be. Those that write scratch take its halves in turn.
pub(super) fn passes(tuning: &Tuning, transforms: &[Transform]) -> Vec<Pass> {
    let mut passes = Vec::from_iter(transforms.iter().flat_map(|whole| {
        // This ends, because a pass of prime length always fits.
        (1..)
            .find_map(|count| split(tuning, whole, count))
            .into_iter()
            .flatten()
    }));
    for next in 1..passes.len() {
        let before = &mut passes[next - 1].transform;
        if matches!(before.to.place, Place::Scratch { .. }) {
            let half = usize::from(before.from.place == Place::Scratch { half: 0 });
            before.to.place = Place::Scratch { half };
            passes[next].transform.from.place = Place::Scratch { half };
        }
    }
    passes
}

/// `whole` in `count` passes, if each fits a work-group.
pub(super) fn split(tuning: &Tuning, whole: &Transform, count: usize) -> Option<Vec<Pass>> {
    let mut done = 1;
    let pass = |length: usize| {
        let mut transform = whole.clone();
        if done > 1 {
            transform.from = whole.scratch(whole.length);
        }
        if done * length < whole.length {
            transform.to = whole.scratch(whole.length);
        }
        let mut pass = Pass {
            transform,
            length,
            done,
            shape: Shape::default(),
        };
        pass.shape = tuning.shape(length, pass.line_count(), pass.steps())?;
        done *= length;
        Some(pass)
    };
    let lengths = balanced_factors(whole.length, count, tuning.longest_pass)?;
    lengths.into_iter().map(pass).collect()
}

/// The complex elements in one half of a group's scratch, and the number of halves in use.
pub(super) fn scratch_size<'a>(passes: impl Iterator<Item = &'a Pass>) -> (usize, usize) {
    passes.fold((0, 0), |(size, halves), pass| {
        match pass.transform.to.place {
            Place::Scratch { half } => {
                let written = pass.line_count() * pass.length;
                (size.max(written), halves.max(half + 1))
            }
            _ => (size, halves),
        }
    })
}
