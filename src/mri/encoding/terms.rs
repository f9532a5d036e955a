//! The normal operator with frames or off-resonance, as a sum of Toeplitz operators.
//!
//! A sample couples two pixels by the product of their signals, and two components by the product of
//! its frame's basis vector with itself. A few times and a few frames span all such products, with
//! real shares that go into the samples' weights. So each term is an ordinary weighted convolution of
//! the image at one of those times in one of those frames.

use ndarray::{Array2, Axis, aview1};
use num_complex::Complex64;

use super::convolutions::CoilConvolutions;
use super::{Encoder, SignalModel};
use crate::array::{Mixing, Scratch};
use crate::cpu::check_available;
use crate::fft::convolution::Extent;
use crate::linalg::{Operator, Weights};
use crate::mri::Array;
use crate::mri::off_resonance::Segments;
use crate::mri::skeleton::Skeleton;
use crate::nufft::{Lags, Regularity};
use crate::scalar::narrowed;
use crate::{Complex, DeviceArray, Normal, NormalBuilder, Real, Result};

/// The share of the tolerance that the times have, and the frames.
const TOLERANCE_SHARE: f64 = 1.0 / 4.0;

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

/// The frames and the times that have a term.
struct ChosenTerms<'a> {
    /// Absent without a basis.
    frames: Option<Skeleton>,
    /// Absent without off-resonance.
    segments: Option<Segments<'a>>,
}

impl<'a> ChosenTerms<'a> {
    /// `None` if a part of the trajectory needs more than `most` terms.
    fn of(model: &'a SignalModel, most: usize) -> Option<Self> {
        let tolerance = TOLERANCE_SHARE * model.tolerance;
        let mut choice = Self {
            frames: None,
            segments: None,
        };
        if let Some(basis) = &model.basis {
            choice.frames = Some(spanning_frames(basis, tolerance, most)?);
        }
        let frames = choice.frame_count();
        if !(1..=most).contains(&frames) {
            return None;
        }
        if let Some(off_resonance) = &model.off_resonance {
            choice.segments = Some(Segments::of_products(
                off_resonance,
                tolerance,
                most / frames,
            )?);
        }
        Some(choice)
    }

    fn frame_count(&self) -> usize {
        self.frames.as_ref().map_or(1, |frames| frames.rows.len())
    }

    /// Calls `visit` with the weights of each term of one part, whose `samples` have the weights `own`.
    fn for_each_term<T: Real>(
        &self,
        model: &SignalModel,
        samples: &[usize],
        own: &DeviceArray<T>,
        mut visit: impl FnMut(&DeviceArray<T>) -> Result<()>,
    ) -> Result<()> {
        let in_time = match &self.segments {
            Some(segments) => {
                let shares = segments.in_time(samples)?;
                Some(DeviceArray::<T>::from_host(own.device(), &shares)?)
            }
            None => None,
        };
        let mut of_frame = own.try_clone()?;
        let mut of_term = own.zeros_like()?;
        for frame in 0..self.frame_count() {
            if let (Some(spanning), Some(frames)) = (&self.frames, &model.frames) {
                let shares = frames.spread(|other| T::rounded(spanning.shares[[other, frame]]))?;
                of_frame.copy_from_host(&aview1(&shares))?;
                of_frame.multiply(own)?;
            }
            let Some(in_time) = &in_time else {
                visit(&of_frame)?;
                continue;
            };
            for segment in 0..in_time.shape()[0] {
                of_term.assign_part(in_time, segment * own.len())?;
                of_term.multiply(&of_frame)?;
                visit(&of_term)?;
            }
        }
        Ok(())
    }
}

