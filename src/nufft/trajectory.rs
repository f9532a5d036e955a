//! Sample positions, their units, and their exact reduction to a fraction of a turn.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{
    ArcArray2, Array, Array2, ArrayRef, ArrayView, ArrayView2, AsArray, Dimension, aview_mut1,
    aview1,
};
use rayon::prelude::*;

use super::Span;
use super::engine::MAX_COUNT;
use super::turns::{ONE_RADIAN, Turns, nearest_integer, within_reach};
use crate::backend::{Gpu, Memory};
use crate::cpu::simd::prefetch_run;
use crate::cpu::{check_available, zeroed_vec};
use crate::error::bounded_product;
use crate::{Device, Error, Real, Result};

/// The coordinates that a thread copies at a time.
const TASK: usize = 1 << 18;
/// Points stay on a GPU only if they take at most its free memory divided by this.
const KEPT_DIVISOR: u64 = 256;

/// What the numbers in a [`Trajectory`] mean. `N` is the image's length along the axis.
///
/// One cycle per pixel is 2π radians per pixel, `N` cycles per field of view, and `N / field_of_view`
/// cycles per metre.
///
/// ```
/// use larmor::{Complex, Trajectory, Units, direct, ndarray::array};
///
/// let image = array![1.0, 2.0, 3.0, 4.0].mapv(Complex::<f64>::from);
/// let sample = |k: f64, units| direct::forward(&[4], &Trajectory::new(&array![[k]], units)?, &image);
/// assert_eq!(sample(0.25, Units::CyclesPerPixel)?, sample(1.0, Units::CyclesPerFov)?);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Units {
    /// The edge of k-space is at ±π. FINUFFT and PyNUFFT use this.
    RadiansPerPixel,
    /// The edge of k-space is at ±1/2.
    CyclesPerPixel,
    /// The edge of k-space is at ±N/2. BART and SigPy use this.
    CyclesPerFov,
    /// The edge of k-space is at ±N / (2 · field of view).
    CyclesPerMetre {
        /// The image's extent along each axis, in metres.
        field_of_view: Vec<f64>,
    },
}

impl Units {
    /// Refuses a field of view that does not suit `ndim` axes.
    pub(crate) fn check(&self, ndim: usize) -> Result<()> {
        let positive = |metres: &f64| metres.is_finite() && *metres > 0.0;
        if let Self::CyclesPerMetre { field_of_view } = self
            && (field_of_view.len() != ndim || !field_of_view.iter().all(positive))
        {
            let value = format_args!("{field_of_view:?}");
            let expected = format_args!("{ndim} positive lengths in metres, one per axis");
            return Err(Error::invalid("field_of_view", value, expected));
        }
        Ok(())
    }

    /// What turns a coordinate in cycles per metre into cycles per field of view, or else 1.
    pub(crate) fn field_of_view(&self, axis: usize) -> f64 {
        match self {
            Self::CyclesPerMetre { field_of_view } => field_of_view[axis],
            _ => 1.0,
        }
    }

    /// Those in which the same numbers keep their meaning on an image that is wider by these factors.
    pub(super) fn widened(&self, factors: impl IntoIterator<Item = f64>) -> Self {
        let widened = |(axis, factor)| self.field_of_view(axis) * factor;
        match self {
            Self::RadiansPerPixel | Self::CyclesPerPixel => self.clone(),
            _ => Self::CyclesPerMetre {
                field_of_view: factors.into_iter().enumerate().map(widened).collect(),
            },
        }
    }
}

/// Refuses a `shape` that is no image for points with so many axes.
pub(super) fn check_axes(shape: &[usize], ndim: usize) -> Result<()> {
    if shape.len() != ndim || shape.contains(&0) {
        let expected = format!("{ndim} positive lengths, one per trajectory column");
        return Err(Error::invalid("shape", format_args!("{shape:?}"), expected));
    }
    Ok(())
}

/// Sample positions in k-space: one row per sample, and column `a` for image axis `a`.
///
/// It owns a copy of the points in `f64`, whatever the precision of the data. Its clones, and the
/// plans made from it, share that copy.
///
/// ```
/// use larmor::{Trajectory, Units, ndarray::array};
///
/// let points = array![[0.0, 0.25], [-0.5, 0.125]];
/// let k = Trajectory::new(points.view(), Units::CyclesPerPixel)?;
/// assert_eq!((k.len(), k.ndim()), (2, 2));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trajectory {
    points: ArcArray2<f64>,
    sample_shape: Vec<usize>,
    /// Of each column.
    spans: Vec<Span>,
    units: Units,
    /// The same numbers on a GPU, where several plans are to sort them.
    uploaded: Option<Arc<Uploaded>>,
}

struct Uploaded(Memory);

impl fmt::Debug for Uploaded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("on a GPU")
    }
}

/// Copies coordinates, and returns whether all are finite.
fn widen<T: Real, D: Dimension>(to: &mut ArrayRef<f64, D>, from: &ArrayRef<T, D>) -> bool {
    let mut is_finite = true;
    to.zip_mut_with(from, |to, &from| {
        *to = from.into();
        is_finite &= from.is_finite();
    });
    is_finite
}

