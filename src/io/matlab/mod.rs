//! MATLAB's v5 format: nested elements, each a type, a length and its content, some of them deflated.
//!
//! The `matfile` crate holds a whole file in memory and skips structs, so it is parsed here.

mod elements;
mod outermost;
pub(super) mod write;

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use elements::{Elements, NUMBERS, overlong, read_word};
use outermost::Outermost;

use super::blocks::{self, Parts, Sink};
use super::entry::{
    Entries, MAX_COMPRESSION, MAX_ENTRIES, MAX_NESTING, Stored, in_storage_order, open_regular,
};
use super::invalid;
use super::number::Number;

const HEADER_BYTES: u64 = 128;
const MAX_NAME_BYTES: usize = 1024;

const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;

const CELL_CLASS: u32 = 1;
const STRUCT_CLASS: u32 = 2;
const CHAR_CLASS: u32 = 4;
const SPARSE_CLASS: u32 = 5;
const OPAQUE_CLASS: u32 = 17;
const COMPLEX_FLAG: u32 = 0x800;

fn text(bytes: &[u8]) -> String {
    let bytes = &bytes[..bytes.len().min(MAX_NAME_BYTES)];
    let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(name).into_owned()
}

/// MATLAB stores all real parts of an array, and then any imaginary ones.
fn stored_parts(is_complex: bool) -> &'static [Parts] {
    if is_complex {
        &[Parts::Real, Parts::Imaginary]
    } else {
        &[Parts::Real]
    }
}

struct Lister<'a> {
    outermost: Arc<Outermost>,
    elements: Elements<Box<dyn Read>>,
    /// The inflated size of the outermost element.
    size: u64,
    entries: &'a mut Entries,
    /// What is in cells and arrays of structs. It has a limit of its own, and so never hides a variable.
    members: &'a mut Entries,
    is_in_array: bool,
}

