//! Arrays that look like Cartesian k-space.

use super::Finding;
use crate::io::Variable;
use crate::message::{joined, rounded};
use crate::scan::arrays::open_cartesian;
use crate::scan::layout::long_axes;
use crate::scan::{Hints, Scan};
use crate::{Error, Hint, HintValue};

/// The ways to open the array, each with the `finding` and the hints that it takes. A doubt about the
/// axes of k-space gives one for each answer, and a doubt about the coils only the likeliest.
fn readings(data: &Variable, hints: &Hints, finding: Finding) -> Vec<(Scan, Finding)> {
    let doubt = match open_cartesian(data, hints) {
        Ok(scan) => return vec![(scan, finding)],
        Err(Error::Refused(doubt)) => doubt,
        Err(_) => return Vec::new(),
    };
    let mut found = Vec::new();
    for (index, advice) in doubt.advice().enumerate() {
        let mut hints = hints.clone();
        match (advice.hint, &advice.value) {
            (Hint::KspaceAxes, Some(HintValue::PerAxis(axes))) if hints.kspace_axes.is_none() => {
                hints.kspace_axes = Some(axes.clone());
            }
            (Hint::CoilAxis, Some(HintValue::Number(axis)))
                if index == 0 && hints.coil_axis.is_none() =>
            {
                hints.coil_axis = Some(*axis as usize);
            }
            _ => break,
        }
        let mut finding = finding.clone();
        finding.add_fact("doubt", doubt.clone());
        finding.add_hint(advice.clone());
        found.extend(readings(data, &hints, finding));
    }
    found
}

fn all_readings(data: &Variable) -> Vec<(Scan, Finding)> {
    if !data.is_complex() || long_axes(data.shape()).len() < 2 {
        return Vec::new();
    }
    let title = format!("{data} looks like Cartesian k-space");
    readings(
        data,
        &Hints::default(),
        Finding::new(title, Some(data.to_string())),
    )
}

pub(super) fn has_several_coils(data: &Variable) -> bool {
    all_readings(data).iter().any(|(scan, _)| scan.coils > 1)
}

pub(super) fn describe(data: &Variable) -> Vec<Finding> {
    let readings = all_readings(data).into_iter();
    readings
        .map(|(scan, finding)| with_facts(finding, &scan))
        .collect()
}

fn with_facts(mut finding: Finding, scan: &Scan) -> Finding {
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
    finding
}
