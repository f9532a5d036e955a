//! Gather and scatter through a checked list of indices.

use std::fmt;

use super::host::for_row_parts;
use super::launch::{launch, size};
use super::number::accumulate;
use super::{Buffer, DeviceArray, grouped};
use crate::backend::{Template, template};
use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::{Device, Element, Error, Result};

pub(super) const FILE: Template = template!("array_index.cl");

/// A list of positions in arrays of one shape, checked once and kept on a device.
///
/// ```
/// use larmor::{Device, DeviceArray, Indices, ndarray::array};
///
/// let device = Device::cpu();
/// let indices = Indices::new(&device, &[2, 2], &[3, 0, 3])?;
/// let mut image = DeviceArray::from_host(&device, &array![[1.0f32, 2.0], [3.0, 4.0]])?;
/// let mut picked = DeviceArray::zeros(&device, &[3])?;
/// picked.assign_gathered(&indices, &image)?;
/// assert_eq!(picked.to_host()?, array![4.0, 1.0, 4.0].into_dyn());
/// image.assign_scattered(&indices, &picked)?;
/// assert_eq!(image.to_host()?, array![[1.0, 0.0], [0.0, 8.0]].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
pub struct Indices {
    device: Device,
    shape: Vec<usize>,
    cells: usize,
    picks: usize,
    /// The shape of what is picked: one axis, unless it was [arranged](Indices::arranged).
    picked_shape: Vec<usize>,
    cell_of_pick: Buffer,
    /// The inverse map, so that scatter writes each cell once: the picks of `cell` are
    /// `picks_by_cell[cell_starts[cell]..cell_starts[cell + 1]]`.
    picks_by_cell: Buffer,
    cell_starts: Buffer,
}

impl Indices {
    /// Row-major flat `indices` into arrays of `shape`, in any order, duplicates allowed.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for an index outside the shape, [`Error::TooLarge`] for 2³² or
    /// more elements or indices, or [`Error::OutOfMemory`].
    pub fn new(device: &Device, shape: &[usize], indices: &[usize]) -> Result<Self> {
        const LIMIT: usize = u32::MAX as usize;
        let cells = bounded_product(
            "the number of indexed elements",
            shape.iter().copied(),
            LIMIT,
        )?;
        let picks = bounded_product("the number of indices", [indices.len()], LIMIT)?;
        if let Some(position) = indices.iter().position(|&index| index >= cells) {
            let value = format_args!("{} at position {position}", indices[position]);
            return Err(Error::invalid(
                "indices",
                value,
                format_args!("below {cells}"),
            ));
        }

        let (cell_starts, picks_by_cell) = grouped(cells, picks, |pick| indices[pick])?;
        let mut cell_of_pick = zeroed_vec(picks)?;
        for (to, &cell) in cell_of_pick.iter_mut().zip(indices) {
            *to = cell as u32;
        }

        let upload = |values: &[u32]| Buffer::upload(device, values);
        Ok(Self {
            device: device.clone(),
            shape: shape.to_vec(),
            cells,
            picks,
            picked_shape: vec![picks],
            cell_of_pick: upload(&cell_of_pick)?,
            picks_by_cell: upload(&picks_by_cell)?,
            cell_starts: upload(&cell_starts)?,
        })
    }

    /// Gives what is picked a shape, which must have as many elements.
    pub(crate) fn arranged(mut self, shape: &[usize]) -> Self {
        assert_eq!(shape.iter().product::<usize>(), self.picks);
        self.picked_shape = shape.to_vec();
        self
    }

    /// Where the indices live.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The shape that they point into.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of indices.
    pub fn len(&self) -> usize {
        self.picks
    }

    /// Whether there are no indices.
    pub fn is_empty(&self) -> bool {
        self.picks == 0
    }
}

impl fmt::Debug for Indices {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Indices")
            .field("device", &self.device)
            .field("shape", &self.shape)
            .field("len", &self.picks)
            .finish_non_exhaustive()
    }
}

