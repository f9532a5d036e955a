//! Convolution on a GPU, from the passes of the pruned FFT.

mod spectrum;
mod steps;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};

use rayon::prelude::*;

pub(crate) use self::spectrum::add_to_spectrum;
use self::steps::Steps;
use super::schedule::Pass;
use super::transform::Place;
use super::tuning::{Tuning, groups_in_sweep};
use crate::Result;
use crate::array::Buffer;
use crate::backend::{Arg, Capabilities, Gpu, Kernel, Memory, RawArg, Source, template};
use crate::fft::convolution::{Convolution, Extent};
use crate::lock::locked;

pub(crate) fn seconds(capabilities: &Capabilities, extent: &Extent) -> f64 {
    let tuning = Tuning::new(capabilities, extent.precision);
    let steps = Steps::choose(&tuning, extent, usize::MAX);
    steps.seconds(&tuning, extent.batch.div_ceil(steps.sizes.lanes))
}

/// `allowance` is the memory to plan for.
pub(crate) fn plan(gpu: &Gpu, extent: &Extent, allowance: u64) -> Result<Box<dyn Convolution>> {
    let tuning = Tuning::new(gpu.capabilities(), extent.precision);
    // Half stays for the caller's arrays.
    let half_of = |bytes: u64| (bytes / 2).min(gpu.capabilities().max_allocation_bytes) as usize;
    // The lanes set the order in which coils are added, and the number of groups does not.
    let steps = Steps::choose(&tuning, extent, half_of(allowance));
    let allowance = half_of(gpu.available_bytes()?);
    let [grid, scratch, sum] =
        (steps.buffers()).map(|size| size * extent.precision.complex_bytes());
    let all_groups = extent.batch.div_ceil(steps.sizes.lanes);
    let groups = groups_in_sweep(all_groups, grid + scratch + sum, allowance);

    let launch = |(index, pass): (usize, &Pass)| {
        let (source, twiddles) = steps.source(index, &tuning);
        Ok(Launch {
            kernel: gpu.kernel(&source)?,
            tiles: pass.tiles(),
            ends: [pass.transform.from.place, pass.transform.to.place],
            twiddles: gpu.upload_reals(extent.precision, bytemuck::cast_slice(&twiddles))?,
        })
    };
    let launches: Result<_> = steps.passes.par_iter().enumerate().map(launch).collect();
    let sums = || -> Result<_> {
        let kernel = elementwise(gpu, &tuning, "fft_add_groups", false)?;
        Ok((gpu.allocate(groups * sum)?, kernel))
    };
    let workspace = Workspace {
        grid: gpu.allocate(groups * grid)?,
        scratch: gpu.allocate(groups * scratch)?,
        sums: (extent.has_maps && all_groups > 1).then(sums).transpose()?,
    };
    let scales = extent
        .half
        .map_or([1.0; 2], |half| [half.maps, half.spectrum]);
    Ok(Box::new(GpuConvolution {
        scales: scales.map(|scale| RawArg::real(extent.precision, scale)),
        extent: extent.clone(),
        lanes: steps.sizes.lanes,
        groups,
        launches: launches?,
        workspace: Mutex::new(workspace),
    }))
}

fn elementwise(gpu: &Gpu, tuning: &Tuning, entry: &'static str, half: bool) -> Result<Arc<Kernel>> {
    let source = Source::new(entry, tuning.precision, tuning.min_threads).flag("HALF", half);
    gpu.kernel(&source.include(template!("fft_convolve_ends.cl")))
}

struct GpuConvolution {
    extent: Extent,
    lanes: usize,
    /// How many groups of coils the workspace holds.
    groups: usize,
    launches: Vec<Launch>,
    /// Of the maps and the spectrum, in half precision.
    scales: [RawArg; 2],
    /// Held while a convolution is queued, so that two never interleave.
    workspace: Mutex<Workspace>,
}

struct Launch {
    kernel: Arc<Kernel>,
    /// The work-groups for one group of coils.
    tiles: usize,
    ends: [Place; 2],
    twiddles: Memory,
}

struct Workspace {
    grid: Memory,
    scratch: Memory,
    /// With maps and several groups: an image for each, and the kernel that adds them up.
    sums: Option<(Memory, Arc<Kernel>)>,
}

impl Convolution for GpuConvolution {
    fn apply(
        &self,
        spectrum: &Buffer,
        x: &Buffer,
        maps: Option<&Buffer>,
        out: &mut Buffer,
    ) -> Result<()> {
        let (batch, pixels) = (self.extent.batch, self.extent.pixels());
        // Without maps, no kernel reads that argument.
        let (maps, x, out) = (maps.unwrap_or(x).gpu()?, x.gpu()?, out.gpu()?);
        let workspace = locked(&self.workspace);
        let results = workspace.sums.as_ref().map_or(out, |(sums, _)| sums);
        let memory = |place, images| match place {
            Place::Images => images,
            Place::Grid => Arg::from(&workspace.grid),
            Place::Scratch { .. } => Arg::from(&workspace.scratch),
        };
        let value = |n: usize| Arg::value(n as u64);
        for first in (0..batch).step_by(self.groups * self.lanes) {
            let coils = (batch - first).min(self.groups * self.lanes);
            let groups = coils.div_ceil(self.lanes);
            for launch in &self.launches {
                let args = [
                    memory(launch.ends[0], x.into()),
                    memory(launch.ends[1], results.into()),
                    value(first),
                    value(coils),
                    (&launch.twiddles).into(),
                    spectrum.gpu()?.into(),
                    maps.into(),
                    Arg::Value(self.scales[0]),
                    Arg::Value(self.scales[1]),
                ];
                // SAFETY: the kernel was built for the caller's arrays and for this workspace.
                unsafe { launch.kernel.launch(groups * launch.tiles, args)? };
            }
            if let Some((sums, add)) = &workspace.sums {
                let [count, groups, first] = [pixels, groups, first].map(value);
                let args = [sums.into(), out.into(), count, groups, first];
                // SAFETY: `out` is one image, and `sums` has one for each group.
                unsafe { add.launch(pixels.div_ceil(add.group_size()), args)? };
            }
        }
        Ok(())
    }
}
