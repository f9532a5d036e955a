//! How the reversed lines of an echo-planar scan differ from the forward ones, which is what makes its ghost.
//!
//! A delay moves the two kinds in opposite directions through k-space. So after a transform along the readout, they
//! differ by a phase that is linear in the position.

use std::f64::consts::{PI, TAU};

use ndarray::{Array1, Array2, Array3, Axis, Zip};
use num_complex::{Complex32, Complex64};

use crate::scalar::widened;

/// Along each axis. Finer detail adds little.
const PIXELS: usize = 128;
/// In cycles per field of view, to either side.
const MAX_SHIFT: f64 = 8.0;
/// The first grid of a search, in shifts and in phases.
const STEPS: [f64; 2] = [0.25, PI / 6.0];
/// Each halves the steps.
const REFINEMENTS: usize = 9;
/// Navigators whose product is less coherent than this hold only noise.
const MIN_COHERENCE: f64 = 0.5;
/// The best image has less magnitude than a typical one by this share, unless it is noise or is aliased everywhere.
const MIN_CONTRAST: f64 = 0.02;
/// Images whose sums of magnitudes differ by less than this share are equally good.
const TIE: f64 = 0.002;

pub(super) struct Line {
    /// In cycles per field of view: each sample's place along the readout, and the line's across it.
    pub along: Vec<f64>,
    pub across: f64,
    pub is_reversed: bool,
    /// `[coils, samples]`.
    pub samples: Array2<Complex32>,
}

/// At `x` fields of view from the centre, forward lines lead reversed ones by `phase + 2π shift x`.
#[derive(Clone, Copy, Default)]
pub(super) struct Mismatch {
    pub shift: f64,
    pub phase: f64,
}

fn position(pixel: usize) -> f64 {
    pixel as f64 / PIXELS as f64 - 0.5
}

fn turn(cycles: f64) -> Complex32 {
    Complex32::cis((TAU * cycles) as f32)
}

fn is_central(k: f64) -> bool {
    k.abs() < PIXELS as f64 / 2.0
}

/// `[coils, pixels]` for each line.
fn profiles(lines: &[Line]) -> impl Iterator<Item = Array2<Complex32>> {
    // Most lines have the transform of the last one in their direction.
    let mut last: [Option<(&[f64], Array2<Complex32>)>; 2] = [None, None];
    lines.iter().map(move |line| {
        let (k, known) = (&line.along[..], &mut last[usize::from(line.is_reversed)]);
        known.take_if(|(own, _)| {
            own.len() != k.len() || own.iter().zip(k).any(|(a, b)| (a - b).abs() > 1e-3)
        });
        let element = |(sample, pixel): (usize, usize)| {
            if !is_central(k[sample]) {
                return Complex32::ZERO;
            }
            // Samples on the ramps lie closer together, and so count less.
            let (before, after) = (sample.saturating_sub(1), (sample + 1).min(k.len() - 1));
            let width = (k[after] - k[before]).abs() / 2.0;
            turn(k[sample] * position(pixel)) * width as f32
        };
        let (_, transform) =
            known.get_or_insert_with(|| (k, Array2::from_shape_fn((k.len(), PIXELS), element)));
        line.samples.dot(transform)
    })
}

/// The sum over the coils of `forward` times the conjugate of `reversed`, in which nothing overflows.
fn products<'a>(
    forward: impl IntoIterator<Item = &'a Complex32>,
    reversed: impl IntoIterator<Item = &'a Complex32>,
) -> Complex64 {
    forward
        .into_iter()
        .zip(reversed)
        .map(|(&a, &b)| widened(a) * widened(b).conj())
        .sum()
}

/// At each pixel along the readout, the forward `navigators` times the conjugate of the reversed ones. The middle one
/// of three has the mean time of the outer two, so off-resonance cancels.
pub(super) fn navigator_product(navigators: &[Line]) -> Array1<Complex64> {
    let mut sums = Array3::zeros((2, navigators[0].samples.nrows(), PIXELS));
    for (line, profile) in navigators.iter().zip(profiles(navigators)) {
        let mut sum = sums.index_axis_mut(Axis(0), line.is_reversed.into());
        sum += &profile;
    }
    sums.axis_iter(Axis(2))
        .map(|pixel| products(pixel.row(0), pixel.row(1)))
        .collect()
}

/// The least `cost`, and the mean over the first grid. Unless it `may_shift`, only the phase varies.
fn search(may_shift: bool, cost: impl Fn(Mismatch) -> f64) -> (Mismatch, f64) {
    let around = |centre: Mismatch, steps: [f64; 2], counts: [i32; 2]| {
        let shifts = if may_shift { counts[0] } else { 0 };
        let offsets = (-shifts..=shifts)
            .flat_map(|a| (-counts[1]..=counts[1]).map(move |b| [a, b].map(f64::from)));
        let points = offsets.map(|[a, b]| Mismatch {
            shift: centre.shift + a * steps[0],
            phase: centre.phase + b * steps[1],
        });
        points.map(|point| (point, cost(point))).collect::<Vec<_>>()
    };
    let best_of = |tried: Vec<(Mismatch, f64)>| {
        let best = tried.into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
        best.expect("some were tried").0
    };
    let first = around(
        Mismatch::default(),
        STEPS,
        [MAX_SHIFT / STEPS[0], PI / STEPS[1]].map(|count| count as i32),
    );
    let mean = first.iter().map(|(_, cost)| cost).sum::<f64>() / first.len() as f64;
    let (mut best, mut steps) = (best_of(first), STEPS);
    for _ in 0..REFINEMENTS {
        steps = steps.map(|step| step / 2.0);
        best = best_of(around(best, steps, [2, 2]));
    }
    (best, mean)
}

