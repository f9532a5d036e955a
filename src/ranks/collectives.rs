//! What ranks exchange. Each exchange begins with a roll call, so that a failure cannot leave one waiting.

use std::sync::MutexGuard;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Connection, Link, Ranks};
use crate::array::Buffer;
use crate::backend::{Gpu, Pinned};
use crate::cpu::zeroed_vec;
use crate::lock::locked;
use crate::scalar::Precision;
use crate::scalar::sealed::Real as _;
use crate::{Device, DeviceArray, Element, Error, Result};

/// Arrays go in pieces, which bounds the memory on the host and suits MPI's 32-bit counts.
const PIECE_BYTES: usize = 1 << 24;

/// Smaller pieces gain nothing from being pinned.
const PINNED_FROM: usize = 1 << 20;

/// What a rank is about to do. Lengths are in bytes.
pub(super) enum Step {
    Sum(usize),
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
            Self::Sum(bytes) => [3, bytes],
            Self::Broadcast(bytes, root) => [4 + root, bytes],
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
    staged: Staged,
    /// Room for this rank's terms of a sum.
    terms: Vec<f64>,
}

/// Room on the host for a piece of a GPU's array.
#[derive(Default)]
struct Staged {
    /// First, so that it is dropped before the memory.
    pinned: Option<Pinned>,
    words: Vec<f64>,
}

impl Staged {
    fn piece(&mut self, gpu: &Gpu, bytes: usize) -> Result<&mut [u8]> {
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

impl Connection {
    pub(super) fn line(&self) -> MutexGuard<'_, Line> {
        locked(&self.line)
    }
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
            let own = match &step {
                Step::Failure(message) => {
                    Some((self.blame.take()).unwrap_or((self.name, message.clone())))
                }
                _ => None,
            };
            let ([kind, bytes], seniority) = (step.code(), link.count() - link.rank());
            let has_failed = own.as_ref().map_or(0, |_| seniority as i64);
            // With the negatives, the maxima give the minima too.
            let mut words = [has_failed, kind, -kind, bytes, -bytes];
            link.maximise(&mut words);
            self.blame = match words {
                [0, a, minus_a, b, minus_b] if a == -minus_a && b == -minus_b => {
                    self.link = Some(link);
                    None
                }
                [0, ..] => Some((self.name, OUT_OF_STEP.into())),
                [seniority, ..] => {
                    let root = link.count() - seniority as usize;
                    Some(told(&mut *link, root, own.unwrap_or_default()))
                }
            };
        }
        match &mut self.link {
            Some(link) => Ok(&mut **link),
            None => {
                let ended = || {
                    (
                        self.name,
                        "its work with these ranks has ended, or is split".into(),
                    )
                };
                let (rank, message) = self.blame.clone().unwrap_or_else(ended);
                Err(Error::Rank { rank, message })
            }
        }
    }

    /// Replaces `values` by their sums.
    fn sum<R: Pod>(&mut self, values: &mut [R], precision: Precision) -> Result<()> {
        let mut terms = std::mem::take(&mut self.terms);
        let own = grown(&mut terms, values.len())?;
        own.copy_from_slice(values);
        let link = self.roll_call(Step::Sum(size_of_val(values)))?;
        match precision {
            Precision::Single => link.sum_f32(cast_slice(own), cast_slice_mut(values)),
            Precision::Double => link.sum_f64(cast_slice(own), cast_slice_mut(values)),
        }
        self.terms = terms;
        Ok(())
    }
}

const OUT_OF_STEP: &str =
    "it is out of step with the others; all need the same input, settings and kind of device";

/// The failure of `root`.
fn told(link: &mut dyn Link, root: usize, (name, message): Failure) -> Failure {
    let mut header = [name as u64, message.len() as u64];
    link.broadcast(cast_slice_mut(&mut header), root);
    let mut bytes = message.into_bytes();
    bytes.resize(header[1] as usize, 0);
    link.broadcast(&mut bytes, root);
    (header[0] as usize, String::from_utf8_lossy(&bytes).into())
}

