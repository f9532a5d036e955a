//! Compiled kernels on disk. Any failure here only means compiling again.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use sha2::{Digest, Sha256};

use crate::Result;

/// Beyond this size, the binaries that were used least recently are deleted.
const MAX_BYTES: u64 = 1 << 30;
/// Listing the folder is slow, so only one new binary in this many checks its size.
const WRITES_PER_TRIM: u8 = 32;

/// A lock's holder touches its file so often. Without that for [`PATIENCE`], it counts as suspended.
const HEARTBEAT: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(5);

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
        let lock = self.lock();
        if let Some(kernel) = cached() {
            return Ok(kernel);
        }
        let binary = match &lock {
            Ok(lock) => lock.with_heartbeat(compile)?,
            Err(_) => compile()?,
        };
        // An unwritable cache only costs the next process this compilation.
        let _ = self.write(&binary);
        drop(lock);
        if self.key[0].is_multiple_of(WRITES_PER_TRIM) {
            let _ = self.directory().and_then(|folder| trim(folder, MAX_BYTES));
        }
        load(&binary)
    }

    fn directory(&self) -> io::Result<&Path> {
        let directory = self.path.parent().ok_or(io::ErrorKind::NotFound)?;
        fs::create_dir_all(directory)?;
        Ok(directory)
    }

    /// It waits only while the holder shows signs of life.
    fn lock(&self) -> io::Result<FileLock> {
        self.directory()?;
        let path = self.path.with_extension("lock");
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)?;
        // Only changes of the file's time count, since another machine's clock may differ.
        let (mut heartbeat, mut seen) = (None, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(FileLock { file, path }),
                Err(TryLockError::WouldBlock) if seen.elapsed() < PATIENCE => thread::sleep(POLL),
                Err(error) => return Err(error.into()),
            }
            let latest = Some(file.metadata()?.modified()?);
            if latest != heartbeat {
                (heartbeat, seen) = (latest, Instant::now());
            }
        }
    }

    /// The binary, if it is there and intact. Drivers may crash on a damaged one.
    fn read(&self) -> Option<Vec<u8>> {
        let file = fs::read(&self.path).ok()?;
        // Many file systems keep no time of access.
        let _ = (File::options().write(true).open(&self.path)).and_then(|file| touch(&file));
        let (stored, binary) = file.split_at_checked(self.key.len())?;
        (stored == digest(&self.key, binary)).then(|| binary.to_vec())
    }

    /// Renames a finished file into place, so that other processes see all of it or none.
    fn write(&self, binary: &[u8]) -> io::Result<()> {
        // With this prefix, `trim` finds what a killed process leaves.
        let prefix = self.path.with_extension("new");
        let mut file = tempfile::NamedTempFile::with_prefix_in(
            prefix.file_name().unwrap_or_default(),
            self.directory()?,
        )?;
        file.write_all(&digest(&self.key, binary))?;
        file.write_all(binary)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

fn touch(file: &File) -> io::Result<()> {
    file.set_modified(SystemTime::now())
}

/// Keeps the files that were used last. Any that are not named after a key are not ours.
fn trim(directory: &Path, most_bytes: u64) -> io::Result<()> {
    let is_key = |stem: &str| stem.len() == 64 && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)?.flatten() {
        let path = entry.path();
        // Another process may be deleting it.
        if (path.file_stem().and_then(|stem| stem.to_str())).is_some_and(is_key)
            && let Ok(metadata) = entry.metadata()
        {
            files.push((metadata.modified()?, metadata.len(), path));
        }
    }
    files.sort_unstable();
    let mut kept = 0;
    for (_, bytes, path) in files.iter().rev() {
        kept += bytes;
        if kept > most_bytes {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// A locked file, which the system unlocks if its process dies.
struct FileLock {
    file: File,
    path: PathBuf,
}

impl FileLock {
    /// Shows those who wait that this process is running, however long `work` takes.
    fn with_heartbeat<R>(&self, work: impl FnOnce() -> R) -> R {
        thread::scope(|scope| {
            let (_working, ended) = mpsc::channel::<()>();
            // Without a thread, the others only compile for themselves.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    let _ = touch(&self.file);
                }
            });
            work()
        })
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Whoever comes later finds the binary, and needs no lock.
        let _ = fs::remove_file(&self.path);
        // Closing would not unlock it while a forked child has a copy.
        let _ = self.file.unlock();
    }
}

#[cfg(test)]
mod tests;
