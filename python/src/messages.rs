//! The library's refusals and notes, with their hints worded as Python's keywords.

use larmor::{Advice, HintValue, Message, Note};
use pyo3::prelude::*;

/// The library's own wording, but with tuples where it has lists.
fn keyword(advice: &Advice) -> String {
    let Some(HintValue::PerAxis(values)) = &advice.value else {
        return advice.to_string();
    };
    let values: Vec<_> = values.iter().map(usize::to_string).collect();
    let comma = if values.len() == 1 { "," } else { "" };
    format!("{}=({}{comma})", advice.hint.name(), values.join(", "))
}

pub fn with_keywords(message: &Message) -> String {
    message.worded(keyword)
}

/// A dictionary of the package's `Note`.
#[derive(IntoPyObject)]
pub struct NoteFields {
    topic: String,
    message: String,
    is_warning: bool,
}

pub fn note_fields(notes: &[Note]) -> Vec<NoteFields> {
    let fields = |note: &Note| NoteFields {
        topic: note.topic.to_string(),
        message: with_keywords(&note.message),
        is_warning: note.is_warning,
    };
    notes.iter().map(fields).collect()
}
