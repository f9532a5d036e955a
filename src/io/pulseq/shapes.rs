//! The shapes of pulses and gradients, and their times.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;

use super::sections::{Row, Sections};

/// In all shapes, and in the waveforms that are made of them. A short file could claim any number.
const MAX_SHAPE_SAMPLES: usize = 1 << 25;
/// The time shape of a gradient that has two samples for each step of the raster.
const OVERSAMPLED: i32 = -1;

pub(super) struct Shapes {
    pub values: HashMap<i32, Vec<f64>>,
    samples_left: Cell<usize>,
}

impl Shapes {
    pub fn new(sections: &Sections<'_>) -> io::Result<Self> {
        let mut shapes = Self {
            values: HashMap::new(),
            samples_left: Cell::new(MAX_SHAPE_SAMPLES),
        };
        let starts_shape = |row: &Row<'_>| row.word(0).is_ok_and(|word| word == "shape_id");
        for rows in sections
            .rows("[SHAPES]")
            .chunk_by(|_, next| !starts_shape(next))
        {
            let [id, count, stored @ ..] = rows else {
                return Err(rows[0].error("its shape is cut short"));
            };
            let count = usize::try_from(count.integer(1)?).unwrap_or(0);
            shapes.claim(count, id)?;
            let stored = stored
                .iter()
                .map(|row| row.number(0))
                .collect::<io::Result<Vec<_>>>()?;
            let is_plain = sections.minor_version >= 4 && stored.len() == count;
            let values = if is_plain {
                Some(stored)
            } else {
                decompressed(&stored, count)
            };
            let values = values.filter(|values| !values.is_empty());
            let lacking = || {
                id.error(format_args!(
                    "its shape does not have {count} samples; the file may be cut short"
                ))
            };
            shapes
                .values
                .insert(id.integer(1)?, values.ok_or_else(lacking)?);
        }
        Ok(shapes)
    }

    fn claim(&self, samples: usize, row: &Row<'_>) -> io::Result<()> {
        let left = self.samples_left.get().checked_sub(samples);
        let too_many = || {
            row.error(format_args!(
                "the shapes have more samples than the limit of {MAX_SHAPE_SAMPLES}"
            ))
        };
        self.samples_left.set(left.ok_or_else(too_many)?);
        Ok(())
    }

    /// The shape in a `column`, and the time of each of its samples. Those are the shape in the column `timing`, if
    /// there is one, and else in the middle of each step of the `raster`.
    pub fn timed(
        &self,
        row: &Row<'_>,
        column: usize,
        timing: Option<usize>,
        raster: f64,
    ) -> io::Result<(&[f64], Vec<f64>)> {
        let values = row.referred(column, &self.values, "shape")?;
        self.claim(values.len(), row)?;
        let steps = (0..values.len()).map(|at| at as f64);
        let time_id = timing.map_or(Ok(0), |column| row.integer(column))?;
        let times: Vec<f64> = match (timing, time_id) {
            (None, _) | (_, 0) => steps.map(|at| (at + 0.5) * raster).collect(),
            (_, OVERSAMPLED) => steps.map(|at| (at + 1.0) * raster / 2.0).collect(),
            (Some(column), _) => {
                let steps = row.referred(column, &self.values, "shape")?;
                steps.iter().map(|at| at * raster).collect()
            }
        };
        if times.len() != values.len() || !times.is_sorted() {
            return Err(row.error("its shape of times does not give a rising time for each sample"));
        }
        Ok((values, times))
    }
}

/// What is stored are differences. Two equal ones are followed by the number of times that they recur after that.
fn decompressed(mut stored: &[f64], count: usize) -> Option<Vec<f64>> {
    let (mut values, mut sum) = (Vec::new(), 0.0);
    while let [difference, rest @ ..] = stored {
        let repeats;
        (repeats, stored) = match rest {
            [next, more, rest @ ..] if next == difference => {
                ((*more as usize).saturating_add(2), rest)
            }
            _ => (1, rest),
        };
        if repeats > count - values.len() {
            return None;
        }
        for _ in 0..repeats {
            sum += difference;
            values.push(sum);
        }
    }
    (values.len() == count).then_some(values)
}
