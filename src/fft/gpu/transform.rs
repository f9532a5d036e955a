//! The map from images to a grid, as a list of one-dimensional transforms.

use super::Layout;
use super::tables::Table;
use crate::fft::{Axis, next_smooth};

/// Which buffer a transform reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Images,
    Grid,
    /// Each group's scratch has up to two halves, which passes write in turn.
    Scratch {
        half: usize,
    },
}

/// How the points of a transform map to the elements of a line in memory. It pads, crops, copies
/// to ghost cells and folds them back: `kernels/fft_ends.h` has the rule.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub count: usize,
    pub period: usize,
    pub shift: usize,
    pub table: Option<Table>,
    /// Whether it has only the slots within each line's reach.
    pub skips_corners: bool,
}

impl Window {
    /// Each point is one element.
    pub fn plain(length: usize) -> Self {
        Self {
            count: length,
            period: length,
            shift: 0,
            table: None,
            skips_corners: false,
        }
    }
}

/// What a transform reads or writes.
#[derive(Clone, Debug)]
pub(super) struct End {
    pub place: Place,
    pub window: Window,
    /// The distance between the elements of a line.
    pub step: usize,
    /// The distance between lines, for each of [`Transform::lines`].
    pub strides: Vec<usize>,
}

/// DFTs of a smooth length along one axis.
#[derive(Clone, Debug)]
pub(super) struct Transform {
    pub axis: usize,
    pub length: usize,
    /// Whether the DFT and both tables act as their conjugates.
    pub conjugate: bool,
    /// The shape of one group's array of lines. Where an end is the images, the last is the lanes.
    pub lines: Vec<usize>,
    /// How many of `lines` lie outside the axis in the grid.
    pub outer: usize,
    pub from: End,
    pub to: End,
}

impl Transform {
    pub fn line_count(&self) -> usize {
        self.lines.iter().product()
    }

    /// The conjugate transpose.
    pub fn adjoint(self) -> Self {
        Self {
            conjugate: !self.conjugate,
            from: self.to,
            to: self.from,
            ..self
        }
    }

    /// Dense lines of `length` in scratch, nested as in the grid.
    pub fn scratch(&self, length: usize) -> End {
        let mut shape = self.lines.clone();
        shape.insert(self.outer, length);
        let mut strides = dense_strides(&shape);
        End {
            place: Place::Scratch { half: 0 },
            window: Window::plain(length),
            step: strides.remove(self.outer),
            strides,
        }
    }

    /// The same map as a convolution with a chirp, whose length is free (Bluestein).
    fn as_convolution(&self) -> [Self; 2] {
        let length = next_smooth(self.from.window.period + self.length - 1);
        let [mut there, mut back] = [false, true].map(|conjugate| Self {
            length,
            conjugate,
            ..self.clone()
        });
        (there.to, back.from) = (self.scratch(length), self.scratch(length));
        there.from.window.table = Some(Table::ChirpedCorrection);
        there.to.window.table = Some(Table::ChirpSpectrum(length));
        back.to.window.table = Some(Table::ConjugateChirp);
        [there, back]
    }
}

pub(super) fn dense_strides(shape: &[usize]) -> Vec<usize> {
    Vec::from_iter((1..=shape.len()).map(|inner| shape[inner..].iter().product()))
}

/// Along other axes the map only copies and scales.
fn needs_dft(axis: &Axis) -> bool {
    axis.correction.is_some() && axis.cells > 1
}

/// How many cells along `axis` hold data before any transform.
pub(super) fn initial_extent(axis: &Axis) -> usize {
    if needs_dft(axis) {
        axis.modes
    } else {
        axis.padded()
    }
}

/// The corrections of the axes that need no DFT.
pub(super) fn scale(axes: &[Axis]) -> f64 {
    let others = axes.iter().filter(|axis| !needs_dft(axis));
    others.map(|axis| axis.factor(0)).product()
}

/// Whether the images reach the grid by a copy, because no transform can take them there.
pub(super) fn needs_copy(axes: &[Axis]) -> bool {
    !axes.iter().any(needs_dft) || axes.iter().any(|axis| initial_extent(axis) > axis.modes)
}

/// The forward map. The last axis goes first, and only lines that hold data are transformed.
pub(super) fn transforms(axes: &[Axis], layout: &Layout) -> Vec<Transform> {
    let mut transforms = Vec::new();
    for index in (0..axes.len()).rev().filter(|&a| needs_dft(&axes[a])) {
        let transform = if transforms.is_empty() && !needs_copy(axes) {
            from_images(axes, layout, index)
        } else {
            in_place(axes, layout, index)
        };
        if next_smooth(transform.length) == transform.length {
            transforms.push(transform);
        } else {
            transforms.extend(transform.as_convolution());
        }
    }
    transforms
}

/// The inner axes are complete by now, so they and the lanes are one flat run of lines.
fn in_place(axes: &[Axis], layout: &Layout, index: usize) -> Transform {
    let (axis, step) = (&axes[index], layout.strides[index]);
    let end = |window| End {
        place: Place::Grid,
        window,
        step,
        strides: [&layout.strides[..index], &[1]].concat(),
    };
    Transform {
        axis: index,
        length: axis.cells,
        conjugate: false,
        lines: Vec::from_iter(axes[..index].iter().map(initial_extent).chain([step])),
        outer: index,
        from: end(Window {
            shift: axis.modes / 2,
            table: Some(Table::Correction),
            ..Window::plain(axis.modes)
        }),
        to: end(Window {
            count: axis.padded(),
            ..Window::plain(axis.cells)
        }),
    }
}

fn from_images(axes: &[Axis], layout: &Layout, index: usize) -> Transform {
    let others = |all: &[usize], lane| [&all[..index], &all[index + 1..], &[lane]].concat();
    let modes = Vec::from_iter(axes.iter().map(|axis| axis.modes));
    let image_strides = dense_strides(&modes);
    let mut transform = in_place(axes, layout, index);
    transform.lines = others(&modes, layout.lanes);
    transform.from.place = Place::Images;
    transform.from.step = image_strides[index];
    transform.from.strides = others(&image_strides, modes.iter().product());
    transform.to.strides = others(&layout.strides, 1);
    transform
}
