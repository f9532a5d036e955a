//! A series of DICOM files, with one for each slice of each image.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use dicom::core::{DataElement, PrimitiveValue, Tag, VR};
use dicom::dictionary_std::{tags, uids};
use dicom::object::{FileMetaTableBuilder, InMemDicomObject};
use ndarray::{ArrayView2, Axis, s};

use super::geometry::{Vector, dot};
use super::output::{begin_folder, unwritable};
use super::protocol::Patient;
use super::{Draft, Series, invalid};
use crate::scalar::widened;
use crate::{Element, Result};

/// The brightest pixel of a series. Some programs take 16 bits as signed.
const WHITE: f64 = i16::MAX as f64;

/// A folder for a DICOM series of magnitudes, marked as derived and for research.
///
/// ```
/// use larmor::io::DicomOutput;
/// use larmor::scan::{Hints, Scan, Settings};
///
/// # let parent = tempfile::tempdir()?;
/// # let folder = parent.path().join("series");
/// let output = DicomOutput::new(&folder)?;
/// let scan = Scan::open("tests/fixtures/files/ismrmrd.h5", &Hints::default())?;
/// let images = scan.reconstruct(&Settings::default(), &larmor::Device::cpu())?;
/// images.draft_dicom(&output)?.commit()?;
/// assert_eq!(std::fs::read_dir(&folder)?.count(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DicomOutput {
    folder: PathBuf,
    has_patient: bool,
}

/// An identifier that needs no registry and says nothing of its maker (DICOM PS3.5, B.2).
fn new_uid() -> String {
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
fn decimals(numbers: impl IntoIterator<Item = f64>) -> String {
    let decimal = |number: f64| {
        let plain = (number as f32 + 0.0).to_string();
        if plain.len() <= 16 {
            plain
        } else {
            format!("{number:.7e}")
        }
    };
    Vec::from_iter(numbers.into_iter().map(decimal)).join("\\")
}

fn put(
    object: &mut InMemDicomObject,
    elements: impl IntoIterator<Item = (Tag, VR, impl Into<PrimitiveValue>)>,
) {
    for (tag, representation, value) in elements {
        object.put(DataElement::new(tag, representation, value.into()));
    }
}

/// How the two axes of a slice are shown: the one that runs down and the one that runs across, each with whether it
/// is turned round.
struct View([(usize, bool); 2]);

impl View {
    /// As radiologists expect it: the head or the face at the top, and the patient's left or back on the right.
    fn upright(directions: Option<[Vector; 3]>) -> Self {
        let Some(directions) = directions else {
            return Self([(0, false), (1, false)]);
        };
        let [left, back, feet] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, -1.0]];
        let [x, y, z] = directions[2].map(f64::abs);
        let [down, across] = match () {
            () if z >= x.max(y) => [back, left],
            () if x >= y => [feet, back],
            () => [feet, left],
        };
        let first = usize::from(dot(directions[1], down).abs() > dot(directions[0], down).abs());
        Self(
            [(first, down), (1 - first, across)]
                .map(|(axis, wanted)| (axis, dot(directions[axis], wanted) < 0.0)),
        )
    }

    /// `[rows, columns]`, and the indices that its first pixel has in the `slice`.
    fn of<'a, E>(&self, mut slice: ArrayView2<'a, E>) -> (ArrayView2<'a, E>, [usize; 2]) {
        let mut corner = [0; 2];
        for (axis, _) in self.0.into_iter().filter(|&(_, is_turned)| is_turned) {
            corner[axis] = slice.len_of(Axis(axis)) - 1;
            slice.invert_axis(Axis(axis));
        }
        (slice.permuted_axes(self.0.map(|(axis, _)| axis)), corner)
    }
}

