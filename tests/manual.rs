//! The manual's graph files. Its Rust examples are doctests.

use std::process::Command;

use crate::support::{Site, free_address};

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
fn the_task_runs_on_the_starter_topology_with_its_compute() {
    let mut blocks =
        include_str!("../docs/tasks.md").split("```").filter_map(|b| b.strip_prefix("toml"));
    let mut site = Site::empty();
    site.run("init .").succeeded();
    site.write("busiest.toml", blocks.next().unwrap());
    let compute = format!("[hosts.rack]\n[hosts.far]\n{}", blocks.next().unwrap());
    site.write("topology.toml", &(site.read("topology.toml") + &compute));
    for address in ["127.0.0.1:7400", "127.0.0.1:7401"] {
        site.edit("topology.toml", address, &free_address());
    }
    site.spawn("all", "up");
    site.until("submit busiest.toml --format csv", |it| {
        it.stdout.starts_with("area,kw,at\nnorth/hill,")
    });
}

#[test]
fn the_template_makes_a_valid_site() {
    let block =
        include_str!("../docs/rollout.md").split("```").find_map(|b| b.strip_prefix("toml"));
    let site = Site::with_two_nodes(block.unwrap());
    assert!(site.run("check").succeeded().stdout.contains("5 hosts, 1 cluster, 3 nodes"));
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
