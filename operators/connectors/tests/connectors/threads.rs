//! Threads change nothing but the speed.

use jadeflow_connectors::display;
use jadeflow_flow::{Polled, Rejects, Timestamp, Value::Number, Zone};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use crate::support::{assert_mentions, folder_with, lines, open_file, open_graph, seeded};

/// All that a source shows, poll by poll.
#[derive(Debug, Default, PartialEq)]
struct Transcript {
    batches: Vec<Vec<String>>,
    progress: Vec<f64>,
    rejects: Rejects,
    error: Option<String>,
}

fn transcribe(file: &str, settings: &Value, threads: usize) -> Transcript {
    let folder = folder_with(file);
    let mut source = open_graph(folder.path(), settings.clone()).unwrap();
    source.use_threads(threads);
    let mut transcript = Transcript::default();
    transcript.rejects.keeps_all = true;
    loop {
        let polled = source.poll(&mut transcript.rejects);
        transcript.progress.extend(source.progress());
        match polled {
            Ok(Polled::Rows(batch)) => transcript.batches.push(lines(&batch)),
            end => return Transcript { error: end.err().map(|e| e.to_string()), ..transcript },
        }
    }
}

/// A file of several chunks, with the rows that it holds and the places and texts of its bad ones.
fn untidy_csv(seed: u64, line_break: &str) -> (String, Vec<String>, Vec<(String, String)>) {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let (mut file, mut line) = (format!("t,k,v,note{line_break}"), 2);
    let (mut rows, mut rejects) = (Vec::new(), Vec::new());
    for second in 1_700_000_000..1_700_012_000_i64 {
        let (time, key) = (Timestamp(second * 1_000_000_000), random.random_range(0..500));
        let value = f64::from(random.random_range(-99_999..9_999_999))
            / 10_f64.powi(random.random_range(0..6));
        let start = format!("{time},m{key},{value}");
        let (written, note) = match random.random_range(0..40) {
            0 => (format!("{time},m{key},oops,x"), None),
            1 => (format!("{start},x,y"), None),
            2 => (format!("{start},\"a\"b"), None),
            3 => (format!("{start},\"a\"\"b,\"\"\""), Some("a\"b,\"".to_owned())),
            4 => (format!("\"{time}\",\"m{key}\",\"{value}\",\"a,b\""), Some("a,b".to_owned())),
            // These hold so much of the text that many chunks end inside one.
            5 => {
                let note = format!("a{line_break}").repeat(random.random_range(1..900)) + "z";
                (format!("{start},\"{note}\""), Some(note))
            }
            // Only another such quote could close it, and a row with quotes lies between.
            6 => {
                file += &format!("{time},\"m{key},{value},x{line_break}");
                rejects.push((format!("in.csv:{line}"), format!("{time},\"m{key},{value},x")));
                line += 1;
                (format!("{start},\"x\""), Some("x".to_owned()))
            }
            7 => {
                (file, line) = (file + line_break, line + 1);
                continue;
            }
            _ => (format!("{start},5\" pipe"), Some("5\" pipe".to_owned())),
        };
        match note {
            Some(note) => rows.push(format!("{time} m{key} {value} {note}")),
            None => rejects.push((format!("in.csv:{line}"), written.clone())),
        }
        line += 1 + written.matches(line_break).count();
        file = file + &written + line_break;
    }
    (file, rows, rejects)
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn any_number_of_threads_finds_the_same_rows_and_rejects(
        seed: u64,
        line_break in prop_oneof!["\n", "\r\n", "\r"],
        threads in 2..10_usize,
    ) {
        let (file, rows, rejects) = untidy_csv(seed, &line_break);
        let settings = json!({ "time": "t", "key": "k" });
        let alone = transcribe(&file, &settings, 1);
        prop_assert!(alone == transcribe(&file, &settings, threads));
        prop_assert!(alone.batches.concat() == rows);
        let found = alone.rejects.first.into_iter().map(|reject| (reject.place, reject.text));
        prop_assert!(found.eq(rejects));
        prop_assert!(alone.progress.is_sorted() && alone.progress[0] < 0.5);
        prop_assert_eq!(alone.progress.last(), Some(&1.0));
    }

    #[test]
    fn threads_agree_on_json_lines(seed: u64, threads in 2..5_usize) {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let (mut file, mut rows, mut places) = (String::new(), Vec::new(), Vec::new());
        for line in 1..=12_000 {
            let (key, value) = (format!("m\"{}", line % 7), random.random::<f64>());
            let object = json!({ "t": "2024-01-13", "k": key, "v": value }).to_string();
            if random.random_ratio(1, 20) && line > 1 {
                file += &object[..random.random_range(1..object.len())];
                places.push(format!("in.csv:{line}"));
            } else {
                file += &object;
                rows.push(format!("2024-01-13T00:00:00Z {key} {}", display(Number(value), &Zone::UTC)));
            }
            file += "\n";
        }
        let settings = json!({ "format": "jsonl" });
        let alone = transcribe(&file, &settings, 1);
        prop_assert!(alone == transcribe(&file, &settings, threads));
        prop_assert!(alone.batches.concat() == rows);
        prop_assert!(alone.rejects.first.into_iter().map(|reject| reject.place).eq(places));
    }

    #[test]
    fn threads_agree_on_noise(seed: u64, threads in 2..5_usize) {
        const PIECES: [&str; 10] =
            ["\"", "\"\"", ",", "\n", "\r", "1", "1,5", " ", "\n2024-01-13,a,1", "\n2024-01-13,\""];
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let noise: String = (0..120_000).map(|_| PIECES[random.random_range(0..10)]).collect();
        let file = format!("t,k,v\n{}{noise}", "2024-01-13,a,1.5\n".repeat(1000));
        let settings = json!({ "time": "t" });
        prop_assert!(transcribe(&file, &settings, 1) == transcribe(&file, &settings, threads));
    }
}

