//! Tasks that run at each period or event.

use jadeflow::{Timestamp, Zone};

use super::{BILL, plant, started};
use crate::support::{Site, assert_mentions, eventually};

fn lines(site: &Site, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(site.path(file)).unwrap_or_default();
    text.lines().map(String::from).collect()
}

#[track_caller]
fn grown(site: &Site, file: &str, count: usize) -> Vec<String> {
    eventually(|| {
        Some(lines(site, file)).filter(|it| it.len() >= count).ok_or(site.read("north.log"))
    })
}

#[test]
fn a_periodic_task_outlasts_restarts_until_it_is_removed() {
    const FILE: &str = ".jadeflow/hosts/school/outputs/task.bill/bills.csv";
    let mut site = started(plant(""));
    let kept = BILL.replace("[sources]", "every = '50ms'\nlast = '50000d'\n[sources]");
    site.write(
        "bill.toml",
        &format!("{kept}[sinks]\nout = {{ type = 'file', input = 'bill', path = 'bills.csv' }}"),
    );
    site.until("submit bill.toml", |it| it.code == 0);
    grown(&site, FILE, 4);

    site.kill("north");
    site.terminate("school");
    let before = lines(&site, FILE).len();
    site.start(&["north", "school"]);
    let rows = grown(&site, FILE, before + 3);
    assert!(rows[0] == "cost" && rows[1..].iter().all(|row| row == "72"), "{rows:?}");
    let status = site.until("status --format json", |it| it.stdout.contains("p50_ms")).json();
    assert_eq!(status["tasks"][0]["class"], "time-sensitive");

    site.run("submit --remove bill").succeeded();
    site.terminate("north");
    site.start(&["north"]);
    site.whole_answer("power");
    assert_eq!(
        site.run("status --format json").succeeded().json()["tasks"].as_array().unwrap().len(),
        0
    );
}

#[test]
fn a_topologys_task_runs_at_the_readings_that_count_and_by_name() {
    let site = plant(
        "[tasks.surge]\ngraph = 'surge.toml'\nclass = 'time-sensitive'\ndeadline = '10m'\n\
         on = 'meter'\nwhen = 'value > 100'\n[tasks.bill]\ngraph = 'bill.toml'\n",
    );
    site.write(
        "surge.toml",
        "sources.meter = { type = 'sensor', sensor = 'power', run_on = 'school' }\n\
         steps.peak = { type = 'aggregate', input = 'meter', by = [], aggregate = { kw = 'max(value)', n = 'count(*)' } }\n\
         sinks.out = { type = 'file', input = 'peak', path = 'surges.csv', run_on = 'bakery' }",
    );
    site.run("check").succeeded();
    let site = started(site);
    site.run("bundle --client bob --admin").succeeded();
    assert_eq!(
        site.until("submit --task bill --format csv -t bob-client.bundle", |it| it.code == 0)
            .stdout,
        "cost\n72\n"
    );
    site.run("submit --remove surge").assert_refused(2, &["in the topology"]);

    // Readings that come before the node is watched start nothing, so they are sent until one does.
    let minute = std::cell::Cell::new(0);
    eventually(|| {
        let [low, high] = [0, 1].map(|_| minute.replace(minute.get() + 1) * 60 + 1_710_000_000);
        site.write("new.csv", &format!("ts,kw\n{low},7\n{high},500\n"));
        site.run("import new.csv --node school --sensor power --time ts --value kw").succeeded();
        site.path("surges.csv").exists().then_some(()).ok_or(site.read("north.log"))
    });
    assert_mentions(&grown(&site, "surges.csv", 2)[1], &["500,"]);
}

#[test]
fn periods_and_events_give_each_reading_once() {
    let live = "[nodes.school.sensors.live]\nsource = { type = 'simulator', meters = 1, interval = '100ms', history = '1s' }\n";
    let site = started(plant(live));
    let source = "sources.live = { type = 'sensor', sensor = 'live' }\nsinks.out = { type = 'file', input = 'live', path = 'out.csv' }";
    for (name, terms) in
        [("periods", "every = '300ms', lateness = '2s'"), ("events", "on = 'live'")]
    {
        site.write(
            "task.toml",
            &format!("task = {{ class = 'time-sensitive', deadline = '10m', {terms} }}\n{source}"),
        );
        site.until(&format!("submit task.toml --name {name}"), |it| it.code == 0);
    }
    for (name, place) in [("events", 0), ("periods", 1)] {
        let rows = grown(&site, &format!(".jadeflow/hosts/school/outputs/task.{name}/out.csv"), 30);
        let time = |row: &String| {
            Timestamp::parse(row.split(',').nth(1).unwrap(), &Zone::default()).unwrap()
        };
        let times = Vec::from_iter(rows[1..29].iter().map(time));
        let steps =
            Vec::from_iter(times.windows(2).map(|pair| pair[1].nanos_since(pair[0]) / 1_000_000));
        // A machine that stalls for longer than the lateness makes readings late, which is then counted.
        let late =
            site.until("status --format json", |it| it.stdout.contains("periods")).json()["tasks"]
                [place]["late"]
                .take();
        assert!(
            steps.iter().all(|step| *step == 100 || *step > 100 && late != 0),
            "{name}: {steps:?}"
        );
    }
}
