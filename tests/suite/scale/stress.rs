//! Long runs, and many threads.

use larmor::Nufft;
use larmor::linalg::Operator;

use super::*;

#[test]
fn a_large_number_of_transforms_takes_no_more_memory_than_the_first() -> Result<()> {
    let k = mri::golden_angle(5, 16)?;
    for device in devices() {
        let device = counted(device);
        let nufft = Nufft::<f32>::builder(&[12, 10], &k)
            .batch(3)
            .build(&device)?;
        let images = random(&[3, 12, 10], 1);
        let first = nufft.adjoint(&nufft.forward(&images)?)?;
        let peak = device.peak_bytes();
        for _ in 0..5000 {
            assert_close(
                &nufft.adjoint(&nufft.forward(&images)?)?,
                &first,
                1e-6,
                &device,
            );
        }
        assert_eq!(device.peak_bytes(), peak);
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
