//! The services that the Master keeps, and how each is doing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jadeflow_flow::{Error, Plan, Scope, Selection, Timestamp, unknown};
use jadeflow_schedule::{Basis, Budget, Latencies, Prediction, Responses};
use jadeflow_store::Store;
use jadeflow_topology::Contract;
use tokio::{sync::RwLock, time::Instant};

use super::{Deploy, Revision};
use crate::{Answer, Metrics, Refusal, ServiceState, ServiceStatus, job::budget};

const MAX_SERVICES: usize = 1000;
/// Attained latencies lose half their weight this often, while there are enough for a p99.9.
const LATENCY_HALF_LIFE: Duration = Duration::from_mins(1);
const LATENCIES_KEPT: f64 = 2000.0;
const RECORD_PREFIX: &str = "service/1/";

pub(crate) struct Catalogue {
    pub services: BTreeMap<Arc<str>, Service>,
    /// Held alone while admitting or ending a service, so that two never count on the same room.
    /// Renewals share it.
    pub turn: Arc<RwLock<()>>,
    store: Store,
}

pub(crate) struct Service {
    pub definition: Arc<Deploy>,
    pub revision: Revision,
    /// Whether it stands in the topology.
    pub is_declared: bool,
    pub state: ServiceState,
    /// Known once its plan has been built.
    pub selections: Arc<[Selection]>,
    /// How many clusters it spans, and the latency that their models expect.
    pub clusters: usize,
    pub modelled: Option<Duration>,
    jobs: u64,
    misses: u64,
    latencies: Latencies,
    last_fade: Instant,
    /// By the number of clusters asked.
    responses: Responses,
}

impl Catalogue {
    /// The services that were deployed, and in their place any `declared` ones of the same names.
    pub fn open(store: &Store, declared: Vec<Deploy>) -> Result<Self, Error> {
        let deployed = store.load_all(RECORD_PREFIX)?.into_iter().map(|(_, d)| (d, false));
        let all = deployed.chain(declared.into_iter().map(|definition| (definition, true)));
        let entry = |(definition, is_declared): (Deploy, _)| {
            (definition.name.as_str().into(), Service { is_declared, ..Service::new(definition) })
        };
        Ok(Self { services: all.map(entry).collect(), turn: Arc::default(), store: store.clone() })
    }

    pub fn find(&self, name: &str) -> Result<&Service, Refusal> {
        let found = self.services.get(name);
        found.ok_or_else(|| Refusal::Invalid(unknown("service", name, self.services.keys())))
    }

    /// None once the revision has been replaced or ended.
    pub fn current(&mut self, revision: &Revision) -> Option<&mut Service> {
        self.services.get_mut(&revision.name).filter(|service| service.revision == *revision)
    }

    /// Checks that a client may deploy or undeploy under `name`.
    pub fn check_name(&self, name: &str) -> Result<(), Refusal> {
        Err(Refusal::Invalid(match self.services.get(name) {
            Some(service) if service.is_declared => {
                format!("service {name} stands in the Master's topology; change it there")
            }
            None if !jadeflow_actors::is_valid_host_name(name) => {
                "a service's name is 1 to 63 ASCII letters, digits, '_' or '-'".to_owned()
            }
            None if self.services.len() >= MAX_SERVICES => {
                format!("a fleet has at most {MAX_SERVICES} services")
            }
            _ => return Ok(()),
        }))
    }

    /// The work of saving a service's definition, or of removing it. It blocks on the disk.
    pub fn write(
        &self,
        name: &str,
        definition: Option<Arc<Deploy>>,
    ) -> impl FnOnce() -> Result<(), Error> + use<> {
        let (store, name) = (self.store.clone(), format!("{RECORD_PREFIX}{name}"));
        move || Ok(definition.map_or_else(|| store.remove(&name), |d| store.save(&name, &d))?)
    }
}

impl Service {
    pub fn new(definition: Deploy) -> Self {
        Self {
            revision: Revision { name: definition.name.as_str().into(), id: rand::random() },
            definition: Arc::new(definition),
            is_declared: false,
            state: ServiceState::Waiting("it is starting".to_owned()),
            selections: Arc::default(),
            clusters: 0,
            modelled: None,
            jobs: 0,
            misses: 0,
            last_fade: Instant::now(),
            latencies: Latencies::default(),
            responses: Responses::default(),
        }
    }

    /// The plan and the budget of one job, unless the service was declined or does not cover `scope`.
    pub fn job(&self, scope: Scope) -> Result<(Plan, Budget), Refusal> {
        if let ServiceState::Declined(offer) = self.state {
            return Err(Refusal::Declined(offer));
        }
        let asked = scope.area.as_deref().map(str::parse).transpose().map_err(Refusal::Invalid)?;
        for covered in self.selections.iter().filter_map(|selection| selection.area.as_ref()) {
            if asked.as_ref().is_some_and(|asked| !covered.includes(asked)) {
                return Err(Refusal::Invalid(format!("this service covers only {covered}")));
            }
        }
        Ok(self.definition.job(scope))
    }

    /// Counts a job. A refused one has no latency to learn from, but it is a miss.
    pub fn record(
        &mut self,
        outcome: &Result<Answer, Refusal>,
        latency: Duration,
        metrics: &Metrics,
    ) {
        if matches!(outcome, Err(Refusal::Invalid(_) | Refusal::Plan(_))) {
            return;
        }
        let is_in_time = latency <= self.definition.contract.slo.latency();
        let is_whole = outcome.as_ref().is_ok_and(|answer| answer.coverage.is_as_promised());
        let misses = u64::from(!(is_in_time && is_whole));
        (self.jobs, self.misses) = (self.jobs + 1, self.misses + misses);
        metrics.count_jobs(&self.definition.name, 1, misses);
        if self.last_fade.elapsed() >= LATENCY_HALF_LIFE {
            self.latencies.fade_above(LATENCIES_KEPT);
            self.last_fade = Instant::now();
        }
        if let Ok(answer) = outcome {
            self.latencies.record(latency);
            self.responses.record(answer.fanout, latency);
        }
    }

    pub fn status(&self) -> ServiceStatus {
        let Deploy { name, contract, .. } = &*self.definition;
        let task = budget(contract.slo, None).split(self.clusters, Duration::ZERO);
        let modelled = self.modelled.map(|latency| Prediction { latency, basis: Basis::Model });
        ServiceStatus {
            name: name.clone(),
            state: self.state.clone(),
            contract: contract.clone(),
            jobs: self.jobs,
            misses: self.misses,
            attained: [0.5, 0.99, 0.999].map(|share| self.latencies.quantile(share)),
            predicted: self
                .responses
                .predict(self.clusters, contract.slo.probability())
                .or(modelled),
            task_percentile: task.probability() * 100.0,
        }
    }
}

impl Deploy {
    /// The plan and the budget of a job that arrives now.
    pub(crate) fn job(&self, mut scope: Scope) -> (Plan, Budget) {
        let Contract { slo, timeout, last, .. } = self.contract;
        if let (Some(last), None) = (last, scope.from) {
            let end = *scope.to.get_or_insert_with(Timestamp::now);
            scope.from = Some(end - last.into());
        }
        let mut plan = self.plan.clone();
        scope.apply(&mut plan);
        (plan, budget(slo, timeout.map(Duration::from)))
    }
}
