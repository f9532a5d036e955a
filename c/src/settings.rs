//! What plans and reconstructions are told.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use larmor::mri::TrajectoryUnit;
use larmor::{Device, Units};

use crate::failure::{Failure, Result};

/// Start from zeros, which are the defaults, and set at least `axes`, `shape` and `units`.
#[repr(C)]
pub struct Settings {
    /// 1, 2 or 3.
    pub axes: usize,
    /// The first `axes` are an image's lengths, with the fastest axis last.
    pub shape: [usize; 3],
    /// The images in one transform, or the coils of a reconstruction. By default 1.
    pub batch: usize,
    /// Of the points: "radians", "cycles-per-pixel" or "cycles-per-fov".
    pub units: *const c_char,
    /// "cpu", "cuda", "cuda:N", "opencl" or "opencl:N". By default the best.
    pub device: *const c_char,
    /// A transform's relative error. By default 1e-4 for `float` and 1e-9 for `double`.
    pub tolerance: f64,
    /// Whether all arrays hold `double`, and not `float`.
    pub is_double: bool,
    /// Whether every run gives the same bits.
    pub reproducible: bool,
}

pub struct Checked {
    pub shape: Vec<usize>,
    pub batch: usize,
    pub units: Units,
    pub device: Device,
    pub tolerance: Option<f64>,
    pub is_double: bool,
    pub reproducible: bool,
}

/// # Safety
/// It must be null, or end in a NUL.
pub unsafe fn text<'a>(pointer: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller vouches for it.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy())
}

impl Settings {
    /// # Safety
    /// The settings and their texts must be null or valid.
    pub(crate) unsafe fn checked(settings: *const Self) -> Result<Checked> {
        // SAFETY: the caller vouches for them.
        let own = unsafe { settings.as_ref() }.ok_or_else(|| Failure::null("settings"))?;
        // SAFETY: likewise.
        let [units, device] = [own.units, own.device].map(|name| unsafe { text(name) });
        if !(1..=3).contains(&own.axes) {
            return Err(Failure::invalid(format!(
                "`axes` is {}, but must be 1, 2 or 3",
                own.axes
            )));
        }
        let unit: TrajectoryUnit = units.ok_or_else(|| Failure::null("units"))?.parse()?;
        if unit == TrajectoryUnit::CyclesPerMetre {
            return Err(Failure::invalid(
                "multiply cycles per metre by the field of view, and pass \"cycles-per-fov\"",
            ));
        }
        let open = if own.is_double {
            Device::open_for::<f64>
        } else {
            Device::open_for::<f32>
        };
        Ok(Checked {
            shape: own.shape[..own.axes].to_vec(),
            batch: own.batch.max(1),
            units: unit.with_field_of_view(Vec::new()),
            device: open(device.as_deref().unwrap_or("best"))?,
            tolerance: Some(own.tolerance).filter(|&tolerance| tolerance != 0.0),
            is_double: own.is_double,
            reproducible: own.reproducible,
        })
    }
}
