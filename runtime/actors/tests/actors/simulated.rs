//! Partitions, delay, loss and restarts. Every time here is simulated, so none depends on load.

use std::{assert_matches, time::Duration};

use jadeflow_actors::{Death, SendError, System};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::support::*;

const GOOD: Conditions =
    Conditions { one_way_milliseconds: [10, 10], loss: 0.0, bits_per_second: 100e6 };
const JITTERY: Conditions = Conditions { one_way_milliseconds: [5, 80], loss: 0.01, ..GOOD };
const NARROW: Conditions =
    Conditions { one_way_milliseconds: [50, 50], loss: 0.0, bits_per_second: 2e6 };
const BAD: Conditions = Conditions { loss: 0.05, ..NARROW };

/// Both nodes keep sending to the hub, as a fleet's do, so that it can reach them.
fn stay_linked(world: &mut World, node: &str) {
    world.start(node, async |system| {
        loop {
            let _ = probe(&system, "hub").ask(WhoAmI()).await;
            sleep(Duration::from_millis(500)).await;
        }
    });
}

fn linked_world(seed: u64, conditions: Conditions) -> World {
    let mut world = World::new(seed, conditions);
    stay_linked(&mut world, "west");
    stay_linked(&mut world, "east");
    world.pass(Duration::from_secs(2));
    world
}

async fn notes_of(system: &System, host: &str) -> Vec<u32> {
    loop {
        if let Ok(notes) = probe(system, host).ask(Notes()).await {
            return notes;
        }
    }
}

/// How long `west` takes to give up on the probe of `host` after `fault`.
fn time_to_notice(seed: u64, host: &'static str, fault: impl FnOnce(&mut World)) -> Duration {
    let mut world = linked_world(seed, GOOD);
    let death = world.start("west", async move |west| probe(&west, host).watch().await);
    world.pass(Duration::from_millis(1000 + 333 * seed));
    fault(&mut world);
    let began = world.sim.elapsed();
    assert_matches!(world.finish(death), Death::Unreachable(SendError::LinkLost { .. }));
    world.sim.elapsed() - began
}

#[test]
fn a_crash_or_a_partition_is_noticed_within_five_seconds() {
    for (seed, host) in (0..4).zip(["hub", "east"].into_iter().cycle()) {
        let crash = time_to_notice(seed, host, |world| world.sim.crash(host));
        let partition = time_to_notice(seed, host, |world| world.sim.partition("west", "hub"));
        assert!(crash.max(partition) < Duration::from_secs(5), "{crash:?}, {partition:?}");
    }
}

#[test]
fn a_restart_is_noticed_at_the_next_packet() {
    for (seed, host) in (0..4).zip(["hub", "east"].into_iter().cycle()) {
        let restart = time_to_notice(seed, host, |world| {
            world.sim.bounce(host);
            stay_linked(world, "east");
        });
        // An idle link sends a keep-alive each second.
        assert!(restart < Duration::from_millis(1200), "{restart:?}");
    }
}

#[test]
fn a_link_follows_its_dialler_to_a_new_address() {
    let mut world = linked_world(0, GOOD);
    let held = world.start("west", async |west| probe(&west, "hub").ask(Hold()).await);
    world.pass(Duration::from_secs(1));
    world.change_address("west");
    world.pass(Duration::from_secs(10));
    world.run("hub", async |hub| probe(&hub, "hub").tell(Release()).await.unwrap());
    assert_eq!(world.finish(held), Ok(()));
}

#[test]
fn relayed_hosts_that_dial_each_other_at_once_keep_messages_in_order() {
    for seed in 0..4 {
        let mut world = linked_world(seed, JITTERY);
        let talks = [("west", "east"), ("east", "west")].map(|(from, to)| {
            world.start(from, async move |system| {
                notes_of(&system, to).await;
                for number in 0..50 {
                    probe(&system, to).tell(Note(number)).await.unwrap();
                    sleep(Duration::from_millis(10)).await;
                }
                notes_of(&system, to).await
            })
        });
        for talk in talks {
            assert_eq!(world.finish(talk), Vec::from_iter(0..50));
        }
    }
}

