//! Models on a running fleet, and the commands `learn` and `drift`.

use std::{env, fmt::Write, fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Outcome, Site, assert_mentions, eventually, free_address};

const MODEL: &str = "[models.high]\nserver = 'cloud'\nsensor = 'power'\ntick = '1h'\n\
                     label = 'lead(value) > 50'\nfeatures = ['value']\npublish = 'high'\n";

/// Hourly readings that are high and low by turns, so that each gives away the next.
fn write_hours(site: &Site, node: &str, hours: std::ops::Range<u32>) {
    let row = |hour: u32| format!("{},{}\n", 1_704_067_200 + hour * 3600, hour % 2 * 80 + hour % 7);
    site.write(&format!("{node}.csv"), &format!("ts,kw\n{}", String::from_iter(hours.map(row))));
}

#[track_caller]
fn model_once(site: &Site, holds: impl Fn(&Value) -> bool) -> Value {
    let model = |outcome: &Outcome| outcome.json()["models"][0].take();
    model(
        &site.until("status --format json", |outcome| outcome.code == 0 && holds(&model(outcome))),
    )
}

#[test]
fn a_node_learns_while_cut_off_counts_once_on_its_return_and_gives_a_new_node_its_start() {
    let mut site = Site::with_two_nodes(MODEL);
    write_hours(&site, "school", 0..301);
    write_hours(&site, "bakery", 0..1);
    site.run("certs").succeeded();
    site.start(&["school"]);
    site.logged("school", "learns alone");
    site.start(&["cloud", "north"]);
    let model = model_once(&site, |model| model["predictions"] == 300);
    assert!(
        model["accuracy"].as_f64() > Some(0.95) && model["no_change_accuracy"] == 0.0,
        "{model}"
    );

    site.kill("school");
    write_hours(&site, "school", 0..401);
    site.start(&["school", "bakery"]);
    let model = model_once(&site, |m| m["predictions"] == 400 && m["synced_learners"] == 1);
    assert!(model["learners"] == 2 && model["bytes"].as_u64() > Some(0), "{model}");
    assert!(model["because"].is_string() && model["staleness_s"].is_number(), "{model}");

    // What the server has saved is there again, though the learners are not.
    let wal = ".jadeflow/hosts/cloud/store.sqlite-wal";
    eventually(|| site.read(wal).contains("model/1/high").then_some(()).ok_or(String::new()));
    ["school", "bakery", "cloud"].into_iter().for_each(|host| site.kill(host));
    site.start(&["cloud"]);
    model_once(&site, |model| model["silent_learners"].as_u64() > Some(0));
}

#[test]
fn sigterm_saves_a_model_at_once() {
    let mut site = Site::with_two_nodes(MODEL);
    write_hours(&site, "school", 0..301);
    site.spawn("all", "up");
    let predictions = model_once(&site, |model| model["predictions"] == 302)["predictions"].take();
    site.terminate("all");
    site.start(&["cloud"]);
    assert_eq!(
        model_once(&site, |model| model["learners"].is_number())["predictions"],
        predictions
    );
}

#[test]
fn a_model_reads_other_sensors_and_publishes_its_predictions() {
    let mut site = Site::with_two_nodes(
        "[nodes.school.sensors.sun]\ninterval = '2h'\nsource = { type = 'file', path = 'sun.csv' }\n\
         [models.usage]\nserver = 'cloud'\nsensor = 'power'\nwith = 'sun'\ntick = '1h'\n\
         model = 'ridge'\nlabel = 'value'\nfeatures = ['sun']\npublish = 'expected'\n",
    );
    let (mut power, mut sun) = ("ts,kw\n".to_owned(), "ts,lux\n".to_owned());
    for hour in 0..2000 {
        let (time, light) = (1_704_067_200 + hour * 3600, hour / 2 * 37 % 100);
        writeln!(power, "{time},{}", 500 - 3 * light).unwrap();
        if hour % 2 == 0 && hour != 1000 {
            writeln!(sun, "{time},{light}").unwrap();
        }
    }
    site.write("school.csv", &power);
    site.write("sun.csv", &sun);
    site.spawn("all", "up");
    let model = model_once(&site, |model| model["predictions"] == 1998);
    assert!(
        model["learners"] == 1 && model["skipped"] == 2 && model["accuracy"].as_f64() > Some(0.99),
        "{model}"
    );
    let query = "query expected --agg count,last --format json";
    let last = site.until(query, |outcome| outcome.json()["rows"][0]["count"] == 1997).json();
    assert!((last["rows"][0]["last"].as_f64().unwrap() - 311.0).abs() < 0.5, "{last}");
}

