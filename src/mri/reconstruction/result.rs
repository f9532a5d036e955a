//! What a reconstruction returns.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array1, ArrayD};

use super::Method;
use super::coils::Coils;
use super::inputs::{Inputs, Origins};
use super::iterate::Solved;
use crate::mri::level::signal_level;
use crate::mri::{GradientDelays, MapMethod};
use crate::solve::Report;
use crate::{Complex, DeviceArray, Real, Result};

/// Of the centre of k-space. With less, the maps are aliased.
const LEAST_COVERAGE: f64 = 0.9;

/// An image, and what its [`Reconstruction`](super::Reconstruction) chose. It prints as a summary.
///
/// ```
/// use larmor::mri::{self, Method, Phantom, Reconstruction};
///
/// let k = mri::golden_angle(13, 16)?;
/// let samples = Phantom::new(&[8, 8], 3)?.samples::<f32>(&k)?;
/// let mut job = Reconstruction::new(&[8, 8], &k).method(Method::Gridding).virtual_coils(2);
/// let result = job.run(&samples, &larmor::Device::cpu())?;
/// assert_eq!(result.weights()?.len(), k.len());
/// assert!(result.maps()?.is_none() && result.lambda().is_none());
/// assert!(result.to_string().contains("3, compressed to 2"));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
pub struct Reconstructed<T> {
    image: ArrayD<Complex<T>>,
    scale: f64,
    method: Method,
    outline: Outline,
    weights: DeviceArray<T>,
    maps: Option<Arc<DeviceArray<Complex<T>>>>,
    coils: Coils<T>,
    origins: Origins,
    solved: Option<Solved>,
}

/// What the encoding held besides coils.
#[derive(Debug)]
pub(super) struct Outline {
    /// Their number, and that of the basis's components.
    pub frames: Option<(usize, Option<usize>)>,
    pub segments: Option<usize>,
    pub is_stacked: bool,
    pub coils_at_once: usize,
}

impl<T: Real> Reconstructed<T> {
    pub(super) fn new(
        image: &DeviceArray<Complex<T>>,
        method: Method,
        outline: Outline,
        Inputs {
            weights,
            maps,
            coils,
            origins,
            ..
        }: Inputs<T>,
        solved: Option<Solved>,
    ) -> Result<Self> {
        image.finite_norm("the image")?;
        let (scale, image) = (signal_level(image)?, image.to_host()?);
        Ok(Self {
            image,
            scale,
            method,
            outline,
            weights,
            maps: maps.filter(|_| !origins.has_given_maps),
            coils,
            origins,
            solved,
        })
    }

    /// The image, or one for each frame or component.
    pub fn image(&self) -> &ArrayD<Complex<T>> {
        &self.image
    }

    /// The image, without the rest.
    pub fn into_image(self) -> ArrayD<Complex<T>> {
        self.image
    }

    /// The object's typical magnitude: `Σ |x|² / Σ |x|`, with the brightest thousandth clipped.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The weight of each sample, as another reconstruction takes them.
    ///
    /// # Errors
    /// As for [`DeviceArray::to_host`].
    pub fn weights(&self) -> Result<Array1<T>> {
        self.weights.to_host().map(ArrayD::into_flat)
    }

    /// How many coils were left after compression.
    pub fn coil_count(&self) -> usize {
        self.coils.mixed.total
    }

    /// The maps of the coils as they were measured, unless they were given or gridding did without.
    /// Another reconstruction can take them. [Ranks](super::Reconstruction::ranks) call this together,
    /// and each gets those of its own coils.
    ///
    /// # Errors
    /// As for [`DeviceArray::to_host`].
    pub fn maps(&self) -> Result<Option<ArrayD<Complex<T>>>> {
        (self.maps.as_ref().map(|maps| self.coils.unmix(maps))).transpose()
    }

    /// Whether the maps were estimated from a centre of k-space with too many
    /// [gaps](crate::mri::MapEstimator::centre_coverage) to trust them, or the image.
    pub fn has_doubtful_maps(&self) -> bool {
        self.origins.doubtful_coverage().is_some()
    }

    /// The delays that were [corrected](super::Reconstruction::correct_delays).
    pub fn gradient_delays(&self) -> Option<&GradientDelays> {
        self.origins.delays.as_ref()
    }

