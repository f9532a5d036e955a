//! Twiddles, corrections and chirps, computed in f64.

use std::f64::consts::{FRAC_PI_2, PI};

use num_complex::Complex64;

use super::tuning::WARP;
use crate::Result;
use crate::backend::{Arg, Gpu, Memory, Source, template};
use crate::cpu::check_available;
use crate::fft::cpu::transform_table;
use crate::fft::{Axis, Correction};
use crate::scalar::Precision;

/// The host takes a fifth of a millisecond to compute and upload the correction of so many pixels.
const LEAST_COMPUTED_ON_GPU: usize = 1 << 15;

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
    fn host_bytes(self, axis: &Axis) -> u64 {
        let copies_of_complex = match self {
            Self::Correction => axis.modes,
            Self::ChirpedCorrection | Self::ConjugateChirp => 3 * axis.cells,
            Self::ChirpSpectrum(length) => 5 * length,
        };
        copies_of_complex as u64 * size_of::<Complex64>() as u64
    }

    pub fn on_gpu(self, gpu: &Gpu, precision: Precision, axis: &Axis) -> Result<Memory> {
        if let (Self::Correction, Some(Correction::Window(curve, centre))) =
            (self, &axis.correction)
            && axis.modes >= LEAST_COMPUTED_ON_GPU
            && gpu.capabilities().fp64
        {
            let threads = gpu.capabilities().max_group_size.min(8 * WARP);
            let factor = if precision == Precision::Single {
                "float"
            } else {
                "double"
            };
            let source =
                Source::new("fft_correction", Precision::Double, threads).define("FACTOR", factor);
            let kernel = gpu.kernel(&source.include(template!("fft_correction.cl")))?;
            let factors = gpu.allocate(axis.modes * precision.real_bytes())?;
            let stretch = PI * curve.width / axis.cells as f64;
            let [centre, stretch, beta, at_zero] =
                [*centre, stretch, curve.beta, curve.at_zero].map(Arg::value);
            let args = [
                (&factors).into(),
                Arg::value(axis.modes as u64),
                centre,
                stretch,
                beta,
                at_zero,
            ];
            // SAFETY: there is room for a factor of each pixel.
            unsafe { kernel.launch(axis.modes.div_ceil(threads), args)? };
            return Ok(factors);
        }
        check_available(self.host_bytes(axis))?;
        gpu.upload_reals(precision, &self.reals(axis)?)
    }

    /// The factors; complex ones as pairs.
    fn reals(self, axis: &Axis) -> Result<Vec<f64>> {
        let centre = axis.modes / 2;
        let chirp = |n: usize| {
            let order = 2 * axis.cells;
            root(((n as u128).pow(2) % order as u128) as usize, order)
        };
        let values = match self {
            Self::Correction => return axis.factors(),
            Self::ChirpedCorrection => {
                let chirped = |n: usize| chirp(n.abs_diff(centre)) * axis.factor(n);
                (0..axis.modes).map(chirped).collect()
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
        Ok(bytemuck::cast_slice(&values).to_vec())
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
