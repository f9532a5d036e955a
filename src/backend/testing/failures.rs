//! Runs a job on a device that fails at each point in turn.

use ndarray::ArrayD;
use num_complex::Complex32;

use super::{Probe, watched_devices};
use crate::{Device, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Failure {
    /// Of one allocation, and then of all from that one on. A single refusal is mostly retried after a cache has
    /// shrunk, so it takes a lasting one to reach most of the ways out of a job.
    Allocation,
    Launch,
}

impl Failure {
    fn events(self, probe: &Probe) -> usize {
        match self {
            Self::Allocation => probe.counts().allocations,
            Self::Launch => probe.counts().launches,
        }
    }

    fn arm(self, probe: &Probe, successes: usize) {
        match self {
            Self::Allocation => probe.fail_allocation_after(successes),
            Self::Launch => probe.fail_launch_after(successes),
        }
    }

    /// Each failure must be reported as what it is and leak nothing. Only a failed allocation may be
    /// worked around, with the same result. `most_points` thins out long jobs on a device.
    pub fn sweep(
        self,
        most_points: impl Fn(&Device) -> usize,
        job: impl Fn(&Device) -> Result<ArrayD<Complex32>>,
    ) -> Result<()> {
        let norm = |values: &ArrayD<Complex32>| values.mapv(|z| z.norm_sqr()).sum().sqrt();
        for (device, probe) in watched_devices(|_| ()) {
            let held = || (probe.live_bytes(), device.budget().held());
            let expected = job(&device)?;
            let (idle, before) = (held(), self.events(&probe));
            job(&device)?;
            let events = self.events(&probe) - before;
            assert!(events > 0, "nothing can fail on {device}");
            let points = (0..events).step_by(events.div_ceil(most_points(&device)));
            let mut trials = Vec::from_iter(points.clone().map(|successes| (successes, false)));
            if self == Self::Allocation {
                trials.extend(points.map(|successes| (successes, true)));
            }
            let (tried, mut reported) = (trials.len(), 0);
            for (successes, is_lasting) in trials {
                self.arm(&probe, successes);
                probe.set_stays_exhausted(is_lasting);
                match (self, job(&device)) {
                    (Self::Allocation, Ok(result)) => {
                        let distance = norm(&(result - &expected)) / norm(&expected);
                        assert!(distance < 1e-3, "{distance:e} after {successes}");
                    }
                    (Self::Allocation, Err(Error::OutOfMemory { .. }))
                    | (Self::Launch, Err(Error::Driver { .. })) => reported += 1,
                    (_, other) => panic!("{:?} after {successes}", other.map(drop)),
                }
                assert!(!probe.is_armed(), "{successes} of {events} never failed");
                assert_eq!(held(), idle, "after {successes}");
            }
            assert!(3 * reported > tried, "{reported} of {tried} on {device}");
        }
        Ok(())
    }
}

/// Two tests for each named function, which takes a [`Failure`] and sweeps it.
macro_rules! failure_sweeps {
    ($($check:ident),+) => {$(
        mod $check {
            use $crate::backend::testing::Failure;

            #[test]
            fn a_sweep_of_failed_allocations_is_reported_or_worked_around_and_leaks_nothing() {
                super::$check(Failure::Allocation).unwrap();
            }

            #[test]
            fn a_sweep_of_failed_launches_is_reported_and_leaks_nothing() {
                super::$check(Failure::Launch).unwrap();
            }
        }
    )+};
}

pub(crate) use failure_sweeps;
