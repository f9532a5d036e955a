//! What planning needs of each point, computed on a GPU that has `f64`.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::extents::Bounds;
use super::stages::{Side, Stages};
use crate::backend::{Arg, Gpu, Kernel, Source, template};
use crate::nufft::cloud::MAX_COORDINATE;
use crate::nufft::points::{GpuRows, Points};
use crate::nufft::turns::{ONE_RADIAN, wave};
use crate::scalar::Precision;
use crate::{Device, DeviceArray, Real, Result, Units};

/// The figures of so many work-groups fit a GPU's scratch block.
const GROUPS: usize = 512;

/// Up to this many radians, a phase in twice the precision of `f64` is exact enough.
pub(super) const MAX_RADIANS: f64 = 1e12;

/// These two are as in `kernels/type3_plan.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StageAxis {
    per_unit: [f64; 2],
    origin: f64,
    shift: f64,
    beta: f64,
    stretch: f64,
    at_zero: f64,
    column: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Stage {
    axes: [StageAxis; 3],
    turns: [[f64; 2]; 3],
    first_turns: f64,
    axis_count: u64,
}

fn kernel(gpu: &Gpu, entry: &'static str) -> Result<Arc<Kernel>> {
    gpu.named_kernel::<f64>(entry, |gpu| {
        let group_size = gpu.capabilities().max_group_size.min(256);
        Source::new(entry, Precision::Double, group_size)
            .define(
                "HUGE_COORDINATE",
                format_args!("{:e}", 2.0 * MAX_COORDINATE),
            )
            .include(template!("type3_plan.cl"))
    })
}

fn flag(on: bool) -> Arg<'static> {
    Arg::value(u32::from(on))
}

/// The kernels' first arguments.
fn cloud_arguments(cloud: &GpuRows) -> [Arg<'_>; 4] {
    [
        (&*cloud.values).into(),
        flag(cloud.precision == Precision::Double),
        Arg::value(cloud.count as u32),
        Arg::value(cloud.ndim as u32),
    ]
}

fn groups(kernel: &Kernel, cloud: &GpuRows) -> usize {
    cloud.count.div_ceil(kernel.group_size()).min(GROUPS)
}

/// `None` if a coordinate is invalid.
pub(super) fn bounds(gpu: &Gpu, cloud: &GpuRows) -> Result<Option<Bounds>> {
    let kernel = kernel(gpu, "bound_cloud")?;
    let mut of_groups = vec![[[0.0f64; 2]; 3]; groups(&kernel, cloud)];
    let [points, is_double, count, ndim] = cloud_arguments(cloud);
    gpu.with_scratch(|scratch| {
        // SAFETY: the cloud has these sizes, and the scratch has room for each group.
        unsafe {
            kernel.launch(
                of_groups.len(),
                [points, is_double, count, ndim, scratch.into()],
            )
        }?;
        scratch.read(bytemuck::cast_slice_mut(&mut of_groups))
    })?;
    let most = |axis: usize, end: usize| {
        let all = of_groups.iter().map(|group| group[axis][end]);
        all.reduce(f64::max).unwrap_or(0.0)
    };
    let bounds: Vec<_> = (0..cloud.ndim)
        .map(|axis| [-most(axis, 0), most(axis, 1)])
        .collect();
    let is_valid = bounds
        .as_flattened()
        .iter()
        .all(|end| end.abs() <= MAX_COORDINATE);
    Ok(is_valid.then_some(bounds))
}

/// Of the positions, if `side` is 0, or of the frequencies.
pub(super) fn side<T: Real>(
    device: &Device,
    stages: &Stages<'_>,
    side: usize,
    cloud: &GpuRows,
) -> Result<Side<'static, T>> {
    let gpu = device.gpu().expect("it has the cloud");
    let stage = gpu.upload(&[stage(stages, side)])?;
    let kernel = kernel(gpu, "place_cloud")?;
    let axes = stages.choice.outer.windows.len();
    let places = gpu.allocate(cloud.count * axes * size_of::<f64>())?;
    let has_factors = stages.has_factors(side);
    let factor_count = if has_factors { cloud.count } else { 0 };
    let factors = DeviceArray::unwritten(device, &[factor_count])?;
    let mut sums = vec![0.0f64; groups(&kernel, cloud)];
    let [points, is_double, count, ndim] = cloud_arguments(cloud);
    #[rustfmt::skip]
    gpu.with_scratch(|scratch| {
        let args = [
            points, is_double, count, ndim, (&stage).into(), (&places).into(), flag(has_factors), flag(side == 1),
            flag(T::PRECISION == Precision::Double), factors.buffer().gpu()?.into(), scratch.into(),
        ];
        // SAFETY: each point has room for its place and any factor, and each group for its sum.
        unsafe { kernel.launch(sums.len(), args) }?;
        scratch.read(bytemuck::cast_slice_mut(&mut sums))
    })?;
    let places = GpuRows {
        values: Arc::new(places),
        precision: Precision::Double,
        count: cloud.count,
        ndim: axes,
    };
    Ok(Side {
        places: Points::Gpu(places, Units::CyclesPerFov).into(),
        factors: has_factors.then_some(factors),
        squared_corrections: sums.iter().sum(),
    })
}

fn stage(stages: &Stages<'_>, side: usize) -> Stage {
    let mut stage = Stage::zeroed();
    let axes = &stages.choice.inner.problem.axes;
    for (along, (axis, ruler)) in axes.iter().zip(stages.rulers(side)).enumerate() {
        // Positions are in the lattice's cells, and frequencies in cycles over its length.
        let (factor, shift, cells) = match side {
            0 => (1.0, axis.modes / 2, axis.cells),
            _ => (axis.modes as f64, 0, axis.modes),
        };
        let per_unit = ruler.per_unit.scaled(factor);
        let correction = stages.correction(side, along);
        stage.axes[along] = StageAxis {
            per_unit: [per_unit.high, per_unit.low],
            origin: ruler.origin,
            shift: shift as f64,
            beta: correction.beta,
            stretch: PI * correction.width / cells as f64,
            at_zero: correction.at_zero,
            column: ruler.column as u64,
        };
    }
    let centres = &stages.extents.centres;
    for (turns, &centre) in stage.turns.iter_mut().zip(&centres[1 - side]) {
        let per_unit = ONE_RADIAN.scaled(centre);
        *turns = [per_unit.high, per_unit.low];
    }
    if side == 1 {
        stage.first_turns = -wave(&centres[1], &centres[0]).arg() / TAU;
    }
    stage.axis_count = axes.len() as u64;
    stage
}
