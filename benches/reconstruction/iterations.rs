//! What conjugate gradients add to the time of their operator.

use anyhow::{Result, ensure};
use larmor::linalg::Operator;
use larmor::solve::Cg;
use larmor::{Complex, Device};

use crate::race;
use crate::workloads::operands::Sense;
use crate::workloads::{SENSE, WORKLOADS};

const ITERATIONS: usize = 30;

pub fn compare(device: &Device) -> Result<()> {
    println!(
        "| Workload on {device:?} | {ITERATIONS} iterations, ms | Normal operator, ms | Ratio |"
    );
    println!("| --- | --: | --: | --: |");
    for workload in WORKLOADS
        .iter()
        .filter(|workload| SENSE.contains(&workload.name))
    {
        let Sense {
            maps,
            image,
            result: mut product,
            ..
        } = Sense::<f32>::new(workload, device)?;
        let sense = larmor::mri::Sense::new(
            workload.plan(&workload.trajectory()?, device, false)?,
            &maps,
        )?;
        let (normal, mut b, mut x) = (
            sense.normal(None)?,
            image.zeros_like()?,
            image.zeros_like()?,
        );
        normal.forward_into(&image, &mut b)?;
        let mut cg = Cg::new(&normal).iterations(ITERATIONS).tolerance(0.0);
        let mut solve = || {
            x.fill(Complex::ZERO)?;
            ensure!(
                cg.solve(&b, &mut x)?.iterations() == ITERATIONS,
                "it stopped early"
            );
            Ok(device.synchronize()?)
        };
        // Back to back, so that one application is as cheap as it can be.
        let mut apply = || {
            (0..ITERATIONS).try_for_each(|_| normal.forward_into(&image, &mut product))?;
            Ok(device.synchronize()?)
        };
        solve()?;
        let [solving, applying] = race([&mut solve, &mut apply])?.map(|seconds| 1e3 * seconds);
        let once = applying / ITERATIONS as f64;
        println!(
            "| {} | {solving:.2} | {once:.3} | {:.1} |",
            workload.name,
            solving / once
        );
    }
    Ok(())
}
