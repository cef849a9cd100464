//! What a feed has found for one sensor, until it is committed.

use std::{collections::BTreeMap, fmt::Display, mem::take, sync::Arc};

use jadeflow_flow::{
    Batch, Length, Reject, Rejects, Settings, Timestamp, reading::Builder, usual_ahead,
};

use crate::file::Marks;

const MAX_KEY_BYTES: usize = 1024;
const KEPT_TEXT_BYTES: usize = 500;
/// A device that has never been told the time counts from 1970, or from 2000.
const YEAR_2001: Timestamp = Timestamp(978_307_200_000_000_000);

/// Tells a host's time.
pub type Clock = Arc<dyn Fn() -> Moment + Send + Sync>;

/// A time by the host's clock.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    /// The time of day, or an estimate of it.
    pub time: Timestamp,
    /// If it is an estimate, the stretch of doubt that it belongs to.
    pub doubt: Option<u64>,
}

/// What is done to a sensor's readings, whatever feeds it.
#[derive(Debug, Clone, Copy)]
pub struct Treatment {
    /// The time that each reading covers, if it is known.
    pub interval: Option<Length>,
    /// Whether a reading's time is the end of that interval.
    pub stamps_end: bool,
    ahead: Length,
    scale: f64,
}

/// Takes one sensor's readings, rejects and health.
pub struct Inbox {
    treatment: Treatment,
    clock: Clock,
    /// By the doubt in which they were stamped.
    readings: BTreeMap<Option<u64>, Builder>,
    rejects: Rejects,
    health: Option<Result<(), String>>,
}

/// What an inbox held.
pub struct Delivered {
    /// The readings whose times are known.
    pub readings: Batch,
    /// Those that were stamped with an estimate, by their doubt.
    pub estimated: Vec<(u64, Batch)>,
    /// Every message that it refused.
    pub rejects: Rejects,
}

impl Treatment {
    /// Reads `interval`, `stamp`, `ahead` and `scale`.
    pub fn read(settings: &mut Settings<'_>) -> Self {
        let interval = settings.optional("interval").map(Length::positive);
        let scale = settings.optional("scale").unwrap_or(1.0);
        if scale == 0.0 {
            settings.refuse("scale", "must not be zero");
        }
        Self {
            interval: interval.and_then(|interval| settings.check("interval", interval)),
            stamps_end: settings.optional("stamp") == Some(Marks::End),
            ahead: settings.optional("ahead").unwrap_or(usual_ahead(true)),
            scale,
        }
    }

    /// Dividing by 10 gives 230.1 where multiplying by 0.1 gives 230.10000000000002.
    fn scaled(&self, value: f64) -> f64 {
        let divisor = self.scale.recip().round();
        let scaled =
            if divisor.recip() == self.scale { value / divisor } else { value * self.scale };
        if scaled.is_finite() { scaled } else { f64::NAN }
    }
}

impl Default for Treatment {
    fn default() -> Self {
        Self { interval: None, stamps_end: false, ahead: usual_ahead(true), scale: 1.0 }
    }
}

impl Default for Inbox {
    /// One that changes no reading, and believes this machine's clock.
    fn default() -> Self {
        Self::new(Treatment::default(), Arc::new(|| Moment { time: Timestamp::now(), doubt: None }))
    }
}

impl Inbox {
    /// An empty one.
    pub fn new(treatment: Treatment, clock: Clock) -> Self {
        let (readings, rejects, health) = Default::default();
        Self { treatment, clock, readings, rejects, health }
    }

    /// The host's time, with which to stamp readings that have none.
    pub fn now(&self) -> Moment {
        (self.clock)()
    }

    /// Takes a reading that a device has stamped, or says why not. NaN is a missing value.
    pub fn push(&mut self, key: &str, time: Timestamp, value: f64) -> Result<(), &'static str> {
        let now = self.now();
        if time < YEAR_2001 {
            Err("its time is before 2001; set the device's clock, or leave out `time`")
        } else if time > now.time.shifted(self.treatment.ahead.nanos()) && now.doubt.is_none() {
            Err("its time lies in the future; check the device's clock and `tz`, or raise `ahead`")
        } else {
            self.push_at(key, Moment { time, doubt: None }, value)
        }
    }

    /// Takes a reading that is stamped by the host's clock, or says why not.
    pub fn push_at(&mut self, key: &str, moment: Moment, value: f64) -> Result<(), &'static str> {
        if key.len() > MAX_KEY_BYTES {
            return Err("its key is over the limit of 1,024 bytes");
        }
        let Treatment { interval, stamps_end, .. } = self.treatment;
        let start = moment.time.shifted(-interval.filter(|_| stamps_end).map_or(0, Length::nanos));
        let readings = self.readings.entry(moment.doubt).or_default();
        let key_id = readings.keys.intern(key);
        readings.push(key_id, start, self.treatment.scaled(value));
        self.health = Some(Ok(()));
        Ok(())
    }

    /// Counts a message that cannot be read, and keeps the start of its `text`.
    pub fn reject(&mut self, place: impl Display, reason: impl Display, text: &[u8]) {
        let mut place = place.to_string();
        place.truncate(place.floor_char_boundary(KEPT_TEXT_BYTES));
        let place = format!("{place} at {:.0}", self.now().time.to_jiff());
        let text = String::from_utf8_lossy(&text[..text.len().min(KEPT_TEXT_BYTES)]).into_owned();
        self.rejects.keeps_all = true;
        self.rejects.add(|| Reject { place, reason: reason.to_string(), text });
    }

    /// Says how the sensor's source is doing. A reading says that it does well.
    pub fn report(&mut self, health: Result<(), String>) {
        self.health = Some(health);
    }

    /// What was last reported.
    pub fn health(&self) -> Option<&Result<(), String>> {
        self.health.as_ref()
    }

    /// How many readings and rejects it holds.
    pub fn gathered(&self) -> usize {
        self.readings.values().map(Builder::len).sum::<usize>() + self.rejects.first.len()
    }

    /// Empties it.
    pub fn take(&mut self) -> Delivered {
        let readings = self.readings.remove(&None).unwrap_or_default().take();
        let estimated = take(&mut self.readings).into_iter();
        let estimated = estimated.filter_map(|(doubt, mut held)| Some((doubt?, held.take())));
        Delivered { readings, estimated: estimated.collect(), rejects: take(&mut self.rejects) }
    }
}
