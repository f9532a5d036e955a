//! What was found in a scan or chosen for it.

use std::fmt;

use crate::Message;

/// What a [`Note`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Topic {
    /// Which axis of an array holds what.
    Axes,
    /// The trajectory's units.
    Units,
    /// The image's size.
    Shape,
    /// How many samples there are, or which are left out.
    Samples,
    /// Records that are not used.
    Skipped,
    /// The slices, echoes and other images of a scan, or the partitions of a volume.
    Stack,
    /// Where the images lie.
    Geometry,
    /// The noise scan.
    Noise,
    /// The spokes or arms.
    Readouts,
    /// Gradient delays.
    Delays,
    /// When the samples were measured.
    Times,
    /// Off-resonance.
    Field,
    /// The frames of a series.
    Frames,
    /// Whitening and compression.
    Coils,
    /// Density weights.
    Weights,
    /// Coil maps.
    Maps,
    /// How the image is computed.
    Method,
    /// The strength of the penalty.
    Lambda,
    /// How the iterations ended.
    Solver,
    /// The result.
    Image,
    /// Where the work is done.
    Device,
    /// How the work is shared.
    Ranks,
    /// What a written file holds.
    Output,
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Something that was found in a scan, or chosen for it. It prints as one line of a summary.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Note {
    /// What it is about.
    pub topic: Topic,
    /// Whether users should see it even if they asked for silence.
    pub is_warning: bool,
    /// The words, which may change.
    pub message: Message,
}

impl Note {
    pub(crate) fn new(topic: Topic, message: impl Into<Message>) -> Self {
        Self {
            topic,
            is_warning: false,
            message: message.into(),
        }
    }

    pub(crate) fn warning(topic: Topic, message: impl Into<Message>) -> Self {
        Self {
            is_warning: true,
            ..Self::new(topic, message)
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_warning {
            write!(formatter, "warning  {}", self.message)
        } else {
            write!(formatter, "{:8} {}", self.topic, self.message)
        }
    }
}
