//! A sequence's text as sections of rows of words.

use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::io::invalid;

const MINOR_VERSIONS: RangeInclusive<u32> = 3..=5;
/// No time, amplitude or count is as large, and products of a few such stay finite.
const LARGEST: f64 = 1e15;

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    /// From 1.
    line: usize,
    text: &'a str,
}

impl<'a> Row<'a> {
    pub fn error(&self, reason: impl Display) -> io::Error {
        invalid(format_args!("line {}: {reason}", self.line))
    }

    pub fn word(&self, column: usize) -> io::Result<&'a str> {
        let word = self.text.split_whitespace().nth(column);
        word.ok_or_else(|| self.error("it has too few values"))
    }

    fn parsed<T: FromStr>(
        &self,
        column: usize,
        is_valid: impl Fn(&T) -> bool,
        kind: &str,
    ) -> io::Result<T> {
        let word = self.word(column)?;
        let value = word.parse().ok().filter(is_valid);
        value.ok_or_else(|| self.error(format_args!("{word:.40?} is not {kind}")))
    }

    pub fn number(&self, column: usize) -> io::Result<f64> {
        self.parsed(column, |value: &f64| value.abs() <= LARGEST, "a number")
    }

    /// In seconds, from so many `units` of them.
    pub fn time(&self, column: usize, units: f64) -> io::Result<f64> {
        Ok(units * self.parsed(column, |value| (0.0..=LARGEST).contains(value), "a time")?)
    }

    pub fn integer(&self, column: usize) -> io::Result<i32> {
        self.parsed(column, |_| true, "a whole number")
    }

    /// The event or shape whose id is in this column.
    pub fn referred<'t, V>(
        &self,
        column: usize,
        table: &'t HashMap<i32, V>,
        kind: &str,
    ) -> io::Result<&'t V> {
        let id = self.integer(column)?;
        table.get(&id).ok_or_else(|| {
            self.error(format_args!(
                "there is no {kind} {id}; the file may be cut short"
            ))
        })
    }

    /// The same, where an id of 0 stands for none.
    pub fn optional<'t, V>(
        &self,
        column: usize,
        table: &'t HashMap<i32, V>,
        kind: &str,
    ) -> io::Result<Option<&'t V>> {
        (self.integer(column)? != 0)
            .then(|| self.referred(column, table, kind))
            .transpose()
    }
}

pub(super) struct Sections<'a> {
    pub minor_version: u32,
    rows: HashMap<&'a str, Vec<Row<'a>>>,
    /// The name of each type of extension, whose rows are a section of that name.
    pub extension_names: HashMap<i32, &'a str>,
}

impl<'a> Sections<'a> {
    pub fn new(text: &'a str) -> io::Result<Self> {
        let (mut rows, mut extension_names) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        let mut section = "";
        let lines = text.lines().flat_map(|line| line.split('\r'));
        for (text, line) in lines.zip(1..) {
            let text = text.split('#').next().unwrap_or_default().trim();
            let row = Row { line, text };
            if text.starts_with('[') {
                section = text;
            } else if section != "[DEFINITIONS]" && text.starts_with("extension") {
                section = row.word(1)?;
                extension_names.insert(row.integer(2)?, section);
            } else if !text.is_empty() {
                rows.entry(section).or_default().push(row);
            }
        }
        let mut sections = Self {
            minor_version: 0,
            rows,
            extension_names,
        };
        let part = |name: &str| {
            sections
                .named("[VERSION]", name)
                .and_then(|row| row.word(1).ok()?.parse().ok())
        };
        match (part("major"), part("minor")) {
            (Some(1), Some(minor)) if MINOR_VERSIONS.contains(&minor) => {
                sections.minor_version = minor
            }
            (Some(major), Some(minor)) => {
                return Err(invalid(format_args!(
                    "it is Pulseq {major}.{minor}, and only 1.3 to 1.5 are read"
                )));
            }
            _ => return Err(invalid("it does not give its version of Pulseq")),
        }
        Ok(sections)
    }

    pub fn rows(&self, section: &str) -> &[Row<'a>] {
        self.rows.get(section).map_or(&[], Vec::as_slice)
    }

    /// What `parse` makes of each row, by the id that the row starts with.
    pub fn table<V>(
        &self,
        section: &str,
        mut parse: impl FnMut(&Row<'a>) -> io::Result<V>,
    ) -> io::Result<HashMap<i32, V>> {
        self.rows(section)
            .iter()
            .map(|row| Ok((row.integer(0)?, parse(row)?)))
            .collect()
    }

    fn named(&self, section: &str, name: &str) -> Option<&Row<'a>> {
        self.rows(section)
            .iter()
            .find(|row| row.word(0).is_ok_and(|word| word == name))
    }

    /// Its first three numbers, or as many as it has.
    pub fn definition(&self, name: &str) -> Vec<f64> {
        let row = self.named("[DEFINITIONS]", name);
        (1..=3)
            .map_while(|column| row?.number(column).ok())
            .collect()
    }

    /// In seconds. Versions before 1.4 do not give theirs.
    pub fn raster(&self, name: &str, usual: f64) -> f64 {
        self.definition(name)
            .first()
            .copied()
            .filter(|&time| time > 0.0)
            .unwrap_or(usual)
    }
}
