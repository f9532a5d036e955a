//! Total variation, by projected gradient on its dual (Chambolle, 2005).

use super::Prox;
use super::prox::threshold;
use crate::array::check_difference_axes;
use crate::error::{check_count, check_not_negative};
use crate::scalar::real;
use crate::{DeviceArray, Element, Result};

/// `λ Σ |Dx|`, where `D` takes periodic [differences](crate::linalg::Differences).
///
/// Its proximal map is a few iterations that go on from where the last call ended, so it becomes
/// exact as a solver settles. [`Admm`](super::Admm) and [`PrimalDual`](super::PrimalDual) can do
/// without them: give those the differences and [`L1`](super::L1) as a term.
#[derive(Debug)]
#[must_use]
pub struct TotalVariation<E> {
    lambda: f64,
    is_isotropic: bool,
    axes: Option<Vec<usize>>,
    iterations: usize,
    workspace: Option<Workspace<E>>,
}

#[derive(Debug)]
struct Workspace<E> {
    axes: Vec<usize>,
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

    /// One to four axes to take differences along. The default is all.
    pub fn axes(mut self, axes: &[usize]) -> Self {
        (self.axes, self.workspace) = (Some(axes.to_vec()), None);
        self
    }

    /// The iterations in one proximal map. The default is 10; denoising in one call takes hundreds.
    pub fn iterations(mut self, iterations: usize) -> Self {
        self.iterations = iterations;
        self
    }

    fn workspace(&self, like: &DeviceArray<E>) -> Result<Workspace<E>> {
        check_not_negative("lambda", self.lambda)?;
        check_count("iterations", self.iterations)?;
        let axes = (self.axes.clone()).unwrap_or_else(|| (0..like.shape().len()).collect());
        check_difference_axes(like.shape(), &axes)?;
        let dual = DeviceArray::zeros(like.device(), &[&[axes.len()], like.shape()].concat())?;
        Ok(Workspace {
            gradient: dual.zeros_like()?,
            removed: like.zeros_like()?,
            axes,
            dual,
        })
    }
}

impl<E: Element> Prox<E> for TotalVariation<E> {
    fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()> {
        let bound = real::<E>(threshold(self.lambda, step)?);
        let workspace = self
            .workspace
            .take()
            .map_or_else(|| self.workspace(x), Ok)?;
        let Workspace {
            axes,
            dual,
            gradient,
            removed,
        } = self.workspace.insert(workspace);
        x.check_is("x", removed.device(), removed.shape())?;
        // The iteration converges for steps below 2 / ‖D‖², and ‖D‖² is at most 4 for each axis.
        // Nearer that limit, a checkerboard lingers.
        let [dual_step, minus_one] = [0.35 / axes.len() as f64, -1.0].map(real::<E>);
        for _ in 0..self.iterations {
            removed.axpy(minus_one, x)?;
            gradient.assign_differences(removed, axes)?;
            dual.axpy(-dual_step, gradient)?;
            match self.is_isotropic {
                true => dual.clip_jointly(bound)?,
                false => dual.clip_magnitudes(bound)?,
            }
            removed.assign_differences_adjoint(dual, axes)?;
        }
        x.axpy(minus_one, removed)
    }

    fn prepare(&mut self, like: &DeviceArray<E>) -> Result<()> {
        self.workspace = None;
        self.workspace = Some(self.workspace(like)?);
        Ok(())
    }
}
