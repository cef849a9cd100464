//! Right kWh with one command: from a file, from a fleet, and after an import.

use std::{env, fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    grid::grid,
    support::{Site, assert_mentions},
};

const START: u64 = 1_704_067_200;

/// A site that has the real exports, and what their jobs should give.
fn meters() -> (Site, Value) {
    let data = PathBuf::from(env::var_os("JADEFLOW_TEST_DATA").expect("JADEFLOW_TEST_DATA is set"));
    let site = Site::empty();
    std::os::unix::fs::symlink(data.join("meters"), site.path("meters")).unwrap();
    let mut expected: Value = serde_json::from_str(&site.read("meters/expected.json")).unwrap();
    (site, expected["jobs"].take())
}

#[track_caller]
fn rows(site: &Site, query: &str) -> Vec<Value> {
    let answer = site.run(&format!("query {query} --format json")).succeeded().json();
    answer["rows"].as_array().unwrap().clone()
}

fn starting<'a>(rows: &'a [Value], date: &str) -> &'a Value {
    rows.iter().find(|row| row["start"].as_str().unwrap().starts_with(date)).unwrap()
}

#[track_caller]
fn assert_near(found: &Value, expected: &Value) {
    let (found, expected) = (found.as_f64().unwrap(), expected.as_f64().unwrap());
    assert!((found - expected).abs() < 6e-5, "{found} is not {expected}");
}

#[track_caller]
fn assert_same_time(found: &Value, expected: &Value) {
    let time = |text: &Value| text.as_str().unwrap().parse::<jadeflow::Timestamp>().unwrap();
    assert_eq!(time(found), time(expected));
}

/// A file with a reading every so many minutes.
fn csv(minutes: u64, values: impl IntoIterator<Item = f64>) -> String {
    let rows =
        (0..).zip(values).map(|(step, value)| format!("{},{value}\n", START + step * minutes * 60));
    format!("ts,kw\n{}", String::from_iter(rows))
}

#[test]
fn energy_of_a_file_refuses_to_guess() {
    let site = Site::empty();
    site.write("meter.csv", &csv(30, [500.0; 4]));
    let query = |flags| site.run(&format!("query --file meter.csv --agg count,energy,peak{flags}"));
    query("").assert_refused(2, &["--kind", "--unit"]);
    query(" --kind mean-power --unit W").assert_refused(2, &["--stamp"]);
    query(" --kind gauge --unit Wh").assert_refused(2, &["counter or interval-energy"]);
    assert_eq!(
        query(" --kind mean-power --unit W --stamp start --format csv").succeeded().stdout,
        "count,energy,measured,estimated,peak,peak_at\n4,1,1,0,0.5,2024-01-01T00:00:00Z\n"
    );
    let held = query(" --kind gauge --unit W --max-gap 6m --format json").json();
    assert_near(&held["rows"][0]["energy"], &json!(0.2));
    site.run("query power --unit W").assert_refused(2, &["--file"]);
}

#[test]
fn two_meters_are_not_taken_for_one() {
    let site = Site::empty();
    let row = |hour: u64| {
        let time = START + hour * 3600;
        format!("a,{},{time}\nb,{},{}\n", 1000 + hour, 50 + hour, time + 5)
    };
    site.write("two.csv", &format!("entity_id,state,ts\n{}", String::from_iter((0..6).map(row))));
    let query = "--file two.csv --value state --kind counter --unit kWh --agg energy";
    site.run(&format!("query {query}")).assert_refused(2, &["\"entity_id\"", "--key"]);
    assert_eq!(rows(&site, &format!("{query} --key entity_id"))[0]["energy"], 10);
    assert_eq!(rows(&site, &format!("{query} --where entity_id='b'"))[0]["energy"], 5);
}

#[test]
fn days_add_up_to_their_month_across_a_fleet() {
    let mut site = Site::with_two_nodes("");
    site.edit("topology.toml", "unit = 'kW'", "unit = 'kWh'\nkind = 'counter'");
    // It steps back, and stays there across several midnights.
    let counter =
        |step: u32| f64::from(if (2000..7000).contains(&step) { 100_900 } else { 99_000 + step });
    site.write("school.csv", &csv(7, (0..9000).map(counter)));
    site.write("bakery.csv", &csv(50, (0..1300).map(f64::from)));
    site.spawn("all", "up");
    let ask =
        |range: &str| site.whole_answer(&format!("power --agg count,energy {range}"))[0].take();
    let month = ask("--from 2024-01-01 --to 2024-02-01");
    let days = (1..=31).map(|day| {
        let to = if day == 31 { "02-01".to_owned() } else { format!("01-{:02}", day + 1) };
        ask(&format!("--from 2024-01-{day:02} --to 2024-{to}"))
    });
    let sums = days.fold([0.0; 2], |[count, energy], day| {
        [count + day["count"].as_f64().unwrap(), energy + day["energy"].as_f64().unwrap()]
    });
    assert_eq!((&month["count"], &month["measured"]), (&json!(sums[0] as u64), &json!(1)));
    assert_near(&month["energy"], &json!(sums[1]));
    assert_near(&month["energy"], &json!(1999.0 + 31.0 * 24.0 * 60.0 / 50.0));
}

