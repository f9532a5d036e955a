//! Refuses, by name, raw scans that would give a wrong image.

use std::collections::HashSet;

use super::echo_planar::is_named_echo_planar;
use super::encodes::Encode;
use super::oversampling::{cell_counts, is_within};
use super::parts::parts_of;
use super::profile::{PEAK_SLACK, Profile, record_energy};
use super::sorting::Sorted;
use super::steps::StepRange;
use crate::io::Purpose;
use crate::message::{joined, refusal};
use crate::scan::Hints;
use crate::scan::hints::per_axis;
use crate::{Hint, Result};

/// An image of fewer Cartesian lines does not show whether its energy falls towards the edge.
const MIN_LINES: usize = 32;

/// Spokes that miss the centre by their gradients' delay still have this share of the others' energy.
const SPOKE_SHARE: f64 = 0.1;

pub(in crate::scan) fn check_supported(sorted: &Sorted, hints: &Hints) -> Result<()> {
    check_multiband(sorted)?;
    check_encodings(sorted, hints)?;
    if !sorted.has_trajectory && (sorted.is_on_grid() || !sorted.header.is_pulseq()) {
        check_spectra(sorted)?;
        check_echo_planar(sorted)?;
    }
    if sorted.is_on_grid() {
        check_spokes(sorted, hints)?;
        check_line_order(sorted)?;
        check_acceleration(sorted)?;
        check_matrix(sorted, hints)?;
    }
    check_partitions(sorted, hints)?;
    check_centre_is_passed(sorted, hints)
}

fn check_multiband(sorted: &Sorted) -> Result<()> {
    let (name, factor) = (sorted.name(), sorted.header.multiband_factor);
    if factor > 1 {
        return Err(refusal!(
            "{name}: it is a multiband scan, of {factor} slices at once, and those cannot be separated \
             here; separate them first, as with slice-GRAPPA"
        ));
    }
    Ok(())
}

fn check_encodings(sorted: &Sorted, hints: &Hints) -> Result<()> {
    let Some(&other) = sorted.other_encodings.first() else {
        return Ok(());
    };
    if hints.encoding.is_some() {
        return Ok(());
    }
    let describe = |index: usize| match sorted.raw.encoding(index) {
        Ok(own) => format!(
            "{index} ({:.20}, {})",
            own.trajectory,
            joined(own.encoded.matrix)
        ),
        Err(_) => index.to_string(),
    };
    let main = sorted.typical.encoding;
    let (name, first, second) = (sorted.name(), describe(main), describe(other));
    Err(refusal!(
        "{name}: its encodings {first} and {second} both have images, which make no one stack; choose \
         one, likely ",
        Hint::Encoding.with_count(main)
    ))
}

/// A free induction decay is strongest at its start, and goes on beyond half of any matrix.
fn has_decays(sorted: &Sorted) -> Result<bool> {
    let raw = &sorted.raw;
    let central = sorted.grid.central_lines(raw, sorted.stack.first_image());
    let length = raw.records()[central[0]].length as f64;
    let encoded = sorted.header.encoded.matrix[0] as f64;
    let is_decay = |peak: f64| peak < length / 6.0 && length - peak > 0.75 * encoded;
    let peak = Profile::along_readout(raw, &central)?.peak();
    Ok(peak.is_some_and(is_decay))
}

fn check_spectra(sorted: &Sorted) -> Result<()> {
    let sequence = sorted.raw.header().sequence_type.to_lowercase();
    let is_named = sequence == "chemicalshiftimaging" || sequence.contains("spectro");
    let evidence = if sorted.header.encoded.matrix[1..] == [1, 1] {
        "its header has no phase encoding"
    } else if is_named {
        "its header names such a sequence"
    } else if sorted.is_on_grid() && has_decays(sorted)? {
        "its readouts decay from their start"
    } else {
        return Ok(());
    };
    let name = sorted.name();
    Err(refusal!(
        "{name}: it seems to hold spectra, since {evidence}, and only images can be reconstructed; if it \
         is a spiral or radial scan, pass ",
        Hint::Trajectory
    ))
}

