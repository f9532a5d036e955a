//! Total generalised variation of second order (Bredies, Kunisch and Pock, 2010), by the primal-dual
//! method of Chambolle and Pock (2011).

use std::f64::consts::FRAC_1_SQRT_2;

use ndarray::Array2;

use super::Prox;
use super::prox::threshold;
use crate::array::{Mixing, check_difference_axes};
use crate::error::{check_count, check_not_negative};
use crate::scalar::real;
use crate::{DeviceArray, Element, Result};

/// The weight of the second order, as in Knoll and others (2011).
const SECOND_ORDER: f64 = 2.0;
const PRIMAL_STEP: f64 = 0.15;

/// `λ · min over v of Σ |Dx - v| + 2 Σ |Ev|`, for periodic [differences](crate::linalg::Differences) `D`
/// and their symmetrised form `E`.
///
/// It keeps edges as [`TotalVariation`](super::TotalVariation) does, but makes no stairs of a slope. Its
/// proximal map is likewise a few iterations that go on from where the last call ended. It holds 16 arrays
/// like `x` for two axes, and 32 for three.
///
/// ```
/// use larmor::solve::{Prox, TotalGeneralisedVariation};
/// use larmor::{Device, DeviceArray, ndarray::Array1};
///
/// let zigzag = |at: usize| at.abs_diff(16) as f32 + [0.3, -0.3][at % 2];
/// let mut x = DeviceArray::from_host(&Device::cpu(), &Array1::from_shape_fn(32, zigzag))?;
/// TotalGeneralisedVariation::new(0.3).iterations(500).prox(&mut x, 1.0)?;
/// let x = x.to_host()?;
/// assert!((x[7] - x[8] - 1.0).abs() < 0.1);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct TotalGeneralisedVariation<E: Element> {
    lambda: f64,
    axes: Option<Vec<usize>>,
    iterations: usize,
    workspace: Option<Workspace<E>>,
}

#[derive(Debug)]
struct Workspace<E: Element> {
    /// Those of `x`, and the same in an array of vectors.
    axes: Vec<usize>,
    vector_axes: Vec<usize>,
    /// From all derivatives of a vector to the distinct ones of their symmetric part, with its norm.
    symmetrise: DeviceArray<E::Real>,
    /// `x` less the result.
    removed: DeviceArray<E>,
    /// `v`.
    slopes: DeviceArray<E>,
    /// The dual variables of the two terms.
    first_dual: DeviceArray<E>,
    second_dual: DeviceArray<E>,
    image: DeviceArray<E>,
    vectors: DeviceArray<E>,
    derivatives: DeviceArray<E>,
    symmetric: DeviceArray<E>,
}

impl<E: Element> TotalGeneralisedVariation<E> {
    /// `lambda` is finite, and zero or more.
    pub fn new(lambda: f64) -> Self {
        Self {
            lambda,
            axes: None,
            iterations: 10,
            workspace: None,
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

    fn new_workspace(&self, like: &DeviceArray<E>) -> Result<Workspace<E>> {
        check_not_negative("lambda", self.lambda)?;
        check_count("iterations", self.iterations)?;
        let axes = self
            .axes
            .clone()
            .unwrap_or_else(|| (0..like.shape().len()).collect());
        check_difference_axes(like.shape(), &axes)?;
        let count = axes.len();
        let pairs: Vec<_> = (0..count)
            .flat_map(|a| (a..count).map(move |b| (a, b)))
            .collect();
        let symmetrise = Array2::from_shape_fn((pairs.len(), count * count), |(pair, entry)| {
            let (a, b) = pairs[pair];
            let is_member = entry == a * count + b || entry == b * count + a;
            real::<E>(f64::from(is_member) * if a == b { 1.0 } else { FRAC_1_SQRT_2 })
        });
        let zeros = |leading: &[usize]| {
            DeviceArray::zeros(like.device(), &[leading, like.shape()].concat())
        };
        Ok(Workspace {
            vector_axes: axes.iter().map(|axis| axis + 1).collect(),
            axes,
            symmetrise: DeviceArray::from_host(like.device(), &symmetrise)?,
            removed: zeros(&[])?,
            slopes: zeros(&[count])?,
            first_dual: zeros(&[count])?,
            second_dual: zeros(&[pairs.len()])?,
            image: zeros(&[])?,
            vectors: zeros(&[count])?,
            derivatives: zeros(&[count, count])?,
            symmetric: zeros(&[pairs.len()])?,
        })
    }
}

impl<E: Element> Workspace<E> {
    fn iterate(&mut self, x: &DeviceArray<E>, bound: f64) -> Result<()> {
        // The product of the steps stays below 1 / ‖K‖², and ‖D‖² is at most 4 for each axis.
        let norm = (4.0 * self.axes.len() as f64).sqrt() + 1.0;
        let dual_step = real::<E>(1.0 / (PRIMAL_STEP * norm * norm));
        let [one, step] = [1.0, PRIMAL_STEP].map(real::<E>);
        let size = [self.symmetrise.entries(), self.symmetrise.entry_len()];
        let symmetrise = Mixing::new(&self.symmetrise, size, 1);

        // Each primal variable moves, and is then extrapolated by its move into a scratch array.
        self.derivatives
            .mix(symmetrise.adjoint(), &self.second_dual)?;
        self.vectors
            .assign_differences_adjoint(&self.derivatives, &self.vector_axes)?;
        self.vectors.axpby(step, &self.first_dual, -step)?;
        self.slopes.add(&self.vectors)?;
        self.vectors.add(&self.slopes)?;
        self.image
            .assign_differences_adjoint(&self.first_dual, &self.axes)?;
        let relaxed = step / (one + step);
        self.image.axpby(-relaxed, &self.removed, relaxed)?;
        self.removed.add(&self.image)?;
        self.image.add(&self.removed)?;
        self.image.axpby(one, x, -one)?;

        self.derivatives
            .assign_differences(&self.vectors, &self.vector_axes)?;
        self.symmetric.mix(symmetrise, &self.derivatives)?;
        self.second_dual.axpy(dual_step, &self.symmetric)?;
        self.second_dual
            .clip_jointly(real::<E>(SECOND_ORDER * bound))?;
        self.first_dual.axpy(-dual_step, &self.vectors)?;
        self.vectors.assign_differences(&self.image, &self.axes)?;
        self.first_dual.axpy(dual_step, &self.vectors)?;
        self.first_dual.clip_jointly(real::<E>(bound))
    }
}

impl<E: Element> Prox<E> for TotalGeneralisedVariation<E> {
    fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()> {
        let bound = threshold(self.lambda, step)?;
        let workspace = match self.workspace.take() {
            Some(kept) => kept,
            None => self.new_workspace(x)?,
        };
        let workspace = self.workspace.insert(workspace);
        x.check_is("x", workspace.image.device(), workspace.image.shape())?;
        for _ in 0..self.iterations {
            workspace.iterate(x, bound)?;
        }
        x.subtract(&workspace.removed)
    }

    fn prepare(&mut self, like: &DeviceArray<E>) -> Result<()> {
        self.workspace = None;
        self.workspace = Some(self.new_workspace(like)?);
        Ok(())
    }
}
