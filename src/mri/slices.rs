//! Irregularly placed slices, resampled onto a regular grid.

use ndarray::Array2;

use crate::error::{bounded_product, check_count, check_not_negative};
use crate::linalg::Qr;
use crate::scalar::real;
use crate::{DeviceArray, Element, Error, Indices, Real, Result};

const MAX_SLICES: usize = 4096;
const MAX_PLANES: usize = 1024;

/// A cubic through the nearest planes gives the value between them.
const TAPS: usize = 4;

/// The matrix that applies `stencil` wherever it fits into `length`.
pub(super) fn differences<T: Real>(length: usize, stencil: &[f64]) -> Array2<T> {
    let weight = |row: usize, column: usize| stencil.get(column.checked_sub(row)?).copied();
    let rows = (length + 1).saturating_sub(stencil.len());
    Array2::from_shape_fn((rows, length), |(row, column)| {
        T::rounded(weight(row, column).unwrap_or(0.0))
    })
}

/// The weight of `plane` in the Lagrange interpolation at `position`, among `count` planes.
fn lagrange_weight(position: f64, plane: usize, count: usize) -> f64 {
    let taps = TAPS.min(count);
    let first = ((position - 1.0) as usize).min(count - taps);
    if !(first..first + taps).contains(&plane) {
        return 0.0;
    }
    let others = (first..first + taps).filter(|&other| other != plane);
    others
        .map(|other| (position - other as f64) / (plane as f64 - other as f64))
        .product()
}

/// From `slices` of shape `[slices, ...]` to `count` evenly spaced planes, `[count, ...]`.
///
/// `positions` are in the planes' spacing, from the first plane, in any order, and may repeat. Each
/// pixel minimises `‖K x - slices‖² + smoothness ‖D x‖²`, where `K` interpolates the planes with cubics,
/// and `D` takes second differences. So close slices are averaged, and gaps are bridged smoothly.
/// A smoothness of 0.01 suits most scans.
///
/// ```
/// use larmor::{Device, DeviceArray, mri, ndarray::array};
///
/// let slices = DeviceArray::from_host(&Device::cpu(), &array![[2.0f32], [27.0], [14.0]])?;
/// let planes = mri::resample_slices(&slices, &[0.2, 2.7, 1.4], 4, 0.01)?;
/// assert_eq!(planes.to_host()?.round(), array![[0.0], [10.0], [20.0], [30.0]].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [`Error::ShapeMismatch`] unless each slice has a position; [`Error::InvalidArgument`] for a position
/// more than one spacing outside the planes, a negative smoothness, or positions that do not
/// determine the planes; [`Error::TooLarge`] above 4096 slices or 1024 planes.
pub fn resample_slices<E: Element>(
    slices: &DeviceArray<E>,
    positions: &[f64],
    count: usize,
    smoothness: f64,
) -> Result<DeviceArray<E>> {
    let (device, pixels) = (slices.device(), slices.shape().get(1..).unwrap_or_default());
    slices.check_shaped("slices", slices, &[positions.len()], pixels)?;
    check_count("count", count)?;
    check_count("positions", positions.len())?;
    check_not_negative("smoothness", smoothness)?;
    bounded_product("the number of planes", [count], MAX_PLANES)?;
    let slice_count = bounded_product("the number of slices", [positions.len()], MAX_SLICES)?;
    if let Some(slice) = positions
        .iter()
        .position(|position| !(-1.0..=count as f64).contains(position))
    {
        let value = format_args!("{} at {slice}", positions[slice]);
        return Err(Error::invalid(
            "positions",
            value,
            format_args!("from -1 to {count}"),
        ));
    }
    let upload = |matrix: Array2<E::Real>| DeviceArray::from_host(device, &matrix);
    let model = Array2::from_shape_fn((slice_count, count), |(slice, plane)| {
        real::<E>(lagrange_weight(positions[slice], plane, count))
    });
    let qr = Qr::regularised(
        &upload(model)?,
        &upload(differences(count, &[1.0, -2.0, 1.0]))?,
        smoothness,
    )?;
    if let Some(rank) = qr.matrix_ranks().find(|&rank| rank < count) {
        let value = format_args!("enough for {rank} of the {count} planes");
        return Err(Error::invalid(
            "positions",
            value,
            "more widely spread, or the smoothness larger",
        ));
    }
    // All pixels share the system, so solve it once for each unit vector. The transpose of those
    // solutions is the matrix that takes any pixel from the slices to the planes.
    let mut responses = DeviceArray::zeros(device, &[slice_count, count])?;
    qr.solve_into(&upload(Array2::eye(slice_count))?, &mut responses)?;
    let transposed: Vec<_> = (0..count * slice_count)
        .map(|at| at % slice_count * count + at / slice_count)
        .collect();
    let mut mixing = DeviceArray::zeros(device, &[count, slice_count])?;
    mixing.assign_gathered(
        &Indices::new(device, &[slice_count, count], &transposed)?.arranged(&[count, slice_count]),
        &responses,
    )?;
    let mut planes = DeviceArray::zeros(device, &[&[count], pixels].concat())?;
    planes.assign_matrix_product(&mixing, slices)?;
    Ok(planes)
}
