//! Which ranks work on which images, how many of those a rank holds at a time, and how the results meet.

use std::collections::HashMap;
use std::ops::Range;

use ndarray::{ArrayD, ArrayViewMut1};
use num_complex::Complex32;

use super::order::ImageIndex;
use super::report::Reporter;
use super::task::Deliver;
use crate::cpu::zeroed_vec;
use crate::scan::StackAxis;
use crate::scan::model::Model;
use crate::scan::reader::CalibrationScope;
use crate::{Device, DeviceArray, Note, Ranks, Result, Topic};

/// Images that are read ahead take at most this fraction of the memory.
const READ_AHEAD_FRACTION: f64 = 0.25;

/// What the host holds for each sample besides its values: up to three coordinates and a weight or a time,
/// as they were read and as they are used.
const SAMPLING_BYTES: f64 = (2 * size_of::<[f64; 4]>()) as f64;
const VALUE_BYTES: f64 = size_of::<Complex32>() as f64;

/// The result, and its copy on the way to a file.
const IMAGE_COPIES: usize = 2;

/// Images go whole to teams of ranks, which divide the coils. There are as many teams as can be.
pub(super) struct Distribution<'a> {
    model: &'a Model,
    ranks: &'a Ranks,
    teams: usize,
    /// The most that a rank has.
    coils: usize,
    /// How many images are read at a time.
    read_ahead: usize,
    /// About what this rank then holds of the files.
    input_bytes: f64,
}

fn pixels(shape: &[usize]) -> f64 {
    shape.iter().map(|&length| length as f64).product()
}

impl<'a> Distribution<'a> {
    pub fn new(model: &'a Model, memory_limit: Option<u64>, ranks: &'a Ranks) -> Result<Self> {
        let scan = &model.scan;
        let teams = scan.image_count().min(ranks.count());
        let coils = scan.coils.div_ceil(ranks.count() / teams);
        let samples = scan.sampling.len() as f64;
        let map_pixels = match &model.maps {
            Some(maps) => maps.sets().unwrap_or(1) as f64 * pixels(&scan.sampling.shape),
            None => 0.0,
        };
        let image_bytes = coils as f64 * (samples + map_pixels) * VALUE_BYTES;
        let free = Device::cpu().available_bytes()? / ranks.local_count() as u64;
        let allowed = memory_limit.unwrap_or(u64::MAX).min(free) as f64 * READ_AHEAD_FRACTION;
        let read_ahead =
            ((allowed / image_bytes) as usize).clamp(1, scan.image_count().div_ceil(teams));
        Ok(Self {
            model,
            ranks,
            teams,
            coils,
            read_ahead,
            input_bytes: read_ahead as f64 * image_bytes + SAMPLING_BYTES * samples,
        })
    }

    /// About what this rank holds on the host, where each image's result has this shape.
    pub fn host_bytes(&self, shape: &[usize], corrects_delays: bool) -> Result<u64> {
        let scan = &self.model.scan;
        let gathered = if self.ranks.rank() == 0 {
            scan.image_count()
        } else {
            scan.image_count().div_ceil(self.teams)
        };
        let mut copies = scan.copies_in_reading;
        if corrects_delays {
            // Delays put the readouts in order, and are estimated from a copy.
            copies += 2;
        }
        if scan.sampling.within_matrix()?.is_some() {
            copies += 1;
        }
        let mut per_coil = copies as f64 * scan.sampling.len() as f64;
        let calibration = scan.calibration_scans(0, &(0..0), CalibrationScope::Slice)?;
        if let Some(first) = calibration.first().filter(|_| self.model.maps.is_none()) {
            per_coil += 2.0 * first.sampling.len() as f64 + pixels(&scan.sampling.shape);
        }
        let values =
            (gathered + IMAGE_COPIES) as f64 * pixels(shape) + self.coils as f64 * per_coil;
        Ok((self.input_bytes + values * VALUE_BYTES) as u64)
    }

    pub fn note(&self) -> Option<Note> {
        let text = format!("{}, on {} images at a time", self.ranks.count(), self.teams);
        (self.teams > 1).then(|| Note::new(Topic::Ranks, text))
    }

