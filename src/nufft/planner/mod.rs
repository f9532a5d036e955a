//! Chooses the grid and the windows that meet a tolerance in the least time.

mod mixing;

use std::collections::HashMap;
use std::f64::consts::PI;
use std::sync::Arc;

use super::design::Design;
use super::engine::{MAX_COUNT, MAX_WIDTH, Problem};
use super::plan;
use super::window::{Accuracy, Extent, Interpolator, Window};
use crate::error::bounded_product;
use crate::fft::{Axis, Correction, smooth_lengths};
use crate::scalar::Precision;
use crate::{Device, Error, Result};

/// The range of oversampling that is searched.
pub(super) const MIN_OVERSAMPLING: f64 = 1.125;
const MAX_OVERSAMPLING: usize = 3;

/// Grids this much longer than the shortest that will do are tried, as their FFT may be faster.
const LENGTH_SLACK: f64 = 1.2;

/// Those do not make up for a width whose shortest grid costs this many times the least.
const MAX_REFINED: f64 = 1.4;

/// The first guess at a window's error is this times its exponential law. After so many guesses, bisection takes over.
const USUAL_FACTOR: f64 = 4.0;
const GUESSES: usize = 4;

/// From this many samples on, their mean square error is within a few percent of its expectation.
pub(super) const MANY_SAMPLES: usize = 1000;

/// One axis as the caller described it. What is `None` is the planner's to choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub modes: usize,
    pub cells: Option<usize>,
    pub width: Option<usize>,
    pub transformed: bool,
}

/// A grid length and a width.
type Size = (usize, usize);

pub(super) struct Planner<'a> {
    requests: &'a [Request],
    precision: Precision,
    interpolator: Interpolator,
    tolerance: f64,
    samples: usize,
    /// The tolerance that an accuracy gives, where this transform is part of a larger one.
    judge: Option<&'a (dyn Fn(Accuracy) -> f64 + Sync)>,
    windows: HashMap<Extent, Arc<Window>>,
}

impl Request {
    /// The one size that is possible or, for a single pixel, worth having.
    fn settled(&self) -> Option<Size> {
        match (self.cells, self.width) {
            _ if !self.transformed => Some((self.modes, 1)),
            (Some(cells), Some(width)) => Some((cells, width)),
            (cells, width) if self.modes == 1 => Some((cells.unwrap_or(1), width.unwrap_or(1))),
            _ => None,
        }
    }

    fn lengths(&self) -> Vec<usize> {
        let least = (MIN_OVERSAMPLING * self.modes as f64).ceil() as usize;
        let searched = smooth_lengths(least).take_while(|&n| n <= MAX_OVERSAMPLING * self.modes);
        self.cells
            .map_or_else(|| searched.collect(), |cells| vec![cells])
    }
}

impl<'a> Planner<'a> {
    pub fn new(
        requests: &'a [Request],
        precision: Precision,
        interpolator: Interpolator,
        tolerance: f64,
        samples: usize,
    ) -> Self {
        Self {
            requests,
            precision,
            interpolator,
            tolerance,
            samples,
            judge: None,
            windows: HashMap::new(),
        }
    }

    pub fn judged_by(mut self, judge: &'a (dyn Fn(Accuracy) -> f64 + Sync)) -> Self {
        self.judge = Some(judge);
        self
    }

