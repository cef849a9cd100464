//! The options that say which job to run, for `query` and `load`.

use std::{path::PathBuf, str::FromStr};

use clap::{ArgGroup, Args};
use jadeflow_flow::Scope;

use crate::{
    Aggregation, Answer, Client, Error, Graph, Job, Length, Period, Query, Registry, Slo,
    Timestamp, Zone, query::Shape,
};

#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true))]
pub(super) struct Question {
    /// The sensor's name in the topology
    #[arg(group = "subject")]
    sensor: Option<String>,
    /// Run this graph file, whose sources name the sensors
    #[arg(long, group = "subject", value_name = "FILE", conflicts_with_all = ["sensor", "by", "every", "agg"])]
    graph: Option<PathBuf>,
    /// Run a job of this service
    #[arg(long, group = "subject", value_name = "NAME", conflicts_with_all = ["sensor", "graph", "by", "every", "agg", "slo", "timeout"])]
    service: Option<String>,
    /// Only nodes in this area, or in areas inside it
    #[arg(long)]
    area: Option<String>,
    /// Only readings from this date or time on
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Only readings before this date or time
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Only sensors that state at least this fidelity, from 0 to 1
    #[arg(long, value_name = "SHARE")]
    min_fidelity: Option<f64>,
    /// Only sensors that state that they are read at least this often
    #[arg(long, value_name = "LENGTH")]
    max_interval: Option<Length>,
    /// A row for each area, each key, or both
    #[arg(long, value_name = "area[:DEPTH],key", value_delimiter = ',')]
    by: Vec<Grouping>,
    /// A row for each window, such as 15m, 1d, 1w or 1mo
    #[arg(long, value_name = "SIZE")]
    every: Option<Period>,
    /// The zone of days, weeks and months, and of times that have no offset
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    tz: Zone,
    /// The aggregates to compute, which may also be energy (kWh), peak (kW) or such as p95
    #[arg(
        long,
        value_name = "NAMES",
        value_delimiter = ',',
        default_value = "count,sum,min,max,avg"
    )]
    agg: Vec<String>,
    /// For energy and peak, the longest silence that is no outage [default: three steps, and at least 15m]
    #[arg(long, value_name = "LENGTH", value_parser = positive_length, conflicts_with_all = ["graph", "service"])]
    max_gap: Option<Length>,
    /// The latency to aim for
    #[arg(long, default_value_t)]
    slo: Slo,
    /// When to settle for a partial answer [default: ten times the SLO, and at least 5s]
    #[arg(long, value_name = "LENGTH", value_parser = positive_length)]
    timeout: Option<Length>,
    /// Accept an answer from which some areas are missing: exit with 0 and not 3, and write the sinks
    #[arg(long)]
    pub allow_partial: bool,
}

#[derive(Clone)]
enum Grouping {
    Area(Option<usize>),
    Key,
}

pub(super) fn positive_length(text: &str) -> Result<Length, String> {
    Ok(Length::from_str(text)?.positive()?)
}

impl Question {
    /// Loads the graph file, if one is named.
    pub fn graph(&self, registry: Registry) -> Result<Option<Graph>, Error> {
        self.graph.as_ref().map(|file| Ok(Graph::load(file)?.with(registry))).transpose()
    }

    /// Runs the job, in `area` if that is given.
    pub async fn ask(
        &self,
        client: &Client,
        graph: Option<&Graph>,
        area: Option<&str>,
    ) -> Result<Answer, Error> {
        let scope = self.scope(area)?;
        match (graph, &self.service) {
            (Some(graph), _) => self.job(client.job(graph).within(scope)).await,
            (_, Some(service)) => client.call(service).within(scope).await,
            _ => {
                self.query(client.query(self.sensor.as_deref().unwrap_or_default()).within(scope))
                    .await
            }
        }
    }

    fn job(&self, job: Job) -> Job {
        let job = self.timeout.into_iter().map(Into::into).fold(job.slo(self.slo), Job::timeout);
        if self.allow_partial { job.allow_partial() } else { job }
    }

    fn query(&self, query: Query) -> Query {
        let query = query.shaped(self.shape()).slo(self.slo);
        self.timeout.into_iter().map(Into::into).fold(query, Query::timeout)
    }

    pub fn scope(&self, area: Option<&str>) -> Result<Scope, Error> {
        let time = |text: &Option<String>| {
            text.as_ref()
                .map(|text| Timestamp::parse(text, &self.tz).map_err(Error::Invalid))
                .transpose()
        };
        Ok(Scope {
            area: area.map(String::from).or(self.area.clone()),
            from: time(&self.from)?,
            to: time(&self.to)?,
            min_fidelity: self.min_fidelity,
            max_interval: self.max_interval,
        })
    }

    pub fn shape(&self) -> Shape {
        let aggregations =
            self.agg.iter().map(|name| Aggregation::new(name.trim(), "value")).collect();
        let mut shape = Shape {
            every: self.every,
            zone: self.tz.clone(),
            max_gap: self.max_gap,
            aggregations,
            ..Shape::default()
        };
        for grouping in &self.by {
            match *grouping {
                Grouping::Area(depth) => (shape.by_area, shape.area_depth) = (true, depth),
                Grouping::Key => shape.by_key = true,
            }
        }
        shape
    }
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let depth = text.trim().strip_prefix("area:").and_then(|depth| depth.parse().ok());
        match (text.trim(), depth) {
            ("key", _) => Ok(Self::Key),
            ("area", _) | (_, Some(1..)) => Ok(Self::Area(depth)),
            _ => Err("expected area, key, or area:DEPTH with a depth of 1 or more"),
        }
    }
}
