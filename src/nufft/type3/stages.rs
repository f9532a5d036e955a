//! Plans the two engines, and computes the factors on both sides of them.
//!
//! With centres `c` of the positions and `d` of the frequencies, the engines get the phase
//! `(k - d) · (p - c)`. The rest of `k · p` is `d · p` at the positions, and `k · c - d · c` at the
//! frequencies.

use ndarray::{Array2, aview1};
use num_complex::{Complex, Complex64};
use rayon::prelude::*;

use super::extents::Ruler;
use super::search::{Choice, Search, Stage};
use super::{Factors, Type3};
use crate::array::Scratch;
use crate::cpu::zeroed_vec;
use crate::nufft::cloud::Cloud;
use crate::nufft::plan::{Plan, check_batch, check_fits};
use crate::nufft::rows::{Rows, split};
use crate::nufft::turns::wave;
use crate::nufft::window::{Accuracy, plain_terms};
use crate::scalar::{narrowed, widened};
use crate::{Device, DeviceArray, Real, Result, Trajectory, Units};

/// The fewest points that a thread takes.
const TASK_POINTS: usize = 1 << 12;

pub(super) fn plan<T: Real>(
    search: &Search<'_>,
    [positions, frequencies]: &[Cloud; 2],
    has_batch_axis: bool,
) -> Result<Type3<T>> {
    let Choice {
        window,
        mut outer,
        mut inner,
    } = search.choose()?;
    let (device, batch, extents) = (search.device, search.batch, search.extents);
    let shape = Vec::from_iter(outer.problem.axes.iter().map(|axis| axis.modes));
    check_batch(batch, &shape, 0)?;
    check_fits(device, &inner.problem)?;
    let lattice = Scratch::new(device, &[&[batch], &shape[..]].concat())?;
    for (axis, window) in inner
        .problem
        .axes
        .iter_mut()
        .zip(inner.windows.iter().flatten())
    {
        axis.correction = Some(window.correction()?);
    }
    let edge = window.extent.edge_frequency();
    let [to_cells, to_cycles] =
        [0, 1].map(|side| Vec::from_iter(extents.spans.iter().map(|span| span.rulers(edge)[side])));

    let [c, d] = &extents.centres;
    let at_centres = wave(d, c).conj();
    let [shifts_positions, shifts_frequencies] =
        [c, d].map(|centre| centre.iter().any(|&x| x != 0.0));
    let corrections = factors::<T>(frequencies, &|k| {
        let along = |ruler: &Ruler| window.correction_at(ruler.measure(k).high);
        let correction: f64 = to_cycles.iter().map(along).product();
        match shifts_positions {
            true => wave(k, c) * at_centres * correction,
            false => correction.into(),
        }
    })?;
    let phases = || Factors::new(device, batch, &factors(positions, &|p| wave(d, p))?);

    // A stage's sums err alike in all cells, and the corrections at the other cloud magnify that.
    // The inner stage's terms have been through the outer correction as well.
    let worst_gain = |stage: &Stage| {
        Accuracy::of_axes(stage.windows.iter().flatten().map(|window| window.accuracy))
            .gain
            .worst
    };
    let at_edge = window.correction_at(edge).powi(shape.len() as i32);
    let outer_share = rms(corrections.iter().map(|&factor| widened(factor).norm_sqr())) / at_edge;
    let inner_share = inner_share(&inner, positions, &to_cells);
    let terms = |gain| plain_terms(T::PRECISION, search.tolerance, gain);
    inner.problem.plain_terms = terms(worst_gain(&outer) * worst_gain(&inner) * inner_share);
    outer.problem.plain_terms = terms(worst_gain(&outer) * outer_share);

    let in_lattice = |point: usize, axis: usize| {
        let (whole, fraction) = to_cells[axis].measure(positions.point(point)).times(1.0);
        (whole + (shape[axis] / 2) as f64, fraction)
    };
    let grid = Vec::from_iter(inner.problem.axes.iter().map(|axis| axis.cells));
    let in_grid = |point: usize, axis: usize| {
        (to_cycles[axis].measure(frequencies.point(point))).times(grid[axis] as f64)
    };
    Ok(Type3 {
        outer: outer.plan(device, &in_lattice)?,
        inner: inner.plan(device, &in_grid)?,
        lattice,
        at_positions: shifts_frequencies.then(phases).transpose()?,
        at_frequencies: Factors::new(device, batch, &corrections)?,
        grid,
        has_batch_axis,
    })
}

