//! Response times by fan-out, and predictions from them.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Latencies, forktail, maths::duration};

/// Recent response times for each fan-out (JADE, section III-C).
#[derive(Debug, Clone, Default)]
pub struct Responses {
    by_fanout: BTreeMap<usize, History>,
}

/// A predicted quantile of response time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    /// The quantile.
    pub latency: Duration,
    /// How far to trust it.
    pub basis: Basis,
}

/// What a prediction rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// ForkTail, from the mean and variance. It understates heavy tails.
    Model,
    /// The samples' own quantile.
    Measured,
}

const MAX_FANOUTS: usize = 64;
/// A quantile counts as measured once this many samples lie beyond it.
const TAIL_SAMPLES: f64 = 20.0;

impl Responses {
    /// Adds the response time of a job or task. A new fan-out may displace the rarest.
    pub fn record(&mut self, fanout: usize, time: Duration) {
        if self.by_fanout.len() >= MAX_FANOUTS
            && !self.by_fanout.contains_key(&fanout)
            && let Some((rarest, _)) = self.iter().min_by_key(|(_, times)| times.count())
        {
            self.by_fanout.remove(&rarest);
        }
        self.by_fanout.entry(fanout).or_default().record(time);
    }

    /// Each fan-out with its response times, narrowest first.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Latencies)> {
        self.by_fanout.iter().map(|(fanout, history)| (*fanout, &history.times))
    }

    /// The time within which a response of this fan-out comes with `probability`, if any was seen.
    pub fn predict(&self, fanout: usize, probability: f64) -> Option<Prediction> {
        let History { times, .. } =
            self.by_fanout.get(&fanout).filter(|_| 0.0 < probability && probability < 1.0)?;
        let measured = times.quantile(probability)?;
        if times.remembered() * (1.0 - probability) >= TAIL_SAMPLES {
            return Some(Prediction { latency: measured, basis: Basis::Measured });
        }
        // The model has no shape for samples that hardly vary.
        let latency = forktail::predict(times.moments(), 1, probability).map_or(measured, duration);
        Some(Prediction { latency, basis: Basis::Model })
    }
}

/// A long memory, which a heavy tail needs, that starts afresh when response times shift.
#[derive(Debug, Clone, Default)]
struct History {
    times: Latencies,
    latest: Latencies,
    /// Whether the batch before was unusual.
    was_shifted: bool,
}

impl History {
    const MEMORY: u32 = 1 << 21;
    /// A shift is two unusual batches of this many responses in a row. With less, the wake of one
    /// very long subtask would pass for a shift.
    const BATCH: u64 = 16_384;

    fn record(&mut self, time: Duration) {
        self.times.record_among(Self::MEMORY, time);
        self.latest.record(time);
        if self.latest.count() == Self::BATCH {
            let latest = std::mem::take(&mut self.latest);
            let usual = self.times.quantile(0.2)..=self.times.quantile(0.8);
            let is_shifted = !usual.contains(&latest.quantile(0.5));
            if std::mem::replace(&mut self.was_shifted, is_shifted) && is_shifted {
                self.times.keep_only(latest);
            }
        }
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Model => "model",
            Self::Measured => "measured",
        })
    }
}
