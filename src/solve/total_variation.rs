//! Total variation, by projected gradient on its dual (Chambolle, 2005).

use ndarray::{Axis, Slice};

use super::Prox;
use super::prox::threshold;
use crate::array::{check_difference_axes, shaped};
use crate::cpu::zeroed_vec;
use crate::error::{check_count, check_not_negative, check_positive};
use crate::scalar::real;
use crate::{DeviceArray, Element, Error, Result};

/// `λ Σ |Dx|`, where `D` takes [differences](crate::linalg::Differences), by default periodic ones.
///
/// Its proximal map is a few iterations that go on from where the last call ended, so it becomes
/// exact as a solver settles. [`Admm`](super::Admm) and [`PrimalDual`](super::PrimalDual) can do
/// without them: give those the differences and [`L1`](super::L1) as a term.
///
/// ```
/// use larmor::solve::{Prox, TotalVariation};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let mut x = DeviceArray::from_host(&Device::cpu(), &array![0f32, 0.0, 8.0, 8.0])?;
/// TotalVariation::isotropic(2.0).periodic(false).iterations(100).prox(&mut x, 1.0)?;
/// assert_eq!(x.to_host()?.round(), array![1.0, 1.0, 7.0, 7.0].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct TotalVariation<E: Element> {
    lambda: f64,
    is_isotropic: bool,
    axes: Option<Vec<usize>>,
    weights: Option<Vec<f64>>,
    is_periodic: bool,
    iterations: usize,
    workspace: Option<Workspace<E>>,
}

#[derive(Debug)]
struct Workspace<E: Element> {
    axes: Vec<usize>,
    /// Of each difference, unless all are 1.
    weights: Option<DeviceArray<E::Real>>,
    dual_step: f64,
    dual: DeviceArray<E>,
    gradient: DeviceArray<E>,
    removed: DeviceArray<E>,
}

impl<E: Element> TotalVariation<E> {
    /// Sums the length of each pixel's gradient. `lambda` is finite, and zero or more.
    pub fn isotropic(lambda: f64) -> Self {
        Self {
            lambda,
            is_isotropic: true,
            axes: None,
            weights: None,
            is_periodic: true,
            iterations: 10,
            workspace: None,
        }
    }

    /// Sums the magnitude of each difference.
    pub fn anisotropic(lambda: f64) -> Self {
        Self {
            is_isotropic: false,
            ..Self::isotropic(lambda)
        }
    }

    /// Sums the magnitude of each change from one frame to the next, along the first axis. The last
    /// frame is not tied to the first.
    pub fn temporal(lambda: f64) -> Self {
        Self::anisotropic(lambda).axes(&[0]).periodic(false)
    }

    /// One to four axes to take differences along. The default is all.
    pub fn axes(mut self, axes: &[usize]) -> Self {
        (self.axes, self.workspace) = (Some(axes.to_vec()), None);
        self
    }

    /// Multiplies the differences along each of the [axes](Self::axes), for pixels of unequal sides or
    /// to weigh time against space. The default is 1.
    pub fn axis_weights(mut self, weights: &[f64]) -> Self {
        (self.weights, self.workspace) = (Some(weights.to_vec()), None);
        self
    }

    /// Whether the difference from an axis's last element to its first counts. By default it does.
    pub fn periodic(mut self, periodic: bool) -> Self {
        (self.is_periodic, self.workspace) = (periodic, None);
        self
    }

    /// The iterations in one proximal map. The default is 10; denoising in one call takes hundreds.
    pub fn iterations(mut self, iterations: usize) -> Self {
        self.iterations = iterations;
        self
    }

    fn new_workspace(&self, like: &DeviceArray<E>) -> Result<Workspace<E>> {
        check_not_negative("lambda", self.lambda)?;
        check_count("iterations", self.iterations)?;
        let axes = self
            .axes
            .clone()
            .unwrap_or_else(|| (0..like.shape().len()).collect());
        check_difference_axes(like.shape(), &axes)?;
        let dual = DeviceArray::zeros(like.device(), &[&[axes.len()], like.shape()].concat())?;
        let weights = self
            .weights
            .clone()
            .unwrap_or_else(|| vec![1.0; axes.len()]);
        if weights.len() != axes.len() {
            return Err(Error::shape("weights", &[weights.len()], &[axes.len()]));
        }
        for &weight in weights.iter() {
            check_positive("weights", weight)?;
        }
        let is_plain = self.is_periodic && self.weights.is_none();
        Ok(Workspace {
            weights: (!is_plain)
                .then(|| self.weight_of_each(like, &axes, &weights))
                .transpose()?,
            // The iteration converges for steps below 2 / ‖D‖², and ‖D‖² is at most 4 for each axis of
            // weight 1. Nearer that limit, a checkerboard lingers.
            dual_step: 0.35 / weights.iter().map(|weight| weight * weight).sum::<f64>(),
            gradient: dual.zeros_like()?,
            removed: like.zeros_like()?,
            axes,
            dual,
        })
    }

    fn weight_of_each(
        &self,
        like: &DeviceArray<E>,
        axes: &[usize],
        weights: &[f64],
    ) -> Result<DeviceArray<E::Real>> {
        let shape = [&[axes.len()], like.shape()].concat();
        let mut all = shaped(&shape, zeroed_vec(axes.len() * like.len())?)?;
        for ((mut along, &axis), &weight) in all.outer_iter_mut().zip(axes).zip(weights) {
            let length = along.len_of(Axis(axis));
            // Without the period, the difference from the last element to the first keeps the weight 0.
            let counted = if self.is_periodic {
                length
            } else {
                length.saturating_sub(1)
            };
            along
                .slice_axis_mut(Axis(axis), Slice::from(..counted))
                .fill(real::<E>(weight));
        }
        DeviceArray::from_host(like.device(), &all)
    }
}

impl<E: Element> Prox<E> for TotalVariation<E> {
    fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()> {
        let bound = real::<E>(threshold(self.lambda, step)?);
        let workspace = match self.workspace.take() {
            Some(kept) => kept,
            None => self.new_workspace(x)?,
        };
        let Workspace {
            axes,
            weights,
            dual_step,
            dual,
            gradient,
            removed,
        } = self.workspace.insert(workspace);
        x.check_is("x", removed.device(), removed.shape())?;
        let dual_step = real::<E>(*dual_step);
        for _ in 0..self.iterations {
            removed.subtract(x)?;
            gradient.assign_differences(removed, axes)?;
            if let Some(weights) = weights.as_ref() {
                gradient.multiply(weights)?;
            }
            dual.axpy(-dual_step, gradient)?;
            if self.is_isotropic {
                dual.clip_jointly(bound)?
            } else {
                dual.clip_magnitudes(bound)?
            }
            let weighted = match weights {
                Some(weights) => {
                    gradient.assign_product(weights, dual)?;
                    &*gradient
                }
                None => &*dual,
            };
            removed.assign_differences_adjoint(weighted, axes)?;
        }
        x.subtract(removed)
    }

    fn prepare(&mut self, like: &DeviceArray<E>) -> Result<()> {
        self.workspace = None;
        self.workspace = Some(self.new_workspace(like)?);
        Ok(())
    }
}
