//! The product of a matrix with its adjoint, on a GPU. The host has `faer` for this.

use super::launch::source;
use super::{Buffer, DeviceArray};
use crate::backend::{Arg, template};
use crate::{Complex, Device, Real, Result};

/// A matrix whose element `[i, k]` is `values[rows[i] + columns[k]]`, as that of all patches of an image is.
pub(crate) struct Offsets {
    rows: Buffer,
    columns: Buffer,
    size: [usize; 2],
    /// The least number of values.
    reach: usize,
}

impl Offsets {
    /// Neither list is empty.
    pub fn new(device: &Device, rows: &[usize], columns: &[usize]) -> Result<Self> {
        let last = |offsets: &[usize]| *offsets.iter().max().expect("the matrix is not empty");
        let reach = last(rows) + last(columns) + 1;
        assert!(reach <= u32::MAX as usize && rows.len() <= u16::MAX.into());
        let upload = |offsets: &[usize]| {
            Buffer::upload(
                device,
                &offsets.iter().map(|&at| at as u32).collect::<Vec<_>>(),
            )
        };
        Ok(Self {
            rows: upload(rows)?,
            columns: upload(columns)?,
            size: [rows.len(), columns.len()],
            reach,
        })
    }

    /// Of a plain square matrix.
    pub fn square(device: &Device, size: usize) -> Result<Self> {
        let rows: Vec<_> = (0..size).map(|row| row * size).collect();
        Self::new(device, &rows, &(0..size).collect::<Vec<_>>())
    }
}

impl<T: Real> DeviceArray<Complex<T>> {
    /// `self = a · A Aᴴ + b · addend + c · I`, for the matrix `A` at these `offsets` in `values`, and a Hermitian `addend`.
    pub(crate) fn assign_hermitian_product(
        &mut self,
        (values, offsets): (&Self, &Offsets),
        addend: &Self,
        factors: [f64; 3],
    ) -> Result<()> {
        let [rows, terms] = offsets.size;
        assert!(values.len() >= offsets.reach && self.shape() == [rows, rows]);
        self.check_same("addend", addend)?;
        let gpu = self.device.gpu().expect("the caller has a GPU");
        let kernel = gpu.named_kernel::<Self>("hermitian_product", |gpu| {
            let limits = gpu.capabilities();
            let is_large = limits.max_group_size >= 256 && limits.local_bytes >= 48 << 10;
            let file = template!("array_calibration.cl");
            source::<Complex<T>, T>(file, "hermitian_product", if is_large { 256 } else { 64 })
        })?;
        let tiles = rows.div_ceil(2 * kernel.group_size().isqrt());
        let [a, b, c] = factors.map(|factor| Arg::value(T::rounded(factor)));
        #[rustfmt::skip]
        let args = [
            self.pointer()?, Arg::value(rows as u32), values.pointer()?, offsets.rows.gpu()?.into(),
            offsets.columns.gpu()?.into(), Arg::value(terms as u32), addend.pointer()?, a, b, c,
        ];
        // SAFETY: the offsets stay within the values, and the kernel within the offsets and the square.
        unsafe { kernel.launch(tiles * (tiles + 1) / 2, args) }
    }
}
