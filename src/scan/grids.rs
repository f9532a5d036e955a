//! A Cartesian scan's lines and calibration lines on whole grids of k-space, as other programs take them.

use std::collections::HashMap;

use ndarray::{ArrayD, ArrayView1, s};
use num_complex::Complex32;

use super::layout::Layout;
use super::measured::{RESOLUTION, is_grid, is_plain_grid};
use super::reader::CalibrationScope;
use super::{AxisKind, Scan, ScanArray, StackAxis};
use crate::Result;
use crate::cpu::zeroed_vec;
use crate::message::refusal;
use crate::mri::KSpace;
use crate::mri::units::Span;

impl Scan {
    /// Whether it is Cartesian, but its [samples](Self::samples) are not laid out as their grid: lines are
    /// left out, repeated or out of order, or there are partitions. They then need their trajectory.
    ///
    /// # Errors
    /// Those of [`Scan::kspace`].
    pub fn has_packed_lines(&self) -> Result<bool> {
        if !is_grid(&self.sampling.trajectory) {
            return Ok(false);
        }
        let is_plain = |own: KSpace<f32>| {
            own.sampling.len() == self.sampling.len()
                && is_plain_grid(own.trajectory(), self.extent.readout())
        };
        for image in 0..self.image_count() {
            if !self.reader.stored(image, &(0..0))?.is_some_and(is_plain) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `[stack..., coils, x, y, z]`: each image's Cartesian k-space, with its centre at index ⌊N/2⌋ and zeros
    /// where nothing was measured. A repeated line is the mean of its repeats.
    ///
    /// # Errors
    /// [`Error::Refused`](crate::Error::Refused) unless the samples lie on the image's grid; those of
    /// [`Scan::kspace`].
    pub fn grids(&self) -> Result<ScanArray<Complex32>> {
        let images: Vec<_> = (0..self.image_count()).collect();
        self.read_ahead(&images, &(0..self.coils))?;
        let read = |image, coils| self.image(image, &(0..coils));
        let grids = self.on_grids("samples", self.stack.clone(), read)?;
        Ok(grids.with_notes(self.notes.clone()))
    }

    /// How many images there are for each slice, and the most calibration scans that a slice has.
    fn calibration_counts(&self) -> Result<(usize, usize)> {
        let within_slice = self
            .stack
            .iter()
            .filter(|axis| axis.kind != AxisKind::Slice);
        let per_slice = within_slice.map(|axis| axis.length).product();
        let mut most = 0;
        for image in (0..self.image_count()).step_by(per_slice) {
            let scans = self.calibration_scans(image, &(0..0), CalibrationScope::Whole)?;
            most = most.max(scans.len());
        }
        Ok((per_slice, most))
    }

    /// Whether it has calibration lines that are in no image, and so not among its samples.
    ///
    /// # Errors
    /// Those of [`Scan::kspace`].
    pub fn has_calibration_lines(&self) -> Result<bool> {
        Ok(self.calibration_counts()?.1 > 0)
    }

    /// `[slices, scans, coils, x, y, z]`: those lines as [grids](Self::grids). An axis of one slice or one
    /// calibration scan is left out.
    ///
    /// # Errors
    /// As for [`Scan::grids`], and if there are no such lines.
    pub fn calibration_grids(&self) -> Result<ScanArray<Complex32>> {
        let (per_slice, scans) = self.calibration_counts()?;
        if scans == 0 {
            return Err(self.blame(refusal!("it has no separate calibration lines")));
        }
        // Scans that are as many as the images of a slice go along the same axis, so that their maps fit.
        let is_paired = |axis: &&StackAxis| axis.kind != AxisKind::Slice && axis.length == scans;
        let paired = self.stack.iter().find(is_paired);
        let mut axes = vec![
            StackAxis::new(AxisKind::Slice, self.image_count() / per_slice),
            StackAxis::new(paired.map_or(AxisKind::Repetition, |axis| axis.kind), scans),
        ];
        axes.retain(|axis| axis.length > 1);
        let read = |grid: usize, coils| {
            let scope = CalibrationScope::One(grid % scans);
            Ok(self
                .calibration_scans(grid / scans * per_slice, &(0..coils), scope)?
                .pop())
        };
        self.on_grids("calibration lines", axes, read)
    }

    /// `read` takes the index of a grid along the `axes` and a number of coils, and gives its samples.
    fn on_grids(
        &self,
        what: &str,
        mut axes: Vec<StackAxis>,
        read: impl Fn(usize, usize) -> Result<Option<KSpace<f32>>>,
    ) -> Result<ScanArray<Complex32>> {
        let count = axes.iter().map(|axis| axis.length).product();
        let mut lengths = self.sampling.shape.clone();
        for grid in 0..count {
            let Some(kspace) = read(grid, 0)? else {
                continue;
            };
            let points = kspace.trajectory().points();
            if points.iter().any(|k| (k - k.round()).abs() > RESOLUTION) {
                return Err(self.blame(refusal!(
                    "its {what} do not lie on the image's Cartesian grid, and make no array without their \
                     trajectory"
                )));
            }
            for (length, span) in lengths.iter_mut().zip(Span::of_columns(points)) {
                let needed = (-2.0 * span.least.round()).max(2.0 * span.most.round() + 1.0);
                *length = (*length).max(needed as usize);
            }
        }

        axes.push(StackAxis::new(AxisKind::Coil, self.coils));
        let shape = [StackAxis::lengths(&axes), lengths.clone()].concat();
        let size = shape.iter().copied().fold(1, usize::saturating_mul);
        let mut values = zeroed_vec::<Complex32>(size)?;
        let cell_of = |point: ArrayView1<'_, f64>| {
            let mut cell = 0;
            for (k, &length) in point.iter().zip(&lengths) {
                cell = cell * length + (k.round() + (length / 2) as f64) as usize;
            }
            cell
        };
        for (grid, coils) in values.chunks_mut(size / count).enumerate() {
            let Some(kspace) = read(grid, self.coils)? else {
                continue;
            };
            let points = kspace.trajectory().points();
            let cells: Vec<_> = points.outer_iter().map(cell_of).collect();
            let mut repeats = HashMap::<usize, f32>::new();
            for &cell in &cells {
                *repeats.entry(cell).or_default() += 1.0;
            }
            let repeats: Vec<_> = cells.iter().map(|cell| repeats[cell]).collect();
            for (coil, row) in coils.chunks_mut(size / count / self.coils).enumerate() {
                let samples = kspace.samples().slice_move(s![coil, ..]);
                for ((&cell, repeats), value) in cells.iter().zip(&repeats).zip(samples) {
                    row[cell] += value / repeats;
                }
            }
        }
        let values = ArrayD::from_shape_vec(shape, values).expect("there is a value for each cell");
        Ok(ScanArray::new(values, axes, Layout::Image))
    }
}
