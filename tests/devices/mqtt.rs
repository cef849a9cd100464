//! The MQTT feed, against mosquitto.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{Read, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use jadeflow::contract::Rig;
use serde_json::{Value, json};

use super::{House, peers::Peer};
use crate::support::assert_mentions;

const START: u64 = 1_704_067_200;

/// The sensor `stamped` reads JSON with times, and `bare` reads numbers with none.
fn house(broker: &Peer, more: &str) -> House {
    let house = House::new(&format!(
        "feeds.broker = {{ type = 'mqtt', broker = '{}' {more} }}
         sensors.stamped.source = {{ feed = 'broker', topic = 'json/{{meter}}', value = 'kw', time = 't' }}
         sensors.bare.source = {{ feed = 'broker', topic = 'bare/+' }}",
        broker.address
    ));
    let house = house.started();
    house.await_state("bare", "ready");
    house
}

fn stamped(second: u64, kw: u64) -> String {
    format!("{{\"t\":{},\"kw\":{kw}}}\n", START + second)
}

#[test]
#[ignore = "needs mosquitto and JADEFLOW_TEST_DATA"]
fn real_devices_give_their_readings_through_the_example_topologies() {
    let file = env::var("JADEFLOW_TEST_DATA").unwrap() + "/meters/mqtt_payloads.jsonl";
    let samples = fs::read_to_string(file).unwrap();
    let samples = Vec::from_iter(samples.lines().map(|line| line.parse::<Value>().unwrap()));
    let examples = [
        ("tele", include_str!("../../topology/examples/tasmota.toml")),
        ("shell", include_str!("../../topology/examples/shelly.toml")),
        ("zigbee", include_str!("../../topology/examples/zigbee2mqtt.toml")),
    ];
    let mut checked = 0;
    for ((maker, example), has_times) in
        examples.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let broker = Peer::broker("").started();
        let example = example.replace("localhost:1883", &broker.address);
        let house = House::of(&if has_times { example.replace("# time", "time") } else { example });
        let mut house = house.started();
        house.await_state("power", "ready");
        let mut wanted = BTreeMap::<&str, Vec<f64>>::new();
        for sample in samples.iter().filter(|it| it["topic"].as_str().unwrap().starts_with(maker)) {
            let topic = sample["topic"].as_str().unwrap();
            broker.publish(topic, sample["payload"].as_str().unwrap(), &[]);
            for (quantity, value) in sample["expect"].as_object().unwrap() {
                let sensor = match &quantity[..] {
                    "time_s" => {
                        assert_eq!(house.tap("power", 1)[0]["time"], "2022-07-16T11:19:06.65Z");
                        continue;
                    }
                    "state" => "relay",
                    "power_w" if topic.contains("emeter") => "phase_power",
                    "power_w" if topic.contains("status") => "status_power",
                    "power_w" => "power",
                    _ => "energy",
                };
                let value = value.as_f64().or(value.as_bool().map(|on| u8::from(on).into()));
                wanted.entry(sensor).or_default().extend(value);
            }
            checked += 1;
        }
        wanted.iter().for_each(|(sensor, values)| _ = house.tap(sensor, values.len()));
        house.site.terminate("pi");
        for (sensor, values) in wanted {
            let found = house.tap(sensor, 0);
            assert_eq!(Vec::from_iter(found.iter().filter_map(|it| it["value"].as_f64())), values);
            assert_eq!(json!(house.tap(&format!("{sensor}.rejected"), 0)), json!([]));
        }
    }
    assert_eq!(checked, 2 * samples.len());
}

#[test]
#[ignore = "needs mosquitto"]
fn stamped_messages_are_each_stored_once_across_a_broker_restart_and_a_kill() {
    let mut broker = Peer::broker("").started();
    let mut house = house(&broker, "");
    let send = |broker: &Peer, tenth: u64| {
        let messages = (tenth * 10_000..(tenth + 1) * 10_000).map(|number| stamped(number, number));
        broker.publish("json/m", String::from_iter(messages), &["-l"]);
    };
    thread::scope(|scope| {
        scope.spawn(|| (0..4).for_each(|tenth| send(&broker, tenth)));
        house.sensor("stamped", |it| it["read"].as_u64() > Some(0));
        house.site.kill("pi");
    });
    house.start();
    (4..7).for_each(|tenth| send(&broker, tenth));
    broker.stop();
    broker.start();
    (7..10).for_each(|tenth| send(&broker, tenth));
    let all = json!([{ "count": 100_000, "sum": 4_999_950_000_u64 }]);
    house.site.until("query stamped --agg count,sum --format json", |it| {
        it.code == 0 && it.json()["rows"] == all
    });
}

