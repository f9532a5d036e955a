//! Reads the records of an image, and places them in its k-space.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use ndarray::{ArcArray1, Array2, Axis, s};

use super::calibration::CalibrationScan;
use super::cartesian::Grid;
use super::nyquist::Reaches;
use super::stored::{
    column_spans, extent, given_order, given_points, has_doubtful_column, has_third_column,
    own_points,
};
use super::timing::Timing;
use super::{Sorted, isotropy};
use crate::lock::locked;
use crate::message::refusal;
use crate::mri::kspace::Sampling;
use crate::mri::{KSpace, TrajectoryUnit};
use crate::scalar::widened;
use crate::scan::layout::Extent;
use crate::scan::matrix::Matrix;
use crate::scan::measured::{Mask, is_grid};
use crate::scan::points::{Points, third_column_doubt};
use crate::scan::reader::{CalibrationScope, ImageReader};
use crate::scan::sampling::{column_weights, read_weights};
use crate::scan::{Hints, ThirdColumn};
use crate::{Hint, Note, Result, Topic, Trajectory};

/// What was last read from a file for samples of some extent, which the next image is likely to have too.
struct LastRead<T>(Mutex<Option<(Extent, T)>>);

impl<T: Clone> LastRead<T> {
    fn get(&self, extent: &Extent, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut last = locked(&self.0);
        if let Some((own, value)) = &*last
            && own == extent
        {
            return Ok(value.clone());
        }
        let value = read()?;
        *last = Some((extent.clone(), value.clone()));
        Ok(value)
    }
}

pub(super) struct RecordReader {
    pub sorted: Sorted,
    pub matrix: Matrix,
    pub timing: Timing,
    hints: Hints,
    /// How many of the image's axes a stored trajectory gives. The counters give the others.
    stored_axes: usize,
    /// Of the stored trajectory.
    unit: TrajectoryUnit,
    /// The factors for its x and y that keep it round.
    isotropy: [f64; 2],
    /// The point of each sample in the hint's trajectory, unless they have the same order.
    given_order: Option<Vec<usize>>,
    given_points: LastRead<Points>,
    given_weights: LastRead<ArcArray1<f32>>,
    /// Of each image that has been asked for, if it is on a grid where some samples are zero.
    masks: Vec<OnceLock<Option<Mask>>>,
}

impl RecordReader {
    /// Settles what the header leaves open: the trajectory's unit, and its third column.
    pub fn new(sorted: Sorted, hints: &Hints, notes: &mut Vec<Note>) -> Result<Self> {
        let name = sorted.name();
        let spans = column_spans(&sorted, hints)?;
        let ndim = sorted.ndim;
        let mut matrix = Matrix::new(&sorted.header, ndim, hints)?;
        let kind = &sorted.header.trajectory;
        if spans.is_empty() && kind != "cartesian" && sorted.header.is_pulseq() {
            return Err(refusal!(
                "{name}: it was measured with a Pulseq sequence; pass its .seq file as ",
                Hint::Trajectory
            ));
        }
        if spans.len() == 1 || spans.is_empty() && kind != "cartesian" {
            return Err(refusal!(
                "{name}: its header calls the trajectory {kind:?}, but the records hold no 2D or 3D one; pass ",
                Hint::Trajectory
            ));
        }
        let stored_axes = match hints.third_column {
            Some(ThirdColumn::Weight) if !has_third_column(&spans) => {
                return Err(refusal!("{name}: there are no weights in a third column"));
            }
            None if has_doubtful_column(&spans, ndim == 3) && !sorted.header.is_pulseq() => {
                return Err(third_column_doubt(&name, spans[2]));
            }
            None | Some(ThirdColumn::Kz) if has_third_column(&spans) => ndim,
            _ => spans.len().min(2),
        };
        if spans.len() > 3 {
            let text = "the trajectory's columns after the third";
            notes.push(Note::new(Topic::Skipped, text));
        }
        let unit = if stored_axes == 0 || sorted.header.is_pulseq() && hints.trajectory.is_none() {
            TrajectoryUnit::CyclesPerFov
        } else {
            Reaches::new(&spans, &matrix.axes[..stored_axes]).settle(&name, hints.units, notes)?
        };
        let isotropy = isotropy::factors(&sorted, &spans, unit, notes)?;
        let given_order = given_order(&sorted, hints, stored_axes.min(spans.len()))?;
        if given_order.is_some() {
            let text = format!(
                "{name}: its trajectory is transposed, since only then does the samples' energy lie about \
                 the centre of k-space"
            );
            notes.push(Note::warning(Topic::Axes, text));
        }
        // A calibration scan in another encoding may be wide enough to unfold the image.
        let mut calibration = sorted.calibration.iter().flatten();
        if calibration.all(|scan| scan.has_imaging_encoding) {
            let first_cartesian = if kind == "cartesian" { 0 } else { stored_axes };
            matrix.limit_to_the_encoded_view(first_cartesian, hints)?;
        }
        Ok(Self {
            masks: vec![OnceLock::new(); sorted.stack.image_count()],
            sorted,
            matrix,
            timing: Timing::default(),
            hints: hints.clone(),
            stored_axes,
            unit,
            isotropy,
            given_order,
            given_points: LastRead(Mutex::default()),
            given_weights: LastRead(Mutex::default()),
        })
    }

