//! The commands for a workload's two transforms, and for setting its points.

use anyhow::{Context, Result, bail};
use larmor::{Complex, Device, DeviceArray, Nufft, Real, Trajectory};
use serde_json::Value;

use crate::serve::{obey, spot_values};
use crate::workloads::Workload;
use crate::workloads::operands::Operands;

/// Points as a user of the device holds them: on a GPU in the plan's precision, else on the host.
struct Points<T> {
    trajectory: Trajectory,
    on_gpu: Option<DeviceArray<T>>,
}

impl<T: Real> Points<T> {
    fn new(trajectory: Trajectory, device: &Device) -> larmor::Result<Self> {
        let rounded = |k: f64| T::from(k).expect("a float converts to a float");
        let upload = || DeviceArray::from_host(device, &trajectory.points().mapv(rounded));
        let on_gpu = device.info().is_gpu.then(upload).transpose()?;
        Ok(Self { trajectory, on_gpu })
    }

    fn set(&self, nufft: &mut Nufft<T>) -> larmor::Result<()> {
        match &self.on_gpu {
            Some(points) => nufft.set_device_points(points, self.trajectory.units()),
            None => nufft.set_points(&self.trajectory),
        }
    }
}

pub fn serve<T: Real>(workload: &Workload, device: &Device) -> Result<()> {
    let trajectory = workload.trajectory()?;
    let mut operands = Operands::<T>::new(workload, trajectory.len(), device)?;
    let (mut plan, mut points) = (None, None);
    obey(device, |command, clock| {
        if let Some(mode @ ("default" | "reproducible")) = command.strip_prefix("plan ") {
            plan = None;
            return clock.seconds(|| {
                plan = Some(workload.plan(&trajectory, device, mode == "reproducible")?);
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
                let mirrored = trajectory.points().mapv(|k| -k);
                let mirrored = Trajectory::new(&mirrored, trajectory.units().clone())?;
                Points::new(mirrored, device)?.set(nufft)?;
                operands.forward_result.fill(Complex::from(T::zero()))?;
                operands.adjoint_result.fill(Complex::from(T::zero()))?;
                points = Some(Points::new(trajectory.clone(), device)?);
                Ok(Value::Null)
            }
            "set points" => {
                let points = points.as_ref().context("other points must be set first")?;
                clock.after_fill(|| points.set(nufft))
            }
            other => bail!("there is no command {other:?}"),
        }
    })
}
