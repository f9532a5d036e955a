//! The boxes around the two clouds, and the lattice that they call for.

use std::f64::consts::TAU;

use crate::nufft::turns::{ONE_RADIAN, Turns};

/// A box may grow by this share to be centred on zero, which spares a phase factor.
const CENTRING_SLACK: f64 = 0.01;

/// An axis whose phases stay below this needs no cells.
const NEGLIGIBLE_RADIANS: f64 = f64::EPSILON;

/// A cloud's least and greatest coordinate along each axis.
pub(super) type Bounds = Vec<[f64; 2]>;

/// A cloud along one axis.
#[derive(Clone, Copy, Default)]
struct Interval {
    centre: f64,
    radius: f64,
}

impl Interval {
    fn of([low, high]: [f64; 2]) -> Self {
        let middle = low.midpoint(high);
        let is_centred = middle.abs() <= CENTRING_SLACK * (high - middle);
        let centre = if is_centred { 0.0 } else { middle };
        Self {
            centre,
            radius: (high - centre).max(centre - low),
        }
    }

    fn reach(&self) -> f64 {
        self.centre.abs() + self.radius
    }
}

/// One axis of the lattice.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub column: usize,
    positions: Interval,
    frequencies: Interval,
}

pub(super) struct Extents {
    /// Of the positions and of the frequencies.
    pub centres: [Vec<f64>; 2],
    /// The axes along which both clouds extend or, if there is none, one with no extent.
    pub spans: Vec<Span>,
    /// Of a position and a frequency along one axis, in radians.
    pub largest_phase: f64,
}

impl Extents {
    pub fn of([positions, frequencies]: &[Bounds; 2]) -> Self {
        let span = |column| Span {
            column,
            positions: Interval::of(positions[column]),
            frequencies: Interval::of(frequencies[column]),
        };
        let mut spans: Vec<_> = (0..positions.len()).map(span).collect();
        let centres = [
            spans.iter().map(|span| span.positions.centre).collect(),
            spans.iter().map(|span| span.frequencies.centre).collect(),
        ];
        let phase = |span: &Span| span.positions.reach() * span.frequencies.reach();
        let largest_phase = spans.iter().map(phase).fold(0.0, f64::max);
        spans.retain(|span| span.radians() > NEGLIGIBLE_RADIANS);
        if spans.is_empty() {
            spans.push(Span::default());
        }
        Self {
            centres,
            spans,
            largest_phase,
        }
    }

    /// How far a phase can move when the places of both its points are rounded to `f64`.
    pub fn slip(&self) -> f64 {
        2.5 * f64::EPSILON * self.spans.iter().map(Span::radians).sum::<f64>()
    }
}

impl Span {
    /// The largest phase, once both clouds are centred.
    fn radians(&self) -> f64 {
        self.positions.radius * self.frequencies.radius
    }

    /// The lattice's length, if frequencies reach `edge` cycles per cell. It is odd, with the
    /// positions' centre in the middle, and no tap of a window this wide falls off it.
    pub fn length(&self, edge: f64, width: usize) -> usize {
        let reach = self.radians() / (TAU * edge) + width as f64 / 2.0;
        // The excess covers rounding.
        ((reach + 0.01) as usize)
            .saturating_mul(2)
            .saturating_add(1)
    }

    /// What turns positions into cells from the middle, and frequencies into cycles per cell.
    pub fn rulers(&self, edge: f64) -> [Ruler; 2] {
        let per_unit = if self.radians() > 0.0 {
            let spacing = TAU * edge / self.frequencies.radius;
            [Turns::quotient(1.0, spacing), ONE_RADIAN.scaled(spacing)]
        } else {
            [ONE_RADIAN.scaled(0.0); 2]
        };
        let origins = [self.positions.centre, self.frequencies.centre];
        [0, 1].map(|side| Ruler {
            column: self.column,
            origin: origins[side],
            per_unit: per_unit[side],
        })
    }
}

/// Measures one coordinate of a cloud, with no rounding to speak of.
#[derive(Clone, Copy)]
pub(super) struct Ruler {
    pub column: usize,
    pub origin: f64,
    pub per_unit: Turns,
}

impl Ruler {
    #[inline]
    pub fn measure(&self, point: &[f64]) -> Turns {
        self.per_unit.scaled_from(self.origin, point[self.column])
    }
}
