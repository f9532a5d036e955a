//! From Python's arguments to the library's transforms.

use larmor::mri::{Encoding, StackedNufft};
use larmor::ndarray::Ix2;
use larmor::{Complex, Device, DeviceArray, Nufft, NufftBuilder, Real, Trajectory, Type3};

use crate::arguments::{CommonArguments, SignalModel};
use crate::arrays::{DlpackArray, Typed};
use crate::failure::Result;

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub common: &'a CommonArguments,
    pub tolerance: Option<f64>,
}

/// Builds with the settings that all builders have, though in no trait.
macro_rules! build {
    ($builder:expr, $settings:expr $(, $batch:expr)?) => {{
        let mut builder = $builder.reproducible($settings.common.reproducible);
        if let Some(tolerance) = $settings.tolerance {
            builder = builder.tolerance(tolerance);
        }
        $(if let Some(batch) = $batch {
            builder = builder.batch(batch);
        })?
        builder.build(&$settings.common.device::<T>()?)?
    }};
}

/// Where a builder takes an array on a GPU from: `device` if that has it, so that its memory limit counts.
fn holder<'a>(array: &'a DlpackArray, device: &'a Device) -> &'a Device {
    if array.place == *device {
        device
    } else {
        &array.place
    }
}

impl Settings<'_> {
    pub fn nufft<T: Real>(self, batch: Option<usize>) -> Result<Nufft<T>> {
        let trajectory;
        let common = self.common;
        let builder = if common.points.place == Device::cpu() {
            trajectory = common.trajectory::<Ix2>()?;
            Nufft::builder(&common.shape, &trajectory)
        } else if common.points.holds::<f32>() {
            self.device_builder::<T, f32>()?
        } else {
            self.device_builder::<T, f64>()?
        };
        Ok(build!(builder, self, batch))
    }

    fn device_builder<T: Real, P: Real + Typed>(self) -> Result<NufftBuilder<'static, T>> {
        let common = self.common;
        let (units, device) = (common.units()?, common.device::<T>()?);
        common.points.read(
            "points",
            holder(&common.points, &device),
            |points: DeviceArray<P>| Ok(Nufft::device_builder(&common.shape, &points, &units)?),
        )
    }

    pub fn stack<T: Real>(self, batch: Option<usize>) -> Result<(StackedNufft<T>, Trajectory)> {
        let trajectory = self.common.trajectory::<Ix2>()?;
        let stack = build!(
            StackedNufft::builder(&self.common.shape, &trajectory),
            self,
            batch
        );
        Ok((stack, trajectory))
    }

    /// The points are the frequencies. The `positions` have their place and their dtype `P`.
    pub fn type3<T: Real, P: Real + Typed>(
        self,
        positions: &DlpackArray,
        batch: Option<usize>,
    ) -> Result<Type3<T>> {
        let (frequencies, device) = (&self.common.points, self.common.device::<T>()?);
        let builder = if positions.place == Device::cpu() {
            Type3::<T>::builder(
                positions.on_host::<P, Ix2>("positions")?,
                frequencies.on_host::<P, Ix2>("frequencies")?,
            )
        } else {
            let holder = holder(positions, &device);
            positions.read("positions", holder, |positions| {
                frequencies.read("frequencies", holder, |frequencies| {
                    Ok(Type3::device_builder(&positions, &frequencies)?)
                })
            })?
        };
        Ok(build!(builder, self, batch))
    }

    pub fn sense<T: Real>(
        self,
        model: &SignalModel,
        maps: &DlpackArray,
    ) -> Result<(Encoding<T>, Trajectory)> {
        let trajectory = self.common.trajectory::<Ix2>()?;
        let mut builder = Encoding::<T>::builder(&self.common.shape, &trajectory);
        if let Some(off_resonance) = &model.off_resonance()? {
            builder = builder.off_resonance(off_resonance);
        }
        if let Some(frames) = &model.frames()? {
            builder = builder.frames(frames);
        }
        if let Some(basis) = model.basis()? {
            builder = builder.basis(basis);
        }
        let place = maps.reached_from(&self.common.device::<T>()?);
        let maps = maps.read("maps", &place, |maps: DeviceArray<Complex<T>>| {
            Ok(maps.try_clone()?)
        })?;
        Ok((build!(builder.device_maps(maps), self), trajectory))
    }
}
