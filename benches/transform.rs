//! Times each workload in both directions, and the SENSE normal operator, on every device, with the
//! plan made and the data in place.
//!
//! Benchmarks are named `WORKLOAD/forward|adjoint|normal/DEVICE`, and only those that the filter
//! selects are planned: `cargo bench --bench transform -- 'radial2d/.*/cpu'`.

mod workloads;

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, criterion_group, criterion_main};
use larmor::{Device, Normal, Nufft, Real, Result};
use workloads::operands::{Operands, Sense};
use workloads::{EXTRAS, Precision, SENSE, WORKLOADS, Workload};

fn prepare<T: Real>(workload: &Workload, device: &str) -> Result<(Nufft<T>, Operands<T>)> {
    let (device, trajectory) = (device.parse()?, workload.trajectory()?);
    let nufft = workload.plan(&trajectory, &device, false)?;
    Ok((nufft, Operands::new(workload, trajectory.len(), &device)?))
}

fn prepare_normal<T: Real>(workload: &Workload, device: &str) -> Result<(Normal<T>, Sense<T>)> {
    let (device, trajectory) = (device.parse()?, workload.trajectory()?);
    let sense = Sense::new(workload, &device)?;
    Ok((sense.builder(&trajectory).build(&device)?, sense))
}

fn time_workload<T: Real>(criterion: &mut Criterion, workload: &Workload, device: &str) {
    let mut group = criterion.benchmark_group(workload.name);
    // One transform can take seconds, which linear sampling would multiply by 55.
    group.sampling_mode(SamplingMode::Flat);
    let mut prepared = None;
    let directions = [Operands::<T>::forward, Operands::adjoint];
    for (direction, transform) in ["forward", "adjoint"].into_iter().zip(directions) {
        group.bench_function(BenchmarkId::new(direction, device), |bencher| {
            let (nufft, operands) = prepared.get_or_insert_with(|| {
                let prepared = prepare(workload, device);
                prepared.unwrap_or_else(|error| panic!("{} on {device}: {error}", workload.name))
            });
            bencher.iter(|| {
                transform(operands, nufft).unwrap();
                nufft.device().synchronize().unwrap();
            });
        });
    }
    drop(prepared);
    if SENSE.contains(&workload.name) {
        let mut prepared = None;
        group.bench_function(BenchmarkId::new("normal", device), |bencher| {
            let (normal, sense) = prepared.get_or_insert_with(|| {
                let prepared = prepare_normal::<T>(workload, device);
                prepared.unwrap_or_else(|error| panic!("{} on {device}: {error}", workload.name))
            });
            bencher.iter(|| {
                sense.apply(normal).unwrap();
                normal.device().synchronize().unwrap();
            });
        });
    }
}

fn time_workloads(criterion: &mut Criterion) {
    for device in Device::list() {
        for workload in WORKLOADS.iter().chain(&EXTRAS) {
            match workload.precision {
                Precision::Single => time_workload::<f32>(criterion, workload, &device.name),
                Precision::Double if device.supports_f64 => {
                    time_workload::<f64>(criterion, workload, &device.name);
                }
                Precision::Double => {
                    println!("skipping {}: {} has no f64", workload.name, device.name)
                }
            }
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(3));
    targets = time_workloads
}
criterion_main!(benches);
