//! From several images to one array of samples: each frame fills its own, or components add up.

use ndarray::aview1;

use super::{Groups, Model, Readout};
use crate::array::{Scratch, Selection};
use crate::mri::Array;
use crate::scalar::narrowed;
use crate::{Complex, DeviceArray, Real, Result};

pub(super) struct Series<T> {
    image: Scratch<Complex<T>>,
    kind: Kind<T>,
}

enum Kind<T> {
    /// Where each frame's samples lie, and room for them.
    Frames(Vec<(Selection, Scratch<Complex<T>>)>),
    /// Each component's factor in every sample, and room for all samples.
    Components(Vec<Array<T>>, Scratch<Complex<T>>),
}

impl<T: Real> Series<T> {
    pub fn new(model: &Model, groups: &Groups<T>) -> Result<Option<Self>> {
        let Some(frames) = &model.frames else {
            return Ok(None);
        };
        let device = &groups.device;
        let room = |samples| Scratch::new(device, &[groups.size(), samples]);
        let kind = match &model.basis {
            None => {
                let of_frame = |frame| {
                    let selection = frames.selection(frame, device)?;
                    room(selection.len()).map(|room| (selection, room))
                };
                Kind::Frames((0..frames.count()).map(of_frame).collect::<Result<_>>()?)
            }
            Some(basis) => {
                let factors = basis.columns().into_iter().map(|column| {
                    let factors = frames.spread(|frame| narrowed(column[frame]))?;
                    DeviceArray::from_host(device, &aview1(&factors))
                });
                Kind::Components(
                    factors.collect::<Result<_>>()?,
                    room(frames.sample_count())?,
                )
            }
        };
        let image = Scratch::new(device, &model.shape)?;
        Ok(Some(Self { image, kind }))
    }

    /// Where a frame's samples lie, unless there is a basis.
    pub fn selection(&self, frame: usize) -> Option<&Selection> {
        match &self.kind {
            Kind::Frames(frames) => Some(&frames[frame].0),
            Kind::Components(..) => None,
        }
    }

    pub fn forward(
        &self,
        readout: &Readout<T>,
        maps: &Array<T>,
        x: &Array<T>,
        y: &mut Array<T>,
    ) -> Result<()> {
        self.image.lend(|image| match &self.kind {
            Kind::Frames(frames) => {
                (frames.iter().enumerate()).try_for_each(|(frame, (selection, room))| {
                    image.assign_part(x, frame * image.len())?;
                    room.lend(|samples| {
                        readout.forward(maps, frame, image, samples)?;
                        y.set_selected(selection, samples)
                    })
                })
            }
            Kind::Components(factors, room) => room.lend(|samples| {
                y.fill(Complex::from(T::zero()))?;
                (factors.iter().enumerate()).try_for_each(|(component, factors)| {
                    image.assign_part(x, component * image.len())?;
                    readout.forward(maps, 0, image, samples)?;
                    samples.multiply(factors)?;
                    y.add(samples)
                })
            }),
        })
    }

    pub fn adjoint(
        &self,
        readout: &Readout<T>,
        maps: &Array<T>,
        y: &Array<T>,
        x: &mut Array<T>,
    ) -> Result<()> {
        self.image.lend(|image| {
            (0..x.shape()[0]).try_for_each(|index| {
                match &self.kind {
                    Kind::Frames(frames) => frames[index].1.lend(|samples| {
                        samples.assign_selected(&frames[index].0, y)?;
                        readout.adjoint(maps, index, samples, image)
                    }),
                    Kind::Components(factors, room) => room.lend(|samples| {
                        samples.assign_product_conj(&factors[index], y)?;
                        readout.adjoint(maps, 0, samples, image)
                    }),
                }?;
                x.set_part(image, index * image.len())
            })
        })
    }
}