fn check_echo_planar(sorted: &Sorted) -> Result<()> {
    if is_named_echo_planar(&sorted.raw, &sorted.header) && !sorted.is_echo_planar {
        let name = sorted.name();
        return Err(refusal!(
            "{name}: it is an echo-planar scan that does not mark its reversed lines, so its ghost cannot be \
             corrected; pass its measured trajectory as ",
            Hint::Trajectory
        ));
    }
    Ok(())
}

/// Sequences that a scanner does not know, such as Pulseq's, are called Cartesian whatever they are.
fn check_spokes(sorted: &Sorted, hints: &Hints) -> Result<()> {
    let (name, raw, image) = (sorted.name(), &sorted.raw, sorted.stack.first_image());
    let all = sorted.stack.records();
    if image.len() > 1 && (0..2).all(|axis| StepRange::of(raw, &all, axis).count() == 1) {
        return Err(refusal!(
            "{name}: its header calls it Cartesian, but all its records have the same kspace_encode_step_1; \
             pass ",
            Hint::Trajectory
        ));
    }
    // Only the central partition, where spokes would pass through the centre of k-space.
    let mut lines = sorted.grid.outwards(raw, image);
    let partition = raw.records()[lines[0]].steps[1];
    lines.retain(|&index| raw.records()[index].steps[1] == partition);
    lines.dedup_by_key(|&mut index| raw.records()[index].steps);
    if lines.len() < MIN_LINES || hints.shape.is_some() {
        return Ok(());
    }
    let spread = lines.iter().copied().step_by(lines.len() / MIN_LINES);
    let spread: Vec<_> = spread.collect();
    let energies = spread.iter().map(|&index| record_energy(raw, index));
    let mut energies = energies.collect::<Result<Vec<_>>>()?;
    energies.sort_by(f64::total_cmp);
    let (weak, strong) = (energies[1], energies[energies.len() - 2]);
    if weak > SPOKE_SHARE * strong
        && Profile::along_readout(raw, &spread[spread.len() / 2..])?.has_echo()
    {
        return Err(refusal!(
            "{name}: its header calls it Cartesian, but all its lines are about equally strong, as spokes are; pass ",
            Hint::Trajectory,
            ", or ",
            Hint::Shape,
            " if it is a Cartesian scan of a very thin object"
        ));
    }
    Ok(())
}

/// Lines without labels are in order only if their energy peaks in the middle.
fn check_line_order(sorted: &Sorted) -> Result<()> {
    if !sorted.has_unlabelled_lines() {
        return Ok(());
    }
    let (image, name) = (sorted.stack.first_image(), sorted.name());
    let profile = Profile::along_steps(&sorted.raw, image, 0)?;
    if profile.peak().is_some() && profile.strongest().abs_diff(image.len() / 2) as f64 > PEAK_SLACK
    {
        return Err(refusal!(
            "{name}: its Pulseq lines have no labels, and are not in order; pass its .seq file as ",
            Hint::Trajectory
        ));
    }
    Ok(())
}

/// Lines must be numbered by their place in k-space, also where some are left out.
fn check_acceleration(sorted: &Sorted) -> Result<()> {
    let (raw, all) = (&sorted.raw, sorted.stack.records());
    let factor = sorted.header.acceleration;
    let count = StepRange::of(raw, &all, 0).count();
    let lines = sorted.header.encoded.matrix[1];
    let steps: HashSet<_> = all
        .iter()
        .map(|&index| raw.records()[index].steps[0])
        .collect();
    if factor > 1
        && steps.len() == count
        && count == lines.div_ceil(factor)
        && sorted.typical.purpose == Purpose::Imaging
    {
        let name = sorted.name();
        return Err(refusal!(
            "{name}: its header says that one line in {factor} was measured, but its {count} lines are \
             numbered consecutively; number them by their place in k-space, or pass ",
            Hint::Trajectory
        ));
    }
    Ok(())
}

