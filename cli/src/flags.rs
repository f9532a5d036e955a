//! Words the library's hints as the flags that give them.

use larmor::{Advice, Hint, HintValue, Message};

use crate::console::{joined, rounded};

/// As one word for a shell, which no option could be taken for.
pub fn quoted(name: &str) -> String {
    let name = if name.starts_with('-') {
        format!("./{name}")
    } else {
        name.into()
    };
    shlex::try_quote(&name).map_or(name.clone(), Into::into)
}

pub fn flag(advice: &Advice) -> String {
    let name = match advice.hint {
        Hint::Trajectory => "-t".into(),
        Hint::FieldOfView => "--fov".into(),
        hint => format!("--{}", hint.name().replace('_', "-")),
    };
    let value = match (&advice.value, advice.hint) {
        (Some(HintValue::Word(word)), _) => quoted(word),
        (Some(HintValue::Number(number)), _) if number.fract() == 0.0 => number.to_string(),
        (Some(HintValue::Number(number)), _) => rounded(*number),
        (Some(HintValue::PerAxis(axes)), Hint::KspaceAxes) => joined(axes).replace('x', ","),
        (Some(HintValue::PerAxis(lengths)), _) => joined(lengths),
        (_, Hint::Trajectory) => "TRAJ".into(),
        (_, Hint::FieldOfView) => "METRES".into(),
        _ => return name,
    };
    format!("{name} {value}")
}

pub fn with_flags(message: &Message) -> String {
    message.worded(flag)
}

/// An error and its causes, in one line.
pub fn describe(error: &anyhow::Error) -> String {
    let describe_one = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref() {
        Some(larmor::Error::Refused(message)) => with_flags(message),
        _ => cause.to_string(),
    };
    let causes: Vec<_> = error.chain().map(describe_one).collect();
    causes.join(": ")
}
