//! A plan as plain data, before anything is allocated for it.

use super::engine::Problem;
use super::window::{Accuracy, Polynomial, Window};

/// What an engine is asked to do, and the windows that its weights come from.
#[derive(Clone)]
pub(super) struct Design {
    pub problem: Problem,
    /// One for each axis, unless a sample's coordinate is an index there.
    pub windows: Vec<Option<Window>>,
}

impl Design {
    /// Of all windows together.
    pub fn accuracy(&self) -> Accuracy {
        Accuracy::of_axes(self.windows.iter().flatten().map(|window| window.accuracy))
    }

    /// An axis without a window has the one weight 1.
    pub fn polynomials(&self) -> Vec<Polynomial> {
        let polynomial = |window: &Option<Window>| match window {
            Some(window) => window.polynomial.clone(),
            None => Polynomial {
                coefficients: vec![vec![1.0]],
            },
        };
        self.windows.iter().map(polynomial).collect()
    }
}
