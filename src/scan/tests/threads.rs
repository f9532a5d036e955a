//! Images that are solved side by side.

use std::ops::ControlFlow;

use ndarray::{Array4, s};

use super::*;
use crate::Device;
use crate::backend::testing::devices_under_test;
use crate::scan::{Event, Images, Settings};

const SLICES: usize = 5;

/// Slices that differ in their strength, their noise and the order of their coils.
fn samples() -> Array4<Complex32> {
    let (one, noise) = (radial_samples(3), noise(&[SLICES, 3, SPOKES, READOUT], 1));
    Array4::from_shape_fn((SLICES, 3, SPOKES, READOUT), |(slice, coil, spoke, at)| {
        one[[(coil + slice) % 3, spoke, at]] * (1 + slice) as f32 + noise[[slice, coil, spoke, at]]
    })
}

fn scan_of(samples: Array4<Complex32>) -> Result<Scan> {
    let hints = Hints {
        coil_axis: Some(1),
        ..radial_hints()
    };
    Scan::open(samples, &hints)
}

fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.unwrap().install(work)
}

#[test]
fn images_and_notes_do_not_depend_on_the_threads_or_on_how_the_file_is_read() -> Result<()> {
    let settings = Settings {
        reproducible: true,
        iterations: 8,
        ..Settings::default()
    };
    // In this order of its memory, an array cannot be read an image at a time.
    let mut reversed = Array4::zeros((READOUT, SPOKES, 3, SLICES)).reversed_axes();
    reversed.assign(&samples());
    let scans = [scan_of(samples())?, scan_of(reversed)?];
    for device in devices_under_test() {
        let run =
            |threads, scan: &Scan| on_threads(threads, || scan.reconstruct(&settings, &device));
        let texts = |images: &Images| {
            images
                .notes()
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
        };
        let alone = run(1, &scans[0])?;
        for (threads, scan) in [(2, &scans[0]), (3, &scans[1]), (8, &scans[0])] {
            let together = run(threads, scan)?;
            assert_eq!(together.array(), alone.array(), "{threads} on {device}");
            assert_eq!(texts(&together), texts(&alone));
        }
    }
    Ok(())
}

#[test]
fn progress_rises_over_the_whole_file_and_any_event_can_cancel() -> Result<()> {
    let (scan, settings) = (scan_of(samples())?, Settings::default());
    let run = |limit: f64| {
        let mut fractions = Vec::new();
        let watch = |event: Event<'_>| {
            if let Event::Progress(fraction) = event {
                fractions.push(fraction);
            }
            if fractions.last() > Some(&limit) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        (
            scan.job(&settings)
                .observer(watch)
                .reconstruct(&Device::cpu()),
            fractions,
        )
    };
    let (result, fractions) = on_threads(2, || run(2.0));
    result?;
    assert!(fractions.is_sorted() && fractions.len() > SLICES && fractions.ends_with(&[1.0]));
    assert!(matches!(
        on_threads(2, || run(0.0)).0,
        Err(Error::Cancelled)
    ));
    Ok(())
}

#[test]
fn an_error_in_one_slice_ends_all_threads() -> Result<()> {
    let mut samples = samples();
    samples
        .slice_mut(s![3, .., .., ..])
        .fill(Complex32::from(3e38));
    let scan = scan_of(samples)?;
    let run = || {
        scan.reconstruct(&Settings::default(), &Device::cpu())
            .unwrap_err()
            .to_string()
    };
    assert_eq!(on_threads(3, run), on_threads(1, run));
    Ok(())
}
