//! The reconstruction of one image.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};

use larmor::mri::{Method, Reconstruction};
use larmor::{Complex, Real, Trajectory};

use crate::failure::{Result, c_text};
use crate::memory::Memory;
use crate::settings::Checked;

thread_local!(static NOTES: RefCell<CString> = RefCell::default());

pub struct Scan {
    pub settings: Checked,
    pub method: Option<Method>,
    pub count: usize,
    pub points: *const c_void,
    pub samples: *const c_void,
    pub memory: Memory,
}

impl Scan {
    /// # Safety
    /// Its pointers and `image` must be null, or point to what the header says.
    pub unsafe fn reconstruct<T: Real>(&self, image: *mut c_void) -> Result<()> {
        let Checked {
            shape,
            batch,
            units,
            device,
            reproducible,
            ..
        } = &self.settings;
        let memory = self.memory;
        NOTES.take();
        // SAFETY: the caller vouches for the arrays, and the image is written once the others are no longer read.
        memory.ordered(device, || unsafe {
            let points =
                memory.input::<T>(device, "points", self.points, &[self.count, shape.len()])?;
            let trajectory = Trajectory::new(&points.to_host()?, units.clone())?;
            drop(points);
            let samples = memory.input::<Complex<T>>(
                device,
                "samples",
                self.samples,
                &[*batch, self.count],
            )?;
            let mut job = Reconstruction::new(shape, &trajectory).reproducible(*reproducible);
            if let Some(method) = self.method {
                job = job.method(method);
            }
            let result = job.run_to_device(samples)?;
            let lines: String = result
                .notes()
                .iter()
                .map(|note| format!("{note}\n"))
                .collect();
            NOTES.set(c_text(&lines));
            memory.output(device, "image", (image, shape), |image| {
                image.assign(result.image())
            })
        })
    }
}

pub fn last_notes() -> *const c_char {
    NOTES
        .try_with(|notes| notes.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}
