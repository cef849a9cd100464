//! What is promised under faults, on a fleet of six processes whose nodes are fed as Telegraf would.

mod clocks;
mod disks;
mod kills;
mod outages;
mod volume;
mod wire;

use std::{collections::BTreeMap, fs, thread, time::Duration};

use jadeflow::Timestamp;

use self::wire::Wire;
use crate::{
    support::{Site, eventually, free_address},
    writes::{TOKEN, post},
};

const HOSTS: [&str; 6] = ["cloud", "north", "south", "a", "b", "c"];
const NODES: [&str; 3] = ["a", "b", "c"];
const START: u64 = 1_704_067_200;
const TOTALS_FILE: &str = ".jadeflow/hosts/cloud/outputs/totals/totals.csv";

const TOTALS: &str = "
    sources.power = { type = 'sensor', sensor = 'power', lateness = '0s', patience = '1s' }
    steps.minutely = { type = 'window', input = 'power', size = '1m', by = ['key'], aggregate = { n = 'count(*)', kw = 'sum(value)' } }
    sinks.totals = { type = 'file', input = 'minutely', path = 'totals.csv' }
    sinks.seen = { type = 'file', input = 'power', path = 'seen.csv' }";

/// Sends one node's rows across a link as they are.
const COPY: &str = "
    sources.power = { type = 'sensor', sensor = 'power', run_on = 'a' }
    sinks.copy = { type = 'file', input = 'power', path = 'seen.csv', run_on = 'b' }";
const COPY_FILE: &str = ".jadeflow/hosts/b/outputs/copy/seen.csv";

/// A meter's number, the seconds since the start, and a value.
type Reading = (u32, u64, u32);
/// A count and a sum, by the window's start and the meter.
type Totals = BTreeMap<(String, String), (u32, u32)>;

/// The nodes `a` and `b` are in the north, and `c` in the south. Every link passes through a [`Wire`].
struct Fleet {
    site: Site,
    /// By the host to which each leads.
    wires: BTreeMap<&'static str, Wire>,
    /// Where each node takes writes.
    doors: BTreeMap<&'static str, String>,
}

impl Fleet {
    fn new() -> Self {
        let (site, mut wires, mut doors) = (Site::empty(), BTreeMap::new(), BTreeMap::new());
        let mut topology =
            "master.host = 'cloud'\nclusters = { north.host = 'north', south.host = 'south' }\n"
                .to_owned();
        for host in &HOSTS[..3] {
            let (bind, address) = (free_address(), free_address());
            topology += &format!("[hosts.{host}]\naddress = '{address}'\nbind = '{bind}'\n");
            wires.insert(*host, Wire::new(&address, &bind));
        }
        for (node, cluster) in NODES.into_iter().zip(["north", "north", "south"]) {
            let door = doors.entry(node).or_insert_with(free_address);
            topology += &format!(
                "[hosts.{node}]\nhttp = '{door}'\ntoken = 's3cret'\n\
                 [nodes.{node}]\nhost = '{node}'\ncluster = '{cluster}'\narea = '{node}'\n\
                 [nodes.{node}.sensors.power]\nshare_keys = true\nshare_rows = true\n\
                 source = {{ type = 'influx', measurement = 'power', field = 'kw', key = 'meter' }}\n"
            );
        }
        site.write("topology.toml", &topology);
        site.write("totals.toml", TOTALS);
        site.run("certs").succeeded();
        Self { site, wires, doors }
    }

    /// Starts every host, and the graph of totals.
    fn started(mut self) -> Self {
        self.site.start(&HOSTS);
        self.submit("totals.toml");
        self
    }

    fn submit(&self, graph: &str) {
        self.site
            .until(&format!("submit {graph}"), |it| it.code == 0 && !it.stderr.contains("waits"));
    }

    fn write(&self, node: &str, readings: &[Reading]) {
        write(&self.doors[node], readings);
    }

    /// Gives each node a reading of 1 in each of these minutes.
    fn write_minutes(&self, nodes: &[&str], minutes: std::ops::Range<u64>) {
        let readings = Vec::from_iter(minutes.map(|minute| (0, minute * 60, 1)));
        nodes.iter().for_each(|node| self.write(node, &readings));
    }

    /// The cells of each whole line of a file, but for its header.
    fn rows(&self, file: &str) -> Vec<Vec<String>> {
        let text = fs::read_to_string(self.site.path(file)).unwrap_or_default();
        let lines = text.split_inclusive('\n').skip(1).filter_map(|line| line.strip_suffix('\n'));
        lines.map(|line| line.split(',').map(String::from).collect()).collect()
    }

    #[track_caller]
    fn await_rows(&self, file: &str, count: usize) -> Vec<Vec<String>> {
        eventually(|| {
            Some(self.rows(file)).filter(|rows| rows.len() == count).ok_or(file.to_owned())
        })
    }

    /// The last revision of each window, where that is whole.
    fn totals(&self) -> Totals {
        let mut windows = BTreeMap::new();
        for row in self.rows(TOTALS_FILE) {
            let [key, start, _, n, kw, revision, status] = row.try_into().unwrap();
            let (revision, total) =
                (revision.parse::<u64>().unwrap(), (n.parse().unwrap(), kw.parse().unwrap()));
            let earlier = windows.insert((start, key), (revision, status, total));
            assert!(
                earlier.as_ref().is_none_or(|it| it.0 < revision),
                "{earlier:?} is followed by {revision}"
            );
        }
        windows
            .into_iter()
            .filter(|(_, row)| row.1 == "whole")
            .map(|(id, row)| (id, row.2))
            .collect()
    }

    /// Waits until the windows so far have these sums.
    #[track_caller]
    fn assert_sums(&self, wanted: &[u32]) {
        eventually(|| {
            let sums = Vec::from_iter(self.totals().into_values().map(|(_, kw)| kw));
            if sums == wanted { Ok(()) } else { Err(format!("{:?}", self.rows(TOTALS_FILE))) }
        });
    }
}

/// Sends readings until they are acknowledged.
fn write(door: &str, readings: &[Reading]) {
    let line = |(meter, second, kw): &Reading| {
        format!("power,meter=m{meter} kw={kw} {}\n", START + second)
    };
    let lines = String::from_iter(readings.iter().map(line));
    eventually(|| match post(door, "/write?precision=s", TOKEN, lines.as_bytes()) {
        Ok((204, _)) => Ok(()),
        Ok((503, reason)) => Err(reason),
        Ok(refusal) => panic!("a sender would drop its batch at {refusal:?}"),
        Err(cause) => Err(cause.to_string()),
    });
}

fn stamp(second: u64) -> String {
    (Timestamp(0) + Duration::from_secs(START + second)).to_string()
}

fn pause(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}
