//! Samples or maps in a file, of which only some sets and coils are in memory at a time.

use std::ops::Range;
use std::sync::Mutex;

use ndarray::{ArcArray, ArcArray2, Axis, Ix3};
use num_complex::Complex32;

use super::AxisMatch;
use crate::Result;
use crate::io::Variable;
use crate::lock::locked;

/// An array seen as `[sets, coils, values]`.
pub(in crate::scan) struct CoilRows {
    pub variable: Variable,
    found: AxisMatch,
    coils: usize,
    cache: Mutex<Option<Cache>>,
}

struct Cache {
    /// Rising.
    sets: Vec<usize>,
    coils: Range<usize>,
    values: ArcArray<Complex32, Ix3>,
}

impl Cache {
    fn get(&self, set: usize, coils: &Range<usize>) -> Option<ArcArray2<Complex32>> {
        let index = self.sets.binary_search(&set).ok()?;
        (self.coils == *coils).then(|| self.values.clone().index_axis_move(Axis(0), index))
    }
}

impl CoilRows {
    /// The coils are the fastest of the match's other axes.
    pub fn new(variable: &Variable, found: AxisMatch, coils: usize) -> Self {
        Self {
            variable: variable.clone(),
            found,
            coils,
            cache: Mutex::default(),
        }
    }

    /// Unless all `sets` are in memory, reads them in one pass, in place of what is. There is no need
    /// where a set can be read by itself.
    pub fn read_ahead(&self, sets: &[usize], coils: &Range<usize>) -> Result<()> {
        if sets.is_empty() || coils.is_empty() || self.found.has_direct_rows(&self.variable) {
            return Ok(());
        }
        let mut cache = locked(&self.cache);
        let holds_all = |cache: &Cache| sets.iter().all(|&set| cache.get(set, coils).is_some());
        if !cache.as_ref().is_some_and(holds_all) {
            // Free the old sets before the new ones take memory.
            *cache = None;
            *cache = Some(self.read(sets, coils)?);
        }
        Ok(())
    }

    /// One set. A batch that was read ahead stays in memory, since other threads may need it.
    pub fn get(&self, set: usize, coils: &Range<usize>) -> Result<ArcArray2<Complex32>> {
        if coils.is_empty() {
            return Ok(ArcArray2::zeros((0, self.found.row_length(&self.variable))));
        }
        let holds_batch = locked(&self.cache)
            .as_ref()
            .is_some_and(|cache| cache.sets.len() > 1);
        if !holds_batch {
            self.read_ahead(&[set], coils)?;
        }
        let held = locked(&self.cache)
            .as_ref()
            .and_then(|cache| cache.get(set, coils));
        match held {
            Some(values) => Ok(values),
            None => Ok(self.read(&[set], coils)?.values.index_axis_move(Axis(0), 0)),
        }
    }

    fn read(&self, sets: &[usize], coils: &Range<usize>) -> Result<Cache> {
        let mut sets = sets.to_vec();
        sets.sort_unstable();
        sets.dedup();
        let rows: Vec<_> = sets
            .iter()
            .flat_map(|set| coils.clone().map(move |coil| set * self.coils + coil))
            .collect();
        let values = self.found.read_rows(&self.variable, &rows)?;
        let shape = (sets.len(), coils.len(), values.ncols());
        Ok(Cache {
            sets,
            coils: coils.clone(),
            values: values
                .into_shape_with_order(shape)
                .expect("it was read in row-major order")
                .into(),
        })
    }
}
