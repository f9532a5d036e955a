//! The two passes within the planes of a volume as one launch, which `kernels/fft_joined.cl` describes.

use num_complex::Complex64;

use super::schedule::Pass;
use super::source::{Sizes, tile};
use super::transform::{Place, Transform};
use super::tuning::{REGISTERS_PER_UNIT, Tuning};
use crate::backend::{Source, template};

/// The second pass follows the first by this many times the work-groups that run at once.
/// With fewer it waits, and with more the cache loses the planes in between.
const LAG: f64 = 1.1;

/// The compiler may take this many more registers than the estimate.
const SPARE_REGISTERS: usize = 8;

/// Every NVIDIA GPU has room for this many threads and work-groups in a compute unit.
const MIN_THREADS_PER_UNIT: usize = 1024;
const MIN_GROUPS_PER_UNIT: usize = 16;

/// With fewer tiles in a plane, the last one would idle too much.
const MIN_TILES: usize = 4;

pub(super) struct Joined {
    /// They have the same number of threads.
    pub passes: [Pass; 2],
    /// In one group of coils.
    pub planes: usize,
    /// How many planes the second pass is behind.
    lag: usize,
}

impl Joined {
    /// `None` unless these are the whole transforms along the last two of three axes.
    pub fn of(tuning: &Tuning, passes: [&Pass; 2]) -> Option<Self> {
        let mut axes = passes.map(|pass| pass.transform.axis);
        axes.sort_unstable();
        let mut ends = passes
            .iter()
            .flat_map(|pass| [&pass.transform.from, &pass.transform.to]);
        if axes != [1, 2] || ends.any(|end| matches!(end.place, Place::Scratch { .. })) {
            return None;
        }
        // The pass with the smaller work-groups takes more lines at a time.
        let threads = passes[0].shape.threads.max(passes[1].shape.threads);
        let filling = Tuning {
            min_threads: threads,
            max_threads: threads,
            ..tuning.clone()
        };
        let mut passes = passes.map(Pass::clone);
        for pass in &mut passes {
            if pass.shape.threads < threads {
                pass.shape = filling.shape(pass.length, pass.line_count(), pass.steps())?;
                pass.shape.threads = threads;
            }
        }
        let mut joined = Self {
            planes: passes[0].transform.lines[0],
            passes,
            lag: 0,
        };
        let [first, second] = joined.tiles();
        let at_once = tuning.compute_units * joined.resident_groups(tuning, 0);
        joined.lag = (LAG * at_once as f64 / (first + second) as f64).ceil() as usize;
        let is_narrow = |pass: &Pass| pass.line_count() < tuning.wide_from;
        (first.min(second) >= MIN_TILES && joined.passes.iter().all(is_narrow)).then_some(joined)
    }

    fn lines_in_plane(&self, pass: &Pass) -> usize {
        pass.line_count() / self.planes
    }

    /// The work-groups of each pass for one plane.
    fn tiles(&self) -> [usize; 2] {
        (self.passes.each_ref()).map(|pass| self.lines_in_plane(pass).div_ceil(pass.shape.lines))
    }

    /// About how many work-groups share a compute unit, if each thread takes `spare` registers more than it needs.
    fn resident_groups(&self, tuning: &Tuning, spare: usize) -> usize {
        let of_pass = |pass: &Pass| {
            let shape = &pass.shape;
            let tile_bytes = shape.lines * pass.length * tuning.precision.complex_bytes();
            (REGISTERS_PER_UNIT / (shape.threads * (shape.registers(tuning.precision) + spare)))
                .min(tuning.local_bytes * shape.parts / tile_bytes)
        };
        let most = (MIN_THREADS_PER_UNIT / self.passes[0].shape.threads).min(MIN_GROUPS_PER_UNIT);
        (of_pass(&self.passes[0]).min(of_pass(&self.passes[1]))).clamp(1, most)
    }

    /// The work-groups for so many `groups` of coils.
    pub fn work_groups(&self, groups: usize) -> usize {
        (groups * self.planes + self.lag) * self.tiles().iter().sum::<usize>()
    }

    pub fn ends(&self) -> [Place; 2] {
        let [first, second] = &self.passes;
        [first.transform.from.place, second.transform.to.place]
    }

    /// The kernel, and the twiddles of each pass. It multiplies the images by `scale`.
    pub fn source(
        &self,
        tuning: &Tuning,
        sizes: &Sizes,
        scale: f64,
    ) -> (Source, [Vec<Complex64>; 2]) {
        let mut source = Source::new("fft_joined", tuning.precision, self.passes[0].shape.threads)
            .define("PLANES", format_args!("{}u", self.planes))
            .define("LAG", self.lag)
            .define(
                "RESIDENT_GROUPS",
                self.resident_groups(tuning, SPARE_REGISTERS),
            );
        let mut twiddles = [Vec::new(), Vec::new()];
        for (index, name) in ["first", "second"].into_iter().enumerate() {
            let (pass, prefix) = (&self.passes[index], name.to_uppercase());
            let code;
            (code, twiddles[index]) = tile(pass, tuning, sizes, scale);
            source = source
                .define(format_args!("{prefix}_PLANE"), self.lines_in_plane(pass))
                .define(format_args!("{prefix}_LINES"), pass.shape.lines)
                .define(format_args!("{prefix}_TILES"), self.tiles()[index])
                .namespace(
                    name,
                    &code.define("DISCARDED_ROW", discarded_row(pass, tuning, sizes)),
                );
        }
        (source.include(template!("fft_joined.cl")), twiddles)
    }
}

/// The length of the grid's rows, if `pass` reads whole ones for the last time. Otherwise zero.
fn discarded_row(pass: &Pass, tuning: &Tuning, sizes: &Sizes) -> usize {
    let Transform { from, to, .. } = &pass.transform;
    let is_last = to.place == Place::Images;
    if tuning.can_discard && is_last && pass.shape.lines.is_multiple_of(sizes.lanes) {
        from.strides[1]
    } else {
        0
    }
}
