//! The normal operator with frames or off-resonance, as a sum of Toeplitz operators.
//!
//! A sample couples two pixels by the product of their signals, and two components by the product of
//! its frame's basis vector with itself. A few times and a few frames span all such products, with
//! real shares that go into the samples' weights. So each term is an ordinary weighted convolution of
//! the image at one of those times in one of those frames.

use ndarray::{Array2, Axis, aview1};
use num_complex::Complex64;

use super::{Encoding, Model};
use crate::array::{Mixing, Scratch};
use crate::cpu::check_available;
use crate::linalg::{Operator, Weights};
use crate::mri::Array;
use crate::mri::off_resonance::Segments;
use crate::mri::skeleton::Skeleton;
use crate::nufft::Family;
use crate::scalar::narrowed;
use crate::{Complex, DeviceArray, Normal, NormalBuilder, Real, Result};

/// The share of the tolerance that the times have, and the frames.
const SHARE: f64 = 1.0 / 4.0;

/// The frames whose products span those of all, relative to each component's own size.
/// `None` if they are more than `most`, or the products do not fit in memory.
fn spanning_frames(basis: &Array2<Complex64>, tolerance: f64, most: usize) -> Option<Skeleton> {
    let (frames, components) = basis.dim();
    check_available(frames as u64 * (components * components * size_of::<f64>()) as u64).ok()?;
    let sizes = basis.map_axis(Axis(0), |column| {
        column.fold(0.0f64, |norm, z| norm.hypot(z.norm()))
    });
    let scaled =
        basis / &sizes.mapv(|norm| Complex64::from((norm / (frames as f64).sqrt()).max(1e-150)));
    let product = |(frame, pair): (usize, usize)| {
        let [row, column] = [pair / components, pair % components];
        let Complex { re, im } = scaled[[frame, row]].conj() * scaled[[frame, column]];
        if row <= column { re } else { im }
    };
    Skeleton::of(
        Array2::from_shape_fn((frames, components * components), product),
        tolerance,
        most,
    )
}

impl<T: Real> Encoding<T> {
    /// `None` if they would take longer than `seconds`.
    pub(super) fn terms(
        &self,
        model: &Model,
        weights: Weights<'_, Self>,
        seconds: f64,
    ) -> Result<Option<Terms<T>>> {
        let (coils, device) = (self.coils_at_once(), self.device());
        let first = model.trajectory_of(0)?;
        let builder: NormalBuilder<'_, T> = (Normal::builder(&model.shape, &first))
            .tolerance(model.tolerance)
            .reproducible(model.reproducible);
        let most = builder.most_members(coils, seconds, device)? / model.parts();
        let tolerance = SHARE * model.tolerance;
        let spanning = model
            .basis
            .as_ref()
            .map(|basis| spanning_frames(basis, tolerance, most));
        let count = spanning
            .as_ref()
            .map_or(Some(1), |frames| Some(frames.as_ref()?.rows.len()));
        let Some(count) = count.filter(|count| (1..=most).contains(count)) else {
            return Ok(None);
        };
        let segments = match (model.off_resonance.as_ref())
            .map(|model| Segments::of_products(model, tolerance, most / count))
        {
            Some(None) => return Ok(None),
            segments => segments.flatten(),
        };
        let spanning = spanning.flatten();

        let mut planner = builder.family(coils, device)?;
        for part in 0..model.parts() {
            if part > 0 {
                planner.set_points(&model.trajectory_of(part)?)?;
            }
            let samples = model.samples_of(part);
            let in_time = (segments.as_ref())
                .map(|segments| DeviceArray::<T>::from_host(device, &segments.in_time(&samples)?));
            let (in_time, own) = (
                in_time.transpose()?,
                self.weights_of(part, samples.len(), weights)?,
            );
            let [mut of_frame, mut of_term] = [own.try_clone()?, own.zeros_like()?];
            for frame in 0..count {
                if let (Some(spanning), Some(frames)) = (&spanning, &model.frames) {
                    let shares =
                        frames.spread(|other| T::rounded(spanning.shares[[other, frame]]))?;
                    of_frame.copy_from_host(&aview1(&shares))?;
                    of_frame.multiply(&own)?;
                }
                let Some(in_time) = &in_time else {
                    planner.add(Some(&of_frame))?;
                    continue;
                };
                for segment in 0..in_time.shape()[0] {
                    of_term.assign_part(in_time, segment * own.len())?;
                    of_term.multiply(&of_frame)?;
                    planner.add(Some(&of_term))?;
                }
            }
        }

        let signals = segments.iter().flat_map(|segments| {
            (0..segments.count())
                .map(|segment| DeviceArray::from_host(device, &segments.in_space(segment)?))
        });
        let subspace = (model.basis.as_ref().zip(spanning)).map(|(basis, spanning)| {
            let rows = basis.select(Axis(0), &spanning.rows).mapv(narrowed);
            let room = Scratch::new(device, &[&[count], &model.shape[..]].concat())?;
            Ok((DeviceArray::from_host(device, &rows)?, room))
        });
        let (signals, subspace) = (signals.collect::<Result<_>>()?, subspace.transpose()?);
        let [image, sum, signal, term] = [(); 4].map(|()| Scratch::new(device, &model.shape));
        let images = [image?, sum?, signal?, term?];
        Ok(Some(Terms {
            family: planner.finish()?,
            signals,
            subspace,
            images,
        }))
    }

