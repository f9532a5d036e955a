//! Tells the caller's observer what happens, and keeps the notes.

use std::ops::ControlFlow;

use crate::{Error, Note, Ranks, Result};

/// What a [`Job`](super::Job) tells its observer.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use larmor::scan::{Event, Hints, Scan, Settings};
///
/// let scan = Scan::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?;
/// let show = |event: Event<'_>| {
///     if let Event::Note(note) = event {
///         println!("{note}");
///     }
///     ControlFlow::Continue(())
/// };
/// scan.job(&Settings::default()).observer(show).reconstruct(&larmor::Device::cpu())?;
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Something was found or chosen.
    Note(&'a Note),
    /// This fraction of the work is done, from 0 to 1.
    Progress(f64),
}

pub(super) type Observer<'a> = Box<dyn FnMut(Event<'_>) -> ControlFlow<()> + 'a>;

/// What is reported only the first time that it happens.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Once {
    /// An image is done. Its notes stand for the rest.
    FirstImage,
    NewMaps,
    SharedDelays,
}

pub(super) struct Reporter<'a> {
    happened: Vec<Once>,
    /// What has happened since it was last [taken](Self::take_recent).
    recent: Vec<(Once, Vec<Note>)>,
    observer: Option<Observer<'a>>,
    notes: Vec<Note>,
    is_first_rank: bool,
    step: usize,
    steps: usize,
}

impl<'a> Reporter<'a> {
    /// The observer is not told of the `earlier` notes.
    pub fn new(observer: Option<Observer<'a>>, earlier: Vec<Note>, ranks: &Ranks) -> Self {
        Self {
            happened: Vec::new(),
            recent: Vec::new(),
            observer,
            notes: earlier,
            is_first_rank: ranks.rank() == 0,
            step: 0,
            steps: 1,
        }
    }

    fn tell(&mut self, event: Event<'_>) -> Result<()> {
        match self.observer.as_mut().map(|observer| observer(event)) {
            Some(ControlFlow::Break(())) => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }

    fn record(&mut self, note: Note) -> Result<()> {
        self.tell(Event::Note(&note))?;
        self.notes.push(note);
        Ok(())
    }

    /// About the whole scan, so only the first rank reports it.
    pub fn note(&mut self, note: Note) -> Result<()> {
        if self.is_first_rank {
            self.record(note)?;
        }
        Ok(())
    }

    /// About an image that only the ranks of `team` know, so the first of those reports it. Of the teams' first
    /// images, only that of the first team is reported.
    pub fn once(&mut self, kind: Once, team: &Ranks, notes: Vec<Note>) -> Result<()> {
        let is_reporter = self.is_first_rank || team.rank() == 0 && kind != Once::FirstImage;
        if is_reporter && !self.happened.contains(&kind) {
            self.happened.push(kind);
            self.recent.push((kind, notes.clone()));
            for note in notes {
                self.record(note)?;
            }
        }
        Ok(())
    }

    /// For another reporter to pass on.
    pub fn take_recent(&mut self) -> Vec<(Once, Vec<Note>)> {
        std::mem::take(&mut self.recent)
    }

    /// The work has so many equal `steps`, of which those before `step` are done.
    pub fn start_step(&mut self, step: usize, steps: usize) -> Result<()> {
        self.step = step;
        self.steps = steps;
        self.progress(0.0)
    }

    /// This fraction of the present step is done.
    pub fn progress(&mut self, fraction: f64) -> Result<()> {
        self.tell(Event::Progress(
            (self.step as f64 + fraction) / self.steps as f64,
        ))
    }

    pub fn into_notes(self) -> Vec<Note> {
        self.notes
    }
}
