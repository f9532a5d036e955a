//! Coil maps and field maps from files, and which of them go with which image.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use larmor::io::{Format, Variable};
use larmor::ndarray::{ArcArrayD, ArrayD, ArrayViewD, Axis, Dimension, IxDyn};
use larmor::num_complex::Complex32;

use super::Scan;
use super::rows::Rows;
use crate::axes::{BART_COILS, BatchAxis, image_match};

/// Each axis of a stack, and whether something varies along it.
pub struct Variation(Vec<(usize, bool)>);

impl Variation {
    pub fn new(stack: &[BatchAxis], varies: impl Fn(&BatchAxis) -> bool) -> Self {
        Self(
            stack
                .iter()
                .map(|axis| (axis.length, varies(axis)))
                .collect(),
        )
    }

    /// Of a file with the axes `sets`. A cfl may have any of the stack's axes, and another file none,
    /// all, or the slices.
    fn of_file(variable: &Variable, sets: &[BatchAxis], stack: &[BatchAxis]) -> Option<Self> {
        let variation = Self::new(stack, |axis| match sets {
            _ if variable.format() == Format::Cfl => sets.contains(axis),
            [_] if stack.len() > 1 => axis.bart == BatchAxis::SLICES,
            _ => !sets.is_empty(),
        });
        let varying = variation.0.iter().filter(|axis| axis.1).map(|axis| axis.0);
        varying.eq(BatchAxis::lengths(sets)).then_some(variation)
    }

    pub fn set_of(&self, image: usize) -> usize {
        let (mut set, mut stride, mut rest) = (0, 1, image);
        for &(length, varies) in self.0.iter().rev() {
            if varies {
                set += rest % length * stride;
                stride *= length;
            }
            rest /= length;
        }
        set
    }
}

/// Each set is `[coils, shape...]`.
pub struct GivenMaps {
    rows: Rows,
    shape: Vec<usize>,
    variation: Variation,
}

impl GivenMaps {
    pub fn new(variable: &Variable, scan: &Scan) -> Result<Self> {
        let (shape, coils) = (&scan.sampling.shape, scan.coils);
        let found = image_match(variable, shape)?;
        let mut sets = BatchAxis::of(variable, &found.others, BART_COILS);
        let has_coils = coils == 1 || sets.pop().is_some_and(|axis| axis.length == coils);
        let Some(variation) =
            Variation::of_file(variable, &sets, &scan.stack).filter(|_| has_coils)
        else {
            bail!(
                "{variable}: its shape is {:?}, but there must be one map of {shape:?} for each of {coils} coils{}",
                variable.shape(),
                match variable.format() {
                    Format::Cfl => ", as from `bart ecalib -m1`",
                    _ => "",
                }
            );
        };
        Ok(Self {
            rows: Rows::new(variable, found, coils),
            shape: shape.clone(),
            variation,
        })
    }

    /// As [for the samples](super::Images::read_ahead).
    pub fn read_ahead(&self, images: &[usize], coils: &Range<usize>) -> Result<()> {
        let sets = images.iter().map(|&image| self.variation.set_of(image));
        self.rows.read_ahead(&Vec::from_iter(sets), coils)
    }

    pub fn of_image(&self, image: usize, coils: &Range<usize>) -> Result<ArcArrayD<Complex32>> {
        let maps = self.rows.get(self.variation.set_of(image), coils)?;
        ensure!(
            maps.iter().all(|value| value.is_finite()),
            "{}: the maps must be finite",
            self.rows.variable
        );
        Ok(maps.into_shape_with_order([&[coils.len()], &self.shape[..]].concat())?)
    }
}

pub struct PixelMap {
    /// `[sets, shape...]`.
    values: ArrayD<f32>,
    variation: Variation,
}

impl PixelMap {
    pub fn all(&self) -> &ArrayD<f32> {
        &self.values
    }

    pub fn of_image(&self, image: usize) -> ArrayViewD<'_, f32> {
        (self.values).index_axis(Axis(0), self.variation.set_of(image))
    }

    /// A number for each pixel. A map of the cropped image is continued with its edges.
    pub fn new(variable: &Variable, scan: &Scan) -> Result<Self> {
        let solved = &scan.sampling.shape;
        let (found, own) = match image_match(variable, solved) {
            Ok(found) => (found, solved),
            Err(_) => (image_match(variable, &scan.cropped)?, &scan.cropped),
        };
        let sets = BatchAxis::of(variable, &found.others, BART_COILS);
        let Some(variation) = Variation::of_file(variable, &sets, &scan.stack) else {
            bail!(
                "{variable}: its shape is {:?}, but there must be one map of {own:?}{}",
                variable.shape(),
                match BatchAxis::lengths(&scan.stack)[..] {
                    [] => String::new(),
                    ref stack => format!(", or one for each of the {stack:?} images"),
                }
            );
        };
        let rows = found.read::<f32>(variable)?;
        if let Some(value) = rows.iter().find(|value| !value.is_finite()) {
            bail!("{variable}: it holds {value}, but must be finite everywhere");
        }
        let sets = [rows.nrows()];
        let given = rows.into_shape_with_order([&sets, &own[..]].concat())?;
        let values = ArrayD::from_shape_fn([&sets, &solved[..]].concat(), |mut index: IxDyn| {
            for (axis, at) in index.slice_mut()[1..].iter_mut().enumerate() {
                let first = solved[axis] / 2 - own[axis] / 2;
                *at = at.saturating_sub(first).min(own[axis] - 1);
            }
            given[index]
        });
        Ok(Self { values, variation })
    }
}
