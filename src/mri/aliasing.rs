//! What a sampling pattern does to a point, where no coil maps unfold it.

use ndarray::{ArrayD, Dimension};

use crate::linalg::Operator;
use crate::message::refusal;
use crate::mri::Array;
use crate::scalar::widened;
use crate::{Complex, DeviceArray, Error, Real, Result};

/// The part of each axis, to either side of the point, that counts as its blur.
const NEAR: usize = 8;
/// A full scan of any shape leaves less than this share of a point's energy outside its blur.
const MAX_ALIASED: f64 = 0.04;
/// A copy of the point this bright cannot be told from it.
const EQUAL_COPY: f64 = 0.95;
/// With more, the point is smeared by too few samples, and not copied by regular ones.
const MAX_COPIES: f64 = 8.5;

pub(super) struct Aliasing {
    /// The share of a point's energy that lands far from it, or in its imaginary part as in partial Fourier.
    share: f64,
    /// The brightest pixels near the point and far from it, in an image of norm 1.
    peak: f64,
    copy: f64,
}

impl Aliasing {
    /// Of a point in the middle of each image that `normal` takes. Images have this `shape`.
    pub fn of<T: Real>(
        normal: &dyn Operator<Element = Complex<T>>,
        shape: &[usize],
    ) -> Result<Self> {
        let is_within = |index: &[usize], reach: &dyn Fn(usize) -> usize| {
            let mut axes = index[index.len() - shape.len()..].iter().zip(shape);
            axes.all(|(at, &length)| at.abs_diff(length / 2) <= reach(length))
        };
        let points = ArrayD::from_shape_fn(normal.input_shape(), |index| {
            let is_middle = is_within(index.slice(), &|_| 0);
            Complex::from(if is_middle { T::one() } else { T::zero() })
        });
        let points: Array<T> = DeviceArray::from_host(normal.device(), &points)?;
        let mut spread = points.zeros_like()?;
        normal.forward_into(&points, &mut spread)?;
        spread.normalise()?;
        let (mut kept, mut peak, mut copy) = (0.0, 0f64, 0f64);
        for (index, &value) in spread.to_host()?.indexed_iter() {
            let value = widened(value);
            if is_within(index.slice(), &|length| length.div_ceil(NEAR)) {
                kept += value.re * value.re;
                peak = peak.max(value.norm());
            } else {
                copy = copy.max(value.norm());
            }
        }
        let root_of_images = ((spread.len() / shape.iter().product::<usize>()) as f64).sqrt();
        Ok(Self {
            share: 1.0 - kept,
            peak: peak * root_of_images,
            copy: copy * root_of_images,
        })
    }

    pub fn is_fully_sampled(&self) -> bool {
        self.share < MAX_ALIASED
    }

    /// As where every second line is measured, and no other.
    pub fn has_equal_copies(&self) -> bool {
        self.copy > EQUAL_COPY * self.peak && self.peak.powi(2) * MAX_COPIES > 1.0
    }

    pub fn cannot_unfold() -> Error {
        refusal!(
            "the samples lie so far apart that the image folds onto itself, and one coil cannot unfold it; ",
            crate::Hint::Method.with_word("gridding"),
            " gives the folded image"
        )
    }
}
