//! Chooses the lattice, the FFT's grid and both windows that meet a tolerance in the least time.

use std::sync::Arc;

use rayon::prelude::*;

use super::extents::Extents;
use super::promise::Promise;
use crate::error::bounded_product;
use crate::fft::Axis;
use crate::fft::Runs;
use crate::nufft::design::Design;
use crate::nufft::engine::{Allowance, MAX_COUNT, MAX_WIDTH, MIN_PLAIN_TERMS, Problem};
use crate::nufft::plan::cost;
use crate::nufft::planner::{MANY_SAMPLES, MIN_OVERSAMPLING, Planner, Request};
use crate::nufft::window::{Extent, Interpolator, Window};
use crate::scalar::Precision;
use crate::{Device, Error, Result};

/// The lattice can have any oversampling. Its window is designed as for an image of this length,
/// which makes the steps about 1%.
const NOMINAL_MODES: usize = 64;
const NOMINAL_CELLS: std::ops::RangeInclusive<usize> =
    (MIN_OVERSAMPLING * NOMINAL_MODES as f64) as usize..=4 * NOMINAL_MODES;

/// The share of the tolerance that rounding the points' places may take.
const SLIP_SHARE: f64 = 0.25;

pub(super) struct Search<'a> {
    pub device: &'a Device,
    pub extents: &'a Extents,
    pub precision: Precision,
    pub tolerance: f64,
    pub batch: usize,
    /// Of the positions and of the frequencies.
    pub counts: [usize; 2],
    pub reproducible: bool,
    pub allowance: Allowance,
}

pub(super) struct Choice {
    /// The outer stage's, along every axis.
    pub window: Window,
    pub outer: Design,
    pub inner: Design,
}

impl Search<'_> {
    pub fn choose(&self) -> Result<Choice> {
        let choices: Vec<_> = self
            .outer_windows()
            .into_par_iter()
            .map(|window| self.complete(window, self.is_exact()))
            .collect();
        let seconds = |choice: &Choice| {
            cost(self.device, &choice.outer.problem) + cost(self.device, &choice.inner.problem)
        };
        let (mut timed, mut too_large) = (Vec::new(), None);
        for choice in choices {
            match choice {
                Ok(choice) => timed.push((seconds(&choice), choice)),
                // The last has the smallest lattice.
                Err(error @ Error::TooLarge { .. }) => too_large = Some(error),
                Err(_) => {}
            }
        }
        match (
            timed.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)),
            too_large,
        ) {
            (Some((_, choice)), _) => Ok(choice),
            (None, Some(error)) => Err(error),
            // This does not depend on the tolerance, so what it reports as reachable is so.
            (None, None) => self.complete(self.most_accurate_window(), true),
        }
    }

    /// Whether places in `f64` are too coarse, so that weights are computed on the host and stored.
    pub fn is_exact(&self) -> bool {
        self.extents.slip() > SLIP_SHARE * self.tolerance
    }

    fn promise(&self, is_exact: bool) -> Promise {
        Promise {
            precision: self.precision,
            axes: self.extents.spans.len(),
            many_points: self.counts.iter().all(|&count| count >= MANY_SAMPLES),
            slip: if is_exact { 0.0 } else { self.extents.slip() },
        }
    }

    fn window(&self, cells: usize, width: usize) -> Window {
        Arc::unwrap_or_clone(Window::design(Extent {
            modes: NOMINAL_MODES,
            cells,
            width,
            interpolator: Interpolator::Polynomial,
            precision: self.precision,
            many_samples: true,
        }))
    }

    /// The tolerance that `window` gives if the inner stage is as accurate, and nothing leaks.
    fn doubled(&self, window: &Window, is_exact: bool) -> f64 {
        let promise = self.promise(is_exact);
        promise.tolerance(window, usize::MAX, promise.along_all_axes(window))
    }

    /// For each width that is worth having, the least oversampling that leaves the inner stage its half.
    fn outer_windows(&self) -> Vec<Window> {
        let lengths: Vec<_> = NOMINAL_CELLS.collect();
        let is_exact = self.is_exact();
        let mut windows: Vec<Window> = Vec::new();
        for width in 2..=MAX_WIDTH {
            let fails = |&cells: &usize| {
                self.doubled(&self.window(cells, width), is_exact) > self.tolerance
            };
            // Past the best width, wider windows lose more to rounding than they gain.
            let to_beat = windows.last().map_or(usize::MAX, |last| last.extent.cells);
            let shorter = &lengths[..lengths.partition_point(|&cells| cells < to_beat)];
            match shorter.last() {
                Some(longest) if !fails(longest) => {
                    windows.push(self.window(shorter[shorter.partition_point(fails)], width));
                }
                _ if windows.is_empty() => {}
                _ => break,
            }
        }
        windows
    }

    fn most_accurate_window(&self) -> Window {
        let windows = (2..=MAX_WIDTH).map(|width| self.window(*NOMINAL_CELLS.end(), width));
        windows
            .min_by(|a, b| self.doubled(a, true).total_cmp(&self.doubled(b, true)))
            .expect("there are several widths")
    }

    /// The fastest inner stage that goes with this outer window.
    fn complete(&self, window: Window, is_exact: bool) -> Result<Choice> {
        let (edge, width) = (window.extent.edge_frequency(), window.extent.width);
        let lengths: Vec<_> = self
            .extents
            .spans
            .iter()
            .map(|span| span.length(edge, width))
            .collect();
        let what = "the number of cells that the extents of positions and frequencies call for";
        let least_cells = |&length: &usize| (MIN_OVERSAMPLING * length as f64) as usize;
        bounded_product(what, lengths.iter().map(least_cells), MAX_COUNT)?;

        let problem = |side: usize, axes| Problem {
            precision: self.precision,
            axes,
            batch: self.batch,
            samples: self.counts[side],
            stored_weights: is_exact,
            reproducible: self.reproducible,
            plain_terms: MIN_PLAIN_TERMS,
            is_only_adjoint: false,
            runs: Runs::Many,
            allowance: self.allowance,
        };
        let request = |&modes: &usize| Request {
            modes,
            cells: None,
            width: None,
            transformed: true,
        };
        let requests: Vec<_> = lengths.iter().map(request).collect();
        let promise = self.promise(is_exact);
        let shortest = lengths.iter().copied().fold(usize::MAX, usize::min);
        let judge = |inner| promise.tolerance(&window, shortest, inner);
        let planner = Planner::new(
            &requests,
            self.precision,
            Interpolator::Polynomial,
            self.tolerance,
            MANY_SAMPLES,
        );
        let inner = planner
            .judged_by(&judge)
            .choose(self.device, |axes| problem(1, axes))?;

        let untransformed = |&length: &usize| Axis {
            modes: length,
            cells: length,
            width,
            correction: None,
        };
        Ok(Choice {
            outer: Design {
                problem: problem(0, lengths.iter().map(untransformed).collect()),
                windows: vec![Some(window.clone()); lengths.len()],
            },
            inner,
            window,
        })
    }
}
