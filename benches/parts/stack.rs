//! A stack of stars against the same points through the 3D plan.

use anyhow::Result;
use larmor::linalg::Operator;
use larmor::mri::{self, StackedNufft};
use larmor::ndarray::{ArrayD, Axis};
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, Nufft, Trajectory};

use crate::{TURNS, milliseconds_in_turn};

const PARTITIONS: usize = 64;
const SIDE: usize = 256;
const SPOKES: usize = 402;
const READOUT: usize = 2 * SIDE;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    ByPartition,
    BySpoke,
    /// By spoke, with partitions that do not rise: a GPU has to reorder the planes.
    CentreOut,
}

/// The stack's axis, and the order of the samples.
const CASES: [(usize, Order, &str); 5] = [
    (0, Order::ByPartition, "by partition"),
    (0, Order::BySpoke, "by spoke"),
    (0, Order::CentreOut, "by spoke, centre out"),
    (2, Order::ByPartition, "by partition"),
    (2, Order::BySpoke, "by spoke"),
];

fn trajectory(axis: usize, order: Order) -> Result<Trajectory> {
    let k = mri::stack(&mri::golden_angle(SPOKES, READOUT)?, PARTITIONS, axis)?;
    if order == Order::ByPartition {
        return Ok(k);
    }
    let points = (k.points()).into_shape_with_order((PARTITIONS, SPOKES, READOUT, 3))?;
    let mut turns = Vec::from_iter(0..PARTITIONS);
    if order == Order::CentreOut {
        turns.sort_by_key(|partition| partition.abs_diff(PARTITIONS / 2));
    }
    let points = points.select(Axis(0), &turns).permuted_axes([1, 0, 2, 3]);
    Ok(Trajectory::new(
        &points.to_shape((k.len(), 3))?,
        k.units().clone(),
    )?)
}

/// Each plan's times for forward and for adjoint, and the distance between their images after both.
fn measure(
    plans: [&dyn Operator<Element = Complex32>; 2],
    x: &DeviceArray<Complex32>,
) -> Result<([[f64; 2]; 2], f32)> {
    let device = x.device();
    let (turns, repeats) = match device.info().is_gpu {
        true => (TURNS, 10),
        false => (3 * TURNS, 1),
    };
    let samples = DeviceArray::zeros(device, &plans[0].output_shape())?;
    let (mut y, mut back) = (
        [samples.zeros_like()?, samples],
        [x.zeros_like()?, x.zeros_like()?],
    );
    let forward = |at: usize| plans[at].forward_into(x, &mut y[at]);
    let forward = milliseconds_in_turn(device, turns, repeats, forward)?;
    let adjoint = |at: usize| plans[at].adjoint_into(&y[at], &mut back[at]);
    let adjoint = milliseconds_in_turn(device, turns, repeats, adjoint)?;
    let [mut image, expected] = back;
    image.axpy(-1.0, &expected)?;
    Ok(([forward, adjoint], image.norm()? / expected.norm()?))
}

pub fn compare(device: &Device, coils: &[usize]) -> Result<()> {
    println!(
        "| Coils on {device:?} | Stack axis | Order | Forward, ms | Speed-up | Adjoint, ms | Speed-up | Distance |"
    );
    println!("| --: | --: | --- | --: | --: | --: | --: | --: |");
    let mut rng = fastrand::Rng::with_seed(1);
    for (axis, order, name) in CASES {
        let (mut shape, k) = ([SIDE; 3], trajectory(axis, order)?);
        shape[axis] = PARTITIONS;
        for &coils in coils {
            let noise = || Complex32::new(rng.f32() - 0.5, rng.f32() - 0.5);
            let x = ArrayD::from_shape_simple_fn([&[coils], &shape[..]].concat(), noise);
            let x = DeviceArray::from_host(device, &x)?;
            let stack = StackedNufft::builder(&shape, &k)
                .batch(coils)
                .build(device)?;
            let full = Nufft::builder(&shape, &k).batch(coils).build(device)?;
            let (times, distance) = measure([&stack, &full], &x)?;
            let [forward, adjoint] =
                times.map(|[own, full]| format!("{own:.2} / {full:.2} | {:.2}", full / own));
            println!("| {coils} | {axis} | {name} | {forward} | {adjoint} | {distance:.0e} |");
        }
    }
    Ok(())
}
