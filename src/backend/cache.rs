//! Compiled kernels on disk. Any failure here only means compiling again.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// The file that holds one source's binary, behind a digest of the source and the binary.
pub(super) struct CacheEntry {
    key: Vec<u8>,
    path: PathBuf,
}

/// `LARMOR_CACHE_DIR`, or `larmor` in the user's cache directory.
pub(super) fn directory() -> Option<PathBuf> {
    env::var_os("LARMOR_CACHE_DIR")
        .filter(|name| !name.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("larmor")))
}

fn digest(first: &[u8], second: &[u8]) -> Vec<u8> {
    let digest = Sha256::new().chain_update(first).chain_update(second);
    digest.finalize().to_vec()
}

impl CacheEntry {
    pub fn new(directory: &Path, compiler: &str, source: &str) -> Self {
        let key = digest(compiler.as_bytes(), source.as_bytes());
        let name: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
        let path = directory.join(name);
        Self { key, path }
    }

    /// The binary, if it is there and intact. Drivers may crash on a damaged one.
    pub fn read(&self) -> Option<Vec<u8>> {
        let file = fs::read(&self.path).ok()?;
        let (stored, binary) = file.split_at_checked(self.key.len())?;
        (stored == digest(&self.key, binary)).then(|| binary.to_vec())
    }

    /// Renames a finished file into place, so that other processes see all of it or none.
    pub fn write(&self, binary: &[u8]) -> io::Result<()> {
        let directory = self.path.parent().ok_or(io::ErrorKind::NotFound)?;
        fs::create_dir_all(directory)?;
        let mut file = NamedTempFile::new_in(directory)?;
        file.write_all(&digest(&self.key, binary))?;
        file.write_all(binary)?;
        file.persist(&self.path)?;
        Ok(())
    }
}
