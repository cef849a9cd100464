//! Which files open, and what they keep.

use std::{fs, path::Path};

use jadeflow_store::Store;
use rusqlite::{Connection, config::DbConfig};
use tempfile::tempdir;

use crate::support::file_in;

fn assert_refused_untouched(file: &Path, cause: &str) {
    let contents = || {
        let write_ahead_log = fs::read(file.with_extension("sqlite-wal")).unwrap_or_default();
        (fs::read(file).unwrap(), write_ahead_log)
    };
    let before = contents();
    let message = Store::open(file).err().unwrap().to_string();
    assert_eq!(message, format!("cannot open the store {}: {cause}", file.display()));
    assert!(contents() == before, "the file was changed");
}

#[test]
fn a_newer_format_is_refused() {
    for has_crashed in [false, true] {
        let folder = tempdir().unwrap();
        drop(Store::open(&file_in(&folder)).unwrap());
        let newer = Connection::open(file_in(&folder)).unwrap();
        newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_crashed).unwrap();
        newer.pragma_update(None, "user_version", 2).unwrap();
        drop(newer);
        assert_refused_untouched(&file_in(&folder), "it has format 2, and this version reads 1");
    }
}

#[test]
fn a_foreign_database_is_refused() {
    for setup in ["CREATE TABLE recipes (name)", "PRAGMA application_id = 7"] {
        let folder = tempdir().unwrap();
        Connection::open(file_in(&folder)).unwrap().execute_batch(setup).unwrap();
        assert_refused_untouched(&file_in(&folder), "it is another program's database");
    }
}

#[test]
fn a_file_that_is_no_database_is_refused() {
    let folder = tempdir().unwrap();
    fs::write(file_in(&folder), "time,power\n2024-01-01,3\n").unwrap();
    assert_refused_untouched(&file_in(&folder), "file is not a database");
}

#[test]
fn a_truncated_store_is_refused() {
    let folder = tempdir().unwrap();
    Store::open(&file_in(&folder)).unwrap().save("long", &"text".repeat(9000)).unwrap();
    let whole = fs::read(file_in(&folder)).unwrap();
    let cut_short = "it is damaged or cut short; restore a backup, or move it away to start afresh";
    for length in [whole.len() - 1, whole.len() - 4096, 4096, 200] {
        fs::write(file_in(&folder), &whole[..length]).unwrap();
        assert_refused_untouched(&file_in(&folder), cut_short);
    }
    fs::write(file_in(&folder), "").unwrap();
    let empty = "it is empty; restore a backup, or delete it to start afresh";
    assert_refused_untouched(&file_in(&folder), empty);
}

#[test]
fn a_store_that_another_program_has_locked_is_refused() {
    let folder = tempdir().unwrap();
    drop(Store::open(&file_in(&folder)).unwrap());
    let other = Connection::open(file_in(&folder)).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_refused_untouched(&file_in(&folder), "another program has locked it");
}

#[test]
fn reading_neither_creates_nor_changes_a_store() {
    let folder = tempdir().unwrap();
    assert!(Store::open_read_only(&file_in(&folder)).is_err());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    Store::open(&file_in(&folder)).unwrap().save("a", &1).unwrap();
    let reader = Store::open_read_only(&file_in(&folder)).unwrap();
    assert!(reader.save("a", &2).is_err());
    assert_eq!(reader.load("a").unwrap(), Some(1));
}

#[test]
fn a_store_in_use_is_refused_until_it_closes() {
    let folder = tempdir().unwrap();
    let running = Store::open(&file_in(&folder)).unwrap();
    assert_refused_untouched(&file_in(&folder), "this host is already running");
    drop(running);
    assert!(Store::open(&file_in(&folder)).is_ok());
}

#[test]
fn a_closed_store_is_one_file_that_keeps_its_records() {
    let folder = tempdir().unwrap();
    let file = file_in(folder.path().join("hosts/school"));
    let store = Store::open(&file).unwrap();
    for (name, value) in [("é_/a", 1), ("é_/a", 2), ("é_/b", 3), ("éx/c", 4)] {
        store.save(name, &value).unwrap();
    }
    store.remove("é_/b").unwrap();
    assert_eq!(store.load::<i32>("é_/b").unwrap(), None);
    drop(store);

    fs::copy(file, file_in(&folder)).unwrap();
    let copy = Store::open(&file_in(&folder)).unwrap();
    assert_eq!(copy.load_all("é_/").unwrap(), [("a".to_owned(), 2)]);
    assert_eq!(copy.load("éx/c").unwrap(), Some(4));
}