#[test]
fn a_peak_is_coincident_and_in_the_longest_interval() {
    let mut site = Site::with_two_nodes("");
    let stated = |node: &str, interval: &str| {
        site.edit(
            "topology.toml",
            &format!("'{node}.csv' }}"),
            &format!("'{node}.csv' }}\ninterval = '{interval}'"),
        );
    };
    stated("school", "15m");
    stated("bakery", "1h");
    site.edit("topology.toml", "unit = 'kW'", "unit = 'kW'\nkind = 'mean-power'");
    site.write("school.csv", &csv(15, [20.0, 0.0, 0.0, 0.0, 4.0, 4.0, 4.0, 4.0]));
    site.write("bakery.csv", &csv(60, [1.0, 3.0]));
    site.spawn("all", "up");
    let whole = site.whole_answer("power --agg peak");
    assert_eq!(whole, json!([{ "peak": 7, "peak_at": "2024-01-01T01:00:00Z" }]));
    assert_eq!(site.whole_answer("power --agg peak --area north/hill")[0]["peak"], 20);
    site.write("hourly.csv", &csv(60, [1.0; 4]));
    let import = site.run("import hourly.csv --node school --sensor power --stamp start");
    import.assert_refused(2, &["1h apart", "15m"]);
}

#[test]
fn importing_twice_changes_nothing_and_a_correction_replaces() {
    let mut site = Site::with_two_nodes("");
    site.run("certs").succeeded();
    site.start(&["cloud", "north", "school", "bakery"]);
    site.whole_answer("power");
    site.write(
        "old.csv",
        "Zeit;Leistung\n13.12.2023 10:00;1.500,0\n13.12.2023 11:00;oops\n13.12.2023 12:00;500,0\n",
    );
    let import = |site: &Site, flags: &str| {
        site.run(&format!("import old.csv --node school --sensor {flags}"))
    };
    let counts = |site: &Site| import(site, "power --unit W --format json").succeeded().json();
    assert_eq!(counts(&site), json!({ "read": 2, "changed": 2, "rejected": 1 }));
    assert_eq!(counts(&site)["changed"], 0);
    site.edit("old.csv", ";500,0", ";2.500,0");
    assert_eq!(counts(&site)["changed"], 1);

    site.kill("school");
    assert_mentions(&import(&site, "power").stderr, &["cannot be reached"]);
    site.start(&["school"]);
    assert_eq!(
        site.whole_answer("power --area north/hill --agg count,sum"),
        json!([{ "count": 5, "sum": 10 }])
    );
    import(&site, "powr").assert_refused(2, &["did you mean \"power\""]);
    import(&site, "power --unit kWh").assert_refused(2, &["the sensor's is kW"]);
}

#[test]
fn the_manual_s_graph_gives_a_bill() {
    let blocks =
        include_str!("../docs/energy.md").split("```").filter_map(|b| b.strip_prefix("toml"));
    let site = Site::empty();
    site.write("bill.toml", &String::from_iter(blocks));
    site.write("meter.csv", &csv(30, [2000.0; 4]).replace("kw", "watts"));
    site.write("prices.csv", &csv(60, [100.0, 300.0]).replace("kw", "eur"));
    site.run("run bill.toml").succeeded();
    assert!(site.read("bill.csv").ends_with(",4,0.8,0\n"), "{}", site.read("bill.csv"));
}

