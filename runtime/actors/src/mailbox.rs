//! The actix actor that hosts each of ours, and the bounded way into it.

use std::{any::Any, cell::RefCell, ops::Range, rc::Rc, sync::Arc};

use actix::{ActorContext, Addr, dev::channel};
use bytes::Bytes;
use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::sync::Semaphore;

use crate::{
    Accepted, Actor, ActorRef, Context, Handler, Message, Reply, System,
    actor_ref::attaching_refs_to,
    context::ActorState,
    faults::contain_panic,
    net::Link,
    reply::RemoteSender,
    wire::frame::{Failure, Request},
};

/// A local message takes one credit, and a run of frames one for each `BYTES_PER_CREDIT`.
const CAPACITY_CREDITS: usize = 1024;
const BYTES_PER_CREDIT: usize = 4096;

/// The way into an actor of type `A`.
pub(crate) struct Mailbox<A: Actor> {
    address: Addr<Hosted<A>>,
    /// actix ignores its own capacity, so these are the bound. Closed when the actor stops.
    credits: Arc<Semaphore>,
}

/// Called on the system's thread, it gives the future that is the actor's whole life.
pub(crate) type Launch = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

/// The actor has stopped taking messages.
pub(crate) struct Closed;

impl<A: Actor> Mailbox<A> {
    pub(crate) fn new(
        actor: A,
        accepted: Accepted<A>,
        myself: ActorRef<A>,
        system: System,
    ) -> (Self, Launch) {
        let (sender, receiver) = channel::channel(0);
        let credits = Arc::new(Semaphore::new(CAPACITY_CREDITS));
        let mailbox = Self { address: Addr::new(sender), credits: credits.clone() };
        let launch = move || {
            let name = myself.name().into();
            let state = ActorState::new(actor, myself, system.clone());
            let hosted = Hosted { name, state, accepted, credits, system };
            actix::Context::with_receiver(receiver).into_future(hosted).boxed_local()
        };
        (mailbox, Box::new(launch))
    }

    /// Queues a message from this host, once there is room.
    pub(crate) async fn post<M: Message>(&self, message: M, reply: Reply<M>) -> Result<(), Closed>
    where
        A: Handler<M>,
    {
        self.credits.acquire().await.map_err(|_| Closed)?.forget();
        self.address.do_send(Local { message, reply });
        Ok(())
    }
}

/// A mailbox whose actor's type is not known.
pub(crate) trait AnyMailbox: Any + Send + Sync {
    fn credits(&self) -> &Semaphore;

    /// Queues a run whose credits have been taken.
    fn post_paid(&self, run: Run);

    /// Refuses further messages, and stops the actor after those that are queued.
    fn close(&self);
}

impl dyn AnyMailbox {
    /// Queues frames from another host, once there is room.
    pub(crate) async fn post_run(&self, run: Run) {
        match self.credits().acquire_many(run.credits() as u32).await {
            Ok(credits) => {
                credits.forget();
                self.post_paid(run);
            }
            Err(_) => run.refuse(Failure::Stopping),
        }
    }
}

impl<A: Actor> AnyMailbox for Mailbox<A> {
    fn credits(&self) -> &Semaphore {
        &self.credits
    }

    fn post_paid(&self, run: Run) {
        self.address.do_send(run);
    }

    fn close(&self) {
        self.credits.close();
        self.address.do_send(Stop);
    }
}

/// The requests for one actor that arrived together. They share one envelope.
pub(crate) struct Run {
    pub(crate) link: Arc<Link>,
    pub(crate) batch: Bytes,
    /// Where each request lies in `batch`, in the order sent.
    pub(crate) frames: Vec<Range<usize>>,
}

impl Run {
    pub(crate) fn refuse(self, failure: Failure) {
        for (request, sender) in
            self.requests().filter(|(request, _)| request.withdrawn().is_none())
        {
            sender.refuse(failure, format_args!("{request}"));
        }
    }

    fn requests(&self) -> impl Iterator<Item = (Request<'_>, RemoteSender)> {
        // Every frame parses: it was parsed before, to find its actor.
        self.frames.iter().filter_map(|frame| {
            let request = Request::parse(&self.batch[frame.clone()]).ok()?;
            Some((request, RemoteSender { link: self.link.clone(), ask: request.ask }))
        })
    }

    fn credits(&self) -> usize {
        let bytes: usize = self.frames.iter().map(Range::len).sum();
        bytes.div_ceil(BYTES_PER_CREDIT).min(CAPACITY_CREDITS)
    }
}

struct Hosted<A: Actor> {
    name: Box<str>,
    state: Rc<RefCell<ActorState<A>>>,
    accepted: Accepted<A>,
    credits: Arc<Semaphore>,
    system: System,
}

impl<A: Actor> Hosted<A> {
    fn enter(&self, action: impl FnOnce(&mut A, &mut Context<A>)) {
        contain_panic(&self.name, || self.state.borrow_mut().enter(action));
    }
}

impl<A: Actor> actix::Actor for Hosted<A> {
    type Context = actix::Context<Self>;

    fn started(&mut self, _: &mut Self::Context) {
        self.enter(A::started);
    }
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

    fn handle(&mut self, Local { message, reply }: Local<M>, _: &mut Self::Context) {
        self.enter(|actor, context| actor.handle(message, reply, context));
        self.credits.add_permits(1);
    }
}

impl actix::Message for Run {
    type Result = ();
}

impl<A: Actor> actix::Handler<Run> for Hosted<A> {
    type Result = ();

    fn handle(&mut self, run: Run, _: &mut Self::Context) {
        attaching_refs_to(&self.system, || {
            for (request, sender) in run.requests() {
                match self.accepted.handler(request.message) {
                    Some(handle) => {
                        self.enter(|actor, context| {
                            handle(actor, request.payload, sender, context)
                        });
                    }
                    None => match request.withdrawn() {
                        Some(ask) => run.link.close_ask(ask),
                        None => sender.refuse(Failure::NotAccepted, format_args!("{request}")),
                    },
                }
            }
        });
        self.credits.add_permits(run.credits());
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
