//! One image to the samples of a group of coils, along one part of the trajectory.

use super::{Groups, Model, Sampler};
use crate::array::{Mixing, Scratch};
use crate::mri::Array;
use crate::mri::off_resonance::Segments;
use crate::{Complex, DeviceArray, Nufft, Real, Result};

/// The segments' share of the tolerance, and the transform's.
const SHARE: f64 = 1.0 / 2.0;

pub(super) struct Readout<T> {
    pub sampler: Sampler<T>,
    pub coil_images: Scratch<Complex<T>>,
    segmented: Option<Segmented<T>>,
}

/// The transform's batch is `[segment, coil]`.
struct Segmented<T> {
    count: usize,
    in_space: Array<T>,
    images: Scratch<Complex<T>>,
    /// For each part, the segments' shares in its samples, and room for their own.
    in_time: Vec<(Array<T>, Scratch<Complex<T>>)>,
}

impl<T: Real> Segmented<T> {
    fn new(model: &Model, segments: &Segments<'_>, groups: &Groups<T>) -> Result<Self> {
        let (count, device) = (segments.count(), &groups.device);
        let images = groups.images_room(count)?;
        let mut in_space = DeviceArray::zeros(device, &[&[count], &model.shape[..]].concat())?;
        for segment in 0..count {
            let signals = DeviceArray::from_host(device, &segments.in_space(segment)?)?;
            in_space.set_part(&signals, segment * signals.len())?;
        }
        let in_time = (0..model.parts()).map(|part| {
            let samples = model.samples_of(part);
            let room = Scratch::new(device, &[count * groups.size(), samples.len()])?;
            Ok((
                DeviceArray::from_host(device, &segments.in_time(&samples)?)?,
                room,
            ))
        });
        Ok(Self {
            count,
            in_space,
            images,
            in_time: in_time.collect::<Result<_>>()?,
        })
    }

    /// From coil images to those of all segments, and from all segments' samples to the coils'.
    fn mixings(&self, part: usize) -> [Mixing<'_, Complex<T>>; 2] {
        [
            (&self.in_space, [self.count, 1]),
            (&self.in_time[part].0, [1, self.count]),
        ]
        .map(|(factors, size)| Mixing::new(factors, size, factors.len() / self.count))
    }

    fn lend(
        &self,
        part: usize,
        borrower: impl FnOnce(&mut Array<T>, &mut Array<T>) -> Result<()>,
    ) -> Result<()> {
        (self.images).lend(|images| {
            self.in_time[part]
                .1
                .lend(|samples| borrower(images, samples))
        })
    }
}

impl Model {
    /// `None` without off-resonance.
    pub(super) fn segments(&self) -> Result<Option<Segments<'_>>> {
        let of_signal = |model| Segments::of_signal(model, SHARE * self.tolerance);
        self.off_resonance.as_ref().map_or(Ok(None), of_signal)
    }
}

impl<T: Real> Readout<T> {
    /// Without off-resonance, for a plan whose batch is one group.
    pub fn of_plan(nufft: Nufft<T>, groups: &Groups<T>) -> Result<Self> {
        Ok(Self {
            coil_images: groups.images_room(1)?,
            sampler: Sampler::Whole(Box::new(nufft)),
            segmented: None,
        })
    }

    pub fn new(model: &Model, segments: Option<Segments<'_>>, groups: &Groups<T>) -> Result<Self> {
        // The arrays come first, and the plan suits the memory that they leave.
        let coil_images = groups.images_room(1)?;
        let segmented = (segments.as_ref()).map(|segments| Segmented::new(model, segments, groups));
        let segmented = segmented.transpose()?;
        let (count, share) =
            (segments.as_ref()).map_or((1, 1.0), |segments| (segments.count(), SHARE));
        let sampler = Sampler::new(
            &model.shape,
            (model.parts(), |part| model.trajectory_of(part)),
            count * groups.size(),
            (share * model.tolerance).max(f64::MIN_POSITIVE),
            model.reproducible,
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
            coil_images.assign_distributed(maps, image)?;
            let Some(segmented) = &self.segmented else {
                return self.sampler.forward(part, coil_images, y);
            };
            let [in_space, in_time] = segmented.mixings(part);
            segmented.lend(part, |images, samples| {
                images.mix(in_space, coil_images)?;
                self.sampler.forward(part, images, samples)?;
                y.mix(in_time, samples)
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
                None => self.sampler.adjoint(part, y, coil_images),
                Some(segmented) => segmented.lend(part, |images, samples| {
                    let [in_space, in_time] = segmented.mixings(part).map(Mixing::adjoint);
                    samples.mix(in_time, y)?;
                    self.sampler.adjoint(part, samples, images)?;
                    coil_images.mix(in_space, images)
                }),
            }?;
            image.assign_merged(maps, coil_images)
        })
    }
}
