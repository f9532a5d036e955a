//! Direct sums in `f64` at a few hundred outputs.

use larmor::ndarray::{ArrayD, Axis};
use larmor::{Complex, Result, Trajectory, Units, direct};

const SPOTS: usize = 512;

/// Which of `len` outputs are checked.
pub fn spots(len: usize) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(2);
    (0..SPOTS).map(|_| rng.usize(..len)).collect()
}

pub fn forward(
    trajectory: &Trajectory,
    image: &ArrayD<Complex<f64>>,
    rows: &[usize],
) -> Result<Vec<Complex<f64>>> {
    let points = trajectory.points().select(Axis(0), rows);
    let chosen = Trajectory::new(&points, Units::RadiansPerPixel)?;
    Ok(direct::forward(image.shape(), &chosen, image)?
        .into_iter()
        .collect())
}
