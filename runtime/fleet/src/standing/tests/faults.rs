//! Steps that panic, and sinks that fail or refuse.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread,
};

use jadeflow_flow::{
    Appender, Batch, Error, OpenSink, Operator, Output, Placement, Position, Registry, Schema,
    Sink, Step, reading, reading::Kind,
};
use parking_lot::Mutex;
use serde_json::json;

use super::{Fleet, Reading, plan};
use crate::registration::HEARTBEAT;

/// Panics at a negative value, and counts how often that was its only row.
struct Touchy(Schema, Arc<AtomicU32>);

impl Operator for Touchy {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        output.emit(batch.clone())?;
        if reading::columns(&batch).2.iter().any(|value| *value < 0.0) {
            self.1.fetch_add(u32::from(batch.len() == 1), Ordering::Relaxed);
            panic!("a negative value");
        }
        Ok(())
    }

    fn placement(&self) -> Placement {
        Placement::Local
    }
}

/// Takes only values below 100.
#[derive(Clone, Default)]
struct Picky(Arc<Mutex<Vec<f64>>>);

impl OpenSink for Picky {
    fn open(&self, _: &Schema) -> Result<Box<dyn Sink>, Error> {
        Err(Error::Input("it is for standing graphs".to_owned()))
    }

    fn open_appender(&self, _: &Schema, _: Option<&Position>) -> Result<Box<dyn Appender>, Error> {
        Ok(Box::new(self.clone()))
    }
}

impl Appender for Picky {
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error> {
        let values = batches.iter().flat_map(|batch| reading::columns(batch).2);
        if values.clone().any(|value| *value >= 100.0) {
            return Err(Error::Input("too high".to_owned()));
        }
        self.0.lock().extend(values);
        Ok(Position(Vec::new()))
    }
}

fn readings(values: &[f64], first_minute: i64) -> Vec<Reading> {
    values.iter().zip(first_minute..).map(|(value, minute)| ("m", minute, *value)).collect()
}

fn values(fleet: &Fleet, file: &str) -> Vec<f64> {
    fleet.rows(file).iter().map(|row| row["value"].as_f64().unwrap()).collect()
}

fn rejected(fleet: &Fleet) -> Vec<String> {
    let text = fs::read_to_string(fleet.path("graph/a/rejected/a-1.csv")).unwrap();
    text.lines().skip(1).map(String::from).collect()
}

#[test]
fn a_row_that_panics_a_step_three_times_is_set_aside_and_the_others_pass_once() {
    let panics = Arc::new(AtomicU32::new(0));
    let counter = panics.clone();
    let registry = Registry::default().operator_from("touchy", move |_, build| {
        Some(Touchy(build.input.clone(), counter.clone()))
    });
    let mut fleet = Fleet::new(plan(&json!([["t", "touchy", "power", {}]])), Kind::Gauge, registry);
    fleet.commit("a", &readings(&[1.0, 2.0, -3.0, 4.0, -5.0, 6.0], 0));
    fleet.settle();
    assert_eq!(values(&fleet, "a/out.jsonl"), [1.0, 2.0, 4.0, 6.0]);
    assert_eq!((panics.load(Ordering::Relaxed), fleet.workers["a"].1.status().rejected), (6, 2));
    let row = |minute, value| {
        format!("step t,it panics: a negative value,\"m,2024-01-01T00:0{minute}:00Z,{value},a\"")
    };
    assert_eq!(rejected(&fleet), [row(2, -3), row(4, -5)]);
}

#[test]
fn rows_that_a_sink_refuses_for_good_go_to_the_reject_file() {
    let (sink, mut plan) =
        (Picky::default(), plan(&json!([["all", "filter", "power", { "where": "true" }]])));
    plan.sinks = vec![Step::new("out", "picky", &json!({})).after("all")];
    let taken = sink.0.clone();
    let registry = Registry::default().sink("picky", move |_, _| Some(Box::new(sink.clone())));
    let mut fleet = Fleet::new(plan, Kind::Gauge, registry);
    fleet.commit("a", &readings(&[1.0, 200.0, 3.0, 4.0, 5.0], 0));
    fleet.settle();
    assert_eq!(*taken.lock(), [1.0, 3.0, 4.0, 5.0]);
    assert_eq!(rejected(&fleet), ["sink out,too high,\"m,2024-01-01T00:01:00Z,200,a\""]);
}

#[test]
fn output_for_a_dead_sink_waits_on_disk_and_holds_up_no_other_sink() {
    let mut plan = plan(&json!([["all", "filter", "power", { "where": "true" }]]));
    plan.sinks
        .push(Step::new("other", "file", &json!({ "path": "dead/other.jsonl" })).after("all"));
    let mut fleet = Fleet::new(plan, Kind::Gauge, Registry::default());
    fs::create_dir(fleet.path("a/dead"))
        .and(fs::create_dir(fleet.path("a/dead/other.jsonl")))
        .unwrap();
    for (values, first_minute) in [([1.0, 2.0], 0), ([3.0, 4.0], 2)] {
        fleet.commit("a", &readings(&values, first_minute));
        fleet.restart("a");
        fleet.settle();
    }
    let status = fleet.workers["a"].1.status();
    assert!(status.trouble.is_some() && status.waiting_bytes > 0, "{status:?}");
    assert_eq!(values(&fleet, "a/out.jsonl"), [1.0, 2.0, 3.0, 4.0]);

    fs::remove_dir(fleet.path("a/dead/other.jsonl")).unwrap();
    thread::sleep(HEARTBEAT);
    fleet.settle();
    assert_eq!(values(&fleet, "a/dead/other.jsonl"), [1.0, 2.0, 3.0, 4.0]);
    let status = fleet.workers["a"].1.status();
    assert_eq!((status.trouble, status.waiting_bytes), (None, 0));
}
