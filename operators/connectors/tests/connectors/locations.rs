//! Packed files, patterns and pipes.

use std::{fs, io::Write, path::Path, process::Command, thread};

use flate2::{Compression, write::GzEncoder};
use jadeflow_flow::{Error, Polled, Rejects, Step};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{assert_mentions, drain, folder_with, lines, open_file, read, readings, run};

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(content.as_ref()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn gzip_is_unpacked_whatever_the_name() {
    let members = [gzip("t,v\n2024-01-13,1\n"), gzip("2024-01-14,2\n")].concat();
    let document = gzip(r#"[{"t":"2024-01-13","v":1},{"t":"2024-01-14","v":2}]"#);
    for file in [&members, &document] {
        assert_eq!(readings(file, json!({})), ["2024-01-13T00:00:00Z 1", "2024-01-14T00:00:00Z 2"]);
    }
    assert_mentions(read(&members[..members.len() - 9], json!({})).unwrap_err(), &["cut off"]);
}

#[test]
fn a_small_file_cannot_unpack_without_end() {
    let padding = gzip(format!("{}\n", " ".repeat(1 << 19)));
    let file = [gzip(format!("[{}", " ".repeat(1 << 19))), padding.repeat(200)].concat();
    let refusal = read(file, json!({ "format": "json" })).unwrap_err();
    assert!(matches!(refusal, Error::Limit(_)));
    assert_mentions(refusal, &["200 times its size"]);
}

fn folder_of(files: &[(&str, &[u8])]) -> TempDir {
    // A folder's name is never a pattern.
    let folder = tempfile::Builder::new().prefix("[a]").tempdir().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    folder
}

#[test]
fn the_files_of_a_pattern_are_one_table() {
    let folder = folder_of(&[
        ("a.csv", b"t,v\n02/01/2024,2\n03/01/2024,3\n"),
        ("b.csv", b""),
        ("c.csv.gz", &gzip("Export\nT;V\n01/01/2024;1\n02/01/2024;2\noops;0\n13/01/2024;13\n")),
    ]);
    let open = |path| open_file(folder.path(), json!({ "path": path }));
    let (rows, rejects) = drain(open("*.csv*").unwrap().as_mut()).unwrap();
    let days = rows.join("|").replace("2024-01-", "").replace("T00:00:00Z", "");
    assert_eq!(
        (days.as_str(), rejects.first[0].place.as_str()),
        ("01 1|02 2|03 3|13 13", "c.csv.gz:5")
    );
    assert_mentions(open("*.tsv").err().unwrap(), &["no file matches"]);
}

#[test]
fn files_that_disagree_are_refused() {
    let refusal = |other: &[u8]| {
        let folder = folder_of(&[("a.csv", b"t,v\n2024-01-13,1\n"), ("b.csv", other)]);
        let source = open_file(folder.path(), json!({ "path": "?.csv" }));
        source.and_then(|mut source| drain(source.as_mut())).unwrap_err()
    };
    assert_mentions(
        refusal(b"v,t\n1,2024-01-14\n"),
        &["b.csv has other columns (v, t) than a.csv"],
    );
    assert_mentions(
        refusal(b"t,v\n2024-01-13,2\n"),
        &["a.csv:2 and b.csv:2 give different values"],
    );
}

#[test]
fn a_sink_cannot_replace_a_file_that_a_pattern_matches() {
    let folder = folder_with("t,v\n2024-01-13,1\n");
    let refusal = run(folder.path(), json!({ "path": "*.csv" }), &[], "in.csv").unwrap_err();
    assert_mentions(refusal, &["would be lost"]);
}

fn make_pipe(path: &Path) {
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

#[test]
fn a_pipe_gives_rows_before_it_ends() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("in.csv");
    make_pipe(&path);
    let mut pipe = fs::File::options().read(true).write(true).open(path).unwrap();
    pipe.write_all(b"t,v\n2024-01-13,1\n2024-01-14,2").unwrap();
    // As when a topology is checked, and then started.
    open_file(folder.path(), json!({})).unwrap();
    let mut source = open_file(folder.path(), json!({})).unwrap();
    assert_eq!(drain(source.as_mut()).unwrap().0, ["2024-01-13T00:00:00Z 1"]);

    pipe.write_all(b"5").unwrap();
    drop(pipe);
    let mut polls = (0..100).map(|_| source.poll(&mut Rejects::default()).unwrap());
    let last =
        polls.find_map(|polled| if let Polled::Rows(rows) = polled { Some(rows) } else { None });
    assert_eq!(lines(&last.unwrap()), ["2024-01-14T00:00:00Z 25"]);
    assert!(polls.any(|polled| matches!(polled, Polled::End)));
}

#[test]
fn a_graph_reads_any_format_from_a_pipe() {
    let rows =
        String::from_iter((0..30_000).map(|second| format!("{},1\n", 1_704_067_200 + second)));
    let document = br#"[{"t":"2024-01-01","v":30000}]"#.to_vec();
    for content in [format!("t,v\n{rows}").into_bytes(), gzip(format!("t,v\n{rows}")), document] {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("in.csv");
        make_pipe(&path);
        let writer = thread::spawn(move || fs::write(path, content).unwrap());
        let total = json!({ "size": "1d", "aggregate": { "v": "sum(v)" } });
        run(folder.path(), json!({}), &[Step::new("day", "window", &total)], "out.csv").unwrap();
        writer.join().unwrap();
        let output = fs::read_to_string(folder.path().join("out.csv")).unwrap();
        assert_eq!(output, "start,end,v\n2024-01-01T00:00:00Z,2024-01-02T00:00:00Z,30000\n");
    }
}
