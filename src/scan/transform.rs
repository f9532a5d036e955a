//! The bare transform of an array in a file, along a trajectory in another.

use ndarray::{Array1, ArrayD, ArrayView1, Axis, s};
use num_complex::Complex64;

use super::axis::bart;
use super::layout::{
    AxisMatch, Extent, Layout, image_match, image_shape, open_order, sample_matches, usual_match,
};
use super::points::{Points, trajectory_variable};
use super::sampling::{check_no_outlier, check_unit, declared_unit};
use super::{AxisKind, Hints, ScanArray, Source, StackAxis};
use crate::io::Variable;
use crate::message::{joined, refusal, rounded};
use crate::mri::kspace::check_size;
use crate::mri::pairing::Choice;
use crate::mri::units::{Span, least_shape, reach};
use crate::{Complex, Device, Normal, Note, Nufft, Real, Result, Topic, Trajectory};

/// Which [`Transform`].
///
/// ```
/// use larmor::scan::{Direction, Transform};
///
/// assert_eq!(Transform::default().direction, Direction::Forward);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From images to samples.
    #[default]
    Forward,
    /// From samples to images.
    Adjoint,
    /// The adjoint after the forward transform.
    Normal,
}

/// The unscaled and unweighted [transform](Nufft) of a batch of arrays, whose axes are found as for a
/// [`Scan`](super::Scan). Where the shape is known, no unit is refused and no sample is left out.
///
/// ```
/// use larmor::ndarray::{Array2, array};
/// use larmor::scan::{Hints, Transform};
///
/// let hints = Hints {
///     trajectory: Some(array![[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]].into()),
///     units: Some("cycles-per-fov".parse()?),
///     ..Hints::default()
/// };
/// let image = Array2::<f32>::ones((4, 4));
/// let samples = Transform::default().apply::<f32>(image, &hints, &larmor::Device::cpu())?;
/// assert!((samples.array()[[0]] - 16.0).norm() < 0.01);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Transform {
    /// Which transform.
    pub direction: Direction,
    /// The relative error allowed, in place of [the default](crate::NufftBuilder::tolerance).
    pub tolerance: Option<f64>,
    /// Gives the same bits on every run on one device.
    pub reproducible: bool,
}

/// A trajectory and an input whose axes are settled.
struct Problem {
    trajectory: Trajectory,
    extent: Extent,
    shape: Vec<usize>,
    input: AxisMatch,
    batch: Vec<StackAxis>,
}

impl Transform {
    /// Transforms `input` in the precision `T`, along the hints' trajectory.
    ///
    /// # Errors
    /// Those of [`Scan::open`](super::Scan::open), and those of planning the transform.
    pub fn apply<T: Real>(
        &self,
        input: impl Into<Source>,
        hints: &Hints,
        device: &Device,
    ) -> Result<ScanArray<Complex<T>>> {
        let hints = &super::BareTrajectory::without_sequence(hints.checked()?)?;
        let variable = &input.into().variable("input")?;
        let mut notes = Vec::new();
        let problem = self.problem(variable, hints, &mut notes)?;
        let voxels = hints.geometry_for(&problem.shape)?;
        let values = self.compute(&problem, variable, device);
        let values = values.map_err(|error| error.about(variable.to_string()))?;
        let result = if self.direction == Direction::Forward {
            ScanArray::new(values, problem.batch, Layout::Samples(problem.extent))
        } else {
            ScanArray::new(values, problem.batch, Layout::Image).with_geometry(voxels)
        };
        Ok(result.with_notes(notes))
    }

