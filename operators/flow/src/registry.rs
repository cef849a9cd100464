//! The code that plans can name.

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    ops::RangeInclusive,
    path::Path,
    sync::Arc,
};

use crate::{
    Aggregate, Build, BuildOperator, Mistakes, OpenSink, OpenSource, Operator, Plan, Process,
    Settings, StateLimit, Step,
    aggregate::{self, States, Summaries},
    steps, unknown,
};

type Configure<T> = Arc<dyn Fn(&mut Settings<'_>, &Path) -> Option<Box<T>> + Send + Sync>;
type BuildBoxed = dyn Fn(&mut Settings<'_>, &Build<'_>) -> Option<Box<dyn Operator>> + Send + Sync;
type NewStates = fn(&[f64]) -> Result<Box<dyn States>, String>;

/// Operators, aggregates and connectors by name. The built-in ones have no privileges.
///
/// Registering a name again replaces what it stood for.
#[derive(Clone)]
#[must_use]
pub struct Registry {
    operators: Catalogue<OperatorEntry>,
    pub(crate) aggregates: Catalogue<NewStates>,
    pub(crate) limit: StateLimit,
    sources: Catalogue<Configure<dyn OpenSource>>,
    sinks: Catalogue<Configure<dyn OpenSink>>,
    extensions: BTreeMap<(TypeId, String), Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone)]
pub(crate) struct OperatorEntry {
    pub version: u32,
    inputs: RangeInclusive<usize>,
    pub build: Arc<BuildBoxed>,
}

impl Default for Registry {
    /// The built-in operators and aggregates, and no connectors.
    fn default() -> Self {
        Self::empty()
            .operator::<steps::Filter>()
            .operator::<steps::Map>()
            .operator::<steps::Select>()
            .operator::<steps::FlatMap>()
            .operator::<steps::KeyBy>()
            .operator::<steps::Union>()
            .operator::<steps::Deduplicate>()
            .operator::<steps::Lag>()
            .operator::<steps::TimeWindow>()
            .operator::<steps::Total>()
            .operator::<steps::SessionWindow>()
            .operator::<steps::CountWindow>()
            .operator::<steps::TimedJoin<steps::AsOf>>()
            .operator::<steps::TimedJoin<steps::SameWindow>>()
            .operator::<steps::TimedJoin<steps::Overlap>>()
            .operator::<steps::LookupJoin>()
            .operator::<steps::Tracked<steps::Energy>>()
            .operator::<steps::Tracked<steps::Demand>>()
            .operator::<steps::Tracked<steps::Resample>>()
            .operator::<steps::Tracked<steps::Threshold>>()
            .operator::<steps::Tracked<steps::Silence>>()
            .operator::<steps::Convert>()
            .operator::<steps::Tariff>()
            .operator::<steps::Price>()
            .aggregate::<aggregate::CoincidentPeak>()
            .aggregate::<aggregate::TimeOfCoincidentPeak>()
            .aggregate::<aggregate::Count>()
            .aggregate::<aggregate::Sum>()
            .aggregate::<aggregate::Min>()
            .aggregate::<aggregate::Max>()
            .aggregate::<aggregate::Avg>()
            .aggregate::<aggregate::Variance>()
            .aggregate::<aggregate::Stddev>()
            .aggregate::<aggregate::First>()
            .aggregate::<aggregate::Last>()
            .aggregate::<aggregate::TimeOfMin>()
            .aggregate::<aggregate::TimeOfMax>()
            .aggregate::<aggregate::TimeWeightedAvg>()
            .aggregate::<aggregate::Quantile>()
    }
}

impl Registry {
    /// A registry with nothing in it.
    pub fn empty() -> Self {
        Self {
            operators: Catalogue::of("step type"),
            aggregates: Catalogue::of("aggregate"),
            sources: Catalogue::of("source type"),
            sinks: Catalogue::of("sink type"),
            extensions: BTreeMap::new(),
            limit: StateLimit(usize::MAX),
        }
    }

    /// Each operator and aggregate, such as `operator window`, with its version.
    pub fn versions(&self) -> impl Iterator<Item = (String, u32)> {
        let operators = self.operators.entries.iter();
        let operators = operators.map(|(name, entry)| (format!("operator {name}"), entry.version));
        operators.chain(self.aggregates.entries.keys().map(|name| (format!("aggregate {name}"), 1)))
    }

    /// Lets no step that it builds hold more than this.
    pub fn limited(self, limit: StateLimit) -> Self {
        Self { limit, ..self }
    }

    /// Adds all that `other` has.
    pub fn with(mut self, other: Self) -> Self {
        self.operators.entries.extend(other.operators.entries);
        self.aggregates.entries.extend(other.aggregates.entries);
        self.sources.entries.extend(other.sources.entries);
        self.sinks.entries.extend(other.sinks.entries);
        self.extensions.extend(other.extensions);
        self
    }

    /// Adds an operator.
    pub fn operator<O: BuildOperator>(self) -> Self {
        self.add_operator(O::NAME, O::VERSION, O::INPUTS, O::build)
    }

