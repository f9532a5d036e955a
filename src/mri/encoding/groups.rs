//! The coils of an encoding, a group at a time, and the sum over all groups and ranks.

use std::sync::Arc;

use crate::array::{Feed, Scratch};
use crate::mri::Array;
use crate::{Complex, Device, DeviceArray, Ranks, Real, Result};

pub(super) struct Groups<T> {
    pub device: Device,
    pub ranks: Ranks,
    pub maps: Feed<'static, Complex<T>>,
    pub input_shape: Vec<usize>,
    pub output_shape: [usize; 2],
    /// Absent if one group has all coils.
    rooms: Option<Rooms<T>>,
}

/// For one group.
struct Rooms<T> {
    samples: Arc<Scratch<Complex<T>>>,
    term: Scratch<Complex<T>>,
}

impl<T: Real> Groups<T> {
    /// On one rank.
    pub fn new(
        maps: Feed<'static, Complex<T>>,
        input_shape: Vec<usize>,
        samples: usize,
        device: &Device,
    ) -> Result<Self> {
        let mut groups = Self {
            device: device.clone(),
            ranks: Ranks::single(),
            output_shape: [maps.whole().entries(), samples],
            maps,
            input_shape,
            rooms: None,
        };
        if groups.size() != groups.output_shape[0] {
            groups.rooms = Some(Rooms {
                samples: groups.samples_room()?,
                term: Scratch::new(device, &groups.input_shape)?,
            });
        }
        Ok(groups)
    }

    /// The coils in one.
    pub fn size(&self) -> usize {
        self.maps.group()
    }

    fn samples_shape(&self) -> [usize; 2] {
        [self.size(), self.output_shape[1]]
    }

    /// New room for a group's images, with so many `transforms` for each coil.
    pub fn images_room(&self, transforms: usize) -> Result<Scratch<Complex<T>>> {
        let image = self.maps.whole().entry_shape();
        Scratch::new(&self.device, &[&[transforms * self.size()], image].concat())
    }

    pub fn is_whole(&self) -> bool {
        self.rooms.is_none()
    }

    /// Room for a group's samples. Unless the coils are divided, it is new.
    pub fn samples_room(&self) -> Result<Arc<Scratch<Complex<T>>>> {
        match &self.rooms {
            Some(rooms) => Ok(Arc::clone(&rooms.samples)),
            None => Scratch::new(&self.device, &self.samples_shape()).map(Arc::new),
        }
    }

    /// What a solver may yet allocate once it has its normal operator: a few inputs and groups of samples.
    pub fn spare_bytes(&self) -> u64 {
        let shapes = [&self.input_shape[..], &self.samples_shape()];
        let elements: usize = shapes
            .map(|shape| shape.iter().product::<usize>())
            .iter()
            .sum();
        (2 * elements * size_of::<Complex<T>>()) as u64
    }

    /// Calls `visit` with the number and the maps of each group.
    pub fn for_each(&self, mut visit: impl FnMut(usize, &Array<T>) -> Result<()>) -> Result<()> {
        (0..self.maps.groups())
            .try_for_each(|index| self.maps.lend(index, |maps| visit(index, maps)))
    }

    /// Sets `x` to the sum of what `term` writes for each group, on every rank.
    pub fn sum(
        &self,
        x: &mut Array<T>,
        mut term: impl FnMut(usize, &Array<T>, &mut Array<T>) -> Result<()>,
    ) -> Result<()> {
        if self.maps.groups() == 0 {
            x.fill(Complex::from(T::zero()))?;
        }
        self.for_each(|index, maps| match &self.rooms {
            Some(rooms) if index > 0 => rooms.term.lend(|room| {
                term(index, maps, room)?;
                x.add(room)
            }),
            _ => term(index, maps, x),
        })?;
        self.ranks.sum(x)
    }

    /// For checked weights.
    pub fn weights<'a>(&self, weights: Option<&'a DeviceArray<T>>) -> Result<GroupWeights<'a, T>> {
        Ok(match weights {
            Some(weights) if weights.shape().len() == self.output_shape.len() => {
                GroupWeights::ByCoil(Feed::new(weights, &self.device, self.size())?.into())
            }
            weights => GroupWeights::Shared(weights),
        })
    }
}

pub(super) enum GroupWeights<'a, T> {
    Shared(Option<&'a DeviceArray<T>>),
    ByCoil(Box<Feed<'a, T>>),
}

impl<T: Real> GroupWeights<'_, T> {
    /// Calls `reader` with the weights of the group of this number.
    pub fn lend(
        &self,
        index: usize,
        reader: impl FnOnce(Option<&DeviceArray<T>>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Shared(weights) => reader(*weights),
            Self::ByCoil(feed) => feed.lend(index, |weights| reader(Some(weights))),
        }
    }
}
