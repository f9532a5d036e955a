//! Small images from the centre of Cartesian k-space. They show what its energy alone cannot: where the
//! object lies, and which axis holds the coils.

use std::f64::consts::{PI, TAU};

use ndarray::{Array1, Array2, ArrayD, Axis, IxDyn, Slice, Zip};
use num_complex::Complex64;

use super::energy::energy;
use crate::Result;
use crate::io::Variable;

/// The pixels along an axis of k-space. Undersampled scans usually measure this many central lines.
const SIDE: usize = 23;
/// Along any other axis, this many images from its middle are enough.
const MAX_IMAGES: usize = 8;
/// Shorter axes show too little of where the object lies.
const MIN_SIDE: usize = 16;

/// An object that is split along two axes has less than this share of the edge's energy in the middle.
const DARK_MIDDLE: f64 = 0.25;
/// Surface coils darken the middle of a body too, so along one axis it must be as empty as air.
const EMPTY_MIDDLE: f64 = 0.01;

/// In pixels. Over this distance, smooth maps change 16 times as much in energy as between neighbours.
const FAR: usize = 4;
/// The [smoothness](Variation::smoothness) of coils is 10 to 16, and that of slices 2 to 8.
const SMOOTH: f64 = 9.0;
const ROUGH: f64 = 7.0;
/// Another axis suits the coils clearly better if it is this many times as smooth, or if its magnitudes
/// vary this many times as much.
const SMOOTHNESS_RATIO: f64 = 1.4;
const VARIATION_RATIO: f64 = 3.0;
/// The magnitudes of coils vary at least this much between far pixels.
const MIN_VARIATION: f64 = 0.02;
/// Small coils vary so much even between neighbours that far pixels cannot vary 16 times as much.
const MAX_NEAR_VARIATION: f64 = 0.08;
/// Variation counts if it is this many times the noise's share of the energy.
const NOISE_MARGIN: f64 = 2.0;
/// Unless far pairs have this share of the weight of near ones, the object is too small to tell.
const MIN_OVERLAP: f64 = 0.1;
/// A gap this near the centre of k-space folds the images.
const CORE_REACH: usize = 5;

/// How much the ratios among the images along one axis change from pixel to pixel: the mean squared sine
/// of the angle between two pixels' vectors. Coils see one object through smooth maps, so their ratios
/// change slowly. Those of slices or partitions change at every edge, and those of frames hardly at
/// all. Those of echoes change only in phase.
#[derive(Clone, Copy)]
struct Variation {
    near: f64,
    far: f64,
    /// The weight of the far pairs over that of the near ones.
    overlap: f64,
}

impl Variation {
    /// Among the images along `axis`, between pixels along the `sides`.
    fn of(images: &ArrayD<Complex64>, axis: usize, sides: &[usize]) -> Self {
        let [(near, near_weight), (far, far_weight)] = [1, FAR].map(|distance| {
            let (mut shared, mut weight) = (0.0, 0.0);
            for &side in sides {
                let [here, there] = [0..SIDE - distance, distance..SIDE]
                    .map(|pixels| images.slice_axis(Axis(side), Slice::from(pixels)));
                let pairs = Zip::from(here.lanes(Axis(axis))).and(there.lanes(Axis(axis)));
                pairs.for_each(|a, b| {
                    let product: Complex64 = a.iter().zip(b).map(|(a, b)| a.conj() * b).sum();
                    shared += product.norm_sqr();
                    weight += energy(a) * energy(b);
                });
            }
            (1.0 - shared / weight, weight)
        });
        Self {
            near,
            far,
            overlap: far_weight / near_weight,
        }
    }

    fn smoothness(self) -> f64 {
        self.far / self.near
    }
}

pub(super) struct Preview {
    /// With the array's axes.
    images: ArrayD<Complex64>,
    kspace_axes: Vec<usize>,
    has_gaps: bool,
    noise_share: f64,
}

/// The centred inverse Fourier transform after a cosine window, which keeps the energy of white noise.
fn windowed_transform(length: usize) -> Array2<Complex64> {
    let offset = |index: usize| index as f64 - (length / 2) as f64;
    let window = Array1::from_shape_fn(length, |k| (PI * offset(k) / (length + 1) as f64).cos());
    let norm = window.dot(&window).sqrt();
    Array2::from_shape_fn((length, length), |(x, k)| {
        Complex64::from_polar(
            window[k] / norm,
            TAU * offset(x) * offset(k) / length as f64,
        )
    })
}

