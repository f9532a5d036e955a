//! Twiddles, corrections and chirps, computed in f64.

use std::borrow::Cow;
use std::f64::consts::FRAC_PI_2;

use num_complex::Complex64;

use crate::Result;
use crate::fft::Axis;
use crate::fft::cpu::transform_table;

/// `exp(-2πi power / order)`. The angle is first reduced exactly to an eighth of a turn.
pub(super) fn root(power: usize, order: usize) -> Complex64 {
    let quarters = 4 * (power % order);
    let whole = (quarters + order / 2) / order;
    let rest = (quarters as f64 - (whole * order) as f64) / order as f64;
    Complex64::cis(-FRAC_PI_2 * rest) * (-Complex64::I).powu(whole as u32)
}

/// Factors that one end of a pass applies, one for each slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Table {
    Correction,
    /// Bluestein's algorithm, first step: the correction times a chirp.
    ChirpedCorrection,
    /// Second step: the spectrum of the opposite chirp, for a convolution of this length.
    ChirpSpectrum(usize),
    /// Last step: the chirp, conjugated because the inverse transform applies it.
    ConjugateChirp,
}

impl Table {
    pub fn is_real(self) -> bool {
        self == Self::Correction
    }

    pub fn len(self, axis: &Axis) -> usize {
        match self {
            Self::Correction | Self::ChirpedCorrection => axis.modes,
            Self::ChirpSpectrum(length) => length,
            Self::ConjugateChirp => axis.cells,
        }
    }

    /// The most host memory that making and uploading the factors takes.
    pub fn host_bytes(self, axis: &Axis) -> u64 {
        let copies_of_complex = match self {
            Self::Correction => axis.modes,
            Self::ChirpedCorrection | Self::ConjugateChirp => 3 * axis.cells,
            Self::ChirpSpectrum(length) => 5 * length,
        };
        copies_of_complex as u64 * size_of::<Complex64>() as u64
    }

    /// The factors; complex ones as pairs.
    pub fn reals(self, axis: &Axis) -> Result<Cow<'_, [f64]>> {
        let correction = axis.correction.as_deref().unwrap_or_default();
        let centre = axis.modes / 2;
        let chirp = |n: usize| {
            let order = 2 * axis.cells;
            root(((n as u128).pow(2) % order as u128) as usize, order)
        };
        let values = match self {
            Self::Correction => return Ok(correction.into()),
            Self::ChirpedCorrection => {
                let chirped = |(n, factor): (usize, f64)| chirp(n.abs_diff(centre)) * factor;
                correction
                    .iter()
                    .copied()
                    .enumerate()
                    .map(chirped)
                    .collect()
            }
            Self::ChirpSpectrum(length) => {
                // A cell less a centred mode is below `cells + centre`. The rest stand for negatives.
                let lag = |i| {
                    if i < axis.cells + centre {
                        i
                    } else {
                        length - i
                    }
                };
                let mut taps = Vec::from_iter((0..length).map(|i| chirp(lag(i)).conj()));
                transform_table(&mut taps)?;
                taps.iter().map(|tap| tap / length as f64).collect()
            }
            Self::ConjugateChirp => Vec::from_iter((0..axis.cells).map(|g| chirp(g).conj())),
        };
        Ok(bytemuck::cast_slice(&values).to_vec().into())
    }
}

/// The twiddles after a stage of `radix` that leaves `blocks` terms: `[output - 1][block]`.
pub(super) fn stage_twiddles(radix: usize, blocks: usize) -> impl Iterator<Item = Complex64> {
    (1..radix).flat_map(move |i| (0..blocks).map(move |block| root(i * block, radix * blocks)))
}

/// The first `2^bits` powers of a root of unity, then every `2^bits`th.
pub(super) fn fine_and_coarse_roots(order: usize, bits: u32) -> impl Iterator<Item = Complex64> {
    let powers = (0..1 << bits).chain((0..order).step_by(1 << bits));
    powers.map(move |power| root(power, order))
}
