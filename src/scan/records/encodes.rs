//! When two records measure the same part of k-space.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Result;
use crate::io::RawData;

/// Which Cartesian line, spoke or arm a record measures.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Encode {
    /// A hash of its stored trajectory, or else the step of its first phase encoding.
    pub in_plane: u64,
    pub partition: u16,
}

impl Encode {
    pub fn of(raw: &RawData, index: usize) -> Result<Self> {
        let [step, partition] = raw.records()[index].steps;
        let points = raw.trajectory(&[index])?;
        let mut in_plane = step.into();
        if points.iter().any(|&k| k != 0.0) {
            let mut hasher = DefaultHasher::new();
            for k in points.iter() {
                k.to_bits().hash(&mut hasher);
            }
            in_plane = hasher.finish();
        }
        Ok(Self {
            in_plane,
            partition,
        })
    }

    pub fn of_each<C: FromIterator<Self>>(raw: &RawData, records: &[usize]) -> Result<C> {
        records.iter().map(|&index| Self::of(raw, index)).collect()
    }
}
