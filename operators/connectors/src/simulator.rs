//! Made-up household meters.

use std::{ops::RangeInclusive, time::Duration};

use jadeflow_flow::{
    BATCH_ROWS, Error, Interner, Length, OpenSource, Polled, Position, Rejects, Schema, Settings,
    Source, Timestamp, reading,
};
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::position;

const METERS: RangeInclusive<u32> = 1..=100_000;
const INTERVAL_NANOS: RangeInclusive<i64> = 1_000_000..=DAY_NANOS;
const MAX_HISTORY_DAYS: i64 = 3660;
const MAX_PAST_READINGS: i64 = 100_000_000;
const DAY_NANOS: i64 = Length::seconds(86_400).nanos();

/// The settings of a source with `type = "simulator"`.
#[derive(Debug, Clone, Copy)]
pub struct Simulator {
    seed: u64,
    meters: u32,
    interval: Length,
    history: Length,
}

impl Simulator {
    pub fn read(settings: &mut Settings<'_>) -> Option<Self> {
        let simulator = Self {
            seed: settings.optional("seed").unwrap_or(0),
            meters: settings.optional("meters").unwrap_or(1),
            interval: settings.optional("interval").unwrap_or(Length::seconds(60)),
            history: settings.optional("history").unwrap_or_default(),
        };
        let mut is_valid = true;
        for (key, mistake) in simulator.mistakes() {
            settings.refuse(key, mistake);
            is_valid = false;
        }
        is_valid.then_some(simulator)
    }

    pub fn interval(&self) -> Length {
        self.interval
    }

    pub fn is_keyed(&self) -> bool {
        self.meters > 1
    }

    fn mistakes(&self) -> Vec<(&'static str, String)> {
        let (interval, history) = (self.interval.nanos(), self.history.nanos());
        let mut mistakes = Vec::new();
        if !METERS.contains(&self.meters) {
            mistakes.push(("meters", format!("must be from 1 to {}", METERS.end())));
        }
        if !INTERVAL_NANOS.contains(&interval) {
            mistakes.push(("interval", "must be from 1ms to 1d".to_owned()));
        }
        if history > MAX_HISTORY_DAYS * DAY_NANOS {
            mistakes.push(("history", format!("must be at most {MAX_HISTORY_DAYS}d")));
        }
        if mistakes.is_empty() && history / interval * i64::from(self.meters) > MAX_PAST_READINGS {
            mistakes.push(("history", format!("holds more than {MAX_PAST_READINGS} readings")));
        }
        mistakes
    }

    fn start(self, now: Timestamp) -> Simulation {
        let mut keys = Interner::default();
        let household = |number| {
            let key = if self.is_keyed() { format!("meter-{number:03}") } else { String::new() };
            Household::new(keys.intern(&key), stir(self.seed, u64::from(number)))
        };
        let households = (1..=self.meters).map(household).collect();
        let earliest = now.0 - self.history.nanos();
        let time = Timestamp(earliest - earliest.rem_euclid(self.interval.nanos()));
        Simulation { simulator: self, schema: reading::schema(), keys, households, time, meter: 0 }
    }
}

impl OpenSource for Simulator {
    fn open(&self) -> Result<Box<dyn Source>, Error> {
        Ok(Box::new(self.start(Timestamp::now())))
    }
}

struct Simulation {
    simulator: Simulator,
    schema: Schema,
    keys: Interner,
    households: Vec<Household>,
    /// When the next reading is due, and whose it is.
    time: Timestamp,
    meter: usize,
}

impl Simulation {
    fn until(&mut self, now: Timestamp) -> Polled {
        if self.time > now {
            return Polled::Idle(Duration::from_nanos(self.time.0.abs_diff(now.0)));
        }
        let (mut keys, mut times, mut values) = (Vec::new(), Vec::new(), Vec::new());
        while self.time <= now && keys.len() < BATCH_ROWS {
            let household = &self.households[self.meter];
            keys.push(household.key);
            times.push(self.time);
            values.push(household.kilowatts(self.time));
            self.meter = (self.meter + 1) % self.households.len();
            if self.meter == 0 {
                self.time = self.time.shifted(self.simulator.interval.nanos());
            }
        }
        Polled::Rows(reading::batch(self.keys.column(keys), times, values))
    }

    fn origin(&self) -> (u64, u32, i64) {
        (self.simulator.seed, self.simulator.meters, self.simulator.interval.nanos())
    }
}

impl Source for Simulation {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn poll(&mut self, _: &mut Rejects) -> Result<Polled, Error> {
        Ok(self.until(Timestamp::now()))
    }

    fn position(&self) -> Position {
        position::write(self.origin(), (self.time, self.meter))
    }

    fn seek(&mut self, position: &Position) -> Result<bool, Error> {
        let place = position::read(self.origin(), position);
        let place = place.filter(|(_, meter)| *meter < self.households.len());
        (self.time, self.meter) = place.unwrap_or((self.time, self.meter));
        Ok(place.is_some())
    }
}

/// One meter's habits. Its clock is UTC.
struct Household {
    key: u32,
    seed: u64,
    size: f64,
    hours_late: f64,
}

impl Household {
    fn new(key: u32, seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let (size, hours_late) = (random.random_range(0.6..1.6), random.random_range(-1.0..1.0));
        Self { key, seed, size, hours_late }
    }

    fn kilowatts(&self, time: Timestamp) -> f64 {
        // Day 0 was a Thursday.
        let is_weekend = matches!(time.0.div_euclid(DAY_NANOS).rem_euclid(7), 2 | 3);
        let hour = time.0.rem_euclid(DAY_NANOS) as f64 / DAY_NANOS as f64 * 24.0 - self.hours_late;
        let peak = |at: f64, hours_wide: f64| {
            let hours_away = (hour - at + 12.0).rem_euclid(24.0) - 12.0;
            (-0.5 * (hours_away / hours_wide).powi(2)).exp()
        };
        let (breakfast, midday) = if is_weekend { (9.0, 0.6) } else { (7.0, 0.15) };
        let usual =
            0.25 + 0.8 * peak(breakfast, 1.1) + midday * peak(13.0, 2.5) + 1.5 * peak(19.0, 1.8);
        // Noise is drawn afresh each time, so a high reading is likely to be followed by a lower one.
        let mut random = Pcg64Mcg::seed_from_u64(stir(self.seed, time.0.cast_unsigned()));
        (self.size * usual * random.random_range(0.85..1.15) * 1000.0).round() / 1000.0
    }
}

/// A seed of its own for each `part`.
fn stir(seed: u64, part: u64) -> u64 {
    Pcg64Mcg::seed_from_u64(seed).next_u64() ^ part
}
