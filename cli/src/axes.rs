//! Finds the axes of an array that hold a trajectory's samples, or an image.

use anyhow::{Result, bail, ensure};
use larmor::Element;
use larmor::io::{Format, Variable};
use larmor::ndarray::{Array2, ArrayViewD};

use crate::console::Console;

/// Every order of them may be tried.
const MOST_AXES: usize = 8;

/// BART's axis for coils. Those before it hold an image or samples.
pub const BART_COILS: usize = 3;

/// The axes that something flat was stored with, apart from those of length 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub lengths: Vec<usize>,
    /// Whether the first is the fastest in the flat order.
    pub is_column_major: bool,
    /// Records have only their order, and no indices to keep.
    has_indices: bool,
}

impl Extent {
    pub fn new(lengths: impl IntoIterator<Item = usize>, is_column_major: bool) -> Self {
        let lengths = lengths.into_iter().filter(|&length| length != 1).collect();
        Self {
            lengths,
            is_column_major,
            has_indices: true,
        }
    }

    /// Readouts of these lengths, one after another.
    pub fn of_records(lengths: &[usize]) -> Self {
        let own = match *lengths {
            [first, ..] if lengths.iter().all(|&length| length == first) => {
                vec![first, lengths.len()]
            }
            _ => vec![lengths.iter().sum()],
        };
        Self {
            has_indices: false,
            ..Self::new(own, true)
        }
    }

    /// One after another: along a new axis if they are alike, and else as records.
    pub fn joined<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let parts = Vec::from_iter(parts);
        if parts.iter().any(|part| *part != parts[0]) {
            let records = |part: &&Self| vec![part.readout(); part.count() / part.readout()];
            return Self::of_records(&Vec::from_iter(parts.iter().flat_map(records)));
        }
        let mut whole = parts[0].clone();
        let slowest = if whole.is_column_major {
            whole.lengths.len()
        } else {
            0
        };
        whole.lengths.insert(slowest, parts.len());
        whole
    }

    pub fn without_slowest(&self, axes: usize) -> Self {
        let mut lengths = slowest_first(self.lengths.clone(), self.is_column_major);
        lengths.drain(..axes.min(lengths.len()));
        Self {
            lengths: slowest_first(lengths, self.is_column_major),
            ..*self
        }
    }

    /// Each axis's length and its stride in the flat order, fastest first.
    pub fn axes(&self) -> impl Iterator<Item = (usize, usize)> {
        let lengths = slowest_first(self.lengths.clone(), self.is_column_major);
        lengths.into_iter().rev().scan(1, |next, length| {
            Some((length, std::mem::replace(next, *next * length)))
        })
    }

    /// The length of the fastest axis.
    pub fn readout(&self) -> usize {
        self.axes().next().map_or(1, |(length, _)| length)
    }

    /// As readouts, whose axis is the fastest in every format.
    pub fn as_records(&self) -> Self {
        let lengths = [self.readout(), self.count() / self.readout().max(1)];
        Self {
            has_indices: false,
            ..Self::new(lengths, true)
        }
    }

    /// The same flat order, in the axes that a file of this format has for it.
    fn in_format(&self, format: Format) -> Self {
        match self.has_indices || format.is_column_major() {
            true => self.clone(),
            false => Self::new(self.lengths.iter().rev().copied(), false),
        }
    }

    pub fn count(&self) -> usize {
        self.lengths.iter().product()
    }

    /// `[batch..., lengths...]` from flat rows, for a file of this format. There is always an axis after
    /// the batch, and in a cfl at most two, since the next is BART's for coils.
    pub fn unflatten<'a, E>(
        &self,
        rows: ArrayViewD<'a, E>,
        batch: &[usize],
        format: Format,
    ) -> Result<ArrayViewD<'a, E>> {
        let Self {
            mut lengths,
            is_column_major,
            ..
        } = match self.lengths.len() {
            BART_COILS.. if format == Format::Cfl => self.as_records(),
            _ => self.in_format(format),
        };
        lengths.resize(lengths.len().max(1), 1);
        let stored = slowest_first(lengths, is_column_major);
        let own = slowest_first(
            Vec::from_iter(batch.len()..batch.len() + stored.len()),
            is_column_major,
        );
        let array = rows.into_shape_with_order([batch, &stored].concat())?;
        Ok(array.permuted_axes(Vec::from_iter((0..batch.len()).chain(own))))
    }
}

pub fn slowest_first(mut axes: Vec<usize>, is_column_major: bool) -> Vec<usize> {
    if is_column_major {
        axes.reverse();
    }
    axes
}

/// Those whose length is not 1.
pub fn long_axes(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|&axis| shape[axis] != 1).collect()
}

