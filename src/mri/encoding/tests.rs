//! The Toeplitz terms, which a GPU would not choose at sizes this small.

use ndarray::{Array1, Array2};

use super::*;
use crate::backend::testing::{minimal, watched_devices};
use crate::linalg::random;
use crate::mri::{self, Frames, OffResonance};
use crate::{Device, Result};

const SHAPE: [usize; 2] = [6, 5];

fn check(device: &Device, transfers_and_allocations: impl Fn() -> [usize; 2]) -> Result<()> {
    let k = mri::golden_angle(12, 10)?;
    let field = Array2::from_shape_fn(SHAPE, |(y, x)| 30.0 + 7.0 * y as f64 - 4.0 * x as f64);
    let times = Array1::from_shape_fn(k.len(), |sample| 1e-3 * (2 + sample % 10) as f64);
    let off_resonance = OffResonance::new(&field, &times)?.with_decay(&field)?;
    let frames = Frames::consecutive(k.len(), 20)?;
    let basis = random(&Device::cpu(), &[6, 2], 1)?.to_host()?;
    let basis = basis.into_dimensionality().unwrap();
    let weights = DeviceArray::from_host(device, &times.mapv(|time| time as f32))?;

    let static_scan =
        Encoding::<f32>::builder(&SHAPE, &k).device_maps(random(device, &[2, 6, 5], 2)?);
    let dynamic = static_scan.clone().frames(&frames);
    for builder in [
        static_scan.off_resonance(&off_resonance),
        dynamic.clone(),
        dynamic.clone().off_resonance(&off_resonance),
        dynamic.clone().basis(&basis),
        dynamic.basis(&basis).off_resonance(&off_resonance),
    ] {
        let encoding = builder.build(device)?;
        let terms = encoding
            .0
            .terms(
                encoding.0.transforms.model.as_ref().unwrap(),
                Some(&weights),
                f64::INFINITY,
            )?
            .unwrap();
        let plain = encoding.round_trip(Some(&weights))?;
        let x = random(device, &encoding.input_shape(), 3)?;
        let (mut expected, mut actual) = (x.zeros_like()?, x.try_clone()?);
        let before = transfers_and_allocations();
        plain.forward_into(&x, &mut expected)?;
        terms.apply(encoding.maps(), &x, &mut actual)?;
        assert_eq!(transfers_and_allocations(), before);
        actual.axpy(-1.0, &expected)?;
        let error = actual.norm()? / expected.norm()?;
        assert!(error < 1e-4, "{error:.1e} for {encoding:?}");
    }
    Ok(())
}

#[test]
fn the_terms_add_up_to_the_normal_operator_and_stay_on_the_device() -> Result<()> {
    check(&Device::cpu(), || [0; 2])?;
    watched_devices(minimal)
        .iter()
        .try_for_each(|(device, probe)| {
            check(device, || {
                [probe.counts().transfers, probe.counts().allocations]
            })
        })
}
