//! A job that aggregates one sensor.

use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use jadeflow_flow::{Plan, Selection, Step};
use serde_json::json;

use crate::{
    Aggregation, Answer, Client, Error, Period, Slo, Timestamp, Zone, avg, count_of,
    job::{Terms, answer_from},
    max, min, sum,
};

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
    terms: Terms,
}

impl Query {
    pub(crate) fn new(client: Client, sensor: String) -> Self {
        Self {
            client,
            selection: Selection::of(sensor),
            area: None,
            by_area: false,
            by_key: false,
            windows: None,
            aggregations: [count_of, sum, min, max, avg].map(|aggregate| aggregate("value")).into(),
            terms: Terms::default(),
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
        self.from(now - length).to(now)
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
        Self { terms: Terms { slo, ..self.terms }, ..self }
    }

    /// When to settle for a partial answer. The default is ten times the SLO, and at least 5 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { terms: Terms { timeout: Some(timeout), ..self.terms }, ..self }
    }

    fn plan(&self) -> Result<Plan, Error> {
        let area = self.area.as_deref().map(str::parse).transpose().map_err(Error::Invalid)?;
        let source = Selection { area, ..self.selection.clone() }.to_step("readings");
        let by = [("area", self.by_area), ("key", self.by_key)];
        let by: Vec<_> =
            by.into_iter().filter_map(|(column, wanted)| wanted.then_some(column)).collect();
        let aggregate = Aggregation::table(self.aggregations.clone()).map_err(Error::Invalid)?;
        let (operator, parameters) = match &self.windows {
            Some((size, tz)) => {
                ("window", json!({ "by": by, "aggregate": aggregate, "size": size, "tz": tz }))
            }
            None => ("aggregate", json!({ "by": by, "aggregate": aggregate })),
        };
        let step = Step::new("answer", operator, &parameters).after(&source.id);
        let sinks = vec![answer_from(&step.id)];
        Ok(Plan { sources: vec![source], steps: vec![step], sinks, ..Plan::default() })
    }

    async fn run(self) -> Result<Answer, Error> {
        Ok(self.terms.ask(&self.client, self.plan()?, Error::from).await?.0)
    }
}

impl IntoFuture for Query {
    type Output = Result<Answer, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}
