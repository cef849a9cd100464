//! The measured links between a cluster's machines.

use serde::{Deserialize, Serialize};

/// One direction between two machines.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// The time that an empty message takes.
    pub latency: f64,
    /// Bytes a second.
    pub bandwidth: f64,
}

/// How a result travels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Route {
    /// The machine that passes it on, unless it goes directly.
    pub relay: Option<usize>,
    /// How long it is under way.
    pub time: f64,
}

/// A link that was never measured, or has failed, is absent.
#[derive(Debug, Clone, Default)]
pub struct Network {
    /// By sender and receiver.
    links: Vec<Vec<Option<Link>>>,
    /// The machines that may pass results on.
    pub relays: Vec<usize>,
}

/// A relay costs a third machine some work, so it must win by more than measurements vary.
const RELAY_HANDICAP: f64 = 1.2;

impl Network {
    /// Notes a measurement.
    pub fn set(&mut self, from: usize, to: usize, link: Option<Link>) {
        self.links.resize_with(self.links.len().max(from + 1), Vec::new);
        let links = &mut self.links[from];
        links.resize(links.len().max(to + 1), None);
        links[to] = link;
    }

    /// The latest measurement.
    pub fn link(&self, from: usize, to: usize) -> Option<Link> {
        *self.links.get(from)?.get(to)?
    }

    /// The fastest way for so many bytes. A relay takes them whole before it passes them on.
    pub fn route(&self, from: usize, to: usize, bytes: f64) -> Option<Route> {
        if from == to {
            return Some(Route { relay: None, time: 0.0 });
        }
        let hop = |from, to| self.link(from, to).map(|link| link.latency + bytes / link.bandwidth);
        let direct = hop(from, to).map(|time| Route { relay: None, time });
        let relayed = self.relays.iter().filter_map(|&relay| {
            Some(Route { relay: Some(relay), time: hop(from, relay)? + hop(relay, to)? })
        });
        let cost = |route: &Route| route.time * route.relay.map_or(1.0, |_| RELAY_HANDICAP);
        direct.into_iter().chain(relayed).min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    /// The time of that way, which is infinite if there is none.
    pub(crate) fn time(&self, from: usize, to: usize, bytes: f64) -> f64 {
        self.route(from, to, bytes).map_or(f64::INFINITY, |route| route.time)
    }
}
