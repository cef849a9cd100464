//! Graphs that keep running on a fleet.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{self, Child, Command, Stdio},
    time::Duration,
};

use jadeflow::{Client, Host, Reading, Timestamp, Topology};
use serde_json::Value;

use crate::support::{Outcome, Site, assert_mentions, eventually};

const START: u64 = 1_704_067_200;
const FLEET_OUTPUT: &str = ".jadeflow/hosts/cloud/outputs/totals/totals.csv";

/// Hourly totals over the fleet, and each node's own high readings.
const TOTALS: &str = "
    sources.power = { type = 'sensor', sensor = 'power', to = '2024-02-01' }
    steps.hourly = { type = 'window', input = 'power', size = '1h', by = [], aggregate = { n = 'count(*)', kw = 'sum(value)' } }
    steps.high = { type = 'filter', input = 'power', where = 'value >= 10' }
    sinks.totals = { type = 'file', input = 'hourly', path = 'totals.csv' }
    sinks.alerts = { type = 'file', input = 'high', path = 'alerts.csv' }";

/// Rows go from each node to the other, and their result to the cluster.
const PINNED: &str = "
    sources.hill = { type = 'sensor', sensor = 'power', run_on = 'school', to = '2024-02-01' }
    sources.port = { type = 'sensor', sensor = 'power', run_on = 'bakery', to = '2024-02-01' }
    steps.doubled = { type = 'map', input = 'hill', run_on = 'bakery', set = { value = '2 * value' } }
    steps.both = { type = 'union', input = ['port', 'doubled'], run_on = 'school' }
    steps.hourly = { type = 'window', input = 'both', size = '1h', by = [], aggregate = { n = 'count(*)', kw = 'sum(value)' } }
    sinks.totals = { type = 'file', input = 'hourly', path = 'totals.csv', run_on = 'north' }";

/// The `n` and `kw` of each line.
fn totals(csv: &str) -> Vec<String> {
    csv.lines()
        .skip(1)
        .map(|line| Vec::from_iter(line.split(',').skip(2).take(2)).join(","))
        .collect()
}

#[track_caller]
fn graph_once(site: &Site, holds: impl Fn(&Value) -> bool) -> Value {
    let graph = |outcome: &Outcome| outcome.json()["graphs"][0].clone();
    graph(&site.until("status --format json", |o| o.code == 0 && holds(&graph(o))))
}

#[track_caller]
fn assert_written(site: &Site, file: &str, wanted: &[String]) {
    eventually(|| {
        let found = totals(&fs::read_to_string(site.path(file)).unwrap_or_default());
        if found == wanted { Ok(()) } else { Err(format!("{} rows: {found:.9?}", found.len())) }
    });
}

/// Gives each node a reading of 1 every ten seconds, for so many hours.
fn write_history(site: &Site, hours: u64) {
    let rows = (0..hours * 360).map(|step| format!("{},1\n", START + step * 10));
    let text = format!("ts,kw\n{}", String::from_iter(rows));
    ["school.csv", "bakery.csv"].iter().for_each(|file| site.write(file, &text));
}

fn share_rows(site: &Site) {
    site.edit("topology.toml", "unit = 'kW'", "unit = 'kW'\nshare_rows = true");
}

#[test]
fn a_submitted_graph_merges_up_the_tiers_and_can_be_replaced_and_removed() {
    let mut site = Site::with_two_nodes("");
    site.write("totals.toml", TOTALS);
    site.spawn("all", "up");
    site.whole_answer("power");
    assert_mentions(&site.run("submit totals.toml").succeeded().stderr, &["running, in 4 parts"]);
    assert_eq!(
        graph_once(&site, |graph| graph["state"] == "finished" && graph["written"] == 5)["late"],
        0
    );
    assert_eq!(totals(&site.read(FLEET_OUTPUT)), ["2,6", "2,12", "2,18"]);
    let alerts = site.read(".jadeflow/hosts/bakery/outputs/totals/bakery/alerts.csv");
    assert_eq!(alerts.lines().count(), 3);

    site.run("submit totals.toml").succeeded();
    assert!(!site.path(&format!("{FLEET_OUTPUT}.previous")).exists(), "it was begun again");
    site.edit("totals.toml", "sum(value)", "max(value)");
    site.run("submit totals.toml").succeeded();
    assert_written(&site, FLEET_OUTPUT, &["2,5", "2,10", "2,15"].map(String::from));
    assert_eq!(totals(&site.read(&format!("{FLEET_OUTPUT}.previous"))).len(), 3);

    site.run("submit --remove totals").succeeded();
    assert!(graph_once(&site, |_| true).is_null());
    site.run("submit --remove totals").assert_refused(2, &["unknown graph \"totals\""]);
}

