//! The plans of the sampling patterns that were used last.

use super::Placement;
use crate::Result;

/// Scans take turns between a few sampling patterns, or else never repeat one.
const MAX_PATTERNS: usize = 8;

/// Holds as many as a [`Placement`] allows, but at least the one that is in use.
pub(crate) struct RecentPlans<K, P> {
    /// The most recent is last.
    entries: Vec<(K, P)>,
    capacity: usize,
}

impl<K: Clone + PartialEq, P> RecentPlans<K, P> {
    pub fn new(placement: &Placement) -> Self {
        Self {
            entries: Vec::new(),
            capacity: placement.patterns_kept.clamp(1, MAX_PATTERNS),
        }
    }

    pub fn find_or_make(&mut self, key: &K, make: impl FnOnce() -> Result<P>) -> Result<&mut P> {
        let entry = match self.entries.iter().rposition(|(known, _)| known == key) {
            Some(index) => self.entries.remove(index),
            None => {
                // Drop the oldest first, so that the new plans can have its memory.
                if self.entries.len() == self.capacity {
                    self.entries.remove(0);
                }
                (key.clone(), make()?)
            }
        };
        self.entries.push(entry);
        Ok(&mut self.entries.last_mut().expect("it was just added").1)
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }
}

#[test]
fn plans_are_made_once_and_the_least_recent_go_first() -> Result<()> {
    let mut plans = RecentPlans::new(&Placement {
        device: crate::Device::cpu(),
        home: crate::Device::cpu(),
        patterns_kept: 2,
        images_at_once: 1,
        shift_workers: crate::Ranks::single(),
    });
    let mut made = Vec::new();
    for key in "abacab".chars() {
        let plan = plans.find_or_make(&key, || {
            made.push(key);
            Ok(key.to_ascii_uppercase())
        })?;
        assert_eq!(*plan, key.to_ascii_uppercase());
    }
    assert_eq!(made, ['a', 'b', 'c', 'b']);
    Ok(())
}
