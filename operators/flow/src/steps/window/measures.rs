//! A step's aggregate columns, such as `total = "sum(kwh)"`, with their state for each open group.

use std::ops::Range;

use serde_bytes::ByteBuf;

use crate::{
    Aggregate, Batch, Build, Column, Error, Expression, Field, Needs, Schema, Settings, StateLimit,
    Timestamp, Type,
    aggregate::{Count, Earliest, Latest, Max, Min, Quantile, States, Summaries},
    expression::Call,
    reading::{self, Summary},
    steps::{keys::Keys, unsound_snapshot},
};

/// Groups are known by number. A closed group's number is reused, so memory follows what is open.
pub(super) struct Measures {
    list: Vec<Measure>,
    free: Vec<u32>,
    numbers: u32,
    limit: StateLimit,
}

struct Measure {
    argument: Expression,
    /// Whether it is `count(*)`.
    counts_rows: bool,
    states: Box<dyn States>,
}

impl Measures {
    /// Reads `aggregate`. The schema has the keys, then the `edges`, then the aggregates.
    pub fn read(
        settings: &mut Settings<'_>,
        build: &Build<'_>,
        keys: Option<&Keys>,
        edges: &[&str],
    ) -> Option<(Self, Schema)> {
        let mut schema = build.input.select(keys.map_or(&[], |keys| &keys.columns));
        (schema.keys, schema.time) = ((0..schema.fields.len()).collect(), None);
        for edge in edges {
            settings.check("by", schema.add(Field::new(*edge, Type::Time)));
        }
        settings.require("aggregate");
        let list = settings.named("aggregate", |name, call: String| {
            let measure = Measure::parse(&call, build)?;
            schema.add(Field::new(name, measure.states.output_type())).map(|()| measure)
        })?;
        if list.is_empty() {
            settings.refuse("aggregate", "name at least one, as in { total = \"sum(kwh)\" }");
        }
        Some((Self { list, free: Vec::new(), numbers: 0, limit: build.limit }, schema))
    }

    /// Adds `count(*)` as a last column.
    pub fn count_rows(&mut self) {
        let states = Summaries::<Count>::boxed(&[]).expect("count takes no parameters");
        self.list.push(Measure { argument: Expression::one(), counts_rows: true, states });
    }

    /// Whether any of them weighs values by how long they held.
    pub fn holds(&self) -> bool {
        self.list.iter().any(|measure| measure.states.holds())
    }

    /// Refuses aggregates that only windows of time can serve.
    pub fn refuse_holds(&self, settings: &mut Settings<'_>) {
        if self.holds() {
            settings
                .refuse("aggregate", "weighing by time needs a `window` or an `aggregate` step");
        }
    }

    pub fn needs(&self, keys: &Keys) -> Needs {
        let arguments = self.list.iter().flat_map(|measure| measure.argument.columns());
        Needs::NONE.and(arguments).and(keys.columns.iter().copied())
    }

