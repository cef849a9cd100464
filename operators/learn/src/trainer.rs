//! Feeds a learner from a stream: it predicts each row, and learns it once its label is known.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Write,
    mem::take,
};

use jadeflow_flow::{BATCH_ROWS, Batch, Error, Length, Schema, StateLimit, Timestamp, codec};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    Design, Label, Learner, Pending, Prediction, Recipe, Refused, Syncing,
    examples::{Examples, History},
    labelled::features_of,
};

/// A [`Learner`] and the rows that await their labels. No prediction has seen its answer.
///
/// With a `tick`, a row no later than its series' last tick is passed over, so replays count once.
pub struct Trainer {
    learner: Learner,
    examples: Examples,
    schema: Schema,
    tick: Option<Length>,
    definition: String,
    state: State,
    refusal: Option<Refused>,
    /// How many series were left when silent ones were last dropped.
    survivors: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    series_of_key: BTreeMap<String, usize>,
    histories: Vec<History>,
    series: Vec<Series>,
    /// The rows so far, which are the clock if there is no `tick`.
    rows: i64,
    skipped: u64,
    waiting: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Series {
    last_place: Option<i64>,
    last_label: Option<Label>,
    awaiting_label: VecDeque<Waiting>,
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    place: i64,
    time: Timestamp,
    row: Pending,
}

impl Trainer {
    /// Raised whenever the snapshot's layout changes.
    const SNAPSHOT_VERSION: u32 = 2;
    const LIMIT: StateLimit = StateLimit(5_000_000);

    /// A trainer that has seen nothing, for rows of `schema`.
    pub fn new(
        recipe: &Recipe,
        design: &Design,
        sync: Syncing,
        schema: Schema,
    ) -> Result<Self, Error> {
        Ok(Self {
            learner: Learner::new(design, sync),
            examples: recipe.compile(&schema).map_err(Error::Input)?,
            definition: format!("{design}: {recipe} in {}", schema.zone),
            schema,
            tick: recipe.tick,
            state: State::default(),
            refusal: None,
            survivors: 0,
        })
    }

    /// Predicts each row that is not passed over, and learns whatever labels the rows bring.
    pub fn observe(&mut self, batch: &Batch) -> Vec<Option<Prediction>> {
        let (fresh, places) = self.place(batch);
        self.count_skipped(batch.len() - fresh.len());
        let rows = if fresh.len() == batch.len() { batch.clone() } else { batch.take(&fresh) };
        let observed = self.examples.observe(&rows, &places, &mut self.state.histories);
        let mut labelled = observed.labelled.iter().enumerate().peekable();
        let mut predictions = vec![None; batch.len()];
        for (row, &(series, place)) in places.iter().enumerate() {
            let time = self.time_of(&rows, row);
            let (tick, features) = (self.tick_at(time), features_of(&observed.features, row));
            let mut settle = |this: &mut Self| {
                while let Some((at, (_, place))) = labelled.next_if(|(_, (with, _))| *with == row) {
                    let label =
                        observed.labels.as_ref().and_then(|labels| Label::of(labels.get(at)));
                    let awaiting = &mut this.state.series[series].awaiting_label;
                    let waiting = awaiting.pop_front_if(|waiting| waiting.place == *place);
                    this.settle(series, tick, waiting, label);
                }
            };
            // An earlier row's label may inform this prediction. The row's own label may not.
            if self.examples.delay > 0 {
                settle(self);
            }
            predictions[fresh[row] as usize] =
                Some(self.predict(series, tick, &features, place, time));
            settle(self);
            self.state.rows += 1;
        }
        if let Some((_, tick)) = places.last().filter(|_| self.tick.is_some()) {
            self.forget_silent(*tick);
        }
        predictions
    }

    /// The learner, to sync it and read its scores.
    pub fn learner(&mut self) -> &mut Learner {
        &mut self.learner
    }

    /// Counts rows that it was not given.
    pub fn count_skipped(&mut self, rows: usize) {
        self.state.skipped += rows as u64;
    }

    /// The rows that were passed over, or in which a feature or the label was null or refused.
    pub fn skipped(&self) -> u64 {
        self.state.skipped
    }

    /// The first reason since the last call for which the model refused a row that had no nulls.
    pub fn take_refusal(&mut self) -> Option<Refused> {
        self.refusal.take()
    }

    /// Everything learned so far.
    pub fn snapshot(&self) -> Result<Vec<u8>, Error> {
        let parts = [self.learner.save(), codec::encode(&self.state)?].map(ByteBuf::from);
        codec::encode(&(
            Self::SNAPSHOT_VERSION,
            &self.definition,
            ByteBuf::from(codec::encode(&parts)?),
        ))
    }

    /// Takes on a snapshot. Returns false, changing nothing, if it is of a model defined otherwise.
    pub fn restore(&mut self, snapshot: &[u8]) -> Result<bool, Error> {
        let (version, definition, parts): (u32, String, ByteBuf) = codec::decode(snapshot)?;
        if version > Self::SNAPSHOT_VERSION {
            return Err(Error::Input(format!("the model was saved in the newer format {version}")));
        }
        if definition != self.definition {
            return Ok(false);
        }
        let [learner, state]: [ByteBuf; 2] = codec::decode(&parts)?;
        let state = codec::decode(&state)?;
        let restored = self.learner.restore(&learner);
        restored.map_err(|cause| Error::Input(format!("cannot load the model: {cause}")))?;
        self.state = state;
        Ok(true)
    }

