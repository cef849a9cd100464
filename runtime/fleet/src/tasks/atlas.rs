//! What a Jadelet knows of its nodes' resources and of the links between them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jadeflow_actors::{ActorRef, System};
use jadeflow_schedule::placement::{Cluster, Link, Machine, Objection};
use tokio::time::Instant;

use super::{LinkStatus, NodeLoad, Porter, gauge::Vitals, workshop::Description};
use crate::{
    Role, Seat,
    edge_node::EdgeNode,
    offer::Offers,
    standing::{Member, Members},
};

/// The Jadelet's own number among the machines. It holds tables and answers, relays, and runs nothing.
pub(super) const HUB: usize = 0;

/// Until it is measured, a link to the Jadelet is taken to carry so many bytes a second.
const ASSUMED_BANDWIDTH: f64 = 1e6;
/// The most nodes that lend their pods to one cluster's tasks. Links grow with their square.
const MAX_LENDERS: usize = 32;
/// A link that does not work is tried again so many times more rarely.
const FAILED_LINK_PATIENCE: u32 = 4;

/// A sender and a receiver.
pub(super) type Pair = (usize, usize);

pub(super) struct Atlas {
    pub cluster: Cluster,
    /// By machine. A node keeps its number even once it has left.
    pub spots: Vec<Spot>,
    /// The links that tasks may use, each with the time at which it is next to be measured.
    probes: BTreeMap<Pair, Option<Instant>>,
    probe_every: Duration,
    started: Instant,
}

pub(super) struct Spot {
    pub name: String,
    pub porter: ActorRef<Porter>,
    pub node: ActorRef<EdgeNode>,
    pub is_member: bool,
    pub offers: Offers,
    pub description: Option<Description>,
    /// Absent while it does not answer.
    pub vitals: Option<Vitals>,
}

impl Atlas {
    pub fn new(system: &System, (seat, host): (&Seat, &str), probe_every: Duration) -> Self {
        let mut cluster = Cluster::default();
        cluster
            .machines
            .push(Machine { reluctance: Some(Objection::Silent), ..Machine::default() });
        cluster.network.relays.push(HUB);
        let hub = Spot { name: seat.to_string(), ..Spot::new(system, seat, host) };
        Self {
            cluster,
            spots: vec![hub],
            probes: BTreeMap::new(),
            probe_every,
            started: Instant::now(),
        }
    }

    /// The scheduler's time.
    pub fn seconds(&self, instant: Instant) -> f64 {
        instant.saturating_duration_since(self.started).as_secs_f64()
    }

    /// The nodes on the roster.
    pub fn members(&self) -> impl Iterator<Item = (usize, &Spot)> + Clone {
        self.spots.iter().enumerate().filter(|(_, spot)| spot.is_member)
    }

    pub fn find(&self, node: &str) -> Option<usize> {
        self.members().find(|(_, spot)| spot.name == node).map(|(machine, _)| machine)
    }

    pub fn enrol(&mut self, system: &System, members: &Members) {
        let mut newcomers = BTreeMap::from_iter(members);
        for (spot, machine) in self.spots.iter_mut().zip(&mut self.cluster.machines).skip(1) {
            let member = newcomers.get(&spot.name).filter(|it| it.host == spot.node.host());
            spot.is_member = member.is_some();
            match member {
                Some(member) => spot.offers = member.offers.clone(),
                None => (spot.vitals, machine.reluctance) = (None, Some(Objection::Silent)),
            }
            if spot.is_member {
                newcomers.remove(&spot.name);
            }
        }
        for Member { seat, host, offers } in newcomers.into_values() {
            let offers = offers.clone();
            self.spots.push(Spot { is_member: true, offers, ..Spot::new(system, seat, host) });
            self.cluster
                .machines
                .push(Machine { reluctance: Some(Objection::Silent), ..Machine::default() });
        }
    }

    /// Takes a node's report, which came after `round_trip`.
    pub fn note(
        &mut self,
        machine: usize,
        (vitals, news): (Vitals, Option<Description>),
        round_trip: Duration,
    ) {
        let spot = &mut self.spots[machine];
        let was_away = spot.vitals.replace(vitals).is_none();
        spot.description = news.or(spot.description.take());
        let Some(&Description { tier, pods, speed, lends, .. }) = spot.description.as_ref() else {
            return;
        };
        let has_room =
            self.lenders().any(|it| it == machine) || self.lenders().count() < MAX_LENDERS;
        self.cluster.machines[machine] = Machine {
            tier,
            // They come from another host, which may say anything.
            pods: pods.clamp(1, 1 << 12),
            speed: (speed * vitals.fair_share).max(1e-3),
            has_batch_pods: true,
            memory: vitals.free_memory as f64,
            reluctance: (!lends || !has_room).then_some(Objection::NotLent),
        };
        let assumed =
            Link { latency: round_trip.as_secs_f64() / 2.0, bandwidth: ASSUMED_BANDWIDTH };
        for (from, to) in [(HUB, machine), (machine, HUB)] {
            let network = &mut self.cluster.network;
            network.set(from, to, network.link(from, to).or(Some(assumed)));
        }
        if was_away {
            self.doubt(|(from, to)| from == machine || to == machine);
            self.list_relays();
        }
    }