    /// Adds an operator with one input, which a closure builds.
    pub fn operator_from<O: Operator + 'static>(
        self,
        name: &str,
        build: impl Fn(&mut Settings<'_>, &Build<'_>) -> Option<O> + Send + Sync + 'static,
    ) -> Self {
        self.add_operator(name, 1, 1..=1, build)
    }

    /// Adds a step with state and timers for each key.
    pub fn process<P: Process>(self) -> Self {
        self.operator::<steps::Processor<P>>()
    }

    /// Adds an aggregate.
    pub fn aggregate<A: Aggregate>(mut self) -> Self {
        self.aggregates.entries.insert(A::NAME.to_lowercase(), Summaries::<A>::boxed);
        self
    }

    /// Adds a type of source. `configure` checks its settings, whose paths start at the given folder.
    pub fn source(
        mut self,
        name: &str,
        configure: impl Fn(&mut Settings<'_>, &Path) -> Option<Box<dyn OpenSource>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.sources.entries.insert(name.to_owned(), Arc::new(configure));
        self
    }

    /// Adds a type of sink, likewise.
    pub fn sink(
        mut self,
        name: &str,
        configure: impl Fn(&mut Settings<'_>, &Path) -> Option<Box<dyn OpenSink>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.sinks.entries.insert(name.to_owned(), Arc::new(configure));
        self
    }

    /// Adds something that settings can name, of a type that the engine need not know.
    pub fn extension<T: Any + Send + Sync>(mut self, name: &str, extension: T) -> Self {
        self.extensions.insert((TypeId::of::<T>(), name.to_owned()), Arc::new(extension));
        self
    }

    /// The extension of type `T` that is called `name`. `what` is the word for such things.
    pub fn find_extension<T: Any>(&self, what: &str, name: &str) -> Result<&T, String> {
        let found = self.extensions.get(&(TypeId::of::<T>(), name.to_owned()));
        let found = found.and_then(|extension| extension.downcast_ref());
        found.ok_or_else(|| unknown(what, name, self.extension_names::<T>()))
    }

    /// The names of the extensions of type `T`.
    pub fn extension_names<T: Any>(&self) -> impl Iterator<Item = &str> {
        let alike = self.extensions.keys().filter(|(id, _)| *id == TypeId::of::<T>());
        alike.map(|(_, name)| name.as_str())
    }

    /// Writes this registry's operator versions into `plan`, so that a host with others refuses it.
    pub fn pin(&self, plan: &mut Plan) {
        for step in plan.steps.iter_mut().filter(|step| step.version.is_none()) {
            step.version = self.operators.find(&step.operator).ok().map(|entry| entry.version);
        }
    }

    /// Checks a source's settings. `also` reads those that are the caller's.
    pub fn configure_source<T>(
        &self,
        step: &Step,
        folder: &Path,
        mistakes: &mut Mistakes,
        also: impl FnOnce(&mut Settings<'_>) -> T,
    ) -> Option<(T, Box<dyn OpenSource>)> {
        let configure = self.sources.find_type("sources", step, mistakes)?;
        step.read("sources", mistakes, |settings| {
            Some((also(settings), configure(settings, folder)?))
        })
    }

    /// Checks a sink's settings.
    pub fn configure_sink(
        &self,
        step: &Step,
        folder: &Path,
        mistakes: &mut Mistakes,
    ) -> Option<Box<dyn OpenSink>> {
        let configure = self.sinks.find_type("sinks", step, mistakes)?;
        step.read("sinks", mistakes, |settings| configure(settings, folder))
    }

    /// The operator that a step names, or else the key that is wrong and why.
    pub(crate) fn operator_for(&self, step: &Step) -> Result<&OperatorEntry, (&str, String)> {
        let name = &step.operator;
        let entry = self.operators.find(name).map_err(|cause| ("type", cause))?;
        if let Some(wanted) = step.version.filter(|wanted| *wanted != entry.version) {
            let ours = entry.version;
            let cause = format!("the plan needs version {wanted} of {name:?}, but this is {ours}");
            return Err(("type", cause));
        }
        let advice = match entry.inputs.clone().into_inner() {
            _ if entry.inputs.contains(&step.inputs.len()) => return Ok(entry),
            (1, 1) => "name one source or step as the input; a `union` step joins several".into(),
            (2, 2) => "name two inputs, as in input = [\"meters\", \"prices\"]".into(),
            (fewest, most) => format!("name from {fewest} to {most} inputs, in a list"),
        };
        Err(("input", advice))
    }

    fn add_operator<O: Operator + 'static>(
        mut self,
        name: &str,
        version: u32,
        inputs: RangeInclusive<usize>,
        build: impl Fn(&mut Settings<'_>, &Build<'_>) -> Option<O> + Send + Sync + 'static,
    ) -> Self {
        let build: Arc<BuildBoxed> =
            Arc::new(move |settings, context| Some(Box::new(build(settings, context)?)));
        let inputs = 1.max(*inputs.start())..=*inputs.end();
        self.operators.entries.insert(name.to_owned(), OperatorEntry { version, inputs, build });
        self
    }
}

#[derive(Clone)]
pub(crate) struct Catalogue<T> {
    what: &'static str,
    entries: BTreeMap<String, T>,
}

impl<T> Catalogue<T> {
    fn of(what: &'static str) -> Self {
        Self { what, entries: BTreeMap::new() }
    }

    pub fn find(&self, name: &str) -> Result<&T, String> {
        self.entries.get(name).ok_or_else(|| unknown(self.what, name, self.entries.keys()))
    }

    fn find_type(&self, section: &str, step: &Step, mistakes: &mut Mistakes) -> Option<&T> {
        let found = self.find(&step.operator);
        found.map_err(|cause| mistakes.add(&[section, &step.id, "type"], cause)).ok()
    }
}
