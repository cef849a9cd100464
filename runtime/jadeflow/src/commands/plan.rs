//! `jadeflow plan`.

use std::{str::FromStr, time::Duration};

use clap::{Args, Subcommand, value_parser};
use jadeflow_schedule::{
    Budget, Capacity, CounterOffer, Demand, PodOption, allocate, counter_offer,
    forktail::{self, Moments},
};
use jiff::SignedDuration;
use serde_json::{Value as Json, json};

use super::output::{self, Format, FormatOption};
use crate::{Error, Slo};

#[derive(Subcommand)]
pub(super) enum Question {
    /// A job's tail latency, from the mean and variance of its tasks, in their unit of time
    #[command(allow_negative_numbers = true)]
    Predict {
        /// A task's mean time
        #[arg(long)]
        mean: f64,
        /// Its variance
        #[arg(long)]
        variance: f64,
        #[command(flatten)]
        job: Job,
    },
    /// The mean and variance that tasks may have, from a job's SLO, in its unit of time
    #[command(allow_negative_numbers = true)]
    Budget {
        /// The SLO's latency
        #[arg(long)]
        latency: f64,
        /// A task's variance over its squared mean: 1 if its time is exponential
        #[arg(long)]
        cv2: f64,
        #[command(flatten)]
        job: Job,
    },
    /// The cheapest pods that meet a service's SLO, or else the nearest offers
    #[command(allow_negative_numbers = true)]
    Service(Service),
}

#[derive(Args)]
pub(super) struct Job {
    /// How many tasks a job has
    #[arg(long, value_name = "N")]
    fanout: usize,
    /// The percentile, such as 99
    #[arg(long, value_name = "P")]
    percentile: f64,
    #[command(flatten)]
    output: FormatOption,
}

#[derive(Args)]
pub(super) struct Service {
    /// Jobs per second; 0 for a job on demand
    #[arg(long, value_parser = amount)]
    rate: f64,
    /// The objective, such as p99=200ms
    #[arg(long)]
    slo: Slo,
    /// A pod's mean time for a subtask, and its cost [default cost: 1]; one or more
    #[arg(long, value_name = "TIME[:COST]", value_delimiter = ',', required = true)]
    pod: Vec<Pod>,
    /// How many clusters a job goes to
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=100_000))]
    clusters: u32,
    /// How many nodes it goes to in each
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10_000))]
    nodes: u32,
    /// The most pods on a node
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=4096))]
    max_pods: u32,
    #[command(flatten)]
    output: FormatOption,
}

#[derive(Clone, Copy)]
struct Pod(PodOption);

pub(super) fn answer(question: Question) -> Result<(), Error> {
    let invalid = |cause: forktail::Error| Error::Invalid(cause.to_string());
    match question {
        Question::Predict { mean, variance, job } => {
            let task = Moments { mean, variance };
            let latency = forktail::predict(task, job.fanout, job.percentile / 100.0);
            print_row(json!({ "latency": latency.map_err(invalid)? }), job.output.format)
        }
        Question::Budget { latency, cv2, job } => {
            let shape = forktail::shape(cv2).map_err(invalid)?;
            let budget = forktail::budget(latency, job.percentile / 100.0, job.fanout, shape);
            print_row(json!(budget.map_err(invalid)?), job.output.format)
        }
        Question::Service(service) => service.size(),
    }
}

