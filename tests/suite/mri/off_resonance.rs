//! Off-resonance through the pipeline, and its limits.

use std::f64::consts::TAU;

use larmor::mri::{self, Method, OffResonance, Phantom, Reconstruction};
use larmor::ndarray::{Array1, Array2, arr1};
use larmor::num_complex::Complex64;
use larmor::{Device, Result};

use crate::reconstruction::assert_names;
use crate::support::{complex, devices, random};
use crate::transform::measure::{distance, is_emulated};

#[test]
fn correction_of_a_large_spiral_of_20_ms_and_150_hz_cuts_the_error_fivefold() -> Result<()> {
    const READOUT: usize = 1500;
    let (shape, k) = ([64, 64], mri::spiral(4, READOUT, 9.0)?);
    let phantom = Phantom::new(&shape, 4)?;
    let (object, maps) = (phantom.image::<f64>()?, phantom.maps::<f64>()?);
    let times = Array1::from_shape_fn(k.len(), |m| 20e-3 * (m % READOUT) as f64 / READOUT as f64);
    let field = Array2::from_shape_fn(shape, |(y, x)| {
        150.0 * (TAU * y as f64 / 64.0).sin() * (TAU * (x as f64 - 32.0) / 192.0).cos()
    });
    let mut samples = Array2::<Complex64>::zeros((4, k.len()));
    for ((y, x), &hertz) in field
        .indexed_iter()
        .filter(|((y, x), _)| object[[*y, *x]].re > 0.0)
    {
        for (m, point) in k.points().rows().into_iter().enumerate() {
            let angle = point[0] * (y as f64 - 32.0)
                + point[1] * (x as f64 - 32.0)
                + TAU * hertz * times[m];
            let signal = object[[y, x]] * Complex64::cis(-angle);
            (0..4).for_each(|coil| samples[[coil, m]] += maps[[coil, y, x]] * signal);
        }
    }
    let (samples, maps) = (
        samples.mapv(|z| complex::<f32>(z.re, z.im)),
        phantom.maps()?,
    );
    let (right, negated) = (
        OffResonance::new(&field, &times)?,
        OffResonance::new(&-&field, &times)?,
    );

    for device in devices().iter().filter(|device| !is_emulated(device)) {
        let error = |method, model: Option<&OffResonance>| {
            let plain = Reconstruction::new(&shape, &k).maps(&maps).method(method);
            let result = (model.into_iter().fold(plain, Reconstruction::off_resonance))
                .run(&samples, device)?;
            assert_eq!(
                result.to_string().contains("time segments"),
                model.is_some()
            );
            Result::Ok(distance(result.image(), &object))
        };
        let [blurred, corrected] = [
            error(Method::Wavelet, None)?,
            error(Method::Wavelet, Some(&right))?,
        ];
        let [gridded, mistaken] = [
            error(Method::Gridding, Some(&right))?,
            error(Method::Gridding, Some(&negated))?,
        ];
        println!(
            "{device}: from {blurred:.3} to {corrected:.3}; gridding {gridded:.3}, or {mistaken:.3} with the wrong sign"
        );
        assert!(5.0 * corrected <= blurred);
        // It gets this far only if FISTA keeps its momentum.
        assert!(corrected < 0.05);
        assert!(2.0 * gridded <= blurred.min(mistaken));
    }
    Ok(())
}

#[test]
fn gridding_does_not_apply_the_decay_again() -> Result<()> {
    let (shape, k) = ([8, 8], mri::spiral(2, 40, 2.0)?);
    let (field, samples) = (Array2::from_elem(shape, 30.0), random::<f32>(&[80], 0));
    let model = OffResonance::new(&field, &Array1::linspace(0.0, 20e-3, 80))?;
    let gridded = |model| {
        let gridding = Reconstruction::new(&shape, &k).method(Method::Gridding);
        gridding.off_resonance(model).run(&samples, &Device::cpu())
    };
    let decaying = model.clone().with_decay(&field)?;
    assert!(distance(gridded(&decaying)?.image(), gridded(&model)?.image()) < 1e-5);
    Ok(())
}

#[test]
fn equal_times_do_not_admit_rates_that_overflow() -> Result<()> {
    let at_once = |field: [f64; 2]| OffResonance::new(&arr1(&field), &[0.0; 3]);
    assert_names(at_once([-2e307, 2e307]), "field");
    let model = at_once([-500.0, 500.0])?.with_decay(&arr1(&[1e4; 2]))?;
    assert_names(model.with_decay(&arr1(&[f64::MAX; 2])), "decay");
    Ok(())
}
