//! The kernels of one direction with their tables, ready to launch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use num_complex::Complex64;
use rayon::prelude::*;

use super::general::{self, GeneralPass};
use super::joined::Joined;
use super::schedule::{Direction, Pass};
use super::source::{self, Sizes};
use super::tables::Table;
use super::transform::{self, End, Place};
use super::tuning::Tuning;
use super::{Layout, copy};
use crate::Result;
use crate::backend::{Arg, Gpu, Kernel, Memory};
use crate::fft::{Axis, Runs};

pub(super) struct Launch {
    kernel: Arc<Kernel>,
    /// What it reads and what it writes.
    ends: [Place; 2],
    work: Work,
}

/// `tiles` are the work-groups for one group of coils.
enum Work {
    Copy {
        tiles: usize,
    },
    Pass {
        tiles: usize,
        tables: PassTables,
    },
    Joined {
        joined: Box<Joined>,
        counters: Arc<Memory>,
        tables: [PassTables; 2],
    },
}

struct PassTables {
    /// For a general pass, this buffer starts with the pass's sizes.
    twiddles: Memory,
    ends: [Option<Arc<Memory>>; 2],
}

impl PassTables {
    /// An end without a table never reads its argument.
    fn args(&self) -> [Arg<'_>; 3] {
        let [from, to] = (self.ends.each_ref()).map(|end| end.as_deref().unwrap_or(&self.twiddles));
        [&self.twiddles, from, to].map(Arg::from)
    }
}

/// What a transform works on.
pub(super) struct Operands<'a> {
    pub images: &'a Memory,
    pub grid: &'a Memory,
    pub scratch: &'a Memory,
    pub reaches: Option<&'a Memory>,
    pub first_coil: usize,
    pub coils: usize,
    pub groups: usize,
}

impl Launch {
    /// # Safety
    /// The operands must have the sizes for which the plan was made, and no more groups than it has counters for.
    #[rustfmt::skip]
    pub unsafe fn run(&self, operands: &Operands<'_>) -> Result<()> {
        let &Operands { images, grid, scratch, reaches, groups, .. } = operands;
        let [first, count] = [operands.first_coil, operands.coils].map(|n| Arg::value(n as u64));
        let [from, to] = self.ends.map(|place| match place {
            Place::Images => images.into(),
            Place::Grid => grid.into(),
            Place::Scratch { .. } => scratch.into(),
        });
        // SAFETY: the kernel was built for these sizes and tables.
        unsafe {
            match &self.work {
                Work::Copy { tiles } => self.kernel.launch(groups * tiles, [from, to, first, count]),
                Work::Pass { tiles, tables } => {
                    let ([a, b, c], reaches) = (tables.args(), reaches.unwrap_or(grid).into());
                    self.kernel.launch(groups * tiles, [from, to, first, count, a, b, c, reaches])
                }
                Work::Joined { joined, counters, tables } => {
                    let [[a, b, c], [d, e, f]] = tables.each_ref().map(PassTables::args);
                    let args = [from, grid.into(), to, first, count, (&**counters).into(), a, b, c, d, e, f];
                    self.kernel.launch(joined.work_groups(groups), args)
                }
            }
        }
    }
}

/// What one kernel will do.
enum Step<'a> {
    Copy,
    Pass { pass: &'a Pass, is_backwards: bool },
    Joined(Box<Joined>),
}

/// Makes the launches of a plan.
pub(super) struct Loader<'a> {
    gpu: &'a Gpu,
    tuning: &'a Tuning,
    axes: &'a [Axis],
    layout: &'a Layout,
    sizes: Sizes,
    /// By axis.
    tables: HashMap<(usize, Table), Arc<Memory>>,
    /// Both directions share them.
    counters: Option<Arc<Memory>>,
}

