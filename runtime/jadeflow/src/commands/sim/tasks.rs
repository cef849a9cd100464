//! `jadeflow sim d`.

use clap::{Args, value_parser};
use jadeflow_schedule::{
    Order,
    sim::{Placer, Workload},
};
use serde_json::json;

use super::{Run, invalid};
use crate::{Class, Error, commands::output::milliseconds};

#[derive(Args)]
pub(in crate::commands) struct Options {
    /// Schedulers to compare: earliest-finish, tstss, kubernetes, kubernetes-affinity, heft, heft-cloud
    #[arg(long, value_delimiter = ',', default_value = "earliest-finish")]
    scheduler: Vec<Placer>,
    /// Tasks a second; one or more
    #[arg(long, value_delimiter = ',', default_value = "1600")]
    rate: Vec<f64>,
    /// The order of each machine's queue: deadline, fifo or both
    #[arg(long, value_delimiter = ',', default_value = "deadline")]
    queue: Vec<Order>,
    /// How many tasks arrive with each seed
    #[arg(long, value_name = "N", default_value_t = 30_000)]
    tasks: usize,
    /// Pool the tasks of this many seeds, from --seed on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    seeds: u32,
    #[command(flatten)]
    run: Run,
}

impl Options {
    pub(super) fn compare(&self) -> Result<(), Error> {
        let (first, mut rows) = (u64::from(self.run.seed), Vec::new());
        for &placer in &self.scheduler {
            for (&order, &rate) in
                self.queue.iter().flat_map(|it| self.rate.iter().map(move |rate| (it, rate)))
            {
                let workload = Workload { placer, order, rate, tasks: self.tasks };
                let scores = workload.run(first..first + u64::from(self.seeds)).map_err(invalid)?;
                let missed = |class| scores.get(&class).map(|score| score.missed() * 100.0);
                let batch = scores.get(&Class::Batch).and_then(|score| score.latencies.mean());
                rows.push(json!({
                    "scheduler": placer.name(),
                    "queue": order,
                    "rate": rate,
                    "control_missed_percent": missed(Class::Control),
                    "sensitive_missed_percent": missed(Class::TimeSensitive),
                    "batch_mean_ms": batch.map(milliseconds),
                }));
            }
        }
        self.run.print(rows)
    }
}
