//! Corrects the timing of a raw scan's gradients: the delay moves its trajectory, and the reversed lines of an
//! echo-planar scan are turned to the phase of the others.

use std::f64::consts::TAU;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayViewMut2, Axis, s};
use num_complex::Complex32;

use super::echo_planar::{Navigators, has_both_directions};
use super::ghosts::{Line, navigator_product};
use super::reader::RecordReader;
use crate::Result;
use crate::mri::GradientDelays;
use crate::vector::dot;

#[derive(Default)]
pub(super) struct Timing {
    /// In samples, as for spokes.
    pub delays: Option<GradientDelays>,
    pub navigators: Navigators,
    /// What reversed lines are turned by where there are no navigators.
    pub phase: f64,
    /// Whether the hints give the delay, which leaves only the phase to find.
    pub is_given: bool,
}

impl Timing {
    pub fn is_estimated(&self) -> bool {
        self.delays.is_some() && !self.is_given
    }
}

/// Moves the `points` of one readout along their own path, by the parabola through the nearest three.
fn delay_readout(mut points: ArrayViewMut2<'_, f64>, delays: &GradientDelays) {
    let Some(last) = points.nrows().checked_sub(2).filter(|&last| last > 0) else {
        return;
    };
    let (nominal, [x, y]) = (points.to_owned(), delays.along());
    let (mean, unequal) = (x.midpoint(y), (x - y) / 2.0);
    for (sample, mut point) in points.outer_iter_mut().enumerate() {
        let middle = ((sample as f64 + mean).round() as usize).clamp(1, last);
        let offset = sample as f64 + mean - middle as f64;
        let mut steps = [0.0; 3];
        for (axis, k) in point.iter_mut().enumerate() {
            let [before, here, after] =
                [middle - 1, middle, middle + 1].map(|at| nominal[[at, axis]]);
            steps[axis] = (after - before) / 2.0;
            *k =
                here + offset * steps[axis] + offset * offset / 2.0 * (before - 2.0 * here + after);
        }
        point[0] += unequal * steps[0] + delays.cross() * steps[1];
        point[1] += delays.cross() * steps[0] - unequal * steps[1];
    }
}

impl RecordReader {
    /// The rows that each of the `records` has among their samples.
    fn rows_of(&self, records: &[usize]) -> impl Iterator<Item = (usize, Range<usize>)> {
        let mut end = 0;
        records.iter().map(move |&index| {
            let start = end;
            end += self.sorted.raw.records()[index].kept.len();
            (index, start..end)
        })
    }

    /// Takes the nominal `points` of some `records` to where they were measured.
    pub(super) fn apply_delays(&self, records: &[usize], points: &mut Array2<f64>) {
        if let Some(delays) = &self.timing.delays {
            for (_, rows) in self.rows_of(records) {
                delay_readout(points.slice_mut(s![rows, ..]), delays);
            }
        }
    }

    /// The samples, as if the receiver had followed the ramps. For a slice away from the magnet's centre, Siemens's
    /// has the frequency of the gradient's flat top throughout.
    fn centred_samples(&self, records: &[usize], coils: Range<usize>) -> Result<Array2<Complex32>> {
        let (raw, header) = (&self.sorted.raw, &self.sorted.header);
        let mut samples = raw.samples(records, coils)?;
        let (Some(ramps), Some(metres)) = (header.ramps, header.encoded.field_of_view[0]) else {
            return Ok(samples);
        };
        if !(raw.header().is_siemens()
            && self.sorted.is_on_grid()
            && has_both_directions(raw, records))
        {
            return Ok(samples);
        }
        for (index, rows) in self.rows_of(records) {
            let record = &raw.records()[index];
            let sign = if record.is_reversed { -1.0 } else { 1.0 };
            let cycles =
                sign * header.encoded.matrix[0] as f64 * dot(record.position, record.directions[0])
                    / metres;
            let turn = |sample| {
                Complex32::cis(
                    (TAU * cycles * (ramps.flat_position(sample) - ramps.position(sample))) as f32,
                )
            };
            let mut own = samples.slice_mut(s![.., rows]);
            own *= &Array1::from_iter(record.kept.clone().map(turn));
        }
        Ok(samples)
    }

    /// `[coils, samples]`, with the reversed lines turned.
    pub(super) fn corrected_samples(
        &self,
        records: &[usize],
        coils: Range<usize>,
    ) -> Result<Array2<Complex32>> {
        let mut samples = self.centred_samples(records, coils)?;
        let Timing {
            navigators, phase, ..
        } = &self.timing;
        if samples.is_empty() || navigators.runs.is_empty() && *phase == 0.0 {
            return Ok(samples);
        }

        for (index, rows) in self.rows_of(records) {
            if !self.sorted.raw.records()[index].is_reversed {
                continue;
            }
            let phase = match navigators.of_record(index) {
                Some(run) => self.navigator_phase(run)?,
                None => *phase,
            };
            let turn = Complex32::cis(phase as f32);
            samples
                .slice_mut(s![.., rows])
                .mapv_inplace(|value| value * turn);
        }
        Ok(samples)
    }

    /// The phase of a `run` of navigators. It is kept, so it must not be asked for before the delay is settled.
    fn navigator_phase(&self, run: usize) -> Result<f64> {
        let Navigators { runs, phases, .. } = &self.timing.navigators;
        if let Some(&known) = phases[run].get() {
            return Ok(known);
        }
        let phase = navigator_product(&self.lines(&runs[run])?).sum().arg();
        Ok(*phases[run].get_or_init(|| phase))
    }

    /// Those of the `records` that are nearest the central partition.
    pub(super) fn lines(&self, records: &[usize]) -> Result<Vec<Line>> {
        let sampling = self.image_sampling(records)?;
        let points = sampling.trajectory.points();
        let middle = |rows: &Range<usize>, axis| {
            points
                .get([rows.start + rows.len() / 2, axis])
                .copied()
                .unwrap_or(0.0)
        };
        let mut all: Vec<_> = self
            .rows_of(records)
            .filter(|(_, rows)| rows.len() > 1)
            .collect();
        let nearest = all
            .iter()
            .map(|(_, rows)| middle(rows, 2))
            .min_by(|a, b| a.abs().total_cmp(&b.abs()));
        all.retain(|(_, rows)| nearest.is_some_and(|kz| (middle(rows, 2) - kz).abs() < 0.25));
        let length = |rows: &Range<usize>, axis| {
            (points[[rows.end - 1, axis]] - points[[rows.start, axis]]).abs()
        };
        // The axis along which the readouts run.
        let axis = match all.first() {
            Some((_, rows)) if length(rows, 1) > length(rows, 0) => 1,
            _ => 0,
        };

        let kept: Vec<_> = all.iter().map(|&(index, _)| index).collect();
        let samples = self.centred_samples(&kept, 0..self.sorted.typical.coils)?;
        let mut lines = Vec::new();
        for ((index, rows), (_, columns)) in all.into_iter().zip(self.rows_of(&kept)) {
            lines.push(Line {
                across: middle(&rows, 1 - axis),
                along: points.slice(s![rows, axis]).to_vec(),
                is_reversed: self.sorted.raw.records()[index].is_reversed,
                samples: samples.slice_axis(Axis(1), columns.into()).to_owned(),
            });
        }
        Ok(lines)
    }
}
