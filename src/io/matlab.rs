//! MATLAB's v5 format: nested elements, each a type, a length and its content, some of them deflated.
//!
//! The `matfile` crate holds a whole file in memory and skips structs, so it is parsed here.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::ZlibDecoder;

use super::blocks::{self, Parts, Sink};
use super::entry::{
    Entries, MOST_COMPRESSION, MOST_NESTING, Stored, check_size, in_storage_order, open_regular,
};
use super::invalid;
use super::number::{Class, Number};

const HEADER_BYTES: u64 = 128;
const MOST_METADATA_BYTES: u64 = 1 << 20;
const MOST_NAME_BYTES: usize = 1024;

const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;

const STRUCT_CLASS: u32 = 2;
const OPAQUE_CLASS: u32 = 17;
const COMPLEX_FLAG: u32 = 0x800;

/// The numeric types, with their codes as a matrix's class and as an element's type.
const NUMBERS: [(u32, u32, Class, usize); 10] = [
    (6, 9, Class::Float, 8),
    (7, 7, Class::Float, 4),
    (8, 1, Class::Signed, 1),
    (9, 2, Class::Unsigned, 1),
    (10, 3, Class::Signed, 2),
    (11, 4, Class::Unsigned, 2),
    (12, 5, Class::Signed, 4),
    (13, 6, Class::Unsigned, 4),
    (14, 12, Class::Signed, 8),
    (15, 13, Class::Unsigned, 8),
];

/// Where one of the file's outermost elements lies.
#[derive(Clone)]
struct Outermost {
    path: Arc<PathBuf>,
    start: u64,
    length: u64,
    is_compressed: bool,
    is_big_endian: bool,
}

impl Outermost {
    fn open(&self) -> io::Result<Elements> {
        let mut file = File::open(&*self.path)?;
        file.seek(SeekFrom::Start(self.start))?;
        let content = BufReader::new(file.take(self.length));
        Ok(Elements {
            reader: match self.is_compressed {
                true => Box::new(ZlibDecoder::new(content)),
                false => Box::new(content),
            },
            is_big_endian: self.is_big_endian,
            position: 0,
            next: 0,
        })
    }
}

/// Reads forwards only, and skips nothing until it has to, so listing a variable inflates little.
struct Elements {
    reader: Box<dyn Read>,
    is_big_endian: bool,
    position: u64,
    next: u64,
}

impl Read for Elements {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(bytes)?;
        self.position += count as u64;
        Ok(count)
    }
}

fn word(bytes: [u8; 4], is_big_endian: bool) -> u32 {
    if is_big_endian {
        u32::from_be_bytes(bytes)
    } else {
        u32::from_le_bytes(bytes)
    }
}

fn read_word(reader: &mut dyn Read, is_big_endian: bool) -> io::Result<u32> {
    let mut bytes = [0; 4];
    reader
        .read_exact(&mut bytes)
        .map(|()| word(bytes, is_big_endian))
}

impl Elements {
    /// Moves to the content of the next element, which must stop by `end`. Gives its type and length.
    fn advance(&mut self, end: u64) -> io::Result<(u32, u64)> {
        let (gap, is_big_endian) = (self.next.saturating_sub(self.position), self.is_big_endian);
        io::copy(&mut self.take(gap), &mut io::sink())?;
        let first = read_word(self, is_big_endian)?;
        // Up to four bytes share their tag's second word.
        let (code, length) = match first >> 16 {
            0 => (first, u64::from(read_word(self, is_big_endian)?)),
            length => (first & 0xffff, u64::from(length)),
        };
        let room = end.saturating_sub(self.position);
        if length > room {
            return Err(overlong(length, room));
        }
        self.next = (self.position + length).next_multiple_of(8);
        Ok((code, length))
    }

    fn metadata(&mut self, end: u64) -> io::Result<Vec<u8>> {
        let (_, length) = self.advance(end.min(self.next + MOST_METADATA_BYTES))?;
        let mut bytes = vec![0; length as usize];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    fn words(&mut self, end: u64) -> io::Result<Vec<u32>> {
        let bytes = self.metadata(end)?;
        Ok(bytes
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| word(bytes, self.is_big_endian))
            .collect())
    }

