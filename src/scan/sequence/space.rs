//! Which of a sequence's gradients encode the image, and over what field of view.

use super::paths::{Path, SAME_POINT};
use crate::io::pulseq::{Label, Readout, Sequence};
use crate::io::{EncodingHeader, Space};
use crate::message::refusal;
use crate::scan::Hints;
use crate::vector::Vector;
use crate::{Hint, Result};

/// In metres, to judge an axis by whose field of view is not known.
const USUAL_FIELD_OF_VIEW: f64 = 0.25;
/// In cycles per field of view. Samples that span less do not encode their axis.
const MIN_SPAN: f64 = 0.75;
/// The samples of each readout that are looked at for that.
const PROBES: usize = 16;
/// A few spokes or arms do not reach equally far along both axes, but are meant for square pixels.
const SAME_RESOLUTION: f64 = 0.05;

/// A FOV that is thicker than so many spacings is that of the stack.
const OVERLAP: f64 = 1.01;

pub(super) struct Encoding {
    /// The gradient of each of the image's axes. The last selects the slice of a 2D scan.
    pub axes: [usize; 3],
    pub ndim: usize,
    /// In metres, along the image's axes. In 2D the last is the thickness, which may not be known.
    field_of_view: [Option<f64>; 3],
    has_stated_thickness: bool,
}

impl Encoding {
    /// The field of view is the hint's, or else the sequence's, or else that of the `scanner`.
    pub fn new(
        sequence: &Sequence,
        scanner: Option<&EncodingHeader>,
        hints: &Hints,
    ) -> Result<Self> {
        let of_scanner = scanner.map_or([None; 3], |header| header.reconstructed.field_of_view);
        let known = [0, 1, 2].map(|axis| sequence.field_of_view[axis].or(of_scanner[axis]));
        let (mut least, mut most) = ([f64::INFINITY; 3], [f64::NEG_INFINITY; 3]);
        let is_encoded = |readout: &&Readout| {
            let is_labelled = |label| readout.label(label) != 0;
            readout.excitation().is_some()
                && readout.has_gradient()
                && !is_labelled(Label::Noise)
                && !is_labelled(Label::Navigator)
        };
        for readout in sequence.readouts.iter().filter(is_encoded) {
            for k in (0..=PROBES).map(|probe| readout.k((readout.len() - 1) * probe / PROBES)) {
                least = [0, 1, 2].map(|axis| least[axis].min(k[axis]));
                most = [0, 1, 2].map(|axis| most[axis].max(k[axis]));
            }
        }
        let is_encoded = |axis: usize| {
            (most[axis] - least[axis]) * known[axis].unwrap_or(USUAL_FIELD_OF_VIEW) >= MIN_SPAN
        };
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| !is_encoded(axis));
        let ndim = axes.iter().filter(|&&axis| is_encoded(axis)).count();
        if ndim < 2 {
            return Err(refusal!(
                "its gradients encode {ndim} of the axes after an excitation, so it holds no image"
            ));
        }
        let mut field_of_view = axes.map(|axis| known[axis]);
        if ndim == 2 {
            field_of_view[2] = sequence.slice_thickness.or(field_of_view[2]);
        }
        let given = hints.field_of_view_for(ndim)?.unwrap_or_default();
        for (own, &metres) in field_of_view.iter_mut().zip(&given) {
            *own = Some(metres);
        }
        if field_of_view[..ndim].contains(&None) {
            return Err(refusal!(
                "it does not define its FOV; pass ",
                Hint::FieldOfView
            ));
        }
        Ok(Self {
            axes,
            ndim,
            field_of_view,
            has_stated_thickness: sequence.slice_thickness.is_some() || given.len() == 3,
        })
    }

    /// Along the image's axes, in cycles per field of view. In 2D the last is zero.
    pub fn cycles(&self, k: Vector) -> Vector {
        [0, 1, 2].map(|axis| match self.field_of_view[axis] {
            Some(metres) if axis < self.ndim => k[self.axes[axis]] * metres,
            _ => 0.0,
        })
    }

    /// For the slices at these `offsets`, it gives their thickness. Sequences often define the FOV of their whole stack.
    /// Unless the records `have_directions`, only the FOV can carry the slices' spacing.
    pub fn fit_to_slices(&mut self, offsets: &[f64], have_directions: bool) -> Option<f64> {
        let mut thickness = self.field_of_view[2].filter(|_| self.ndim == 2)?;
        let spacings = offsets.windows(2).map(|pair| pair[1] - pair[0]);
        if let Some(spacing) = spacings.reduce(f64::min) {
            if !self.has_stated_thickness && thickness > OVERLAP * spacing {
                thickness = spacing.min(thickness / offsets.len() as f64);
            }
            self.field_of_view[2] = Some(if have_directions { thickness } else { spacing });
        }
        Some(thickness)
    }

    /// With the matrix whose edge these `paths` reach. It is even, unless they lie on a grid that has both edges.
    pub fn space(&self, paths: &[&Path]) -> Space {
        let mut reach = [0, 1, 2].map(|axis| {
            paths
                .iter()
                .map(|path| path.reach[axis])
                .fold(0.0, f64::max)
        });
        let is_odd = [0, 1, 2].map(|axis| {
            let ends = || {
                paths
                    .iter()
                    .flat_map(|path| [path.start[axis], path.end[axis]])
            };
            let has = |edge: f64| ends().any(|k| (k - edge).abs() < SAME_POINT);
            ends().all(|k| (k - k.round()).abs() < SAME_POINT)
                && has(reach[axis])
                && has(-reach[axis])
        });
        let [x, y, _] = reach;
        if self.field_of_view[0] == self.field_of_view[1]
            && (x - y).abs() < SAME_RESOLUTION * x.max(y)
        {
            reach[..2].fill(x.max(y));
        }
        // Samples that lie between the cells end half a cell before the edge.
        let length = |axis: usize| 2.0 * (reach[axis] + 0.05).round() + f64::from(is_odd[axis]);
        Space {
            matrix: [0, 1, 2].map(|axis| length(axis).clamp(1.0, u16::MAX.into()) as usize),
            field_of_view: self.field_of_view,
        }
    }
}