    /// Takes a label that came by itself at `now`. Returns false if no such row awaits one.
    pub(crate) fn label(
        &mut self,
        key: &str,
        row_time: Timestamp,
        now: Timestamp,
        label: Option<Label>,
    ) -> bool {
        let Some(&series) = self.state.series_of_key.get(key) else { return false };
        let awaiting = &mut self.state.series[series].awaiting_label;
        let at = awaiting.partition_point(|waiting| waiting.time < row_time);
        let is_awaited = awaiting.get(at).is_some_and(|waiting| waiting.time == row_time);
        if is_awaited {
            let waiting = awaiting.remove(at);
            self.settle(series, self.tick_at(now), waiting, label);
        }
        is_awaited
    }

    /// Gives up on the labels of rows before `time`, once there are enough rows to be worth a look.
    pub(crate) fn expire(&mut self, time: Timestamp) {
        if self.state.waiting > 2 * self.state.series.len() {
            for Series { awaiting_label, .. } in &mut self.state.series {
                let expired = awaiting_label.partition_point(|waiting| waiting.time < time);
                self.state.waiting -= awaiting_label.drain(..expired).len();
            }
        }
    }

    pub(crate) fn check_limits(&self) -> Result<(), Error> {
        Self::LIMIT.check(self.state.series.len(), "keys")?;
        Self::LIMIT.check(self.state.waiting, "rows that wait for their labels")
    }

    /// Once keys have doubled, drops the series that are too long silent for a formula to reach them.
    fn forget_silent(&mut self, now: i64) {
        const GRACE_TICKS: i64 = 100;
        if self.state.series.len() <= 2 * self.survivors + BATCH_ROWS {
            return;
        }
        let since = now.saturating_sub(self.examples.memory + GRACE_TICKS);
        let state = &mut self.state;
        let (mut all, mut histories) = (take(&mut state.series), take(&mut state.histories));
        state.series_of_key.retain(|_, number| {
            let series = take(&mut all[*number]);
            let awaits_stream = !self.examples.has_label() && !series.awaiting_label.is_empty();
            if series.last_place < Some(since) && !awaits_stream {
                state.waiting -= series.awaiting_label.len();
                return false;
            }
            state.histories.push(take(&mut histories[*number]));
            *number = state.series.len();
            state.series.push(series);
            true
        });
        self.survivors = state.series.len();
    }

    /// The rows that move their series on, and each one's series and place.
    fn place(&mut self, batch: &Batch) -> (Vec<u32>, Vec<(usize, i64)>) {
        let mut key = String::new();
        let place = |row: usize| {
            write_key(&mut key, batch, &self.schema.keys, row);
            let tick = self.tick.map(|_| self.tick_at(self.time_of(batch, row)));
            let series = self.state.series_of(&key);
            let last = &mut self.state.series[series].last_place;
            let place = tick.unwrap_or(last.map_or(0, |last| last + 1));
            (Some(place) > *last).then(|| (row as u32, (series, *last.insert(place))))
        };
        (0..batch.len()).filter_map(place).unzip()
    }

    fn predict(
        &mut self,
        series: usize,
        tick: i64,
        features: &[f64],
        place: i64,
        time: Timestamp,
    ) -> Prediction {
        let Series { last_label, awaiting_label, .. } = &mut self.state.series[series];
        match self.learner.predict(tick, features, last_label.as_ref()) {
            Ok(row) => {
                let prediction = row.prediction().clone();
                awaiting_label.push_back(Waiting { place, time, row });
                self.state.waiting += 1;
                prediction
            }
            Err(refused) => {
                self.skip(Some(refused));
                Prediction::Unknown
            }
        }
    }

    fn settle(&mut self, series: usize, tick: i64, waiting: Option<Waiting>, label: Option<Label>) {
        if let Some(Waiting { row, .. }) = waiting {
            self.state.waiting -= 1;
            match label.as_ref().map(|label| self.learner.learn(tick, &row, label)) {
                Some(Ok(())) => {}
                refusal => self.skip(refusal.and_then(Result::err)),
            }
        }
        if let Some(label) = label {
            self.state.series[series].last_label = Some(label);
        }
    }

    fn skip(&mut self, cause: Option<Refused>) {
        self.state.skipped += 1;
        self.refusal = self.refusal.or(cause.filter(|cause| !matches!(cause, Refused::Feature(_))));
    }

    fn time_of(&self, batch: &Batch, row: usize) -> Timestamp {
        self.schema.time.map_or(Timestamp::MIN, |column| batch.columns()[column].times()[row])
    }

    fn tick_at(&self, time: Timestamp) -> i64 {
        self.tick.map_or(self.state.rows, |tick| tick_of(time, tick))
    }
}

impl State {
    fn series_of(&mut self, key: &str) -> usize {
        self.series_of_key.get(key).copied().unwrap_or_else(|| {
            self.series_of_key.insert(key.to_owned(), self.series.len());
            self.histories.push(History::default());
            self.series.push(Series::default());
            self.series.len() - 1
        })
    }
}

/// The tick nearest to `time`, so that a stamp a moment early still belongs to its own.
pub fn tick_of(time: Timestamp, tick: Length) -> i64 {
    time.shifted(tick.nanos() / 2).0.div_euclid(tick.nanos())
}

/// Sets `key` to a text that tells a row's series from all others.
pub(crate) fn write_key(key: &mut String, batch: &Batch, columns: &[usize], row: usize) {
    key.clear();
    for column in columns {
        let start = key.len();
        _ = write!(key, "{}", batch.columns()[*column].get(row));
        let length = key.len() - start;
        _ = write!(key, "/{length}/");
    }
}
