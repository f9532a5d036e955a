//! SENSE for several items at once.

use larmor::mri::{self, SenseBatch};
use larmor::ndarray::{Array3, ArrayD, Axis};
use larmor::num_complex::Complex64;
use larmor::{Complex, DeviceArray, Error, Nufft, Result, Trajectory, Units, direct};

use crate::support::{devices, norm, random, widen};

const SHAPE: [usize; 2] = [9, 12];
const UNITS: Units = Units::CyclesPerPixel;

#[track_caller]
fn assert_near(actual: &DeviceArray<Complex<f32>>, exact: &ArrayD<Complex64>) {
    let error = norm(&(widen(&actual.to_host().unwrap()) - exact)) / norm(exact);
    assert!(error < 2e-4, "{error:.1e} on {}", actual.device());
}

#[test]
fn a_sweep_of_batches_gives_each_item_the_direct_sums() -> Result<()> {
    let (x, maps) = (random::<f32>(&SHAPE, 1), random::<f32>(&[3, 9, 12], 2));
    let (coil_images, mut rng) = (widen(&(&maps * &x)), fastrand::Rng::with_seed(3));
    for device in devices() {
        let nufft = Nufft::<f32>::builder(&SHAPE, &mri::radial(5, 16)?)
            .batch(3)
            .build(device)?;
        let mut batch = SenseBatch::new(nufft);
        let [x, on_device] =
            [&x, &maps].map(|values| DeviceArray::from_host(device, values).unwrap());
        let mut out = x.zeros_like()?;
        for (items, samples) in [(2, 101), (3, 250), (1, 70)] {
            let mut points = Array3::from_shape_simple_fn((items, samples, 2), || rng.f64() - 0.5);
            batch.set_points(&DeviceArray::from_host(device, &points)?, &UNITS)?;
            let mut y = DeviceArray::zeros(device, &[3, samples])?;
            for (item, own) in points.outer_iter().enumerate() {
                let k = Trajectory::new(&own, UNITS)?;
                let exact = direct::forward(&SHAPE, &k, &coil_images)?;
                let back = direct::adjoint(&SHAPE, &k, &exact)? * widen(&maps).mapv(|z| z.conj());
                batch.forward_into(item, Some(&on_device), &x, &mut y)?;
                assert_near(&y, &exact);
                batch.adjoint_into(item, Some(&on_device), &y, &mut out)?;
                assert_near(&out, &back.sum_axis(Axis(0)));
                batch.normal_into(item, &on_device, &x, &mut out)?;
                assert_near(&out, &back.sum_axis(Axis(0)));
            }
            let beyond = batch.normal_into(items, &on_device, &x, &mut out);
            assert!(matches!(beyond, Err(Error::InvalidArgument { .. })));

            points[[items - 1, 5, 1]] = f64::NAN;
            let refused = batch.set_points(&DeviceArray::from_host(device, &points)?, &UNITS);
            assert!(matches!(
                refused,
                Err(Error::InvalidCoordinate { sample: 5, .. })
            ));
            assert_eq!(batch.items(), 0);
        }
    }
    Ok(())
}
