//! Sinks in graphs that end, and in standing ones.

use jadeflow::contract::Rig;
use serde_json::{Value, json};

use super::{House, commands::printing, peers::Peer, web::Server};
use crate::support::{Site, assert_mentions, eventually};

const START: u64 = 1_704_067_200;

/// Keys as a broken or hostile device might send them.
const KEYS: [&str; 3] = ["a/../b?c=#d", "x\r\nX-Admin: yes", "p,q=r s\"t"];

/// Runs a graph that sends a row with each key to a sink.
fn run(keys: &[&str], sink: &str) -> crate::support::Outcome {
    let (site, row) = (
        Site::empty(),
        |key| json!({ "ts": "2024-01-01T00:00:00Z", "meter": key, "kw": 1.5, "note": key }),
    );
    site.write("rows.jsonl", &String::from_iter(keys.iter().map(|key| format!("{}\n", row(key)))));
    let source =
        "sources.rows = { type = 'file', path = 'rows.jsonl', time = 'ts', key = 'meter' }";
    site.write("graph.toml", &format!("{source}\nsinks.out = {{ input = 'rows', {sink} }}"));
    site.run("run graph.toml")
}

/// A house whose graph `out` reads the sensor `power`, which has these keys at one minute each.
fn house(keys: &[&str], graph: &str) -> House {
    let line = |(minute, key)| {
        format!("{}\n", json!({ "t": START + minute * 60, "id": key, "kw": minute }))
    };
    let more = "sensors.power.share_keys = true\nsensors.peak = { share_keys = true, source.type = 'graph' }\n\
                [graphs.out]\ngraph = 'out.toml'";
    let house = printing(
        &String::from_iter((0_u64..).zip(keys).map(line)),
        "value = 'kw', time = 't', key = 'id'",
        more,
    );
    house.site.write("out.toml", graph);
    house
}

#[test]
fn device_text_in_a_url_a_header_or_a_body_stays_text() {
    let server = Server::start();
    let sink = format!(
        "type = 'webhook', url = '{}/m/{{meter}}?kw={{kw}}', headers.X-Meter = '{{meter}}', \
         body = {{ text = '{{meter}} is high', kw = '{{kw}}' }}",
        server.url
    );
    run(&KEYS, &sink).succeeded();
    let requests = server.taken();
    assert_mentions(&requests[0].head, &["POST /m/a%2F..%2Fb%3Fc%3D%23d?kw=1.5 HTTP"]);
    assert_mentions(&requests[1].head, &["\r\nx-meter: x%0D%0AX-Admin: yes\r\n"]);
    let bodies = requests.iter().map(|request| request.body.parse::<Value>().unwrap());
    assert_eq!(
        Vec::from_iter(bodies),
        KEYS.map(|key| json!({ "text": format!("{key} is high"), "kw": 1.5 }))
    );
    run(&[".."], &sink).assert_refused(2, &["segment of dots"]);

    run(&KEYS, &format!("type = 'webhook', url = '{}', batch = 2", server.url)).succeeded();
    let sizes = server
        .taken()
        .into_iter()
        .skip(3)
        .map(|it| it.body.parse::<Value>().unwrap().as_array().unwrap().len());
    assert_eq!(Vec::from_iter(sizes), [2, 1]);
}

#[test]
#[ignore = "needs mosquitto"]
fn device_text_in_a_topic_stays_one_level() {
    let broker = Peer::broker("").started();
    let sink = format!(
        "type = 'mqtt', broker = '{}', topic = 'out/{{meter}}', payload = '{{kw}}', retain = true",
        broker.address
    );
    run(&["a/+/#", "$SYS\u{0}\u{ffff}", "Zähler 1"], &sink).succeeded();
    let heard = broker
        .client("mosquitto_sub", &["-t", "out/+", "-v", "-C", "3", "-W", "60"])
        .output()
        .unwrap();
    let mut heard = Vec::from_iter(str::from_utf8(&heard.stdout).unwrap().lines());
    heard.sort_unstable();
    assert_eq!(heard, ["out/%24SYS%00%EF%BF%BF 1.5", "out/Zähler 1 1.5", "out/a%2F%2B%2F%23 1.5"]);
}

#[test]
#[ignore = "needs influxd"]
fn a_standing_graph_fills_influxdb_after_an_outage_and_sets_aside_what_a_line_cannot_hold() {
    let mut server = Peer::influxdb();
    server.stop();
    let graph = format!(
        "sources.power = {{ type = 'sensor', sensor = 'power' }}
         sinks.out = {{ type = 'influx', input = 'power', url = 'http://{}', database = 'town', measurement = 'my power' }}",
        server.address
    );
    let house = house(&[KEYS[0], KEYS[1], "ends\\", KEYS[2]], &graph).started();
    house.site.logged("pi", "keeps rows for sink out");
    server.start();
    house
        .site
        .until("status --format json", |it| it.code == 0 && it.json()["graphs"][0]["written"] == 2);
    let rows = server.influxql("SELECT+*+FROM+%22my+power%22");
    let wanted = json!([
        ["2024-01-01T00:00:00Z", "home", KEYS[0], "house", 0],
        ["2024-01-01T00:03:00Z", "home", KEYS[2], "house", 3]
    ]);
    assert_eq!(json!(rows), wanted);
    house.site.until("status --format json", |it| it.json()["graphs"][0]["rejected"] == 2);
}

