//! Files as people save them.

use std::assert_matches;

use jadeflow_flow::Error;
use serde_json::json;

use crate::support::{assert_mentions, read, readings};

const CLEAN: &str = "time,site,load\n\
    2024-01-13 00:00,Zürich-Süd,1234.5\n\
    2024-01-13 00:15,Genève,0.25\n\
    2024-01-13 00:30,Genève,\n";
const READINGS: [&str; 3] = [
    "Zürich-Süd 2024-01-13T00:00:00Z 1234.5",
    "Genève 2024-01-13T00:15:00Z 0.25",
    "Genève 2024-01-13T00:30:00Z",
];

#[test]
fn untidy_files_give_the_clean_result() {
    let semicolons = CLEAN.replace(',', ";");
    let with_header = |header| CLEAN.replace("time,site,load", header);
    let forms = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n,,\n \n"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        CLEAN.replace("Genève", "=\"Genève\""),
        CLEAN.replace("2024-01-13", "13/01/2024"),
        CLEAN.replace("2024-01-13", "1/13/2024"),
        format!("\u{feff}{CLEAN}"),
        format!("Load report\nExported,2024-02-01\nSite,all\n\n{CLEAN}"),
        format!("\"{}", CLEAN.replace(',', "\",\"").replace('\n', "\"\n\"").trim_end_matches('"'))
            .replace("\n\"\"", "\n"),
        format!("sep=;\n{semicolons}"),
        semicolons.replace('.', ",").replace("1234", "1.234"),
        semicolons.replace('.', ",").replace("1234", "1\u{202f}234"),
        semicolons.replace("1234", "1'234"),
        with_header(" TIME , Site,LOAD "),
        with_header("time,site,load\n,,kW"),
        with_header("time,site,load\nUTC,name,[kW]"),
    ];
    for form in forms {
        assert_eq!(readings(&form, json!({ "key": "site" })), READINGS, "{form}");
        let named = json!({ "time": "time", "key": "site", "value": "load" });
        assert_eq!(readings(&form, named), READINGS, "{form}");
    }
}

#[test]
fn encodings_give_the_same_text() {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(bytes).collect()
    };
    let windows = encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned();
    for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows] {
        assert_eq!(readings(bytes, json!({ "key": "site" })), READINGS);
    }
    let unmarked = &utf16(u16::to_le_bytes)[2..];
    assert_mentions(read(unmarked, json!({})).unwrap_err(), &["`encoding`"]);
    assert_eq!(readings(unmarked, json!({ "key": "site", "encoding": "utf-16" })), READINGS);
}

#[test]
fn stamps_of_every_form_give_one_instant() {
    for stamp in [
        "2024-01-13T14:30:00Z",
        "2024-01-13t14:30z",
        "2024-01-13 14:30:00.0000000",
        "2024-01-13T15:30:00+01:00",
        "2024-01-13T15:30:00+01:00[Europe/Paris]",
        "2024-01-13 09:30:00 -0500",
        "2024-01-13 14:30:00 UTC",
        "2024/1/13 14:30",
        "20240113T143000Z",
        "202401131430",
        "13.01.2024 14:30",
        "1/13/24 2:30 PM",
        "1/13/2024, 2:30:00\u{202f}PM",
        "13.01.2024\u{a0}14:30",
        "13-Jan-2024 14:30",
        "January 13, 2024 2:30:00 pm",
        "1705156200",
        "1705156200.0",
        "1705156200000",
    ] {
        let file = format!("t;v\n{stamp};1\n");
        assert_eq!(readings(file, json!({})), ["2024-01-13T14:30:00Z 1"], "{stamp}");
    }
    let two_columns = "day,hour,v\n13/01/2024,23:00,1\n13/01/2024,24:00,2\n";
    assert_eq!(
        readings(two_columns, json!({})),
        ["2024-01-13T23:00:00Z 1", "2024-01-14T00:00:00Z 2"]
    );
}

#[test]
fn negatives_of_every_form_keep_their_sign() {
    for number in ["-1234.5", "−1234.5", "1234.5-", "1.234,5-", "(1234.5)", "(1,234.50)"] {
        let file = format!("t;v\n2024-01-13;{number}\n");
        assert_eq!(readings(file, json!({})), ["2024-01-13T00:00:00Z -1234.5"], "{number}");
    }
}

#[test]
fn doubtful_stamps_are_not_guessed() {
    for (stamp, fix) in [
        ("01/02/2024", "date_order"),
        ("24/01/15", "date_order"),
        ("45292.5", "epoch"),
        ("45292", "spreadsheet's day number"),
        ("2024011314", "epoch"),
        ("2024-01-13 00:00-05:00", "not a time"),
        ("2024-02-30", "not a time"),
        ("9999-01-01", "1678 to 2261"),
    ] {
        let file = format!("t,v\n{stamp},1\n");
        assert_mentions(read(file, json!({ "time": "t" })).unwrap_err(), &[fix]);
    }
    assert_eq!(
        readings("t,v\n60,1\n", json!({ "time": "t", "epoch": "s" })),
        ["1970-01-01T00:01:00Z 1"]
    );
}