/// Both meters have the same noise, so one that was learned first would give the other away.
#[test]
fn history_is_learned_in_order_of_time_and_a_stamp_from_the_future_is_skipped() {
    let mut site = Site::with_two_nodes(&format!(
        "{}nodes = 'school'\n",
        MODEL.replace("['value']", "['epoch(time)']\nmodel = 'categorical'")
    ));
    let noise = |hour: u64| (hour * hour * hour).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 63;
    let rows = ["a", "b"].map(|meter| {
        let row = |hour| format!("{},{meter},{}\n", 1_704_067_200 + hour * 3600, noise(hour) * 80);
        String::from_iter((0..3000).map(row))
    });
    site.write("school.csv", &format!("ts,meter,kw\n4102444800,a,1\n{}", rows.concat()));
    // The source lets the stamp through, so that the learner meets it.
    let source = "path = 'school.csv', key = 'meter', ahead = '36500d'";
    site.edit("topology.toml", "path = 'school.csv'", source);
    site.spawn("all", "up");
    let model = model_once(&site, |model| model["predictions"] == 5998 && model["skipped"] == 1);
    assert!(model["accuracy"].as_f64() < Some(0.55), "{model}");
}

#[test]
fn a_retired_nodes_statistics_are_dropped() {
    let mut site = Site::with_two_nodes(MODEL);
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "school", "bakery"]);
    model_once(&site, |model| model["predictions"] == 4);
    ["school", "bakery"].into_iter().for_each(|node| site.kill(node));
    site.until("retire bakery", |outcome| outcome.code == 0);
    model_once(&site, |model| model["learners"] == 1);
    site.kill("north");
    site.until("retire north", |outcome| outcome.code == 0);
    model_once(&site, |model| model["learners"] == 0);
}

#[test]
fn every_policy_syncs_a_live_fleet() {
    let policies = ["fittest", "static", "all", "quorum", "deadline", "bounded", "async", "none"];
    let table = |policy| {
        MODEL
            .replace("models.high", &format!("models.{policy}"))
            .replace("publish = 'high'", &format!("sync = '{policy}'"))
    };
    let mut site = Site::with_two_nodes(&String::from_iter(policies.map(table)));
    ["school", "bakery"].into_iter().for_each(|node| write_hours(&site, node, 0..1501));
    site.spawn("all", "up");
    site.until("status --format json", |outcome| {
        let is_done = |model: &Value| {
            let is_synced = model["synced_learners"].as_u64() > Some(0);
            model["predictions"] == 3000 && is_synced == (model["sync"] != "none")
        };
        outcome.code == 0 && outcome.json()["models"].as_array().unwrap().iter().all(is_done)
    });
}

#[test]
fn a_model_that_the_binary_lacks_is_a_mistake_in_the_file() {
    let site = Site::with_two_nodes(&format!("{MODEL}model = 'gausian'\n"));
    for command in ["check", "up"] {
        site.run(command).assert_refused(2, &["topology.toml:", "did you mean \"gaussian\"?"]);
    }
}

fn labelled(rows: &str) -> Site {
    let site = Site::empty();
    site.write("rows.csv", &format!("day,heat,flat,state\n{rows}"));
    site
}

#[test]
fn learn_takes_text_labels_gaps_a_constant_feature_and_a_late_class() {
    let row = |index: u32| {
        let (heat, state) =
            [(10, "fine"), (50, "warm"), (90, "failed")][(index % (2 + index / 300)) as usize];
        let heat = if index % 100 == 7 { String::new() } else { (heat + index % 11).to_string() };
        format!("2024-01-01,{heat},1,{state}\n")
    };
    let site = labelled(&String::from_iter((0..600).map(row)));
    let command = "learn rows.csv --label state --learners 3 --format json";
    let outcome = site.run(command).succeeded();
    assert_mentions(&outcome.stderr, &["skipped 6 rows", "row 8", "\"heat\" is missing"]);
    let figures = outcome.json();
    assert_eq!((&figures["rows"], &figures["skipped"]), (&json!(594), &json!(6)));
    assert!(
        figures["accuracy"].as_f64() > Some(0.95) && figures["syncs"].as_u64() > Some(0),
        "{figures}"
    );
    assert_eq!(site.run(command).json(), figures);
    assert_ne!(site.run(&format!("{command} --seed 1")).json(), figures);
}

