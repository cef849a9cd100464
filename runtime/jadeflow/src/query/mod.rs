//! A job that aggregates one sensor.

mod joined;
mod shape;

use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use jadeflow_flow::Scope;
pub(crate) use shape::Shape;

use crate::{
    Aggregation, Answer, Client, Error, Period, Slo, Zone, job::Terms, scope::scope_methods,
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
    shape: Shape,
    terms: Terms,
}

impl Query {
    pub(crate) fn new(client: Client, sensor: String) -> Self {
        Self {
            client,
            sensor,
            scope: Scope::default(),
            shape: Shape::default(),
            terms: Terms::default(),
        }
    }

    scope_methods!();

    /// Gives a row for each published area.
    pub fn by_area(mut self) -> Self {
        self.shape.by_area = true;
        self
    }

    /// Gives a row for each area, cut to its first `depth` places.
    pub fn by_area_depth(mut self, depth: usize) -> Self {
        self.shape.area_depth = Some(depth);
        self.by_area()
    }

    /// Gives a row for each series key. The sensors' owners must share their keys.
    pub fn by_key(mut self) -> Self {
        self.shape.by_key = true;
        self
    }

    /// Gives a row for each window that has readings. Days, weeks and months are those of `zone`.
    pub fn every(mut self, period: Period, zone: Zone) -> Self {
        (self.shape.every, self.shape.zone) = (Some(period), zone);
        self
    }

    /// Computes these, instead of count, sum, min, max and avg.
    pub fn aggregate(mut self, aggregations: impl IntoIterator<Item = Aggregation>) -> Self {
        self.shape.aggregations = aggregations.into_iter().collect();
        self
    }

    /// For energy and peak, the longest silence that is no outage. Power holds for so long.
    pub fn max_gap(mut self, length: Duration) -> Self {
        self.shape.max_gap = Some(length.into());
        self
    }

    /// The latency to aim for, which sets the job's place in queues. The default is p99 = 200 ms.
    pub fn slo(self, slo: Slo) -> Self {
        Self { terms: Terms { slo, ..self.terms }, ..self }
    }

    /// When to settle for a partial answer. The default is ten times the SLO, and at least 5 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { terms: Terms { timeout: Some(timeout), ..self.terms }, ..self }
    }

    pub(crate) fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    async fn run(self) -> Result<Answer, Error> {
        let plan = self.shape.plan(&self.sensor, &self.scope)?;
        let (answer, tables) = self.terms.ask(&self.client, plan, Error::from).await?;
        Ok(Answer { table: self.shape.table(tables)?, ..answer })
    }
}

impl IntoFuture for Query {
    type Output = Result<Answer, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}
