//! `[templates.*]`.

use jadeflow_topology::Topology;

const FLEET: &str = "hosts.hub.address = '127.0.0.1:7400'
master.host = 'hub'
clusters.town.host = 'hub'
[templates.house]
cluster = 'town'
area = 'town/${site.street}/${site.name}'
pods = '${site.pods}'
host.retention.age = '7d'
sensors.power = { unit = 'kW', source.type = 'input' }
";

fn problems(more: &str) -> String {
    Topology::parse(&format!("{FLEET}{more}"), "t.toml").unwrap_err().to_string()
}

#[test]
fn a_site_gets_what_it_lacks_and_a_host_of_its_own() {
    let sites = "[nodes.a]\ntemplate = 'house'\nsite = { street = 'elm', pods = 3 }\nsensors.power.unit = 'W'\n\
                 [nodes.b]\ntemplate = 'house'\nhost = 'hub'\narea = 'town'\npods = 1\n";
    let Topology { nodes, hosts, .. } =
        Topology::parse(&format!("{FLEET}{sites}"), "t.toml").unwrap();
    let summary = ["a", "b"]
        .map(|name| &nodes[name])
        .map(|it| (&*it.host, it.area.as_str(), it.pods, it.sensors["power"].unit.as_deref()));
    assert_eq!(
        summary,
        [("a", "town/elm/a", Some(3), Some("W")), ("hub", "town", Some(1), Some("kW"))]
    );
    assert!(hosts["a"].retention.age.is_some() && !hosts.contains_key("b"));
}

#[test]
fn a_mistake_is_told_once_at_the_line_that_has_it() {
    let unknown = "t.toml:11: nodes.a.template: unknown template \"hose\" (did you mean \"house\"?); known: house";
    assert_eq!(problems("[nodes.a]\ntemplate = 'hose'"), unknown);
    let lacking = "t.toml:11: nodes.a.template: its template needs ${site.street}; give it as site.street = …";
    assert_eq!(problems("[nodes.a]\ntemplate = 'house'\nsite.pods = 1"), lacking);
    let site = |name| {
        format!("[nodes.{name}]\ntemplate = 'house'\nsite = {{ street = 'elm', pods = 1 }}\n")
    };
    let shared = problems(&format!("tz = 'Mars/Olympus'\n{}{}", site("a"), site("b")));
    assert!(
        shared.starts_with("t.toml:10: nodes.a.tz:") && shared.lines().count() == 1,
        "{shared}"
    );
}
