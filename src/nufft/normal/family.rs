//! Toeplitz operators that share their kernels and their workspace.

use std::marker::PhantomData;

use super::{MAX_TOLERANCE, NormalBuilder, Regularity};
use crate::array::Buffer;
use crate::error::bounded_product;
use crate::fft::convolution::{Convolution, Extent, Kernel};
use crate::nufft::Lags;
use crate::nufft::cartesian::{Lattice, LatticeLags};
use crate::nufft::engine::MAX_COUNT;
use crate::nufft::points::Points;
use crate::{Complex, Device, DeviceArray, Real, Result, Trajectory};

type Array<T> = DeviceArray<Complex<T>>;

/// Operators `Aᴴ W A`, numbered as they were added, each with its own samples and weights.
pub(crate) struct Family<T> {
    convolution: Box<dyn Convolution>,
    spectra: Buffer,
    extent: Extent,
    precision: PhantomData<T>,
}

impl<T: Real> Family<T> {
    pub(super) fn new(extent: Extent, spectra: Buffer, device: &Device) -> Result<Self> {
        Ok(Self {
            convolution: extent.plan(device)?,
            spectra,
            extent,
            precision: PhantomData,
        })
    }

    /// `Σ conj(S) Aᴴ W A S x`, for a family that was planned for these many maps `S`.
    pub fn apply(
        &self,
        member: usize,
        maps: &Array<T>,
        x: &Array<T>,
        out: &mut Array<T>,
    ) -> Result<()> {
        let Extent {
            batch, has_maps, ..
        } = self.extent;
        assert!(has_maps && maps.entries() == batch && maps.entry_len() == self.extent.pixels());
        x.check_is("x", maps.device(), maps.entry_shape())?;
        out.check_is("out", maps.device(), maps.entry_shape())?;
        self.convolve(member, x, Some(maps.buffer()), out)
    }

    /// The same with every member, each for its own frame of `x`, in a family that was planned to run all.
    pub fn apply_all(&self, maps: &Array<T>, x: &Array<T>, out: &mut Array<T>) -> Result<()> {
        let Extent {
            batch,
            members,
            runs_all,
            has_maps,
            ..
        } = self.extent;
        assert!(
            runs_all
                && has_maps
                && maps.entries() == batch
                && maps.entry_len() == self.extent.pixels()
        );
        maps.check_shaped("x", x, &[members], maps.entry_shape())?;
        out.check_is("out", x.device(), x.shape())?;
        self.convolution.apply(
            (&self.spectra, 0),
            x.buffer(),
            Some(maps.buffer()),
            out.buffer_mut(),
        )
    }

    pub fn runs_all(&self) -> bool {
        self.extent.runs_all
    }

    /// `Aᴴ W A x` for each of a batch, in a family that was planned without maps.
    pub fn apply_to_each(&self, member: usize, x: &Array<T>, out: &mut Array<T>) -> Result<()> {
        let Extent {
            batch, has_maps, ..
        } = self.extent;
        assert!(!has_maps && x.entries() == batch && x.entry_len() == self.extent.pixels());
        out.check_is("out", x.device(), x.shape())?;
        self.convolve(member, x, None, out)
    }

    /// Callers check the arrays.
    pub(super) fn convolve(
        &self,
        member: usize,
        x: &Array<T>,
        maps: Option<&Buffer>,
        out: &mut Array<T>,
    ) -> Result<()> {
        assert!(member < self.extent.members && !self.extent.runs_all);
        self.convolution
            .apply((&self.spectra, member), x.buffer(), maps, out.buffer_mut())
    }
}

pub(crate) struct FamilyPlanner<T> {
    extent: Extent,
    lags: AnyLags<T>,
    shape: Vec<usize>,
    tolerance: f64,
    device: Device,
    spectra: Option<Buffer>,
    added: usize,
}

enum AnyLags<T> {
    Scattered(Box<Lags<T>>),
    Lattice(Box<LatticeLags<T>>),
}

fn lattice(shape: &[usize], trajectory: &Trajectory, tolerance: f64) -> Result<Lattice> {
    Ok(Lattice::find(shape, trajectory, tolerance)?.expect("the caller found it to be Cartesian"))
}