    /// An iterative method's estimate of the noise and the model's error, relative to the object.
    pub fn noise(&self) -> Option<f64> {
        self.solved.as_ref().map(|solved| solved.noise)
    }

    /// An iterative method's absolute `λ`, for these weights and maps.
    pub fn lambda(&self) -> Option<f64> {
        self.solved.as_ref().map(|solved| solved.lambda)
    }

    /// An iterative method's residuals and step.
    pub fn report(&self) -> Option<&Report> {
        self.solved.as_ref().map(|solved| &solved.report)
    }
}

impl<T: Real> fmt::Display for Reconstructed<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "method   {}{}", self.method.name(), self.outline)?;
        if let Some(delays) = &self.origins.delays {
            writeln!(formatter, "delays   {delays}")?;
        }
        self.write_coils(formatter)?;
        self.origins
            .write_weights_and_maps(formatter, self.coils.mixed.total)?;
        write!(
            formatter,
            "image    {:?}, typical magnitude {:.2e}",
            self.image.shape(),
            self.scale
        )?;
        let Some(Solved {
            noise,
            lambda,
            report,
        }) = &self.solved
        else {
            return Ok(());
        };
        write!(
            formatter,
            "\nlambda   {lambda:.2e}, for {:.2}% noise",
            100.0 * noise
        )?;
        write!(formatter, "\nsolver   {report}")?;
        (report.step()).map_or(Ok(()), |step| {
            write!(formatter, ", with a step of {step:.2e}")
        })
    }
}

impl<T: Real> Reconstructed<T> {
    fn write_coils(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Coils {
            measured,
            mixed,
            whitening,
            compression,
        } = &self.coils;
        write!(formatter, "coils    {}", measured.total)?;
        if whitening.is_some() {
            write!(formatter, ", whitened")?;
        }
        if let Some(compression) = compression {
            let (coils, percent) = (mixed.total, 100.0 * compression.kept_energy());
            write!(
                formatter,
                ", compressed to {coils} with {percent:.2}% of the energy"
            )?;
        }
        if mixed.ranks.count() > 1 {
            write!(formatter, ", on {} ranks", mixed.ranks.count())?;
        }
        if self.outline.coils_at_once < mixed.own.len() {
            write!(
                formatter,
                ", {} at a time for lack of memory",
                self.outline.coils_at_once
            )?;
        }
        writeln!(formatter)
    }
}

/// Each line starts with its line break.
impl fmt::Display for Outline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((frames, components)) = self.frames {
            write!(formatter, "\nframes   {frames}")?;
            components.map_or(Ok(()), |count| write!(formatter, ", in a basis of {count}"))?;
        }
        if let Some(segments) = self.segments {
            let plural = if segments == 1 { "" } else { "s" };
            write!(formatter, "\nfield    {segments} time segment{plural}")?;
        }
        if self.is_stacked {
            write!(
                formatter,
                "\nstack    an FFT along it, and one planar transform"
            )?;
        }
        Ok(())
    }
}

impl Origins {
    fn doubtful_coverage(&self) -> Option<f64> {
        (self.estimated_maps.map(|(_, coverage)| coverage))
            .filter(|&coverage| coverage < LEAST_COVERAGE)
    }

    fn write_weights_and_maps(
        &self,
        formatter: &mut fmt::Formatter<'_>,
        coils: usize,
    ) -> fmt::Result {
        let weights = if self.has_given_weights {
            "given"
        } else {
            "Pipe-Menon"
        };
        let maps = match self.estimated_maps {
            Some((MapMethod::Espirit, _)) => "ESPIRiT",
            Some((MapMethod::LowResolution, _)) => "low resolution",
            None if self.has_given_maps => "given",
            None if coils == 1 => "1 everywhere",
            None => "none: root sum of squares",
        };
        writeln!(formatter, "weights  {weights}\nmaps     {maps}")?;
        self.doubtful_coverage().map_or(Ok(()), |coverage| {
            let percent = 100.0 * coverage;
            write!(
                formatter,
                "warning  only {percent:.0}% of the centre of k-space is covered; "
            )?;
            writeln!(formatter, "give maps from a calibration scan")
        })
    }
}
