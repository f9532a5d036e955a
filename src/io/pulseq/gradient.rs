//! A gradient along one axis, as straight lines between points in time.

use std::sync::Arc;

/// Values at rising times. It is zero before and after them.
#[derive(Debug)]
pub(super) struct Waveform {
    times: Vec<f64>,
    values: Vec<f64>,
    /// Up to each time.
    areas: Vec<f64>,
}

impl Waveform {
    /// There are as many `values` as `times`, and at least one.
    pub fn new(times: Vec<f64>, values: Vec<f64>) -> Self {
        let mut areas = vec![0.0];
        for at in 1..times.len() {
            areas.push(
                areas[at - 1] + (times[at] - times[at - 1]) * values[at].midpoint(values[at - 1]),
            );
        }
        Self {
            times,
            values,
            areas,
        }
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    fn end(&self) -> f64 {
        self.times[self.times.len() - 1]
    }

    /// Its value at a `time`, and its area up to then.
    fn at(&self, time: f64) -> (f64, f64) {
        let next = self.times.partition_point(|&own| own <= time);
        if next == 0 || next == self.times.len() {
            return (0.0, self.areas[next.saturating_sub(1)]);
        }
        let (since, from) = (time - self.times[next - 1], self.values[next - 1]);
        let value =
            from + (self.values[next] - from) * since / (self.times[next] - self.times[next - 1]);
        (value, self.areas[next - 1] + since * from.midpoint(value))
    }
}

/// The two half steps between a waveform on the raster and the ends of its event.
#[derive(Clone, Copy, Debug)]
pub(super) struct Margins {
    pub seconds: f64,
    /// In Hz/m. Before version 1.5 the first is not given, and is where the block before ended.
    pub first: Option<f64>,
    pub last: f64,
}

/// Times count from the start of its block.
#[derive(Clone, Debug)]
pub(super) struct Gradient {
    /// Many events share one.
    pub waveform: Arc<Waveform>,
    /// In Hz/m.
    pub amplitude: f64,
    pub delay: f64,
    pub margins: Option<Margins>,
}

impl Gradient {
    pub fn end(&self) -> f64 {
        self.delay + self.waveform.end() + self.margins.map_or(0.0, |margins| margins.seconds)
    }

    fn edges(&self) -> [f64; 2] {
        let values = self.waveform.values();
        [values[0], values[values.len() - 1]].map(|value| self.amplitude * value)
    }

    pub fn last_value(&self) -> f64 {
        self.margins.map_or(self.edges()[1], |margins| margins.last)
    }

    /// As it is played after a block that ended at this value.
    pub fn following(&self, previous: f64) -> Self {
        let mut played = self.clone();
        if let Some(margins) = &mut played.margins {
            margins
                .first
                .get_or_insert(if self.delay > 0.0 { 0.0 } else { previous });
        }
        played
    }

    /// In Hz/m.
    pub fn value(&self, time: f64) -> f64 {
        self.amplitude * self.waveform.at(time - self.delay).0
    }

    /// Up to a `time`, in cycles per metre.
    pub fn area(&self, time: f64) -> f64 {
        let time = time - self.delay;
        let mut area = self.amplitude * self.waveform.at(time).1;
        if let Some(Margins {
            seconds,
            first,
            last,
        }) = self.margins
        {
            let under_line = |since: f64, from: f64, to: f64| {
                let since = since.clamp(0.0, seconds);
                since * (from + (to - from) * since / seconds / 2.0)
            };
            let [start, end] = self.edges();
            area += under_line(time, first.unwrap_or(0.0), start)
                + under_line(time - self.waveform.end(), end, last);
        }
        area
    }
}
