//! The workloads, the export and the commands for `benches/compare/type3.py`.

use std::f64::consts::TAU;
use std::path::Path;

use anyhow::{Context, Result, bail};
use larmor::ndarray::{Array2, Axis, aview1, concatenate};
use larmor::{Device, DeviceArray, Real, Type3, direct};

use crate::exact::spots;
use crate::export::write;
use crate::serve::{obey, spot_values};
use crate::workloads::operands::noise;
use crate::workloads::{Precision, Workload, uniform};

/// On each side.
const POINTS: usize = 1_000_000;

const PLANE: Workload = Workload {
    name: "plane",
    shape: &[1000, 1000],
    batch: 1,
    precision: Precision::Single,
    tolerance: 1e-4,
    trajectory: || uniform(2 * POINTS, 2),
};

const VOLUME: Workload = Workload {
    name: "volume",
    shape: &[100, 100, 100],
    trajectory: || uniform(2 * POINTS, 3),
    ..PLANE
};

pub const WORKLOADS: [Workload; 4] = [
    PLANE,
    VOLUME,
    double("double-plane", PLANE),
    double("double-volume", VOLUME),
];

const fn double(name: &'static str, single: Workload) -> Workload {
    Workload {
        name,
        precision: Precision::Double,
        tolerance: 1e-9,
        ..single
    }
}

/// Positions that fill the workload's image, and frequencies that fill its k-space. `f32` holds them.
fn clouds(workload: &Workload) -> Result<[Array2<f64>; 2]> {
    let trajectory = workload.trajectory()?;
    let (first, second) = trajectory.points().split_at(Axis(0), POINTS);
    let positions = &first * &aview1(workload.shape).mapv(|length| length as f64 / TAU);
    Ok([positions.view(), second.view()].map(|cloud| cloud.mapv(|x| f64::from(x as f32))))
}

/// As for the other transforms. Each row of the points is a position and a frequency.
pub fn export(workload: &Workload, directory: &Path) -> Result<()> {
    let [positions, frequencies] = clouds(workload)?;
    let (values, rows) = (noise::<f64>(&[POINTS]), spots(POINTS));
    let exact = direct::type3_forward(&positions, &frequencies.select(Axis(0), &rows), &values)?;
    let points = concatenate![Axis(1), positions, frequencies];
    write(&directory.join("points"), &points)?;
    write(&directory.join("forward.input"), &values)?;
    write(&directory.join("forward.spots"), &aview1(&rows))?;
    write(&directory.join("forward.exact"), &exact)
}

pub fn serve<T: Real>(workload: &Workload, device: &Device) -> Result<()> {
    let [positions, frequencies] = clouds(workload)?;
    // As a user of the device holds them.
    let rounded = |x: f64| T::from(x).expect("a float converts to a float");
    let clouds = [positions, frequencies].map(|cloud| cloud.mapv(rounded));
    let [positions, frequencies] = &clouds;
    let on_device = [
        DeviceArray::from_host(device, positions)?,
        DeviceArray::from_host(device, frequencies)?,
    ];
    let builder = || {
        if device.info().is_gpu {
            Type3::<T>::device_builder(&on_device[0], &on_device[1])
        } else {
            Ok(Type3::builder(positions, frequencies))
        }
    };
    let values = DeviceArray::from_host(device, &noise(&[POINTS]))?;
    let mut samples = DeviceArray::from_host(device, &noise(&[POINTS]))?;
    let mut plan = None;
    obey(device, |command, clock| {
        if command == "plan default" {
            plan = None;
            return clock.seconds(|| {
                plan = Some(builder()?.tolerance(workload.tolerance).build(device)?);
                Ok(())
            });
        }
        let type3 = plan.as_ref().context("there is no plan")?;
        match command {
            "settings" => Ok(format!("{type3:?}").into()),
            "forward" => clock.after_fill(|| type3.forward_into(&values, &mut samples)),
            "check forward" => spot_values(&samples, 1),
            other => bail!("there is no command {other:?}"),
        }
    })
}
