//! A stack of stars against the same points through the 3D plan.

use anyhow::Result;
use larmor::linalg::Operator;
use larmor::mri::{self, StackedNufft};
use larmor::ndarray::ArrayD;
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, Nufft, Trajectory};

use crate::milliseconds;

const PARTITIONS: usize = 64;
const SIDE: usize = 256;
const SPOKES: usize = 402;
const READOUT: usize = 2 * SIDE;

fn trajectory(axis: usize, by_spoke: bool) -> Result<Trajectory> {
    let k = mri::stack(&mri::golden_angle(SPOKES, READOUT)?, PARTITIONS, axis)?;
    if !by_spoke {
        return Ok(k);
    }
    let points = (k.points()).into_shape_with_order((PARTITIONS, SPOKES, READOUT, 3))?;
    let points = points.permuted_axes([1, 0, 2, 3]);
    Ok(Trajectory::new(
        &points.to_shape((k.len(), 3))?,
        k.units().clone(),
    )?)
}

/// The times of forward and adjoint, and the image after both.
fn measure(
    plan: &impl Operator<Element = Complex32>,
    x: &DeviceArray<Complex32>,
) -> Result<([f64; 2], DeviceArray<Complex32>)> {
    let device = plan.device();
    let repeats = if device.info().is_gpu { 10 } else { 1 };
    let (mut y, mut back) = (
        DeviceArray::zeros(device, &plan.output_shape())?,
        x.zeros_like()?,
    );
    let forward = milliseconds(device, repeats, || plan.forward_into(x, &mut y))?;
    let adjoint = milliseconds(device, repeats, || plan.adjoint_into(&y, &mut back))?;
    Ok(([forward, adjoint], back))
}

pub fn compare(device: &Device, coils: &[usize]) -> Result<()> {
    println!(
        "| Coils on {device:?} | Stack axis | Order | Forward, ms | Speed-up | Adjoint, ms | Speed-up | Distance |"
    );
    println!("| --: | --: | --- | --: | --: | --: | --: | --: |");
    let mut rng = fastrand::Rng::with_seed(1);
    for (axis, by_spoke) in [(0, false), (0, true), (2, false), (2, true)] {
        let (mut shape, k) = ([SIDE; 3], trajectory(axis, by_spoke)?);
        shape[axis] = PARTITIONS;
        for &coils in coils {
            let noise = || Complex32::new(rng.f32() - 0.5, rng.f32() - 0.5);
            let x = ArrayD::from_shape_simple_fn([&[coils], &shape[..]].concat(), noise);
            let x = DeviceArray::from_host(device, &x)?;
            let (full, expected) =
                measure(&Nufft::builder(&shape, &k).batch(coils).build(device)?, &x)?;
            let (own, mut image) = measure(
                &StackedNufft::builder(&shape, &k)
                    .batch(coils)
                    .build(device)?,
                &x,
            )?;
            image.axpy(-1.0, &expected)?;
            let [forward, adjoint] = [0, 1].map(|way| {
                format!(
                    "{:.2} / {:.2} | {:.2}",
                    own[way],
                    full[way],
                    full[way] / own[way]
                )
            });
            println!(
                "| {coils} | {axis} | by {} | {forward} | {adjoint} | {:.0e} |",
                if by_spoke { "spoke" } else { "partition" },
                image.norm()? / expected.norm()?
            );
        }
    }
    Ok(())
}
