//! The coming values of a sensor, from the history on its nodes.

use std::{collections::BTreeMap, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use jadeflow_flow::{Batch, BuildOperator, Scope};
use jadeflow_learn::forecast::{Outlook, Request, Survey};
use serde_json::json;

use crate::{
    Answer, Client, Error, Missing, Setback, Slo, Zone, hours,
    job::{Terms, one_step},
    scope::scope_methods,
    seconds,
};

/// A forecast to ask a fleet for. Await it to get the [`Answer`].
///
/// That has a row for each area and each step after the area's latest reading, with the columns
/// `area`, `start`, `end`, `value`, `lower`, `upper` and `method`. The times chosen here limit the
/// readings that nodes learn from.
#[derive(Clone)]
#[must_use]
pub struct Forecast {
    client: Client,
    sensor: String,
    scope: Scope,
    area_depth: Option<usize>,
    horizon: Duration,
    level: f64,
    zone: Zone,
    terms: Terms,
}

impl Forecast {
    /// Nodes train as they answer, which takes longer than a query.
    pub(crate) fn usual_slo() -> Slo {
        Slo::p99(seconds(2))
    }

    pub(crate) fn new(client: Client, sensor: String) -> Self {
        Self {
            client,
            sensor,
            scope: Scope::default(),
            area_depth: None,
            horizon: hours(24),
            level: Request::USUAL_LEVEL,
            zone: Zone::UTC,
            terms: Terms { slo: Self::usual_slo(), timeout: None },
        }
    }

    scope_methods!();

    /// How far ahead to forecast. The default is 24 hours, and the limit 366 days.
    pub fn horizon(self, horizon: Duration) -> Self {
        Self { horizon, ..self }
    }

    /// The share of values that prediction intervals should hold, from 0.5 to 0.99. The default is 0.9.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// Adds up the areas that have the same first `depth` places.
    pub fn by_area_depth(self, depth: usize) -> Self {
        Self { area_depth: Some(depth), ..self }
    }

    /// Shows times on this clock. Each node forecasts by its own.
    pub fn shown_in(self, zone: Zone) -> Self {
        Self { zone, ..self }
    }

    /// The latency to aim for, which sets the jobs' place in queues. The default is p99 = 2 s.
    pub fn slo(mut self, slo: Slo) -> Self {
        self.terms.slo = slo;
        self
    }

    /// When to settle for a partial answer. The default is ten times the SLO, and at least 5 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.terms.timeout = Some(timeout);
        self
    }

    async fn run(mut self) -> Result<Answer, Error> {
        let request = Request::new(self.horizon.into(), self.level)?;
        let timeout = jadeflow_fleet::budget(self.terms.slo, self.terms.timeout).timeout();
        let survey = self.ask(Survey::NAME, &json!({}), timeout / 2).await?;

        let (settings, from) = Outlook::settings(request, &survey.table);
        let Some(from) = from else {
            let too_few = format!("sensor {:?} has too few readings to forecast", self.sensor);
            return if survey.is_complete() {
                Err(Error::Invalid(too_few))
            } else {
                Err(Error::Failed(format!("{too_few} on the nodes that answered")))
            };
        };
        self.scope.from = self.scope.from.max(Some(from));
        let left = timeout.saturating_sub(survey.latency).max(timeout / 2);
        let mut answer = self.ask(Outlook::NAME, &settings, left).await?;
        answer.latency += survey.latency;
        note_idle_nodes(&mut answer, &survey.missing)?;
        Ok(answer)
    }

    /// Runs a job of one step.
    async fn ask(
        &self,
        operator: &str,
        settings: &serde_json::Value,
        timeout: Duration,
    ) -> Result<Answer, Error> {
        let source =
            json!({ "sensor": self.sensor, "area_depth": self.area_depth, "tz": self.zone });
        let mut plan = one_step(&source, operator, settings, &self.scope);
        crate::registry().pin(&mut plan);
        let terms = Terms { timeout: Some(timeout), ..self.terms };
        Ok(terms.ask(&self.client, plan, Error::from).await?.0)
    }
}

impl IntoFuture for Forecast {
    type Output = Result<Answer, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

/// Moves what an outlook's last column says of nodes that gave no forecast to the answer's `missing`
/// and `coverage`. They had too few readings, unless they were among the `unsurveyed`.
fn note_idle_nodes(answer: &mut Answer, unsurveyed: &[Missing]) -> Result<(), Error> {
    let Answer { table, missing, coverage, .. } = answer;
    let column = |name| table.column(name).map_err(Error::Failed);
    let shares = column("area")?.into_iter().zip(column("share")?);
    let shares =
        BTreeMap::from_iter(shares.filter_map(|(area, share)| area.text().zip(share.number())));
    *coverage *= shares.values().sum::<f64>() / shares.len().max(1) as f64;
    for (area, _) in shares.into_iter().filter(|(_, share)| *share < 1.0) {
        if missing.iter().all(|known| known.area != area) {
            let earlier = unsurveyed.iter().find(|known| known.area == area);
            let reason = earlier.map_or(Setback::TooFewReadings, |known| known.reason);
            missing.push(Missing { area: area.to_owned(), reason });
        }
    }

    table.schema.fields.pop();
    let shown = Vec::from_iter(0..table.schema.fields.len());
    for batch in &mut table.batches {
        let has_forecast = batch.columns()[shown.len()].numbers().iter().map(|share| *share > 0.0);
        *batch = Batch::new(batch.select(&shown)).filter(has_forecast);
    }
    Ok(())
}