#[test]
#[ignore = "needs mosquitto"]
fn a_malformed_or_oversized_message_is_rejected_once_and_the_rest_flows() {
    for version in ["5", "3.1.1"] {
        let broker = Peer::broker("").started();
        let mut house = house(&broker, &format!(", version = '{version}'"));
        let (huge, deep, future) =
            ("9".repeat(6 << 20), "[".repeat(100_000), stamped(2_000_000_000, 1));
        let bad = [
            (huge.as_bytes(), "over the limit of 4 MiB"),
            (b"{\"kw\":", "neither JSON nor a number"),
            (b"\xff\xfe", "neither JSON nor a number"),
            (deep.as_bytes(), "neither JSON nor a number"),
            (b"{\"kw\":1}", "no time at \"t\""),
            (b"{\"kw\":\"lots\",\"t\":1704067200}", "\"kw\" is not a number"),
            (b"{\"kw\":1,\"t\":\"1970-01-01T00:00:05\"}", "set the device's clock"),
            (future.as_bytes(), "in the future"),
        ];
        bad.iter().for_each(|(payload, _)| broker.publish("json/m", payload, &[]));
        broker.publish("json/m", stamped(0, 5), &[]);
        assert_eq!(house.readings("stamped", 1), ["m=5"]);

        house.site.terminate("pi");
        house.start();
        broker.publish("json/m", stamped(1, 6), &[]);
        assert_eq!(house.sensor("stamped", |it| it["read"] == 2)["rejected"], bad.len());
        for (reject, (_, reason)) in house.tap("stamped.rejected", bad.len()).iter().zip(bad) {
            assert_mentions(reject["reason"].as_str().unwrap(), &[reason]);
            assert_mentions(reject["place"].as_str().unwrap(), &["json/m"]);
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_retained_message_is_skipped_unless_it_has_a_time_and_is_then_stored_once() {
    let broker = Peer::broker("").started();
    broker.publish("bare/m", "1", &["-r"]);
    broker.publish("json/m", stamped(0, 2), &["-r"]);
    let mut house = house(&broker, "");
    house.site.terminate("pi");
    house.start();
    house.await_state("bare", "ready");
    broker.publish("bare/m", "3", &["-r"]);
    assert_eq!(house.readings("bare", 1), ["m=3"]);
    assert_eq!(house.readings("stamped", 1), ["m=2"]);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_broker_that_forgets_its_clients_is_subscribed_to_again() {
    let mut broker = Peer::broker("").started();
    let house = house(&broker, "");
    broker.publish("bare/m", "1", &[]);
    house.tap("bare", 1);
    broker.stop();
    assert_mentions(
        house.await_state("bare", "failing")["error"].as_str().unwrap(),
        &[&broker.address],
    );
    assert_eq!(house.site.whole_answer("bare --agg sum"), json!([{ "sum": 1 }]));
    fs::remove_file(broker.folder.path("mosquitto.db")).unwrap();
    broker.start();
    house.await_state("bare", "ready");
    broker.publish("bare/m", "unavailable", &[]);
    broker.publish("bare/m", "ON", &[]);
    assert_eq!(house.readings("bare", 3), ["m=1", "m=null", "m=1"]);
}

#[test]
#[ignore = "needs mosquitto and openssl"]
fn tls_and_passwords_are_checked_and_no_password_is_shown() {
    let broker =
        Peer::broker("allow_anonymous false\npassword_file passwords\ncertfile cert\nkeyfile key");
    let make = "mosquitto_passwd -b -c passwords meter s3cret-word && \
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=broker \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let made = Command::new("sh").args(["-c", make]).current_dir(broker.folder.path("")).output();
    assert!(made.unwrap().status.success());
    let (broker, mut node) = (broker.started(), String::new());
    let trusts = format!(", tls.ca = '{}'", broker.folder.path("cert").display());
    for (sensor, password, tls) in
        [("right", "word", &*trusts), ("wrong", "typo", &trusts), ("wary", "word", "")]
    {
        node += &format!(
            "sensors.{sensor}.source = {{ type = 'mqtt', broker = 'mqtts://{}', topic = 'm', \
             username = 'meter', password = 's3cret-{password}' {tls} }}\n",
            broker.address
        );
    }
    let house = House::new(&node).started();
    house.await_state("right", "ready");
    broker.publish(
        "m",
        "4.5",
        &["--cafile", "cert", "--insecure", "-u", "meter", "-P", "s3cret-word"],
    );
    assert_eq!(house.readings("right", 1), ["=4.5"]);
    assert_mentions(&house.await_state("wrong", "failing").to_string(), &["NotAuthorized"]);
    assert_mentions(&house.await_state("wary", "failing").to_string(), &["certificate"]);
    house.assert_never_shows("s3cret");
}

#[test]
fn a_broker_that_lacks_mqtt_5_is_asked_for_3_1_1() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!(
        "type = 'mqtt', broker = '{}', topic = 'm', timeout = '60s'",
        listener.local_addr().unwrap()
    );
    let _house = House::new(&format!("sensors.power.source = {{ {source} }}")).started();
    let levels = listener.incoming().take(2).map(|stream| {
        let (mut stream, mut connect) = (stream.unwrap(), [0; 9]);
        stream.read_exact(&mut connect).unwrap();
        // Unacceptable protocol version.
        stream.write_all(&[0x20, 2, 0, 1]).unwrap();
        _ = stream.read_to_end(&mut Vec::new());
        connect[8]
    });
    assert_eq!(Vec::from_iter(levels), [5, 4]);
}

#[test]
#[ignore = "needs mosquitto"]
fn filters_that_overlap_or_were_changed_give_one_reading_for_each_message() {
    for version in ["5", "3.1.1"] {
        let broker = Peer::broker("").started();
        let mut house = house(&broker, &format!(", version = '{version}'"));
        house.site.terminate("pi");
        house.site.edit("topology.toml", "json/{meter}", "bare/m");
        house.site.edit("topology.toml", "bare/+", "+/m");
        house.start();
        house.await_state("bare", "ready");
        ["1", "1", "2"].iter().for_each(|value| broker.publish("bare/m", value, &[]));
        assert_eq!(house.readings("bare", 3), ["bare=1", "bare=1", "bare=2"]);
    }
}
