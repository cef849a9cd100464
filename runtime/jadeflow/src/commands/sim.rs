//! `jadeflow sim`.

mod chart;
mod tasks;

use std::{ops::Range, path::PathBuf};

use clap::{Args, Subcommand, value_parser};
use jadeflow_schedule::sim::{
    self, Experiment, Forecast, Outcome, Policy, Scaling, Scenario, ServiceTime, Tally, Traffic,
    Trial,
};
use serde_json::{Value as Json, json};

use super::{
    output::{self, Format, FormatOption},
    plan::seconds,
};
use crate::{Error, Slo};

#[derive(Subcommand)]
pub(super) enum Simulation {
    /// JADE's experiment: every job goes to every node's FIFO queue
    #[command(allow_negative_numbers = true)]
    Paper {
        /// The share of time that a node is busy; one or more
        #[arg(long, value_delimiter = ',', default_value = "0.45")]
        load: Vec<f64>,
        /// How many clusters there are
        #[arg(long, value_name = "N", default_value_t = 100)]
        clusters: usize,
        /// How many nodes each has
        #[arg(long, value_name = "N", default_value_t = 1000)]
        nodes: usize,
        /// How many jobs to count
        #[arg(long, value_name = "N", default_value_t = 100_000)]
        jobs: usize,
        #[command(flatten)]
        run: Run,
    },
    /// Queue orders: 100 nodes, fan-outs 1, 10 and 100, and two SLOs
    #[command(allow_negative_numbers = true)]
    Q(Options),
    /// The same with heavy-tailed service, and two pods on each node
    #[command(allow_negative_numbers = true)]
    H(Options),
    /// Scalers: 16 nodes under an hour of swelling load with bursts
    #[command(allow_negative_numbers = true)]
    S(Options),
    /// Task graphs: control, time-sensitive and batch work in four cells and a cloud
    #[command(allow_negative_numbers = true)]
    D(tasks::Options),
    /// Predictions of p99 under lognormal service, beside the p99 of later jobs
    #[command(allow_negative_numbers = true)]
    Predict {
        /// The share of time that a node is busy
        #[arg(long, default_value_t = 0.7)]
        load: f64,
        /// The lognormal's sigma
        #[arg(long, default_value_t = 1.0)]
        sigma: f64,
        /// How many nodes each job goes to
        #[arg(long, value_name = "N", default_value_t = 100)]
        fanout: usize,
        /// How many later jobs judge each prediction
        #[arg(long, value_name = "N", default_value_t = 1_000_000)]
        jobs: usize,
        #[command(flatten)]
        run: Run,
    },
}

#[derive(Args)]
pub(super) struct Run {
    /// The same seed gives the same result
    #[arg(long, default_value_t = 1)]
    seed: u32,
    #[command(flatten)]
    output: FormatOption,
}

/// What is not given is as the scenario has it.
#[derive(Args)]
pub(super) struct Options {
    /// Queue orders to compare: fifo, priority, edf, tailguard, deadline
    #[arg(long, value_delimiter = ',', default_value = "deadline")]
    policy: Vec<Policy>,
    /// Offered work, as a share of what --pods can do; one or more
    #[arg(long, value_delimiter = ',')]
    load: Vec<f64>,
    /// Show only the highest of the loads that meets every SLO [default loads: 0.01 to 0.99]
    #[arg(long, conflicts_with = "svg")]
    highest: bool,
    /// Draw latency against load [default loads: 0.1 to 0.9]
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// A row for each type of job, instead of the worst type's figures
    #[arg(long)]
    by_type: bool,
    /// Pool the jobs of this many seeds, from --seed on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    seeds: u32,
    #[command(flatten)]
    run: Run,
    #[command(flatten)]
    changes: Changes,
}

#[derive(Args)]
#[command(next_help_heading = "Changes to the scenario")]
struct Changes {
    /// How many nodes there are
    #[arg(long, value_name = "N")]
    nodes: Option<usize>,
    /// Each node's pods at the start
    #[arg(long, value_name = "N")]
    pods: Option<usize>,
    /// fixed, demand, static:PODS, or hpa:TARGET:PERIOD:HOLD with times in seconds
    #[arg(long)]
    scaler: Option<Scaling>,
    /// The fan-outs, each of which brings the same work
    #[arg(long, value_name = "N", value_delimiter = ',')]
    fanout: Option<Vec<usize>>,
    /// The SLOs, equally likely, such as p99=15s,p99=30s
    #[arg(long, value_delimiter = ',')]
    slo: Option<Vec<Slo>>,
    /// The mean service time
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    service_time: Option<f64>,
    /// Make service times lognormal with this sigma; 0 makes them constant
    #[arg(long)]
    sigma: Option<f64>,
    /// For how long jobs arrive
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    duration: Option<f64>,
    /// Keep the load steady
    #[arg(long)]
    steady: bool,
}

/// A policy's outcome at each load.
type Curve = (Policy, Vec<Outcome>);

pub(super) fn simulate(simulation: Simulation) -> Result<(), Error> {
    match simulation {
        Simulation::Paper { load, clusters, nodes, jobs, run } => {
            let row = |load| paper_row(Experiment { clusters, nodes, load, jobs }, run.seed.into());
            run.print(load.into_iter().map(row).collect::<Result<_, _>>().map_err(invalid)?)
        }
        Simulation::Q(options) => options.compare(Scenario::queueing()),
        Simulation::H(options) => options.compare(Scenario::heavy_tailed()),
        Simulation::S(options) => options.compare(Scenario::scaling()),
        Simulation::D(options) => options.compare(),
        Simulation::Predict { load, sigma, fanout, jobs, run } => {
            let service = ServiceTime { mean: 1.0, sigma: Some(sigma) };
            let forecasts = Trial { fanout, load, service, jobs }.run(run.seed.into());
            run.print(forecasts.map_err(invalid)?.iter().map(forecast_row).collect())
        }
    }
}

