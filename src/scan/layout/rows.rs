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

    /// Unless the first of `sets` is in memory, reads them all in one pass, in place of what is.
    pub fn read_ahead(&self, sets: &[usize], coils: &Range<usize>) -> Result<()> {
        if let Some((&first, later)) = sets.split_first() {
            self.read(first, later, coils)?;
        }
        Ok(())
    }

    pub fn get(&self, set: usize, coils: &Range<usize>) -> Result<ArcArray2<Complex32>> {
        self.read(set, &[], coils)
    }

    /// Gives `set`. If the file has to be read for that, the `later` sets are kept too.
    fn read(
        &self,
        set: usize,
        later: &[usize],
        coils: &Range<usize>,
    ) -> Result<ArcArray2<Complex32>> {
        let length = self.found.row_length(&self.variable);
        if coils.is_empty() {
            return Ok(ArcArray2::zeros((0, length)));
        }
        let mut cache = locked(&self.cache);
        if let Some(values) = cache.as_ref().and_then(|cache| cache.get(set, coils)) {
            return Ok(values);
        }
        // Free the old sets before the new ones take memory.
        *cache = None;
        let mut sets = [&[set], later].concat();
        sets.sort_unstable();
        sets.dedup();
        let rows: Vec<_> = sets
            .iter()
            .flat_map(|set| coils.clone().map(move |coil| set * self.coils + coil))
            .collect();
        let values = self.found.read_rows(&self.variable, &rows)?;
        let values = values.into_shape_with_order((sets.len(), coils.len(), length));
        let filled = cache.insert(Cache {
            sets,
            coils: coils.clone(),
            values: values.expect("it was read in row-major order").into(),
        });
        Ok(filled.get(set, coils).expect("it has just been read"))
    }
}
