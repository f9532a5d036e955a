//! Where the cells of a grid lie in memory.

use super::REACH_RUN;
use crate::fft::Axis;

/// Rows start on a multiple of this many elements, so that they share no 32-byte sector.
const ROW_ALIGNMENT: usize = 4;

/// The grid is `[group][axis 0]..[last axis][lane]`: `lanes` coils innermost (any of 1..=32), each
/// axis [`Axis::padded`] long. Strides count complex elements, and saturate.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub lanes: usize,
    /// One step along each axis. The last is `lanes`.
    pub strides: Vec<usize>,
    pub group_stride: usize,
}

impl Layout {
    pub fn new(axes: &[Axis], lanes: usize) -> Self {
        let mut strides = vec![0; axes.len()];
        let mut size = lanes;
        for (stride, axis) in strides.iter_mut().zip(axes).rev() {
            *stride = size;
            size = (size.saturating_mul(axis.padded()))
                .checked_next_multiple_of(ROW_ALIGNMENT)
                .unwrap_or(usize::MAX);
        }
        Self {
            lanes,
            strides,
            group_stride: size,
        }
    }

    /// How many reaches a plane across the first axis has.
    pub fn reach_count(&self) -> usize {
        self.strides[0].div_ceil(REACH_RUN)
    }

    /// From one line along the last axis to the next. It divides `group_stride`.
    pub fn row_stride(&self) -> usize {
        let before_last = self.strides.iter().rev().nth(1);
        *before_last.unwrap_or(&self.group_stride)
    }
}
