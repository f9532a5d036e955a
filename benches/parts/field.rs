//! Conjugate gradients on a field map, with each preconditioner and with none.

use std::time::Instant;

use anyhow::{Result, ensure};
use larmor::linalg::{BoxedOperator, Csr, Ilu, Schedule, SparseMatrix, TwoLevel};
use larmor::mri::{FieldMap, Phantom};
use larmor::ndarray::{ArrayD, Zip};
use larmor::num_complex::Complex32;
use larmor::solve::{Cg, Stop};
use larmor::{Device, DeviceArray};

use crate::milliseconds;

const SHAPE: [usize; 3] = [128; 3];

/// Of a phantom with a little noise, whose phase between the echoes is a smooth wave.
pub fn system() -> Result<(SparseMatrix<f32>, ArrayD<f32>)> {
    let (image, mut rng) = (
        Phantom::new(&SHAPE, 1)?.image::<f32>()?,
        fastrand::Rng::with_seed(1),
    );
    let mut noise = || Complex32::new(rng.f32() - 0.5, rng.f32() - 0.5) * 0.01;
    let phase = ArrayD::from_shape_fn(&SHAPE[..], |at| {
        (at[0] as f32 / 17.0).sin() + (at[1] * at[2]) as f32 / 1e4
    });
    let second = Zip::from(&image)
        .and(&phase)
        .map_collect(|&pixel, &phase| pixel * Complex32::cis(phase) + noise());
    Ok(FieldMap::new(&SHAPE, 0.002).system(&image.mapv(|pixel| pixel + noise()), &second)?)
}

pub fn compare(device: &Device) -> Result<()> {
    let (matrix, b) = system()?;
    let (a, b) = (
        Csr::<f32>::new(device, &matrix)?.with_shapes(&SHAPE, &SHAPE)?,
        DeviceArray::from_host(device, &b)?,
    );
    let build = |name| -> Result<Option<BoxedOperator<'_, f32>>> {
        let ilu = |schedule| Ilu::new(device, &matrix, schedule)?.with_shape(&SHAPE);
        Ok(match name {
            "ILU, levels" => Some(Box::new(ilu(Schedule::Levels)?)),
            "ILU, colours" => Some(Box::new(ilu(Schedule::Colours)?)),
            "Multigrid" => Some(Box::new(TwoLevel::on_grid(device, &matrix, &SHAPE)?)),
            _ => None,
        })
    };
    println!(
        "| Preconditioner on {device:?} | Set-up, ms | Iterations | Solve, ms | Speed-up | True residual |"
    );
    println!("| --- | --: | --: | --: | --: | --: |");
    let (mut x, mut residual, mut plain) = (b.zeros_like()?, b.zeros_like()?, None);
    for name in ["None", "ILU, levels", "ILU, colours", "Multigrid"] {
        // The first compiles the kernels.
        build(name)?;
        let start = Instant::now();
        let preconditioner = build(name)?;
        let set_up = 1e3 * start.elapsed().as_secs_f64();
        let mut cg = Cg::new(&a).iterations(5000);
        if let Some(preconditioner) = &preconditioner {
            cg = cg.preconditioner(preconditioner);
        }
        let mut outcome = None;
        let solving = milliseconds(device, 1, || {
            x.fill(0.0)?;
            cg.solve(&b, &mut x)
                .map(|report| outcome = Some((report.stop(), report.iterations())))
        })?;
        let (stop, iterations) = outcome.unzip();
        ensure!(stop == Some(Stop::Converged), "{name} did not converge");
        a.residual_into(&b, &x, &mut residual)?;
        println!(
            "| {name} | {set_up:.0} | {} | {solving:.1} | {:.1} | {:.1e} |",
            iterations.unwrap_or(0),
            *plain.get_or_insert(solving) / solving,
            residual.norm()? / b.norm()?
        );
    }
    Ok(())
}
