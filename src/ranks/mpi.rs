//! Ranks that are the processes of an MPI job.

use std::fmt::Display;
use std::sync::{Mutex, TryLockError};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::{initialize_with_threading, is_finalized, threading_support};
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator as _, CommunicatorCollectives, Root};

use super::{Communicator, Header, Place, Ranks, Transport};
use crate::{Error, Result};

/// Held while a call of [`Ranks::run_mpi`] lasts.
static RUNNING: Mutex<()> = Mutex::new(());

impl Ranks {
    /// Runs `work` as this process's rank of the MPI job. It needs the feature `mpi`.
    ///
    /// It initialises MPI and finalises it afterwards, unless the caller has initialised it. The ranks
    /// talk on a communicator of their own.
    ///
    /// ```no_run
    /// use larmor::{Device, DeviceArray, Ranks};
    ///
    /// Ranks::run_mpi(|ranks| {
    ///     let mut x = DeviceArray::<f32>::zeros(&Device::cpu(), &[3])?;
    ///     x.fill(1.0)?;
    ///     ranks.sum(&mut x)?;
    ///     assert_eq!(x.to_host()?[0], ranks.count() as f32);
    ///     Ok::<_, larmor::Error>(())
    /// })?;
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of `work`, or [that of another rank](Self#errors); [`Error::DeviceUnavailable`] if MPI has been
    /// finalised, allows less than `MPI_THREAD_SERIALIZED`, or is in use by another call of this function.
    pub fn run_mpi<R, E: Display + From<Error>>(
        work: impl FnOnce(&Self) -> Result<R, E>,
    ) -> Result<R, E> {
        let unavailable = |reason: &str| Error::DeviceUnavailable {
            device: "MPI".into(),
            reason: reason.into(),
        };
        let running = RUNNING.try_lock();
        if let Err(TryLockError::WouldBlock) = running {
            return Err(unavailable("another call of `run_mpi` is using it").into());
        }
        if is_finalized() {
            return Err(unavailable("it has been finalised, and cannot start again").into());
        }
        let _finalises = initialize_with_threading(Threading::Serialized);
        if threading_support() < Threading::Serialized {
            return Err(unavailable("it runs with less than MPI_THREAD_SERIALIZED").into());
        }
        let world = SimpleCommunicator::world().duplicate();
        let local = {
            let machine = world.split_shared(world.rank());
            Place {
                rank: machine.rank() as usize,
                count: machine.size() as usize,
            }
        };
        Self::on(Communicator::new(Box::new(Mpi(world))), local).run(work)
    }
}

/// MPI ends the whole job when one of its calls fails.
struct Mpi(SimpleCommunicator);

// SAFETY: MPI allows calls from any thread, one at a time. `RUNNING` allows one job, its split
// communicators have no transport, and the lock of the one that is left orders the calls.
unsafe impl Send for Mpi {}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    fn count(&self) -> usize {
        self.0.size() as usize
    }

    fn all_reduce_max(&mut self, words: &mut Header) {
        let own = *words;
        self.0
            .all_reduce_into(&own[..], &mut words[..], SystemOperation::max());
    }

    fn all_reduce_sum_f32(&mut self, own: &[f32], sums: &mut [f32]) {
        self.0.all_reduce_into(own, sums, SystemOperation::sum());
    }

    fn all_reduce_sum_f64(&mut self, own: &[f64], sums: &mut [f64]) {
        self.0.all_reduce_into(own, sums, SystemOperation::sum());
    }

    fn broadcast(&mut self, bytes: &mut [u8], root: usize) {
        // No bytes may lie at the address that stands for MPI_IN_PLACE.
        if !bytes.is_empty() {
            self.0.process_at_rank(root as i32).broadcast_into(bytes);
        }
    }

    fn split(&mut self, team: usize) -> Box<dyn Transport> {
        // A colour has 31 bits, so a team goes by its first rank.
        let mut teams = vec![0; self.count()];
        self.0.all_gather_into(&(team as u64), &mut teams[..]);
        let first = teams.iter().position(|&other| other == team as u64);
        let split = self
            .0
            .split_by_color(Color::with_value(first.unwrap_or(0) as i32));
        Box::new(Self(split.expect("every rank has a colour")))
    }
}

#[test]
fn a_second_call_at_the_same_time_is_refused() {
    let _first = RUNNING.lock();
    let error = Ranks::run_mpi(|_| Ok::<_, Error>(())).unwrap_err();
    assert!(error.to_string().contains("another call"), "{error}");
}
