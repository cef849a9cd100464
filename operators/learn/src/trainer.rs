//! Predicts, then learns, on a stream of readings, and keeps the score.

use std::{
    collections::{BTreeMap, VecDeque},
    iter::Sum,
};

use jadeflow_flow::{Batch, Error, Zone, codec, reading};
use serde::{Deserialize, Serialize};

use crate::{
    Learner, Recipe,
    learner::Prediction,
    examples::{Examples, History},
};

/// A [`Learner`] fed from one sensor's readings.
///
/// A row is predicted when it arrives and scored when its label does, so no prediction has seen its
/// answer. A reading no later than its series' last tick is skipped, so replays count once.
pub struct Trainer {
    examples: Examples,
    definition: String,
    state: State,
}

#[derive(Serialize, Deserialize)]
struct State {
    learner: Learner,
    scores: Scores,
    series_of_key: BTreeMap<String, usize>,
    histories: Vec<History>,
    series: Vec<Series>,
}

#[derive(Default, Serialize, Deserialize)]
struct Series {
    last_label: Option<bool>,
    awaiting_label: VecDeque<Forecast>,
}

#[derive(Serialize, Deserialize)]
struct Forecast {
    tick: i64,
    prediction: Prediction,
    naive_label: bool,
}

/// How often a model was right, beside the naive guess that a series' last label repeats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scores {
    /// Predictions whose label is known.
    pub rows: u64,
    /// Those that were right.
    pub correct: u64,
    /// Those for which the naive guess was right.
    pub naive_correct: u64,
}

impl Trainer {
    /// Raised whenever the snapshot's layout changes.
    const SNAPSHOT_VERSION: u32 = 1;

    /// A trainer that has seen nothing, on a site whose clock is `zone`.
    pub fn new(recipe: &Recipe, zone: Zone) -> Result<Self, Error> {
        let definition = format!("{} in {zone}", recipe.definition());
        let examples = recipe.compile(zone).map_err(Error::Input)?;
        let (scores, series_of_key, histories, series) = Default::default();
        let learner = Learner::new(recipe.feature_count());
        let state = State { learner, scores, series_of_key, histories, series };
        Ok(Self { examples, definition, state })
    }

    /// Predicts and learns from a batch of readings.
    pub fn observe(&mut self, readings: &Batch) {
        let series_of_row: Vec<usize> =
            reading::columns(readings).0.iter().map(|key| self.state.series_of(key)).collect();
        let State { learner, scores, histories, series, .. } = &mut self.state;
        let observed = self.examples.observe(readings, &series_of_row, histories);
        let delay = self.examples.delay;
        for (index, (row, tick)) in observed.rows.into_iter().enumerate() {
            let series = &mut series[series_of_row[row as usize]];
            let features = observed.features.iter().map(|column| column.numbers()[index]).collect();
            let label = observed.labels.booleans()[index];
            // An earlier row's label may inform this prediction. The row's own label may not.
            if delay == 0 {
                series.predict(learner, tick, features);
                series.settle(learner, scores, tick, delay, label);
            } else {
                series.settle(learner, scores, tick, delay, label);
                series.predict(learner, tick, features);
            }
        }
    }

    /// The score so far.
    pub fn scores(&self) -> Scores {
        self.state.scores
    }

    /// The learner, to sync it.
    pub fn learner(&mut self) -> &mut Learner {
        &mut self.state.learner
    }

    /// Everything learned so far.
    pub fn snapshot(&self) -> Result<Vec<u8>, Error> {
        codec::encode(&(Self::SNAPSHOT_VERSION, &self.definition, codec::encode(&self.state)?))
    }

    /// Takes on a snapshot. Returns false, changing nothing, if it is of a model defined otherwise.
    pub fn restore(&mut self, snapshot: &[u8]) -> Result<bool, Error> {
        let (version, definition, state): (u32, String, Vec<u8>) = codec::decode(snapshot)?;
        if version != Self::SNAPSHOT_VERSION {
            return Err(Error::Input(format!("the model was saved in the newer format {version}")));
        }
        if definition == self.definition {
            self.state = codec::decode(&state)?;
        }
        Ok(definition == self.definition)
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

impl Series {
    /// A row with a null feature is refused by the learner, and so is never scored.
    fn predict(&mut self, learner: &mut Learner, tick: i64, features: Vec<f64>) {
        if let Ok(prediction) = learner.predict(tick, features, self.last_label) {
            let naive_label = self.last_label.unwrap_or_default();
            self.awaiting_label.push_back(Forecast { tick, prediction, naive_label });
        }
    }

    /// Takes the label of the row `delay` ticks ago. Older rows will now never get theirs.
    fn settle(
        &mut self,
        learner: &mut Learner,
        scores: &mut Scores,
        tick: i64,
        delay: i64,
        label: Option<bool>,
    ) {
        let labelled = tick.saturating_sub(delay);
        while let Some(forecast) = self.awaiting_label.pop_front_if(|f| f.tick <= labelled) {
            if let Some(label) = label.filter(|_| forecast.tick == labelled)
                && learner.learn(tick, &forecast.prediction, label).is_ok()
            {
                scores.rows += 1;
                scores.correct += u64::from(forecast.prediction.label() == label);
                scores.naive_correct += u64::from(forecast.naive_label == label);
            }
        }
        self.last_label = label.or(self.last_label);
    }
}

impl Scores {
    /// The share of predictions that were right, once there are some.
    pub fn accuracy(&self) -> Option<f64> {
        self.share(self.correct)
    }

    /// The same share for the naive guess.
    pub fn naive_accuracy(&self) -> Option<f64> {
        self.share(self.naive_correct)
    }

    fn share(&self, count: u64) -> Option<f64> {
        (self.rows > 0).then(|| count as f64 / self.rows as f64)
    }
}

impl Sum for Scores {
    fn sum<I: Iterator<Item = Self>>(scores: I) -> Self {
        scores.fold(Self::default(), |total, next| Self {
            rows: total.rows.saturating_add(next.rows),
            correct: total.correct.saturating_add(next.correct),
            naive_correct: total.naive_correct.saturating_add(next.naive_correct),
        })
    }
}
