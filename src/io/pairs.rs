//! A real array with an axis for real and imaginary parts, read as complex numbers.

use std::sync::Arc;

use super::blocks::{Block, Parts, Sink};
use super::entry::Stored;

/// `axis` has the length 2. It is dropped if it is the last, and else gets the length 1, so that the
/// other axes keep their numbers.
pub(super) fn as_complex(real: &Stored, axis: usize) -> Stored {
    let mut shape = real.shape.clone();
    let last = shape.len() - 1;
    let along = if real.is_column_major {
        last - axis
    } else {
        axis
    };
    if axis == last {
        shape.pop();
    } else {
        shape[axis] = 1;
    }

    let pass_on = move |block: &Block<'_>, parts: Parts, sink: &mut Sink<'_>| {
        let mut ranges = block.ranges.to_vec();
        let own = std::mem::replace(&mut ranges[along], 0..1);
        let run = ranges[along..].iter().map(ExactSizeIterator::len).product();
        let first = usize::from(parts == Parts::Imaginary) - own.start;
        let runs = block.values.chunks(run).skip(first).step_by(own.len());
        let values: Vec<_> = runs.flatten().copied().collect();
        if axis == last {
            ranges.remove(along);
        }
        sink(Block {
            ranges: &ranges,
            parts,
            values: &values,
        })
    };
    let source = Arc::clone(&real.source);
    // A real part must pass before its imaginary part, so blocks that hold only those take a second pass.
    let stream = move |sink: &mut Sink<'_>| {
        let mut has_parts_apart = false;
        source(&mut |block| {
            let own = &block.ranges[along];
            has_parts_apart |= own.start == 1;
            if own.start == 0 {
                pass_on(&block, Parts::Real, sink)?;
            }
            if own.len() == 2 {
                pass_on(&block, Parts::Imaginary, sink)?;
            }
            Ok(())
        })?;
        if has_parts_apart {
            source(&mut |block| match block.ranges[along].start {
                0 => Ok(()),
                _ => pass_on(&block, Parts::Imaginary, sink),
            })?;
        }
        Ok(())
    };
    Stored {
        shape,
        is_complex: true,
        source: Arc::new(stream),
        runs: None,
        ..real.clone()
    }
}
