//! ESPIRiT's second half: the sets of maps are the eigenvectors of a matrix across the coils at each pixel.

use std::ops::Range;

use ndarray::{ArrayD, Dimension, IxDyn};

use super::MapSettings;
use super::overlap::{Evidence, SecondSet, second_set};
use super::refine::{MapSet, MapSpectra};
use super::region::Region;
use super::resample::{images, interpolating_spectra, magnitudes, windowed};
use crate::array::DeviceView;
use crate::mri::coil_axis::mixed;
use crate::mri::partition::CoilPartition;
use crate::mri::{Array, root_sum_of_squares};
use crate::{Complex, Device, DeviceArray, Real, Result};

/// The first set starts from the blurred images, which are close already.
const POWER_ITERATIONS: usize = 30;
/// A later set matters only where its eigenvalue stands far above the next.
const LATER_ITERATIONS: usize = 12;
/// The eigenvalue is 1 in the object. From the second of these down to the first, the blurred images take
/// over: a signal that is too faint for ESPIRiT's subspace still shows its maps in them.
const BLEND: [f64; 2] = [0.6, 0.95];
/// An eigenvalue above this stands for a signal.
pub(super) const SIGNAL: f64 = 0.8;

/// At this rank's pixels of the coarse grid.
struct Eigenpair<T> {
    /// `[coils, pixels]`.
    vectors: Array<T>,
    values: DeviceArray<T>,
}

/// Those that have been found, with the largest eigenvalue first.
struct Eigenpairs<T> {
    /// `[sets, coils, pixels]`, with room for all.
    vectors: Array<T>,
    values: Vec<DeviceArray<T>>,
}

impl<T: Real> Eigenpairs<T> {
    /// The dominant one among those that are orthogonal to these, by power iterations from `start`.
    fn next(&self, matrices: &Array<T>, start: &Array<T>) -> Result<Eigenpair<T>> {
        let iterations = if self.values.is_empty() {
            POWER_ITERATIONS
        } else {
            LATER_ITERATIONS
        };
        let mut vectors = start.try_clone()?;
        let earlier = self.vectors.slice(0..self.values.len())?;
        let values = vectors.iterate_powers(matrices, &earlier, iterations)?;
        Ok(Eigenpair { vectors, values })
    }

    fn push(&mut self, pair: Eigenpair<T>) -> Result<()> {
        self.vectors
            .set_part(&pair.vectors, self.values.len() * pair.vectors.len())?;
        self.values.push(pair.values);
        Ok(())
    }

    fn vectors(&self, set: usize) -> Result<DeviceView<'_, Complex<T>>> {
        self.vectors
            .slice(set..set + 1)?
            .reshaped(self.vectors.entry_shape())
    }

    fn get(&self, set: usize) -> Result<Eigenpair<T>> {
        Ok(Eigenpair {
            vectors: self.vectors(set)?.try_clone()?,
            values: self.values[set].try_clone()?,
        })
    }
}

impl<T: Real> Eigenpair<T> {
    /// Turns the vectors so that the row `reference` times them is real and positive.
    fn turn_to(&mut self, reference: &Array<T>) -> Result<()> {
        let mut phase = mixed(reference, &self.vectors)?;
        phase.divide_or_zero(&root_sum_of_squares(&phase)?)?;
        phase.reshape(self.values.shape())?;
        self.vectors.multiply_conj(&phase)
    }

    /// Goes over to the unit vectors `blurred` where the eigenvalue is low.
    fn blend_with(&mut self, blurred: &Array<T>) -> Result<()> {
        let mut share = self.values.try_clone()?;
        share.shrink_magnitudes(T::rounded(BLEND[0]))?;
        share.scale(T::rounded(1.0 / (BLEND[1] - BLEND[0])))?;
        share.clip_magnitudes(T::one())?;
        self.vectors.subtract(blurred)?;
        self.vectors.multiply(&share)?;
        self.vectors.add(blurred)
    }
}

/// Blurred coil images of a `region`'s spectrum times the distance from the centre, with a norm of 1. Where two
/// parts of the object overlap, the first set follows their blurred sum, and only their detail tells them apart.
fn detail<T: Real>(region: &Region, grid: &[usize], device: &Device) -> Result<Array<T>> {
    let lengths = region.lengths();
    let distances = ArrayD::from_shape_fn(lengths, |cell: IxDyn| {
        let offsets = cell.slice().iter().zip(lengths);
        let squares: usize = offsets
            .map(|(at, length)| at.abs_diff(length / 2).pow(2))
            .sum();
        T::rounded((squares as f64).sqrt())
    });
    let mut spectra = region.upload(1.0, device)?;
    spectra.multiply(&DeviceArray::from_host(device, &distances)?)?;
    let mut detail = images(&windowed(&spectra, grid)?, grid)?;
    detail.normalise()?;
    Ok(detail)
}

