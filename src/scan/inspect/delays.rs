//! The gradient delays of a scan that looks radial.

use ndarray::{ArrayView2, Axis};
use num_complex::Complex32;

use crate::message::message;
use crate::mri::GradientDelays;
use crate::scan::delays::blames_samples;
use crate::scan::layout::Extent;
use crate::scan::model::FrameUse;
use crate::scan::readouts::Readouts;
use crate::scan::{Hints, Scan};
use crate::{Device, DeviceArray, Hint, Message, Ranks, Result, Trajectory, Units};

/// Reading more samples than this would take seconds.
const MAX_SAMPLES: usize = 1 << 26;
/// In samples. An estimate from clean spokes errs by up to this much itself.
const NEGLIGIBLE: f64 = 0.02;

fn is_negligible(delays: &GradientDelays) -> bool {
    let mut all = delays.along().into_iter().chain([delays.cross()]);
    all.all(|delay| delay.abs() < NEGLIGIBLE)
}

/// An estimate looks at the trajectory first, so it can refuse one before any data are read.
pub(super) fn is_radial(points: ArrayView2<'_, f64>, extent: &Extent) -> bool {
    let estimate_without_signal = || -> Result<GradientDelays> {
        let mut trajectory = extent.trajectory(points)?;
        let readouts = Readouts::find(&trajectory, None, "")?;
        if let Some(order) = readouts.order(points.nrows()) {
            trajectory = Trajectory::new(&points.select(Axis(0), &order), Units::CyclesPerFov)?;
        }
        let zeros = DeviceArray::<Complex32>::zeros(&Device::cpu(), &[points.nrows()])?;
        GradientDelays::estimate(&trajectory, readouts.length, &zeros)
    };
    !points.is_empty() && estimate_without_signal().is_err_and(|error| blames_samples(&error))
}

/// Of the radial scan called `data`, which has `size` samples. `None` if the hints do not open it.
pub(super) fn describe(data: &str, size: usize, hints: &Hints) -> Option<Message> {
    let advice = Hint::Delays.with_word("estimate");
    if size > MAX_SAMPLES {
        return Some(message!(
            "not estimated here, as the scan is large; ",
            advice,
            " does it"
        ));
    }
    let scan = Scan::open(data, hints).ok()?;
    let scan = scan
        .with_frames_for(FrameUse::Binning, &mut Vec::new())
        .ok()?;
    let images: Vec<_> = (0..scan.image_count()).collect();
    let readouts = scan.readouts().ok()?;
    match scan.shared_delays(&images, readouts, &Ranks::single()) {
        Ok(delays) if is_negligible(&delays) => Some(message!("{delays}; too small to correct")),
        Ok(delays) => Some(message!("{delays}; ", advice, " corrects them")),
        Err(_) => Some("not determined by these samples".into()),
    }
}
