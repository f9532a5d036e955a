//! An array in memory, read as a file's would be.

use std::sync::Arc;

use ndarray::ArcArrayD;

use super::blocks::{Block, Parts, Sink, cover};
use super::entry::Stored;
use super::number::Number;
use crate::Element;
use crate::scalar::widened;

pub(super) fn stored<E: Element>(array: ArcArrayD<E>) -> Stored {
    let shape = array.shape().to_vec();
    let parts = Parts::of(E::IS_COMPLEX);
    let stream = move |sink: &mut Sink<'_>| {
        let mut values = Vec::new();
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
    };
    Stored {
        shape,
        is_column_major: false,
        number: Number::of::<E>(),
        is_complex: E::IS_COMPLEX,
        source: Arc::new(stream),
    }
}
