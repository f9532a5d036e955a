//! The tasks that the sorted samples make, and where their sums need compensation.
//!
//! Nothing here depends on the number of threads, so neither does the order of any sum.

use std::ops::Range;

use rayon::prelude::*;

use super::records::Records;
use super::tiling::Tiling;
use crate::cpu::simd::{Lane, Simd, kernel};

/// A tile with more than this share of the samples is split, so that threads can share it,
const MAX_PIECES: usize = 64;
/// unless it has at most this many.
const MIN_PIECE: usize = 8192;

/// Consecutive sorted samples of one tile.
pub(super) struct Piece {
    pub tile: usize,
    pub samples: Range<usize>,
    /// The samples before which the plain sums must be carried into compensated ones.
    pub carries: Vec<u32>,
}

impl Piece {
    /// The samples from each carry to the next.
    pub fn plain_parts(&self) -> impl Iterator<Item = Range<usize>> {
        let mut start = self.samples.start;
        let ends = self.carries.iter().map(|&end| end as usize);
        (ends.chain([self.samples.end])).map(move |end| std::mem::replace(&mut start, end)..end)
    }
}

/// What is added to the grid for one tile.
pub(super) enum Source {
    /// The piece with this number, which is spread on the spot.
    Piece(usize),
    /// These entries of [`Schedule::shared`], which were spread beforehand.
    Shared(Range<usize>),
}

#[derive(Default)]
pub(super) struct Schedule {
    pub pieces: Vec<Piece>,
    /// The pieces that share their tile with others.
    pub shared: Vec<usize>,
    /// The tiles that have samples, by [`Tiling::colour`].
    pub colours: [Vec<Source>; 8],
}

impl Schedule {
    /// What [`Schedule::most_shared`] never exceeds.
    pub const MAX_SHARED: usize = 2 * MAX_PIECES;

    /// The most pieces that can share their tiles: each has over half of the longest's samples.
    pub fn most_shared(samples: usize) -> usize {
        2 * samples / longest_piece(samples)
    }

    /// `ends` has the end of each tile's records. The pieces have no carries yet.
    pub fn new(tiling: &Tiling, ends: &[u32]) -> Self {
        let samples = ends.last().map_or(0, |&end| end as usize);
        let longest = longest_piece(samples);
        let (mut pieces, mut shared) = (Vec::new(), Vec::new());
        let mut colours: [Vec<Source>; 8] = Default::default();
        let mut start = 0;
        for (tile, &end) in ends.iter().enumerate() {
            let samples = std::mem::replace(&mut start, end as usize)..end as usize;
            let (first, count) = (pieces.len(), samples.len().div_ceil(longest));
            pieces.extend(split(samples, count).map(|samples| Piece {
                tile,
                samples,
                carries: Vec::new(),
            }));
            let source = match count {
                0 => continue,
                1 => Source::Piece(first),
                _ => {
                    shared.extend(first..pieces.len());
                    Source::Shared(shared.len() - count..shared.len())
                }
            };
            colours[tiling.colour(tile)].push(source);
        }
        Self {
            pieces,
            shared,
            colours,
        }
    }

    /// Inserts carries so that no cell takes more than `plain_terms` terms between two of them.
    pub fn insert_carries<T: Lane, S: Simd>(
        &mut self,
        simd: S,
        tiling: &Tiling,
        records: &Records<T>,
        plain_terms: usize,
    ) {
        let crowding = || Crowding {
            simd,
            tiling,
            records,
            plain_terms: plain_terms.min(usize::from(u16::MAX) - 1),
            terms: Vec::new(),
            previous: Vec::new(),
        };
        self.pieces
            .par_iter_mut()
            .for_each_init(crowding, |crowding, piece| {
                crowding.cut(piece.samples.clone(), &mut piece.carries);
                piece.carries.pop();
            });
    }
}

fn longest_piece(samples: usize) -> usize {
    (samples / MAX_PIECES).max(MIN_PIECE)
}

/// Nearly equal parts of a range.
fn split(range: Range<usize>, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let bound =
        move |part: usize| range.start + (range.len() as u64 * part as u64 / parts as u64) as usize;
    (0..parts).map(move |part| bound(part)..bound(part + 1))
}

/// Counts how many samples meet in the cells of a tile.
struct Crowding<'a, T, S> {
    simd: S,
    tiling: &'a Tiling,
    records: &'a Records<T>,
    plain_terms: usize,
    terms: Vec<u16>,
    previous: Vec<u16>,
}

impl<T: Lane, S: Simd> Crowding<'_, T, S> {
    /// Appends the ends of parts of `samples` that add at most `plain_terms` terms to any cell.
    fn cut(&mut self, samples: Range<usize>, ends: &mut Vec<u32>) {
        let plain = self.plain_terms;
        let most = if samples.len() > plain {
            self.most_terms(samples.clone())
        } else {
            0
        };
        if most <= plain {
            return ends.push(samples.end as u32);
        }
        // With a margin for chance, most parts pass at the first try.
        let (likely, certain) = (
            (4 * most).div_ceil(3 * plain),
            samples.len().div_ceil(plain),
        );
        for part in split(
            samples,
            if 2 * likely < certain {
                likely
            } else {
                certain
            },
        ) {
            self.cut(part, ends);
        }
    }

    fn most_terms(&mut self, samples: Range<usize>) -> usize {
        let Self {
            terms,
            previous,
            tiling,
            ..
        } = self;
        terms.clear();
        terms.resize(tiling.local_cells(), 0);
        for &cell in self.records.of(samples).flat_map(|fields| fields.cells) {
            terms[cell as usize] = terms[cell as usize].saturating_add(1);
        }
        kernel!(self.simd, {
            for (width, stride) in tiling.widths.into_iter().zip(tiling.local_strides()) {
                previous.clone_from(terms);
                for tap in 1..width {
                    for (sum, &term) in terms[tap * stride..].iter_mut().zip(&*previous) {
                        *sum = sum.saturating_add(term);
                    }
                }
            }
            terms.iter().copied().fold(0, u16::max).into()
        })
    }
}