impl Ranks {
    fn line(&self) -> Option<MutexGuard<'_, Line>> {
        let several = self.0.as_ref().filter(|connection| connection.count > 1);
        several.map(|connection| connection.line())
    }

    /// Replaces `x` on every rank by the sum of all ranks' `x`. A GPU's goes through the host.
    ///
    /// # Errors
    /// [That of another rank](Self#errors), or the device's own failure.
    pub fn sum<E: Element>(&self, x: &mut DeviceArray<E>) -> Result<()> {
        self.exchange(x, |line, piece| {
            line.sum::<E::Real>(cast_slice_mut(piece), E::Real::PRECISION)
        })
    }

    /// Replaces `x` on every rank by that of the rank `root`.
    ///
    /// # Errors
    /// As for [`Ranks::sum`], and [`Error::InvalidArgument`] if there is no such rank.
    pub fn broadcast<E: Element>(&self, x: &mut DeviceArray<E>, root: usize) -> Result<()> {
        if root >= self.count() {
            return Err(Error::invalid(
                "root",
                root,
                format_args!("below {}", self.count()),
            ));
        }
        self.exchange(x, |line, piece| {
            let link = line.roll_call(Step::Broadcast(size_of_val(piece), root))?;
            link.broadcast(cast_slice_mut(piece), root);
            Ok(())
        })
    }

    fn exchange<E: Element>(
        &self,
        x: &mut DeviceArray<E>,
        mut exchange: impl FnMut(&mut Line, &mut [E]) -> Result<()>,
    ) -> Result<()> {
        let Some(mut line) = self.line() else {
            return Ok(());
        };
        let (length, step) = (x.len(), PIECE_BYTES / size_of::<E>());
        let (mut staged, device) = (std::mem::take(&mut line.staged), x.device().clone());
        for start in (0..length.max(1)).step_by(step) {
            let run = start..length.min(start + step);
            match (x.buffer_mut(), device.gpu()) {
                (Buffer::Gpu(memory), Some(gpu)) => {
                    let (offset, bytes) = (start * size_of::<E>(), run.len() * size_of::<E>());
                    let piece = staged.piece(gpu, bytes)?;
                    memory.read_at(offset, piece)?;
                    exchange(&mut line, cast_slice_mut(piece))?;
                    memory.write_at(offset, piece)?;
                }
                (buffer, _) => exchange(&mut line, &mut buffer.host_mut()?[run])?,
            }
        }
        line.staged = staged;
        Ok(())
    }

    /// Replaces each of a few numbers by its sum over the ranks.
    pub(crate) fn sum_values(&self, values: &mut [f64]) -> Result<()> {
        (self.line()).map_or(Ok(()), |mut line| line.sum(values, Precision::Double))
    }

    pub(crate) fn total(&self, own: f64) -> Result<f64> {
        let mut values = [own];
        self.sum_values(&mut values).map(|()| values[0])
    }

    /// Every rank's number, in their order.
    pub(crate) fn each(&self, own: f64) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.count()];
        values[self.rank()] = own;
        self.sum_values(&mut values).map(|()| values)
    }

    /// The norm of all ranks' parts of an array, from that of this one's.
    pub(crate) fn norm(&self, own: impl Into<f64>) -> Result<f64> {
        match self.count() {
            1 => Ok(own.into()),
            _ => Ok(self.each(own.into())?.into_iter().fold(0.0, f64::hypot)),
        }
    }

    /// What rank 0 makes, in this shape, on every rank. Others would round differently.
    pub(crate) fn made_once<E: Element>(
        &self,
        device: &Device,
        shape: &[usize],
        make: impl FnOnce() -> Result<DeviceArray<E>>,
    ) -> Result<DeviceArray<E>> {
        let mut array = match self.rank() {
            0 => make(),
            _ => DeviceArray::zeros(device, shape),
        }?;
        self.broadcast(&mut array, 0).map(|()| array)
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
