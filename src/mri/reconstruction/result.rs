//! What a reconstruction returns.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array1, ArrayD};

use crate::mri::GradientDelays;
use crate::mri::calibration::FoundMaps;
use crate::mri::field_of_view::cropped;
use crate::solve::Report;
use crate::{Complex, DeviceArray, Note, Real, Result, Topic};

/// An image, and what its [`Reconstruction`](super::Reconstruction) chose. It prints as a summary.
///
/// The image is on the host, unless it was [left on the device](super::Reconstruction::run_to_device).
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
pub struct Reconstructed<T, Image = ArrayD<Complex<T>>> {
    pub(super) image: Image,
    pub(super) scale: f64,
    pub(super) notes: Vec<Note>,
    pub(super) weights: Arc<DeviceArray<T>>,
    /// Where samples were left out: the others, and the number of all.
    pub(super) kept_samples: Option<(Arc<[usize]>, usize)>,
    /// Of one image. The maps may be wider.
    pub(super) shape: Vec<usize>,
    pub(super) coil_count: usize,
    pub(super) maps: Option<FoundMaps<T>>,
    pub(super) delays: Option<GradientDelays>,
    pub(super) iterations: Option<Iterations>,
}

/// What an iterative method found and chose.
#[derive(Debug)]
pub(super) struct Iterations {
    pub noise: f64,
    pub lambda: f64,
    /// Whether there is no penalty, since the scan is full and its noise unknown.
    pub is_left_alone: bool,
    pub report: Report,
}

impl Iterations {
    pub fn notes(&self) -> [Note; 2] {
        let (lambda, percent) = (self.lambda, 100.0 * self.noise);
        let choice = if self.is_left_alone {
            "0, as the scan is fully sampled and its noise cannot be measured; a strength above 1 guesses it".into()
        } else {
            format!("{lambda:.2e}, for {percent:.2}% noise")
        };
        let step = self
            .report
            .step()
            .map(|step| format!(", with a step of {step:.2e}"));
        [
            Note::new(Topic::Lambda, choice),
            Note::new(
                Topic::Solver,
                format!("{}{}", self.report, step.unwrap_or_default()),
            ),
        ]
    }
}

impl<T: Real> Reconstructed<T, DeviceArray<Complex<T>>> {
    pub(crate) fn on_host(self) -> Result<Reconstructed<T>> {
        Ok(Reconstructed {
            image: self.image.into_host()?,
            scale: self.scale,
            notes: self.notes,
            weights: self.weights,
            kept_samples: self.kept_samples,
            shape: self.shape,
            coil_count: self.coil_count,
            maps: self.maps,
            delays: self.delays,
            iterations: self.iterations,
        })
    }
}

impl<T: Real, Image> Reconstructed<T, Image> {
    /// The image, or one for each frame or component.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The image, without the rest.
    pub fn into_image(self) -> Image {
        self.image
    }

    /// What was found and chosen, and any warnings: the lines of the summary.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The object's typical magnitude: `Σ |x|² / Σ |x|`, with the brightest thousandth clipped.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The weight of each sample, as another reconstruction takes them. It is zero for those that
    /// were left out.
    ///
    /// # Errors
    /// As for [`DeviceArray::to_host`].
    pub fn weights(&self) -> Result<Array1<T>> {
        let weights = self.weights.to_host()?.into_flat();
        let Some((kept, count)) = &self.kept_samples else {
            return Ok(weights);
        };
        let mut all = Array1::zeros(*count);
        for (&sample, weight) in kept.iter().zip(weights) {
            all[sample] = weight;
        }
        Ok(all)
    }

    /// How many coils were left after compression.
    pub fn coil_count(&self) -> usize {
        self.coil_count
    }

    /// The maps of the coils as they were measured, unless they were given or gridding did without.
    /// Another reconstruction can take them. [Ranks](super::Reconstruction::ranks) call this together,
    /// and each gets those of its own coils.
    ///
    /// They are `[coils, shape...]`, after an axis of [sets](super::Reconstruction::sets) if those were asked for.
    ///
    /// # Errors
    /// [`Refused`](crate::Error::Refused) if the data needed a second set that was not asked for; see
    /// [`Self::map_sets`]. Otherwise as for [`DeviceArray::to_host`].
    pub fn maps(&self) -> Result<Option<ArrayD<Complex<T>>>> {
        let maps = self.maps.as_ref().map(FoundMaps::as_asked).transpose()?;
        Ok(maps.map(|maps| cropped(maps, &self.shape)))
    }

    /// The same as `[sets, coils, shape...]`, with as many sets as were used.
    ///
    /// # Errors
    /// As for [`DeviceArray::to_host`].
    pub fn map_sets(&self) -> Result<Option<ArrayD<Complex<T>>>> {
        let maps = self.maps.as_ref().map(FoundMaps::sets).transpose()?;
        Ok(maps.map(|maps| cropped(maps, &self.shape)))
    }

    /// Whether the centre of k-space had such gaps that [NLINV](crate::mri::MapMethod::Nlinv) barely determined the
    /// maps, so that those of a calibration scan would do better. Maps that it leaves open are refused.
    pub fn has_doubtful_maps(&self) -> bool {
        self.maps.as_ref().is_some_and(|maps| maps.are_doubtful)
    }

    /// The delays that were [corrected](super::Reconstruction::correct_delays).
    pub fn gradient_delays(&self) -> Option<&GradientDelays> {
        self.delays.as_ref()
    }

    /// An iterative method's estimate of the noise and the model's error, relative to the object.
    pub fn noise(&self) -> Option<f64> {
        self.iterations.as_ref().map(|iterations| iterations.noise)
    }

    /// An iterative method's absolute `λ`, for these weights and maps.
    pub fn lambda(&self) -> Option<f64> {
        self.iterations.as_ref().map(|iterations| iterations.lambda)
    }

    /// An iterative method's residuals and step.
    pub fn report(&self) -> Option<&Report> {
        self.iterations
            .as_ref()
            .map(|iterations| &iterations.report)
    }
}

impl<T: Real, Image> fmt::Display for Reconstructed<T, Image> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.notes.iter().map(Note::to_string).collect();
        formatter.write_str(&lines.join("\n"))
    }
}
