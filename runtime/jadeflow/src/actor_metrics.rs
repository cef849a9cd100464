//! Reports what a host's actor system counts.

use std::time::Duration;

use jadeflow_actors::{Accepted, Actor, Context, Stats};
use jadeflow_fleet::Metrics;
use metrics::{counter, describe_counter, describe_gauge, gauge};

const PERIOD: Duration = Duration::from_secs(5);

pub(crate) struct ActorMetrics(pub Metrics);

impl ActorMetrics {
    pub const NAME: &str = "(metrics)";

    fn report(&mut self, context: &mut Context<Self>) {
        let stats = context.system().stats();
        // Several hosts in one process may share a recorder.
        let host = [("host", context.myself().host().to_owned())];
        self.0.report(|| {
            for (name, meaning, count) in counts(&stats) {
                let name = format!("jadeflow_actors_{name}_total");
                describe_counter!(name.clone(), meaning);
                counter!(name, &host).absolute(count);
            }
            describe_gauge!("jadeflow_actors_mailbox_bytes", "Messages from other hosts that wait");
            gauge!("jadeflow_actors_mailbox_bytes", &host).set(stats.mailbox_bytes as f64);
        });
    }
}

impl Actor for ActorMetrics {
    fn messages(_: &mut Accepted<Self>) {}

    fn started(&mut self, context: &mut Context<Self>) {
        self.report(context);
        context.every(PERIOD, Self::report);
    }
}

fn counts(stats: &Stats) -> [(&'static str, &'static str, u64); 9] {
    [
        ("bad_frames", "Oversized, truncated and unknown frames", stats.bad_frames),
        ("bad_payloads", "Messages and replies that could not be decoded", stats.bad_payloads),
        ("refused_messages", "Messages that no actor would take", stats.refused_messages),
        ("refused_connections", "Wrong certificates or versions", stats.refused_connections),
        ("links_opened", "Links that were established", stats.links_opened),
        ("panics", "Panics in actors", stats.panics),
        ("restarts", "Supervised actors that were rebuilt", stats.restarts),
        ("relayed_packets", "Packets passed on between other hosts", stats.relayed_packets),
        ("dropped_packets", "Relayed packets with no room or no link", stats.dropped_packets),
    ]
}
