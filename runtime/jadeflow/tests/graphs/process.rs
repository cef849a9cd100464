//! Users' own state and timers.

use std::time::Duration;

use jadeflow::{Context, Key, Process, Row, Timestamp, seconds};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    driver::Trial,
    support::{By, Reading, readings, seeded},
};

#[derive(Row)]
pub struct Tally {
    value: f64,
    has_ended: bool,
}

/// A [`Tally`] with the columns that the step adds.
#[derive(Row)]
pub struct Emitted {
    area: Key,
    key: Key,
    pub time: Timestamp,
    pub value: f64,
    has_ended: bool,
}

impl Emitted {
    /// Timers that are due after `stream_end` fire only because the stream has ended.
    fn of(series: &Reading, time: Timestamp, value: f64, stream_end: Timestamp) -> Self {
        let Reading { area, key, .. } = series.clone();
        Self { area, key, time, value, has_ended: time > stream_end }
    }
}

/// Emits a running total with each row. After a silence it emits the total's negative, and forgets it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Watchdog {
    pub silence: Duration,
}

impl Process for Watchdog {
    const NAME: &'static str = "watchdog";
    type In = Reading;
    type Out = Tally;
    type State = f64;

    fn on_row(&self, row: Reading, total: &mut f64, context: &mut Context<Tally>) {
        *total += row.value.unwrap_or(0.0);
        context.emit(Tally { value: *total, has_ended: context.has_ended() });
        context.cancel_timers();
        context.set_timer(context.time() + self.silence);
    }

    fn on_timer(&self, total: &mut f64, context: &mut Context<Tally>) {
        context.emit(Tally { value: -*total, has_ended: context.has_ended() });
        context.forget();
    }
}

impl Watchdog {
    pub fn any() -> impl Strategy<Value = Self> {
        (0..6_u64).prop_map(|silence| Self { silence: seconds(silence) })
    }

    pub fn expected(self, series: &[Reading], stream_end: Timestamp) -> Vec<Emitted> {
        let mut emitted = Vec::new();
        for burst in series.chunk_by(|row, next| next.time < row.time + self.silence) {
            let mut total = 0.0;
            for row in burst {
                total += row.value.unwrap_or(0.0);
                emitted.push(Emitted::of(row, row.time, total, stream_end));
            }
            let last = &burst[burst.len() - 1];
            emitted.push(Emitted::of(last, last.time + self.silence, -total, stream_end));
        }
        emitted
    }
}

/// Counts rows for a period from the first, and goes on period after period until one is empty.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Heartbeat {
    period: Duration,
}

impl Process for Heartbeat {
    const NAME: &'static str = "heartbeat";
    type In = Reading;
    type Out = Tally;
    type State = Option<f64>;

    fn on_row(&self, _: Reading, rows: &mut Option<f64>, context: &mut Context<Tally>) {
        if rows.is_none() {
            context.set_timer(context.time() + self.period);
        }
        *rows.get_or_insert(0.0) += 1.0;
    }

    fn on_timer(&self, rows: &mut Option<f64>, context: &mut Context<Tally>) {
        let value = rows.replace(0.0).unwrap();
        context.emit(Tally { value, has_ended: context.has_ended() });
        if value > 0.0 { context.set_timer(context.time() + self.period) } else { context.forget() }
    }
}

impl Heartbeat {
    fn expected(self, series: &[Reading], stream_end: Timestamp) -> Vec<Emitted> {
        let (mut emitted, mut rest) = (Vec::new(), series);
        while let Some(first) = rest.first() {
            for beat in (1..).map(|number| first.time + self.period * number) {
                let rows = rest.iter().take_while(|row| row.time < beat).count();
                emitted.push(Emitted::of(first, beat, rows as f64, stream_end));
                rest = &rest[rows..];
                if rows == 0 || beat > stream_end {
                    break;
                }
            }
        }
        emitted
    }
}

fn assert_emits<P: Process + Copy>(
    rows: &[Reading],
    process: P,
    expected: fn(P, &[Reading], Timestamp) -> Vec<Emitted>,
    seed: u64,
) {
    let of_series = |series: Vec<_>| expected(process, &series, rows[rows.len() - 1].time);
    let expected = Vec::from_iter(By::Series.groups(rows).into_values().flat_map(of_series));
    Trial::of(rows, seed).assert_gives(&|inputs| inputs[0].process(process).typed(), &expected);
}

#[test]
fn a_timer_that_is_due_at_the_last_row_fires_before_the_end() {
    let row = Reading { area: "north".into(), key: "a".into(), time: Timestamp(0), value: None };
    for seed in 0..8 {
        let watchdog = Watchdog { silence: Duration::ZERO };
        assert_emits(&vec![row.clone(); 3], watchdog, Watchdog::expected, seed);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn timers_can_be_put_off(rows in readings(), watchdog in Watchdog::any(), seed: u64) {
        assert_emits(&rows, watchdog, Watchdog::expected, seed);
    }

    #[test]
    fn timers_can_set_more_timers(rows in readings(), period in 1..8_u64, seed: u64) {
        assert_emits(&rows, Heartbeat { period: seconds(period) }, Heartbeat::expected, seed);
    }
}