#[test]
fn a_node_that_is_away_holds_windows_open_and_kills_lose_and_repeat_nothing() {
    let mut site = Site::with_two_nodes("[graphs.totals]\ngraph = 'totals.toml'\n");
    site.write("totals.toml", TOTALS);
    write_history(&site, 700);
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "school"]);
    graph_once(&site, |graph| graph["parts"] == 3 && graph["state"] == "waiting");
    assert!(!site.path("totals.csv").exists());

    site.start(&["bakery"]);
    for host in ["north", "bakery", "cloud", "school"].repeat(3) {
        std::thread::sleep(Duration::from_millis(400));
        site.kill(host);
        site.start(&[host]);
    }
    assert_written(&site, "totals.csv", &vec!["720,720".to_owned(); 700]);
    assert_eq!(graph_once(&site, |graph| graph["state"] == "finished")["late"], 0);
    site.run("submit totals.toml").assert_refused(2, &["in the topology"]);
}

#[test]
fn a_sensor_that_died_long_ago_holds_no_window_open() {
    let mut site = Site::with_two_nodes("");
    let live = "type = 'simulator', interval = '1m', history = '3h'";
    site.edit("topology.toml", "type = 'file', path = 'school.csv'", live);
    site.write("totals.toml", &TOTALS.replace("to = '2024-02-01'", "idle = '1s'"));
    site.spawn("all", "up");
    site.whole_answer("power");
    site.run("submit totals.toml").succeeded();
    eventually(|| {
        let written = fs::read_to_string(site.path(FLEET_OUTPUT)).unwrap_or_default();
        if totals(&written).iter().any(|row| row.starts_with("60,")) {
            Ok(())
        } else {
            Err(written)
        }
    });
}

#[test]
fn pinned_steps_pass_rows_between_nodes_that_only_dial_out() {
    let mut site = Site::with_two_nodes("");
    share_rows(&site);
    site.write("pinned.toml", PINNED);
    write_history(&site, 400);
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "school", "bakery"]);
    site.whole_answer("power");
    site.run("submit pinned.toml").succeeded();
    site.kill("bakery");
    site.start(&["bakery"]);
    let output = ".jadeflow/hosts/north/outputs/pinned/totals.csv";
    assert_written(&site, output, &vec!["720,1080".to_owned(); 400]);
}

/// The namespaces that the script `slow-network` makes. They end with it.
struct SlowNetwork(Child);

impl SlowNetwork {
    fn new() -> Self {
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/slow-network"));
        script.arg(format!("jadeflow-{}", process::id()));
        let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let network = Self(script);
        assert_eq!(
            said.expect("it needs root, iproute2, vdeplug and vde-wirefilter").unwrap(),
            "ready"
        );
        network
    }

    fn end(&self, number: u8) -> Option<String> {
        Some(format!("jadeflow-{}-{number}", process::id()))
    }
}

impl Drop for SlowNetwork {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "makes network namespaces"]
fn jobs_and_graphs_finish_over_a_slow_and_lossy_network() {
    let network = SlowNetwork::new();
    let mut site = Site::with_two_nodes("[graphs.totals]\ngraph = 'totals.toml'\n");
    // The cluster's host is alone at one end, so every link crosses the wire.
    let topology = site.read("topology.toml");
    let topology = topology.replacen("127.0.0.1", "10.77.0.1", 1).replace("127.0.0.1", "10.77.0.2");
    site.write("topology.toml", &topology);
    share_rows(&site);
    site.write("totals.toml", TOTALS);
    site.write("pinned.toml", PINNED);
    write_history(&site, 100);
    site.run("certs").succeeded();
    site.namespace = network.end(2);
    site.start(&["north"]);
    site.namespace = network.end(1);
    site.start(&["cloud", "school", "bakery"]);

    let assert_answers = |site: &Site| {
        assert_eq!(site.whole_answer("power --agg sum")[0]["sum"], 72_000.0);
    };
    assert_answers(&site);
    site.until("submit pinned.toml", |outcome| outcome.code == 0);
    assert_answers(&site);
    site.kill("bakery");
    site.start(&["bakery"]);
    assert_written(&site, "totals.csv", &vec!["720,720".to_owned(); 100]);
    let output = ".jadeflow/hosts/north/outputs/pinned/totals.csv";
    assert_written(&site, output, &vec!["720,1080".to_owned(); 100]);
}

