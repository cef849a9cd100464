//! Joins a stream with a table that does not change.

use std::ops::RangeInclusive;

use super::pairing::Pairing;
use crate::{
    Batch, Build, BuildOperator, Error, Needs, Operator, Output, Placement, Schema, Settings,
    Timestamp,
    arena::Arena,
    steps::{keyed::Keyed, keys::Keys},
};

pub(crate) struct LookupJoin {
    pairing: Pairing,
    table: Arena,
    row_of_key: Keyed<Option<u32>>,
    /// Rows that came before the table was whole. Absent once it is.
    waiting: Option<Vec<Batch>>,
    waiting_rows: usize,
}

impl BuildOperator for LookupJoin {
    const NAME: &'static str = "lookup-join";
    const INPUTS: RangeInclusive<usize> = 2..=2;

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let pairing = Pairing::read(settings, build)?;
        let (name, table) = build.inputs[1];
        if table.time.is_some() {
            let advice =
                "give it the type \"table\" or, if it changes over time, use an `asof-join`";
            settings.refuse("input", format!("{name:?} has event time; {advice}"));
        } else if pairing.on[0].is_empty() {
            settings.refuse("on", "name the columns that must agree, or give the table a `key`");
        }
        let keys = Keys::new(pairing.on[0].clone(), build.input);
        Some(Self {
            table: pairing.arena(build),
            row_of_key: Keyed::new(keys, build.input, build.limit),
            pairing,
            waiting: Some(Vec::new()),
            waiting_rows: 0,
        })
    }
}

impl Operator for LookupJoin {
    fn schema(&self) -> &Schema {
        &self.pairing.schema
    }

    fn process(&mut self, input: usize, batch: Batch, output: &mut Output) -> Result<(), Error> {
        match (input, &mut self.waiting) {
            (1, _) => self.add_to_table(&batch),
            (_, None) => self.look_up(&batch, output),
            (_, Some(waiting)) => {
                self.waiting_rows += batch.len();
                waiting.push(batch);
                self.table.limit.check(self.waiting_rows, "rows that wait for a table")
            }
        }
    }

    /// A table has no event time, so the first watermark says that it is whole.
    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        self.waiting.take().iter().flatten().try_for_each(|batch| self.look_up(batch, output))?;
        Ok(watermark)
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.row_of_key.save((self.table.all(), &self.waiting, self.waiting_rows))
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let table;
        (table, self.waiting, self.waiting_rows) = self.row_of_key.load(snapshot)?;
        self.table.restore(&table)
    }

    fn needs(&self, input: usize, wanted: &Needs) -> Needs {
        self.pairing.needs(input, wanted).and(self.pairing.on[input].iter().copied())
    }

    fn placement(&self) -> Placement {
        self.pairing.placement()
    }
}

impl LookupJoin {
    fn add_to_table(&mut self, batch: &Batch) -> Result<(), Error> {
        let keys = batch.select(&self.pairing.on[1]);
        let first = self.table.append(&batch.select(&self.pairing.added), 0..batch.len());
        for (row, slot) in self.row_of_key.slots_of(&keys, batch.len())?.into_iter().enumerate() {
            if self.row_of_key[slot].replace(first + row as u32).is_some() {
                let key =
                    Vec::from_iter(keys.iter().map(|part| part.get(row).to_string())).join(", ");
                return Err(Error::Input(format!(
                    "the table has two rows for {key:?}, and either could be meant; \
                     remove one, or add the column that tells them apart to `on`"
                )));
            }
        }
        Ok(())
    }

    fn look_up(&mut self, batch: &Batch, output: &mut Output) -> Result<(), Error> {
        let (mut lefts, mut rights) = (Vec::new(), Vec::new());
        for (slot, left) in self.row_of_key.slots(batch)?.into_iter().zip(0..) {
            let unmatched = self.pairing.keeps_unmatched.then_some(Arena::NO_ROW);
            if let Some(right) = self.row_of_key[slot].or(unmatched) {
                lefts.push(left);
                rights.push(right);
            }
        }
        if self.row_of_key.is_due() {
            self.row_of_key.sweep(Option::is_some);
        }
        output.emit(Batch::new(Pairing::join(batch, &self.table, [&lefts, &rights])))
    }
}
