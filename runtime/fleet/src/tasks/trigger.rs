//! Tells a Jadelet when a sensor that one of its tasks waits for has new readings.

use std::time::Duration;

use jadeflow_actors::{ActorRef, Context, Handler, Message, Reply};
use jadeflow_flow::{
    Error, Expression, Length, Selection, Timestamp, Type,
    reading::{self, Conversion},
};
use jadeflow_store::{Follower, Place};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{Jadelet, edge_node::EdgeNode, off_thread, standing::Readable};

/// Has a node follow a sensor until this is withdrawn. Polled readings are then committed at once.
#[derive(Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(super) selection: Selection,
    /// By which the Jadelet knows its task.
    pub(super) signal: u64,
    pub(super) interest: Interest,
}

/// Of which new readings a Jadelet is to hear.
#[derive(Serialize, Deserialize)]
pub(super) enum Interest {
    None,
    /// Those that meet this condition, if there is one.
    Events(Option<String>),
    /// Those that come after a period of this length has been read, with this lateness.
    Late(Duration, Duration),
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
    pub(super) count: u64,
    /// The place in the log before them.
    pub(super) place: Place,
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

/// The end of the last period that is due to have been read at `now`.
pub(super) fn last_boundary(now: Timestamp, (every, lateness): (Duration, Duration)) -> Timestamp {
    let (time, every) = ((now - lateness).0, Length::from(every).nanos().max(1));
    Timestamp(time.saturating_sub(time.rem_euclid(every)))
}

struct Lookout {
    watch: Watch,
    follower: Follower,
    conversion: Conversion,
    condition: Option<Expression>,
    /// A period that had ended by then was not the task's.
    opened: Timestamp,
}

impl Lookout {
    fn open(watch: Watch, Readable { offer, readings, .. }: &Readable) -> Result<Self, Error> {
        let text = if let Interest::Events(text) = &watch.interest { text.as_ref() } else { None };
        let condition = text.map(|text| condition(text, !offer.private_keys)).transpose();
        let conversion = offer.conversion_to(watch.selection.unit.as_deref());
        Ok(Self {
            condition: condition.map_err(Error::Input)?,
            conversion: conversion
                .ok_or_else(|| Error::Input("it is in another unit".to_owned()))?,
            follower: Follower::from_now(readings),
            opened: Timestamp::now(),
            watch,
        })
    }

    fn look(&mut self) -> Result<Option<Fired>, Error> {
        let (signal, place) = (self.watch.signal, self.follower.place());
        let mut fired = Fired { signal, since: Timestamp::MAX, count: 0, place };
        let times = match self.watch.interest {
            Interest::None => Timestamp::MIN..Timestamp::MIN,
            Interest::Events(_) => Timestamp::MIN..Timestamp::MAX,
            Interest::Late(every, lateness) => {
                self.opened..last_boundary(Timestamp::now(), (every, lateness))
            }
        };
        while let Some(news) = self.follower.poll()? {
            let readings = self.conversion.apply_to(news.readings, reading::VALUE);
            let readings = self.condition.iter().fold(readings, |rows, it| it.filter(rows));
            for time in reading::columns(&readings).1.iter().filter(|time| times.contains(time)) {
                (fired.since, fired.count) = (fired.since.min(*time), fired.count + 1);
            }
        }
        self.follower.release();
        Ok((fired.count > 0).then_some(fired))
    }
}

async fn keep_watch(
    watch: Watch,
    sensor: Readable,
    (jadelet, mut commits): (ActorRef<Jadelet>, watch::Receiver<()>),
) -> Result<(), Error> {
    let mut lookout = off_thread(move || Lookout::open(watch, &sensor)).await?;
    while commits.changed().await.is_ok() {
        let fired;
        (fired, lookout) = off_thread(move || Ok((lookout.look()?, lookout))).await?;
        if let Some(fired) = fired {
            // If the link is lost, so is this watch.
            _ = jadelet.tell(fired).await;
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
