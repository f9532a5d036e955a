//! The normal operator of an encoding, by the fastest method that fits.

use std::sync::Arc;

use super::groups::GroupWeights;
use super::terms::Terms;
use super::{Encoding, Sampler};
use crate::array::Scratch;
use crate::linalg::{BoxedOperator, Operator, Weights};
use crate::mri::Array;
use crate::nufft::{Family, if_feasible};
use crate::{Complex, Device, Real, Result};

pub(super) struct EncodingNormal<'a, T> {
    encoding: &'a Encoding<T>,
    method: Method<'a, T>,
}

/// For one group of coils.
enum Method<'a, T> {
    /// With room for the samples.
    ThereAndBack(GroupWeights<'a, T>, Arc<Scratch<Complex<T>>>),
    Toeplitz(Family<T>),
    Terms(Box<Terms<T>>),
    /// The transform's own normal operator, and room for its result.
    ByCoil(BoxedOperator<'a, Complex<T>>, Scratch<Complex<T>>),
}

impl<T: Real> Encoding<T> {
    pub(super) fn there_and_back<'a>(
        &'a self,
        weights: Weights<'a, Self>,
    ) -> Result<EncodingNormal<'a, T>> {
        Ok(EncodingNormal {
            encoding: self,
            method: Method::ThereAndBack(
                self.groups.weights(weights)?,
                self.groups.samples_room()?,
            ),
        })
    }

    pub(super) fn fastest_normal<'a>(
        &'a self,
        weights: Weights<'a, Self>,
    ) -> Result<EncodingNormal<'a, T>> {
        let leaves_room =
            |method| (self.device().make_room(self.groups.spare_bytes())).map(|()| method);
        let method = (self.toeplitz(weights)).and_then(|found| found.map(leaves_room).transpose());
        let method = if_feasible(method, self.reproducible)?.flatten();
        let encoding = self;
        method.map_or_else(
            || self.there_and_back(weights),
            |method| Ok(EncodingNormal { encoding, method }),
        )
    }

    fn toeplitz<'a>(&'a self, weights: Weights<'a, Self>) -> Result<Option<Method<'a, T>>> {
        let [coils, samples] = self.groups.output_shape;
        if coils == 0 || weights.is_some_and(|weights| weights.shape() != [samples]) {
            return Ok(None);
        }
        Ok(match (&self.model, self.sampler()) {
            (Some(model), sampler) => {
                let seconds = model.images().unwrap_or(1) as f64 * sampler.seconds();
                (self.terms(model, weights, seconds)?).map(|terms| Method::Terms(Box::new(terms)))
            }
            (None, Sampler::Whole(nufft)) => nufft.family(weights, true)?.map(Method::Toeplitz),
            (None, Sampler::Stacked(stack)) => {
                let room = Scratch::new(self.device(), &stack.input_shape())?;
                Some(Method::ByCoil(stack.normal(weights)?, room))
            }
        })
    }
}

impl<T: Real> Operator for EncodingNormal<'_, T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.encoding.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        self.encoding.input_shape()
    }

    fn output_shape(&self) -> Vec<usize> {
        self.encoding.input_shape()
    }

    fn forward_into(&self, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let encoding = self.encoding;
        encoding.check_images("x", x)?;
        encoding.check_images("y", y)?;
        encoding.groups.sum(y, |index, maps, y| match &self.method {
            Method::ThereAndBack(weights, room) => room.lend(|samples| {
                encoding.forward_group(maps, x, samples)?;
                weights.lend(index, |weights| {
                    weights.map_or(Ok(()), |weights| samples.multiply(weights))
                })?;
                encoding.adjoint_group(maps, samples, y)
            }),
            Method::Toeplitz(family) => family.apply(0, maps, x, y),
            Method::Terms(terms) => terms.apply(maps, x, y),
            Method::ByCoil(normal, room) => encoding.readout.coil_images.lend(|images| {
                images.assign_distributed(maps, x)?;
                room.lend(|results| {
                    normal.forward_into(images, results)?;
                    y.assign_merged(maps, results)
                })
            }),
        })
    }

    fn adjoint_into(&self, y: &Array<T>, x: &mut Array<T>) -> Result<()> {
        self.forward_into(y, x)
    }
}
