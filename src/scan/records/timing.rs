//! Corrects the timing of a raw scan's gradients: the delay moves its trajectory, and the reversed lines of an
//! echo-planar scan are turned to the phase of the others.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayViewMut2, Axis, s};
use num_complex::Complex32;

use super::echo_planar::{Navigators, has_both_directions, is_named_echo_planar};
use super::ghosts::{Line, Mismatch, navigator_product};
use super::reader::RecordReader;
use crate::array::DeviceView;
use crate::io::geometry::dot;
use crate::message::{refusal, rounded};
use crate::mri::GradientDelays;
use crate::scan::Hints;
use crate::scan::reader::ImageReader;
use crate::{Device, Error, Hint, Note, Result, Topic};

/// So many runs of navigators, spread over the file, give its delay.
const MOST_RUNS: usize = 32;
/// Ramps make the shift depend a little on the delay that it is measured at.
const PASSES: usize = 2;

#[derive(Default)]
pub(super) struct Timing {
    /// In samples, as for spokes.
    delays: Option<GradientDelays>,
    navigators: Navigators,
    /// What reversed lines are turned by where there are no navigators.
    phase: f64,
    pub is_estimated: bool,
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
        records.iter().scan(0, |end, &index| {
            let start = std::mem::replace(end, *end + self.sorted.raw.records()[index].kept.len());
            Some((index, start..*end))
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
        let has_ramps = raw.header().is_siemens()
            && self.sorted.is_on_grid()
            && has_both_directions(raw, records);
        let Some((ramps, metres)) = header
            .ramps
            .zip(header.encoded.field_of_view[0])
            .filter(|_| has_ramps)
        else {
            return Ok(samples);
        };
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
        let mut phases = HashMap::from([(None, *phase)]);
        for (index, rows) in self.rows_of(records) {
            if !self.sorted.raw.records()[index].is_reversed {
                continue;
            }
            let run = navigators.of_record(index);
            if let Some(new) = run.filter(|_| !phases.contains_key(&run)) {
                phases.insert(
                    run,
                    navigator_product(&self.lines(&navigators.runs[new])?)
                        .sum()
                        .arg(),
                );
            }
            let turn = Complex32::cis(phases[&run] as f32);
            samples
                .slice_mut(s![.., rows])
                .mapv_inplace(|value| value * turn);
        }
        Ok(samples)
    }

    /// Those of the `records` that are nearest the central partition.
    fn lines(&self, records: &[usize]) -> Result<Vec<Line>> {
        let sampling = self.image_sampling(records)?;
        let points = sampling.trajectory.points();
        let middle = |rows: &Range<usize>, axis| {
            points
                .get([rows.start + rows.len() / 2, axis])
                .copied()
                .unwrap_or(0.0)
        };
        let mut all = Vec::from_iter(self.rows_of(records).filter(|(_, rows)| rows.len() > 1));
        let nearest = all
            .iter()
            .map(|(_, rows)| middle(rows, 2))
            .min_by(|a, b| a.abs().total_cmp(&b.abs()));
        all.retain(|(_, rows)| nearest.is_some_and(|kz| (middle(rows, 2) - kz).abs() < 0.25));
        let length = |rows: &Range<usize>, axis| {
            (points[[rows.end - 1, axis]] - points[[rows.start, axis]]).abs()
        };
        let axis = all.first().map_or(0, |(_, rows)| {
            usize::from(length(rows, 1) > length(rows, 0))
        });

        let kept = Vec::from_iter(all.iter().map(|&(index, _)| index));
        let samples = self.centred_samples(&kept, 0..self.sorted.typical.coils)?;
        let lines =
            all.into_iter()
                .zip(self.rows_of(&kept))
                .map(|((index, rows), (_, columns))| Line {
                    across: middle(&rows, 1 - axis),
                    along: points.slice(s![rows, axis]).to_vec(),
                    is_reversed: self.sorted.raw.records()[index].is_reversed,
                    samples: samples.slice_axis(Axis(1), columns.into()).to_owned(),
                });
        Ok(lines.collect())
    }

    /// Some of the stack's images, from its middle outwards, since outer slices may be empty.
    fn inner_images(&self) -> Vec<usize> {
        let count = self.sorted.stack.image_count();
        let mut images = vec![count / 2, count / 4, 3 * count / 4];
        images.dedup();
        images.retain(|&image| self.sorted.stack.image(image).is_some());
        images
    }

    /// Adds the delay that explains a `mismatch` between such `lines`.
    fn add_delay(&mut self, mismatch: Mismatch, lines: &[Line]) -> Result<()> {
        let forward = lines.iter().filter(|line| !line.is_reversed).take(1);
        let steps = forward.flat_map(|line| line.along.windows(2).map(|pair| pair[1] - pair[0]));
        let step = steps
            .max_by(|a, b| a.abs().total_cmp(&b.abs()))
            .filter(|step| step.is_normal());
        let so_far = self
            .timing
            .delays
            .as_ref()
            .map_or(0.0, |delays| delays.along()[0]);
        let samples = so_far - step.map_or(0.0, |step| mismatch.shift / (2.0 * step));
        self.timing.delays = Some(GradientDelays::new([samples; 2], 0.0)?);
        Ok(())
    }

    /// Whether the navigators show the delay.
    fn estimate_from_navigators(&mut self) -> Result<bool> {
        let runs = &self.timing.navigators.runs;
        let runs = Vec::from_iter(
            runs.iter()
                .step_by(runs.len().div_ceil(MOST_RUNS).max(1))
                .cloned(),
        );
        for pass in 0..PASSES {
            let (mut pooled, mut lines) = (None, Vec::new());
            for run in &runs {
                lines = self.lines(run)?;
                // Each run has a phase of its own.
                let product = navigator_product(&lines);
                let sum = pooled.get_or_insert_with(|| Array1::zeros(product.len()));
                let overlap = sum.dot(&product.mapv(|value| value.conj()));
                sum.scaled_add(num_complex::Complex64::cis(overlap.arg()), &product);
            }
            match pooled.as_ref().and_then(Mismatch::of_navigators) {
                Some(mismatch) => self.add_delay(mismatch, &lines)?,
                None => return Ok(pass > 0),
            }
        }
        Ok(true)
    }

    /// Whether an echo-planar `image` shows the delay.
    fn estimate_from_ghost(&mut self, image: usize) -> Result<bool> {
        for pass in 0..PASSES {
            let lines = self.lines(self.sorted.stack.image(image).expect("it was measured"))?;
            let Some(mismatch) = Mismatch::of_image(&lines) else {
                return Ok(pass > 0);
            };
            self.add_delay(mismatch, &lines)?;
            self.timing.phase = mismatch.phase;
        }
        Ok(true)
    }

    /// Whether the spokes of an `image` show the delays.
    fn estimate_from_spokes(&mut self, image: usize) -> Result<bool> {
        let kspace = self
            .stored(image, &(0..self.sorted.typical.coils))?
            .expect("it was measured");
        let samples = DeviceView::of_host(&Device::cpu(), kspace.samples())?;
        match GradientDelays::estimate(
            kspace.trajectory(),
            self.sorted.typical.kept.len(),
            &samples,
        ) {
            Ok(delays) => self.timing.delays = Some(delays),
            Err(Error::InvalidArgument { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(self.timing.delays.is_some())
    }

    /// What the delay was estimated from, if it was.
    fn estimate(&mut self, is_echo_planar: bool) -> Result<Option<&'static str>> {
        if self.estimate_from_navigators()? {
            return Ok(Some("the navigators"));
        }
        self.timing.navigators = Navigators::default();
        for image in self.inner_images() {
            if is_echo_planar && self.estimate_from_ghost(image)? {
                return Ok(Some("the ghosts"));
            }
            if !is_echo_planar && self.estimate_from_spokes(image)? {
                return Ok(Some("the spokes"));
            }
        }
        Ok(None)
    }

    fn describe_delays(&self, delays: &GradientDelays) -> String {
        let (per_sample, unit) = self
            .sorted
            .typical
            .dwell_time
            .map_or((1.0, "samples"), |seconds| (1e6 * seconds, "µs"));
        let [x, y] = delays
            .along()
            .map(|samples| rounded(-samples * per_sample + 0.0));
        if x == y {
            format!("{x} {unit}")
        } else {
            format!("{x} {unit} along x and {y} along y")
        }
    }

    /// Takes the delay from the hints. Or else it estimates that of an echo-planar scan, or of a Pulseq sequence's spokes.
    pub(super) fn settle_timing(&mut self, hints: &Hints, notes: &mut Vec<Note>) -> Result<()> {
        let (sorted, name) = (&self.sorted, self.sorted.name());
        let (raw, header, typical) = (&sorted.raw, &sorted.header, &sorted.typical);
        // A trajectory from another file is taken to have been measured.
        let is_echo_planar = sorted.is_echo_planar && hints.trajectory.is_none();
        let needs_correction =
            is_echo_planar && sorted.is_on_grid() && is_named_echo_planar(raw, header);
        let has_nominal_spokes = header.is_pulseq() && header.trajectory == "radial";
        if is_echo_planar {
            self.timing.navigators = Navigators::new(raw, typical.coils, typical.columns);
        }
        match (hints.gradient_delay, typical.dwell_time) {
            (None, _) => {}
            (Some(0.0), _) => return Ok(()),
            (Some(seconds), Some(dwell)) => {
                self.timing.delays = Some(GradientDelays::new([-seconds / dwell; 2], 0.0)?);
                return Ok(());
            }
            (Some(_), None) => {
                return Err(refusal!(
                    "{name}: ",
                    Hint::GradientDelay,
                    " needs a dwell time, which its records lack"
                ));
            }
        }
        if !is_echo_planar && !has_nominal_spokes {
            return Ok(());
        }
        let text = match self
            .estimate(is_echo_planar)?
            .zip(self.timing.delays.as_ref())
        {
            Some((source, delays)) => format!(
                "the gradients lag by {}, as {source} show",
                self.describe_delays(delays)
            ),
            None if needs_correction => {
                return Err(refusal!(
                    "{name}: it is an echo-planar scan, and neither navigators nor its images show how to correct its \
                     ghost; pass the ",
                    Hint::GradientDelay,
                    ", or its measured trajectory as ",
                    Hint::Trajectory
                ));
            }
            None => {
                "the samples do not show the gradients' delay, so the nominal trajectory stands"
                    .into()
            }
        };
        self.timing.is_estimated = self.timing.delays.is_some();
        notes.push(Note::new(Topic::Delays, text));
        Ok(())
    }
}
