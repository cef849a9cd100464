//! `${VARIABLE}`. Setting one is unsafe in a threaded test, so these use one that Cargo sets.

use jadeflow_topology::Topology;

use crate::support::{assert_problems, problems, registry, saved, starter_reading, starter_with};

const UNSET: &str = "${JADEFLOW_NEVER_SET}";

/// The hosts that cannot start, of a topology that warns of `UNSET` on `line`.
fn stopped_hosts((text, line): (String, usize)) -> Vec<String> {
    let (topology, warnings) = Topology::check(&saved(text).1, &registry()).unwrap();
    assert_problems(&warnings, &[(line, UNSET)]);
    let hosts = topology.hosts.keys().cloned();
    hosts.filter(|host| topology.check_hosts(std::slice::from_ref(host)).is_err()).collect()
}

#[test]
fn only_the_form_with_braces_is_replaced() {
    let (text, _) = starter_with("starter", "${CARGO_PKG_NAME}, $USD, ${CARGO_PKG_NAME}");
    let topology = Topology::parse(&text, "topology.toml").unwrap();
    assert_eq!(topology.name, "jadeflow-topology, $USD, jadeflow-topology");
}

#[test]
fn an_unset_variable_that_all_hosts_need_is_one_mistake() {
    let (text, line) = starter_with("Europe/Paris", UNSET);
    assert_problems(&problems(text), &[(line, UNSET)]);
}

#[test]
fn an_unclosed_variable_is_a_mistake() {
    let (text, line) = starter_with("starter", "${FLEET");
    assert_problems(&problems(text), &[(line, "never closed")]);
}

#[test]
fn an_unset_variable_in_a_source_stops_only_its_host() {
    assert_eq!(stopped_hosts(starter_reading(UNSET)), ["school"]);
    assert_eq!(stopped_hosts(starter_with("14d", UNSET)), ["school"]);
}

#[test]
fn an_unset_address_stops_its_host_and_those_that_dial_it() {
    assert_eq!(stopped_hosts(starter_with("127.0.0.1:7400", UNSET)), ["cloud", "north"]);
    assert_eq!(stopped_hosts(starter_with("127.0.0.1:7401", UNSET)), ["bakery", "north", "school"]);
}
