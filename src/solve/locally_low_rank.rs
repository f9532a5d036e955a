//! Low rank in small blocks of a series of images (Trzasko and Manduca, 2011).

use std::fmt;

use super::Prox;
use super::prox::{check_shifts, threshold};
use crate::array::SingularValues;
use crate::cpu::zeroed_vec;
use crate::error::{check_count, check_not_negative};
use crate::nufft::check_image;
use crate::scalar::real;
use crate::{DeviceArray, Element, Error, Indices, Ranks, Result};

/// `λ Σ ‖X‖*` for a series of shape `[frames, shape...]`: the sum of the singular values of every
/// matrix `X` that holds one block of pixels in each frame.
///
/// ```
/// use larmor::solve::{LocallyLowRank, Prox};
/// use larmor::{Device, DeviceArray, ndarray::array};
///
/// let mut series = DeviceArray::from_host(&Device::cpu(), &array![[5f32, 0.0], [0.0, 1.0]])?;
/// LocallyLowRank::new(2.0).prox(&mut series, 1.0)?;
/// assert_eq!(series.to_host()?.round(), array![[3.0, 0.0], [0.0, 0.0]].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
#[must_use]
pub struct LocallyLowRank<E: Element> {
    lambda: f64,
    block: Option<usize>,
    shifts: usize,
    ranks: Ranks,
    workspace: Option<Workspace<E>>,
}

struct Workspace<E> {
    /// For each of this rank's shifts, where every pixel lies among the blocks.
    places: Vec<Indices>,
    blocks: DeviceArray<E>,
    singular_values: SingularValues<E>,
    input: DeviceArray<E>,
    shrunk: DeviceArray<E>,
}

impl<E: Element> LocallyLowRank<E> {
    /// `lambda` is finite, and zero or more.
    pub fn new(lambda: f64) -> Self {
        Self {
            lambda,
            block: None,
            shifts: 1,
            ranks: Ranks::single(),
            workspace: None,
        }
    }

    /// The length of a block along each axis: by default 64 in 1D, 8 in 2D and 4 in 3D. Those at the
    /// far edges may be shorter. A block has at most 65,536 pixels, and either they or the frames
    /// number at most 256.
    pub fn block(mut self, length: usize) -> Self {
        (self.block, self.workspace) = (Some(length), None);
        self
    }

    /// Hides the blocks' edges by averaging over this many shifts of them, as
    /// [for wavelets](super::L1Wavelet::cycle_spinning). The default is 1, and the most 64.
    pub fn cycle_spinning(mut self, shifts: usize) -> Self {
        (self.shifts, self.workspace) = (shifts, None);
        self
    }

    /// As [for wavelets](super::L1Wavelet::among).
    pub(crate) fn among(mut self, ranks: &Ranks) -> Self {
        (self.ranks, self.workspace) = (ranks.clone(), None);
        self
    }

    fn new_workspace(&self, like: &DeviceArray<E>) -> Result<Workspace<E>> {
        check_not_negative("lambda", self.lambda)?;
        check_shifts(self.shifts)?;
        let (device, [frames, shape @ ..]) = (like.device(), like.shape()) else {
            return Err(Error::invalid("x", "of shape []", "a series of images"));
        };
        check_image(shape, Some(*frames))?;
        let block = self.block.unwrap_or(1 << (6 / shape.len()));
        check_count("block", block)?;
        let sides: Vec<_> = shape.iter().map(|&length| block.min(length)).collect();
        let counts = shape
            .iter()
            .zip(&sides)
            .map(|(length, &side)| length.div_ceil(side));
        let matrices = [*frames, counts.product(), sides.iter().product()];
        let singular_values = SingularValues::new(device, matrices)?;
        let places = self.ranks.share(self.shifts).map(|shift| {
            let places = places(shape, &sides, [shift, self.shifts])?;
            Ok(Indices::new(device, &matrices[1..], &places)?.arranged(shape))
        });
        Ok(Workspace {
            singular_values,
            places: places.collect::<Result<_>>()?,
            blocks: DeviceArray::zeros(device, &matrices)?,
            input: like.zeros_like()?,
            shrunk: like.zeros_like()?,
        })
    }
}

/// Each pixel's index in `[blocks, pixels of a block]`, with the blocks moved along their diagonal.
fn places(shape: &[usize], sides: &[usize], [shift, shifts]: [usize; 2]) -> Result<Vec<usize>> {
    let (mut places, area) = (zeroed_vec(shape.iter().product())?, sides.iter().product());
    for (mut pixel, place) in places.iter_mut().enumerate() {
        let (mut block_stride, mut pixel_stride): (usize, usize) = (area, 1);
        for (&length, &side) in shape.iter().zip(sides).rev() {
            let blocks = length.div_ceil(side);
            let at = (pixel % length + side * shift / shifts) % (blocks * side);
            *place += at / side * block_stride + at % side * pixel_stride;
            (pixel, block_stride, pixel_stride) =
                (pixel / length, block_stride * blocks, pixel_stride * side);
        }
    }
    Ok(places)
}

impl<E: Element> Prox<E> for LocallyLowRank<E> {
    fn prox(&mut self, x: &mut DeviceArray<E>, step: f64) -> Result<()> {
        let threshold = threshold(self.lambda, step)?;
        let workspace = match self.workspace.take() {
            Some(kept) => kept,
            None => self.new_workspace(x)?,
        };
        let Workspace {
            places,
            blocks,
            singular_values,
            input,
            shrunk,
        } = self.workspace.insert(workspace);
        input.assign(x)?;
        let size = input.normalise()?;
        if threshold == 0.0 || size == 0.0 {
            return Ok(());
        }
        x.fill(E::zero())?;
        for places in &*places {
            blocks.assign_scattered(places, input)?;
            singular_values.shrink(blocks, real::<E>(threshold / size))?;
            shrunk.assign_gathered(places, blocks)?;
            x.axpy(real::<E>(size / self.shifts as f64), shrunk)?;
        }
        self.ranks.sum(x)
    }

    fn prepare(&mut self, like: &DeviceArray<E>) -> Result<()> {
        self.workspace = None;
        self.workspace = Some(self.new_workspace(like)?);
        Ok(())
    }
}

impl<E: Element> fmt::Debug for LocallyLowRank<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("LocallyLowRank")
            .field("lambda", &self.lambda)
            .field("block", &self.block)
            .field("shifts", &self.shifts)
            .finish_non_exhaustive()
    }
}