/// Records that overflow the encoded matrix may be finer or reach farther, and the header does not say which.
fn check_matrix(sorted: &Sorted, hints: &Hints) -> Result<()> {
    let (raw, all, header) = (&sorted.raw, sorted.stack.records(), &sorted.header);
    let counts = &cell_counts(raw, &all)[..sorted.ndim];
    let encoded = &header.encoded.matrix[..sorted.ndim];
    let fits = |(&count, &length): (&usize, &usize)| is_within(count, length);
    // Ramps say how far a readout reaches, whatever its length.
    let first_axis = if header.ramps.is_some() { 1 } else { 0 };
    let mut axes = counts.iter().zip(encoded).skip(first_axis);
    if hints.shape.is_some() || axes.all(fits) {
        return Ok(());
    }
    let spans = sorted.grid.spans(raw, &all);
    let cropped = |axis: usize| {
        (spans[axis] * header.reconstructed.matrix[axis].min(encoded[axis])).div_ceil(encoded[axis])
    };
    let shape: Vec<_> = (0..sorted.ndim).map(cropped).collect();
    let (name, measured, encoded) = (sorted.name(), joined(counts), joined(encoded));
    Err(refusal!(
        "{name}: its records span {measured} cells of k-space, but its header encodes {encoded}, so their \
         oversampling is not known; pass ",
        per_axis(Hint::Shape, &shape),
        " for the whole of a Cartesian grid, or else ",
        Hint::Trajectory
    ))
}

/// In a 2D scan, the second phase encoding may only go on counting spokes or arms.
fn check_partitions(sorted: &Sorted, hints: &Hints) -> Result<()> {
    let raw = &sorted.raw;
    let varies = |records: &&[usize]| StepRange::of(raw, records, 1).count() > 1;
    if sorted.ndim != 2 || hints.trajectory.is_some() {
        return Ok(());
    }
    let Some(image) = sorted.stack.images().find(varies) else {
        return Ok(());
    };
    if sorted.has_trajectory {
        let mut paths = HashSet::new();
        let mut count = 0;
        for part in parts_of(raw, image, |record| record.steps[1]) {
            let lines: HashSet<_> = Encode::of_each(raw, &part)?;
            count += lines.len();
            paths.extend(lines.into_iter().map(|encode| encode.in_plane));
        }
        // Partitions would repeat their spokes, or have their energy at the centre.
        if paths.len() == count && Profile::along_steps(raw, image, 1)?.peak().is_none() {
            return Ok(());
        }
    }
    let (name, depth) = (sorted.name(), StepRange::of(raw, image, 1).count());
    let [x, y, _] = sorted.header.reconstructed.matrix;
    Err(refusal!(
        "{name}: its encoded matrix is 2D, but its records count {depth} values of kspace_encode_step_2; \
         separate images need another counter, such as slice, and partitions need ",
        per_axis(Hint::Shape, &[x, y, depth])
    ))
}

/// Partial Fourier goes some way past the centre, so a file that ends there was stopped too.
fn check_centre_is_passed(sorted: &Sorted, hints: &Hints) -> Result<()> {
    let all = sorted.stack.records();
    let last = all.iter().max().map(|&index| &sorted.raw.records()[index]);
    let last = last.expect("a stack has an image");
    for axis in (0..2).filter(|&axis| sorted.is_counted[axis] && !hints.keep_incomplete) {
        let StepRange { least, most } = StepRange::of(&sorted.raw, &all, axis);
        let centre = sorted.grid.centres[axis];
        let length = sorted.header.encoded.matrix[axis + 1];
        let ends_at_centre = !last.is_last
            && usize::from(last.steps[axis]) == most
            && (least + length / 4..).contains(&centre)
            && most < centre + length / 32;
        if ends_at_centre || !(least..=most).contains(&centre) {
            let (name, counter) = (sorted.name(), axis + 1);
            return Err(refusal!(
                "{name}: its kspace_encode_step_{counter} runs only from {least} to {most}, and the centre of \
                 k-space is at {centre}, so it seems to have been stopped before any image was complete; to \
                 reconstruct what there is, pass ",
                Hint::KeepIncomplete
            ));
        }
    }
    Ok(())
}
