//! Coil images from a centre of k-space that has gaps, by nonlinear inversion (NLINV; Uecker and others, 2008).
//!
//! It fits one image times smooth maps to all coils at once, by the iteratively regularised Gauss-Newton
//! method. The unknowns are one flat array: the image, and then the maps' spectra over their Sobolev weights.

use std::f64::consts::TAU;
use std::sync::Mutex;

use ndarray::{ArrayD, Dimension, IxDyn};
use num_complex::Complex64;

use crate::linalg::{Fft, Operator};
use crate::lock::locked;
use crate::mri::{Array, root_sum_of_squares};
use crate::scalar::narrowed;
use crate::solve::Cg;
use crate::{Anchor, Complex, Device, DeviceArray, Real, Result};

/// The penalty starts at 1, and is halved in each step.
const NEWTON_STEPS: i32 = 16;
/// After so many halvings it stays at this share of the residual's variance, or it would fit the noise.
const MIN_HALVINGS: i32 = 6;
const PENALTY_PER_NOISE: f64 = 0.3;
const CG_ITERATIONS: usize = 30;
const CG_TOLERANCE: f64 = 0.03;
/// The root mean square that the coils' images are scaled to, beside a first image of 1.
const SCALE: f64 = 3.0;
/// A map's component of `k` cycles per field of view has the weight `(1 + a k²)^(-b)`.
const SOBOLEV_A: f64 = 0.0134;
const SOBOLEV_B: i32 = 16;
/// Two fits differ in the noise that they absorb, by up to this many times the energy that they leave.
const NOISE_FITTED: f64 = 4.0;

type Normal<'a, T> = &'a dyn Operator<Element = Complex<T>>;

/// The model `coil images = image · maps`, and its derivative at the present estimate.
struct Model<'a, T: Real> {
    /// `FᴴWF` of each coil.
    normal: Normal<'a, T>,
    /// On the maps' grid, which is wider than the image since maps are not periodic.
    sobolev: DeviceArray<T>,
    fft: Fft<T>,
    image: Array<T>,
    maps: Array<T>,
    scratch: Mutex<Scratch<T>>,
}

struct Scratch<T> {
    image: Array<T>,
    coils: [Array<T>; 2],
    spectra: Array<T>,
    wide_maps: Array<T>,
}

/// An array of `value` at each position, counted from the centre in units of `step`.
fn on_grid<V>(
    shape: &[usize],
    step: impl Fn(usize) -> f64,
    value: impl Fn(&[f64]) -> V,
) -> ArrayD<V> {
    ArrayD::from_shape_fn(shape, |index: IxDyn| {
        let along =
            |(axis, &at): (usize, &usize)| (at as f64 - (shape[axis] / 2) as f64) * step(axis);
        let position: Vec<_> = index.slice().iter().enumerate().map(along).collect();
        value(&position)
    })
}

impl<'a, T: Real> Model<'a, T> {
    fn new(normal: Normal<'a, T>, like: &Array<T>) -> Result<Self> {
        let (device, shape) = (like.device(), like.entry_shape());
        let wide: Vec<_> = shape.iter().map(|&length| length + length / 2).collect();
        let cycles = |axis: usize| shape[axis] as f64 / wide[axis] as f64;
        let sobolev = on_grid(&wide, cycles, |k| {
            let weight = (1.0 + SOBOLEV_A * k.iter().map(|k| k * k).sum::<f64>()).powi(-SOBOLEV_B);
            T::rounded(weight / (like.entry_len() as f64).sqrt())
        });
        let spectra = Array::zeros(device, &[vec![like.entries()], wide].concat())?;
        Ok(Self {
            normal,
            sobolev: DeviceArray::from_host(device, &sobolev)?,
            fft: Fft::builder(spectra.entry_shape())
                .batch(like.entries())
                .build(device)?,
            image: Array::zeros(device, shape)?,
            maps: like.zeros_like()?,
            scratch: Mutex::new(Scratch {
                image: Array::zeros(device, shape)?,
                coils: [like.zeros_like()?, like.zeros_like()?],
                wide_maps: spectra.zeros_like()?,
                spectra,
            }),
        })
    }

    /// Leaves the image and the maps of `unknowns` in `scratch.image` and `scratch.coils[0]`.
    fn unpack(&self, unknowns: &Array<T>, scratch: &mut Scratch<T>) -> Result<()> {
        scratch.image.assign_part(unknowns, 0)?;
        scratch.wide_maps.assign_part(unknowns, self.image.len())?;
        scratch.wide_maps.multiply(&self.sobolev)?;
        self.fft.adjoint_in_place(&mut scratch.wide_maps)?;
        scratch.coils[0].assign_resized(&scratch.wide_maps, Anchor::Centre)
    }

    /// The adjoint of the derivative, from the coil images in `scratch.coils[1]`.
    fn gradient(&self, scratch: &mut Scratch<T>, out: &mut Array<T>) -> Result<()> {
        let coils = &mut scratch.coils[1];
        scratch.image.assign_merged(&self.maps, coils)?;
        out.set_part(&scratch.image, 0)?;
        coils.multiply_conj(&self.image)?;
        scratch.wide_maps.assign_resized(coils, Anchor::Centre)?;
        self.fft
            .forward_into(&scratch.wide_maps, &mut scratch.spectra)?;
        scratch.spectra.multiply(&self.sobolev)?;
        out.set_part(&scratch.spectra, self.image.len())
    }

