//! The bytes of one of a file's variables, from any position.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use flate2::bufread::ZlibDecoder;

use crate::cpu::zeroed_vec;
use crate::lock::locked;

/// A compressed variable can only be inflated from its start. Once more of its arrays than this have
/// been read, it stays in memory, since reading them all would take quadratic time.
const MAX_PASSES: usize = 8;

pub(super) struct Outermost {
    pub path: Arc<PathBuf>,
    pub start: u64,
    pub length: u64,
    pub is_compressed: bool,
    pub is_big_endian: bool,
    pub cache: Mutex<Cache>,
}

#[derive(Default)]
pub(super) struct Cache {
    /// The positions of the arrays that have been read.
    visited: HashSet<u64>,
    inflated: Option<Inflated>,
}

#[derive(Clone)]
struct Inflated(Arc<Vec<u8>>);

impl AsRef<[u8]> for Inflated {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Outermost {
    /// `position` counts inflated bytes.
    pub fn open(&self, position: u64) -> io::Result<Box<dyn Read>> {
        let mut file = File::open(&*self.path)?;
        let skipped = if self.is_compressed { 0 } else { position };
        file.seek(SeekFrom::Start(self.start + skipped))?;
        let content = BufReader::new(file.take(self.length.saturating_sub(skipped)));
        if !self.is_compressed {
            return Ok(Box::new(content));
        }
        let mut inflating = ZlibDecoder::new(content);
        io::copy(&mut (&mut inflating).take(position), &mut io::sink())?;
        Ok(Box::new(inflating))
    }

    /// Lets `read` take the array at `position`, of `size` inflated bytes in all, and tests any checksum.
    pub fn read_array(
        &self,
        position: u64,
        size: u64,
        read: impl FnOnce(&mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.is_compressed {
            return read(&mut self.open(position)?);
        }
        if let Some(inflated) = self.cached(position, size)? {
            let mut cursor = Cursor::new(inflated);
            cursor.set_position(position);
            return read(&mut cursor);
        }
        let mut reader = self.open(position)?;
        read(&mut reader)?;
        io::copy(&mut reader, &mut io::sink()).map(drop)
    }

    fn cached(&self, position: u64, size: u64) -> io::Result<Option<Inflated>> {
        let mut cache = locked(&self.cache);
        let is_due = cache.visited.insert(position) && cache.visited.len() == MAX_PASSES + 1;
        // Without the memory for it, reading is only slower.
        if is_due && let Ok(mut bytes) = zeroed_vec::<u8>(size as usize) {
            let mut reader = self.open(0)?;
            reader.read_exact(&mut bytes)?;
            io::copy(&mut reader, &mut io::sink())?;
            cache.inflated = Some(Inflated(Arc::new(bytes)));
        }
        Ok(cache.inflated.clone())
    }
}
