//! Ranks that are threads of one process.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Add;
use std::panic::resume_unwind;
use std::sync::{Arc, Barrier, Mutex, RwLock, mpsc};
use std::thread;

use bytemuck::Pod;

use super::{Communicator, Header, Place, Ranks, Transport};
use crate::error::{bounded_product, check_count};
use crate::lock::{locked, unpoisoned};
use crate::{Error, Result};

const MAX_THREADS: usize = 1024;

impl Ranks {
    /// Runs `work` on `count` new threads, as for the GPUs of one machine, and returns their results
    /// in order. The [type](Self) has an example.
    ///
    /// The threads work on rayon's global pool while the caller blocks, so call this from outside that pool.
    ///
    /// # Errors
    /// That of the rank that failed; [`Error::InvalidArgument`] or [`Error::TooLarge`] unless `count`
    /// is from 1 to 1024; [`Error::DeviceUnavailable`] if the system refuses a thread.
    pub fn run_threads<R: Send, E: Display + From<Error> + Send>(
        count: usize,
        work: impl Fn(&Self) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        check_count("count", count)?;
        bounded_product("the number of threads", [count], MAX_THREADS)?;
        let (shared, work) = (Shared::of(count), &work);
        let mut outcomes = thread::scope(|scope| {
            // None begins before all exist, or it would wait for one that is missing.
            let spawn = |rank| {
                let (start, started) = mpsc::channel::<Self>();
                let run = move || Some(started.recv().ok()?.run(work));
                let thread = thread::Builder::new().spawn_scoped(scope, run);
                let refused = |error: std::io::Error| Error::DeviceUnavailable {
                    device: format!("a thread for rank {rank}"),
                    reason: error.to_string(),
                };
                Ok((start, thread.map_err(refused)?))
            };
            let threads = (0..count).map(spawn).collect::<Result<Vec<_>>>()?;
            let begin = |(rank, (start, thread)): (usize, (mpsc::Sender<Self>, _))| {
                let shared = shared.clone();
                let ranks = Self::on(
                    Communicator::new(Box::new(ThreadTransport { shared, rank })),
                    Place { rank, count },
                );
                let _ = start.send(ranks.clone());
                (ranks, thread)
            };
            let running: Vec<_> = threads.into_iter().enumerate().map(begin).collect();
            let join =
                |(ranks, thread): (Self, thread::ScopedJoinHandle<'_, _>)| (ranks, thread.join());
            Result::<_>::Ok(running.into_iter().map(join).collect::<Vec<_>>())
        })?;
        // A panic comes first, and then the error that the others only repeat.
        outcomes.sort_by_key(|(ranks, outcome)| (outcome.is_ok(), !ranks.has_failed_first()));
        let results = outcomes.into_iter().map(|(_, outcome)| outcome);
        results
            .filter_map(|outcome| outcome.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    }

    fn has_failed_first(&self) -> bool {
        let failure = self
            .0
            .as_ref()
            .and_then(|connection| connection.communicator().failure.clone());
        failure.is_some_and(|(rank, _)| rank == self.rank())
    }
}

/// The memory through which threads exchange data.
struct Shared {
    barrier: Barrier,
    /// What each rank sends, as words for their alignment.
    send_buffers: Vec<RwLock<Vec<u64>>>,
    teams: Mutex<HashMap<usize, Arc<Shared>>>,
}

impl Shared {
    fn of(count: usize) -> Arc<Self> {
        Arc::new(Self {
            barrier: Barrier::new(count),
            send_buffers: (0..count).map(|_| RwLock::default()).collect(),
            teams: Mutex::default(),
        })
    }
}

struct ThreadTransport {
    shared: Arc<Shared>,
    rank: usize,
}

impl ThreadTransport {
    fn send<V: Pod>(&self, own: &[V]) {
        let buffer = &self.shared.send_buffers[self.rank];
        let mut words = unpoisoned(buffer.write());
        words.resize(size_of_val(own).div_ceil(size_of::<u64>()), 0);
        bytemuck::cast_slice_mut(&mut words)[..own.len()].copy_from_slice(own);
    }

    /// Waits until all ranks have filled their send buffers, and calls `take` with each, in the
    /// order of the ranks.
    fn all_gather<V: Pod>(&self, mut take: impl FnMut(usize, &[V])) {
        self.shared.barrier.wait();
        for (rank, buffer) in self.shared.send_buffers.iter().enumerate() {
            let words = unpoisoned(buffer.read());
            take(rank, bytemuck::cast_slice(&words));
        }
        self.shared.barrier.wait();
    }

    fn sum<V: Pod + Add<Output = V>>(&self, own: &[V], sums: &mut [V]) {
        self.send(own);
        sums.fill(V::zeroed());
        self.all_gather(|_, terms| {
            for (sum, &term) in sums.iter_mut().zip(terms) {
                *sum = *sum + term;
            }
        });
    }
}

impl Transport for ThreadTransport {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.shared.send_buffers.len()
    }

    fn all_reduce_max(&mut self, words: &mut Header) {
        self.send(words);
        self.all_gather(|_, other| {
            for (word, &other) in words.iter_mut().zip(other) {
                *word = i64::max(*word, other);
            }
        });
    }

    fn all_reduce_sum_f32(&mut self, own: &[f32], sums: &mut [f32]) {
        self.sum(own, sums);
    }

    fn all_reduce_sum_f64(&mut self, own: &[f64], sums: &mut [f64]) {
        self.sum(own, sums);
    }

    fn broadcast(&mut self, bytes: &mut [u8], root: usize) {
        if self.rank == root {
            self.send(bytes);
        }
        self.all_gather(|rank, buffer| {
            if rank == root {
                bytes.copy_from_slice(&buffer[..bytes.len()]);
            }
        });
    }

    fn split(&mut self, team: usize) -> Box<dyn Transport> {
        let mut members = Vec::new();
        self.send(&[team as u64]);
        self.all_gather(|rank, named: &[u64]| {
            if named[0] == team as u64 {
                members.push(rank);
            }
        });
        let teams = || locked(&self.shared.teams);
        if members[0] == self.rank {
            teams().insert(self.rank, Shared::of(members.len()));
        }
        self.shared.barrier.wait();
        let shared = teams()[&members[0]].clone();
        let rank = members.partition_point(|&member| member < self.rank);
        Box::new(Self { shared, rank })
    }
}
