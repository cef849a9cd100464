//! A user's own feed, in a host of their own.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use jadeflow::{
    Host, Topology,
    feed::{Feed, FeedType, Inbox, OpenFeed, Shape},
    flow::{Error, Settings},
};

use super::House;

/// Counts its polls, and panics at the second.
struct Counter;

impl OpenFeed for Counter {
    fn add_sensor(&mut self, _: &mut Settings<'_>) -> Option<Shape> {
        Some(Shape::default())
    }

    fn open(&self) -> Result<Box<dyn Feed>, Error> {
        Ok(Box::new(Self))
    }
}

impl Feed for Counter {
    fn poll(&mut self, inboxes: &mut [Inbox]) -> Result<Duration, Error> {
        static POLLS: AtomicU32 = AtomicU32::new(1);
        let (count, now) = (POLLS.fetch_add(1, Ordering::Relaxed), inboxes[0].now());
        assert_ne!(count, 2, "this feed panics on purpose");
        inboxes[0].push_at("", now, count.into()).unwrap();
        Ok(Duration::from_millis(100))
    }

    fn awaits_commit(&self) -> bool {
        true
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_feed_of_ones_own_outlasts_its_panic_and_only_its_host_needs_it() {
    let house = House::new("sensors.polls.source = { type = 'counter', scale = 10 }");
    let topology = Topology::load(house.site.path("topology.toml")).unwrap();
    let refusal = Host::builder(topology.clone()).start().await.err().unwrap();
    assert!(refusal.to_string().contains("unknown source type \"counter\""), "{refusal}");

    let registry = FeedType::add(jadeflow::registry(), "counter", |_, _| Some(Counter));
    let host = Host::builder(topology).registry(registry).start().await.unwrap();
    assert_eq!(house.readings("polls", 3)[..3], ["=10", "=30", "=40"]);
    host.shutdown().await;
}