impl PartialEq for Trajectory {
    fn eq(&self, other: &Self) -> bool {
        let is_clone = self.points.as_ptr() == other.points.as_ptr() && self.ndim() == other.ndim();
        (&self.sample_shape, &self.units) == (&other.sample_shape, &other.units)
            && (is_clone || self.points == other.points)
    }
}

impl Trajectory {
    /// Copies `points`, of any strides. Their shape is `[samples, axes]`, or has several axes of
    /// samples, as `[spokes, readout, axes]` has; those are flattened with the last one fastest.
    ///
    /// # Errors
    /// [`Error::InvalidCoordinate`] for a NaN or an infinity; [`Error::InvalidArgument`] unless there
    /// are one to three columns and, in cycles per metre, a positive field of view for each;
    /// [`Error::TooLarge`] from 2³¹ samples on; [`Error::OutOfMemory`].
    pub fn new<'a, T: Real, D: Dimension>(
        points: impl AsArray<'a, T, D>,
        units: Units,
    ) -> Result<Self> {
        let points: ArrayView<'a, T, D> = points.into();
        let Some((ndim @ 1..=3, sample_shape @ [_, ..])) = points.shape().split_last() else {
            let shape = format!("an array of shape {:?}", points.shape());
            let expected = "of shape [samples..., axes], with 1 to 3 axes";
            return Err(Error::invalid("points", shape, expected));
        };
        let lengths = sample_shape.iter().copied();
        let samples = bounded_product("the number of samples", lengths, MAX_COUNT)?;
        let copy = Array::from_shape_vec(points.raw_dim(), zeroed_vec(points.len())?);
        let mut copy = copy.expect("it has a number for each");
        let is_finite = match (copy.as_slice_mut(), points.as_slice()) {
            (Some(to), Some(from)) => {
                let parts = to.par_chunks_mut(TASK).zip(from.par_chunks(TASK));
                let finite = parts.map(|(to, from)| widen(&mut aview_mut1(to), &aview1(from)));
                finite.reduce(|| true, |a, b| a && b)
            }
            _ => widen(&mut copy, &points),
        };
        let rows = copy.into_shape_with_order((samples, *ndim));
        let trajectory = Self {
            sample_shape: sample_shape.to_vec(),
            ..Self::of_valid(rows.expect("the copy is in row-major order"), units)
        };
        trajectory.checked(is_finite)
    }

    /// Takes over finite points in row-major order, and units that suit them.
    pub(super) fn of_valid(points: Array2<f64>, units: Units) -> Self {
        Self {
            sample_shape: vec![points.nrows()],
            spans: Span::of_columns(points.view()),
            points: points.into_shared(),
            uploaded: None,
            units,
        }
    }

    /// Keeps a copy on a GPU that has ample memory, so that its plans need not each upload one.
    pub(crate) fn keep_on(&mut self, device: &Device) -> Result<()> {
        let values = self
            .points
            .as_slice()
            .expect("the copy is in row-major order");
        if let Some(gpu) = device.gpu()
            && size_of_val(values) as u64 <= device.available_bytes()? / KEPT_DIVISOR
        {
            self.uploaded = Some(Arc::new(Uploaded(gpu.upload(values)?)));
        }
        Ok(())
    }

    /// The lengths of the axes of samples that the points were given with.
    pub(crate) fn sample_shape(&self) -> &[usize] {
        &self.sample_shape
    }

    pub(crate) fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The points as they were given, in [`Trajectory::units`].
    pub fn points(&self) -> ArrayView2<'_, f64> {
        self.points.view()
    }

    /// What the points' numbers mean.
    pub fn units(&self) -> &Units {
        &self.units
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.points.nrows()
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.points.ncols()
    }

    /// What turns a coordinate along an axis of `length` pixels into cycles per field of view.
    pub(crate) fn cycles_per_unit(&self, axis: usize, length: usize) -> f64 {
        match &self.units {
            Units::RadiansPerPixel => length as f64 / std::f64::consts::TAU,
            Units::CyclesPerPixel => length as f64,
            units => units.field_of_view(axis),
        }
    }

    /// The same frequencies, for an image of the same pixels that is `factors` times as long.
    pub(crate) fn widened(&self, factors: impl IntoIterator<Item = f64>) -> Result<Self> {
        self.in_units(self.units.widened(factors))
    }

    /// With a first coordinate more: each sample's `indices` along an axis that is not transformed.
    pub(super) fn with_indices(&self, indices: &[usize]) -> Result<Self> {
        let mut values = zeroed_vec(self.len() * (self.ndim() + 1))?;
        let rows = values.chunks_mut(self.ndim() + 1).zip(self.points.rows());
        for ((row, point), &index) in rows.zip(indices) {
            row[0] = index as f64;
            aview_mut1(&mut row[1..]).assign(&point);
        }
        let mut units = self.units.clone();
        if let Units::CyclesPerMetre { field_of_view } = &mut units {
            field_of_view.insert(0, 1.0);
        }
        let points = Array2::from_shape_vec((self.len(), self.ndim() + 1), values);
        Ok(Self::of_valid(
            points.expect("each sample has its row"),
            units,
        ))
    }

    /// Twice the frequencies, which are those that every other pixel of `shape` sees.
    pub(crate) fn doubled(&self, shape: &[usize]) -> Result<Self> {
        if self.units == Units::RadiansPerPixel {
            check_available((self.points.len() * size_of::<f64>()) as u64)?;
            let points = self.points.mapv(|radians| 2.0 * within_reach(radians));
            return Ok(Self::of_valid(points, Units::RadiansPerPixel));
        }
        let doubled = |(axis, &length)| 2.0 * self.cycles_per_unit(axis, length);
        let field_of_view = shape.iter().enumerate().map(doubled).collect();
        self.in_units(Units::CyclesPerMetre { field_of_view })
    }

    /// The same numbers with another meaning.
    fn in_units(&self, units: Units) -> Result<Self> {
        let relabelled = Self {
            units,
            ..self.clone()
        };
        relabelled.checked(true)
    }

    /// It looks at each point only where one must be named.
    fn checked(self, is_finite: bool) -> Result<Self> {
        self.units.check(self.ndim())?;
        for axis in 0..self.ndim() {
            let per_fov = self.units.field_of_view(axis);
            if is_finite && (self.spans[axis].reach() * per_fov).is_finite() {
                continue;
            }
            self.check_axis(axis, "finite", f64::is_finite)?;
            let in_range = |value: f64| (value * per_fov).is_finite();
            self.check_axis(axis, "finite in cycles per field of view too", in_range)?;
        }
        Ok(self)
    }

    /// Refuses the first coordinate along `axis` that is not `valid`.
    pub(crate) fn check_axis(
        &self,
        axis: usize,
        expected: &str,
        valid: impl Fn(f64) -> bool,
    ) -> Result<()> {
        let column = self.points.column(axis);
        match column.iter().position(|&value| !valid(value)) {
            None => Ok(()),
            Some(sample) => Err(Error::InvalidCoordinate {
                sample,
                axis,
                value: column[sample],
                expected: expected.into(),
            }),
        }
    }

    /// The points on an image of this shape.
    pub(crate) fn on_image(&self, shape: &[usize]) -> Result<Coordinates<'_>> {
        check_axes(shape, self.ndim())?;
        let per_unit = |(axis, &length): (usize, &usize)| match self.units {
            Units::RadiansPerPixel => ONE_RADIAN,
            Units::CyclesPerPixel => Turns::quotient(1.0, 1.0),
            _ => Turns::quotient(self.units.field_of_view(axis), length as f64),
        };
        Ok(Coordinates {
            trajectory: self,
            per_unit: shape.iter().enumerate().map(per_unit).collect(),
        })
    }
}

