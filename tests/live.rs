//! Event time in live streams, through the Rust API.

use std::sync::mpsc::{self, Receiver};

use jadeflow::{
    Graph, Key, Row, RowSender, Rows, Stream, Timestamp, Tumbling, hours, minutes, seconds, sum,
};

#[derive(Row, Debug, PartialEq)]
struct Meter {
    ts: Timestamp,
    meter: Key,
    kwh: f64,
}

#[derive(Row, Debug, PartialEq)]
struct Total {
    sum: f64,
}

fn send(meters: &RowSender<Meter>, rows: &[(u64, f64)]) {
    for &(minute, kwh) in rows {
        let ts = Timestamp(0) + minutes(minute);
        meters.send_blocking(Meter { ts, meter: "a".into(), kwh }).unwrap();
    }
}

fn hourly(meters: &Stream<Meter>) -> Stream<Total> {
    meters.window(Tumbling::of(hours(1))).aggregate([sum("kwh")]).typed()
}

fn watch<T: Row>(stream: &Stream<T>) -> Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    stream.for_each(move |row| sender.send(row).unwrap());
    receiver
}

/// The limit only keeps a broken build from hanging.
#[track_caller]
fn next<T>(rows: &Receiver<T>) -> T {
    rows.recv_timeout(minutes(3)).unwrap()
}

#[test]
fn a_window_waits_out_the_lateness_and_a_stamp_from_the_future_does_not_close_it() {
    let (graph, (meters, source)) = (Graph::new(), Rows::live());
    let source = graph.source(source.time("ts").key("meter").lateness(minutes(10)));
    let totals = hourly(&source);
    let (seen, late, rejected) =
        (watch(&source), watch(&totals.late().typed::<Meter>()), watch(&source.rejected()));
    let totals = watch(&totals);
    let run = std::thread::spawn(move || graph.run_blocking());

    send(&meters, &[(0, 1.0), (65, 2.0)]);
    while next(&seen).kwh != 2.0 {}
    let future = Meter { ts: Timestamp::now() + hours(24), meter: "a".into(), kwh: 100.0 };
    meters.send_blocking(future).unwrap();
    next(&rejected);
    send(&meters, &[(59, 4.0), (70, 8.0)]);
    assert_eq!(next(&totals), Total { sum: 5.0 });
    send(&meters, &[(58, 16.0)]);
    assert_eq!(next(&late).kwh, 16.0);
    drop(meters);

    assert_eq!(next(&totals), Total { sum: 10.0 });
    let report = run.join().unwrap().unwrap();
    assert_eq!((report.read, report.late, report.rejected.count), (5, 1, 1));
}

#[test]
fn an_idle_input_does_not_hold_back_the_others() {
    let (graph, (meters, busy), (silent, quiet)) = (Graph::new(), Rows::live(), Rows::live());
    let busy = graph.source(busy.time("ts").lateness(seconds(0)));
    let quiet = graph.source(quiet.time("ts").set("idle", "10ms"));
    let totals = watch(&hourly(&busy.union(&quiet)));
    let run = std::thread::spawn(move || graph.run_blocking());

    send(&meters, &[(0, 1.0), (30, 2.0), (60, 4.0)]);
    assert_eq!(next(&totals), Total { sum: 3.0 });
    drop((meters, silent));
    assert_eq!(run.join().unwrap().unwrap().late, 0);
}

#[test]
fn a_sender_learns_that_the_run_has_failed() {
    let (graph, (meters, source)) = (Graph::new(), Rows::<Meter>::live());
    graph.source(source.time("ts")).for_each(|_| panic!("a fault in the sink"));
    send(&meters, &[(0, 1.0)]);
    assert!(graph.run_blocking().is_err());
    let meter = Meter { ts: Timestamp(0), meter: "a".into(), kwh: 1.0 };
    assert!(meters.send_blocking(meter).is_err());
}
