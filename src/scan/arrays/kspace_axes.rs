//! Which axes of an array without a trajectory hold Cartesian k-space, and which holds the coils.

use super::centre::Centre;
use super::data_axes::alternatives;
use super::energy::{Peak, Profile};
use super::plane::find_plane;
use crate::io::{Format, Variable};
use crate::message::{message, refusal};
use crate::scan::Hints;
use crate::scan::axis::bart;
use crate::scan::hints::per_axis;
use crate::scan::layout::long_axes;
use crate::{Error, Hint, Message, Result};

/// No array of coils has more, so a longer axis is something else.
const MAX_COILS: usize = 128;
/// More coils than this are never numbered so that their energy makes one sharp peak.
const MAX_COILS_IN_A_ROW: usize = 64;

/// Around the centre of a plane, a signal has at least this many times the plane's mean energy.
const SIGNAL_CONCENTRATION: f64 = 3.0;

/// Noise may bring the contrast of a plane's axis below this, but so may spokes that turn past the edge of
/// an object. Around the plane's centre, a third axis of k-space always has it.
const CLEAR_CONTRAST: f64 = 8.0;
/// The least contrast along kz of an object that fills the slab.
const SLAB_CONTRAST: f64 = 100.0;
/// The least contrast along kz of two or three partitions, unless the object is in only one of their slices.
const THIN_SLAB_CONTRAST: f64 = 2.0;

/// What a format's users put on which axis.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Convention {
    /// `[x, y, z, coils, the rest...]`, with axes of length 1 to keep those places.
    Bart,
    /// `[slices, coils, x, y]`, or `[slices, x, y]` for one coil.
    FastMri,
    /// `[the rest..., coils, k-space...]`, as in NumPy.
    CoilsBefore,
    /// `[k-space..., coils, the rest...]`, as in MATLAB.
    CoilsAfter,
}

impl Convention {
    pub fn of(data: &Variable) -> Self {
        match data.format() {
            Format::Cfl => Self::Bart,
            Format::Hdf5 if data.name() == "kspace" && data.shape().len() > 2 => Self::FastMri,
            format if format.is_column_major() => Self::CoilsAfter,
            _ => Self::CoilsBefore,
        }
    }

    pub fn may_be_kspace(self, axis: usize) -> bool {
        match self {
            Self::Bart => axis < bart::COILS,
            Self::FastMri => axis > 0,
            Self::CoilsBefore | Self::CoilsAfter => true,
        }
    }
}

/// The refusal of samples that are not Cartesian k-space, for this `reason`.
pub(super) fn needs_trajectory(data: &Variable, reason: impl Into<Message>) -> Error {
    refusal!(
        "{data}: these samples need a trajectory, since ",
        reason.into(),
        "; pass ",
        Hint::Trajectory,
        ", which `larmor inspect` helps to find, or ",
        Hint::KspaceAxes,
        " if they are Cartesian k-space"
    )
}

/// The hint's axes, rising.
pub(super) fn given_kspace_axes(
    data: &Variable,
    given: &[usize],
    hints: &Hints,
) -> Result<Vec<usize>> {
    let shape = data.shape();
    let mut axes = given.to_vec();
    axes.sort_unstable();
    axes.dedup();
    let is_long = |&axis: &usize| shape.get(axis) > Some(&1);
    if axes.len() != given.len() || !(2..=3).contains(&axes.len()) || !axes.iter().all(is_long) {
        return Err(refusal!(
            "{data}: ",
            per_axis(Hint::KspaceAxes, given),
            " must be two or three axes of {shape:?} that are longer than 1"
        ));
    }
    let named = hints.named_axes();
    if let Some(&(hint, axis)) = named.iter().find(|(_, axis)| axes.contains(axis)) {
        return Err(refusal!(
            "{data}: ",
            Hint::KspaceAxes,
            " and ",
            hint,
            " both name axis {axis}"
        ));
    }
    Ok(axes)
}

/// Whether it may be two or three partitions, of which the middle one has the centre of k-space.
fn is_thin_slab(profile: &Profile, length: usize) -> bool {
    length <= 3 && profile.strongest() == 1 && profile.contrast() >= THIN_SLAB_CONTRAST
}

