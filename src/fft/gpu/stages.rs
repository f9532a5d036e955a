//! The stages within a work-group, and where their points lie in local memory. This mirrors
//! `kernels/fft_stages.h`.

use super::schedule::Pass;
use super::tuning::{Shape, Tuning};

/// Local memory serves this many bytes at once, if they lie in different banks.
const BANK_BYTES: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(super) struct Stage {
    pub radix: usize,
    /// The product of the earlier radices.
    pub done: usize,
    /// The product of the later radices.
    pub blocks: usize,
    /// How many neighbouring threads take neighbouring lines.
    pub adjacent: usize,
}

/// The first stage's threads follow the memory that the pass reads, and the rest what it writes.
pub(super) fn stages(pass: &Pass) -> Vec<Stage> {
    let stage = |done: &mut usize, &radix: &usize| {
        let stage = Stage {
            radix,
            done: *done,
            blocks: pass.length / (*done * radix),
            adjacent: pass.shape.adjacent(pass.steps()[usize::from(*done > 1)]),
        };
        *done *= radix;
        Some(stage)
    };
    pass.shape.radices.iter().scan(1, stage).collect()
}

/// The layout of one exchange, in words.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pitches {
    pub line: usize,
    pub block: usize,
    pub point: usize,
    pub bytes: usize,
}

impl Pitches {
    /// Of the paddings that fit, the smallest with the fewest bank conflicts.
    pub fn between(from: Stage, to: Stage, shape: &Shape, tuning: &Tuning) -> Self {
        let word_bytes = tuning.precision.complex_bytes() / shape.parts;
        let banks = BANK_BYTES / word_bytes;
        let pitches = |line, block, point| {
            let last = (shape.lines - 1) * line + (from.blocks - 1) * block + (to.done - 1) * point;
            Self {
                line,
                block,
                point,
                bytes: (last + 1) * word_bytes,
            }
        };
        let padded = |inner: usize, outer: usize| {
            let (point, block) = (shape.lines + inner, to.done + inner);
            let lines_inside = pitches(1, to.done * point + outer, point);
            [lines_inside, pitches(from.blocks * block + outer, block, 1)]
        };
        let [dense, _] = padded(0, 0);
        // More padding than this would cost resident work-groups.
        let limit = tuning.local_bytes.min(dense.bytes + dense.bytes / 6);
        let turns = |pitches: &Self| {
            pitches.turns(from, shape, banks) * from.radix
                + pitches.turns(to, shape, banks) * to.radix
        };
        (0..banks * banks)
            .flat_map(|padding| padded(padding / banks, padding % banks))
            .filter(|pitches| pitches.bytes <= limit)
            .min_by_key(|pitches| (turns(pitches), pitches.bytes))
            .unwrap_or(dense)
    }

    /// How many turns the banks need for the first point of each butterfly of `stage`. The other
    /// points lie at fixed distances from it, so they need the same.
    fn turns(&self, stage: Stage, shape: &Shape, banks: usize) -> usize {
        let per_line = stage.done * stage.blocks;
        let address = |task: usize| {
            let (run, butterfly) = (
                task / stage.adjacent / per_line,
                task / stage.adjacent % per_line,
            );
            let line = run * stage.adjacent + task % stage.adjacent;
            line * self.line
                + butterfly / stage.done * self.block
                + butterfly % stage.done * self.point
        };
        let tasks = shape.lines * per_line;
        let turns = |first: usize| {
            let mut hits = [0; BANK_BYTES / 4];
            (first..tasks.min(first + banks)).for_each(|task| hits[address(task) % banks] += 1);
            hits.into_iter().fold(0, usize::max)
        };
        (0..tasks).step_by(banks).map(turns).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::super::schedule::{Direction, schedule};
    use super::super::tests::support::{axis, limits};
    use super::*;
    use crate::fft::gpu::Layout;
    use crate::scalar::Precision;

    #[test]
    fn common_grids_have_few_bank_conflicts() {
        let tuning = Tuning::new(&limits(1024, 227), Precision::Single);
        let cases = [
            (192, 1),
            (256, 1),
            (240, 8),
            (288, 8),
            (384, 32),
            (400, 20),
            (480, 20),
            (512, 16),
            (1536, 1),
            (2048, 1),
        ];
        for (cells, lanes) in cases {
            let axes = vec![axis(cells * 2 / 3, cells, 6); 2];
            let passes = |to| schedule(&tuning, &axes, &Layout::new(&axes, lanes), to);
            for pass in [Direction::Forward, Direction::Adjoint]
                .map(passes)
                .concat()
            {
                for pair in stages(&pass).windows(2) {
                    let pitches = Pitches::between(pair[0], pair[1], &pass.shape, &tuning);
                    let turns =
                        |&stage: &Stage| pitches.turns(stage, &pass.shape, 16) * stage.radix;
                    let least = 2 * pass.shape.lines * cells / 16;
                    let turns: usize = pair.iter().map(turns).sum();
                    assert!(
                        2 * turns <= 3 * least,
                        "{turns} turns, not {least}: {pass:?}"
                    );
                }
            }
        }
    }
}