impl Lister<'_> {
    /// Lists the next element, which is a variable or, given its name, a part of one.
    fn matrix(&mut self, field: Option<String>, depth: usize, end: u64) -> io::Result<()> {
        let (code, length) = self.elements.advance(end)?;
        if code != MATRIX {
            return Err(invalid(format_args!(
                "an element of type {code} stands where a matrix must"
            )));
        }
        let (end, after) = (self.elements.position + length, self.elements.next);
        self.size = self.size.max(end);
        if length > 0 {
            self.elements.next = self.elements.position;
            self.content(field, depth, end)?;
        }
        self.elements.next = after;
        Ok(())
    }

    fn content(&mut self, field: Option<String>, depth: usize, end: u64) -> io::Result<()> {
        let flags = self.elements.words(end)?.first().copied().unwrap_or(0);
        let class = flags & 0xff;
        let lengths = if class == OPAQUE_CLASS {
            Vec::new()
        } else {
            self.elements.words(end)?
        };
        let shape: Vec<_> = lengths.into_iter().map(|length| length as usize).collect();
        // A field has an empty name of its own, which must be read past too.
        let own_name = text(&self.elements.metadata(end)?);
        let name = field.unwrap_or(own_name);
        let number = NUMBERS
            .iter()
            .find(|number| number.0 == class)
            .and_then(|&(_, _, class, bytes)| Number::new(class, bytes, false));
        let is_single = shape.iter().all(|&length| length == 1);
        let content = match (number, class) {
            // MATLAB's own store for the insides of objects.
            _ if name.is_empty() => return Ok(()),
            (Some(number), _) => Ok(self.array(shape, number, flags & COMPLEX_FLAG != 0, end)?),
            (_, STRUCT_CLASS) if is_single && depth < MAX_NESTING => {
                let fields = self.field_names(end)?;
                return self.fields(&name, &fields, depth, end);
            }
            (_, CELL_CLASS | STRUCT_CLASS) if depth < MAX_NESTING => {
                let count = shape.into_iter().fold(1, usize::saturating_mul);
                Err(self.members(&name, class, count, depth, end)?)
            }
            (_, CELL_CLASS | STRUCT_CLASS) => Err("nested too deeply"),
            (_, CHAR_CLASS) => Err("text"),
            (_, SPARSE_CLASS) => Err("a sparse matrix"),
            _ => Err("an object"),
        };
        let content = content.map_err(String::from);
        if !self.is_in_array {
            return self.entries.push(name, content);
        }
        if !self.is_full() {
            self.members.push(name, content)?;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.members.0.len() == MAX_ENTRIES
    }

    fn field_names(&mut self, end: u64) -> io::Result<Vec<String>> {
        let words = self.elements.words(end)?;
        let width = words.first().map_or(1, |&width| width.max(1));
        let names = self.elements.metadata(end)?;
        Ok(names.chunks(width as usize).map(text).collect())
    }

    fn fields(&mut self, name: &str, fields: &[String], depth: usize, end: u64) -> io::Result<()> {
        for field in fields {
            self.matrix(Some(format!("{name}.{field}")), depth + 1, end)?;
        }
        Ok(())
    }

    /// Lists the `count` cells or structs of an array by their linear index, and says what it is.
    fn members(
        &mut self,
        name: &str,
        class: u32,
        count: usize,
        depth: usize,
        end: u64,
    ) -> io::Result<&'static str> {
        let is_cell = class == CELL_CLASS;
        let fields = if is_cell {
            Vec::new()
        } else {
            self.field_names(end)?
        };
        let count = if is_cell || !fields.is_empty() {
            count
        } else {
            0
        };
        let was_in_array = std::mem::replace(&mut self.is_in_array, true);
        let mut listed = 0;
        while listed < count && !self.is_full() {
            listed += 1;
            if is_cell {
                self.matrix(Some(format!("{name}{{{listed}}}")), depth + 1, end)?;
            } else {
                self.fields(&format!("{name}({listed})"), &fields, depth, end)?;
            }
        }
        self.is_in_array = was_in_array;
        Ok(match (is_cell, listed == count) {
            (true, true) => "a cell array",
            (false, true) => "an array of structs",
            (_, false) => "an array with more parts than can be listed",
        })
    }

    fn array(
        &mut self,
        shape: Vec<usize>,
        number: Number,
        is_complex: bool,
        end: u64,
    ) -> io::Result<Stored> {
        let (outermost, start, size) = (Arc::clone(&self.outermost), self.elements.next, self.size);
        self.elements.numbers(&shape, end)?;
        let stored_shape = in_storage_order(&shape, true);
        let read = move |sink: &mut Sink<'_>| {
            outermost.read_array(start, size, |reader| {
                let mut elements = Elements::new(reader, start, outermost.is_big_endian);
                for &parts in stored_parts(is_complex) {
                    let number = elements.numbers(&stored_shape, end)?;
                    blocks::stream(&mut elements, &stored_shape, number, parts, sink)?;
                }
                Ok(())
            })
        };
        Ok(Stored {
            runs: None,
            shape,
            is_column_major: true,
            number,
            is_complex,
            source: Arc::new(read),
        })
    }
}

pub(super) fn list(path: &Path) -> io::Result<Entries> {
    let (mut file, size) = open_regular(path)?;
    let mut header = [0; HEADER_BYTES as usize];
    file.read_exact(&mut header)?;
    let (path, is_big_endian) = (Arc::new(path.to_owned()), header.ends_with(b"MI"));
    let (mut entries, mut members) = (Entries::default(), Entries::default());
    let mut start = HEADER_BYTES;
    while start < size {
        file.seek(SeekFrom::Start(start))?;
        let is_compressed = read_word(&mut file, is_big_endian)? == COMPRESSED;
        let length = u64::from(read_word(&mut file, is_big_endian)?);
        let room = size.saturating_sub(start + 8);
        if length > room {
            return Err(overlong(length, room));
        }
        // Inside a compressed element, the matrix has a tag of its own.
        let skipped = if is_compressed { 8 } else { 0 };
        let outermost = Outermost {
            path: Arc::clone(&path),
            start: start + skipped,
            length: 8 + length - skipped,
            is_compressed,
            is_big_endian,
            cache: Default::default(),
        };
        let end = outermost.length * if is_compressed { MAX_COMPRESSION } else { 1 };
        let mut lister = Lister {
            elements: Elements::new(outermost.open(0)?, 0, is_big_endian),
            outermost: Arc::new(outermost),
            size: 0,
            entries: &mut entries,
            members: &mut members,
            is_in_array: false,
        };
        lister.matrix(None, 0, end)?;
        start += 8 + length;
    }
    entries.0.append(&mut members.0);
    Ok(entries)
}
