//! An operator in one precision, with its normal operator once that is asked for.

use std::sync::OnceLock;

use larmor::linalg::{BoxedOperator, Operator};
use larmor::mri::Encoding;
use larmor::ndarray::{ArrayD, Ix2};
use larmor::{
    Complex, Device, DeviceArray, DifferentiableNufft, Nufft, NufftBuilder, Real, Trajectory,
    Type3, Units,
};

use super::Direction;
use crate::arguments::{CommonArguments, SignalModel};
use crate::arrays::{Lent, Typed};
use crate::failure::{Failure, Result};
use crate::results::ArrayAndNotes;

/// What Python can ask of either precision.
pub trait Untyped: Send + Sync {
    fn shapes(&self) -> [Vec<usize>; 2];
    fn has_normal(&self) -> bool;
    fn plan_normal(&self) -> Result<()>;
    fn apply(&self, direction: Direction, input: &Lent, out: &Lent) -> Result<()>;
    /// Of `Re Σ conj(samples) forward(images)`, with respect to the points.
    fn gradient(&self, images: &Lent, samples: &Lent, out: &Lent) -> Result<()>;
    fn set_points(&mut self, points: &Lent, units: &Units) -> Result<()>;
    fn set_weights(&mut self, weights: Option<&Lent>) -> Result<()>;
    fn contents(&self) -> Result<Contents>;
}

/// Copies on the host of a plan's points, weights and maps, from which an equal one can be made. Type 3 keeps no points.
pub type Contents = [Option<ArrayAndNotes>; 3];

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub common: &'a CommonArguments,
    pub tolerance: Option<f64>,
}

/// It is only ever in a box, and so never moves.
pub struct Planned<T: Real> {
    /// Borrows the other fields. So it comes first, and is dropped before they change.
    normal: OnceLock<BoxedOperator<'static, Complex<T>>>,
    weights: Option<DeviceArray<T>>,
    kind: Kind<T>,
}

enum Kind<T> {
    Plain(Box<Nufft<T>>),
    Differentiable(Box<DifferentiableNufft<T>>),
    Sense(Box<Encoding<T>>, Trajectory),
    Type3(Box<Type3<T>>),
}

impl<T: Real + Typed> Planned<T> {
    fn boxed(kind: Kind<T>) -> Box<dyn Untyped> {
        Box::new(Self {
            normal: OnceLock::new(),
            weights: None,
            kind,
        })
    }

    pub fn nufft(
        Settings { common, tolerance }: Settings<'_>,
        batch: Option<usize>,
        is_differentiable: bool,
    ) -> Result<Box<dyn Untyped>> {
        let (points, device) = (&common.points, common.device()?);
        let trajectory;
        let builder = if points.place == Device::cpu() {
            trajectory = common.trajectory::<Ix2>()?;
            Nufft::builder(&common.shape, &trajectory)
        } else if points.holds::<f32>() {
            Self::device_builder::<f32>(common, &device)?
        } else {
            Self::device_builder::<f64>(common, &device)?
        };
        let mut builder = builder.reproducible(common.reproducible);
        if let Some(tolerance) = tolerance {
            builder = builder.tolerance(tolerance);
        }
        if let Some(batch) = batch {
            builder = builder.batch(batch);
        }
        let nufft = builder.build(&device)?;
        Ok(Self::boxed(if is_differentiable {
            Kind::Differentiable(DifferentiableNufft::new(nufft)?.into())
        } else {
            Kind::Plain(nufft.into())
        }))
    }

