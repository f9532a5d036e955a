//! A window's weights, in the form from which kernels recompute them.

/// The weights of one axis as polynomials in a sample's offset `t`, from -1 to 1.
///
/// They are symmetric: tap `j` at `t` equals tap `width - 1 - j` at `-t`.
#[derive(Clone, Debug)]
pub(crate) struct Polynomial {
    /// `coefficients[d][j]` multiplies `t` to the power `d` in the weight of tap `j`.
    pub coefficients: Vec<Vec<f64>>,
}

impl Polynomial {
    pub fn weight(&self, tap: usize, t: f64) -> f64 {
        (self.coefficients.iter().rev()).fold(0.0, |sum, taps| sum * t + taps[tap])
    }

    /// No weight is larger.
    pub fn bound(&self) -> f64 {
        let of_tap = |tap: usize| self.coefficients.iter().map(|taps| taps[tap].abs()).sum();
        (0..self.coefficients[0].len())
            .map(of_tap)
            .fold(0.0, f64::max)
    }
}
