//! Writing NIfTI-1.

use std::io::{self, Write};

use ndarray::ArrayViewD;

use super::{DATA_OFFSET, HEADER_BYTES, MAGIC, MAX_AXES, field, flipped};
use crate::Element;
use crate::io::blocks::{self, Parts};
use crate::io::geometry::{Geometry, Placement};
use crate::io::invalid;
use crate::io::number::Number;
use crate::vector::{Vector, cross, dot};

const MILLIMETRES: u8 = 2;
const SCANNER_COORDINATES: i16 = 1;

struct Header([u8; DATA_OFFSET]);

impl Header {
    fn bytes(&mut self, at: usize, bytes: impl IntoIterator<Item = u8>) {
        for (to, byte) in self.0[at..].iter_mut().zip(bytes) {
            *to = byte;
        }
    }

    fn shorts(&mut self, at: usize, values: &[i16]) {
        self.bytes(at, values.iter().flat_map(|value| value.to_le_bytes()));
    }

    fn floats(&mut self, at: usize, values: &[f64]) {
        self.bytes(
            at,
            values
                .iter()
                .flat_map(|&value| (value as f32).to_le_bytes()),
        );
    }

    /// Both of NIfTI's forms, since programs differ in which they read.
    fn place(&mut self, placement: Placement, voxel_size: Vector) {
        let rows = placement.affine_rows(voxel_size);
        self.floats(field::SROW_X, rows.as_flattened());
        let [x, y, z] = placement.directions.map(flipped);
        let normal = cross(x, y);
        self.floats(field::PIXDIM, &[dot(normal, z).signum()]);
        self.floats(field::QUATERN_B, &quaternion([x, y, normal]));
        self.floats(field::QOFFSET_X, &rows.map(|row| row[3]));
        self.shorts(field::QFORM_CODE, &[SCANNER_COORDINATES; 2]);
    }
}

/// The vector part of the unit quaternion of a rotation, given by its columns.
fn quaternion([x, y, z]: [Vector; 3]) -> Vector {
    // Four times the products of its components. The row with the largest square is the most exact.
    let products = [
        [
            1.0 + x[0] + y[1] + z[2],
            y[2] - z[1],
            z[0] - x[2],
            x[1] - y[0],
        ],
        [
            y[2] - z[1],
            1.0 + x[0] - y[1] - z[2],
            x[1] + y[0],
            z[0] + x[2],
        ],
        [
            z[0] - x[2],
            x[1] + y[0],
            1.0 - x[0] + y[1] - z[2],
            y[2] + z[1],
        ],
        [
            x[1] - y[0],
            z[0] + x[2],
            y[2] + z[1],
            1.0 - x[0] - y[1] + z[2],
        ],
    ];
    let mut largest = 0;
    for row in 1..4 {
        if products[row][row] > products[largest][largest] {
            largest = row;
        }
    }
    let [scalar, vector @ ..] = products[largest];
    let norm = (scalar * scalar + dot(vector, vector))
        .sqrt()
        .copysign(scalar);
    vector.map(|part| part / norm)
}

pub fn write<E: Element>(
    writer: &mut dyn Write,
    array: ArrayViewD<'_, E>,
    geometry: Option<Geometry>,
) -> io::Result<()> {
    let shape = array.shape();
    let length = |&length: &usize| i16::try_from(length).ok().filter(|&length| length > 0);
    let lengths: Option<Vec<_>> = shape.iter().map(length).collect();
    let Some(lengths) = lengths.filter(|lengths| lengths.len() <= MAX_AXES) else {
        return Err(invalid(format_args!(
            "NIfTI holds up to {MAX_AXES} axes of 1 to {}, but the shape is {shape:?}",
            i16::MAX
        )));
    };
    let datatype = match (E::IS_COMPLEX, size_of::<E::Real>()) {
        (false, 4) => 16,
        (false, _) => 64,
        (true, 4) => 32,
        (true, _) => 1792,
    };
    let mut header = Header([0; DATA_OFFSET]);
    header.bytes(0, HEADER_BYTES.to_le_bytes());
    header.shorts(field::DIM, &[1; MAX_AXES + 1]);
    header.shorts(
        field::DIM,
        &[&[lengths.len().max(1) as i16], &lengths[..]].concat(),
    );
    header.shorts(field::DATATYPE, &[datatype, 8 * size_of::<E>() as i16]);
    header.floats(field::PIXDIM, &[1.0; MAX_AXES + 1]);
    header.floats(field::VOX_OFFSET, &[DATA_OFFSET as f64]);
    header.bytes(field::MAGIC, *MAGIC);
    if let Some(space) = geometry.and_then(|geometry| geometry.original) {
        header.floats(field::PIXDIM, &space.pixdim);
        header.bytes(field::XYZT_UNITS, [space.units]);
        header.shorts(field::QFORM_CODE, &space.codes);
        header.floats(field::QUATERN_B, &space.forms);
    } else if let Some(Geometry {
        voxel_size,
        placement,
        ..
    }) = geometry
    {
        let voxel_size = voxel_size.map(|metres| 1e3 * metres);
        if !voxel_size.iter().all(|&size| (size as f32).is_normal()) {
            return Err(invalid(format_args!(
                "voxels of {voxel_size:?} mm are beyond the range of f32"
            )));
        }
        header.floats(field::PIXDIM + 4, &voxel_size);
        header.bytes(field::XYZT_UNITS, [MILLIMETRES]);
        if let Some(placement) = placement {
            header.place(placement, voxel_size);
        }
    }
    writer.write_all(&header.0)?;
    blocks::encode(
        writer,
        array.reversed_axes(),
        Number::of::<E>(),
        Parts::of(E::IS_COMPLEX),
    )
}
