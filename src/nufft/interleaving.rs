//! Samples whose batch entries are interleaved, as the partitions of a stack are from spoke to spoke.

/// Where the samples of a batch lie in an array.
///
/// The entries come in sets. The array has the first run of samples of each entry of a set, then the
/// second run of each, and so on. In sets of one, this is `[batch, samples]`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Interleaving {
    /// Where each entry of a set comes within a round of runs: a permutation.
    positions: Vec<usize>,
    run: usize,
}

impl Interleaving {
    pub fn none() -> Self {
        Self {
            positions: vec![0],
            run: 1,
        }
    }

    /// That of a set of so many entries, if its runs repeat. Each is an entry and a length.
    pub fn of(entries: usize, runs: impl Iterator<Item = (usize, usize)> + Clone) -> Option<Self> {
        let round = runs.clone().take(entries);
        let run = round.clone().next()?.1;
        let mut positions = vec![None; entries];
        for (position, (entry, _)) in round.clone().enumerate() {
            positions[entry] = Some(position);
        }
        let positions = positions.into_iter().collect::<Option<_>>()?;
        let mut pairs = runs.zip(round.cycle());
        pairs
            .all(|(actual, (entry, _))| actual == (entry, run))
            .then_some(Self { positions, run })
    }

    /// Whether a batch of this size is whole sets of whole runs. Only then has each value a place of its own.
    pub fn fits(&self, batch: usize, samples: usize) -> bool {
        batch.is_multiple_of(self.positions.len())
            && samples.is_multiple_of(self.run)
            && u32::try_from(samples * self.positions.len()).is_ok()
    }

    /// The entries of a set.
    pub fn set(&self) -> usize {
        self.positions.len()
    }

    /// The samples in a run.
    pub fn run(&self) -> usize {
        self.run
    }

    /// Whether the entries of a set come in their own order.
    pub fn is_in_order(&self) -> bool {
        self.positions.is_sorted()
    }

    /// Where the first of an entry's `samples` is.
    pub fn start(&self, entry: usize, samples: usize) -> usize {
        let member = entry % self.positions.len();
        (entry - member) * samples + self.positions[member] * self.run
    }

    /// How far a sample is from the start of its entry.
    pub fn offset(&self, sample: u32) -> u32 {
        let (run, others) = (self.run as u32, self.positions.len() as u32 - 1);
        sample + sample / run * run * others
    }
}

#[cfg(test)]
mod tests {
    use super::Interleaving;

    #[test]
    fn values_lie_where_their_runs_say() {
        let runs = [2, 0, 1, 2, 0, 1].map(|entry| (entry, 2));
        let found = Interleaving::of(3, runs.into_iter()).unwrap();
        assert!(found.fits(6, 4) && !found.fits(4, 4) && !found.fits(6, 3));
        let places =
            |entry| [0, 1, 2, 3].map(|at| found.start(entry, 4) + found.offset(at) as usize);
        assert_eq!(
            [0, 1, 2, 5].map(places),
            [[2, 3, 8, 9], [4, 5, 10, 11], [0, 1, 6, 7], [12, 13, 18, 19]]
        );
    }

    #[test]
    fn runs_that_do_not_repeat_are_no_interleaving() {
        let other_order = [0, 1, 2, 1, 0, 2].map(|entry| (entry, 2));
        let twice_in_a_round = [0, 1, 0, 2, 1, 2].map(|entry| (entry, 2));
        let other_lengths = [(0, 2), (1, 2), (2, 2), (0, 1), (1, 1), (2, 1)];
        for runs in [other_order, twice_in_a_round, other_lengths] {
            assert_eq!(Interleaving::of(3, runs.into_iter()), None);
        }
    }
}
