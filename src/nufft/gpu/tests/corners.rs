//! Plans that leave out the corners of k-space. With one compute unit, small grids outgrow the cache.

use ndarray::Array2;

use super::limits::{Arrays, scattered};
use crate::backend::testing::watched_devices;
use crate::{Nufft, Result, Trajectory, Units};

/// Within `radius` of a `centre` on the first axis, in cycles per pixel.
fn ball(centre: f64, radius: f64) -> Result<Trajectory> {
    let cube = scattered(500, 3);
    let points = cube.points();
    let rows = points.rows().into_iter();
    let inside: Vec<_> = rows.filter(|k| k.dot(k) < 0.25).collect();
    let coordinate = |(sample, axis): (usize, usize)| {
        2.0 * radius * inside[sample][axis] + [centre, 0.0, 0.0][axis]
    };
    Trajectory::new(
        &Array2::from_shape_fn((inside.len(), 3), coordinate),
        Units::CyclesPerPixel,
    )
}

#[test]
fn a_sweep_of_balls_needs_nothing_that_earlier_transforms_left_in_the_corners() -> Result<()> {
    let everywhere = scattered(2000, 3);
    for (device, probe) in watched_devices(|capabilities| capabilities.compute_units = 1) {
        // The prime length takes Bluestein's algorithm.
        for (grid, batch, reproducible) in [([36, 32, 40], 1, false), ([31, 24, 24], 3, true)] {
            let before = probe.sources().len();
            let builder = Nufft::builder(&[14, 12, 11], &everywhere).grid(&grid);
            let mut nufft = builder
                .batch(batch)
                .reproducible(reproducible)
                .build(&device)?;
            let sources = probe.sources().split_off(before);
            for flag in ["TO_SKIPS_CORNERS 1", "FROM_SKIPS_CORNERS 1"] {
                assert!(sources.iter().any(|text| text.contains(flag)), "{nufft:?}");
            }
            for k in [
                ball(0.0, 0.5)?,
                ball(0.0, 0.05)?,
                ball(0.3, 0.1)?,
                scattered(0, 3),
            ] {
                nufft.set_points(&everywhere)?;
                Arrays::new(&nufft).poison(&nufft);
                nufft.set_points(&k)?;
                Arrays::new(&nufft).check(&nufft, &k);
            }
        }
    }
    Ok(())
}
