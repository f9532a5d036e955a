//! The operator behind `Encoding` and `Sense`: coil maps, and transforms that can serve other maps too.

use std::sync::Arc;

use super::readout::Readout;
use super::series::Series;
use super::{MapSource, SignalModel};
use crate::array::{DeviceView, Feed};
use crate::linalg::{BoxedOperator, Operator, Weights, check_weights};
use crate::mri::Array;
use crate::mri::partition::{CoilGroups, MemoryNeed};
use crate::nufft::Sampler;
use crate::{Complex, Device, DeviceArray, Nufft, Ranks, Real, Result};

pub(in crate::mri) struct Encoder<'a, T> {
    pub(super) groups: CoilGroups<'a, T>,
    pub(super) transforms: Arc<Transforms<T>>,
}

/// The plans for one group of coils. They depend on the sampling pattern, and not on the maps.
pub(in crate::mri) struct Transforms<T> {
    pub(super) readout: Readout<T>,
    /// Absent for one image.
    pub(super) series: Option<Series<T>>,
    /// Absent without frames or off-resonance.
    pub(super) model: Option<SignalModel>,
    pub(super) reproducible: bool,
    group_size: usize,
    ndim: usize,
    input_shape: Vec<usize>,
    sample_count: usize,
}

/// The largest groups that fit beside `maps`.
fn group_size<T: Real>(maps: &Array<T>, need: &MemoryNeed, device: &Device) -> Result<usize> {
    let waiting = if maps.device() == device {
        0
    } else {
        maps.bytes()
    };
    need.group_size(maps.entries(), waiting)
}

impl<T: Real> Encoder<'static, T> {
    /// On a plan of the caller's, whose batch is the number of `maps`.
    pub fn of_nufft(mut nufft: Nufft<T>, maps: &MapSource<'_, T>) -> Result<Self> {
        let device = &nufft.device().clone();
        let image = nufft.shape().to_vec();
        let (coils, samples) = (nufft.batch(), nufft.sample_count());
        let (sets, _) = maps.sets_and_coils(image.len());
        let input_shape = [sets.as_slice(), &image].concat();
        maps.check(coils, &image, device)?;
        let need =
            MemoryNeed::new::<T>(&image, samples, nufft.is_reproducible(), device).with_sets(sets);
        let divide = |size: Option<usize>| {
            let maps = maps.place(&image, &need, device)?;
            let size = match size {
                Some(size) => size,
                None => group_size(&maps, &need, device)?,
            };
            CoilGroups::new(
                maps,
                size,
                image.len(),
                input_shape.clone(),
                samples,
                &Ranks::single(),
                device,
            )
        };
        let mut smaller = None;
        let copies_maps = !maps.is_on(device) || sets.is_some();
        if !need.fits_at_once(coils, copies_maps)? {
            // Drop the old plan first, so that its memory counts when the coil groups are sized.
            nufft = nufft.with_batch(|| Ok(smaller.insert(divide(None)?).size()))?;
        }
        let groups = match smaller {
            Some(groups) => groups,
            None => divide(Some(coils))?,
        };
        let transforms = Transforms {
            reproducible: nufft.is_reproducible(),
            readout: Readout::of_nufft(nufft, &groups)?,
            series: None,
            model: None,
            group_size: groups.size(),
            ndim: image.len(),
            input_shape,
            sample_count: samples,
        };
        Ok(Self {
            groups,
            transforms: Arc::new(transforms),
        })
    }
}

impl<'a, T: Real> Encoder<'a, T> {
    /// Plans a checked `model`, for as many coils at a time as fit. `maps` gives this rank's.
    pub fn plan(
        model: SignalModel,
        maps: impl FnOnce(&MemoryNeed) -> Result<DeviceView<'a, Complex<T>>>,
        ranks: &Ranks,
        device: &Device,
    ) -> Result<Self> {
        let (segments, samples) = (model.segments()?, model.trajectory.len());
        let need = MemoryNeed::new::<T>(&model.shape, samples, model.reproducible, device)
            .with_images(model.images().unwrap_or(1))
            .with_sets(model.sets)
            .with_segments(segments.as_ref().map_or(1, |segments| segments.count()));
        let maps = maps(&need)?;
        let size = group_size(&maps, &need, device)?;
        let ndim = model.shape.len();
        let groups = CoilGroups::new(
            maps,
            size,
            ndim,
            model.input_shape(),
            samples,
            ranks,
            device,
        )?;
        let is_plain = model.frames.is_none() && model.off_resonance.is_none();
        let transforms = Transforms {
            series: Series::new(&model, &groups)?,
            readout: Readout::new(&model, segments, &groups)?,
            reproducible: model.reproducible,
            group_size: size,
            ndim,
            input_shape: model.input_shape(),
            sample_count: samples,
            model: (!is_plain).then_some(model),
        };
        Ok(Self {
            groups,
            transforms: Arc::new(transforms),
        })
    }

