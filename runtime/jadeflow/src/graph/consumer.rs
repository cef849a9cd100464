//! Sinks that hand rows to the application.

use std::sync::Arc;

use jadeflow_flow::{self as flow, Batch, OpenSink, RowReader, Schema};
use parking_lot::Mutex;

use super::{Sink, endpoints::Endpoint};
use crate::{Registry, Row};

/// The rows of a stream, once a run has succeeded.
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// Takes the rows out.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }
}

pub(super) fn collect<T: Row>() -> (Sink, Collected<T>) {
    let rows = Arc::new(Mutex::new(Vec::new()));
    (sink(Consumer::Collect(rows.clone())), Collected(rows))
}

pub(super) fn for_each<T: Row>(visit: impl FnMut(T) + Send + 'static) -> Sink {
    sink(Consumer::Call(Arc::new(Mutex::new(visit))))
}

enum Consumer<T> {
    Collect(Arc<Mutex<Vec<T>>>),
    Call(Arc<Mutex<dyn FnMut(T) + Send>>),
}

impl<T> Clone for Consumer<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Collect(rows) => Self::Collect(rows.clone()),
            Self::Call(visit) => Self::Call(visit.clone()),
        }
    }
}

struct Opened<T> {
    consumer: Consumer<T>,
    reader: RowReader<T>,
    gathered: Vec<T>,
}

fn sink<T: Row>(consumer: Consumer<T>) -> Sink {
    let install =
        |name: &str| Registry::empty().sink(name, move |_, _| Some(Box::new(consumer.clone())));
    Sink(Endpoint::own("rows", install))
}

impl<T: Row> OpenSink for Consumer<T> {
    fn open(&self, schema: &Schema) -> Result<Box<dyn flow::Sink>, flow::Error> {
        let reader = RowReader::new(schema).map_err(|cause| flow::Error::at(&[], cause))?;
        Ok(Box::new(Opened { consumer: self.clone(), reader, gathered: Vec::new() }))
    }

    fn takes_back(&self) -> bool {
        matches!(self, Self::Collect(_))
    }
}

impl<T: Row> flow::Sink for Opened<T> {
    fn write(&mut self, batch: &Batch) -> Result<(), flow::Error> {
        self.reader.read_into(batch, &mut self.gathered)?;
        if let Consumer::Call(visit) = &self.consumer {
            self.gathered.drain(..).for_each(&mut *visit.lock());
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<(), flow::Error> {
        if let Consumer::Collect(rows) = self.consumer {
            *rows.lock() = self.gathered;
        }
        Ok(())
    }
}
