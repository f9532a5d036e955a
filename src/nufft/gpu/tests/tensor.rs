//! The kernels for tensor cores. A device without any runs them on `kernels/tensor_model.h`.

use ndarray::{Array2, ArrayD, Axis};

use crate::backend::Capabilities;
use crate::backend::testing::{Probe, compile_only_device, watched_devices};
use crate::{Complex, Device, Nufft, Real, Result, Trajectory, Units, direct};

struct Case {
    shape: &'static [usize],
    grid: &'static [usize],
    width: usize,
    samples: usize,
    batch: usize,
    reproducible: bool,
    kernels: &'static [&'static str],
}

const BOTH: &[&str] = &["interpolate_tensor", "spread_tensor"];
const PLANE: &[&str] = &["interpolate_plane", "spread_plane"];

#[rustfmt::skip]
const SINGLE: [Case; 3] = [
    Case { shape: &[6, 5, 7], grid: &[12, 10, 14], width: 6, samples: 3000, batch: 1, reproducible: false, kernels: BOTH },
    Case { shape: &[6, 5, 7], grid: &[12, 10, 14], width: 5, samples: 3000, batch: 7, reproducible: true, kernels: BOTH },
    Case { shape: &[12, 10], grid: &[24, 20], width: 4, samples: 6000, batch: 15, reproducible: false, kernels: &["interpolate_sliding", "spread_tensor"] },
];

#[rustfmt::skip]
const DOUBLE: [Case; 3] = [
    Case { shape: &[6, 7, 7], grid: &[12, 14, 14], width: 10, samples: 1500, batch: 1, reproducible: false, kernels: BOTH },
    Case { shape: &[30, 9], grid: &[60, 18], width: 10, samples: 1500, batch: 1, reproducible: false, kernels: PLANE },
    Case { shape: &[30, 9], grid: &[60, 18], width: 11, samples: 3000, batch: 2, reproducible: true, kernels: PLANE },
];

/// With one compute unit, small problems have long items and outgrow the cache.
fn small(capabilities: &mut Capabilities) {
    capabilities.compute_units = 1;
    capabilities.has_tensor_cores = true;
}

/// A real H100 also runs what an A100 would.
fn small_a100(capabilities: &mut Capabilities) {
    capabilities.has_tensor_cores |= capabilities.nvidia_arch == 0;
    capabilities.compute_units = 1;
    capabilities.nvidia_arch = capabilities.nvidia_arch.min(80);
}

impl Case {
    /// Lines, scattered points, and a crowd among a few others.
    fn trajectories(&self) -> [Trajectory; 3] {
        let mut rng = fastrand::Rng::with_seed(1);
        let size = (self.samples, self.shape.len());
        let line = |(sample, axis): (usize, usize)| sample as f64 * [0.0031, 0.0117, 0.0071][axis];
        let points = [
            Array2::from_shape_fn(size, line),
            Array2::from_shape_simple_fn(size, || rng.f64()),
            Array2::from_shape_fn(size, |at| if at.0 % 300 == 0 { rng.f64() } else { 0.3 }),
        ];
        points.map(|points| Trajectory::new(&points, Units::CyclesPerPixel).unwrap())
    }

    fn plan<T: Real>(&self, k: &Trajectory, device: &Device, probe: &Probe) -> Result<Nufft<T>> {
        let builder = Nufft::builder(self.shape, k)
            .batch(self.batch)
            .grid(self.grid);
        let builder = builder.widths(&vec![self.width; self.shape.len()]);
        let before = probe.sources().len();
        let nufft = builder.reproducible(self.reproducible).build(device)?;
        let sources = probe.sources().split_off(before);
        for kernel in self.kernels {
            let flag = format!("#define ENTRY_{kernel} ");
            assert!(
                sources.iter().any(|text| text.starts_with(&flag)),
                "{kernel} in {nufft:?}"
            );
        }
        Ok(nufft)
    }

    /// Coils differ by far more than the range of half precision, and so do the samples of each.
    fn check<T: Real>(&self, device: &Device, probe: &Probe) -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut random = |per_coil: &[usize], orders: i32| {
            ArrayD::from_shape_fn([&[self.batch], per_coil].concat(), |at| {
                let of_coil = [1e-16, 1e-33, 1.0, 1e24, 0.0, 1e-8, 1e8][at[0] % 7];
                let size = of_coil * 10f64.powi(rng.i32(0..=orders));
                Complex::new(
                    T::rounded(size * rng.f64()),
                    T::rounded(size * (rng.f64() - 0.5)),
                )
            })
        };
        let (images, samples) = (random(self.shape, 0), random(&[self.samples], 7));
        let trajectories = self.trajectories();
        let mut nufft = self.plan::<T>(&trajectories[0], device, probe)?;
        for k in &trajectories {
            nufft.set_points(k)?;
            let results = [
                (
                    nufft.forward(&images)?,
                    direct::forward(self.shape, k, &images)?,
                    &images,
                ),
                (
                    nufft.adjoint(&samples)?,
                    direct::adjoint(self.shape, k, &samples)?,
                    &samples,
                ),
            ];
            for (actual, exact, input) in results {
                let norms = |values: ArrayD<Complex<f64>>| {
                    let coils = values.axis_iter(Axis(0));
                    Vec::from_iter(coils.map(|coil| coil.mapv(|v| v.norm_sqr()).sum().sqrt()))
                };
                let wide = |values: &ArrayD<Complex<T>>| {
                    values.mapv(|v| Complex::new(v.re.into(), v.im.into()))
                };
                let outputs = (exact.len() / self.batch) as f64;
                let (offs, inputs) = (norms(wide(&actual) - &exact), norms(wide(input)));
                for ((off, size), input) in offs.into_iter().zip(norms(exact)).zip(inputs) {
                    let error = off / size.max(outputs.sqrt() * input).max(f64::MIN_POSITIVE);
                    assert!(
                        error < 3.0 * nufft.estimated_error(),
                        "{error:e} in {nufft:?}"
                    );
                }
            }
            if self.reproducible {
                assert_eq!(nufft.adjoint(&samples)?, nufft.adjoint(&samples)?);
            }
        }
        Ok(())
    }
}

/// The model is slow to compile, so it is spared the first.
fn cases_for<'a>(device: &Device, cases: &'a [Case]) -> std::slice::Iter<'a, Case> {
    cases[usize::from(!device.info().is_gpu)..].iter()
}

#[test]
fn a_sweep_in_single_precision_meets_its_estimate() -> Result<()> {
    for (device, probe) in watched_devices(small) {
        cases_for(&device, &SINGLE).try_for_each(|case| case.check::<f32>(&device, &probe))?;
    }
    Ok(())
}

#[test]
fn a_sweep_in_double_precision_meets_its_estimate() -> Result<()> {
    let mut devices = watched_devices(small);
    let older = watched_devices(small_a100).into_iter();
    devices.extend(older.filter(|(device, _)| device.info().is_gpu));
    for (device, probe) in devices {
        cases_for(&device, &DOUBLE).try_for_each(|case| case.check::<f64>(&device, &probe))?;
    }
    Ok(())
}

#[test]
fn a_sweep_compiles_for_the_a100() -> Result<()> {
    if let Some((device, probe)) = compile_only_device(small_a100) {
        for case in &SINGLE {
            case.plan::<f32>(&case.trajectories()[0], &device, &probe)?;
        }
        for case in &DOUBLE {
            case.plan::<f64>(&case.trajectories()[0], &device, &probe)?;
        }
    }
    Ok(())
}