    /// The weights of one part's `samples`.
    fn weights_of(
        &self,
        part: usize,
        samples: usize,
        weights: Weights<'_, Self>,
    ) -> Result<DeviceArray<T>> {
        let mut own = DeviceArray::zeros(self.device(), &[samples])?;
        match (
            weights,
            self.series
                .as_ref()
                .and_then(|series| series.selection(part)),
        ) {
            (None, _) => own.fill(T::one()),
            (Some(weights), None) => own.assign(weights),
            (Some(weights), Some(selection)) => own.assign_selected(selection, weights),
        }?;
        Ok(own)
    }
}

/// The family's members are `[frame, segment]`.
pub(super) struct Terms<T> {
    family: Family<T>,
    /// Of each pixel at each segment's time. Empty without off-resonance.
    signals: Vec<Array<T>>,
    /// The basis at the spanning frames, and room for those.
    subspace: Option<(Array<T>, Scratch<Complex<T>>)>,
    images: [Scratch<Complex<T>>; 4],
}

impl<T: Real> Terms<T> {
    pub fn apply(&self, maps: &Array<T>, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let Some((basis, room)) = &self.subspace else {
            y.assign(x)?;
            return self.filter_frames(maps, y);
        };
        let mixing = Mixing::new(basis, [basis.shape()[0], basis.shape()[1]], 1);
        room.lend(|frames| {
            frames.mix(mixing, x)?;
            self.filter_frames(maps, frames)?;
            y.mix(mixing.adjoint(), frames)
        })
    }

    fn filter_frames(&self, maps: &Array<T>, frames: &mut Array<T>) -> Result<()> {
        let [image, sum, ..] = &self.images;
        image.lend(|image| {
            sum.lend(|sum| {
                (0..frames.len() / image.len()).try_for_each(|frame| {
                    image.assign_part(frames, frame * image.len())?;
                    self.filter(maps, frame, image, sum)?;
                    frames.set_part(sum, frame * image.len())
                })
            })
        })
    }

    fn filter(
        &self,
        maps: &Array<T>,
        frame: usize,
        image: &Array<T>,
        sum: &mut Array<T>,
    ) -> Result<()> {
        if self.signals.is_empty() {
            return self.family.apply(frame, maps, image, sum);
        }
        let [.., signal, term] = &self.images;
        sum.fill(Complex::from(T::zero()))?;
        signal.lend(|signal| {
            term.lend(|term| {
                (self.signals.iter().zip(frame * self.signals.len()..)).try_for_each(
                    |(factors, member)| {
                        signal.assign_product(factors, image)?;
                        self.family.apply(member, maps, signal, term)?;
                        term.multiply_conj(factors)?;
                        sum.add(term)
                    },
                )
            })
        })
    }
}
