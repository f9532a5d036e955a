//! Samples or maps in a file, of which only some sets and coils are in memory at a time.

use std::cell::RefCell;
use std::ops::Range;

use anyhow::Result;
use larmor::io::Variable;
use larmor::ndarray::{ArcArray, ArcArray2, Axis, Ix3};
use larmor::num_complex::Complex32;

use crate::axes::Match;

/// `[sets, coils, values]`.
pub struct Rows {
    pub variable: Variable,
    found: Match,
    coils: usize,
    held: RefCell<Option<Held>>,
}

struct Held {
    /// Rising.
    sets: Vec<usize>,
    coils: Range<usize>,
    values: ArcArray<Complex32, Ix3>,
}

impl Rows {
    /// The coils are the fastest of the match's other axes.
    pub fn new(variable: &Variable, found: Match, coils: usize) -> Self {
        Self {
            variable: variable.clone(),
            found,
            coils,
            held: RefCell::default(),
        }
    }

    fn find(&self, set: usize, coils: &Range<usize>) -> Option<ArcArray2<Complex32>> {
        if coils.is_empty() {
            return Some(ArcArray2::zeros((0, self.found.row_length(&self.variable))));
        }
        let held = self.held.borrow();
        let held = held.as_ref().filter(|held| held.coils == *coils)?;
        let place = held.sets.binary_search(&set).ok()?;
        Some(held.values.clone().index_axis_move(Axis(0), place))
    }

    /// Unless the first of `sets` is in memory, reads them all in one pass, in place of what is.
    pub fn read_ahead(&self, sets: &[usize], coils: &Range<usize>) -> Result<()> {
        if (sets.first()).is_none_or(|&first| self.find(first, coils).is_some()) {
            return Ok(());
        }
        self.held.take();
        let mut sets = sets.to_vec();
        sets.sort_unstable();
        sets.dedup();
        let rows =
            (sets.iter()).flat_map(|set| coils.clone().map(move |coil| set * self.coils + coil));
        let values = self
            .found
            .read_rows(&self.variable, &Vec::from_iter(rows))?;
        let shape = (sets.len(), coils.len(), values.ncols());
        self.held.replace(Some(Held {
            values: values.into_shape_with_order(shape)?.into(),
            coils: coils.clone(),
            sets,
        }));
        Ok(())
    }

    pub fn get(&self, set: usize, coils: &Range<usize>) -> Result<ArcArray2<Complex32>> {
        self.read_ahead(&[set], coils)?;
        Ok(self.find(set, coils).expect("it has just been read"))
    }
}
