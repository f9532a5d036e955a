//! Items sorted into numbered groups, as a list and the place where each group starts in it.

use std::ops::Range;

use crate::Result;
use crate::cpu::zeroed_vec;

/// The starts, with the number of items last, and the items, which keep their order within a group.
/// There are fewer than 2³² of them.
pub(crate) fn grouped(
    groups: usize,
    items: usize,
    group_of: impl Fn(usize) -> usize,
) -> Result<(Vec<u32>, Vec<u32>)> {
    // A counting sort. Filling from the back turns each group's end into its start.
    let mut starts = zeroed_vec::<u32>(groups.saturating_add(1))?;
    let mut order = zeroed_vec(items)?;
    for item in 0..items {
        starts[group_of(item)] += 1;
    }
    for group in 0..groups {
        starts[group + 1] += starts[group];
    }
    for item in (0..items).rev() {
        let start = &mut starts[group_of(item)];
        *start -= 1;
        order[*start as usize] = item as u32;
    }
    Ok((starts, order))
}

/// Where a group lies in the list.
#[inline(always)]
pub(crate) fn run(starts: &[u32], group: usize) -> Range<usize> {
    starts[group] as usize..starts[group + 1] as usize
}
