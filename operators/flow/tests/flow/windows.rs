//! Windows, beside a brute-force reference.

use std::collections::BTreeMap;

use jadeflow_flow::{Batch, Job, Plan, Registry, Selection, Step, Timestamp, reading};
use proptest::{collection::vec, prelude::*};
use serde_json::json;

use crate::support::seeded;

fn batch(rows: &[(String, i64, i32)]) -> Batch {
    let times = rows.iter().map(|row| Timestamp(row.1)).collect();
    let values = rows.iter().map(|row| f64::from(row.2)).collect();
    reading::batch(rows.iter().map(|row| &row.0).collect(), times, values)
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_job_is_the_same_however_rows_are_spread_over_nodes_and_batches(
        nodes in vec(vec(("[a-d]", -50..50_i64, -9..9), 0..40), 1..4),
        batch_rows in 1..50_usize,
    ) {
        let aggregate = json!({ "sum": "sum(value)", "max": "max(value)" });
        let window = json!({ "size": "10ns", "by": "key", "aggregate": aggregate });
        let plan = Plan {
            sources: vec![Selection::of("power").to_step("in")],
            steps: vec![Step::new("out", "window", &window).after("in")],
            sinks: vec![Step::new("answer", "answer", &json!({})).after("out")],
            ..Plan::default()
        };
        let job = || Job::new(&plan, &Registry::default()).unwrap();
        let mut master = job();
        for rows in &nodes {
            let mut node = job();
            for rows in rows.chunks(batch_rows) {
                node.push(0, &batch(rows), &"north".parse().unwrap()).unwrap();
            }
            master.merge(&node.into_partial().unwrap()).unwrap();
        }

        let mut expected = BTreeMap::new();
        for (key, time, value) in nodes.iter().flatten() {
            let group = expected.entry((time.div_euclid(10) * 10, key.as_str()));
            let (sum, max) = group.or_insert((0, *value));
            (*sum, *max) = (*sum + value, *value.max(max));
        }
        let table = master.finish().unwrap().remove(0);
        let found = table.rows().map(|row| {
            let number = |column: usize| row[column].number().unwrap() as i32;
            ((row[1].time().unwrap().0, row[0].text().unwrap()), (number(3), number(4)))
        });
        prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    }
}
