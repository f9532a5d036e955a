//! Puts a map that knows its place in the patient on a scan's grid.

use std::array::from_fn;

use ndarray::{Axis, s};

use crate::io::{Geometry, Input, Variable};
use crate::message::{refusal, rounded};
use crate::scan::{AxisKind, Scan};
use crate::{Note, Result, Topic};

const BY_INDEX: &str =
    "if its indices are the image's, convert it to .npy, which has no orientation";

/// The lengths of a NIfTI file's three axes of space, for images of this shape.
fn volume(shape: &[usize], slices: usize) -> [usize; 3] {
    let mut lengths = [1, 1, slices];
    lengths[..shape.len()].copy_from_slice(shape);
    lengths
}

/// Whether `own` is the scan's grid with its readout and phase axes turned about the voxel ⌊N/2⌋. That is
/// the orientation of maps that users stored with version 0.1.0, which mistook the sign of Siemens's k-space.
/// Their indices are right. No flip of an even axis gives it.
fn is_turned(own: &Geometry, grid: &Geometry, shape: [usize; 3]) -> bool {
    let Some(index_of) = own.index_from(grid) else {
        return false;
    };
    let centre = shape.map(|length| (length / 2) as f64);
    let is_negated = |axis: usize| {
        let step = |by: f64| from_fn(|other| centre[other] + by * f64::from(other == axis));
        index_of(step(1.0)) == step(-1.0)
    };
    index_of(centre) == centre && (0..2).all(is_negated)
}

/// A map that can only be paired by its indices must at least have voxels of the image's size.
/// Programs give 1 mm to those of which they know nothing.
fn check_voxels(variable: &Variable, own: &Geometry, scan: &Scan) -> Result<()> {
    let Some(grid) = scan.geometry else {
        return Ok(());
    };
    let [own, expected] =
        [own, &grid].map(|geometry| geometry.voxel_size().map(|metres| 1e3 * metres));
    let is_near = |a: f64, b: f64| (a / b - 1.0).abs() < 0.02;
    let differs = |axis: usize| scan.cropped[axis] > 1 && !is_near(own[axis], expected[axis]);
    if let Some(axis) = (0..scan.cropped.len()).find(|&axis| differs(axis))
        && !own.iter().all(|&size| is_near(size, 1.0))
    {
        let [own, expected] = [own[axis], expected[axis]].map(rounded);
        return Err(refusal!(
            "{variable}: its voxels are {own} mm long on axis {axis}, but the image's {expected} mm, and \
             the scan has no orientation to place it by; resample it to the image's grid, or {BY_INDEX}"
        ));
    }
    Ok(())
}

/// The input's array as it is, unless both it and the scan are oriented. Then it becomes
/// `[slices, further axes..., the solved shape...]`.
pub(super) fn on_the_grid_of(
    scan: &Scan,
    input: &Input,
    notes: &mut Vec<Note>,
) -> Result<Variable> {
    let variable = input.variable()?;
    let Some(own) = input.geometry().filter(Geometry::is_oriented) else {
        return Ok(variable.clone());
    };
    let Some(grid) = scan.geometry.filter(Geometry::is_oriented) else {
        check_voxels(variable, &own, scan)?;
        let text = format!("{variable} is paired by its indices, as the scan has no orientation");
        notes.push(Note::new(Topic::Field, text));
        return Ok(variable.clone());
    };
    let slices = scan.stack.iter().find(|axis| axis.kind == AxisKind::Slice);
    let slices = slices.map_or(1, |axis| axis.length);
    let cropped = volume(&scan.cropped, slices);
    let solved = volume(&scan.sampling.shape, slices);
    let lengths: [usize; 3] = from_fn(|axis| variable.shape().get(axis).copied().unwrap_or(1));
    if own.is_placeholder() && [cropped, solved].contains(&lengths) {
        let text = format!("{variable} is paired by its indices, as its affine is the identity");
        notes.push(Note::new(Topic::Field, text));
        return Ok(variable.clone());
    }
    if scan.is_siemens && lengths == cropped && is_turned(&own, &grid, cropped) {
        let turned = format!("{variable} lies turned by 180°, as larmor 0.1.0 wrote Siemens scans");
        if !(cropped[0] * cropped[1]).is_multiple_of(2) {
            return Err(refusal!(
                "{turned}, but may just be flipped; {BY_INDEX}, and otherwise flip one axis back"
            ));
        }
        let text = format!("{turned}, and is paired by its indices");
        notes.push(Note::warning(Topic::Field, text));
        return Ok(variable.clone());
    }
    let map = variable.read::<f32>()?;
    if let Some(value) = map.iter().find(|value| !value.is_finite()) {
        return Err(refusal!(
            "{variable}: it holds {value}, but must be finite everywhere"
        ));
    }

    let margins: [usize; 3] = from_fn(|axis| solved[axis] / 2 - cropped[axis] / 2);
    let is_same = own.coincides_with(&grid);
    // A map of all that is solved for may have been given the orientation of the cropped image.
    let solved_grid = if is_same && lengths == solved {
        own
    } else {
        grid.starting_at(margins.map(|margin| -(margin as f64)))
    };
    let placed = own
        .regrid(&map, &solved_grid, solved)
        .map_err(|error| error.about(variable.to_string()))?;
    let [x, y, z] = from_fn(|axis| margins[axis]..margins[axis] + cropped[axis]);
    let covered = placed.covered.slice(s![x, y, z]);
    let missed = covered.iter().filter(|&&covered| !covered).count();
    if missed > 0 {
        let all = covered.len();
        return Err(refusal!(
            "{variable}: where its orientation puts it, it misses {missed} of the image's {all} voxels; \
             extend it, or {BY_INDEX}"
        ));
    }
    if !is_same {
        let text = format!("{variable} is placed on the scan's grid by its orientation");
        notes.push(Note::new(Topic::Field, text));
    }

    // NIfTI has the stack's other axes after those of space, fastest first.
    let mut values = placed.values;
    let axes = scan.cropped.len();
    if axes == 1 {
        values.index_axis_inplace(Axis(1), 0);
    }
    let space = (axes + 1).min(3);
    let order: Vec<_> = (axes..space)
        .chain((space..values.ndim()).rev())
        .chain(0..axes)
        .collect();
    Ok(Variable::in_memory(
        &variable.to_string(),
        values.permuted_axes(order).into_shared(),
    ))
}