impl Mismatch {
    /// What undoes it in a product of forward and reversed lines.
    fn undoing(self, pixel: usize) -> Complex64 {
        Complex64::cis(-self.phase - TAU * self.shift * position(pixel))
    }

    /// From a sum of [products](navigator_product), unless they are noise.
    pub fn of_navigators(product: &Array1<Complex64>, may_shift: bool) -> Option<Self> {
        let coherent = |mismatch: Self| {
            product
                .indexed_iter()
                .map(|(pixel, value)| (value * mismatch.undoing(pixel)).re)
                .sum::<f64>()
        };
        let (best, _) = search(may_shift, |mismatch| -coherent(mismatch));
        let total: f64 = product.iter().map(|value| value.norm()).sum();
        (coherent(best) > MIN_COHERENCE * total).then_some(best)
    }

    /// The one that gives the image of these `lines` the least sum of magnitudes, as a ghost spreads its energy over
    /// more pixels. It is `None` if none stands out.
    pub fn of_image(lines: &[Line], may_shift: bool) -> Option<Self> {
        let image = PartialImages::new(lines)?;
        let (mut best, mean) = search(may_shift, |mismatch| image.magnitudes(mismatch, |_| 1.0));
        let least = image.magnitudes(best, |_| 1.0);
        let is_as_good = |other: Self| image.magnitudes(other, |_| 1.0) <= (1.0 + TIE) * least;
        if least.is_nan() || least >= (1.0 - MIN_CONTRAST) * mean {
            return None;
        }
        // The opposite sign swaps the image with its ghost. The image is the one in the middle.
        let opposite = Self {
            phase: best.phase + PI,
            ..best
        };
        let central = |mismatch| image.magnitudes(mismatch, |y| (TAU * image.spacing * y).cos());
        if is_as_good(opposite) && central(opposite) > central(best) {
            best = opposite;
        }
        Some(if is_as_good(Self::default()) {
            Self::default()
        } else {
            best
        })
    }
}

/// The images of the forward and of the reversed lines alone, as `[x, y]`.
struct PartialImages {
    /// Of both in all coils.
    energy: Array2<f64>,
    product: Array2<Complex64>,
    /// The least distance between lines of opposite directions, in cycles per field of view.
    spacing: f64,
}

impl PartialImages {
    fn new(lines: &[Line]) -> Option<Self> {
        let coils = lines.first()?.samples.nrows();
        let profiles: Vec<_> = profiles(lines).collect();
        let of_direction = |is_reversed: bool| {
            let own = lines.iter().zip(&profiles);
            let own: Vec<_> = own
                .filter(|(line, _)| line.is_reversed == is_reversed && is_central(line.across))
                .collect();
            let stacked = Array2::from_shape_fn((PIXELS * coils, own.len()), |(row, line)| {
                own[line].1[[row % coils, row / coils]]
            });
            let transform = Array2::from_shape_fn((own.len(), PIXELS), |(line, y)| {
                turn(own[line].0.across * position(y))
            });
            let image = stacked
                .dot(&transform)
                .into_shape_with_order((PIXELS, coils, PIXELS));
            (
                image.expect("it is in row-major order"),
                own.iter().map(|(line, _)| line.across).collect::<Vec<_>>(),
            )
        };
        let [(forward, forward_places), (reversed, reversed_places)] =
            [false, true].map(of_direction);
        let distances = forward_places
            .iter()
            .flat_map(|a| reversed_places.iter().map(move |b| (a - b).abs()));
        let pixels = || Zip::from(forward.lanes(Axis(1))).and(reversed.lanes(Axis(1)));
        Some(Self {
            spacing: distances
                .filter(|&distance| distance > 0.25)
                .reduce(f64::min)?,
            energy: pixels().map_collect(|a, b| products(a, a).re + products(b, b).re),
            product: pixels().map_collect(products),
        })
    }

    /// The sum over the whole image once a `mismatch` is undone, with a `weight` for each position across the lines.
    fn magnitudes(&self, mismatch: Mismatch, weight: impl Fn(f64) -> f64) -> f64 {
        let mut sum = 0.0;
        let columns = self.energy.outer_iter().zip(self.product.outer_iter());
        for (x, (energies, products)) in columns.enumerate() {
            let undoing = mismatch.undoing(x);
            for (y, (energy, product)) in energies.iter().zip(products).enumerate() {
                sum +=
                    weight(position(y)) * (energy + 2.0 * (product * undoing).re).max(0.0).sqrt();
            }
        }
        sum
    }
}
