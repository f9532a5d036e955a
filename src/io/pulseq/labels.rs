//! The counters and flags that a sequence gives its readouts.

/// Those that say which image a readout belongs to, and what it is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Label {
    Slice,
    Echo,
    Phase,
    Repetition,
    Set,
    Average,
    Segment,
    Line,
    Partition,
    Navigator,
    Reference,
    Imaging,
    Noise,
}

const NAMES: [(&str, Label); 13] = [
    ("SLC", Label::Slice),
    ("ECO", Label::Echo),
    ("PHS", Label::Phase),
    ("REP", Label::Repetition),
    ("SET", Label::Set),
    ("AVG", Label::Average),
    ("SEG", Label::Segment),
    ("LIN", Label::Line),
    ("PAR", Label::Partition),
    ("NAV", Label::Navigator),
    ("REF", Label::Reference),
    ("IMA", Label::Imaging),
    ("NOISE", Label::Noise),
];

/// The value of each [`Label`].
pub(super) type Labels = [i32; NAMES.len()];

impl Label {
    /// `None` for those that only the scanner has a use for.
    pub(super) fn named(name: &str) -> Option<Self> {
        NAMES
            .iter()
            .find(|(own, _)| *own == name)
            .map(|&(_, label)| label)
    }
}
