//! One image to the samples of a group of coils, along one part of the trajectory.

use super::SignalModel;
use crate::array::{Mixing, Scratch};
use crate::mri::Array;
use crate::mri::off_resonance::Segments;
use crate::mri::partition::CoilGroups;
use crate::mri::sets::{distribute, merge};
use crate::nufft::{Sampler, TransformSettings};
use crate::{Complex, DeviceArray, Nufft, Real, Result};

/// With off-resonance, the time segments and the transform each have this share of the tolerance.
const TOLERANCE_SHARE: f64 = 1.0 / 2.0;

pub(super) struct Readout<T> {
    pub sampler: Sampler<T>,
    pub coil_images: Scratch<Complex<T>>,
    segmented: Option<Segmented<T>>,
}

/// Time segmentation: `exp(-z[n] t[m]) ≈ Σ in_time[s, m] · in_space[s, n]`. The transform's batch is
/// `[segment, coil]`.
struct Segmented<T> {
    count: usize,
    in_space: Array<T>,
    images: Scratch<Complex<T>>,
    parts: Vec<SegmentedPart<T>>,
}

/// For one part of the trajectory.
struct SegmentedPart<T> {
    in_time: Array<T>,
    samples: Scratch<Complex<T>>,
}

impl<T: Real> Segmented<T> {
    fn new(model: &SignalModel, segments: &Segments<'_>, groups: &CoilGroups<T>) -> Result<Self> {
        let (count, device) = (segments.count(), &groups.device);
        let images = groups.images_scratch(count)?;
        let mut in_space = DeviceArray::zeros(device, &[&[count], &model.shape[..]].concat())?;
        for segment in 0..count {
            let signals = DeviceArray::from_host(device, &segments.in_space(segment)?)?;
            in_space.set_part(&signals, segment * signals.len())?;
        }
        let mut parts = Vec::new();
        for part in 0..model.parts() {
            let samples = model.samples_of(part);
            parts.push(SegmentedPart {
                samples: Scratch::new(device, &[count * groups.size(), samples.len()])?,
                in_time: DeviceArray::from_host(device, &segments.in_time(&samples)?)?,
            });
        }
        Ok(Self {
            count,
            in_space,
            images,
            parts,
        })
    }

    /// From coil images to those of all segments.
    fn spreading(&self) -> Mixing<'_, Complex<T>> {
        let pixels = self.in_space.len() / self.count;
        Mixing::new(&self.in_space, [self.count, 1], pixels)
    }

    /// From all segments' samples to the coils'.
    fn summing(&self, part: usize) -> Mixing<'_, Complex<T>> {
        let in_time = &self.parts[part].in_time;
        Mixing::new(in_time, [1, self.count], in_time.len() / self.count)
    }

    /// Calls `borrower` with scratch for all segments' images and samples.
    fn lend(
        &self,
        part: usize,
        borrower: impl FnOnce(&mut Array<T>, &mut Array<T>) -> Result<()>,
    ) -> Result<()> {
        let samples = &self.parts[part].samples;
        self.images
            .lend(|images| samples.lend(|samples| borrower(images, samples)))
    }
}

impl SignalModel {
    /// `None` without off-resonance.
    pub(super) fn segments(&self) -> Result<Option<Segments<'_>>> {
        match &self.off_resonance {
            Some(model) => Segments::of_signal(model, TOLERANCE_SHARE * self.tolerance),
            None => Ok(None),
        }
    }
}

impl<T: Real> Readout<T> {
    /// Without off-resonance, for a plan whose batch is one group.
    pub fn of_nufft(nufft: Nufft<T>, groups: &CoilGroups<T>) -> Result<Self> {
        Ok(Self {
            coil_images: groups.images_scratch(1)?,
            sampler: Sampler::Whole(Box::new(nufft)),
            segmented: None,
        })
    }

    pub fn new(
        model: &SignalModel,
        segments: Option<Segments<'_>>,
        groups: &CoilGroups<T>,
    ) -> Result<Self> {
        // Allocate the arrays first, so that the transform is planned for the memory that they leave.
        let coil_images = groups.images_scratch(1)?;
        let segmented = segments.map(|segments| Segmented::new(model, &segments, groups));
        let segmented = segmented.transpose()?;
        let (count, share) = match &segmented {
            Some(segmented) => (segmented.count, TOLERANCE_SHARE),
            None => (1, 1.0),
        };
        let sampler = Sampler::new(
            &model.shape,
            (model.parts(), |part| model.trajectory_of(part)),
            TransformSettings {
                tolerance: (share * model.tolerance).max(f64::MIN_POSITIVE),
                ..model.transform_settings(count * groups.size())
            },
            &groups.device,
        );
        Ok(Self {
            sampler: sampler.map_err(|error| error.of_share(model.tolerance, share))?,
            coil_images,
            segmented,
        })
    }

    pub fn segments(&self) -> Option<usize> {
        self.segmented.as_ref().map(|segmented| segmented.count)
    }

    pub fn forward(
        &self,
        maps: &Array<T>,
        part: usize,
        image: &Array<T>,
        y: &mut Array<T>,
    ) -> Result<()> {
        self.coil_images.lend(|coil_images| {
            distribute(maps, image, coil_images)?;
            let Some(segmented) = &self.segmented else {
                return self.sampler.forward(part, coil_images, y);
            };
            segmented.lend(part, |images, samples| {
                images.mix(segmented.spreading(), coil_images)?;
                self.sampler.forward(part, images, samples)?;
                y.mix(segmented.summing(part), samples)
            })
        })
    }

    pub fn adjoint(
        &self,
        maps: &Array<T>,
        part: usize,
        y: &Array<T>,
        image: &mut Array<T>,
    ) -> Result<()> {
        self.coil_images.lend(|coil_images| {
            match &self.segmented {
                None => self.sampler.adjoint(part, y, coil_images)?,
                Some(segmented) => segmented.lend(part, |images, samples| {
                    samples.mix(segmented.summing(part).adjoint(), y)?;
                    self.sampler.adjoint(part, samples, images)?;
                    coil_images.mix(segmented.spreading().adjoint(), images)
                })?,
            }
            merge(maps, coil_images, image)
        })
    }
}
