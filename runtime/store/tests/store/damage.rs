//! Bits that change on the disk.

use std::fs;

use jadeflow_flow::Timestamp;
use jadeflow_store::{Error, Sensor, Store};
use rusqlite::Connection;
use tempfile::tempdir;

use crate::support::{ALL_TIME, commit, file_in, noise, open_sensor, scan, two_meters};

#[test]
fn a_changed_bit_in_a_chunk_a_summary_or_the_log_is_detected() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    commit(&sensor, &two_meters(0..1100));
    commit(&sensor, &noise("a", 2000..2003));
    drop(sensor);
    let (file, damaged) = (file_in(&folder), folder.path().join("damaged.sqlite"));
    let sound = fs::read(&file).unwrap();
    assert_eq!(Store::open_read_only(&file).unwrap().verify(), [""; 0]);

    for select in ["SELECT data FROM packs", "SELECT chunk FROM chunks", "SELECT entry FROM log"] {
        let db = Connection::open(&file).unwrap();
        let blob: Vec<u8> = db.query_row(select, [], |row| row.get(0)).unwrap();
        let copies = (0..sound.len()).filter(|at| sound[*at..].starts_with(&blob));
        let copies = Vec::from_iter(copies);
        for offset in 0..blob.len() {
            let mut bytes = sound.clone();
            copies.iter().for_each(|start| bytes[start + offset] ^= 1 << (offset % 8));
            fs::write(&damaged, bytes).unwrap();
            let store = Store::open_read_only(&damaged).unwrap();
            let outcome = Sensor::open(&store, "school", "power")
                .and_then(|sensor| sensor.scan(&(Timestamp::MIN..Timestamp::MAX), |_| Ok(())));
            assert!(matches!(outcome, Err(Error::Damaged(_))), "{select}, byte {offset}");
            assert!(store.verify()[0].contains("checksum"));
        }
    }
}

#[test]
fn a_damaged_chunk_stops_no_new_reading_and_can_be_dropped() {
    let folder = tempdir().unwrap();
    let sensor = open_sensor(&folder);
    commit(&sensor, &noise("a", 0..100));
    sensor.tidy().unwrap();
    let db = Connection::open(file_in(&folder)).unwrap();
    db.execute("UPDATE packs SET data = zeroblob(length(data))", []).unwrap();
    (1..5).for_each(|part| _ = commit(&sensor, &noise("a", part * 1000..(part + 1) * 1000)));
    assert_eq!(sensor.drop_damaged().unwrap().len(), 1);
    assert!(scan(&sensor, ALL_TIME) == noise("a", 1000..5000));

    db.execute("UPDATE sensors SET latest = latest - 1", []).unwrap();
    assert!(sensor.store().verify()[0].contains("the record of school/power fails its checksum"));
}