impl<T: Real> NormalBuilder<'_, T> {
    /// The most members of a family for so many maps that run, one after another, within `seconds`,
    /// and that leave half of the free memory to the caller.
    pub(crate) fn most_members(
        &self,
        coils: usize,
        seconds: f64,
        device: &Device,
    ) -> Result<usize> {
        if self.settings.tolerance > MAX_TOLERANCE && self.regularity == Regularity::Scattered {
            return Ok(0);
        }
        let extent = self.extent(coils, true);
        let room = device.room(self.settings.reproducible)? / 2;
        let fitting = room.min(device.most_bytes()) / extent.spectrum_bytes();
        Ok((seconds / extent.seconds(device)).min(fitting as f64) as usize)
    }

    /// A member for each frame of a series that is [taken at once](Lags::take_frames_at_once). The `trajectory` and
    /// any `weights` are those of all frames.
    pub(crate) fn family_of_frames(
        &self,
        extent: Extent,
        trajectory: &Trajectory,
        frame_of_sample: &[usize],
        weights: Option<&DeviceArray<T>>,
        device: &Device,
    ) -> Result<Family<T>> {
        let lags = Lags::of_frames(&self.shape, trajectory, frame_of_sample, |lags| {
            self.build_lags(lags, device)
        })?;
        let mut arrays = lags.arrays()?;
        lags.spread(0, weights, &mut arrays)?;
        drop(lags);
        let kernel = Kernel {
            member: 0,
            lags: arrays[0].buffer(),
            parities: &[],
        };
        let spectra = extent.add_to_spectrum(device, kernel, None)?;
        drop(arrays);
        Family::new(extent, spectra, device)
    }

    /// Starts a family of this `extent` at this trajectory.
    pub(crate) fn planner(&self, extent: Extent, device: &Device) -> Result<FamilyPlanner<T>> {
        self.planner_in(self.needs_parts(device)?, extent, device)
    }

    pub(super) fn planner_in(
        &self,
        in_parts: bool,
        extent: Extent,
        device: &Device,
    ) -> Result<FamilyPlanner<T>> {
        bounded_product(
            "the number of cells in the doubled grid",
            extent.cells(),
            MAX_COUNT,
        )?;
        device.make_room(
            extent
                .spectrum_bytes()
                .saturating_add(extent.workspace_bytes()),
        )?;
        let tolerance = self.settings.tolerance;
        let lags = if self.regularity == Regularity::Scattered {
            AnyLags::Scattered(Box::new(self.lags(in_parts, device)?))
        } else {
            let lattice = lattice(&self.shape, &*self.points.on_host()?, tolerance)?;
            AnyLags::Lattice(Box::new(LatticeLags::new(&extent, &lattice, device)?))
        };
        Ok(FamilyPlanner {
            extent,
            lags,
            shape: self.shape.clone(),
            tolerance,
            device: device.clone(),
            spectra: None,
            added: 0,
        })
    }
}

impl<T: Real> FamilyPlanner<T> {
    /// The samples of the members that follow. They are as regular as the first.
    pub fn set_points(&mut self, points: &Points<'_>) -> Result<()> {
        match &mut self.lags {
            AnyLags::Scattered(lags) => lags.set_points(points),
            AnyLags::Lattice(lags) => {
                lags.set_points(&lattice(&self.shape, &*points.on_host()?, self.tolerance)?)
            }
        }
    }

    /// The weights are 1 by default.
    pub fn add(&mut self, weights: Option<&DeviceArray<T>>) -> Result<()> {
        assert!(self.added < self.extent.members);
        let mut add_part = |lags: &Array<T>, parities: &[bool]| {
            let kernel = Kernel {
                member: self.added,
                lags: lags.buffer(),
                parities,
            };
            self.spectra = Some(self.extent.add_to_spectrum(
                &self.device,
                kernel,
                self.spectra.take(),
            )?);
            Result::Ok(())
        };
        match &self.lags {
            AnyLags::Lattice(lags) => add_part(&lags.of(weights)?, &[])?,
            AnyLags::Scattered(lags) => {
                let mut arrays = lags.arrays()?;
                for part in 0..lags.parts() {
                    lags.spread(part, weights, &mut arrays)?;
                    let parities: Vec<_> = lags.parities(part).collect();
                    add_part(&arrays[0], &parities)?;
                }
            }
        }
        self.added += 1;
        Ok(())
    }

    pub fn finish(self) -> Result<Family<T>> {
        drop(self.lags);
        let spectra = self.spectra.expect("a member was added");
        Family::new(self.extent, spectra, &self.device)
    }
}
