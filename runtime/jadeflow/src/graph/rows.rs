//! Sources of rows that the application makes.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use flume::{Receiver, RecvTimeoutError};
use jadeflow_flow::{
    self as flow, BATCH_ROWS, Field, OpenSource, Polled, Rejects, RowWriter, Schema, Settings, Type,
};
use parking_lot::Mutex;

use super::{Source, endpoints::Endpoint};
use crate::{Error, Registry, Row};

/// Rows of type `T` from the application itself.
pub struct Rows<T>(PhantomData<T>);

impl<T: Row> Rows<T> {
    /// Rows that end, in any order. If they are out of order, they are gone through again.
    pub fn of(
        rows: impl IntoIterator<Item = T, IntoIter: Clone + Send + Sync + 'static>,
    ) -> Source<T> {
        source(Replay(rows.into_iter()))
    }

    /// A live stream, which ends when the last sender is dropped.
    pub fn live() -> (RowSender<T>, Source<T>) {
        let (sender, receiver) = flume::bounded(4 * BATCH_ROWS);
        (
            RowSender(sender),
            source(Live { unclaimed: Arc::new(Mutex::new(Some(receiver))), claimed: None }),
        )
    }
}

/// Feeds a live source. Clones feed the same one.
pub struct RowSender<T>(flume::Sender<T>);

impl<T> RowSender<T> {
    /// Sends a row, waiting for room. It fails once the run has ended, or the graph has been dropped.
    pub async fn send(&self, row: T) -> Result<(), Error> {
        self.0.send_async(row).await.map_err(gone)
    }

    /// Likewise, with no async runtime.
    pub fn send_blocking(&self, row: T) -> Result<(), Error> {
        self.0.send(row).map_err(gone)
    }
}

impl<T> Clone for RowSender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

fn gone<T>(_: flume::SendError<T>) -> Error {
    Error::Failed("the graph no longer runs".to_owned())
}

/// The schema of rows with `fields`, given a source's `time`, `key` and `tz`.
pub(super) fn read_schema(fields: Vec<Field>, settings: &mut Settings<'_>) -> Option<Schema> {
    let mut schema =
        Schema { fields, zone: settings.optional("tz").unwrap_or_default(), ..Schema::default() };
    let [time, keys] = ["time", "key"].map(|key| {
        let names = settings.list(key).unwrap_or_default();
        settings.check(key, schema.find_all(&names))
    });
    (schema.time, schema.keys) = (time?.first().copied(), keys?);
    if let Some(field) =
        schema.time.map(|time| &schema.fields[time]).filter(|f| f.value_type != Type::Time)
    {
        settings
            .refuse("time", format!("{:?} is {}, not a Timestamp", field.name, field.value_type));
    }
    Some(schema)
}

/// A clone starts where the original stands.
trait Supply<T>: Clone + Send + Sync + 'static {
    const REPLAYS: bool;

    /// Adds up to a batch of rows. Returns whether more may come.
    fn fill(&mut self, writer: &mut RowWriter<T>) -> bool;
}

#[derive(Clone)]
struct Replay<I>(I);

impl<I: Iterator<Item: Row> + Clone + Send + Sync + 'static> Supply<I::Item> for Replay<I> {
    const REPLAYS: bool = true;

    fn fill(&mut self, writer: &mut RowWriter<I::Item>) -> bool {
        (0..BATCH_ROWS).map_while(|_| self.0.next()).for_each(|row| writer.push(&row));
        writer.is_full()
    }
}

/// A run claims the receiver, so that senders learn of its end even while the graph lives on.
struct Live<T> {
    unclaimed: Arc<Mutex<Option<Receiver<T>>>>,
    claimed: Option<Receiver<T>>,
}

impl<T> Clone for Live<T> {
    fn clone(&self) -> Self {
        Self { unclaimed: self.unclaimed.clone(), claimed: self.claimed.clone() }
    }
}

impl<T: Row> Supply<T> for Live<T> {
    const REPLAYS: bool = false;

    fn fill(&mut self, writer: &mut RowWriter<T>) -> bool {
        self.claimed = self.claimed.take().or_else(|| self.unclaimed.lock().take());
        let Some(rows) = &self.claimed else { return false };
        match rows.recv_timeout(Duration::from_millis(100)) {
            Ok(first) => {
                writer.push(&first);
                rows.try_iter().take(BATCH_ROWS - 1).for_each(|row| writer.push(&row));
                true
            }
            Err(cause) => cause == RecvTimeoutError::Timeout,
        }
    }
}

fn source<T: Row, S: Supply<T>>(supply: S) -> Source<T> {
    Source::new(Endpoint::own("rows", |name| {
        Registry::empty().source(name, move |settings, _| {
            let schema = read_schema(T::fields(), settings)?;
            Some(Box::new(Origin { supply: supply.clone(), schema, row: PhantomData }))
        })
    }))
}

struct Origin<T, S> {
    supply: S,
    schema: Schema,
    row: PhantomData<fn() -> T>,
}

struct Opened<T, S> {
    /// Absent once it has ended.
    supply: Option<S>,
    writer: RowWriter<T>,
    schema: Schema,
}

impl<T: Row, S: Supply<T>> OpenSource for Origin<T, S> {
    fn open(&self) -> Result<Box<dyn flow::Source>, flow::Error> {
        let (supply, schema) = (Some(self.supply.clone()), self.schema.clone());
        Ok(Box::new(Opened { supply, writer: RowWriter::default(), schema }))
    }

    fn is_replayable(&self) -> bool {
        S::REPLAYS
    }
}

impl<T: Row, S: Supply<T>> flow::Source for Opened<T, S> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn poll(&mut self, _: &mut Rejects) -> Result<Polled, flow::Error> {
        self.supply.take_if(|supply| !supply.fill(&mut self.writer));
        Ok(match self.writer.take() {
            batch if !batch.is_empty() => Polled::Rows(batch),
            _ if self.supply.is_some() => Polled::Idle(Duration::ZERO),
            _ => Polled::End,
        })
    }
}
