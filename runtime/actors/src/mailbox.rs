//! The actix actor that hosts each of ours, and the bounded way into it.

use std::{any::Any, rc::Rc, sync::Arc, time::Duration};

use actix::{ActorContext, ActorFutureExt, Addr, AsyncContext, dev::channel, fut::wrap_future};
use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::{sync::Semaphore, task::yield_now, time::Instant};

use crate::{
    Accepted, Actor, Handler, Message, Reply, System,
    actor_ref::attaching_refs_to,
    life::{Factory, Life},
    net::Run,
    vitals::Vitals,
    wire::frame::Failure,
};

/// For messages from this host. Those from others are bounded by their link's credits.
const CAPACITY_MESSAGES: usize = 1024;

/// An actor with a long run of frames lets other actors and the network in this often.
const TURN: Duration = Duration::from_micros(500);

/// Reading the clock costs about as much as handling a small message.
const MESSAGES_PER_CLOCK_READING: usize = 16;

/// The way into an actor of type `A`.
pub(crate) struct Mailbox<A: Actor> {
    address: Addr<Hosted<A>>,
    /// actix ignores its own capacity, so this is the bound. Closed when the actor stops.
    room: Arc<Semaphore>,
    vitals: Arc<Vitals>,
}

/// Called on the system's thread, it gives the future that is the actor's whole life.
pub(crate) type Launch = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

/// The actor has stopped taking messages.
pub(crate) struct Closed;

impl<A: Actor> Mailbox<A> {
    pub(crate) fn new(
        name: &str,
        (actor, factory): (A, Option<Factory<A>>),
        accepted: Accepted<A>,
        system: System,
    ) -> (Self, Launch) {
        let (sender, receiver) = channel::channel(0);
        let room = Arc::new(Semaphore::new(CAPACITY_MESSAGES));
        let vitals = Arc::new(Vitals::new(name.into(), factory.is_some(), system.tally().clone()));
        let mailbox =
            Self { address: Addr::new(sender), room: room.clone(), vitals: vitals.clone() };
        let launch = move || {
            let life = Rc::new(Life::new(vitals, system));
            let hosted = Hosted { life: life.clone(), accepted, room, turn_began: Instant::now() };
            let handle_messages = actix::Context::with_receiver(receiver).into_future(hosted);
            async move { life.run(actor, factory, handle_messages).await }.boxed_local()
        };
        (mailbox, Box::new(launch))
    }

    /// Queues a message from this host, once there is room.
    pub(crate) async fn post<M: Message>(&self, message: M, reply: Reply<M>) -> Result<(), Closed>
    where
        A: Handler<M>,
    {
        self.room.acquire().await.map_err(|_| Closed)?.forget();
        self.address.do_send(Local { message, reply });
        Ok(())
    }
}

/// A mailbox whose actor's type is not known.
pub(crate) trait AnyMailbox: Any + Send + Sync {
    fn vitals(&self) -> &Vitals;

    /// Queues frames from another host, which has spent its credits on them.
    fn post_run(&self, run: Run);

    /// Refuses further messages, and stops the actor after those that are queued.
    fn close(&self);
}

impl<A: Actor> AnyMailbox for Mailbox<A> {
    fn vitals(&self) -> &Vitals {
        &self.vitals
    }

    fn post_run(&self, run: Run) {
        self.address.do_send(run);
    }

    fn close(&self) {
        self.room.close();
        self.vitals.stopping.cancel();
        self.address.do_send(Stop);
    }
}

struct Hosted<A: Actor> {
    life: Rc<Life<A>>,
    accepted: Accepted<A>,
    room: Arc<Semaphore>,
    turn_began: Instant,
}

impl<A: Actor> Hosted<A> {
    /// Handles `mail`, ahead of the rest of the mailbox, once others have had a turn and the actor
    /// is ready.
    fn postpone<M>(&mut self, mail: M, context: &mut actix::Context<Self>)
    where
        M: actix::Message<Result = ()> + 'static,
        Self: actix::Handler<M, Result = ()> + actix::Actor<Context = actix::Context<Self>>,
    {
        let vitals = self.life.vitals.clone();
        let next_turn = wrap_future(async move {
            yield_now().await;
            vitals.until(Vitals::is_ready).await;
        });
        context.wait(next_turn.map(|(), hosted: &mut Self, context| {
            hosted.turn_began = Instant::now();
            actix::Handler::handle(hosted, mail, context);
        }));
    }

    /// Handles requests until the run or the actor's turn ends, or the actor pauses.
    fn take_turn(&self, run: &mut Run) {
        for count in 1.. {
            let is_late = || self.turn_began.elapsed() > TURN;
            if !self.life.vitals.is_ready() || count % MESSAGES_PER_CLOCK_READING == 0 && is_late()
            {
                return;
            }
            let Some((request, sender)) = run.next_request() else { return };
            match self.accepted.handler(request.message) {
                Some(handle) => self
                    .life
                    .enter(|actor, context| handle(actor, request.payload, sender, context)),
                None => sender.turn_away(request, Failure::NotAccepted),
            }
        }
    }
}

impl<A: Actor> actix::Actor for Hosted<A> {
    type Context = actix::Context<Self>;
}

struct Local<M: Message> {
    message: M,
    reply: Reply<M>,
}

impl<M: Message> actix::Message for Local<M> {
    type Result = ();
}

impl<A: Handler<M>, M: Message> actix::Handler<Local<M>> for Hosted<A> {
    type Result = ();

    fn handle(&mut self, local: Local<M>, context: &mut Self::Context) {
        if !self.life.vitals.is_ready() {
            return self.postpone(local, context);
        }
        self.life.enter(|actor, context| actor.handle(local.message, local.reply, context));
        self.room.add_permits(1);
    }
}

impl actix::Message for Run {
    type Result = ();
}

impl<A: Actor> actix::Handler<Run> for Hosted<A> {
    type Result = ();

    fn handle(&mut self, mut run: Run, context: &mut Self::Context) {
        attaching_refs_to(&self.life.system, || self.take_turn(&mut run));
        if !run.is_finished() {
            run.return_credits();
            self.postpone(run, context);
        }
    }
}

struct Stop;

impl actix::Message for Stop {
    type Result = ();
}

impl<A: Actor> actix::Handler<Stop> for Hosted<A> {
    type Result = ();

    fn handle(&mut self, _: Stop, context: &mut Self::Context) {
        context.stop();
    }
}
