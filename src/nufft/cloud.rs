//! The positions or the frequencies of a type 3 transform, checked and in `f64`.

use ndarray::ArrayView2;

use super::points::rows_of;
use crate::cpu::zeroed_vec;
use crate::{Error, Real, Result};

/// The product of two such coordinates is finite.
pub(super) const MAX_COORDINATE: f64 = 1e150;

#[derive(Clone, Debug)]
pub(super) struct Cloud {
    /// `[point][axis]`.
    pub values: Vec<f64>,
    pub ndim: usize,
}

impl Cloud {
    /// Both sides of a transform.
    pub fn pair<P: Real, K: Real>(
        positions: ArrayView2<'_, P>,
        frequencies: ArrayView2<'_, K>,
    ) -> Result<[Self; 2]> {
        check_shapes(positions.shape(), frequencies.shape())?;
        Ok([
            Self::new("positions", positions)?,
            Self::new("frequencies", frequencies)?,
        ])
    }

    fn new<T: Real>(argument: &'static str, points: ArrayView2<'_, T>) -> Result<Self> {
        let (mut values, ndim) = (zeroed_vec::<f64>(points.len())?, points.ncols());
        for (to, &from) in values.iter_mut().zip(points) {
            *to = from.into();
        }
        let is_bad = |value: &f64| value.is_nan() || value.abs() > MAX_COORDINATE;
        if let Some(at) = values.iter().position(is_bad) {
            let value = format_args!("{:e} at [{}, {}]", values[at], at / ndim, at % ndim);
            let expected = format_args!("finite, and at most {MAX_COORDINATE:e} in size");
            return Err(Error::invalid(argument, value, expected));
        }
        Ok(Self { values, ndim })
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.ndim
    }

    #[inline]
    pub fn point(&self, index: usize) -> &[f64] {
        &self.values[index * self.ndim..][..self.ndim]
    }

    /// The least and the greatest coordinate along each axis, or zeros if there is none.
    pub fn bounds(&self) -> Vec<[f64; 2]> {
        let along = |axis: usize| {
            let first = *self.values.get(axis).unwrap_or(&0.0);
            let widen = |[low, high]: [f64; 2], point: &[f64]| {
                [low.min(point[axis]), high.max(point[axis])]
            };
            self.values.chunks_exact(self.ndim).fold([first; 2], widen)
        };
        (0..self.ndim).map(along).collect()
    }
}

pub(super) fn check_shapes(positions: &[usize], frequencies: &[usize]) -> Result<()> {
    let [_, ndim] = rows_of("positions", positions)?;
    let expected = [*frequencies.first().unwrap_or(&1), ndim];
    if frequencies != expected {
        return Err(Error::shape("frequencies", frequencies, &expected));
    }
    rows_of("frequencies", frequencies).map(drop)
}
