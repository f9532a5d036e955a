//! Coil maps and field maps from files, and which of them go with which image.

use std::ops::Range;

use ndarray::{ArcArrayD, ArrayD, ArrayViewD, Axis, concatenate};
use num_complex::{Complex32, Complex64};

use crate::io::{Format, Variable};
use crate::message::refusal;
use crate::mri::field_of_view::continued;
use crate::mri::sets::MAX_SETS;
use crate::scalar::widened;
use crate::scan::axis::{Broadcast, bart};
use crate::scan::finite::{describe, first_not_finite};
use crate::scan::layout::{CoilRows, image_match};
use crate::scan::{Scan, Source, StackAxis};
use crate::{Hint, Result};

/// Coil maps `[sets, coils, shape...]` for all images, or for some of them each.
pub(in crate::scan) struct GivenMaps {
    rows: CoilRows,
    shape: Vec<usize>,
    sets: usize,
    entry_of_image: Broadcast,
}

/// Whether the first two entries of `rows` are orthogonal at each pixel, as ESPIRiT's sets are. The maps of
/// neighbouring slices are nearly parallel.
fn are_orthogonal(rows: &CoilRows, coils: usize) -> Result<bool> {
    const MAX_COSINE: f64 = 0.1;
    rows.read_ahead(&[0, 1], &(0..coils))?;
    let [first, second] = [rows.get(0, &(0..coils))?, rows.get(1, &(0..coils))?];
    let (mut overlaps, mut sizes) = (0.0, 0.0);
    for (first, second) in first.columns().into_iter().zip(second.columns()) {
        let pairs = || {
            first
                .iter()
                .zip(second)
                .map(|(&a, &b)| (widened(a), widened(b)))
        };
        overlaps += pairs().map(|(a, b)| a.conj() * b).sum::<Complex64>().norm();
        sizes += pairs().map(|(a, b)| a.norm() * b.norm()).sum::<f64>();
    }
    Ok(overlaps <= MAX_COSINE * sizes && first.iter().any(|&value| value != Complex32::ZERO))
}

impl GivenMaps {
    pub(super) fn new(source: &Source, scan: &Scan) -> Result<Self> {
        let variable = &source.variable(Hint::Maps.name())?;
        let (shape, coils) = (&scan.sampling.shape, scan.coils);
        let is_cfl = variable.format() == Format::Cfl;
        let mut found = image_match(variable, shape)?;
        // The coils must be the fastest axis and the sets the next, also in a cfl that has slices before them.
        if is_cfl && variable.shape().get(bart::COILS) == Some(&coils) {
            found
                .others
                .sort_by_key(|&axis| (axis == bart::COILS, axis == bart::MAP_SETS));
        }
        let mut axes = found.others.clone();
        let counts_coils = |axis: usize| variable.shape()[axis] == coils;
        let has_coils = coils == 1 || axes.pop().is_some_and(counts_coils);
        let paired = |axes: &[usize]| {
            let own = StackAxis::of_images(variable, axes, bart::COILS);
            Broadcast::of_file(variable.format(), &own, &scan.stack)
        };
        let rows = CoilRows::new(variable, found, coils);
        let as_stack = paired(&axes).map(|entries| (1, entries));
        let mut as_sets = axes.split_last().and_then(|(&last, others)| {
            let sets = variable.shape()[last];
            let may_be_sets = sets <= MAX_SETS.min(coils) && (!is_cfl || last == bart::MAP_SETS);
            Some((sets, paired(others).filter(|_| may_be_sets && has_coils)?))
        });
        // Only a cfl names its axes. Elsewhere the values must tell sets from the maps of a stack's images.
        if as_sets.is_some() && !is_cfl && !scan.stack.is_empty() && !are_orthogonal(&rows, coils)?
        {
            as_sets = None;
        }
        let reading = if is_cfl {
            as_stack.or(as_sets)
        } else {
            as_sets.or(as_stack)
        };
        let Some((sets, entry_of_image)) = reading.filter(|_| has_coils) else {
            let own = variable.shape();
            return Err(refusal!(
                "{variable}: its shape is {own:?}, but there must be one map of {shape:?} for each of \
                 {coils} coils, in up to {MAX_SETS} sets"
            ));
        };
        let mut fault = None;
        variable.for_each_run(|run| {
            if fault.is_none() {
                fault = first_not_finite(run);
            }
        })?;
        if let Some((index, value)) = fault {
            let value = describe(value);
            return Err(refusal!(
                "{variable}: it holds {value} at {index:?}, but the maps must be finite"
            ));
        }
        Ok(Self {
            rows,
            shape: shape.clone(),
            sets,
            entry_of_image,
        })
    }

