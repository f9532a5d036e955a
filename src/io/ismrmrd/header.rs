//! The XML header: what each encoding covers.

use std::io;

use roxmltree::{Document, Node};

use crate::io::{EncodingHeader, Space, invalid};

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

fn encoding(node: Node<'_, '_>) -> io::Result<EncodingHeader> {
    let encoded =
        space(node, "encodedSpace")?.ok_or_else(|| invalid("its header has no encoded matrix"))?;
    let mode = text(node, "parallelImaging/calibrationMode");
    Ok(EncodingHeader {
        encoded,
        reconstructed: space(node, "reconSpace")?.unwrap_or(encoded),
        trajectory: text(node, "trajectory")
            .unwrap_or("cartesian")
            .to_lowercase(),
        centres: [
            count(node, "encodingLimits/kspace_encoding_step_1/center")?,
            count(node, "encodingLimits/kspace_encoding_step_2/center")?,
        ],
        has_embedded_calibration: matches!(mode, Some("embedded" | "interleaved")),
    })
}

/// Each encoding, or what is wrong with it.
pub(super) fn parse(xml: &str) -> io::Result<Vec<Result<EncodingHeader, String>>> {
    let document = Document::parse(xml.trim_end_matches('\0').trim())
        .map_err(|cause| invalid(format_args!("its header is not XML: {cause}")))?;
    let nodes = children(document.root_element(), "encoding");
    let encodings = nodes.map(|node| encoding(node).map_err(|fault| fault.to_string()));
    Ok(encodings.collect())
}
