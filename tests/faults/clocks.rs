//! A host whose clock jumps, by way of libfaketime.

use std::time::Duration;

use jadeflow::Timestamp;

use super::pause;
use crate::{support::eventually, writes::Edge};

impl Edge {
    fn with_false_clock() -> Self {
        let mut edge = Self::new("retention.age = '30d'");
        edge.set_clock("+0");
        let offset = edge.site.path("offset").display().to_string();
        edge.site.host_variables = vec![
            ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1".to_owned()),
            ("FAKETIME_TIMESTAMP_FILE", offset),
            ("FAKETIME_NO_CACHE", "1".to_owned()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".to_owned()),
        ];
        edge.started()
    }

    fn set_clock(&self, offset: &str) {
        self.site.write("next", offset);
        std::fs::rename(self.site.path("next"), self.site.path("offset")).unwrap();
    }

    /// Waits until it has this many readings from the minutes around now.
    #[track_caller]
    fn assert_recent(&self, count: u32) {
        let (now, margin) = (Timestamp::now(), Duration::from_mins(10));
        let query =
            format!("query power --from {} --to {} --format json", now - margin, now + margin);
        self.site.until(&query, |it| it.code == 0 && it.json()["rows"][0]["count"] == count);
        assert_eq!(self.totals()["count"], count);
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn a_host_that_boots_with_no_time_holds_unstamped_readings_until_its_clock_is_set() {
    let mut edge = Edge::with_false_clock();
    edge.site.terminate("edge");
    edge.set_clock("-400d");
    let edge = edge.started();
    edge.site.logged("edge", "the clock shows");
    let now = Timestamp::now().seconds() as u64;
    assert_eq!(edge.write(&format!("power,meter=a watts=1\npower,meter=b watts=1 {now}")), 204);
    edge.assert_recent(1);
    edge.set_clock("+0");
    edge.assert_recent(2);
}

#[test]
#[ignore = "needs libfaketime"]
fn what_a_feed_reads_before_the_clock_is_set_is_held_and_then_dated_right() {
    let mut edge = Edge::with_false_clock();
    edge.site.terminate("edge");
    edge.set_clock("-400d");
    let feed = "type = 'command', command = ['sh', '-c', 'echo 1; echo 2; sleep 600']";
    edge.site.edit(
        "topology.toml",
        "type = 'influx', measurement = 'power', field = 'watts', key = 'meter'",
        feed,
    );
    edge.site.start(&["edge"]);
    edge.site.logged("edge", "the clock shows");
    edge.site.until("status", |it| it.stdout.contains("ready"));
    edge.set_clock("+0");
    edge.assert_recent(2);
    edge.site.terminate("edge");
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_leaps_ahead_and_back_misdates_and_deletes_nothing() {
    let mut edge = Edge::with_false_clock();
    assert_eq!(edge.write("power,meter=a watts=1"), 204);
    edge.set_clock("+400d");
    assert_eq!(edge.write("power,meter=a watts=1"), 204);
    edge.site.kill("edge");
    edge.set_clock("+0");
    edge.started().assert_recent(2);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_is_far_ahead_at_boot_deletes_nothing_and_can_be_overruled() {
    let mut edge = Edge::with_false_clock();
    assert_eq!(edge.write("power,meter=a watts=1"), 204);
    let graph = "sources.power = { type = 'sensor', sensor = 'power', idle = '1s' }
        steps.high = { type = 'threshold', input = 'power', above = 500 }
        sinks.alerts = { type = 'file', input = 'high', path = 'alerts.csv' }";
    edge.site.write("alerts.toml", graph);
    edge.site.until("submit alerts.toml", |it| it.code == 0);
    edge.site.terminate("edge");
    edge.set_clock("+400d");
    let mut edge = edge.started();
    assert_eq!(edge.write("power,meter=a watts=10"), 204);
    // Retention has a turn every five seconds.
    pause(7000);
    edge.set_clock("+0");
    assert_eq!(edge.write("power,meter=a watts=100"), 204);
    assert_eq!(edge.totals()["sum"], 11);

    edge.site.terminate("edge");
    edge.site.spawn("edge", "up --host edge --trust-clock");
    let query =
        format!("query power --to {} --format json", Timestamp::now() + Duration::from_hours(1));
    edge.site.until(&query, |it| it.code == 0 && it.json()["rows"][0]["sum"] == 101);
    edge.site.logged("edge", "begins again from the stored history");
    assert_eq!(edge.write("power,meter=b watts=1000"), 204);
    let alerts = edge.site.path(".jadeflow/hosts/edge/outputs/alerts/school/alerts.csv");
    eventually(|| {
        std::fs::read_to_string(&alerts)
            .ok()
            .filter(|it| it.contains(",true,1000"))
            .ok_or(String::new())
    });
}
