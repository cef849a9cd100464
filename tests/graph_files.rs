//! Graph files, under `run` and `check`.

use serde_json::json;

use crate::support::{Site, assert_mentions};

const ROWS: [&str; 4] = [
    "2024-01-01T00:00:00Z,a,1",
    "2024-01-01T00:30:00Z,a,2",
    "2024-01-01T01:00:00Z,a,4",
    "2024-01-01T02:00:00Z,b,8",
];
const HOURLY: &str = "type = 'window', input = 'meters', size = '1h', aggregate.kwh = 'sum(kwh)'";

/// `graph.toml` takes `meters.csv` through a step called `s`, on its second line, to `out.csv`.
fn site_with(rows: &[&str], step: &str, more: &str) -> Site {
    let site = Site::empty();
    site.write("meters.csv", &format!("ts,meter,kwh\n{}\n", rows.join("\n")));
    site.write(
        "graph.toml",
        &format!(
            "sources.meters = {{ type = 'file', path = 'meters.csv', key = 'meter' }}\n\
             steps.s = {{ {step} }}\n\
             sinks.out = {{ type = 'file', input = 's', path = 'out.csv' }}\n{more}"
        ),
    );
    site
}

#[test]
fn a_file_in_any_order_gives_the_result_of_the_sorted_one() {
    // Enough rows for several batches, so that time has moved on when the early ones come.
    let row = |n| format!("{},m{},{n}", 1_700_000_000 + n * 60, n % 7);
    let rows = Vec::from_iter((0..20_000).map(row));
    let mut rows = Vec::from_iter(rows.iter().map(String::as_str));
    for step in [HOURLY, "type = 'lag', input = 'meters', set.rise = 'kwh - lag(kwh)'"] {
        let [one, other] = [(); 2].map(|()| {
            rows.reverse();
            let site = site_with(&rows, step, "");
            (site.run("run graph.toml").succeeded().stderr, site.read("out.csv"))
        });
        assert!(one == other, "{step}");
        assert_mentions(&one.0, &["Read 20000 rows", "0 late, 0 rejected."]);
    }
}

#[test]
fn unreadable_rows_and_stamps_from_the_future_go_to_a_side_stream() {
    let rows = [&ROWS[..], &["2024-01-01T03:00:00Z,b,oops", "2204-01-01T00:00:00Z,b,1"]].concat();
    let sink = "sinks.bad = { type = 'file', input = 'meters.rejected', path = 'bad.csv' }";
    let site = site_with(&rows, HOURLY, sink);
    let report = site.run("run graph.toml --format json").succeeded().json();
    assert_eq!(report, json!({ "read": 4, "written": 5, "late": 0, "rejected": 2 }));
    assert_mentions(
        &site.read("bad.csv"),
        &["place,reason,text\nmeters.csv:6,", "b,oops", "2204-01-01", "`ahead`"],
    );
}

#[test]
fn json_lines_go_in_and_out() {
    let site = site_with(&[], HOURLY, "");
    site.write("graph.toml", &site.read("graph.toml").replace(".csv", ".jsonl"));
    site.write(
        "meters.jsonl",
        r#"{"ts": "2024-01-01T00:00:00Z", "meter": "a", "kwh": 1.5}
           {"kwh": 2, "meter": "a", "ts": "2024-01-01T00:30:00Z"}"#,
    );
    site.run("run graph.toml").succeeded();
    assert_eq!(
        site.read("out.jsonl").trim_end(),
        r#"{"meter":"a","start":"2024-01-01T00:00:00Z","end":"2024-01-01T01:00:00Z","kwh":3.5}"#
    );
}

#[test]
fn check_draws_a_graph_or_a_topology_and_writes_nothing() {
    let sink = "sinks.late = { type = 'file', input = 's.late', path = 'late.csv' }";
    let site = site_with(&ROWS, HOURLY, sink);
    assert_eq!(site.run("check graph.toml").succeeded().stdout, "graph.toml is valid: a graph.\n");
    assert_mentions(
        &site.run("check graph.toml --mermaid").succeeded().stdout,
        &["flowchart LR\n", "n2[\"<b>s</b><br>window\"]", "n1 --> n2", "n2 -.->|\"late\"| n4"],
    );
    assert_eq!(site.files(), ["graph.toml", "meters.csv"]);
    assert_mentions(
        &Site::with_two_nodes("").run("check --mermaid").succeeded().stdout,
        &["flowchart BT\n", "Master on cloud", "EdgeNode on school, in north/hill"],
    );
}

