//! Compiled kernels on disk. Any failure here only means compiling again.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::Result;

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

    /// Of those who need a missing binary at once, one compiles and the others wait for it.
    pub fn load_or_compile<K>(
        &self,
        load: impl Fn(&[u8]) -> Result<K>,
        compile: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<K> {
        let cached = || load(&self.read()?).ok();
        if let Some(kernel) = cached() {
            return Ok(kernel);
        }
        // If two processes compile one source, PoCL may give one of them a binary that aborts every load.
        let _lock = self.lock();
        if let Some(kernel) = cached() {
            return Ok(kernel);
        }
        let binary = compile()?;
        // An unwritable cache only costs the next process this compilation.
        let _ = self.write(&binary);
        load(&binary)
    }

    fn directory(&self) -> io::Result<&Path> {
        let directory = self.path.parent().ok_or(io::ErrorKind::NotFound)?;
        fs::create_dir_all(directory)?;
        Ok(directory)
    }

    fn lock(&self) -> io::Result<FileLock> {
        self.directory()?;
        let path = self.path.with_extension("lock");
        let lock = FileLock {
            file: File::create(&path)?,
            path,
        };
        lock.file.lock()?;
        Ok(lock)
    }

    /// The binary, if it is there and intact. Drivers may crash on a damaged one.
    fn read(&self) -> Option<Vec<u8>> {
        let file = fs::read(&self.path).ok()?;
        let (stored, binary) = file.split_at_checked(self.key.len())?;
        (stored == digest(&self.key, binary)).then(|| binary.to_vec())
    }

    /// Renames a finished file into place, so that other processes see all of it or none.
    fn write(&self, binary: &[u8]) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(self.directory()?)?;
        file.write_all(&digest(&self.key, binary))?;
        file.write_all(binary)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

/// A locked file, which the system unlocks if its process dies.
struct FileLock {
    file: File,
    path: PathBuf,
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Whoever comes later finds the binary, and needs no lock.
        let _ = fs::remove_file(&self.path);
        // Closing would not unlock it while a forked child has a copy.
        let _ = self.file.unlock();
    }
}

#[test]
fn those_who_need_a_kernel_at_once_compile_it_once() {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    let (folder, compilations) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
    let directory = folder.path().join("new");
    let compile = || {
        compilations.fetch_add(1, Ordering::Relaxed);
        thread::sleep(std::time::Duration::from_millis(100));
        Ok(vec![7])
    };
    let need = || {
        let entry = CacheEntry::new(&directory, "compiler", "source");
        let loaded = entry.load_or_compile(|binary| Ok(binary.to_vec()), compile);
        assert_eq!(loaded.unwrap(), [7]);
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(need))));
    assert_eq!(compilations.into_inner(), 1);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}
