//! State from another host, which need not be as this one would have written it.

use jadeflow_flow::{
    Batch, Error, Job, Plan, Registry, Step, Texts, Timestamp, codec, standing::Item,
};
use serde::Serialize;
use serde_json::json;

/// Merges a contribution to an hourly window of `aggregate`, and finishes the job.
fn merge(aggregate: &str, snapshot: &[u8]) -> Result<(), Error> {
    let window = json!({ "size": "1h", "aggregate": { "a": aggregate } });
    let plan = Plan {
        sources: vec![Step::new("in", "sensor", &json!({ "sensor": "power" }))],
        steps: vec![Step::new("hours", "window", &window).after("in")],
        sinks: vec![Step::answer("hours")],
        ..Plan::default()
    };
    let mut job = Job::new(&plan, &Registry::default()).unwrap();
    job.merge(&codec::decode(&encoded(vec![snapshot])).unwrap())?;
    job.finish().map(drop)
}

fn encoded(value: impl Serialize) -> Vec<u8> {
    codec::encode(&value).unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_claimed_length_is_not_allocated() {
    // Untouched pages show only in the size of the address space.
    let peak_mib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let mut words = status.split_once("VmPeak:").unwrap().1.split_whitespace();
        words.next().unwrap().parse::<u64>().unwrap() >> 10
    };
    let (claim, before) = (encoded(1000_u64 << 20), peak_mib());
    let (key, measure, holds) = (&b"\0\0\0\x01"[..], b"\0\0\0\0\0\x01", b"\0\0\0\0\0\0");
    for start in [key, measure, holds] {
        assert!(merge("count(*)", &[start, &claim].concat()).is_err());
    }
    assert!(codec::decode::<Item>(&[b"\x01\0\0\x01\0", &claim[..]].concat()).is_err());
    assert!(peak_mib() - before < 900);
}

#[test]
fn a_held_row_must_have_the_columns_of_the_input() {
    let merge_held = |rows: &Batch| {
        let held = vec![Some((0_u32, Timestamp(0)..Timestamp(1)))];
        let holds = encoded((Texts::repeat("a", 1), held, rows));
        let (none, no_keys) = (Vec::<u8>::new(), Texts::repeat("", 0));
        let measures = vec![encoded(&none); 2];
        let snapshot =
            (Timestamp::MIN, &none, &none, no_keys, measures, serde_bytes::Bytes::new(&holds));
        merge("time_weighted_avg(value)", &encoded(snapshot))
    };
    let (text, time, value) = (Texts::repeat("a", 1), vec![Timestamp(0)], vec![1.0]);
    let rows = Batch::new(vec![text.clone().into(), time.into(), value.into(), text.into()]);
    merge_held(&rows).unwrap();
    assert!(merge_held(&Batch::new(rows.select(&[0, 2, 1, 3]))).is_err());
}
