//! The XML header: what each encoding covers.

use std::io;

use roxmltree::{Document, Node};

use crate::io::invalid;

/// A matrix and the region that it covers, along the readout, the phase encoding and the slice.
///
/// ```
/// let scan = larmor::io::Input::open("tests/fixtures/files/ismrmrd.h5")?.ismrmrd()?;
/// // The readout is oversampled twice.
/// let (encoded, image) = (scan.encoded(), scan.reconstructed());
/// assert_eq!((encoded.matrix, encoded.field_of_view[0]), ([8, 4, 1], Some(0.4)));
/// assert_eq!((image.matrix, image.field_of_view[0]), ([4, 4, 1], Some(0.2)));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Space {
    /// Each is at least 1.
    pub matrix: [usize; 3],
    /// In metres, where the header gives a positive length.
    pub field_of_view: [Option<f64>; 3],
}

#[derive(Clone, Debug)]
pub(super) struct Encoding {
    pub encoded: Space,
    pub reconstructed: Space,
    pub trajectory: String,
    /// The counters of the two phase encodings at the centre of k-space.
    pub centres: [Option<u16>; 2],
    /// Whether calibration lines have the image's contrast, and so are image data too.
    pub calibrates_in_place: bool,
    /// How many repetitions together fill k-space.
    pub interleaves: usize,
}

fn children<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children()
        .filter(move |child| child.tag_name().name() == name)
}

fn text<'a>(node: Node<'a, 'a>, path: &'a str) -> Option<&'a str> {
    let leaf = path
        .split('/')
        .try_fold(node, |node, name| children(node, name).next());
    leaf?.text().map(str::trim)
}

fn number(node: Node<'_, '_>, path: &str) -> io::Result<Option<f64>> {
    let parse = |text: &str| {
        (text.parse().ok().filter(|value: &f64| value.is_finite())).ok_or_else(|| {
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

fn encoding(node: Node<'_, '_>) -> io::Result<Encoding> {
    let encoded =
        space(node, "encodedSpace")?.ok_or_else(|| invalid("its header has no encoded matrix"))?;
    let (mut centres, mut acceleration) = ([None; 2], 1);
    for (axis, centre) in centres.iter_mut().enumerate() {
        let step = format!("kspace_encoding_step_{}", axis + 1);
        *centre = count(node, &format!("encodingLimits/{step}/center"))?;
        let factor = count(node, &format!("parallelImaging/accelerationFactor/{step}"))?;
        acceleration *= usize::from(factor.unwrap_or(1).max(1));
    }
    let mode = text(node, "parallelImaging/calibrationMode");
    Ok(Encoding {
        encoded,
        reconstructed: space(node, "reconSpace")?.unwrap_or(encoded),
        trajectory: text(node, "trajectory")
            .unwrap_or("cartesian")
            .to_lowercase(),
        centres,
        calibrates_in_place: matches!(mode, Some("embedded" | "interleaved")),
        interleaves: if mode == Some("interleaved") {
            acceleration
        } else {
            1
        },
    })
}

/// The encoding with this index.
pub(super) fn parse(xml: &str, index: usize) -> io::Result<Encoding> {
    let document = Document::parse(xml.trim_end_matches('\0').trim())
        .map_err(|cause| invalid(format_args!("its header is not XML: {cause}")))?;
    let node = children(document.root_element(), "encoding").nth(index);
    encoding(node.ok_or_else(|| invalid(format_args!("its header has no encoding {index}")))?)
}
