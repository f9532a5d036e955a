//! Ranks that are threads of one process.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::Add;
use std::panic::resume_unwind;
use std::sync::{Arc, Barrier, Mutex, RwLock, mpsc};
use std::thread;

use bytemuck::Pod;

use super::{Line, Link, Ranks, Words};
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
        let (meeting, work) = (Meeting::of(count), &work);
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
            let threads = Result::<Vec<_>>::from_iter((0..count).map(spawn))?;
            let begin = |(rank, (start, thread)): (usize, (mpsc::Sender<Self>, _))| {
                let meeting = meeting.clone();
                let ranks = Self::on(Line::new(Box::new(Seat { meeting, rank })), (rank, count));
                let _ = start.send(ranks.clone());
                (ranks, thread)
            };
            let running = Vec::from_iter(threads.into_iter().enumerate().map(begin));
            let join =
                |(ranks, thread): (Self, thread::ScopedJoinHandle<'_, _>)| (ranks, thread.join());
            Result::<_>::Ok(Vec::from_iter(running.into_iter().map(join)))
        })?;
        // A panic comes first, and then the error that the others only repeat.
        outcomes.sort_by_key(|(ranks, outcome)| (outcome.is_ok(), !ranks.is_to_blame()));
        let results = outcomes.into_iter().map(|(_, outcome)| outcome);
        (results.filter_map(|outcome| outcome.unwrap_or_else(|panic| resume_unwind(panic))))
            .collect()
    }

    fn is_to_blame(&self) -> bool {
        let blamed = (self.0.as_ref()).and_then(|connection| connection.line().blame.clone());
        blamed.is_some_and(|(rank, _)| rank == self.rank())
    }
}

struct Meeting {
    barrier: Barrier,
    /// What each rank has brought, as words for their alignment.
    offers: Vec<RwLock<Vec<u64>>>,
    teams: Mutex<HashMap<usize, Arc<Meeting>>>,
}

impl Meeting {
    fn of(count: usize) -> Arc<Self> {
        Arc::new(Self {
            barrier: Barrier::new(count),
            offers: (0..count).map(|_| RwLock::default()).collect(),
            teams: Mutex::default(),
        })
    }
}

struct Seat {
    meeting: Arc<Meeting>,
    rank: usize,
}

impl Seat {
    fn offer<V: Pod>(&self, own: &[V]) {
        let offer = &self.meeting.offers[self.rank];
        let mut words = unpoisoned(offer.write());
        words.resize(size_of_val(own).div_ceil(size_of::<u64>()), 0);
        bytemuck::cast_slice_mut(&mut words)[..own.len()].copy_from_slice(own);
    }

    /// Waits for all offers, and calls `take` with each, in the order of the ranks.
    fn meet<V: Pod>(&self, mut take: impl FnMut(usize, &[V])) {
        self.meeting.barrier.wait();
        for (rank, offer) in self.meeting.offers.iter().enumerate() {
            let words = unpoisoned(offer.read());
            take(rank, bytemuck::cast_slice(&words));
        }
        self.meeting.barrier.wait();
    }

    fn sum<V: Pod + Add<Output = V>>(&self, own: &[V], sums: &mut [V]) {
        self.offer(own);
        sums.fill(V::zeroed());
        self.meet(|_, terms| {
            (sums.iter_mut().zip(terms)).for_each(|(sum, &term)| *sum = *sum + term)
        });
    }
}

impl Link for Seat {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.meeting.offers.len()
    }

    fn maximise(&mut self, words: &mut Words) {
        self.offer(words);
        self.meet(|_, other| {
            (words.iter_mut().zip(other)).for_each(|(word, &other)| *word = i64::max(*word, other))
        });
    }

    fn sum_f32(&mut self, own: &[f32], sums: &mut [f32]) {
        self.sum(own, sums);
    }

    fn sum_f64(&mut self, own: &[f64], sums: &mut [f64]) {
        self.sum(own, sums);
    }

    fn broadcast(&mut self, bytes: &mut [u8], root: usize) {
        if self.rank == root {
            self.offer(bytes);
        }
        self.meet(|rank, offer| {
            if rank == root {
                bytes.copy_from_slice(&offer[..bytes.len()]);
            }
        });
    }

    fn split(&mut self, team: usize) -> Box<dyn Link> {
        let mut members = Vec::new();
        self.offer(&[team as u64]);
        self.meet(|rank, named: &[u64]| members.extend((named[0] == team as u64).then_some(rank)));
        let teams = || locked(&self.meeting.teams);
        if members[0] == self.rank {
            teams().insert(self.rank, Meeting::of(members.len()));
        }
        self.meeting.barrier.wait();
        let meeting = teams()[&members[0]].clone();
        let rank = members.partition_point(|&member| member < self.rank);
        Box::new(Self { meeting, rank })
    }
}