    /// Other `maps` on `transforms` that are planned already.
    pub fn with_transforms(
        transforms: &Arc<Transforms<T>>,
        maps: DeviceView<'a, Complex<T>>,
        ranks: &Ranks,
        device: &Device,
    ) -> Result<Self> {
        let (size, input_shape) = (transforms.group_size, transforms.input_shape.clone());
        let samples = transforms.sample_count;
        Ok(Self {
            groups: CoilGroups::new(
                maps,
                size,
                transforms.ndim,
                input_shape,
                samples,
                ranks,
                device,
            )?,
            transforms: Arc::clone(transforms),
        })
    }

    pub fn transforms(&self) -> &Arc<Transforms<T>> {
        &self.transforms
    }

    pub fn maps(&self) -> &Array<T> {
        self.groups.maps.whole()
    }

    pub fn coils_at_once(&self) -> usize {
        self.groups.size()
    }

    pub fn segment_count(&self) -> Option<usize> {
        self.transforms.readout.segments()
    }

    pub fn sampler(&self) -> &Sampler<T> {
        &self.transforms.readout.sampler
    }

    pub fn set_ranks(&mut self, ranks: &Ranks) {
        self.groups.ranks = ranks.clone();
    }

    /// Calls `visit` with the number of each group's first coil, and its part of `A x` less any `y`.
    /// Zeros fill the last group.
    pub fn for_each_residual(
        &self,
        x: &Array<T>,
        y: Option<&Array<T>>,
        mut visit: impl FnMut(usize, &mut Array<T>) -> Result<()>,
    ) -> Result<()> {
        let y = y.map(|y| self.feed(y)).transpose()?;
        let scratch = self.groups.samples_scratch()?;
        self.groups.for_each(|index, maps| {
            scratch.lend(|samples| {
                self.forward_group(maps, x, samples)?;
                if let Some(y) = &y {
                    y.lend(index, |y| samples.subtract(y))?;
                }
                visit(index * self.coils_at_once(), samples)
            })
        })
    }

    fn feed<'y>(&self, y: &'y Array<T>) -> Result<Feed<'y, Complex<T>>> {
        y.check_reaches("y", self.device(), &self.groups.output_shape)?;
        Feed::new(y, self.device(), self.coils_at_once())
    }

    pub(super) fn forward_group(
        &self,
        maps: &Array<T>,
        x: &Array<T>,
        y: &mut Array<T>,
    ) -> Result<()> {
        let readout = &self.transforms.readout;
        match &self.transforms.series {
            Some(series) => series.forward(readout, maps, x, y),
            None => readout.forward(maps, 0, x, y),
        }
    }

    pub(super) fn adjoint_group(
        &self,
        maps: &Array<T>,
        y: &Array<T>,
        x: &mut Array<T>,
    ) -> Result<()> {
        let readout = &self.transforms.readout;
        match &self.transforms.series {
            Some(series) => series.adjoint(readout, maps, y, x),
            None => readout.adjoint(maps, 0, y, x),
        }
    }

    fn check(&self, x: &Array<T>, y: &Array<T>) -> Result<()> {
        self.check_images("x", x)?;
        y.check_is("y", self.device(), &self.groups.output_shape)
    }

    pub(super) fn check_images(&self, argument: &'static str, x: &Array<T>) -> Result<()> {
        x.check_is(argument, self.device(), &self.groups.input_shape)
    }
}

