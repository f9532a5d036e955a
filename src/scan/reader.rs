//! How the samples of a scan's images are read, whatever holds them.

use std::ops::Range;

use crate::Result;
use crate::mri::KSpace;

/// A position's maps pool at most this many moments of a long series, and as many calibration scans.
/// More would add little, and each takes time and memory.
pub(super) const MAX_POOLED: usize = 16;

/// Which separate calibration scans are meant.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CalibrationScope {
    /// Those of an image's slice, or [some](MAX_POOLED) of them, spread evenly.
    Slice,
    /// Those that have all the image's counters.
    Image,
    /// All of its slice's.
    Whole,
    /// The one of those that has this index, if there are so many.
    One(usize),
}

/// Only the `coils` that are asked for are read, which may be none. Trajectories are in cycles per
/// field of view of the image that is solved for.
pub(super) trait ImageReader: Send + Sync {
    /// Reads images that will be asked for in this order, where one pass over the file serves them all.
    fn read_ahead(&self, _images: &[usize], _coils: &Range<usize>) -> Result<()> {
        Ok(())
    }

    /// All the samples that the file has for an image, or `None` if it has none.
    fn stored(&self, image: usize, coils: &Range<usize>) -> Result<Option<KSpace<f32>>>;

    /// The indices of the stored samples that were measured, unless that is all of them.
    fn measured(&self, _image: usize) -> Result<Option<Vec<usize>>> {
        Ok(None)
    }

    /// The records of an image's slice that serve only calibration, apart for each set of counters.
    fn calibration_scans(
        &self,
        _image: usize,
        _coils: &Range<usize>,
        _scope: CalibrationScope,
    ) -> Result<Vec<KSpace<f32>>> {
        Ok(Vec::new())
    }
}
