//! An array in memory, read as a file's would be.

use std::io;
use std::sync::Arc;

use ndarray::{ArcArrayD, ArrayViewD, aview1};

use super::blocks::{Block, Parts, Sink, cover};
use super::entry::{RunSource, Stored};
use super::number::Number;
use crate::Element;
use crate::scalar::widened;

pub(super) fn stream<E: Element>(array: ArrayViewD<'_, E>, sink: &mut Sink<'_>) -> io::Result<()> {
    let (mut values, parts) = (Vec::new(), Parts::of(E::IS_COMPLEX));
    for ranges in cover(array.shape(), &vec![1; array.ndim()]) {
        values.clear();
        for &element in array.slice_each_axis(|axis| ranges[axis.axis.index()].clone().into()) {
            let value = widened(element);
            values.extend_from_slice(&[value.re, value.im][..parts.count()]);
        }
        sink(Block {
            ranges: &ranges,
            parts,
            values: &values,
        })?;
    }
    Ok(())
}

pub(super) fn stored<E: Element>(array: ArcArrayD<E>) -> Stored {
    let runs = |array: ArcArrayD<E>| -> RunSource {
        Arc::new(move |run, sink| {
            let elements = array.as_slice().expect("it is in row-major order");
            stream(aview1(&elements[run]).into_dyn(), sink)
        })
    };
    Stored {
        shape: array.shape().to_vec(),
        is_column_major: false,
        number: Number::of::<E>(),
        is_complex: E::IS_COMPLEX,
        runs: array.is_standard_layout().then(|| runs(array.clone())),
        source: Arc::new(move |sink| stream(array.view(), sink)),
    }
}
