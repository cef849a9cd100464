//! What the fuzz targets share.

use std::{
    fs,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use jadeflow_flow::{Batch, Mistakes, Registry, Settings, Timestamp};
use serde_json::Value;

/// What the targets take for the present: 2023-11-14T22:13:20Z.
pub const NOW: Timestamp = Timestamp(1_700_000_000_000_000_000);

/// Every step and connector of the crates that are fuzzed.
pub static REGISTRY: LazyLock<Registry> =
    LazyLock::new(|| jadeflow_connectors::register(jadeflow_learn::register(Registry::default())));

/// The first line, and what follows it.
pub fn first_line(input: &[u8]) -> Option<(&str, &[u8])> {
    let end = input.iter().position(|byte| *byte == b'\n')?;
    Some((str::from_utf8(&input[..end]).ok()?, &input[end + 1..]))
}

/// The JSON object on the first line, and what follows it.
pub fn settings_and_rest(input: &[u8]) -> Option<(Value, &[u8])> {
    let (line, rest) = first_line(input)?;
    Some((Value::Object(serde_json::from_str(line).ok()?), rest))
}

/// What `read` makes of some settings, if they have no mistake.
pub fn configure<T>(
    settings: &Value,
    read: impl FnOnce(&mut Settings<'_>) -> Option<T>,
) -> Option<T> {
    let mut mistakes = Mistakes::default();
    let outcome = Settings::read(settings, &[""; 0], &mut mistakes, read);
    mistakes.or_ok(outcome).ok()
}

/// Each row as text.
pub fn rows(batch: &Batch) -> impl Iterator<Item = String> {
    (0..batch.len()).map(|row| batch.describe(row))
}

/// Replaces the content of this process's one file, for parsers that take only a path.
pub fn file_with(content: &[u8]) -> &'static Path {
    // libFuzzer ends the process without unwinding, so only a file with no name is cleaned up.
    static FILE: LazyLock<(fs::File, PathBuf)> = LazyLock::new(|| {
        let file = tempfile::tempfile_in("/dev/shm").or_else(|_| tempfile::tempfile());
        let file = file.expect("there is a folder for temporary files");
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        (file, path.into())
    });
    fs::write(&FILE.1, content).expect("a temporary file can be written");
    &FILE.1
}
