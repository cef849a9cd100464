//! Seeded properties.

use jadeflow_connectors::CsvWriter;
use jadeflow_flow::{
    Batch, Field, Interner, Polled, Rejects, Schema, Texts, Timestamp, Type, Zone, reading,
};
use proptest::{collection::vec, num::f64, prelude::*};
use serde_json::json;

use crate::support::{drain, findings, folder_with, lines, open_file, read, readings, run, seeded};

fn any_value() -> impl Strategy<Value = f64> {
    let decimal = (any::<i32>(), 0..9).prop_map(|(n, places)| f64::from(n) / 10_f64.powi(places));
    prop_oneof![decimal, f64::POSITIVE | f64::NEGATIVE | f64::NORMAL | f64::ZERO | f64::QUIET_NAN]
}

fn written(schema: &Schema, batch: &Batch) -> String {
    let mut writer = CsvWriter::new(Vec::new(), schema).unwrap();
    writer.write(batch).unwrap();
    String::from_utf8(writer.finish().unwrap()).unwrap()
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
        let schema = Schema { zone: zone.parse::<Zone>().unwrap(), ..reading::schema() };
        let settings = json!({ "time": "time", "key": "key", "value": "value", "ahead": "40000d" });
        prop_assert_eq!(readings(written(&schema, &batch), settings), lines(&batch));
    }

    #[test]
    fn numbers_are_written_as_they_are_displayed(
        wholes in vec((any::<i64>(), 0..64, 0..5), 1..40),
        others in vec(any_value().prop_filter("null", |number| !number.is_nan()), 1..20),
    ) {
        let decimals = wholes.iter().map(|(whole, shift, places)| (whole >> shift) as f64 / 10_f64.powi(*places));
        let batch = Batch::new(vec![Vec::from_iter(decimals.chain(others)).into()]);
        let schema = Schema { fields: vec![Field::new("v", Type::Number)], ..Schema::default() };
        prop_assert_eq!(written(&schema, &batch), format!("v\n{}\n", lines(&batch).join("\n")));
    }

    #[test]
    fn times_are_written_as_they_are_displayed(
        start in prop_oneof![any::<i64>(), Just(i64::MIN), Just(i64::MAX), Just(1_729_900_000_000_000_000)],
        steps in vec((-9_999..30_000_i64, prop_oneof![Just(1), Just(1_000_000), Just(1_000_000_000)]), 1..200),
        zone in prop_oneof!["UTC", "Europe/Paris", "Europe/London", "Pacific/Apia", "America/St_Johns"],
    ) {
        let times = steps.iter().scan(Timestamp(start), |time, (count, unit)| {
            *time = Timestamp(time.0 / unit * unit).shifted(count * unit);
            Some(*time)
        });
        let (times, zone) = (Vec::from_iter(times), zone.parse::<Zone>().unwrap());
        let expected: String = times.iter().map(|time| format!("{}\n", time.in_zone(&zone))).collect();
        let schema = Schema { fields: vec![Field::new("t", Type::Time)], zone, ..Schema::default() };
        prop_assert_eq!(written(&schema, &Batch::new(vec![times.into()])), format!("t\n{expected}"));
    }

    #[test]
    fn numbers_are_read_as_the_standard_library_reads_them(
        cells in vec("-?(0|[1-9][0-9]{0,9})(\\.[0-9]{1,14})?|[-.0-9]{1,9}", 1..60),
    ) {
        let rows = cells.iter().enumerate().map(|(row, cell)| format!("{},{cell}\n", 1_700_000_000 + row));
        let file = format!("t,v\n1600000000,1.5\n{}", rows.collect::<String>());
        let (rows, _) = read(file, json!({ "time": "t", "value": "v", "decimal": "." })).unwrap();
        for (row, cell) in cells.iter().enumerate() {
            let time = Timestamp((1_700_000_000 + row as i64) * 1_000_000_000).to_string();
            let found = rows.iter().find_map(|line| line.strip_prefix(&time)?.trim().parse::<f64>().ok());
            // A minus may also follow its number.
            if !cell.ends_with('-') {
                prop_assert_eq!(found.map(f64::to_bits), cell.parse().ok().map(f64::to_bits), "{}", cell);
            }
        }
    }

    #[test]
    fn keys_keep_their_texts_in_any_order(
        stretches in vec((0..2500_usize, prop_oneof![Just(0), Just(1), 2..99_usize], 1..1500_usize), 1..6),
        padding in 0..40_usize,
    ) {
        let numbers = stretches.iter().flat_map(|&(from, step, count)| (0..count).map(move |n| (from + n * step) % 2500));
        let keys = Vec::from_iter(numbers.map(|number| format!("{number:m^padding$}")));
        let texts = Vec::from_iter(keys.iter().chain(&keys).map(String::as_bytes));
        let mut interner = Interner::default();
        let ids = interner.intern_all(&texts, |_| unreachable!());
        let one_by_one = Texts::from_iter(keys.iter().chain(&keys));
        prop_assert_eq!(ids, one_by_one.ids());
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
    fn every_shape_and_order_gives_the_same_readings(
        values in vec(vec(0..9999_u32, 6), 1..5),
        order in Just(Vec::from_iter(0..24_usize)).prop_shuffle(),
    ) {
        // Two meters are read every eight hours.
        let stamp = |day: usize, slot: usize| format!("2024-01-{} {:02}:00", 13 + day, 8 * slot);
        let cells = order.iter().filter(|cell| *cell / 6 < values.len()).map(|cell| (cell / 6, cell % 6));
        let cells = Vec::from_iter(cells.map(|(day, at)| (stamp(day, at % 3), ["a", "b"][at / 3], values[day][at])));
        let long = String::from_iter(cells.iter().map(|(t, k, v)| format!("{t},{k},{v}\n")));
        let document = serde_json::Value::from_iter(cells.iter().map(|(t, k, v)| json!({ "t": t, "k": k, "v": v })));
        let (mut meters, mut days) = ("t,a,b\n".to_owned(), "d,k,0:00,8:00,16:00\n".to_owned());
        for (day, v) in values.iter().enumerate().rev() {
            meters.extend((0..3).map(|slot| format!("{},{},{}\n", stamp(day, slot), v[slot], v[3 + slot])));
            let date = &stamp(day, 0)[..10];
            days += &format!("{date},a,{},{},{}\n{date},b,{},{},{}\n", v[0], v[1], v[2], v[3], v[4], v[5]);
        }
        let mut expected = Vec::from_iter(cells.iter().map(|(t, k, v)| format!("{k} {}:00Z {v}", t.replace(' ', "T"))));
        expected.sort();
        let keyed = json!({ "key": "k" });
        for (file, settings) in [
            (format!("t,k,v\n{long}"), keyed.clone()),
            (document.to_string(), keyed.clone()),
            (days, keyed),
            (meters, json!({ "value": "*" })),
        ] {
            let mut found = readings(&file, settings.clone());
            // A stable sort by key alone, so each series must have come in order.
            found.sort_by_key(|reading| reading.starts_with('b'));
            prop_assert_eq!(&found, &expected, "{}", file);
            prop_assert_eq!(findings(&file, settings).omitted().repeats, 0);
        }
    }

    #[test]
    fn a_broken_document_is_never_taken_for_a_whole_one(
        noise in "[\\[{\":,\\\\ \n0a]{0,6}",
        cut in 1..75_usize,
    ) {
        let whole = r#"[{"t":"2024-01-13","v":1},{"t":"2024-01-14","v":2},{"t":"2024-01-15","v":3}]"#;
        let outcome = read(format!("{}{noise}", &whole[..cut]), json!({}));
        prop_assert!(outcome.is_err() || outcome.is_ok_and(|(_, rejects)| rejects.count > 0));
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
