//! What an encoding and its normal operator are planned from.

use ndarray::{Array2, ArrayView2};
use num_complex::Complex64;
use num_traits::Zero;

use crate::array::check_host_array;
use crate::error::{bounded_product, check_tolerance};
use crate::fft::Runs;
use crate::mri::{Frames, OffResonance};
use crate::nufft::{TransformSettings, check_sampled_image};
use crate::scalar::widened;
use crate::{Complex, Error, Real, Result, Trajectory};

/// Each costs a transform of all samples, and memory for a factor of each.
const MAX_COMPONENTS: usize = 64;

/// All of an encoding but its coils.
#[derive(Clone, Debug)]
pub(in crate::mri) struct SignalModel {
    pub shape: Vec<usize>,
    pub trajectory: Trajectory,
    pub tolerance: f64,
    pub reproducible: bool,
    /// Of the transforms.
    pub runs: Runs,
    pub off_resonance: Option<OffResonance>,
    pub frames: Option<Frames>,
    /// `[frames, components]`.
    pub basis: Option<Array2<Complex64>>,
    /// The length of the maps' and the input's axis of sets, if they have one.
    pub sets: Option<usize>,
}

impl SignalModel {
    pub fn new(shape: &[usize], trajectory: &Trajectory, tolerance: f64) -> Self {
        Self {
            shape: shape.to_vec(),
            trajectory: trajectory.clone(),
            tolerance,
            reproducible: false,
            runs: Runs::Many,
            off_resonance: None,
            frames: None,
            basis: None,
            sets: None,
        }
    }

    /// Copies a basis, which must suit the frames.
    pub fn with_basis<T: Real>(self, basis: Option<ArrayView2<'_, Complex<T>>>) -> Result<Self> {
        let Some(basis) = basis else {
            return Ok(self);
        };
        let Some(frames) = &self.frames else {
            let expected = "given together with the frames that its rows stand for";
            return Err(Error::invalid("basis", "given alone", expected));
        };
        bounded_product("the number of components", [basis.ncols()], MAX_COMPONENTS)?;
        check_host_array("basis", &basis, &[frames.count(), basis.ncols().max(1)])?;
        if basis.iter().all(Zero::is_zero) {
            let expected = "nonzero somewhere";
            return Err(Error::invalid("basis", "zero everywhere", expected));
        }
        Ok(Self {
            basis: Some(basis.mapv(widened)),
            ..self
        })
    }

    pub fn check(&self) -> Result<()> {
        check_sampled_image(&self.shape, &self.trajectory)?;
        check_tolerance(self.tolerance)?;
        if let Some(off_resonance) = &self.off_resonance {
            off_resonance.check(&self.shape, self.trajectory.len())?;
        }
        if let Some(frames) = &self.frames {
            frames.check(&self.trajectory)?;
        }
        Ok(())
    }

    /// For so many images at a time.
    pub fn transform_settings(&self, batch: usize) -> TransformSettings {
        TransformSettings {
            tolerance: self.tolerance,
            batch: Some(batch),
            reproducible: self.reproducible,
            runs: self.runs,
        }
    }

    /// The frames, where each has an image and a trajectory of its own.
    pub fn separate_frames(&self) -> Option<&Frames> {
        self.frames.as_ref().filter(|_| self.basis.is_none())
    }

    /// The number of trajectories that are transformed one after another.
    pub fn parts(&self) -> usize {
        self.separate_frames().map_or(1, Frames::count)
    }

    pub fn trajectory_of(&self, part: usize) -> Result<Trajectory> {
        match self.separate_frames() {
            Some(frames) => frames.trajectory(part, &self.trajectory),
            None => Ok(self.trajectory.clone()),
        }
    }

    pub fn samples_of(&self, part: usize) -> Vec<usize> {
        match self.separate_frames() {
            Some(frames) => frames.samples_of(part).collect(),
            None => (0..self.trajectory.len()).collect(),
        }
    }

    /// The length of the input's first axis, unless it is one image.
    pub fn images(&self) -> Option<usize> {
        let components = self.basis.as_ref().map(Array2::ncols);
        components.or(self.frames.as_ref().map(Frames::count))
    }

    /// The root mean square, over the samples, of the factor with which one input image is in them.
    pub fn temporal_factor(&self) -> f64 {
        match (&self.basis, &self.frames) {
            (Some(basis), _) => {
                let norm = basis.fold(0f64, |norm, factor| norm.hypot(factor.norm()));
                norm / (basis.len() as f64).sqrt()
            }
            (None, Some(frames)) => (frames.count() as f64).sqrt().recip(),
            (None, None) => 1.0,
        }
    }

    /// Of one frame or component, and of one coil's maps.
    pub fn sets_shape(&self) -> Vec<usize> {
        [self.sets.as_slice(), &self.shape].concat()
    }

    pub fn input_shape(&self) -> Vec<usize> {
        [self.images().as_slice(), &self.sets_shape()].concat()
    }
}