/// The axes that hold an extent, slowest first in its flat order.
#[derive(Clone, Debug)]
pub struct Match {
    pub axes: Vec<usize>,
    /// The other long axes, slowest first in the file's ecosystem.
    pub others: Vec<usize>,
}

impl Match {
    pub fn new(variable: &Variable, axes: Vec<usize>) -> Self {
        let mut others = long_axes(variable.shape());
        others.retain(|axis| !axes.contains(axis));
        Self {
            axes,
            others: slowest_first(others, variable.format().is_column_major()),
        }
    }

    /// Says what was assumed, where the shapes alone could not pair the samples.
    pub fn explain(&self, variable: &Variable, extent: &Extent, console: &Console) {
        let (extent, is_column_major) = (
            extent.in_format(variable.format()),
            variable.format().is_column_major(),
        );
        let lengths = &extent.lengths;
        if self.axes.len() != lengths.len() {
            let end = if is_column_major { "first" } else { "last" };
            console.note(
                "order",
                format_args!("{variable} is flattened with its {end} index fastest"),
            );
        } else if is_column_major != extent.is_column_major
            && lengths.len() > 1
            && lengths.iter().eq(lengths.iter().rev())
        {
            console.warn(format_args!(
                "{variable}: its axes are paired with the trajectory's {lengths:?} index by index; \
                 if one of the two was transposed for its format, transpose it back"
            ));
        }
    }

    /// One flat row for each index of the other axes.
    pub fn read<E: Element>(&self, variable: &Variable) -> Result<Array2<E>> {
        let count = self
            .others
            .iter()
            .map(|&axis| variable.shape()[axis])
            .product();
        let array = variable.read_permuted(&self.order(variable))?;
        Ok(array.into_shape_with_order((count, self.row_length(variable)))?)
    }

    /// Some of those rows, which rise.
    pub fn read_rows<E: Element>(&self, variable: &Variable, rows: &[usize]) -> Result<Array2<E>> {
        let axes = self.order(variable);
        Ok(variable.read_rows(&axes, axes.len() - self.axes.len(), rows)?)
    }

    fn order(&self, variable: &Variable) -> Vec<usize> {
        let long = [&self.others[..], &self.axes].concat();
        let short = (0..variable.shape().len()).filter(|axis| !long.contains(axis));
        short.chain(long.iter().copied()).collect()
    }

    pub fn row_length(&self, variable: &Variable) -> usize {
        self.axes
            .iter()
            .map(|&axis| variable.shape()[axis])
            .product()
    }
}

/// Every way to give each length an axis of its own, in dictionary order.
fn assignments(shape: &[usize], axes: &[usize], lengths: &[usize]) -> Vec<Vec<usize>> {
    lengths.iter().fold(vec![Vec::new()], |partial, &length| {
        let extended = |taken: Vec<usize>| {
            let free = axes
                .iter()
                .filter(|axis| shape[**axis] == length && !taken.contains(axis));
            Vec::from_iter(free.map(|&axis| [&taken[..], &[axis]].concat()))
        };
        partial.into_iter().flat_map(extended).collect()
    })
}

fn candidates(variable: &Variable, may_use: impl Fn(usize) -> bool) -> Result<Vec<usize>> {
    let (shape, mut axes) = (variable.shape(), long_axes(variable.shape()));
    ensure!(
        axes.len() <= MOST_AXES,
        "{variable}: its shape {shape:?} has more than {MOST_AXES} long axes"
    );
    axes.retain(|&axis| may_use(axis));
    Ok(axes)
}

/// The ways in which `variable` holds the samples: in the same order of axes if it can, else in
/// another, else with some axes flattened. It is an error if there is none.
pub fn sample_matches(
    variable: &Variable,
    extent: &Extent,
    may_use: impl Fn(usize) -> bool,
) -> Result<Vec<Match>> {
    let (shape, axes) = (variable.shape(), candidates(variable, may_use)?);
    let (extent, is_column_major) = (
        extent.in_format(variable.format()),
        variable.format().is_column_major(),
    );
    let mut found = assignments(shape, &axes, &extent.lengths);
    if found.iter().any(|axes| axes.is_sorted()) {
        found.retain(|axes| axes.is_sorted());
    }
    if !found.is_empty() {
        let matched = |axes| Match::new(variable, slowest_first(axes, extent.is_column_major));
        return Ok(found.into_iter().map(matched).collect());
    }
    let mut matches = Vec::new();
    for run in (1..=axes.len()).flat_map(|count| axes.windows(count)) {
        let own = Extent::new(run.iter().map(|&axis| shape[axis]), is_column_major);
        let is_flat = run.len() == 1 || extent.lengths.len() == 1;
        if own.count() != extent.count() || !(is_flat || own.readout() == extent.readout()) {
            continue;
        }
        ensure!(
            !is_flat || is_column_major == extent.is_column_major,
            "{variable}: its shape {shape:?} fits the trajectory's {:?} samples only if one is flattened, \
             and their formats flatten in opposite orders; save both with the same axes",
            extent.lengths
        );
        matches.push(Match::new(
            variable,
            slowest_first(run.into(), is_column_major),
        ));
    }
    ensure!(
        !matches.is_empty(),
        "{variable}: its shape {shape:?} does not hold the trajectory's {:?} samples",
        extent.lengths
    );
    Ok(matches)
}