impl<'a> Loader<'a> {
    /// It uploads the tables that `passes` use.
    pub fn new<'p>(
        gpu: &'a Gpu,
        tuning: &'a Tuning,
        axes: &'a [Axis],
        layout: &'a Layout,
        sizes: Sizes,
        passes: impl Iterator<Item = &'p Pass>,
    ) -> Result<Self> {
        let mut tables = HashMap::new();
        for Pass { transform, .. } in passes {
            let used = [&transform.from, &transform.to].map(|end| end.window.table);
            for table in used.into_iter().flatten() {
                if let Entry::Vacant(entry) = tables.entry((transform.axis, table)) {
                    let values = table.on_gpu(gpu, tuning.precision, &axes[transform.axis])?;
                    entry.insert(Arc::new(values));
                }
            }
        }
        let counters = match counter_bytes(axes, tuning.joined_groups) {
            0 => None,
            bytes => Some(Arc::new(gpu.zeros(bytes)?)),
        };
        Ok(Self {
            gpu,
            tuning,
            axes,
            layout,
            sizes,
            tables,
            counters,
        })
    }

    pub fn launches(&self, direction: Direction, passes: &[Pass]) -> Result<Vec<Launch>> {
        let steps = self.steps(direction, passes).into_par_iter();
        let launch = |step| match step {
            Step::Copy => self.copy(direction),
            Step::Pass { pass, is_backwards } => self.pass(pass, is_backwards),
            Step::Joined(joined) => self.joined(joined),
        };
        steps.map(launch).collect()
    }

    fn steps<'p>(&self, direction: Direction, passes: &'p [Pass]) -> Vec<Step<'p>> {
        let is_forward = direction == Direction::Forward;
        // Passes take their lines forwards and backwards in turn, so that each begins with what the cache still holds.
        let step = |(index, pass)| {
            let from_grid = if is_forward {
                passes.len() - 1 - index
            } else {
                index
            };
            Step::Pass {
                pass,
                is_backwards: from_grid % 2 == 1,
            }
        };
        let mut steps = Vec::from_iter(passes.iter().enumerate().map(step));
        let at = if is_forward {
            0
        } else {
            passes.len().saturating_sub(2)
        };
        if self.counters.is_some()
            && let Some([first, second]) = passes.get(at..at + 2)
            && let Some(joined) = Joined::of(self.tuning, [first, second])
        {
            steps.splice(at..at + 2, [Step::Joined(Box::new(joined))]);
        }
        if transform::needs_copy(self.axes) {
            steps.insert(if is_forward { 0 } else { steps.len() }, Step::Copy);
        }
        steps
    }

    fn copy(&self, direction: Direction) -> Result<Launch> {
        let (source, tiles) = copy::source(self.tuning, self.axes, self.layout, direction);
        Ok(Launch {
            kernel: self.gpu.kernel(&source)?,
            ends: match direction {
                Direction::Forward => [Place::Images, Place::Grid],
                Direction::Adjoint => [Place::Grid, Place::Images],
            },
            work: Work::Copy { tiles },
        })
    }

    fn pass(&self, pass: &Pass, is_backwards: bool) -> Result<Launch> {
        let (tuning, scale) = (self.tuning, transform::scale(self.axes));
        let general = (tuning.runs == Runs::Few && scale == 1.0)
            .then(|| GeneralPass::of(&pass.transform, tuning, &self.sizes));
        let (source, tiles, twiddles) = match general.flatten() {
            Some(pass) => (
                general::source(tuning),
                pass.tiles,
                self.gpu.upload(&pass.table)?,
            ),
            None => {
                let (source, twiddles) =
                    source::source(pass, tuning, &self.sizes, scale, is_backwards);
                (source, pass.tiles(), self.upload(&twiddles)?)
            }
        };
        Ok(Launch {
            kernel: self.gpu.kernel(&source)?,
            ends: [pass.transform.from.place, pass.transform.to.place],
            work: Work::Pass {
                tiles,
                tables: self.tables_of(pass, twiddles),
            },
        })
    }

    fn joined(&self, joined: Box<Joined>) -> Result<Launch> {
        let (source, twiddles) =
            joined.source(self.tuning, &self.sizes, transform::scale(self.axes));
        let tables = |index: usize| -> Result<_> {
            Ok(self.tables_of(&joined.passes[index], self.upload(&twiddles[index])?))
        };
        Ok(Launch {
            kernel: self.gpu.kernel(&source)?,
            ends: joined.ends(),
            work: Work::Joined {
                tables: [tables(0)?, tables(1)?],
                counters: self
                    .counters
                    .clone()
                    .expect("only a plan with counters joins passes"),
                joined,
            },
        })
    }

    fn upload(&self, twiddles: &[Complex64]) -> Result<Memory> {
        (self.gpu).upload_reals(self.tuning.precision, bytemuck::cast_slice(twiddles))
    }

    fn tables_of(&self, Pass { transform, .. }: &Pass, twiddles: Memory) -> PassTables {
        let table = |end: &End| {
            self.tables
                .get(&(transform.axis, end.window.table?))
                .cloned()
        };
        PassTables {
            twiddles,
            ends: [&transform.from, &transform.to].map(table),
        }
    }
}

/// Joined passes have a counter for each plane of so many `groups`.
pub(super) fn counter_bytes(axes: &[Axis], groups: usize) -> usize {
    groups * transform::initial_extent(&axes[0]) * size_of::<u32>()
}
