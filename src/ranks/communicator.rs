//! Collective operations that cannot leave a rank waiting: each begins with an all-reduce, in which
//! the ranks learn whether one has failed or is about to do something else.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Place, Transport};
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
    /// Nothing more than to compare this hash.
    Compare(u32),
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
            Self::Compare(hash) => [5, hash as usize],
            Self::Broadcast(bytes, root) => [6 + root, bytes],
        };
        code.map(|word| word as i64)
    }
}

/// A rank, by its number among all, and its error.
type Failure = (usize, String);

/// A transport, and what has gone wrong on it.
pub(super) struct Communicator {
    /// Gone after a failure, when the work has ended, and while it is split.
    transport: Option<Box<dyn Transport>>,
    /// This rank's number among all, whatever its team.
    world_rank: usize,
    pub failure: Option<Failure>,
    pub staging: StagingBuffer,
    /// The send buffer of a sum.
    terms: Vec<f64>,
}

impl Communicator {
    pub fn new(transport: Box<dyn Transport>) -> Self {
        Self {
            world_rank: transport.rank(),
            transport: Some(transport),
            failure: None,
            staging: StagingBuffer::default(),
            terms: Vec::new(),
        }
    }

    pub fn place(&self) -> Place {
        let transport = self.transport.as_deref();
        Place {
            rank: transport.map_or(0, Transport::rank),
            count: transport.map_or(1, Transport::count),
        }
    }

    /// The team's communicator, and this one's transport. Ranks that waited on both at once would
    /// wait for ever.
    pub fn split(&mut self, team: usize) -> Result<(Self, Option<Box<dyn Transport>>)> {
        let communicator = Self {
            world_rank: self.world_rank,
            ..Self::new(self.agree_on(Step::Split)?.split(team))
        };
        Ok((communicator, self.transport.take()))
    }

    /// If the team's error is passed on, the other teams hear who made it.
    pub fn rejoin(&mut self, transport: Option<Box<dyn Transport>>, failure: Option<Failure>) {
        (self.transport, self.failure) = (transport, failure);
    }

    pub fn compare(&mut self, hash: u32) -> Result<()> {
        self.agree_on(Step::Compare(hash)).map(drop)
    }

    pub fn close(&mut self, step: Step) -> Result<()> {
        let result = self.agree_on(step).map(drop);
        self.transport = None;
        result
    }

    /// The transport, if all ranks take the same step.
    fn agree_on(&mut self, step: Step) -> Result<&mut dyn Transport> {
        if let Some(mut transport) = self.transport.take() {
            self.failure = self.first_failure(&mut *transport, step);
            self.transport = self.failure.is_none().then_some(transport);
        }
        match &mut self.transport {
            Some(transport) => Ok(&mut **transport),
            None => {
                let (rank, message) = self
                    .failure
                    .clone()
                    .unwrap_or((self.world_rank, CLOSED.into()));
                Err(Error::Rank { rank, message })
            }
        }
    }

    /// That of the lowest rank that has one, or else this one's if their steps differ.
    fn first_failure(&self, transport: &mut dyn Transport, step: Step) -> Option<Failure> {
        let [kind, bytes] = step.code();
        let own = match step {
            Step::Failure(message) => {
                Some(self.failure.clone().unwrap_or((self.world_rank, message)))
            }
            _ => None,
        };
        // The lowest rank with a failure has the highest priority, and 0 means that there is none.
        let priority = own
            .as_ref()
            .map_or(0, |_| transport.count() - transport.rank());
        // With the negatives, the maxima give the minima too.
        let mut words = [priority as i64, kind, -kind, bytes, -bytes];
        transport.all_reduce_max(&mut words);
        match words {
            [0, a, minus_a, b, minus_b] if a == -minus_a && b == -minus_b => None,
            [0, ..] => Some((self.world_rank, OUT_OF_STEP.into())),
            [priority, ..] => {
                let root = transport.count() - priority as usize;
                Some(broadcast_failure(transport, root, own.unwrap_or_default()))
            }
        }
    }

    /// Replaces `bytes` by those of `root`.
    pub fn broadcast(&mut self, bytes: &mut [u8], root: usize) -> Result<()> {
        let transport = self.agree_on(Step::Broadcast(bytes.len(), root))?;
        transport.broadcast(bytes, root);
        Ok(())
    }

    /// Replaces `values` by their sums.
    pub fn sum<R: Pod>(&mut self, values: &mut [R], precision: Precision) -> Result<()> {
        let mut terms = std::mem::take(&mut self.terms);
        let own = grown(&mut terms, values.len())?;
        own.copy_from_slice(values);
        let transport = self.agree_on(Step::Sum(size_of_val(values), precision))?;
        match precision {
            Precision::Single => {
                transport.all_reduce_sum_f32(cast_slice(own), cast_slice_mut(values))
            }
            Precision::Double => {
                transport.all_reduce_sum_f64(cast_slice(own), cast_slice_mut(values))
            }
        }
        self.terms = terms;
        Ok(())
    }
}

/// The failure of `root`.
fn broadcast_failure(
    transport: &mut dyn Transport,
    root: usize,
    (world_rank, message): Failure,
) -> Failure {
    let mut header = [world_rank as u64, message.len() as u64];
    transport.broadcast(cast_slice_mut(&mut header), root);
    let mut bytes = message.into_bytes();
    bytes.resize(header[1] as usize, 0);
    transport.broadcast(&mut bytes, root);
    (header[0] as usize, String::from_utf8_lossy(&bytes).into())
}

/// Memory on the host for a piece of a GPU's array.
#[derive(Default)]
pub(super) struct StagingBuffer {
    /// First, so that it is dropped before the memory.
    pinned: Option<Pinned>,
    words: Vec<f64>,
}

impl StagingBuffer {
    pub fn piece(&mut self, gpu: &Gpu, bytes: usize) -> Result<&mut [u8]> {
        if size_of_val(&self.words[..]) < bytes {
            self.pinned = None;
            let buffer = grown::<u8>(&mut self.words, bytes)?;
            // SAFETY: the words are replaced only above, and dropped after this.
            self.pinned = (bytes >= PINNED_FROM)
                .then(|| unsafe { gpu.pin(buffer) })
                .flatten();
        }
        grown(&mut self.words, bytes)
    }
}

/// The first `count` elements of `buffer`, which grows as needed.
fn grown<R: Pod>(buffer: &mut Vec<f64>, count: usize) -> Result<&mut [R]> {
    let words = (count * size_of::<R>()).div_ceil(size_of::<f64>());
    if buffer.len() < words {
        *buffer = zeroed_vec(words)?;
    }
    Ok(&mut cast_slice_mut(buffer)[..count])
}
