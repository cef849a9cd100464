//! Files that grow, and are rotated.

use std::{fs, io::Write, path::PathBuf};

use jadeflow_flow::{Polled, Rejects, Source};
use proptest::{collection::vec, prelude::*};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{
    assert_mentions, drain, folder_with, lines, open_file, open_graph, read, seeded,
};

/// A followed file of autumn nights in Paris.
struct Log {
    folder: TempDir,
    source: Box<dyn Source>,
}

impl Log {
    fn new(content: &str) -> Self {
        let folder = folder_with(content);
        Self { source: Self::open(&folder), folder }
    }

    fn open(folder: &TempDir) -> Box<dyn Source> {
        open_file(folder.path(), json!({ "follow": true, "tz": "Europe/Paris" })).unwrap()
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.folder.path().join(format!("in.csv{suffix}"))
    }

    fn append(&self, suffix: &str, text: &str) {
        let mut file =
            fs::File::options().create(true).append(true).open(self.path(suffix)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn restart(&mut self) -> bool {
        let position = self.source.position();
        self.source = Self::open(&self.folder);
        self.source.seek(&position).unwrap()
    }

    /// The values that have come since the last call, and then the places of rejected rows.
    fn news(&mut self) -> String {
        let (rows, rejects) = drain(self.source.as_mut()).unwrap();
        let values = rows.iter().map(|row| row.split_once(' ').unwrap().1);
        Vec::from_iter(values.chain(rejects.first.iter().map(|reject| &*reject.place))).join(" ")
    }
}

#[test]
fn a_row_counts_once_its_line_has_ended() {
    let mut log = Log::new("t,v\n2024-01-01,1\n2024-01-02,2");
    assert_eq!(log.news(), "1");
    log.append("", "0\r");
    assert_eq!(log.news(), "");
    log.append("", "\n2024-01-03,\"3\n2024-01-04,4\n");
    assert_eq!(log.news(), "20 4 in.csv:4");
    log.append("", "2024-01-04,4\n2024-01-04,5\n2200-01-01,6\n2023-01-01,7\n");
    assert_eq!(log.news(), "7 in.csv:8 in.csv:7");
}

#[test]
fn a_renamed_file_is_finished_before_its_successor() {
    let mut log = Log::new("t,v\n2024-01-01,1\n");
    assert_eq!(log.news(), "1");
    fs::rename(log.path(""), log.path(".1")).unwrap();
    log.append(".1", "2024-01-02,2\n");
    assert_eq!(log.news(), "2");
    log.append("", "t;v\n");
    assert_eq!(log.news(), "");
    log.append(".1", "2024-01-03,3");
    log.append("", "2024-01-04;4\n");
    assert_eq!(log.news(), "3 4");
}

#[test]
fn a_truncated_file_loses_no_row_that_its_copy_has() {
    let mut log = Log::new("t,v\n2024-01-01,1\n");
    assert_eq!(log.news(), "1");
    log.append("", "2024-01-02,2\n");
    fs::copy(log.path(""), log.path(".1")).unwrap();
    fs::write(log.path(""), "2024-01-03,3\n2024-01-04,4\n2024-01-05,5\n").unwrap();
    assert_eq!(log.news(), "2 3 4 5");
}

#[test]
fn a_file_that_is_saved_again_with_more_rows_gives_only_those() {
    let mut log = Log::new("t,v\n2024-01-01,1\n2024-01-02,2\n");
    assert_eq!(log.news(), "1 2");
    log.append(".new", "t,v\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n");
    fs::rename(log.path(".new"), log.path("")).unwrap();
    assert_eq!(log.news(), "3");
}

#[test]
fn a_successor_with_other_columns_is_refused() {
    let mut log = Log::new("t,v\n2024-01-01,1\n");
    assert_eq!(log.news(), "1");
    fs::write(log.path(""), "t,w\n2024-01-02,2\n").unwrap();
    assert_mentions(drain(log.source.as_mut()).unwrap_err(), &["other columns (t, w)"]);
    assert!(!log.restart());
    assert_eq!(log.news(), "2");
}

#[test]
fn a_restart_remembers_which_time_round_it_is() {
    let mut log = Log::new("t,v\n2024-10-27 02:00,1\noops,0\n2024-10-27 02:30,2\n");
    assert_eq!(log.news(), "1 2 in.csv:3");
    log.append("", "2024-10-27 02:00,3\n");
    assert!(log.restart());
    let (rows, rejects) = drain(log.source.as_mut()).unwrap();
    assert_eq!((rows, rejects.count), (vec!["2024-10-27T01:00:00Z 3".to_owned()], 0));
}

#[test]
fn a_restart_between_two_files_skips_no_row() {
    let mut log = Log::new("t,v\n2024-01-01,1\n2024-01-02,2");
    assert_eq!(log.news(), "1");
    fs::rename(log.path(""), log.path(".1")).unwrap();
    log.append("", "t,v\n2024-01-03,3\n");
    let Ok(Polled::Rows(last)) = log.source.poll(&mut Rejects::default()) else { panic!("no row") };
    assert_eq!(lines(&last), ["2024-01-01T23:00:00Z 2"]);
    assert!(log.restart());
    assert_eq!(log.news(), "3");
}

#[test]
fn a_graph_follows_json_lines() {
    let folder = folder_with("{\"t\":\"2024-01-01\",\"on\":true,\"v\":1}\n");
    let mut source =
        open_graph(folder.path(), json!({ "follow": true, "where": "v > 0" })).unwrap();
    source.select(&[0, 1]);
    assert_eq!(drain(source.as_mut()).unwrap().0, ["2024-01-01T00:00:00Z true"]);
    fs::write(folder.path().join("in.csv"), "{\"v\":2,\"t\":\"2024-01-02\",\"on\":false}\n")
        .unwrap();
    assert_eq!(drain(source.as_mut()).unwrap().0, ["2024-01-02T00:00:00Z false"]);
}

#[test]
fn documents_and_patterns_cannot_be_followed() {
    let document = r#"[{"t":"2024-01-13","v":1}]"#;
    assert_mentions(
        read(document, json!({ "follow": true })).unwrap_err(),
        &["only CSV and JSON Lines"],
    );
    assert_mentions(read("", json!({ "follow": true, "path": "*" })).unwrap_err(), &["one file"]);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn each_row_comes_once_through_restarts_and_rotations(
        rounds in vec((0..3_u8, any::<bool>(), 1..60_usize, 0..12_usize), 1..12),
    ) {
        let row = |number: usize| format!("{},{number}\n", 1_700_000_000 + number);
        let (mut log, mut written) = (Log::new(&format!("t,v\n{}", row(0))), 1);
        let (mut seen, mut withheld) = (vec![log.news()], String::new());
        for (round, (rotation, restarts, count, cut)) in rounds.into_iter().enumerate() {
            log.append("", &withheld);
            let old = log.path(&format!(".{round}"));
            match rotation {
                1 => fs::rename(log.path(""), old).unwrap(),
                2 => drop(fs::copy(log.path(""), old).unwrap()),
                _ => {}
            }
            if rotation > 0 {
                fs::write(log.path(""), "t,v\n").unwrap();
            }
            let mut rows = String::from_iter((written..=written + count).map(row));
            (written, withheld) = (written + count + 1, rows.split_off(rows.len() - cut));
            log.append("", &rows);
            prop_assert!(!restarts || log.restart());
            seen.push(log.news());
        }
        log.append("", &withheld);
        seen.push(log.news());
        let expected = Vec::from_iter((0..written).map(|number| number.to_string())).join(" ");
        prop_assert_eq!(seen.join(" ").trim().to_owned(), expected);
    }
}
