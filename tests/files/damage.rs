//! Reads all that a file offers. The fuzzer shares this.

use std::path::Path;

use larmor::io::{Format, Input};
use larmor::num_complex::Complex32;
use larmor::scan::{BareTrajectory, Hints, Scan};

/// A claim that the limits allow could still take seconds to fill with zeros.
const MAX_ELEMENTS: usize = 1 << 20;

/// Whatever is read has the shape that was announced.
pub fn read_everything(path: &Path) -> larmor::Result<()> {
    let input = Input::open(path)?;
    let is_small = |shape: &[usize]| shape.iter().product::<usize>() < MAX_ELEMENTS;
    for variable in input
        .variables()
        .iter()
        .filter(|variable| is_small(variable.shape()))
    {
        assert_eq!(variable.read::<Complex32>()?.shape(), variable.shape());
    }
    let is_all_small = (input.variables().iter()).all(|variable| is_small(variable.shape()));
    if is_all_small {
        larmor::scan::inspect(std::slice::from_ref(&input))?;
    }
    if is_all_small && matches!(input.format(), Format::Text | Format::Pulseq) {
        // Picking a trajectory's columns or images may well end in a refusal.
        let _ = BareTrajectory::open(&Hints {
            trajectory: Some(path.into()),
            ..Hints::default()
        });
    }
    let raw = match input.format() {
        Format::Ismrmrd => input.ismrmrd()?,
        Format::Twix => input.twix()?,
        _ => return Ok(()),
    };
    for (index, record) in raw.records().iter().enumerate() {
        let samples = raw.samples(&[index], 0..record.coils)?;
        assert_eq!(samples.dim(), (record.coils, record.kept.len()));
        let points = raw.trajectory(&[index])?;
        assert_eq!(points.dim(), (record.kept.len(), record.columns));
    }
    let scan = Scan::open(path, &Hints::default())?;
    for image in 0..scan.image_count() {
        if let Some(kspace) = scan.kspace(image)? {
            let expected = (scan.coil_count(), kspace.trajectory().len());
            assert_eq!(kspace.samples().dim(), expected);
        }
    }
    Ok(())
}
