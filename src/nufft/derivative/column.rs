//! Between a batch of samples and one column of a real `[samples, axes]` array.

use crate::array::host::{COLUMNS, for_blocks, for_row_parts};
use crate::array::launch::{launch, size};
use crate::backend::{Arg, Template, template};
use crate::{Complex, DeviceArray, Real, Result};

const FILE: Template = template!("derivative.cl");

/// An axis of the trajectory. Callers check the arrays against it and against each other.
pub(super) struct Column<T> {
    pub samples: usize,
    pub axes: usize,
    pub axis: usize,
    pub scale: T,
}

impl<T: Real> Column<T> {
    fn check<X>(&self, points: &DeviceArray<T>, batches: [&DeviceArray<X>; 2]) {
        assert!(points.shape() == [self.samples, self.axes] && self.axis < self.axes);
        assert!(
            batches[0].len() == batches[1].len() && batches[0].len().is_multiple_of(self.samples)
        );
    }

    /// `gradient[m, axis] = scale · Σ Im(conj(y[c, m]) moments[c, m])`.
    pub fn assign_gradient(
        &self,
        gradient: &mut DeviceArray<T>,
        y: &DeviceArray<Complex<T>>,
        moments: &DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.check(gradient, [y, moments]);
        let Self {
            samples,
            axes,
            axis,
            scale,
        } = *self;
        let Some(gpu) = y.device().gpu() else {
            let (y, moments, gradient) = (y.host()?, moments.host()?, gradient.host_mut()?);
            match axes {
                1 => self.gradient_on_host::<1>(gradient, y, moments),
                2 => self.gradient_on_host::<2>(gradient, y, moments),
                _ => self.gradient_on_host::<3>(gradient, y, moments),
            }
            return Ok(());
        };
        #[rustfmt::skip]
        let args = [
            gradient.pointer()?, size(samples), size(axes), size(axis), Arg::value(scale),
            y.pointer()?, moments.pointer()?, y.count(),
        ];
        // SAFETY: the sizes are checked above.
        unsafe { launch::<Complex<T>, T, _>(gpu, FILE, "gradient_column", samples, args) }
    }

    fn gradient_on_host<const AXES: usize>(
        &self,
        gradient: &mut [T],
        y: &[Complex<T>],
        moments: &[Complex<T>],
    ) {
        let batch = y.len() / self.samples.max(1);
        for_blocks(gradient.as_chunks_mut::<AXES>().0, batch, |start, rows| {
            for (first, rows) in (start..).step_by(COLUMNS).zip(rows.chunks_mut(COLUMNS)) {
                let mut sums = [T::zero(); COLUMNS];
                for at in (first..y.len()).step_by(self.samples) {
                    let pairs = y[at..][..rows.len()].iter().zip(&moments[at..]);
                    for (sum, (y, moment)) in sums.iter_mut().zip(pairs) {
                        *sum += y.re * moment.im - y.im * moment.re;
                    }
                }
                rows.iter_mut()
                    .zip(sums)
                    .for_each(|(row, sum)| row[self.axis] = self.scale * sum);
            }
        });
    }

    /// `y[c, m] += i · scale · displacement[m, axis] · x[c, m]`.
    pub fn add_displaced(
        &self,
        y: &mut DeviceArray<Complex<T>>,
        displacement: &DeviceArray<T>,
        x: &DeviceArray<Complex<T>>,
    ) -> Result<()> {
        self.check(displacement, [y, x]);
        let Self {
            samples,
            axes,
            axis,
            scale,
        } = *self;
        let Some(gpu) = x.device().gpu() else {
            let (x, displacement) = (x.host()?, displacement.host()?);
            for_row_parts(y.host_mut()?, samples, |start, part| {
                let rows = displacement[start % samples * axes..].chunks_exact(axes);
                for ((y, x), row) in part.iter_mut().zip(&x[start..]).zip(rows) {
                    *y += Complex::new(-x.im, x.re) * (scale * row[axis]);
                }
            });
            return Ok(());
        };
        #[rustfmt::skip]
        let args = [
            y.pointer()?, size(samples), size(axes), size(axis), Arg::value(scale),
            displacement.pointer()?, x.pointer()?, x.count(),
        ];
        // SAFETY: the sizes are checked above.
        unsafe { launch::<Complex<T>, T, _>(gpu, FILE, "add_displaced", samples, args) }
    }
}