    /// Moves to the real or the imaginary parts. MATLAB stores them in the least type that fits.
    fn numbers(&mut self, shape: &[usize], end: u64) -> io::Result<Number> {
        let (code, length) = self.advance(end)?;
        let number = (NUMBERS.iter().find(|number| number.1 == code))
            .and_then(|&(_, _, class, bytes)| Number::new(class, bytes, self.is_big_endian))
            .ok_or_else(|| {
                invalid(format_args!(
                    "a matrix has elements of the unknown type {code}"
                ))
            })?;
        check_size(shape, number.bytes(), length).map(|()| number)
    }
}

fn overlong(length: u64, room: u64) -> io::Error {
    invalid(format_args!(
        "an element claims {length} bytes, but there is room for {room}"
    ))
}

fn text(bytes: &[u8]) -> String {
    let name = bytes
        .iter()
        .copied()
        .take(MOST_NAME_BYTES)
        .take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&Vec::from_iter(name)).into_owned()
}

struct Lister<'a> {
    outermost: &'a Outermost,
    elements: Elements,
    entries: &'a mut Entries,
}

impl Lister<'_> {
    /// Lists the next element, which is a variable or, given its name, a struct's field.
    fn matrix(&mut self, field: Option<String>, depth: usize, end: u64) -> io::Result<()> {
        let (code, length) = self.elements.advance(end)?;
        if code != MATRIX {
            return Err(invalid(format_args!(
                "an element of type {code} stands where a matrix must"
            )));
        }
        let (end, after) = (self.elements.position + length, self.elements.next);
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
        let shape = Vec::from_iter(lengths.into_iter().map(|length| length as usize));
        let name = field.unwrap_or(text(&self.elements.metadata(end)?));
        let number = (NUMBERS.iter().find(|number| number.0 == class))
            .and_then(|&(_, _, class, bytes)| Number::new(class, bytes, false));
        let is_single = shape.iter().all(|&length| length == 1);
        let content = match (number, class) {
            // MATLAB's own store for the insides of objects.
            _ if name.is_empty() => return Ok(()),
            (Some(number), _) => Ok(self.array(shape, number, flags & COMPLEX_FLAG != 0, end)?),
            (_, STRUCT_CLASS) if is_single && depth < MOST_NESTING => {
                return self.fields(&name, depth, end);
            }
            (_, STRUCT_CLASS) => Err("an array of structs"),
            (_, 1) => Err("a cell array"),
            (_, 4) => Err("text"),
            (_, 5) => Err("a sparse matrix"),
            _ => Err("an object"),
        };
        self.entries.push(name, content.map_err(String::from))
    }

    fn fields(&mut self, name: &str, depth: usize, end: u64) -> io::Result<()> {
        let width = self
            .elements
            .words(end)?
            .first()
            .map_or(1, |&width| width.max(1));
        for field in self.elements.metadata(end)?.chunks(width as usize) {
            self.matrix(Some(format!("{name}.{}", text(field))), depth + 1, end)?;
        }
        Ok(())
    }

    fn array(
        &mut self,
        shape: Vec<usize>,
        number: Number,
        is_complex: bool,
        end: u64,
    ) -> io::Result<Stored> {
        let (outermost, start) = (self.outermost.clone(), self.elements.next);
        self.elements.numbers(&shape, end)?;
        let stored_shape = in_storage_order(&shape, true);
        let read = move |sink: &mut Sink<'_>| {
            let mut elements = outermost.open()?;
            elements.next = start;
            for &parts in &[Parts::Real, Parts::Imaginary][..Parts::of(is_complex).count()] {
                let number = elements.numbers(&stored_shape, end)?;
                blocks::stream(&mut elements, &stored_shape, number, parts, sink)?;
            }
            // The checksum is tested at the end.
            match outermost.is_compressed {
                true => io::copy(&mut elements, &mut io::sink()).map(drop),
                false => Ok(()),
            }
        };
        Ok(Stored {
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
    let (mut entries, mut start) = (Entries::default(), HEADER_BYTES);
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
        };
        let end = outermost.length * if is_compressed { MOST_COMPRESSION } else { 1 };
        let mut lister = Lister {
            elements: outermost.open()?,
            outermost: &outermost,
            entries: &mut entries,
        };
        lister.matrix(None, 0, end)?;
        start += 8 + length;
    }
    Ok(entries)
}
