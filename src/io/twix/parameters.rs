//! The texts at the start of a measurement, and the values in them.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;

use super::word;
use crate::io::entry::read_at;
use crate::io::invalid;

/// Real ones have a few megabytes.
const MAX_BYTES: u64 = 64 << 20;
/// No value that is needed lies further behind its name.
const LONGEST_VALUE: usize = 1024;

pub(super) struct Parameters {
    /// The protocol's lines `name = value`.
    settings: HashMap<String, String>,
    /// What the scanner derived from those, as `<ParamLong."name"> { values }`.
    derived: [String; 3],
}

impl Parameters {
    /// Of the measurement in these `bytes` of a file, with the number of bytes that they take.
    pub fn read(file: &File, bytes: &Range<u64>) -> io::Result<(Self, u64)> {
        let mut start = [0; 8];
        read_at(file, bytes.start, &mut start)?;
        let length = u64::from(u32::from_le_bytes(word(&start, 0)));
        if !(8..=MAX_BYTES).contains(&length) {
            return Err(invalid(format_args!(
                "its header claims {length} bytes, but must have from 8 to {MAX_BYTES}"
            )));
        }
        if length > bytes.end - bytes.start {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut header = vec![0; length as usize];
        read_at(file, bytes.start, &mut header)?;

        // Each text has a name that ends in a zero, and its length.
        let (mut texts, mut rest) = (HashMap::new(), &header[8..]);
        for _ in 0..u32::from_le_bytes(word(&start, 4)) {
            let next = || {
                let (name, after) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
                let (length, after) = after[1..].split_first_chunk()?;
                Some((
                    name,
                    after.split_at_checked(u32::from_le_bytes(*length) as usize)?,
                ))
            };
            let (name, (text, after)) = next().ok_or_else(|| invalid("its header is damaged"))?;
            texts.insert(name, text);
            rest = after;
        }
        let text = |name: &str| {
            let bytes = texts.get(name.as_bytes()).copied().unwrap_or_default();
            encoding_rs::WINDOWS_1252.decode(bytes).0.into_owned()
        };
        let protocol = text("MeasYaps");
        let pairs = protocol.lines().filter_map(|line| line.split_once('='));
        let parameters = Self {
            settings: pairs
                .map(|(name, value)| (name.trim().into(), value.trim().into()))
                .collect(),
            derived: ["Meas", "Config", "Dicom"].map(text),
        };
        Ok((parameters, length))
    }

    /// The first that is given, without its quotes.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Some(value) = self.settings.get(name) {
            return Some(value.trim_matches('"'));
        }
        let tag = format!(".\"{name}\">");
        self.derived.iter().find_map(|text| {
            let mut places = text.match_indices(&tag);
            places.find_map(|(at, _)| first_value(&text[at + tag.len()..]))
        })
    }

    /// A value of zero is left out of the protocol.
    pub fn number(&self, name: &str) -> Option<f64> {
        let text = self.text(name)?.split_whitespace().next()?;
        let number = match text.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?.into(),
            None => text.parse().ok()?,
        };
        Some(number).filter(|number: &f64| number.is_finite())
    }

    /// One that a counter can hold, unless it is zero.
    pub fn count(&self, name: &str) -> Option<usize> {
        let number = self.number(name)?;
        (1.0..=u16::MAX.into())
            .contains(&number)
            .then_some(number as usize)
    }
}

/// From `{ <Precision> 6  2.0 }` or `{ "text" }`.
fn first_value(text: &str) -> Option<&str> {
    let end = text
        .char_indices()
        .nth(LONGEST_VALUE)
        .map_or(text.len(), |(at, _)| at);
    let mut rest = text[..end].trim_start().strip_prefix('{')?.trim_start();
    loop {
        let (is_attribute, token) = match rest.strip_prefix('<') {
            Some(attribute) => (true, attribute.split_once('>')?.1.trim_start()),
            None => (false, rest),
        };
        let (value, after) = match token.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => {
                token.split_at(token.find(|letter: char| letter.is_whitespace() || letter == '}')?)
            }
        };
        if !is_attribute {
            return Some(value).filter(|value| !value.is_empty() && *value != "{");
        }
        rest = after.trim_start();
    }
}