    /// The sampling of `records` in an encoding of this `matrix`, whose stored `points`, if any, give
    /// the first axes.
    fn sampling(
        &self,
        records: &[usize],
        points: Option<&Points>,
        grid: &Grid,
        matrix: &Matrix,
    ) -> Result<Sampling<f32>> {
        let ndim = matrix.axes.len();
        let extent = extent(&self.sorted.raw, records);
        let mut cycles = if points.is_some() && self.stored_axes == ndim {
            Array2::zeros((extent.count(), ndim))
        } else {
            grid.positions(&self.sorted.raw, records)?
                .slice_move(s![.., ..ndim])
        };
        for (axis, mut column) in cycles.axis_iter_mut(Axis(1)).enumerate() {
            let own = &matrix.axes[axis];
            let image = &self.matrix.axes[axis];
            if let Some(points) = points.filter(|_| axis < self.stored_axes) {
                let metres = own.encoded_metres.or(image.encoded_metres);
                let factor = self.unit.cycles(own.encoded, metres).unwrap_or(1.0)
                    * self.isotropy.get(axis).unwrap_or(&1.0);
                column.zip_mut_with(&points.values.column(axis), |to, k| *to = k * factor);
            }
            // From cycles per encoded field of view of the records to those of the image that is solved for.
            let ratio = match image.encoded_metres.zip(own.encoded_metres) {
                Some((image, own)) => image / own,
                None => 1.0,
            };
            column *= ratio * image.widening;
        }
        self.apply_delays(records, &mut cycles);
        let trajectory = extent.trajectory(cycles.view());
        let trajectory = trajectory.map_err(|error| error.about(self.sorted.name()))?;
        let mut sampling = Sampling::new(&self.matrix.solved(), trajectory);
        if let Some(points) = points {
            sampling.weights = column_weights(points, &self.hints)?;
        }
        Ok(sampling)
    }

    /// With the weights of a third column, but not those of a file.
    pub fn image_sampling(&self, records: &[usize]) -> Result<Sampling<f32>> {
        let points = if self.stored_axes == 0 {
            None
        } else if self.hints.trajectory.is_some() {
            let extent = extent(&self.sorted.raw, records);
            let read = || {
                let mut points = given_points(&self.hints, &extent)?;
                if let Some(order) = &self.given_order {
                    points.values = points.values.select(Axis(0), order);
                }
                Ok(points)
            };
            Some(self.given_points.get(&extent, read)?)
        } else {
            Some(own_points(&self.sorted.raw, records)?)
        };
        self.sampling(records, points.as_ref(), &self.sorted.grid, &self.matrix)
    }

