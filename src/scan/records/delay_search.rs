//! Finds the delay of a raw scan's gradients, once for the file: from navigators, from the ghost, or from spokes.

use ndarray::Array1;
use num_complex::Complex64;

use super::echo_planar::{Navigators, is_named_echo_planar};
use super::ghosts::{Line, Mismatch, navigator_product};
use super::reader::RecordReader;
use crate::array::DeviceView;
use crate::message::{refusal, rounded};
use crate::mri::GradientDelays;
use crate::scan::Hints;
use crate::scan::reader::ImageReader;
use crate::{Device, Error, Hint, Note, Result, Topic};

/// So many runs of navigators, spread over the file, give its delay.
const MAX_RUNS: usize = 32;
/// Ramps make the shift depend a little on the delay that it is measured at.
const PASSES: usize = 2;

impl RecordReader {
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
        // The longest step of a forward line, with its sign, converts cycles per field of view to samples.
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
        let runs: Vec<_> = runs
            .iter()
            .step_by(runs.len().div_ceil(MAX_RUNS).max(1))
            .cloned()
            .collect();
        for pass in 0..PASSES {
            let (mut pooled, mut lines) = (None, Vec::new());
            for run in &runs {
                lines = self.lines(run)?;
                // Each run has a phase of its own.
                let product = navigator_product(&lines);
                let sum = pooled.get_or_insert_with(|| Array1::zeros(product.len()));
                let overlap = sum.dot(&product.mapv(|value| value.conj()));
                sum.scaled_add(Complex64::cis(overlap.arg()), &product);
            }
            match pooled.and_then(|sum| Mismatch::of_navigators(&sum, !self.timing.is_given)) {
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
            let Some(mismatch) = Mismatch::of_image(&lines, !self.timing.is_given) else {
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
        // Adding zero turns −0 into 0.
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
        if hints.gradient_delay == Some(0.0) {
            return Ok(());
        }
        if is_echo_planar {
            self.timing.navigators = Navigators::new(raw, typical.coils, typical.columns);
        }
        if let Some(seconds) = hints.gradient_delay {
            let Some(dwell) = typical.dwell_time else {
                return Err(refusal!(
                    "{name}: ",
                    Hint::GradientDelay,
                    " needs a dwell time, which its records lack"
                ));
            };
            self.timing.delays = Some(GradientDelays::new([-seconds / dwell; 2], 0.0)?);
            self.timing.is_given = true;
            if is_echo_planar && self.estimate(true)?.is_none() {
                notes.push(Note::new(
                    Topic::Delays,
                    "the samples do not show the phase of the reversed lines, so it stands",
                ));
            }
            return Ok(());
        }
        if !is_echo_planar && !has_nominal_spokes {
            return Ok(());
        }
        let source = self.estimate(is_echo_planar)?;
        let text = match source.zip(self.timing.delays.as_ref()) {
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
        notes.push(Note::new(Topic::Delays, text));
        Ok(())
    }
}
