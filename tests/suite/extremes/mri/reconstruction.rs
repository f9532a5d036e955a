//! A whole reconstruction, and its weights and maps alone.

use std::ops::ControlFlow;

use larmor::mri::{Density, MapEstimator, MapMethod, Method, Reconstructed, Reconstruction};
use larmor::{Device, DeviceArray, Result};

use super::arguments::{matrix, on_ranks, own, sometimes, with};
use super::scan::Scan;
use crate::extremes::draw::Draw;

const METHODS: [Method; 6] = [
    Method::Gridding,
    Method::Sense,
    Method::Wavelet,
    Method::TotalVariation,
    Method::TemporalVariation,
    Method::LocallyLowRank,
];

pub fn weights_and_maps(draw: &mut Draw, scan: &Scan) {
    draw.call("Density", |draw| {
        let density = Density::new(&scan.shape, &scan.k).iterations(draw.pick(&[2, 0]));
        let density = with(density, scan.frames.as_ref(), Density::frames);
        density
            .reproducible(scan.reproducible)
            .weights::<f32>(&draw.device)
    });
    let mask = sometimes(draw, |_| scan.weights.mapv(|weight| weight > 0.3));
    let mut estimator = MapEstimator::new(&scan.shape, &scan.k)
        .method(draw.pick(&[MapMethod::Espirit, MapMethod::LowResolution]))
        .reproducible(scan.reproducible);
    if draw.rng.bool() {
        estimator = estimator
            .calibration(draw.count(5))
            .kernel_radius(draw.pick(&[2.0, 1.0, 16.0, 0.0, 1e300, f64::NAN]))
            .threshold(draw.number(0.02))
            .crop(draw.number(0.8));
    }
    let estimator = with(estimator, mask.as_ref(), MapEstimator::mask);
    if draw.rng.u8(..4) == 0 {
        draw.call("centre_coverage", |draw| {
            estimator.centre_coverage(&draw.device)
        });
    }
    let is_on_device = draw.rng.bool();
    on_ranks(draw, "MapEstimator", |ranks, device| {
        let (estimator, samples) = (
            estimator.clone().ranks(ranks),
            own(ranks, scan.samples.view()),
        );
        if is_on_device {
            estimator.estimate(&DeviceArray::from_host(device, &samples)?)
        } else {
            estimator.estimate_on(&DeviceArray::from_host(&Device::cpu(), &samples)?, device)
        }
        .map(drop)
    });
}

fn inspect(result: Reconstructed<f32>) -> Result<()> {
    assert!(result.image().iter().all(|pixel| pixel.is_finite()));
    assert!(result.coil_count() > 0 && result.scale() >= 0.0);
    let summary = result.to_string();
    assert!(!result.has_doubtful_maps() || result.map_sets()?.is_some());
    assert_eq!(
        summary.contains("delays"),
        result.gradient_delays().is_some()
    );
    let is_solved = result.report().is_some();
    assert_eq!(
        [result.noise().is_some(), result.lambda().is_some()],
        [is_solved; 2]
    );
    result.weights()?;
    result.maps()?;
    assert!(!result.into_image().is_empty());
    Ok(())
}

pub fn reconstruction(draw: &mut Draw, scan: &Scan) {
    let (iterations, strength) = (draw.pick(&[2, 0, usize::MAX]), draw.number(1.0));
    let method = sometimes(draw, |draw| METHODS[draw.rng.usize(..METHODS.len())]);
    let maps = sometimes(draw, |_| &scan.maps);
    let map_method = sometimes(draw, |_| MapMethod::LowResolution);
    let weights = sometimes(draw, |_| &scan.weights);
    let noise = sometimes(draw, |draw| matrix(draw, scan.coils, 20));
    let virtual_coils = sometimes(draw, |draw| draw.count(1));
    let readout = draw.pick(&[None, None, Some(12), Some(0), Some(usize::MAX)]);
    let is_on_device = draw.pick(&[false, true]);
    on_ranks(draw, "Reconstruction", |ranks, device| {
        let job = Reconstruction::new(&scan.shape, &scan.k)
            .ranks(ranks)
            .reproducible(scan.reproducible)
            .iterations(iterations)
            .strength(strength)
            .callback(|progress| match progress.iteration {
                ..3 => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            });
        let job = with(job, method, Reconstruction::method);
        let job = with(job, map_method, Reconstruction::map_method);
        let job = with(job, maps, |job, maps| job.maps(own(ranks, maps.view())));
        let job = with(job, noise.as_ref(), |job, noise| {
            job.noise(own(ranks, noise.view()))
        });
        let job = with(job, weights, Reconstruction::weights);
        let job = with(job, virtual_coils, Reconstruction::virtual_coils);
        let job = with(job, readout, Reconstruction::correct_delays);
        let job = with(job, scan.frames.as_ref(), Reconstruction::frames);
        let job = with(job, scan.basis.as_ref(), Reconstruction::basis);
        let mut job = with(
            job,
            scan.off_resonance.as_ref(),
            Reconstruction::off_resonance,
        );
        assert!(format!("{job:?}").contains("strength"));
        let samples = own(ranks, scan.samples.view());
        inspect(if is_on_device {
            job.run_on_device(DeviceArray::from_host(device, &samples)?)
        } else {
            job.run(&samples, device)
        }?)
    });
}
