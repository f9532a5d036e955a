//! Parsers for the values of flags. What they refuse is a usage error.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use larmor::scan::Hints;

pub const MAX_LENGTH: usize = i32::MAX as usize;

/// One to three values, such as `256x256`. With a bare `Vec`, clap would take the flag several times.
#[derive(Clone, Debug)]
pub struct PerAxis<T>(pub Vec<T>);

fn per_axis<T>(
    text: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<PerAxis<T>, String> {
    let words = text.split(['x', 'X', '×', ',', ':']).map(str::trim);
    let values: Vec<_> = words.map(parse).collect::<Result<_, _>>()?;
    if values.len() > 3 {
        return Err("there are at most three axes".into());
    }
    Ok(PerAxis(values))
}

pub fn count<const MOST: usize>(text: &str) -> Result<usize, String> {
    match text.parse() {
        Ok(count) if (1..=MOST).contains(&count) => Ok(count),
        _ => Err(format!("{text:?} is not a whole number from 1 to {MOST}")),
    }
}

fn number(text: &str, is_valid: fn(f64) -> bool, expected: &str) -> Result<f64, String> {
    match text.parse::<f64>() {
        Ok(value) if value.is_finite() && is_valid(value) => Ok(value),
        _ => Err(format!("{text:?} is not {expected}")),
    }
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    number(text, |value| value >= 0.0, "a number of zero or more")
}

pub fn positive(text: &str) -> Result<f64, String> {
    number(text, |value| value > 0.0, "a number above zero")
}

pub fn tolerance(text: &str) -> Result<f64, String> {
    number(
        text,
        |value| value > 0.0 && value < 1.0,
        "a number between 0 and 1",
    )
}

pub fn shape(text: &str) -> Result<PerAxis<usize>, String> {
    let mut shape = per_axis(text, count::<MAX_LENGTH>)?;
    if let [_, _, 1] = shape.0[..] {
        shape.0.pop();
    }
    Ok(shape)
}

pub fn axes(text: &str) -> Result<PerAxis<usize>, String> {
    per_axis(text, |word| {
        word.parse().map_err(|_| format!("{word:?} is not an axis"))
    })
}

pub fn field_of_view(text: &str) -> Result<PerAxis<f64>, String> {
    if let Some((whole, _)) = text.split_once(',').filter(|_| !text.contains('.')) {
        return Err(format!(
            "write {whole}.… with a decimal point, and x between axes"
        ));
    }
    let is_length = |metres| metres > 0.0 && metres <= Hints::MAX_FIELD_OF_VIEW;
    let expected = format!(
        "a length in metres, above 0 and up to {}",
        Hints::MAX_FIELD_OF_VIEW
    );
    per_axis(text, |word| number(word, is_length, &expected))
}

pub fn choice(name: &'static str, help: &'static str) -> PossibleValue {
    PossibleValue::new(name).help(help)
}

/// One of the library's values, by the name that `--help` lists for it.
pub fn one_of<T, const N: usize>(
    choices: [(PossibleValue, T); N],
) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    let names = choices.each_ref().map(|(name, _)| name.clone());
    PossibleValuesParser::new(names).map(move |word| {
        let chosen = choices.iter().find(|(name, _)| name.matches(&word, false));
        chosen.expect("clap has checked the name").1
    })
}
