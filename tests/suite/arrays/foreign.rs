//! Transforms in memory and on queues that the caller made.

use std::ffi::c_void;
use std::ptr::null_mut;

use larmor::ndarray::ArrayD;
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray, DeviceKind, Error, Result};
use opencl3::command_queue::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, get_all_devices};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, CL_NON_BLOCKING};

use crate::reconstruction::assert_names;
use crate::support::{devices, random};
use crate::transform::measure::{SAMPLES, SHAPE, distance, plan, scattered};

const PIXELS: usize = SHAPE[0] * SHAPE[1];

fn wrapped(
    device: &Device,
    memory: *mut c_void,
    shape: &[usize],
) -> Result<DeviceArray<Complex32>> {
    // SAFETY: each test keeps its memory to the end, and runs on one queue.
    unsafe { DeviceArray::from_raw(device, memory, shape) }
}

#[test]
fn a_transform_runs_in_the_callers_memory_and_frees_none_of_it() -> Result<()> {
    for device in devices() {
        let (nufft, image) = (
            plan(device, &SHAPE, &scattered(SAMPLES, 2), 1),
            random(&SHAPE, 1),
        );
        // Pointers may lead into the middle of an allocation, and to no cache line.
        let skipped = usize::from(device.info().kind != DeviceKind::OpenCl);
        let owners = [PIXELS, SAMPLES]
            .map(|length| DeviceArray::<Complex32>::zeros(device, &[length + 2]).unwrap());
        let memory = |at: usize| owners[at].as_raw().wrapping_byte_add(8 * skipped);
        let (mut x, mut y) = (
            wrapped(device, memory(0), &SHAPE)?,
            wrapped(device, memory(1), &[SAMPLES])?,
        );
        x.copy_from_host(&image)?;
        nufft.forward_into(&x, &mut y)?;
        nufft.adjoint_into(&y, &mut x)?;
        drop((x, y));

        let samples = nufft.forward(&image)?;
        for (owner, expected) in owners.iter().zip([nufft.adjoint(&samples)?, samples]) {
            let mut padded = ArrayD::zeros(owner.shape());
            (padded.iter_mut().skip(skipped).zip(&expected)).for_each(|(to, &from)| *to = from);
            let mut actual = padded.clone();
            owner.copy_to_slice(actual.as_slice_mut().unwrap())?;
            assert!(distance(&actual, &padded) < 1e-6, "{device}");
            assert_eq!(actual.last(), Some(&Complex32::ZERO));
        }
    }
    Ok(())
}

#[test]
fn memory_that_cannot_be_the_devices_is_refused() -> Result<()> {
    let mut on_host = [Complex32::ZERO; 4];
    for device in devices() {
        let owner = DeviceArray::<Complex32>::zeros(device, &[4])?;
        assert_names(wrapped(device, null_mut(), &[4]), "memory");
        assert!(wrapped(device, null_mut(), &[4, 0])?.is_empty());
        assert_names(owner.copy_to_slice(&mut on_host[1..]), "values");
        match device.info().kind {
            DeviceKind::OpenCl => assert_names(wrapped(device, owner.as_raw(), &[5]), "memory"),
            _ => assert_names(
                wrapped(device, owner.as_raw().wrapping_byte_add(2), &[3]),
                "memory",
            ),
        }
        // SAFETY: null is the default stream.
        let ordered = unsafe { device.on_cuda_stream(null_mut(), || 7) };
        match device.info().kind {
            DeviceKind::Cuda => assert_eq!(ordered?, 7),
            _ => assert!(matches!(ordered, Err(Error::Unsupported { .. }))),
        }
    }
    Ok(())
}

#[test]
fn a_transform_runs_on_the_callers_opencl_queue() -> anyhow::Result<()> {
    for ours in devices()
        .iter()
        .filter(|device| device.info().kind == DeviceKind::OpenCl)
    {
        let all = get_all_devices(CL_DEVICE_TYPE_ALL)?
            .into_iter()
            .map(opencl3::device::Device::new);
        let context = Context::from_device(
            &all.into_iter()
                .find(|found| found.name().unwrap() == ours.info().model)
                .unwrap(),
        )?;
        let queue = CommandQueue::create_default(&context, 0)?;
        let (k, image) = (scattered(SAMPLES, 2), random(&SHAPE, 1));
        let mut samples = ArrayD::<Complex32>::zeros(vec![SAMPLES]);
        // SAFETY: the queues are live, the lengths agree, and the blocking read ends all work.
        unsafe {
            let device = Device::from_opencl_queue(queue.get())?;
            let nufft = plan(&device, &SHAPE, &k, 1);
            let [mut x, y] = [PIXELS, SAMPLES].map(|length| {
                Buffer::create(&context, CL_MEM_READ_WRITE, length, null_mut()).unwrap()
            });
            queue.enqueue_write_buffer(
                &mut x,
                CL_NON_BLOCKING,
                0,
                image.as_slice().unwrap(),
                &[],
            )?;
            nufft.forward_into(
                &wrapped(&device, x.get(), &SHAPE)?,
                &mut wrapped(&device, y.get(), &[SAMPLES])?,
            )?;
            queue.enqueue_read_buffer(&y, CL_BLOCKING, 0, samples.as_slice_mut().unwrap(), &[])?;

            assert_names(wrapped(ours, x.get(), &SHAPE), "memory");
            if let Ok(unordered) =
                CommandQueue::create_default(&context, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
            {
                assert_names(Device::from_opencl_queue(unordered.get()), "queue");
            }
        }
        assert!(distance(&samples, &plan(ours, &SHAPE, &k, 1).forward(&image)?) < 1e-6);
    }
    Ok(())
}
