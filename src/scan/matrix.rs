//! From a header's two spaces to the image that is solved for, and the part of it that is kept.

use super::Hints;
use super::hints::THICKNESS;
use super::layout::image_match;
use crate::io::{EncodingHeader, Geometry};
use crate::message::joined;
use crate::{Hint, Note, Result, Topic};

/// Scanners round their matrices, so the voxels of a header's two spaces may differ by this fraction.
pub(super) const HEADER_SLACK: f64 = 0.02;

#[derive(Clone, Copy, Debug)]
pub(super) struct MatrixAxis {
    pub encoded: usize,
    pub encoded_metres: Option<f64>,
    /// It covers all that was encoded, so that nothing folds in, with the voxels of the result.
    pub solved: usize,
    pub kept: usize,
    /// The solved field of view over the encoded one.
    pub widening: f64,
}

impl MatrixAxis {
    /// `length` and `metres` replace the header's reconstructed space.
    fn new(
        header: &EncodingHeader,
        axis: usize,
        length: Option<usize>,
        metres: Option<f64>,
    ) -> Self {
        let encoded = header.encoded.matrix[axis];
        let reconstructed = header.reconstructed.matrix[axis];
        let all_metres = header.encoded.field_of_view[axis];
        let image_metres = header.reconstructed.field_of_view[axis];
        let mut oversampling = match all_metres.zip(image_metres) {
            Some((all, image)) => all / image,
            None => (encoded as f64 / reconstructed as f64).max(1.0),
        };
        let kept_metres = metres.or(image_metres);
        let encoded_metres = all_metres.or(kept_metres.map(|metres| metres * oversampling));
        if let Some((all, kept)) = encoded_metres.zip(kept_metres) {
            oversampling = all / kept;
        }
        let kept = length.unwrap_or(reconstructed);
        let covering = (kept as f64 * oversampling).round() as usize;
        Self {
            encoded,
            encoded_metres,
            solved: covering.max(kept),
            kept,
            widening: if covering >= kept {
                1.0
            } else {
                1.0 / oversampling
            },
        }
    }

    /// The field of view of the image that is solved for.
    fn solved_metres(&self) -> Option<f64> {
        Some(self.encoded_metres? * self.widening)
    }

    fn voxel(&self) -> Option<f64> {
        Some(self.solved_metres()? / self.solved as f64)
    }
}

pub(super) struct Matrix {
    pub axes: Vec<MatrixAxis>,
    /// Of a slice, in metres.
    pub thickness: Option<f64>,
}

impl Matrix {
    pub fn new(header: &EncodingHeader, ndim: usize, hints: &Hints) -> Result<Self> {
        let shape = hints.shape_for(ndim).unwrap_or_default();
        let metres = hints.field_of_view_for(ndim)?.unwrap_or_default();
        let axis = |axis: usize| {
            MatrixAxis::new(
                header,
                axis,
                shape.get(axis).copied(),
                metres.get(axis).copied(),
            )
        };
        let thickness = metres.get(2).copied();
        Ok(Self {
            axes: (0..ndim).map(axis).collect(),
            thickness: thickness
                .or(header.reconstructed.field_of_view[2])
                .or(header.encoded.field_of_view[2]),
        })
    }

    /// Narrows the image to the encoded field of view along the axes from `first` on, which are
    /// Cartesian: beyond it, their samples give only copies of the object. A field of view that the
    /// hints ask for stays, and so does one that given maps cover, since those can unfold it.
    pub fn limit_to_the_encoded_view(&mut self, first: usize, hints: &Hints) -> Result<()> {
        let is_wider = |axis: &MatrixAxis| axis.widening > 1.0 + HEADER_SLACK;
        if hints.field_of_view.is_some() || !self.axes[first..].iter().any(is_wider) {
            return Ok(());
        }
        if let Some(maps) = &hints.shape_from_maps
            && image_match(&maps.variable(Hint::Maps.name())?, &self.solved()).is_ok()
        {
            return Ok(());
        }
        for axis in self.axes[first..].iter_mut().filter(|axis| is_wider(axis)) {
            axis.solved = ((axis.solved as f64 / axis.widening).round() as usize).max(1);
            axis.kept = axis.solved;
            axis.widening = 1.0;
        }
        Ok(())
    }

    /// Makes each image a crop of the plain Fourier transform of the encoded grid, as fastMRI's own
    /// are, unless the header asks for smaller voxels than that has.
    pub fn solve_on_the_encoded_grid(&mut self, header: &EncodingHeader) {
        let image = &header.reconstructed;
        for (index, axis) in self.axes.iter_mut().enumerate() {
            let ratio = axis.solved as f64 / axis.encoded as f64;
            if ratio > 1.0 + HEADER_SLACK || axis.kept > axis.encoded || axis.widening != 1.0 {
                continue;
            }
            axis.solved = axis.encoded;
            if let Some(metres) = image.field_of_view[index].filter(|_| ratio >= 1.0 - HEADER_SLACK)
            {
                let voxel = metres / image.matrix[index] as f64;
                axis.encoded_metres = Some(voxel * axis.encoded as f64);
            }
        }
    }

    pub fn solved(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.solved).collect()
    }

    pub fn kept(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.kept).collect()
    }

    /// `None` if the header gives no field of view.
    pub fn voxels(&self) -> Option<Geometry> {
        let depth = self.axes.get(2).map_or(self.thickness, MatrixAxis::voxel);
        let size = [
            self.axes[0].voxel()?,
            self.axes[1].voxel()?,
            depth.unwrap_or(THICKNESS),
        ];
        Geometry::new(size).ok()
    }

    pub fn note(&self) -> Note {
        let mut text = joined(self.kept());
        if self.kept() != self.solved() {
            text += &format!(", cropped from {}", joined(self.solved()));
        }
        Note::new(Topic::Shape, text)
    }
}
