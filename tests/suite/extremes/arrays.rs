//! Extreme arguments for devices, arrays, indices and ranks.

use larmor::half::f16;
use larmor::ndarray::arr0;
use larmor::num_complex::{Complex, Complex32};
use larmor::{Anchor, Device, DeviceArray, Element, Indices, Ranks, Result};

use super::draw::{Draw, sweep};

type Values = DeviceArray<Complex32>;
type Reals = DeviceArray<f32>;

const NAMES: [&str; 8] = [
    "cpu",
    "CPU",
    "",
    ":",
    "cpu:0",
    "cuda:-1",
    "opencl:99999",
    "İ:é",
];

#[test]
fn a_sweep_of_devices_arrays_and_ranks() {
    sweep(1000, |draw| {
        devices(draw);
        let shapes: [&[usize]; 8] = [
            &[3, 4],
            &[],
            &[1],
            &[0],
            &[2, 1, 2, 1, 3],
            // An empty array may have axes of any length.
            &[0, 1 << 40],
            &[1 << 40, 0],
            &[2, 0, 1 << 28, 1 << 28],
        ];
        let shape = shapes[draw.rng.usize(..shapes.len())];
        let batch = [&[draw.pick(&[2, 0, 1])], shape].concat();
        storage(draw, shape);
        elementwise(draw, shape);
        batches(draw, shape, &batch);
        positions(draw, shape);
        order(draw, shape);
        ranks(draw);
    });
}

/// An array of about this shape. One with a long axis is empty, or else the limit refuses it.
fn array<E: Element>(
    draw: &mut Draw,
    shape: &[usize],
    filled: fn(&mut Draw, &[usize]) -> Result<DeviceArray<E>>,
) -> Result<DeviceArray<E>> {
    if shape.iter().all(|length| (1..100).contains(length)) {
        return filled(draw, shape);
    }
    let shape = draw.small_shape(shape);
    DeviceArray::zeros(&draw.device, &shape)
}

fn values(draw: &mut Draw, shape: &[usize]) -> Result<Values> {
    array(draw, shape, Draw::device_values)
}

fn reals(draw: &mut Draw, shape: &[usize]) -> Result<Reals> {
    array(draw, shape, Draw::device_reals)
}

fn real(draw: &mut Draw) -> f32 {
    draw.number(0.5) as f32
}

fn complex(draw: &mut Draw) -> Complex32 {
    Complex::new(real(draw), real(draw))
}

/// For each `method(arguments)`, calls it on an array that `$receiver` draws.
macro_rules! call_each {
    ($draw:ident, $receiver:expr; $($method:ident($($argument:expr),*);)+) => {$(
        $draw.call(stringify!($method), |$draw| $receiver?.$method($($argument),*));
    )+};
}

fn devices(draw: &mut Draw) {
    let index = draw.pick(&[usize::MAX, 1 << 33]);
    assert!(Device::cuda(index).is_err() && Device::opencl(index).is_err());
    assert_eq!(Device::list()[0], *draw.device.info());
    draw.call("best", |_| Device::best());
    draw.call("parse", |draw| draw.pick(&NAMES).parse::<Device>());
    draw.call("synchronize", |draw| draw.device.synchronize());
    draw.call("with_memory_limit", |draw| {
        let limit = draw.count(100) as u64;
        let device = draw.device.with_memory_limit(limit);
        let zeros = Reals::zeros(&device, &draw.shape(&[3, 4]));
        assert!(device.peak_bytes() <= limit);
        assert!(device.available_bytes()? <= limit);
        zeros
    });
}

fn storage(draw: &mut Draw, shape: &[usize]) {
    call_each! { draw, values(draw, shape);
        zeros_like();
        try_clone();
        to_host();
        copy_from_host(&draw.values(&[4, 3]).t());
        copy_to_slice(&mut vec![Complex::ZERO; draw.pick(&[12, 0, 1])]);
        reshape(&draw.shape(&[4, 3]));
        assign_converted(&values(draw, shape)?.converted::<Complex<f16>>()?);
    }
    draw.call("from_real", |draw| Values::from_real(&reals(draw, shape)?));
    draw.call("from_host", |draw| {
        let (one, shape) = (arr0(1f32), draw.shape(&[3, 4]));
        let repeated = one.broadcast(shape).unwrap_or(one.view().into_dyn());
        let copy = Reals::from_host(&draw.device, &repeated)?;
        assert_eq!(
            (copy.shape(), copy.len()),
            (repeated.shape(), repeated.len())
        );
        assert_eq!(
            (copy.device(), copy.is_empty()),
            (&draw.device, repeated.is_empty())
        );
        assert!(!copy.as_raw().is_null());
        Ok(())
    });
}