impl MapSettings {
    /// From the `matrices` of this rank's `pixels` on the `coarse` grid.
    pub(super) fn eigenvector_maps<T: Real>(
        &self,
        matrices: Array<T>,
        (coarse, pixels): (&[usize], Range<usize>),
        regions: &[Region],
        reference: &Array<T>,
        coils: &CoilPartition,
    ) -> Result<MapSpectra<T>> {
        let device = reference.device();
        let own_pixels = |mut whole: Array<T>| {
            if whole.entry_len() == pixels.len() {
                whole.reshape(&[coils.total(), pixels.len()])?;
                return Ok(whole);
            }
            let mut own = Array::zeros(device, &[coils.total(), pixels.len()])?;
            own.assign_columns(0, &whole, pixels.start)?;
            Result::Ok(own)
        };
        let mut blurred = own_pixels(self.blurred_maps(regions, reference, coarse)?)?;
        blurred.divide_or_zero(&root_sum_of_squares(&blurred)?)?;
        let strongest = Region::strongest(regions);
        let detail = own_pixels(detail(strongest, coarse, device)?)?;

        let may_need_two = self.sets.is_none() && coils.total() > 1;
        let count = self.sets.unwrap_or(if may_need_two { 2 } else { 1 });
        let mut found = Eigenpairs {
            vectors: Array::zeros(device, &[count, coils.total(), pixels.len()])?,
            values: Vec::new(),
        };
        for set in 0..count {
            let start = if set == 0 { &blurred } else { &detail };
            found.push(found.next(&matrices, start)?)?;
        }
        let mut second = SecondSet::Idle;
        if may_need_two {
            let mut seen = Array::zeros(device, &[1, pixels.len()])?;
            seen.with_shape(&[pixels.len()], |seen| {
                seen.assign_merged(&*found.vectors(1)?, &detail)
            })?;
            let (mut eigenvalues, seen) = (found.values[1].to_host()?, magnitudes(&seen)?);
            let mut plain = images(&strongest.upload::<T>(1.0, device)?, coarse)?;
            plain.unscale(plain.norm()?.into() / (plain.entry_len() as f64).sqrt())?;
            let brightness = magnitudes(&own_pixels(plain)?)?;
            let may_wrap = regions.iter().any(|region| region.may_wrap);
            let judge = |eigenvalues: &ArrayD<T>| {
                let evidence = eigenvalues.iter().zip(&seen).zip(&brightness);
                let evidence = evidence.map(|((&eigenvalue, &detail), &brightness)| Evidence {
                    eigenvalue: eigenvalue.into(),
                    detail,
                    brightness,
                });
                second_set(evidence, (coarse, pixels.start), may_wrap, coils)
            };
            second = judge(&eigenvalues)?;
            if second > SecondSet::Idle && coils.total() > 2 {
                // Noise and errors of the trajectory raise all eigenvalues, and an overlap only two.
                let thirds = found.next(&matrices, &detail)?.values.to_host()?;
                eigenvalues.zip_mut_with(&thirds, |second, &third| {
                    if third.into() > SIGNAL {
                        *second = T::zero();
                    }
                });
                second = judge(&eigenvalues)?;
            }
            if second == SecondSet::Idle {
                found.values.truncate(1);
            }
        }
        drop(matrices);
        let sets = (0..found.values.len()).map(|set| found.get(set));
        let mut sets = sets.collect::<Result<Vec<_>>>()?;
        drop(found);

        let spectra_of = |own: &Array<T>| {
            let mut whole = Array::zeros(device, &[&[own.entries()], coarse].concat())?;
            whole.set_columns(own, pixels.start)?;
            coils.sum(&mut whole)?;
            interpolating_spectra(&whole, &self.shape)
        };
        for set in &mut sets {
            set.turn_to(reference)?;
        }
        sets[0].blend_with(&blurred)?;
        let small = sets.into_iter().map(|mut set| {
            set.values.reshape(&[1, pixels.len()])?;
            Ok(MapSet {
                maps: spectra_of(&set.vectors)?,
                eigenvalues: Some(spectra_of(&DeviceArray::from_real(&set.values)?)?),
            })
        });
        Ok(MapSpectra {
            sets: small.collect::<Result<_>>()?,
            needs_two_sets: second == SecondSet::Needed,
        })
    }
}