#[test]
fn a_webhook_gets_its_backlog_in_order_after_a_restart_and_one_that_hangs_holds_up_nothing() {
    let server = Server::start();
    server.answer(503, "");
    let graph = format!(
        "sources.power = {{ type = 'sensor', sensor = 'power' }}
         sinks.stuck = {{ type = 'webhook', input = 'power', url = '{0}/hang', timeout = '1h' }}
         sinks.out = {{ type = 'webhook', input = 'power', url = '{0}/${{HOOK}}', token = '${{HOOK}}' }}",
        server.url
    );
    let mut house = house(&["a", "poison", "b", "c"], &graph);
    house.site.host_variables.push(("HOOK", "s3cret-one".to_owned()));
    house.start();
    house.site.logged("pi", "answered 503");
    house.site.kill("pi");
    // A new token keeps the backlog.
    house.site.host_variables = vec![("HOOK", "s3cret-two".to_owned())];
    house.start();
    server.answer(200, "");
    let requests = eventually(|| {
        Some(server.taken()).filter(|it| it.len() >= 3).ok_or(house.site.read("pi.log"))
    });
    let keys = requests.iter().map(|request| request.body.parse::<Value>().unwrap()["key"].take());
    assert_eq!(Vec::from_iter(keys), ["a", "b", "c"]);
    assert_mentions(&requests[0].head, &["POST /s3cret-two ", "Bearer s3cret-two"]);
    house.site.until("status --format json", |it| {
        it.code == 0 && it.json()["graphs"][0]["rejected"] == 1
    });
    house.assert_never_shows("s3cret");
}

#[test]
fn a_derived_value_that_was_wrong_is_replaced_by_replaying_its_range() {
    let graph = "
        sources.power = { type = 'sensor', sensor = 'power', run_on = 'house', lateness = '0s' }
        steps.pairs = { type = 'window', input = 'power', size = '2m', aggregate = { kw = 'sum(value)' } }
        sinks.out = { type = 'store', input = 'pairs', sensor = 'peak', value = 'kw' }";
    let house = house(&["m"; 9], graph).started();
    assert_eq!(house.readings("peak", 4)[..4], ["m=1", "m=5", "m=9", "m=13"]);

    house.site.write("fix.csv", "ts,id,kw\n2024-01-01T00:02:00Z,m,100\n");
    house.site.until("import fix.csv --node house --sensor power --key id", |it| it.code == 0);
    // The range cuts into the windows on both sides, which must lose no reading by that.
    let range = "--from 2024-01-01T00:01:00Z --to 2024-01-01T00:05:00Z";
    house.site.run(&format!("replay out.toml --node house {range}")).succeeded();
    assert_eq!(house.readings("peak", 4)[..4], ["m=1", "m=103", "m=9", "m=13"]);
}

#[test]
fn replay_and_tap_give_a_step_that_remembers_its_history() {
    let graph = "
        sources.power = { type = 'sensor', sensor = 'power', lateness = '0s' }
        steps.change = { type = 'lag', input = 'power', set = { delta = 'value - lag(value)' } }
        sinks.out = { type = 'store', input = 'change', sensor = 'peak', value = 'delta' }";
    let house = house(&["m"; 9], graph).started();
    house.tap("peak", 8);
    house.site.run("replay out.toml --node house --from 2024-01-01T00:03:00Z").succeeded();
    assert_eq!(house.readings("peak", 8)[1..8], ["m=1"; 7]);
    let last = house.site.run("tap change --graph out.toml -n 1 --format json").succeeded().json();
    assert_eq!(last[0]["delta"], 1);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_message_that_a_broker_refuses_is_set_aside_and_its_neighbours_go_out_once() {
    let broker = Peer::broker("message_size_limit 200\nacl_file acl");
    broker.folder.write("acl", "topic readwrite out/a\ntopic readwrite out/b\n");
    let broker = broker.started();
    let listen = |until: &[&str]| {
        let mut client = broker.client("mosquitto_sub", &["-c", "-i", "ear", "-t", "out/+"]);
        String::from_utf8(client.args(until).output().unwrap().stdout).unwrap()
    };
    listen(&["-E"]);
    let graph = format!(
        "sources.power = {{ type = 'sensor', sensor = 'power' }}
         sinks.out = {{ type = 'mqtt', input = 'power', broker = '{}', topic = 'out/{{key}}', payload = '{{key}}' }}",
        broker.address
    );
    let house = house(&["a", "forbidden", "b", &"x".repeat(300), "a"], &graph).started();
    let tally = |graph: &Value| json!([graph["written"], graph["rejected"]]);
    house.site.until("status --format json", |it| {
        it.code == 0 && tally(&it.json()["graphs"][0]) == json!([3, 2])
    });
    broker.publish("out/a", "end", &[]);
    assert_eq!(listen(&["-C", "4", "-W", "60"]), "a\nb\na\nend\n");
}
