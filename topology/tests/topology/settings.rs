//! What a right file means, and its limits.

use jadeflow_flow::{Zone, reading::Kind};
use jadeflow_topology::{STARTER, Topology};

use crate::support::{assert_problems, problems, registry, saved, starter_with};

fn parse(text: &str) -> Topology {
    Topology::parse(text, "topology.toml").unwrap()
}

#[test]
fn the_starter_is_valid_without_warnings() {
    let (topology, warnings) = Topology::check(&saved(STARTER).1, &registry()).unwrap();
    assert_problems(&warnings, &[]);
    let hosts: Vec<_> = topology.hosts.keys().cloned().collect();
    assert_eq!(hosts, ["bakery", "cloud", "north", "school"]);
    assert_eq!(topology.check_hosts(&hosts), Ok(()));
}

#[test]
fn settings_have_defaults() {
    let topology = parse(
        "[hosts.a]
         [clusters.c]
         host = 'a'
         [nodes.n]
         host = 'a'
         cluster = 'c'
         area = 'x'
         sensors.s.source.type = 'simulator'",
    );
    let (node, sensor) = (&topology.nodes["n"], &topology.nodes["n"].sensors["s"]);
    assert_eq!((topology.name.as_str(), &node.zone), ("fleet", &Zone::UTC));
    assert_eq!((sensor.kind, &sensor.unit, sensor.share_keys), (Kind::Gauge, &None, false));
    let cannot_start = topology.check_hosts(&["a".to_owned()]).unwrap_err();
    assert_problems(&cannot_start.0, &[(2, "needs a [master]")]);
}

#[test]
fn a_host_listens_where_its_address_implies() {
    for (settings, bind) in [
        ("", None),
        ("address = '10.0.0.5:7400'", Some("10.0.0.5:7400")),
        ("address = '[::1]:7400'", Some("[::1]:7400")),
        ("address = 'localhost:7400'", Some("127.0.0.1:7400")),
        ("address = 'cloud.example:7400'", Some("0.0.0.0:7400")),
        ("address = 'cloud.example:7400'\nbind = '10.0.0.5:9'", Some("10.0.0.5:9")),
    ] {
        let found = parse(&format!("[hosts.a]\n{settings}")).hosts["a"].bind;
        assert_eq!(found, bind.map(|bind| bind.parse().unwrap()), "{settings}");
    }
}

#[test]
fn a_model_runs_on_every_node_with_its_sensor_unless_it_lists_some() {
    let counts = |text| ["school", "bakery"].map(|node| parse(text).models_of(node).count());
    assert_eq!(counts(STARTER), [1, 1]);
    let (listed, _) = starter_with("tick =", "nodes = ['bakery']\ntick =");
    assert_eq!(counts(&listed), [0, 1]);
    let (renamed, _) = starter_with("bakery.sensors.power", "bakery.sensors.gas");
    assert_eq!(counts(&renamed), [1, 0]);
}

#[test]
fn limits_hold_exactly() {
    let assert_limit = |limit: usize, message, with_size: &dyn Fn(usize) -> (String, usize)| {
        parse(&with_size(limit).0);
        let (text, line) = with_size(limit + 1);
        assert_problems(&problems(text), &[(line, message)]);
    };
    assert_limit(63, "1 to 63", &|size| starter_with("rising", &"m".repeat(size)));
    assert_limit(255, "255 bytes", &|size| starter_with("north/hill", &"a".repeat(size)));
    assert_limit(100_000, "1 to 100000", &|size| {
        starter_with("lead(value)", &format!("lead(value, {size})"))
    });
    assert_limit(1024, "1 to 1024 features", &|size| {
        starter_with("features = [", &format!("features = [{}", "'value',".repeat(size - 3)))
    });
}
