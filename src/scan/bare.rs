//! A trajectory without samples.

use ndarray::Array1;

use super::layout::{Extent, Layout};
use super::points::{Points, open_trajectory};
use super::sampling::settle;
use super::sequence::{SequenceFile, records_without_samples};
use super::{Hints, Scan, ScanArray, records};
use crate::mri::kspace::{Sampling, check_size};
use crate::mri::{Density, TrajectoryUnit};
use crate::{Device, Note, Result, Trajectory};

/// A trajectory from a file, with its units and its image's shape settled as for a [`Scan`](super::Scan).
///
/// ```
/// use larmor::scan::{BareTrajectory, Hints};
///
/// let trajectory = Some("tests/fixtures/files/ismrmrd.h5".into());
/// let bare = BareTrajectory::open(&Hints { trajectory, ..Hints::default() })?;
/// assert_eq!((bare.shape(), bare.trajectory().len()), (&[8, 4][..], 16));
/// assert_eq!(bare.density_weights(false, &larmor::Device::cpu())?.array().shape(), [2, 8]);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BareTrajectory {
    sampling: Sampling<f32>,
    extent: Extent,
    notes: Vec<Note>,
}

impl BareTrajectory {
    /// Reads the hint `trajectory`: an array, or the first image's of a raw scan or a Pulseq sequence.
    ///
    /// # Errors
    /// As for [`Scan::open`](super::Scan::open).
    pub fn open(hints: &Hints) -> Result<Self> {
        let mut hints = hints.checked()?;
        let input = open_trajectory(&hints)?;
        if let Some(file) = SequenceFile::of_input(&input, &hints)? {
            return Self::of_sequence(&file, hints);
        }
        if input.is_raw() {
            hints.trajectory = None;
            return records::open(&input, &hints).map(Self::of_first_image);
        }
        let points = Points::read(input.variable()?, hints.coordinate_axis, &|_| true)?;
        let mut notes = Vec::new();
        Ok(Self {
            extent: points.extent.clone(),
            sampling: settle(points, input.format(), &hints, &mut notes)?,
            notes,
        })
    }

    fn of_first_image(scan: Scan) -> Self {
        Self {
            sampling: scan.sampling,
            extent: scan.extent,
            notes: scan.notes,
        }
    }

    fn of_sequence(file: &SequenceFile, mut hints: Hints) -> Result<Self> {
        // There are no samples to estimate a delay from.
        hints.gradient_delay.get_or_insert(0.0);
        let sequenced = file.apply(records_without_samples(file), &hints)?;
        records::open_sequenced(sequenced, None).map(Self::of_first_image)
    }

    /// The `hints`, with any Pulseq sequence replaced by the trajectory and the shape of its first image.
    pub(super) fn without_sequence(hints: Hints) -> Result<Hints> {
        let Some(file) = SequenceFile::of_hints(&hints)? else {
            return Ok(hints);
        };
        let bare = Self::of_sequence(&file, hints.clone())?;
        let shape = [bare.trajectory().sample_shape(), &[bare.shape().len()]].concat();
        let points = bare
            .trajectory()
            .points()
            .to_owned()
            .into_shape_with_order(shape);
        Ok(Hints {
            trajectory: Some(points.expect("there is a row for each sample").into()),
            units: Some(TrajectoryUnit::CyclesPerFov),
            shape: Some(bare.sampling.shape),
            ..hints
        })
    }

    /// In cycles per field of view.
    pub fn trajectory(&self) -> &Trajectory {
        &self.sampling.trajectory
    }

    /// Of the image that it samples.
    pub fn shape(&self) -> &[usize] {
        &self.sampling.shape
    }

    /// What was found in the file or chosen for it.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Its [density weights](Density), as the hint `weights` takes them. Samples that are too fine for
    /// the image get zero.
    ///
    /// # Errors
    /// [`Error::Refused`](crate::Error::Refused) if that is all of them, or if they are far too few for the
    /// image; those of [`Density::weights`].
    pub fn density_weights(&self, reproducible: bool, device: &Device) -> Result<ScanArray<f32>> {
        let compute = |sampling: &Sampling<f32>| {
            let density = Density::new(&sampling.shape, &sampling.trajectory);
            density
                .reproducible(reproducible)
                .weights::<f32>(device)?
                .to_host()
        };
        check_size(self.shape(), self.sampling.len())?;
        let mut notes = self.notes.clone();
        let weights = match self.sampling.within_matrix()? {
            None => compute(&self.sampling)?,
            Some(kept) => {
                notes.push(self.sampling.left_out(&kept));
                let mut all = Array1::zeros(self.sampling.len());
                for (&sample, weight) in kept.iter().zip(compute(&self.sampling.select(&kept)?)?) {
                    all[sample] = weight;
                }
                all.into_dyn()
            }
        };
        let layout = Layout::Samples(self.extent.clone());
        Ok(ScanArray::new(weights, Vec::new(), layout).with_notes(notes))
    }
}
