//! A plan's points, which stay on the host or on a GPU, wherever the caller had them.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use ndarray::Array2;

use super::engine::MAX_COUNT;
use super::{Trajectory, Units};
use crate::backend::Memory;
use crate::cpu::zeroed_vec;
use crate::error::bounded_product;
use crate::scalar::Precision;
use crate::{Device, DeviceArray, Error, Real, Result};

#[derive(Clone, Debug)]
pub(crate) enum Points<'a> {
    Host(Cow<'a, Trajectory>),
    Gpu(GpuRows, Units),
}

/// `[count, axes]` coordinates. They may be any numbers, as only the kernels that read them check them.
#[derive(Clone)]
pub(crate) struct GpuRows {
    pub values: Arc<Memory>,
    pub precision: Precision,
    pub count: usize,
    pub ndim: usize,
}

impl fmt::Debug for GpuRows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "[{}, {}] on a GPU", self.count, self.ndim)
    }
}

/// The count and the axes of an `argument` with this `shape`.
pub(super) fn rows_of(argument: &'static str, shape: &[usize]) -> Result<[usize; 2]> {
    let &[count, ndim @ 1..=3] = shape else {
        let expected = "of shape [count, axes], with 1 to 3 axes";
        let shape = format!("an array of shape {shape:?}");
        return Err(Error::invalid(argument, shape, expected));
    };
    let what = match argument {
        "positions" => "the number of positions",
        "frequencies" => "the number of frequencies",
        _ => "the number of samples",
    };
    bounded_product(what, [count], MAX_COUNT)?;
    Ok([count, ndim])
}

impl GpuRows {
    /// A copy of an `array` that is on a GPU.
    pub fn of<P: Real>(argument: &'static str, array: &DeviceArray<P>) -> Result<Self> {
        let [count, ndim] = rows_of(argument, array.shape())?;
        let (from, gpu) = (array.buffer().gpu()?, array.device().gpu());
        let mut values = gpu.expect("it has the array").allocate(from.bytes())?;
        values.copy_from(from)?;
        Ok(Self {
            values: Arc::new(values),
            precision: P::PRECISION,
            count,
            ndim,
        })
    }

    pub fn is_on(&self, device: &Device) -> bool {
        device.gpu().is_some_and(|gpu| gpu.owns(&self.values))
    }

    pub fn to_host(&self) -> Result<Array2<f64>> {
        let mut values = zeroed_vec::<f64>(self.count * self.ndim)?;
        if self.precision == Precision::Double {
            self.values.read(bytemuck::cast_slice_mut(&mut values))?;
        } else {
            let mut singles = zeroed_vec::<f32>(values.len())?;
            self.values.read(bytemuck::cast_slice_mut(&mut singles))?;
            for (to, from) in values.iter_mut().zip(singles) {
                *to = from.into();
            }
        }
        Ok(Array2::from_shape_vec((self.count, self.ndim), values).expect("it has this size"))
    }
}

impl<'a> From<&'a Trajectory> for Points<'a> {
    fn from(trajectory: &'a Trajectory) -> Self {
        Self::Host(Cow::Borrowed(trajectory))
    }
}

impl From<Trajectory> for Points<'_> {
    fn from(trajectory: Trajectory) -> Self {
        Self::Host(Cow::Owned(trajectory))
    }
}

impl Points<'_> {
    /// A copy of `[samples, axes]` coordinates, on their own device.
    pub fn of<P: Real>(points: &DeviceArray<P>, units: &Units) -> Result<Self> {
        units.check(rows_of("points", points.shape())?[1])?;
        Ok(if points.device().gpu().is_some() {
            Self::Gpu(GpuRows::of("points", points)?, units.clone())
        } else {
            Trajectory::new(&points.to_host()?, units.clone())?.into()
        })
    }

    /// Hands `points` to `take` and, if that succeeds, becomes a copy of them. It allocates before that call, and not at all for as many points as before.
    pub fn replace<P: Real>(
        &mut self,
        points: &DeviceArray<P>,
        units: &Units,
        take: impl FnOnce(&Points<'_>) -> Result<()>,
    ) -> Result<()> {
        if let Self::Gpu(rows, own_units) = self
            && (rows.precision, &[rows.count, rows.ndim][..]) == (P::PRECISION, points.shape())
            && rows.is_on(points.device())
            && let Some(own) = Arc::get_mut(&mut rows.values)
        {
            units.check(rows.ndim)?;
            let from = points.buffer().gpu()?;
            let lent = GpuRows {
                // SAFETY: `take` only reads the points, and keeps nothing of them.
                values: Arc::new(unsafe { from.alias() }),
                precision: rows.precision,
                count: rows.count,
                ndim: rows.ndim,
            };
            take(&Points::Gpu(lent, units.clone()))?;
            *own_units = units.clone();
            return own.copy_from(from);
        }
        let copy = Self::of(points, units)?;
        take(&copy)?;
        *self = copy;
        Ok(())
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Host(trajectory) => trajectory.len(),
            Self::Gpu(rows, _) => rows.count,
        }
    }

    pub fn ndim(&self) -> usize {
        match self {
            Self::Host(trajectory) => trajectory.ndim(),
            Self::Gpu(rows, _) => rows.ndim,
        }
    }

    pub fn units(&self) -> &Units {
        match self {
            Self::Host(trajectory) => trajectory.units(),
            Self::Gpu(_, units) => units,
        }
    }

    /// It shares the coordinates.
    pub fn to_owned<'b>(&self) -> Points<'b> {
        match self {
            Self::Host(trajectory) => Trajectory::clone(trajectory).into(),
            Self::Gpu(rows, units) => Points::Gpu(rows.clone(), units.clone()),
        }
    }

    /// What a plan on `device` keeps. It takes no memory of another GPU.
    pub fn kept_for<'b>(&self, device: &Device) -> Result<Points<'b>> {
        match self {
            Self::Gpu(rows, _) if !rows.is_on(device) => Ok(self.on_host()?.into_owned().into()),
            _ => Ok(self.to_owned()),
        }
    }

    /// This checks those of a GPU, and names any that is invalid.
    pub fn on_host(&self) -> Result<Cow<'_, Trajectory>> {
        Ok(match self {
            Self::Host(trajectory) => Cow::Borrowed(trajectory),
            Self::Gpu(rows, units) => Cow::Owned(Trajectory::new(&rows.to_host()?, units.clone())?),
        })
    }

    /// As [`Trajectory::widened`].
    pub fn widened<'b>(&self, factors: impl IntoIterator<Item = f64>) -> Result<Points<'b>> {
        match self {
            Self::Host(trajectory) => trajectory.widened(factors).map(Into::into),
            Self::Gpu(rows, units) => {
                let units = units.widened(factors);
                units.check(rows.ndim)?;
                Ok(Points::Gpu(rows.clone(), units))
            }
        }
    }

    /// Refuses a `shape` that is no image for these points.
    pub fn check_image(&self, shape: &[usize]) -> Result<()> {
        super::trajectory::check_axes(shape, self.ndim())
    }
}
