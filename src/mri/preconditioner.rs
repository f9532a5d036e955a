//! Preconditioning in k-space.

use super::coil_axis::split_coils;
use super::density::TOLERANCE;
use crate::linalg::{Fft, Operator};
use crate::nufft::check_sampled_image;
use crate::{Anchor, Complex, DeviceArray, Nufft, Real, Result, Trajectory};

/// Steps for [`PrimalDual::preconditioner`](crate::solve::PrimalDual::preconditioner) with
/// [`Sense`](super::Sense), of shape `[coils, samples]` (Ong, Uecker and Lustig, 2020).
///
/// They are the diagonal `P` that brings `P A Aᴴ` closest to the identity: `‖aᵢ‖² / Σⱼ |aᵢᴴ aⱼ|²` for
/// the rows `a` of `A`. This takes an FFT of twice the shape for each pair of coils.
/// [Density weights](super::Density) serve too: they ignore the maps, and cost less for many coils.
///
/// ```
/// use larmor::{Complex, Device, DeviceArray, Trajectory, Units, mri, ndarray::{Array2, array}};
///
/// let k = Trajectory::new(&array![[-1.0], [0.0], [0.0]], Units::CyclesPerFov)?;
/// let maps = DeviceArray::from_host(&Device::cpu(), &Array2::<Complex<f32>>::ones((1, 2)))?;
/// let steps = mri::kspace_preconditioner(&k, &maps)?.to_host()?;
/// assert_eq!((steps * 100.0).round(), array![[50.0, 25.0, 25.0]].into_dyn());
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [`InvalidArgument`](crate::Error::InvalidArgument) unless the maps are finite and have a coil
/// axis and one for each column of the trajectory; those of
/// [`NufftBuilder::build`](crate::NufftBuilder::build).
pub fn kspace_preconditioner<T: Real>(
    trajectory: &Trajectory,
    maps: &DeviceArray<Complex<T>>,
) -> Result<DeviceArray<T>> {
    let device = maps.device();
    let (coils, shape) = split_coils("maps", maps)?;
    let total_norm = maps.finite_norm("maps")?;
    check_sampled_image(shape, trajectory)?;
    let doubled: Vec<_> = shape.iter().map(|length| 2 * length).collect();
    let widened = trajectory.widened(vec![2.0; shape.len()])?;
    let builder = Nufft::<T>::builder(&doubled, &widened).tolerance(TOLERANCE);
    let nufft = builder.reproducible(true).build(device)?;
    let fft = Fft::builder(nufft.shape()).build(device)?;
    let complex = |shape: &[usize]| DeviceArray::<Complex<T>>::zeros(device, shape);
    let real = |shape: &[usize]| DeviceArray::<T>::zeros(device, shape);
    let mut map = complex(shape)?;
    let mut product = complex(shape)?;
    let mut point_spread = complex(nufft.shape())?;
    let mut lags = complex(nufft.shape())?;
    let mut spectrum = complex(nufft.shape())?;
    let mut power = complex(nufft.shape())?;
    let mut samples = complex(&[trajectory.len()])?;
    let mut overlaps = real(samples.shape())?;
    let mut row = real(samples.shape())?;
    let mut steps = real(&[coils, trajectory.len()])?;

    // For coil c, Σⱼ |aᵢᴴ aⱼ|² is the forward transform, over all lags between two pixels, of the
    // point spread function times the sum over the coils d of the autocorrelation of S[d] conj(S[c]).
    // Each autocorrelation is the inverse FFT of a power spectrum.
    samples.fill(Complex::from(T::one()))?;
    nufft.adjoint_into(&samples, &mut point_spread)?;
    for coil in 0..coils {
        map.assign_part(maps, coil * map.len())?;
        let norm: f64 = map.norm()?.into();
        if norm == 0.0 {
            continue;
        }
        // Fourth powers of the maps as they are could leave the range of f32.
        map.scale(T::rounded(1.0 / norm))?;
        power.fill(Complex::from(T::zero()))?;
        for other in 0..coils {
            product.assign_part(maps, other * map.len())?;
            product.scale(T::rounded(1.0 / total_norm))?;
            product.multiply_conj(&map)?;
            lags.assign_resized(&product, Anchor::Centre)?;
            fft.forward_into(&lags, &mut spectrum)?;
            lags.assign_product_conj(&spectrum, &spectrum)?;
            power.add(&lags)?;
        }
        fft.adjoint_into(&power, &mut spectrum)?;
        lags.assign_product_conj(&spectrum, &point_spread)?;
        nufft.forward_into(&lags, &mut samples)?;
        overlaps.assign_magnitude(&samples)?;
        row.fill(T::rounded(lags.len() as f64 / (total_norm * total_norm)))?;
        row.divide_or_zero(&overlaps)?;
        steps.set_part(&row, coil * row.len())?;
    }
    Ok(steps)
}
