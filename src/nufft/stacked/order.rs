//! Moves samples between the caller's order and the planar transform's, which is by partition.

use rayon::prelude::*;

use super::decomposition::Decomposition;
use crate::array::Buffer;
use crate::array::host::TASK;
use crate::array::launch::{GROUP_SIZE, group_size, source};
use crate::backend::{Arg, template};
use crate::cpu::{Disjoint, zeroed_vec};
use crate::{Device, DeviceArray, Element, Result};

/// Loads in flight for each thread of a GPU.
const LOADS_PER_THREAD: usize = 4;

/// A permutation of the samples of each batch entry, in runs of one length.
pub(super) struct Order {
    samples: usize,
    /// The samples in a run.
    run: usize,
    /// Where each of the caller's runs begins in the order by partition.
    starts: Buffer,
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    match b {
        0 => a,
        _ => greatest_common_divisor(b, a % b),
    }
}

impl Order {
    /// `None` if the two orders are the same.
    pub fn new(device: &Device, stack: &Decomposition) -> Result<Option<Self>> {
        if stack
            .runs
            .iter()
            .zip(0..)
            .all(|(run, place)| run.partition == place)
        {
            return Ok(None);
        }
        let (planar, partitions) = (stack.planar.len(), stack.partitions.sampled.len());
        let lengths = stack.runs.iter().map(|run| run.len as usize);
        let samples = partitions * planar;
        let run = lengths.fold(0, greatest_common_divisor);
        // Where the next run of each partition goes.
        let mut next: Vec<_> = (0..samples as u32).step_by(planar).collect();
        let partition_of_runs = stack
            .runs
            .iter()
            .flat_map(|long| std::iter::repeat_n(long.partition as usize, long.len as usize / run));
        let mut starts = zeroed_vec::<u32>(samples / run)?;
        for (start, partition) in starts.iter_mut().zip(partition_of_runs) {
            *start = next[partition];
            next[partition] += run as u32;
        }
        Ok(Some(Self {
            samples,
            run,
            starts: Buffer::upload(device, &starts)?,
        }))
    }

    pub fn to_callers<E: Element>(
        &self,
        from: &DeviceArray<E>,
        to: &mut DeviceArray<E>,
    ) -> Result<()> {
        self.apply::<E, true>(from, to)
    }

    pub fn to_partitions<E: Element>(
        &self,
        from: &DeviceArray<E>,
        to: &mut DeviceArray<E>,
    ) -> Result<()> {
        self.apply::<E, false>(from, to)
    }

    /// The arrays hold the same number of whole entries, in any shape.
    fn apply<E: Element, const TO_CALLERS: bool>(
        &self,
        from: &DeviceArray<E>,
        to: &mut DeviceArray<E>,
    ) -> Result<()> {
        assert!(from.len() == to.len() && from.len().is_multiple_of(self.samples));
        let Some(gpu) = from.device().gpu() else {
            return self.on_host::<E, TO_CALLERS>(from.host()?, to.host_mut()?);
        };
        let entry = if TO_CALLERS {
            "to_callers_order"
        } else {
            "to_partition_order"
        };
        let kernel = gpu.named_kernel::<DeviceArray<(E, E)>>(entry, |gpu| {
            source::<E, E>(
                template!("stack_order.cl"),
                entry,
                group_size(gpu, GROUP_SIZE),
            )
            .define("HELD", LOADS_PER_THREAD)
        })?;
        let tiles = self
            .samples
            .div_ceil(LOADS_PER_THREAD * kernel.group_size());
        let [samples, run] = [self.samples, self.run].map(|count| Arg::value(count as u32));
        let args = [
            to.pointer()?,
            from.pointer()?,
            samples,
            run,
            self.starts.gpu()?.into(),
        ];
        // SAFETY: both arrays hold these entries, and each run lies within an entry.
        unsafe { kernel.launch(from.len() / self.samples * tiles, args) }
    }

    fn on_host<E: Element, const TO_CALLERS: bool>(&self, from: &[E], to: &mut [E]) -> Result<()> {
        let (starts, to) = (self.starts.host::<u32>()?, Disjoint::new(to));
        let runs_in_task = TASK.div_ceil(self.run);
        let per_entry = starts.len().div_ceil(runs_in_task);
        let task = |task: usize| {
            let entry = task / per_entry * self.samples;
            let first = task % per_entry * runs_in_task;
            let (run, to) = (self.run, &to);
            for (index, &start) in (first..).zip(&starts[first..]).take(runs_in_task) {
                let (callers, place) = (entry + index * run, entry + start as usize);
                let (source, target) = if TO_CALLERS {
                    (place, callers)
                } else {
                    (callers, place)
                };
                // SAFETY: this is a permutation, so each run is written once.
                match unsafe { to.part(target, run) } {
                    [only] => *only = from[source],
                    to => to.copy_from_slice(&from[source..][..run]),
                }
            }
        };
        let tasks = 0..from.len() / self.samples * per_entry;
        if from.len() < 2 * TASK {
            tasks.for_each(task)
        } else {
            tasks.into_par_iter().for_each(task)
        }
        Ok(())
    }
}
