//! Arrays whose first axis is the coils.

use crate::{DeviceArray, Element, Error, Result};

/// The number of coils, and the shape of one coil's array.
pub(super) fn split_coils<'a, E>(
    argument: &'static str,
    array: &'a DeviceArray<E>,
) -> Result<(usize, &'a [usize])> {
    match array.shape() {
        [coils @ (1..), rest @ ..] => Ok((*coils, rest)),
        shape => Err(no_coils(argument, shape)),
    }
}

pub(super) fn no_coils(argument: &'static str, shape: &[usize]) -> Error {
    let expected = "an array of one or more coils, on its first axis";
    Error::invalid(argument, format_args!("of shape {shape:?}"), expected)
}

/// `matrix` times the coils of `x`.
pub(super) fn mixed<E: Element>(
    matrix: &DeviceArray<E>,
    x: &DeviceArray<E>,
) -> Result<DeviceArray<E>> {
    let (_, entry) = split_coils("x", x)?;
    let (rows, columns) = (matrix.shape()[0], matrix.shape()[1]);
    x.check_is("x", matrix.device(), &[&[columns], entry].concat())?;
    let mut mixed = DeviceArray::unwritten(x.device(), &[&[rows], entry].concat())?;
    mixed.assign_matrix_product(matrix, x)?;
    Ok(mixed)
}
