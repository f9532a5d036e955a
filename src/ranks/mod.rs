//! Processes or threads that share the coils of a scan.

mod collectives;
mod communicator;
#[cfg(feature = "mpi")]
mod mpi;
mod placement;
mod threads;

use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use communicator::{Communicator, Step};

use crate::lock::locked;
use crate::{Error, Result};

/// What ranks all-reduce before each collective operation, to learn of a failure or that they are
/// out of step.
type Header = [i64; 5];

/// How ranks reach each other. All make the same calls in the same order, with equal lengths.
trait Transport: Send {
    fn rank(&self) -> usize;

    fn count(&self) -> usize;

    /// Replaces each word by its maximum over the ranks.
    fn all_reduce_max(&mut self, words: &mut Header);

    /// Gives every rank the same sums.
    fn all_reduce_sum_f32(&mut self, own: &[f32], sums: &mut [f32]);

    fn all_reduce_sum_f64(&mut self, own: &[f64], sums: &mut [f64]);

    fn broadcast(&mut self, bytes: &mut [u8], root: usize);

    /// Connects the ranks that name the same team, in their order.
    fn split(&mut self, team: usize) -> Box<dyn Transport>;
}

/// One of several processes or threads that work on a scan together, each on its own device.
///
/// Every rank runs the same program on the same trajectory, with its own [share](Self::share) of the
/// coils: see [`Reconstruction::ranks`](crate::mri::Reconstruction::ranks) and
/// [`EncodingBuilder::ranks`](crate::mri::EncodingBuilder::ranks). Images are whole and equal on all ranks, so
/// their devices should be of one kind. With the feature `mpi`, `Ranks::run_mpi` connects the
/// processes of `mpirun`.
///
/// ```
/// use larmor::{Device, DeviceArray, Ranks, ndarray::{array, s}};
///
/// let coils = array![1.0f32, 2.0, 4.0];
/// let totals = Ranks::run_threads(2, |ranks| {
///     let own = DeviceArray::from_host(&Device::cpu(), &coils.slice(s![ranks.share(3)]))?;
///     let mut total = DeviceArray::zeros(own.device(), &[])?;
///     total.assign_batch_sum(&own)?;
///     ranks.sum(&mut total)?;
///     total.to_host().map(|total| total.sum())
/// })?;
/// assert_eq!(totals, [7.0, 7.0]);
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
///
/// When one rank's work returns an error or panics, the others get [`Error::Rank`] with its message
/// from their next exchange, and from every later one. So do ranks that have got out of step. None
/// is left waiting.
#[derive(Clone, Default)]
pub struct Ranks(Option<Arc<Connection>>);

/// A rank's number among some ranks, and how many they are.
#[derive(Clone, Copy)]
struct Place {
    rank: usize,
    count: usize,
}

struct Connection {
    place: Place,
    /// Among the ranks on the same machine.
    local: Place,
    communicator: Mutex<Communicator>,
}

impl Connection {
    fn communicator(&self) -> MutexGuard<'_, Communicator> {
        locked(&self.communicator)
    }
}

impl Ranks {
    /// One rank, which has all coils. This is the default.
    pub const fn single() -> Self {
        Self(None)
    }

    /// This one's number, from 0.
    pub fn rank(&self) -> usize {
        self.0
            .as_ref()
            .map_or(0, |connection| connection.place.rank)
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0
            .as_ref()
            .map_or(1, |connection| connection.place.count)
    }

    /// This one's number among the ranks on its machine.
    fn local_rank(&self) -> usize {
        self.0
            .as_ref()
            .map_or(0, |connection| connection.local.rank)
    }

    /// How many ranks its machine has.
    pub fn local_count(&self) -> usize {
        self.0
            .as_ref()
            .map_or(1, |connection| connection.local.count)
    }

    /// This rank's even share of so many things: from `⌈rank · things / count⌉` up to the next rank's.
    /// It may be empty, but not for rank 0 unless all are.
    pub fn share(&self, things: usize) -> Range<usize> {
        let start = |rank: usize| (rank as u128 * things as u128).div_ceil(self.count() as u128);
        start(self.rank()) as usize..start(self.rank() + 1) as usize
    }

    /// Runs `work` among the ranks that name the same `team`, as for independent slices. All ranks
    /// must call this together, and `work` can reach only its team. A rank keeps its [device](Self::device).
    ///
    /// ```
    /// use larmor::{Error, Ranks};
    ///
    /// let places = Ranks::run_threads(3, |ranks| {
    ///     ranks.split(ranks.rank() % 2, |team| Ok::<_, Error>((team.rank(), team.count())))
    /// })?;
    /// assert_eq!(places, [(0, 2), (0, 1), (1, 2)]);
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of `work`, or [that of another rank](Self#errors) in the team.
    pub fn split<R, E: fmt::Display + From<Error>>(
        &self,
        team: usize,
        work: impl FnOnce(&Self) -> Result<R, E>,
    ) -> Result<R, E> {
        let Some(connection) = &self.0 else {
            return work(self);
        };
        let (communicator, own) = connection.communicator().split(team)?;
        let team = Self::on(communicator, connection.local);
        let result = catch_unwind(AssertUnwindSafe(|| team.run(work)));
        let failure = team.0.and_then(|team| team.communicator().failure.clone());
        connection.communicator().rejoin(own, failure);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn on(communicator: Communicator, local: Place) -> Self {
        Self(Some(Arc::new(Connection {
            place: communicator.place(),
            local,
            communicator: Mutex::new(communicator),
        })))
    }

    /// However `work` ends, the other ranks hear of it, and the transport is then closed.
    fn run<R, E: fmt::Display + From<Error>>(
        &self,
        work: impl FnOnce(&Self) -> Result<R, E>,
    ) -> Result<R, E> {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        let step = match &outcome {
            Ok(Ok(_)) => Step::End,
            Ok(Err(error)) => Step::Failure(format!("{error:#}")),
            Err(_) => Step::Failure("it panicked".into()),
        };
        let closed = match &self.0 {
            Some(connection) => connection.communicator().close(step),
            None => Ok(()),
        };
        let result = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        closed?;
        Ok(result)
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "rank {} of {}", self.rank(), self.count())
    }
}
