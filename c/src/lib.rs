//! The C interface. `include/larmor.h` is made from these comments, so they speak of C.

mod failure;
mod memory;
mod plan;
mod reconstruction;
mod settings;

use std::ffi::{c_char, c_void};

use failure::{Failure, guarded};
use memory::Memory;
use plan::Direction;
pub use plan::Plan;
pub use settings::Settings;

/// What a call returns if it succeeds.
pub const LARMOR_OK: i32 = 0;
/// An argument, or the data, cannot be right.
pub const LARMOR_INVALID: i32 = 1;
/// The work does not fit the device.
pub const LARMOR_OUT_OF_MEMORY: i32 = 2;
/// The device is not there, or lacks what is needed.
pub const LARMOR_UNAVAILABLE: i32 = 3;
/// A driver or a solver failed, or the library has a bug.
pub const LARMOR_FAILED: i32 = 4;

/// A call's arrays are on the host. It ignores its `stream`, and returns when it is done.
pub const LARMOR_HOST: i32 = 0;
/// They are on its CUDA device. Its work runs in the order of its `stream`, a `cudaStream_t` or null.
pub const LARMOR_CUDA: i32 = 1;

/// Why this thread's last call failed, in UTF-8, or "" if it did not. The text lasts until its next call.
#[unsafe(no_mangle)]
pub extern "C" fn larmor_last_error() -> *const c_char {
    failure::last_message()
}

/// Opens the device and makes a plan, whose other settings are checked when it gets points. On failure `*plan` is null.
///
/// # Safety
/// In every call, a pointer that is not null must point to what its description says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn larmor_plan_create(
    settings: *const Settings,
    plan: *mut *mut Plan,
) -> i32 {
    guarded(|| {
        // SAFETY: the caller vouches for both pointers.
        unsafe {
            let plan = plan.as_mut().ok_or_else(|| Failure::null("plan"))?;
            *plan = std::ptr::null_mut();
            *plan = Box::into_raw(Box::new(Plan::new(Settings::checked(settings)?)));
        }
        Ok(())
    })
}

/// Frees a plan. Null does nothing.
///
/// # Safety
/// No other call may use the plan, now or later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn larmor_plan_destroy(plan: *mut Plan) {
    guarded(|| {
        if !plan.is_null() {
            // SAFETY: `larmor_plan_create` boxed it.
            drop(unsafe { Box::from_raw(plan) });
        }
        Ok(())
    });
}

/// Gives a plan `[count][axes]` real coordinates, which it copies, and sets its weights to 1.
/// The first call chooses the grid and loads the kernels, so give that one typical points.
///
/// # Safety
/// See `larmor_plan_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn larmor_set_points(
    plan: *mut Plan,
    count: usize,
    points: *const c_void,
    memory: i32,
    stream: *mut c_void,
) -> i32 {
    // SAFETY: the caller vouches for the pointers.
    guarded(|| unsafe {
        Plan::of(plan)?
            .lock()
            .set_points(count, points, Memory::new(memory, stream)?)
    })
}

/// Copies the W of `larmor_normal`: a finite real weight for each sample, or null for 1.
///
/// # Safety
/// See `larmor_plan_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn larmor_set_weights(
    plan: *mut Plan,
    weights: *const c_void,
    memory: i32,
    stream: *mut c_void,
) -> i32 {
    // SAFETY: the caller vouches for the pointers.
    guarded(|| unsafe {
        Plan::of(plan)?
            .lock()
            .set_weights(weights, Memory::new(memory, stream)?)
    })
}

/// From `[batch][shape...]` complex images to `[batch][count]` complex samples, with the sign -1.
///
/// # Safety
/// See `larmor_plan_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn larmor_forward(
    plan: *mut Plan,
    images: *const c_void,
    samples: *mut c_void,
    memory: i32,
    stream: *mut c_void,
) -> i32 {
    // SAFETY: the caller vouches for the pointers.
    guarded(|| unsafe {
        Plan::of(plan)?.lock().apply(
            Direction::Forward,
            images,
            samples,
            Memory::new(memory, stream)?,
        )
    })
}

/// The adjoint of `larmor_forward`, with no weights and no scaling.
///
/// # Safety
/// See `larmor_plan_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn larmor_adjoint(
    plan: *mut Plan,
    samples: *const c_void,
    images: *mut c_void,
    memory: i32,
    stream: *mut c_void,
) -> i32 {
    // SAFETY: the caller vouches for the pointers.
    guarded(|| unsafe {
        Plan::of(plan)?.lock().apply(
            Direction::Adjoint,
            samples,
            images,
            Memory::new(memory, stream)?,
        )
    })
}

/// The forward transform, the weights and the adjoint in one step. The first call after new points or weights plans it.
///
/// # Safety
/// See `larmor_plan_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn larmor_normal(
    plan: *mut Plan,
    images: *const c_void,
    result: *mut c_void,
    memory: i32,
    stream: *mut c_void,
) -> i32 {
    // SAFETY: the caller vouches for the pointers.
    guarded(|| unsafe {
        Plan::of(plan)?.lock().apply(
            Direction::Normal,
            images,
            result,
            Memory::new(memory, stream)?,
        )
    })
}

/// One `[shape...]` complex image from `[batch][count]` complex samples of as many coils, at `[count][axes]` points.
/// It finds the weights, the coil maps, the penalty and its own tolerance. `method` is a name such as "sense" or "tv", or null for the default.
///
/// # Safety
/// See `larmor_plan_create`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn larmor_reconstruct(
    settings: *const Settings,
    method: *const c_char,
    count: usize,
    points: *const c_void,
    samples: *const c_void,
    image: *mut c_void,
    memory: i32,
    stream: *mut c_void,
) -> i32 {
    // SAFETY: the caller vouches for the pointers.
    guarded(|| unsafe {
        let scan = reconstruction::Scan {
            settings: Settings::checked(settings)?,
            method: settings::text(method)
                .map(|name| name.parse())
                .transpose()?,
            count,
            points,
            samples,
            memory: Memory::new(memory, stream)?,
        };
        if scan.settings.is_double {
            scan.reconstruct::<f64>(image)
        } else {
            scan.reconstruct::<f32>(image)
        }
    })
}

/// What this thread's last `larmor_reconstruct` chose, and any warnings, as lines of UTF-8. The text lasts until the next.
#[unsafe(no_mangle)]
pub extern "C" fn larmor_last_notes() -> *const c_char {
    reconstruction::last_notes()
}
