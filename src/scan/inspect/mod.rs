//! What files seem to hold, and the hints that would most likely open it as a scan.

mod arrays;
mod cartesian;
mod delays;
mod raw;

use ndarray::Array2;

use crate::io::{Format, Input};
use crate::mri::units::Span;
use crate::{Message, Result};

/// One property of a [`Finding`].
///
/// ```
/// let input = larmor::io::Input::open("tests/fixtures/files/ismrmrd.h5")?;
/// for fact in &larmor::scan::inspect(&[input])?[0].facts {
///     println!("{:14} {}", fact.label, fact.value);
/// }
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fact {
    /// Such as `likely units`. The words are for people, and may change.
    pub label: String,
    /// What was found.
    pub value: Message,
}

/// A scan, or the trajectory of one, that [`inspect`] has found.
///
/// ```
/// use larmor::{Hint, io::Input, scan::inspect};
///
/// let found = inspect(&[Input::open("tests/fixtures/files/third_column.h5")?])?;
/// assert_eq!(found[0].hints.advice().next().unwrap().hint, Hint::ThirdColumn);
/// # Ok::<(), larmor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// What it is, in a sentence.
    pub title: String,
    /// Its sizes, likely units, gradient delays and so on.
    pub facts: Vec<Fact>,
    /// The name that opens its samples, if they are among the files.
    pub data: Option<String>,
    /// The hints that it most likely needs, each after a space.
    pub hints: Message,
    /// Whether it would be refused even with those. One of the facts says why.
    pub is_refused: bool,
    /// `[samples, coordinates]`: its first image's trajectory as it is stored, or its measured cells.
    pub points: Option<Array2<f64>>,
}

impl Finding {
    fn new(title: String, data: Option<String>) -> Self {
        Self {
            title,
            facts: Vec::new(),
            data,
            hints: Message::default(),
            is_refused: false,
            points: None,
        }
    }

    fn add_fact(&mut self, label: impl ToString, value: impl Into<Message>) {
        self.facts.push(Fact {
            label: label.to_string(),
            value: value.into(),
        });
    }

    fn add_spans(&mut self, spans: &[Span]) {
        for (column, span) in spans.iter().enumerate() {
            self.add_fact(format_args!("column {column}"), span.to_string());
        }
    }

    fn add_hint(&mut self, hint: impl Into<Message>) {
        self.hints = std::mem::take(&mut self.hints).then(" ").then(hint);
    }
}

/// Describes each raw scan and sequence among `inputs`, then each array that looks like a trajectory, and then
/// each that looks like Cartesian k-space.
///
/// ```
/// let input = larmor::io::Input::open("tests/fixtures/files/ismrmrd.h5")?;
/// let found = larmor::scan::inspect(&[input])?;
/// assert_eq!(found[0].points.as_ref().unwrap().dim(), (16, 2));
/// # Ok::<(), larmor::Error>(())
/// ```
///
/// # Errors
/// [`Error::File`](crate::Error::File) or [`Error::Refused`](crate::Error::Refused) if a raw scan is
/// damaged, or a name stands for no array.
pub fn inspect(inputs: &[Input]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let mut variables = Vec::new();
    let sequences: Vec<_> = inputs
        .iter()
        .filter(|input| input.format() == Format::Pulseq)
        .collect();
    let is_pair = inputs.len() == 2 && sequences.len() == 1 && inputs.iter().any(Input::is_raw);
    for input in inputs {
        if input.is_raw() {
            findings.push(raw::describe(input, is_pair.then(|| sequences[0]))?);
        } else if input.format() == Format::Pulseq {
            if !is_pair {
                findings.push(raw::describe_sequence(input)?);
            }
        } else if input.name().is_some() {
            variables.push(input.variable()?);
        } else {
            variables.extend(input.variables());
        }
    }
    findings.extend(arrays::describe(variables));
    Ok(findings)
}
