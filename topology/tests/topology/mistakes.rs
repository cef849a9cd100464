//! What is said of a wrong file.

use jadeflow_topology::Topology;

use crate::support::{assert_problems, problems, starter_with};

/// A comment after `#!` is part of the message wanted for its line.
const MANY_MISTAKES: &str = r#"nmae = "town"          #! did you mean "name"?

[hosts.cloud]
address = "127.0.0.1"      #! write IP:PORT or NAME:PORT

[hosts.north]
adress = "127.0.0.1:7401"  #! did you mean "address"?

[hosts."the school"]       #! ASCII letters, digits

[master]
host = "clod"              #! did you mean "cloud"?

[clusters.north]
host = "north"

[nodes.school]             #! missing key "area"
host = "cloud"
cluster = "nort"           #! did you mean "north"?
tz = "Europe/Pari"         #! such as "Europe/Paris"

[nodes.school.sensors.power]
kind = "guage"             #! did you mean "gauge"?
share_keys = "yes"         #! expected a boolean
source.type = "simulater"  #! did you mean "simulator"?

[models.rising]
server = "cloud"
sensor = "powr"            #! did you mean "power"?
sync = "adaptve"           #! did you mean "adaptive"?
tick = "often"             #! such as 200ms, 15m
label = "valu > 1"         #! did you mean "value"?
features = ["lead(value)"] #! a feature cannot use lead
"#;

#[test]
fn every_mistake_is_listed_with_its_line_and_a_fix() {
    let lines = (1..).zip(MANY_MISTAKES.lines());
    let wanted: Vec<_> =
        lines.filter_map(|(n, line)| Some((n, line.split_once("#! ")?.1))).collect();
    assert_eq!(wanted.len(), 16);
    assert_problems(&problems(MANY_MISTAKES), &wanted);
    assert_problems(&problems(MANY_MISTAKES.replace('\n', "\r\n")), &wanted);
}

#[test]
fn a_problem_shows_its_file_line_and_setting() {
    let problems = Topology::parse("[hosts.a]\n[master]\nhost = 'b'", "fleet.toml").unwrap_err();
    let shown = problems.to_string();
    assert!(shown.starts_with(r#"fleet.toml:3: master.host: unknown host "b""#), "{shown}");
}

#[test]
fn one_slip_is_one_problem() {
    for (old, new, message) in [
        ("127.0.0.1:7401", "127.0.0.1:7400", r#"host "cloud" has this address too"#),
        ("127.0.0.1:7401", "0.0.0.0:7401", "give it as `bind`"),
        ("127.0.0.1:7401", "127.0.0.1:0", "is not an address"),
        ("127.0.0.1:7401", "http://north:7401", "is not an address"),
        (r#"host = "cloud""#, r#"host = "school""#, "needs an address"),
        (r#"server = "cloud""#, r#"server = "school""#, "needs an address"),
        ("area =", "aera =", r#"did you mean "area"?"#),
        ("north/hill", "north//hill", "is not an area"),
        (r#"tick = "15m""#, r#"tick = "0s""#, "longer than zero"),
        ("tick =", "nodes = 'shcool'\ntick =", r#"did you mean "school"?"#),
    ] {
        let (text, line) = starter_with(old, new);
        assert_problems(&problems(text), &[(line, message)]);
    }
}

#[test]
fn a_cluster_must_listen_for_nodes_on_other_hosts() {
    let (text, _) = starter_with(r#"host = "north""#, r#"host = "school""#);
    let messages: Vec<_> = problems(text).into_iter().map(|problem| problem.message).collect();
    assert_eq!(
        messages,
        [r#"nodes.bakery.cluster: its host "school" needs an address for this node to dial"#]
    );
}

#[test]
fn syntax_errors_are_listed_once_per_line() {
    let found = problems("name = town\n[hosts.a]\naddress = '1:1'\naddress = '2:2'\n");
    assert_problems(&found, &[(1, "text goes in quotes"), (4, "duplicate key")]);
}

#[test]
fn syntax_errors_name_a_likely_fix() {
    for (old, new, message) in [
        (r#""starter""#, "“starter”", "curly quotes"),
        (r#""127.0.0.1:7400""#, "127.0.0.1:7400", "quote"),
        ("name =", "name\u{a0}=", "no-break space"),
        (r#""starter""#, r#""C:\data\school.csv""#, "single quotes"),
    ] {
        let (text, line) = starter_with(old, new);
        assert_problems(&problems(text), &[(line, message)]);
    }
}
