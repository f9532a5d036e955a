//! Carries a map from one grid of voxels to another.

use std::array::from_fn;

use ndarray::{Array3, ArrayD, ArrayRef, Axis, Dimension, IxDyn};

use super::geometry::Geometry;
use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::vector::{Vector, cross, difference, dot, moved};
use crate::{Error, Result};

/// In voxels. Headers hold positions in `f32`, so a nearer voxel is the same one.
const ROUNDING: f64 = 2e-3;

/// A map on the grid that [`Geometry::regrid`] was given.
///
/// ```
/// use larmor::{io::Geometry, ndarray::array};
///
/// let scan = larmor::scan::Scan::open("tests/fixtures/files/ismrmrd.h5", &Default::default())?;
/// let (grid, map) = (scan.geometry().unwrap(), array![[1.0, 2.0], [3.0, 4.0]]);
/// let placed = grid.regrid(&map, &grid, [3, 2, 1])?;
/// assert!(placed.covered[[1, 1, 0]] && !placed.covered[[2, 1, 0]]);
/// assert_eq!(placed.values[[1, 1, 0]], 4.0);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Regridded {
    /// `[x, y, z, the map's further axes...]`. Beyond the map, its edges continue.
    pub values: ArrayD<f32>,
    /// Which voxels the map reaches. Programs differ by up to a voxel in where they centre a grid, so
    /// along a long axis it reaches that far beyond its last one.
    pub covered: Array3<bool>,
    /// Whether each voxel is one of the map's, as after a flip or an exchange of axes.
    pub is_exact: bool,
}

/// The eight voxels around a position within the map, with their weights for linear interpolation.
fn neighbours(position: Vector) -> impl Iterator<Item = ([usize; 3], f64)> {
    let corners = (0..8).map(move |corner: usize| {
        let side = |axis: usize| corner >> axis & 1;
        let weight =
            |axis: usize| [1.0 - position[axis].fract(), position[axis].fract()][side(axis)];
        (
            from_fn(|axis| position[axis] as usize + side(axis)),
            (0..3).map(weight).product(),
        )
    });
    corners.filter(|&(_, weight)| weight > 0.0)
}

impl Geometry {
    /// Each axis's step and the origin, in metres.
    fn steps(&self) -> Option<([Vector; 3], Vector)> {
        let placement = self.placement?;
        let step =
            |axis: usize| placement.directions[axis].map(|part| part * self.voxel_size[axis]);
        Some((from_fn(step), placement.origin))
    }

    /// The same grid, begun at another of its voxels.
    pub(crate) fn starting_at(mut self, index: Vector) -> Self {
        if let (Some((steps, _)), Some(placement)) = (self.steps(), &mut self.placement) {
            for (count, step) in index.into_iter().zip(steps) {
                placement.origin = moved(placement.origin, count, step);
            }
        }
        Self {
            original: None,
            ..self
        }
    }

    /// From an index of `other` to one of this grid, if both are oriented and this one is not flat.
    pub(crate) fn index_from(&self, other: &Self) -> Option<impl Fn(Vector) -> Vector + use<>> {
        let ((own, own_origin), (steps, origin)) = (self.steps()?, other.steps()?);
        let normals: [Vector; 3] = from_fn(|axis| cross(own[(axis + 1) % 3], own[(axis + 2) % 3]));
        let volume = dot(own[0], normals[0]);
        let is_solid = volume.abs() > ROUNDING * self.voxel_size.iter().product::<f64>();
        is_solid.then_some(move |index: Vector| {
            let mut offset = difference(origin, own_origin);
            for (count, step) in index.into_iter().zip(steps) {
                offset = moved(offset, count, step);
            }
            normals.map(|normal| {
                let at = dot(offset, normal) / volume;
                if (at - at.round()).abs() < ROUNDING {
                    at.round()
                } else {
                    at
                }
            })
        })
    }

    /// A `map` whose first three axes lie on this grid, at the voxels of another of this `shape`, by
    /// linear interpolation. [`Regridded`] has an example.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the map is empty, or either grid is not oriented;
    /// [`Error::TooLarge`]; [`Error::OutOfMemory`].
    pub fn regrid<D: Dimension>(
        &self,
        map: &ArrayRef<f32, D>,
        grid: &Self,
        shape: [usize; 3],
    ) -> Result<Regridded> {
        let Some(index_of) = self.index_from(grid) else {
            let expected = "oriented, with three independent axes";
            return Err(Error::invalid(
                "grid",
                "without a place in the patient",
                expected,
            ));
        };
        if map.is_empty() {
            return Err(Error::invalid("map", "empty", "at least one voxel"));
        }
        let mut map = map.view().into_dyn();
        while map.ndim() < 3 {
            map.insert_axis_inplace(Axis(map.ndim()));
        }
        let lengths: [usize; 3] = from_fn(|axis| map.shape()[axis]);
        let volumes = map.len() / lengths.iter().product::<usize>();
        let whole = [&shape[..], &map.shape()[3..]].concat();
        let counted = whole.iter().map(|&length| length.max(1));
        bounded_product("the number of voxels", counted, u32::MAX as usize)?;
        let map = map
            .to_shape((lengths[0], lengths[1], lengths[2], volumes))
            .expect("it has that many");

        let mut values = zeroed_vec::<f32>(whole.iter().product())?;
        let (mut covered, mut is_exact) = (Array3::from_elem(shape, true), true);
        let voxels = covered.indexed_iter_mut().zip(values.chunks_mut(volumes));
        for (((x, y, z), covered), values) in voxels {
            let position = index_of([x, y, z].map(|index| index as f64));
            let within: Vector =
                from_fn(|axis| position[axis].max(0.0).min(lengths[axis] as f64 - 1.0));
            let reach = |axis: usize| 0.5 + (lengths[axis] as f64 / 32.0).min(0.55);
            *covered = (0..3).all(|axis| (position[axis] - within[axis]).abs() <= reach(axis));
            is_exact &= position == within.map(f64::round);
            for ([x, y, z], weight) in neighbours(within) {
                for (volume, value) in values.iter_mut().enumerate() {
                    *value += weight as f32 * map[[x, y, z, volume]];
                }
            }
        }
        let values = ArrayD::from_shape_vec(IxDyn(&whole), values).expect("it has that many");
        Ok(Regridded {
            values,
            covered,
            is_exact,
        })
    }
}
