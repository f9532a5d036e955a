//! Output files that fail before the work starts, and are never left half written.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

pub struct Output {
    draft: NamedTempFile,
    path: PathBuf,
}

fn failure(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Output {
    /// Opens a draft beside `path`, which replaces it once it is complete.
    pub fn reserve(path: &Path) -> Result<Self> {
        // Replacing a device or a pipe would remove it.
        let replaceable = path.is_file() || !path.exists();
        ensure!(replaceable, "{}: it is not a regular file", failure(path));
        let folder = path.parent().with_context(|| failure(path))?;
        let draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft));
        Ok(Self {
            draft: draft.with_context(|| failure(path))?,
            path: path.into(),
        })
    }

    pub fn write(mut self, bytes: &[u8]) -> Result<()> {
        let written = self.draft.write_all(bytes);
        let replaced = written.and_then(|()| Ok(self.draft.persist(&self.path)?));
        replaced.map(drop).with_context(|| failure(&self.path))
    }
}
