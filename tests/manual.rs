//! The manual's graph files. Its Rust examples are doctests.

use std::process::Command;

use crate::support::Site;

#[test]
fn the_examples_make_a_graph_that_runs_and_a_valid_job() {
    let blocks =
        include_str!("../docs/graphs.md").split("```").filter_map(|b| b.strip_prefix("toml"));
    let (job, graph): (String, String) =
        blocks.partition(|block| block.contains("type = \"sensor\""));
    let site = Site::empty();
    site.write("meters.csv", "ts,meter,kwh,voltage\n2024-01-01T00:00:00Z,a,1,230\n");
    site.write("prices.csv", "ts,price\n2024-01-01T00:00:00Z,0.25\n");
    site.write("graph.toml", &graph);
    site.write("job.toml", &job);
    site.run("run graph.toml").succeeded();
    assert!(site.read("out.csv").starts_with("meter,start,end,n,total\na,"));
    site.run("check job.toml").succeeded();
}

#[test]
fn each_test_that_the_guarantees_cite_exists() {
    let cited =
        include_str!("../docs/guarantees.md").lines().filter_map(|line| line.strip_prefix("- `"));
    let mut search = Command::new("grep");
    search.args(["-rh", "--include=*.rs", "fn ", "operators", "runtime", "tests"]);
    let functions =
        search.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).output().unwrap();
    let functions = String::from_utf8(functions.stdout).unwrap();
    let names = Vec::from_iter(cited.map(|line| line.split('`').next().unwrap()));
    let missing = names.iter().filter(|name| !functions.contains(&format!("fn {name}(")));
    assert_eq!((Vec::from_iter(missing), names.len() > 40), (vec![], true));
}