    /// Leaves `FᴴW (y - F (image · maps))` in `scratch.coils[1]`, and returns its norm.
    fn residual(&self, projection: &Array<T>) -> Result<f64> {
        let [modelled, residual] = &mut locked(&self.scratch).coils;
        modelled.assign_distributed(&self.maps, &self.image)?;
        self.normal.forward_into(modelled, residual)?;
        residual.axpby(T::one(), projection, -T::one())?;
        Ok(residual.norm()?.into())
    }

    /// Fits the `projection` `FᴴWy`, from this first image and maps of zero.
    fn fit(&mut self, projection: &Array<T>, first: &ArrayD<Complex<T>>) -> Result<()> {
        let mut unknowns = Array::zeros(self.device(), &self.input_shape())?;
        let (mut gradient, mut update) = (unknowns.zeros_like()?, unknowns.zeros_like()?);
        self.image.copy_from_host(first)?;
        self.maps.fill(Complex::from(T::zero()))?;
        unknowns.set_part(&self.image, 0)?;
        for step in 0..NEWTON_STEPS {
            let noise = self.residual(projection)?.powi(2) / projection.len() as f64;
            let least = (PENALTY_PER_NOISE * noise).min(0.5f64.powi(MIN_HALVINGS));
            let penalty = 0.5f64.powi(step).max(least);
            self.gradient(&mut locked(&self.scratch), &mut gradient)?;
            gradient.axpy(T::rounded(-penalty), &unknowns)?;
            update.fill(Complex::from(T::zero()))?;
            let solver = Cg::new(self).lambda(penalty).iterations(CG_ITERATIONS);
            solver
                .tolerance(CG_TOLERANCE)
                .solve(&gradient, &mut update)?;
            unknowns.add(&update)?;
            let scratch = &mut *locked(&self.scratch);
            self.unpack(&unknowns, scratch)?;
            self.image.assign(&scratch.image)?;
            self.maps.assign(&scratch.coils[0])?;
        }
        Ok(())
    }
}

/// The Gauss-Newton approximation of the Hessian.
impl<T: Real> Operator for Model<'_, T> {
    type Element = Complex<T>;

    fn device(&self) -> &Device {
        self.image.device()
    }

    fn input_shape(&self) -> Vec<usize> {
        vec![self.image.len() + self.maps.entries() * self.sobolev.len()]
    }

    fn output_shape(&self) -> Vec<usize> {
        self.input_shape()
    }

    fn forward_into(&self, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let scratch = &mut *locked(&self.scratch);
        self.unpack(x, scratch)?;
        let [change, other] = &mut scratch.coils;
        change.multiply(&self.image)?;
        other.assign_distributed(&self.maps, &scratch.image)?;
        change.add(other)?;
        self.normal.forward_into(change, other)?;
        self.gradient(scratch, y)
    }

    fn adjoint_into(&self, y: &Array<T>, x: &mut Array<T>) -> Result<()> {
        self.forward_into(y, x)
    }
}

/// Scales the `projection`, and fits it from a flat image. It gives the model, its coil images, and the factor that
/// undoes the scaling.
fn first_fit<'a, T: Real>(
    normal: Normal<'a, T>,
    projection: &mut Array<T>,
) -> Result<(Model<'a, T>, Array<T>, T)> {
    let scaled_norm = SCALE * (projection.entry_len() as f64).sqrt();
    let norm = projection.normalise()?;
    projection.scale(T::rounded(scaled_norm))?;
    let mut model = Model::new(normal, projection)?;
    let flat = ArrayD::from_elem(projection.entry_shape(), Complex::from(T::one()));
    model.fit(projection, &flat)?;
    let mut images = projection.zeros_like()?;
    images.assign_distributed(&model.maps, &model.image)?;
    Ok((model, images, T::rounded(norm / scaled_norm)))
}

/// The coil images that fit the `projection` `FᴴWy`, where `normal` is `FᴴWF`.
pub(super) fn coil_images<T: Real>(
    normal: Normal<'_, T>,
    mut projection: Array<T>,
) -> Result<Array<T>> {
    let (_, mut images, factor) = first_fit(normal, &mut projection)?;
    images.scale(factor)?;
    Ok(images)
}

/// The same, and the share of them that the maps of a fit from another start do not explain, beyond the noise. It is
/// large where the samples leave the maps open.
pub(super) fn coil_images_and_disagreement<T: Real>(
    normal: Normal<'_, T>,
    mut projection: Array<T>,
) -> Result<(Array<T>, f64)> {
    let shape = projection.entry_shape().to_vec();
    let (mut model, mut images, factor) = first_fit(normal, &mut projection)?;
    let noise = NOISE_FITTED * model.residual(&projection)?.powi(2);

    // A slope in magnitude and phase along every axis, which no shift leaves as it is.
    let slope = |position: &[f64]| {
        let along = |slopes: [f64; 3]| -> f64 {
            position
                .iter()
                .zip(slopes)
                .map(|(at, slope)| at * slope)
                .sum()
        };
        let magnitude = 1.0 + along([0.9, -0.7, 0.4]);
        let phase = TAU * along([0.4, 0.3, -0.35]);
        narrowed(Complex64::from_polar(magnitude, phase))
    };
    let lopsided = on_grid(&shape, |axis| 1.0 / shape[axis] as f64, slope);
    model.fit(&projection, &lopsided)?;
    let Model {
        mut image,
        mut maps,
        ..
    } = model;
    maps.divide_or_zero(&root_sum_of_squares(&maps)?)?;
    image.assign_merged(&maps, &images)?;
    maps.multiply(&image)?;
    maps.subtract(&images)?;
    let disagreement = (maps.norm()?.into().powi(2) - noise).max(0.0).sqrt()
        / images.norm()?.into().max(f64::MIN_POSITIVE);
    images.scale(factor)?;
    Ok((images, disagreement))
}