/// Sends parcels from `west` to `host` and back, and returns the slowest small ask meanwhile.
fn slowest_ask_beside_bulk(world: &mut World, host: &'static str, parcels: u32) -> Duration {
    const PARCEL_BYTES: usize = 256 << 10;
    world
        .run(host, async |system| system.spawn("porter", Porter(mpsc::unbounded_channel().0)))
        .unwrap();
    world.run("west", async move |west| {
        notes_of(&west, host).await;
        let porter = west.actor::<Porter>(host, "porter");
        let parcels =
            (0..parcels).map(|number| porter.ask(Parcel::<true>::new(number, PARCEL_BYTES)));
        let mut slowest = Duration::ZERO;
        let ask_for_ever = async {
            loop {
                let began = Instant::now();
                probe(&west, host).ask(Notes()).await.unwrap();
                slowest = slowest.max(began.elapsed());
            }
        };
        tokio::select! {
            biased;
            replies = futures_util::future::try_join_all(parcels) => {
                assert!(replies.unwrap().iter().all(|reply| *reply == [7; PARCEL_BYTES]));
            }
            () = ask_for_ever => {}
        }
        slowest
    })
}

#[test]
fn bulk_fills_a_narrow_link_but_not_its_queues() {
    let mut world = linked_world(0, NARROW);
    let began = world.sim.elapsed();
    let slowest = slowest_ask_beside_bulk(&mut world, "hub", 16);
    assert!(slowest < Duration::from_millis(400), "{slowest:?} for a round trip of 100 ms");
    // The parcels alone take 17 s at the link's rate.
    let took = world.sim.elapsed() - began;
    assert!(took < Duration::from_secs(25), "{took:?}");
}

#[test]
fn busy_links_survive_delay_loss_and_a_low_rate() {
    for (seed, host) in (0..4).zip(["hub", "east"].into_iter().cycle()) {
        let mut world = linked_world(seed, BAD);
        let slowest = slowest_ask_beside_bulk(&mut world, host, 4);
        assert!(slowest < Duration::from_secs(5), "{slowest:?}");
    }
}

#[test]
fn through_random_faults_nothing_is_repeated_or_reordered_and_work_resumes() {
    for seed in 0..6 {
        let (mut world, mut random) = (linked_world(seed, JITTERY), StdRng::seed_from_u64(seed));
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let sender = world.start("west", async move |west| {
            let (mut seen, mut unsent) = (Vec::new(), Vec::new());
            for number in (0..).take_while(|_| stopped.is_empty()) {
                match probe(&west, "east").ask(Note(number)).await {
                    // The probe notes it and drops the reply.
                    Err(SendError::NoReply { .. }) => seen.push(number),
                    Err(error) if error.is_unsent() => unsent.push(number),
                    _ => {}
                }
            }
            (seen, unsent, notes_of(&west, "east").await)
        });
        for _ in 0..6 {
            inject_fault(&mut world, &mut random);
        }
        world.pass(Duration::from_secs(10));
        stop.send(()).unwrap();

        let (seen, unsent, noted) = world.finish(sender);
        assert!(noted.is_sorted_by(|earlier, later| earlier < later), "{noted:?}");
        assert!(seen.iter().all(|number| noted.contains(number)));
        assert!(!unsent.iter().any(|number| noted.contains(number)));
        assert!(seen.last() > unsent.last(), "work did not resume");
    }
}

fn inject_fault(world: &mut World, random: &mut StdRng) {
    let node = *["west", "east"].choose(random).unwrap();
    let length = Duration::from_millis(random.random_range(100..7000));
    match random.random_range(0..4) {
        0 => {
            world.sim.partition(node, "hub");
            world.pass(length);
            world.sim.repair(node, "hub");
        }
        1 => {
            world.sim.hold(node, "hub");
            world.pass(length);
            world.sim.release(node, "hub");
        }
        2 => {
            world.sim.crash("hub");
            world.pass(length);
            world.sim.bounce("hub");
        }
        _ => world.change_address(node),
    }
    world.pass(Duration::from_millis(random.random_range(0..3000)));
}
