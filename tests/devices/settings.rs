//! What `check` says of feeds and sinks.

use super::House;
use crate::support::assert_mentions;

#[test]
fn the_examples_and_the_manual_are_valid() {
    let manual = include_str!("../../docs/devices.md").split("```");
    let node = String::from_iter(manual.filter_map(|block| block.strip_prefix("toml")));
    let examples = [
        include_str!("../../topology/examples/tasmota.toml"),
        include_str!("../../topology/examples/shelly.toml"),
        include_str!("../../topology/examples/zigbee2mqtt.toml"),
        include_str!("../../topology/examples/modbus-meter.toml"),
    ];
    for house in examples.map(House::of).into_iter().chain([House::new(&node)]) {
        house.site.run("check").succeeded();
    }
    let house = House::new("sensors.power.source.type = 'input'\n[graphs.out]\ngraph = 'out.toml'");
    let mut manual = include_str!("../../docs/sinks.md").split("```");
    house.site.write("out.toml", manual.find_map(|block| block.strip_prefix("toml")).unwrap());
    let with_url =
        house.site.run_with("check", |check| check.env("CHAT_WEBHOOK", "https://chat.example/1"));
    with_url.succeeded();
    house.site.run("check").succeeded();
}

#[test]
fn a_wrong_feed_is_refused_with_its_line_and_without_its_secrets() {
    const MQTT: &str = "type = 'mqtt', broker = 'localhost', topic = 'a'";
    const MODBUS: &str =
        "type = 'modbus', serial = '/dev/ttyUSB0', every = '1s', table = 'input', register = 0";
    let cases = [
        (format!("s = {{ kind = 'interval-energy', source = {{ {MQTT} }} }}"), "would count twice"),
        (
            format!("s.source = {{ {MQTT}, password = 5312345, username = 'u' }}"),
            "expected text in quotes",
        ),
        (format!("s.source = {{ {MQTT}, vaule = 'kw' }}"), "did you mean \"value\""),
        (format!("s.source = {{ {MQTT}, stamp = 'end' }}"), "needs an `interval`"),
        (format!("s.source = {{ {MQTT}, tz = 'Mars' }}"), "Mars"),
        (format!("s.source = {{ {MODBUS}, format = 'f32' }}"), "modbus probe"),
        (
            "s.source = { type = 'mqtt', broker = 'mqtt://u:5312345@h', topic = 'a' }".into(),
            "of their own",
        ),
        ("s.source = { type = 'mqtt', broker = 'h', topic = 'a/#/b' }".into(), "whole level"),
        (
            "s.source = { type = 'http', url = 'ftp://h/5312345', every = '1s' }".into(),
            "expected a URL",
        ),
        (
            "s.source = { type = 'http', url = 'http://h', every = '1s', headers = '5312345' }"
                .into(),
            "a table",
        ),
        ("s.source = { type = 'command', command = 'meter 5312345' }".into(), "its arguments"),
        ("s.source = { type = 'command', command = ['meter 5312345'] }".into(), "its arguments"),
        (
            "s.source = { type = 'http', url = 'http://h', every = '1s', tls.ca = 'ca' }".into(),
            "https://",
        ),
        ("s.source = { type = 'mqqt' }".into(), "did you mean \"mqtt\""),
        ("s.source = { feed = 'plugs' }".into(), "unknown feed"),
    ];
    for (sensor, cause) in cases {
        let outcome = House::new(&format!("sensors.{sensor}")).site.run("check");
        outcome.assert_refused(2, &["topology.toml:8", cause]);
        assert!(!outcome.stderr.contains("5312345"), "{outcome:?}");
    }
    let twice =
        ["a", "b"].map(|name| format!("sensors.{name}.source = {{ {MODBUS}, format = 'u16' }}\n"));
    House::new(&twice.concat()).site.run("check").assert_refused(2, &["both use /dev/ttyUSB0"]);
    let outcome = House::new("sensors.s.source.type = 'mqqt'").site.run("up");
    outcome.assert_refused(2, &["topology.toml:8", "did you mean \"mqtt\""]);
}

#[test]
fn a_wrong_sink_is_refused_before_its_graph_starts() {
    let house = House::new("sensors.power.source.type = 'input'\n[graphs.out]\ngraph = 'out.toml'");
    let cases = [
        (
            "type = 'webhook', input = 'power', url = 'http://h/{kye}'",
            "none of the columns key, time",
        ),
        ("type = 'webhook', input = 'power', url = 'http://{key}/'", "not in the host"),
        ("type = 'mqtt', input = 'power', broker = 'h', topic = 'a/#'", "no + or #"),
        (
            "type = 'influx', input = 'power', url = 'http://h', measurement = 'm'",
            "give a `database`",
        ),
        ("type = 'store', input = 'power', sensor = 'power'", "cannot write it too"),
        ("type = 'store', input = 'power', sensor = 'other'", "needs a sensor \"other\""),
        ("type = 'store', input = 'hourly', sensor = 'other'", "runs on a node"),
    ];
    for (sink, cause) in cases {
        let graph = format!(
            "sources.power = {{ type = 'sensor', sensor = 'power' }}
             steps.hourly = {{ type = 'window', input = 'power', size = '1h', aggregate = {{ value = 'max(value)' }} }}
             sinks.out = {{ {sink} }}"
        );
        house.site.write("out.toml", &graph);
        let outcome = house.site.run("check");
        assert_eq!(outcome.code, 2, "{sink}");
        assert_mentions(&outcome.stderr, &["out.toml:3", cause]);
    }
}
