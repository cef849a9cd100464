//! A node's readings, on their way into a part.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_flow::{
    BATCH_ROWS, Batch, Error, Timestamp,
    reading::{self, Conversion, Meaning},
    standing::Part,
};
use jadeflow_run::{Clock, Timing};
use jadeflow_store::{Follower, News, Place, Sensor};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{Offer, SensorState};

/// All that a node lets graphs read, by sensor.
pub(crate) type Shelf = BTreeMap<String, Readable>;

#[derive(Clone)]
pub(crate) struct Readable {
    pub offer: Offer,
    pub readings: Sensor,
    pub state: watch::Receiver<SensorState>,
    /// Whether its rows may go to other hosts as they are.
    pub shares_rows: bool,
    /// Whether it has nothing more to come once it is ready, as a file has not.
    pub ends: bool,
}

/// Feeds one selection from one sensor, and keeps its event time.
pub(super) struct Tap {
    pub selection: usize,
    sensor: Readable,
    conversion: Conversion,
    follower: Follower,
    clock: Clock,
    /// Readings that have been polled and not yet pushed, from some row on.
    rest: Option<(Batch, usize)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedTap {
    place: Place,
    clock: (Timestamp, Timestamp, Duration),
    rest: Option<Batch>,
}

impl Tap {
    /// An idle sensor stays so far behind the time of day, and one interval more.
    const IDLE_LAG: Duration = Duration::from_mins(15);

    /// None if the node has nothing for the selection. It is checked against the node's own settings,
    /// whatever the tiers above have allowed.
    pub fn open(
        shelf: &Shelf,
        (part, selection): (&mut Part, usize),
        unit: Option<&str>,
        timing: Timing,
        saved: Option<SavedTap>,
    ) -> Result<Option<Self>, String> {
        let (wanted, exposure) = (part.selections()[selection].clone(), part.exposure(selection));
        let name = &wanted.sensor;
        let Some(sensor) = shelf.get(name).filter(|sensor| sensor.offer.is_in(&wanted)) else {
            return Ok(None);
        };
        let consent = |key| format!("a node's owner has not set `{key} = true` on sensor {name:?}");
        if exposure.rows && !sensor.shares_rows {
            return Err(consent("share_rows"));
        } else if exposure.keys && sensor.offer.private_keys {
            return Err(consent("share_keys"));
        }
        let conversion = sensor.offer.conversion_to(unit);
        let conversion = conversion.ok_or(format!("a node has sensor {name:?} in another unit"))?;
        let meaning = Meaning { unit: unit.map(String::from), ..sensor.offer.meaning_in(&wanted) };
        part.begin(selection, &sensor.offer.area, meaning).map_err(|error| error.to_string())?;
        let (now, place) = (Timestamp::now(), saved.as_ref().map(|saved| saved.place));
        let mut clock = Clock::new(timing, true, now);
        saved.iter().for_each(|saved| clock.resume(saved.clock));
        let rest = saved.and_then(|saved| Some((saved.rest?, 0)));
        let follower = Follower::open(&sensor.readings, place);
        Ok(Some(Self { selection, sensor: sensor.clone(), conversion, follower, clock, rest }))
    }

    /// The latest stamp that it has pushed.
    pub fn latest(&self) -> Timestamp {
        self.clock.latest
    }

    /// Pushes one batch, or else lets time pass. Returns how many corrections it had to leave out,
    /// unless it had nothing new.
    pub fn feed(&mut self, part: &mut Part) -> Result<Option<u64>, Error> {
        let state = self.sensor.state.borrow().clone();
        // A file may hold one series after another, so its history is in order only once it is whole.
        if state == SensorState::Loading {
            return Ok(None);
        }
        let mut corrections = self.rest.as_ref().map(|_| 0);
        if self.rest.is_none()
            && let Some(News { readings, corrections: count, .. }) = self.follower.poll()?
        {
            (self.rest, corrections) = (Some((readings, 0)), Some(count.len() as u64));
        }
        let (now, times) = (Timestamp::now(), part.selections()[self.selection].times.clone());
        if let Some(batch) = self.next_batch() {
            let stamps = batch.columns()[reading::TIME].clone();
            if !batch.is_empty() {
                self.clock.observe(stamps.times(), now);
            }
            let selected = batch.within(reading::TIME, &times);
            part.push(
                self.selection,
                &self.conversion.apply_to(selected, reading::VALUE),
                &self.sensor.offer.area,
            )?;
        }
        let is_spent = self.sensor.ends && state == SensorState::Ready && corrections.is_none();
        let interval = self.sensor.offer.interval.map_or(Duration::ZERO, Duration::from);
        let watermark = self.clock.watermark(now, now - Self::IDLE_LAG - interval);
        let watermark = if corrections.is_some() { watermark } else { coarse(watermark) };
        let is_over = watermark >= times.end || is_spent && now >= times.end;
        part.advance(self.selection, if is_over { Timestamp::MAX } else { watermark })?;
        Ok(corrections)
    }

    pub fn save(&self) -> SavedTap {
        let rest =
            self.rest.as_ref().map(|(batch, start)| batch.clone().slice(*start..batch.len()));
        SavedTap { place: self.follower.place(), clock: self.clock.save(), rest }
    }

    /// Says that what it saved last is durable.
    pub fn release(&self) {
        self.follower.release();
    }

    fn next_batch(&mut self) -> Option<Batch> {
        let (readings, start) = self.rest.take()?;
        let end = readings.len().min(start + BATCH_ROWS);
        self.rest = (end < readings.len()).then(|| (readings.clone(), end));
        Some(readings.slice(start..end))
    }
}

/// Stands in for a sensor that its node lacks. It holds no window open, and may yet be added.
pub(super) fn advance_absent(part: &mut Part, selection: usize) -> Result<(), Error> {
    let now = coarse(Timestamp::now() - Duration::from_mins(1));
    let is_over = now >= part.selections()[selection].times.end;
    part.advance(selection, if is_over { Timestamp::MAX } else { now })
}

/// A watermark that only the time of day moves goes in steps, since each may cost a commit.
fn coarse(watermark: Timestamp) -> Timestamp {
    const STEP_NANOS: i64 = 10_000_000_000;
    watermark.shifted(-watermark.0.rem_euclid(STEP_NANOS))
}
