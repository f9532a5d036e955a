//! The methods of reconstruction, and the settings that do not depend on a scan.

use std::str::FromStr;

use crate::mri::MapMethod;
use crate::{Error, Result};

/// What a [`Reconstruction`](super::Reconstruction) computes. `A` is the [`Encoding`](crate::mri::Encoding), and `W` holds the weights.
///
/// The penalties of `Sense`, `Wavelet` and the variations darken a faint image more than a bright one. So their
/// minimiser is multiplied by the gain that fits the samples best, frame by frame.
///
/// ```
/// use larmor::Device;
/// use larmor::mri::{self, Method, Phantom, Reconstruction};
///
/// let k = mri::golden_angle(21, 24)?;
/// let samples = Phantom::new(&[12, 12], 2)?.samples::<f32>(&k)?;
/// let mut gridding = Reconstruction::new(&[12, 12], &k).method(Method::Gridding);
/// assert!(gridding.run(&samples, &Device::cpu())?.report().is_none());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// The weighted adjoint. Coils are combined with maps if those were given or asked for, or if
    /// there are frames or off-resonance, and else by their root sum of squares, with the phase
    /// that maps would give.
    Gridding,
    /// The minimiser of `‖√W (Ax - y)‖² + λ ‖x‖²`.
    Sense,
    /// `‖√W (Ax - y)‖²` with the shrinkage of [`SlidingDct`](crate::solve::SlidingDct), for each frame by itself.
    #[default]
    Dct,
    /// The same with blocks that span three frames or components.
    TemporalDct,
    /// The minimiser of `‖√W (Ax - y)‖²` plus [`L1Wavelet`](crate::solve::L1Wavelet), with Haar's
    /// wavelet and cycle spinning.
    Wavelet,
    /// The minimiser of `‖√W (Ax - y)‖²` plus isotropic [`TotalVariation`](crate::solve::TotalVariation).
    TotalVariation,
    /// The same with [`TotalGeneralisedVariation`](crate::solve::TotalGeneralisedVariation).
    TotalGeneralisedVariation,
    /// The minimiser with the [changes from frame to frame](crate::solve::TotalVariation::temporal), and a
    /// little of those within a frame.
    TemporalVariation,
    /// The same with [`LocallyLowRank`](crate::solve::LocallyLowRank) over the frames, or over the
    /// components of a basis.
    LocallyLowRank,
}

impl Method {
    /// Whether it couples the frames of a series, and so needs some.
    pub(crate) fn needs_frames(self) -> bool {
        matches!(
            self,
            Self::TemporalDct | Self::TemporalVariation | Self::LocallyLowRank
        )
    }

    pub(super) fn is_dct(self) -> bool {
        matches!(self, Self::Dct | Self::TemporalDct)
    }

    /// Those that estimate the noise, and give the start.
    pub(super) fn pilot_iterations(self) -> usize {
        if self.is_dct() { 10 } else { 15 }
    }

    /// Whether its penalty takes as much off a strong signal as off a weak one, or more.
    pub(super) fn darkens(self) -> bool {
        !matches!(
            self,
            Self::Gridding | Self::Dct | Self::TemporalDct | Self::LocallyLowRank
        )
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gridding => "gridding",
            Self::Sense => "SENSE",
            Self::Dct => "sliding DCT",
            Self::TemporalDct => "temporal sliding DCT",
            Self::TotalGeneralisedVariation => "total generalised variation",
            Self::Wavelet => "L1-wavelet",
            Self::TotalVariation => "total variation",
            Self::TemporalVariation => "temporal total variation",
            Self::LocallyLowRank => "locally low rank",
        }
    }
}

/// From `gridding`, `sense`, `dct`, `wavelet`, `tv`, `tgv`, `temporal-dct`, `temporal-tv` or `locally-low-rank`.
impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let methods = [
            ("gridding", Self::Gridding),
            ("sense", Self::Sense),
            ("dct", Self::Dct),
            ("wavelet", Self::Wavelet),
            ("tv", Self::TotalVariation),
            ("tgv", Self::TotalGeneralisedVariation),
            ("temporal-dct", Self::TemporalDct),
            ("temporal-tv", Self::TemporalVariation),
            ("locally-low-rank", Self::LocallyLowRank),
        ];
        Error::choose("method", name, methods)
    }
}

/// [`Reconstruction`](super::Reconstruction) describes each of them.
#[derive(Clone, Debug)]
pub(crate) struct SolverSettings {
    pub method: Option<Method>,
    pub strength: f64,
    pub iterations: usize,
    pub virtual_coils: Option<usize>,
    pub map_method: Option<MapMethod>,
    pub sets: Option<usize>,
    pub reproducible: bool,
}

impl Default for SolverSettings {
    fn default() -> Self {
        Self {
            method: None,
            strength: 1.0,
            iterations: 100,
            virtual_coils: None,
            map_method: None,
            sets: None,
            reproducible: false,
        }
    }
}
