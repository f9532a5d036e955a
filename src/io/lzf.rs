//! The compression that h5py calls `lzf`. Its one crate is no longer maintained.

use hdf5_reader::FilterRegistry;
use hdf5_reader::error::Error;

const FILTER: u16 = 32000;

/// Runs of literal bytes alternate with copies of what came before.
fn inflate(mut packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(&control) = packed.split_off_first() {
        let (mut length, low_bits) = (usize::from(control >> 5), usize::from(control & 31));
        if length == 0 {
            bytes.extend(packed.split_off(..=low_bits)?);
            continue;
        }
        if length == 7 {
            length += usize::from(*packed.split_off_first()?);
        }
        let distance = (low_bits << 8) + usize::from(*packed.split_off_first()?) + 1;
        let start = bytes.len().checked_sub(distance)?;
        (start..start + length + 2).for_each(|from| bytes.push(bytes[from]));
    }
    Some(bytes)
}

/// The reader's own filters, and this one.
pub(super) fn filters() -> FilterRegistry {
    let mut filters = FilterRegistry::new();
    let damaged = || Error::InvalidData("an LZF chunk is damaged".into());
    filters.register(
        FILTER,
        Box::new(move |_, packed, _| inflate(packed).ok_or_else(damaged)),
    );
    filters
}