    /// The length of their axis of sets, if there are several.
    pub fn sets(&self) -> Option<usize> {
        (self.sets > 1).then_some(self.sets)
    }

    /// Images with the same number here have the same maps.
    pub fn entry_of(&self, image: usize) -> usize {
        self.entry_of_image.index_of(image)
    }

    fn rows_of(&self, image: usize) -> Range<usize> {
        let first = self.entry_of(image) * self.sets;
        first..first + self.sets
    }

    /// As [for the samples](Scan::read_ahead).
    pub fn read_ahead(&self, images: &[usize], coils: &Range<usize>) -> Result<()> {
        let rows: Vec<_> = images
            .iter()
            .flat_map(|&image| self.rows_of(image))
            .collect();
        self.rows.read_ahead(&rows, coils)
    }

    /// `[coils, shape...]`, or `[coils, sets, shape...]`.
    pub fn of_image(&self, image: usize, coils: &Range<usize>) -> Result<ArcArrayD<Complex32>> {
        let sets = self.rows_of(image).map(|row| self.rows.get(row, coils));
        let mut sets = sets.collect::<Result<Vec<_>>>()?;
        if sets.len() > 1 {
            let views: Vec<_> = sets.iter().map(|set| set.view()).collect();
            let joined = concatenate(Axis(1), &views).expect("they have the same coils");
            sets = vec![joined.as_standard_layout().to_shared()];
        }
        let shape = [&[coils.len()], self.sets().as_slice(), &self.shape].concat();
        Ok(sets
            .remove(0)
            .into_shape_with_order(shape)
            .expect("each row is one map"))
    }
}

/// A real number for each pixel of each image.
pub(super) struct PixelMap {
    /// `[entries, shape...]`.
    values: ArrayD<f32>,
    entry_of_image: Broadcast,
}

impl PixelMap {
    /// A map of the cropped image is continued with its edges.
    pub fn new(variable: &Variable, scan: &Scan) -> Result<Self> {
        let solved = &scan.sampling.shape;
        let (found, own) = match image_match(variable, solved) {
            Ok(found) => (found, solved),
            Err(_) => (image_match(variable, &scan.cropped)?, &scan.cropped),
        };
        let entries = StackAxis::of_images(variable, &found.others, bart::COILS);
        let Some(entry_of_image) = Broadcast::of_file(variable.format(), &entries, &scan.stack)
        else {
            let shape = variable.shape();
            let mut text =
                format!("{variable}: its shape is {shape:?}, but there must be one map of {own:?}");
            if !scan.stack.is_empty() {
                text += &format!(
                    ", or one for each of the {:?} images",
                    StackAxis::lengths(&scan.stack)
                );
            }
            return Err(refusal!(text));
        };
        let rows = found.read::<f32>(variable)?;
        if let Some(value) = rows.iter().find(|value| !value.is_finite()) {
            return Err(refusal!(
                "{variable}: it holds {value}, but must be finite everywhere"
            ));
        }
        let entries = [rows.nrows()];
        let given = rows.into_shape_with_order([&entries, &own[..]].concat());
        let given = given.expect("each row is one map");
        Ok(Self {
            values: continued(&given, solved),
            entry_of_image,
        })
    }

    pub fn largest_magnitude(&self) -> f32 {
        self.values.fold(0.0, |most, value| most.max(value.abs()))
    }

    pub fn of_image(&self, image: usize) -> ArrayViewD<'_, f32> {
        self.values
            .index_axis(Axis(0), self.entry_of_image.index_of(image))
    }
}
