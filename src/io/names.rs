//! Finds the array that a name stands for, or says why there is none.

use super::{Format, Input, Variable};

const MAX_SHOWN: usize = 12;

/// As in MATLAB, `name` may index a single struct with `(1)`.
fn is_matlab_name(actual: &str, name: &str) -> bool {
    let mut parts = actual.split('.');
    let is_next = |given: &str| {
        let part = parts.next();
        part == Some(given) || (part.is_some() && part == given.strip_suffix("(1)"))
    };
    name.split(['.', '/']).all(is_next) && parts.next().is_none()
}

fn is_matlab(format: Format) -> bool {
    matches!(format, Format::Matlab5 | Format::Matlab73)
}

fn listed<'a>(variables: impl Iterator<Item = &'a Variable>) -> String {
    let mut shown = Vec::new();
    for variable in variables {
        if shown.len() == MAX_SHOWN {
            shown.push("and more".into());
            break;
        }
        shown.push(format!("{:?} {:?}", variable.name(), variable.shape()));
    }
    shown.join(", ")
}

fn named<'a>(input: &'a Input, name: &str) -> Result<&'a Variable, String> {
    let (variables, name) = (input.variables(), name.trim_start_matches('/'));
    let is_called = |actual: &str| {
        actual == name || (is_matlab(input.format()) && is_matlab_name(actual, name))
    };
    if let Some(variable) = variables.iter().find(|variable| is_called(variable.name())) {
        return Ok(variable);
    }
    let is_part = |variable: &&Variable| {
        let rest = variable.name().strip_prefix(name);
        rest.is_some_and(|rest| rest.starts_with(['.', '{', '(']))
    };
    let parts = listed(variables.iter().filter(is_part));
    Err(match input.others().find(|(actual, _)| is_called(actual)) {
        Some((_, what)) if parts.is_empty() => format!("{name:?} is {what}, which cannot be read"),
        Some((_, what)) => format!("{name:?} is {what}; name one of its arrays: {parts}"),
        None if !parts.is_empty() => {
            format!("{name:?} has several parts; name one of its arrays: {parts}")
        }
        None if variables.is_empty() => "it holds no array".into(),
        None if variables[0].name().is_empty() => "its one array has no name".into(),
        None => format!(
            "it has no array {name:?}, only {}",
            listed(variables.iter())
        ),
    })
}

fn only(input: &Input) -> Result<&Variable, String> {
    let variables = input.variables();
    let is_long = |variable: &Variable| variable.shape().iter().any(|&length| length > 1);
    let is_member =
        |variable: &Variable| is_matlab(input.format()) && variable.name().contains(['{', '(']);
    let rules: [&dyn Fn(&Variable) -> bool; 3] = [&|_| true, &is_long, &|variable| {
        is_long(variable) && !is_member(variable)
    }];
    for rule in rules {
        let mut found = variables.iter().filter(|variable| rule(variable));
        if let (Some(variable), None) = (found.next(), found.next()) {
            return Ok(variable);
        }
    }
    Err(match (variables, input.others().next()) {
        ([], Some((name, what))) => format!("{name:?} is {what}, which cannot be read"),
        ([], None) => "it holds no array".into(),
        _ => format!(
            "it holds {}; name one as FILE:NAME",
            listed(variables.iter())
        ),
    })
}

pub(super) fn find(input: &Input) -> Result<&Variable, String> {
    match input.name() {
        Some(name) => named(input, name),
        None => only(input),
    }
}
