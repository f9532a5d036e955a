//! Plans the two engines, and computes the factors on both sides of them.
//!
//! With centres `c` of the positions and `d` of the frequencies, the engines get the phase
//! `(k - d) · (p - c)`. The rest of `k · p` is `d · p` at the positions, and `k · c - d · c` at the
//! frequencies.

use ndarray::{Array2, aview1};
use num_complex::{Complex, Complex64};
use rayon::prelude::*;

use super::extents::Ruler;
use super::search::{Choice, Search};
use super::{Factors, Type3};
use crate::array::Scratch;
use crate::cpu::zeroed_vec;
use crate::nufft::cloud::Cloud;
use crate::nufft::design::Design;
use crate::nufft::plan::{CheckedEngine, check_batch, check_fits};
use crate::nufft::rows::{Rows, split};
use crate::nufft::turns::wave;
use crate::nufft::window::plain_terms;
use crate::scalar::{narrowed, widened};
use crate::{Device, DeviceArray, Real, Result, Trajectory, Units};

/// The fewest points that a thread takes.
const TASK_POINTS: usize = 1 << 12;

pub(super) fn plan<T: Real>(
    search: &Search<'_>,
    [positions, frequencies]: &[Cloud; 2],
    has_batch_axis: bool,
) -> Result<Type3<T>> {
    let mut choice = search.choose()?;
    let (device, batch, extents) = (search.device, search.batch, search.extents);
    let shape = choice.outer.problem.shape();
    check_batch(batch, &shape, 0)?;
    check_fits(device, &choice.inner.problem)?;
    let lattice = Scratch::new(device, &[&[batch], &shape[..]].concat())?;
    choice.inner.fill_corrections()?;
    let edge = choice.window.extent.edge_frequency();
    let [to_cells, to_cycles] =
        [0, 1].map(|side| Vec::from_iter(extents.spans.iter().map(|span| span.rulers(edge)[side])));

    let [c, d] = &extents.centres;
    let at_centres = wave(d, c).conj();
    let [shifts_positions, shifts_frequencies] =
        [c, d].map(|centre| centre.iter().any(|&x| x != 0.0));
    let corrections = factors::<T>(frequencies, &|k| {
        let along = |ruler: &Ruler| choice.window.correction_at(ruler.measure(k).high);
        let correction: f64 = to_cycles.iter().map(along).product();
        if shifts_positions {
            wave(k, c) * at_centres * correction
        } else {
            correction.into()
        }
    })?;
    let phases = || Factors::new(device, batch, &factors(positions, &|p| wave(d, p))?);

    let squares = corrections.iter().map(|&factor| widened(factor).norm_sqr());
    let outer_share = rms(squares) / choice.window.correction_at(edge).powi(shape.len() as i32);
    let inner_share = inner_share(&choice.inner, positions, &to_cells);
    limit_plain_terms(&mut choice, search, [outer_share, inner_share]);

    let in_lattice = |point: usize, axis: usize| {
        let (whole, fraction) = to_cells[axis].measure(positions.point(point)).times(1.0);
        (whole + (shape[axis] / 2) as f64, fraction)
    };
    let grid = Vec::from_iter(choice.inner.problem.axes.iter().map(|axis| axis.cells));
    let in_grid = |point: usize, axis: usize| {
        (to_cycles[axis].measure(frequencies.point(point))).times(grid[axis] as f64)
    };
    Ok(Type3 {
        outer: plan_stage(&choice.outer, device, &in_lattice)?,
        inner: plan_stage(&choice.inner, device, &in_grid)?,
        lattice,
        at_positions: shifts_frequencies.then(phases).transpose()?,
        at_frequencies: Factors::new(device, batch, &corrections)?,
        grid,
        has_batch_axis,
    })
}

/// A stage's sums err alike in all cells, and the corrections at the other cloud magnify that. Each
/// share is their root mean square there, over their largest value.
fn limit_plain_terms(
    choice: &mut Choice,
    search: &Search<'_>,
    [outer_share, inner_share]: [f64; 2],
) {
    let Choice { outer, inner, .. } = choice;
    let [outer_gain, inner_gain] = [&outer, &inner].map(|stage| stage.accuracy().gain.worst);
    let terms = |gain| plain_terms(search.precision, search.tolerance, gain);
    outer.problem.plain_terms = terms(outer_gain * outer_share);
    // These terms have been through the outer correction as well.
    inner.problem.plain_terms = terms(outer_gain * inner_gain * inner_share);
}

/// The root mean square of the inner correction at the positions, over its largest value.
fn inner_share(inner: &Design, positions: &Cloud, to_cells: &[Ruler]) -> f64 {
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

/// `place` gives a point's cell along an axis, as a whole number and a small remainder.
fn plan_stage<T: Real>(
    design: &Design,
    device: &Device,
    place: &(dyn Fn(usize, usize) -> (f64, f64) + Sync),
) -> Result<CheckedEngine<T>> {
    let Design { problem, windows } = design;
    let (axes, ndim) = (&problem.axes, problem.axes.len());
    let plan = |rows| CheckedEngine::new(device, problem, &rows, "lattice");
    if problem.stored_weights {
        let locate = |point, axis: usize| split(&axes[axis], place(point, axis));
        let (starts, weights) = Rows::stored_at(design, &locate)?;
        return plan(Rows::Stored { starts, weights });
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
    let cells = Array2::from_shape_vec((problem.samples, ndim), cells).expect("it has this size");
    let trajectory = Trajectory::of_valid(cells, Units::CyclesPerFov);
    plan(Rows::computed(
        trajectory.on_image(&problem.shape())?,
        windows,
    ))
}