#[test]
fn what_is_settled_late_holds_for_rows_that_were_parsed_ahead() {
    let rows = |row: &str| row.repeat(15_000);
    let (whole, open) = (rows("27.10.2024 01:00;1\n"), rows("01.02.2024 01:00;1.234\n"));
    let file = format!("t;v\n{whole}{open}27.10.2024 02:30;0,5\n27.10.2024 02:30;1,5\n");
    let settings = json!({ "time": "t", "tz": "Europe/Paris" });
    let together = transcribe(&file, &settings, 4);
    assert!(together == transcribe(&file, &settings, 1));
    assert_eq!(
        together.batches.concat()[29_999..],
        ["2024-02-01T00:00:00Z 1234", "2024-10-27T00:30:00Z 0.5", "2024-10-27T01:30:00Z 1.5"]
    );
}

#[test]
fn an_error_comes_after_the_rows_before_it() {
    let file = format!("t,v\n{}{}\n", "2024-01-13,1.5\n".repeat(40_000), "x".repeat(2 << 20));
    let together = transcribe(&file, &json!({}), 4);
    assert!(together == transcribe(&file, &json!({}), 1));
    assert_eq!(together.batches.concat().len(), 40_000);
    assert_mentions(together.error.unwrap(), &["in.csv:40002", "1 MiB"]);
}

#[test]
fn a_long_reject_is_cut_between_characters() {
    let row = format!("2024-01-13,{}", "é".repeat(5000));
    let file = format!("t,v\n2024-01-13,1\n{row}\n2024-01-13,2\n");
    assert_eq!(transcribe(&file, &json!({}), 1).rejects.first[0].text, row[..4095]);
}

#[test]
fn a_sensor_shows_its_progress_whether_or_not_it_sorts() {
    for step in [1, -1] {
        let rows = (0..30_000).map(|row| format!("{},1\n", 1_700_000_000 + step * row));
        let folder = folder_with(format!("t,v\n{}", rows.collect::<String>()));
        let mut source = open_file(folder.path(), json!({ "value": "v" })).unwrap();
        source.use_threads(3);
        let mut progress = Vec::from_iter(source.progress());
        while let Polled::Rows(_) = source.poll(&mut Rejects::default()).unwrap() {
            progress.extend(source.progress());
        }
        assert!(progress.is_sorted() && (0.1..0.5).contains(&progress[1]), "{progress:?}");
        assert_eq!((progress[0], source.progress()), (0.0, Some(1.0)));
    }
}
