//! Which of a sequence's gradients encode the image, and over what field of view.

use super::paths::Path;
use crate::io::geometry::Vector;
use crate::io::pulseq::{Label, Sequence};
use crate::io::{EncodingHeader, Space};
use crate::message::refusal;
use crate::scan::Hints;
use crate::{Hint, Result};

/// In metres, to judge an axis by whose field of view is not known.
const USUAL_FIELD_OF_VIEW: f64 = 0.25;
/// In cycles per field of view. Samples that span less do not encode their axis.
const LEAST_SPAN: f64 = 0.75;
/// The samples of each readout that are looked at for that.
const PROBES: usize = 16;
/// A few spokes or arms do not reach equally far along both axes, but are meant for square pixels.
const SAME_RESOLUTION: f64 = 0.05;

pub(super) struct Encoding {
    /// The gradient of each of the image's axes. The last selects the slice of a 2D scan.
    pub axes: [usize; 3],
    pub ndim: usize,
    /// In metres, along the image's axes. In 2D the last is the thickness, which may not be known.
    field_of_view: [Option<f64>; 3],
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
        let is_unused = |readout: &crate::io::pulseq::Readout| {
            [Label::Noise, Label::Navigator]
                .iter()
                .any(|&label| readout.label(label) != 0)
        };
        for readout in sequence
            .readouts
            .iter()
            .filter(|readout| readout.excitation().is_some() && !is_unused(readout))
        {
            for k in (0..=PROBES).map(|probe| readout.k((readout.len() - 1) * probe / PROBES)) {
                least = [0, 1, 2].map(|axis| least[axis].min(k[axis]));
                most = [0, 1, 2].map(|axis| most[axis].max(k[axis]));
            }
        }
        let is_encoded = |axis: usize| {
            (most[axis] - least[axis]) * known[axis].unwrap_or(USUAL_FIELD_OF_VIEW) >= LEAST_SPAN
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
        for (own, given) in field_of_view
            .iter_mut()
            .zip(hints.field_of_view_for(ndim)?.unwrap_or_default())
        {
            *own = Some(given);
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
        })
    }

    /// Along the image's axes, in cycles per field of view. In 2D the last is zero.
    pub fn cycles(&self, k: Vector) -> Vector {
        let metres = |axis: usize| {
            self.field_of_view[axis]
                .filter(|_| axis < self.ndim)
                .unwrap_or(0.0)
        };
        [0, 1, 2].map(|axis| k[self.axes[axis]] * metres(axis))
    }

    /// With the even matrix whose edge these `paths` reach.
    pub fn space<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> Space {
        let mut reach = paths.fold([0f64; 3], |reach, path| {
            [0, 1, 2].map(|axis| reach[axis].max(path.reach[axis]))
        });
        let [x, y, _] = reach;
        if self.field_of_view[0] == self.field_of_view[1]
            && (x - y).abs() < SAME_RESOLUTION * x.max(y)
        {
            reach[..2].fill(x.max(y));
        }
        // Samples that lie between the cells end half a cell before the edge.
        let length =
            |reach: f64| (2.0 * (reach + 0.05).round()).clamp(1.0, u16::MAX.into()) as usize;
        Space {
            matrix: reach.map(length),
            field_of_view: self.field_of_view,
        }
    }
}
