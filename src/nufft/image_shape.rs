//! The shapes that an image may have.

use crate::error::{bounded_product, check_count};
use crate::{Error, Result, Trajectory};

/// Refuses all but one to three positive lengths with fewer than 2³¹ pixels, and a positive batch.
/// Returns the shape of the arrays, with the batch axis if there is one.
pub(crate) fn check_image(shape: &[usize], batch: Option<usize>) -> Result<Vec<usize>> {
    if !(1..=3).contains(&shape.len()) || shape.contains(&0) {
        let value = format_args!("{shape:?}");
        return Err(Error::invalid("shape", value, "1 to 3 positive lengths"));
    }
    check_count("batch", batch.unwrap_or(1))?;
    bounded_product(
        "the number of pixels",
        shape.iter().copied(),
        i32::MAX as usize,
    )?;
    Ok([batch.as_slice(), shape].concat())
}

/// Refuses as well a shape that does not suit the trajectory.
pub(crate) fn check_sampled_image(shape: &[usize], trajectory: &Trajectory) -> Result<()> {
    trajectory.on_image(shape)?;
    check_image(shape, None).map(drop)
}
