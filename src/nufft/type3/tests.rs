//! A type 3 transform on a device that fails at each point in turn.

use ndarray::{Array1, Array2};

use super::Type3;
use crate::backend::testing::{Failure, failure_sweeps};
use crate::{Complex, Result};

fn off_centre(failure: Failure) -> Result<()> {
    let cloud = |count: usize, centre: f64| {
        Array2::from_shape_fn((count, 2), |(at, axis)| {
            centre + 3.0 * ((at * (axis + 2)) as f64).sin()
        })
    };
    let (positions, frequencies) = (cloud(40, 5.0), cloud(30, -7.0));
    let values = Array1::from_shape_fn(40, |at| Complex::cis(at as f32));
    failure.sweep(
        |_| usize::MAX,
        |device| {
            let type3 = Type3::builder(&positions, &frequencies).build(device)?;
            type3.adjoint(&type3.forward(&values)?)
        },
    )
}

failure_sweeps!(off_centre);
