//! What feeds make of messages.

use std::sync::Arc;

use jadeflow_connectors::feed::{Delivered, Inbox, Layout, Message, Moment, Treatment};
use jadeflow_flow::{Mistakes, Settings, Timestamp, Zone, reading};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

fn read(settings: &Value, message: &str, now: &str) -> Delivered {
    let mut mistakes = Mistakes::default();
    let pick = Settings::read(settings, &["source"], &mut mistakes, |settings| {
        Some(Layout::read(settings, &Zone::UTC).pick(settings, &[]))
    });
    let now = Moment { time: Timestamp::parse(now, &Zone::UTC).unwrap(), doubt: None };
    let mut inbox = Inbox::new(Treatment::default(), Arc::new(move || now));
    let message = Message::new("test", message.as_bytes(), Some(now));
    mistakes.or_ok(pick).unwrap().read(&message, &[], &mut inbox);
    inbox.take()
}

#[test]
fn the_hour_that_the_clocks_show_twice_is_told_by_when_a_message_comes() {
    let settings = json!({ "value": "kw", "time": "t", "tz": "Europe/Berlin" });
    for now in ["2024-10-27T00:30:00Z", "2024-10-27T01:30:00Z"] {
        let delivered = read(&settings, r#"{"t":"2024-10-27T02:30:00","kw":1}"#, now);
        assert_eq!(reading::columns(&delivered.readings).1[0].to_string(), now);
    }
}

#[test]
fn records_that_would_replace_each_other_are_rejected() {
    let (records, now) = (r#"[{"id":"a","kw":1},{"id":"b","kw":2}]"#, "2024-01-01");
    assert_eq!(read(&json!({ "value": "kw" }), records, now).rejects.count, 1);
    let delivered = read(&json!({ "value": "kw", "key": "id" }), records, now);
    assert_eq!((delivered.readings.len(), delivered.rejects.count), (2, 0));
}

fn objects() -> impl Strategy<Value = Value> {
    let number = (-1e9..1e9_f64).prop_map(Value::from);
    let nested = number.prop_recursive(3, 30, 4, |inner| {
        let members = vec((select(vec!["a", "ab", "0", "1", "x:y"]), inner.clone()), 0..4);
        prop_oneof![vec(inner, 0..3).prop_map(Value::from), members.prop_map(Value::from_iter)]
    });
    nested.prop_map(|inner| json!({ "top": inner }))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

    #[test]
    fn a_path_finds_what_a_json_pointer_does(
        message in objects(),
        steps in vec(select(vec!["a", "ab", "0", "1", "x:y"]), 0..3),
    ) {
        let steps = [vec!["top"], steps].concat();
        let delivered = read(&json!({ "value": steps.join(".") }), &message.to_string(), "2024-01-01");
        let found = message.pointer(&format!("/{}", steps.join("/")));
        prop_assert_eq!(reading::columns(&delivered.readings).2, Vec::from_iter(found.and_then(Value::as_f64)));
        prop_assert_eq!(delivered.rejects.count, u64::from(found.is_some_and(|it| !it.is_number())));
    }
}