/// The axes along which the energy peaks near the middle, rising.
pub(super) fn find_kspace_axes(
    data: &Variable,
    profiles: &[Profile],
    hints: &Hints,
) -> Result<Vec<usize>> {
    let shape = data.shape();
    let convention = Convention::of(data);
    let named = hints.named_axes();
    let mut candidates = long_axes(shape);
    candidates.retain(|&axis| named.iter().all(|(_, own)| *own != axis));
    let plane = find_plane(data, profiles, &candidates)?;
    candidates.retain(|&axis| convention.may_be_kspace(axis) && !plane.contains(&axis));
    let mut axes = plane.to_vec();
    axes.sort_unstable();

    let centre = Centre::read(data, plane, profiles)?;
    for (side, axis) in plane.into_iter().enumerate() {
        let is_faint = profiles[axis].contrast() < CLEAR_CONTRAST;
        if centre.is_flat_along(side) || is_faint && !centre.falls_along(side) {
            let reason = format!("axis {axis} of {shape:?} looks like spokes");
            return Err(needs_trajectory(data, reason));
        }
    }
    let mut doubtful = Vec::new();
    let mut peaked = Vec::new();
    for &axis in &candidates {
        let profile = centre.profile(axis, shape[axis]);
        let ends_are_noise = profile.floor() < SIGNAL_CONCENTRATION * profiles[axis].floor();
        // A slab that the object fills has such a peak, and leaves another axis for the coils.
        let is_filled_slab = profile.contrast() >= SLAB_CONTRAST && candidates.len() > 1;
        let peak = if profile.contrast() < CLEAR_CONTRAST {
            Peak::Absent
        } else {
            profile.peak()
        };
        // The coils of a linear array peak too, at the elements nearest to the object.
        let may_be_coils = || {
            let is_narrow = profile.is_narrow() && candidates.len() > 1;
            hints.coil_axis.is_none()
                && shape[axis] <= MAX_COILS_IN_A_ROW
                && !is_narrow
                && !centre.loses_its_peak_along(axis, profile.strongest())
        };
        match (peak, convention) {
            (Peak::Absent, _) if centre.has_spokes_along(axis, shape[axis]) => {
                let reason =
                    format!("axis {axis} of {shape:?} looks like the spokes of a stack of stars");
                return Err(needs_trajectory(data, reason));
            }
            // BART keeps this axis for kz, and so few partitions make no peak.
            (Peak::Absent, Convention::Bart) if is_thin_slab(&profile, shape[axis]) => {
                doubtful.push(axis);
            }
            (Peak::Absent, _) => {}
            (Peak::Displaced, _) => doubtful.push(axis),
            (_, Convention::Bart) => peaked.push(axis),
            (Peak::Sharp, Convention::FastMri) if shape.len() == 4 => doubtful.push(axis),
            (_, Convention::FastMri) if shape.len() == 4 => {}
            (Peak::Sharp, _) if !may_be_coils() => peaked.push(axis),
            (Peak::Isolated, _) if ends_are_noise || is_filled_slab => peaked.push(axis),
            _ => doubtful.push(axis),
        }
    }
    if doubtful.is_empty() && peaked.len() <= 1 {
        axes.extend(peaked);
        axes.sort_unstable();
        return Ok(axes);
    }
    let in_doubt = [peaked, doubtful].concat();
    let mut volume = [&axes[..], &in_doubt[..1]].concat();
    volume.sort_unstable();
    let in_doubt = alternatives(&in_doubt);
    Err(refusal!(
        "{data}: the energy leaves a doubt whether axis {in_doubt} of {shape:?} is one of k-space; pass ",
        per_axis(Hint::KspaceAxes, &axes),
        " or ",
        per_axis(Hint::KspaceAxes, &volume)
    ))
}

/// The axis next to those of `kspace`, which rise, on the side where the format's users have the coils.
/// It is `None`, or has the length 1, if there is one coil.
pub(super) fn find_coil_axis(
    data: &Variable,
    kspace: &[usize],
    hints: &Hints,
) -> Result<Option<usize>> {
    if hints.coil_axis.is_some() {
        return Ok(hints.coil_axis);
    }
    let shape = data.shape();
    let convention = Convention::of(data);
    let is_free = |axis: &usize| !kspace.contains(axis) && Some(*axis) != hints.frame_axis;
    let mut others = long_axes(shape);
    others.retain(is_free);
    let first = kspace[0];
    let last = kspace[kspace.len() - 1];
    let usual = match convention {
        Convention::Bart => Some(bart::COILS).filter(is_free),
        Convention::FastMri => (1..first).rfind(is_free),
        Convention::CoilsBefore => (0..first).rfind(is_free),
        // A 2D scan may keep the third axis for kz, as BART does.
        Convention::CoilsAfter if last == 1 && shape.get(2) == Some(&1) => {
            (3..shape.len()).find(is_free)
        }
        Convention::CoilsAfter => (last + 1..shape.len()).find(is_free),
    };
    // The axes that could hold the coils instead.
    let has_several = usual.is_some_and(|axis| others.contains(&axis));
    others.retain(|&axis| match convention {
        Convention::Bart => !has_several && axis < bart::COILS,
        Convention::FastMri => axis > first,
        Convention::CoilsBefore => !has_several || axis > first,
        Convention::CoilsAfter => !has_several || axis < last,
    });
    let is_too_long = usual.is_some_and(|axis| shape.get(axis) > Some(&MAX_COILS));
    if others.is_empty() && !is_too_long {
        return Ok(usual);
    }

    others.extend(usual.filter(|_| has_several));
    others.sort_unstable();
    let axes = alternatives(&others);
    let likeliest = others
        .into_iter()
        .filter(|&axis| shape[axis] <= MAX_COILS)
        .min_by_key(|&axis| shape[axis]);
    let mut advice = message!(Hint::CoilAxis.with_count(shape.len()), " for one coil");
    if let Some(axis) = likeliest {
        advice = message!(Hint::CoilAxis.with_count(axis), ", or ", advice);
    }
    Err(refusal!(
        "{data}: axis {axes} of {shape:?} could hold the coils or a stack of images; name the coils', such as ",
        advice
    ))
}
