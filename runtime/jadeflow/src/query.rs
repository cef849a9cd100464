//! A job that aggregates one sensor.

use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use jadeflow_flow::{Plan, Scope};
use serde_json::json;

use crate::{
    Aggregation, Answer, Client, Error, Period, Slo, Zone, avg, count_of,
    job::{Terms, one_step},
    max, min,
    scope::scope_methods,
    sum,
};

/// A question for a fleet. Await it to get the [`Answer`].
///
/// Its expressions see the columns `area`, `key`, `time` and `value`.
#[derive(Clone)]
#[must_use]
pub struct Query {
    client: Client,
    sensor: String,
    scope: Scope,
    area_depth: Option<usize>,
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
            sensor,
            scope: Scope::default(),
            area_depth: None,
            by_area: false,
            by_key: false,
            windows: None,
            aggregations: [count_of, sum, min, max, avg].map(|aggregate| aggregate("value")).into(),
            terms: Terms::default(),
        }
    }

    scope_methods!();

    /// Gives a row for each published area.
    pub fn by_area(self) -> Self {
        Self { by_area: true, ..self }
    }

    /// Gives a row for each area, cut to its first `depth` places.
    pub fn by_area_depth(mut self, depth: usize) -> Self {
        self.area_depth = Some(depth);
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
        let source = json!({ "sensor": self.sensor, "area_depth": self.area_depth });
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
        Ok(one_step(&source, operator, &parameters, &self.scope))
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
