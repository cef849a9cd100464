//! The contract suite, on every built-in feed and sink that has another end.

use std::{collections::BTreeSet, fs::File, path::Path};

use jadeflow::{
    Zone,
    contract::{FeedRig, Rig, SinkRig, check_feed, check_sink},
    feed::{FeedSite, FeedType, OpenFeed},
    flow::{Mistakes, OpenSink, Settings, Step},
};
use serde_json::{Value, json};

use super::{peers::Peer, web::Server};
use crate::support::Site;

/// A connector's settings, its other end, and how to work that.
struct Bench<R, F> {
    kind: &'static str,
    settings: Value,
    other_end: R,
    work: F,
}

impl<R: Rig, F> Rig for Bench<R, F> {
    fn stop(&mut self) {
        self.other_end.stop();
    }

    fn start(&mut self) {
        self.other_end.start();
    }
}

impl<R: Rig, F: Fn(&mut R, &str)> FeedRig for Bench<R, F> {
    fn feed(&self) -> Box<dyn OpenFeed> {
        let (registry, mut mistakes) = (jadeflow::registry(), Mistakes::default());
        let site = FeedSite { id: "test".to_owned(), folder: Path::new(""), zone: &Zone::UTC };
        let feed = Settings::read(&self.settings, &["feed"], &mut mistakes, |settings| {
            let feed_type = registry.find_extension::<FeedType>("feed", self.kind).unwrap();
            let mut feed = feed_type.read(settings, &site)?;
            feed.add_sensor(settings).map(|_| feed)
        });
        mistakes.or_ok(feed).unwrap()
    }

    fn send(&mut self, value: u16) {
        (self.work)(&mut self.other_end, &value.to_string());
    }

    fn send_garbage(&mut self) -> bool {
        (self.kind != "modbus").then(|| (self.work)(&mut self.other_end, "{oops")).is_some()
    }
}

impl<R: Rig, F: Fn(&mut R) -> Vec<Value>> SinkRig for Bench<R, F> {
    fn sink(&self) -> Box<dyn OpenSink> {
        let (step, mut mistakes) =
            (Step::new("out", self.kind, &self.settings), Mistakes::default());
        let sink = jadeflow::registry().configure_sink(&step, Path::new(""), &mut mistakes);
        mistakes.or_ok(sink).unwrap()
    }

    fn received(&mut self) -> Vec<(String, f64)> {
        let pair =
            |row: &Value| (row["key"].as_str().unwrap().into(), row["value"].as_f64().unwrap());
        (self.work)(&mut self.other_end).iter().map(pair).collect()
    }
}

/// A program that prints a file, which an outage takes away.
struct Printed(Site);

impl Rig for Printed {
    fn stop(&mut self) {
        std::fs::remove_file(self.0.path("value")).unwrap();
    }

    fn start(&mut self) {}
}

#[test]
fn the_http_feed_keeps_the_contract() {
    let other_end = Server::start();
    let settings = json!({ "url": other_end.url, "every": "20ms" });
    let work = |server: &mut Server, text: &str| server.answer(200, text);
    check_feed(&mut Bench { kind: "http", settings, other_end, work });
}

#[test]
fn the_command_feed_keeps_the_contract() {
    let other_end = Printed(Site::empty());
    let settings = json!({ "command": ["cat", other_end.0.path("value")], "every": "20ms" });
    let work = |printed: &mut Printed, text: &str| printed.0.write("value", text);
    check_feed(&mut Bench { kind: "command", settings, other_end, work });
}

#[test]
#[ignore = "needs mosquitto"]
fn the_mqtt_feed_keeps_the_contract_in_both_versions() {
    for version in ["5", "3.1.1"] {
        let other_end = Peer::broker("").started();
        let settings = json!({ "broker": other_end.address, "topic": "meter", "version": version });
        let work = |broker: &mut Peer, text: &str| broker.publish("meter", text, &[]);
        check_feed(&mut Bench { kind: "mqtt", settings, other_end, work });
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_PYTHON, with pymodbus"]
fn the_modbus_feed_keeps_the_contract() {
    let (mut other_end, _) = Peer::meters("tcp", 0);
    let work = |meters: &mut Peer, text: &str| {
        meters.stop();
        *meters.line.last_mut().unwrap() = text.to_owned();
        meters.start();
    };
    work(&mut other_end, "1");
    let settings = json!({
        "address": other_end.address, "every": "20ms", "table": "holding", "register": 0, "format": "u16",
    });
    check_feed(&mut Bench { kind: "modbus", settings, other_end, work });
}

#[test]
fn the_webhook_sink_keeps_the_contract() {
    let other_end = Server::start();
    let settings = json!({ "url": format!("{}/{{key}}", other_end.url) });
    let work =
        |server: &mut Server| server.taken().iter().map(|it| it.body.parse().unwrap()).collect();
    check_sink(&mut Bench { kind: "webhook", settings, other_end, work });
}

#[test]
#[ignore = "needs mosquitto"]
fn the_mqtt_sink_keeps_the_contract_in_both_versions() {
    for version in ["5", "3.1.1"] {
        let other_end = Peer::broker("").started();
        let ear = ["-c", "-i", "ear", "-t", "out/+"];
        other_end.client("mosquitto_sub", &ear).arg("-E").status().unwrap();
        let heard = File::create(other_end.folder.path("heard")).unwrap();
        let mut ear = other_end.client("mosquitto_sub", &ear);
        let mut ear = ear.args(["-W", "300"]).stdout(heard).spawn().unwrap();
        // A broker that is stopped sends again what the listener had yet to acknowledge.
        let work = |broker: &mut Peer| {
            let (heard, mut seen) = (broker.folder.read("heard"), BTreeSet::new());
            heard
                .lines()
                .filter(|line| seen.insert(*line))
                .filter_map(|it| it.parse().ok())
                .collect()
        };
        let settings =
            json!({ "broker": other_end.address, "topic": "out/{key}", "version": version });
        check_sink(&mut Bench { kind: "mqtt", settings, other_end, work });
        ear.kill().unwrap();
        ear.wait().unwrap();
    }
}

#[test]
#[ignore = "needs influxd"]
fn the_influx_sink_keeps_the_contract() {
    let other_end = Peer::influxdb();
    let url = format!("http://{}", other_end.address);
    let settings = json!({ "url": url, "database": "town", "measurement": "power" });
    let work = |server: &mut Peer| {
        let rows = server.influxql("SELECT+*+FROM+power");
        rows.iter().map(|row| json!({ "key": row[1], "value": row[2] })).collect()
    };
    check_sink(&mut Bench { kind: "influx", settings, other_end, work });
}
