//! A radial scan: its samples, where they lie, and how much of k-space each stands for.

use std::f64::consts::{PI, TAU};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use larmor::mri::{self, Phantom};
use larmor::ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};
use larmor::num_complex::Complex32;
use larmor::{Trajectory, Units, io};

/// Coordinates that were stored as `f32` may pass the edge of k-space by this many cycles.
const SLACK: f64 = 1e-3;

pub struct Scan {
    /// `[coils, spokes × readout]`.
    pub samples: Array2<Complex32>,
    /// In cycles per field of view, spoke after spoke.
    pub trajectory: Trajectory,
    /// The image's shape.
    pub shape: Vec<usize>,
}

impl Scan {
    pub fn phantom() -> Result<Self> {
        let shape = vec![256, 256];
        let radians = mri::golden_angle(402, 512)?;
        let cycles = &radians.points() * (shape[0] as f64 / TAU);
        let trajectory = Trajectory::new(&cycles, Units::CyclesPerFov)?;
        let samples = Phantom::new(&shape, 8)?.samples(&trajectory)?;
        Ok(Self {
            samples,
            trajectory,
            shape,
        })
    }

    pub fn read(kspace: &Path, trajectory: &Path) -> Result<Self> {
        let (samples, points) = (io::read::<Complex32>(kspace)?, io::read::<f32>(trajectory)?);
        let Some([rows @ (2 | 3), readout, spokes]) = padded(points.shape()) else {
            let dimensions = points.shape();
            bail!("the trajectory has dimensions {dimensions:?}, not [2 or 3, readout, spokes]");
        };
        let coils = match padded(samples.shape()) {
            Some([1, r, s, coils]) if (r, s) == (readout, spokes) => coils,
            _ => bail!(
                "the k-space has dimensions {:?}, not [1, {readout}, {spokes}, coils]",
                samples.shape()
            ),
        };
        let samples = samples
            .reversed_axes()
            .into_shape_clone((coils, spokes * readout))?;
        if let Some(((coil, sample), value)) = samples.indexed_iter().find(|(_, z)| !z.is_finite())
        {
            bail!("sample {sample} of coil {coil} is {value}, but must be finite");
        }

        let points = points
            .reversed_axes()
            .into_shape_clone((spokes * readout, rows))?;
        // BART gives 2D scans a third row of zeros.
        let is_flat = points.slice(s![.., 2..]).iter().all(|&z| z == 0.0);
        let ndim = if is_flat { 2 } else { 3 };
        let trajectory = Trajectory::new(points.slice(s![.., ..ndim]), Units::CyclesPerFov)?;
        let shape = vec![image_length(trajectory.points())?; ndim];
        Ok(Self {
            samples,
            trajectory,
            shape,
        })
    }

    /// Weights that grow with the radius (its square in 3D) and add up to the part of k-space that
    /// the spokes cover, so that the image has the object's scale.
    pub fn ramp_weights(&self) -> Array1<f32> {
        let (points, ndim) = (self.trajectory.points(), self.shape.len());
        let length = |k: ArrayView1<'_, f64>| k.dot(&k).sqrt();
        let radii = Array1::from_iter(points.outer_iter().map(length));
        // Samples at the centre share a disc one readout step wide. The ramp has the same weight
        // a quarter of a step out.
        let second = points.row(1.min(points.nrows() - 1));
        let step = length((&second - &points.row(0)).view());
        let ramp = radii.mapv(|radius| radius.max(step / 4.0).powi(ndim as i32 - 1));

        let reach = radii.fold(0.0f64, |reach, &radius| reach.max(radius)) / self.shape[0] as f64;
        let unit_ball = if ndim == 2 { PI } else { 4.0 * PI / 3.0 };
        let scale = unit_ball * reach.powi(ndim as i32) / ramp.sum();
        ramp.mapv(|weight| (weight * scale) as f32)
    }
}

/// `dimensions` with trailing ones up to `N`, unless there are more than that.
fn padded<const N: usize>(dimensions: &[usize]) -> Option<[usize; N]> {
    let mut padded = [1; N];
    padded
        .get_mut(..dimensions.len())?
        .copy_from_slice(dimensions);
    Some(padded)
}

/// The least even length whose k-space holds `points`.
fn image_length(points: ArrayView2<'_, f64>) -> Result<usize> {
    let reach = points.fold(0.0f64, |reach, k| reach.max(k.abs()));
    for (edge, unit, factor) in [(0.5, "cycles", "N"), (PI, "radians", "N / 2π")] {
        ensure!(
            reach > edge + SLACK,
            "the trajectory reaches only ±{reach:.3}, but must be in cycles per field of view; \
             if it is in {unit} per pixel, multiply it by {factor} for an image of N pixels a side"
        );
    }
    Ok((2.0 * (reach - SLACK).ceil()) as usize)
}