/// A trajectory together with the image that gives its units a meaning.
pub(crate) struct Coordinates<'a> {
    trajectory: &'a Trajectory,
    per_unit: Vec<Turns>,
}

impl Coordinates<'_> {
    /// `[sample][axis]`, as they were given.
    #[inline(always)]
    pub fn values(&self) -> &[f64] {
        self.trajectory
            .points
            .as_slice()
            .expect("the copy is in row-major order")
    }

    /// The same, if they are [kept](Trajectory::keep_on) there.
    pub fn values_on(&self, gpu: &Gpu) -> Option<&Memory> {
        let Uploaded(values) = self.trajectory.uploaded.as_deref()?;
        gpu.owns(values).then_some(values)
    }

    pub fn units(&self) -> &Units {
        &self.trajectory.units
    }

    /// A coordinate in cycles per pixel, less the nearest whole number.
    #[inline]
    pub fn turns(&self, sample: usize, axis: usize) -> Turns {
        let mut value = self.trajectory.points[[sample, axis]];
        if self.trajectory.units == Units::RadiansPerPixel {
            value = within_reach(value);
        }
        let Turns { high, low } = self.per_unit[axis].scaled(value);
        Turns {
            high: high - nearest_integer(high),
            low: low - nearest_integer(low),
        }
    }

    /// The cells in one unit of a coordinate, as the unrounded sum of two floats.
    #[inline(always)]
    pub fn cells_per_unit(&self, axis: usize, cells: f64) -> (f64, f64) {
        let Turns { high, low } = self.per_unit[axis].scaled(cells);
        (high, low)
    }

    /// Copies coordinates as they were given.
    #[inline(always)]
    pub fn copy_column(&self, axis: usize, samples: Range<usize>, to: &mut [f64]) {
        let ndim = self.trajectory.ndim();
        let rows = &self.values()[samples.start * ndim..samples.end * ndim];
        prefetch_run(
            rows.as_ptr_range().end.wrapping_add(axis * samples.len()),
            samples.len(),
        );
        for (sample, to) in to[..samples.len()].iter_mut().enumerate() {
            *to = rows[sample * ndim + axis];
        }
    }

    /// A coordinate along an untransformed axis, where it is an index.
    #[inline]
    pub fn index(&self, sample: usize, axis: usize) -> u32 {
        self.trajectory.points[[sample, axis]] as u32
    }
}
