//! Which rank works on which images of a scan, and how many of them it holds at a time.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, ensure};
use larmor::ndarray::{ArrayD, ArrayViewMut1, Axis, arr0};
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, Ranks};

use crate::axes::BatchAxis;
use crate::console::Console;
use crate::scan::{GivenMaps, Scan};

/// Images that are read ahead take at most this share of the memory.
const SHARES_OF_MEMORY: u64 = 4;

/// What the host holds for each sample besides its values: up to three coordinates and a weight or a time,
/// as they were read and as they are used.
const SAMPLING_BYTES: usize = 2 * size_of::<[f64; 4]>();

/// The result, and its copy on the way to a file.
const IMAGE_COPIES: usize = 2;

/// A launcher may also start unrelated commands side by side.
pub fn check_same_job(ranks: &Ranks, job: impl Hash) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    job.hash(&mut hasher);
    let own = arr0(f64::from(hasher.finish() as u32));
    let mut first = DeviceArray::from_host(&Device::cpu(), &own)?;
    ranks.broadcast(&mut first, 0)?;
    ensure!(
        first.to_host()? == own.into_dyn(),
        "the ranks of one job must name the same files; pass --no-mpi if they are separate jobs"
    );
    Ok(())
}

/// Images go whole to teams of ranks, which share their coils. There are as many teams as can be.
pub struct Deal<'a> {
    scan: &'a Scan,
    maps: Option<&'a GivenMaps>,
    ranks: &'a Ranks,
    teams: usize,
    /// The most that a rank has.
    coils: usize,
    /// How many images are read at a time.
    ahead: usize,
    /// About what this rank then holds of the files.
    input_bytes: u64,
}

impl<'a> Deal<'a> {
    pub fn new(
        scan: &'a Scan,
        maps: Option<&'a GivenMaps>,
        memory: Option<u64>,
        ranks: &'a Ranks,
    ) -> Result<Self> {
        let teams = scan.image_count().min(ranks.count());
        let coils = scan.coils.div_ceil(ranks.count() / teams);
        let (samples, pixels) = (
            scan.sampling.trajectory.len() as f64,
            pixels(&scan.sampling.shape),
        );
        let per_image =
            coils as f64 * (samples + maps.map_or(0.0, |_| pixels)) * size_of::<Complex32>() as f64;
        let free = Device::cpu().available_bytes()? / ranks.local_count() as u64;
        let room = memory.unwrap_or(u64::MAX).min(free) / SHARES_OF_MEMORY;
        let ahead =
            ((room as f64 / per_image) as usize).clamp(1, scan.image_count().div_ceil(teams));
        Ok(Self {
            input_bytes: (ahead as f64 * per_image + SAMPLING_BYTES as f64 * samples) as u64,
            scan,
            maps,
            ranks,
            teams,
            coils,
            ahead,
        })
    }

    /// About what this rank holds on the host, where each image's result has this shape, and its samples
    /// are copied so many times on the way.
    pub fn host_bytes(&self, shape: &[usize], copies: usize) -> Result<u64> {
        let scan = self.scan;
        let gathered = if self.ranks.rank() == 0 {
            scan.image_count()
        } else {
            0
        };
        let copies =
            copies + usize::from(scan.is_pooled) + usize::from(scan.sampling.kept()?.is_some());
        let mut per_coil = copies as f64 * scan.sampling.trajectory.len() as f64;
        if let Some(calibration) = scan
            .images
            .calibration(0, &(0..0))?
            .filter(|_| self.maps.is_none())
        {
            per_coil += 2.0 * calibration.samples.ncols() as f64 + pixels(&scan.sampling.shape);
        }
        let values =
            (gathered + IMAGE_COPIES) as f64 * pixels(shape) + self.coils as f64 * per_coil;
        Ok((self.input_bytes).saturating_add((values * size_of::<Complex32>() as f64) as u64))
    }

