//! What is written, and what is left alone.

use std::{fs, path::Path};

use jadeflow_connectors::CsvWriter;
use jadeflow_flow::{Batch, Error, Field, Schema, Texts, Type};
use jadeflow_run::Report;
use serde_json::json;

use crate::support::{assert_mentions, folder_with, run};

const ROWS: &str = "t,v\n2024-01-01T00:00:00Z,1\n";

fn copy(folder: &Path, output: &str) -> Result<Report, Error> {
    run(folder, json!({ "time": "t" }), &[], output)
}

#[test]
fn text_cannot_run_as_a_formula() {
    let schema = Schema { fields: vec![Field::new("=name", Type::Text)], ..Schema::default() };
    let texts =
        Texts::from_iter(["=1+1", " @SUM(A1)", "-2+3", "\t+x", "a;=b", "\r=1", "＝1", "-5", ""]);
    let mut writer = CsvWriter::new(Vec::new(), &schema).unwrap();
    writer.write(&Batch::new(vec![texts.into()])).unwrap();
    assert_eq!(
        String::from_utf8(writer.finish().unwrap()).unwrap(),
        "'=name\n'=1+1\n' @SUM(A1)\n'-2+3\n\"'\t+x\"\n\"a;=b\"\n\"'\r=1\"\n'＝1\n-5\n\"\"\n"
    );
}

#[test]
fn a_failed_run_keeps_the_old_file_and_leaves_nothing() {
    let rows = "2024-01-01,1\n".repeat(20_000);
    let folder = folder_with(format!("t,v\n{rows}01/02/2024,1\n"));
    fs::write(folder.path().join("out.csv"), "old").unwrap();
    assert_mentions(copy(folder.path(), "out.csv").unwrap_err(), &["in.csv:20002"]);
    assert_eq!(fs::read_to_string(folder.path().join("out.csv")).unwrap(), "old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn paths_that_cannot_be_written_are_refused_up_front() {
    let folder = folder_with(ROWS);
    fs::create_dir(folder.path().join("inner")).unwrap();
    for path in ["inner", "absent/out.csv", "inner/../in.csv"] {
        assert_mentions(copy(folder.path(), path).unwrap_err(), &["sinks.out.path"]);
    }
}

#[cfg(unix)]
#[test]
fn links_and_permissions_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = folder_with(ROWS);
    let path = |name| folder.path().join(name);
    let mode = |name| path(name).metadata().unwrap().permissions().mode() & 0o777;
    symlink("out.csv", path("link.csv")).unwrap();
    copy(folder.path(), "link.csv").unwrap();
    assert!(path("link.csv").is_symlink());
    assert_eq!(mode("out.csv"), mode("in.csv"));

    fs::set_permissions(path("out.csv"), fs::Permissions::from_mode(0o640)).unwrap();
    copy(folder.path(), "out.csv").unwrap();
    assert_eq!(mode("out.csv"), 0o640);
}

#[cfg(target_os = "linux")]
#[test]
fn a_descriptor_is_written_to_and_not_replaced() {
    use std::os::fd::AsRawFd;

    let folder = folder_with(ROWS);
    let log = folder.path().join("log");
    fs::write(&log, "before\n").unwrap();
    let redirected = fs::File::options().append(true).open(&log).unwrap();
    copy(folder.path(), &format!("/dev/fd/{}", redirected.as_raw_fd())).unwrap();
    assert_eq!(fs::read_to_string(log).unwrap(), format!("before\n{ROWS}"));
}

#[cfg(unix)]
#[test]
fn later_output_does_not_overwrite_redirected_rows() {
    use std::{env, process::Command};

    // Only a process of its own can have its standard streams redirected.
    const STREAM: &str = "JADEFLOW_TEST_STREAM";
    let folder = folder_with(ROWS);
    if let Ok(stream) = env::var(STREAM) {
        copy(folder.path(), &stream).unwrap();
        return println!("after");
    }
    for stream in ["/dev/stdout", "/dev/stderr"] {
        let log = folder.path().join("log");
        let redirected = fs::File::create(&log).unwrap();
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["later_output_does_not_overwrite", "--nocapture"]).env(STREAM, stream);
        child.stdout(redirected.try_clone().unwrap()).stderr(redirected);
        assert!(child.status().unwrap().success());
        assert_mentions(fs::read_to_string(log).unwrap(), &[&format!("{ROWS}after\n")]);
    }
}