/// Of several matches, the one with its batch axes where the file's ecosystem puts them.
pub fn usual(variable: &Variable, matches: Vec<Match>) -> Result<Match> {
    let is_column_major = variable.format().is_column_major();
    let is_usual = |found: &&Match| {
        let is_outside = |other: &usize| {
            found
                .axes
                .iter()
                .all(|axis| (other > axis) == is_column_major)
        };
        matches.len() == 1 || found.others.iter().all(is_outside)
    };
    match Vec::from_iter(matches.iter().filter(is_usual))[..] {
        [only] => Ok(only.clone()),
        _ => bail!(
            "{variable}: its shape {:?} fits in several ways; save it with the batch axis {}, and the others in order",
            variable.shape(),
            if is_column_major { "last" } else { "first" }
        ),
    }
}

/// The axes that hold images of this shape, which are never transposed.
pub fn image_match(variable: &Variable, image: &[usize]) -> Result<Match> {
    let (shape, lengths) = (
        variable.shape(),
        Extent::new(image.iter().copied(), false).lengths,
    );
    let found = assignments(shape, &candidates(variable, |_| true)?, &lengths);
    let found = Vec::from_iter(
        found
            .into_iter()
            .filter(|axes| axes.is_sorted())
            .map(|axes| Match::new(variable, axes)),
    );
    ensure!(
        !found.is_empty(),
        "{variable}: its shape {shape:?} does not hold images of {image:?}"
    );
    usual(variable, found)
}

/// The shape of the images in `variable`, with batch axes where its ecosystem puts them.
pub fn image_shape(variable: &Variable, ndim: usize) -> Result<Vec<usize>> {
    let (mut lengths, format) = (variable.shape().to_vec(), variable.format());
    if format == Format::Cfl {
        lengths.resize(BART_COILS, 1);
    }
    while lengths.len() > ndim && lengths.pop_if(|length| *length == 1).is_some() {}
    // After a batch axis, an axis of length 1 belongs to the image.
    let has_batch_first = !format.is_column_major() && lengths.len() == ndim + 1;
    if !has_batch_first && long_axes(&lengths).len() >= ndim {
        lengths.retain(|&length| length != 1);
    }
    let Some(extra) = lengths.len().checked_sub(ndim) else {
        bail!(
            "{variable}: its shape {:?} has fewer axes than the trajectory's {ndim}",
            variable.shape()
        );
    };
    let first = if format.is_column_major() { 0 } else { extra };
    Ok(lengths[first..first + ndim].to_vec())
}

/// An axis along which arrays are stacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchAxis {
    pub length: usize,
    /// Its place in a cfl.
    pub bart: usize,
}

impl BatchAxis {
    pub const ECHOES: usize = 5;
    pub const COMPONENTS: usize = 6;
    /// A stack of unknown meaning goes here too.
    pub const TIME: usize = 10;
    pub const PHASES: usize = 11;
    pub const SLICES: usize = 13;

    pub fn frames(length: usize) -> Self {
        Self {
            length,
            bart: Self::TIME,
        }
    }

    pub fn coils(length: usize) -> Self {
        Self {
            length,
            bart: BART_COILS,
        }
    }

    /// A cfl's axes keep their places. Others fill those from `first` on, fastest first.
    pub fn of(variable: &Variable, axes: &[usize], first: usize) -> Vec<Self> {
        let keeps_places =
            variable.format() == Format::Cfl && axes.iter().all(|&axis| axis >= BART_COILS);
        let placed = |(index, &axis): (usize, &usize)| Self {
            length: variable.shape()[axis],
            bart: if keeps_places {
                axis
            } else {
                first + axes.len() - 1 - index
            },
        };
        axes.iter().enumerate().map(placed).collect()
    }

    pub fn lengths(axes: &[Self]) -> Vec<usize> {
        axes.iter().map(|axis| axis.length).collect()
    }
}
