//! Running allocates nothing on the host, and dropping a plan gives back all that it took.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use larmor::ndarray::ArrayD;
use larmor::{Device, DeviceArray, Interpolator, Nufft};
use sysinfo::ProcessesToUpdate;

use super::measure::*;
use crate::child::alone;
use crate::support::{devices, random_points};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
pub static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

fn count(layout: Layout) {
    ALLOCATIONS.fetch_add(1, Relaxed);
    LIVE_BYTES.fetch_add(layout.size(), Relaxed);
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: likewise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: likewise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Unlike [`LIVE_BYTES`], this includes what drivers allocate.
fn resident_bytes() -> u64 {
    let (mut system, pid) = (sysinfo::System::new(), sysinfo::get_current_pid().unwrap());
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    system.process(pid).unwrap().memory()
}

fn assert_no_allocation(nufft: &Nufft<f32>) {
    let upload = |host: ArrayD<_>| DeviceArray::from_host(nufft.device(), &host).unwrap();
    let ([x, y], [mut images, mut samples]) =
        (inputs(nufft, 1).map(upload), inputs(nufft, 2).map(upload));
    let allocations_in_ten_runs = |_| {
        let before = ALLOCATIONS.load(Relaxed);
        for _ in 0..10 {
            nufft.forward_into(&x, &mut samples).unwrap();
            nufft.adjoint_into(&y, &mut images).unwrap();
        }
        ALLOCATIONS.load(Relaxed) - before
    };
    // Rayon's queues allocate now and then, and regularly for work that comes from outside the pool.
    let counts = rayon::scope(|_| [(); 5].map(allocations_in_ten_runs));
    assert!(counts.contains(&0), "{counts:?} allocations: {nufft:?}");
}

#[test]
fn a_sweep_of_plans_runs_without_allocating() {
    alone(|| {
        let (line, plane, volume) = (
            scattered(SAMPLES, 1),
            scattered(SAMPLES, 2),
            scattered(SAMPLES, 3),
        );
        let crowded = radians(&(random_points(5000, 2, 1) / 100.0));
        for builder in [
            Nufft::builder(&[16], &line),
            Nufft::builder(&SHAPE, &plane).batch(33),
            Nufft::builder(&SHAPE, &plane)
                .batch(3)
                .interpolator(Interpolator::MinMax),
            Nufft::builder(&SHAPE, &plane).grid(&[37, 19]),
            Nufft::builder(&SHAPE, &crowded).tolerance(1e-6),
            Nufft::builder(&[8, 9, 8], &volume).reproducible(true),
        ] {
            for device in devices() {
                assert_no_allocation(&builder.build(device).unwrap());
            }
        }
    });
}

/// Runs `step` with a thousand seeds, after a hundred to warm up.
pub fn assert_flat(device: &Device, mut step: impl FnMut(u64)) {
    (0..100).for_each(&mut step);
    let (resident, live) = (resident_bytes(), LIVE_BYTES.load(Relaxed));
    (100..1100).for_each(step);
    let growth = LIVE_BYTES.load(Relaxed).saturating_sub(live);
    assert!(
        growth < 32 << 10,
        "{device}: the heap grew by {growth} bytes"
    );
    let growth = resident_bytes().saturating_sub(resident);
    assert!(
        growth < 8 << 20,
        "{device}: the process grew by {growth} bytes"
    );
}

fn run_both_ways(nufft: &Nufft<f32>) {
    let [x, _] = inputs(nufft, 1);
    nufft.adjoint(&nufft.forward(&x).unwrap()).unwrap();
}

#[test]
fn a_large_number_of_plans_and_updates_leaves_host_memory_flat() {
    alone(|| {
        let points = |seed| radians(&random_points(SAMPLES, 2, seed));
        for device in devices() {
            assert_flat(device, |seed| {
                run_both_ways(&plan(device, &SHAPE, &points(seed), 3))
            });
            let mut nufft = plan(device, &SHAPE, &points(0), 3);
            assert_flat(device, |seed| {
                nufft.set_points(&points(seed)).unwrap();
                run_both_ways(&nufft);
            });
        }
    });
}
