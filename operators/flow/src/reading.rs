//! What a sensor yields, and what its values mean.

use std::{fmt, ops::Range, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Batch, Field, Length, Schema, Texts, Timestamp, Type, Zone, codec::serde_as_text, unknown,
};
pub use crate::{
    builder::Builder,
    summary::{Condensed, Grouping, Summary},
};

/// The column that names a reading's series. It is null for a sensor with a single series.
pub const KEY: usize = 0;
/// The column with a reading's time, or the start of the interval that it covers.
pub const TIME: usize = 1;
/// The column with a reading's value. It is null where the source reported it missing.
pub const VALUE: usize = 2;

/// The columns of a batch of readings.
pub fn schema() -> Schema {
    let fields = [("key", Type::Text), ("time", Type::Time), ("value", Type::Number)];
    let fields = fields.map(|(name, value_type)| Field::new(name, value_type)).into();
    Schema { fields, time: Some(TIME), keys: vec![KEY], ..Schema::default() }
}

/// A batch of readings.
pub fn batch(keys: Texts, times: Vec<Timestamp>, values: Vec<f64>) -> Batch {
    Batch::new(vec![keys.into(), times.into(), values.into()])
}

/// A batch of no readings.
pub fn none() -> Batch {
    batch(Texts::repeat("", 0), Vec::new(), Vec::new())
}

/// The keys, times and values of a batch of readings.
pub fn columns(readings: &Batch) -> (&Texts, &[Timestamp], &[f64]) {
    let columns = readings.columns();
    (columns[KEY].texts(), columns[TIME].times(), columns[VALUE].numbers())
}

/// What a node knows about the readings that it gives a job.
#[derive(Debug, Clone)]
pub struct Site {
    /// Its area, as the job's `area` column shows it.
    pub area: String,
    /// Its clock.
    pub zone: Zone,
    /// What the values are.
    pub meaning: Meaning,
    /// The range that is asked about.
    pub times: Range<Timestamp>,
    /// Nothing is known from this time on.
    pub now: Timestamp,
}

/// What a sensor's values are, as a job gets them.
#[derive(Debug, Clone, Default)]
pub struct Meaning {
    /// What they stand for.
    pub kind: Kind,
    /// Their unit.
    pub unit: Option<String>,
    /// The time between two readings of a series, if its owner states it.
    pub interval: Option<Length>,
    /// The longest such time among the job's sensors, if they differ.
    pub longest_interval: Option<Length>,
}

/// How far outside a job's range a step looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Margin {
    /// Not at all.
    None,
    /// At each series' nearest readings, a thousand or so.
    Near,
    /// At all of them.
    Whole,
}

/// How true a sensor's values are, from 0 to 1. A meter that is right within 0.5% has 0.995.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Fidelity {
    millionths: u32,
}

impl TryFrom<f64> for Fidelity {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        match share {
            0.0..=1.0 => Ok(Self { millionths: (share * 1e6).round() as u32 }),
            _ => Err(format!("a fidelity is from 0 to 1, such as 0.99, not {share}")),
        }
    }
}

impl From<Fidelity> for f64 {
    fn from(fidelity: Fidelity) -> Self {
        Self::from(fidelity.millionths) / 1e6
    }
}

/// What a sensor's value stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A sample at an instant.
    #[default]
    Gauge,
    /// A running total.
    Counter,
    /// Energy over an interval.
    IntervalEnergy,
    /// Mean power over an interval.
    MeanPower,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Gauge, Self::Counter, Self::IntervalEnergy, Self::MeanPower];

    /// Whether values of the two kinds can stand in one aggregate.
    pub fn mixes_with(self, other: Self) -> bool {
        let is_level = |kind| matches!(kind, Self::Gauge | Self::MeanPower);
        self == other || is_level(self) && is_level(other)
    }

    /// Whether a value stands for an interval, and not for an instant.
    pub fn covers_interval(self) -> bool {
        matches!(self, Self::IntervalEnergy | Self::MeanPower)
    }

    /// The conversion from `unit` to kW or kWh, whichever this kind is in.
    pub(crate) fn conversion_to_kilo(self, unit: &str) -> Result<Conversion, String> {
        let (own, others) = match self {
            Self::Gauge | Self::MeanPower => ("kW", "counter or interval-energy"),
            Self::Counter | Self::IntervalEnergy => ("kWh", "gauge or mean-power"),
        };
        Conversion::between(unit, own).ok_or_else(|| {
            match ["kW", "kWh"].iter().any(|kilo| Conversion::between(unit, kilo).is_some()) {
                true => {
                    format!("values in {unit} cannot be of kind {self}; their kind is {others}")
                }
                false => format!("energy needs a unit such as W, kW, Wh or kWh, and not {unit:?}"),
            }
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gauge => "gauge",
            Self::Counter => "counter",
            Self::IntervalEnergy => "interval-energy",
            Self::MeanPower => "mean-power",
        }
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|kind| kind.name() == name);
        found.ok_or_else(|| unknown("kind", name, Self::ALL.map(Self::name)))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

serde_as_text!(Kind);

/// Turns values of one unit into another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Conversion {
    exponent: i32,
}

impl Conversion {
    /// Leaves values as they are.
    pub const NONE: Self = Self { exponent: 0 };

    /// The conversion between two units, if there is one. Equal units need not be known ones.
    pub fn between(from: &str, to: &str) -> Option<Self> {
        if from == to {
            return Some(Self::NONE);
        }
        let ((from_exponent, from_base), (to_exponent, to_base)) = (split(from)?, split(to)?);
        (from_base == to_base).then_some(Self { exponent: from_exponent - to_exponent })
    }

    /// Converts a column of numbers.
    pub fn apply_to(self, batch: Batch, column: usize) -> Batch {
        if self == Self::NONE {
            return batch;
        }
        let mut columns = batch.columns().to_vec();
        let values = columns[column].numbers().iter().map(|value| self.apply(*value));
        let values = values.map(|value| if value.is_finite() { value } else { f64::NAN });
        columns[column] = Vec::from_iter(values).into();
        Batch::new(columns)
    }

    /// Converts a value.
    #[inline]
    pub fn apply(self, value: f64) -> f64 {
        // A thousandth has no exact float, so scaling down divides.
        let factor = [1.0, 1e3, 1e6, 1e9, 1e12][self.exponent.unsigned_abs() as usize / 3];
        if self.exponent < 0 { value / factor } else { value * factor }
    }
}

/// A unit's decimal exponent and base.
fn split(unit: &str) -> Option<(i32, &str)> {
    const BASES: [&str; 6] = ["W", "Wh", "V", "A", "VA", "var"];
    const PREFIXES: [(&str, i32); 5] = [("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9)];
    PREFIXES.into_iter().find_map(|(prefix, exponent)| {
        unit.strip_prefix(prefix).filter(|base| BASES.contains(base)).map(|base| (exponent, base))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_convert_only_within_a_quantity() {
        let convert = |value, from, to| Conversion::between(from, to).map(|c| c.apply(value));
        assert_eq!(convert(1.5, "MW", "kW"), Some(1500.0));
        assert_eq!(convert(9.0, "Wh", "kWh"), Some(0.009));
        assert_eq!(convert(21.0, "°C", "°C"), Some(21.0));
        assert_eq!(convert(1.0, "kW", "kWh"), None);
        assert_eq!(convert(1.0, "", "kW"), None);
    }
}
