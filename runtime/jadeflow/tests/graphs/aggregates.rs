//! What each aggregate makes of a group of rows.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use jadeflow::{
    Aggregation, Key, Row, Stream, Timestamp, avg, count, count_of, first, hours, last, max, min,
    minutes, quantile, seconds, stddev, sum, time_of_max, time_of_min, time_weighted_avg, variance,
};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::{
    driver::Trial,
    support::{AREAS, By, ROUNDING, Reading, SECOND, readings, seeded},
    windows::{Cut, calendar_cases},
};

/// Every aggregate that any window can serve.
#[derive(Row)]
pub struct Summary {
    pub area: Key,
    pub key: Key,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    rows: u64,
    count: u64,
    sum: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    avg: Option<f64>,
    variance: Option<f64>,
    stddev: Option<f64>,
    first: Option<f64>,
    last: Option<f64>,
    time_of_min: Option<Timestamp>,
    time_of_max: Option<Timestamp>,
    median: Option<f64>,
    p90: Option<f64>,
}

impl Summary {
    fn aggregations() -> Vec<Aggregation> {
        let plain =
            [count_of, sum, min, max, avg, variance, stddev, first, last, time_of_min, time_of_max];
        let mut all = plain.map(|aggregate| aggregate("value")).to_vec();
        all.extend([count().named("rows"), Aggregation::new("median", "value")]);
        all.push(quantile("value", 0.9).named("p90"));
        all
    }

    fn of((area, key): (Key, Key), span: Option<Range<Timestamp>>, rows: &[Reading]) -> Self {
        // Of values with one stamp the least counts as first, so that arrival decides nothing.
        let mut by_time = Vec::from_iter(rows.iter().filter_map(|r| Some((r.time, r.value?))));
        by_time.sort_by(|a, b| a.partial_cmp(b).unwrap());
        let mut values = Vec::from_iter(by_time.iter().map(|(_, value)| *value));
        values.sort_by(f64::total_cmp);

        let (min, max, count) = (values.first().copied(), values.last().copied(), values.len());
        let sum = (count > 0).then(|| values.iter().sum::<f64>());
        let avg = sum.map(|sum| sum / count as f64);
        let variance = avg.filter(|_| count > 1).map(|avg| {
            values.iter().map(|value| (value - avg).powi(2)).sum::<f64>() / (count - 1) as f64
        });
        let time_of = |wanted| by_time.iter().find(|row| Some(row.1) == wanted).map(|row| row.0);
        let quantile = |share: f64| {
            let rank = share * count.checked_sub(1)? as f64;
            let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
            Some(below + (above - below) * rank.fract())
        };
        let (start, end) = span.map(|span| (span.start, span.end)).unzip();
        Self {
            area,
            key,
            start,
            end,
            rows: rows.len() as u64,
            count: count as u64,
            sum,
            min,
            max,
            avg,
            variance,
            stddev: variance.map(f64::sqrt),
            first: by_time.first().map(|row| row.1),
            last: by_time.last().map(|row| row.1),
            time_of_min: time_of(min),
            time_of_max: time_of(max),
            median: quantile(0.5),
            p90: quantile(0.9),
        }
    }
}

pub fn summarise(stream: &Stream<Reading>, cut: Cut, by: By) -> Stream<Summary> {
    by.starred(cut.aggregate(stream, by, Summary::aggregations())).typed()
}

/// What [`summarise`] should give.
pub fn summaries(rows: &[Reading], cut: Cut, by: By) -> Vec<Summary> {
    let mut summaries = Vec::new();
    for (group, members) in by.groups(rows) {
        for (span, members) in cut.windows(&members, rows[rows.len() - 1].time) {
            summaries.push(Summary::of(group.clone(), Some(span), &members));
        }
    }
    summaries
}

pub fn assert_summarises(rows: &[Reading], cut: Cut, by: By, seed: u64) {
    // Counted windows cannot be merged, so they cannot end a job.
    Trial::of(rows, seed)
        .over_a_fleet_too(!matches!(cut, Cut::Count { .. }))
        .assert_gives(&|inputs| summarise(&inputs[0], cut, by), &summaries(rows, cut, by));
}