impl Service {
    fn size(&self) -> Result<(), Error> {
        let job = Budget::new(self.slo, Budget::MAX_TIMEOUT);
        let demand = Demand {
            rate: self.rate,
            latency: self.slo.latency().as_secs_f64(),
            probability: job.split(self.clusters as usize, Duration::ZERO).probability(),
            nodes: self.nodes as usize,
        };
        let options: Vec<_> = self.pod.iter().map(|pod| pod.0).collect();
        self.check_stable(&options)?;
        let node = Capacity {
            options,
            pods: self.max_pods as usize,
            spare_load: f64::INFINITY,
            other_load: 0.0,
        };
        let nodes = vec![node; demand.nodes];
        let Some(&[chosen, ..]) = allocate(&demand, &nodes).as_deref() else {
            return self.offer(&demand, counter_offer(&demand, &nodes));
        };
        let PodOption { service_time, cost } = self.pod[chosen.option].0;
        let pods = chosen.pods as f64 * f64::from(self.clusters) * f64::from(self.nodes);
        let row = json!({
            "service_time_ms": service_time * 1e3,
            "pods_per_node": chosen.pods,
            "utilisation": self.rate * service_time / chosen.pods as f64,
            "latency_ms": chosen.latency * 1e3,
            "cost": pods * cost,
        });
        print_row(row, self.output.format)
    }

    fn check_stable(&self, options: &[PodOption]) -> Result<(), Error> {
        let fastest = options.iter().map(|pod| pod.service_time).fold(f64::INFINITY, f64::min);
        let capacity = f64::from(self.max_pods) / fastest;
        if self.rate < capacity {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the load is unstable: with {} a node serves only {capacity:.1} jobs a second",
            output::plural(self.max_pods.into(), "pod")
        )))
    }

    /// Prints the demands that could be met in place of this one, and fails.
    fn offer(&self, demand: &Demand, offer: CounterOffer) -> Result<(), Error> {
        let Demand { rate, latency, nodes, .. } = *demand;
        let offers = [
            offer.rate.map(|rate| ("rate", rate, latency, nodes)),
            offer.latency.map(|latency| ("latency", rate, latency, nodes)),
            offer.nodes.map(|nodes| ("nodes", rate, latency, nodes)),
            offer.both.map(|(rate, latency)| ("rate and latency", rate, latency, nodes)),
        ];
        let row = |(change, rate, latency, nodes): (&str, f64, f64, usize)| {
            // Rounded to the safe side, so that the figures can be typed back in.
            let (rate, latency_ms) = (round(rate, f64::floor), round(latency * 1e3, f64::ceil));
            json!({ "change": change, "rate": rate, "latency_ms": latency_ms, "nodes": nodes })
        };
        let rows: Vec<_> = offers.into_iter().flatten().map(row).collect();
        match self.output.format {
            Format::Json => output::json(&json!({ "offers": rows }))?,
            format => output::table(&output::tabulate(&rows), format)?,
        }
        let which = if rows.is_empty() { "nor anything near it" } else { "but each offer can" };
        Err(Error::Failed(format!("{} cannot be met, {which}", self.slo)))
    }
}

impl FromStr for Pod {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (time, cost) = text.split_once(':').unwrap_or((text, "1"));
        Ok(Self(PodOption { service_time: seconds(time)?, cost: amount(cost)? }))
    }
}

/// Reads a positive duration.
pub(super) fn seconds(text: &str) -> Result<f64, String> {
    let time = SignedDuration::from_str(text).ok().filter(SignedDuration::is_positive);
    time.map(|time| time.as_secs_f64())
        .ok_or_else(|| format!("{text:?} is not a duration, such as 10ms"))
}

fn amount(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (0.0..=1e12).contains(number));
    number.ok_or_else(|| format!("{text:?} is not a number from 0 to 1e12"))
}

/// Five significant digits, rounded in this `direction` unless they are all there is.
fn round(number: f64, direction: fn(f64) -> f64) -> f64 {
    let nearest = |number: f64| format!("{number:.4e}").parse().unwrap_or(number);
    if (nearest(number) - number).abs() <= number * f64::EPSILON {
        return nearest(number);
    }
    let step = 10_f64.powf(number.log10().floor() - 4.0);
    nearest(direction(number / step) * step)
}

fn print_row(row: Json, format: Format) -> Result<(), Error> {
    match format {
        Format::Json => output::json(&row),
        format => output::table(&output::tabulate(&[row]), format),
    }
}
