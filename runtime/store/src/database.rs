//! The open file, with its one writer and its readers.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, Transaction, config::DbConfig};

use crate::{
    Error,
    opening::{self, Cause, wal_bytes},
    reserve::Reserve,
};

/// SQLite empties its write-ahead log at 4 MB, unless a reader is in it. At this size we wait for
/// the readers, and at the next we take no more readings.
const LONG_WAL_BYTES: u64 = 16 << 20;
const MAX_WAL_BYTES: u64 = 64 << 20;
/// How long the writer waits for readers, and for another program's lock.
const READER_PATIENCE: Duration = Duration::from_millis(100);
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// A handle on a host's store. Clones share it.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    idle_readers: Mutex<Vec<Connection>>,
    /// It closes last, and so moves the write-ahead log into the file.
    writer: Option<Mutex<Writer>>,
}

struct Writer {
    db: Connection,
    reserve: Reserve,
    /// Unsealed readings are held in memory, so only one process may write.
    _exclusive: File,
}

/// What a transaction may do when room is short.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// It is refused. Readings can be sent again.
    Room,
    /// It may spend the reserve, as deletions and the records of deliveries do.
    Reserve,
}

impl Store {
    /// Opens the store at `path`, creating it and its folder if need be.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::new(path, Writer::open(path).map(Some))
    }

    /// Opens a store only to read it, whether or not its host runs.
    pub fn open_read_only(path: &Path) -> Result<Self, Error> {
        Self::new(path, opening::check(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map(|_| None))
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Gives the room that it no longer uses back to the disk.
    pub fn shrink(&self) -> Result<(), Error> {
        self.writer()?.shrink()
    }

    /// Runs `change` as one transaction, which is on the disk when this returns.
    pub(crate) fn write<T>(
        &self,
        change: impl FnMut(&Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transact(Need::Reserve, change)
    }

    /// Likewise. On a full disk, `change` may be rolled back and run again.
    pub(crate) fn transact<T>(
        &self,
        need: Need,
        mut change: impl FnMut(&Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut writer = self.writer()?;
        if wal_bytes(self.path()) > LONG_WAL_BYTES {
            writer.empty_wal();
            if need == Need::Room && wal_bytes(self.path()) > MAX_WAL_BYTES {
                return Err(Error::HeldOpen);
            }
        }
        if need == Need::Room && !writer.reserve.hold() {
            // What has been deleted since the reserve was spent may be enough to take it again.
            _ = writer.shrink();
            writer.reserve.hold().then_some(()).ok_or(Error::Full)?;
        }
        match writer.transact(&mut change) {
            Err(Error::Full) if need == Need::Reserve => {
                writer.reserve.spend();
                writer.empty_wal();
                writer.transact(change)
            }
            outcome => outcome,
        }
    }

    /// Lends a snapshot that neither waits for the writer nor holds it up. Be brief.
    pub(crate) fn read<T>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let idle = lock(&self.0.idle_readers).pop();
        let mut reader = idle.map_or_else(|| self.connect(), Ok)?;
        let result = query(&*reader.transaction()?);
        lock(&self.0.idle_readers).push(reader);
        result
    }

    pub(crate) fn connect(&self) -> Result<Connection, Error> {
        Ok(opening::connect(self.path(), OpenFlags::SQLITE_OPEN_READ_ONLY)?)
    }

    fn new(path: &Path, writer: Result<Option<Writer>, Cause>) -> Result<Self, Error> {
        let refusal = |cause: Cause| Error::Open { path: path.into(), cause: cause.to_string() };
        let writer = writer.map_err(refusal)?.map(Mutex::new);
        Ok(Self(Arc::new(Shared { path: path.into(), idle_readers: Mutex::default(), writer })))
    }

    fn writer(&self) -> Result<MutexGuard<'_, Writer>, Error> {
        self.0.writer.as_ref().map(lock).ok_or(Error::ReadOnly)
    }
}

impl Writer {
    fn open(path: &Path) -> Result<Self, Cause> {
        fs::create_dir_all(opening::folder_of(path))?;
        let exclusive = File::create(path.with_extension("lock"))?;
        match exclusive.try_lock() {
            Err(TryLockError::WouldBlock) => return Err("this host is already running".into()),
            other => other?,
        }
        let mut reserve = Reserve::open(&path.with_extension("reserve"))?;
        if !path.try_exists()? {
            opening::create(path)?;
        }
        let db = opening::check(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        db.execute_batch(&format!(
            "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL; \
             PRAGMA journal_size_limit = {}; BEGIN IMMEDIATE; COMMIT;",
            LONG_WAL_BYTES / 2
        ))
        .map_err(opening::explain)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        reserve.hold();
        let writer = Self { db, reserve, _exclusive: exclusive };
        // This syncs any commit that a crash left written but unsynced, before it is relied on.
        writer.empty_wal();
        Ok(writer)
    }

    fn transact<T>(
        &mut self,
        change: impl FnOnce(&Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let transaction = self.db.transaction()?;
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// If it cannot, the log stays as it is, and is emptied later.
    fn empty_wal(&self) {
        _ = self.db.busy_timeout(READER_PATIENCE);
        _ = self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        _ = self.db.busy_timeout(LOCK_PATIENCE);
    }

    fn shrink(&self) -> Result<(), Error> {
        const STEP_PAGES: usize = 512;
        let mut vacuum = self.db.prepare(&format!("PRAGMA incremental_vacuum({STEP_PAGES})"))?;
        // It yields a row for each page that it frees.
        while vacuum.query_map([], |_| Ok(()))?.collect::<Result<Vec<()>, _>>()?.len() == STEP_PAGES
        {
        }
        self.empty_wal();
        Ok(())
    }
}

/// A panic under one of our locks leaves nothing half done: transactions roll back as they drop.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
