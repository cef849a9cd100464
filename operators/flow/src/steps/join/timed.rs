//! Joins two streams by key and time.

use std::{
    collections::VecDeque,
    marker::PhantomData,
    ops::{Range, RangeInclusive},
};

use super::{
    pairing::Pairing,
    rules::{Extent, Rule},
};
use crate::{
    BATCH_ROWS, Batch, Build, BuildOperator, Column, Error, Field, Needs, Operator, Output,
    Placement, Schema, Settings, Timestamp, Type,
    arena::Arena,
    steps::{keyed::Keyed, keys::Keys},
};

type Span = Range<Timestamp>;

/// A left row waits until the watermark has passed its span. Left rows keep their order.
pub(crate) struct TimedJoin<R> {
    pairing: Pairing,
    extents: [Extent; 2],
    time_columns: [usize; 2],
    /// Left rows with their spans. Those of the first batch before `joined` are done.
    waiting: VecDeque<(Batch, Vec<Span>)>,
    joined: usize,
    waiting_rows: usize,
    rights: Arena,
    /// Each key's rows in `rights`, by the start of their spans.
    candidates: Keyed<VecDeque<(Span, u32)>>,
    rule: PhantomData<R>,
}

/// Pairs of rows that are ready to be emitted.
#[derive(Default)]
struct Pairs {
    lefts: Vec<u32>,
    rights: Vec<u32>,
    overlaps: Vec<Span>,
}

impl<R: Rule> BuildOperator for TimedJoin<R> {
    const NAME: &'static str = R::NAME;
    const INPUTS: RangeInclusive<usize> = 2..=2;

    fn build(settings: &mut Settings<'_>, build: &Build<'_>) -> Option<Self> {
        let (pairing, extents) = (Pairing::read(settings, build), R::read(settings, build));
        let [left_time, right_time] = [0, 1].map(|input| {
            let (name, schema) = build.inputs[input];
            let untimed = format!("{name:?} has no event time; a `lookup-join` takes a table");
            settings.check("input", schema.time.ok_or(untimed))
        });
        let mut pairing = pairing?;
        let measures =
            [("overlap_start", Type::Time), ("overlap_end", Type::Time), ("share", Type::Number)];
        for (name, value_type) in measures.into_iter().filter(|_| R::MEASURES) {
            settings.check("input", pairing.schema.add(Field::new(name, value_type)))?;
        }
        let keys = Keys::new(pairing.on[0].clone(), build.input);
        Some(Self {
            extents: extents?,
            time_columns: [left_time?, right_time?],
            waiting: VecDeque::new(),
            joined: 0,
            waiting_rows: 0,
            rights: pairing.arena(build),
            candidates: Keyed::new(keys, build.input, build.limit),
            pairing,
            rule: PhantomData,
        })
    }
}

impl<R: Rule> Operator for TimedJoin<R> {
    fn schema(&self) -> &Schema {
        &self.pairing.schema
    }