    pub fn read_ahead(&self) -> usize {
        self.read_ahead
    }

    /// Reads this rank's share of all `indices`, an image at a time, so that a damaged sample is refused
    /// before the long work. The other ranks hear of it when the teams are formed.
    pub fn check_finite(&self, indices: &[ImageIndex], reporter: &mut Reporter<'_>) -> Result<()> {
        let scan = &self.model.scan;
        if scan.is_known_finite {
            return Ok(());
        }
        let team = self.ranks.rank() * self.teams / self.ranks.count();
        let members = self.run_of(team, self.ranks.count());
        let start = |rank: usize| ((rank - members.start) * scan.coils).div_ceil(members.len());
        let coils = start(self.ranks.rank())..start(self.ranks.rank() + 1);
        let own = &indices[self.run_of(team, indices.len())];
        for of_position in own.chunk_by(|a, b| a.position == b.position) {
            for (at, index) in of_position.iter().enumerate() {
                reporter.progress(0.0)?;
                let scopes = match (&self.model.maps, at) {
                    (Some(_), _) => &[][..],
                    (None, 0) => &[CalibrationScope::Image, CalibrationScope::Slice],
                    (None, _) => &[CalibrationScope::Image],
                };
                scan.check_finite(index.image, &coils, scopes)?;
            }
        }
        Ok(())
    }

    /// The run of `count` ranks or images that belongs to a team. Neighbours stay together, as they may
    /// have one machine or one calibration.
    fn run_of(&self, team: usize, count: usize) -> Range<usize> {
        (team * count).div_ceil(self.teams)..((team + 1) * count).div_ceil(self.teams)
    }

    /// On rank 0, `[stack..., shape...]`. `work` delivers the images at its team's part of all `indices`.
    /// Those that it leaves out are zero.
    pub fn gather(
        &self,
        indices: &[ImageIndex],
        shape: &[usize],
        work: impl FnOnce(&[ImageIndex], &Ranks, Deliver<'_>) -> Result<()>,
    ) -> Result<Option<ArrayD<Complex32>>> {
        let ranks = self.ranks;
        let own_team = ranks.rank() * self.teams / ranks.count();
        let mut whole = Stack {
            shape: [&StackAxis::lengths(&self.model.scan.stack), shape].concat(),
            values: Vec::new(),
        };
        // Teams work on their own to the end, and only then send their images.
        let mut unsent = HashMap::new();
        ranks.split(own_team, |team| {
            let own = &indices[self.run_of(own_team, indices.len())];
            work(own, team, &mut |image, result| {
                if ranks.rank() == 0 {
                    whole.set(image, result)?;
                } else if team.rank() == 0 {
                    unsent.insert(image, result);
                }
                Ok(())
            })
        })?;
        for team in 1..self.teams {
            let sender = self.run_of(team, ranks.count()).start;
            for index in &indices[self.run_of(team, indices.len())] {
                let mut array = DeviceArray::zeros(&Device::cpu(), shape)?;
                if let Some(result) = unsent.remove(&index.image) {
                    array.copy_from_host(&result)?;
                }
                ranks.broadcast(&mut array, sender)?;
                if ranks.rank() == 0 {
                    whole.set(index.image, array.to_host()?)?;
                }
            }
        }
        (ranks.rank() == 0).then(|| whole.finish()).transpose()
    }
}

/// All results. It takes memory only once an image has shown that the shape can be computed.
struct Stack {
    shape: Vec<usize>,
    values: Vec<Complex32>,
}

impl Stack {
    fn allocate(&mut self) -> Result<()> {
        if self.values.is_empty() {
            self.values = zeroed_vec(pixels(&self.shape) as usize)?;
        }
        Ok(())
    }

    fn set(&mut self, image: usize, result: ArrayD<Complex32>) -> Result<()> {
        self.allocate()?;
        let part = &mut self.values[image * result.len()..][..result.len()];
        ArrayViewMut1::from(part).assign(&result.into_flat());
        Ok(())
    }

    fn finish(mut self) -> Result<ArrayD<Complex32>> {
        self.allocate()?;
        let whole = ArrayD::from_shape_vec(self.shape, self.values);
        Ok(whole.expect("it has a value for each pixel"))
    }
}