#[test]
fn learn_and_drift_say_what_they_cannot_use() {
    let site = labelled("2024-01-01,10,a,fine\n");
    let one_row = site.run("learn rows.csv --label state --ignore flat --format json").succeeded();
    assert_eq!(one_row.json()["accuracy"], 0.0);
    site.run("learn rows.csv --label state --model categorical").succeeded();
    for (arguments, parts) in [
        ("learn rows.csv --label stat", &["did you mean \"state\"?"][..]),
        ("learn rows.csv --label state", &["\"flat\" holds text", "--ignore"]),
        ("learn rows.csv --label state --ignore flat,heat", &["1 to 1024 features"]),
        ("learn rows.csv --label state --ignore flat --model ridge", &["\"state\" is text"]),
        ("learn rows.csv --label state --period 5", &["--period", "adaptive"]),
        ("drift rows.csv --value heat", &["rows.csv", "need 600"]),
    ] {
        site.run(arguments).assert_refused(2, parts);
    }
}

#[test]
fn drift_gives_the_papers_metrics_and_draws_its_curve() {
    let row = |index: u32| format!("2024-01-01,{},1,{}\n", index % 2, (index + index / 100) % 2);
    let site = labelled(&String::from_iter((0..3000).map(row)));
    let command =
        "drift rows.csv --label state --window 10 --max-age 90 --svg curve.svg --format json";
    let figures = site.run(command).succeeded().json();
    for metric in ["scf", "toi", "cou", "dsd"] {
        assert!(figures[metric].as_f64() > Some(0.0), "{figures}");
    }
    assert_eq!(
        site.read("curve.svg").matches("<circle").count(),
        figures["points"].as_array().unwrap().len()
    );
}

/// The nodes load their rows at once here. `benches/run learn` feeds them in real time.
#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn five_processes_learn_elec2_from_seven_sensors_each() {
    let data = env::var_os("JADEFLOW_TEST_DATA").expect("JADEFLOW_TEST_DATA is set");
    let text = fs::read_to_string(Path::new(&data).join("elec2/elec.csv")).unwrap();
    let (header, rows) = text.split_once('\n').unwrap();
    let (columns, mut site) = (Vec::from_iter(header.split(',')), Site::empty());
    let mut topology = format!(
        "hosts.cloud.address = '{}'\nmaster.host = 'cloud'\nclusters.all.host = 'cloud'\n\
         models.up = {{ server = 'cloud', sensor = 'class', tick = '30m', label = 'value', \
         with = {1:?}, features = {1:?} }}\n",
        free_address(),
        &columns[..6],
    );
    let nodes = ["a", "b", "c", "d", "e"];
    for (index, node) in nodes.into_iter().enumerate() {
        let own = rows.lines().zip(0..).skip(index).step_by(nodes.len());
        let own =
            own.map(|(row, tick): (_, u64)| format!("{},{row}\n", 1_000_000_800 + tick * 1800));
        site.write(&format!("{node}.csv"), &format!("ts,{header}\n{}", String::from_iter(own)));
        topology += &format!(
            "[hosts.{node}]\n[nodes.{node}]\nhost = '{node}'\ncluster = 'all'\narea = 'nsw'\n"
        );
        for column in &columns {
            let source = format!(
                "{{ type = 'file', path = '{node}.csv', time = 'ts', value = '{column}' }}"
            );
            topology += &format!("sensors.{column}.source = {source}\n");
        }
    }
    site.write("topology.toml", &topology);
    site.run("certs").succeeded();
    site.start(&["cloud"]);
    site.start(&nodes);
    let model = model_once(&site, |m| m["predictions"] == 45_312 && m["synced_learners"] == 5);
    assert!(model["accuracy"].as_f64() > Some(0.84), "{model}");
}
