//! Opens the file, and hands out its one writer and its readers.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rusqlite::{Connection, Transaction, config::DbConfig};

use crate::Error;

/// "Jade" in ASCII.
const APPLICATION_ID: i32 = 0x4A61_6465;
const FORMAT: i32 = 1;

/// A handle on a host's store. Clones share it.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    idle_readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
    /// Unsealed readings are held in memory, so only one process may have the store open.
    _exclusive: File,
}

impl Store {
    /// Opens the store at `path`, creating it and its folder if need be.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::try_open(path)
            .map_err(|cause| Error::Open { path: path.into(), cause: cause.to_string() })
    }

    /// Runs `change` as one transaction, which is on the disk when this returns.
    pub(crate) fn write<T>(
        &self,
        change: impl FnOnce(&Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut writer = lock(&self.0.writer);
        let transaction = writer.transaction()?;
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// Lends a connection that neither waits for the writer nor holds it up.
    pub(crate) fn read<T, E: From<Error>>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        let idle = lock(&self.0.idle_readers).pop();
        let reader =
            idle.map_or_else(|| Connection::open(&self.0.path), Ok).map_err(Error::from)?;
        let result = query(&reader);
        lock(&self.0.idle_readers).push(reader);
        result
    }

    fn try_open(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let exclusive = File::create(path.with_extension("lock"))?;
        match exclusive.try_lock() {
            Err(TryLockError::WouldBlock) => return Err("this host is already running".into()),
            other => other?,
        }
        let mut writer = Connection::open(path)?;
        // Closing would otherwise move a leftover write-ahead log into a file that we refuse.
        writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let pragma = |name| writer.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let is_new = match (pragma("application_id")?, pragma("user_version")?) {
            (APPLICATION_ID, FORMAT) => false,
            (APPLICATION_ID, newer) => {
                return Err(
                    format!("it has format {newer}, and this version reads {FORMAT}").into()
                );
            }
            (0, 0) if !has_tables(&writer)? => true,
            _ => return Err("it is another program's database".into()),
        };
        writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        writer.pragma_update(None, "journal_mode", "WAL")?;
        writer.pragma_update(None, "synchronous", "FULL")?;
        if is_new {
            let creation = writer.transaction()?;
            creation.execute_batch(include_str!("schema.sql"))?;
            creation.pragma_update(None, "application_id", APPLICATION_ID)?;
            creation.pragma_update(None, "user_version", FORMAT)?;
            creation.commit()?;
        }
        Ok(Self(Arc::new(Shared {
            path: path.into(),
            idle_readers: Mutex::default(),
            writer: Mutex::new(writer),
            _exclusive: exclusive,
        })))
    }
}

fn has_tables(db: &Connection) -> rusqlite::Result<bool> {
    db.query_row("SELECT EXISTS (SELECT * FROM sqlite_schema)", [], |row| row.get(0))
}

/// A panic under one of our locks leaves nothing half done: transactions roll back as they drop.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
