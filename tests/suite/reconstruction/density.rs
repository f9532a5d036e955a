//! Density weights, gridding and the k-space preconditioner.

use larmor::mri::{self, Density, Phantom, Sense};
use larmor::ndarray::{Array1, Array2, Axis, array};
use larmor::solve::{LeastSquares, PrimalDual, Tikhonov};
use larmor::{Nufft, Trajectory, Units, direct};

use super::dense::{Matrix, adjoint};
use super::subject::fast_devices;
use super::*;

#[test]
fn a_sweep_of_cartesian_grids_has_equal_weights_that_invert_the_transform() -> Result<()> {
    for (device, copies) in devices().iter().flat_map(|d| [(d, 1), (d, 2)]) {
        let cycles = |(row, axis): (usize, usize)| ([row / 32, row][axis] % 32) as f64 - 16.0;
        let k = Trajectory::new(
            &Array2::from_shape_fn((1024 * copies, 2), cycles),
            Units::CyclesPerFov,
        )?;
        let weights = Density::new(&[32, 32], &k).weights::<f32>(device)?;
        let errors = (weights.to_host()? * k.len() as f32 - 1.0).abs();
        assert!(errors.iter().all(|&error| error < 1e-3), "{errors}");

        let x = random::<f64>(&[32, 32], 1);
        let nufft = Nufft::builder(&[32, 32], &k).build(device)?;
        let samples = upload(device, &direct::forward(&[32, 32], &k, &x)?);
        assert_close(&mri::gridding(&nufft, &samples, &weights)?, &x, 1e-3);
    }
    Ok(())
}

#[test]
fn a_sweep_of_dense_trajectories_grids_to_the_scale_of_the_object() -> Result<()> {
    let cases: [(&[usize], _); 3] = [
        (&[33, 40], mri::golden_angle(89, 80)?),
        (&[32, 32], mri::spiral(8, 900, 4.0)?),
        (&[14, 15, 16], mri::radial_3d(900, 32)?),
    ];
    for (device, (shape, k)) in fast_devices().flat_map(|d| cases.iter().map(move |case| (d, case)))
    {
        let blob = Exact::from_shape_fn(*shape, |at| {
            let offsets = shape
                .iter()
                .enumerate()
                .map(|(axis, &n)| at[axis] as f64 / n as f64 - 0.45);
            (-40.0 * offsets.map(|offset| offset * offset).sum::<f64>())
                .exp()
                .into()
        });
        let weights = Density::new(shape, k).weights::<f32>(device)?;
        let samples = upload(device, &direct::forward(shape, k, &blob)?);
        let image = mri::gridding(&Nufft::builder(shape, k).build(device)?, &samples, &weights)?;
        assert_close(&image, &blob, 0.03);
    }
    Ok(())
}

#[test]
fn a_sweep_of_interleaved_frames_each_get_their_own_weights() -> Result<()> {
    let k = mri::golden_angle(20, 32)?;
    let labels = Vec::from_iter((0..k.len()).map(|sample| sample / 32 % 3));
    let frames = mri::Frames::new(&labels)?;
    for device in devices() {
        let all = Density::new(&[16, 12], &k).frames(&frames);
        let all = all.weights::<f32>(device)?.to_host()?;
        for frame in 0..frames.count() {
            let samples = Vec::from_iter(frames.samples_of(frame));
            let own = Trajectory::new(&k.points().select(Axis(0), &samples), k.units().clone())?;
            let alone = Density::new(&[16, 12], &own).weights::<f32>(&Device::cpu())?;
            let errors = (all.select(Axis(0), &samples) / alone.to_host()? - 1.0).abs();
            assert!(errors.iter().all(|&error| error < 2e-3), "{errors}");
        }
    }
    Ok(())
}

