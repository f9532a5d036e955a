//! How many coils a device can work on at once, and where their samples and maps are kept.
//!
//! The figures are generous estimates. Plans suit themselves to the memory that is then left, and
//! the device's budget has the last word.

use super::CoilPartition;
use crate::nufft::BYTES_PER_SAMPLE;
use crate::{Complex, Device, Ranks, Real, Result};

/// The images that a solver and its penalty usually hold.
const SOLVER_IMAGES: f64 = 12.0;
/// Transforms and convolutions gain nothing from more coils side by side.
const LANES: usize = 8;
/// Maps that cannot all stay on a GPU still leave this share of it for the work.
const MIN_WORKING_SHARE: f64 = 0.25;
/// Memory that holds the work this many times over cannot run short. Toeplitz terms may take half.
const AMPLE: f64 = 4.0;
/// An image of more bytes keeps a whole device busy.
const MAX_SMALL_BYTES: u64 = 1 << 24;
/// A GPU gains nothing from more queues.
const MAX_QUEUES: usize = 6;

/// Where a reconstruction keeps its data and its plans.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub device: Device,
    /// Of samples and maps: the device or, if that is short of memory, the host.
    pub home: Device,
    /// How many sampling patterns could keep their plans from one image to the next. With none, each step
    /// frees its plans for the next step.
    pub patterns_kept: usize,
    /// How many images are worth solving side by side, each on a thread.
    pub images_at_once: usize,
    /// Those that divide a penalty's cyclic shifts. A GPU repeats all shifts sooner than it sums them
    /// through the host.
    pub shift_workers: Ranks,
}

impl Placement {
    /// For one of so many `threads`, which share no array.
    pub fn for_one_of(&self, threads: usize) -> Result<Self> {
        let device = self.device.sibling()?;
        Ok(Self {
            home: if self.home == device {
                device.clone()
            } else {
                device.host()
            },
            device,
            patterns_kept: (self.patterns_kept / threads).max(1),
            images_at_once: 1,
            shift_workers: self.shift_workers.clone(),
        })
    }

    /// `home` was chosen for one set of maps, so more stay on the device only where memory is ample.
    pub fn home_of_maps(&self, sets: usize) -> Device {
        if sets > 1 && self.patterns_kept == 0 {
            self.device.host()
        } else {
            self.home.clone()
        }
    }
}

/// The memory that an encoding and its solver need on a device.
#[derive(Clone)]
pub(crate) struct MemoryNeed {
    /// Of one coil.
    image_bytes: f64,
    sample_bytes: f64,
    sample_count: usize,
    /// The cells of a doubled grid, for each pixel.
    doubling: f64,
    /// The frames or components that are solved for.
    images: usize,
    /// Of maps. Each has images of its own.
    sets: usize,
    /// The transforms of each coil.
    segments: usize,
    device: Device,
    reproducible: bool,
}

impl MemoryNeed {
    /// For one image, without off-resonance.
    pub fn new<T: Real>(
        shape: &[usize],
        sample_count: usize,
        reproducible: bool,
        device: &Device,
    ) -> Self {
        let element = size_of::<Complex<T>>() as f64;
        let pixels: f64 = shape.iter().map(|&length| length as f64).product();
        Self {
            image_bytes: element * pixels,
            sample_bytes: element * sample_count as f64,
            sample_count,
            doubling: 2f64.powi(shape.len() as i32),
            images: 1,
            sets: 1,
            segments: 1,
            device: device.clone(),
            reproducible,
        }
    }

    pub fn with_images(self, images: usize) -> Self {
        Self { images, ..self }
    }

    pub fn with_sets(self, sets: Option<usize>) -> Self {
        let sets = sets.unwrap_or(1);
        Self { sets, ..self }
    }

    pub fn with_segments(self, segments: usize) -> Self {
        Self { segments, ..self }
    }

