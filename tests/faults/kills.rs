//! Hosts are killed and links cut at random, while readings flow.
//!
//! `JADEFLOW_KILLS` and `JADEFLOW_SEED` make a run longer, or another one.

use std::{
    collections::BTreeMap,
    env,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64;

use super::{
    COPY, COPY_FILE, Fleet, HOSTS, NODES, Reading, TOTALS_FILE, Totals, pause, stamp,
    volume::Volume, write,
};
use crate::support::eventually;

const METERS: u32 = 4;

/// Each node's writes, in the order in which they were acknowledged.
type Writes = BTreeMap<&'static str, Vec<Vec<Reading>>>;

#[test]
fn kills_and_cut_links_lose_nothing_and_count_nothing_twice() {
    let writes = disturb(Fleet::new(), |_| {});
    let undisturbed = start(Fleet::new());
    for (node, writes) in &writes {
        writes.iter().for_each(|readings| undisturbed.write(node, readings));
    }
    check(&undisturbed, &writes);
}

#[test]
#[ignore = "mounts file systems"]
fn power_cuts_that_discard_unsynced_writes_lose_nothing() {
    let fleet = Fleet::new();
    let disks = BTreeMap::from(HOSTS.map(|host| (host, Volume::new(&fleet, host, "1G"))));
    disturb(fleet, |host| disks[host].lose_power());
}

fn setting(name: &str, usual: u64) -> u64 {
    env::var(name).map_or(usual, |text| text.parse().unwrap())
}

fn start(fleet: Fleet) -> Fleet {
    let fleet = fleet.started();
    fleet.site.write("copy.toml", COPY);
    fleet.submit("copy.toml");
    fleet
}

/// Calls `while_dead` between each kill and the restart, and checks the outcome.
fn disturb(fleet: Fleet, while_dead: impl Fn(&str)) -> Writes {
    let (kills, seed) = (setting("JADEFLOW_KILLS", 20), setting("JADEFLOW_SEED", 1));
    let (mut fleet, mut dice) = (start(fleet), Pcg64::seed_from_u64(seed));
    let (is_over, mut cuts) = (&AtomicBool::new(false), 0);
    let writes = thread::scope(|scope| {
        let senders = NODES.map(|node| {
            let (door, dice) = (fleet.doors[node].clone(), Pcg64::seed_from_u64(dice.random()));
            (node, scope.spawn(move || send(&door, dice, is_over)))
        });
        for _ in 0..kills {
            pause(dice.random_range(0..1000));
            let host = HOSTS.choose(&mut dice).unwrap();
            fleet.site.kill(host);
            while_dead(host);
            pause(*[0, 0, 0, 0, 0, 0, 100, 1500].choose(&mut dice).unwrap());
            fleet.site.start(&[host]);
            if dice.random_ratio(1, 8) {
                let length = Duration::from_millis(dice.random_range(100..8000));
                fleet.wires[HOSTS[..3].choose(&mut dice).unwrap()].cut(length);
                cuts += 1;
            }
        }
        is_over.store(true, Ordering::Relaxed);
        Writes::from(senders.map(|(node, sender)| (node, sender.join().unwrap())))
    });
    let written_meanwhile = fleet.rows(TOTALS_FILE).len();
    let (readings, windows) = check(&fleet, &writes);
    let rows = fleet.rows(TOTALS_FILE);
    println!(
        "{kills} kills, {cuts} cuts, {readings} readings; {windows} windows in {} rows, \
         {} of them partial and {written_meanwhile} written amid the faults",
        rows.len(),
        rows.iter().filter(|row| row[6] == "partial").count(),
    );
    writes
}

/// Each write has ten more seconds of readings. Some are held back, and some corrected.
fn send(door: &str, mut dice: Pcg64, is_over: &AtomicBool) -> Vec<Vec<Reading>> {
    let (mut writes, mut held_back) = (Vec::<Vec<Reading>>::new(), Vec::new());
    // The limit ends this thread even if the test has failed.
    for second in (0..1_000_000).step_by(10).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let mut readings =
            Vec::from_iter((0..METERS).map(|meter| (meter, second, dice.random_range(0..100))));
        held_back.extend(readings.extract_if(.., |_| dice.random_ratio(1, 100)));
        readings.extend(held_back.extract_if(.., |_| dice.random_ratio(1, 30)));
        let earlier = writes.choose(&mut dice).and_then(|write| write.choose(&mut dice));
        readings
            .extend(earlier.filter(|_| dice.random_ratio(1, 30)).map(|it| (it.0, it.1, it.2 + 1)));
        write(door, &readings);
        writes.push(readings);
        pause(30);
    }
    writes
}

/// Waits until the fleet shows exactly what was acknowledged. Returns how many readings and windows
/// that is.
fn check(fleet: &Fleet, writes: &Writes) -> (usize, usize) {
    // Readings of another meter close the last windows, and stay in one that is open.
    let end = writes.values().flatten().flatten().map(|reading| reading.1).max().unwrap() + 120;
    let (mut totals, mut count) = (Totals::new(), 0);
    for (node, writes) in writes {
        fleet.write(node, &[(METERS, end, 0)]);
        let named = |&(meter, second, kw): &Reading| ((format!("m{meter}"), second), kw);
        let mut readings = BTreeMap::from_iter(writes.iter().flatten().map(named));
        for ((meter, second), kw) in &readings {
            let total = totals.entry((stamp(second / 60 * 60), meter.clone())).or_default();
            *total = (total.0 + 1, total.1 + kw);
        }
        count += readings.len();
        readings.extend([named(&(METERS, end, 0))]);
        let line = |((meter, second), kw): (&(String, u64), &u32)| {
            vec![meter.clone(), stamp(*second), kw.to_string()]
        };
        let stored = Vec::from_iter(readings.iter().map(line));
        assert_stored(fleet, node, &stored);
        assert_seen_once(
            fleet,
            &format!(".jadeflow/hosts/{node}/outputs/totals/{node}/seen.csv"),
            &stored,
        );
        if *node == "a" {
            assert_seen_once(fleet, COPY_FILE, &stored);
        }
    }
    eventually(|| compare(Vec::from_iter(fleet.totals()), Vec::from_iter(totals.clone())));
    (count, totals.len())
}

fn assert_stored(fleet: &Fleet, node: &str, wanted: &[Vec<String>]) {
    let query = format!(
        "query power --area {node} --by key --every 1s --agg sum --format csv --timeout 60s"
    );
    fleet.site.write("stored.csv", &fleet.site.until(&query, |it| it.code == 0).stdout);
    let mut found = fleet.rows("stored.csv");
    found.iter_mut().for_each(|row| _ = row.remove(2));
    found.sort();
    compare(found, wanted.to_vec()).unwrap();
}

/// A correction is not passed on as a row, so only keys and times are compared.
fn assert_seen_once(fleet: &Fleet, file: &str, wanted: &[Vec<String>]) {
    let ids = |rows: &[Vec<String>]| Vec::from_iter(rows.iter().map(|row| row[..2].to_vec()));
    eventually(|| {
        let mut found = ids(&fleet.rows(file));
        found.sort();
        compare(found, ids(wanted)).map_err(|difference| format!("{file}: {difference}"))
    });
}

fn compare<T: PartialEq + std::fmt::Debug>(found: Vec<T>, wanted: Vec<T>) -> Result<(), String> {
    let same = found.iter().zip(&wanted).take_while(|(found, wanted)| found == wanted).count();
    let difference = format!("row {same} is {:?}, and not {:?}", found.get(same), wanted.get(same));
    if found == wanted { Ok(()) } else { Err(difference) }
}
