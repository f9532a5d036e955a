//! The columns of numbers in a text file.

use std::io;

use ndarray::{Array2, Axis};
use num_complex::Complex64;

use super::header::{Header, key};
use super::lines::{Lines, no_table};
use super::mark::decimal_mark;
use super::number::{Mark, is_missing, is_number, is_words, parse};
use crate::io::entry::Stored;
use crate::io::{invalid, memory};

const MAX_COLUMNS: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    /// Its place in the file, from 1.
    pub place: usize,
    pub names: Vec<String>,
    pub real: Vec<f64>,
    /// It ends with the last that is not zero.
    imaginary: Vec<f64>,
    /// The first cell that is no number: its line, and what is wrong with it.
    fault: Option<(usize, String)>,
    has_words: bool,
    /// The first line on which it has anything but words.
    first_value: Option<usize>,
}

impl Column {
    pub fn is_called(&self, keys: &[&str]) -> bool {
        self.names.iter().any(|name| keys.contains(&&*key(name)))
    }

    /// 0 for `x` or `kx`, and so on.
    pub fn axis(&self) -> Option<usize> {
        [["x", "kx"], ["y", "ky"], ["z", "kz"]]
            .iter()
            .position(|keys| self.is_called(keys))
    }

    /// Whether it numbers the rows, from 0 or 1.
    pub fn counts_rows(&self) -> bool {
        let Some(&first @ (0.0 | 1.0)) = self.real.first() else {
            return false;
        };
        let mut rows = self.real.iter().enumerate();
        rows.all(|(row, &value)| value == first + row as f64)
    }

    fn push(&mut self, cell: &str, mark: Mark, line: usize) {
        let value = parse(cell, mark);
        if value.is_some() || !(cell.is_empty() || is_words(cell)) {
            self.first_value.get_or_insert(line);
        }
        let Some(value) = value else {
            self.has_words |= is_words(cell);
            self.fault
                .get_or_insert_with(|| (line, describe(cell, mark)));
            return;
        };
        if value.im != 0.0 {
            self.imaginary.resize(self.real.len(), 0.0);
            self.imaginary.push(value.im);
        }
        self.real.push(value.re);
    }

    fn value(&self, row: usize) -> Complex64 {
        Complex64::new(
            self.real[row],
            self.imaginary.get(row).copied().unwrap_or(0.0),
        )
    }
}

/// Words are not repeated, since they may name a patient.
fn describe(cell: &str, mark: Mark) -> String {
    if cell.is_empty() {
        "a number is missing".into()
    } else if is_number(cell) {
        format!(
            "{cell:.40} does not have the decimal mark {:?} of the numbers before it",
            mark.letter()
        )
    } else if is_missing(cell) || cell.matches(char::is_alphabetic).count() < 2 {
        format!("\"{cell:.40}\" is not a number such as -1234.5")
    } else {
        "there are words in place of a number".into()
    }
}

/// Every column of the rows after the header, whatever it holds.
fn read_columns(lines: &Lines, separator: u8, header: &Header) -> io::Result<Vec<Column>> {
    let rows = || lines.rows(separator).skip(header.length);
    let mark = decimal_mark(rows(), separator)?;
    let (mut columns, mut first_line) = (Vec::<Column>::new(), None);
    // Once a column has a fault, it needs to hear of no further gaps. That keeps ragged rows linear.
    let mut gapless = 0;
    for row in rows() {
        let row = row?;
        let first_line = *first_line.get_or_insert(row.line);
        let mut width = 0;
        for cell in row.cells() {
            if cell.contains('\n') {
                return Err(invalid(format_args!(
                    "line {}: a quote is not closed",
                    row.line
                )));
            }
            if width == MAX_COLUMNS {
                return Err(invalid(format_args!(
                    "line {}: it has more than {MAX_COLUMNS} columns; save it as .npy",
                    row.line
                )));
            }
            if width == columns.len() {
                let gap = || (row.line, format!("line {first_line} has no such column"));
                columns.push(Column {
                    place: width + 1,
                    names: header.names(width),
                    fault: (row.line != first_line).then(gap),
                    ..Column::default()
                });
            }
            columns[width].push(cell, mark, row.line);
            width += 1;
        }
        if row.line == first_line {
            gapless = width;
        }
        for column in &mut columns[width.min(gapless)..gapless] {
            column.push("", mark, row.line);
        }
        gapless = gapless.min(width);
    }
    Ok(columns)
}

/// All columns that have numbers, or should have.
#[derive(Debug)]
pub(crate) struct Table {
    pub columns: Vec<Column>,
}

impl Table {
    pub(super) fn parse(lines: &Lines) -> io::Result<Self> {
        let separator = lines.separator()?;
        let header = Header::find(lines, separator)?;
        let mut columns = read_columns(lines, separator, &header)?;
        columns.retain(|column| {
            let is_unused =
                column.first_value.is_none() && (column.has_words || column.names.is_empty());
            !is_unused && !header.is_index(column.place - 1, column.counts_rows())
        });
        if columns.iter().all(|column| column.real.is_empty()) {
            return Err(no_table());
        }
        Ok(Self { columns })
    }

    /// All columns, with those that are named for axes in the order x, y, z.
    pub(in crate::io) fn all(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.columns.len()).collect();
        let mut named = order.clone();
        named.retain(|&index| self.columns[index].axis().is_some());
        let places = named.clone();
        named.sort_by_key(|&index| self.columns[index].axis());
        for (place, index) in places.into_iter().zip(named) {
            order[place] = index;
        }
        order
    }

    /// The columns in a list such as `kx,ky` or `2,3`.
    pub(in crate::io) fn named(&self, list: &str) -> io::Result<Vec<usize>> {
        let find = |name: &str| {
            let by_place = |column: &Column| name.trim().parse() == Ok(column.place);
            let by_name = |column: &Column| column.is_called(&[&key(name)]);
            let columns = || self.columns.iter();
            let found = columns()
                .position(by_place)
                .or_else(|| columns().position(by_name));
            found.ok_or_else(|| {
invalid(format_args!(
"it has no column of numbers {name:?}; give names from its header, or places counted from 1"
))
})
        };
        list.split(',').map(find).collect()
    }

    /// `[rows, columns]`, or a vector if there is one of either.
    pub(in crate::io) fn stored(&self, chosen: &[usize]) -> io::Result<Stored> {
        let columns: Vec<_> = chosen.iter().map(|&index| &self.columns[index]).collect();
        let faults = columns
            .iter()
            .filter_map(|column| Some((column.fault.as_ref()?, column.place)));
        if let Some(((line, fault), place)) = faults.min_by_key(|&((line, _), place)| (line, place))
        {
            return Err(invalid(format_args!(
                "line {line}, column {place}: {fault}"
            )));
        }
        let shape = (columns[0].real.len(), columns.len());
        fn squeezed<E: crate::Element>(array: Array2<E>) -> Stored {
            let mut array = array.into_dyn();
            if let Some(axis) = array.shape().iter().position(|&length| length == 1) {
                array.index_axis_inplace(Axis(axis), 0);
            }
            memory::stored(array.into_shared())
        }
        if columns.iter().all(|column| column.imaginary.is_empty()) {
            let real = Array2::from_shape_fn(shape, |(row, at)| columns[at].real[row]);
            return Ok(squeezed(real));
        }
        let complex = Array2::from_shape_fn(shape, |(row, at)| columns[at].value(row));
        Ok(squeezed(complex))
    }
}
