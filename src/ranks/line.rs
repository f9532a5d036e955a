//! Exchanges on a link. Each begins with a roll call, so that a failure cannot leave a rank waiting.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Link;
use crate::backend::{Gpu, Pinned};
use crate::cpu::zeroed_vec;
use crate::scalar::Precision;
use crate::{Error, Result};

/// Smaller pieces gain nothing from being pinned.
const PINNED_FROM: usize = 1 << 20;

const OUT_OF_STEP: &str =
    "it is out of step with the others; all need the same input, settings and kind of device";
const CLOSED: &str = "its work with these ranks has ended, or is split";

/// What a rank is about to do. Lengths are in bytes.
pub(super) enum Step {
    Sum(usize, Precision),
    Broadcast(usize, usize),
    Split,
    End,
    Failure(String),
}

impl Step {
    fn code(&self) -> [i64; 2] {
        let code = match *self {
            Self::Failure(_) => [0, 0],
            Self::End => [1, 0],
            Self::Split => [2, 0],
            Self::Sum(bytes, Precision::Single) => [3, bytes],
            Self::Sum(bytes, Precision::Double) => [4, bytes],
            Self::Broadcast(bytes, root) => [5 + root, bytes],
        };
        code.map(|word| word as i64)
    }
}

/// A rank, by its number among all, and its error.
type Failure = (usize, String);

/// A link, and what has gone wrong on it.
pub(super) struct Line {
    /// Gone after a failure, when the work has ended, and while it is split.
    link: Option<Box<dyn Link>>,
    /// This rank's number among all, whatever its team.
    name: usize,
    pub blame: Option<Failure>,
    pub staged: Staged,
    /// Room for this rank's terms of a sum.
    terms: Vec<f64>,
}

impl Line {
    pub fn new(link: Box<dyn Link>) -> Self {
        Self {
            name: link.rank(),
            link: Some(link),
            blame: None,
            staged: Staged::default(),
            terms: Vec::new(),
        }
    }

    /// The rank and the count.
    pub fn place(&self) -> (usize, usize) {
        (self.link.as_ref()).map_or((0, 1), |link| (link.rank(), link.count()))
    }

    /// The team's line, and this one's link. Ranks that waited on both at once would wait for ever.
    pub fn split(&mut self, team: usize) -> Result<(Self, Option<Box<dyn Link>>)> {
        let line = Self {
            name: self.name,
            ..Self::new(self.roll_call(Step::Split)?.split(team))
        };
        Ok((line, self.link.take()))
    }

    /// If the team's error is passed on, the other teams hear who made it.
    pub fn rejoin(&mut self, link: Option<Box<dyn Link>>, blame: Option<Failure>) {
        (self.link, self.blame) = (link, blame);
    }

    pub fn close(&mut self, step: Step) -> Result<()> {
        let result = self.roll_call(step).map(drop);
        self.link = None;
        result
    }

    /// The link, if all ranks take the same step.
    fn roll_call(&mut self, step: Step) -> Result<&mut dyn Link> {
        if let Some(mut link) = self.link.take() {
            self.blame = self.first_failure(&mut *link, step);
            self.link = self.blame.is_none().then_some(link);
        }
        match &mut self.link {
            Some(link) => Ok(&mut **link),
            None => {
                let (rank, message) = (self.blame.clone()).unwrap_or((self.name, CLOSED.into()));
                Err(Error::Rank { rank, message })
            }
        }
    }

    /// That of the lowest rank that has one, or else this one's if their steps differ.
    fn first_failure(&self, link: &mut dyn Link, step: Step) -> Option<Failure> {
        let [kind, bytes] = step.code();
        let own = match step {
            Step::Failure(message) => Some(self.blame.clone().unwrap_or((self.name, message))),
            _ => None,
        };
        let seniority = own.as_ref().map_or(0, |_| link.count() - link.rank());
        // With the negatives, the maxima give the minima too.
        let mut words = [seniority as i64, kind, -kind, bytes, -bytes];
        link.maximise(&mut words);
        match words {
            [0, a, minus_a, b, minus_b] if a == -minus_a && b == -minus_b => None,
            [0, ..] => Some((self.name, OUT_OF_STEP.into())),
            [seniority, ..] => {
                let root = link.count() - seniority as usize;
                Some(told(link, root, own.unwrap_or_default()))
            }
        }
    }

    /// Replaces `bytes` by those of `root`.
    pub fn broadcast(&mut self, bytes: &mut [u8], root: usize) -> Result<()> {
        let link = self.roll_call(Step::Broadcast(bytes.len(), root))?;
        link.broadcast(bytes, root);
        Ok(())
    }

    /// Replaces `values` by their sums.
    pub fn sum<R: Pod>(&mut self, values: &mut [R], precision: Precision) -> Result<()> {
        let mut terms = std::mem::take(&mut self.terms);
        let own = grown(&mut terms, values.len())?;
        own.copy_from_slice(values);
        let link = self.roll_call(Step::Sum(size_of_val(values), precision))?;
        match precision {
            Precision::Single => link.sum_f32(cast_slice(own), cast_slice_mut(values)),
            Precision::Double => link.sum_f64(cast_slice(own), cast_slice_mut(values)),
        }
        self.terms = terms;
        Ok(())
    }
}

/// The failure of `root`.
fn told(link: &mut dyn Link, root: usize, (name, message): Failure) -> Failure {
    let mut header = [name as u64, message.len() as u64];
    link.broadcast(cast_slice_mut(&mut header), root);
    let mut bytes = message.into_bytes();
    bytes.resize(header[1] as usize, 0);
    link.broadcast(&mut bytes, root);
    (header[0] as usize, String::from_utf8_lossy(&bytes).into())
}

/// Room on the host for a piece of a GPU's array.
#[derive(Default)]
pub(super) struct Staged {
    /// First, so that it is dropped before the memory.
    pinned: Option<Pinned>,
    words: Vec<f64>,
}

impl Staged {
    pub fn piece(&mut self, gpu: &Gpu, bytes: usize) -> Result<&mut [u8]> {
        if size_of_val(&self.words[..]) < bytes {
            self.pinned = None;
            let room = grown::<u8>(&mut self.words, bytes)?;
            // SAFETY: the words are replaced only above, and dropped after this.
            self.pinned = (bytes >= PINNED_FROM)
                .then(|| unsafe { gpu.pin(room) })
                .flatten();
        }
        grown(&mut self.words, bytes)
    }
}

/// The first `count` elements of `room`, which grows as needed.
fn grown<R: Pod>(room: &mut Vec<f64>, count: usize) -> Result<&mut [R]> {
    let words = (count * size_of::<R>()).div_ceil(size_of::<f64>());
    if room.len() < words {
        *room = zeroed_vec(words)?;
    }
    Ok(&mut cast_slice_mut(room)[..count])
}
