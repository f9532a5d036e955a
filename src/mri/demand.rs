//! How many coils a device can work on at once.
//!
//! The figures are generous guesses. Plans suit themselves to what is then left, and the device's budget
//! has the last word.

use crate::nufft::BYTES_PER_SAMPLE;
use crate::{Complex, Device, Real, Result};

/// The images that a solver and its penalty usually hold.
const SOLVER_IMAGES: f64 = 12.0;

/// Transforms and convolutions gain nothing from more coils side by side.
const LANES: usize = 8;

/// Maps that cannot all stay on a GPU still leave this share of it for the work.
const LEAST_WORKING_SHARE: f64 = 0.25;

/// Memory that holds the work this many times over cannot run short. Toeplitz terms may take half.
const AMPLE: f64 = 4.0;

/// The sizes of a scan, in bytes for one coil.
pub(super) struct Demand {
    image: f64,
    samples: f64,
    /// The cells of a doubled grid, for each pixel.
    doubling: f64,
    for_all_coils: f64,
    transforms: usize,
    device: Device,
    reproducible: bool,
}

impl Demand {
    /// The unknowns are so many `images`, and a coil takes so many `transforms`.
    pub fn new<T: Real>(
        shape: &[usize],
        samples: usize,
        [images, transforms]: [usize; 2],
        reproducible: bool,
        device: &Device,
    ) -> Self {
        let element = size_of::<Complex<T>>() as f64;
        let image = (shape.iter()).fold(element, |bytes, &length| bytes * length as f64);
        let doubling = 2f64.powi(shape.len() as i32);
        let (solver, spectrum) = (
            SOLVER_IMAGES * images as f64 * image,
            doubling / 2.0 * image,
        );
        Self {
            image,
            samples: element * samples as f64,
            doubling,
            for_all_coils: solver + spectrum + BYTES_PER_SAMPLE * samples as f64,
            transforms,
            device: device.clone(),
            reproducible,
        }
    }

    /// Besides the maps and the samples themselves. It is infinite if one array would be too long.
    fn working_bytes(&self, group: usize) -> f64 {
        let longest = group as f64 * self.transforms as f64 * self.image.max(self.samples);
        if longest > self.device.most_bytes() as f64 {
            return f64::INFINITY;
        }
        let arrays = (3 + 2 * self.transforms) as f64 * (self.image + self.samples);
        let lanes = group.saturating_mul(self.transforms).min(LANES) as f64;
        self.for_all_coils + group as f64 * arrays + lanes * 1.5 * self.doubling * self.image
    }

    /// Whether all `coils` fit at once, with so many more sets of their maps and of their samples.
    pub fn holds(&self, coils: usize, [maps, samples]: [usize; 2]) -> Result<bool> {
        let data = coils as f64 * (maps as f64 * self.image + samples as f64 * self.samples);
        Ok(data + self.working_bytes(coils) <= self.device.room(self.reproducible)? as f64)
    }

    /// Whether there is a limit, or work on such a `group` comes anywhere near what is free.
    pub fn can_be_short(&self, group: usize) -> Result<bool> {
        Ok(self.device.budget().limit().is_some()
            || AMPLE * self.working_bytes(group) > self.device.available_bytes()? as f64)
    }

    /// Where to keep so many more `sets`, as [`Self::holds`] counts them.
    pub fn home(&self, coils: usize, sets: [usize; 2]) -> Result<Device> {
        Ok(match self.holds(coils, sets)? {
            true => self.device.clone(),
            false => self.device.host(),
        })
    }

    /// The size of even groups that leave room for `waiting` bytes, which the host has for now.
    pub fn group(&self, coils: usize, waiting: u64) -> Result<usize> {
        let room = self.device.room(self.reproducible)? as f64;
        let left = (room - waiting as f64).max(LEAST_WORKING_SHARE * room);
        let mut sizes = (1..=coils).map(|groups| coils.div_ceil(groups));
        Ok(sizes
            .find(|&size| self.working_bytes(size) <= left)
            .unwrap_or(1))
    }
}
