//! Real exports, against figures worked out elsewhere. `JADEFLOW_TEST_DATA` names their folder.

use std::{env, fs, path::PathBuf};

use jadeflow_flow::Timestamp;
use serde_json::{Value, json};

use crate::support::{assert_mentions, drain, open_file};

fn folder(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("JADEFLOW_TEST_DATA").expect("JADEFLOW_TEST_DATA is set")).join(name)
}

fn expected(name: &str) -> Value {
    let text = fs::read(folder(name).join("expected.json")).unwrap();
    serde_json::from_slice::<Value>(&text).unwrap()["files"].take()
}

fn check(name: &str, file: &str, mut settings: Value) {
    let expected = &expected(name)[file];
    settings["path"] = json!(file);
    settings["time"] = expected["time_columns"].clone();
    settings["value"] = expected["value_column"].clone();
    let (rows, rejects) = drain(open_file(&folder(name), settings).unwrap().as_mut()).unwrap();
    assert_eq!((json!(rows.len()), rejects.count), (expected["rows"].clone(), 0), "{file}");

    let valid: Vec<_> = rows.iter().filter_map(|row| row.split_once(' ')).collect();
    let values = || valid.iter().map(|(_, value)| value.parse::<f64>().unwrap());
    for (figure, found) in [
        ("valid", valid.len() as f64),
        ("sum", values().sum()),
        ("min", values().fold(f64::MAX, f64::min)),
        ("max", values().fold(f64::MIN, f64::max)),
    ] {
        let wanted = expected[figure].as_f64().unwrap();
        assert!((found - wanted).abs() <= wanted.abs() * 1e-7, "{file}: {figure} is {found}");
    }
    for (figure, (found, _)) in [("first_utc", valid[0]), ("last_utc", valid[valid.len() - 1])] {
        let wanted = expected[figure].as_str().unwrap().parse::<Timestamp>();
        assert_eq!(found.parse(), wanted, "{file}: {figure}");
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn grid_zones() {
    for file in expected("grid").as_object().unwrap().keys() {
        check("grid", file, json!({ "stamp": "end", "interval": "1h" }));
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_DATA"]
fn meter_exports_that_are_refused() {
    let refusal = |settings| {
        open_file(&folder("meters"), settings)
            .and_then(|mut file| drain(file.as_mut()))
            .unwrap_err()
    };
    let both_registers = json!({
        "path": "fluvius_15min.csv", "time": ["From (date)", "From (time)"], "value": "Volume"
    });
    assert_mentions(refusal(both_registers), &["column \"Register\" tells them apart"]);
}
