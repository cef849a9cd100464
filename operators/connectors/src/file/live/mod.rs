//! Reads rows as they come, from a pipe or a followed file.

mod inflow;
mod tail;

use std::{mem, sync::Arc, time::Duration};

use encoding_rs::Encoding;
use jadeflow_flow::{
    Batch, Error, Length, Polled, Position, Rejects, Schema, Source, Timestamp, reading,
};

use self::{
    inflow::{Arrival, Inflow},
    tail::Mark,
};
use super::{
    flaw::Flaw,
    graph::Selection,
    input::chunks::{Chunk, end_lines},
    mapping::Mapping,
    options::Options,
    parts::Part,
    records::Cursor,
    roles,
    series::{Keys, Latest, Sequel},
    sieve::{Rows, Sieve},
    verdict::{Verdict, describe},
};
use crate::position;

/// How long a followed file is left alone once all of it has been read.
const PAUSE: Duration = Duration::from_millis(100);

/// A source that yields rows in the order in which they are written.
pub struct Live {
    selection: Selection,
    /// Present if the rows are a sensor's readings.
    sensor: Option<Sensor>,
    inflow: Inflow,
    /// `None` until the first poll, by when the columns have been chosen.
    sifting: Option<(Sieve, Mapping)>,
    cursor: Cursor,
    encoding: Option<&'static Encoding>,
    /// The start of a line whose end has not been written.
    unfinished: Vec<u8>,
    /// What comes once the cursor's rows have been handed on.
    waiting: Option<Arrival>,
    /// That of the file whose rows the cursor has, which the inflow may have left behind.
    mark: Option<Mark>,
    /// Where an earlier opening stopped. The rows before it are read again only to regain state,
    /// such as which time round it is in a repeated hour.
    resumed: Option<(Mark, u64)>,
}

struct Sensor {
    ahead: Length,
    schema: Schema,
    keys: Keys,
    latest: Latest,
}

impl Live {
    /// With `ahead`, it yields readings, and rejects those that lie further in the future.
    pub fn open(options: &Options, ahead: Option<Length>) -> Result<Self, Error> {
        let (top, inflow) = Inflow::open(options)?;
        let table = roles::assign(options, vec![top])?;
        let sensor = ahead.map(|ahead| {
            let (keys, latest) = Default::default();
            Sensor { ahead, schema: reading::schema(), keys, latest }
        });
        Ok(Self {
            sensor,
            inflow,
            sifting: None,
            cursor: Cursor::new(table.name(), table.syntax(0), 1),
            encoding: None,
            unfinished: Vec::new(),
            waiting: None,
            mark: None,
            resumed: None,
            selection: Selection::all_of(table),
        })
    }

    /// The rows of the cursor's next block, if it has one.
    fn sift(&mut self, rejects: &mut Rejects) -> Result<Option<Batch>, Error> {
        let (sieve, mapping) = match &mut self.sifting {
            Some(sifting) => sifting,
            unopened => {
                let mapping = match self.sensor {
                    Some(_) => Mapping::of_readings(&self.selection.table)?,
                    None => self.selection.mapping()?,
                };
                unopened.insert((Sieve::new(&mapping), mapping))
            }
        };
        let Some(block) = self.cursor.split() else { return Ok(None) };
        let first_new = self.resumed.map_or(0, |(_, line)| line);
        self.resumed.take_if(|_| self.cursor.line >= first_new);
        sieve.first_new_line = first_new;
        if let Some(sensor) = &self.sensor {
            sieve.horizon = Timestamp::now().shifted(sensor.ahead.nanos());
        }
        let rows = sieve.sift(sieve.parser.parse(block), rejects)?;
        Ok(Some(match &mut self.sensor {
            Some(sensor) => sensor.admit(mapping, &rows, first_new, rejects),
            None => {
                let are_new = rows.kept().map(|row| row.line() >= first_new);
                mapping.narrow(rows.batch.clone()).filter(are_new)
            }
        }))
    }

    /// Hands the cursor the lines that `bytes` complete.
    fn feed(&mut self, bytes: &[u8], is_last: bool) -> Result<(), Error> {
        self.unfinished.extend_from_slice(bytes);
        let rest = match end_lines(&mut self.unfinished, is_last) {
            Ok(None) => return Ok(()),
            Ok(Some(rest)) => rest,
            Err(cause) => return self.cursor.feed(Err(cause)),
        };
        let mut text = mem::replace(&mut self.unfinished, rest);
        if let Some(encoding) = self.encoding {
            text = encoding.decode(&text).0.into_owned().into_bytes();
        }
        self.cursor.feed(Ok(Chunk { text: Arc::new(text), is_last, ..Chunk::default() }))
    }