impl<E: Element> DeviceArray<E> {
    /// `self[c, j] = x[c, indices[j]]`, from `[batch.., shape..]` to `[batch.., indices]`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_gathered(&mut self, indices: &Indices, x: &Self) -> Result<()> {
        let Indices { cells, picks, .. } = *indices;
        self.check_indexed(indices, &indices.picked_shape, x, &indices.shape)?;
        // SAFETY: the batches are equal, and `Indices::new` kept every index below `cells`.
        unsafe { self.gather(x, [cells, picks], &indices.cell_of_pick) }
    }

    /// # Safety
    /// `self` and `x` must be equally many runs of `picks` and of `cells` elements, and
    /// `cell_of_pick` must hold `picks` numbers below `cells`.
    pub(super) unsafe fn gather(
        &mut self,
        x: &Self,
        [cells, picks]: [usize; 2],
        cell_of_pick: &Buffer,
    ) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            let (x, cell_of_pick) = (x.host()?, cell_of_pick.host::<u32>()?);
            for_row_parts(self.host_mut()?, picks, |start, part| {
                let entry = &x[start / picks * cells..];
                for (y, &cell) in part.iter_mut().zip(&cell_of_pick[start % picks..]) {
                    *y = entry[cell as usize];
                }
            });
            return Ok(());
        };
        let args = [
            self.pointer()?,
            self.count(),
            x.pointer()?,
            size(cells),
            size(picks),
            cell_of_pick.gpu()?.into(),
        ];
        // SAFETY: the caller vouches for the sizes and the indices.
        unsafe { launch::<E, E, _>(gpu, FILE, "gather", self.len(), args) }
    }

    /// The adjoint of [`Self::assign_gathered`]: `self[c, i]` is the sum of the `x[c, j]` with
    /// `indices[j] = i`, and zero if there are none. Duplicates are added in order, compensated.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_scattered(&mut self, indices: &Indices, x: &Self) -> Result<()> {
        let Indices { cells, picks, .. } = *indices;
        self.check_indexed(indices, &indices.shape, x, &indices.picked_shape)?;
        let Some(gpu) = self.device.gpu() else {
            let (x, picks_by_cell) = (x.host()?, indices.picks_by_cell.host::<u32>()?);
            let cell_starts = indices.cell_starts.host::<u32>()?;
            for_row_parts(self.host_mut()?, cells, |start, part| {
                let entry = &x[start / cells * picks..];
                for (y, ends) in part.iter_mut().zip(cell_starts[start % cells..].windows(2)) {
                    let (mut high, mut low) = (E::zero(), E::zero());
                    for &pick in &picks_by_cell[ends[0] as usize..ends[1] as usize] {
                        accumulate(&mut high, &mut low, entry[pick as usize]);
                    }
                    *y = high;
                }
            });
            return Ok(());
        };
        let order = indices.picks_by_cell.gpu()?.into();
        let starts = indices.cell_starts.gpu()?.into();
        let (cells, picks) = (size(cells), size(picks));
        let args = [
            self.pointer()?,
            self.count(),
            x.pointer()?,
            cells,
            picks,
            order,
            starts,
        ];
        // SAFETY: the batches are equal, and `Indices::new` built the map from cells to picks.
        unsafe { launch::<E, E, _>(gpu, FILE, "scatter", self.len(), args) }
    }

    /// Refuses the operands unless they are batches, of one shape, of `entry` and of `x_entry`.
    fn check_indexed(
        &self,
        indices: &Indices,
        entry: &[usize],
        x: &Self,
        x_entry: &[usize],
    ) -> Result<()> {
        self.device.check_holds("indices", &indices.device)?;
        let batch = x.leading_axes(x_entry.len());
        self.check_shaped("x", x, batch, x_entry)?;
        self.check_shaped("self", self, batch, entry)
    }
}