    fn problem(
        &self,
        variable: &Variable,
        hints: &Hints,
        notes: &mut Vec<Note>,
    ) -> Result<Problem> {
        let is_adjoint = self.direction == Direction::Adjoint;
        let file = &trajectory_variable(hints)?;
        let fits =
            |extent: &Extent| !is_adjoint || sample_matches(variable, extent, |_| true).is_ok();
        let points = Points::read(file, hints.coordinate_axis, &fits)?;
        let ndim = points.ndim(hints)?;
        let unit = declared_unit(&points, file.format(), ndim, hints)?;
        let coordinates = points.values.slice(s![.., ..ndim]);
        let mut metres = hints.field_of_view_for(ndim)?.unwrap_or_default();
        metres.resize(ndim, 1.0);
        let shape = match hints.shape_for(ndim) {
            Some(shape) => shape,
            None if is_adjoint => {
                check_unit(&points, unit, ndim, hints)?;
                let factors: Array1<_> = metres
                    .iter()
                    .flat_map(|&m| unit.cycles(1, Some(m)))
                    .collect();
                let spans = Span::of_columns((&coordinates * &factors).view());
                let farthest = rounded(reach(&spans));
                let text = format!(
                    "the trajectory reaches ±{farthest} cycles per field of view, which sets the shape"
                );
                notes.push(Note::new(Topic::Units, text));
                check_no_outlier(&points.name, coordinates)?;
                let shape = least_shape(&spans);
                check_size(&shape, points.extent.count())
                    .map_err(|error| error.about(points.name.as_str()))?;
                shape
            }
            None => image_shape(variable, ndim)?,
        };

        let (input, own_axes) = if is_adjoint {
            let input = usual_match(
                variable,
                sample_matches(variable, &points.extent, |_| true)?,
            )?;
            // The transform must not depend on the values, so they only confirm the usual order.
            let pairing = input.pairing(variable, &points.extent);
            if pairing.is_doubtful {
                let rows = input.read::<Complex64>(variable)?;
                let energies = rows.fold_axis(Axis(0), 0.0, |sum, value| sum + value.norm_sqr());
                let choice = pairing.choose(coordinates, &energies.sqrt().to_vec(), 0.0);
                let is_constant = |row: ArrayView1<'_, _>| row.iter().all(|&value| value == row[0]);
                if !matches!(choice, Choice::AsGiven) && !rows.outer_iter().all(is_constant) {
                    return Err(open_order(variable, &points.extent));
                }
            }
            let own_axes = input.axes.len().max(1);
            (input, own_axes)
        } else {
            (image_match(variable, &shape)?, ndim)
        };
        let mut batch = StackAxis::of_array(variable, &input.others, bart::COILS);
        let has_batch_of_one = !variable.format().is_column_major()
            && variable.shape().len() > own_axes
            && variable.shape()[0] == 1;
        if batch.is_empty() && has_batch_of_one {
            batch.push(StackAxis::new(AxisKind::Coil, 1));
        }
        let text = format!(
            "{}, with {} samples and a batch of {}",
            joined(&shape),
            points.extent.count(),
            input.row_count(variable)
        );
        notes.push(Note::new(Topic::Shape, text));
        let trajectory = Trajectory::new(coordinates, unit.with_field_of_view(metres));
        Ok(Problem {
            trajectory: trajectory.map_err(|error| error.about(points.name))?,
            extent: points.extent,
            shape,
            input,
            batch,
        })
    }

    fn compute<T: Real>(
        &self,
        problem: &Problem,
        variable: &Variable,
        device: &Device,
    ) -> Result<ArrayD<Complex<T>>> {
        let Problem {
            trajectory, shape, ..
        } = problem;
        let rows = problem.input.read::<Complex<T>>(variable)?;
        let is_finite = |value: &Complex<T>| value.re.is_finite() && value.im.is_finite();
        if let Some(((item, index), value)) =
            rows.indexed_iter().find(|(_, value)| !is_finite(value))
        {
            return Err(refusal!(
                "element {index} of batch item {item} is {value:?}, but must be finite"
            ));
        }
        let count = rows.nrows();
        let images = || {
            let images = rows
                .view()
                .into_shape_with_order([&[count], &shape[..]].concat());
            images.expect("each row is one image")
        };
        let mut nufft = Nufft::builder(shape, trajectory)
            .batch(count)
            .reproducible(self.reproducible);
        let mut normal = Normal::builder(shape, trajectory)
            .batch(count)
            .reproducible(self.reproducible);
        if let Some(tolerance) = self.tolerance {
            nufft = nufft.tolerance(tolerance);
            normal = normal.tolerance(tolerance);
        }
        let images = match self.direction {
            Direction::Forward => return nufft.build(device)?.forward(&images()),
            Direction::Adjoint => nufft.build(device)?.adjoint(&rows)?,
            Direction::Normal => normal.build(device)?.apply(&images())?,
        };
        let whole_shape = [&StackAxis::lengths(&problem.batch)[..], shape].concat();
        Ok(images
            .into_shape_with_order(whole_shape)
            .expect("the batch has an image for each row"))
    }
}
