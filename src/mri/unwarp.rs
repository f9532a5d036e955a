//! Correction of echo-planar distortion from a pair of images.

use ndarray::{Array2, Array3, ArrayD, ArrayRef, ArrayViewD, Axis, Dimension, s};

use super::slices::differences;
use crate::array::{check_host_array, shaped};
use crate::cpu::zeroed_vec;
use crate::error::{bounded_product, check_positive};
use crate::linalg::Qr;
use crate::{Device, DeviceArray, Error, Real, Result};

const MAX_LENGTH: usize = 1024;

/// The most memory for the matrices and the factors of one batch of lines.
const BATCH_BYTES: usize = 256 << 20;

/// Recovers an image from two echo-planar ones with opposite phase encoding, and a field map.
///
/// Along the phase-encoding axis, a field of `f` Hz moves signal by `f · readout_time` pixels: towards
/// higher indices in `up`, and towards lower ones in `down`. What one image piles up, the other
/// spreads out. Each line minimises `‖K₊x - up‖² + ‖K₋x - down‖² + λ ‖Dx‖²`, where `K` moves
/// band-limited pixels round a periodic axis, and `D` takes the differences of neighbours
/// (Andersson, Skare and Ashburner, 2003).
///
/// ```
/// use larmor::{Device, mri::Unwarp, ndarray::{Array1, array}};
///
/// let (up, down) = (array![0.0f32, 0.0, 0.0, 1.0, 0.0], array![0.0, 1.0, 0.0, 0.0, 0.0]);
/// let field = Array1::from_elem(5, 20.0);
/// let image = Unwarp::new(0, 0.05).run(&up, &down, &field, &Device::cpu())?;
/// assert_eq!(image.round(), array![0.0, 0.0, 1.0, 0.0, 0.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Unwarp {
    axis: usize,
    readout_time: f64,
    smoothness: f64,
}

impl Unwarp {
    /// `axis` is the field map's phase-encoding axis. `readout_time` is its length times the effective
    /// echo spacing, in seconds.
    pub fn new(axis: usize, readout_time: f64) -> Self {
        Self {
            axis,
            readout_time,
            smoothness: 0.01,
        }
    }

    /// `λ`, which does not depend on the images' scale. The default is 0.01.
    pub fn smoothness(mut self, smoothness: f64) -> Self {
        self.smoothness = smoothness;
        self
    }

    /// The undistorted image. `field` is in Hz and itself undistorted, with one to three axes. The images
    /// have its shape, after any axes of a series, which shares the factors.
    ///
    /// # Errors
    /// [`Error::ShapeMismatch`]; [`Error::InvalidArgument`] for an axis that the field lacks, a setting
    /// that is not positive, a value that is not finite, a shift longer than the axis, or a smoothness
    /// too small to determine a line; [`Error::TooLarge`] for an axis above 1024; [`Error::OutOfMemory`].
    pub fn run<T: Real, D: Dimension, F: Dimension>(
        &self,
        up: &ArrayRef<T, D>,
        down: &ArrayRef<T, D>,
        field: &ArrayRef<T, F>,
        device: &Device,
    ) -> Result<ArrayD<T>> {
        let series_axes = up.ndim().saturating_sub(field.ndim());
        let shape = [&up.shape()[..series_axes], field.shape()].concat();
        let length = self.checked_length(field.view().into_dyn())?;
        check_host_array("up", up, &shape)?;
        check_host_array("down", down, &shape)?;
        let (axis, lines) = (Axis(series_axes + self.axis), field.len() / length);
        let series = up.len() / field.len();

        // The right-hand side of each line: `up`, and then `down`.
        let mut pairs = shaped(&[series, lines, 2 * length], zeroed_vec(2 * up.len())?)?;
        for (half, image) in [(0..length, up), (length..2 * length, down)] {
            let mut halves = pairs.slice_mut(s![.., .., half]);
            for (mut to, line) in halves.rows_mut().into_iter().zip(image.lanes(axis)) {
                to.assign(&line);
            }
        }
        let fields: Vec<_> = field.lanes(Axis(self.axis)).into_iter().collect();
        let penalty = DeviceArray::from_host(device, &differences(length, &[-1.0, 1.0]))?;
        let mut solved = shaped(&[series, lines, length], zeroed_vec(up.len())?)?;
        let batch = (BATCH_BYTES / ((5 * length + 3 * series) * length * size_of::<T>())).max(1);
        for (first, fields) in (0..).step_by(batch).zip(fields.chunks(batch)) {
            let shifts = Array2::from_shape_fn((fields.len(), length), |(line, at)| {
                fields[line][at].exact() * self.readout_time
            });
            let qr = Qr::regularised(&distortions(device, &shifts)?, &penalty, self.smoothness)?;
            if qr.deficient().next().is_some() {
                let expected = "such that it and the images together determine every line";
                return Err(Error::invalid("smoothness", self.smoothness, expected));
            }
            let batch_lines = s![.., first..first + fields.len(), ..];
            let mut x = DeviceArray::zeros(device, &[series, fields.len(), length])?;
            qr.solve_into(
                &DeviceArray::from_host(device, &pairs.slice(batch_lines))?,
                &mut x,
            )?;
            solved.slice_mut(batch_lines).assign(&x.to_host()?);
        }
        let mut image = shaped(&shape, zeroed_vec(up.len())?)?;
        for (mut to, line) in image.lanes_mut(axis).into_iter().zip(solved.rows()) {
            to.assign(&line);
        }
        Ok(image)
    }