/// The root mean square of the inner correction at the positions, over its largest value.
fn inner_share(inner: &Stage, positions: &Cloud, to_cells: &[Ruler]) -> f64 {
    let tables = inner.problem.axes.iter().flat_map(|axis| &axis.correction);
    let share = |point: usize| {
        let along = |(table, ruler): (&Vec<f64>, &Ruler)| {
            let pixel = ruler.measure(positions.point(point)).high + table.len() as f64 / 2.0;
            table[pixel as usize] / table[0]
        };
        tables
            .clone()
            .zip(to_cells)
            .map(along)
            .product::<f64>()
            .powi(2)
    };
    rms((0..positions.len()).map(share))
}

fn rms(squares: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = squares.len().max(1) as f64;
    (squares.sum::<f64>() / count).sqrt()
}

fn factors<T: Real>(
    cloud: &Cloud,
    at: &(dyn Fn(&[f64]) -> Complex64 + Sync),
) -> Result<Vec<Complex<T>>> {
    let mut factors = zeroed_vec(cloud.len())?;
    (factors.par_iter_mut().enumerate().with_min_len(TASK_POINTS))
        .for_each(|(point, factor)| *factor = narrowed(at(cloud.point(point))));
    Ok(factors)
}

impl<T: Real> Factors<T> {
    fn new(device: &Device, batch: usize, factors: &[Complex<T>]) -> Result<Self> {
        Ok(Self {
            factors: DeviceArray::from_host(device, &aview1(factors))?,
            product: Scratch::new(device, &[batch, factors.len()])?,
        })
    }
}

impl Stage {
    /// `place` gives a point's cell along an axis, as a whole number and a small remainder.
    fn plan<T: Real>(
        &self,
        device: &Device,
        place: &(dyn Fn(usize, usize) -> (f64, f64) + Sync),
    ) -> Result<Plan<T>> {
        let Self { problem, windows } = self;
        let (axes, ndim) = (&problem.axes, problem.axes.len());
        if problem.stored_weights {
            let locate = |point, axis: usize| split(&axes[axis], place(point, axis));
            let (starts, weights) = Rows::stored_at(problem, windows, &locate)?;
            return Plan::new(
                device,
                problem,
                &Rows::Stored { starts, weights },
                "lattice",
            );
        }
        let per_cell = Vec::from_iter(
            axes.iter()
                .map(|axis| axis.modes as f64 / axis.cells as f64),
        );
        let mut cells = zeroed_vec(problem.samples * ndim)?;
        let rows = cells.par_chunks_mut(ndim).enumerate();
        rows.with_min_len(TASK_POINTS).for_each(|(point, row)| {
            for (axis, cell) in row.iter_mut().enumerate() {
                let (whole, fraction) = place(point, axis);
                *cell = (whole + fraction) * per_cell[axis];
            }
        });
        let cells =
            Array2::from_shape_vec((problem.samples, ndim), cells).expect("it has this size");
        let trajectory = Trajectory::of_valid(cells, Units::CyclesPerFov);
        let coordinates =
            trajectory.on_image(&Vec::from_iter(axes.iter().map(|axis| axis.modes)))?;
        Plan::new(
            device,
            problem,
            &Rows::computed(coordinates, windows),
            "lattice",
        )
    }
}
