//! Fits the delays to all crossings at once, and judges whether the data determine them.
//!
//! RING (Rosenzweig, Holme and Uecker, 2019) finds the crossing of each pair of spokes alone, and then
//! fits the delays to those. Here Gauss-Newton minimises the mean over all pairs of the squared
//! [residuals](Agreement::residuals) at the crossings that the delays predict. That works with a single
//! coil, where one pair cannot find its crossing, and weighs each pair by how well it fixes the delays.

use faer::{Mat, Side};

use super::echoes::Echo;
use super::pairs::{Agreement, Pair};
use super::{Delays, search};
use crate::vector::{difference, moved, norm};
use crate::{Error, Result};

/// The largest standard error that is reported as a result, in samples.
const MAX_UNCERTAINTY: f64 = 0.1;

/// Delays this many samples from the best must fit clearly worse.
const RIVAL_DISTANCE: f64 = 0.5;

/// The largest mean squared residual that is accepted. Above it, the spokes do not show the same object.
const MAX_COST: f64 = 0.1;

/// Interpolation is no more exact than this, so a lower cost is luck or symmetry.
const MIN_COST: f64 = 1e-9;

/// The number of pairs that the grid search and the first fits use.
const COARSE_PAIRS: usize = 32;

#[derive(Clone, Copy)]
struct Problem<'a> {
    pairs: &'a [Pair<'a>],
    agreement: Agreement,
}

struct Fit {
    delays: Delays,
    cost: f64,
    /// The direction in which the cost rises most slowly.
    flattest: Delays,
}

