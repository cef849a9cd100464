//! The HTTP feed.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{House, web::Server};
use crate::support::{assert_mentions, eventually};

#[test]
fn one_poll_feeds_several_sensors_on_the_clocks_ticks() {
    let server = Server::start();
    let prices =
        r#"[{"at":"2024-01-01T00:00:00Z","eur":0.25},{"at":"2024-01-01T01:00:00Z","eur":"0.5"}]"#;
    server.answer(
        200,
        &format!(r#"{{"emeters":[{{"power":1}},{{"power":2}}],"1-0:1.8.0":7,"prices":{prices}}}"#),
    );
    let house = House::new(&format!(
        "feeds.meter = {{ type = 'http', url = '{}', every = '1s' }}
         sensors.phases.source = {{ feed = 'meter', value = 'emeters.*.power' }}
         sensors.second.source = {{ feed = 'meter', value = '$.emeters[1].power' }}
         sensors.total.source = {{ feed = 'meter', value = '1-0:1.8.0', scale = 1000 }}
         sensors.price.source = {{ feed = 'meter', records = 'prices', value = 'eur', time = 'at' }}
         sensors.typo.source = {{ feed = 'meter', value = 'emeter' }}",
        server.url
    ));
    let house = house.started();
    assert_eq!(house.readings("phases", 2)[..2], ["0=1", "1=2"]);
    assert_eq!(house.readings("price", 2), ["=0.25", "=0.5"]);
    let [second, total] = ["second", "total"].map(|sensor| house.tap(sensor, 1).remove(0));
    assert_eq!((&second["value"], &total["value"]), (&2.into(), &7000.into()));
    assert!(second["time"] == total["time"] && !total["time"].to_string().contains('.'), "{total}");
    assert_mentions(
        &house.await_state("typo", "failing").to_string(),
        &["has no value at", "emeter"],
    );
}

#[test]
fn a_server_that_refuses_hangs_or_repeats_a_secret_is_reported_without_it() {
    let server = Server::start();
    server.answer(401, "no such key: s3cret-key");
    let house = House::new(&format!(
        "sensors.power.source = {{ type = 'http', url = '{0}/now?key=s3cret-key', token = 's3cret-token', every = '50ms' }}
         sensors.stuck.source = {{ type = 'http', url = '{0}/hang', every = '50ms', timeout = '50ms' }}",
        server.url
    ));
    let house = house.started();
    house.sensor("power", |it| it["error"].to_string().contains("answered 401 Unauthorized"));
    house.sensor("stuck", |it| it["error"].to_string().contains("no reply within 50ms"));
    server.answer(200, "<html>/now?key=s3cret-key with s3cret-token");
    assert_eq!(house.tap("power.rejected", 1)[0]["text"], "<html>/now?key=*** with ***");
    assert_mentions(
        &server.taken()[0].head,
        &["key=s3cret-key", "authorization: Bearer s3cret-token"],
    );
    server.answer(200, "5");
    house.await_state("power", "ready");
    house.assert_never_shows("s3cret");
}

#[test]
fn polled_readings_are_committed_every_ten_seconds_and_at_a_clean_stop() {
    let (server, started) = (Server::start(), Instant::now());
    server.answer(200, "1");
    let source = format!("{{ type = 'http', url = '{}', every = '20ms' }}", server.url);
    let mut house = House::new(&format!("sensors.power.source = {source}")).started();
    let counts = RefCell::new(BTreeSet::new());
    house.sensor("power", |it| {
        counts.borrow_mut().extend(it["read"].as_u64().filter(|read| *read > 0));
        counts.borrow().len() > 1
    });
    // However slow the machine is, the second commit comes no sooner.
    assert!(started.elapsed() >= Duration::from_secs(10), "{counts:?}");
    eventually(|| {
        (server.taken().len() as u64 > counts.borrow().last().unwrap() + 3).ok_or(String::new())
    });
    house.site.terminate("pi");
    let stored =
        house.site.run("store info --format json").json()[0]["sensors"][0]["readings"].take();
    assert!(stored.as_u64() > counts.borrow().last().copied(), "{stored}");
}
