//! Every choice that affects only speed: radices, lines and threads of a work-group.

use crate::backend::Capabilities;
use crate::fft::Runs;
use crate::scalar::Precision;

const KIB: usize = 1024;

/// Work-groups are a multiple of this.
pub(crate) const WARP: usize = 32;

/// The unit in which memory is read and written.
pub(crate) const SECTOR_BYTES: usize = 32;

/// The 32-bit registers of an NVIDIA compute unit.
pub(crate) const REGISTERS_PER_UNIT: usize = 1 << 16;

/// Past this size, more groups of coils in a sweep keep a GPU no busier.
const AMPLE_BYTES: usize = 1 << 29;

/// NVIDIA's OpenCL takes a few bytes of the local memory that it reports.
const RESERVED_LOCAL_BYTES: usize = 64;

/// The limits within which [`Tuning::shape`] chooses.
#[derive(Clone, Debug)]
pub(super) struct Tuning {
    pub precision: Precision,
    pub runs: Runs,
    /// Whether the pass next to the grid leaves out its corners, as `kernels/corners.h` describes.
    pub skips_corners: bool,
    /// If two passes may be [joined](super::joined), the most groups of coils in one call. Otherwise zero.
    pub joined_groups: usize,
    /// Whether the cache can be told to drop what will not be read again.
    pub can_discard: bool,
    /// At least 7.
    pub max_radix: usize,
    /// The most points in a thread's registers: at least `max_radix`.
    pub max_held: usize,
    /// Short lines are added to a work-group until it has this many threads.
    pub min_threads: usize,
    pub max_threads: usize,
    /// Contiguous bytes to read from strided lines, best first, and the largest tile worth it.
    pub rows: [(usize, usize); 3],
    /// A longer transform takes several passes.
    pub longest_pass: usize,
    /// Rows narrow to the second choice if a group has fewer tiles than these. They also set how far joined passes are apart.
    pub compute_units: usize,
    pub local_bytes: usize,
    /// Kernels count lines and points in 64 bits from this many on.
    pub wide_from: usize,
}

/// How a work-group runs a pass.
#[derive(Clone, Debug, Default)]
pub(super) struct Shape {
    pub radices: Vec<usize>,
    pub lines: usize,
    pub threads: usize,
    /// 2 if real and imaginary parts pass through local memory in turn, or else 1.
    pub parts: usize,
}

impl Tuning {
    pub fn new(capabilities: &Capabilities, precision: Precision) -> Self {
        let (max_radix, max_held) = match precision {
            Precision::Single => (32, 32),
            Precision::Double => (16, 20),
        };
        Self {
            precision,
            runs: Runs::Many,
            skips_corners: false,
            joined_groups: 0,
            can_discard: capabilities.groups_can_wait && capabilities.nvidia_arch >= 80,
            max_radix,
            max_held,
            min_threads: capabilities.max_group_size.min(128),
            max_threads: capabilities.max_group_size.min(512),
            rows: [(128, 48 * KIB), (64, 72 * KIB), (32, 128 * KIB)],
            longest_pass: 8192,
            compute_units: capabilities.compute_units,
            local_bytes: (capabilities.local_bytes).saturating_sub(RESERVED_LOCAL_BYTES),
            wide_from: 1 << 31,
        }
    }

    pub fn with_runs(self, runs: Runs) -> Self {
        Self { runs, ..self }
    }