#[test]
fn the_last_row_can_settle_the_date_order_and_the_decimal_mark() {
    let rows = (0..20_000).map(|key| format!("01/02/2024;m{key};1.234\n"));
    let open = format!("t;k;v\n{}", rows.collect::<String>());
    let first = |last: &str| readings(format!("{open}{last}"), json!({ "key": "k" })).remove(0);
    assert_eq!(first("13/02/2024;m0;0,5"), "m0 2024-02-01T00:00:00Z 1234");
    assert_eq!(first("02/13/2024;m0;0.5"), "m0 2024-01-02T00:00:00Z 1.234");

    let refusal = read(&open, json!({ "key": "k", "date_order": "day-first" })).unwrap_err();
    assert_mentions(refusal, &["in.csv:2", "\"1.234\"", "decimal = "]);
    let settled = json!({ "key": "k", "date_order": "month-first", "decimal": "," });
    assert_eq!(readings(&open, settled)[0], "m0 2024-01-02T00:00:00Z 1234");
}

#[test]
fn a_bad_row_costs_only_itself() {
    for (bad, reason) in [
        ("2024-01-02,a,oops", "\"oops\" in column \"v\" is not a number"),
        ("2024-01-02,a,inf", "is not a number"),
        ("2024-01-02,a,1.2.3", "is not a number"),
        ("2024-01-02,a,(-2)", "is not a number"),
        ("2024-01-02,a,-2-", "is not a number"),
        ("2024-01-02,a,(2", "is not a number"),
        ("soon,a,2", "is not a time"),
        (",a,2", "is not a time"),
        ("2024-01-02,,2", "no series"),
        ("2024-01-02,a,2,5", "expected 3 cells"),
        ("2024-01-02,a", "expected 3 cells"),
        ("2024-01-02,a,2,", "expected 3 cells"),
        ("2024-01-02,\"a,2", "quote"),
        ("2024-01-02,\"a\"b,2", "quote"),
    ] {
        let file =
            format!("t,k,v\r\n2024-01-01,a,1\r\n\r\n{bad}\r\n2024-01-03,a,3\r\n2024-01-04,a,4");
        let (rows, rejects) = read(file, json!({ "key": "k", "value": "v" })).unwrap();
        assert_eq!((rows.len(), rejects.count), (3, 1), "{bad}");
        assert_eq!(rejects.first[0].place, "in.csv:4");
        assert_mentions(&rejects.first[0].reason, &[reason]);
    }
}

#[test]
fn a_row_against_the_files_conventions_is_rejected() {
    let file = "t;v\n13/01/2024;0,5\n14/01/2024;1,5\n15/01/2024;2.5\n01/16/2024;3\n";
    let (rows, rejects) = read(file, json!({})).unwrap();
    assert_eq!(rows.len(), 2);
    assert_mentions(&rejects.first[0].reason, &["`decimal`"]);
    assert_mentions(&rejects.first[1].reason, &["`date_order`"]);
}

#[test]
fn a_repeated_header_hides_no_rows_above_it() {
    let file = "t,v\n2024-01-01,\n2024-01-02,\nt,v\n2024-01-03,3\n2024-01-04,4\n2024-01-05,5\n";
    let (rows, rejects) = read(file, json!({})).unwrap();
    assert_eq!((rows.len(), rejects.count), (5, 1));
}

#[test]
fn stray_quotes_swallow_no_rows() {
    let row = |second: u32| format!("{},a,1\n", 1_700_000_000 + second);
    let long = format!("t,k,v\n1600000000,\"a,1\n{}", (0..80_000).map(row).collect::<String>());
    let (rows, rejects) = read(long, json!({ "key": "k" })).unwrap();
    assert_eq!((rows.len(), rejects.count), (80_000, 1));

    let paired = "t,k,v\n2024-01-01,\"a,1\n2024-01-02,b,2\n2024-01-03,5\",3\n";
    let (rows, rejects) = read(paired, json!({ "key": "k" })).unwrap();
    assert_eq!(rows, ["b 2024-01-02T00:00:00Z 2", "5\" 2024-01-03T00:00:00Z 3"]);
    assert_eq!(rejects.first[0].place, "in.csv:2");
}

#[test]
fn lines_are_counted_across_blocks_and_inside_cells() {
    // Some padding puts the edge of a block between a CR and its LF.
    for padding in 0..16 {
        let rows = (0..9_000).map(|second| format!("{},a,1\r\n", 1_700_000_000 + second));
        let (padding, rows) = (" ".repeat(padding), rows.collect::<String>());
        let file = format!("t,k,v{padding}\r\n1600000000,\"a\r\nb\",1\r\n{rows}oops,a,1\r\n");
        assert_eq!(read(file, json!({})).unwrap().1.first[0].place, "in.csv:9004");
    }
}

#[test]
fn unreadable_files_are_refused_with_the_cause() {
    let refusal = |content: &str| read(content, json!({ "time": "t", "value": "v" })).unwrap_err();
    assert_mentions(refusal(""), &["in.csv is empty"]);
    assert_mentions(refusal("2024-01-01,1\n2024-01-02,2\n"), &["no header"]);
    let nothing_readable = refusal("t,v\nyesterday,1\ntoday,2\n");
    assert_matches!(nothing_readable, Error::Input(_));
    assert_mentions(nothing_readable, &["no row can be read", "in.csv:2", "yesterday"]);
    assert_mentions(refusal(&format!("t,v\n{}", "x".repeat(2 << 20))), &["in.csv:2", "1 MiB"]);
    assert_mentions(refusal(&format!("t,v{}\n", ",x".repeat(5000))), &["4096 columns"]);
    assert_mentions(read("t,v\n", json!({})).unwrap_err(), &["no rows, only a header"]);
    assert_eq!(readings("t,v\n", json!({ "time": "t" })), [""; 0]);
}
