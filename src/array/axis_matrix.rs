//! A sparse square matrix applied along one axis, within a corner of an array.

use super::host::{for_row_parts, vectorised};
use super::launch::{launch, size};
use super::number::scaled;
use super::{Buffer, DeviceArray};
use crate::backend::{Arg, template};
use crate::{Device, Element, Error, Real, Result};

/// Each row has `taps` weights, in any columns.
pub(crate) struct AxisMatrix<T> {
    length: usize,
    taps: usize,
    columns: Buffer,
    weights: DeviceArray<T>,
}

/// Where an [`AxisMatrix`] acts in each of a batch of three-dimensional arrays.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub shape: [usize; 3],
    /// The lengths of the corner at the origin. Nothing outside it is read or written.
    pub corner: [usize; 3],
    pub axis: usize,
    /// Added to the matrix's row and to its columns, modulo its length, which they are below.
    pub row_shift: usize,
    pub column_shift: usize,
}

impl<T: Real> AxisMatrix<T> {
    /// `entry(row, tap)` is a column, modulo `length`, and its weight. `length` is below 2³².
    pub fn new(
        device: &Device,
        (length, taps): (usize, usize),
        entry: impl Fn(usize, usize) -> (usize, f64),
    ) -> Result<Self> {
        let mut weights = DeviceArray::zeros(device, &[length * taps])?;
        let mut columns = Buffer::zeros(device, weights.len() * size_of::<u32>())?;
        let entries = (0..weights.len()).map(|index| entry(index / taps, index % taps));
        let (host_columns, host_weights): (Vec<_>, Vec<_>) = entries
            .map(|(column, weight)| ((column % length) as u32, T::rounded(weight)))
            .unzip();
        columns.write(&host_columns)?;
        weights.buffer.write(&host_weights)?;
        Ok(Self {
            length,
            taps,
            columns,
            weights,
        })
    }
}

#[inline(always)]
fn wrapped(index: usize, length: usize) -> usize {
    index.checked_sub(length).unwrap_or(index)
}

fn apply_on_host<E: Element>(
    out: &mut [E],
    matrix: &AxisMatrix<E::Real>,
    x: &[E],
    placement: Placement,
) -> Result<()> {
    let Placement {
        shape,
        corner,
        axis,
        row_shift,
        column_shift,
    } = placement;
    let (columns, weights) = (matrix.columns.host::<u32>()?, matrix.weights.host()?);
    let (length, taps) = (matrix.length, matrix.taps);
    let entries = |position: usize| {
        let first = wrapped(position + row_shift, length) * taps;
        let row = columns[first..][..taps]
            .iter()
            .zip(&weights[first..][..taps]);
        row.map(move |(&column, &weight)| (wrapped(column as usize + column_shift, length), weight))
    };
    for_row_parts(out, shape[2], |start, part| {
        let line = start / shape[2];
        let at = [
            line / shape[1] % shape[0],
            line % shape[1],
            start % shape[2],
        ];
        if at.iter().zip(&corner).any(|(at, end)| at >= end) {
            return;
        }
        let inside = part.len().min(corner[2] - at[2]);
        let part = &mut part[..inside];
        if axis == 2 {
            let x = &x[start - at[2]..][..length];
            for (y, position) in part.iter_mut().zip(at[2]..) {
                let terms = entries(position).map(|(column, weight)| scaled(x[column], weight));
                *y = terms.fold(E::zero(), |sum, term| sum + term);
            }
            return;
        }
        let stride = shape[axis + 1..].iter().product::<usize>();
        let x = &x[start - at[axis] * stride..];
        vectorised(
            #[inline(always)]
            || {
                part.fill(E::zero());
                for (column, weight) in entries(at[axis]) {
                    let pairs = part.iter_mut().zip(&x[column * stride..]);
                    pairs.for_each(|(y, &x)| *y += scaled(x, weight));
                }
            },
        );
    });
    Ok(())
}

impl<E: Element> DeviceArray<E> {
    /// Overwrites the corner with `matrix` times that of `x`.
    pub(crate) fn assign_axis_product(
        &mut self,
        matrix: &AxisMatrix<E::Real>,
        x: &Self,
        placement: Placement,
    ) -> Result<()> {
        self.check_same("x", x)?;
        self.device.check_holds("x", &matrix.weights.device)?;
        let Placement {
            shape,
            corner,
            axis,
            row_shift,
            column_shift,
        } = placement;
        let batch = self.len().checked_div(shape.iter().product()).unwrap_or(0);
        if corner[axis] != matrix.length
            || row_shift.max(column_shift) >= matrix.length
            || corner
                .iter()
                .zip(&shape)
                .any(|(corner, whole)| corner > whole)
        {
            return Err(Error::shape("corner", &corner, &shape));
        }
        let Some(gpu) = self.device.gpu() else {
            return apply_on_host(self.host_mut()?, matrix, x.host()?, placement);
        };
        let count = batch * corner.iter().product::<usize>();
        let [a0, a1, a2] = [0, 1, 2].map(|a| Arg::value([shape[a] as u32, corner[a] as u32]));
        let [axis, taps, row_shift, column_shift] =
            [axis, matrix.taps, row_shift, column_shift].map(|n| Arg::value(n as u32));
        #[rustfmt::skip]
        let args = [
            self.pointer()?, x.pointer()?, size(count), a0, a1, a2, axis,
            matrix.columns.gpu()?.into(), matrix.weights.pointer()?, taps, row_shift, column_shift,
        ];
        let file = template!("array_axis_matrix.cl");
        // SAFETY: the corners lie in both arrays, and rows and columns stay below the matrix's length.
        unsafe { launch::<E, E::Real, _>(gpu, file, "axis_product", count, args) }
    }
}
