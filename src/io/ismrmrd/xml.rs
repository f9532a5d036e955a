//! Writes the XML header. It names no patient, and no measurement.

use crate::io::{EncodingHeader, Protocol, RawHeader, Record, Space};

/// The names that the schema allows.
const TRAJECTORIES: [&str; 5] = ["cartesian", "epi", "radial", "goldenangle", "spiral"];

/// Nothing, unless it has content.
fn element(name: &str, parts: impl IntoIterator<Item = String>) -> String {
    let content = String::from_iter(parts);
    if content.is_empty() {
        content
    } else {
        format!("<{name}>{content}</{name}>\n")
    }
}

fn value(name: &str, value: impl ToString) -> String {
    let text = value.to_string().replace(char::is_control, " ");
    element(
        name,
        [text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")],
    )
}

fn values<T: ToString>(name: &str, all: impl IntoIterator<Item = T>) -> String {
    all.into_iter().map(|one| value(name, one)).collect()
}

fn space(name: &str, space: &Space) -> String {
    let along_axes = |numbers: [f64; 3]| {
        [0, 1, 2].map(|axis| value(["x", "y", "z"][axis], numbers[axis] as f32))
    };
    let millimetres = space
        .field_of_view
        .map(|metres| 1e3 * metres.unwrap_or(0.0));
    let matrix = along_axes(space.matrix.map(|length| length as f64));
    element(
        name,
        [
            element("matrixSize", matrix),
            element("fieldOfView_mm", along_axes(millimetres)),
        ],
    )
}

fn limits(header: &EncodingHeader, records: &[&Record]) -> String {
    let limit = |name: &str, centre: Option<u16>, counter: fn(&Record) -> u16| {
        let counts = || records.iter().map(|record| counter(record));
        let numbers = [
            ("minimum", counts().min()),
            ("maximum", counts().max()),
            ("center", centre),
        ];
        element(
            name,
            numbers.map(|(name, number)| value(name, number.unwrap_or(0))),
        )
    };
    element(
        "encodingLimits",
        [
            limit("kspace_encoding_step_1", header.centres[0], |record| {
                record.steps[0]
            }),
            limit("kspace_encoding_step_2", header.centres[1], |record| {
                record.steps[1]
            }),
            limit("average", None, |record| record.average),
            limit("slice", None, |record| record.counters.slice),
            limit("contrast", None, |record| record.counters.contrast),
            limit("phase", None, |record| record.counters.phase),
            limit("repetition", None, |record| record.counters.repetition),
            limit("set", None, |record| record.counters.set),
            limit("segment", None, |record| record.segment),
        ],
    )
}

fn parameter(kind: &str, name: &str, number: f64) -> String {
    element(kind, [value("name", name), value("value", number)])
}

/// Ramps have the names that Gadgetron reads.
fn description(header: &EncodingHeader) -> String {
    let Some(ramps) = header.ramps else {
        return element(
            "trajectoryDescription",
            [value("identifier", &header.trajectory_identifier)],
        );
    };
    let long = |name, number: f64| parameter("userParameterLong", name, number.round());
    element(
        "trajectoryDescription",
        [
            value("identifier", "ConventionalEPI"),
            long("rampUpTime", ramps.rise),
            long("flatTopTime", ramps.flat),
            long("rampDownTime", ramps.fall),
            long("acqDelayTime", ramps.delay),
            long("numSamples", ramps.samples as f64),
            long("sinusoidalRamps", ramps.is_sinusoidal.into()),
            parameter("userParameterDouble", "dwellTime", ramps.dwell),
        ],
    )
}

fn encoding(header: &EncodingHeader, records: &[&Record]) -> String {
    let trajectory = TRAJECTORIES
        .into_iter()
        .find(|name| *name == header.trajectory);
    let factors = [
        ("kspace_encoding_step_1", header.acceleration),
        ("kspace_encoding_step_2", header.partition_acceleration),
    ];
    element(
        "encoding",
        [
            space("encodedSpace", &header.encoded),
            space("reconSpace", &header.reconstructed),
            limits(header, records),
            value("trajectory", trajectory.unwrap_or("other")),
            description(header),
            element(
                "parallelImaging",
                [
                    element(
                        "accelerationFactor",
                        factors.map(|(name, factor)| value(name, factor)),
                    ),
                    value(
                        "calibrationMode",
                        if header.has_embedded_calibration {
                            "embedded"
                        } else {
                            "separate"
                        },
                    ),
                ],
            ),
        ],
    )
}

/// With one encoding, whose limits are those of these `records`.
pub(super) fn text(header: &RawHeader, only: &EncodingHeader, records: &[&Record]) -> String {
    let Protocol {
        repetition_time,
        echo_times,
        ..
    } = &header.protocol;
    let (protocol, milliseconds) = (&header.protocol, |seconds: &f64| (1e3 * seconds) as f32);
    let label = |(number, name)| {
        element(
            "coilLabel",
            [value("coilNumber", number), value("coilName", name)],
        )
    };
    let factor = Some(only.multiband_factor as f64).filter(|&factor| factor > 1.0);
    let content = [
        element(
            "measurementInformation",
            [values("patientPosition", protocol.patient_position)],
        ),
        element(
            "acquisitionSystemInformation",
            [
                value("systemVendor", &protocol.vendor),
                values("systemFieldStrength_T", protocol.field_strength),
                values("relativeReceiverNoiseBandwidth", header.noise_bandwidth),
                values(
                    "receiverChannels",
                    records.first().map(|record| record.coils),
                ),
                header.coil_names.iter().enumerate().map(label).collect(),
            ],
        ),
        element(
            "experimentalConditions",
            [value(
                "H1resonanceFrequency_Hz",
                protocol.frequency.unwrap_or(0.0).round(),
            )],
        ),
        encoding(only, records),
        element(
            "sequenceParameters",
            [
                values("TR", repetition_time.iter().map(milliseconds)),
                values("TE", echo_times.iter().map(milliseconds)),
                values("flipAngle_deg", protocol.flip_angle),
                value("sequence_type", &header.sequence_type),
            ],
        ),
        element(
            "userParameters",
            factor.map(|factor| parameter("userParameterLong", "MultiBandFactor", factor)),
        ),
    ];
    format!(
        "<?xml version=\"1.0\"?>\n<ismrmrdHeader xmlns=\"http://www.ismrm.org/ISMRMRD\">\n{}</ismrmrdHeader>\n",
        content.concat()
    )
}
