//! The lines that hold cells, and what separates those.

use std::io;

use csv::{ReaderBuilder, StringRecord};

use super::number::{Mark, ascii, is_error_code, is_number, parse};
use crate::io::invalid;

pub(super) struct Lines {
    /// Without comments and blank lines. Each line ends in a line feed.
    text: String,
    /// Of each of those lines in the file, from 1.
    numbers: Vec<usize>,
    /// The last comment before them, where NumPy's `savetxt` puts the columns' names.
    pub comment: String,
}

pub(super) struct Row {
    pub line: usize,
    record: StringRecord,
    is_spaced: bool,
}

impl Row {
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let cells = self
            .record
            .iter()
            .filter(|cell| !(self.is_spaced && cell.is_empty()));
        // The reader leaves the quotes of a cell that starts with a space.
        cells.map(|cell| cell.trim().trim_matches('"').trim())
    }
}

pub(super) fn rows(text: &str, separator: u8) -> impl Iterator<Item = io::Result<Row>> {
    let reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    reader.into_records().map(move |record| {
        let record = record?;
        Ok(Row {
            line: record
                .position()
                .map_or(1, |position| position.line() as usize),
            record,
            is_spaced: separator == b' ',
        })
    })
}

fn starts_with_number(line: &str) -> bool {
    line.trim_start()
        .starts_with(|letter| "0123456789+-.".contains(ascii(letter)))
}

fn without_comment(line: &str) -> &str {
    let is_comment = |&at: &usize| line[..at].ends_with([' ', '\t']) && !is_error_code(&line[at..]);
    match line.find('#').filter(is_comment) {
        Some(at) if starts_with_number(line) => line[..at].trim_end(),
        _ => line,
    }
}

impl Lines {
    pub fn new(text: &str) -> Self {
        let mut lines = Self {
            text: String::new(),
            numbers: Vec::new(),
            comment: String::new(),
        };
        for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
            let content = line.trim();
            let is_blank = content
                .chars()
                .all(|letter| letter.is_whitespace() || ",;\"".contains(letter));
            if is_blank || content.starts_with("```") {
                continue;
            }
            let comment = ["#", "%", "//"]
                .iter()
                .find_map(|mark| content.strip_prefix(mark));
            match comment.filter(|_| !is_error_code(content)) {
                Some(comment) if lines.numbers.is_empty() => lines.comment = comment.into(),
                Some(_) => {}
                None => {
                    lines.text.extend([without_comment(line), "\n"]);
                    lines.numbers.push(index + 1);
                }
            }
        }
        lines
    }

    pub fn rows(&self, separator: u8) -> impl Iterator<Item = io::Result<Row>> {
        rows(&self.text, separator).map(|row| {
            let mut row = row?;
            row.line = self.numbers[(row.line - 1).min(self.numbers.len() - 1)];
            Ok(row)
        })
    }

    /// A line of values: the longer of the last two with a digit, since the last may be cut short.
    pub fn typical(&self) -> io::Result<&str> {
        let has_digit = |line: &&str| line.contains(|letter| ascii(letter).is_ascii_digit());
        let mut lines = self.text.lines().rev().filter(has_digit);
        let last = lines.next().ok_or_else(no_table)?;
        let before = lines
            .next()
            .filter(|line| starts_with_number(line) && line.len() > last.len());
        Ok(before.unwrap_or(last))
    }

    pub fn separator(&self) -> io::Result<u8> {
        let whole = self.typical()?;
        let line = whole.trim();
        // What is in quotes separates nothing.
        let bare: String = line.split('"').step_by(2).collect();
        let has_decimal_comma = |word: &str| {
            parse(word, Mark::Comma).is_some() && !word.ends_with(',') && !word.starts_with(',')
        };
        let is_numbers = line
            .split(' ')
            .filter(|word| !word.is_empty())
            .all(has_decimal_comma);
        let has_tabs = bare.contains('\t') && !bare.contains(",\t");
        let ends_with_tab = whole.ends_with('\t') && !line.contains([' ', ',']);
        if bare.contains(';') {
            return Ok(b';');
        }
        if has_tabs || ends_with_tab {
            return Ok(b'\t');
        }
        if !bare.contains(',') {
            return Ok(b' ');
        }
        let commas_are_decimal = is_numbers && (line.contains(' ') || self.has_one_column()?);
        Ok(if commas_are_decimal { b' ' } else { b',' })
    }

    /// Lines such as `12,5` are one number with a decimal comma, or two integers.
    fn has_one_column(&self) -> io::Result<bool> {
        let (mut header, mut first) = (self.comment.trim(), None);
        for (line, &number) in self.text.lines().map(str::trim).zip(&self.numbers) {
            if first.is_none() && !starts_with_number(line) {
                header = line;
                continue;
            }
            let Some((whole, decimals)) = line.split_once(',') else {
                return Ok(true);
            };
            if line.contains('.') || !is_number(line) {
                return Ok(false);
            }
            let is_padded = decimals.len() > 1 && decimals.starts_with('0');
            if whole == "-0" || is_padded || decimals.contains(['e', 'E']) {
                return Ok(true);
            }
            first.get_or_insert((number, line));
        }
        match first {
            Some((number, line))
                if header.is_empty() || (header.contains(' ') && !header.contains(',')) =>
            {
                Err(invalid(format_args!(
                    "line {number}: {line:.40} may be two integers, or one number with a decimal comma; add a first \
                     line with a name for each column, such as x,y"
                )))
            }
            _ => Ok(!header.contains(',')),
        }
    }
}

pub(super) fn no_table() -> io::Error {
    invalid("it is text, but holds no table of numbers")
}
