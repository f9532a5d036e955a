//! Coil maps from a file, and which of them go with which image.

use anyhow::{Result, ensure};
use larmor::io::{Format, Variable};
use larmor::ndarray::{ArrayD, ArrayViewD, Axis};
use larmor::num_complex::Complex32;

use super::Scan;
use crate::axes::{BART_COILS, BatchAxis, image_match};

pub struct GivenMaps {
    /// `[sets, coils, shape...]`.
    maps: ArrayD<Complex32>,
    /// Each axis of the scan's stack, and whether the maps vary along it.
    stack: Vec<(usize, bool)>,
}

impl GivenMaps {
    /// There is one set for all images or one for each. A cfl may have any of the stack's axes.
    pub fn read(variable: &Variable, scan: &Scan) -> Result<Self> {
        let (shape, coils, is_cfl) = (
            &scan.sampling.shape,
            scan.coils,
            variable.format() == Format::Cfl,
        );
        let found = image_match(variable, shape)?;
        let mut sets = BatchAxis::of(variable, &found.others, BART_COILS);
        let has_coils = coils == 1 || sets.pop().is_some_and(|axis| axis.length == coils);
        let varies = |axis: &BatchAxis| {
            if is_cfl {
                sets.contains(axis)
            } else {
                !sets.is_empty()
            }
        };
        let varying = Vec::from_iter(scan.stack.iter().copied().filter(varies));
        ensure!(
            has_coils && BatchAxis::lengths(&varying) == BatchAxis::lengths(&sets),
            "{variable}: its shape is {:?}, but there must be one map of {shape:?} for each of {coils} coils{}",
            variable.shape(),
            if is_cfl {
                ", as from `bart ecalib -m1`"
            } else {
                ""
            }
        );
        let maps = found.read::<Complex32>(variable)?;
        ensure!(
            maps.iter().all(|value| value.is_finite()),
            "{variable}: the maps must be finite"
        );
        let shape = [&[maps.nrows() / coils, coils], &shape[..]].concat();
        Ok(Self {
            maps: maps.into_shape_with_order(shape)?,
            stack: scan
                .stack
                .iter()
                .map(|axis| (axis.length, varies(axis)))
                .collect(),
        })
    }

    pub fn of_image(&self, image: usize) -> ArrayViewD<'_, Complex32> {
        let (mut set, mut stride, mut rest) = (0, 1, image);
        for &(length, varies) in self.stack.iter().rev() {
            if varies {
                set += rest % length * stride;
                stride *= length;
            }
            rest /= length;
        }
        self.maps.index_axis(Axis(0), set)
    }
}
