//! Steps that turn readings into readings, so that any of them can follow any other.

use jadeflow::{Stream, Timestamp, seconds, sum};
use proptest::{option, prelude::*, sample::select};
use serde_json::json;

use crate::{
    driver::Trial,
    process::Watchdog,
    support::{By, Reading, as_readings, in_order, readings, seeded},
    windows::Cut,
};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    KeepPositive(Style),
    Double(Style),
    /// Follows each row with its negative.
    Mirror(Style),
    /// Drops exact repeats.
    Deduplicate,
    /// Drops a value that its series has let through before, or within so many seconds.
    DropRepeats {
        within: Option<u64>,
    },
    /// Subtracts the value so many rows before.
    Difference {
        rows: usize,
    },
    Watch(Watchdog),
    Sum(Cut),
}

#[derive(Clone, Copy, Debug)]
pub enum Style {
    Closure,
    Sql,
}

impl Step {
    pub fn any() -> impl Strategy<Value = Self> {
        prop_oneof![1 => Self::row_by_row(), 2 => Self::stateful()]
    }

    fn row_by_row() -> impl Strategy<Value = Self> {
        let steps = select(vec![Self::KeepPositive as fn(_) -> _, Self::Double, Self::Mirror]);
        (steps, select(&[Style::Closure, Style::Sql])).prop_map(|(step, style)| step(style))
    }

    pub fn stateful() -> impl Strategy<Value = Self> {
        prop_oneof![
            1 => Self::deduplicating(),
            1 => Self::difference(),
            1 => Watchdog::any().prop_map(Self::Watch),
            2 => Cut::fixed_or_session().prop_map(Self::Sum),
        ]
    }

    fn deduplicating() -> impl Strategy<Value = Self> {
        let by_value = option::weighted(0.7, 0..12_u64);
        prop_oneof![
            Just(Self::Deduplicate),
            by_value.prop_map(|within| Self::DropRepeats { within })
        ]
    }

    fn difference() -> impl Strategy<Value = Self> {
        (1..4_usize).prop_map(|rows| Self::Difference { rows })
    }

    pub fn after(self, input: &Stream<Reading>) -> Stream<Reading> {
        self.with_late_rows(input).0
    }

    /// The step's output and its side stream.
    pub fn with_late_rows(self, input: &Stream<Reading>) -> (Stream<Reading>, Stream<Reading>) {
        let by_value = ["area", "key", "value"];
        let step = match self {
            Self::KeepPositive(Style::Closure) => input.filter(is_positive),
            Self::KeepPositive(Style::Sql) => input.filter_sql("value > 0"),
            Self::Double(Style::Closure) => input.map(|row| scaled(&row, 2.0)),
            Self::Double(Style::Sql) => input.set([("value", "2 * value")]),
            Self::Mirror(Style::Closure) => input.flat_map(|row| mirrored(&row)),
            Self::Mirror(Style::Sql) => {
                let rows = json!([{ "value": "value" }, { "value": "-value" }]);
                input.step("flat-map", json!({ "rows": rows })).typed()
            }
            Self::Deduplicate => input.deduplicate(),
            Self::DropRepeats { within: None } => input.deduplicate_by(by_value),
            Self::DropRepeats { within: Some(within) } => {
                input.deduplicate_within(by_value, seconds(within))
            }
            Self::Difference { rows } => {
                input.lag([("value", &*format!("value - lag(value, {rows})"))])
            }
            Self::Watch(watchdog) => input.process(watchdog).typed(),
            Self::Sum(cut) => {
                let sums = cut.aggregate(input, By::Series, [sum("value")]);
                let time = if cut.is_stamped_at_its_end() { "end" } else { "start" };
                return (as_readings(&sums, time, "sum"), sums.late().typed());
            }
        };
        (step.select(["area", "key", "time", "value"]).typed(), step.late().typed())
    }

    pub fn expected(self, rows: &[Reading]) -> Vec<Reading> {
        let stream_end = rows.last().map_or(Timestamp::MIN, |row| row.time);
        let series = By::Series.groups(rows).into_values();
        in_order(series.flat_map(|rows| self.expected_of_series(&rows, stream_end)).collect())
    }

    fn expected_of_series(self, rows: &[Reading], stream_end: Timestamp) -> Vec<Reading> {
        let without_repeats = |remembers: &dyn Fn(Timestamp, Timestamp) -> bool| {
            let mut kept: Vec<Reading> = Vec::new();
            for row in rows {
                if !kept.iter().any(|old| old.value == row.value && remembers(old.time, row.time)) {
                    kept.push(row.clone());
                }
            }
            kept
        };
        match self {
            Self::KeepPositive(_) => rows.iter().filter(|row| is_positive(row)).cloned().collect(),
            Self::Double(_) => rows.iter().map(|row| scaled(row, 2.0)).collect(),
            Self::Mirror(_) => rows.iter().flat_map(mirrored).collect(),
            Self::Deduplicate => without_repeats(&|then, now| then == now),
            Self::DropRepeats { within } => without_repeats(&|then, now| {
                within.is_none_or(|length| now == then || now < then + seconds(length))
            }),
            Self::Difference { rows: back } => {
                let change = |at: usize| Some(rows[at].value? - rows[at.checked_sub(back)?].value?);
                rows.iter().enumerate().map(|(at, row)| row.with(row.time, change(at))).collect()
            }
            Self::Watch(watchdog) => {
                let emitted = watchdog.expected(rows, stream_end).into_iter();
                emitted.map(|emitted| rows[0].with(emitted.time, Some(emitted.value))).collect()
            }
            Self::Sum(cut) => {
                let windows = cut.windows(rows, stream_end).into_iter();
                let sums = windows.map(|(span, rows)| {
                    let sum = rows.iter().filter_map(|row| row.value).reduce(|a, b| a + b);
                    rows[0]
                        .with(if cut.is_stamped_at_its_end() { span.end } else { span.start }, sum)
                });
                sums.collect()
            }
        }
    }

    pub fn assert_is_right(self, rows: &[Reading], seed: u64) {
        Trial::of(rows, seed).assert_gives(&|inputs| self.after(&inputs[0]), &self.expected(rows));
    }
}

fn is_positive(row: &Reading) -> bool {
    row.value > Some(0.0)
}

fn scaled(row: &Reading, factor: f64) -> Reading {
    row.with(row.time, row.value.map(|value| value * factor))
}

fn mirrored(row: &Reading) -> [Reading; 2] {
    [row.clone(), scaled(row, -1.0)]
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn filters_and_maps_take_each_row_by_itself(
        rows in readings(), step in Step::row_by_row(), seed: u64,
    ) {
        step.assert_is_right(&rows, seed);
    }

    #[test]
    fn only_the_first_of_like_rows_passes(
        rows in readings(), step in Step::deduplicating(), seed: u64,
    ) {
        // Chance alone makes few exact repeats.
        let repeats = rows.iter().step_by(3).cloned();
        step.assert_is_right(&in_order(rows.iter().cloned().chain(repeats).collect()), seed);
    }

    #[test]
    fn lag_looks_back_within_a_series(rows in readings(), step in Step::difference(), seed: u64) {
        step.assert_is_right(&rows, seed);
    }
}
