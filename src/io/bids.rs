//! The JSON that BIDS keeps beside a NIfTI file.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::Protocol;

/// What is not known is left out. Several echo times are a list.
pub(super) fn write(writer: &mut dyn Write, protocol: &Protocol) -> io::Result<()> {
    let mut fields = json!({
        "Modality": "MR",
        "Manufacturer": Some(&protocol.vendor).filter(|vendor| !vendor.is_empty()),
        "MagneticFieldStrength": protocol.field_strength,
        "ImagingFrequency": protocol.frequency.map(|hertz| hertz / 1e6),
        "PatientPosition": protocol.patient_position,
        "RepetitionTime": protocol.repetition_time,
        "EchoTime": match protocol.echo_times[..] {
            [] => Value::Null,
            [only] => json!(only),
            ref several => json!(several),
        },
        "FlipAngle": protocol.flip_angle,
        "SliceThickness": protocol.slice_thickness.map(|metres| 1e3 * metres),
        "ConversionSoftware": "larmor",
        "ConversionSoftwareVersion": env!("CARGO_PKG_VERSION"),
    });
    fields
        .as_object_mut()
        .expect("it is an object")
        .retain(|_, value| !value.is_null());
    writeln!(writer, "{fields:#}")
}
