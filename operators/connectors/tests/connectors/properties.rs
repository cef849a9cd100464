//! Seeded properties.

use jadeflow_connectors::CsvWriter;
use jadeflow_flow::{Polled, Rejects, Texts, Timestamp, Zone, reading};
use proptest::{collection::vec, num::f64, prelude::*};
use serde_json::json;

use crate::support::{drain, folder_with, lines, open_file, read, readings, run, seeded};

fn any_value() -> impl Strategy<Value = f64> {
    let decimal = (any::<i32>(), 0..9).prop_map(|(n, places)| f64::from(n) / 10_f64.powi(places));
    prop_oneof![decimal, f64::POSITIVE | f64::NEGATIVE | f64::NORMAL | f64::ZERO | f64::QUIET_NAN]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn what_is_written_reads_back(
        rows in vec(("[a-zé\"]([a-z;|\t\r\n\" ]{0,80},?[a-z\"])?", 1..1_i64 << 56, any_value()), 1..40),
        zone in prop_oneof!["UTC", "Europe/Paris", "Asia/Kathmandu"],
    ) {
        let keys = Texts::from_iter(rows.iter().map(|row| &row.0));
        let times = rows.iter().scan(0, |time, row| { *time += row.1; Some(Timestamp(*time)) });
        let batch = reading::batch(keys, times.collect(), rows.iter().map(|row| row.2).collect());
        let schema = jadeflow_flow::Schema { zone: zone.parse::<Zone>().unwrap(), ..reading::schema() };
        let mut writer = CsvWriter::new(Vec::new(), &schema).unwrap();
        writer.write(&batch).unwrap();
        let settings = json!({ "time": "time", "key": "key", "value": "value" });
        prop_assert_eq!(readings(writer.finish().unwrap(), settings), lines(&batch));
    }

    #[test]
    fn every_line_is_read_or_rejected(
        noise in vec("([0-9]{1,20}|2024-10-27|02:[0-9]{2}|[-+/.,:;TZe\"= é]|Jan|PM){1,12}", 1..12),
    ) {
        let rows = noise.iter().map(|noise| format!("{noise},x,1\n2024-01-01,x,{noise}\n"));
        let file = format!("t,k,v\n{}{}", "2024-01-01,x,1\n".repeat(40), rows.collect::<String>());
        let settings = json!({ "time": "t", "tz": "Europe/Paris", "decimal": ".", "date_order": "day-first" });
        let report = run(folder_with(&file).path(), settings, &[], "/dev/null").unwrap();
        prop_assert_eq!(report.read + report.rejected.count, file.lines().count() as u64 - 1);
    }

    #[test]
    fn arbitrary_bytes_give_no_readings(bytes in vec(any::<u8>(), 0..300)) {
        let outcome = read(bytes, json!({}));
        prop_assert!(outcome.is_err());
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn resuming_anywhere_yields_each_reading_once(
        count in 1..13_000_u64,
        stride in prop_oneof![Just(1_u64), Just(13_001)],
        polls in 0..5,
    ) {
        let row = |n: u64| match n * stride % 20_011 {
            second if second % 1000 == 999 => "never,m,0\n".to_owned(),
            second => format!("{},m{},{second}\n", 1_700_000_000 + second, second % 3),
        };
        let folder = folder_with(format!("t,k,v\n{}", (0..count).map(row).collect::<String>()));
        let open = || open_file(folder.path(), json!({ "key": "k" })).unwrap();

        let (mut first, mut rows, mut rejects) = (open(), Vec::new(), Rejects::default());
        for _ in 0..polls {
            if let Polled::Rows(batch) = first.poll(&mut rejects).unwrap() {
                rows.extend(lines(&batch));
            }
        }
        let mut second = open();
        prop_assert!(second.seek(&first.position()).unwrap());
        let (rest, later_rejects) = drain(second.as_mut()).unwrap();
        rows.extend(rest);
        prop_assert_eq!(rows.len() as u64 + rejects.count + later_rejects.count, count);
        prop_assert_eq!(rows, drain(open().as_mut()).unwrap().0);
    }
}