    /// Keeps new work off a node until it answers again.
    pub fn lose(&mut self, machine: usize) {
        self.spots[machine].vitals = None;
        self.cluster.machines[machine].reluctance = Some(Objection::Silent);
        self.list_relays();
    }

    /// Has the links measured that a task on these nodes may use.
    pub fn want_links(&mut self, own: &[usize]) {
        let ends = BTreeSet::from_iter(self.lenders().chain(own.iter().copied()).chain([HUB]));
        for (from, to) in ends.iter().flat_map(|from| ends.iter().map(move |to| (*from, *to))) {
            if from != to {
                self.probes.entry((from, to)).or_default();
            }
        }
    }

    /// Measures nothing more, until links are wanted again.
    pub fn forget_links(&mut self) {
        self.probes.clear();
    }

    /// Has some links measured again soon.
    pub fn doubt(&mut self, is_doubted: impl Fn(Pair) -> bool) {
        let soon = Instant::now() + Duration::from_secs(1);
        let doubted = self.probes.iter_mut().filter(|(pair, _)| is_doubted(**pair));
        doubted.for_each(|(_, due)| *due = due.map(|due| due.min(soon)));
    }

    /// The link that has waited longest to be measured, and whether it never was. A host that only dials
    /// out goes first, since its peer could otherwise reach it only through a relay.
    pub fn next_probe(&self) -> Option<(Pair, bool)> {
        let is_up = |machine: usize| machine == HUB || self.spots[machine].vitals.is_some();
        let listens =
            |machine: usize| self.spots[machine].description.as_ref().is_none_or(|it| it.listens);
        let due = self.probes.iter().filter(|((from, to), due)| {
            is_up(*from) && is_up(*to) && due.is_none_or(|due| due <= Instant::now())
        });
        let next = due.min_by_key(|((_, to), due)| (**due, listens(*to)));
        next.map(|(pair, due)| (*pair, due.is_none()))
    }

    /// A node is reached through its link to the Jadelet, so that one is never given up.
    pub fn measured(&mut self, (from, to): Pair, link: Option<Link>) {
        let link = link.filter(|it| (0.0..60.0).contains(&it.latency) && it.bandwidth >= 1.0);
        let patience = link.map_or(FAILED_LINK_PATIENCE, |_| 1);
        self.probes.insert((from, to), Some(Instant::now() + self.probe_every * patience));
        if link.is_some() || from != HUB && to != HUB {
            self.cluster.network.set(from, to, link);
        }
    }

    pub fn loads(&self) -> BTreeMap<String, NodeLoad> {
        let load = |(machine, spot): (usize, &Spot)| {
            let Vitals { free_cores, free_memory, .. } = spot.vitals?;
            let (tier, reserved) =
                (self.cluster.machines[machine].tier, self.cluster.reserved(machine));
            Some((spot.name.clone(), NodeLoad { tier, free_cores, free_memory, reserved }))
        };
        self.members().filter_map(load).collect()
    }

    pub fn links(&self) -> Vec<LinkStatus> {
        let status = |(&(from, to), due): (&Pair, &Option<Instant>)| {
            let Link { latency, bandwidth } = due.and(self.cluster.network.link(from, to))?;
            let [from, to] = [from, to].map(|machine| self.spots[machine].name.clone());
            Some(LinkStatus { from, to, latency: Duration::from_secs_f64(latency), bandwidth })
        };
        self.probes.iter().filter_map(status).collect()
    }

    fn lenders(&self) -> impl Iterator<Item = usize> {
        let machines = self.cluster.machines.iter().enumerate();
        machines.filter(|(_, it)| it.reluctance.is_none()).map(|(machine, _)| machine)
    }

    fn list_relays(&mut self) {
        self.cluster.network.relays = [HUB].into_iter().chain(self.lenders()).collect();
    }
}

impl Spot {
    fn new(system: &System, seat: &Seat, host: &str) -> Self {
        Self {
            name: seat.name().to_owned(),
            porter: Porter::at(system, host, &seat.to_string()),
            node: EdgeNode::at(system, host, seat.name()),
            is_member: false,
            offers: Offers::new(),
            description: None,
            vitals: None,
        }
    }
}