fn distance(a: Delays, b: Delays) -> f64 {
    norm(difference(a, b))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Problem<'_> {
    /// The residuals of all pairs, scaled so that their squares sum to the mean over the pairs.
    fn residuals(self, delays: Delays) -> Vec<f64> {
        let (mut all, scale) = (Vec::new(), (self.pairs.len() as f64).sqrt().recip());
        for pair in self.pairs {
            let crossing = pair.crossing(delays);
            let [a, b] = [0, 1].map(|spoke| pair.0[spoke].at(crossing[spoke]));
            let residuals = self.agreement.residuals(&a, &b);
            all.extend(residuals.flat_map(|residual| [scale * residual.re, scale * residual.im]));
        }
        all
    }

    fn cost(self, delays: Delays) -> f64 {
        let residuals = self.residuals(delays);
        dot(&residuals, &residuals)
    }

    /// The fit at `delays`, and the Gauss-Newton step `-(JᵀJ)⁻¹ Jᵀr` from there. `J` comes from
    /// forward differences, and the step is at most half a sample along each eigenvector of `JᵀJ`.
    fn linearised(self, delays: Delays) -> Option<(Fit, Delays)> {
        const DELTA: f64 = 1e-4;
        let residuals = self.residuals(delays);
        let jacobian = [0, 1, 2].map(|axis| {
            let mut shifted = delays;
            shifted[axis] += DELTA;
            let changes = self.residuals(shifted).into_iter().zip(&residuals);
            changes
                .map(|(after, before)| (after - before) / DELTA)
                .collect::<Vec<_>>()
        });
        let gradient = jacobian.each_ref().map(|column| dot(column, &residuals));
        let normal = Mat::from_fn(3, 3, |row, column| dot(&jacobian[row], &jacobian[column]));
        let eigen = normal.self_adjoint_eigen(Side::Lower).ok()?;
        let axes = [0, 1, 2].map(|axis| {
            let direction = [0, 1, 2].map(|row| eigen.U()[(row, axis)]);
            (direction, eigen.S()[axis].max(f64::EPSILON))
        });
        let mut step = [0.0; 3];
        for (axis, curvature) in axes {
            let length = -dot(&axis, &gradient) / curvature;
            step = moved(step, length.clamp(-0.5, 0.5), axis);
        }
        let fit = Fit {
            delays,
            cost: dot(&residuals, &residuals),
            flattest: axes[0].0,
        };
        Some((fit, step))
    }

    /// The local minimum below `start`, by Gauss-Newton steps that are halved until the cost falls.
    fn descend(self, start: Delays) -> Option<Fit> {
        const MAX_STEPS: usize = 30;
        const MIN_STEP: f64 = 1e-4;
        let (mut fit, mut step) = self.linearised(start)?;
        for _ in 0..MAX_STEPS {
            let lower = (0..6)
                .map(|halvings| moved(fit.delays, 0.5f64.powi(halvings), step))
                .take_while(|&delays| distance(delays, fit.delays) > MIN_STEP)
                .find(|&delays| self.cost(delays) < fit.cost);
            let Some(delays) = lower else { break };
            (fit, step) = self.linearised(delays)?;
        }
        Some(fit)
    }

    /// The best delays and their standard error, which is infinite if others fit about as well.
    fn solve(self, spokes: usize, coils: usize) -> Option<(Fit, f64)> {
        // Pairs share spokes, and with them their noise.
        let independent = self.pairs.len().min(spokes - 1);
        let equations = independent * self.agreement.equations(coils);
        let degrees_of_freedom = equations.checked_sub(3)? as f64;
        let coarse = Self {
            pairs: &self.pairs[..self.pairs.len().min(COARSE_PAIRS)],
            ..self
        };
        let starts = search::starts(coarse.pairs, self.agreement).into_iter();
        let mut minima: Vec<_> = starts
            .filter_map(|start| coarse.descend(start))
            .map(|fit| (fit.delays, self.cost(fit.delays)))
            .collect();
        minima.sort_by(|a, b| a.1.total_cmp(&b.1));
        let best = self.descend(minima.first()?.0)?;

        let cost = best.cost.max(MIN_COST);
        let cost_at_distance = |distance: f64| {
            let [a, b] = [-distance, distance].map(|by| moved(best.delays, by, best.flattest));
            self.cost(a).min(self.cost(b))
        };
        minima.retain(|&(delays, _)| distance(delays, best.delays) > RIVAL_DISTANCE);
        let rival = minima
            .iter()
            .fold(cost_at_distance(RIVAL_DISTANCE), |least, own| {
                least.min(own.1)
            });
        // By chance, the logarithms of two costs differ by 2 / √(degrees of freedom).
        // A rival must be five times that much worse.
        if rival <= cost * (10.0 / degrees_of_freedom.sqrt()).exp() {
            return Some((best, f64::INFINITY));
        }
        // Bisect for the distance at which the cost has risen by 9 variances: three standard errors.
        // The cost's curvature would not do, as noise adds to it, and for a real-valued object in one
        // coil it vanishes.
        let threshold = cost * (1.0 + 9.0 / degrees_of_freedom);
        let (mut within, mut beyond) = (1e-4, RIVAL_DISTANCE);
        for _ in 0..7 {
            let middle = f64::sqrt(within * beyond);
            if cost_at_distance(middle) < threshold {
                within = middle
            } else {
                beyond = middle
            }
        }
        Some((best, beyond / 3.0))
    }
}

/// The delays by whichever kind of agreement determines them best, or the reason why none does.
pub(super) fn fit(echoes: &[Echo]) -> Result<Delays> {
    let pairs = &Pair::all(echoes)?;
    let solve = |agreement| Problem { pairs, agreement }.solve(echoes.len(), echoes[0].coils());
    let fits = [Agreement::Values, Agreement::Ratios].into_iter();
    let best = fits
        .filter_map(solve)
        .filter(|(fit, _)| fit.cost <= MAX_COST)
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let fault = match best {
        Some((fit, ..=MAX_UNCERTAINTY)) => return Ok(fit.delays),
        Some((_, f64::INFINITY)) => "data that very different delays fit about equally".into(),
        Some((_, error)) => format!("data that leave the delays uncertain by {error:.2} samples"),
        None => "data whose spokes disagree wherever they might cross".into(),
    };
    let expected = format_args!(
        "enough to determine the delays within {MAX_UNCERTAINTY} samples; \
         more coils, more spokes or less noise would help"
    );
    Err(Error::invalid("samples", fault, expected))
}
