//! How many pods a service needs on one node.

use std::{collections::VecDeque, time::Duration};

use crate::{
    Budget, Latencies,
    station::{MAX_PODS, Station},
};

/// A service's pods on one node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Census {
    /// Pods that can take work.
    pub running: usize,
    /// Pods that were asked for and are not ready yet.
    pub starting: usize,
}

/// Sizes a service's pods from its arrivals, which still show demand when every pod is busy.
#[derive(Debug, Clone, Default)]
pub struct Scaler {
    last_tick: Option<Duration>,
    /// Arrivals since the last tick, and the hardest of their budgets.
    arrivals: u64,
    hardest: Option<Budget>,
    /// Smoothed arrivals per second.
    rate: f64,
    service: Latencies,
    last_fade: Duration,
    /// What recent ticks wanted, oldest first.
    wishes: VecDeque<(Duration, usize)>,
}

/// The time constant of the arrival rate, in seconds.
const RATE_MEMORY: f64 = 3.5;
/// Service times lose half their weight this often.
const SERVICE_HALF_LIFE: Duration = Duration::from_secs(30);
/// Extra pods should clear a backlog in this many seconds.
const DRAIN_TIME: f64 = 5.0;
/// A queue that clears within this share of the time allowed is no backlog.
const HARMLESS_WAIT: f64 = 0.25;
/// Spare pods, over the square root of the load, for errors in the rate under the loosest SLO.
const HEADROOM: f64 = 0.25;
/// Pods stop only when no tick has wanted them for this long.
const HOLD: Duration = Duration::from_secs(5);

impl Scaler {
    /// A scaler that has seen no work.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts a subtask, whether or not the queue had room for it.
    pub fn arrived(&mut self, budget: &Budget) {
        let hardness = |budget: &Budget| -budget.allowance().ln() / time_allowed(budget);
        if self.arrivals == 0 || self.hardest.is_none_or(|old| hardness(budget) > hardness(&old)) {
            self.hardest = Some(*budget);
        }
        self.arrivals += 1;
    }

    /// Notes how long a pod spent on a subtask.
    pub fn served(&mut self, time: Duration) {
        self.service.record(time);
    }

    /// The recent service times.
    pub fn service_times(&self) -> &Latencies {
        &self.service
    }

    /// The pods that would clear `queued` subtasks with no harm done. Pods that start at once can
    /// follow this between ticks.
    pub fn pods_to_clear(&self, queued: usize) -> usize {
        let work = self.service.mean().unwrap_or_default().as_secs_f64() * queued as f64;
        let pods =
            self.hardest.map_or(0.0, |budget| work / (HARMLESS_WAIT * time_allowed(&budget)));
        (pods.ceil() as usize).max(1)
    }

    /// The pods wanted, at least one. Call it about once a second.
    pub fn tick(&mut self, now: Duration, queued: usize, pods: Census) -> usize {
        self.measure(now);
        let present = pods.running.saturating_add(pods.starting).max(1);
        let wish = self.wish(queued, present).unwrap_or(present);
        self.wishes.retain(|(at, wished)| now.saturating_sub(*at) < HOLD && *wished > wish);
        self.wishes.push_back((now, wish));
        let held = self.wishes.front().map_or(wish, |(_, most)| *most);
        wish.max(if pods.starting > 0 { present } else { held.min(present) })
    }

    fn measure(&mut self, now: Duration) {
        let since = self.last_tick.replace(now).map(|last| now.saturating_sub(last));
        let seconds = since.map_or(1.0, |since| since.as_secs_f64());
        if seconds > 0.0 {
            let weight = since.map_or(1.0, |_| -(-seconds / RATE_MEMORY).exp_m1());
            self.rate += weight * (std::mem::take(&mut self.arrivals) as f64 / seconds - self.rate);
        }
        if now.saturating_sub(self.last_fade) >= SERVICE_HALF_LIFE {
            // An idle service keeps a few samples for when work returns.
            self.service.fade_above(8.0);
            self.last_fade = now;
        }
    }

    /// The fewest pods with which no more subtasks are late than may be.
    ///
    /// Waits are those of M/M/c, and service times are the measured ones.
    fn wish(&self, queued: usize, present: usize) -> Option<usize> {
        let service_time = self.service.mean()?.as_secs_f64();
        let Some(budget) = self.hardest else { return Some(1) };
        let time = time_allowed(&budget);
        let backlog = service_time * queued as f64 - HARMLESS_WAIT * time * present as f64;
        let load = service_time * self.rate + backlog.max(0.0) / DRAIN_TIME;
        // What service alone makes late leaves less for waiting, but never so little that pods
        // are added for nothing.
        let hopeless = self.service.average(|service| f64::from(service >= time));
        let allowance = (budget.allowance() - hopeless).max(budget.allowance() / 4.0);
        let is_enough = |station: &Station| {
            let waits_too_long = self.service.average(|service| match time - service {
                slack if slack > 0.0 => (-station.spare * slack / service_time).exp(),
                _ => 0.0,
            });
            station.spare >= HEADROOM * load.sqrt() && station.waits * waits_too_long <= allowance
        };
        Some(Station::all(load, MAX_PODS).find(is_enough).map_or(MAX_PODS, |station| station.pods))
    }
}

/// A budget's time in seconds. Pods cannot win back a long delay upstream, so it counts only in part.
fn time_allowed(budget: &Budget) -> f64 {
    budget.latency().max(budget.objective() / 2).as_secs_f64()
}
