//! Running the current test again, alone in a process of its own.

use std::path::Path;
use std::process::Command;
use std::{env, thread};

const MARKER: &str = "LARMOR_TEST_CHILD";

pub fn is_child() -> bool {
    env::var_os(MARKER).is_some()
}

/// Returns what the child printed. It must pass.
pub fn run_child(cache: Option<&Path>) -> String {
    // The harness names each test's thread after the test.
    let test = thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args([&test, "--exact", "--nocapture", "--test-threads=1"])
        .env(MARKER, "1");
    let output = command
        .envs(cache.map(|path| ("LARMOR_CACHE_DIR", path)))
        .output()
        .unwrap();
    let [printed, complaints] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        output.status.success() && printed.contains(" 1 passed"),
        "{printed}\n{complaints}"
    );
    printed.into_owned()
}

/// Runs `body` where no other test can disturb it.
pub fn alone(body: impl FnOnce()) {
    if is_child() {
        body();
    } else {
        run_child(None);
    }
}
