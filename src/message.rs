//! Texts that name a way out as a value, so that each front end can word it as a flag or a keyword.

use std::fmt;

/// A field of `scan::Hints` or `scan::Settings` that a [`Message`] refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is documented at the field of its name")]
pub enum Hint {
    Basis,
    BinBy,
    Bins,
    CoilAxis,
    CoordinateAxis,
    Decay,
    Delays,
    DwellTime,
    EchoTime,
    Encoding,
    Field,
    FieldOfView,
    FieldUnits,
    FrameAxis,
    GradientDelay,
    KeepIncomplete,
    KspaceAxes,
    MapMethod,
    Maps,
    Method,
    Noise,
    PartitionAxis,
    ReadoutLength,
    Sets,
    Shape,
    SpokesPerFrame,
    ThirdColumn,
    Times,
    Trajectory,
    Units,
    Weights,
}

impl Hint {
    /// The field's name, which is also Python's keyword.
    pub fn name(self) -> &'static str {
        match self {
            Self::Basis => "basis",
            Self::BinBy => "bin_by",
            Self::Bins => "bins",
            Self::CoilAxis => "coil_axis",
            Self::CoordinateAxis => "coordinate_axis",
            Self::Decay => "decay",
            Self::Delays => "delays",
            Self::DwellTime => "dwell_time",
            Self::EchoTime => "echo_time",
            Self::Encoding => "encoding",
            Self::Field => "field",
            Self::FieldOfView => "field_of_view",
            Self::FieldUnits => "field_units",
            Self::FrameAxis => "frame_axis",
            Self::GradientDelay => "gradient_delay",
            Self::KeepIncomplete => "keep_incomplete",
            Self::KspaceAxes => "kspace_axes",
            Self::MapMethod => "map_method",
            Self::Maps => "maps",
            Self::Method => "method",
            Self::Noise => "noise",
            Self::PartitionAxis => "partition_axis",
            Self::ReadoutLength => "readout_length",
            Self::Sets => "sets",
            Self::Shape => "shape",
            Self::SpokesPerFrame => "spokes_per_frame",
            Self::ThirdColumn => "third_column",
            Self::Times => "times",
            Self::Trajectory => "trajectory",
            Self::Units => "units",
            Self::Weights => "weights",
        }
    }

    pub(crate) fn with_word(self, word: impl ToString) -> Advice {
        self.with(HintValue::Word(word.to_string()))
    }

    pub(crate) fn with_count(self, count: usize) -> Advice {
        self.with(HintValue::Number(count as f64))
    }

    pub(crate) fn with(self, value: HintValue) -> Advice {
        Advice {
            hint: self,
            value: Some(value),
        }
    }
}

/// The value of a [`Hint`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum HintValue {
    /// One of the hint's choices, or a file's name.
    Word(String),
    /// An axis, a count or a time.
    Number(f64),
    /// One whole number for each axis, as in a shape.
    PerAxis(Vec<usize>),
}

/// A hint in a [`Message`], with the value that was given or that would most likely do.
///
/// It prints as a keyword argument, such as `units="radians"`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Advice {
    /// Which hint.
    pub hint: Hint,
    /// `None` where only the user can know it.
    pub value: Option<HintValue>,
}

impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.hint.name();
        match &self.value {
            None => write!(formatter, "`{name}`"),
            Some(HintValue::Word(word)) => write!(formatter, "{name}={word:?}"),
            Some(HintValue::Number(number)) => write!(formatter, "{name}={number}"),
            Some(HintValue::PerAxis(numbers)) => write!(formatter, "{name}={numbers:?}"),
        }
    }
}

/// The text of a [refusal](crate::Error::Refused) or a [note](crate::Note), and the hints in it.
///
/// ```
/// use larmor::mri::Reconstruction;
/// use larmor::{Complex, Device, Error, Hint, Trajectory, Units, ndarray::array};
///
/// let k = Trajectory::new(&array![[-32.0], [31.0]], Units::RadiansPerPixel)?;
/// let samples = array![1.0f32, 2.0].mapv(Complex::from);
/// let Err(Error::Refused(message)) = Reconstruction::new(&[64], &k).run(&samples, &Device::cpu()) else {
///     panic!("32 radians are far beyond the edge of k-space");
/// };
/// assert_eq!(message.advice().next().unwrap().hint, Hint::Units);
/// assert!(message.worded(|advice| format!("--{}", advice.hint.name())).ends_with("likely --units"));
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Advice(Advice),
}

impl Message {
    /// The hints that it names, in their order.
    pub fn advice(&self) -> impl Iterator<Item = &Advice> {
        self.0.iter().filter_map(|part| match part {
            Part::Advice(advice) => Some(advice),
            Part::Text(_) => None,
        })
    }

    /// The text, with each hint as `word` writes it.
    pub fn worded(&self, word: impl Fn(&Advice) -> String) -> String {
        let parts = self.0.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Advice(advice) => word(advice),
        });
        parts.collect()
    }

    pub(crate) fn then(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

impl fmt::Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.worded(Advice::to_string))
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Advice> for Message {
    fn from(advice: Advice) -> Self {
        Self(vec![Part::Advice(advice)])
    }
}

impl From<Hint> for Message {
    fn from(hint: Hint) -> Self {
        Advice { hint, value: None }.into()
    }
}

/// Joins format strings, hints and other messages: `message!("{file}: pass ", Hint::Units)`.
macro_rules! message {
    (@part $text:literal) => { format!($text) };
    (@part $part:expr) => { $part };
    ($($part:expr),+ $(,)?) => {
        $crate::Message::default()$(.then($crate::message::message!(@part $part)))+
    };
}

/// An [`Error::Refused`](crate::Error::Refused) with a [`message!`].
macro_rules! refusal {
    ($($part:expr),+ $(,)?) => {
        $crate::Error::Refused($crate::message::message!($($part),+))
    };
}

pub(crate) use {message, refusal};

/// Such as `256x256`.
pub(crate) fn joined<T: ToString>(lengths: impl IntoIterator<Item = T>) -> String {
    let words: Vec<_> = lengths
        .into_iter()
        .map(|length| length.to_string())
        .collect();
    words.join("x")
}

/// With four significant digits.
pub(crate) fn rounded(value: f64) -> String {
    let short: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if short == 0.0 || (1e-4..1e7).contains(&short.abs()) {
        short.to_string()
    } else {
        format!("{short:e}")
    }
}
