//! A stream of rows, and the steps that can follow it.

use std::{any::type_name, marker::PhantomData, panic::Location, sync::Arc};

use jadeflow_flow::{Column, ColumnWriter, Field, FilterWith, MapWith, Operator, Schema, Step};
use serde::Serialize;
use serde_json::Value;

use super::{Collected, Graph, Join, Sink, Size, Window, consumer, specs::Spec};
use crate::{Aggregation, Hints, Process, Registry, Row};

/// The output of a source or a step. Any number of steps may read it.
///
/// `T` is how closures and collectors see its rows: the stream may have more columns than that.
#[must_use = "a stream does nothing until it reaches a sink"]
pub struct Stream<T = Untyped> {
    pub(super) graph: Graph,
    pub(super) name: String,
    row: PhantomData<fn() -> T>,
}

/// Stands for rows whose columns no struct names yet. [`Stream::typed`] names them.
#[derive(Debug)]
pub struct Untyped;

/// A stream that has been cut into windows.
#[must_use = "windows do nothing until they are aggregated"]
pub struct Windowed(Stream, Window);

impl<T: Row> Stream<T> {
    /// Keeps the rows for which `keeps` is true.
    #[track_caller]
    pub fn filter<F: Fn(&T) -> bool + Send + Sync + 'static>(&self, keeps: F) -> Self {
        self.closure("filter", keeps, FilterWith::<T, F>::new)
    }

    /// Keeps the rows for which an SQL condition is true.
    pub fn filter_sql(&self, condition: &str) -> Self {
        self.then(Spec::of("filter").set("where", condition))
    }

    /// Turns each row into another. Fields with the names of the time and the keys keep their roles.
    #[track_caller]
    pub fn map<U: Row>(&self, map: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.closure("map", move |row| [map(row)], MapWith::<T, U, _>::new)
    }

    /// Turns each row into any number of others, likewise.
    #[track_caller]
    pub fn flat_map<U: Row, I: IntoIterator<Item = U>>(
        &self,
        map: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<U> {
        self.closure("flat-map", map, MapWith::<T, U, _>::new)
    }

    /// Adds or replaces columns, each given by its name and an SQL expression.
    pub fn set<'a>(&self, columns: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.then(Spec::of("map").set_table("set", columns))
    }

    /// Likewise, with expressions that use `lag(COLUMN)` or `lag(COLUMN, ROWS)`.
    pub fn lag<'a>(&self, columns: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.then(Spec::of("lag").set_table("set", columns))
    }

    /// Keeps only these columns.
    pub fn select<'a>(&self, columns: impl IntoIterator<Item = &'a str>) -> Stream {
        self.then(Spec::of("select").set_list("columns", columns))
    }

    /// Names the columns that tell series apart from here on.
    pub fn key_by<'a>(&self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.then(Spec::of("key-by").set_list("key", columns))
    }

    /// Drops each row that is the same as an earlier one in every column.
    pub fn deduplicate(&self) -> Self {
        self.then(Spec::of("deduplicate"))
    }

    /// Drops each row that is the same as an earlier one in these columns.
    pub fn deduplicate_by<'a>(&self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.then(Spec::of("deduplicate").set_list("by", columns))
    }

    /// Likewise, unless the earlier one was let through at least `length` ago.
    pub fn deduplicate_within<'a>(
        &self,
        columns: impl IntoIterator<Item = &'a str>,
        length: impl Size,
    ) -> Self {
        self.then(
            Spec::of("deduplicate").set_list("by", columns).set("within", length.to_setting()),
        )
    }

    /// The rows of both streams, which have the same columns.
    pub fn union(&self, other: &Self) -> Self {
        self.add(Spec::of("union"), Some(&other.typed::<Untyped>()))
    }

    /// Adds the columns of the rows of `right` that each row meets.
    pub fn join<U: Row>(&self, right: &Stream<U>, join: Join) -> Self {
        self.add(join.0, Some(&right.typed::<Untyped>()))
    }

    /// Cuts the stream into windows.
    pub fn window(&self, window: Window) -> Windowed {
        Windowed(self.typed(), window)
    }

    /// Gives a row for each key, when the stream ends.
    pub fn aggregate(&self, aggregations: impl IntoIterator<Item = Aggregation>) -> Stream {
        self.window(Window(Spec::of("aggregate"))).aggregate(aggregations)
    }

    /// Runs your own state and timers for each key.
    pub fn process<P: Process>(&self, process: P) -> Stream<P::Out> {
        self.graph.0.lock().add_code(Registry::empty().process::<P>());
        self.step(P::NAME, process).typed()
    }

    /// Adds any registered step, with the settings that a graph file would give it.
    pub fn step(&self, name: &str, settings: impl Serialize) -> Stream {
        let settings = match serde_json::to_value(settings) {
            Ok(Value::Object(settings)) => settings,
            Ok(Value::Null) => Default::default(),
            _ => {
                self.graph.0.lock().mistakes.add(&[name], "settings are a struct or a map");
                Default::default()
            }
        };
        self.then(Spec { operator: name.to_owned(), settings })
    }

    /// The rows that came too late for this step.
    pub fn late(&self) -> Stream {
        self.graph.stream(format!("{}.late", self.name))
    }

    /// The rows that this source could not read, as `place`, `reason` and `text`.
    pub fn rejected(&self) -> Stream {
        self.graph.stream(format!("{}.rejected", self.name))
    }

    /// The same stream, seen as rows of type `U`.
    pub fn typed<U: Row>(&self) -> Stream<U> {
        if !U::fields().is_empty() {
            self.graph.0.lock().fields.entry(self.name.clone()).or_insert_with(U::fields);
        }
        Stream::new(self.graph.clone(), self.name.clone())
    }

    /// Gives this step the name by which errors, joins and saved state know it. Do so before reading it.
    pub fn named(self, name: &str) -> Self {
        let mut draft = self.graph.0.lock();
        draft
            .steps_mut()
            .filter(|step| step.id == self.name)
            .for_each(|step| step.id = name.to_owned());
        let fields = draft.fields.remove(&self.name);
        draft.fields.extend(fields.map(|fields| (name.to_owned(), fields)));
        Self::new(self.graph.clone(), name.to_owned())
    }

    /// In a [standing graph](crate::Client::submit) or a [task](crate::Task), runs this step on the node
    /// or cluster of that name.
    pub fn run_on(self, place: &str) -> Self {
        self.with_setting(jadeflow_flow::standing::Pins::KEY, place.into())
    }

    /// In a [task](crate::Task), says what this step costs, until that has been measured.
    pub fn hints(self, Hints { time, memory, output }: Hints) -> Self {
        let (time, size) = (time.map(crate::Length::from), |bytes: u64| bytes.to_string());
        let hints = serde_json::json!({ "time": time, "memory": memory.map(size), "output": output.map(size) });
        self.with_setting(Hints::KEY, hints)
    }

    fn with_setting(self, key: &str, value: Value) -> Self {
        for step in self.graph.0.lock().steps_mut().filter(|step| step.id == self.name) {
            step.set(key, value.clone());
        }
        self
    }

    /// Sends the rows to a sink.
    pub fn sink(&self, sink: Sink) {
        let id = self.graph.0.lock().fresh_id("sink");
        let step = sink.0.into_step(&id, &self.graph).after(&self.name);
        self.graph.0.lock().plan.sinks.push(step);
    }

    /// Gathers the rows in memory.
    pub fn collect(&self) -> Collected<T> {
        let (sink, rows) = consumer::collect();
        self.sink(sink);
        rows
    }

    /// Calls `visit` once with each row: at once if the graph is live, and else by its end.
    pub fn for_each(&self, visit: impl FnMut(T) + Send + 'static) {
        self.sink(consumer::for_each(visit));
    }

    pub(super) fn new(graph: Graph, name: String) -> Self {
        Self { graph, name, row: PhantomData }
    }

    pub(super) fn then<U: Row>(&self, spec: Spec) -> Stream<U> {
        self.add(spec, None)
    }

    pub(super) fn add<U: Row>(&self, spec: Spec, second: Option<&Stream>) -> Stream<U> {
        let mut draft = self.graph.0.lock();
        let id = draft.fresh_id(spec.operator.split(' ').next().unwrap_or_default());
        let mut step = Step::new(&id, spec.operator, &spec.settings.into()).after(&self.name);
        if let Some(second) = second {
            if !Arc::ptr_eq(&second.graph.0, &self.graph.0) {
                draft.mistakes.add(&["steps", &id], "its inputs belong to two graphs");
            }
            step = step.after(&second.name);
        }
        draft.plan.steps.push(step);
        Stream::new(self.graph.clone(), id)
    }

    /// Hosts know a closure by where it is written, since only its name can travel.
    #[track_caller]
    fn closure<U: Row, F: Send + Sync + 'static, O: Operator + 'static>(
        &self,
        kind: &str,
        closure: F,
        new: fn(&Schema, Arc<F>) -> Result<O, String>,
    ) -> Stream<U> {
        let mut draft = self.graph.0.lock();
        let (place, number) = (Location::caller(), draft.plan.steps.len() + 1);
        let name = format!("{kind} {number} at {place} on {}", type_name::<T>());
        draft.capturing.extend((size_of::<F>() > 0).then(|| name.clone()));
        let closure = Arc::new(closure);
        draft.add_code(Registry::empty().operator_from(&name, move |settings, build| {
            settings.check("input", new(build.input, closure.clone()))
        }));
        drop(draft);
        self.then(Spec::of(&name))
    }
}

impl<T> Clone for Stream<T> {
    fn clone(&self) -> Self {
        Self { graph: self.graph.clone(), name: self.name.clone(), row: PhantomData }
    }
}

impl Windowed {
    /// Gives a row for each key and window: the keys, `start`, `end` and the aggregates.
    pub fn aggregate(self, aggregations: impl IntoIterator<Item = Aggregation>) -> Stream {
        let Self(stream, Window(spec)) = self;
        let table = Aggregation::table(aggregations).unwrap_or_else(|cause| {
            stream.graph.0.lock().mistakes.add(&["aggregate"], cause);
            Value::Null
        });
        stream.then(spec.set("aggregate", table))
    }
}

impl Row for Untyped {
    fn fields() -> Vec<Field> {
        Vec::new()
    }

    fn reader(_: &[Column]) -> impl Fn(usize) -> Result<Self, usize> {
        |_| Ok(Self)
    }

    fn write(&self, _: &mut [ColumnWriter]) {}
}
