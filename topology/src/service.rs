//! `[services.*]` tables, in a topology or in a file of their own.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use jadeflow_flow::{Area, Length, Settings};
use jadeflow_schedule::{Budget, Slo};
use serde::{Deserialize, Serialize};

use crate::{Problems, document::Document, read::named};

/// A job that is run again and again, with pods set aside for it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServiceConfig {
    /// Its graph file.
    pub graph: PathBuf,
    /// The area that it covers, instead of that of the graph's sources.
    pub area: Option<Area>,
    /// What the fleet is to promise.
    pub contract: Contract,
}

/// What a tenant asks of a fleet for one service.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    /// Jobs a second.
    pub rate: f64,
    /// The latency of those jobs.
    pub slo: Slo,
    /// When a job settles for a partial answer.
    pub timeout: Option<Length>,
    /// How far back from its arrival a job reads, unless it gives a range.
    pub last: Option<Length>,
    /// The share of each cluster's nodes that a job asks.
    pub coverage: f64,
    /// The kinds of pod to choose from. None stands for the default one.
    pub pods: Vec<PodConfig>,
}

/// One kind of pod that can run a service's subtasks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PodConfig {
    /// Its cores.
    pub cpu: f64,
    /// Its memory, if that is to be set aside.
    pub memory_mb: Option<u32>,
    /// The mean time of one subtask in it. If absent, that is measured.
    pub service_time: Option<Length>,
    /// What it costs, in any unit. If absent, its cores.
    pub cost: Option<f64>,
}

impl Default for PodConfig {
    fn default() -> Self {
        Self { cpu: 1.0, memory_mb: None, service_time: None, cost: None }
    }
}

impl ServiceConfig {
    /// Reads a file that holds only `[services.*]` tables.
    pub fn load_all(file: &Path) -> Result<BTreeMap<String, Self>, Problems> {
        let document = Document::load(file)?;
        let mut mistakes = document.unset.clone();
        let services = Settings::read(&document.root, &[""; 0], &mut mistakes, |settings| {
            if settings.names("services").is_empty() {
                settings.refuse_table("expected a [services.NAME] table");
                settings.rest();
            }
            Some(named(settings, "services", |_, s| Self::read(s, document.folder())))
        });
        mistakes.or_ok(services).map_err(|mistakes| document.place(mistakes.0))
    }

    pub(crate) fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let graph = settings.required::<PathBuf>("graph").map(|graph| folder.join(graph));
        let (area, rate) = (settings.optional("area"), settings.required("rate"));
        let contract = Contract {
            rate: rate.unwrap_or(1.0),
            slo: settings.optional("slo").unwrap_or_default(),
            timeout: settings.optional("timeout"),
            last: settings.optional("last"),
            coverage: settings.optional("coverage").unwrap_or(1.0),
            pods: settings.tables("pods", |_, settings| {
                Some(PodConfig {
                    cpu: settings.optional("cpu").unwrap_or(1.0),
                    memory_mb: settings.optional("memory_mb"),
                    service_time: settings.optional("service_time"),
                    cost: settings.optional("cost"),
                })
            }),
        };
        contract.faults().for_each(|(key, fault)| settings.refuse(key, fault));
        Some(Self { graph: graph?, area, contract })
    }
}

impl Contract {
    /// So many jobs a second, under the default SLO.
    pub fn at(rate: f64) -> Self {
        Self {
            rate,
            slo: Slo::default(),
            timeout: None,
            last: None,
            coverage: 1.0,
            pods: Vec::new(),
        }
    }

    /// Whether the tenant has said how long subtasks take, so that they need not be measured.
    pub fn gives_service_times(&self) -> bool {
        !self.pods.is_empty() && self.pods.iter().all(|pod| pod.service_time.is_some())
    }

    /// Each key that is wrong, with the reason.
    pub fn faults(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_positive = |number: f64| number > 0.0 && number.is_finite();
        let is_some_time = |length: Option<Length>| length != Some(Length::default());
        let is_sound = |pod: &PodConfig| {
            is_positive(pod.cpu)
                && pod.cost.is_none_or(is_positive)
                && is_some_time(pod.service_time)
        };
        let waits_enough =
            self.timeout.is_none_or(|timeout| Duration::from(timeout) >= self.slo.latency());
        let is_short = |time: Duration| time <= Budget::MAX_TIMEOUT;
        let checks = [
            (
                is_positive(self.rate) && self.rate <= 1e6,
                "rate",
                "must be above zero, and at most a million jobs a second",
            ),
            (is_short(self.slo.latency()), "slo", "its latency must be at most an hour"),
            (
                self.timeout.map(Duration::from).is_none_or(is_short),
                "timeout",
                "must be at most an hour",
            ),
            (waits_enough, "timeout", "must be at least the SLO's latency"),
            (is_some_time(self.last), "last", "must be longer than zero"),
            (
                is_positive(self.coverage) && self.coverage <= 1.0,
                "coverage",
                "must be above 0, and at most 1",
            ),
            (self.pods.len() <= 32, "pods", "a service has at most 32 kinds of pod"),
            (
                self.pods.iter().all(is_sound),
                "pods",
                "cpu, cost and service_time must be above zero",
            ),
        ];
        checks.into_iter().filter_map(|(holds, key, fault)| (!holds).then_some((key, fault)))
    }
}