    /// Checks the settings and the field, and returns the length of the phase-encoding axis.
    fn checked_length<T: Real>(&self, field: ArrayViewD<'_, T>) -> Result<usize> {
        check_positive("readout_time", self.readout_time)?;
        check_positive("smoothness", self.smoothness)?;
        if field.ndim() > 3 || field.is_empty() {
            return Err(Error::invalid(
                "field",
                format_args!("of shape {:?}", field.shape()),
                "one image of 1 to 3 axes",
            ));
        }
        let Some(&length) = field.shape().get(self.axis) else {
            return Err(Error::invalid(
                "axis",
                self.axis,
                format_args!("below the field's {} axes", field.ndim()),
            ));
        };
        bounded_product(
            "the length of the phase-encoding axis",
            [length],
            MAX_LENGTH,
        )?;
        check_host_array("field", &field, field.shape())?;
        let strongest = field.fold(0.0, |largest: f64, hertz| largest.max(hertz.exact().abs()));
        if strongest * self.readout_time > length as f64 {
            let value = format_args!(
                "{}, which moves {strongest:.0} Hz by more than the {length} pixels of the axis",
                self.readout_time
            );
            return Err(Error::invalid(
                "readout_time",
                value,
                "in seconds, with a field in Hz",
            ));
        }
        Ok(length)
    }
}

/// For each line, `K₊` above `K₋`. Column `j` is a periodic sinc that is centred on `j ± shift[j]`.
fn distortions<T: Real>(device: &Device, shifts: &Array2<f64>) -> Result<DeviceArray<T>> {
    let (lines, length) = shifts.dim();
    let signed = |line: usize, side: usize, at: usize| [1.0, -1.0][side] * shifts[[line, at]];
    // A pixel that is stretched loses its high frequencies. One that is squeezed gains none, as the
    // scan does not measure them.
    let bandwidth = |line, side, at: usize| {
        let (before, after) = (at.saturating_sub(1), (at + 1).min(length - 1));
        let slope = (signed(line, side, after) - signed(line, side, before))
            / (after - before).max(1) as f64;
        (1.0 + slope).abs().max(1.0).recip()
    };
    let upload = |value: &dyn Fn(usize, usize, usize) -> f64| {
        let values = Array3::from_shape_fn((lines, 2, length), |(line, side, at)| {
            T::rounded(value(line, side, at))
        });
        DeviceArray::from_host(device, &values)
    };
    let mut matrices = DeviceArray::sincs(&upload(&signed)?, &upload(&bandwidth)?)?;
    matrices.reshape(&[lines, 2 * length, length])?;
    Ok(matrices)
}
