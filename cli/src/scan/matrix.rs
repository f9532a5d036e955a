//! From an ISMRMRD header's two spaces to the image that is solved for, and the part that is kept.

use anyhow::Result;
use larmor::io::{Geometry, Ismrmrd};

use crate::options::TrajectoryOptions;
use crate::sampling::{THICKNESS, field_of_view};

#[derive(Clone, Copy)]
pub struct MatrixAxis {
    pub encoded: usize,
    pub encoded_metres: Option<f64>,
    /// It covers all that was encoded, so that nothing folds in, with the voxels of the result.
    pub solved: usize,
    pub kept: usize,
    /// The solved field of view over the encoded one.
    pub widening: f64,
    voxel: Option<f64>,
}

impl MatrixAxis {
    fn new(scan: &Ismrmrd, axis: usize, length: Option<usize>, metres: Option<f64>) -> Self {
        let (encoded, reconstructed) = (scan.encoded(), scan.reconstructed());
        let oversampling = match (
            encoded.field_of_view[axis],
            reconstructed.field_of_view[axis],
        ) {
            (Some(encoded), Some(reconstructed)) => encoded / reconstructed,
            _ => (encoded.matrix[axis] as f64 / reconstructed.matrix[axis] as f64).max(1.0),
        };
        let kept_metres = metres.or(reconstructed.field_of_view[axis]);
        let encoded_metres =
            encoded.field_of_view[axis].or(kept_metres.map(|metres| metres * oversampling));
        let oversampling = encoded_metres
            .zip(kept_metres)
            .map_or(oversampling, |(all, kept)| all / kept);
        let kept = length.unwrap_or(reconstructed.matrix[axis]);
        let covering = (kept as f64 * oversampling).round() as usize;
        let (solved, widening) = if covering >= kept {
            (covering, 1.0)
        } else {
            (kept, 1.0 / oversampling)
        };
        let voxel = encoded_metres.map(|metres| metres * widening / solved as f64);
        Self {
            encoded: encoded.matrix[axis],
            encoded_metres,
            solved,
            kept,
            widening,
            voxel,
        }
    }
}

pub fn axes(scan: &Ismrmrd, ndim: usize, options: &TrajectoryOptions) -> Result<Vec<MatrixAxis>> {
    let (shape, metres) = (
        options.shape.as_ref().map(|shape| shape.spread(ndim)),
        field_of_view(options, ndim)?,
    );
    let axis = |axis: usize| {
        let length = shape.as_ref().and_then(|shape| shape.get(axis).copied());
        MatrixAxis::new(
            scan,
            axis,
            length,
            metres.as_ref().map(|metres| metres[axis]),
        )
    };
    Ok((0..ndim).map(axis).collect())
}

/// `None` if the header gives no field of view.
pub fn geometry(
    scan: &Ismrmrd,
    axes: &[MatrixAxis],
    options: &TrajectoryOptions,
) -> Option<Geometry> {
    let given = options.fov.as_ref().and_then(|fov| fov.0.get(2).copied());
    let thickness = given
        .or(scan.reconstructed().field_of_view[2])
        .or(scan.encoded().field_of_view[2]);
    let depth = axes
        .get(2)
        .map_or(thickness, |axis| axis.voxel)
        .unwrap_or(THICKNESS);
    let voxels = Geometry::new([axes[0].voxel?, axes[1].voxel?, depth]).ok()?;
    Some(scan.geometry(
        [0, 1, 2].map(|axis| axes.get(axis).map_or(1, |axis| axis.kept)),
        voxels,
    ))
}
