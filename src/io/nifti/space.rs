//! Where a header says that the voxels are.

use std::array::from_fn;

use super::{SpaceFields, flipped};
use crate::io::geometry::{Geometry, Placement, rotation_columns};
use crate::vector::{Vector, dot, norm};

impl SpaceFields {
    /// Each axis's step and the origin by the sform, and then by the qform, of those that are set.
    fn affines(&self) -> impl Iterator<Item = ([Vector; 3], Vector)> {
        let rows: [[f64; 4]; 3] = from_fn(|row| from_fn(|column| self.forms[6 + 4 * row + column]));
        let column = |column: usize| rows.map(|row| row[column]);
        let [b, c, d, offset @ ..]: [f64; 6] = from_fn(|index| self.forms[index]);
        let [handedness, x, y, z, ..] = self.pixdim;
        let [qform_code, sform_code] = self.codes;
        let a = (1.0 - dot([b, c, d], [b, c, d])).max(0.0).sqrt();
        let sizes = [x, y, if handedness < 0.0 { -z } else { z }];
        let qform = rotation_columns([a, b, c, d])
            .filter(|_| qform_code > 0)
            .map(|directions| {
                let steps = from_fn(|axis| directions[axis].map(|part| part * sizes[axis]));
                (steps, offset)
            });
        let sform = (sform_code > 0).then(|| (from_fn(column), column(3)));
        sform.into_iter().chain(qform)
    }

    pub(super) fn geometry(&self) -> Option<Geometry> {
        let metres = match self.units & 7 {
            1 => 1.0,
            3 => 1e-6,
            _ => 1e-3,
        };
        let placed = |(steps, origin): ([Vector; 3], Vector)| {
            let sizes = steps.map(norm);
            let directions: [Vector; 3] =
                from_fn(|axis| flipped(steps[axis].map(|part| part / sizes[axis])));
            let mut geometry = Geometry::new(sizes.map(|size| size * metres)).ok()?;
            geometry.placement = Some(Placement {
                directions,
                origin: flipped(origin).map(|part| part * metres),
            });
            dot(origin, origin).is_finite().then_some(geometry)
        };
        let sizes = from_fn(|axis| self.pixdim[axis + 1].abs() * metres);
        let geometry = self
            .affines()
            .find_map(placed)
            .or(Geometry::new(sizes).ok())?;
        Some(Geometry {
            original: Some(*self),
            ..geometry
        })
    }
}
