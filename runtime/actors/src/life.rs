//! An actor's life: its start, its restarts and its end.

use std::{cell::RefCell, ops::Range, rc::Rc, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    Actor, ActorRef, Context, System, back_off::BackOff, context::ActorState, vitals::Vitals,
};

const RESTART_PAUSES: Range<Duration> = Duration::from_millis(20)..Duration::from_secs(10);

/// How long an actor that is stopped has to empty its mailbox. It may be paused for ever.
const STOP_GRACE: Duration = Duration::from_secs(2);

pub(crate) type Factory<A> = Box<dyn FnMut() -> A + Send>;

/// The place of one named actor, which its restarts fill in turn.
pub(crate) struct Life<A: Actor> {
    pub(crate) vitals: Arc<Vitals>,
    pub(crate) system: System,
    /// `None` between a crash and the restart.
    state: RefCell<Option<Rc<RefCell<ActorState<A>>>>>,
}

impl<A: Actor> Life<A> {
    pub(crate) fn new(vitals: Arc<Vitals>, system: System) -> Self {
        Self { vitals, system, state: RefCell::new(None) }
    }

    /// Returns once the actor has stopped and its name is free.
    pub(crate) async fn run(
        &self,
        actor: A,
        factory: Option<Factory<A>>,
        handle_messages: impl Future<Output = ()>,
    ) {
        self.begin(actor);
        let out_of_grace = async {
            self.vitals.stopping.cancelled().await;
            sleep(STOP_GRACE).await;
        };
        tokio::select! {
            biased;
            () = handle_messages => {}
            () = self.supervise(factory) => {}
            () = out_of_grace => {}
        }
        self.drop_actor();
        self.system.unlist(&self.vitals.name);
        self.vitals.ended.cancel();
    }

    #[inline]
    pub(crate) fn enter(&self, action: impl FnOnce(&mut A, &mut Context<A>)) {
        if let Some(state) = &*self.state.borrow() {
            self.vitals.contain_panic(|| state.borrow_mut().enter(action));
        }
    }

    fn begin(&self, actor: A) {
        let Self { vitals, system, state } = self;
        let host = system.identity().ref_host().into();
        let myself = ActorRef::new(host, vitals.name.clone(), Some(system.clone()));
        state.replace(Some(ActorState::new(actor, myself, system.clone(), vitals.clone())));
        self.enter(A::started);
    }

    fn drop_actor(&self) {
        self.vitals.contain_panic(|| drop(self.state.take()));
    }

    /// Rebuilds the actor after each panic. It never returns.
    async fn supervise(&self, factory: Option<Factory<A>>) {
        let Some(mut factory) = factory else { return std::future::pending().await };
        let mut back_off = BackOff::new(RESTART_PAUSES, self.system.random());
        loop {
            self.vitals.until(Vitals::has_crashed).await;
            self.drop_actor();
            let pause = back_off.after_failure(Instant::now());
            tracing::info!("actor {} restarts in {pause:.0?}", self.vitals.name);
            sleep(pause).await;
            self.system.tally().update(|stats| stats.restarts += 1);
            self.vitals.set_crashed(false);
            self.vitals.contain_panic(|| self.begin(factory()));
        }
    }
}
