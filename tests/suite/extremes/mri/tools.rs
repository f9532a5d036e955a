//! The calls that need no scan: coil matrices, the phantom, gradient delays and distortion.

use larmor::mri::{self, CoilMatrix, FieldMap, GradientDelays, Phantom, Unwarp};
use larmor::{DeviceArray, Trajectory};

use super::arguments::{on_ranks, own, vector};
use crate::extremes::draw::Draw;

pub fn coils(draw: &mut Draw) {
    let matrices = [
        draw.call("whitening", |draw| {
            CoilMatrix::whitening(&draw.device_values(&[3, 9])?)
        }),
        draw.call("compression", |draw| {
            CoilMatrix::compression(&draw.device_values(&[3, 9])?, draw.count(2))
        }),
    ];
    for mix in matrices.iter().flatten() {
        let (new, old) = (mix.matrix().shape()[0], mix.matrix().shape()[1]);
        assert!(mix.kept_energy() <= 1.0);
        draw.call("CoilMatrix::apply", |draw| {
            mix.apply(&draw.device_values(&[old, 4])?)
        });
        draw.call("CoilMatrix::undo", |draw| {
            mix.undo(&draw.device_values(&[new])?)
        });
    }
    draw.call("root_sum_of_squares", |draw| {
        mri::root_sum_of_squares(&draw.device_values(&[2, 3])?)
    });
    draw.call("combine_with_maps", |draw| {
        mri::combine_with_maps(&draw.device_values(&[2, 3])?, &draw.device_values(&[2, 3])?)
    });
}

pub fn phantom(draw: &mut Draw, k: &Trajectory) {
    let phantom = draw.call("Phantom::new", |draw| {
        Phantom::new(&draw.shape(&[4, 3]), draw.count(2))
    });
    if let Some(phantom) = phantom {
        draw.call("Phantom::image", |_| phantom.image::<f32>());
        draw.call("Phantom::maps", |_| phantom.maps::<f32>());
        draw.call("Phantom::samples", |_| phantom.samples::<f32>(k));
    }
}

/// An estimate needs spokes that show one object.
pub fn delays(draw: &mut Draw, other: &Trajectory) -> Option<()> {
    let delays = draw.call("GradientDelays::new", |draw| {
        GradientDelays::new([draw.number(0.5), draw.number(-0.2)], draw.number(0.1))
    })?;
    assert!(!delays.to_string().is_empty() && (delays.along()[0] - delays.cross()).is_finite());
    let star = mri::golden_angle(draw.pick(&[4, 0, 1, 2, 3]), 16).ok()?;
    let (k, readout) = (draw.pick(&[&star, other]), draw.count(16));
    let real = draw.call("GradientDelays::apply", |_| delays.apply(k, readout));
    if draw.rng.u8(..8) > 0 {
        return None;
    }
    let phantom = Phantom::new(&vec![8; k.ndim()], draw.pick(&[2, 1])).ok()?;
    let seen = phantom.samples::<f32>(real.as_ref().unwrap_or(k)).ok()?;
    let choices = [
        (&seen * draw.number(1.0) as f32).into_dyn(),
        draw.values(seen.shape()),
    ];
    let samples = draw.pick(&choices);
    on_ranks(draw, "GradientDelays::estimate", |ranks, device| {
        let samples = DeviceArray::from_host(device, &own(ranks, samples.view()))?;
        match ranks.count() {
            1 => GradientDelays::estimate(k, readout, &samples),
            _ => GradientDelays::estimate_on_ranks(k, readout, &samples, ranks),
        }
        .map(drop)
    });
    Some(())
}

pub fn distortion(draw: &mut Draw) {
    let map = FieldMap::new(&draw.shape(&[4, 3]), draw.number(2e-3)).smoothness(draw.number(0.1));
    let [first, second] = [(); 2].map(|()| draw.values(&[2, 4, 3]));
    draw.call("FieldMap::system", |_| map.system(&first, &second));
    draw.call("FieldMap::run", |draw| {
        map.run(&first, &second, &draw.device)
    });
    draw.call("Unwarp", |draw| {
        let image = draw.small_shape(&[4, 3]);
        let series = [&[draw.pick(&[2, 0, 1])], &image[..]].concat();
        let [up, down] = [(); 2].map(|()| draw.reals(&series));
        let unwarp = Unwarp::new(draw.count(0), draw.number(0.5)).smoothness(draw.number(0.01));
        unwarp.run(&up, &down, &draw.reals(&image), &draw.device)
    });
    draw.call("resample_slices", |draw| {
        let shape = draw.small_shape(&[5, 2]);
        let positions = vector(draw, shape.first().map_or(0, |&slices| slices), 3.0).to_vec();
        let slices = draw.device_values(&shape)?;
        mri::resample_slices(&slices, &positions, draw.count(4), draw.number(0.01))
    });
}
