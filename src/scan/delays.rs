//! Estimates the gradient delays of a scan's spokes.

use std::collections::BTreeSet;

use ndarray::Axis;

use super::Scan;
use super::readouts::Readouts;
use crate::array::DeviceView;
use crate::message::refusal;
use crate::mri::partition::CoilPartition;
use crate::mri::{GradientDelays, KSpace};
use crate::{Device, Error, Ranks, Result};

/// In samples. Each of two estimates may be uncertain by 0.1.
const MAX_DISAGREEMENT: f64 = 0.3;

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

    /// The delays that these `images` have in common. A few are tried, away from the ends, since outer
    /// slices may be empty. Two are neighbours, since the readout may change its direction from one to the next.
    pub(super) fn shared_delays(
        &self,
        images: &[usize],
        readouts: Readouts,
        ranks: &Ranks,
    ) -> Result<GradientDelays> {
        let count = images.len();
        let tried = BTreeSet::from([count / 4, (count / 2).max(1) - 1, count / 2, 3 * count / 4]);
        let mut found = Vec::new();
        let mut fault = refusal!("the middle of the stack has no records");
        for image in tried.into_iter().map(|at| images[at]) {
            let Some(kspace) = self.image(image, &ranks.share(self.coils))? else {
                continue;
            };
            let kspace = in_readout_order(kspace, readouts, &self.name)?;
            match self.estimate_delays(&kspace, readouts, ranks) {
                Err(error) if blames_samples(&error) => fault = error,
                result => found.push(result?),
            }
        }
        let shared = found.get(found.len() / 2).ok_or(fault)?;
        let numbers =
            |delays: &GradientDelays| [delays.along()[0], delays.along()[1], delays.cross()];
        let differs = |other: &&GradientDelays| {
            let mut pairs = numbers(shared).into_iter().zip(numbers(other));
            pairs.any(|(a, b)| (a - b).abs() > MAX_DISAGREEMENT)
        };
        match found.iter().find(differs) {
            None => Ok(shared.clone()),
            Some(other) => Err(refusal!(
                "an image is too faint to show its delays, and the others do not share theirs: one has \
                 {shared}, and one {other}; reconstruct it apart, with known delays"
            )),
        }
    }
}