    /// Of one of `count` ranks or images. Neighbours stay together, as they may share a machine or maps.
    fn team_of(&self, index: usize, count: usize) -> usize {
        index * self.teams / count
    }

    /// On rank 0, `[stack..., shape...]` from what `each` gives for an image and its team, with zeros
    /// for one that was not measured.
    pub fn stack(
        &self,
        shape: &[usize],
        console: &Console,
        mut each: impl FnMut(usize, &Ranks) -> Result<Option<ArrayD<Complex32>>>,
    ) -> Result<Option<ArrayD<Complex32>>> {
        let (ranks, count) = (self.ranks, self.scan.image_count());
        let (own, rounds) = (
            self.team_of(ranks.rank(), ranks.count()),
            count.div_ceil(self.teams),
        );
        let mut hands = vec![Vec::new(); self.teams];
        (0..count).for_each(|image| hands[self.team_of(image, count)].push(image));
        if self.teams > 1 {
            console.note(
                "ranks",
                format_args!("{}, on {} images at a time", ranks.count(), self.teams),
            );
        }
        let mut all = Gathered::new(
            [&BatchAxis::lengths(&self.scan.stack), shape].concat(),
            count,
        );
        for round in 0..rounds {
            match count {
                1 => console.busy("preparing"),
                _ => console.progress("reconstructing", round as f64 / rounds as f64),
            }
            let next = Vec::from_iter(hands[own].iter().copied().skip(round).take(self.ahead));
            let mut result = ranks.split(own, |team| {
                let coils = team.share(self.scan.coils);
                self.scan.images.read_ahead(&next, &coils)?;
                (self.maps).map_or(Ok(()), |maps| maps.read_ahead(&next, &coils))?;
                next.first().map_or(Ok(None), |&image| each(image, team))
            })?;
            for (team, hand) in hands.iter().enumerate() {
                let Some(&image) = hand.get(round) else {
                    continue;
                };
                let array = self.sent(team, result.take_if(|_| team == own), shape)?;
                if let Some(array) = array.filter(|_| ranks.rank() == 0) {
                    all.place(image)?.assign(&array.into_flat());
                }
            }
        }
        (ranks.rank() == 0).then(|| all.finish()).transpose()
    }

    /// A team's `result` as rank 0 gets it.
    fn sent(
        &self,
        team: usize,
        result: Option<ArrayD<Complex32>>,
        shape: &[usize],
    ) -> Result<Option<ArrayD<Complex32>>> {
        if team == 0 {
            return Ok(result);
        }
        let ranks = self.ranks.count();
        let sender = (0..ranks)
            .take_while(|&rank| self.team_of(rank, ranks) < team)
            .count();
        let mut array = DeviceArray::zeros(&Device::cpu(), shape)?;
        result.map_or(Ok(()), |result| array.copy_from_host(&result))?;
        self.ranks.broadcast(&mut array, sender)?;
        Ok(Some(array.to_host()?))
    }
}

fn pixels(shape: &[usize]) -> f64 {
    shape.iter().map(|&length| length as f64).product()
}

/// The results of all images. It takes memory only once one of them has shown that the shape can be computed.
struct Gathered {
    shape: Vec<usize>,
    images: usize,
    values: Vec<Complex32>,
}

impl Gathered {
    fn new(shape: Vec<usize>, images: usize) -> Self {
        Self {
            shape,
            images,
            values: Vec::new(),
        }
    }

    fn place(&mut self, image: usize) -> Result<ArrayViewMut1<'_, Complex32>> {
        let length = pixels(&self.shape) as usize;
        self.values.try_reserve_exact(length - self.values.len())?;
        self.values.resize(length, Complex32::ZERO);
        let rows = ArrayViewMut1::from(&mut self.values)
            .into_shape_with_order((self.images, length / self.images))?;
        Ok(rows.index_axis_move(Axis(0), image))
    }

    fn finish(mut self) -> Result<ArrayD<Complex32>> {
        self.place(0)?;
        Ok(ArrayD::from_shape_vec(self.shape, self.values)?)
    }
}
