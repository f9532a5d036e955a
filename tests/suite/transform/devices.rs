//! Listing, naming and choosing devices.

use std::ptr::null_mut;

use cudarc::driver::{result, sys};
use larmor::{Device, DeviceKind, Error};

use super::measure::*;
use crate::support::devices;

#[test]
fn the_list_starts_with_the_cpu_and_holds_every_device() {
    let list = Device::list();
    assert_eq!(&list[0], Device::cpu().info());
    assert!(list[0].kind == DeviceKind::Cpu && !list[0].is_gpu && list[0].supports_f64);
    for device in devices() {
        let listed = list.iter().filter(|info| info.name == device.to_string());
        assert_eq!(Vec::from_iter(listed), [device.info()]);
        assert!(device.info().memory_bytes > 0 && !device.info().model.is_empty());
    }
}

#[test]
fn a_name_opens_the_same_device_again() {
    for device in devices() {
        let name = device.to_string();
        for name in [&name, &name.to_uppercase(), name.trim_end_matches(":0")] {
            assert_eq!(&name.parse::<Device>().unwrap(), device);
        }
    }
}

#[test]
fn the_best_device_is_a_gpu_or_else_the_native_cpu() {
    let best = Device::best().unwrap();
    assert_eq!("best".parse::<Device>().unwrap(), best);
    assert!(best.info().is_gpu || best == Device::cpu());
    for device in devices() {
        assert!(best.info().is_gpu || !device.info().is_gpu);
        assert!(best.info().kind == DeviceKind::Cuda || device.info().kind != DeviceKind::Cuda);
    }
}

#[test]
fn device_99_is_unavailable() {
    for (name, result) in [
        ("cuda:99", Device::cuda(99)),
        ("opencl:99", Device::opencl(99)),
    ] {
        assert!(matches!(&result, Err(Error::DeviceUnavailable { device, .. }) if device == name));
        assert_eq!(
            format!("{:?}", name.parse::<Device>()),
            format!("{result:?}")
        );
    }
}

#[test]
fn an_unknown_name_is_told_the_known_ones() {
    for name in [
        "",
        "gpu",
        "cpu:1",
        "cuda:",
        "cuda:-1",
        "opencl:x",
        "cuda:0:0",
        "cuda:99999999999999999999",
    ] {
        let error = name.parse::<Device>().unwrap_err();
        assert!(
            matches!(
                error,
                Error::InvalidArgument {
                    argument: "device",
                    ..
                }
            ),
            "{name}"
        );
        assert!(error.to_string().contains("opencl:N"));
    }
}

#[test]
fn the_callers_cuda_context_is_left_as_it_was() {
    let k = scattered(SAMPLES, 2);
    for device in devices()
        .iter()
        .filter(|device| device.info().kind == DeviceKind::Cuda)
    {
        let work_leaves = |context: Option<sys::CUcontext>| {
            assert_one_draw_matches(&plan(device, &SHAPE, &k, 1), &k, TOLERANCE);
            assert!(larmor::DeviceArray::<f32>::zeros(device, &[1 << 50]).is_err());
            assert!(Device::cuda(99).is_err());
            assert_eq!(result::ctx::get_current().unwrap(), context);
        };
        work_leaves(result::ctx::get_current().unwrap());
        let (gpu, mut own) = (result::device::get(0).unwrap(), null_mut());
        // SAFETY: the driver is loaded, as a CUDA device is open. The parameters are optional.
        unsafe { sys::cuCtxCreate_v4(&mut own, null_mut(), 0, gpu) }
            .result()
            .unwrap();
        work_leaves(Some(own));
        // SAFETY: the context was made above, and nothing lives in it.
        unsafe { sys::cuCtxDestroy_v2(own) }.result().unwrap();
    }
}
