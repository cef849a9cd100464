//! The part of a learner that blocks: it reads the log, learns, and saves.

use std::{collections::VecDeque, time::Duration};

use jadeflow_flow::{Batch, Error, Length, Timestamp, Zone, reading};
use jadeflow_learn::{Design, Prediction, Trainer};
use jadeflow_store::{Follower, News, Place, Sensor};
use jadeflow_topology::ModelConfig;
use serde_bytes::ByteBuf;
use tokio::{sync::watch, time::Instant};

use super::Companion;
use crate::{SensorState, drain::Busy, edge_node::NodeSensor, home::Home};

/// Rows learned between two chances to sync.
const SLICE_ROWS: usize = 256;
/// The log is durable, so a crash costs only relearning what came since the last checkpoint.
pub(super) const CHECKPOINT_GAP: Duration = Duration::from_secs(10);
/// How far ahead of this machine's clock a meter's may be. A reading from further ahead has a wrong
/// stamp: its series would learn nothing until then, and the learner would forget nothing.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

pub(crate) struct Worker {
    pub(super) trainer: Trainer,
    follower: Follower,
    home: Home,
    record: String,
    state: watch::Receiver<SensorState>,
    tick: Length,
    companions: Vec<Companion>,
    /// The sensor that takes its predictions.
    published: Option<Sensor>,
    /// Readings that wait for the companions', and then rows that wait their turn.
    polled: Option<Batch>,
    slices: VecDeque<Batch>,
    unpublished: Option<Batch>,
    /// A stopping host waits until it has saved.
    unsaved_since: Option<(Instant, Busy)>,
}

impl Worker {
    pub fn open(
        (home, name): (&Home, &str),
        (config, design): (&ModelConfig, &Design),
        zone: &Zone,
        sensor: &NodeSensor,
        companions: Vec<Companion>,
        published: Option<Sensor>,
    ) -> Result<Self, Error> {
        let mut trainer = Trainer::new(&config.recipe, design, config.sync, config.schema(zone))?;
        let (record, mut place) = (format!("learner/1/{name}"), None);
        if let Some((saved_place, snapshot)) = home.store.load::<(Place, ByteBuf)>(&record)? {
            place = trainer.restore(&snapshot)?.then_some(saved_place);
        }
        let follower = Follower::open(&sensor.readings, place);
        trainer.learner().reincarnate(rand::random());
        let (polled, slices, unpublished, unsaved_since) = Default::default();
        Ok(Self {
            trainer,
            follower,
            home: home.clone(),
            record,
            state: sensor.state.subscribe(),
            tick: config.tick,
            companions,
            published,
            polled,
            slices,
            unpublished,
            unsaved_since,
        })
    }

    /// Learns one slice. Returns whether there may be more now.
    pub(super) fn step(&mut self) -> Result<bool, Error> {
        self.publish()?;
        if self.slices.is_empty() && !self.fetch()? {
            return Ok(false);
        }
        if let Some(slice) = self.slices.pop_front() {
            let predictions = self.trainer.observe(&slice);
            self.unpublished = self.published.is_some().then(|| as_readings(&slice, &predictions));
        }
        Ok(true)
    }

    /// Whether it has work that no commit will announce.
    pub(super) fn has_chores(&self) -> bool {
        self.state.has_changed().unwrap_or_default()
            || self.polled.is_some()
            || self.is_checkpoint_due()
    }

    fn is_checkpoint_due(&self) -> bool {
        let is_due =
            |since: &Instant| since.elapsed() >= CHECKPOINT_GAP || self.home.followers.has_begun();
        self.unsaved_since.as_ref().is_some_and(|(since, _)| is_due(since))
    }

    /// Slices the next readings, unless there are none or they must wait.
    fn fetch(&mut self) -> Result<bool, Error> {
        // A file may hold one series after another, so its history is in order only once it is whole.
        if *self.state.borrow_and_update() == SensorState::Loading {
            return Ok(false);
        }
        if self.polled.is_none() {
            // The cursor stands between batches, so only here does it match the model.
            if self.is_checkpoint_due() {
                let saved = (self.follower.place(), ByteBuf::from(self.trainer.snapshot()?));
                self.home.store.save(&self.record, &saved)?;
                self.follower.release();
                self.unsaved_since = None;
            }
            if self.home.followers.has_begun() {
                return Ok(false);
            }
            self.polled = self.follower.poll()?.map(|news| self.plausible(news));
        }
        let Some(readings) = &self.polled else { return Ok(false) };
        if let Some(last) = reading::columns(readings).1.iter().max() {
            if self.companions.iter().any(|companion| companion.is_awaited(*last)) {
                return Ok(false);
            }
            let own = readings.columns().iter().cloned().map(Ok);
            let columns = own.chain(self.companions.iter().map(|other| other.values_for(readings)));
            let rows = Batch::new(columns.collect::<Result<_, _>>()?);
            let slice =
                |start: usize| rows.clone().slice(start..rows.len().min(start + SLICE_ROWS));
            self.slices = (0..rows.len()).step_by(SLICE_ROWS).map(slice).collect();
        }
        self.polled = None;
        self.unsaved_since.get_or_insert_with(|| (Instant::now(), self.home.followers.busy()));
        Ok(true)
    }

    fn plausible(&mut self, News { readings, corrections, .. }: News) -> Batch {
        let (now, doubt) = self.home.clock.read();
        let horizon = doubt.map_or(now.shifted(self.tick.nanos()) + CLOCK_SKEW, |_| Timestamp::MAX);
        let times = readings.columns()[reading::TIME].clone();
        let kept = readings.filter(times.times().iter().map(|time| *time < horizon));
        self.trainer.count_skipped(times.len() - kept.len() + corrections.len());
        kept
    }

    fn publish(&mut self) -> Result<(), Error> {
        if let (Some(sensor), Some(predictions)) = (&self.published, &self.unpublished) {
            sensor.commit(predictions, None)?;
            self.unpublished = None;
        }
        Ok(())
    }
}

/// The rows that have a prediction, with that as their value.
fn as_readings(rows: &Batch, predictions: &[Option<Prediction>]) -> Batch {
    let number = |prediction: &Option<Prediction>| prediction.as_ref()?.label()?.number();
    let values: Vec<f64> = predictions.iter().map(|p| number(p).unwrap_or(f64::NAN)).collect();
    let mut columns = rows.select(&[reading::KEY, reading::TIME]);
    columns.push(values.clone().into());
    Batch::new(columns).filter(values.iter().map(|value| value.is_finite()))
}
