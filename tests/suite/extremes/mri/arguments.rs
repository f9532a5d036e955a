//! Ways to draw a call's arguments and settings.

use larmor::ndarray::{Array1, Array2, ArrayView, Axis, Dimension};
use larmor::num_complex::Complex32;
use larmor::{Device, Ranks, Result};

use crate::extremes::draw::Draw;

pub fn sometimes<V>(draw: &mut Draw, value: impl FnOnce(&mut Draw) -> V) -> Option<V> {
    (draw.rng.u8(..4) == 0).then(|| value(draw))
}

/// `builder` with the setting, if there is one.
pub fn with<B, V>(builder: B, value: Option<V>, set: impl FnMut(B, V) -> B) -> B {
    value.into_iter().fold(builder, set)
}

pub fn vector(draw: &mut Draw, length: usize, size: f64) -> Array1<f64> {
    let size = draw.number(size);
    draw.reals(&[length])
        .into_flat()
        .mapv(|value| size * f64::from(value))
}

pub fn matrix(draw: &mut Draw, rows: usize, columns: usize) -> Array2<Complex32> {
    draw.values(&[rows, columns])
        .into_dimensionality()
        .unwrap_or_default()
}

pub fn tolerance(draw: &mut Draw) -> f64 {
    draw.pick(&[1e-4, 0.0, 1e-30, 0.99, f64::NAN])
}

/// Runs `work` on one rank, or on several of which some may have no coil.
pub fn on_ranks(
    draw: &mut Draw,
    name: &'static str,
    work: impl Fn(&Ranks, &Device) -> Result<()> + Sync,
) {
    let (count, device) = (draw.pick(&[1, 2, 3]), &draw.device.clone());
    draw.call(name, |_| match count {
        1 => work(&Ranks::single(), device),
        _ => Ranks::run_threads(count, |ranks| work(ranks, device)).map(drop),
    });
}

/// A rank's own coils.
pub fn own<'a, D: Dimension>(
    ranks: &Ranks,
    mut all: ArrayView<'a, Complex32, D>,
) -> ArrayView<'a, Complex32, D> {
    if let Some(&coils) = all.shape().first() {
        all.slice_axis_inplace(Axis(0), ranks.share(coils).into());
    }
    all
}
