//! What an actor can do besides replying: start tasks and timers.

use std::{
    cell::RefCell,
    panic::AssertUnwindSafe,
    rc::{Rc, Weak},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval_at, sleep},
};

use crate::{Actor, ActorRef, Pause, System, vitals::Vitals};

/// An actor's surroundings. Everything started here ends when the actor stops or is rebuilt.
pub struct Context<A: Actor> {
    myself: ActorRef<A>,
    system: System,
    vitals: Arc<Vitals>,
    state: Weak<RefCell<ActorState<A>>>,
    /// Plain tasks, because actix polls all of a context's own futures at every wake.
    tasks: JoinSet<()>,
}

impl<A: Actor> Context<A> {
    /// A ref to this actor.
    pub fn myself(&self) -> ActorRef<A> {
        self.myself.clone()
    }

    /// The system that this actor runs in.
    pub fn system(&self) -> &System {
        &self.system
    }

    /// Takes no further message until the [`Pause`] is dropped. Tasks and timers go on.
    ///
    /// This is how an actor whose work is done elsewhere holds its senders back.
    pub fn pause(&self) -> Pause {
        Pause::new(self.vitals.clone())
    }

    /// Begins [`System::stop_actor`] for this actor.
    pub fn stop(&self) {
        if let Ok(mailbox) = self.system.mailbox(self.vitals.name.as_bytes()) {
            mailbox.close();
        }
    }

    /// Runs `future` on the system's thread, while the actor goes on handling messages.
    pub fn spawn(&mut self, future: impl Future<Output = ()> + 'static) {
        while self.tasks.try_join_next().is_some() {}
        let vitals = self.vitals.clone();
        self.tasks.spawn_local(AssertUnwindSafe(future).catch_unwind().map(move |outcome| {
            if let Err(panic) = outcome {
                vitals.record_panic(&*panic);
            }
        }));
    }

    /// Runs `future` as [`spawn`](Self::spawn) does, then gives its output to `finish`.
    pub fn then<T>(
        &mut self,
        future: impl Future<Output = T> + 'static,
        finish: impl FnOnce(&mut A, T, &mut Self) + 'static,
    ) {
        let state = self.state.clone();
        self.spawn(async move {
            let output = future.await;
            reenter(&state, |actor, context| finish(actor, output, context));
        });
    }

    /// Runs a task as [`spawn`](Self::spawn) does, which can reach the actor between its waits.
    pub fn spawn_inside(&mut self, task: impl AsyncFnOnce(&Inside<A>) + 'static) {
        let inside = Inside(self.state.clone());
        self.spawn(async move { task(&inside).await });
    }

    /// Calls `action` once, after `delay`.
    pub fn after(&mut self, delay: Duration, action: impl FnOnce(&mut A, &mut Self) + 'static) {
        self.then(sleep(delay), |actor, (), context| action(actor, context));
    }

    /// Calls `action` every `period` (at least a millisecond), starting one period from now.
    /// Calls that are missed are not made up.
    pub fn every(&mut self, period: Duration, mut action: impl FnMut(&mut A, &mut Self) + 'static) {
        let period = period.max(Duration::from_millis(1));
        let Some(first) = Instant::now().checked_add(period) else { return };
        let (state, vitals) = (self.state.clone(), self.vitals.clone());
        self.spawn(async move {
            let mut ticks = interval_at(first, period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                ticks.tick().await;
                vitals.contain_panic(|| reenter(&state, &mut action));
            }
        });
    }
}

/// A task's way into the actor that started it.
pub struct Inside<A: Actor>(Weak<RefCell<ActorState<A>>>);

impl<A: Actor> Inside<A> {
    /// Calls `action` at once, between two of the actor's messages.
    ///
    /// # Panics
    /// If it is called from within another `action`.
    pub fn with<T>(&self, action: impl FnOnce(&mut A, &mut Context<A>) -> T) -> T {
        let state = self.0.upgrade().expect("tasks end with their actor");
        state.borrow_mut().enter(action)
    }
}

/// An actor with its context, shared between its mailbox and its tasks.
///
/// They take turns on one thread and never hold it across an `await`, so borrows cannot clash.
pub(crate) struct ActorState<A: Actor> {
    actor: A,
    context: Context<A>,
}

impl<A: Actor> ActorState<A> {
    pub(crate) fn new(
        actor: A,
        myself: ActorRef<A>,
        system: System,
        vitals: Arc<Vitals>,
    ) -> Rc<RefCell<Self>> {
        Rc::new_cyclic(|state| {
            let context =
                Context { myself, system, vitals, state: state.clone(), tasks: JoinSet::new() };
            RefCell::new(Self { actor, context })
        })
    }

    pub(crate) fn enter<T>(&mut self, action: impl FnOnce(&mut A, &mut Context<A>) -> T) -> T {
        action(&mut self.actor, &mut self.context)
    }
}

fn reenter<A: Actor>(
    state: &Weak<RefCell<ActorState<A>>>,
    action: impl FnOnce(&mut A, &mut Context<A>),
) {
    if let Some(state) = state.upgrade() {
        state.borrow_mut().enter(action);
    }
}
