//! Each mistake is named, with its place.

use std::net::UdpSocket;

use jadeflow::Topology;

use crate::support::{Site, assert_mentions};

#[test]
fn a_topology_lists_all_its_mistakes_with_their_lines() {
    let site = Site::empty();
    site.write(
        "topology.toml",
        "name = 'x'\n[hosts.cloud]\naddress = '127.0.0.1:7400'\nbnid = 1\n[master]\nhost = 'clod'\n",
    );
    for command in ["check", "up"] {
        let refusal = site.run(command);
        assert_eq!(refusal.code, 2);
        assert_mentions(&refusal.stderr, &["toml:4", "\"bind\"?", "toml:6", "\"cloud\"?"]);
    }
}

#[test]
fn an_unknown_sensor_area_or_aggregate_names_those_that_exist() {
    let mut site = Site::with_two_nodes("");
    site.spawn("all", "up");
    site.whole_answer("power");
    site.run("query powr").assert_refused(2, &["\"powr\"", "known: power"]);
    site.run("query power --area south").assert_refused(2, &["north, north/hill, north/port"]);
    site.run("query power --agg total").assert_refused(2, &["\"total\"", "sum"]);
}

#[test]
fn a_taken_port_is_named() {
    let site = Site::with_two_nodes("");
    let address = Topology::load(site.path("topology.toml")).unwrap().hosts["north"].bind.unwrap();
    let _squatter = UdpSocket::bind(address).unwrap();
    site.run("up").assert_refused(1, &[&address.to_string(), "in use"]);
}

#[test]
fn an_unreachable_parent_is_named_and_awaited() {
    let mut site = Site::with_two_nodes("");
    site.run("certs").succeeded();
    site.run("query power").assert_refused(1, &["cloud", "127.0.0.1"]);
    site.start(&["school"]);
    assert_mentions(&site.logged("school", "cannot register"), &["north", "127.0.0.1"]);
    site.start(&["north"]);
    site.logged("school", "has registered");
}

#[test]
fn a_missing_or_foreign_certificate_is_named() {
    let mut site = Site::with_two_nodes("");
    site.run("up --host school").assert_refused(1, &["jadeflow certs"]);
    site.spawn("all", "up");
    site.whole_answer("power");

    site.run("certs --state foreign").succeeded();
    let refused = site.until("query power --state foreign", |o| o.stderr.contains("certificate"));
    refused.assert_refused(1, &["cloud"]);
    site.spawn("stranger", "up --host school --state foreign");
    assert_mentions(&site.logged("stranger", "certificate"), &["north"]);
}
