//! An operator in one precision, with its normal operator once that is asked for.

use std::sync::OnceLock;

use larmor::linalg::{BoxedOperator, Operator};
use larmor::mri::{Encoding, StackedNufft};
use larmor::ndarray::{ArrayD, Ix2};
use larmor::{Complex, Device, DeviceArray, Nufft, Real, Trajectory, Type3, Units};

use super::penalty::Session;
use super::solve::{History, Problem};
use super::{Direction, Settings};
use crate::arguments::SignalModel;
use crate::arrays::{DlpackArray, Typed};
use crate::failure::{Failure, Result};
use crate::results::ArrayAndNotes;

/// What Python can ask of either precision.
pub trait Untyped: Send + Sync {
    fn shapes(&self) -> [Vec<usize>; 2];
    fn has_normal(&self) -> bool;
    fn plan_normal(&self) -> Result<()>;
    fn apply(&self, direction: Direction, input: &DlpackArray, out: &DlpackArray) -> Result<()>;
    fn solve(&self, problem: &Problem, session: &Session<'_>) -> Result<History>;
    fn set_points(&mut self, points: &DlpackArray, units: &Units) -> Result<()>;
    fn set_weights(&mut self, weights: Option<&DlpackArray>) -> Result<()>;
    fn contents(&self) -> Result<Contents>;
}

/// Copies on the host of a plan's points, weights and maps, from which an equal one can be made. Type 3 keeps no points.
pub type Contents = [Option<ArrayAndNotes>; 3];

/// It is only ever in a box, and so never moves.
pub struct Planned<T: Real> {
    /// Borrows the other fields. So it comes first, and is dropped before they change.
    normal: OnceLock<BoxedOperator<'static, Complex<T>>>,
    weights: Option<DeviceArray<T>>,
    kind: Kind<T>,
}

enum Kind<T> {
    Plain(Box<Nufft<T>>),
    Stacked(Box<StackedNufft<T>>, Trajectory),
    Sense(Box<Encoding<T>>, Trajectory),
    Type3(Box<Type3<T>>),
}

/// What to plan, with any batch.
pub enum Request<'a> {
    Nufft(Option<usize>),
    Stack(Option<usize>),
    /// With the maps.
    Sense(&'a SignalModel, &'a DlpackArray),
    /// With the positions.
    Type3(&'a DlpackArray, Option<usize>),
}

impl<T: Real + Typed> Planned<T> {
    pub fn boxed(settings: Settings<'_>, request: Request<'_>) -> Result<Box<dyn Untyped>> {
        let kind = match request {
            Request::Nufft(batch) => Kind::Plain(settings.nufft(batch)?.into()),
            Request::Stack(batch) => {
                let (stack, trajectory) = settings.stack(batch)?;
                Kind::Stacked(stack.into(), trajectory)
            }
            Request::Sense(model, maps) => {
                let (encoding, trajectory) = settings.sense(model, maps)?;
                Kind::Sense(encoding.into(), trajectory)
            }
            Request::Type3(positions, batch) if positions.holds::<f32>() => {
                Kind::Type3(settings.type3::<T, f32>(positions, batch)?.into())
            }
            Request::Type3(positions, batch) => {
                Kind::Type3(settings.type3::<T, f64>(positions, batch)?.into())
            }
        };
        Ok(Box::new(Self {
            normal: OnceLock::new(),
            weights: None,
            kind,
        }))
    }

    fn operator(&self) -> &dyn Operator<Element = Complex<T>> {
        match &self.kind {
            Kind::Plain(nufft) => &**nufft,
            Kind::Stacked(stack, _) => &**stack,
            Kind::Sense(encoding, _) => &**encoding,
            Kind::Type3(type3) => &**type3,
        }
    }
}

/// An encoding keeps the axis of sets after that of coils, and is given it before.
fn given_maps<T: Real>(encoding: &Encoding<T>, axes: usize) -> Result<ArrayD<Complex<T>>> {
    let mut maps = encoding.maps().to_host()?;
    if maps.ndim() == axes + 2 {
        maps.swap_axes(0, 1);
    }
    Ok(maps.as_standard_layout().into_owned())
}

impl<T: Real + Typed> Untyped for Planned<T> {
    fn shapes(&self) -> [Vec<usize>; 2] {
        [
            self.operator().input_shape(),
            self.operator().output_shape(),
        ]
    }

