//! Sources and sinks, as values that describe them.

use std::{marker::PhantomData, path::Path};

use jadeflow_flow::{Selection, Step};
use serde_json::{Value, json};

use super::{Graph, Size, Untyped, specs::Spec};
use crate::{Registry, Row};

/// Registers a connector under the name that it is given.
type Install = Box<dyn FnOnce(&str) -> Registry + Send>;

pub(super) struct Endpoint {
    spec: Spec,
    /// Present if it has code of its own, as rows in memory do.
    install: Option<Install>,
}

impl Endpoint {
    pub fn own(kind: &str, install: impl FnOnce(&str) -> Registry + Send + 'static) -> Self {
        Self { spec: Spec::of(kind), install: Some(Box::new(install)) }
    }

    pub fn into_step(self, id: &str, graph: &Graph) -> Step {
        let Spec { mut operator, settings } = self.spec;
        if let Some(install) = self.install {
            let mut draft = graph.0.lock();
            operator = format!("{operator} {}", draft.steps_mut().count() + 1);
            draft.add_code(install(&operator));
        }
        Step::new(id, operator, &settings.into())
    }

    fn set(self, key: &str, value: impl Into<Value>) -> Self {
        Self { spec: self.spec.set(key, value), ..self }
    }
}

/// Where rows of type `T` come from.
#[must_use]
pub struct Source<T> {
    pub(super) endpoint: Endpoint,
    row: PhantomData<fn() -> T>,
}

impl<T> Source<T> {
    /// A source of the `type` that graph files would name.
    pub fn of_type(name: &str) -> Self {
        Self::new(Endpoint { spec: Spec::of(name), install: None })
    }

    /// Names the column that holds event time.
    pub fn time(self, column: &str) -> Self {
        self.set("time", column)
    }

    /// Names the column that tells series apart.
    pub fn key(self, column: &str) -> Self {
        self.set("key", column)
    }

    /// The zone of its calendar, and of stamps that have no offset.
    pub fn tz(self, zone: &str) -> Self {
        self.set("tz", zone)
    }

    /// How far out of order a live stream may run.
    pub fn lateness(self, length: impl Size) -> Self {
        self.set("lateness", length.to_setting())
    }

    /// Sets any key that a graph file could.
    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        Self::new(self.endpoint.set(key, value))
    }

    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, row: PhantomData }
    }
}

/// Where rows go.
#[must_use]
pub struct Sink(pub(super) Endpoint);

impl Sink {
    /// A sink of the `type` that graph files would name.
    pub fn of_type(name: &str) -> Self {
        Self(Endpoint { spec: Spec::of(name), install: None })
    }

    /// Sets any key that a graph file could.
    pub fn set(self, key: &str, value: impl Into<Value>) -> Self {
        Self(self.0.set(key, value))
    }
}

/// CSV and JSON Lines files with rows of type `T`.
pub struct File<T = Untyped>(PhantomData<T>);

impl<T: Row> File<T> {
    /// A file of rows in time.
    pub fn open(path: impl AsRef<Path>) -> Source<T> {
        Self::read("file", path.as_ref())
    }

    /// A file with no event time, to look things up in.
    pub fn table(path: impl AsRef<Path>) -> Source<T> {
        Self::read("table", path.as_ref())
    }

    fn read(kind: &str, path: &Path) -> Source<T> {
        let types = T::fields().into_iter().map(|field| (field.name, json!(field.value_type)));
        Source::of_type(kind)
            .set("path", path.to_string_lossy())
            .set("types", Value::from_iter(types))
    }
}

impl File {
    /// A file that appears whole when the run has succeeded, or not at all.
    pub fn create(path: impl AsRef<Path>) -> Sink {
        Sink::of_type("file").set("path", path.as_ref().to_string_lossy())
    }
}

/// A fleet's readings, as rows of type `T`. A graph that reads them runs as a job.
pub struct Sensor<T = Untyped>(PhantomData<T>);

impl<T: Row> Sensor<T> {
    /// The columns `area`, `key`, `time` and `value`, from every node that has this sensor.
    pub fn named(sensor: &str) -> Source<T> {
        Source::of_type(Selection::OPERATOR).set("sensor", sensor).time("time").key("key")
    }
}