/// What all files have in common. MR images must say where they lie, so others are secondary captures.
fn common<E>(series: &Series<'_, E>, patient: &Patient, view: &View) -> InMemDicomObject {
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

impl DicomOutput {
    /// Checks that `folder` is new or empty and can be written, and leaves nothing behind.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if not. Two series in one folder could not be told apart.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        begin_folder(folder).map_err(unwritable(folder))?;
        Ok(Self {
            folder: folder.into(),
            has_patient: false,
        })
    }

    /// The series also gets the patient's name, number, date of birth and sex, if the raw file has them.
    pub fn with_patient(self) -> Self {
        Self {
            has_patient: true,
            ..self
        }
    }

    /// Where the files will be.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn draft<E: Element>(&self, series: &Series<'_, E>) -> Result<Draft> {
        let fill = || {
            let (temporary, target) = begin_folder(&self.folder)?;
            self.write(series, temporary.path())?;
            Ok(Draft::of_folder(temporary, target))
        };
        fill().map_err(unwritable(&self.folder))
    }

    fn write<E: Element>(&self, series: &Series<'_, E>, folder: &Path) -> io::Result<()> {
        let patient = self.has_patient.then(|| series.protocol.patient.clone());
        let view = View::upright(series.directions());
        let common = common(series, &patient.unwrap_or_default(), &view);
        let magnitude = |&value: &E| widened(value).norm();
        // One scale serves all, so that they can be compared.
        let step = series
            .images
            .iter()
            .map(magnitude)
            .fold(f32::MIN_POSITIVE.into(), f64::max)
            / WHITE;

        // The files of one volume follow each other.
        let volume_of = |image: usize| super::Counters {
            slice: 0,
            ..series.counters[image]
        };
        let mut images = Vec::from_iter(0..series.counters.len());
        images.sort_by_key(|&image| volume_of(image));
        let volumes = images
            .chunk_by(|&a, &b| volume_of(a) == volume_of(b))
            .zip(1u32..);
        let images =
            volumes.flat_map(|(images, volume)| images.iter().map(move |&image| (volume, image)));
        let slices = images.flat_map(|(volume, image)| {
            (0..series.images.dim().3).map(move |z| (volume, image, z))
        });
        for ((volume, image, z), number) in slices.zip(1u32..) {
            let (pixels, [x, y]) = view.of(series.images.slice(s![image, .., .., z]));
            let length = |axis| {
                u16::try_from(pixels.len_of(Axis(axis)))
                    .map_err(|_| invalid("DICOM holds at most 65535 rows and columns"))
            };
            let stored = pixels
                .iter()
                .map(|value| (magnitude(value) / step).round() as u16);
            let mut object = common.clone();
            put(
                &mut object,
                [
                    (tags::ROWS, VR::US, length(0)?),
                    (tags::COLUMNS, VR::US, length(1)?),
                ],
            );
            put(
                &mut object,
                [(
                    tags::PIXEL_DATA,
                    VR::OW,
                    PrimitiveValue::U16(stored.collect()),
                )],
            );
            put(
                &mut object,
                [
                    (tags::SOP_INSTANCE_UID, VR::UI, new_uid()),
                    (tags::INSTANCE_NUMBER, VR::IS, number.to_string()),
                    (tags::ACQUISITION_NUMBER, VR::IS, volume.to_string()),
                    (tags::RESCALE_INTERCEPT, VR::DS, "0".into()),
                    (tags::RESCALE_SLOPE, VR::DS, decimals([step])),
                    (tags::RESCALE_TYPE, VR::LO, "US".into()),
                ],
            );
            if let Some(position) = series.position(image, [x, y, z]) {
                let echo = usize::from(series.counters[image].contrast);
                let echo_time = series.protocol.echo_times.get(echo).map(|time| 1e3 * time);
                put(
                    &mut object,
                    [
                        (tags::IMAGE_POSITION_PATIENT, VR::DS, decimals(position)),
                        (tags::ECHO_NUMBERS, VR::IS, (echo + 1).to_string()),
                        (tags::ECHO_TIME, VR::DS, decimals(echo_time)),
                    ],
                );
            }
            let meta = FileMetaTableBuilder::new().transfer_syntax(uids::EXPLICIT_VR_LITTLE_ENDIAN);
            let mut bytes = Vec::new();
            object
                .with_meta(meta)
                .map_err(invalid)?
                .write_all(&mut bytes)
                .map_err(invalid)?;
            std::fs::write(folder.join(format!("{number:06}.dcm")), bytes)?;
        }
        Ok(())
    }
}
