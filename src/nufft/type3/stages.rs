//! Plans the two engines, with the factors on both sides of them.
//!
//! With centres `c` of the positions and `d` of the frequencies, the engines get the phase
//! `(k - d) · (p - c)`. The rest of `k · p` is `d · p` at the positions, and `k · c - d · c` at the
//! frequencies. Side 0 is that of the positions and the outer engine, and side 1 that of the frequencies.

use super::clouds::Clouds;
use super::extents::{Extents, Ruler};
use super::search::{Choice, Search};
use super::{Factors, Type3};
use crate::array::Scratch;
use crate::fft::KaiserBessel;
use crate::nufft::design::Design;
use crate::nufft::plan::{CheckedEngine, check_batch, check_fits};
use crate::nufft::points::Points;
use crate::nufft::rows::Rows;
use crate::nufft::window::plain_terms;
use crate::{Complex, DeviceArray, Real, Result};

pub(super) struct Stages<'a> {
    pub extents: &'a Extents,
    pub choice: Choice,
}

/// What a stage needs of its cloud.
pub(super) struct Side<'a, T> {
    pub places: Places<'a>,
    pub factors: Option<DeviceArray<Complex<T>>>,
    /// The sum over the points, of the other stage's correction there.
    pub squared_corrections: f64,
}

pub(super) enum Places<'a> {
    /// In cycles over the lattice's length.
    Rounded(Points<'a>),
    Exact(Rows<'a>),
}

impl<'a> From<Points<'a>> for Places<'a> {
    fn from(points: Points<'a>) -> Self {
        Self::Rounded(points)
    }
}

impl Stages<'_> {
    pub fn design(&self, side: usize) -> &Design {
        [&self.choice.outer, &self.choice.inner][side]
    }

    /// What turns positions into cells from the middle, or frequencies into cycles per cell.
    pub fn rulers(&self, side: usize) -> Vec<Ruler> {
        let edge = self.choice.window.extent.edge_frequency();
        self.extents
            .spans
            .iter()
            .map(|span| span.rulers(edge)[side])
            .collect::<Vec<_>>()
    }

    /// That of the other side's window.
    pub fn correction(&self, side: usize, axis: usize) -> KaiserBessel {
        let window = self.design(1 - side).windows[axis].as_ref();
        window.expect("every axis has one").correction
    }

    /// Positions need none if the frequencies are centred already.
    pub fn has_factors(&self, side: usize) -> bool {
        side == 1 || self.extents.centres[1].iter().any(|&x| x != 0.0)
    }

    /// The root mean square of the other stage's correction at a side's points, over its largest value.
    fn share<T>(&self, number: usize, side: &Side<'_, T>) -> f64 {
        let windows = self.design(1 - number).windows.iter().flatten();
        let at_edges = windows.map(|window| window.correction.at(window.extent.edge_frequency()));
        let count = self.design(number).problem.samples.max(1) as f64;
        (side.squared_corrections / count).sqrt() / at_edges.product::<f64>()
    }
}

pub(super) fn plan<T: Real>(
    search: &Search<'_>,
    has_batch_axis: bool,
    clouds: Clouds,
) -> Result<Type3<T>> {
    let (device, batch) = (search.device, search.batch);
    let mut stages = Stages {
        extents: search.extents,
        choice: search.choose()?,
    };
    let shape = stages.choice.outer.problem.shape();
    check_batch(batch, &shape, 0)?;
    check_fits(device, &stages.choice.inner.problem)?;
    let lattice = Scratch::new(device, &[&[batch], &shape[..]].concat())?;
    let [positions, frequencies] = clouds.into_sides(device, &stages)?;
    let shares = [stages.share(1, &frequencies), stages.share(0, &positions)];
    limit_plain_terms(&mut stages.choice, search, shares);

    let engine = |design, places| match places {
        Places::Rounded(points) => CheckedEngine::at(device, design, &points, "lattice"),
        Places::Exact(rows) => CheckedEngine::new(device, &design.problem, &rows, "lattice"),
    };
    let with_product = |factors: DeviceArray<Complex<T>>| {
        let product = Scratch::new(device, &[batch, factors.len()])?;
        Result::Ok(Factors { factors, product })
    };
    let Choice { outer, inner, .. } = &stages.choice;
    Ok(Type3 {
        outer: engine(outer, positions.places)?,
        inner: engine(inner, frequencies.places)?,
        lattice,
        at_positions: positions.factors.map(with_product).transpose()?,
        at_frequencies: with_product(frequencies.factors.expect("they have the correction"))?,
        grid: inner.problem.axes.iter().map(|axis| axis.cells).collect(),
        has_batch_axis,
    })
}

/// A stage's sums err alike in all cells, and the corrections at the other cloud magnify that by their share of the largest.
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