/// Aggregates a whole stream. Its `start` and `end` are the times of the first and the last row.
fn total<Out: Row>(stream: &Stream<Reading>, by: By, mut all: Vec<Aggregation>) -> Stream<Out> {
    all.extend([min("time").named("start"), max("time").named("end")]);
    let stream = if by == By::Series { stream } else { &stream.key_by(by.columns()) };
    by.starred(stream.aggregate(all)).typed()
}

fn extent(rows: &[Reading]) -> Option<Range<Timestamp>> {
    Some(rows.first()?.time..rows.last()?.time)
}

fn assert_totals(rows: &[Reading], by: By, tolerance: f64, seed: u64) {
    let mut groups = by.groups(rows);
    if by == By::Nothing {
        // As in SQL, there is a total even of no rows.
        groups.entry(("*".into(), "*".into())).or_default();
    }
    let summary = |(group, rows): (_, Vec<_>)| Summary::of(group, extent(&rows), &rows);
    Trial::of(rows, seed).over_a_fleet_too(true).within(tolerance).assert_gives(
        &|inputs| total(&inputs[0], by, Summary::aggregations()),
        &Vec::from_iter(groups.into_iter().map(summary)),
    );
}

/// A row each second, from each area in turn, with values picked at random from `0..distinct`.
fn long_stream(rows: usize, distinct: u32, value_of: impl Fn(f64) -> f64) -> Vec<Reading> {
    let mut dice = Pcg64::seed_from_u64(1);
    let reading = |number: usize| Reading {
        area: AREAS[number % AREAS.len()].into(),
        key: "a".into(),
        time: Timestamp(number as i64 * SECOND),
        value: Some(value_of(dice.random_range(0..distinct).into())),
    };
    (0..rows).map(reading).collect()
}

#[test]
fn totals_of_no_rows() {
    [By::Series, By::Nothing].into_iter().for_each(|by| assert_totals(&[], by, ROUNDING, 1));
}

#[test]
fn quantiles_are_exact_up_to_2048_distinct_values() {
    let rows = long_stream(9_000, 2_048, |number| (number - 700.0) * 0.37);
    assert_totals(&rows, By::Nothing, ROUNDING, 1);
    assert_summarises(&rows, Cut::Sliding { size: 7_000, every: 5_000 }, By::Nothing, 2);
}

#[test]
fn quantiles_of_more_values_are_within_four_thousandths() {
    // The wider values are spread, the coarser the sketch has to get.
    for (spread, sign) in [(1.0, 1.0), (60.0, 1.0), (60.0, -1.0)] {
        let rows = long_stream(8_000, 1_000_000, |number| sign * (number / 1e6 * spread).exp());
        assert_totals(&rows, By::Nothing, 0.004, spread as u64);
    }
}

#[test]
fn the_variance_of_a_large_counter_keeps_its_digits() {
    assert_totals(&long_stream(500, 10, |number| 1e9 + number), By::Nothing, 1e-6, 1);
}

#[derive(Row)]
struct Level {
    area: Key,
    key: Key,
    start: Timestamp,
    end: Timestamp,
    time_weighted_avg: Option<f64>,
}

impl Level {
    /// The mean within `span` of one group. A value holds until its series' next row, and for at
    /// most `max_gap`. With no such limit, a series' last value holds for no time.
    fn of(
        group: &(Key, Key),
        rows: &[Reading],
        span: Range<Timestamp>,
        max_gap: Option<Duration>,
    ) -> Self {
        let (mut area_under, mut duration) = (0.0, 0.0);
        for series in By::Series.groups(rows).values() {
            for (number, row) in series.iter().enumerate() {
                let ends =
                    [series.get(number + 1).map(|r| r.time), max_gap.map(|gap| row.time + gap)];
                let until = ends.into_iter().flatten().min().unwrap_or(row.time);
                let held = (until.min(span.end).0 - row.time.max(span.start).0).max(0) as f64;
                if let Some(value) = row.value {
                    (area_under, duration) = (area_under + value * held, duration + held);
                }
            }
        }
        // Values that held for no time at all weigh the same.
        let mut within = rows.to_vec();
        within.retain(|row| max_gap.is_none() || span.contains(&row.time));
        let plain = Summary::of(group.clone(), None, &within).avg;
        let time_weighted_avg = if duration > 0.0 { Some(area_under / duration) } else { plain };
        let (area, key) = group.clone();
        Self { area, key, start: span.start, end: span.end, time_weighted_avg }
    }
}

