//! The Modbus feed and probe, against pymodbus.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::TcpListener,
};

use serde_json::json;

use super::{House, peers::Peer};
use crate::support::{Site, assert_mentions, eventually};

#[test]
#[ignore = "needs JADEFLOW_TEST_PYTHON, with pymodbus"]
fn each_type_and_order_is_read_in_few_requests() {
    let sensors = [
        ("register = 1, format = 'i16'", "-2"),
        ("register = 2, format = 'u16', missing = 65535", "null"),
        ("register = 2, format = 'i16', missing = 0xFFFF", "null"),
        ("register = 3, format = 'u16', scale = 0.1", "230.1"),
        ("register = 10, format = 'f32', order = 'ABCD'", "230.1"),
        ("register = 12, format = 'f32', order = 'CDAB'", "230.1"),
        ("register = 14, format = 'f32', order = 'BADC'", "230.1"),
        ("register = 16, format = 'f32', order = 'DCBA'", "230.1"),
        ("register = 18, format = 'i64', order = 'ABCD'", "-5000000000"),
        ("register = 0, format = 'u16', table = 'input'", "7"),
        ("register = 1, table = 'coil'", "1"),
    ];
    for kind in ["tcp", "serial"] {
        let (meters, line) = Peer::meters(kind, 0);
        let mut node = format!(
            "feeds.bus = {{ type = 'modbus', {line}, every = '1s', timeout = '60s', table = 'holding' }}\n"
        );
        for (number, (settings, _)) in sensors.iter().enumerate() {
            node += &format!("sensors.s{number}.source = {{ feed = 'bus', {settings} }}\n");
        }
        let house = House::new(&node).started();
        for (number, (settings, value)) in sensors.iter().enumerate() {
            let first = &house.tap(&format!("s{number}"), 1)[0];
            assert_eq!(first["value"].to_string(), *value, "{settings}");
            assert!(!first["time"].as_str().unwrap().contains('.'), "{first} is not on a tick");
        }
        let log = meters.folder.read("log");
        let requests = Vec::from_iter(log.lines().skip(1).take(4));
        assert_eq!(requests, ["1 1 1 1", "1 3 1 3", "1 3 10 12", "1 4 0 1"]);
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_PYTHON, with pymodbus"]
fn a_late_reply_answers_no_other_request_and_a_dead_unit_starves_no_other() {
    for kind in ["tcp", "rtu+tcp", "serial"] {
        let (meters, line) = Peer::meters(kind, 7);
        let house = House::new(&format!(
            "feeds.bus = {{ type = 'modbus', {line}, every = '50ms', timeout = '200ms', table = 'holding', format = 'u16' }}
             sensors.first.source = {{ feed = 'bus', register = 0, unit_id = [1, 2] }}
             sensors.second.source = {{ feed = 'bus', register = 100, unit_id = [1, 2] }}
             sensors.absent.source = {{ feed = 'bus', register = 101 }}
             sensors.dead.source = {{ feed = 'bus', register = 0, unit_id = 9 }}"
        ));
        let mut house = house.started();
        let dead = house.await_state("dead", "failing");
        assert_mentions(dead["error"].as_str().unwrap(), &["unit 9: no reply within 200ms"]);
        house.sensor("absent", |it| it["error"].to_string().contains("register 101: exception 2"));
        let asked = |unit: &str| {
            meters.folder.read("log").lines().filter(|it| it.starts_with(unit)).count()
        };
        eventually(|| {
            (asked("1 ") + asked("2 ") > 70).then_some(()).ok_or(meters.folder.read("log"))
        });
        house.site.terminate("pi");
        let values = |sensor| BTreeSet::from_iter(house.readings(sensor, 0));
        assert_eq!(values("first"), ["1=111".to_owned(), "2=222".to_owned()].into(), "{kind}");
        assert_eq!(values("second"), ["1=222".to_owned(), "2=444".to_owned()].into(), "{kind}");
        assert_eq!((values("absent").len(), values("dead").len()), (0, 0), "{kind}");
    }
}

#[test]
#[ignore = "needs JADEFLOW_TEST_PYTHON, with pymodbus"]
fn the_probe_prints_all_four_orders() {
    let ((meters, _), site) = (Peer::meters("serial", 0), Site::empty());
    let probe =
        format!("modbus probe {} --timeout 60s --format json", meters.folder.path("tty").display());
    let rows = site.run(&format!("{probe} --register 12")).succeeded().json();
    let orders = rows.as_array().unwrap().iter().filter(|row| row["bits"] == 32);
    let is_it = orders.map(|row| json!([row["order"], row["float"] == 230.1]));
    let wanted = json!([["ABCD", false], ["CDAB", true], ["BADC", false], ["DCBA", false]]);
    assert_eq!(serde_json::Value::from_iter(is_it), wanted);
    site.run(&format!("{probe} --register 5000")).assert_refused(1, &["no such register"]);
}

#[test]
fn a_gateway_that_closes_idle_connections_costs_no_poll() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let house = House::new(&format!(
        "sensors.power.source = {{ type = 'modbus', address = '{}', every = '20ms', timeout = '60s', \
         table = 'input', register = 0, format = 'u16' }}",
        listener.local_addr().unwrap()
    ));
    let house = house.started();
    for stream in listener.incoming().take(5) {
        let (mut stream, mut request) = (stream.unwrap(), [0; 12]);
        stream.read_exact(&mut request).unwrap();
        stream.write_all(&[&request[..4], &[0, 5, 1, 4, 2, 0, 7]].concat()).unwrap();
    }
    assert_eq!(house.readings("power", 1)[0], "=7");
    assert!(!house.site.read("pi.log").contains("is failing"));
}
