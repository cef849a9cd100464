//! The pods that one node has set aside for services.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jadeflow_actors::Message;
use jadeflow_topology::PodConfig;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::LEASE;
use crate::backlog::Lane;

/// Asks a node what it could give a service.
#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    pub service: Arc<str>,
}

impl Message for Survey {
    const NAME: &'static str = "service.survey/1";
    type Reply = Room;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Room {
    /// The most pods that it runs, and those that the service has now.
    pub pod_limit: usize,
    pub pods: usize,
    /// The mean number of busy pods that other services have left to reserve.
    pub spare_load: f64,
    pub service_time: Option<Duration>,
}

/// Sets a service's claim on a node, or ends it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reserve {
    pub service: Arc<str>,
    pub claim: Option<Claim>,
}

impl Message for Reserve {
    const NAME: &'static str = "service.reserve/1";
    /// Whether the node agrees.
    type Reply = bool;
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub kind: PodConfig,
    /// The scaler never goes below this.
    pub pods: usize,
    /// The mean number of them that are busy at the promised rate.
    pub load: f64,
}

pub(crate) struct Claims {
    /// The most load that its owner lets services reserve.
    reservable: f64,
    /// Each with the time at which it lapses.
    held: BTreeMap<Lane, (Claim, Instant)>,
}

impl Claims {
    pub fn new(reservable: f64) -> Self {
        Self { reservable, held: BTreeMap::new() }
    }

    pub fn get(&self, lane: &Lane) -> Option<&Claim> {
        self.held.get(lane).map(|(claim, _)| claim)
    }

    pub fn spare_load(&self, lane: &Lane) -> f64 {
        let others = self.held.iter().filter(|(other, _)| *other != lane);
        self.reservable - others.map(|(_, (claim, _))| claim.load).sum::<f64>()
    }

    /// Returns false, and changes nothing, if there is no room.
    pub fn set(&mut self, lane: &Lane, claim: Option<Claim>) -> bool {
        match claim {
            Some(claim) if !(0.0..=self.spare_load(lane)).contains(&claim.load) => return false,
            Some(claim) => self.held.insert(lane.clone(), (claim, Instant::now() + LEASE)),
            None => self.held.remove(lane),
        };
        true
    }

    pub fn take_lapsed(&mut self) -> Vec<Lane> {
        let lapsed = self.held.extract_if(.., |_, (_, lapses)| *lapses <= Instant::now());
        lapsed.map(|(lane, _)| lane).collect()
    }
}
