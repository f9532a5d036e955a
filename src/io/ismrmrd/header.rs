//! The XML header: what each encoding covers, and what measured it.

use std::io;

use roxmltree::{Document, Node};

use crate::io::protocol::{Patient, patient_position, positive};
use crate::io::{EncodingHeader, Protocol, Ramps, RawHeader, Space, invalid};

fn children<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children()
        .filter(move |child| child.tag_name().name() == name)
}

/// Every element at the end of a path.
fn elements<'a>(node: Node<'a, 'a>, path: &'a str) -> Vec<Node<'a, 'a>> {
    let mut nodes = vec![node];
    for name in path.split('/') {
        nodes = nodes
            .into_iter()
            .flat_map(|node| children(node, name))
            .collect();
    }
    nodes
}

fn texts<'a>(node: Node<'a, 'a>, path: &'a str) -> impl Iterator<Item = &'a str> {
    let nodes = elements(node, path).into_iter();
    nodes.filter_map(|node| node.text()).map(str::trim)
}

fn text<'a>(node: Node<'a, 'a>, path: &'a str) -> Option<&'a str> {
    texts(node, path).next()
}

fn number(node: Node<'_, '_>, path: &str) -> io::Result<Option<f64>> {
    let parse = |text: &str| {
        text.parse()
            .ok()
            .filter(|value: &f64| value.is_finite())
            .ok_or_else(|| {
                invalid(format_args!(
                    "its header's {path} is {text:.40?}, not a number"
                ))
            })
    };
    text(node, path).map(parse).transpose()
}

fn count(node: Node<'_, '_>, path: &str) -> io::Result<Option<u16>> {
    match number(node, path)? {
        Some(value) if f64::from(value as u16) != value => Err(invalid(format_args!(
            "its header's {path} is {value:?}, but must be a whole number from 0 to {}",
            u16::MAX
        ))),
        value => Ok(value.map(|value| value as u16)),
    }
}

/// `None` if it has no matrix.
fn space(encoding: Node<'_, '_>, name: &str) -> io::Result<Option<Space>> {
    let mut space = Space {
        matrix: [0; 3],
        field_of_view: [None; 3],
    };
    for (axis, letter) in ["x", "y", "z"].into_iter().enumerate() {
        space.matrix[axis] =
            count(encoding, &format!("{name}/matrixSize/{letter}"))?.map_or(0, usize::from);
        let millimetres = number(encoding, &format!("{name}/fieldOfView_mm/{letter}"))?;
        space.field_of_view[axis] = millimetres
            .map(|length| length / 1e3)
            .filter(|length| length.is_normal() && *length > 0.0);
    }
    let is_given = space.matrix[0] > 0;
    space.matrix = space.matrix.map(|length| length.max(1));
    Ok(is_given.then_some(space))
}

/// From the parameters that Gadgetron reads.
fn ramps(encoding: Node<'_, '_>) -> Option<Ramps> {
    let description = children(encoding, "trajectoryDescription").next()?;
    let parameter = |name: &str| {
        let own = description
            .children()
            .find(|&child| text(child, "name") == Some(name))?;
        number(own, "value").ok()?
    };
    let ramps = Ramps {
        rise: parameter("rampUpTime")?,
        flat: parameter("flatTopTime")?,
        fall: parameter("rampDownTime")?,
        delay: parameter("acqDelayTime")?,
        dwell: parameter("dwellTime")?,
        samples: parameter("numSamples")? as usize,
        is_sinusoidal: parameter("sinusoidalRamps") == Some(1.0),
    };
    // Converters give the ramps also where only the flat top is sampled.
    ramps.checked().filter(|ramps| ramps.delay < ramps.rise)
}

