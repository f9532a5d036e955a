//! Interleaved batch entries, through each kernel that touches the caller's samples.

use ndarray::{Array2, ArrayD};

use super::limits::scattered;
use super::runs::{large, order_in_runs, walk};
use crate::backend::Capabilities;
use crate::backend::testing::{compile_only_device, watched_devices};
use crate::nufft::Interleaving;
use crate::{Complex, Device, Nufft, Result, Trajectory};

/// Runs end within a work-group's samples.
const RUN: usize = 50;

struct Case {
    shape: &'static [usize],
    samples: usize,
    batch: usize,
    set: usize,
    reproducible: bool,
    /// The kernels for runs are launched only for readouts.
    has_readouts: bool,
    limits: fn(&mut Capabilities),
    /// In the source of a kernel that the case is meant to reach.
    sign: &'static str,
}

const TILE: Case = Case {
    shape: &[12, 10],
    samples: 1000,
    batch: 32,
    set: 32,
    reproducible: false,
    has_readouts: false,
    limits: small,
    sign: "ENTRY_interpolate_tile",
};

/// Groups of coils lie within the sets, or straddle them.
#[rustfmt::skip]
const CASES: [Case; 7] = [
    TILE,
    Case { samples: 3000, batch: 15, set: 5, sign: "PARTS 2", ..TILE },
    Case { samples: 6000, batch: 15, set: 3, reproducible: true, sign: "ENTRY_transpose", ..TILE },
    Case { samples: 6000, batch: 30, set: 10, has_readouts: true, limits: large, sign: "ENTRY_interpolate_sliding", ..TILE },
    Case { samples: 12_000, batch: 8, set: 4, has_readouts: true, sign: "ENTRY_interpolate_runs", ..TILE },
    Case { shape: &[300], samples: 200, batch: 2, set: 2, reproducible: true, sign: "ENTRY_interpolate_cached", ..TILE },
    Case { shape: &[1_200_000], samples: 525_000, batch: 2, set: 2, sign: "ENTRY_unsort", ..TILE },
];

/// Its cache soon overflows, and the last case's grid only fits for one coil.
fn small(capabilities: &mut Capabilities) {
    capabilities.compute_units = 1;
    capabilities.max_allocation_bytes = 20 << 20;
}

impl Case {
    fn plan(&self, device: &Device) -> Result<(Nufft<f32>, Trajectory)> {
        let k = if self.has_readouts {
            walk(self.samples, 0.015)
        } else {
            scattered(self.samples, self.shape.len())
        };
        let builder = Nufft::builder(self.shape, &k).batch(self.batch);
        Ok((builder.reproducible(self.reproducible).build(device)?, k))
    }

    fn interleave(&self, nufft: &mut Nufft<f32>, k: &Trajectory) -> Result<()> {
        let runs = (0..self.set).map(|entry| (entry, RUN));
        assert!(nufft.interleave(0, k, Interleaving::of(self.set, runs).unwrap())?);
        Ok(())
    }

    fn interleaved(&self, samples: &ArrayD<Complex<f32>>) -> ArrayD<Complex<f32>> {
        let sets = (self.batch / self.set, self.set, self.samples / RUN, RUN);
        let by_turn = samples.to_shape(sets).unwrap().permuted_axes([0, 2, 1, 3]);
        by_turn.to_shape(samples.shape()).unwrap().into_owned()
    }

    fn is_reached(&self, sources: &[String]) -> bool {
        let signs = [format!("TURNS {}", self.set), self.sign.into()];
        let signs = signs.map(|sign| format!("#define {sign}"));
        (sources.iter()).any(|text| signs.iter().all(|sign| text.contains(sign)))
    }
}

fn distance(actual: ArrayD<Complex<f32>>, expected: &ArrayD<Complex<f32>>) -> f32 {
    let [off, size] = [&(actual - expected), expected].map(|x| x.mapv(|v| v.norm_sqr()).sum());
    (off / size).sqrt()
}

#[test]
fn a_sweep_of_turns_only_moves_the_samples() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(3);
    for case in &CASES {
        for (device, probe) in watched_devices(case.limits) {
            let (mut nufft, k) = case.plan(&device)?;
            let mut draw = || Complex::new(rng.f32() - 0.5, rng.f32() - 0.5);
            let x = ArrayD::from_shape_simple_fn([&[case.batch], case.shape].concat(), &mut draw);
            // Entries of very different sizes show a fixed-point scale that came from another's samples.
            let scale = |entry: usize| if entry % case.set == 1 { 1e4 } else { 1.0 };
            let y = Array2::from_shape_fn((case.batch, case.samples), |at| draw() * scale(at.0));
            let y = y.into_dyn();
            let (samples, images) = (nufft.forward(&x)?, nufft.adjoint(&y)?);

            case.interleave(&mut nufft, &k)?;
            assert!(case.is_reached(&probe.sources()), "{}", case.sign);
            assert_eq!(order_in_runs(&nufft).is_some(), case.has_readouts);
            assert_eq!(nufft.forward(&x)?, case.interleaved(&samples));
            let adjoint = nufft.adjoint(&case.interleaved(&y))?;
            if case.reproducible {
                assert_eq!(adjoint, images)
            } else {
                assert!(distance(adjoint, &images) < 1e-5)
            }

            nufft.set_points(&k)?;
            assert_eq!(nufft.forward(&x)?, samples);
        }
    }
    Ok(())
}

#[test]
fn a_sweep_of_turns_compiles_for_cuda() -> Result<()> {
    for case in &CASES {
        if let Some((device, probe)) = compile_only_device(case.limits) {
            let (mut nufft, k) = case.plan(&device)?;
            case.interleave(&mut nufft, &k)?;
            assert!(case.is_reached(&probe.sources()), "{}", case.sign);
        }
    }
    Ok(())
}