    fn process(&mut self, input: usize, batch: Batch, _: &mut Output) -> Result<(), Error> {
        let spans = self.extents[input].spans(&batch, self.time_columns[input]);
        if input == 0 {
            self.waiting_rows += batch.len();
            self.waiting.push_back((batch, spans));
            return self.rights.limit.check(self.waiting_rows, "rows that wait for their matches");
        }
        let slots = self.candidates.slots_of(&batch.select(&self.pairing.on[1]), batch.len())?;
        let first = self.rights.append(&batch.select(&self.pairing.added), 0..batch.len());
        for ((slot, span), row) in slots.into_iter().zip(spans).zip(first..) {
            let candidates = &mut self.candidates[slot];
            if let Some((previous, _)) = candidates.back_mut().filter(|_| R::SUPERSEDES) {
                previous.end = previous.end.min(span.start);
            }
            candidates.push_back((span, row));
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Timestamp, output: &mut Output) -> Result<Timestamp, Error> {
        let mut promise = watermark;
        while let Some((batch, spans)) = self.waiting.pop_front() {
            let ready =
                spans[self.joined..].iter().take_while(|span| span.end <= watermark).count();
            let rows = self.joined..self.joined + ready;
            self.join(&batch.clone().slice(rows.clone()), &spans[rows.clone()], output)?;
            self.waiting_rows -= ready;
            self.joined = rows.end % batch.len();
            if let Some(next) = batch.columns()[self.time_columns[0]].times().get(rows.end) {
                promise = *next;
                self.waiting.push_front((batch, spans));
                break;
            }
        }
        // No left row still to come can match a right one that has ended by then.
        if self.rights.is_due() || self.candidates.is_due() {
            self.candidates
                .states
                .iter_mut()
                .for_each(|rows| rows.retain(|(span, _)| span.end > promise));
            self.candidates.sweep(|rows| !rows.is_empty());
            self.rights.keep(self.candidates.states.iter_mut().flatten().map(|(_, row)| row))?;
        }
        Ok(promise)
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.candidates.save((self.rights.all(), &self.waiting, self.joined, self.waiting_rows))
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), Error> {
        let rights;
        (rights, self.waiting, self.joined, self.waiting_rows) = self.candidates.load(snapshot)?;
        self.rights.restore(&rights)
    }

    fn reach(&self, time: Timestamp) -> Option<Timestamp> {
        let [left, right] = self.extents.each_ref().map(|extent| extent.reach(time));
        Some(left?.min(right?))
    }

    fn needs(&self, input: usize, wanted: &Needs) -> Needs {
        self.pairing.needs(input, wanted).and(self.extents[input].column())
    }

    fn placement(&self) -> Placement {
        self.pairing.placement()
    }
}

impl<R: Rule> TimedJoin<R> {
    fn join(&mut self, batch: &Batch, spans: &[Span], output: &mut Output) -> Result<(), Error> {
        let mut pairs = Pairs::default();
        for ((slot, span), left) in self.candidates.slots(batch)?.into_iter().zip(spans).zip(0..) {
            let candidates = &mut self.candidates[slot];
            let (before, mut at) = (pairs.lefts.len(), 0);
            while let Some((theirs, right)) = candidates.get(at).filter(|(s, _)| s.start < span.end)
            {
                if theirs.end <= span.start {
                    candidates.remove(at);
                    continue;
                }
                let overlap = span.start.max(theirs.start)..span.end.min(theirs.end);
                if !overlap.is_empty() {
                    pairs.push::<R>(left, *right, overlap);
                }
                at += 1;
            }
            if pairs.lefts.len() == before && self.pairing.keeps_unmatched {
                pairs.push::<R>(left, Arena::NO_ROW, Timestamp::NULL..Timestamp::NULL);
            }
            if pairs.lefts.len() >= BATCH_ROWS {
                output.emit(self.assemble(batch, spans, std::mem::take(&mut pairs)))?;
            }
        }
        output.emit(self.assemble(batch, spans, pairs))
    }

    fn assemble(&self, batch: &Batch, spans: &[Span], pairs: Pairs) -> Batch {
        let Pairs { lefts, rights, overlaps } = pairs;
        let mut columns = Pairing::join(batch, &self.rights, [&lefts, &rights]);
        if R::MEASURES {
            let nanos = |span: &Span| span.end.0.abs_diff(span.start.0) as f64;
            let share = |(overlap, left): (&Span, &u32)| match overlap.is_empty() {
                true => f64::NAN,
                false => nanos(overlap) / nanos(&spans[*left as usize]),
            };
            let edge = |edge: fn(&Span) -> Timestamp| {
                Column::from(Vec::from_iter(overlaps.iter().map(edge)))
            };
            columns.extend([edge(|span| span.start), edge(|span| span.end)]);
            columns.push(Vec::from_iter(overlaps.iter().zip(&lefts).map(share)).into());
        }
        Batch::new(columns)
    }
}

impl Pairs {
    fn push<R: Rule>(&mut self, left: u32, right: u32, overlap: Span) {
        self.lefts.push(left);
        self.rights.push(right);
        self.overlaps.extend(R::MEASURES.then_some(overlap));
    }
}
