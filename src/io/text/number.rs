//! One cell of a table as a number.

use std::borrow::Cow;

use num_complex::Complex64;

/// The mark before the decimals. The other one, or a space, may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub fn letter(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }
}

/// Without marks between thousands, which must be where they belong.
fn ungrouped(cell: &str, mark: Mark) -> Option<String> {
    let is_group_mark = |letter: char| {
        letter == mark.other().letter() || [' ', '\'', '\u{a0}', '\u{202f}'].contains(&letter)
    };
    let (whole, decimals) = cell.split_once(mark.letter()).unwrap_or((cell, "0"));
    let mut groups = whole.trim_start_matches(['-', '+']).split(is_group_mark);
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next()?;
    let is_grouped = (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && is_digits(group));
    is_grouped.then(|| format!("{}.{decimals}", whole.replace(is_group_mark, "")))
}

/// For a typographer's minus, and the full-width forms that East Asian keyboards type.
pub(super) fn ascii(letter: char) -> char {
    match letter {
        '\u{2212}' => '-',
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(letter) - 0xfee0) as u8),
        _ => letter,
    }
}

/// Such as `-1.5e3`, Fortran's `1.5D+03`, a spreadsheet's `(1.5)` or `1.5-` for a negative number, MATLAB's
/// `1+2i` or NumPy's `(1+2j)`.
pub(super) fn parse(cell: &str, mark: Mark) -> Option<Complex64> {
    let mut cell = Cow::from(cell);
    if !cell.is_ascii() || cell.contains('D') {
        let letters: String = cell.chars().map(ascii).collect();
        cell = letters.replace("D+", "e+").replace("D-", "e-").into();
    }
    let in_brackets = cell
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'));
    let is_digit = |letter: char| letter.is_ascii_digit();
    if let Some(magnitude) = in_brackets.or(cell.strip_suffix('-'))
        && magnitude.starts_with(is_digit)
        && magnitude.ends_with(is_digit)
    {
        return parse(magnitude, mark).map(|value| (-value.re).into());
    }
    if !cell.contains(mark.other().letter()) {
        let plain = match mark {
            Mark::Point => Cow::from(&*cell),
            Mark::Comma => cell.replace(',', ".").into(),
        };
        if let Ok(real) = plain.parse::<f64>() {
            return Some(real.into());
        }
        let bare = plain
            .strip_prefix('(')
            .and_then(|rest| rest.strip_suffix(')'))
            .unwrap_or(&plain);
        if let Some(number) = bare.strip_suffix(['i', 'j']) {
            return parse_complex(number);
        }
    }
    ungrouped(&cell, mark)?.parse::<f64>().ok().map(Into::into)
}

/// Without its last letter.
fn parse_complex(text: &str) -> Option<Complex64> {
    let is_between = |&(at, _): &(usize, &str)| at > 0 && !text[..at].ends_with(['e', 'E']);
    let Some((at, sign)) = text.match_indices(['+', '-']).find(is_between) else {
        return Some(Complex64::new(0.0, text.parse().ok()?));
    };
    let real: f64 = text[..at].trim().parse().ok()?;
    let imaginary: f64 = text[at + 1..].trim().parse().ok()?;
    Some(Complex64::new(
        real,
        if sign == "-" { -imaginary } else { imaginary },
    ))
}

/// With either decimal mark.
pub(super) fn is_number(cell: &str) -> bool {
    parse(cell, Mark::Point)
        .or_else(|| parse(cell, Mark::Comma))
        .is_some()
}

/// Whether it starts as a spreadsheet's errors do, such as `#N/A` and `#DIV/0!`.
pub(super) fn is_error_code(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('#') else {
        return false;
    };
    let after = rest
        .trim_start_matches(|letter: char| letter.is_ascii_uppercase() || "/0".contains(letter));
    let code = &rest[..rest.len() - after.len()];
    ["N/A", "NV"].contains(&code) || (!code.is_empty() && after.starts_with(['!', '?']))
}

/// Whether it stands where a number was lost.
pub(super) fn is_missing(cell: &str) -> bool {
    let words = ["na", "n/a", "null", "none"];
    is_error_code(cell) || words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether it is a name, a remark or a time of day, and no number that is merely spelt oddly.
pub(super) fn is_words(cell: &str) -> bool {
    let has_words = cell.starts_with(char::is_alphabetic) || cell.contains(':');
    has_words && !is_number(cell) && !is_missing(cell)
}
