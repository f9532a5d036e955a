//! The encoding operators.

use larmor::linalg::Operator;
use larmor::mri::{self, Encoding, EncodingBuilder, Sense, StackedNufft};
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, Ranks, Result};

use super::arguments::{on_ranks, own, tolerance, with};
use super::scan::Scan;
use crate::extremes::draw::Draw;

/// Applies an operator in every way.
fn operate(draw: &mut Draw, name: &'static str, a: &impl Operator<Element = Complex32>) {
    let (input, output) = (a.input_shape(), a.output_shape());
    draw.call(name, |draw| {
        let (mut x, mut y) = (draw.device_values(&input)?, draw.device_values(&output)?);
        let shared_axes = draw.pick(&[output.len() - 1, 0, output.len()]);
        let weights = draw.device_reals(&output[shared_axes..])?;
        let weights = draw.rng.bool().then_some(&weights);
        let normal = if draw.pick(&[true, false]) {
            a.normal(weights)
        } else {
            a.round_trip(weights)
        };
        let outcomes = [
            a.back_project(&y, weights).map(drop),
            a.forward_into(&x, &mut y),
            a.adjoint_into(&y, &mut x),
            normal.and_then(|normal| normal.adjoint_into(&x, &mut x.zeros_like()?)),
        ];
        outcomes.into_iter().collect::<Result<()>>()
    });
}

pub fn encoding(draw: &mut Draw, scan: &Scan) {
    let builder = Encoding::builder(&scan.shape, &scan.k)
        .tolerance(tolerance(draw))
        .reproducible(scan.reproducible);
    let builder = with(builder, scan.frames.as_ref(), EncodingBuilder::frames);
    let builder = with(builder, scan.basis.as_ref(), EncodingBuilder::basis);
    let builder = with(
        builder,
        scan.off_resonance.as_ref(),
        EncodingBuilder::off_resonance,
    );
    let built = draw.call("Encoding::build", |draw| {
        let builder = match draw.pick(&[0, 1, 2]) {
            0 => builder.clone().maps(&scan.maps),
            1 => builder
                .clone()
                .device_maps(DeviceArray::from_host(&Device::cpu(), &scan.maps)?),
            _ => builder.clone(),
        };
        builder.build(&draw.device)
    });
    if let Some(encoding) = built {
        assert!(format!("{encoding:?}").contains("segments"));
        assert!(encoding.coils_at_once() <= encoding.maps().shape()[0]);
        operate(draw, "Encoding", &encoding);
    }
    if draw.rng.u8(..4) == 0 {
        on_ranks(draw, "EncodingBuilder::ranks", |ranks, device| {
            let builder = builder.clone().maps(own(ranks, scan.maps.view()));
            let encoding = builder.ranks(ranks).build(device)?;
            let y = DeviceArray::from_host(device, &own(ranks, scan.samples.view()))?;
            let x = encoding.back_project(&y, None)?;
            encoding
                .normal(None)?
                .forward_into(&x, &mut x.zeros_like()?)
        });
    }
}

pub fn on_a_plan(draw: &mut Draw, scan: &Scan) {
    let device = &draw.device.clone();
    let maps = || DeviceArray::from_host(device, &scan.maps);
    let sense = match draw.rng.u8(..4) {
        0 => draw.call("Sense::new", |_| {
            Sense::new(scan.nufft(device)?, &scan.maps)
        }),
        1 => draw.call("Sense::from_device_maps", |_| {
            Sense::from_device_maps(scan.nufft(device)?, maps()?)
        }),
        2 => {
            draw.call("gridding", |_| {
                let samples = DeviceArray::from_host(device, &scan.samples)?;
                let weights = DeviceArray::from_host(device, &scan.weights)?;
                mri::gridding(&scan.nufft(device)?, &samples, &weights)
            });
            None
        }
        _ => {
            draw.call("kspace_preconditioner", |_| {
                mri::kspace_preconditioner(&scan.k, &maps()?)
            });
            None
        }
    };
    if let Some(sense) = sense.map(|sense| sense.with_ranks(&Ranks::single())) {
        assert!(format!("{sense:?}").contains("maps"));
        assert!(sense.nufft().batch() <= sense.maps().shape()[0]);
        operate(draw, "Sense", &sense);
    }
}

pub fn stacked(draw: &mut Draw, scan: &Scan) {
    let Some(stack) = draw.call("StackedNufft::build", |draw| {
        let builder = StackedNufft::builder(&scan.shape, &scan.k).tolerance(tolerance(draw));
        let batch = draw.rng.bool().then(|| draw.count(2));
        let builder = with(builder, batch, mri::StackedNufftBuilder::batch);
        builder.reproducible(scan.reproducible).build(&draw.device)
    }) else {
        return;
    };
    assert!(format!("{stack:?}").contains("partitions"));
    assert_eq!(stack.sample_count() % stack.partition_count(), 0);
    draw.call("StackedNufft::forward", |draw| {
        stack.forward(&draw.values(&stack.input_shape()))
    });
    draw.call("StackedNufft::adjoint", |draw| {
        stack.adjoint(&draw.values(&stack.output_shape()))
    });
    operate(draw, "StackedNufft", &stack);
}