impl Preview {
    /// `noise` is the most energy that noise may have in a sample.
    pub fn read(data: &Variable, kspace_axes: &[usize], noise: f64) -> Result<Self> {
        let (mut starts, mut shape) = (Vec::new(), Vec::new());
        for (axis, &length) in data.shape().iter().enumerate() {
            let is_kspace = kspace_axes.contains(&axis);
            let kept = length.min(if is_kspace { SIDE } else { MAX_IMAGES });
            starts.push(length / 2 - kept / 2);
            shape.push(kept);
        }
        let mut images = ArrayD::<Complex64>::zeros(shape.clone());
        let mut index = IxDyn::zeros(shape.len());
        data.for_each_run(|run| {
            for axis in (0..shape.len()).filter(|&axis| axis != run.axis) {
                index[axis] = run.index[axis].wrapping_sub(starts[axis]);
                if index[axis] >= shape[axis] {
                    return;
                }
            }
            for at in 0..shape[run.axis] {
                let offset = (starts[run.axis] + at).wrapping_sub(run.index[run.axis]);
                if offset < run.len() {
                    index[run.axis] = at;
                    images[&index] += run.value(offset);
                }
            }
        })?;
        let mut core = images.view();
        for &axis in kspace_axes {
            let middle = shape[axis] / 2;
            let cells = middle.saturating_sub(CORE_REACH)..shape[axis].min(middle + CORE_REACH + 1);
            core.slice_axis_inplace(Axis(axis), cells.into());
        }
        let has_gaps = core.iter().any(|&value| value == Complex64::ZERO);
        for &axis in kspace_axes {
            let transform = windowed_transform(shape[axis]);
            for mut lane in images.lanes_mut(Axis(axis)) {
                let pixels = transform.dot(&lane);
                lane.assign(&pixels);
            }
        }
        Ok(Self {
            noise_share: noise * images.len() as f64 / energy(&images),
            images,
            kspace_axes: kspace_axes.to_vec(),
            has_gaps,
        })
    }

    fn axes_of_at_least(&self, length: usize) -> impl Iterator<Item = usize> {
        let axes = self.kspace_axes.iter().copied();
        axes.filter(move |&axis| self.images.shape()[axis] >= length)
    }

    /// The axes along which the object lies across the edge of the image, and leaves its middle dark.
    pub fn split_axes(&self) -> Vec<usize> {
        let is_split = |axis: usize, most_in_middle: f64| {
            let length = self.images.shape()[axis];
            let at = |index| energy(self.images.index_axis(Axis(axis), index));
            let edge = at(0).min(at(length - 1));
            let mean = energy(&self.images) / length as f64;
            edge > mean / 2.0 && at(length / 2) < most_in_middle * edge
        };
        let mut axes: Vec<_> = self.axes_of_at_least(MIN_SIDE).collect();
        axes.retain(|&axis| is_split(axis, DARK_MIDDLE));
        if axes.len() == 1 {
            axes.retain(|&axis| is_split(axis, EMPTY_MIDDLE));
        }
        axes
    }

    /// Of the images along an axis, and of their magnitudes.
    fn variations(&self, axis: usize) -> [Variation; 2] {
        let sides: Vec<_> = self.axes_of_at_least(SIDE).collect();
        let magnitudes = self.images.mapv(|value| value.norm().into());
        [&self.images, &magnitudes].map(|images| Variation::of(images, axis, &sides))
    }

    /// Whether a variation is too large to come from noise, and the object large enough to measure it on.
    fn is_reliable(&self, variation: Variation) -> bool {
        variation.near > NOISE_MARGIN * self.noise_share && variation.overlap > MIN_OVERLAP
    }

    /// One of the `others` that suits the coils clearly better than the `usual` axis does.
    pub fn better_coil_axis(&self, usual: usize, others: &[usize]) -> Option<usize> {
        let [own, own_magnitudes] = self.variations(usual);
        others.iter().copied().find(|&axis| {
            let [other, magnitudes] = self.variations(axis);
            let is_like_coils = other.smoothness() > SMOOTH
                && other.overlap > MIN_OVERLAP
                && magnitudes.far > MIN_VARIATION;
            let is_smoother = other.smoothness() > SMOOTHNESS_RATIO * own.smoothness();
            let varies_more = magnitudes.far > VARIATION_RATIO * own_magnitudes.far;
            is_like_coils && (is_smoother && self.is_reliable(own) || varies_more)
        })
    }

    /// Whether the images along this axis clearly show different objects.
    pub fn shows_different_objects(&self, axis: usize) -> bool {
        let [own, magnitudes] = self.variations(axis);
        let is_rough = own.smoothness() < ROUGH && magnitudes.smoothness() < ROUGH;
        is_rough && self.is_reliable(own) && own.near < MAX_NEAR_VARIATION && !self.has_gaps
    }
}
