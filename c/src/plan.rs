//! A transform in either precision, with its normal operator once that is asked for.

use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, PoisonError};

use larmor::ndarray::Array1;
use larmor::{Complex, Normal, Nufft, Real};

use crate::failure::{Failure, Result};
use crate::memory::Memory;
use crate::settings::Checked;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Adjoint,
    Normal,
}

/// A planned transform. Threads may share it, and their calls take turns.
pub struct Plan(Mutex<Box<dyn Untyped>>);

/// Pointers must be null, or point to what the header says.
pub trait Untyped: Send {
    unsafe fn set_points(
        &mut self,
        count: usize,
        points: *const c_void,
        memory: Memory,
    ) -> Result<()>;
    unsafe fn set_weights(&mut self, weights: *const c_void, memory: Memory) -> Result<()>;
    unsafe fn apply(
        &mut self,
        direction: Direction,
        from: *const c_void,
        to: *mut c_void,
        memory: Memory,
    ) -> Result<()>;
}

struct Planned<T> {
    settings: Checked,
    nufft: Option<Nufft<T>>,
    weights: Option<Array1<T>>,
    normal: Option<Normal<T>>,
}

impl Plan {
    pub(crate) fn new(settings: Checked) -> Self {
        fn boxed<T: Real>(settings: Checked) -> Box<dyn Untyped> {
            Box::new(Planned::<T> {
                settings,
                nufft: None,
                weights: None,
                normal: None,
            })
        }
        let boxed = if settings.is_double {
            boxed::<f64>
        } else {
            boxed::<f32>
        };
        Self(Mutex::new(boxed(settings)))
    }

    /// # Safety
    /// It must be null or live.
    pub(crate) unsafe fn of<'a>(plan: *const Self) -> Result<&'a Self> {
        // SAFETY: the caller vouches for it.
        unsafe { plan.as_ref() }.ok_or_else(|| Failure::null("plan"))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Box<dyn Untyped>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Real> Planned<T> {
    fn nufft(&self) -> Result<&Nufft<T>> {
        self.nufft
            .as_ref()
            .ok_or_else(|| Failure::invalid("the plan has no points yet: call larmor_set_points"))
    }

    fn tolerance(&self) -> f64 {
        self.settings.tolerance.unwrap_or(T::DEFAULT_TOLERANCE)
    }

    fn plan_normal(&self) -> Result<Normal<T>> {
        let settings = &self.settings;
        let trajectory = self.nufft()?.trajectory()?;
        let mut builder = Normal::builder(&settings.shape, &trajectory)
            .batch(settings.batch)
            .tolerance(self.tolerance())
            .reproducible(settings.reproducible);
        if let Some(weights) = &self.weights {
            builder = builder.weights(weights);
        }
        Ok(builder.build(&settings.device)?)
    }
}

impl<T: Real> Untyped for Planned<T> {
    unsafe fn set_points(
        &mut self,
        count: usize,
        points: *const c_void,
        memory: Memory,
    ) -> Result<()> {
        let Checked {
            shape,
            units,
            device,
            ..
        } = &self.settings;
        let tolerance = self.tolerance();
        memory.ordered(device, || {
            // SAFETY: the caller vouches for the points.
            let points =
                unsafe { memory.input::<T>(device, "points", points, &[count, shape.len()]) }?;
            if let Some(nufft) = &mut self.nufft {
                return Ok(nufft.set_device_points(&points, units)?);
            }
            let nufft = Nufft::device_builder(shape, &points, units)?
                .batch(self.settings.batch)
                .tolerance(tolerance)
                .reproducible(self.settings.reproducible)
                .build(device)?;
            self.nufft = Some(nufft);
            Ok(())
        })?;
        (self.weights, self.normal) = (None, None);
        Ok(())
    }

    unsafe fn set_weights(&mut self, weights: *const c_void, memory: Memory) -> Result<()> {
        let (count, device) = (self.nufft()?.sample_count(), &self.settings.device);
        let mut copy = None;
        if !weights.is_null() {
            memory.ordered(device, || {
                // SAFETY: the caller vouches for the weights.
                let weights = unsafe { memory.input::<T>(device, "weights", weights, &[count]) }?;
                let weights = weights.to_host()?.into_flat();
                if let Some(sample) = weights.iter().position(|weight| !weight.is_finite()) {
                    return Err(Failure::invalid(format!(
                        "the weight of sample {sample} is not finite"
                    )));
                }
                copy = Some(weights);
                Ok(())
            })?;
        }
        (self.weights, self.normal) = (copy, None);
        Ok(())
    }

    unsafe fn apply(
        &mut self,
        direction: Direction,
        from: *const c_void,
        to: *mut c_void,
        memory: Memory,
    ) -> Result<()> {
        if direction == Direction::Normal && self.normal.is_none() {
            self.normal = Some(self.plan_normal()?);
        }
        let (nufft, device) = (self.nufft()?, &self.settings.device);
        let images = &[&[nufft.batch()], nufft.shape()].concat()[..];
        let samples = &[nufft.batch(), nufft.sample_count()][..];
        let [(from_name, from_shape), (to_name, to_shape)] = match direction {
            Direction::Forward => [("images", images), ("samples", samples)],
            Direction::Adjoint => [("samples", samples), ("images", images)],
            Direction::Normal => [("images", images), ("result", images)],
        };
        let end = |start: usize, shape: &[usize]| {
            start.saturating_add(shape.iter().product::<usize>() * size_of::<Complex<T>>())
        };
        let overlaps =
            from.addr() < end(to.addr(), to_shape) && to.addr() < end(from.addr(), from_shape);
        // SAFETY: the caller vouches for both arrays, and the input is copied if they overlap.
        memory.ordered(device, || unsafe {
            let mut input = memory.input(device, from_name, from, from_shape)?;
            if overlaps {
                input = input.try_clone()?;
            }
            memory.output(device, to_name, (to, to_shape), |out| {
                match (direction, &self.normal) {
                    (Direction::Normal, Some(normal)) => normal.apply_into(&input, out),
                    (Direction::Adjoint, _) => nufft.adjoint_into(&input, out),
                    _ => nufft.forward_into(&input, out),
                }
            })
        })
    }
}
