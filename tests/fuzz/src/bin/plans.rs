//! The texts in a plan, and the state that its steps send up. The first byte says which.

#![no_main]

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use jadeflow_flow::{
    Area, Batch, Error, Expression, Field, Job, Length, Period, Plan, Step, Table, Texts,
    Timestamp, Type, Zone, codec, reading, standing::Item,
};
use jadeflow_fuzz::{NOW, REGISTRY};
use jadeflow_schedule::Slo;
use serde_json::json;

const AGGREGATES: [&str; 12] = [
    "count(*)",
    "sum(value)",
    "avg(value)",
    "min(value)",
    "max(time)",
    "stddev(value)",
    "last(value)",
    "time_of_max(value)",
    "time_weighted_avg(value)",
    "coincident_peak(value)",
    "time_of_coincident_peak(value)",
    "p95(value)",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| match input {
    [b't', text @ ..] => _ = str::from_utf8(text).map(read_texts),
    [b'e', text @ ..] => _ = str::from_utf8(text).map(evaluate),
    [b's', step, aggregate, edits @ ..] => _ = merge(&plan(*step, *aggregate), edits),
    [b'i', item @ ..] => _ = codec::decode::<Item>(item),
    _ => {}
});

fn read_texts(text: &str) {
    round_trip::<Timestamp>(text);
    round_trip::<Length>(text);
    round_trip::<Area>(text);
    round_trip::<Slo>(text);
    round_trip::<Period>(text);
}

/// Such values travel as text, so each must read as it is written.
fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

fn evaluate(text: &str) -> Result<(), String> {
    let mut schema = reading::schema();
    schema.add(Field::new("on", Type::Boolean))?;
    schema.zone = "Europe/Paris".parse()?;
    let expression = Expression::infer(text, &schema, None)?;
    let batch = Batch::new(vec![
        Texts::from_iter(["a/b", "", "İß%", "a/b"]).into(),
        vec![NOW, Timestamp::NULL, Timestamp::MIN, Timestamp::MAX].into(),
        vec![-1.5, f64::NAN, 0.0, f64::MAX].into(),
        vec![Some(true), None, Some(false), None].into(),
    ]);
    let column = expression.evaluate(&batch);
    assert_eq!((column.len(), column.value_type()), (batch.len(), expression.value_type()));
    assert!(column.values().filter_map(|value| value.number()).all(f64::is_finite));
    Ok(())
}

fn plan(step: u8, aggregate: u8) -> Plan {
    let (operator, mut settings) = match step % 5 {
        0 => ("aggregate", json!({ "by": [] })),
        1 => ("window", json!({ "size": "1h" })),
        2 => ("window", json!({ "size": "1h", "every": "30m" })),
        3 => ("window", json!({ "size": "1mo", "tz": "Europe/Paris" })),
        _ => ("session-window", json!({ "gap": "20m" })),
    };
    settings["aggregate"] = json!({ "a": AGGREGATES[usize::from(aggregate) % AGGREGATES.len()] });
    Plan {
        sources: vec![Step::new("in", "sensor", &json!({ "sensor": "power" }))],
        steps: vec![Step::new("cut", operator, &settings).after("in")],
        sinks: vec![Step::answer("cut")],
        ..Plan::default()
    }
}

/// Merges a node's true contribution and an edited copy, so that no seed depends on their format.
fn merge(plan: &Plan, mut edits: &[u8]) -> Result<(), Error> {
    let job = || Job::new(plan, &REGISTRY);
    let (mut node, area) = (job()?, "a".parse().map_err(Error::Input)?);
    let times = [0, 600, 4000].map(|seconds| NOW.shifted(Length::seconds(seconds).nanos()));
    let keys = Texts::from_iter(["a", "b", "a"]);
    node.begin(0, (&area, &Zone::UTC), reading::Meaning::default(), Timestamp::MAX)?;
    node.push(0, &reading::batch(keys, times.into(), vec![1.0, 2.5, -3.0]), &area)?;
    let partial = node.into_partial()?;

    let mut snapshots: Vec<Vec<u8>> = codec::decode(&codec::encode(&partial)?)?;
    let snapshot = &mut snapshots[0];
    while let [at, lengths, rest @ ..] = edits {
        let start = usize::from(*at).min(snapshot.len());
        let end = (start + usize::from(lengths >> 4)).min(snapshot.len());
        let inserted;
        (inserted, edits) = rest.split_at(usize::from(lengths & 15).min(rest.len()));
        snapshot.splice(start..end, inserted.iter().copied());
    }

    let (mut tier, mut top) = (job()?, job()?);
    tier.merge(&partial).expect("a true contribution is taken");
    tier.merge(&codec::decode(&codec::encode(&snapshots)?)?)?;
    top.merge(&tier.into_partial()?)?;
    top.finish()?.iter().flat_map(Table::rows).for_each(drop);
    Ok(())
}
