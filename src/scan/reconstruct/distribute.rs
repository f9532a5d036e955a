//! Which ranks work on which images, how many of those a rank holds at a time, and how the results meet.

use ndarray::{ArrayD, ArrayViewMut1};
use num_complex::Complex32;

use super::report::Reporter;
use crate::cpu::zeroed_vec;
use crate::scan::StackAxis;
use crate::scan::model::Model;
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
        let map_pixels = if model.maps.is_some() {
            pixels(&scan.sampling.shape)
        } else {
            0.0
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
            0
        };
        // Delays put the readouts in order, and are estimated from a copy.
        let copies = 2 * usize::from(corrects_delays)
            + scan.copies_in_reading
            + usize::from(scan.sampling.within_matrix()?.is_some());
        let mut per_coil = copies as f64 * scan.sampling.len() as f64;
        let calibration = scan.calibration_scans(0, &(0..0))?;
        if let Some(first) = calibration.first().filter(|_| self.model.maps.is_none()) {
            per_coil += 2.0 * first.sampling.len() as f64 + pixels(&scan.sampling.shape);
        }
        let values =
            (gathered + IMAGE_COPIES) as f64 * pixels(shape) + self.coils as f64 * per_coil;
        Ok((self.input_bytes + values * VALUE_BYTES) as u64)
    }

    /// Of one of `count` ranks or images. Neighbours stay together, as they may have one machine or the
    /// same maps.
    fn team_of(&self, index: usize, count: usize) -> usize {
        index * self.teams / count
    }

    /// On rank 0, `[stack..., shape...]` from what `compute` gives for an image and its team, with zeros
    /// for one that was not measured.
    pub fn gather(
        &self,
        shape: &[usize],
        reporter: &mut Reporter<'_>,
        mut compute: impl FnMut(usize, &Ranks, &mut Reporter<'_>) -> Result<Option<ArrayD<Complex32>>>,
    ) -> Result<Option<ArrayD<Complex32>>> {
        let Model { scan, maps, .. } = self.model;
        let ranks = self.ranks;
        let count = scan.image_count();
        let own_team = self.team_of(ranks.rank(), ranks.count());
        let mut images_of_team = vec![Vec::new(); self.teams];
        for image in 0..count {
            images_of_team[self.team_of(image, count)].push(image);
        }
        if self.teams > 1 {
            let text = format!("{}, on {} images at a time", ranks.count(), self.teams);
            reporter.note(Note::new(Topic::Ranks, text))?;
        }
        let whole_shape = [&StackAxis::lengths(&scan.stack), shape].concat();
        // It takes memory only once an image has shown that the shape can be computed.
        let mut whole = Vec::new();
        let rounds = count.div_ceil(self.teams);
        for round in 0..rounds {
            let own_images = images_of_team[own_team].iter().copied();
            let next: Vec<_> = own_images.skip(round).take(self.read_ahead).collect();
            let mut result = ranks.split(own_team, |team| {
                let Some(&image) = next.first() else {
                    return Ok(None);
                };
                reporter.start_step(round, rounds)?;
                let coils = team.share(scan.coils);
                scan.read_ahead(&next, &coils)?;
                if let Some(maps) = maps {
                    maps.read_ahead(&next, &coils)?;
                }
                compute(image, team, reporter)
            })?;
            for (team, images) in images_of_team.iter().enumerate() {
                let Some(&image) = images.get(round) else {
                    continue;
                };
                let own = result.take_if(|_| team == own_team);
                let Some(array) = self.send_to_first_rank(team, own, shape)? else {
                    continue;
                };
                if whole.is_empty() {
                    whole = zeroed_vec(pixels(&whole_shape) as usize)?;
                }
                let place = &mut whole[image * array.len()..][..array.len()];
                ArrayViewMut1::from(place).assign(&array.into_flat());
            }
        }
        reporter.start_step(rounds, rounds)?;
        if ranks.rank() > 0 {
            return Ok(None);
        }
        if whole.is_empty() {
            whole = zeroed_vec(pixels(&whole_shape) as usize)?;
        }
        let whole = ArrayD::from_shape_vec(whole_shape, whole);
        Ok(Some(whole.expect("it has a value for each pixel")))
    }

    /// A team's `result` on rank 0, and `None` on the others.
    fn send_to_first_rank(
        &self,
        team: usize,
        result: Option<ArrayD<Complex32>>,
        shape: &[usize],
    ) -> Result<Option<ArrayD<Complex32>>> {
        let is_first_rank = self.ranks.rank() == 0;
        if team == 0 {
            return Ok(result.filter(|_| is_first_rank));
        }
        let count = self.ranks.count();
        let sender = (0..count)
            .take_while(|&rank| self.team_of(rank, count) < team)
            .count();
        let mut array = DeviceArray::zeros(&Device::cpu(), shape)?;
        if let Some(result) = result {
            array.copy_from_host(&result)?;
        }
        self.ranks.broadcast(&mut array, sender)?;
        is_first_rank.then(|| array.to_host()).transpose()
    }
}
