//! Tells a Jadelet when a sensor that one of its tasks waits for has new readings.

use jadeflow_actors::{ActorRef, Context, Handler, Message, Reply};
use jadeflow_flow::{
    Error, Expression, Selection, Timestamp, Type,
    reading::{self, Conversion},
};
use jadeflow_store::Follower;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{Jadelet, edge_node::EdgeNode, off_thread, standing::Readable};

/// Has a node follow a sensor until this is withdrawn. Polled readings are then committed at once.
#[derive(Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(super) selection: Selection,
    /// What to tell the Jadelet with each commit, if anything.
    pub(super) signal: Option<u64>,
    /// Which readings count.
    pub(super) condition: Option<String>,
}

impl Message for Watch {
    const NAME: &'static str = "task.watch/1";
    /// Why it has ended.
    type Reply = String;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Fired {
    pub(super) signal: u64,
    /// The time of the earliest new reading.
    pub(super) since: Timestamp,
}

impl Message for Fired {
    const NAME: &'static str = "task.fired/1";
    type Reply = ();
}

/// Compiles a task's `when`.
pub(super) fn condition(text: &str, shares_keys: bool) -> Result<Expression, String> {
    let condition = Expression::compile(text, &reading::schema(), Type::Boolean)?;
    match !shares_keys && condition.columns().contains(&reading::KEY) {
        true => Err("it reads keys, and the sensor lacks `share_keys = true`".to_owned()),
        false => Ok(condition),
    }
}

struct Lookout {
    follower: Follower,
    conversion: Conversion,
    condition: Option<Expression>,
}

impl Lookout {
    /// The earliest of the new readings that count.
    fn look(&mut self) -> Result<Option<Timestamp>, Error> {
        let mut earliest = None;
        while let Some(news) = self.follower.poll()? {
            let readings = self.conversion.apply_to(news.readings, reading::VALUE);
            let readings = self.condition.iter().fold(readings, |rows, it| it.filter(rows));
            earliest = reading::columns(&readings).1.iter().copied().chain(earliest).min();
        }
        self.follower.release();
        Ok(earliest)
    }
}

async fn keep_watch(
    Watch { selection, signal, condition: text }: Watch,
    Readable { offer, readings, .. }: Readable,
    (jadelet, mut commits): (ActorRef<Jadelet>, watch::Receiver<()>),
) -> Result<(), Error> {
    let mut lookout = off_thread(move || {
        let condition = text.map(|text| condition(&text, !offer.private_keys)).transpose();
        let conversion = offer.conversion_to(selection.unit.as_deref());
        Ok(Lookout {
            condition: condition.map_err(Error::Input)?,
            conversion: conversion
                .ok_or_else(|| Error::Input("it is in another unit".to_owned()))?,
            follower: Follower::from_now(&readings),
        })
    })
    .await?;
    while commits.changed().await.is_ok() {
        let since;
        (since, lookout) = off_thread(move || Ok((lookout.look()?, lookout))).await?;
        if let Some((signal, since)) = signal.zip(since) {
            // If the link is lost, so is this watch.
            _ = jadelet.tell(Fired { signal, since }).await;
        }
    }
    Ok(())
}

impl Handler<Watch> for EdgeNode {
    fn handle(&mut self, watch: Watch, reply: Reply<Watch>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_from(self.jadelet.host()) else { return };
        let Some(sensor) = self.workshop.sensors.get(&watch.selection.sensor).cloned() else {
            return reply.send("the node does not share it".to_owned());
        };
        let watching = keep_watch(watch, sensor, (self.jadelet.clone(), self.commits.subscribe()));
        context.spawn(reply.send_when(async {
            watching
                .await
                .map_or_else(|error| error.to_string(), |()| "the node has stopped".to_owned())
        }));
    }
}
