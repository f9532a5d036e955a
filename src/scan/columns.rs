//! Which columns of a text file hold a trajectory, a signal, weights or times.

use crate::io::Input;
use crate::io::text::{Column, key};
use crate::message::refusal;
use crate::{Hint, Result};

/// Fewer rows may rise by chance.
const MIN_ROWS: usize = 4;

const WEIGHTS: &[&str] = &["w", "weight", "weights", "dcf", "density"];
const SIGNALS: &[&str] = &["signal", "resp", "respiration", "breathing"];

fn is_time(column: &Column) -> bool {
    column.is_called(&["t"])
        || column
            .names
            .iter()
            .any(|name| key(name).starts_with("time"))
}

fn is_counter(column: &Column) -> bool {
    column.real.len() >= MIN_ROWS && column.counts_rows()
}

/// As times and counters do.
fn rises(column: &Column) -> bool {
    let values = &column.real;
    values.len() >= MIN_ROWS && values[0] >= 0.0 && values.is_sorted_by(|a, b| a < b)
}

fn indices_where(columns: &[Column], is_wanted: impl Fn(&Column) -> bool) -> Vec<usize> {
    (0..columns.len())
        .filter(|&index| is_wanted(&columns[index]))
        .collect()
}

/// `None` leaves the table whole.
fn coordinates(name: &str, columns: &[Column]) -> Result<Option<Vec<usize>>> {
    let mut named = indices_where(columns, |column| column.axis().is_some());
    named.sort_by_key(|&index| columns[index].axis());
    if named.len() > 1 {
        let axes = named.iter().filter_map(|&index| columns[index].axis());
        if !axes.eq(0..named.len()) {
            return Err(refusal!(
                "{name}: its columns are not named x and y, or x, y and z, once each; list the coordinates' \
                 columns, as in {name}:1,2"
            ));
        }
        if named.len() == 2 {
            named.extend(indices_where(columns, |column| column.is_called(WEIGHTS)).first());
        }
        return Ok(Some(named));
    }
    let first = &columns[0];
    if matches!(columns.len(), 3 | 4) && (is_counter(first) || is_time(first)) {
        return Ok(Some((1..columns.len()).collect()));
    }
    if (columns.len() == 2 && is_counter(first)) || (matches!(columns.len(), 3 | 4) && rises(first))
    {
        let place = first.place;
        return Err(refusal!(
            "{name}: column {place} rises on every line, and may be a counter or a time; list the coordinates' \
             columns, as in {name}:2,3"
        ));
    }
    Ok(None)
}

/// The only column that is `called` so. Failing that, the only one that is not a label of the rows, by each of
/// the `label_tests` in turn.
fn values(
    columns: &[Column],
    called: impl Fn(&Column) -> bool,
    label_tests: &[&dyn Fn(&Column) -> bool],
) -> Option<Vec<usize>> {
    let named = indices_where(columns, called);
    if named.len() == 1 {
        return Some(named);
    }
    label_tests
        .iter()
        .map(|is_label| indices_where(columns, |column| !is_label(column)))
        .find(|found| found.len() == 1)
}

/// Leaves out the columns that have nothing to do with the `role`, unless the user has listed some.
pub(super) fn choose(input: Input, role: &str) -> Result<Input> {
    let Some(table) = input.table().filter(|_| input.name().is_none()) else {
        return Ok(input);
    };
    let (name, columns) = (input.paths()[0].display().to_string(), &table.columns[..]);
    let is_label = |column: &Column| is_counter(column) || is_time(column);
    let chosen = if role == Hint::Trajectory.name() {
        coordinates(&name, columns)?
    } else if role == Hint::Weights.name() {
        values(columns, |column| column.is_called(WEIGHTS), &[&is_label])
    } else if role == Hint::Times.name() {
        values(columns, is_time, &[&is_counter])
    } else if role == Hint::BinBy.name() {
        values(
            columns,
            |column| column.is_called(SIGNALS),
            &[&is_label, &rises],
        )
    } else {
        None
    };
    match chosen {
        Some(chosen) => input.with_columns(&chosen),
        None => Ok(input),
    }
}