impl Options {
    fn compare(&self, scenario: Scenario) -> Result<(), Error> {
        let scenario = self.changes.apply(scenario);
        let curve = |&policy| Ok((policy, self.outcomes(Scenario { policy, ..scenario.clone() })?));
        let curves: Vec<Curve> = self.policy.iter().map(curve).collect::<Result<_, Error>>()?;
        let mut types = curves.iter().flat_map(|(_, outcomes)| outcomes).flat_map(|o| &o.types);
        if let Some(Tally { fanout, slo, .. }) = types.find(|tally| tally.latencies.count() == 0) {
            let cause = format!("no job had fan-out {fanout} and {slo}; give a longer --duration");
            return Err(Error::Invalid(cause));
        }
        let rows = curves.iter().flat_map(|(policy, outcomes)| {
            outcomes.iter().flat_map(|outcome| self.rows(*policy, outcome))
        });
        self.run.print(rows.collect())?;
        self.svg.as_ref().map_or(Ok(()), |file| chart::write(file, &curves))
    }

    fn outcomes(&self, scenario: Scenario) -> Result<Vec<Outcome>, Error> {
        let loads = self.loads(&scenario);
        if !self.highest {
            return scenario.at_loads(&loads, self.seeds()).map_err(invalid);
        }
        let highest = scenario.highest_load(&loads, self.seeds()).map_err(invalid)?;
        let (policy, lowest) = (scenario.policy.name(), loads[0]);
        let failure = || Error::Failed(format!("{policy} misses an SLO even at load {lowest}"));
        Ok(vec![highest.ok_or_else(failure)?])
    }

    /// At least one load, lowest first.
    fn loads(&self, scenario: &Scenario) -> Vec<f64> {
        let steps = |steps: u8| (1..steps).map(|i| f64::from(i) / f64::from(steps)).collect();
        let mut loads = match &self.load[..] {
            [] if self.highest => steps(100),
            [] if self.svg.is_some() => steps(10),
            [] => vec![scenario.load],
            loads => loads.to_vec(),
        };
        loads.sort_by(f64::total_cmp);
        loads
    }

    fn seeds(&self) -> Range<u64> {
        let first = u64::from(self.run.seed);
        first..first + u64::from(self.seeds)
    }

    fn rows(&self, policy: Policy, outcome: &Outcome) -> Vec<Json> {
        let types_per_row = if self.by_type { 1 } else { outcome.types.len() };
        let row = |types: &[Tally]| {
            let worst = |share| Tally::worst(types, |tally| tally.relative_quantile(share));
            let mut row = json!({ "policy": policy.name(), "load": outcome.load });
            if self.by_type {
                row["slo"] = json!(types[0].slo);
                row["fanout"] = json!(types[0].fanout);
            }
            row["jobs"] = json!(types.iter().map(|tally| tally.latencies.count()).sum::<u64>());
            row["met"] = json!(types.iter().all(Tally::is_met));
            row["missed_percent"] = json!(Tally::worst(types, Tally::missed) * 100.0);
            row["p99_over_slo"] = json!(worst(0.99));
            row["p999_over_slo"] = json!(worst(0.999));
            row["p9999_over_slo"] = json!(worst(0.9999));
            row["pods"] = json!(outcome.pods());
            row
        };
        outcome.types.chunks(types_per_row).map(row).collect()
    }
}

impl Changes {
    fn apply(&self, scenario: Scenario) -> Scenario {
        Scenario {
            nodes: self.nodes.unwrap_or(scenario.nodes),
            pods: self.pods.unwrap_or(scenario.pods),
            scaling: self.scaler.unwrap_or(scenario.scaling),
            fanouts: self.fanout.clone().unwrap_or(scenario.fanouts),
            slos: self.slo.clone().unwrap_or(scenario.slos),
            service: ServiceTime {
                mean: self.service_time.unwrap_or(scenario.service.mean),
                sigma: self.sigma.or(scenario.service.sigma),
            },
            traffic: if self.steady { Traffic::Steady } else { scenario.traffic },
            duration: self.duration.unwrap_or(scenario.duration),
            ..scenario
        }
    }
}

impl Run {
    fn print(&self, mut rows: Vec<Json>) -> Result<(), Error> {
        if self.output.format == Format::Json {
            return output::json(&rows.into());
        }
        // Tables hold only numbers and text.
        for verdict in rows.iter_mut().filter_map(|row| row.get_mut("met")) {
            *verdict = verdict.to_string().into();
        }
        output::table(&output::tabulate(&rows), self.output.format)
    }
}

fn paper_row(experiment: Experiment, seed: u64) -> Result<Json, sim::Error> {
    let findings = experiment.run(seed)?;
    Ok(json!({
        "load": experiment.load,
        "task_mean": findings.task.mean,
        "task_variance": findings.task.variance,
        "job_mean": findings.job_mean,
        "job_p99": findings.job_p99,
    }))
}

fn forecast_row(forecast: &Forecast) -> Json {
    let predicted = forecast.predicted.latency.as_secs_f64();
    json!({
        "jobs_seen": forecast.seen,
        "basis": forecast.predicted.basis,
        "predicted_p99": predicted,
        "later_p99": forecast.actual,
        "error_percent": (predicted / forecast.actual - 1.0) * 100.0,
    })
}

fn invalid(cause: sim::Error) -> Error {
    Error::Invalid(cause.to_string())
}
