//! The commands for a workload's two transforms, and for setting its points.

use anyhow::{Context, Result, bail};
use larmor::ndarray::Array2;
use larmor::{Complex, Device, DeviceArray, Nufft, Real, Trajectory, Units};
use serde_json::Value;

use crate::serve::{obey, spot_values};
use crate::workloads::Workload;
use crate::workloads::operands::Operands;

/// Points as a user of the device holds them: in the plan's precision, and on a GPU if it is one.
struct Points<T> {
    on_host: Array2<T>,
    on_gpu: Option<DeviceArray<T>>,
    units: Units,
}

impl<T: Real> Points<T> {
    fn new(trajectory: &Trajectory, sign: f64, device: &Device) -> larmor::Result<Self> {
        let rounded = |k: f64| T::from(sign * k).expect("a float converts to a float");
        let on_host = trajectory.points().mapv(rounded);
        let upload = || DeviceArray::from_host(device, &on_host);
        Ok(Self {
            on_gpu: device.info().is_gpu.then(upload).transpose()?,
            on_host,
            units: trajectory.units().clone(),
        })
    }

    fn trajectory(&self) -> larmor::Result<Trajectory> {
        Trajectory::new(&self.on_host, self.units.clone())
    }

    fn plan(
        &self,
        workload: &Workload,
        device: &Device,
        reproducible: bool,
    ) -> larmor::Result<Nufft<T>> {
        let trajectory;
        let builder = match &self.on_gpu {
            Some(points) => Nufft::device_builder(workload.shape, points, &self.units)?,
            None => {
                trajectory = self.trajectory()?;
                Nufft::builder(workload.shape, &trajectory)
            }
        };
        workload
            .configure(builder)
            .reproducible(reproducible)
            .build(device)
    }

    fn set(&self, nufft: &mut Nufft<T>) -> larmor::Result<()> {
        match &self.on_gpu {
            Some(points) => nufft.set_device_points(points, &self.units),
            None => nufft.set_points(&self.trajectory()?),
        }
    }
}

pub fn serve<T: Real>(workload: &Workload, device: &Device) -> Result<()> {
    let trajectory = workload.trajectory()?;
    let mut operands = Operands::<T>::new(workload, trajectory.len(), device)?;
    let (points, mut plan) = (Points::<T>::new(&trajectory, 1.0, device)?, None);
    obey(device, |command, clock| {
        if let Some(mode @ ("default" | "reproducible")) = command.strip_prefix("plan ") {
            plan = None;
            return clock.seconds(|| {
                plan = Some(points.plan(workload, device, mode == "reproducible")?);
                Ok(())
            });
        }
        let nufft = plan.as_mut().context("there is no plan")?;
        match command {
            "settings" => {
                Ok(format!("grid {:?}, widths {:?}", nufft.grid(), nufft.widths()).into())
            }
            "forward" => clock.after_fill(|| operands.forward(nufft)),
            "adjoint" => clock.after_fill(|| operands.adjoint(nufft)),
            "check forward" => spot_values(&operands.forward_result, 1),
            "check adjoint" => spot_values(&operands.adjoint_result, workload.shape.len()),
            // After this, a check passes only if `set points` and the transform did their work.
            "set other points" => {
                Points::new(&trajectory, -1.0, device)?.set(nufft)?;
                operands.forward_result.fill(Complex::from(T::zero()))?;
                operands.adjoint_result.fill(Complex::from(T::zero()))?;
                Ok(Value::Null)
            }
            "set points" => clock.after_fill(|| points.set(nufft)),
            other => bail!("there is no command {other:?}"),
        }
    })
}
