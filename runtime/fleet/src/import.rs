//! Adds readings from a client to a node's sensor, by way of its cluster.

use jadeflow_actors::{Context, Handler, Message, Reply};
use jadeflow_flow::{Batch, Error, Timestamp, reading, unknown};
use serde::{Deserialize, Serialize};

use crate::{Jadelet, Refusal, Role, access::is_admin, edge_node::EdgeNode, off_thread};

/// Has a node commit readings. One that it has already changes nothing, and a new value for a series
/// and time replaces the old one.
#[derive(Serialize, Deserialize)]
pub struct Import {
    /// The node's name.
    pub node: String,
    /// The sensor's.
    pub sensor: String,
    /// In the sensor's unit.
    pub readings: Batch,
}

impl Message for Import {
    const NAME: &'static str = "sensor.import/1";
    const BULK: bool = true;
    /// How many were new or corrected, once they are on the disk.
    type Reply = Result<u64, Refusal>;
}

impl Handler<Import> for Jadelet {
    fn handle(&mut self, import: Import, reply: Reply<Import>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_if(is_admin) else { return };
        let Some(member) = self.nodes.members().get(&import.node) else {
            let cause = unknown("node", &import.node, self.nodes.members().keys());
            return reply.send(Err(Refusal::Invalid(cause)));
        };
        let node = EdgeNode::at(context.system(), &member.record.host, &import.node);
        let unreachable =
            |cause| Err(Refusal::Failed(format!("the node cannot be reached: {cause}")));
        context
            .spawn(async move { reply.send(node.ask(import).await.unwrap_or_else(unreachable)) });
    }
}

impl Handler<Import> for EdgeNode {
    fn handle(&mut self, import: Import, reply: Reply<Import>, context: &mut Context<Self>) {
        let Some(reply) = reply.only_from(self.jadelet.host()) else { return };
        let Import { sensor, readings, .. } = import;
        let stored = match self.check(&sensor, &readings) {
            Ok(()) => self.sensors[&sensor].readings.clone(),
            Err(cause) => return reply.send(Err(Refusal::Invalid(cause))),
        };
        let commit = off_thread(move || stored.commit(&readings, None).map_err(Error::from));
        context.then(commit, move |node, outcome, context| {
            node.announce_commit(&sensor, *outcome.as_ref().unwrap_or(&0), context);
            let failed = |error: Error| Refusal::Failed(error.to_string());
            reply.send(outcome.map(|changes| changes as u64).map_err(failed));
        });
    }
}

impl EdgeNode {
    fn check(&self, name: &str, readings: &Batch) -> Result<(), String> {
        let sensor =
            self.sensors.get(name).ok_or_else(|| unknown("sensor", name, self.sensors.keys()))?;
        if !readings.fits(&reading::schema()) {
            return Err("these are no readings".to_owned());
        }
        let (keys, times, _) = reading::columns(readings);
        if times.iter().any(|time| [Timestamp::MIN, Timestamp::MAX].contains(time)) {
            Err("a reading has no time".to_owned())
        } else if !sensor.is_keyed && (0..readings.len()).any(|row| !keys.get(row).is_empty()) {
            // Jobs may read the keys of such a sensor, since it should have none.
            Err(format!("sensor {name:?} has one series, so its readings have no key"))
        } else {
            Ok(())
        }
    }
}
