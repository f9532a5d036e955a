//! Daubechies filters, and one level of their transform as a matrix.

use num_complex::Complex64;

/// The low-pass filter with `order` vanishing moments and the least phase: `2 · order` taps.
///
/// Its squared response is `cos²ᵖ(ω/2) P(sin²(ω/2))`, where `P` has the coefficients
/// `C(p - 1 + k, k)`. Each root of `P` gives two of the response, and the filter takes the inner one.
pub(super) fn daubechies(order: usize) -> Vec<f64> {
    let binomials = (0..order).scan(1.0, |binomial, k| {
        let coefficient = *binomial;
        *binomial *= (order + k) as f64 / (k + 1) as f64;
        Some(coefficient)
    });
    let inner = |root: Complex64| {
        let middle = 1.0 - 2.0 * root;
        let zero = middle + (middle * middle - 1.0).sqrt();
        if zero.norm() < 1.0 { zero } else { zero.inv() }
    };
    let binomials: Vec<_> = binomials.collect();
    let zeros = roots(&binomials).into_iter().map(inner);
    let mut taps = vec![Complex64::ONE];
    for zero in zeros.chain(std::iter::repeat_n(-Complex64::ONE, order)) {
        taps.push(Complex64::ZERO);
        for tap in (1..taps.len()).rev() {
            taps[tap] = taps[tap] - zero * taps[tap - 1];
        }
    }
    let norm = taps.iter().map(|tap| tap.re * tap.re).sum::<f64>().sqrt();
    taps.iter().map(|tap| tap.re / norm).collect()
}

/// By the Durand-Kerner iteration. The coefficients start with the constant.
fn roots(coefficients: &[f64]) -> Vec<Complex64> {
    let degree = coefficients.len() - 1;
    let mut roots: Vec<_> = (0..degree)
        .map(|k| Complex64::new(0.4, 0.9).powu(k as u32))
        .collect();
    for index in (0..degree).cycle().take(100 * degree) {
        let root = roots[index];
        let value = coefficients
            .iter()
            .rev()
            .fold(Complex64::ZERO, |sum, c| sum * root + c);
        let others = roots.iter().enumerate().filter(|other| other.0 != index);
        let slope: Complex64 = others.map(|(_, other)| root - other).product();
        roots[index] -= value / (slope * coefficients[degree]);
    }
    roots
}

/// One level along an axis of two or more elements: first the coarse band, then the details.
///
/// The signal is periodic. The last element of an odd one joins the coarse band as it is, which
/// keeps the matrix orthogonal.
pub(super) struct Level<'a> {
    pub low_pass: &'a [f64],
    pub length: usize,
}

impl Level<'_> {
    fn high_pass(&self, tap: usize) -> f64 {
        self.low_pass[self.low_pass.len() - 1 - tap]
            * if tap.is_multiple_of(2) { 1.0 } else { -1.0 }
    }

    /// The column and weight of one of a row's taps.
    pub fn analysis(&self, row: usize, tap: usize) -> (usize, f64) {
        let (pairs, coarse) = (self.length / 2, self.length.div_ceil(2));
        match row.checked_sub(coarse) {
            Some(detail) => ((2 * detail + tap) % (2 * pairs), self.high_pass(tap)),
            None if row < pairs => ((2 * row + tap) % (2 * pairs), self.low_pass[tap]),
            None => (self.length - 1, f64::from(tap == 0)),
        }
    }

    /// The same for the transpose. Even taps read the coarse band, and odd ones the details.
    pub fn synthesis(&self, row: usize, tap: usize) -> (usize, f64) {
        let (pairs, coarse) = (self.length / 2, self.length.div_ceil(2));
        if row == 2 * pairs {
            return (pairs, f64::from(tap == 0));
        }
        let pair = (row / 2 + pairs - tap / 2 % pairs) % pairs;
        let filter_tap = tap / 2 * 2 + row % 2;
        match tap % 2 {
            0 => (pair, self.low_pass[filter_tap]),
            _ => (coarse + pair, self.high_pass(filter_tap)),
        }
    }
}
