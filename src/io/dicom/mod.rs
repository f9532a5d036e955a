//! A series of DICOM files, with one for each slice of each image.

mod attributes;
mod view;

use std::io;
use std::path::{Path, PathBuf};

use attributes::{common, decimals, new_uid, put};
use dicom_core::{PrimitiveValue, VR};
use dicom_dictionary_std::{tags, uids};
use dicom_object::FileMetaTableBuilder;
use ndarray::{Axis, s};
use view::View;

use super::output::{begin_folder, unwritable};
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
        let mut images: Vec<_> = (0..series.counters.len()).collect();
        images.sort_by_key(|&image| volume_of(image));
        let mut slices = Vec::new();
        let volumes = images.chunk_by(|&a, &b| volume_of(a) == volume_of(b));
        for (images, volume) in volumes.zip(1u32..) {
            for &image in images {
                slices.extend((0..series.images.dim().3).map(|z| (volume, image, z)));
            }
        }
        for ((volume, image, z), number) in slices.into_iter().zip(1u32..) {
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
