//! Hosts inside an application.

use std::time::Duration;

use jadeflow::{Client, Host, Topology, Value, issue_certificates, sum};

use crate::support::Site;

async fn total(topology: &Topology, area: &str) -> f64 {
    let client = Client::connect(topology).await.unwrap();
    for _ in 0..600 {
        let answer = client.query("power").area(area).aggregate([sum("value")]).await;
        if let Some(answer) = answer.ok().filter(|answer| answer.is_complete()) {
            let [Value::Number(total)] = answer.table.column("sum").unwrap()[..] else { panic!() };
            return total;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the answer never became whole");
}

#[tokio::test(flavor = "multi_thread")]
async fn hosts_live_side_by_side_in_a_plain_tokio_program_and_start_again() {
    let site = Site::with_two_nodes("");
    let topology = Topology::load(site.path("topology.toml")).unwrap();
    issue_certificates(&topology).unwrap();
    for _ in 0..2 {
        let start = |name| tokio::spawn(Host::builder(topology.clone()).name(name).start());
        let mut hosts = Vec::new();
        for starting in ["school", "north", "cloud"].map(start) {
            hosts.push(starting.await.unwrap().unwrap());
        }
        assert_eq!(total(&topology, "north/hill").await, 6.0);
        for host in hosts {
            host.shutdown().await;
        }
    }
}

#[tokio::test]
async fn two_fleets_with_the_same_names_share_nothing() {
    let sites = [Site::with_two_nodes(""), Site::with_two_nodes("")];
    sites[1].write("school.csv", "ts,kw\n2024-01-01T00:00:00Z,70\n");
    let mut fleets = Vec::new();
    for site in &sites {
        let topology = Topology::load(site.path("topology.toml")).unwrap();
        fleets.push((Host::builder(topology.clone()).start().await.unwrap(), topology));
    }
    for ((_host, topology), expected) in fleets.iter().zip([36.0, 100.0]) {
        assert_eq!(total(topology, "north").await, expected);
    }
}
