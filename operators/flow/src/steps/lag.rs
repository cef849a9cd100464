//! Computes columns from earlier rows of the same key.

use std::collections::VecDeque;

use super::{keyed::Keyed, keys::Keys, projection::Projection};
use crate::{
    Batch, Build, BuildOperator, Error, Needs, Operator, Output, Placement, Schema, Settings,
    Shift, arena::Arena,
};

pub(crate) struct Lag {
    projection: Projection,
    shifts: Vec<Shift>,
    /// One column for each shift.
    earlier: Arena,
    /// Each key's latest rows in `earlier`, newest first.
    recent: Keyed<VecDeque<u32>>,
    depth: usize,
    series_keys: Vec<usize>,
}

impl BuildOperator for Lag {
    const NAME: &'static str = "lag";

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let (input, mut shifts) = (build.input, Vec::new());
        let keys = Keys::read(settings, input);
        let projection = Projection::read_set(settings, input, Some(&mut shifts))?;
        if shifts.is_empty() || shifts.iter().any(|shift| shift.rows > 0) {
            let advice = "use `lag` and not `lead`, as in { used = \"total - lag(total)\" }";
            settings.refuse("set", advice);
        }
        let types = shifts.iter().map(|shift| input.fields[shift.column].value_type);
        Some(Self {
            projection,
            earlier: Arena::new(types).within(build.limit),
            recent: Keyed::new(keys?, input, build.limit),
            depth: shifts.iter().map(|shift| shift.rows.unsigned_abs() as usize).max()?,
            shifts,
            series_keys: input.keys.clone(),
        })
    }
}

impl Operator for Lag {
    fn schema(&self) -> &Schema {
        &self.projection.schema
    }

    fn process(&mut self, _: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        let shifted = Vec::from_iter(self.shifts.iter().map(|shift| shift.column));
        let first = self.earlier.append(&batch.select(&shifted), 0..batch.len());
        let mut found = vec![Vec::new(); self.shifts.len()];
        for (slot, row) in self.recent.slots(&batch)?.into_iter().zip(first..) {
            let recent = &mut self.recent[slot];
            for (found, shift) in found.iter_mut().zip(&self.shifts) {
                let earlier = recent.get(shift.rows.unsigned_abs() as usize - 1);
                found.push(earlier.copied().unwrap_or(Arena::NO_ROW));
            }
            recent.truncate(self.depth - 1);
            recent.push_front(row);
        }
        let mut columns = batch.columns().to_vec();
        columns.extend(found.iter().enumerate().map(|(at, rows)| self.earlier.column(at, rows)));
        if self.earlier.is_due() {
            self.earlier.keep(self.recent.states.iter_mut().flatten())?;
        }
        output.emit(Batch::new(self.projection.apply(&Batch::new(columns))))
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.recent.save(self.earlier.all())
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        self.earlier.restore(&self.recent.load(snapshot)?)
    }

    fn needs(&self, _: usize, wanted: &Needs) -> Needs {
        let shifted = self.shifts.iter().map(|shift| shift.column);
        self.projection
            .needs(wanted)
            .and(shifted)
            .and(self.recent.telling_columns(&self.series_keys))
    }

    fn placement(&self) -> Placement {
        self.recent.placement()
    }
}