impl<T: Real> Encoder<'_, T> {
    /// `None` if they would take longer than `seconds`.
    pub(super) fn terms(
        &self,
        model: &SignalModel,
        weights: Weights<'_, Self>,
        seconds: f64,
    ) -> Result<Option<Terms<T>>> {
        let (coils, device) = (self.coils_at_once(), self.device());
        let first = model.trajectory_of(0)?;
        let regularity = self.regularity(model, weights)?;
        let builder: NormalBuilder<'_, T> = Normal::builder(&model.shape, &first)
            .tolerance(model.tolerance)
            .reproducible(model.reproducible)
            .regularity(regularity);
        let most = builder.most_members(coils, seconds, device)? / model.parts();
        let Some(choice) = ChosenTerms::of(model, most) else {
            return Ok(None);
        };

        let segments = choice.segments.as_ref().map(Segments::count);
        let extent = Extent {
            members: model.parts() * choice.frame_count() * segments.unwrap_or(1),
            runs_all: model.sets.is_none() && segments.is_none() && model.frames.is_some(),
            ..builder.extent(coils, model.sets.is_none())
        };
        let at_once = regularity == Regularity::Scattered
            && segments.is_none()
            && Lags::<T>::take_frames_at_once(
                &model.shape,
                model.parts(),
                model.reproducible,
                device,
            )?;
        let family = if let Some(frames) = model.separate_frames().filter(|_| at_once) {
            builder.family_of_frames(
                extent,
                &model.trajectory,
                &frames.labels()?,
                weights,
                device,
            )?
        } else {
            let mut planner = builder.planner(extent, device)?;
            for part in 0..model.parts() {
                if part > 0 {
                    planner.set_points(&model.trajectory_of(part)?.into())?;
                }
                let samples = model.samples_of(part);
                let own = self.weights_of(part, samples.len(), weights)?;
                choice
                    .for_each_term(model, &samples, &own, |weights| planner.add(Some(weights)))?;
            }
            planner.finish()?
        };

        let signals = choice.segments.iter().flat_map(|segments| {
            (0..segments.count())
                .map(|segment| DeviceArray::from_host(device, &segments.in_space(segment)?))
        });
        let signals = signals.collect::<Result<_>>()?;
        let subspace = match (&model.basis, choice.frames) {
            (Some(basis), Some(spanning)) => {
                let rows = basis.select(Axis(0), &spanning.rows).mapv(narrowed);
                let shape = [vec![rows.nrows()], model.sets_shape()].concat();
                Some(SpanningFrames {
                    basis: DeviceArray::from_host(device, &rows)?,
                    before: Scratch::new(device, &shape)?,
                    after: Scratch::new(device, &shape)?,
                })
            }
            _ => None,
        };
        let scratch = || Scratch::new(device, &model.sets_shape());
        Ok(Some(Terms {
            frame: scratch()?,
            sum: scratch()?,
            signal: scratch()?,
            term: scratch()?,
            convolutions: CoilConvolutions::new(family, &self.groups)?,
            signals,
            subspace,
        }))
    }

    /// What all terms' weights have in common. They are the `weights` times a factor for each frame and for each time.
    fn regularity(&self, model: &SignalModel, weights: Weights<'_, Self>) -> Result<Regularity> {
        let frames = match &model.frames {
            _ if !self.sampler().is_cartesian() => return Ok(Regularity::Scattered),
            Some(frames) if model.off_resonance.is_none() => frames,
            _ => return Ok(Regularity::Lattice),
        };
        let weights = weights.map(DeviceArray::to_host).transpose()?;
        let mut least = Regularity::EvenLines;
        for frame in 0..frames.count() {
            let samples: Vec<_> = frames.samples_of(frame).collect();
            let weight = |at: usize| {
                weights
                    .as_ref()
                    .map_or(T::one(), |weights| weights[samples[at]])
            };
            let trajectory = frames.trajectory(frame, &model.trajectory)?;
            least = least.min(Regularity::of(
                &model.shape,
                &trajectory,
                model.tolerance,
                weight,
            )?);
        }
        Ok(least)
    }

    /// The weights of one part's `samples`.
    fn weights_of(
        &self,
        part: usize,
        samples: usize,
        weights: Weights<'_, Self>,
    ) -> Result<DeviceArray<T>> {
        let mut own = DeviceArray::zeros(self.device(), &[samples])?;
        let series = self.transforms.series.as_ref();
        match (weights, series.and_then(|series| series.selection(part))) {
            (None, _) => own.fill(T::one())?,
            (Some(weights), None) => own.assign(weights)?,
            (Some(weights), Some(selection)) => own.assign_selected(selection, weights)?,
        }
        Ok(own)
    }
}

/// The few frames that stand for all of a subspace's.
struct SpanningFrames<T> {
    basis: Array<T>,
    /// The frames, before and after their convolutions.
    before: Scratch<Complex<T>>,
    after: Scratch<Complex<T>>,
}

/// One convolution for each frame and segment, in that order.
pub(super) struct Terms<T> {
    convolutions: CoilConvolutions<T>,
    /// Of each pixel at each segment's time. Empty without off-resonance.
    signals: Vec<Array<T>>,
    subspace: Option<SpanningFrames<T>>,
    /// One frame, and the sum of its terms.
    frame: Scratch<Complex<T>>,
    sum: Scratch<Complex<T>>,
    /// That frame at one segment's time, and its convolution.
    signal: Scratch<Complex<T>>,
    term: Scratch<Complex<T>>,
}

impl<T: Real> Terms<T> {
    pub fn apply(&self, maps: &Array<T>, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let Some(SpanningFrames {
            basis,
            before,
            after,
        }) = &self.subspace
        else {
            return self.filter_frames(maps, x, y);
        };
        let mixing = Mixing::new(basis, [basis.shape()[0], basis.shape()[1]], 1);
        before.lend(|frames| {
            frames.mix(mixing, x)?;
            after.lend(|filtered| {
                self.filter_frames(maps, frames, filtered)?;
                y.mix(mixing.adjoint(), filtered)
            })
        })
    }

    /// The sum of each frame's terms.
    fn filter_frames(&self, maps: &Array<T>, frames: &Array<T>, out: &mut Array<T>) -> Result<()> {
        if self.convolutions.family.runs_all() {
            return self.convolutions.family.apply_all(maps, frames, out);
        }
        self.frame.lend(|image| {
            self.sum.lend(|sum| {
                for frame in 0..frames.len() / image.len() {
                    image.assign_part(frames, frame * image.len())?;
                    self.filter(maps, frame, image, sum)?;
                    out.set_part(sum, frame * image.len())?;
                }
                Ok(())
            })
        })
    }

    /// `sum = Σ conj(e[s]) · convolution[frame, s](e[s] · image)`, over the segments' signals `e`.
    fn filter(
        &self,
        maps: &Array<T>,
        frame: usize,
        image: &Array<T>,
        sum: &mut Array<T>,
    ) -> Result<()> {
        if self.signals.is_empty() {
            return self.convolutions.apply(frame, maps, image, sum);
        }
        sum.fill(Complex::from(T::zero()))?;
        self.signal.lend(|signal| {
            self.term.lend(|term| {
                for (segment, factors) in self.signals.iter().enumerate() {
                    let convolution = frame * self.signals.len() + segment;
                    signal.assign_product(factors, image)?;
                    self.convolutions.apply(convolution, maps, signal, term)?;
                    term.multiply_conj(factors)?;
                    sum.add(term)?;
                }
                Ok(())
            })
        })
    }
}