    /// The cheapest on `device` of the problems that `problem` makes of some axes.
    pub fn choose(
        mut self,
        device: &Device,
        problem: impl Fn(Vec<Axis>) -> Problem,
    ) -> Result<Design> {
        let requests = self.requests;
        let lengths: Vec<Vec<usize>> = requests.iter().map(Request::lengths).collect();
        let problem_of = |sizes: &[Size]| {
            let axes = axes_of(requests, sizes);
            check_cells(&axes).is_ok().then(|| problem(axes))
        };
        let cost = |sizes: &[Size]| {
            problem_of(sizes).map_or(f64::INFINITY, |problem| plan::cost(device, &problem))
        };
        let costs_about = |sizes: &[Size]| {
            let costs = problem_of(sizes).map(|problem| plan::costs_about(device, &problem));
            move |sizes: &[Size]| match costs.as_ref().zip(problem_of(sizes)) {
                Some((costs, problem)) => costs(&problem),
                None => f64::INFINITY,
            }
        };
        let mut refined = Vec::new();
        for sizes in self.candidates(&lengths, cost) {
            let cost = costs_about(&sizes);
            refined.push(self.refine(sizes, &lengths, cost));
        }
        let Some((_, mut sizes)) = refined.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Err(self.unreachable(&lengths));
        };
        if self.judge.is_none() && requests.len() > 1 {
            // In a GPU's volume, a tap more along an inner axis shortens several passes and leaves the tiles as they are.
            let may_widen = device.gpu().is_some() && requests.len() == 3;
            let cost = costs_about(&sizes);
            sizes = self.mix(sizes, &lengths, may_widen, cost);
        }
        let mut axes = axes_of(requests, &sizes);
        check_cells(&axes)?;
        let window = |(request, size): (&Request, Size)| {
            request
                .transformed
                .then(|| self.window(request, size).clone())
        };
        let windows = Vec::from_iter(requests.iter().zip(sizes).map(window));
        for (axis, window) in axes.iter_mut().zip(&windows) {
            if let Some(window) = window {
                *axis = window.axis();
            }
        }
        Ok(Design {
            problem: problem(axes),
            windows,
        })
    }

    /// For each width that is worth having, the smallest size of every axis.
    fn candidates(
        &mut self,
        lengths: &[Vec<usize>],
        cost: impl Fn(&[Size]) -> f64,
    ) -> Vec<Vec<Size>> {
        let cells = |sizes: &[Size]| sizes.iter().map(|size| size.0).sum::<usize>();
        let (mut candidates, mut least) = (Vec::<(f64, Vec<Size>)>::new(), f64::INFINITY);
        for width in 1..=MAX_WIDTH {
            let smallest = (self.requests.iter().zip(lengths))
                .map(|(request, lengths)| self.smallest(request, lengths, width));
            let Some(sizes) = smallest.collect::<Option<Vec<Size>>>() else {
                continue;
            };
            // Past this, wider windows lose more to rounding than they gain.
            if (candidates.last()).is_some_and(|last| cells(&last.1) <= cells(&sizes)) {
                break;
            }
            let cost = cost(&sizes);
            if cost > MAX_REFINED * least {
                break;
            }
            least = least.min(cost);
            candidates.push((cost, sizes));
        }
        candidates.retain(|&(cost, _)| cost <= MAX_REFINED * least);
        candidates.into_iter().map(|(_, sizes)| sizes).collect()
    }

    /// The shortest grid that meets the tolerance at `width`; on a given grid, the narrowest window.
    fn smallest(&mut self, request: &Request, lengths: &[usize], width: usize) -> Option<Size> {
        if let Some(size) = request.settled() {
            return Some(size);
        }
        if let Some(cells) = request.cells {
            return (1..=width)
                .map(|width| (cells, width))
                .find(|&size| self.meets(request, size));
        }
        let width = request.width.unwrap_or(width);
        // The decay says where to look next.
        let decay = |cells| decay(request, (cells, width));
        let mut needed_decay = (USUAL_FACTOR / self.tolerance).ln();
        let (mut open, mut guesses) = (0..lengths.len(), 0..GUESSES);
        while !open.is_empty() {
            let guess = match guesses.next() {
                Some(_) => lengths.partition_point(|&cells| decay(cells) < needed_decay),
                None => open.start.midpoint(open.end),
            };
            let at = guess.clamp(open.start, open.end - 1);
            let promise = self.promise(request, (lengths[at], width));
            needed_decay = decay(lengths[at]) + (promise / self.tolerance).ln();
            if promise <= self.tolerance {
                open.end = at;
            } else {
                open.start = at + 1;
            }
        }
        Some((*lengths.get(open.end)?, width))
    }

    /// Tries slightly longer grids and narrower windows, one axis at a time. Returns the cost too.
    fn refine(
        &mut self,
        mut sizes: Vec<Size>,
        lengths: &[Vec<usize>],
        cost: impl Fn(&[Size]) -> f64,
    ) -> (f64, Vec<Size>) {
        let mut least = cost(&sizes);
        for (axis, request) in self.requests.iter().enumerate() {
            let shortest = sizes[axis].0;
            let near = |&&cells: &&usize| {
                cells > shortest && cells as f64 <= LENGTH_SLACK * shortest as f64
            };
            let timed = |&cells: &usize| {
                let mut trial = sizes.clone();
                trial[axis].0 = cells;
                (cost(&trial), trial)
            };
            let mut trials: Vec<_> = (lengths[axis].iter().filter(near))
                .filter(|_| request.settled().is_none())
                .map(timed)
                .filter(|trial| trial.0 < least)
                .collect();
            trials.sort_by(|a, b| a.0.total_cmp(&b.0));
            if let Some(best) = trials
                .into_iter()
                .find(|trial| self.meets(request, trial.1[axis]))
            {
                (least, sizes) = best;
            }
            // A very short axis needs fewer taps than the others.
            while request.width.is_none()
                && let (cells, width @ 2..) = sizes[axis]
                && self.meets(request, (cells, width - 1))
            {
                sizes[axis].1 -= 1;
                least = cost(&sizes);
            }
        }
        (least, sizes)
    }

    fn window(&mut self, request: &Request, (cells, width): Size) -> &Window {
        let extent = Extent {
            modes: request.modes,
            cells,
            width,
            interpolator: self.interpolator,
            precision: self.precision,
            many_samples: self.samples >= MANY_SAMPLES,
        };
        self.windows
            .entry(extent)
            .or_insert_with(|| Window::design(extent))
    }

    /// What a plan could promise if every axis were like this one. A mixture does no worse.
    fn promise(&mut self, request: &Request, size: Size) -> f64 {
        let inexact = self
            .requests
            .iter()
            .filter(|axis| axis.transformed && axis.modes > 1);
        let axes = std::iter::repeat_n(self.window(request, size).accuracy, inexact.count());
        let accuracy = Accuracy::of_axes(axes);
        (self.judge).map_or_else(
            || accuracy.tolerance(self.precision),
            |judge| judge(accuracy),
        )
    }

    fn meets(&mut self, request: &Request, size: Size) -> bool {
        self.promise(request, size) <= self.tolerance
    }

    fn unreachable(&mut self, lengths: &[Vec<usize>]) -> Error {
        // Axes that leave both grid and width open share one width.
        let at_width = |width| {
            let mut worst = 0.0f64;
            for (request, lengths) in self.requests.iter().zip(lengths) {
                if let (None, Some(&cells)) = (request.settled(), lengths.last()) {
                    let widths = match (request.width, request.cells) {
                        (Some(given), _) => given..=given,
                        (_, Some(_)) => 1..=width,
                        _ => width..=width,
                    };
                    let promises = widths.map(|width| self.promise(request, (cells, width)));
                    worst = worst.max(promises.fold(f64::INFINITY, f64::min));
                }
            }
            worst
        };
        let reachable = (1..=MAX_WIDTH).map(at_width).fold(f64::INFINITY, f64::min);
        // Rounded up to the two digits that are printed, so that asking for it works.
        let digit = 10f64.powf(reachable.log10().floor() - 1.0);
        let at_floor = self.tolerance < always_reachable(self.precision);
        let remedy = match self.requests.iter().find(|axis| axis.settled().is_none()) {
            Some(axis) if axis.width.is_some() && !at_floor => ", or use wider windows",
            Some(axis) if axis.cells.is_some() && !at_floor => {
                ", or use a larger grid: twice the image's length always does"
            }
            _ if self.precision == Precision::Single => ", or compute in f64",
            _ => "",
        };
        Error::UnreachableTolerance {
            requested: self.tolerance,
            reachable: ((reachable / digit).floor() + 1.0) * digit,
            remedy: format!("ask for that{remedy}"),
        }
    }
}

/// A window's error falls about as `exp(-decay)`.
fn decay(request: &Request, (cells, width): Size) -> f64 {
    PI * width as f64 * (1.0 - request.modes as f64 / cells as f64).sqrt()
}

/// What twice the image's length reaches at any size.
pub(super) fn always_reachable(precision: Precision) -> f64 {
    match precision {
        Precision::Single => 1e-6,
        Precision::Double => 1e-12,
    }
}

/// Without their windows' corrections, which no cost depends on.
fn axes_of(requests: &[Request], sizes: &[Size]) -> Vec<Axis> {
    let axis = |(request, &(cells, width)): (&Request, &Size)| Axis {
        modes: request.modes,
        cells,
        width,
        correction: request.transformed.then_some(Correction::Uniform(1.0)),
    };
    requests.iter().zip(sizes).map(axis).collect()
}

pub(super) fn check_cells(axes: &[Axis]) -> Result<()> {
    let lengths = axes.iter().map(Axis::padded);
    bounded_product("the number of cells in one coil's grid", lengths, MAX_COUNT).map(drop)
}
