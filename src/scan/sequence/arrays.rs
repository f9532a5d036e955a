//! An array of a sequence's samples, as the records that a scanner would have written.

use std::io;
use std::ops::Range;

use ndarray::{Array2, s};
use num_complex::Complex32;

use super::SequenceFile;
use crate::io::{RawData, RawHeader, Record, RecordStore, Variable};
use crate::message::refusal;
use crate::scan::layout::{long_axes, slowest_first};
use crate::{Hint, Result};

struct Store {
    /// `[coils, samples]`, unless all are zero.
    samples: Option<Array2<Complex32>>,
    /// Each record's first sample.
    starts: Vec<usize>,
}

impl RecordStore for Store {
    fn samples(
        &self,
        index: usize,
        record: &Record,
        coils: Range<usize>,
        values: &mut Vec<Complex32>,
    ) -> io::Result<()> {
        let start = self.starts[index];
        values.clear();
        match &self.samples {
            Some(all) => values.extend(all.slice(s![coils, start..start + record.length])),
            None => values.resize(coils.len() * record.length, Complex32::ZERO),
        }
        Ok(())
    }
}

fn records(name: &str, file: &SequenceFile, samples: Option<Array2<Complex32>>) -> RawData {
    let coils = samples.as_ref().map_or(1, Array2::nrows);
    let (mut records, mut starts) = (Vec::new(), Vec::new());
    let mut start = 0;
    for readout in &file.sequence.readouts {
        let length = readout.len();
        records.push(Record {
            coils,
            length,
            kept: 0..length,
            ..Record::default()
        });
        starts.push(start);
        start += length;
    }
    let store = Store { samples, starts };
    RawData::new(name.as_ref(), RawHeader::default(), records, store)
}

/// Of one coil that measured only zeros.
pub(in crate::scan) fn records_without_samples(file: &SequenceFile) -> RawData {
    records(&file.name, file, None)
}

/// The array's axes with the `coils` first and then in the order of time, if they can hold the sequence's samples.
fn order(variable: &Variable, coils: Option<usize>, file: &SequenceFile) -> Option<Vec<usize>> {
    let shape = variable.shape();
    let mut axes = slowest_first(long_axes(shape), variable.format().is_column_major());
    axes.retain(|&axis| Some(axis) != coils);
    if axes.iter().map(|&axis| shape[axis]).product::<usize>() != file.sequence.sample_count() {
        return None;
    }
    let is_readout = |axis: usize| Some(shape[axis]) == file.sequence.readout_length();
    match axes[..] {
        [_] => {}
        [.., fastest] if is_readout(fastest) => {}
        [slowest, _] if is_readout(slowest) => axes.reverse(),
        _ => return None,
    }
    let short = (0..shape.len()).filter(|&axis| shape[axis] == 1);
    Some(short.chain(coils).chain(axes).collect())
}

pub(in crate::scan) fn records_of_array(
    variable: &Variable,
    coil_axis: Option<usize>,
    file: &SequenceFile,
) -> Result<RawData> {
    let shape = variable.shape();
    let mut choices: Vec<_> = long_axes(shape).into_iter().map(Some).collect();
    choices.retain(|&axis| coil_axis.is_none() || axis == coil_axis);
    choices.push(None);
    let orders: Vec<_> = choices
        .into_iter()
        .filter_map(|coils| order(variable, coils, file))
        .collect();
    let [order] = &orders[..] else {
        let theirs = file.describe();
        return Err(if orders.is_empty() {
            refusal!("{variable}: its shape is {shape:?}, but {theirs} for each coil")
        } else {
            refusal!(
                "{variable}: several axes of {shape:?} could hold the coils; pass ",
                Hint::CoilAxis
            )
        });
    };
    if !variable.is_complex() {
        return Err(refusal!("{variable}: it is not complex, as samples are"));
    }
    let (values, count) = (variable.read_permuted(order)?, file.sequence.sample_count());
    let rows = (values.len() / count, count);
    let samples = values
        .into_shape_with_order(rows)
        .expect("it is in row-major order");
    Ok(records(&variable.to_string(), file, Some(samples)))
}
