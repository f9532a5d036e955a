//! CG-SENSE of a 3D radial scan whose maps and samples are on the host, with and without a memory limit.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use larmor::mri::{self, Sense};
use larmor::ndarray::{Array1, ArrayD};
use larmor::num_complex::Complex32;
use larmor::solve::LeastSquares;
use larmor::{Device, DeviceArray, DeviceKind, Nufft, Trajectory};

const COILS: usize = 32;
const ITERATIONS: usize = 30;
const GB: f64 = 1e9;

struct Scan {
    shape: [usize; 3],
    k: Trajectory,
    weights: Array1<f32>,
    maps: Arc<DeviceArray<Complex32>>,
    samples: DeviceArray<Complex32>,
}

struct Run {
    image: ArrayD<Complex32>,
    coils_at_once: usize,
    seconds: f64,
    per_iteration: f64,
}

impl Scan {
    /// A smooth object in smooth coils.
    fn new(side: usize, count: usize, device: &Device) -> Result<Self> {
        let (shape, host) = ([side; 3], &Device::cpu());
        let k = mri::radial_3d(count / (2 * side), 2 * side)?;
        let mut weights =
            Array1::from_iter(k.points().outer_iter().map(|k| k.dot(&k) as f32 + 1e-4));
        weights /= weights.sum();
        let mut maps = DeviceArray::zeros(host, &[COILS, side, side, side])?;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut bump = |sharpness: f32| {
            let mut along = || {
                let (centre, turn) = (0.5 + (rng.f32() - 0.5) * 4.0 / sharpness, 6.0 * rng.f32());
                let at = |x: f32| {
                    Complex32::from_polar((-sharpness * (x - centre).powi(2)).exp(), turn * x)
                };
                DeviceArray::from_host(host, &Array1::linspace(0.0, 1.0, side).mapv(at))
            };
            let mut values = DeviceArray::zeros(host, &shape)?;
            values.fill(Complex32::ONE)?;
            values
                .multiply_axes(&[&along()?, &along()?, &along()?])
                .map(|()| values)
        };
        let (object, nufft) = (bump(20.0)?, Nufft::builder(&shape, &k).build(device)?);
        let mut samples = DeviceArray::zeros(host, &[COILS, k.len()])?;
        for coil in 0..COILS {
            let mut map = bump(4.0)?;
            maps.set_part(&map, coil * map.len())?;
            map.multiply(&object)?;
            let own = nufft.forward(&map.to_host()?)?;
            samples.set_part(&DeviceArray::from_host(host, &own)?, coil * k.len())?;
        }
        Ok(Self {
            maps: Arc::new(maps),
            shape,
            k,
            weights,
            samples,
        })
    }

    fn solve(&self, device: &Device, iterations: usize) -> Result<Run> {
        let (start, mut times) = (Instant::now(), Vec::new());
        let nufft = Nufft::builder(&self.shape, &self.k)
            .batch(COILS)
            .build(device)?;
        let sense = Sense::from_device_maps(nufft, Arc::clone(&self.maps))?;
        let weights = DeviceArray::from_host(device, &self.weights)?;
        let mut image = DeviceArray::zeros(device, &self.shape)?;
        (LeastSquares::new(&sense).weights(&weights).lambda(0.02))
            .iterations(iterations)
            .tolerance(0.0)
            .callback(|_| {
                times.push(start.elapsed().as_secs_f64());
                ControlFlow::Continue(())
            })
            .solve(&self.samples, &mut image)?;
        ensure!(times.len() == iterations, "it stopped early");
        Ok(Run {
            seconds: start.elapsed().as_secs_f64(),
            per_iteration: (times[iterations - 1] - times[0]) / (iterations - 1) as f64,
            image: image.to_host()?,
            coils_at_once: sense.nufft().batch(),
        })
    }
}

/// With the most that the system saw: the whole process on the CPU, and on CUDA what became less free.
fn with_peak<R>(device: &Device, work: impl FnOnce() -> Result<R>) -> Result<(R, f64)> {
    if device.info().kind != DeviceKind::Cuda {
        std::fs::write("/proc/self/clear_refs", "5")?;
        let (result, status) = (work()?, std::fs::read_to_string("/proc/self/status")?);
        let mut words = status
            .split_whitespace()
            .skip_while(|&word| word != "VmHWM:");
        return Ok((
            result,
            1024.0 * words.nth(1).context("there is no VmHWM")?.parse::<f64>()?,
        ));
    }
    let (before, is_done) = (device.available_bytes()?, AtomicBool::new(false));
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut least = before;
            while !is_done.load(Relaxed) {
                least = least.min(device.available_bytes()?);
                std::thread::sleep(Duration::from_millis(1));
            }
            anyhow::Ok(least)
        });
        let result = work();
        is_done.store(true, Relaxed);
        Ok((
            result?,
            (before - watcher.join().expect("it cannot panic")?) as f64,
        ))
    })
}

pub fn compare(device: &Device, side: usize, samples: usize, limits: &[f64]) -> Result<()> {
    let scan = Scan::new(side, samples, device)?;
    println!(
        "{side}³, {COILS} coils, {} samples each, on {device:?}\n",
        scan.k.len()
    );
    println!(
        "| Limit, GB | Coils at once | Counted peak, GB | Measured peak, GB | Iteration, ms | Slowdown | All, s | Slowdown | Distance |"
    );
    println!("| --: | --: | --: | --: | --: | --: | --: | --: | --: |");
    let mut unlimited = None;
    for &limit in [f64::INFINITY].iter().chain(limits) {
        let limited = || device.with_memory_limit((limit * GB) as u64);
        if device.info().kind != DeviceKind::Cpu {
            // Compiles the kernels.
            scan.solve(&limited(), 2)?;
        }
        let limited = limited();
        let (run, peak) = with_peak(device, || scan.solve(&limited, ITERATIONS))?;
        let plain: &Run = unlimited.as_ref().unwrap_or(&run);
        let squares =
            |(a, b): (&Complex32, &Complex32)| [a - b, *b].map(|z| f64::from(z.norm_sqr()));
        let [off, size] = (run.image.iter().zip(&plain.image).map(squares))
            .fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        println!(
            "| {limit} | {} | {:.2} | {:.2} | {:.1} | {:.2} | {:.1} | {:.2} | {:.0e} |",
            run.coils_at_once,
            limited.peak_bytes() as f64 / GB,
            peak / GB,
            1e3 * run.per_iteration,
            run.per_iteration / plain.per_iteration,
            run.seconds,
            run.seconds / plain.seconds,
            (off / size).sqrt(),
        );
        unlimited.get_or_insert(run);
    }
    Ok(())
}