#[test]
fn a_mistake_is_refused_before_the_run_with_its_place_and_a_fix() {
    let filter =
        |condition: &str| format!("type = 'filter', input = 'meters', where = '''{condition} '''");
    for (step, advice) in [
        (filter("kwj > 1"), "did you mean \"kwh\""),
        (filter("meter = \"a\""), "put it in single quotes"),
        (filter("meter = 1"), "put it in single quotes"),
        (filter("kwh > '1'"), "a number has no quotes"),
        (filter("meter * 2 > 1"), "`types`"),
        (filter("ts + 1 > 1"), "`epoch`"),
        (filter("kwh"), "compare it"),
        (filter(&format!("{}true{}", "(".repeat(40), ")".repeat(40))), "nests at most 32"),
        (filter(&format!("kwh{} > 0", " + 1".repeat(200))), "chains at most 128"),
        (HOURLY.replace("sum(kwh)", "sum(meter)"), "sum needs a number"),
        ("type = 'union', input = ['meters', 's']".to_owned(), "a cycle: s ← s; feed"),
    ] {
        let site = site_with(&ROWS, &step, "");
        for command in ["check graph.toml", "run graph.toml"] {
            site.run(command).assert_refused(2, &["graph.toml:2: steps.s.", advice]);
        }
        assert_eq!(site.files(), ["graph.toml", "meters.csv"]);
    }
}

#[test]
fn a_data_file_in_place_of_the_graph_gets_a_short_refusal() {
    let refusal = site_with(&[ROWS[0]; 1000], HOURLY, "").run("run meters.csv");
    assert_eq!((refusal.code, refusal.stderr.lines().count()), (2, 11));
    assert_mentions(&refusal.stderr, &["1001 lines are not TOML"]);
}

#[test]
fn a_failed_run_leaves_the_old_output_and_nothing_else() {
    let site = site_with(
        &ROWS,
        "type = 'lookup-join', input = ['meters', 'owners']",
        "sources.owners = { type = 'table', path = 'owners.csv', key = 'meter' }",
    );
    site.write("owners.csv", "meter,owner\na,Ada\na,Alan\n");
    site.write("out.csv", "old");
    site.run("run graph.toml").assert_refused(2, &["step \"s\"", "two rows for \"a\""]);
    assert_eq!(site.read("out.csv"), "old");
    assert_eq!(site.files(), ["graph.toml", "meters.csv", "out.csv", "owners.csv"]);
}

#[test]
fn an_interrupted_run_leaves_no_file() {
    // Each row meets every other, which makes more pairs than a test has time for.
    let step = "type = 'window-join', input = ['meters', 'meters'], size = '1h'";
    let mut site = site_with(&vec![ROWS[0]; 100_000], step, "");
    site.assert_cleans_up_when_interrupted("run graph.toml");
    assert_eq!(site.files(), ["graph.toml", "meters.csv", "writer.log"]);
}

#[test]
fn a_sink_that_fails_last_or_names_the_graph_loses_no_file() {
    for (path, code, cause) in
        [("/dev/full", 1, "cannot write"), ("graph.toml", 2, "a sink writes")]
    {
        let sink = format!("sinks.second = {{ type = 'file', input = 's', path = '{path}' }}");
        let site = site_with(&ROWS, HOURLY, &sink);
        site.write("out.csv", "old");
        site.run("run graph.toml").assert_refused(code, &[cause]);
        assert_eq!(site.read("out.csv"), "old");
    }
}

#[test]
fn a_column_with_no_values_is_null_of_any_type() {
    let filter =
        "type = 'filter', input = 'meters', where = \"coalesce(kwh = 'ok', kwh > 1, true)\"";
    let site = site_with(&["2024-01-01T00:00:00Z,a,"], filter, "");
    site.run("run graph.toml").succeeded();
    assert_eq!(site.read("out.csv"), "ts,meter,kwh\n2024-01-01T00:00:00Z,a,\n");
}
