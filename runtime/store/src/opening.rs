//! Makes a store's file, and refuses any that is not a sound one of our format.

use std::{
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

/// "Jade" in ASCII.
const APPLICATION_ID: i32 = 0x4A61_6465;
/// The format that this version reads and writes.
pub const FORMAT: i32 = 1;
pub(crate) const PAGE_BYTES: u64 = 4096;

pub(crate) type Cause = Box<dyn std::error::Error>;

/// The file appears whole or not at all, so an empty one is never mistaken for a new store.
pub(crate) fn create(path: &Path) -> Result<(), Cause> {
    let draft = beside(path, "-new");
    for leftover in [&draft, &beside(path, "-wal"), &beside(path, "-shm")] {
        match fs::remove_file(leftover) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            other => other?,
        }
    }
    // A temporary file is for its owner's eyes only, and so are readings.
    tempfile::NamedTempFile::new_in(folder_of(path))?.persist(&draft)?;
    Connection::open(&draft)?.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA page_size = {PAGE_BYTES}; \
         PRAGMA auto_vacuum = INCREMENTAL; BEGIN; {} \
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT;",
        include_str!("schema.sql")
    ))?;
    fs::rename(draft, path)?;
    Ok(sync_folder_of(path)?)
}

/// Connects to a file that is a store, without changing it.
pub(crate) fn check(path: &Path, access: OpenFlags) -> Result<Connection, Cause> {
    let length = fs::metadata(path)?.len();
    if length == 0 {
        return Err("it is empty; restore a backup, or delete it to start afresh".into());
    }
    let db = connect(path, access)?;
    // Closing would otherwise move a leftover write-ahead log into a file that we refuse.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let is_cut_short = || !length.is_multiple_of(PAGE_BYTES) && wal_bytes(path) == 0;
    match (pragma("application_id").map_err(explain)?, pragma("user_version")?) {
        (APPLICATION_ID, FORMAT) if is_cut_short() => Err(DAMAGED.into()),
        (APPLICATION_ID, FORMAT) => {
            db.query_one("SELECT count(*) FROM sensors", [], |_| Ok(())).map_err(explain)?;
            Ok(db)
        }
        (APPLICATION_ID, other) => {
            Err(format!("it has format {other}, and this version reads {FORMAT}").into())
        }
        _ => Err("it is another program's database".into()),
    }
}

const DAMAGED: &str =
    "it is damaged or cut short; restore a backup, or move it away to start afresh";

pub(crate) fn explain(error: rusqlite::Error) -> Cause {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt) => DAMAGED.into(),
        Some(ErrorCode::DatabaseBusy) => "another program has locked it".into(),
        _ => error.into(),
    }
}

pub(crate) fn connect(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.set_prepared_statement_cache_capacity(32);
    // Otherwise SQLite compiles a cached statement anew for each set of parameters.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(db)
}

pub(crate) fn wal_bytes(path: &Path) -> u64 {
    fs::metadata(beside(path, "-wal")).map_or(0, |file| file.len())
}

/// Makes a file's name durable, where the system has a way to.
pub(crate) fn sync_folder_of(path: &Path) -> std::io::Result<()> {
    if cfg!(unix) { File::open(folder_of(path))?.sync_all() } else { Ok(()) }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.is_empty()).unwrap_or(Path::new("."))
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
