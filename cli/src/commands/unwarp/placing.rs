//! Puts the inputs that know their place in the patient on one grid.

use std::array::from_fn;

use anyhow::{Context, Result, ensure};
use larmor::io::{Geometry, Input};
use larmor::ndarray::{ArrayD, Dimension};

use crate::console::Console;

const BY_INDEX: &str =
    "if its indices are those of UP, convert it to .npy, which has no orientation";

/// A voxel shows the object if it has this share of the mean energy.
const OBJECT: f64 = 0.1;
/// The share of those voxels that may lie where the field is not known, as noise and ghosts do.
const MAX_UNCOVERED: f64 = 0.002;

pub struct Grid {
    pub geometry: Geometry,
    shape: Vec<usize>,
}

fn oriented(input: &Input) -> Option<Geometry> {
    input.geometry().filter(Geometry::is_oriented)
}

fn space(shape: &[usize]) -> [usize; 3] {
    from_fn(|axis| shape.get(axis).copied().unwrap_or(1))
}

impl Grid {
    /// That of the first image with an orientation.
    pub fn of(up: &Input, down: &Input) -> Result<Option<Self>> {
        for input in [up, down] {
            if let Some(geometry) = oriented(input) {
                let shape = input.variable()?.shape().to_vec();
                return Ok(Some(Self { geometry, shape }));
            }
        }
        Ok(None)
    }

    /// An image is only flipped or permuted. Interpolation would blur what is to be sharpened.
    pub fn place_image(
        &self,
        input: &Input,
        image: ArrayD<f32>,
        console: &Console,
    ) -> Result<ArrayD<f32>> {
        let Some(own) = oriented(input).filter(|own| !own.coincides_with(&self.geometry)) else {
            return Ok(image);
        };
        let name = input.variable()?;
        let placed = own
            .regrid(&image, &self.geometry, space(&self.shape))
            .with_context(|| name.to_string())?;
        ensure!(
            placed.is_exact && placed.values.len() == image.len(),
            "{name}: its voxels lie elsewhere than those of UP; resample it to that grid, or {BY_INDEX}"
        );
        console.note(
            "images",
            format_args!("{name} is reordered by its orientation"),
        );
        Ok(placed.values)
    }

    /// The map must reach wherever the `images` show something.
    pub fn place_field(
        &self,
        input: &Input,
        map: ArrayD<f32>,
        images: &[ArrayD<f32>; 2],
        console: &Console,
    ) -> Result<ArrayD<f32>> {
        let mut shape = space(&self.shape);
        // With a map of two axes, the images' third and last is a series.
        if map.ndim() == 2 && self.shape.len() == 3 {
            shape[2] = 1;
        }
        let is_same = |own: &Geometry| {
            (own.coincides_with(&self.geometry) || own.is_placeholder())
                && space(map.shape()) == shape
        };
        let Some(own) = oriented(input).filter(|own| !is_same(own)) else {
            return Ok(map);
        };
        let name = input.variable()?;
        let placed = own
            .regrid(&map, &self.geometry, shape)
            .with_context(|| name.to_string())?;
        let (mut object, mut missed) = (0usize, 0usize);
        for image in images {
            let energy = |&value: &f32| f64::from(value).powi(2);
            let least = OBJECT * image.iter().map(energy).sum::<f64>() / image.len() as f64;
            let bright = image
                .indexed_iter()
                .filter(|(_, value)| energy(value) > least);
            for (index, _) in bright {
                let along = |axis: usize| {
                    index
                        .slice()
                        .get(axis)
                        .map_or(0, |&at| at.min(shape[axis] - 1))
                };
                object += 1;
                if !placed.covered[[0, 1, 2].map(along)] {
                    missed += 1;
                }
            }
        }
        let share = missed as f64 / object.max(1) as f64;
        ensure!(
            share <= MAX_UNCOVERED,
            "{name}: where its orientation puts it, it misses {:.1}% of the object; extend it, or {BY_INDEX}",
            100.0 * share
        );
        console.note(
            "field",
            format_args!("{name} is placed on the images' grid by its orientation"),
        );
        Ok(placed.values)
    }
}
