//! Images with all that the formats of scanners say about them.

use ndarray::ArrayView4;

use super::{Counters, Geometry, Protocol};
use crate::vector::{Vector, moved};

pub(crate) struct Series<'a, E> {
    /// `[images, x, y, z]`.
    pub images: ArrayView4<'a, E>,
    /// Of each image, from zero along each counter.
    pub counters: Vec<Counters>,
    pub geometry: Option<Geometry>,
    pub protocol: &'a Protocol,
}

impl<E> Series<'_, E> {
    /// Of the image's axes, if they are known.
    pub(super) fn directions(&self) -> Option<[Vector; 3]> {
        Some(self.geometry?.placement?.directions)
    }

    /// In millimetres, of the `voxel` with these indices in an `image`. The slices of a 2D scan lie along z.
    pub(super) fn position(&self, image: usize, mut voxel: [usize; 3]) -> Option<Vector> {
        let (placement, sizes) = (self.geometry?.placement?, self.geometry?.voxel_size);
        voxel[2] += usize::from(self.counters[image].slice);
        let along = |from, axis: usize| {
            moved(
                from,
                voxel[axis] as f64 * sizes[axis],
                placement.directions[axis],
            )
        };
        Some(
            (0..3)
                .fold(placement.origin, along)
                .map(|metres| 1e3 * metres),
        )
    }

    /// In millimetres. That of a slice is less than their spacing where they have gaps.
    pub(super) fn thickness(&self) -> Option<f64> {
        let of_slice = self
            .protocol
            .slice_thickness
            .filter(|_| self.images.dim().3 == 1);
        Some(1e3 * of_slice.unwrap_or(self.geometry?.voxel_size[2]))
    }
}
