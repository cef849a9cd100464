//! Hosts in network namespaces, with a wire between each two that can be narrowed.

use std::process::{self, Command};

use serde_json::Value;

use super::{placed, subtask};
use crate::support::Site;

const HOSTS: [&str; 4] = ["hub", "mill", "left", "right"];

/// The namespaces go with it.
struct Mesh;

impl Mesh {
    fn new() -> Self {
        let mesh = Self;
        for (number, host) in HOSTS.iter().enumerate() {
            let own = namespace(host);
            shell(&format!(
                "ip netns add {own}; ip -n {own} link set lo up; ip -n {own} address add {} dev lo",
                address(host)
            ));
            for other in &HOSTS[..number] {
                let theirs = namespace(other);
                shell(&format!(
                    "ip -n {own} link add {other} type veth peer name {host} netns {theirs}"
                ));
                for (from, to) in [(host, other), (other, host)] {
                    let (space, target, source) = (namespace(from), address(to), address(from));
                    shell(&format!(
                        "ip -n {space} link set {to} up; ip -n {space} route add {target} dev {to} src {source}"
                    ));
                }
            }
        }
        mesh
    }

    /// Gives 1 Mbit/s to the wires between some hosts, and frees the others.
    fn narrow(&self, is_narrow: impl Fn([&str; 2]) -> bool) {
        for (from, to) in
            HOSTS.into_iter().flat_map(|from| HOSTS.map(|to| (from, to))).filter(|(a, b)| a != b)
        {
            let rule = match is_narrow([from, to]) || is_narrow([to, from]) {
                true => "tbf rate 1mbit burst 16kb latency 200ms",
                false => "pfifo",
            };
            shell(&format!("tc -n {} qdisc replace dev {to} root {rule}", namespace(from)));
        }
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        for host in HOSTS {
            _ = Command::new("ip").args(["netns", "delete", &namespace(host)]).status();
        }
    }
}

fn namespace(host: &str) -> String {
    format!("jadeflow-{}-{host}", process::id())
}

fn address(host: &str) -> String {
    format!("10.78.0.{}", 1 + HOSTS.iter().position(|it| *it == host).unwrap())
}

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

/// The number of readings, once a run's step has been where it is `wanted`.
#[track_caller]
fn counted(site: &Site, file: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    let is_as_wanted = |run: &Value| wanted(subtask(&run["placement"], "total"));
    let run = site.until(&format!("submit {file} --format json"), |it| {
        it.code == 0 && is_as_wanted(&it.json())
    });
    run.json()["rows"][0]["n"].take()
}

#[test]
#[ignore = "needs root, for network namespaces"]
fn urgent_work_avoids_a_slow_link_batch_work_goes_behind_it_and_both_follow_it() {
    let (mesh, mut site) = (Mesh::new(), Site::empty());
    let rows =
        String::from_iter((0..5000).map(|minute| format!("{},1\n", 1_700_000_000 + minute * 60)));
    site.write("mill.csv", &format!("ts,kw\n{rows}"));
    let hosts = String::from_iter(
        HOSTS.map(|host| format!("hosts.{host}.address = '{}:7400'\n", address(host))),
    );
    site.write(
        "topology.toml",
        &format!(
            "{hosts}master.host = 'hub'\n\
             [clusters.plant]\nhost = 'hub'\nprobe_every = '1s'\ncompute = {{ left.speed = 100, right.speed = 100 }}\n\
             [nodes.mill]\nhost = 'mill'\ncluster = 'plant'\narea = 'plant'\nspeed = 0.01\n\
             sensors.power = {{ share_rows = true, source = {{ type = 'file', path = 'mill.csv' }} }}"
        ),
    );
    let graph = "sources.power = { type = 'sensor', sensor = 'power', hints.output = '100kB' }\n\
                 steps.total = { type = 'aggregate', input = 'power', aggregate.n = 'count(*)', hints.time = '1s' }";
    site.write(
        "urgent.toml",
        &format!("task = {{ class = 'time-sensitive', deadline = '1h' }}\n{graph}"),
    );
    site.write("batch.toml", &format!("task.class = 'batch'\n{graph}"));
    site.run("certs").succeeded();
    mesh.narrow(|[end, _]| end == "left");
    for host in HOSTS.into_iter().rev() {
        site.namespace = Some(namespace(host));
        site.start(&[host]);
    }

    for (slow, fast) in [("left", "right"), ("right", "left")] {
        mesh.narrow(|[end, _]| end == slow);
        placed(&site, "batch.toml", "total", slow);
        placed(&site, "urgent.toml", "total", fast);
        assert_eq!(counted(&site, "urgent.toml", |total| total["node"] == fast), 5000);
        assert_eq!(counted(&site, "batch.toml", |total| total["node"] == slow), 5000);
    }

    // Now only the direct way to the one server is slow.
    site.kill("right");
    mesh.narrow(|ends| ends == ["mill", "left"]);
    let is_relayed = |total: &Value| total["inputs"][0]["relay"] == "cluster plant";
    assert_eq!(counted(&site, "urgent.toml", is_relayed), 5000);
}
