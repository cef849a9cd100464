//! Fork and join, the same at the Master and at a Jadelet.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jadeflow_actors::Handler;
use jadeflow_flow::{Error, Job, Partial, Plan, Registry};
use jadeflow_schedule::Budget;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

use crate::{
    Coverage, Setback,
    drain::{Busy, Drain},
    home::Home,
    job::{Contribution, Task},
    off_thread,
    roster::Target,
};

/// The most jobs that one role holds at once. It refuses further ones.
pub(crate) const MAX_JOBS: usize = 4096;

/// Bounds the jobs in a role.
pub(crate) struct Admission {
    places: Arc<Semaphore>,
    drain: Drain,
    longest: Duration,
}

/// A job's place in a role, and its time there.
pub(crate) struct Ticket {
    pub received: Instant,
    pub budget: Budget,
    _place: OwnedSemaphorePermit,
    /// A stopping host waits for the jobs that it had taken before.
    _busy: Option<Busy>,
}

/// What came back from the tier below.
pub(crate) struct Joined {
    partials: Vec<Partial>,
    pub coverage: Coverage,
}

impl Admission {
    pub fn new(home: &Home) -> Self {
        Self {
            places: Arc::new(Semaphore::new(MAX_JOBS)),
            drain: home.intake.clone(),
            longest: Budget::MAX_TIMEOUT,
        }
    }

    /// Gives no job more time than this.
    pub fn within(self, longest: Duration) -> Self {
        Self { longest, ..self }
    }

    pub fn admit(&self, budget: Budget) -> Result<Ticket, Setback> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| Setback::Overloaded)?;
        let busy = (!self.drain.has_begun()).then(|| self.drain.busy());
        let budget = budget.within(self.longest);
        Ok(Ticket { received: Instant::now(), budget, _place: place, _busy: busy })
    }
}

impl Ticket {
    /// What is left of its budget.
    pub fn left(&self) -> Budget {
        self.budget.split(1, self.received.elapsed())
    }

    /// When it is late.
    pub fn due(&self) -> Instant {
        self.received + self.budget.latency().min(Budget::MAX_TIMEOUT)
    }

    /// When it is given up.
    pub fn deadline(&self) -> Instant {
        self.received + self.budget.timeout()
    }
}

pub(crate) fn build(
    plan: &Arc<Plan>,
    registry: &Arc<Registry>,
) -> impl Future<Output = Result<Job, Error>> + use<> {
    let (plan, registry) = (plan.clone(), registry.clone());
    off_thread(move || Job::new(&plan, &registry))
}

pub(crate) fn fanout<A>(targets: &[Target<A>]) -> usize {
    targets.iter().filter(|target| target.is_asked).count()
}

/// Asks every target at once, and waits until all have answered or the ticket's time is up.
///
/// `task` makes the message for the named target, given its budget. A target that is not `is_asked` counts
/// as not covered.
pub(crate) async fn fork<A: Handler<Task>>(
    mut targets: Vec<Target<A>>,
    ticket: &Ticket,
    task: impl Fn(&str, Budget) -> Task,
) -> Result<Joined, Setback> {
    let fanout = fanout(&targets);
    let ask = async |target: &mut Target<A>| {
        if !target.is_asked {
            return Err(Setback::NotCovered);
        }
        let reached = timeout_at(ticket.deadline(), target.reach()).await;
        reached.ok().flatten().ok_or(Setback::Unreachable)?;
        let task = task(&target.name, ticket.budget.split(fanout, ticket.received.elapsed()));
        timeout_at(ticket.deadline(), target.actor.ask(task))
            .await
            .map_err(|_| Setback::TimedOut)??
    };
    let replies = join_all(targets.iter_mut().map(&ask)).await;

    let (mut partials, mut coverages) = (Vec::new(), Vec::new());
    for (target, reply) in targets.into_iter().zip(replies) {
        coverages.push(match reply {
            Ok(Contribution { partial, coverage }) => {
                partials.push(partial);
                coverage
            }
            Err(Setback::TooLarge) => return Err(Setback::TooLarge),
            Err(setback) => Coverage::of(target.areas, Some(setback)),
        });
    }
    Ok(Joined { partials, coverage: Coverage::join(coverages) })
}

impl Joined {
    /// Merges in the roster's order, not that of arrival, so that floats round alike every time.
    pub fn merge_into(&self, job: &mut Job) -> Result<(), Error> {
        self.partials.iter().try_for_each(|partial| job.merge(partial))
    }
}
