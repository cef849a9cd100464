//! Drops rows that repeat an earlier one.

use super::{keyed::Keyed, keys::Keys, times_of};
use crate::{
    Batch, Build, BuildOperator, Error, Length, Needs, Operator, Output, Placement, Schema,
    Settings, Timestamp,
};

pub(crate) struct Deduplicate {
    /// When a row with each identity was last let through. The time is no part of the identity.
    kept_at: Keyed<Option<Timestamp>>,
    /// For how long after that the same identity is a repeat.
    memory_nanos: i64,
    schema: Schema,
}

impl BuildOperator for Deduplicate {
    const NAME: &'static str = "deduplicate";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let input = build.input;
        let within: Option<Length> = settings.optional("within");
        let mut by = match settings.list("by") {
            Some(names) => settings.check("by", input.find_all(&names))?,
            None => (0..input.fields.len()).collect(),
        };
        let same_time_only = input.time.is_some_and(|time| by.contains(&time));
        if within.is_some() && (same_time_only || input.time.is_none()) {
            settings.refuse("within", "this needs event time, and a `by` that leaves the time out");
        }
        let last_nano = |length: Length| (length.nanos() - 1).max(0);
        by.retain(|column| Some(*column) != input.time);
        Some(Self {
            kept_at: Keyed::new(Keys::new(by, input), input, build.limit),
            memory_nanos: if same_time_only { 0 } else { within.map_or(i64::MAX, last_nano) },
            schema: input.clone(),
        })
    }
}

impl Operator for Deduplicate {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let (slots, times) = (self.kept_at.slots(&batch)?, times_of(&batch, self.schema.time));
        let remembers = |kept: &Option<Timestamp>, now: Timestamp| {
            kept.is_some_and(|kept| now.0.saturating_sub(kept.0) <= self.memory_nanos)
        };
        let fresh = batch.filter(slots.iter().zip(times.times()).map(|(slot, time)| {
            let is_fresh = !remembers(&self.kept_at[*slot], *time);
            if is_fresh {
                self.kept_at[*slot] = Some(*time);
            }
            is_fresh
        }));
        if let Some(now) = times.times().last().filter(|_| self.kept_at.is_due()) {
            self.kept_at.sweep(|kept| remembers(kept, *now));
        }
        output.emit(fresh)
    }

    fn needs_order(&self) -> bool {
        self.schema.time.is_some()
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.kept_at.save(())
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        self.kept_at.load(snapshot)
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        wanted.clone().and(self.kept_at.telling_columns(&self.schema.keys))
    }

    fn placement(&self) -> Placement {
        self.kept_at.placement()
    }
}
