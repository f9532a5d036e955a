//! Solves several small images at a time, on a thread each.
//!
//! One slice keeps neither a GPU nor many cores busy. So each thread reads, calibrates and solves by itself, with its own
//! plans, its own queue on a GPU and its own part of the cores. They share no array, so no image can depend on another.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use ndarray::ArrayD;
use num_complex::Complex32;
use rayon::ThreadPoolBuilder;

use super::load::Loader;
use super::order::ImageIndex;
use super::report::{Event, Once, Reporter};
use super::task::{Deliver, Setup, Task};
use super::worker::Worker;
use crate::lock::locked;
use crate::{Error, Note, Result};

/// The observer hears of the threads' progress this often.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// Some images of one position, and their number among all such runs.
type Run<'a> = (usize, &'a [ImageIndex]);

/// The notes of a run.
type Outcome = Result<Vec<(Once, Vec<Note>)>>;

enum Message {
    Image(usize, ArrayD<Complex32>),
    Done(usize, Outcome),
}

/// What the threads share.
struct Shared<'a> {
    task: &'a Task<'a>,
    setup: &'a Setup,
    runs: Mutex<Receiver<Run<'a>>>,
    /// For each thread, the bits of the fraction of all work that it has done.
    progress: Vec<AtomicU64>,
    is_cancelled: AtomicBool,
}

impl Shared<'_> {
    /// Takes runs until there are no more.
    fn work(&self, number: usize, messages: &Sender<Message>) -> Result<()> {
        let observe = |event: Event<'_>| {
            if let Event::Progress(fraction) = event {
                self.progress[number].store(fraction.to_bits(), Relaxed);
            }
            if self.is_cancelled.load(Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let mut reporter = Reporter::new(Some(Box::new(observe)), Vec::new(), self.task.team);
        let placement = self.setup.placement.for_one_of(self.progress.len())?;
        let mut loader = self.task.loader();
        if let Some(shape) = &self.setup.wider {
            loader.widen(shape.clone());
        }
        let mut worker = Worker::new(self.task, self.setup, placement, loader, &mut reporter)?;
        let send = |message| messages.send(message).map_err(|_| Error::Cancelled);
        loop {
            let Ok((run, own)) = locked(&self.runs).recv() else {
                return Ok(());
            };
            let solved = worker.solve_position(own, &mut |image, result| {
                send(Message::Image(image, result))
            });
            let notes = worker.reporter.take_recent();
            send(Message::Done(run, solved.and(Ok(notes))))?;
        }
    }

    fn fraction_done(&self) -> f64 {
        let each = self
            .progress
            .iter()
            .map(|bits| f64::from_bits(bits.load(Relaxed)));
        each.sum::<f64>().min(1.0)
    }
}

/// Whole positions, unless they are fewer than the `threads`.
fn runs(images: &[ImageIndex], threads: usize) -> impl Iterator<Item = &[ImageIndex]> {
    let positions = images.chunk_by(|a, b| a.position == b.position);
    let parts = (threads / positions.clone().count()).max(1);
    positions.flat_map(move |own| own.chunks(own.len().div_ceil(parts)))
}

/// Solves the `task` on so many `threads`. The `loader` reads the batches that they take their images from.
pub(super) fn solve(
    task: &Task<'_>,
    setup: &Setup,
    threads: usize,
    loader: &mut Loader<'_>,
    reporter: &mut Reporter<'_>,
    deliver: Deliver<'_>,
) -> Result<()> {
    let (run_sender, run_receiver) = channel();
    let shared = &Shared {
        task,
        setup,
        runs: Mutex::new(run_receiver),
        progress: (0..threads).map(|_| AtomicU64::new(0)).collect(),
        is_cancelled: AtomicBool::new(false),
    };
    let cores = rayon::current_num_threads();
    thread::scope(|scope| {
        let (sender, messages) = channel();
        let mut handles = Vec::new();
        for number in 0..threads {
            let (sender, own_cores) = (sender.clone(), (cores + number) / threads);
            handles.push(scope.spawn(move || {
                let pool = ThreadPoolBuilder::new()
                    .num_threads(own_cores.max(1))
                    .build();
                let pool = pool.map_err(|error| Error::driver("starting threads", error))?;
                pool.install(|| shared.work(number, &sender))
            }));
        }

        // This thread reads the batches, sends out their runs, and collects the results.
        let mut coordinate = || {
            let (mut sent, mut reported, mut outcomes) = (0, 0, BTreeMap::new());
            let batches = task
                .own
                .chunk_by(|a, b| task.batch_of(a) == task.batch_of(b));
            for batch in batches {
                loader.read_batch(batch[0].image)?;
                for own in runs(batch, threads) {
                    run_sender
                        .send((sent, own))
                        .expect("the receiver outlives the threads");
                    sent += 1;
                }
                // A thread ends early only if it could not start, or panics.
                while reported < sent && !handles.iter().any(|handle| handle.is_finished()) {
                    match messages.recv_timeout(PROGRESS_INTERVAL) {
                        Ok(Message::Image(image, result)) => deliver(image, result)?,
                        Ok(Message::Done(run, outcome)) => drop(outcomes.insert(run, outcome)),
                        Err(_) => {}
                    }
                    // Notes and errors come in the order of the images, whichever was done first.
                    while let Some(outcome) = outcomes.remove(&reported) {
                        for (kind, notes) in outcome? {
                            reporter.once(kind, task.team, notes)?;
                        }
                        reported += 1;
                    }
                    reporter.progress(shared.fraction_done())?;
                }
            }
            Ok(())
        };
        let mut result = coordinate();
        shared.is_cancelled.store(true, Relaxed);
        drop(run_sender);
        for handle in handles {
            let ended = handle
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            result = result.and(ended);
        }
        result
    })
}

#[test]
fn positions_are_divided_only_where_threads_would_idle() {
    use crate::scan::{AxisKind, StackAxis};
    let stack = [
        StackAxis::new(AxisKind::Slice, 2),
        StackAxis::new(AxisKind::Echo, 5),
    ];
    let images = super::order::indices(&stack);
    let lengths = |threads| runs(&images, threads).map(<[_]>::len).collect::<Vec<_>>();
    assert_eq!(lengths(3), [5, 5]);
    assert_eq!(lengths(4), [3, 2, 3, 2]);
    assert_eq!(lengths(64), [1; 10]);
}
