//! A year of demand in nine US grid zones, against figures worked out with pandas.

use std::{env, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{Site, free_address};

const QUERY: &str = "demand --by area --agg count,sum,min,max";

/// A site with the zones' topology, its hosts, and the rows that `QUERY` should give.
pub fn grid() -> (Site, Vec<String>, Value) {
    let data = PathBuf::from(env::var_os("JADEFLOW_TEST_DATA").expect("JADEFLOW_TEST_DATA is set"));
    let folder = data.join("grid").canonicalize().unwrap();
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    let expected: Value = serde_json::from_str(&read("expected.json")).unwrap();

    let mut topology = format!(
        "name = 'grid'\n[hosts.cloud]\naddress = '{}'\n[master]\nhost = 'cloud'\n\
         [models.rising]\nserver = 'cloud'\nsensor = 'demand'\ntick = '1h'\nlabel = 'lead(value) > value'\n\
         features = ['value / lag(value) - 1', 'lag(value, 23) / lag(value, 24) - 1']\n",
        free_address()
    );
    let (mut hosts, mut rows) = (vec!["cloud".to_owned()], Vec::new());
    for line in read("zones.csv").lines().skip(1) {
        let [zone, state, tz] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        if !hosts.iter().any(|host| host == state) {
            let address = free_address();
            topology += &format!("[hosts.{state}]\naddress = '{address}'\n");
            topology += &format!("[clusters.{state}]\nhost = '{state}'\n");
            hosts.push(state.to_owned());
        }
        topology += &format!(
            "[hosts.{zone}]\n[nodes.{zone}]\nhost = '{zone}'\ncluster = '{state}'\n\
             area = '{state}/{zone}'\ntz = '{tz}'\n[nodes.{zone}.sensors.demand]\n\
             kind = 'mean-power'\nunit = 'MW'\nsource = {{ type = 'file', path = '{}/{zone}.csv', \
             time = 'date_time', value = 'raw demand (MW)', tz = 'UTC', stamp = 'end', interval = '1h' }}\n",
            folder.display()
        );
        hosts.push(zone.to_owned());
        let figure = |name| expected["files"][format!("{zone}.csv")][name].as_f64().unwrap() as i64;
        let [count, sum, min, max] = ["valid", "sum", "min", "max"].map(figure);
        let area = format!("{state}/{zone}");
        rows.push(json!({ "area": area, "count": count, "sum": sum, "min": min, "max": max }));
    }
    rows.sort_by_key(|row| row["area"].to_string());
    let site = Site::empty();
    site.write("topology.toml", &topology);
    (site, hosts, rows.into())
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn thirteen_processes_give_the_expected_figures_learn_and_survive_a_dead_node() {
    let (mut site, hosts, expected) = grid();
    assert_eq!(hosts.len(), 13);
    site.run("certs").succeeded();
    site.start(&hosts.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(site.whole_answer(QUERY), expected);

    let status = site.until("status --format json", |outcome| {
        let model = &outcome.json()["models"][0];
        model["synced_learners"] == 9 && model["predictions"].as_u64() > Some(9 * 8600)
    });
    let accuracy = |name| status.json()["models"][0][name].as_f64().unwrap();
    assert!(accuracy("accuracy") > accuracy("no_change_accuracy"), "{status:?}");

    site.kill("ERCO-COAS");
    site.kill("texas");
    site.start(&["texas"]);
    site.until(&format!("query {QUERY} --timeout 2s --format json"), |outcome| {
        assert_ne!(outcome.code, 0);
        outcome.code == 3 && outcome.json()["missing"] == json!(["texas/ERCO-COAS"])
    });
    site.start(&["ERCO-COAS"]);
    assert_eq!(site.whole_answer(QUERY), expected);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn one_process_gives_the_same_figures() {
    let (mut site, _, expected) = grid();
    site.spawn("all", "up");
    assert_eq!(site.whole_answer(QUERY), expected);
}