/// Only a window with rows of its own has a level, however long earlier values hold.
pub fn assert_weighs(rows: &[Reading], cut: Cut, by: By, max_gap: Duration, seed: u64) {
    let mut expected = Vec::new();
    for (group, rows) in by.groups(rows) {
        let spans = cut.windows(&rows, Timestamp::MAX).into_iter().map(|(span, _)| span);
        expected.extend(spans.map(|span| Level::of(&group, &rows, span, Some(max_gap))));
    }
    let is_default = max_gap == minutes(15);
    let window = if is_default { cut.window(by) } else { cut.window(by).max_gap(max_gap) };
    let weigh = |inputs: &[Stream<Reading>]| {
        by.starred(inputs[0].window(window.clone()).aggregate([time_weighted_avg("value")])).typed()
    };
    Trial::of(rows, seed).over_a_fleet_too(true).assert_gives(&weigh, &expected);
}

/// A key with a part of each type, any of which may be null.
#[derive(Row, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Parts {
    text: Key,
    more_text: Key,
    number: Option<i64>,
    truth: Option<bool>,
    moment: Option<Timestamp>,
    count: u64,
}

impl Parts {
    fn of(row: Reading) -> Self {
        // Pairs of these run together if the parts of a key are merely joined.
        let texts = ["", "a", "a\0", "\0a", "\u{1}", "\u{1}0"];
        let second = row.time.0 / SECOND;
        Self {
            text: texts[row.key.len() + second.rem_euclid(3) as usize].into(),
            more_text: texts[second.rem_euclid(6) as usize].into(),
            number: row.value.map(|value| value as i64 % 2),
            truth: row.value.map(|value| value > 0.0),
            moment: (row.area == "north").then_some(Timestamp(second.signum())),
            count: 0,
        }
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn a_whole_stream_is_one_window(rows in readings(), by in By::any(), seed: u64) {
        assert_totals(&rows, by, ROUNDING, seed);
    }

    #[test]
    fn keys_may_have_parts_of_any_type(rows in readings(), seed: u64) {
        let mut counts = BTreeMap::new();
        rows.iter().for_each(|row| *counts.entry(Parts::of(row.clone())).or_default() += 1);
        let expected = counts.into_iter().map(|(parts, count)| Parts { count, ..parts });
        let parts = ["text", "more_text", "number", "truth", "moment"];
        Trial::of(&rows, seed).over_a_fleet_too(true).assert_gives(
            &|inputs| inputs[0].map(Parts::of).key_by(parts).aggregate([count()]).typed(),
            &Vec::from_iter(expected),
        );
    }

    #[test]
    fn values_hold_across_the_edges_of_windows(
        rows in readings(),
        cut in Cut::fixed(),
        by in By::any(),
        max_gap in prop_oneof![4 => (1..30_u64).prop_map(seconds), 1 => Just(minutes(15))],
        seed: u64,
    ) {
        assert_weighs(&rows, cut, by, max_gap, seed);
    }

    #[test]
    fn values_hold_across_changes_of_the_clock(
        (cut, rows) in calendar_cases(), by in By::any(), max_gap in 1..100_u64, seed: u64,
    ) {
        assert_weighs(&rows, cut, by, hours(max_gap), seed);
    }

    #[test]
    fn values_hold_until_the_last_row_of_a_whole_stream(rows in readings(), seed: u64) {
        let level = |(group, rows): (_, Vec<_>)| Level::of(&group, &rows, extent(&rows).unwrap(), None);
        Trial::of(&rows, seed).over_a_fleet_too(true).assert_gives(
            &|inputs| total(&inputs[0], By::Series, vec![time_weighted_avg("value")]),
            &Vec::from_iter(By::Series.groups(&rows).into_iter().map(level)),
        );
    }
}