    fn has_normal(&self) -> bool {
        self.normal.get().is_some()
    }

    fn plan_normal(&self) -> Result<()> {
        // SAFETY: `self` is boxed, and the result stays in `self.normal`, which is emptied before any
        // other field changes or is dropped.
        let this: &'static Self = unsafe { &*std::ptr::from_ref(self) };
        let weights = this.weights.as_ref();
        let normal = match &this.kind {
            Kind::Plain(nufft) => nufft.accurate_normal(weights)?,
            Kind::Stacked(stack, _) => stack.normal(weights)?,
            Kind::Sense(encoding, _) => encoding.accurate_normal(weights)?,
            Kind::Type3(type3) => type3.normal(weights)?,
        };
        // Another thread may have been faster.
        let _ = self.normal.set(normal);
        Ok(())
    }

    fn apply(&self, direction: Direction, input: &DlpackArray, out: &DlpackArray) -> Result<()> {
        let (operator, [images, samples]) = (self.operator(), self.shapes());
        let (name, from, to) = match direction {
            Direction::Forward => ("x", &images, &samples),
            Direction::Adjoint => ("y", &samples, &images),
            Direction::Normal => ("x", &images, &images),
        };
        input.read(name, operator.device(), |array: DeviceArray<Complex<T>>| {
            input.check_shape(name, from)?;
            out.check_shape("out", to)?;
            let array = if out.overlaps(input) {
                array.try_clone()?
            } else {
                array
            };
            out.write("out", operator.device(), |out| match direction {
                Direction::Forward => operator.forward_into(&array, out),
                Direction::Adjoint => operator.adjoint_into(&array, out),
                Direction::Normal => self
                    .normal
                    .get()
                    .expect("it was planned")
                    .forward_into(&array, out),
            })
        })
    }

    fn solve(&self, problem: &Problem, session: &Session<'_>) -> Result<History> {
        problem.solve(self.operator(), self.weights.as_ref(), session)
    }

    fn set_points(&mut self, points: &DlpackArray, units: &Units) -> Result<()> {
        self.normal.take();
        let Kind::Plain(nufft) = &mut self.kind else {
            return Err(Failure::of_type("this plan takes no new points".into()));
        };
        let device = &nufft.device().clone();
        if points.place == Device::cpu() {
            let points = points.on_host::<f64, Ix2>("points")?;
            Ok(nufft.set_points(&Trajectory::new(points, units.clone())?)?)
        } else if points.holds::<f32>() {
            points.read::<f32, _>("points", device, |points| {
                Ok(nufft.set_device_points(&points, units)?)
            })
        } else {
            points.read::<f64, _>("points", device, |points| {
                Ok(nufft.set_device_points(&points, units)?)
            })
        }
    }

    fn set_weights(&mut self, weights: Option<&DlpackArray>) -> Result<()> {
        let operator = self.operator();
        let copy = |weights: &DlpackArray| {
            weights.check_shape(
                "weights",
                operator
                    .output_shape()
                    .last_chunk::<1>()
                    .expect("there is an axis of samples"),
            )?;
            weights.read("weights", operator.device(), |weights: DeviceArray<T>| {
                Ok(weights.try_clone()?)
            })
        };
        let weights = weights.map(copy).transpose()?;
        self.normal.take();
        self.weights = weights;
        Ok(())
    }

    fn contents(&self) -> Result<Contents> {
        let (trajectory, maps) = match &self.kind {
            Kind::Plain(nufft) => (Some(nufft.trajectory()?), None),
            Kind::Stacked(_, k) => (Some(k.clone()), None),
            Kind::Sense(encoding, k) => (Some(k.clone()), Some(given_maps(encoding, k.ndim())?)),
            Kind::Type3(_) => (None, None),
        };
        let weights = self.weights.as_ref().map(DeviceArray::to_host);
        Ok([
            trajectory.map(|k| ArrayAndNotes::new(k.points().to_owned(), &[])),
            weights
                .transpose()?
                .map(|weights| ArrayAndNotes::new(weights, &[])),
            maps.map(|maps| ArrayAndNotes::new(maps, &[])),
        ])
    }
}
