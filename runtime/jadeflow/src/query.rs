//! Building a job.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, future::BoxFuture};
use jadeflow_flow::{Length, Plan, Selection, Step};
use jadeflow_schedule::Budget;
use serde_json::{Map, json};

use crate::{Answer, Client, Error, Period, Slo, Timestamp, Zone, client::ask_within};

/// A question for a fleet. Await it to get the [`Answer`].
///
/// Its expressions see the columns `area`, `key`, `time` and `value`.
#[derive(Clone)]
#[must_use]
pub struct Query {
    client: Client,
    selection: Selection,
    area: Option<String>,
    by_area: bool,
    by_key: bool,
    windows: Option<(Period, Zone)>,
    aggregations: Vec<Aggregation>,
    slo: Slo,
    timeout: Option<Duration>,
}

impl Query {
    const SHORTEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

    pub(crate) fn new(client: Client, sensor: String) -> Self {
        Self {
            client,
            selection: Selection::of(sensor),
            area: None,
            by_area: false,
            by_key: false,
            windows: None,
            aggregations: [count, sum, min, max, avg].map(|aggregate| aggregate("value")).into(),
            slo: Slo::default(),
            timeout: None,
        }
    }

    /// Asks only the nodes in `area`, and in the areas inside it.
    pub fn area(self, area: impl Into<String>) -> Self {
        Self { area: Some(area.into()), ..self }
    }

    /// Takes only readings at `start` or later.
    pub fn from(mut self, start: Timestamp) -> Self {
        self.selection.times.start = start;
        self
    }

    /// Takes only readings before `end`.
    pub fn to(mut self, end: Timestamp) -> Self {
        self.selection.times.end = end;
        self
    }

    /// Takes only readings from `length` ago until now, by this machine's clock.
    pub fn last(self, length: Duration) -> Self {
        let now = Timestamp::now();
        self.from(now.shifted(-Length::from(length).nanos())).to(now)
    }

    /// Gives a row for each published area.
    pub fn by_area(self) -> Self {
        Self { by_area: true, ..self }
    }

    /// Gives a row for each area, cut to its first `depth` places.
    pub fn by_area_depth(mut self, depth: usize) -> Self {
        self.selection.area_depth = Some(depth);
        self.by_area()
    }

    /// Gives a row for each series key. The sensors' owners must share their keys.
    pub fn by_key(self) -> Self {
        Self { by_key: true, ..self }
    }

    /// Gives a row for each window that has readings. Days, weeks and months are those of `zone`.
    pub fn every(self, period: Period, zone: Zone) -> Self {
        Self { windows: Some((period, zone)), ..self }
    }

    /// Computes these, instead of count, sum, min, max and avg.
    pub fn aggregate(self, aggregations: impl IntoIterator<Item = Aggregation>) -> Self {
        Self { aggregations: aggregations.into_iter().collect(), ..self }
    }

    /// The latency to aim for, which sets the job's place in queues. The default is p99 = 200 ms.
    pub fn slo(self, slo: Slo) -> Self {
        Self { slo, ..self }
    }

    /// When to settle for a partial answer. The default is ten times the SLO, and at least 5 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    fn plan(&self) -> Result<Plan, Error> {
        let area = self.area.as_deref().map(str::parse).transpose().map_err(Error::Invalid)?;
        let source = Selection { area, ..self.selection.clone() }.to_step("readings");
        let by = [("area", self.by_area), ("key", self.by_key)];
        let by: Vec<_> =
            by.into_iter().filter_map(|(column, wanted)| wanted.then_some(column)).collect();
        let mut aggregate = Map::new();
        for Aggregation { name, call } in &self.aggregations {
            if aggregate.insert(name.clone(), call.as_str().into()).is_some() {
                return Err(Error::Invalid(format!("two aggregates are called {name:?}")));
            }
        }
        let (operator, parameters) = match &self.windows {
            Some((size, tz)) => {
                ("window", json!({ "by": by, "aggregate": aggregate, "size": size, "tz": tz }))
            }
            None => ("aggregate", json!({ "by": by, "aggregate": aggregate })),
        };
        let step = Step::new("answer", operator, &parameters).after(&source.id);
        Ok(Plan { sources: vec![source], steps: vec![step], sinks: Vec::new() })
    }

    async fn run(self) -> Result<Answer, Error> {
        let started = Instant::now();
        let usual = Self::SHORTEST_DEFAULT_TIMEOUT.max(self.slo.latency().saturating_mul(10));
        let budget = Budget::new(self.slo, self.timeout.unwrap_or(usual));
        let query =
            jadeflow_fleet::Query { plan: self.plan()?, budget: budget.split(1, Duration::ZERO) };
        let answer = ask_within(budget.timeout(), &self.client.master, query).await??;
        Ok(Answer::new(answer, started.elapsed(), self.slo))
    }
}

impl IntoFuture for Query {
    type Output = Result<Answer, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

/// One column of an answer: an aggregate of an expression.
#[derive(Debug, Clone)]
pub struct Aggregation {
    name: String,
    call: String,
}

impl Aggregation {
    /// The aggregate registered as `function`, in a column of that name.
    pub fn new(function: &str, expression: &str) -> Self {
        Self { name: function.to_owned(), call: format!("{function}({expression})") }
    }

    /// Gives the column another name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }
}

/// The number of rows in which `expression` is not null.
pub fn count(expression: &str) -> Aggregation {
    Aggregation::new("count", expression)
}

/// The sum of `expression`.
pub fn sum(expression: &str) -> Aggregation {
    Aggregation::new("sum", expression)
}

/// The least value of `expression`.
pub fn min(expression: &str) -> Aggregation {
    Aggregation::new("min", expression)
}

/// The greatest value of `expression`.
pub fn max(expression: &str) -> Aggregation {
    Aggregation::new("max", expression)
}

/// The mean of `expression`.
pub fn avg(expression: &str) -> Aggregation {
    Aggregation::new("avg", expression)
}
