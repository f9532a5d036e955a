//! Between one array and a batch of them, with or without coil maps.

use num_traits::One;

use super::host::{COLUMNS, for_blocks, update_with, vectorised};
use super::launch::launch;
use super::number::{accumulate, conjugate, times};
use super::{DeviceArray, Factor};
use crate::backend::{Arg, Template, template};
use crate::scalar::sealed::Part as _;
use crate::{Element, Error, Result};

const FILE: Template = template!("array_batch.cl");

/// Sums a batch of `entries` into `out`. `terms(start)` runs over the batch from a flat index.
fn sum_entries<E: Element, Terms: Iterator<Item = E>>(
    out: &mut [E],
    entries: usize,
    divisor: E::Real,
    terms: impl Fn(usize) -> Terms + Sync,
) {
    let stride = out.len();
    for_blocks(out, entries, |start, block| {
        vectorised(
            #[inline(always)]
            || {
                for (first, highs) in (start..).step_by(COLUMNS).zip(block.chunks_mut(COLUMNS)) {
                    let mut lows = [E::zero(); COLUMNS];
                    highs.fill(E::zero());
                    for entry in 0..entries {
                        let sums = highs.iter_mut().zip(&mut lows);
                        for ((high, low), term) in sums.zip(terms(entry * stride + first)) {
                            accumulate(high, low, term);
                        }
                    }
                    for high in highs {
                        *high = E::from_complex(high.into_complex().unscale(divisor));
                    }
                }
            },
        );
    });
}

impl<E: Element> DeviceArray<E> {
    /// Copies `x` to every entry of this batch: `self[c, ..] = x`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_populated(&mut self, x: &Self) -> Result<()> {
        self.check_broadcasts("x", x)?;
        let Some(gpu) = self.device.gpu() else {
            update_with(self.host_mut()?, x.host()?, |_, x| x);
            return Ok(());
        };
        let args = [self.pointer()?, self.count(), x.pointer()?, x.count()];
        // SAFETY: each array comes with its count, and `x` is empty only if `self` is.
        unsafe { launch::<E, E, _>(gpu, FILE, "populate", self.len(), args) }
    }

    /// `self = Σ batch[c, ..]`, compensated: the adjoint of [`Self::assign_populated`].
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    #[doc(alias = "aggregate")]
    pub fn assign_batch_sum(&mut self, batch: &Self) -> Result<()> {
        let entries = self.entries_in("batch", batch)?;
        self.aggregate(batch, entries, E::Real::one())
    }

    /// `self = Σ batch[c, ..] / n` for a batch of `n` entries, summed as in [`Self::assign_batch_sum`].
    ///
    /// # Errors
    /// [Those of every operation](Self#operations), or [`Error::InvalidArgument`] if there are
    /// means to take and no entries.
    #[doc(alias = "aggregate")]
    pub fn assign_batch_mean(&mut self, batch: &Self) -> Result<()> {
        let entries = self.entries_in("batch", batch)?;
        if entries == 0 && !self.is_empty() {
            let value = format_args!("of shape {:?}", batch.shape);
            return Err(Error::invalid("batch", value, "at least one entry long"));
        }
        self.aggregate(batch, entries, E::Real::rounded(entries as f64))
    }

    /// What each coil sees of an image: `self[c, ..] = maps[c, ..] · image`.
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_distributed<F: Factor<E>>(
        &mut self,
        maps: &DeviceArray<F>,
        image: &Self,
    ) -> Result<()> {
        self.check_same("maps", maps)?;
        self.check_broadcasts("image", image)?;
        self.assign_product(maps, image)
    }

    /// `self = Σ conj(maps[c, ..]) · coils[c, ..]`, compensated: the adjoint of
    /// [`Self::assign_distributed`].
    ///
    /// # Errors
    /// [Those of every operation](Self#operations).
    pub fn assign_merged<F: Factor<E>>(
        &mut self,
        maps: &DeviceArray<F>,
        coils: &Self,
    ) -> Result<()> {
        let entries = self.entries_in("coils", coils)?;
        coils.check_same("maps", maps)?;
        let Some(gpu) = self.device.gpu() else {
            let (maps, coils) = (maps.host()?, coils.host()?);
            sum_entries(self.host_mut()?, entries, E::Real::one(), |start| {
                let pairs = maps[start..].iter().zip(&coils[start..]);
                pairs.map(|(&map, &coil)| times(coil, conjugate(map)))
            });
            return Ok(());
        };
        let args = [
            self.pointer()?,
            self.count(),
            maps.pointer()?,
            coils.pointer()?,
            coils.count(),
        ];
        // SAFETY: each array comes with its count, which `maps` shares with `coils`.
        unsafe { launch::<E, F, _>(gpu, FILE, "merge", self.len(), args) }
    }

    fn aggregate(&mut self, batch: &Self, entries: usize, divisor: E::Real) -> Result<()> {
        let Some(gpu) = self.device.gpu() else {
            let batch = batch.host()?;
            sum_entries(self.host_mut()?, entries, divisor, |start| {
                batch[start..].iter().copied()
            });
            return Ok(());
        };
        let divisor = Arg::value(divisor);
        let args = [
            self.pointer()?,
            self.count(),
            batch.pointer()?,
            batch.count(),
            divisor,
        ];
        // SAFETY: each array comes with its count.
        unsafe { launch::<E, E, _>(gpu, FILE, "aggregate", self.len(), args) }
    }
}
