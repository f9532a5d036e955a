//! How well a reading of a scan puts the samples' energy about the centre of k-space.
//!
//! The measure only compares readings. No value of it is wrong in itself, since noise, tagging and a gap
//! at the centre all lower it.

use crate::message::{message, refusal};
use crate::mri::kspace::Sampling;
use crate::mri::units::{OVERSHOOT, Span, TrajectoryUnit};
use crate::{Hint, Real, Result};

/// More samples would not change a decision.
const MAX_PICKS: usize = 1 << 14;
/// Distances below this share of the largest count alike, since real scans peak a cell or two off.
const PEAK_RADIUS: f64 = 0.02;
/// A lower correlation shows no centre, however many samples there are.
const MIN_CORRELATION: f64 = 0.15;
/// In standard errors of the correlation that noise would give.
const MIN_SIGNIFICANCE: f64 = 4.0;
/// A reading is clearly better than another if its correlation is this many times as high.
const CLEAR_RATIO: f64 = 1.3;
/// Other centres are tried at this many even steps along a coordinate.
const CENTRES_TRIED: usize = 8;

/// The correlation of √magnitude with −log(distance from the centre). The root keeps spikes from counting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Centring {
    /// NaN if all magnitudes or all distances are equal.
    pub correlation: f64,
    count: usize,
}

impl Centring {
    /// From each sample's distance and magnitude. Zeros were not measured, and do not count.
    pub fn of(samples: impl Iterator<Item = (f64, f64)>) -> Self {
        let samples: Vec<_> = samples.filter(|&(_, magnitude)| magnitude > 0.0).collect();
        let count = samples.len();
        let farthest = samples.iter().map(|sample| sample.0).fold(0.0, f64::max);
        let (mut nearness, mut roots) = (Vec::new(), Vec::new());
        for (distance, magnitude) in samples {
            nearness.push(-(distance / farthest + PEAK_RADIUS).ln());
            roots.push(magnitude.sqrt());
        }
        for values in [&mut nearness, &mut roots] {
            // Without the first value, equal ones leave exact zeros, and no rounding to correlate.
            let first = values.first().copied().unwrap_or(0.0);
            let mean = values.iter().map(|value| value - first).sum::<f64>() / count as f64;
            for value in values {
                *value = *value - first - mean;
            }
        }
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let norms = dot(&nearness, &nearness).sqrt() * dot(&roots, &roots).sqrt();
        Self {
            correlation: (dot(&nearness, &roots) / norms).clamp(-1.0, 1.0),
            count,
        }
    }

    /// Whether the energy gathers at the centre more than by chance, by Fisher's test.
    pub fn is_evident(self) -> bool {
        let significance = self.correlation.atanh() * (self.count as f64 - 3.0).sqrt();
        self.correlation > MIN_CORRELATION && significance > MIN_SIGNIFICANCE
    }

    pub fn is_clearly_better_than(self, other: Self) -> bool {
        self.is_evident() && self.correlation > CLEAR_RATIO * other.correlation
    }
}

/// Those of `count` samples that a reading is judged by. They are the same in every call.
pub(crate) fn picks(count: usize) -> Vec<usize> {
    if count <= MAX_PICKS {
        return (0..count).collect();
    }
    let mut random = fastrand::Rng::with_seed(0);
    (0..MAX_PICKS).map(|_| random.usize(..count)).collect()
}

/// The distance of `offset` from the nearest multiple of `period`.
pub(crate) fn cyclic_distance(offset: f64, period: f64) -> f64 {
    (offset - period * (offset / period).round()).abs()
}

/// How far a coordinate that counts from the edge may pass zero: a little of its `reach`, and at most a cell.
fn edge_slack(reach: f64) -> f64 {
    (0.02 * reach).min(1.0)
}

/// A coordinate that is hardly ever negative. It is one side of k-space or a whole period of it, unless it
/// counts from the edge, as an array's index does.
pub(crate) struct OneSided {
    axis: usize,
    /// As it was given.
    span: Span,
    is_periodic: bool,
}

impl OneSided {
    /// Among coordinates that have these `spans`, in this `unit`.
    pub fn find(spans: &[Span], unit: TrajectoryUnit) -> Vec<Self> {
        let describe = |(axis, &span)| Self {
            axis,
            span,
            is_periodic: unit.is_per_pixel(),
        };
        let mut all: Vec<_> = spans.iter().enumerate().map(describe).collect();
        all.retain(|own| {
            own.span.least >= -edge_slack(own.span.most) && own.span.most > own.span.least
        });
        all
    }

    /// Refuses it if the samples' `magnitudes` clearly have another centre. A given shape that has room
    /// for it on one side says that it is one side.
    pub fn check<T: Real>(
        &self,
        sampling: &Sampling<T>,
        magnitudes: &[f64],
        has_given_shape: bool,
    ) -> Result<()> {
        let Self { axis, span, .. } = *self;
        let trajectory = &sampling.trajectory;
        let (points, length) = (trajectory.points(), sampling.shape[axis]);
        let period = length as f64 / trajectory.cycles_per_unit(axis, length);
        let reach = Span::of(points.column(axis)).reach();
        let is_one_side = points.column(axis).iter().all(|&k| k >= -edge_slack(reach));
        if has_given_shape && is_one_side && reach <= OVERSHOOT * period / 2.0 {
            return Ok(());
        }
        let picks = picks(sampling.len());
        let about = |centre: f64, period: Option<f64>| {
            Centring::of(picks.iter().map(|&sample| {
                let offset = points[[sample, axis]] - centre;
                let distance = period.map_or(offset.abs(), |own| cyclic_distance(offset, own));
                (distance, magnitudes[sample])
            }))
        };
        let period = self.is_periodic.then_some(period);
        let whole = period.unwrap_or(reach);
        let step = whole / CENTRES_TRIED as f64;
        let shifted = (1..CENTRES_TRIED).map(|at| about(at as f64 * step, period));
        let mut others = shifted.chain([about(0.0, Some(whole))]);
        let as_given = about(0.0, period);
        if !others.any(|other| other.is_clearly_better_than(as_given)) {
            return Ok(());
        }
        let mut text = message!(
            "coordinate {axis} of the trajectory runs from {span}, and the samples' energy does not lie \
             about its zero; shift or wrap it so that the centre of k-space is at zero"
        );
        if !has_given_shape {
            text = message!(text, ", or pass ", Hint::Shape, " if it is there already");
        }
        Err(refusal!(text))
    }
}