    /// Of the frames or components that are solved for.
    pub fn unknown_bytes(&self) -> u64 {
        (self.images as f64 * self.image_bytes) as u64
    }

    /// Besides the maps and the samples themselves. It is infinite if one array would be too long.
    fn working_bytes(&self, group: usize) -> f64 {
        let (image, samples) = (self.image_bytes, self.sample_bytes);
        let batch = group.saturating_mul(self.segments);
        if batch as f64 * image.max(samples) > self.device.most_bytes() as f64 {
            return f64::INFINITY;
        }
        let solver = SOLVER_IMAGES * (self.images * self.sets) as f64 * image;
        let toeplitz_kernel = self.doubling / 2.0 * image;
        let points = BYTES_PER_SAMPLE * self.sample_count as f64;
        let coil_arrays = group as f64 * (3 + 2 * self.segments) as f64 * (image + samples);
        // A further set has two slots for its maps, and the convolution then takes whole coil images.
        let further_sets = (4 * group * (self.sets - 1)) as f64 * image;
        let grids = batch.min(LANES) as f64 * 1.5 * self.doubling * image;
        solver + toeplitz_kernel + points + coil_arrays + further_sets + grids
    }

    fn obtainable_bytes(&self) -> Result<f64> {
        Ok(self.device.room(self.reproducible)? as f64)
    }

    /// Of a reconstruction with all `coils` at once. Mixing holds the old coils and the new ones.
    fn reconstruction_bytes(&self, coils: usize) -> f64 {
        let maps = self.sets as f64 * self.image_bytes;
        2.0 * coils as f64 * (maps + self.sample_bytes) + self.working_bytes(coils)
    }

    /// Whether all `coils` fit at once, perhaps beside a new copy of their maps.
    pub fn fits_at_once(&self, coils: usize, copies_maps: bool) -> Result<bool> {
        let maps = if copies_maps {
            (coils * self.sets) as f64 * self.image_bytes
        } else {
            0.0
        };
        Ok(maps + self.working_bytes(coils) <= self.obtainable_bytes()?)
    }

    /// Where an encoding keeps a copy of its maps.
    pub fn home_of_maps(&self, coils: usize) -> Result<Device> {
        Ok(self.device_or_host(self.fits_at_once(coils, true)?))
    }

    /// Decides where a reconstruction with these `coils` keeps what.
    pub fn placement(&self, coils: &CoilPartition) -> Result<Placement> {
        let needed = self.reconstruction_bytes(coils.own().len());
        let obtainable = self.obtainable_bytes()?;
        let free = obtainable.min(self.device.available_bytes()? as f64);
        let fitting = coils.least((free / (AMPLE * needed)) as usize)?;
        let busy = match self.device.gpu() {
            _ if self.unknown_bytes() > MAX_SMALL_BYTES => 1,
            Some(_) => rayon::current_num_threads().min(MAX_QUEUES),
            None => rayon::current_num_threads(),
        };
        Ok(Placement {
            device: self.device.clone(),
            home: self.device_or_host(needed <= obtainable),
            patterns_kept: fitting,
            images_at_once: fitting.min(busy),
            shift_workers: if coils.any(self.device.gpu().is_some())? {
                Ranks::single()
            } else {
                coils.ranks().clone()
            },
        })
    }

    fn device_or_host(&self, fits: bool) -> Device {
        if fits {
            self.device.clone()
        } else {
            self.device.host()
        }
    }

    /// The size of even groups of `coils`. They leave room for `waiting` bytes, which the host has
    /// for now.
    pub fn group_size(&self, coils: usize, waiting: u64) -> Result<usize> {
        let obtainable = self.obtainable_bytes()?;
        let left = (obtainable - waiting as f64).max(MIN_WORKING_SHARE * obtainable);
        let mut sizes = (1..=coils).map(|groups| coils.div_ceil(groups));
        let largest = sizes.find(|&size| self.working_bytes(size) <= left);
        Ok(largest.unwrap_or(1))
    }
}