impl<T: Real> Operator for Encoder<'_, T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        &self.groups.device
    }

    fn input_shape(&self) -> Vec<usize> {
        self.groups.input_shape.clone()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.groups.output_shape.to_vec()
    }

    fn ranks(&self) -> &Ranks {
        &self.groups.ranks
    }

    fn forward_into(&self, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        self.check(x, y)?;
        self.groups.for_each(|index, maps| {
            if self.groups.is_one_group() {
                return self.forward_group(maps, x, y);
            }
            self.groups.samples_scratch()?.lend(|samples| {
                self.forward_group(maps, x, samples)?;
                y.set_group(samples, index)
            })
        })
    }

    fn adjoint_into(&self, y: &Array<T>, x: &mut Array<T>) -> Result<()> {
        self.check(x, y)?;
        self.groups.sum(x, |index, maps, x| {
            if self.groups.is_one_group() {
                return self.adjoint_group(maps, y, x);
            }
            self.groups.samples_scratch()?.lend(|samples| {
                samples.assign_group(y, index)?;
                self.adjoint_group(maps, samples, x)
            })
        })
    }

    fn normal<'a>(&'a self, weights: Weights<'a, Self>) -> Result<BoxedOperator<'a, Complex<T>>> {
        check_weights(self, weights)?;
        self.normal_with(self.plan_toeplitz(weights, 0)?, weights)
    }

    fn round_trip<'a>(
        &'a self,
        weights: Weights<'a, Self>,
    ) -> Result<BoxedOperator<'a, Complex<T>>> {
        check_weights(self, weights)?;
        self.normal_with(None, weights)
    }

    fn back_project(&self, y: &Array<T>, weights: Weights<'_, Self>) -> Result<Array<T>> {
        check_weights(self, weights)?;
        let y = self.feed(y)?;
        let weights = self.groups.weights(weights)?;
        let mut x = DeviceArray::zeros(self.device(), &self.groups.input_shape)?;
        self.groups.sum(&mut x, |index, maps, x| {
            y.lend(index, |y| {
                weights.lend(index, |weights| match weights {
                    None => self.adjoint_group(maps, y, x),
                    Some(weights) => self.groups.samples_scratch()?.lend(|weighted| {
                        weighted.assign_product(weights, y)?;
                        self.adjoint_group(maps, weighted, x)
                    }),
                })
            })
        })?;
        Ok(x)
    }
}

/// Makes an operator of a public type whose only field is an [`Encoder`].
macro_rules! delegate_operator {
    ($public:ident) => {
        const _: () = {
            use $crate::linalg::{Array, BoxedOperator, Operator, Weights};
            use $crate::{Complex, Device, Ranks, Real, Result};

            impl<T: Real> Operator for $public<T> {
                type Element = Complex<T>;

                fn device(&self) -> &Device {
                    self.0.device()
                }

                fn input_shape(&self) -> Vec<usize> {
                    self.0.input_shape()
                }

                fn output_shape(&self) -> Vec<usize> {
                    self.0.output_shape()
                }

                fn ranks(&self) -> &Ranks {
                    self.0.ranks()
                }

                fn forward_into(&self, x: &Array<Self>, y: &mut Array<Self>) -> Result<()> {
                    self.0.forward_into(x, y)
                }

                fn adjoint_into(&self, y: &Array<Self>, x: &mut Array<Self>) -> Result<()> {
                    self.0.adjoint_into(y, x)
                }

                /// By Toeplitz embedding with the maps fused in, where that is faster and fits. That
                /// needs a tolerance of 1e-4 or less, and weights that all coils share. With a basis,
                /// its time does not depend on the number of frames.
                fn normal<'a>(
                    &'a self,
                    weights: Weights<'a, Self>,
                ) -> Result<BoxedOperator<'a, Complex<T>>> {
                    self.0.normal(weights)
                }

                fn round_trip<'a>(
                    &'a self,
                    weights: Weights<'a, Self>,
                ) -> Result<BoxedOperator<'a, Complex<T>>> {
                    self.0.round_trip(weights)
                }

                /// `y` may be on [the CPU](crate::Device::cpu), and then streams to a GPU.
                fn back_project(
                    &self,
                    y: &Array<Self>,
                    weights: Weights<'_, Self>,
                ) -> Result<Array<Self>> {
                    self.0.back_project(y, weights)
                }
            }
        };
    };
}

pub(in crate::mri) use delegate_operator;
