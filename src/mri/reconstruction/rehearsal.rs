//! What a reconstruction does on an idle GPU, so that its kernels can be compiled side by side.

use super::prepared::calibrate;
use super::{Problem, SolverSettings};
use crate::backend::Rehearsal;
use crate::mri::Array;
use crate::mri::calibration::Calibrator;
use crate::mri::partition::{CoilPartition, Placement};
use crate::{Device, Real, Result};

impl<T: Real> Problem<T> {
    /// For so many `coils`, and any `given_maps` of this shape. There is none where memory is short, as plans then
    /// depend on what is free; nor on a device that compiles with the cores that it computes on.
    pub fn rehearsal(
        &self,
        settings: &SolverSettings,
        coils: usize,
        given_maps: Option<Vec<usize>>,
        placement: &Placement,
    ) -> Option<Rehearsal> {
        if placement.patterns_kept == 0 || !placement.device.info().is_gpu {
            return None;
        }
        let (problem, settings) = (self.clone(), settings.clone());
        // Where it fails, it has still noted the kernels up to there.
        placement
            .device
            .rehearsal(move |idle| _ = problem.rehearse(&settings, coils, given_maps, &idle))
    }

    fn rehearse(
        &self,
        settings: &SolverSettings,
        coils: usize,
        given_maps: Option<Vec<usize>>,
        idle: &Device,
    ) -> Result<()> {
        let samples = Array::<T>::zeros(idle, &[coils, self.sampling.len()])?;
        let maps = given_maps.map(|shape| Array::zeros(idle, &shape));
        let maps = maps.transpose()?.map(Into::into);
        let coils = CoilPartition::undivided(coils);
        let placement = self.memory_need(settings, idle).placement(&coils)?;
        let mut calibrator =
            Calibrator::new(self, settings, &coils, None, maps.is_some(), &placement)?;
        let (calibration, mut solver) =
            calibrate(&mut calibrator, self, settings, &samples, maps, &placement)?;
        solver.solve(samples.view(), &calibration, 1, &mut None)?;
        Ok(())
    }
}

#[test]
fn a_large_reconstruction_needs_no_kernel_that_its_rehearsal_missed() -> Result<()> {
    use crate::backend::testing::watched_devices;
    use crate::mri::{Phantom, Reconstruction, golden_angle};

    let k = golden_angle(12, 16)?;
    let samples = Phantom::new(&[8, 8], 3)?.samples::<f32>(&k)?;
    for (device, probe) in watched_devices(|_| ()) {
        let mut job = Reconstruction::new(&[8, 8], &k);
        let (problem, settings) = (job.checked_problem()?, job.settings.clone());
        let script = move |idle| problem.rehearse(&settings, 3, None, &idle).unwrap();
        device.rehearsal(script).expect("it has kernels").complete();
        assert_eq!(probe.counts().launches, 0);

        let rehearsed = probe.sources().len();
        let image = job.run(&samples, &device)?.into_image();
        let entries = probe.sources().split_off(rehearsed);
        let missed: Vec<_> = entries
            .iter()
            .flat_map(|text| text.lines().next())
            .collect();
        assert_eq!(missed, [""; 0], "on {device}");
        let expected = job.run(&samples, &Device::cpu())?;
        let differences = image - expected.image();
        assert!(
            differences
                .iter()
                .all(|z| z.norm() < 1e-2 * expected.scale() as f32)
        );
    }
    Ok(())
}
