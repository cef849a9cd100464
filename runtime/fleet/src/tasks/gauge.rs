//! What a host's machine has free.

use std::time::{Duration, Instant};

use jadeflow_flow::Error;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

/// One for all nodes of a host. It reads nothing until it is asked.
#[derive(Default)]
pub(crate) struct Gauge {
    last: Mutex<Option<(System, Instant, Vitals)>>,
    /// The mebibytes that batch subtasks may reserve together, and how many of them are left.
    batch_memory: OnceCell<(u32, Semaphore)>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Vitals {
    pub free_cores: f64,
    /// The share of a core that one more thread would get beside other programs.
    pub fair_share: f64,
    pub free_memory: u64,
    total_memory: u64,
}

impl Gauge {
    /// Processor time is counted in ticks, so a shorter span would be mostly noise.
    const SHORTEST_SPAN: Duration = Duration::from_millis(500);

    /// The use of processors is the mean since the last reading. It blocks on the system.
    pub fn read(&self) -> Result<Vitals, Error> {
        let mut last = self.last.lock();
        let (mut system, is_first) = match last.take() {
            Some(recent) if recent.1.elapsed() < Self::SHORTEST_SPAN => {
                return Ok(last.insert(recent).2);
            }
            Some((system, ..)) => (system, false),
            None => (System::new().map_err(|cause| Error::Failed(cause.to_string()))?, true),
        };
        let own = Vec::from_iter(sysinfo::get_current_pid());
        let only_cpu = ProcessRefreshKind::nothing().without_tasks().with_cpu();
        system.refresh_cpu_usage();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&own), false, only_cpu);
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());

        let cores = system.cpus().len().max(1) as f64;
        let busy =
            if is_first { 0.0 } else { f64::from(system.global_cpu_usage()) / 100.0 * cores };
        let own_use = system.processes().values().map(|it| f64::from(it.cpu_usage()) / 100.0);
        let others = (busy - own_use.sum::<f64>()).max(0.0);
        let limit = system.cgroup_limits().filter(|it| it.total_memory < system.total_memory());
        let (free_memory, total_memory) = match limit {
            Some(limit) => (limit.total_memory.saturating_sub(limit.rss), limit.total_memory),
            None => (system.available_memory(), system.total_memory()),
        };
        let (free_cores, fair_share) = ((cores - busy).max(0.0), (cores / (others + 1.0)).min(1.0));
        let vitals = Vitals { free_cores, fair_share, free_memory, total_memory };
        *last = Some((system, Instant::now(), vitals));
        Ok(vitals)
    }

    /// Waits until batch subtasks hold no more than half the memory with these bytes, or nothing else.
    pub async fn reserve_for_batch(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        let mebibytes = |bytes: u64| u32::try_from(bytes >> 20).unwrap_or(u32::MAX);
        let open = async || {
            let half = mebibytes(self.read().unwrap_or_default().total_memory / 2);
            (half, Semaphore::new(half as usize))
        };
        let (half, left) = self.batch_memory.get_or_init(open).await;
        left.acquire_many(mebibytes(bytes).min(*half)).await.ok()
    }
}
