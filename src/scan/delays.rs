//! Estimates the gradient delays of a scan's spokes.

use ndarray::Axis;

use super::Scan;
use super::readouts::Readouts;
use crate::array::DeviceView;
use crate::message::refusal;
use crate::mri::partition::CoilPartition;
use crate::mri::{GradientDelays, KSpace};
use crate::{Device, Error, Ranks, Result};

/// Whether it is the samples that are at fault, so that those of another image might do.
pub(super) fn blames_samples(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidArgument {
            argument: "samples",
            ..
        }
    )
}

/// With one readout after another, as [`GradientDelays`] needs them.
pub(super) fn in_readout_order(
    kspace: KSpace<f32>,
    readouts: Readouts,
    name: &str,
) -> Result<KSpace<f32>> {
    let count = kspace.sampling.len();
    readouts.check(count, name)?;
    match readouts.order(count) {
        Some(order) => kspace.select(&order),
        None => Ok(kspace),
    }
}

impl Scan {
    /// From samples that are [in order](in_readout_order), of which each of the `ranks` has some coils.
    pub(super) fn estimate_delays(
        &self,
        kspace: &KSpace<f32>,
        readouts: Readouts,
        ranks: &Ranks,
    ) -> Result<GradientDelays> {
        let coils = CoilPartition::even(ranks, self.coils);
        let samples = DeviceView::of_host(&Device::cpu(), kspace.samples())?;
        let noise = self
            .noise()
            .map(|noise| noise.slice_axis_move(Axis(0), coils.own().into()));
        GradientDelays::estimate_whitened(
            kspace.trajectory(),
            readouts.length,
            &samples,
            noise,
            &coils,
        )
    }

    pub(super) fn readouts(&self) -> Result<Readouts> {
        Readouts::find(&self.sampling.trajectory, self.readout_length, &self.name)
    }

    /// From the middle of the stack, since outer slices may be empty. A few images are tried.
    pub(super) fn typical_delays(
        &self,
        readouts: Readouts,
        ranks: &Ranks,
    ) -> Result<GradientDelays> {
        let count = self.image_count();
        let mut images = vec![count / 2, count / 4, 3 * count / 4];
        images.dedup();
        let mut fault = refusal!("the middle of the stack has no records");
        for image in images {
            let Some(kspace) = self.image(image, &ranks.share(self.coils))? else {
                continue;
            };
            let kspace = in_readout_order(kspace, readouts, &self.name)?;
            match self.estimate_delays(&kspace, readouts, ranks) {
                Err(error) if blames_samples(&error) => fault = error,
                result => return result,
            }
        }
        Err(fault)
    }
}
