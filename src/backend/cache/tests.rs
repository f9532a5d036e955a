use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn need(entry: &CacheEntry, compile: impl FnOnce() -> Result<Vec<u8>>) -> Vec<u8> {
    let loaded = entry.load_or_compile(|binary| Ok(binary.to_vec()), compile);
    loaded.unwrap()
}

#[test]
fn those_who_need_a_kernel_at_once_compile_it_once_however_long_that_takes() {
    let (folder, compilations) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
    let directory = folder.path().join("new");
    let compile = || {
        compilations.fetch_add(1, Ordering::Relaxed);
        thread::sleep(PATIENCE + HEARTBEAT);
        Ok(vec![7])
    };
    let entry = CacheEntry::new(&directory, "compiler", "source");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(need(&entry, compile), [7]));
        }
    });
    assert_eq!(compilations.into_inner(), 1);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn a_suspended_holder_of_the_lock_stops_no_one() {
    let folder = tempfile::tempdir().unwrap();
    let entry = CacheEntry::new(folder.path(), "compiler", "source");
    let _held = entry.lock().unwrap();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let compiled = need(&entry, || Ok(vec![7]));
        sender.send([compiled, need(&entry, || Ok(vec![8]))])
    });
    assert_eq!(receiver.recv_timeout(20 * PATIENCE).unwrap(), [[7], [7]]);
}

#[test]
fn a_full_cache_drops_the_binaries_that_were_used_least_recently() {
    let folder = tempfile::tempdir().unwrap();
    let entry = |source: &str| CacheEntry::new(folder.path(), "compiler", source);
    let [used, unused, newer] = ["used", "unused", "newer"].map(entry);
    let foreign = folder.path().join("notes.txt");
    need(&used, || Ok(vec![7]));
    let files = [&foreign, &used.path, &unused.path, &newer.path];
    for (seconds, path) in (1..).zip(files) {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .unwrap();
        if *path != used.path {
            // These have holes, and so take no room.
            file.set_len(MAX_BYTES * 2 / 3).unwrap();
        }
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
            .unwrap();
    }
    assert_eq!(need(&used, || Ok(vec![8])), [7]);
    for source in 0..8 * u32::from(WRITES_PER_TRIM) {
        need(&entry(&source.to_string()), || Ok(vec![9]));
    }
    assert_eq!(files.map(|path| path.exists()), [true, true, false, true]);
}
