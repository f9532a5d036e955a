//! A transform between two buffers of a `cust` program, in the order of its stream.

use std::sync::Arc;

use cust::memory::{AsyncCopyDestination, DeviceBuffer, LockedBuffer};
use cust::stream::{Stream, StreamFlags};
use larmor::ndarray::aview1;
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, Nufft, direct, mri};

fn main() -> anyhow::Result<()> {
    let _context = cust::quick_init()?;
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
    let (shape, k) = ([128, 128], mri::golden_angle(34, 256)?);
    let image = mri::Phantom::new(&shape, 1)?.image::<f32>()?;
    let images = Arc::new(DeviceBuffer::from_slice(&Vec::from_iter(
        image.iter().copied(),
    ))?);
    let samples = Arc::new(DeviceBuffer::from_slice(&vec![Complex32::ZERO; k.len()])?);
    let mut result = LockedBuffer::new(&Complex32::ZERO, k.len())?;
    // Those uploads ran on the default stream.
    cust::context::CurrentContext::synchronize()?;

    let device = Device::cuda(0)?;
    let nufft = Nufft::<f32>::builder(&shape, &k).build(&device)?;
    let x = DeviceArray::from_cust(&device, Arc::clone(&images), &shape)?;
    let mut y = DeviceArray::from_cust(&device, Arc::clone(&samples), &[k.len()])?;
    device.on_cust_stream(&stream, || nufft.forward_into(&x, &mut y))??;

    // SAFETY: the result is not touched until the stream has finished.
    unsafe { samples.async_copy_to(&mut result, &stream) }?;
    stream.synchronize()?;

    let exact =
        direct::forward(&shape, &k, &image)?.mapv(|z| Complex32::new(z.re as f32, z.im as f32));
    let misfit = (&exact - &aview1(&result)).mapv(|z| z.norm_sqr()).sum();
    let error = (misfit / exact.mapv(|z| z.norm_sqr()).sum()).sqrt();
    println!("the samples in cust's buffer are {error:.1e} from the direct sum");
    anyhow::ensure!(error < 3e-4, "that is too far");
    Ok(())
}
