//! Feeds and sinks, against real brokers, meters and databases on loopback.

mod commands;
mod contracts;
mod http;
mod modbus;
mod mqtt;
mod own;
mod peers;
mod settings;
mod sinks;
mod web;

use serde_json::Value;

use crate::support::{Site, eventually, free_address};

/// One host, `pi`, with the node `house`.
struct House {
    site: Site,
}

impl House {
    /// `node` goes into the node's table.
    fn new(node: &str) -> Self {
        Self::of(&format!(
            "master.host = 'pi'\nclusters.home.host = 'pi'\nhosts.pi.address = '127.0.0.1:7400'\n\
             [nodes.house]\nhost = 'pi'\ncluster = 'home'\narea = 'home'\n{node}"
        ))
    }

    fn of(topology: &str) -> Self {
        let mut site = Site::empty();
        site.write("topology.toml", &topology.replace("127.0.0.1:7400", &free_address()));
        site.log_filter = "trace";
        Self { site }
    }

    fn started(mut self) -> Self {
        self.start();
        self
    }

    fn start(&mut self) {
        self.site.spawn("pi", "up");
    }

    /// Waits until a sensor's status is as `wanted`.
    #[track_caller]
    fn sensor(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let outcome = self.site.run("status --format json");
            let status: Value = serde_json::from_str(&outcome.stdout).unwrap_or_default();
            let sensors = status["clusters"][0]["nodes"][0]["sensors"].as_array();
            let sensor = sensors.into_iter().flatten().find(|it| it["name"] == name && wanted(it));
            sensor.cloned().ok_or_else(|| format!("{outcome:?} {}", self.site.read("pi.log")))
        })
    }

    #[track_caller]
    fn await_state(&self, sensor: &str, state: &str) -> Value {
        self.sensor(sensor, |it| it["state"] == state)
    }

    /// The latest rows of a stream, once there are at least so many.
    #[track_caller]
    fn tap(&self, stream: &str, at_least: usize) -> Vec<Value> {
        let rows = |text: &str| serde_json::from_str::<Vec<Value>>(text).unwrap_or_default();
        let command = format!("tap {stream} -n 1000 --format json");
        rows(
            &self
                .site
                .until(&command, |it| it.code == 0 && rows(&it.stdout).len() >= at_least)
                .stdout,
        )
    }

    /// Each of those rows' key and value, as `KEY=VALUE`.
    #[track_caller]
    fn readings(&self, sensor: &str, at_least: usize) -> Vec<String> {
        let show =
            |row: &Value| format!("{}={}", row["key"].as_str().unwrap_or_default(), row["value"]);
        self.tap(sensor, at_least).iter().map(show).collect()
    }

    /// Checks the log, the status and the store.
    #[track_caller]
    fn assert_never_shows(&self, secret: &str) {
        let outcomes = ["status", "status --format json", "check"].map(|it| self.site.run(it));
        let store = ["sqlite", "sqlite-wal"]
            .map(|it| self.site.read(&format!(".jadeflow/hosts/pi/store.{it}")));
        assert!(!store.concat().contains(secret), "it is in the store");
        let shown = format!("{outcomes:?} {}", self.site.read("pi.log"));
        assert!(!shown.contains(secret), "{shown}");
    }
}
