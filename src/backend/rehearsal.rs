//! Compiles all kernels of a job side by side.
//!
//! A job asks for its kernels one plan after another, and so would wait for each in turn. A rehearsal runs the job on an
//! [idle](super::idle) GPU, which takes little time, and notes what it asks for. It starts only once a kernel is
//! missing from the cache.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::{Gpu, Source};
use crate::lock::locked;

/// Runs a job on the idle GPU that it is given.
type Script = Box<dyn FnOnce(Gpu) + Send>;

/// It is ready to start while this lives. Dropping it waits for the kernels that are being compiled, and skips the rest.
pub(crate) struct Rehearsal(Arc<Shared>);

struct Shared {
    gpu: Gpu,
    state: Mutex<State>,
    is_over: AtomicBool,
}

struct State {
    /// Until it starts.
    script: Option<Script>,
    thread: Option<JoinHandle<()>>,
}

/// Those of one GPU that have not started.
#[derive(Default)]
pub(super) struct Rehearsals(Mutex<Vec<Weak<Shared>>>);

impl Rehearsals {
    pub fn add(&self, gpu: Gpu, script: Script) -> Rehearsal {
        let shared = Arc::new(Shared {
            gpu,
            state: Mutex::new(State {
                script: Some(script),
                thread: None,
            }),
            is_over: AtomicBool::new(false),
        });
        let mut waiting = locked(&self.0);
        waiting.retain(|other| other.strong_count() > 0);
        waiting.push(Arc::downgrade(&shared));
        Rehearsal(shared)
    }

    /// Without threads, the job compiles its kernels by itself.
    pub fn start(&self) {
        let waiting = std::mem::take(&mut *locked(&self.0));
        for shared in waiting.iter().filter_map(Weak::upgrade) {
            let (mut state, own) = (locked(&shared.state), shared.clone());
            let threads = rayon::current_num_threads();
            if let Some(script) = state.script.take() {
                let run = move || own.run(script, threads);
                state.thread = thread::Builder::new().spawn(run).ok();
            }
        }
    }
}

impl Shared {
    fn run(&self, script: Script, threads: usize) {
        // The job's own threads wait for kernels, so they cannot be those that compile them.
        let Ok(pool) = ThreadPoolBuilder::new().num_threads(threads).build() else {
            return;
        };
        pool.install(|| {
            let idle = self.gpu.idle_twin();
            script(idle.with_budget(idle.budget.clone()));
            let mut programs: Vec<Vec<Source>> = Vec::new();
            for source in idle.loaded_sources() {
                match programs
                    .iter_mut()
                    .find(|others| source.is_in_program_of(&others[0]))
                {
                    Some(others) => others.push(source),
                    None => programs.push(vec![source]),
                }
            }
            // The longest go first, so that all threads end at about the same time.
            programs.sort_by_key(|sources| Reverse(sources[0].len() * sources.len()));
            programs.iter().par_bridge().for_each(|sources| {
                if !self.is_over.load(Relaxed) {
                    // The job meets any failure again, and reports it.
                    let _ = self.gpu.kernels_together(sources);
                }
            });
        });
    }
}

impl Rehearsal {
    /// Starts it now, and waits until it has loaded all its kernels.
    #[cfg(test)]
    pub fn complete(self) {
        let script = locked(&self.0.state).script.take();
        self.0.run(script.expect("it has not started"), 1);
    }
}

impl Drop for Rehearsal {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
        let mut state = locked(&self.0.state);
        state.script = None;
        let thread = state.thread.take();
        drop(state);
        // Its only result is a fuller cache.
        let _ = thread.map(JoinHandle::join);
    }
}