    /// The number of a new, empty group. Call [`Self::make_room`] before using it.
    pub fn open(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.numbers += 1;
            self.numbers - 1
        })
    }

    pub fn open_count(&self) -> usize {
        self.numbers as usize - self.free.len()
    }

    pub fn make_room(&mut self) -> Result<(), Error> {
        self.limit.check(
            self.open_count(),
            "open pairs of key and window; use larger windows, fewer keys or a shorter range",
        )?;
        self.list.iter_mut().for_each(|measure| measure.states.grow(self.numbers as usize));
        Ok(())
    }

    /// Adds each row of `batch` to its group.
    pub fn add(&mut self, batch: &Batch, groups: &[u32], times: &[Timestamp]) {
        for Measure { argument, states, .. } in &mut self.list {
            states.add(groups, times, argument.evaluate(batch).numbers());
        }
    }

    /// Whether summaries of a sensor's values are all that they need.
    pub fn take_summaries(&self) -> bool {
        self.list.iter().all(|Measure { argument, counts_rows, states }| {
            states.takes_summaries()
                && (*counts_rows || argument.as_column() == Some(reading::VALUE))
        })
    }

    /// Adds each summary to its group.
    pub fn add_summaries(&mut self, groups: &[u32], summaries: &[Summary]) {
        for Measure { counts_rows, states, .. } in &mut self.list {
            let of_rows = |summary: &Summary| Summary { count: summary.rows, ..*summary };
            match counts_rows {
                true => {
                    states.add_summaries(groups, &Vec::from_iter(summaries.iter().map(of_rows)))
                }
                false => states.add_summaries(groups, summaries),
            }
        }
    }

    /// Tells each row's group for how long the row held.
    pub fn hold(&mut self, batch: &Batch, groups: &[u32], spans: &[Range<Timestamp>]) {
        for Measure { argument, states, .. } in self.list.iter_mut().filter(|m| m.states.holds()) {
            states.hold(groups, spans, argument.evaluate(batch).numbers());
        }
    }

    /// Merges each pair's second group into its first, in order.
    pub fn merge(&mut self, pairs: &[(u32, u32)]) {
        self.list.iter_mut().for_each(|measure| measure.states.merge(pairs));
    }

    pub fn finish(&self, groups: &[u32]) -> impl Iterator<Item = Column> {
        self.list.iter().map(|measure| measure.states.finish(groups))
    }

    pub fn clear(&mut self, groups: &[u32]) {
        self.list.iter_mut().for_each(|measure| measure.states.clear(groups));
    }

    pub fn close(&mut self, mut groups: Vec<u32>) {
        // Handed out again in ascending order, so that keys which take turns touch memory in order.
        groups.sort_unstable();
        self.clear(&groups);
        self.free.extend(groups.iter().rev());
    }

    pub fn encode(&self, groups: &[u32]) -> Result<Vec<ByteBuf>, Error> {
        self.list.iter().map(|measure| measure.states.encode(groups).map(ByteBuf::from)).collect()
    }

    /// Merges those of some encoded states that are `kept`, in order, into `groups`.
    pub fn absorb_some(
        &mut self,
        kept: &[bool],
        groups: &[u32],
        encoded: &[&[u8]],
    ) -> Result<(), Error> {
        let (scrap, mut groups) = (self.open(), groups.iter().copied());
        let group = |is_kept: &bool| is_kept.then(|| groups.next()).flatten().unwrap_or(scrap);
        self.absorb(&Vec::from_iter(kept.iter().map(group)), encoded)?;
        self.close(vec![scrap]);
        Ok(())
    }

    /// Merges encoded states, in order, into `groups`.
    pub fn absorb(&mut self, groups: &[u32], encoded: &[&[u8]]) -> Result<(), Error> {
        if encoded.len() != self.list.len() {
            return Err(unsound_snapshot());
        }
        self.make_room()?;
        self.list.iter_mut().zip(encoded).try_for_each(|(m, bytes)| m.states.absorb(groups, bytes))
    }
}

impl Measure {
    fn parse(text: &str, build: &Build<'_>) -> Result<Self, String> {
        let Call { function, argument, parameters } =
            Expression::compile_aggregate(text, build.input)?;
        let is_of_event_time = argument
            .as_ref()
            .and_then(Expression::as_column)
            .is_some_and(|column| build.input.time == Some(column));
        if let (Min::NAME | Max::NAME, true) = (function.as_str(), is_of_event_time) {
            let new = if function == Min::NAME {
                Summaries::<Earliest>::boxed
            } else {
                Summaries::<Latest>::boxed
            };
            return Ok(Self {
                argument: Expression::one(),
                counts_rows: false,
                states: new(&parameters)?,
            });
        }
        let states = match (build.registry.aggregates.find(&function), percentile(&function)) {
            (Err(_), Some(share)) if parameters.is_empty() => {
                Summaries::<Quantile>::boxed(&[share])
            }
            (found, _) => found?(&parameters),
        }?;
        if states.is_timed() && build.input.time.is_none() {
            return Err(format!("{function} needs event time, and this input has none"));
        }
        let counts_rows = argument.is_none();
        let argument = match (argument, function == Count::NAME) {
            (Some(argument), _) if argument.value_type() == Type::Number => argument,
            (Some(argument), true) => argument.presence(),
            (None, true) => Expression::one(),
            (Some(argument), false) => {
                let fix = "a source's `types` can change a column's type";
                return Err(format!(
                    "{function} needs a number, not {}; {fix}",
                    argument.value_type()
                ));
            }
            (None, false) => return Err(format!("{function} needs a column, not *")),
        };
        Ok(Self { argument, counts_rows, states })
    }
}

/// The share that a name such as `median`, `p95` or `p999` stands for.
fn percentile(function: &str) -> Option<f64> {
    match function.strip_prefix('p').filter(|digits| digits.bytes().all(|b| b.is_ascii_digit())) {
        _ if function == "median" => Some(0.5),
        Some("100") => Some(1.0),
        Some(digits) if digits.len() == 1 => format!("0.0{digits}").parse().ok(),
        Some(digits) if digits.len() == 2 || digits.starts_with("99") => {
            format!("0.{digits}").parse().ok()
        }
        _ => None,
    }
}
