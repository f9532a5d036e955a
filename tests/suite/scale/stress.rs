//! Long runs, large scans and many threads.

use larmor::Nufft;
use larmor::linalg::Operator;

use super::*;
use crate::child::alone;
use crate::transform::memory::assert_flat;

#[test]
fn a_large_number_of_transforms_takes_no_more_memory_than_the_first() {
    alone(|| {
        let k = mri::golden_angle(5, 16).unwrap();
        for device in devices().iter().map(counted) {
            let nufft = Nufft::<f32>::builder(&[12, 10], &k).batch(3);
            let (nufft, images) = (nufft.build(&device).unwrap(), random(&[3, 12, 10], 1));
            let there_and_back = || nufft.adjoint(&nufft.forward(&images).unwrap()).unwrap();
            let (first, peak) = (there_and_back(), device.peak_bytes());
            assert_flat(&device, |_| {
                (0..5).for_each(|_| assert_close(&there_and_back(), &first, 1e-6, &device))
            });
            assert_eq!(device.peak_bytes(), peak);
        }
    });
}

/// Ten times the samples of the benchmark `radial2d`.
#[test]
fn a_large_scan_is_reconstructed_in_less_memory_than_its_samples_take() -> Result<()> {
    let (shape, k) = ([256, 256], mri::golden_angle(4020, 512)?);
    let phantom = Phantom::new(&shape, 32)?;
    let maps = phantom.maps::<f32>()?;
    let nufft = Nufft::builder(&shape, &k).batch(32).build(&Device::cpu())?;
    let samples = nufft.forward(&(&maps * &phantom.image()?))?;
    let limit = 500_000_000;
    assert!(limit < size_of::<Complex32>() as u64 * samples.len() as u64);
    let run = |device: &Device| {
        let job = Reconstruction::new(&shape, &k).method(Method::Sense);
        job.maps(&maps)
            .virtual_coils(32)
            .iterations(6)
            .run(&samples, device)
    };
    for device in devices().iter().filter(|device| !is_emulated(device)) {
        let limited = device.with_memory_limit(limit);
        let (actual, expected) = (run(&limited)?, run(device)?);
        assert_close(actual.image(), expected.image(), PIPELINE_TOLERANCE, device);
        assert!(limited.peak_bytes() <= limit);
    }
    Ok(())
}

#[test]
fn a_large_number_of_threads_shares_one_streaming_encoding() -> Result<()> {
    let (k, maps) = (mri::golden_angle(5, 16)?, random::<f32>(&[99, 40, 33], 1));
    let maps = std::sync::Arc::new(DeviceArray::from_host(&Device::cpu(), &maps)?);
    let builder = Encoding::builder(&SHAPE, &k)
        .device_maps(maps)
        .tolerance(1e-5);
    let apply = |encoding: &Encoding<f32>, device: &Device, seed| {
        let x = DeviceArray::from_host(device, &random(&SHAPE, seed))?;
        let mut y = DeviceArray::zeros(device, &encoding.output_shape())?;
        encoding.forward_into(&x, &mut y).and_then(|()| y.to_host())
    };
    let plain = builder.build(&Device::cpu())?;
    for device in devices() {
        let encoding = in_groups(&builder, device, 5e5);
        Ranks::run_threads(4, |thread| {
            let seed = thread.rank() as u64;
            assert_close(
                &apply(&encoding, device, seed)?,
                &apply(&plain, &Device::cpu(), seed)?,
                2e-5,
                device,
            );
            Result::Ok(())
        })?;
    }
    Ok(())
}
