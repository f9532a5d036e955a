//! Copies between an array and some of the positions along a longer one's last axis.

use rayon::prelude::*;

use super::host::TASK;
use super::indices::FILE;
use super::launch::{launch, size};
use super::{Buffer, DeviceArray};
use crate::{Device, Element, Result};

/// Unlike [`Indices`](super::Indices), it takes no memory for the positions that it leaves out.
pub(crate) struct Selection {
    cells: usize,
    picks: usize,
    cell_of_pick: Buffer,
}

impl Selection {
    /// `positions` rise, and stay below `cells`.
    pub fn new(device: &Device, cells: usize, positions: &[u32]) -> Result<Self> {
        assert!(positions.is_sorted_by(|a, b| a < b));
        assert!(
            positions
                .last()
                .is_some_and(|&last| (last as usize) < cells)
        );
        Ok(Self {
            cells,
            picks: positions.len(),
            cell_of_pick: Buffer::upload(device, positions)?,
        })
    }

    pub fn len(&self) -> usize {
        self.picks
    }

    fn check<E>(&self, part: &DeviceArray<E>, whole: &DeviceArray<E>) -> Result<()> {
        let batch = whole.leading_axes(1);
        whole.check_shaped("whole", whole, batch, &[self.cells])?;
        whole.check_shaped("part", part, batch, &[self.picks])
    }
}

impl<E: Element> DeviceArray<E> {
    /// `self[..., picks]`, in any order. It takes no time or memory for the positions that it leaves out.
    pub(crate) fn picked(&self, picks: &[usize]) -> Result<Self> {
        let batch = self.leading_axes(1);
        let cells = self.shape[batch.len()];
        assert!(cells <= u32::MAX as usize && picks.iter().all(|&pick| pick < cells));
        let mut picked = Self::unwritten(&self.device, &[batch, &[picks.len()]].concat())?;
        let positions: Vec<_> = picks.iter().map(|&pick| pick as u32).collect();
        // SAFETY: the batches are equal, and the positions were checked.
        unsafe {
            picked.gather(
                self,
                [cells, picks.len()],
                &Buffer::upload(&self.device, &positions)?,
            )?
        };
        Ok(picked)
    }

    /// `self[c, j] = whole[c, selection[j]]`.
    pub(crate) fn assign_selected(&mut self, selection: &Selection, whole: &Self) -> Result<()> {
        selection.check(self, whole)?;
        // SAFETY: the batches are equal, and `Selection::new` checked the positions.
        unsafe {
            self.gather(
                whole,
                [selection.cells, selection.picks],
                &selection.cell_of_pick,
            )
        }
    }

    /// `self[c, selection[j]] = part[c, j]`. The rest stays as it is.
    pub(crate) fn set_selected(&mut self, selection: &Selection, part: &Self) -> Result<()> {
        selection.check(part, self)?;
        let Selection {
            cells,
            picks,
            cell_of_pick,
        } = selection;
        let Some(gpu) = self.device.gpu() else {
            let cell_of_pick = cell_of_pick.host::<u32>()?;
            let rows = self
                .host_mut()?
                .par_chunks_mut(*cells)
                .zip(part.host()?.par_chunks(*picks));
            rows.with_min_len(TASK / picks).for_each(|(row, values)| {
                for (&x, &cell) in values.iter().zip(cell_of_pick) {
                    row[cell as usize] = x;
                }
            });
            return Ok(());
        };
        let args = [
            self.pointer()?,
            part.count(),
            part.pointer()?,
            size(*cells),
            size(*picks),
            cell_of_pick.gpu()?.into(),
        ];
        // SAFETY: as for the gather, and no position occurs twice.
        unsafe { launch::<E, E, _>(gpu, FILE, "place", part.len(), args) }
    }
}
