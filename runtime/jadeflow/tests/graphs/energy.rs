//! The energy steps: what counters, clocks and gaps do, and that no kWh is made or lost.

use jadeflow::{
    Alert, Graph, Harness, Key, Kind, Metering, Row, Stream, Timestamp, Value, flow::RowWriter, sum,
};
use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::json;

use crate::{
    driver::{Event, Trial, hand_fed, play},
    support::{AREAS, Reading, SECOND, seeded},
};

const MINUTE: i64 = 60 * SECOND;
const NULL: f64 = f64::NAN;

#[derive(Row, Debug)]
struct Window {
    start: Timestamp,
    energy: f64,
    measured: f64,
    estimated: f64,
}

#[derive(Row, Debug)]
struct Total {
    area: Key,
    key: Key,
    sum: Option<f64>,
}

fn minute(minutes: i64) -> Timestamp {
    Timestamp(minutes * MINUTE)
}

fn series(key: &str, readings: impl IntoIterator<Item = (i64, f64)>) -> Vec<Reading> {
    let reading = |(minutes, value): (i64, f64)| Reading {
        area: AREAS[0].into(),
        key: key.into(),
        time: minute(minutes),
        value: Some(value).filter(|value| !value.is_nan()),
    };
    readings.into_iter().map(reading).collect()
}

fn hourly(values: &[f64]) -> Vec<Reading> {
    series("m", (0..).step_by(60).zip(values.iter().copied()))
}

/// What `build` makes of some readings, given one by one, each with a watermark and a restart.
fn outcome<T: Row>(rows: &[Reading], build: impl Fn(&Stream<Reading>) -> Stream) -> Vec<T> {
    let sources = hand_fed::<1>(&Graph::new());
    let events = rows.iter().flat_map(|row| {
        [
            Event::Push { input: 0, rows: vec![row.clone()] },
            Event::Advance(row.time),
            Event::Restart,
        ]
    });
    let (found, late) = play(&sources, &build(&sources[0]).typed(), &Vec::from_iter(events));
    assert_eq!(late, 0);
    found
}

fn windows(rows: &[Reading], kind: Kind, size: &str) -> Vec<Window> {
    let unit = if matches!(kind, Kind::Gauge | Kind::MeanPower) { "kW" } else { "kWh" };
    outcome(rows, |readings| readings.energy(size, Metering::of("value", kind, unit)))
}

#[track_caller]
fn assert_close(found: impl IntoIterator<Item = f64>, expected: &[f64]) {
    let found = Vec::from_iter(found);
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-9 || a.is_nan() && b.is_nan();
    let are_close = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(are_close, "{found:?} is not {expected:?}");
}

#[track_caller]
fn assert_counts(values: &[f64], by_hour: &[f64]) {
    assert_close(windows(&hourly(values), Kind::Counter, "1h").iter().map(|w| w.energy), by_hour);
}

/// Each row's cells as numbers, with times in minutes.
fn numbers<T: Row>(rows: &[T]) -> Vec<f64> {
    let mut writer = RowWriter::default();
    rows.iter().for_each(|row| writer.push(row));
    let batch = writer.take();
    let number = |cell| match cell {
        Value::Time(time) => (time.0 / MINUTE) as f64,
        Value::Boolean(truth) => f64::from(truth),
        cell => cell.number().unwrap_or(NULL),
    };
    (0..batch.len())
        .flat_map(|row| batch.columns().iter().map(move |c| number(c.get(row))))
        .collect()
}

#[test]
fn a_counter_that_drops_out_has_not_been_reset() {
    assert_counts(&[3.737, NULL, 0.0, 3.746], &[0.003; 3]);
    assert_counts(&[500.0, 501.0, 0.0, 0.0, 504.0], &[1.0; 4]);
    assert_counts(&[500.0, 501.0, 0.0, 0.0, 0.0, 505.0, 506.0], &[1.0, 0.0, 0.0, 0.0, 4.0, 1.0]);
}