fn elementwise(draw: &mut Draw, shape: &[usize]) {
    let last = &shape[shape.len().saturating_sub(1)..];
    call_each! { draw, values(draw, shape);
        assign(&values(draw, shape)?);
        fill(complex(draw));
        scale(complex(draw));
        add_scalar(complex(draw));
        add(&values(draw, shape)?);
        assign_sum(&values(draw, shape)?, &values(draw, shape)?);
        axpy(real(draw), &values(draw, shape)?);
        axpby(complex(draw), &values(draw, shape)?, complex(draw));
        multiply(&reals(draw, last)?);
        multiply_conj(&values(draw, shape)?);
        assign_product(&reals(draw, shape)?, &values(draw, last)?);
        assign_product_conj(&values(draw, last)?, &values(draw, shape)?);
        divide_or_zero(&reals(draw, last)?);
        sqrt();
        shrink_components(real(draw));
        shrink_magnitudes(real(draw));
        shrink_jointly(real(draw));
        clip_magnitudes(real(draw));
        clip_jointly(real(draw));
        dot(&values(draw, shape)?);
        norm();
    }
    call_each! { draw, reals(draw, shape);
        assign_magnitude(&values(draw, shape)?);
        assign_hypot(&values(draw, shape)?, &values(draw, shape)?);
    }
}

fn batches(draw: &mut Draw, shape: &[usize], batch: &[usize]) {
    let varying = draw.pick(&[&[][..], shape]);
    let (mixed, matrix) = ([&[3], shape].concat(), [&[batch[0], 3], varying].concat());
    call_each! { draw, values(draw, batch);
        assign_populated(&values(draw, shape)?);
        assign_distributed(&values(draw, batch)?, &values(draw, shape)?);
        assign_matrix_product(&reals(draw, &matrix)?, &values(draw, &mixed)?);
        set_part(&values(draw, shape)?, draw.count(1));
    }
    call_each! { draw, values(draw, shape);
        assign_batch_sum(&values(draw, batch)?);
        assign_batch_mean(&values(draw, batch)?);
        assign_merged(&values(draw, batch)?, &values(draw, batch)?);
        assign_part(&values(draw, batch)?, draw.count(1));
    }
    call_each! { draw, reals(draw, shape);
        assign_root_sum_of_squares(&values(draw, batch)?);
    }
}

fn positions(draw: &mut Draw, shape: &[usize]) {
    let axes = Vec::from_iter((0..draw.rng.usize(..6)).map(|axis| draw.count(axis)));
    let stacked = [&[axes.len()], shape].concat();
    let lengths = Vec::from_iter(shape.iter().map(|&length| length.min(5)));
    let vectors = |draw: &mut Draw| {
        let used = &lengths[draw.rng.usize(..=lengths.len())..];
        Result::<Vec<_>>::from_iter(used.iter().map(|&length| values(draw, &[length])))
    };
    let other = Vec::from_iter(shape.iter().map(|_| draw.rng.usize(..5)));
    let anchor = draw.pick(&[Anchor::Centre, Anchor::Start]);
    call_each! { draw, values(draw, shape);
        multiply_axes(&Vec::from_iter(&vectors(draw)?));
        divide_axes(&Vec::from_iter(&vectors(draw)?));
        assign_resized(&values(draw, &other)?, anchor);
        assign_differences_adjoint(&values(draw, &stacked)?, &axes);
    }
    call_each! { draw, values(draw, &other); assign_resized(&values(draw, shape)?, anchor); }
    call_each! { draw, values(draw, &stacked); assign_differences(&values(draw, shape)?, &axes); }

    let list = Vec::from_iter((0..draw.rng.usize(..4)).map(|_| draw.count(0)));
    let indexed = draw.shape(shape);
    let Some(indices) = draw.call("Indices::new", |draw| {
        Indices::new(&draw.device, &indexed, &list)
    }) else {
        return;
    };
    assert_eq!(
        (indices.device(), indices.shape()),
        (&draw.device, &indexed[..])
    );
    assert_eq!(
        (indices.len(), indices.is_empty()),
        (list.len(), list.is_empty())
    );
    let picked = [list.len()];
    call_each! { draw, values(draw, &picked); assign_gathered(&indices, &values(draw, shape)?); }
    call_each! { draw, values(draw, shape); assign_scattered(&indices, &values(draw, &picked)?); }
}

fn order(draw: &mut Draw, shape: &[usize]) {
    let axis = draw.rng.usize(..=shape.len());
    call_each! { draw, reals(draw, shape);
        sort();
        sort_axis(draw.count(axis));
        median();
        median_axis(draw.count(axis));
        quantile(draw.number(1.0));
        quantile_axis(draw.count(axis), draw.number(0.3));
    }
}

/// Each rank draws for itself, so some fail, or stray from the others.
fn ranks(draw: &mut Draw) {
    let (seed, device, name) = (draw.rng.u64(..), draw.device.clone(), draw.pick(&NAMES));
    let work = |ranks: &Ranks| {
        let mut rng = fastrand::Rng::with_seed(seed ^ ranks.rank() as u64);
        let mut stray = |usual| match rng.u8(..20) {
            0 => [0, 1, 2, usize::MAX][rng.usize(..4)],
            _ => usual,
        };
        let things = stray(5);
        assert!(ranks.share(things).end <= things);
        assert_eq!(ranks.local_count(), ranks.count());
        ranks.device(name)?;
        let mut x = Values::zeros(&device, &[stray(3)])?;
        ranks.sum(&mut x)?;
        ranks.split(stray(0), |team| match stray(1) {
            0 => ranks.sum(&mut x),
            _ => team.broadcast(&mut x, stray(0)),
        })?;
        ranks.broadcast(&mut x, stray(0))
    };
    draw.call("single", |_| work(&Ranks::single()));
    draw.call("run_threads", |draw| {
        Ranks::run_threads(draw.count(3), work)
    });
}
