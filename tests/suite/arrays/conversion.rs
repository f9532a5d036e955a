//! Conversion among f16, f32 and f64.

use larmor::half::f16;

use super::*;

test_every_type!(reals: every_half_survives, halves_are_the_nearest_with_ties_to_even);

fn every_half_survives<T: Real>(device: &Device) -> Result<()> {
    // A prime step reaches every exponent, and an odd count ends inside a word.
    let halves = Vec::from_iter(
        (0..=u16::MAX)
            .step_by(61)
            .chain([0x7c00, 0x8000])
            .map(f16::from_bits),
    );
    assert_eq!(halves.len() % 2, 1);
    let wide = DeviceArray::from_host(device, &arr1(&halves))?.converted::<T>()?;
    let back = wide.converted::<f16>()?.to_host()?;
    for ((half, wide), back) in halves.iter().zip(values(&wide)).zip(back) {
        match half.is_nan() {
            true => assert!(wide.is_nan() && back.is_nan()),
            false => assert_eq!(
                (wide.into(), back.to_bits()),
                (half.to_f64(), half.to_bits())
            ),
        }
    }
    Ok(())
}

fn halves_are_the_nearest_with_ties_to_even<T: Real>(device: &Device) -> Result<()> {
    let mut cases = vec![
        (real(65520.0), f16::INFINITY),
        (T::min_value(), f16::NEG_INFINITY),
        (real(1e-30), f16::ZERO),
    ];
    for bits in (0..0x7bff).step_by(211) {
        let [below, above] = [bits, bits + 1].map(f16::from_bits);
        let tie: T = real((below.to_f64() + above.to_f64()) / 2.0);
        let nudge = tie * T::epsilon();
        cases.extend([
            (tie - nudge, below),
            (-tie - nudge, -above),
            (tie, [below, above][usize::from(bits % 2)]),
        ]);
    }
    let (wide, expected): (Vec<T>, Vec<f16>) = cases.into_iter().unzip();
    assert_eq!(
        vector(device, &wide)?.converted::<f16>()?.to_host()?,
        arr1(&expected).into_dyn()
    );
    Ok(())
}

#[test]
fn complex_arrays_convert_part_by_part() -> Result<()> {
    for (device, shape) in
        crate::support::devices_for::<f64>().flat_map(|d| SHAPES.map(|shape| (d, shape)))
    {
        let (double, host) = sample::<Complex64>(device, shape, 1)?;
        let single = double.converted::<Complex32>()?;
        assert_eq!(single.to_host()?, host.mapv(Complex32::narrowed));
        assert_eq!(single.converted::<Complex64>()?.to_host()?, exact(&single));
        let halved = |z: Complex32| Complex::new(f16::from_f32(z.re), f16::from_f32(z.im));
        assert_eq!(
            single.converted::<Complex<f16>>()?.to_host()?,
            single.to_host()?.mapv(halved)
        );
        let refused = stale::<Complex32>(device, &[2])?.assign_converted(&double);
        assert!(matches!(refused, Err(larmor::Error::ShapeMismatch { .. })));
    }
    Ok(())
}
