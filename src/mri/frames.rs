//! Which frame of a dynamic scan each sample belongs to.

use std::sync::Arc;

use bytemuck::Zeroable;
use ndarray::{Array2, ArrayView1};

use crate::array::{Selection, check_host_array, grouped, run};
use crate::cpu::zeroed_vec;
use crate::error::{bounded_product, check_count};
use crate::message::refusal;
use crate::{Device, Error, Result, Trajectory};

const MAX_SAMPLES: usize = i32::MAX as usize;

/// The samples of one trajectory, divided into frames. Each frame has at least one.
///
/// Samples stay in the order in which they were measured, so binning a scan anew moves no data.
///
/// ```
/// use larmor::mri::{self, Frames};
///
/// let k = mri::golden_angle(130, 64)?;
/// let frames = Frames::consecutive(k.len(), 13 * 64)?;
/// assert_eq!(frames.count(), 10);
/// assert_eq!(frames.samples_of(1).next(), Some(13 * 64));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frames {
    /// Frame `f` has the samples `order[starts[f]..starts[f + 1]]`.
    starts: Arc<Vec<u32>>,
    order: Arc<Vec<u32>>,
}

impl Frames {
    /// From the frame of each sample, counted from 0.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if a frame before the last has no sample, or there is none at all;
    /// [`Error::TooLarge`] from 2³¹ samples on; [`Error::OutOfMemory`].
    pub fn new(frame_of_sample: &[usize]) -> Result<Self> {
        let last = frame_of_sample.iter().copied().max().unwrap_or(0);
        // With more frames than samples, one of the first is empty.
        let last = last.min(frame_of_sample.len());
        Self::of(last + 1, frame_of_sample.len(), |sample| {
            frame_of_sample[sample].min(last)
        })
    }

    /// Runs of `per_frame` samples, such as a Fibonacci number of golden-angle spokes. The last frame
    /// also takes what is left over.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless `per_frame` is from 1 to `samples`; [`Error::TooLarge`] from
    /// 2³¹ samples on; [`Error::OutOfMemory`].
    pub fn consecutive(samples: usize, per_frame: usize) -> Result<Self> {
        if !(1..=samples).contains(&per_frame) {
            let expected = format_args!("from 1 to the {samples} samples");
            return Err(Error::invalid("per_frame", per_frame, expected));
        }
        let count = samples / per_frame;
        Self::of(count, samples, |sample| (sample / per_frame).min(count - 1))
    }

    /// `count` frames of equally many readouts, each `readout` samples long, in the order of a `signal`
    /// with one value for each, such as the position of the diaphragm.
    ///
    /// ```
    /// let frames = larmor::mri::Frames::by_signal(&[0.5, -1.0, 0.7, 0.1], 2, 2)?;
    /// assert!(frames.samples_of(0).eq([2, 3, 6, 7]));
    /// # Ok::<(), larmor::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a signal that is not finite, an empty readout, or a count that is
    /// not from 1 to the number of readouts; [`Error::TooLarge`] from 2³¹ samples on; [`Error::OutOfMemory`].
    pub fn by_signal(signal: &[f64], readout: usize, count: usize) -> Result<Self> {
        let readouts = signal.len();
        check_count("readout", readout)?;
        check_host_array("signal", &ArrayView1::from(signal), &[readouts])?;
        if !(1..=readouts).contains(&count) {
            let expected = format_args!("from 1 to the {readouts} readouts");
            return Err(Error::invalid("count", count, expected));
        }
        let samples = bounded_product("the number of samples", [readouts, readout], MAX_SAMPLES)?;
        let mut rising: Vec<_> = (0..readouts).collect();
        let mut frames = vec![0; readouts];
        rising.sort_by(|&a, &b| signal[a].total_cmp(&signal[b]));
        for (place, index) in rising.into_iter().enumerate() {
            frames[index] = place * count / readouts;
        }
        Self::of(count, samples, |sample| frames[sample / readout])
    }

    fn of(count: usize, samples: usize, frame_of: impl Fn(usize) -> usize) -> Result<Self> {
        bounded_product("the number of samples", [samples], MAX_SAMPLES)?;
        let (starts, order) = grouped(count, samples, frame_of)?;
        if let Some(frame) = (0..count).find(|&frame| run(&starts, frame).is_empty()) {
            let value = format_args!("without a sample in frame {frame}");
            let expected = "counted from 0, with a sample in every frame";
            return Err(Error::invalid("frame_of_sample", value, expected));
        }
        Ok(Self {
            starts: Arc::new(starts),
            order: Arc::new(order),
        })
    }

    /// The number of frames.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of samples in all frames.
    pub fn sample_count(&self) -> usize {
        self.order.len()
    }

    /// The samples of a frame, in rising order. There are none past the last frame.
    pub fn samples_of(&self, frame: usize) -> impl ExactSizeIterator<Item = usize> {
        self.members(frame).iter().map(|&sample| sample as usize)
    }

    fn members(&self, frame: usize) -> &[u32] {
        if frame < self.count() {
            &self.order[run(&self.starts, frame)]
        } else {
            &[]
        }
    }

    pub(super) fn check(&self, trajectory: &Trajectory) -> Result<()> {
        let (actual, expected) = (self.sample_count(), trajectory.len());
        if actual != expected {
            return Err(Error::shape("frames", &[actual], &[expected]));
        }
        Ok(())
    }

    /// The part of a [checked](Self::check) trajectory that is in `frame`.
    pub(super) fn trajectory(&self, frame: usize, whole: &Trajectory) -> Result<Trajectory> {
        let (members, points) = (self.members(frame), whole.points());
        let part = Array2::from_shape_fn((members.len(), whole.ndim()), |(row, axis)| {
            points[[members[row] as usize, axis]]
        });
        Trajectory::new(&part, whole.units().clone())
    }

    /// The frames of these samples, in this order.
    pub(crate) fn select(&self, samples: &[usize]) -> Result<Self> {
        let frame_of = self.labels()?;
        Self::of(self.count(), samples.len(), |at| frame_of[samples[at]])
            .map_err(|_| refusal!("a frame has no samples within the image's k-space"))
    }

    /// The frame of each sample.
    pub(crate) fn labels(&self) -> Result<Vec<usize>> {
        self.spread(|frame| frame)
    }

    pub(super) fn selection(&self, frame: usize, device: &Device) -> Result<Selection> {
        Selection::new(device, self.sample_count(), self.members(frame))
    }

    /// For each sample, the value of its frame.
    pub(super) fn spread<E: Copy + Zeroable>(&self, value: impl Fn(usize) -> E) -> Result<Vec<E>> {
        let mut values = zeroed_vec(self.sample_count())?;
        for frame in 0..self.count() {
            let value = value(frame);
            for sample in self.samples_of(frame) {
                values[sample] = value;
            }
        }
        Ok(values)
    }
}
