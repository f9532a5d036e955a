//! The gradient of an echo-planar readout that is also sampled on its ramps.

use std::f64::consts::FRAC_PI_2;

/// All times are in microseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ramps {
    pub rise: f64,
    pub flat: f64,
    pub fall: f64,
    /// From the gradient's start to the receiver's.
    pub delay: f64,
    pub dwell: f64,
    /// Of a readout.
    pub samples: usize,
    /// Whether the ramps are quarters of a sine, and not straight.
    pub is_sinusoidal: bool,
}

impl Ramps {
    /// Itself, unless it has no ramps or its times cannot be right.
    pub fn checked(self) -> Option<Self> {
        let times = [self.rise, self.flat, self.fall, self.delay, self.dwell];
        let is_valid = times.iter().all(|time| (0.0..1e6).contains(time));
        (is_valid && self.rise.min(self.fall) > 0.0 && self.sampled_area() > 1e-3).then_some(self)
    }

    /// The area under a ramp of this `length` and a height of 1, up to a `time` after its foot.
    fn under_ramp(&self, time: f64, length: f64) -> f64 {
        let share = (time / length).clamp(0.0, 1.0);
        if self.is_sinusoidal {
            length * (1.0 - (FRAC_PI_2 * share).cos()) / FRAC_PI_2
        } else {
            length * share * share / 2.0
        }
    }

    /// The gradient's area up to a `time`, counted from the half of its whole area.
    fn area(&self, time: f64) -> f64 {
        let end = self.rise + self.flat + self.fall;
        let [up, down] = [self.rise, self.fall].map(|length| self.under_ramp(length, length));
        let so_far =
            self.under_ramp(time, self.rise) + (time - self.rise).clamp(0.0, self.flat) + down
                - self.under_ramp(end - time, self.fall);
        so_far - (up + self.flat + down) / 2.0
    }

    /// The area that the receiver sees.
    fn sampled_area(&self) -> f64 {
        self.area(self.delay + self.samples as f64 * self.dwell) - self.area(self.delay)
    }

    /// Where a `sample` of a forward readout lies, if the readout spans 1.
    pub fn position(&self, sample: usize) -> f64 {
        self.area(self.delay + (sample as f64 + 0.5) * self.dwell) / self.sampled_area()
    }

    /// Where it would lie if the gradient were flat throughout.
    pub fn flat_position(&self, sample: usize) -> f64 {
        let middle = self.rise + self.flat / 2.0;
        let since_middle = self.delay + (sample as f64 + 0.5) * self.dwell - middle;
        (self.area(middle) + since_middle) / self.sampled_area()
    }
}
