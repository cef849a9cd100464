//! Records and lists.

use jadeflow_store::{Changes, Entry, Error, Store};
use tempfile::tempdir;

use crate::support::file_in;

const ALL: std::ops::Range<i64> = i64::MIN..i64::MAX;

fn filled(store: &Store) {
    let mut changes = Changes::default();
    for (number, tag) in [(2, "a"), (1, "b"), (1, "a")] {
        for list in ["graph/out", "graph-2/out"] {
            changes.put(list, Entry { number, tag: tag.to_owned(), value: vec![7; 10] });
        }
    }
    changes.save("graph", &"its state").unwrap();
    store.apply(&changes).unwrap();
}

#[test]
fn a_list_is_read_in_whole_numbers_and_goes_with_its_record() {
    let folder = tempdir().unwrap();
    let store = Store::open(&file_in(&folder)).unwrap();
    filled(&store);
    let first = store.entries("graph/out", ALL, 1).unwrap();
    assert_eq!(Vec::from_iter(first.iter().map(|it| (it.number, &*it.tag))), [(1, "a"), (1, "b")]);
    assert_eq!(store.numbers_of("graph/out", ALL, "a").unwrap(), [1, 2]);
    store.remove("graph").unwrap();
    assert_eq!(["graph/out", "graph-2/out"].map(|list| store.size_of(list, ALL).unwrap()), [0, 30]);
}

#[test]
fn damage_to_a_record_or_a_list_is_detected() {
    let folder = tempdir().unwrap();
    let store = Store::open(&file_in(&folder)).unwrap();
    filled(&store);
    let spoil = "UPDATE records SET value = substr(value, 2); \
                 UPDATE entries SET value = zeroblob(14) WHERE number = 2";
    rusqlite::Connection::open(store.path()).unwrap().execute_batch(spoil).unwrap();
    assert!(matches!(store.load::<String>("graph"), Err(Error::Damaged(_))));
    assert!(matches!(store.entries("graph/out", ALL, 100), Err(Error::Damaged(_))));
    assert_eq!(store.verify().len(), 3);
}
