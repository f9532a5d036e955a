//! The unit of a raw scan's trajectory, from how far it reaches towards the header's Nyquist limit.

use std::fmt;

use crate::message::{refusal, rounded};
use crate::mri::TrajectoryUnit;
use crate::mri::units::{OVERSHOOT, Span};
use crate::scan::matrix::MatrixAxis;
use crate::{Hint, Note, Result, Topic};

/// The least fraction of the header's Nyquist limit that a trajectory reaches in its right unit.
pub(super) const MIN_REACH: f64 = 0.7;

/// A given unit is refused where it would put the trajectory this many times too far in or out.
const MAX_MISFIT: f64 = 5.0;

/// How far a trajectory would reach in one unit.
#[derive(Clone, Copy)]
struct Reach {
    unit: TrajectoryUnit,
    /// Of the header's Nyquist limit.
    fraction: f64,
}

impl Reach {
    /// `None` if the unit needs a field of view that is not known.
    fn new(unit: TrajectoryUnit, spans: &[Span], axes: &[MatrixAxis]) -> Option<Self> {
        let mut fraction = 0f64;
        for (index, axis) in axes.iter().enumerate() {
            let cycles = unit.cycles(axis.encoded, axis.encoded_metres)?;
            if let Some(span) = spans.get(index).filter(|_| axis.encoded > 1) {
                fraction = fraction.max(2.0 * span.reach() * cycles / axis.encoded as f64);
            }
        }
        Some(Self { unit, fraction })
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = rounded(100.0 * self.fraction);
        write!(
            formatter,
            "{percent}% of the header's Nyquist limit in {}",
            self.unit
        )
    }
}

/// The reach in each possible unit, the nearest to the limit first.
pub(in crate::scan) struct Reaches(Vec<Reach>);

impl Reaches {
    pub fn new(spans: &[Span], axes: &[MatrixAxis]) -> Self {
        let units = TrajectoryUnit::ALL.into_iter();
        let mut reaches: Vec<_> = units
            .filter_map(|unit| Reach::new(unit, spans, axes))
            .collect();
        reaches.sort_by(|a, b| a.fraction.ln().abs().total_cmp(&b.fraction.ln().abs()));
        Self(reaches)
    }

    pub fn likeliest(&self) -> TrajectoryUnit {
        self.0[0].unit
    }

    /// The unit that fits the header, if exactly one does.
    pub fn only_fitting(&self) -> Option<TrajectoryUnit> {
        let fits = |reach: &&Reach| (MIN_REACH..=OVERSHOOT).contains(&reach.fraction);
        match self.0.iter().filter(fits).collect::<Vec<_>>()[..] {
            [only] => Some(only.unit),
            _ => None,
        }
    }

    /// The `given` unit unless it cannot be right, or else the only one that fits.
    pub fn settle(
        &self,
        name: &str,
        given: Option<TrajectoryUnit>,
        notes: &mut Vec<Note>,
    ) -> Result<TrajectoryUnit> {
        let likely = Hint::Units.with_word(self.likeliest());
        let Some(unit) = given.or(self.only_fitting()) else {
            let best = self.0[0];
            let second = self.0[1];
            return Err(refusal!(
                "{name}: the trajectory needs ",
                Hint::Units,
                ", since it reaches {best} and {second}; likely ",
                likely
            ));
        };
        let Some(reach) = self.0.iter().find(|reach| reach.unit == unit) else {
            return Err(refusal!(
                "{name}: {unit} needs ",
                Hint::FieldOfView,
                ", since its header gives none"
            ));
        };
        if unit != self.likeliest() && !(1.0 / MAX_MISFIT..MAX_MISFIT).contains(&reach.fraction) {
            return Err(refusal!(
                "{name}: the trajectory reaches {reach}; likely ",
                likely
            ));
        }
        notes.push(Note::new(
            Topic::Units,
            format!("the trajectory reaches {reach}"),
        ));
        Ok(unit)
    }
}
