//! Files with no event time.

use jadeflow_connectors::GraphFile;
use jadeflow_flow::{Error, Schema, Type};
use serde_json::{Value, json};

use crate::support::{assert_mentions, drain, folder_with, open_with};

fn table(content: &str, settings: Value) -> Result<(Schema, Vec<String>), Error> {
    let folder = folder_with(content);
    let mut source = open_with(GraphFile::read_table, folder.path(), settings)?;
    let (rows, rejects) = drain(source.as_mut())?;
    assert_eq!(rejects.count, 0);
    Ok((source.schema().clone(), rows))
}

#[test]
fn a_table_has_types_and_keys_but_no_event_time() {
    let file = "meter,since,area\n1.0,2024-01-13,80.5\n2,,120\n";
    let (schema, rows) = table(file, json!({ "key": "meter" })).unwrap();
    let types = schema.fields.iter().map(|field| field.value_type);
    assert!(types.eq([Type::Text, Type::Time, Type::Number]));
    assert_eq!((schema.time, schema.keys), (None, vec![0]));
    assert_eq!(rows, ["1.0 2024-01-13T00:00:00Z 80.5", "2  120"]);
}

#[test]
fn rows_of_text_are_not_taken_for_a_header_or_units() {
    let clean = "meter,tariff,area\na,flat,north\nb,7,south\nc,night,east\n";
    let forms = [
        clean.to_owned(),
        clean.replace(',', ";"),
        format!("Tariffs\nExported,2024-02-01\n\n{clean}"),
        format!("Meter\n{clean}"),
        format!("sep=;\n{}", clean.replace(',', ";")),
    ];
    for form in forms {
        for settings in [json!({}), json!({ "key": "meter" })] {
            let rows = table(&form, settings).unwrap().1;
            assert_eq!(rows, ["a flat north", "b 7 south", "c night east"], "{form}");
        }
    }
}

#[test]
fn a_table_may_have_one_column_or_no_rows() {
    assert_eq!(table("meter\na\nb\n", json!({})).unwrap().1, ["a", "b"]);
    assert!(table("meter,tariff\n", json!({ "key": "meter" })).unwrap().1.is_empty());
}

#[test]
fn a_table_may_be_json_lines() {
    let file = "{\"meter\":1,\"tariff\":\"flat\"}\n";
    assert_eq!(table(file, json!({ "key": "meter", "format": "jsonl" })).unwrap().1, ["1 flat"]);
}

#[test]
fn a_table_takes_no_time() {
    assert_mentions(table("t\n2024-01-13\n", json!({ "time": "t" })).unwrap_err(), &["time"]);
}
