//! The code that plans can name.

use std::{collections::BTreeMap, path::Path};

use crate::{
    Aggregate, Build, BuildOperator, OpenSink, OpenSource, Operator, Plan, Settings,
    aggregate::{Avg, Count, Max, Min, States, Sum},
    steps::{Filter, Total, Tumbling},
    unknown,
};

/// Checks a connector's settings. Relative paths start at the given folder.
pub(crate) type Configure<T> = fn(&mut Settings<'_>, &Path) -> Option<Box<T>>;

/// Operators, aggregates and connectors by name. The built-in ones have no privileges.
///
/// Registering a name again replaces what it stood for.
#[derive(Clone)]
pub struct Registry {
    pub(crate) operators: Catalogue<OperatorEntry>,
    pub(crate) aggregates: Catalogue<fn() -> Box<dyn States>>,
    pub(crate) sources: Catalogue<Configure<dyn OpenSource>>,
    pub(crate) sinks: Catalogue<Configure<dyn OpenSink>>,
}

#[derive(Clone, Copy)]
pub(crate) struct OperatorEntry {
    pub version: u32,
    pub build: fn(&mut Settings<'_>, &Build<'_>) -> Option<Box<dyn Operator>>,
}

impl Default for Registry {
    /// The built-in operators and aggregates, and no connectors.
    fn default() -> Self {
        let empty = Self {
            operators: Catalogue::of("step type"),
            aggregates: Catalogue::of("aggregate"),
            sources: Catalogue::of("source type"),
            sinks: Catalogue::of("sink type"),
        };
        empty
            .operator::<Filter>()
            .operator::<Tumbling>()
            .operator::<Total>()
            .aggregate::<Count>()
            .aggregate::<Sum>()
            .aggregate::<Min>()
            .aggregate::<Max>()
            .aggregate::<Avg>()
    }
}

impl Registry {
    /// Adds an operator.
    pub fn operator<O: BuildOperator>(mut self) -> Self {
        let entry = OperatorEntry {
            version: O::VERSION,
            build: |settings, build| Some(Box::new(O::build(settings, build)?)),
        };
        self.operators.entries.insert(O::NAME, entry);
        self
    }

    /// Adds an aggregate.
    pub fn aggregate<A: Aggregate>(mut self) -> Self {
        self.aggregates.entries.insert(A::NAME, || Box::new(Vec::<A>::new()));
        self
    }

    /// Adds a type of source.
    pub fn source(mut self, name: &'static str, configure: Configure<dyn OpenSource>) -> Self {
        self.sources.entries.insert(name, configure);
        self
    }

    /// Adds a type of sink.
    pub fn sink(mut self, name: &'static str, configure: Configure<dyn OpenSink>) -> Self {
        self.sinks.entries.insert(name, configure);
        self
    }

    /// Writes this registry's operator versions into `plan`, so that a host with others refuses it.
    pub fn pin(&self, plan: &mut Plan) {
        for step in plan.steps.iter_mut().filter(|step| step.version.is_none()) {
            step.version = self.operators.find(&step.operator).ok().map(|entry| entry.version);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Catalogue<T> {
    what: &'static str,
    entries: BTreeMap<&'static str, T>,
}

impl<T: Copy> Catalogue<T> {
    fn of(what: &'static str) -> Self {
        Self { what, entries: BTreeMap::new() }
    }

    pub fn find(&self, name: &str) -> Result<T, String> {
        self.entries.get(name).copied().ok_or_else(|| unknown(self.what, name, self.entries.keys()))
    }
}