const ENEDIS: &str =
    "--file meters/enedis_load_curve.csv --kind mean-power --unit W --stamp end --interval 30m";

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn local_days_of_a_load_curve() {
    let (site, jobs) = meters();
    let days = rows(&site, &format!("{ENEDIS} --agg count,energy --every 1d --tz Europe/Paris"));
    for (date, expected) in jobs["local_days_enedis"]["days"].as_object().unwrap() {
        assert_eq!(starting(&days, date)["count"], expected["intervals"]);
        assert_near(&starting(&days, date)["energy"], &expected["kwh"]);
    }
    assert!(days.len() == 365 && days.iter().all(|day| day["measured"] == 1));
    let total = rows(&site, &format!("{ENEDIS} --agg energy"));
    assert_near(&total[0]["energy"], &jobs["local_days_enedis"]["total_kwh"]);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn monthly_peaks_of_quarter_hours() {
    let (site, jobs) = meters();
    let query = "--file meters/fluvius_15min.csv --where Register>'Offtake' --value Volume \
                 --kind interval-energy --unit kWh --stamp start --tz Europe/Brussels --agg count,energy,peak";
    let query = format!("{query} --time=From\u{a0}(date),From\u{a0}(time)");
    let (months, expected) =
        (rows(&site, &format!("{query} --every 1mo")), &jobs["monthly_peak_fluvius"]);
    for month in ["2023-10", "2023-11"] {
        assert_eq!(starting(&months, month)["count"], expected[month]["intervals"]);
        assert_near(&starting(&months, month)["peak"], &expected[month]["kw"]);
        assert_same_time(&starting(&months, month)["peak_at"], &expected[month]["start_utc"]);
    }
    let day = &rows(&site, &format!("{query} --from 2023-10-29 --to 2023-10-30"))[0];
    assert_eq!(day["count"], expected["day_2023-10-29"]["intervals"]);
    assert_near(&day["energy"], &expected["day_2023-10-29"]["kwh"]);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn peaks_of_minute_data_in_blocks_and_sliding() {
    let (site, jobs) = meters();
    let query = "--file meters/uci_household_power.txt --value Global_active_power --tz Europe/Paris \
                 --kind mean-power --unit kW --stamp start --agg max,peak";
    let (found, expected) = (&rows(&site, query)[0], &jobs["peak_15min_uci"]);
    assert_near(&found["peak"], &expected["block_kw"]);
    assert_near(&found["max"], &expected["one_minute_kw"]);
    assert_same_time(&found["peak_at"], &expected["start_utc"]);

    site.write(
        "sliding.toml",
        "sources.home = { type = 'file', path = 'meters/uci_household_power.txt' }
         steps.minutes = { type = 'energy', input = 'home', size = '1m', value = 'Global_active_power', kind = 'mean-power', unit = 'kW' }
         steps.quarters = { type = 'window', input = 'minutes', size = '15m', every = '1m', aggregate.kwh = 'sum(energy)' }
         steps.top = { type = 'aggregate', input = 'quarters', aggregate.kw = 'max(4 * kwh)' }
         sinks.out = { type = 'file', input = 'top', path = '-', format = 'jsonl' }",
    );
    assert_near(&site.run("run sliding.toml").succeeded().json()["kw"], &expected["sliding_kw"]);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn a_month_at_day_ahead_prices() {
    let (site, jobs) = meters();
    site.write(
        "bill.toml",
        r#"sources.meter = { type = 'file', path = 'meters/enedis_load_curve.csv', tz = 'Europe/Paris', stamp = 'end', interval = '30m' }
           sources.prices = { type = 'file', path = 'meters/entsoe_prices_pl_2022.csv', tz = 'Europe/Warsaw' }
           steps.used = { type = 'energy', input = 'meter', size = '30m', value = 'Valeur', kind = 'mean-power', unit = 'W' }
           steps.priced = { type = 'price', input = ['used', 'prices'], price = '"Day-ahead Price [EUR/MWh]"', per = 'MWh' }
           steps.months = { type = 'window', input = 'priced', size = '1mo', aggregate = { intervals = 'count(cost)', kwh = 'sum(energy)', eur = 'sum(cost)' } }
           steps.october = { type = 'filter', input = 'months', where = 'month(start) = 10' }
           sinks.out = { type = 'file', input = 'october', path = '-', format = 'jsonl' }"#,
    );
    let found = site.run("run bill.toml").succeeded().json();
    ["intervals", "kwh", "eur"]
        .iter()
        .for_each(|name| assert_near(&found[name], &jobs["price_join"][name]));
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn months_of_a_counter_with_glitches() {
    let (site, jobs) = meters();
    let query = "--file meters/home_assistant_history.csv --kind counter --unit kWh --agg energy";
    let months = rows(&site, &format!("{query} --every 1mo --tz Europe/Amsterdam"));
    for (month, kwh) in jobs["counter_months_home_assistant"]["kwh"].as_object().unwrap() {
        assert_near(&starting(&months, month)["energy"], kwh);
    }
    let total = (rows(&site, query)[0]["energy"].as_f64().unwrap() * 1000.0).round() / 1000.0;
    assert_eq!(jobs["counter_glitches_home_assistant"]["last_minus_first_kwh"], total);
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn the_coincident_peak_of_nine_zones() {
    let (mut site, ..) = grid();
    site.edit("topology.toml", "raw demand", "cleaned demand");
    site.spawn("all", "up");
    let data = PathBuf::from(env::var_os("JADEFLOW_TEST_DATA").unwrap());
    let expected = fs::read_to_string(data.join("grid/expected.json")).unwrap();
    let expected = serde_json::from_str::<Value>(&expected).unwrap()["coincident_peak"].take();
    let [states, all] = ["--by area:1 --timeout 1m", "--timeout 1m"]
        .map(|flags| site.whole_answer(&format!("demand --agg peak {flags}")));
    assert_eq!(states.as_array().unwrap().len(), 3);
    for row in states.as_array().unwrap().iter().chain([&all[0]]) {
        let expected = &expected[row["area"].as_str().unwrap_or("all")];
        assert_near(&row["peak"], &json!(expected["mw"].as_f64().unwrap() * 1000.0));
        assert_same_time(&row["peak_at"], &expected["start_utc"]);
    }
}
