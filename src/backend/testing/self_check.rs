//! The test devices refuse what they claim to refuse.

use super::{compile_only_device, minimal, watched_devices};
use crate::backend::Source;
use crate::scalar::Precision;
use crate::{Device, Error, Result};

/// Runs a kernel in which each thread stores `value` in its element of a local array.
fn run(device: &Device, group_size: usize, local_reals: usize, value: &str) -> Result<()> {
    let code = format!(
        "KERNEL probe(GLOBAL real *out) {{
            SHARED real staged[{local_reals}];
            staged[LOCAL_ID] = {value};
            BARRIER();
            out[LOCAL_ID] = staged[GROUP_SIZE - 1 - LOCAL_ID];
        }}"
    );
    let gpu = device.gpu().unwrap();
    let kernel = gpu.kernel(&Source::new("probe", Precision::Single, group_size).append(&code))?;
    let out = gpu.upload(&vec![1f32; group_size])?;
    // SAFETY: the kernel's one argument has an element for each thread.
    unsafe { kernel.launch(1, [(&out).into()]) }
}

fn is_refused(result: Result<()>) -> bool {
    matches!(result, Err(Error::Driver { .. }))
}

#[test]
fn a_minimal_device_enforces_its_limits() {
    for (device, probe) in watched_devices(minimal) {
        // NVIDIA's OpenCL adds a few bytes of its own to the local memory.
        run(&device, 64, 4080, "out[LOCAL_ID]").unwrap();
        assert!(probe.sources()[0].contains("staged[4080]"));
        assert!(is_refused(run(&device, 128, 128, "1")));
        assert!(is_refused(run(&device, 64, 64, "(double)LOCAL_ID")));
        if device.info().kind == crate::DeviceKind::OpenCl {
            assert!(is_refused(run(&device, 64, 4100, "1")));
        }
    }
}

#[test]
fn the_compile_only_device_finds_errors_and_double_literals() {
    if let Some((device, _)) = compile_only_device(|_| ()) {
        run(&device, 1024, 1024, "out[LOCAL_ID] * 0.1").unwrap();
        assert!(is_refused(run(&device, 64, 64, "get_local_id(0)")));
    }
    if let Some((device, _)) = compile_only_device(minimal) {
        run(&device, 64, 64, "out[LOCAL_ID] * REAL(0.1)").unwrap();
        assert!(is_refused(run(&device, 64, 64, "out[LOCAL_ID] * 0.1")));
    }
}