#[test]
fn a_counter_that_steps_back_resumes_from_its_highest_value() {
    let values = [100.0, 101.0, 100.9, 100.9, 100.9, 100.95, 102.0];
    assert_counts(&values, &[1.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn a_spike_is_ignored_and_is_not_the_highest_value() {
    assert_counts(&[100.0, 101.0, 5000.0, 103.0, 104.0, 105.0], &[1.0; 5]);
    assert_counts(&[100.0, 101.0, 5000.0, 9000.0, 104.0, 105.0], &[1.0; 5]);
    assert_counts(&[100.0, 101.0, 110.0, 110.0, 104.0, 105.0], &[1.0; 5]);
    assert_counts(&[100.0, 101.0, 110.0, 111.0, 112.0, 113.0], &[1.0, 9.0, 1.0, 1.0, 1.0]);
}

#[test]
fn a_new_count_starts_from_zero_only_if_that_is_plausible() {
    assert_counts(&[998.0, 999.0, 0.5, 1.5, 2.5], &[1.0, 0.5, 1.0, 1.0]);
    assert_counts(&[998.0, 999.0, 300.0, 301.0, 302.0], &[1.0, NULL, 1.0, 1.0]);
    assert_counts(&[998.0, 999.0, 70_000.0, 70_001.0, 70_002.0], &[1.0, NULL, 1.0, 1.0]);
    assert_counts(&[0.0, 5.0, 10.0, 0.0, 0.0, 0.0, 4.0], &[5.0, 5.0, 0.0, 0.0, 0.0, 4.0]);
}

#[test]
fn a_counter_is_never_billed_its_whole_reading() {
    let total = |values: &[f64]| -> f64 {
        let found = windows(&hourly(values), Kind::Counter, "1mo");
        found.iter().map(|window| window.energy).sum()
    };
    let long_dropout = [&[1000.0, 1011.0, 1022.0][..], &[0.0; 48], &[1030.0, 1031.0]].concat();
    let stuck_high = [&[1000.0; 2][..], &[65_535.0; 4], &[1000.0, 1001.0, 1002.0]].concat();
    let found = [
        total(&[3.0, 3.7, 3.737, 0.0, 0.0, 0.0, 3.746]),
        total(&long_dropout),
        total(&stuck_high),
        total(&[0.0, 12_345.0, 12_345.0, 12_346.0]),
        total(&[0.0, 0.0, 0.0, 1000.0, 1001.0, 1002.0]),
    ];
    assert_close(found, &[0.746, 31.0, 2.0, 1.0, 2.0]);
}

#[test]
fn a_burst_counts_after_standby_and_before_a_reset() {
    assert_counts(&[0.0, 0.5, 1.0, 12.0, 0.2, 0.4, 1.0], &[0.5, 0.5, 11.0, 0.2, 0.2, 0.6]);
    assert_counts(&[100.0, 100.1, 250.1, 250.2, 250.3], &[0.1, 150.0, 0.1, 0.1]);
}

#[test]
fn uneven_stamps_lose_nothing_and_missing_rows_gain_nothing() {
    let total = |stamps: &[i64]| {
        let rows = series("m", stamps.iter().map(|minutes| (*minutes, 60.0)));
        windows(&rows, Kind::MeanPower, "1d")[0].energy
    };
    let hours_then_quarters = [0, 60, 120, 135, 150, 165, 180, 195];
    let found = [&[0, 50, 130, 180, 240, 300, 360][..], &[0, 30, 60, 75], &hours_then_quarters];
    assert_close(found.map(total), &[420.0, 60.0, 210.0]);
}

#[test]
fn a_live_threshold_does_not_wait_for_the_watermark_and_a_breach_lasts_unreported() {
    let [source] = hand_fed(&Graph::new());
    let live = |alert: Alert| {
        let mut harness = Harness::new(&source.alert(alert).typed::<Change>()).unwrap();
        harness.go_live(Timestamp::MIN);
        let at_once = numbers(&harness.push(&source, hourly(&[11.0])).unwrap());
        (at_once, numbers(&harness.advance(minute(30)).unwrap()))
    };
    assert_eq!(live(Alert::above("value", 10.0, 8.0)), (vec![0.0, 1.0], vec![]));
    assert_eq!(live(Alert::above("value", 10.0, 8.0).lasting("10m")), (vec![], vec![10.0, 1.0]));
}

#[test]
fn growth_over_an_outage_is_spread_and_marked() {
    let rows = series("m", [(0, 0.0), (60, 1.0), (120, 2.0), (420, 12.0), (480, 13.0)]);
    let found = windows(&rows, Kind::Counter, "2h");
    assert_close(found.iter().map(|w| w.energy), &[2.0, 4.0, 4.0, 3.0]);
    assert_close(
        found.iter().flat_map(|w| [w.measured, w.estimated]),
        &[1., 0., 0., 1., 0., 1., 0.5, 0.5],
    );
}

#[test]
fn days_last_as_long_as_the_calendar_says() {
    for (midnight, hours) in [("2024-03-29T23:00:00Z", 23), ("2024-10-25T22:00:00Z", 25)] {
        let start = midnight.parse::<Timestamp>().unwrap().0 / MINUTE;
        let rows = series("m", (0..48 + hours).map(|hour| (start + hour * 60, 1000.0)));
        let metering = || Metering::of("value", Kind::MeanPower, "W").tz("Europe/Paris");
        let days: Vec<Window> = outcome(&rows, |readings| readings.energy("1d", metering()));
        assert_close(days.iter().map(|day| day.energy), &[24.0, hours as f64, 24.0]);
        assert_close(days.iter().map(|day| day.measured), &[1.0; 3]);
    }
}

#[test]
fn a_gauge_holds_until_its_next_reading_a_missing_value_or_a_gap() {
    let rows = series(
        "m",
        [(0, 6.0), (10, 0.0), (20, 12.0), (25, NULL), (30, 4.0), (31, 4.0), (180, NULL)],
    );
    let found = windows(&rows, Kind::Gauge, "1h");
    assert_close(numbers(&found), &[0.0, 2.0 + 16.0 / 15.0, 41.0 / 60.0, 0.0]);
}

#[test]
fn an_interval_never_stretches_over_a_gap_and_follows_a_new_step() {
    let rows = series("m", [0, 15, 45, 60, 180, 195].map(|minutes| (minutes, 4.0)));
    let found = windows(&rows, Kind::MeanPower, "1h");
    assert_close(
        found.iter().flat_map(|w| [w.energy, w.measured]),
        &[3., 0.75, 1., 0.25, NULL, 0., 2., 0.5],
    );

    let stamps = (0..8).map(|quarter| quarter * 15).chain((2..10).map(|hour| hour * 60));
    let found = windows(&series("m", stamps.map(|minutes| (minutes, 4.0))), Kind::MeanPower, "1h");
    assert_close(found.iter().map(|w| w.energy), &[4.0; 10]);
}

#[test]
fn a_monthly_total_stays_in_its_month() {
    let stamp =
        |month| format!("2023-{month:02}-01T00:00:00Z").parse::<Timestamp>().unwrap().0 / MINUTE;
    let rows = series("m", (7..=11).map(|month| (stamp(month), f64::from(month))));
    let found = windows(&rows, Kind::IntervalEnergy, "1mo");
    assert_close(found.iter().map(|w| w.energy), &[7.0, 8.0, 9.0, 10.0, 11.0]);
}

#[test]
fn two_values_for_one_series_and_time_are_refused() {
    let [source] = hand_fed(&Graph::new());
    let output = source.energy("1h", Metering::of("value", Kind::IntervalEnergy, "kWh"));
    let mut harness = Harness::new(&output.typed::<Window>()).unwrap();
    harness.push(&source, series("m", [(0, 1.0), (0, 1.0), (0, 2.0)])).unwrap();
    assert!(harness.finish().unwrap_err().to_string().contains("two values for 1970-01-01"));
}

#[test]
fn a_silent_counter_holds_no_live_window_open_and_its_total_is_kept() {
    let [source] = hand_fed(&Graph::new());
    let output = source.energy("1h", Metering::of("value", Kind::Counter, "kWh"));
    let mut harness = Harness::new(&output.typed::<Window>()).unwrap();
    harness.go_live(Timestamp::MIN);
    harness.push(&source, series("m", [(0, 0.0), (5, 1.0), (10, 2.0)])).unwrap();
    assert_close(harness.advance(minute(130)).unwrap().iter().map(|w| w.energy), &[2.0]);
    harness.push(&source, series("m", [(180, 9.0)])).unwrap();
    assert_close(numbers(&harness.finish().unwrap()), &[120.0, 7.0, 0.0, 1.0]);
}

#[test]
fn demand_projects_the_open_quarter_hour_and_keeps_the_peak() {
    #[derive(Row)]
    struct Demand {
        time: Timestamp,
        projected: f64,
        peak: f64,
    }
    let rows = series("m", [(0, 3.0), (5, 6.0), (10, 0.0), (15, 1.0), (20, 10.0), (25, NULL)]);
    let found: Vec<Demand> =
        outcome(&rows, |power| power.demand(Metering::of("value", Kind::Gauge, "kW")));
    let expected = [5., 5., NULL, 10., 3., NULL, 15., 3., 3., 20., 7., 3., 25., 7., 3.];
    assert_close(numbers(&found), &expected);
}

#[test]
fn resampling_flags_what_it_fills_and_leaves_an_outage_empty() {
    #[derive(Row)]
    struct Sample {
        value: f64,
        filled: bool,
    }
    let rows = series("m", [(0, 1.0), (5, 3.0), (35, 9.0), (65, 4.0), (200, 5.0)]);
    let resampled = |fill: &str| {
        let settings = json!({ "size": "10m", "fill": fill, "max_gap": "30m" });
        numbers::<Sample>(&outcome(&rows, |readings| readings.step("resample", &settings))[..8])
    };
    assert_close(
        resampled("hold"),
        &[2., 0., 3., 1., 3., 1., 9., 0., 9., 1., 9., 1., 4., 0., NULL, 0.],
    );
    assert_close(resampled("linear").into_iter().take(8), &[2., 0., 4., 1., 6., 1., 9., 0.]);
}

#[derive(Row)]
struct Cost {
    cost: f64,
}

#[test]
fn a_tariff_splits_a_row_where_its_rate_changes() {
    // The first of January 1970 was a Thursday.
    let rates = json!([
        { "price": 5, "days": ["fri"] },
        { "price": 1, "from": "23:00", "to": "01:30" },
        { "price": 3 },
    ]);
    let found: Vec<Cost> = outcome(&hourly(&[2.0; 25]), |readings| {
        let energy = readings.energy("1h", Metering::of("value", Kind::IntervalEnergy, "kWh"));
        energy.step("tariff", json!({ "rates": rates }))
    });
    assert_close([0, 1, 2, 23, 24].map(|hour| found[hour].cost), &[2.0, 4.0, 6.0, 2.0, 10.0]);
}

#[test]
fn prices_that_go_from_hourly_to_quarter_hourly_match_by_overlap() {
    let stamps = (0..6).map(|hour| hour * 60).chain((24..32).map(|quarter| quarter * 15));
    let prices = series("p", stamps.map(|minutes| (minutes, minutes as f64)));
    let meter = series("m", (0..18).map(|half| (half * 30, 1000.0)));
    let mut expected = Vec::from_iter((0..12).map(|half| Cost { cost: f64::from(half / 2 * 60) }));
    expected.extend([367.5, 397.5, 427.5, 457.5, NULL, NULL].map(|cost| Cost { cost }));
    let build = |inputs: &[Stream<Reading>]| {
        let energy = inputs[0].energy("30m", Metering::of("value", Kind::IntervalEnergy, "kWh"));
        energy.price(&inputs[1], "value", "MWh").typed()
    };
    (0..4).for_each(|seed| {
        Trial::of(&meter, seed).and(&prices, false).assert_gives(&build, &expected)
    });
}

#[derive(Row)]
struct Change {
    time: Timestamp,
    firing: bool,
}

#[test]
fn a_threshold_fires_once_and_clears_only_past_its_hysteresis() {
    let rows = hourly(&[5.0, 11.0, 9.0, NULL, 12.0, 8.0, 9.0, 11.0, 11.0]);
    let changes = |alert: Alert| numbers::<Change>(&outcome(&rows, |it| it.alert(alert.clone())));
    assert_close(changes(Alert::above("value", 10.0, 8.0)), &[60., 1., 300., 0., 420., 1.]);
    assert_close(changes(Alert::above("value", 10.0, 8.0).lasting("1h")), &[480., 1.]);
    assert_close(changes(Alert::below("value", 6.0, 12.0)), &[0., 1., 240., 0.]);
}

#[test]
fn silence_fires_by_the_watermark_and_not_at_the_end_of_a_file() {
    let mut rows = series("quiet", [(0, 1.0), (30, NULL), (90, 1.0)]);
    rows.extend(series("busy", (0..10).map(|step| (step * 10, 1.0))));
    rows.sort_by_key(|row| row.time);
    let found: Vec<Change> = outcome(&rows, |it| it.alert(Alert::silence("value", "20m")));
    assert_close(numbers(&found), &[20., 1., 90., 0.]);
}

#[test]
fn history_raises_no_alert_but_one_that_still_holds_is_announced() {
    let [source] = hand_fed(&Graph::new());
    let output = source.alert(Alert::above("value", 10.0, 8.0));
    let mut harness = Harness::new(&output.typed::<Change>()).unwrap();
    harness.go_live(minute(200));
    let found = harness.push(&source, hourly(&[11.0, 1.0, 11.0, 9.0, 9.0, 1.0])).unwrap();
    assert_close(numbers(&found), &[240., 1., 300., 0.]);
}

/// The kWh in one series of uneven readings, if none of its silences is an outage.
fn reference(rows: &[&Reading], kind: Kind) -> Option<f64> {
    let values = || rows.iter().filter_map(|row| row.value);
    let held =
        |[row, next]: &[&Reading; 2]| Some(row.value? * (next.time.0 - row.time.0) as f64 / 3.6e12);
    let watt_hours = match kind {
        Kind::Counter => values().skip(1).last()? - values().next()?,
        Kind::IntervalEnergy => values().reduce(|a, b| a + b)?,
        _ => rows.array_windows().filter_map(held).reduce(|a, b| a + b)?,
    };
    Some(watt_hours / 1000.0)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn energy_is_conserved_under_any_windows(
        steps in vec((0..3_usize, 1..4000_i64, option::weighted(0.9, 0..20_u8)), 1..60),
        kind in select(&[Kind::Gauge, Kind::Counter, Kind::IntervalEnergy]),
        size in select(&["47s", "15m", "1h", "7h", "1d", "1w", "1mo"]),
        zone in select(&["UTC", "Europe/Paris", "Asia/Kathmandu", "Australia/Lord_Howe"]),
        seed: u64,
    ) {
        // These days hold a change of clocks in Paris.
        let (mut time, mut totals, mut rows) = (1_711_800_000 * SECOND, [0.0; 3], Vec::new());
        let ends = (0..3).map(|area| (area, 1, None));
        for (area, seconds, growth) in steps.into_iter().chain(ends) {
            time += seconds * SECOND;
            totals[area] += f64::from(growth.unwrap_or(0));
            let value = growth.map(|it| if kind == Kind::Counter { totals[area] } else { it.into() });
            rows.push(Reading { area: AREAS[area].into(), key: "m".into(), time: Timestamp(time), value });
        }
        let expected = Vec::from_iter(AREAS.into_iter().filter_map(|area| {
            let own = Vec::from_iter(rows.iter().filter(|row| row.area == area));
            Some(Total { area: area.into(), key: "m".into(), sum: Some(reference(&own, kind)?) })
        }));
        let build = |inputs: &[Stream<Reading>]| {
            let unit = if kind == Kind::Gauge { "W" } else { "Wh" };
            let metering = Metering::of("value", kind, unit).tz(zone).max_gap("7d");
            inputs[0].energy(size, metering).aggregate([sum("energy")]).typed()
        };
        Trial::of(&rows, seed).over_a_fleet_too(true).by_series().assert_gives(&build, &expected);
    }
}
