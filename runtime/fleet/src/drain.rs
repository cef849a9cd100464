//! Lets a stopping host wait for the work that its roles have in hand.

use std::time::Duration;

use tokio::time::timeout;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

/// One stage of a host's stop. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Drain {
    stopping: CancellationToken,
    busy: TaskTracker,
}

/// The host waits until this is dropped.
pub(crate) type Busy = TaskTrackerToken;

impl Drain {
    /// What is cut off after this long is no worse off than after a crash.
    const LIMIT: Duration = Duration::from_secs(10);

    pub fn busy(&self) -> Busy {
        self.busy.token()
    }

    pub fn has_begun(&self) -> bool {
        self.stopping.is_cancelled()
    }

    pub async fn begun(&self) {
        self.stopping.cancelled().await;
    }

    /// Waits for `pause`, unless the drain begins first.
    pub async fn after(&self, pause: Duration) -> Option<Busy> {
        timeout(pause, self.begun()).await.is_err().then(|| self.busy())
    }

    pub async fn finish(&self) {
        self.stopping.cancel();
        self.busy.close();
        if timeout(Self::LIMIT, self.busy.wait()).await.is_err() {
            tracing::warn!("some work is unfinished, and will be taken up at the next start");
        }
    }
}
