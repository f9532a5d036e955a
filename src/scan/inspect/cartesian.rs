//! Arrays that look like Cartesian k-space.

use super::Finding;
use crate::io::Variable;
use crate::message::{joined, rounded};
use crate::scan::arrays::open_cartesian;
use crate::scan::layout::long_axes;
use crate::scan::{Hints, Scan};
use crate::{Error, Hint, HintValue};

/// Opens the array, following the first advice of each refusal about its axes.
fn open_with_advice(data: &Variable, finding: &mut Finding) -> Option<Scan> {
    let mut hints = Hints::default();
    loop {
        let doubt = match open_cartesian(data, &hints) {
            Ok(scan) => return Some(scan),
            Err(Error::Refused(doubt)) => doubt,
            Err(_) => return None,
        };
        let advice = doubt.advice().next()?.clone();
        match (advice.hint, &advice.value) {
            (Hint::KspaceAxes, Some(HintValue::PerAxis(axes))) if hints.kspace_axes.is_none() => {
                hints.kspace_axes = Some(axes.clone());
            }
            (Hint::CoilAxis, Some(HintValue::Number(axis))) if hints.coil_axis.is_none() => {
                hints.coil_axis = Some(*axis as usize);
            }
            _ => return None,
        }
        finding.add_fact("doubt", doubt);
        finding.add_hint(advice);
    }
}

pub(super) fn describe(data: &Variable) -> Option<Finding> {
    if !data.is_complex() || long_axes(data.shape()).len() < 2 {
        return None;
    }
    let title = format!("{data} looks like Cartesian k-space");
    let mut finding = Finding::new(title, Some(data.to_string()));
    let scan = open_with_advice(data, &mut finding)?;
    finding.add_fact("encoded", joined(&scan.extent.lengths));
    finding.add_fact("reconstructed", joined(scan.shape()));
    finding.add_fact("coils", scan.coils.to_string());
    for axis in scan.axes() {
        finding.add_fact("stack", axis.to_string());
    }
    let mut images = (0..scan.image_count()).map(|image| scan.image(image, &(0..0)));
    if let Some(first) = images.find_map(|image| image.ok().flatten()) {
        let percent = 100.0 * first.sampling.len() as f64 / scan.sampling.len() as f64;
        finding.add_fact(
            "measured",
            format!("{}% of an image's samples", rounded(percent)),
        );
        finding.points = Some(first.trajectory().points().to_owned());
    }
    Some(finding)
}
