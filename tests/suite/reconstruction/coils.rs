//! Whitening, compression and coil maps.

use approx::assert_abs_diff_eq;
use larmor::Trajectory;
use larmor::mri::{self, CoilMatrix, MapEstimator, MapMethod, Phantom};
use larmor::ndarray::{Axis, Ix2, Zip};

use super::dense::{Matrix, adjoint, matrix};
use super::*;
use crate::transform::measure::is_emulated;

fn as_matrix(array: &DeviceArray<Complex<f32>>) -> Matrix {
    download(array).into_dimensionality::<Ix2>().unwrap()
}

#[test]
fn whitened_noise_has_unit_covariance_at_any_scale() -> Result<()> {
    for (device, scale) in devices().iter().flat_map(|d| [(d, 1e-24), (d, 1e24)]) {
        let noise = upload(
            device,
            &((matrix(3, 3, 1) + Matrix::eye(3) * 2.0).dot(&matrix(3, 300, 2)) * scale),
        );
        let white = as_matrix(&CoilMatrix::whitening(&noise)?.apply(&noise)?);
        assert!(distance(&(white.dot(&adjoint(&white)) / 300.0), &Matrix::eye(3)) < 1e-5);
    }
    Ok(())
}

#[test]
fn compression_keeps_the_strongest_combinations() -> Result<()> {
    let samples = matrix(5, 2, 1).dot(&matrix(2, 70, 2));
    for device in devices() {
        let on_device = upload(device, &samples);
        let compression = CoilMatrix::compression(&on_device, 2)?;
        let (mix, kept) = (
            as_matrix(compression.matrix()),
            as_matrix(&compression.apply(&on_device)?),
        );
        assert!(distance(&adjoint(&mix).dot(&kept), &samples) < 1e-5);
        let gram = kept.dot(&adjoint(&kept));
        assert!(gram[[0, 0]].re > gram[[1, 1]].re && gram[[0, 1]].norm() < 1e-5 * gram[[0, 0]].re);
        let share = gram[[0, 0]].re / norm(&samples).powi(2);
        assert_abs_diff_eq!(
            CoilMatrix::compression(&on_device, 1)?.kept_energy(),
            share,
            epsilon = 1e-5
        );
    }
    Ok(())
}

/// The root mean square, over the object, of the angle between the estimate and the true maps.
fn map_error(device: &Device, shape: &[usize], k: &Trajectory, method: MapMethod) -> Result<f64> {
    let phantom = Phantom::new(shape, 4)?;
    let samples = DeviceArray::from_host(device, &phantom.samples::<f32>(k)?)?;
    let maps = download(
        &MapEstimator::new(shape, k)
            .method(method)
            .estimate(&samples)?,
    );
    let (mut squares, mut pixels) = (0.0, 0.0);
    Zip::from(maps.lanes(Axis(0)))
        .and(phantom.maps::<f64>()?.lanes(Axis(0)))
        .and(&phantom.image::<f64>()?)
        .for_each(|estimate, truth, density| {
            if density.re > 0.1 {
                assert_abs_diff_eq!(norm(&estimate), 1.0, epsilon = 1e-5);
                let cosine = estimate.mapv(|z| z.conj()).dot(&truth).norm() / norm(&truth);
                (squares, pixels) = (squares + 1.0 - cosine * cosine, pixels + 1.0);
            }
        });
    let is_cropped = |maps: &Exact| {
        maps.lanes(Axis(0))
            .into_iter()
            .any(|lane| norm(&lane) == 0.0)
    };
    assert!(!is_cropped(&maps));
    if method == MapMethod::Espirit {
        assert!(is_cropped(&download(
            &MapEstimator::new(shape, k).crop(0.8).estimate(&samples)?
        )));
    }
    Ok((squares / pixels).sqrt())
}

fn check_maps(shape: &[usize], k: &Trajectory) -> Result<()> {
    for device in devices()
        .iter()
        .filter(|device| shape.len() < 3 || !is_emulated(device))
    {
        let espirit = map_error(device, shape, k, MapMethod::Espirit)?;
        let quick = map_error(device, shape, k, MapMethod::LowResolution)?;
        assert!(
            espirit < 0.01 && espirit < quick && quick < 0.06,
            "{espirit} and {quick}"
        );
    }
    Ok(())
}

#[test]
fn a_large_2d_scan_gives_its_maps() -> Result<()> {
    check_maps(&[75, 80], &mri::golden_angle(55, 160)?)
}

#[test]
fn a_large_3d_scan_gives_its_maps() -> Result<()> {
    check_maps(&[33, 42, 36], &mri::radial_3d(1500, 64)?)
}