    /// `None` unless the records are on a grid, and some of their samples are zero in every coil.
    fn read_mask(&self, records: &[usize], trajectory: &Trajectory) -> Result<Option<Mask>> {
        if !is_grid(trajectory) {
            return Ok(None);
        }
        let mut mask = Mask::new(trajectory.len());
        let mut start = 0;
        for &record in records {
            let samples = self
                .sorted
                .raw
                .samples(&[record], 0..self.sorted.typical.coils)?;
            for coil in samples.rows() {
                for (sample, &value) in (start..).zip(coil) {
                    mask.add(sample, widened(value));
                }
            }
            start += samples.ncols();
        }
        Ok((!mask.is_full()).then_some(mask))
    }

    /// `None` if its place in k-space is not known.
    fn calibration_sampling(&self, scan: &CalibrationScan) -> Result<Option<Sampling<f32>>> {
        let is_on_grid = if scan.has_imaging_encoding {
            self.stored_axes == 0
        } else {
            scan.header.trajectory == "cartesian"
        };
        let points = if is_on_grid {
            None
        } else if self.hints.trajectory.is_none() && self.stored_axes > 0 {
            Some(own_points(&self.sorted.raw, &scan.records)?)
        } else {
            // Another file's trajectory fits only the imaging records.
            return Ok(None);
        };
        let matrix = if scan.has_imaging_encoding {
            &self.matrix
        } else {
            &Matrix::new(&scan.header, self.matrix.axes.len(), &Hints::default())?
        };
        let sampling = self.sampling(&scan.records, points.as_ref(), &scan.grid, matrix)?;
        Ok(Some(sampling))
    }
}

impl ImageReader for RecordReader {
    fn stored(&self, image: usize, coils: &Range<usize>) -> Result<Option<KSpace<f32>>> {
        let Some(records) = self.sorted.stack.image(image) else {
            return Ok(None);
        };
        let mut sampling = self.image_sampling(records)?;
        if let Some(source) = &self.hints.weights {
            let extent = extent(&self.sorted.raw, records);
            let read = || read_weights(source, &extent, 0, &mut Vec::new());
            sampling.weights = Some(self.given_weights.get(&extent, read)?);
        }
        let samples = self.corrected_samples(records, coils.clone())?.into();
        Ok(Some(KSpace { sampling, samples }))
    }

    fn measured(&self, image: usize) -> Result<Option<Vec<usize>>> {
        let cached = &self.masks[image];
        if let Some(None) = cached.get() {
            // All its samples are known to be measured.
            return Ok(None);
        }
        let Some(records) = self.sorted.stack.image(image) else {
            return Ok(None);
        };
        let trajectory = &self.image_sampling(records)?.trajectory;
        let mask = match cached.get() {
            Some(mask) => mask,
            None => {
                let mask = self.read_mask(records, trajectory)?;
                cached.get_or_init(|| mask)
            }
        };
        Ok(mask
            .as_ref()
            .and_then(|mask| mask.measured(self.sorted.typical.coils, trajectory)))
    }

    fn calibration_scans(
        &self,
        image: usize,
        coils: &Range<usize>,
        scope: CalibrationScope,
    ) -> Result<Vec<KSpace<f32>>> {
        let mut scans = Vec::new();
        for scan in self.sorted.calibration_scans(image, scope) {
            let Some(sampling) = self.calibration_sampling(scan)? else {
                continue;
            };
            let mask = self.read_mask(&scan.records, &sampling.trajectory)?;
            let measured = mask
                .and_then(|mask| mask.measured(self.sorted.typical.coils, &sampling.trajectory));
            let samples = self.corrected_samples(&scan.records, coils.clone())?.into();
            let stored = KSpace { sampling, samples };
            match measured {
                None => scans.push(stored),
                Some(indices) if indices.is_empty() => {}
                Some(indices) => scans.push(stored.select(&indices)?),
            }
        }
        Ok(scans)
    }
}
