//! What roles report as metrics. Each reports only what its tier may know.

use std::{sync::Arc, time::Duration};

use jadeflow_connectors::influx::Tally;
use metrics::{Recorder, counter, describe_counter, describe_gauge, gauge, with_local_recorder};

use crate::{ModelStatus, ServiceStatus};

/// The recorders of one host. None of them is installed globally.
#[derive(Clone, Default)]
pub struct Metrics(Vec<Arc<dyn Recorder + Send + Sync>>);

impl Metrics {
    /// Also reports to `recorder`.
    #[must_use]
    pub fn and(mut self, recorder: Arc<dyn Recorder + Send + Sync>) -> Self {
        with_local_recorder(&*recorder, || {
            describe_counter!("jadeflow_service_jobs_total", "Jobs that a service was asked for");
            describe_counter!(
                "jadeflow_service_misses_total",
                "Jobs that were late, partial or refused"
            );
            describe_gauge!("jadeflow_service_latency_seconds", "Recent latency, by percentile");
            describe_gauge!("jadeflow_service_objective_seconds", "The latency of the SLO");
            describe_gauge!(
                "jadeflow_service_predicted_seconds",
                "The latency expected at the SLO's percentile"
            );
            describe_gauge!(
                "jadeflow_service_task_budget_ratio",
                "The share of each cluster's tasks that must be in time"
            );
            describe_gauge!("jadeflow_service_pods", "A service's pods in a cluster");
            describe_counter!("jadeflow_task_runs_total", "Runs of a task that were due");
            describe_counter!("jadeflow_task_misses_total", "Runs that were late, or never ended");
            describe_gauge!("jadeflow_model_accuracy_ratio", "The share of right predictions");
            describe_gauge!("jadeflow_model_baseline_ratio", "The same if the last label repeats");
            describe_gauge!("jadeflow_model_staleness_seconds", "The age of the stalest push");
            describe_counter!("jadeflow_model_sent_bytes_total", "The size of uploads and pushes");
            describe_counter!("jadeflow_write_readings_total", "Readings that writes gave");
            describe_counter!("jadeflow_write_rejected_lines_total", "Lines that were refused");
            describe_counter!("jadeflow_write_ignored_lines_total", "Lines that no sensor takes");
        });
        self.0.push(recorder);
        self
    }

    pub(crate) fn of_service(&self, status: &ServiceStatus) {
        let service = [("service", status.name.clone())];
        let set = |name: &'static str, time: Option<Duration>| {
            time.inspect(|time| gauge!(name, &service).set(*time));
        };
        self.count_jobs(&status.name, 0, 0);
        self.report(|| {
            set("jadeflow_service_objective_seconds", Some(status.contract.slo.latency()));
            set("jadeflow_service_predicted_seconds", status.predicted.map(|p| p.latency));
            gauge!("jadeflow_service_task_budget_ratio", &service)
                .set(status.task_percentile / 100.0);
            for (percentile, latency) in ["50", "99", "99.9"].into_iter().zip(status.attained) {
                let labels = [service[0].clone(), ("percentile", percentile.to_owned())];
                latency
                    .inspect(|time| gauge!("jadeflow_service_latency_seconds", &labels).set(*time));
            }
        });
    }

    /// The counts go on when a service is replaced, since a counter never falls.
    pub(crate) fn count_jobs(&self, service: &str, jobs: u64, misses: u64) {
        let service = [("service", service.to_owned())];
        self.report(|| {
            counter!("jadeflow_service_jobs_total", &service).increment(jobs);
            counter!("jadeflow_service_misses_total", &service).increment(misses);
        });
    }

    pub(crate) fn count_runs(&self, task: &str, runs: u64, misses: u64) {
        let task = [("task", task.to_owned())];
        self.report(|| {
            counter!("jadeflow_task_runs_total", &task).increment(runs);
            counter!("jadeflow_task_misses_total", &task).increment(misses);
        });
    }

    pub(crate) fn count_lines(&self, tally: &Tally) {
        self.report(|| {
            counter!("jadeflow_write_readings_total").increment(tally.readings);
            counter!("jadeflow_write_rejected_lines_total").increment(tally.rejected.count);
            counter!("jadeflow_write_ignored_lines_total").increment(tally.ignored);
        });
    }

    pub(crate) fn of_pods(&self, service: &str, cluster: &str, pods: usize) {
        let labels = [("service", service.to_owned()), ("cluster", cluster.to_owned())];
        self.report(|| gauge!("jadeflow_service_pods", &labels).set(pods as f64));
    }

    pub(crate) fn of_model(&self, model: &str, status: &ModelStatus) {
        let model = [("model", model.to_owned())];
        let gauges = [
            ("jadeflow_model_accuracy_ratio", status.scores.accuracy()),
            ("jadeflow_model_baseline_ratio", status.scores.naive_accuracy()),
            ("jadeflow_model_staleness_seconds", status.staleness.map(|age| age.as_secs_f64())),
        ];
        self.report(|| {
            for (name, value) in gauges {
                value.inspect(|value| gauge!(name, &model).set(*value));
            }
            counter!("jadeflow_model_sent_bytes_total", &model).absolute(status.bytes);
        });
    }

    /// Calls `emit` once for each recorder, which its `metrics` macros then reach.
    pub fn report(&self, emit: impl Fn()) {
        self.0.iter().for_each(|recorder| with_local_recorder(&**recorder, &emit));
    }
}
