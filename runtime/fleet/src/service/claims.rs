//! The pods that one node has set aside for services.

use std::{collections::BTreeMap, time::Duration};

use jadeflow_actors::Message;
use jadeflow_topology::PodConfig;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{LEASE, Revision};

/// Asks a node what it could give a service.
#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    pub service: Revision,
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
    /// The mean number of busy pods that other services have reserved, and that is left to reserve.
    pub other_load: f64,
    pub spare_load: f64,
    pub service_time: Option<Duration>,
}

/// Sets a service's claim on a node, or ends it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reserve {
    pub service: Revision,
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
    /// The most load of other services beside which it keeps its SLO.
    pub tolerance: f64,
}

pub(crate) struct Claims {
    /// The most load that its owner lets services reserve.
    reservable: f64,
    /// Each with the time at which it lapses.
    held: BTreeMap<Revision, (Claim, Instant)>,
}

impl Claims {
    pub fn new(reservable: f64) -> Self {
        Self { reservable, held: BTreeMap::new() }
    }

    pub fn get(&self, service: &Revision) -> Option<&Claim> {
        self.held.get(service).map(|(claim, _)| claim)
    }

    pub fn services(&self) -> impl Iterator<Item = &Revision> {
        self.held.keys()
    }

    pub fn other_load(&self, service: &Revision) -> f64 {
        self.others(service).map(|claim| claim.load).sum()
    }

    /// A newcomer must also leave every other service able to keep its SLO.
    pub fn spare_load(&self, service: &Revision) -> f64 {
        let other_load = self.other_load(service);
        let unreserved = self.reservable - other_load;
        if self.held.contains_key(service) {
            return unreserved;
        }
        let borne = self.others(service).map(|claim| claim.tolerance - (other_load - claim.load));
        let replaced = self.held.iter().find(|(held, _)| held.name == service.name);
        let inherited = replaced.map_or(0.0, |(_, (claim, _))| claim.load);
        borne.map(|load| load.max(inherited)).fold(unreserved, f64::min)
    }

    /// Replaces the claim under a service's name. Returns false, and changes nothing, if there is no
    /// room.
    pub fn set(&mut self, service: &Revision, claim: Option<Claim>) -> bool {
        if claim.is_some_and(|claim| !(0.0..=self.spare_load(service)).contains(&claim.load)) {
            return false;
        }
        self.held.retain(|held, _| held.name != service.name);
        self.held.extend(claim.map(|claim| (service.clone(), (claim, Instant::now() + LEASE))));
        true
    }

    pub fn drop_lapsed(&mut self) {
        self.held.retain(|_, (_, lapses)| *lapses > Instant::now());
    }

    fn others(&self, service: &Revision) -> impl Iterator<Item = &Claim> {
        let others = self.held.iter().filter(|(held, _)| held.name != service.name);
        others.map(|(_, (claim, _))| claim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revision(name: &str, id: u64) -> Revision {
        Revision { name: name.into(), id }
    }

    fn claim(load: f64, tolerance: f64) -> Option<Claim> {
        Some(Claim { kind: PodConfig::default(), pods: 1, load, tolerance })
    }

    #[test]
    fn a_newcomer_gets_only_the_load_that_its_neighbours_can_bear() {
        let mut claims = Claims::new(2.0);
        assert!(claims.set(&revision("tight", 1), claim(0.5, 0.25)));
        assert!(!claims.set(&revision("other", 1), claim(0.5, 2.0)));
        assert!(claims.set(&revision("other", 1), claim(0.25, 2.0)));
        assert_eq!(claims.spare_load(&revision("third", 1)), 0.0);
    }

    #[test]
    fn a_new_revision_takes_the_room_of_the_old() {
        let mut claims = Claims::new(1.0);
        assert!(claims.set(&revision("total", 1), claim(0.75, 1.0)));
        assert!(claims.set(&revision("total", 2), claim(1.0, 1.0)));
        assert!(claims.get(&revision("total", 1)).is_none());
    }
}
