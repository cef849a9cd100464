//! No partial answer looks whole, and nothing counts twice.

use serde_json::json;

use crate::support::{Outcome, Site, assert_mentions};

const HOSTS: [&str; 4] = ["cloud", "north", "school", "bakery"];
const QUERY: &str = "query power --agg count,sum --timeout 2s --format json";

/// The port is missing, and the hill alone has answered.
fn lacks_the_port(outcome: &Outcome) -> bool {
    assert_ne!(outcome.code, 0, "{outcome:?}");
    outcome.code == 3 && outcome.json()["missing"] == json!(["north/port"])
}

#[test]
fn a_dead_node_stays_missing_through_restarts_and_returns_with_each_reading_once() {
    let mut site = Site::with_two_nodes("");
    site.run("certs").succeeded();
    site.start(&HOSTS);
    let whole = json!([{ "count": 6, "sum": 36 }]);
    assert_eq!(site.whole_answer("power --agg count,sum"), whole);

    site.kill("bakery");
    let partial = site.until(QUERY, lacks_the_port);
    assert_mentions(&partial.stderr, &["partial", "north/port"]);
    let answer = partial.json();
    assert_eq!((&answer["complete"], &answer["coverage"]), (&json!(false), &json!(0.5)));
    assert_eq!(answer["rows"], json!([{ "count": 3, "sum": 6 }]));
    site.until(&format!("{QUERY} --allow-partial"), |outcome| outcome.code == 0);

    // Only their rosters can now tell the tiers above that the node exists.
    let topology = site.read("topology.toml");
    site.write("parents.toml", topology.split_once("[hosts.bakery]").unwrap().0);
    for parent in ["north", "cloud"] {
        site.kill(parent);
        site.spawn(parent, &format!("up --host {parent} -t parents.toml"));
        site.until(QUERY, lacks_the_port);
    }

    // A changed file is read again from its start.
    site.write("bakery.csv", &(site.read("bakery.csv") + "\n"));
    site.start(&["bakery"]);
    assert_eq!(site.whole_answer("power --agg count,sum"), whole);
}

#[test]
fn only_retiring_a_dead_node_makes_answers_whole_without_it() {
    let mut site = Site::with_two_nodes("");
    site.run("certs").succeeded();
    site.start(&HOSTS);
    site.whole_answer("power");
    site.until("retire bakery", |outcome| outcome.stderr.contains("stop or revoke it"));

    site.kill("bakery");
    site.until("retire bakery", |outcome| outcome.code == 0);
    assert_eq!(site.whole_answer("power --agg sum"), json!([{ "sum": 6 }]));
}
