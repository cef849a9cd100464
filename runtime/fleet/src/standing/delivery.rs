//! The way from an outbox into a sink.
//!
//! A sink that is no file is written on a thread of its own, so that one which hangs holds up nothing.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use jadeflow_connectors::feed::Backoff;
use jadeflow_flow::{
    Appender, Batch, Error, Position, Reject, Schema, Step, codec, portions,
    standing::{Item, Post},
};
use serde::{Deserialize, Serialize};

use super::{
    Blueprint,
    outbox::{Cursor, Outbox},
    sinks,
};
use crate::Trouble;

const PARCEL_BYTES: usize = 1 << 20;
/// An errand reports back after so long, so that a crash repeats little.
const STINT: Duration = Duration::from_secs(1);
/// For how long a step waits for an errand, before it goes on with its other work.
const GLANCE: Duration = Duration::from_millis(20);

pub(super) struct Delivery {
    pub step: Step,
    schema: Schema,
    pub progress: Progress,
    state: State,
    backoff: Backoff,
    trouble: Trouble,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// After a crash, the sink takes back what came after this, and is given it again.
    position: Option<Position>,
    /// How many of the rows at the outbox's start it has dealt with.
    rows_done: usize,
}

enum State {
    Closed,
    Open(Errand),
    Away(Receiver<Errand>),
}

/// An open sink, and what came of the rows that it was last given.
struct Errand {
    appender: Box<dyn Appender>,
    is_file: bool,
    outcome: Outcome,
}

#[derive(Default)]
struct Outcome {
    position: Option<Position>,
    written: usize,
    refused: Vec<Reject>,
    /// The end of the parcel, if it has dealt with all of it.
    end: Option<Cursor>,
    failure: Option<Error>,
}

/// What a sink has just done.
pub(super) struct Delivered {
    pub written: usize,
    pub refused: Vec<Reject>,
}

impl Delivery {
    pub fn new(step: Step, schema: Schema, progress: Progress) -> Self {
        let (backoff, trouble) = Default::default();
        Self { step, schema, progress, state: State::Closed, backoff, trouble }
    }

    pub fn is_failing(&self) -> bool {
        self.backoff.has_failed()
    }

    pub fn is_away(&self) -> bool {
        matches!(self.state, State::Away(_))
    }

    /// Gives the sink some of its outbox. If it has moved on, that must be committed before the next call.
    pub fn advance(
        &mut self,
        outbox: &mut Outbox,
        blueprint: &Blueprint,
    ) -> Result<Option<Delivered>, Error> {
        let Outcome { position, written, refused, end, failure } =
            match self.attempt(outbox, blueprint) {
                Ok(Some(outcome)) => outcome,
                Ok(None) => return Ok(None),
                Err(error) => Outcome { failure: Some(error), ..Outcome::default() },
            };
        let has_moved = position.is_some() || end.is_some() || !refused.is_empty();
        if let Some(error) = failure {
            let (graph, id) = (&blueprint.graph.name, &self.step.id);
            self.trouble.report(format!("graph {graph} keeps rows for sink {id}: {error}"));
            self.backoff.fail();
            self.state = State::Closed;
        } else if end.is_some() || written > 0 || outbox.is_empty() {
            self.backoff.reset();
            self.trouble.clear();
        }
        self.progress.position = position.or(self.progress.position.take());
        self.progress.rows_done += written + refused.len();
        if let Some(end) = end {
            outbox.acknowledge(end, &blueprint.site.store)?;
            self.progress.rows_done = 0;
        }
        Ok(has_moved.then_some(Delivered { written, refused }))
    }

    fn attempt(
        &mut self,
        outbox: &Outbox,
        blueprint: &Blueprint,
    ) -> Result<Option<Outcome>, Error> {
        let mut errand = match std::mem::replace(&mut self.state, State::Closed) {
            State::Closed if self.backoff.is_resting() => return Ok(None),
            // It takes no rows until it has a position, since it could not take them back.
            State::Closed => {
                let Blueprint { site, graph, post, .. } = blueprint;
                let node = (*post == Post::Node).then(|| site.seat.name());
                let sink = sinks::configure(site, (&graph.name, node), &self.step)?;
                let mut appender =
                    sink.open_appender(&self.schema, self.progress.position.as_ref())?;
                let outcome =
                    Outcome { position: Some(appender.append(&[])?), ..Outcome::default() };
                Errand { appender, is_file: sink.takes_back(), outcome }
            }
            State::Open(errand) if outbox.is_empty() => {
                self.state = State::Open(errand);
                return Ok(None);
            }
            State::Open(mut errand) => {
                let (rows, id) = (self.next_rows(outbox, blueprint)?, self.step.id.clone());
                if errand.is_file || rows.0.is_empty() {
                    errand.run(rows, &id);
                    errand
                } else {
                    let (report, away) = mpsc::channel();
                    let run = move || {
                        errand.run(rows, &id);
                        _ = report.send(errand);
                    };
                    let started = thread::Builder::new().name("sink".to_owned()).spawn(run);
                    started.map_err(|cause| {
                        Error::Failed(format!("cannot start a thread: {cause}"))
                    })?;
                    self.state = State::Away(away);
                    return self.attempt(outbox, blueprint);
                }
            }
            State::Away(away) => match away.recv_timeout(GLANCE) {
                Ok(errand) => errand,
                Err(RecvTimeoutError::Timeout) => {
                    self.state = State::Away(away);
                    return Ok(None);
                }
                Err(_) => return Err(Error::Failed("it has panicked".to_owned())),
            },
        };
        let outcome = std::mem::take(&mut errand.outcome);
        self.state = State::Open(errand);
        Ok(Some(outcome))
    }

    /// The rows of the next parcel that it has yet to deal with, and the end of that parcel.
    fn next_rows(
        &self,
        outbox: &Outbox,
        blueprint: &Blueprint,
    ) -> Result<(Vec<Batch>, Cursor), Error> {
        let parcel = outbox.parcel_after(None, PARCEL_BYTES, &blueprint.site.store)?;
        let (mut batches, mut done) = (Vec::new(), self.progress.rows_done);
        for item in &parcel.items {
            if let Item::Rows(batch) = codec::decode(item)? {
                let rows = done.min(batch.len())..batch.len();
                done -= rows.start;
                batches.extend((!rows.is_empty()).then(|| batch.slice(rows)));
            }
        }
        Ok((batches, parcel.end))
    }
}

impl Errand {
    fn run(&mut self, (rows, end): (Vec<Batch>, Cursor), id: &str) {
        let (started, mut waiting) =
            (Instant::now(), portions(&rows, self.appender.rows_at_once()));
        waiting.reverse();
        while let Some(portion) = waiting.pop() {
            let (count, outcome) =
                (portion.iter().map(Batch::len).sum::<usize>(), &mut self.outcome);
            match self.appender.append(&portion) {
                Ok(position) => {
                    (outcome.position, outcome.written) = (Some(position), outcome.written + count)
                }
                // The rows that it refuses for good are found by halving.
                Err(Error::Input(_)) if count > 1 => {
                    waiting.extend(portions(&portion, count.div_ceil(2)).into_iter().rev());
                    continue;
                }
                Err(Error::Input(reason)) => {
                    let (place, text) = (format!("sink {id}"), portion[0].describe(0));
                    outcome.refused.push(Reject { place, reason, text });
                }
                Err(error) => return outcome.failure = Some(error),
            }
            if started.elapsed() > STINT && !waiting.is_empty() {
                return;
            }
        }
        self.outcome.end = Some(end);
    }
}
