//! Checks the assumed pairing of samples and trajectory points against where the samples' energy lies.

use super::data_axes::DataAxes;
use super::survey::{Survey, Wanted};
use crate::io::Variable;
use crate::message::{message, refusal};
use crate::mri::centring::OneSided;
use crate::mri::kspace::Sampling;
use crate::mri::pairing::Choice;
use crate::scan::layout::{Extent, open_order};
use crate::scan::measured::{Mask, is_grid};
use crate::scan::{Hints, StackAxis};
use crate::{Hint, Note, Result, Topic};

/// The pairing of samples and points that their shapes and the hints suggest.
pub(super) struct Reading<'a> {
    pub data: &'a Variable,
    pub axes: &'a DataAxes,
    pub extent: &'a Extent,
    pub one_sided: Vec<OneSided>,
    pub hints: &'a Hints,
}

impl Reading<'_> {
    /// Where each point's sample is stored, if another order is clearly better, and the images' masks in
    /// the order of the points.
    pub fn confirm(
        &self,
        samplings: &[Sampling<f32>],
        stack: &[StackAxis],
        notes: &mut Vec<Note>,
    ) -> Result<(Option<Vec<usize>>, Vec<Mask>)> {
        let Self { data, hints, .. } = *self;
        let pairing = self.axes.rows().pairing(data, self.extent);
        let has_choice = pairing.has_choice() && hints.kspace_axes.is_none();
        let wanted = Wanted {
            masks: samplings.iter().all(|own| is_grid(&own.trajectory)),
            magnitudes: has_choice || !self.one_sided.is_empty(),
        };
        let mut survey = Survey::of(data, self.axes, stack, wanted)?;

        // The trajectories of a series turn from image to image, but keep their distances from the centre.
        let first = &samplings[0];
        let points = first.trajectory.points();
        let mut order = None;
        match has_choice.then(|| pairing.choose(points, &survey.magnitudes, 0.0)) {
            // Noise gives no image in any order.
            None | Some(Choice::AsGiven | Choice::Unconfirmed) => {}
            Some(Choice::Other(other)) => {
                let stored: Vec<_> = (0..first.len()).map(|at| other.stored(at)).collect();
                survey.magnitudes = stored.iter().map(|&at| survey.magnitudes[at]).collect();
                for mask in &mut survey.masks {
                    *mask = mask.select(&stored);
                }
                order = Some(stored);
                let text = message!(
                    "{data}: its samples are transposed, since only then does their energy lie about the \
                     centre of k-space; ",
                    Hint::KspaceAxes,
                    " overrides it"
                );
                notes.push(Note::warning(Topic::Axes, text));
            }
            Some(Choice::Open) => {
                let doubt = open_order(data, self.extent).to_string();
                return Err(refusal!(doubt, ", or pass ", Hint::KspaceAxes));
            }
        }
        for coordinate in &self.one_sided {
            let checked = coordinate.check(first, &survey.magnitudes, hints.shape.is_some());
            checked.map_err(|error| error.about(data.to_string()))?;
        }
        Ok((order, survey.masks))
    }
}