fn protocol(root: Node<'_, '_>) -> Protocol {
    let first = |path| text(root, path).unwrap_or_default();
    let setting = |path| positive(first(path).parse().ok());
    let echo_times =
        texts(root, "sequenceParameters/TE").map_while(|time| positive(time.parse().ok()));
    let sex = first("subjectInformation/patientGender");
    Protocol {
        repetition_time: setting("sequenceParameters/TR").map(|milliseconds| milliseconds / 1e3),
        echo_times: echo_times.map(|milliseconds| milliseconds / 1e3).collect(),
        flip_angle: setting("sequenceParameters/flipAngle_deg"),
        field_strength: setting("acquisitionSystemInformation/systemFieldStrength_T"),
        frequency: setting("experimentalConditions/H1resonanceFrequency_Hz"),
        slice_thickness: None,
        vendor: first("acquisitionSystemInformation/systemVendor").into(),
        patient_position: patient_position(first("measurementInformation/patientPosition")),
        patient: Patient {
            name: first("subjectInformation/patientName").into(),
            id: first("subjectInformation/patientID").into(),
            birth_date: first("subjectInformation/patientBirthdate").into(),
            sex: ["F", "M", "O"]
                .into_iter()
                .find(|&code| code == sex)
                .unwrap_or_default(),
        },
    }
}

/// `multiband_factor` stands where the encoding gives none.
fn encoding(node: Node<'_, '_>, multiband_factor: usize) -> io::Result<EncodingHeader> {
    let encoded =
        space(node, "encodedSpace")?.ok_or_else(|| invalid("its header has no encoded matrix"))?;
    let mode = text(node, "parallelImaging/calibrationMode");
    let acceleration = text(
        node,
        "parallelImaging/accelerationFactor/kspace_encoding_step_1",
    );
    let identifier = text(node, "trajectoryDescription/identifier");
    Ok(EncodingHeader {
        encoded,
        reconstructed: space(node, "reconSpace")?.unwrap_or(encoded),
        trajectory: text(node, "trajectory")
            .unwrap_or("cartesian")
            .to_lowercase(),
        trajectory_identifier: identifier.unwrap_or_default().into(),
        centres: [
            count(node, "encodingLimits/kspace_encoding_step_1/center")?,
            count(node, "encodingLimits/kspace_encoding_step_2/center")?,
        ],
        has_embedded_calibration: matches!(mode, Some("embedded" | "interleaved")),
        acceleration: acceleration.and_then(|text| text.parse().ok()).unwrap_or(1),
        multiband_factor: count(node, "parallelImaging/multiband/multiband_factor")?
            .map_or(multiband_factor, usize::from),
        partition_acceleration: 1,
        ramps: ramps(node),
    })
}

/// Some converters give the multiband factor only as a user parameter.
fn user_multiband_factor(root: Node<'_, '_>) -> Option<usize> {
    let is_factor = |name: &str| name.eq_ignore_ascii_case("MultiBandFactor");
    let parameter = elements(root, "userParameters/userParameterLong")
        .into_iter()
        .find(|&parameter| text(parameter, "name").is_some_and(is_factor))?;
    text(parameter, "value")?.parse().ok()
}

pub(super) fn parse(xml: &str) -> io::Result<RawHeader> {
    let document = Document::parse(xml.trim_end_matches('\0').trim())
        .map_err(|cause| invalid(format_args!("its header is not XML: {cause}")))?;
    let root = document.root_element();
    let multiband_factor = user_multiband_factor(root).unwrap_or(1);
    let encodings = children(root, "encoding")
        .map(|node| encoding(node, multiband_factor).map_err(|fault| fault.to_string()));
    let first = |path| text(root, path).unwrap_or_default().to_owned();
    let all = |path| texts(root, path).map(String::from).collect();
    let bandwidth = first("acquisitionSystemInformation/relativeReceiverNoiseBandwidth");
    Ok(RawHeader {
        encodings: encodings.collect(),
        protocol: protocol(root),
        is_cut_short: false,
        sequence_type: first("sequenceParameters/sequence_type"),
        noise_bandwidth: bandwidth
            .parse()
            .ok()
            .filter(|&share: &f64| share.is_normal() && share > 0.0),
        coil_names: all("acquisitionSystemInformation/coilLabel/coilName"),
        id: first("measurementInformation/measurementID"),
        dependencies: all("measurementInformation/measurementDependency/measurementID"),
    })
}