    fn device_builder<P: Real + Typed>(
        common: &CommonArguments,
        device: &Device,
    ) -> Result<NufftBuilder<'static, T>> {
        let (points, units) = (&common.points, common.units()?);
        points.read(
            "points",
            holder(points, device),
            |points: DeviceArray<P>| Ok(Nufft::device_builder(&common.shape, &points, &units)?),
        )
    }

    /// The points of `common` are the frequencies. The `positions` have their place and dtype.
    pub fn type3(
        settings: Settings<'_>,
        positions: &Lent,
        batch: Option<usize>,
    ) -> Result<Box<dyn Untyped>> {
        if positions.holds::<f32>() {
            Self::type3_from::<f32>(settings, positions, batch)
        } else {
            Self::type3_from::<f64>(settings, positions, batch)
        }
    }

    fn type3_from<P: Real + Typed>(
        Settings { common, tolerance }: Settings<'_>,
        positions: &Lent,
        batch: Option<usize>,
    ) -> Result<Box<dyn Untyped>> {
        let (frequencies, device) = (&common.points, common.device()?);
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
        let mut builder = builder.reproducible(common.reproducible);
        if let Some(tolerance) = tolerance {
            builder = builder.tolerance(tolerance);
        }
        if let Some(batch) = batch {
            builder = builder.batch(batch);
        }
        Ok(Self::boxed(Kind::Type3(builder.build(&device)?.into())))
    }

    pub fn sense(
        Settings { common, tolerance }: Settings<'_>,
        model: &SignalModel,
        maps: &Lent,
    ) -> Result<Box<dyn Untyped>> {
        let (device, trajectory) = (common.device()?, common.trajectory::<Ix2>()?);
        let mut builder =
            Encoding::<T>::builder(&common.shape, &trajectory).reproducible(common.reproducible);
        if let Some(tolerance) = tolerance {
            builder = builder.tolerance(tolerance);
        }
        if let Some(off_resonance) = &model.off_resonance()? {
            builder = builder.off_resonance(off_resonance);
        }
        if let Some(frames) = &model.frames()? {
            builder = builder.frames(frames);
        }
        if let Some(basis) = model.basis()? {
            builder = builder.basis(basis);
        }
        let maps = maps.read(
            "maps",
            &maps.reached_from(&device),
            |maps: DeviceArray<Complex<T>>| Ok(maps.try_clone()?),
        )?;
        let encoding = builder.device_maps(maps).build(&device)?;
        Ok(Self::boxed(Kind::Sense(encoding.into(), trajectory)))
    }

    fn operator(&self) -> &dyn Operator<Element = Complex<T>> {
        match &self.kind {
            Kind::Plain(nufft) => &**nufft,
            Kind::Differentiable(plan) => plan.nufft(),
            Kind::Sense(encoding, _) => &**encoding,
            Kind::Type3(type3) => &**type3,
        }
    }

    fn set_device_points<P: Real + Typed>(&mut self, points: &Lent, units: &Units) -> Result<()> {
        let device = self.operator().device().clone();
        points.read("points", &device, |points: DeviceArray<P>| {
            Ok(match &mut self.kind {
                Kind::Plain(nufft) => nufft.set_device_points(&points, units),
                Kind::Differentiable(plan) => plan.set_device_points(&points, units),
                Kind::Sense(..) | Kind::Type3(_) => return Err(lacks("new points")),
            }?)
        })
    }
}

/// Where a builder takes an array on a GPU from: `device` if that has it, so that its memory limit counts.
fn holder<'a>(array: &'a Lent, device: &'a Device) -> &'a Device {
    if array.place == *device {
        device
    } else {
        &array.place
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

fn lacks(feature: &str) -> Failure {
    Failure::of_type(format!("this plan was not made for {feature}"))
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
            Kind::Differentiable(plan) => plan.nufft().accurate_normal(weights)?,
            Kind::Sense(encoding, _) => encoding.accurate_normal(weights)?,
            Kind::Type3(type3) => type3.normal(weights)?,
        };
        // Another thread may have been faster.
        let _ = self.normal.set(normal);
        Ok(())
    }

    fn apply(&self, direction: Direction, input: &Lent, out: &Lent) -> Result<()> {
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

    fn gradient(&self, images: &Lent, samples: &Lent, out: &Lent) -> Result<()> {
        let Kind::Differentiable(plan) = &self.kind else {
            return Err(lacks("gradients"));
        };
        let device = plan.nufft().device();
        images.read("images", device, |images| {
            samples.read("samples", device, |samples| {
                out.write("out", device, |out| {
                    plan.forward_gradient(&images, &samples, out)
                })
            })
        })
    }

    fn set_points(&mut self, points: &Lent, units: &Units) -> Result<()> {
        self.normal.take();
        if points.place != Device::cpu() {
            return if points.holds::<f32>() {
                self.set_device_points::<f32>(points, units)
            } else {
                self.set_device_points::<f64>(points, units)
            };
        }
        let points = points.on_host::<f64, Ix2>("points")?;
        let trajectory = Trajectory::new(points, units.clone())?;
        Ok(match &mut self.kind {
            Kind::Plain(nufft) => nufft.set_points(&trajectory),
            Kind::Differentiable(plan) => plan.set_points(&trajectory),
            Kind::Sense(..) | Kind::Type3(_) => return Err(lacks("new points")),
        }?)
    }

    fn set_weights(&mut self, weights: Option<&Lent>) -> Result<()> {
        let operator = self.operator();
        let copy = |weights: &Lent| {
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
            Kind::Differentiable(plan) => (Some(plan.nufft().trajectory()?), None),
            Kind::Sense(encoding, k) => (Some(k.clone()), Some(given_maps(encoding, k.ndim())?)),
            Kind::Type3(_) => (None, None),
        };
        let weights = self.weights.as_ref().map(DeviceArray::to_host);
        Ok([
            trajectory.map(|k| ArrayAndNotes::new(k.points().to_owned(), &[])),
            (weights.transpose()?).map(|weights| ArrayAndNotes::new(weights, &[])),
            maps.map(|maps| ArrayAndNotes::new(maps, &[])),
        ])
    }
}
