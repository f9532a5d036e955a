//! Checks the settings against the images: once each is moved back, the two must show the same.

use std::f64::consts::TAU;

use anyhow::{Result, bail};
use larmor::ndarray::{ArrayD, ArrayView1, ArrayViewD, Axis};

/// Another reading is clearly better if it leaves at most this share of the mismatch. The wrong sign leaves
/// about four times as much as no correction does.
const CLEARLY_BETTER: f64 = 0.4;
/// Below this share of the images' energy, a mismatch may come from the noise in a map.
const MIN_MISMATCH: f64 = 1e-2;
/// Signal is compared in runs of this many pixels, whose noise hardly depends on the interpolation.
const RUN: usize = 4;

/// The signal of a periodic line up to a position, counted in pixels from the edge of the first.
fn cumulative(line: ArrayView1<'_, f32>) -> impl Fn(f64) -> f64 {
    let mut sums = vec![0.0];
    for &value in line {
        sums.push(sums[sums.len() - 1] + f64::from(value));
    }
    let length = sums.len() - 1;
    move |position| {
        let turns = position.div_euclid(length as f64);
        let within = position.rem_euclid(length as f64);
        let pixel = (within as usize).min(length - 1);
        turns * sums[length]
            + sums[pixel]
            + (within - pixel as f64) * (sums[pixel + 1] - sums[pixel])
    }
}

/// The energy of the images' difference over that of their mean, once each is moved back by the field times the
/// readout time, `seconds`. Distortion keeps the signal between any two points of the object.
fn mismatch(
    [up, down]: &[ArrayViewD<'_, f32>; 2],
    field: &ArrayD<f32>,
    axis: usize,
    seconds: f64,
) -> f64 {
    let total = |image: &ArrayViewD<'_, f32>| image.fold(0.0, |sum, &value| sum + f64::from(value));
    // Distortion also keeps an image's whole signal, so the ratio is that of the two receivers' gains.
    let gain = total(up) / total(down);
    let (mut difference, mut mean) = (0.0, 0.0);
    let lines = up.lanes(Axis(axis)).into_iter().zip(down.lanes(Axis(axis)));
    for ((up, down), hertz) in lines.zip(field.lanes(Axis(axis))) {
        let (up, down) = (cumulative(up), cumulative(down));
        let sums_at = |(pixel, &hertz): (usize, &f32)| {
            let (centre, shift) = (pixel as f64 + 0.5, f64::from(hertz) * seconds);
            [up(centre + shift), down(centre - shift)]
        };
        let sums: Vec<_> = hertz.iter().enumerate().map(sums_at).collect();
        for (first, last) in sums.iter().zip(sums.iter().skip(RUN)) {
            let (a, b) = (last[0] - first[0], gain * (last[1] - first[1]));
            difference += (a - b).powi(2);
            mean += (0.5 * (a + b)).powi(2);
        }
    }
    difference / mean
}

/// Refuses the settings if the first pair of a series agrees clearly better with another sign, unit or
/// axis. What is malformed is left to the solver.
pub fn check(
    images: [&ArrayD<f32>; 2],
    field: &ArrayD<f32>,
    axis: usize,
    seconds: f64,
) -> Result<()> {
    let strongest = field.fold(0f32, |most, hertz| most.max(hertz.abs()));
    let is_within_axis = |&length: &usize| f64::from(strongest) * seconds <= length as f64;
    if images[0].is_empty() || !field.shape().get(axis).is_some_and(is_within_axis) {
        return Ok(());
    }
    let pair = images.map(|image| {
        let mut first = image.view();
        while first.ndim() > field.ndim() {
            first.index_axis_inplace(Axis(0), 0);
        }
        first
    });
    let given = mismatch(&pair, field, axis, seconds);
    let exchange = "UP and DOWN exchanged, or the map negated";
    let mut readings = vec![
        (axis, -seconds, format!("with {exchange}")),
        (
            axis,
            seconds / TAU,
            "with a map 2π times weaker; check --field-units".into(),
        ),
        (
            axis,
            seconds * TAU,
            "with a map 2π times stronger; check --field-units".into(),
        ),
        (
            axis,
            0.0,
            "without the map; check it, --axis and --readout-time".into(),
        ),
    ];
    for other in (0..field.ndim()).filter(|&other| other != axis && field.shape()[other] > RUN) {
        readings.push((other, seconds, format!("with --axis {other}")));
        readings.push((
            other,
            -seconds,
            format!("with --axis {other} and {exchange}"),
        ));
    }
    let judged = readings
        .into_iter()
        .map(|(axis, seconds, words)| (mismatch(&pair, field, axis, seconds), words));
    let best = judged
        .filter(|(found, _)| !found.is_nan())
        .min_by(|a, b| a.0.total_cmp(&b.0));
    if let Some((best, words)) = best
        && given > MIN_MISMATCH
        && best < CLEARLY_BETTER * given
    {
        let [given, best] = [given, best].map(|energy| 100.0 * energy.sqrt());
        bail!("the corrected images would differ by {given:.0}%, but by only {best:.0}% {words}");
    }
    Ok(())
}
