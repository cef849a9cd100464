//! An actor that is as slow as its test makes it.

use jadeflow_actors::{Accepted, Actor, Context, Handler, Message, Pause, Reply};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::sync::mpsc;

/// Hands on each parcel's number, and takes no other until the pause that goes with it is dropped.
pub struct Porter(pub mpsc::UnboundedSender<(u32, Pause)>);

impl Actor for Porter {
    fn messages(accepted: &mut Accepted<Self>) {
        accepted.add::<Parcel<false>>().add::<Parcel<true>>();
    }
}

/// Its reply is its contents.
#[derive(Serialize, Deserialize)]
pub struct Parcel<const BULK: bool>(u32, ByteBuf);

impl<const BULK: bool> Parcel<BULK> {
    pub fn new(number: u32, bytes: usize) -> Self {
        Self(number, vec![7; bytes].into())
    }
}

impl<const BULK: bool> Message for Parcel<BULK> {
    const NAME: &'static str = if BULK { "BulkParcel" } else { "Parcel" };
    const BULK: bool = BULK;
    type Reply = ByteBuf;
}

impl<const BULK: bool> Handler<Parcel<BULK>> for Porter {
    fn handle(
        &mut self,
        parcel: Parcel<BULK>,
        reply: Reply<Parcel<BULK>>,
        context: &mut Context<Self>,
    ) {
        let _ = self.0.send((parcel.0, context.pause()));
        reply.send(parcel.1);
    }
}
