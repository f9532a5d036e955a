//! Samples on the device in the caller's order, as the sort takes them.

use crate::backend::{Gpu, Memory};
use crate::nufft::rows::Rows;
use crate::scalar::Precision;
use crate::{Result, Units};

/// As in `kernels/pell_locate.h`.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Single,
    Double,
    StartCells,
}

pub(super) struct Unsorted<'a> {
    /// `[sample][axis]`.
    pub(super) values: &'a Memory,
    pub(super) format: Format,
    pub(super) units: &'a Units,
    /// `[sample][tap]`, with start cells.
    pub(super) weights: Option<&'a Memory>,
}

impl<'a> Unsorted<'a> {
    /// `values` must hold a real of `precision` for each sample and axis of the problem.
    pub fn coordinates(values: &'a Memory, precision: Precision, units: &'a Units) -> Self {
        Self {
            values,
            format: match precision {
                Precision::Single => Format::Single,
                Precision::Double => Format::Double,
            },
            units,
            weights: None,
        }
    }
}

/// Copies `rows` to the device for as long as `take` runs.
pub(super) fn with_uploaded<R>(
    gpu: &Gpu,
    precision: Precision,
    rows: &Rows<'_>,
    take: impl FnOnce(&Unsorted<'_>) -> Result<R>,
) -> Result<R> {
    match rows {
        Rows::Computed { coordinates, .. } => {
            let of = |values| Unsorted::coordinates(values, Precision::Double, coordinates.units());
            match coordinates.values_on(gpu) {
                Some(values) => take(&of(values)),
                None => take(&of(&gpu.upload(coordinates.values())?)),
            }
        }
        Rows::Stored { starts, weights } => take(&Unsorted {
            values: &gpu.upload(starts)?,
            format: Format::StartCells,
            units: &Units::CyclesPerPixel,
            weights: Some(&gpu.upload_reals(precision, bytemuck::cast_slice(weights))?),
        }),
    }
}
