//! Uniform ellipses and ellipsoids, and their Fourier transforms.
//!
//! Vectors are `[slice, row, column]`, in fields of view or cycles per field of view. In 2D the
//! first component is ignored.

use std::f64::consts::{FRAC_PI_4, PI, TAU};
use std::sync::LazyLock;

use num_complex::Complex64;

use crate::vector::{Vector, difference};

/// An ellipsoid as tables list it, where the field of view spans -1 to 1.
struct Part {
    density: f64,
    semi_axes: Vector,
    centre: Vector,
    /// The rotation within a slice.
    degrees: f64,
}

const fn part(density: f64, semi_axes: Vector, centre: Vector, degrees: f64) -> Part {
    Part {
        density,
        semi_axes,
        centre,
        degrees,
    }
}

/// Shepp and Logan's head, with raised contrast.
const HEAD: [Part; 10] = [
    part(1.0, [0.81, 0.92, 0.69], [0.0, 0.0, 0.0], 0.0),
    part(-0.8, [0.78, 0.874, 0.6624], [0.0, 0.0184, 0.0], 0.0),
    part(-0.2, [0.22, 0.31, 0.11], [0.0, 0.0, 0.22], -18.0),
    part(-0.2, [0.28, 0.41, 0.16], [0.0, 0.0, -0.22], 18.0),
    part(0.1, [0.41, 0.25, 0.21], [-0.15, -0.35, 0.0], 0.0),
    part(0.1, [0.05, 0.046, 0.046], [0.25, -0.1, 0.0], 0.0),
    part(0.1, [0.05, 0.046, 0.046], [0.25, 0.1, 0.0], 0.0),
    part(0.1, [0.05, 0.023, 0.046], [0.0, 0.605, -0.08], 0.0),
    part(0.1, [0.02, 0.023, 0.023], [0.0, 0.606, 0.0], 0.0),
    part(0.1, [0.02, 0.046, 0.023], [0.0, 0.605, 0.06], 0.0),
];

#[derive(Clone, Debug)]
pub(super) struct Ellipsoid {
    ndim: usize,
    density: f64,
    semi_axes: Vector,
    centre: Vector,
    sin_cos: (f64, f64),
}

impl Ellipsoid {
    /// The parts of the head in two or three dimensions. Their densities add.
    pub fn head(ndim: usize) -> [Self; HEAD.len()] {
        HEAD.map(|part| Self {
            ndim,
            density: part.density,
            semi_axes: part.semi_axes.map(|length| length / 2.0),
            centre: part.centre.map(|offset| offset / 2.0),
            sin_cos: part.degrees.to_radians().sin_cos(),
        })
    }

    pub fn density_at(&self, position: Vector) -> f64 {
        let offset = self.in_own_frame(difference(position, self.centre));
        let radius_squared =
            self.sum_over_axes(|axis| (offset[axis] / self.semi_axes[axis]).powi(2));
        if radius_squared <= 1.0 {
            self.density
        } else {
            0.0
        }
    }

    /// The integral of the density times `exp(-2πi k · position)`. By the scaling and shift theorems
    /// it is `density · abc · U(2π |(a k₀, b k₁, c k₂)|) · exp(-2πi k · centre)`, for the semi-axes
    /// `a, b, c` and the unit ball's transform `U`.
    pub fn spectrum_at(&self, k: Vector) -> Complex64 {
        let rotated = self.in_own_frame(k);
        let radius_squared =
            self.sum_over_axes(|axis| (rotated[axis] * self.semi_axes[axis]).powi(2));
        if !radius_squared.is_finite() {
            return Complex64::ZERO;
        }
        let unit_spectrum = if self.ndim == 2 { disc } else { ball };
        let stretch: f64 = self.semi_axes[3 - self.ndim..].iter().product();
        let amplitude = self.density * stretch * unit_spectrum(TAU * radius_squared.sqrt());
        amplitude * Complex64::cis(-TAU * self.sum_over_axes(|axis| k[axis] * self.centre[axis]))
    }

    fn in_own_frame(&self, [slice, row, column]: Vector) -> Vector {
        let (sin, cos) = self.sin_cos;
        [slice, cos * row + sin * column, cos * column - sin * row]
    }

    fn sum_over_axes(&self, term: impl Fn(usize) -> f64) -> f64 {
        (3 - self.ndim..3).map(term).sum()
    }
}

/// The unit ball's transform at `x` radians per unit length: 4π (sin x - x cos x) / x³.
fn ball(x: f64) -> f64 {
    if x > 1.0 {
        return 4.0 * PI * (x.sin() / x - x.cos()) / (x * x);
    }
    // The closed form cancels near zero; this is its Taylor series.
    let nest = |inner: f64, n: u32| 1.0 - inner * x * x / f64::from(2 * n * (2 * n + 3));
    4.0 * PI / 3.0 * (1..10).rev().fold(1.0, nest)
}

/// The unit disc's transform at `x` radians per unit length: 2π J₁(x) / x.
fn disc(x: f64) -> f64 {
    const NODES: usize = 16;
    static SIN_COS: LazyLock<[(f64, f64); NODES]> = LazyLock::new(|| {
        std::array::from_fn(|node| ((node as f64 + 0.5) * PI / (2 * NODES) as f64).sin_cos())
    });
    if x < 25.0 {
        // The integral over the disc's chords is periodic, so the midpoint rule is exact to rounding.
        let chords = SIN_COS.iter().map(|(sin, cos)| sin * sin * (x * cos).cos());
        return TAU / NODES as f64 * chords.sum::<f64>();
    }
    // Hankel's expansion, whose terms fall below rounding long before they grow again.
    let (mut term, mut series) = (Complex64::ONE, Complex64::ZERO);
    for n in (1..40).map(f64::from) {
        series += term;
        term *= Complex64::new(0.0, (4.0 - (2.0 * n - 1.0).powi(2)) / (8.0 * n * x));
        if term.l1_norm() < f64::EPSILON {
            break;
        }
    }
    TAU / x * (2.0 / (PI * x)).sqrt() * (series * Complex64::cis(x - 3.0 * FRAC_PI_4)).re
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unit_spectra_equal_their_power_series() {
        // x, 2π J₁(x) / x and 4π j₁(x) / x, summed in rational arithmetic.
        let expected = [
            (0.25, 3.1171127936909855, 4.162668635782),
            (0.99, 2.772108962914541, 3.7923594184073686),
            (1.01, 2.7576698828819386, 3.7767684182590537),
            (7.0, -0.004203292528627269, -0.16927337859295713),
            (24.9, -0.0340290501961917, -0.01990928272824282),
            (25.1, -0.028696079337255275, -0.019961627206892478),
            (400.0, -0.00014485975505111357, 4.10896003353602e-05),
        ];
        for (x, of_disc, of_ball) in expected {
            approx::assert_abs_diff_eq!(disc(x), of_disc, epsilon = 4e-15);
            approx::assert_abs_diff_eq!(ball(x), of_ball, epsilon = 4e-15);
        }
        approx::assert_abs_diff_eq!(disc(0.0), PI, epsilon = 4e-15);
        approx::assert_abs_diff_eq!(ball(0.0), 4.0 * PI / 3.0, epsilon = 4e-15);
    }
}
