//! What stays bounded: the write-ahead log, the file and memory. And a disk that fills all the same.

use std::{fs, io, path::Path, process::Command};

use jadeflow_flow::Timestamp;
use jadeflow_store::{Changes, Entry, Error, Sensor, Store};
use tempfile::tempdir;

use crate::support::{ALL_TIME, batch, commit, count_rows, file_in, noise, open_sensor, scan};

const MEBIBYTE: usize = 1 << 20;

fn open(folder: impl AsRef<Path>) -> (Store, Sensor) {
    let store = Store::open(&file_in(folder)).unwrap();
    (store.clone(), Sensor::open(&store, "school", "power").unwrap())
}

fn wal_mebibytes(store: &Store) -> usize {
    fs::metadata(store.path().with_extension("sqlite-wal")).unwrap().len() as usize / MEBIBYTE
}

fn write_mebibytes(store: &Store, count: usize) {
    (0..count).for_each(|n| {
        store.save("filler", &n.to_string().repeat(MEBIBYTE)[..MEBIBYTE].to_owned()).unwrap()
    });
}

#[test]
fn a_slow_scan_does_not_let_the_write_ahead_log_grow() {
    let folder = tempdir().unwrap();
    let (store, sensor) = open(&folder);
    commit(&sensor, &noise("a", 0..100_000));
    let mut peaks = Vec::new();
    let dawdle = |_| {
        write_mebibytes(&store, 1);
        peaks.push(wal_mebibytes(&store));
        store.remove("filler")
    };
    sensor.scan(&(Timestamp::MIN..Timestamp::MAX), dawdle).unwrap();
    assert!(peaks.len() > 20 && peaks.iter().all(|peak| *peak < 8), "{peaks:?}");
}

#[test]
fn beside_another_programs_endless_read_the_write_ahead_log_stops_at_its_limit() {
    let folder = tempdir().unwrap();
    let (store, sensor) = open(&folder);
    let reader = rusqlite::Connection::open(file_in(&folder)).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM sensors").unwrap();
    write_mebibytes(&store, 65);
    let (readings, before) = (batch(&noise("a", 0..9)), wal_mebibytes(&store));
    assert!(matches!(sensor.commit(&readings, None), Err(Error::HeldOpen)), "at {before} MiB");
    drop(reader);
    assert_eq!((sensor.commit(&readings, None).unwrap(), wal_mebibytes(&store)), (9, 0));
}

#[test]
fn keys_that_come_and_go_leave_memory_and_stay_known() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    let key = |number: i64| format!("{number:04000}");
    let round =
        |round: i64| Vec::from_iter((0..1000).map(|n| (key(round * 1000 + n), round, None)));
    (0..9).for_each(|number| assert_eq!(commit(&sensor, &round(number)), 1000));
    // The log holds what memory does, since nothing follows it.
    assert_eq!((count_rows(&folder, "log"), count_rows(&folder, "chunks")), (1, 8000));
    assert!(sensor.has_key(&key(0)) && sensor.sole_key().is_none());
    assert_eq!((commit(&sensor, &round(0)), sensor.holdings().unwrap().series), (0, 9000));
}

#[test]
fn corrections_do_not_let_the_file_grow() {
    let folder = tempdir().unwrap();
    let (store, sensor) = open(&folder);
    let mut readings = noise("a", 0..64 * 1024);
    commit(&sensor, &readings);
    store.shrink().unwrap();
    let before = store.bytes();
    // Each round leaves behind a few chunks, which keep their packs alive.
    for round in 1..8 {
        let chunks = readings.chunks_mut(1024).enumerate().filter(|(n, _)| n % 8 >= round);
        let corrected = chunks.map(|(_, rows)| {
            rows[round].2 = None;
            rows[round].clone()
        });
        commit(&sensor, &Vec::from_iter(corrected));
        sensor.tidy().unwrap();
    }
    store.shrink().unwrap();
    assert!(store.bytes() < before * 8 / 5 && scan(&sensor, ALL_TIME) == readings);
}

struct Mounted<'a>(&'a Path);

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(self.0).status();
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_refuses_readings_records_deliveries_and_recovers() {
    let folder = tempdir().unwrap();
    let mount = ["-t", "tmpfs", "-o", "size=32m", "tmpfs"];
    assert!(Command::new("mount").args(mount).arg(folder.path()).status().unwrap().success());
    let (_mounted, filler) = (Mounted(folder.path()), folder.path().join("filler"));
    let fill = || {
        let mut file = fs::File::options().create(true).append(true).open(&filler).unwrap();
        assert_eq!(
            io::copy(&mut io::repeat(0), &mut file).unwrap_err().kind(),
            io::ErrorKind::StorageFull
        );
    };
    let (store, sensor) = open(&folder);
    let part = |number: i64| batch(&noise("a", number * 5000..(number + 1) * 5000));
    (0..9).for_each(|number| _ = sensor.commit(&part(number), None).unwrap());
    let mut backlog = Changes::default();
    (0..200).for_each(|number| {
        backlog.put("outbox", Entry { number, tag: String::new(), value: vec![1; 1000] })
    });
    store.apply(&backlog).unwrap();
    fill();
    let refused = (9..).find(|number| sensor.commit(&part(*number), None).is_err()).unwrap();

    for number in 0..200 {
        let mut changes = Changes::default();
        changes.save("state", &vec![number as u8; 50_000]).unwrap();
        changes.clear("outbox", 0..number);
        store.apply(&changes).unwrap();
    }
    fill();
    assert!(matches!(sensor.commit(&part(refused), None), Err(Error::Full)));
    drop((store, sensor));

    let (store, sensor) = open(&folder);
    assert!(scan(&sensor, ALL_TIME) == noise("a", 0..refused * 5000));
    fs::remove_file(&filler).unwrap();
    assert_eq!((sensor.commit(&part(refused), None).unwrap(), store.verify()), (5000, vec![]));
    drop((store, sensor));
    fill();
    assert!(scan(&open(&folder).1, ALL_TIME) == noise("a", 0..(refused + 1) * 5000));
}