    /// The shape for `line_count` DFTs of `length` whose points lie `steps` apart as read and as
    /// written, or `None` if they are too long for a work-group.
    pub fn shape(&self, length: usize, line_count: usize, steps: [usize; 2]) -> Option<Shape> {
        let mut radices = (1..=length.ilog2() as usize)
            .find_map(|stages| balanced_factors(length, stages, self.max_radix))?;
        // The denser end gets the oddest radix, which leaves it the best aligned runs of points.
        // If both are contiguous, it is the end that writes.
        radices.sort_by_key(|radix| radix.trailing_zeros());
        if steps[1] < steps[0] || steps == [1, 1] {
            radices.reverse();
        }
        let (bytes, step) = (self.precision.complex_bytes(), steps[0].max(steps[1]));
        let per_line = length / radices.iter().max()?;
        (self.rows.iter().enumerate()).find_map(|(choice, &(row_bytes, max_tile_bytes))| {
            let row = row_bytes / bytes;
            // Interleaved lines are contiguous when taken all together.
            let mut lines = if step < 2 * row { step } else { row }.min(line_count);
            while 2 * lines * per_line <= self.min_threads && lines < line_count {
                lines *= 2;
            }
            let tile_bytes = lines * length * bytes;
            let is_scarce = line_count / lines < self.compute_units;
            let is_tight = tile_bytes > self.local_bytes;
            if tile_bytes > max_tile_bytes || (choice == 0 && (is_scarce || is_tight)) {
                return None;
            }
            let fits = |parts: &usize| per_line == 1 || tile_bytes / parts <= self.local_bytes;
            let shape = |threads| Shape {
                radices: radices.clone(),
                lines,
                threads,
                parts: 1,
            };
            // One thread for each butterfly of some stage: whichever needs the fewest registers.
            let threads = |radix: &usize| (lines * length / radix).next_multiple_of(WARP);
            let shapes = (radices.iter()).map(|radix| shape(threads(radix).min(self.max_threads)));
            let mut best = (shapes.filter(|shape| per_line == 1 || shape.held() <= self.max_held))
                .min_by_key(|shape| shape.threads * shape.registers(self.precision))?;
            best.parts = [1, 2].into_iter().find(fits)?;
            // Compilers delay the loads of a second round, so a stage of one round goes first.
            let mut ordered = radices.clone();
            ordered.sort_by_key(|&radix| best.rounds(radix));
            best.radices = ordered;
            Some(best)
        })
    }
}

impl Shape {
    pub fn length(&self) -> usize {
        self.radices.iter().product()
    }

    /// How many butterflies of `radix` a thread runs, at most.
    pub fn rounds(&self, radix: usize) -> usize {
        (self.lines * self.length() / radix).div_ceil(self.threads)
    }

    /// The most points that a thread holds at once.
    pub fn held(&self) -> usize {
        let held = self.radices.iter().map(|&radix| radix * self.rounds(radix));
        held.fold(0, usize::max)
    }

    /// An estimate of a thread's 32-bit registers.
    pub fn registers(&self, precision: Precision) -> usize {
        self.held() * precision.complex_bytes() / 4 + 24
    }

    /// How many neighbouring threads take neighbouring lines, where points lie `step` apart.
    pub fn adjacent(&self, step: usize) -> usize {
        if self.lines.is_multiple_of(step) {
            step
        } else {
            self.lines
        }
    }
}

/// How many of `groups` to take at a time, so that they fit `allowance` and the sweeps are even.
pub(crate) fn groups_in_sweep(groups: usize, group_bytes: usize, allowance: usize) -> usize {
    let fitting = (AMPLE_BYTES.min(allowance) / group_bytes.max(1)).clamp(1, groups);
    groups.div_ceil(groups.div_ceil(fitting))
}

/// At most `count` factors of `n`, largest first, with the largest as small as can be and within
/// `limit`.
pub(super) fn balanced_factors(n: usize, count: usize, limit: usize) -> Option<Vec<usize>> {
    if count == 1 || n == 1 {
        return (n <= limit).then(|| Vec::from_iter((n > 1).then_some(n)));
    }
    let least = ((n as f64).powf(1.0 / count as f64) as usize).max(2);
    let mut divisors = (least..=limit.min(n)).filter(|&factor| n.is_multiple_of(factor));
    divisors.find_map(|largest| {
        let mut factors = balanced_factors(n / largest, count - 1, largest)?;
        factors.insert(0, largest);
        Some(factors)
    })
}