#[test]
fn a_graph_from_the_network_gets_neither_rows_nor_files_without_consent() {
    let mut site = Site::with_two_nodes("");
    site.spawn("all", "up");
    site.whole_answer("power");
    site.write("pinned.toml", PINNED);
    site.run("submit pinned.toml").assert_refused(1, &["share_rows = true"]);
    site.write("typo.toml", &PINNED.replace("run_on = 'north'", "run_on = 'nort'"));
    site.run("submit typo.toml").assert_refused(2, &["typo.toml:", "did you mean \"north\"?"]);
    site.write("escape.toml", &TOTALS.replace("'totals.csv'", "'../../../../../totals.csv'"));
    site.run("submit escape.toml").assert_refused(2, &["relative path"]);
    site.write("twice.toml", &TOTALS.replace("alerts.csv", "totals.csv"));
    site.run("submit twice.toml").assert_refused(2, &["both write totals.csv"]);
    site.write("packed.toml", &TOTALS.replace("alerts.csv", "alerts.csv.gz"));
    site.run("submit packed.toml").assert_refused(2, &["packed.toml:", "a sink writes CSV"]);
    assert!(!site.path("totals.csv").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn live_readings_close_windows_once_every_node_has_passed_them() {
    let site = Site::with_two_nodes("");
    for node in ["school", "bakery"] {
        site.edit(
            "topology.toml",
            &format!("type = 'file', path = '{node}.csv'"),
            "type = 'input'",
        );
    }
    site.write("totals.toml", &TOTALS.replace(", to = '2024-02-01'", ""));
    let topology = Topology::load(site.path("topology.toml")).unwrap();
    let host = Host::builder(topology.clone()).start().await.unwrap();
    let client = Client::connect(&topology).await.unwrap();
    client
        .submit("totals", &jadeflow::Graph::load(site.path("totals.toml")).unwrap())
        .await
        .unwrap();
    let send = async |node: &str, minutes: &[u64]| {
        let input = host.input(&format!("{node}/power")).unwrap();
        for minute in minutes {
            let time = Timestamp(0) + Duration::from_secs(START + minute * 60);
            input.send(Reading::at("", time, 1.0)).await.unwrap();
        }
        input.flush().await.unwrap();
    };
    send("school", &[0, 30, 70, 130]).await;
    send("bakery", &[10, 65]).await;
    assert_written(&site, FLEET_OUTPUT, &["3,3".to_owned()]);
    send("bakery", &[20]).await;
    assert_written(&site, FLEET_OUTPUT, &["3,3", "4,4"].map(String::from));
    send("bakery", &[61, 125]).await;
    assert_written(&site, FLEET_OUTPUT, &["3,3", "4,4", "3,3"].map(String::from));
    graph_once(&site, |graph| graph["late"] == 1 && graph["revised"] == 1);
    host.shutdown().await;
}

#[test]
fn a_standing_graph_meters_its_sensor_and_history_raises_no_alert() {
    let mut site = Site::with_two_nodes("");
    site.edit("topology.toml", "unit = 'kW'", "unit = 'kW'\nkind = 'mean-power'");
    site.write(
        "totals.toml",
        "sources.power = { type = 'sensor', sensor = 'power', to = '2024-02-01' }
         steps.used = { type = 'energy', input = 'power', size = '30m' }
         steps.daily = { type = 'window', input = 'used', size = '1d', by = [], aggregate = { n = 'count(*)', kwh = 'sum(energy)' } }
         steps.high = { type = 'threshold', input = 'power', above = 2 }
         sinks.totals = { type = 'file', input = 'daily', path = 'totals.csv' }
         sinks.alerts = { type = 'file', input = 'high', path = 'alerts.csv' }",
    );
    site.spawn("all", "up");
    site.whole_answer("power");
    site.run("submit totals.toml").succeeded();
    assert_written(&site, FLEET_OUTPUT, &["12,36".to_owned()]);
    assert!(!site.path(".jadeflow/hosts/bakery/outputs/totals/bakery/alerts.csv").exists());
}