#[test]
fn gridding_applies_a_weight_once_and_the_adjoint_not_at_all() -> Result<()> {
    let k = Trajectory::new(&array![[0.0]], Units::RadiansPerPixel)?;
    for device in devices() {
        let nufft = Nufft::<f32>::builder(&[3], &k).build(device)?;
        let (sample, ones) = (
            upload(device, &array![Complex64::ONE]),
            Array1::<Complex64>::ones(3),
        );
        assert_close(
            &mri::gridding(&nufft, &sample, &upload_reals(device, &array![4.0]))?,
            &(&ones * 4.0),
            3e-4,
        );
        assert!(distance(&widen(&nufft.adjoint(&sample.to_host()?)?), &ones) < 3e-4);
    }
    Ok(())
}

#[test]
fn coils_combine_to_the_image() -> Result<()> {
    let (mut image, mut maps) = (
        random::<f64>(&[5, 4], 1),
        random::<f64>(&[3, 5, 4], 2) * 1e-12,
    );
    maps.index_axis_mut(Axis(1), 2).fill(Complex64::ZERO);
    let images = &maps * &image;
    image.index_axis_mut(Axis(0), 2).fill(Complex64::ZERO);
    for device in devices() {
        let on_device = upload::<f32, _>(device, &images);
        assert_close(
            &mri::combine_with_maps(&on_device, &upload(device, &maps))?,
            &image,
            1e-6,
        );
        let expected = images.map_axis(Axis(0), |coils| norm(&coils).into());
        assert_close(
            &DeviceArray::from_real(&mri::root_sum_of_squares(&on_device)?)?,
            &expected,
            1e-6,
        );
    }
    Ok(())
}

#[test]
fn a_sweep_of_the_preconditioner_equals_its_formula() -> Result<()> {
    let (k, mut maps) = (
        mri::golden_angle(5, 12)?,
        random::<f64>(&[3, 6, 5], 1) * 1e8,
    );
    maps.index_axis_mut(Axis(0), 1).fill(Complex64::ZERO);
    let mut a = Matrix::zeros((180, 0));
    for unit in Matrix::eye(30).rows() {
        let column = direct::forward(
            &[6, 5],
            &k,
            &(&maps * &unit.into_shape_with_order((6, 5)).unwrap()),
        )?;
        a.push_column(column.flatten().view()).unwrap();
    }
    let gram = a.dot(&adjoint(&a));
    let step = |row| gram[[row, row]] / norm(&gram.row(row)).powi(2).max(f64::MIN_POSITIVE);
    for device in devices() {
        let steps = mri::kspace_preconditioner(&k, &upload::<f32, _>(device, &maps))?;
        assert_close(
            &DeviceArray::from_real(&steps)?,
            &Array1::from_shape_fn(180, step),
            1e-3,
        );
    }
    Ok(())
}

#[test]
fn a_large_radial_scan_converges_sooner_with_the_preconditioner() -> Result<()> {
    let (device, k, phantom) = (
        Device::cpu(),
        mri::golden_angle(89, 128)?,
        Phantom::new(&[64, 64], 4)?,
    );
    let sense = Sense::new(
        Nufft::<f32>::builder(&[64, 64], &k)
            .batch(4)
            .build(&device)?,
        &phantom.maps()?,
    )?;
    let y = DeviceArray::from_host(&device, &phantom.samples(&k)?)?;
    let mut limit = DeviceArray::zeros(&device, &[64, 64])?;
    LeastSquares::new(&sense)
        .lambda(100.0)
        .iterations(500)
        .solve(&y, &mut limit)?;
    let steps = mri::kspace_preconditioner(&k, sense.maps())?;
    let new = || {
        PrimalDual::new(&sense)
            .regulariser(Tikhonov::new(100.0))
            .iterations(30)
    };
    let [plain, preconditioned] = [new(), new().preconditioner(&steps)].map(|mut solver| {
        let mut x = limit.zeros_like().unwrap();
        solver.solve(&y, &mut x).unwrap();
        distance(&download(&x), &download(&limit))
    });
    assert!(preconditioned < plain / 4.0, "{preconditioned} and {plain}");
    Ok(())
}