    fn begin(&mut self, part: Part, is_decoded: bool) {
        let table = &self.selection.table;
        let syntax = table.widen(part.layout.syntax);
        self.cursor = Cursor::new(table.name(), syntax, part.layout.first_line);
        self.mark = None;
        self.encoding = part.file.encoding.filter(|_| !is_decoded);
    }
}

impl Source for Live {
    fn schema(&self) -> &Schema {
        self.sensor.as_ref().map_or(&self.selection.schema, |sensor| &sensor.schema)
    }

    fn select(&mut self, columns: &[usize]) {
        if self.sensor.is_none() {
            self.selection.narrow(columns);
        }
    }

    fn poll(&mut self, rejects: &mut Rejects) -> Result<Polled, Error> {
        loop {
            match self.sift(rejects)? {
                Some(batch) if !batch.is_empty() => return Ok(Polled::Rows(batch)),
                // A fast stream in which no row is wanted must not keep the caller for ever.
                Some(_) if self.resumed.is_none() && self.inflow.is_pipe() => {
                    return Ok(Polled::Idle(Duration::ZERO));
                }
                Some(_) => continue,
                None => {}
            }
            let arrival = match self.waiting.take() {
                Some(arrival) => arrival,
                None => self.inflow.next(&self.selection.table)?,
            };
            let has_leftovers = !self.unfinished.is_empty() || !self.cursor.is_between_chunks();
            match arrival {
                Arrival::Bytes(bytes) => {
                    self.mark = self.inflow.mark();
                    self.feed(&bytes, false)?;
                }
                // A quote that is still open has strayed, and must not hold up the rows after it.
                Arrival::Nothing if !self.cursor.is_between_chunks() => {
                    self.cursor.feed(Ok(Chunk { is_last: true, ..Chunk::default() }))?;
                }
                Arrival::Nothing if self.inflow.is_pipe() => {
                    return Ok(Polled::Idle(Duration::ZERO));
                }
                Arrival::Nothing => return Ok(Polled::Idle(PAUSE)),
                Arrival::File { .. } | Arrival::End if has_leftovers => {
                    self.feed(b"", true)?;
                    self.waiting = Some(arrival);
                }
                Arrival::File { part, is_decoded, is_first } => {
                    self.resumed.take_if(|_| !is_first);
                    self.begin(*part, is_decoded);
                }
                Arrival::End => {
                    self.sifting.as_ref().map_or(Ok(()), |(sieve, _)| sieve.conclude())?;
                    return Ok(Polled::End);
                }
            }
        }
    }

    fn position(&self) -> Position {
        let place = self.resumed.or(self.mark.map(|mark| (mark, self.cursor.line)));
        position::write(self.selection.table.method(), place)
    }

    fn seek(&mut self, position: &Position) -> Result<bool, Error> {
        let table = &self.selection.table;
        let place: Option<(Mark, u64)> = position::read(table.method(), position).flatten();
        self.resumed = place.filter(|(mark, _)| self.inflow.return_to(*mark, table));
        Ok(self.resumed.is_some())
    }
}

impl Sensor {
    /// A stream cannot be refused as a whole, so the second of two values is rejected. Readings
    /// that are out of order pass, since a store takes them.
    fn admit(
        &mut self,
        mapping: &Mapping,
        rows: &Rows,
        first_new: u64,
        rejects: &mut Rejects,
    ) -> Batch {
        let (table, mut admitted) = (&mapping.table, Vec::new());
        for (reading, row) in self.keys.unpack(table, rows).into_iter().zip(rows.kept()) {
            match self.latest.admit(reading) {
                _ if row.line() < first_new => {}
                Sequel::Later | Sequel::Earlier => admitted.push(reading),
                Sequel::Repeat => {}
                Sequel::Conflict(_) => {
                    let verdict = Verdict::flawed(mapping.columns[1], Flaw::SecondValue);
                    rejects.add(|| describe(table, row, verdict));
                }
            }
        }
        self.keys.pack(&admitted)
    }
}
