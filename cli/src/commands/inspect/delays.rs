//! The gradient delays that `inspect` reports.

use std::path::PathBuf;

use anyhow::Result;
use larmor::mri::GradientDelays;
use larmor::ndarray::ArrayView2;
use larmor::num_complex::Complex32;
use larmor::{Device, DeviceArray};

use crate::axes::Extent;
use crate::console::Console;
use crate::delays::{blames_samples, of_scan};
use crate::options::{PerAxis, ScanOptions, TrajectoryOptions};
use crate::readouts::Readouts;
use crate::sampling::Sampling;
use crate::scan::{Need, Scan};
use crate::units::Unit;

/// Reading more samples than this would take seconds.
const MOST_SAMPLES: usize = 1 << 26;

/// An estimate looks at the trajectory first, so it can refuse one before any data are read.
fn check_radial(points: ArrayView2<'_, f64>, extent: &Extent) -> Result<bool> {
    let mut sampling = Sampling::new(&points.to_owned(), Vec::new(), extent.clone(), None)?;
    let readouts = Readouts::find(&sampling, None, "")?;
    if let Some(order) = readouts.order(points.nrows()) {
        sampling = sampling.select(&order)?;
    }
    let silence = DeviceArray::<Complex32>::zeros(&Device::cpu(), &[points.nrows()])?;
    let refusal = GradientDelays::estimate(&sampling.trajectory, readouts.length, &silence);
    Ok(refusal.is_err_and(|error| blames_samples(&error)))
}

/// Delays are in samples, so any size of image will do for a trajectory that needs one.
pub fn of_array(trajectory: PathBuf, unit: Unit) -> TrajectoryOptions {
    TrajectoryOptions {
        trajectory: Some(trajectory),
        units: Some(if unit.is_per_pixel() {
            unit
        } else {
            Unit::CyclesPerFov
        }),
        shape: unit.is_per_pixel().then(|| PerAxis(vec![256])),
        ..Default::default()
    }
}

/// Of a scan with `size` samples, unless it is not radial.
pub fn described(
    points: ArrayView2<'_, f64>,
    extent: &Extent,
    (data, size): (PathBuf, usize),
    trajectory: TrajectoryOptions,
) -> Option<String> {
    if points.is_empty() || !check_radial(points, extent).ok()? {
        return None;
    }
    if size > MOST_SAMPLES {
        return Some(
            "not estimated here, as the scan is large; recon --delays estimate does it".into(),
        );
    }
    let (options, silent) = (
        ScanOptions {
            data,
            trajectory,
            ..Default::default()
        },
        Console::silent(),
    );
    let scan = Scan::read(&options, None, &silent).ok()?;
    let scan = scan.with_frames_for(Need::Binning, &silent).ok()?;
    let readouts = Readouts::find(&scan.sampling, None, &scan.source).ok()?;
    Some(match of_scan(&scan, readouts, &larmor::Ranks::single()) {
        Ok(delays) => format!("{delays}; recon --delays estimate corrects them"),
        Err(_) => "not determined by these samples".into(),
    })
}
