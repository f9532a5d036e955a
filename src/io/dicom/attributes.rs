//! The attributes of a series, and how values are written in them.

use std::hash::{BuildHasher, RandomState};

use dicom_core::{DataElement, PrimitiveValue, Tag, VR};
use dicom_dictionary_std::{tags, uids};
use dicom_object::InMemDicomObject;

use super::view::View;
use crate::io::Series;
use crate::io::protocol::Patient;

/// An identifier that needs no registry and says nothing of its maker (DICOM PS3.5, B.2).
pub(super) fn new_uid() -> String {
    let [high, low] = [0, 1].map(|half| u128::from(RandomState::new().hash_one(half)));
    format!("2.25.{}", high << 64 | low)
}

/// One value of up to 64 bytes. A backslash would start another.
fn plain_text(text: &str) -> String {
    let mut plain = text.replace(|letter: char| letter == '\\' || letter.is_control(), " ");
    while plain.len() > 64 {
        plain.pop();
    }
    plain
}

/// Each has at most 16 characters.
pub(super) fn decimals(numbers: impl IntoIterator<Item = f64>) -> String {
    let decimal = |number: f64| {
        let plain = (number as f32 + 0.0).to_string();
        if plain.len() <= 16 {
            plain
        } else {
            format!("{number:.7e}")
        }
    };
    numbers
        .into_iter()
        .map(decimal)
        .collect::<Vec<_>>()
        .join("\\")
}

pub(super) fn put(
    object: &mut InMemDicomObject,
    elements: impl IntoIterator<Item = (Tag, VR, impl Into<PrimitiveValue>)>,
) {
    for (tag, representation, value) in elements {
        object.put(DataElement::new(tag, representation, value.into()));
    }
}

/// What all files have in common. MR images must say where they lie, so others are secondary captures.
pub(super) fn common<E>(
    series: &Series<'_, E>,
    patient: &Patient,
    view: &View,
) -> InMemDicomObject {
    let (mut object, protocol) = (InMemDicomObject::new_empty(), series.protocol);
    let birth_date = patient.birth_date.replace('-', "");
    let is_date = birth_date.len() == 8 && birth_date.bytes().all(|byte| byte.is_ascii_digit());
    put(
        &mut object,
        [
            (tags::SPECIFIC_CHARACTER_SET, VR::CS, "ISO_IR 192"),
            (tags::IMAGE_TYPE, VR::CS, "DERIVED\\SECONDARY\\OTHER"),
            (tags::MODALITY, VR::CS, "MR"),
            (tags::MANUFACTURER, VR::LO, "larmor"),
            (tags::SOFTWARE_VERSIONS, VR::LO, env!("CARGO_PKG_VERSION")),
            (
                tags::SERIES_DESCRIPTION,
                VR::LO,
                "Research reconstruction, not for diagnosis",
            ),
            (
                tags::DERIVATION_DESCRIPTION,
                VR::ST,
                "Reconstructed from raw data, for research only",
            ),
            (tags::PATIENT_NAME, VR::PN, &plain_text(&patient.name)),
            (tags::PATIENT_ID, VR::LO, &plain_text(&patient.id)),
            (
                tags::PATIENT_BIRTH_DATE,
                VR::DA,
                if is_date { &birth_date } else { "" },
            ),
            (tags::PATIENT_SEX, VR::CS, patient.sex),
            (
                tags::PATIENT_POSITION,
                VR::CS,
                protocol.patient_position.unwrap_or_default(),
            ),
            (tags::STUDY_INSTANCE_UID, VR::UI, &new_uid()),
            (tags::SERIES_INSTANCE_UID, VR::UI, &new_uid()),
            (tags::SERIES_NUMBER, VR::IS, "1"),
            (tags::STUDY_DATE, VR::DA, ""),
            (tags::STUDY_TIME, VR::TM, ""),
            (tags::STUDY_ID, VR::SH, ""),
            (tags::ACCESSION_NUMBER, VR::SH, ""),
            (tags::REFERRING_PHYSICIAN_NAME, VR::PN, ""),
            (tags::LATERALITY, VR::CS, ""),
            (tags::PHOTOMETRIC_INTERPRETATION, VR::CS, "MONOCHROME2"),
        ],
    );
    put(
        &mut object,
        [
            (tags::SAMPLES_PER_PIXEL, VR::US, 1u16),
            (tags::BITS_ALLOCATED, VR::US, 16),
            (tags::BITS_STORED, VR::US, 16),
            (tags::HIGH_BIT, VR::US, 15),
            (tags::PIXEL_REPRESENTATION, VR::US, 0),
        ],
    );
    let millimetres = series
        .geometry
        .map(|geometry| geometry.voxel_size.map(|metres| 1e3 * metres));
    put(
        &mut object,
        millimetres.map(|sizes| {
            (
                tags::PIXEL_SPACING,
                VR::DS,
                decimals(view.0.map(|(axis, _)| sizes[axis])),
            )
        }),
    );
    let Some(directions) = series.directions() else {
        put(
            &mut object,
            [
                (
                    tags::SOP_CLASS_UID,
                    VR::UI,
                    uids::SECONDARY_CAPTURE_IMAGE_STORAGE,
                ),
                (tags::CONVERSION_TYPE, VR::CS, "WSD"),
                (tags::PATIENT_ORIENTATION, VR::CS, ""),
            ],
        );
        return object;
    };
    let [down, across] = view
        .0
        .map(|(axis, is_turned)| directions[axis].map(|part| if is_turned { -part } else { part }));
    put(
        &mut object,
        [
            (tags::SOP_CLASS_UID, VR::UI, uids::MR_IMAGE_STORAGE),
            (tags::FRAME_OF_REFERENCE_UID, VR::UI, &new_uid()),
            (tags::POSITION_REFERENCE_INDICATOR, VR::LO, ""),
            (
                tags::IMAGE_ORIENTATION_PATIENT,
                VR::DS,
                &decimals([across, down].concat()),
            ),
            (tags::SLICE_THICKNESS, VR::DS, &decimals(series.thickness())),
            (
                tags::SPACING_BETWEEN_SLICES,
                VR::DS,
                &decimals(millimetres.map(|sizes| sizes[2])),
            ),
            // Research mode.
            (tags::SCANNING_SEQUENCE, VR::CS, "RM"),
            (tags::SEQUENCE_VARIANT, VR::CS, "NONE"),
            (tags::SCAN_OPTIONS, VR::CS, ""),
            (
                tags::MR_ACQUISITION_TYPE,
                VR::CS,
                if series.images.dim().3 > 1 {
                    "3D"
                } else {
                    "2D"
                },
            ),
            (tags::ECHO_TRAIN_LENGTH, VR::IS, ""),
            (
                tags::REPETITION_TIME,
                VR::DS,
                &decimals(protocol.repetition_time.map(|time| 1e3 * time)),
            ),
            (tags::FLIP_ANGLE, VR::DS, &decimals(protocol.flip_angle)),
            (
                tags::MAGNETIC_FIELD_STRENGTH,
                VR::DS,
                &decimals(protocol.field_strength),
            ),
            (
                tags::IMAGING_FREQUENCY,
                VR::DS,
                &decimals(protocol.frequency.map(|hertz| hertz / 1e6)),
            ),
        ],
    );
    object
}
