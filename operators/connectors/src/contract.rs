//! What every feed and every sink must do, as tests that you can run on your own.
//!
//! Each check panics at the first breach. A rig stands for the other end: a device, or a server.

use std::{
    thread,
    time::{Duration, Instant},
};

use jadeflow_flow::{Appender, Batch, Error, OpenSink, Texts, Timestamp, reading};

use crate::feed::{Feed, Inbox, OpenFeed};

/// Only keeps a broken connector from hanging its test.
const PATIENCE: Duration = Duration::from_mins(2);

/// The other end of a connector.
pub trait Rig {
    /// Makes it unreachable.
    fn stop(&mut self);

    /// Brings it back where it was.
    fn start(&mut self);
}

/// A device that a feed reads.
pub trait FeedRig: Rig {
    /// A feed with one sensor.
    fn feed(&self) -> Box<dyn OpenFeed>;

    /// Has the device send, or show, a whole number from 1 to 100.
    fn send(&mut self, value: u16);

    /// Has it send what cannot be read. Returns false if its protocol has no such thing.
    fn send_garbage(&mut self) -> bool;
}

/// A server that a sink writes to.
pub trait SinkRig: Rig {
    /// A sink for rows of `key`, `time` and `value`.
    fn sink(&self) -> Box<dyn OpenSink>;

    /// The key and the value of each row that has arrived, oldest first.
    fn received(&mut self) -> Vec<(String, f64)>;
}

/// Polls a feed as a host does.
struct Poller {
    origin: Box<dyn OpenFeed>,
    feed: Option<Box<dyn Feed>>,
    inbox: [Inbox; 1],
    values: Vec<f64>,
    rejected: u64,
}

/// Checks that readings arrive, that garbage stops nothing, that an outage is reported and outlasted,
/// and that what was not acknowledged comes again.
pub fn check_feed(rig: &mut impl FeedRig) {
    let (feed, inbox, values, rejected) = Default::default();
    let mut poller = Poller { origin: rig.feed(), feed, inbox, values, rejected };
    let deliver = |rig: &mut dyn FeedRig, poller: &mut Poller, value: u16| {
        rig.send(value);
        poller.until("a reading", |it| it.values.last() == Some(&value.into()));
    };
    poller.connect();
    deliver(rig, &mut poller, 1);
    assert!(poller.is_well(), "a feed that gives readings reports trouble");
    poller.acknowledge();

    if rig.send_garbage() {
        poller.until("a reject", |it| it.rejected > 0);
    }
    deliver(rig, &mut poller, 2);
    poller.acknowledge();

    deliver(rig, &mut poller, 3);
    if poller.feed.take_if(|feed| feed.awaits_commit()).is_some() {
        poller.values.clear();
        poller.until("what was not acknowledged", |it| !it.values.is_empty());
        assert_eq!(poller.values, [3.0], "what was acknowledged has come again");
    }
    poller.acknowledge();

    rig.stop();
    poller.until("a report of the outage", |it| !it.is_well());
    rig.start();
    poller.connect();
    deliver(rig, &mut poller, 4);
    assert!(
        poller.values.iter().all(|it| [1.0, 2.0, 3.0, 4.0].contains(it)),
        "{:?}",
        poller.values
    );
}

impl Poller {
    fn poll(&mut self) {
        let feed = self.feed.take().map_or_else(|| self.origin.open(), Ok);
        match feed.and_then(|mut feed| Ok((feed.poll(&mut self.inbox)?, feed))) {
            Ok((pause, feed)) => {
                self.feed = Some(feed);
                thread::sleep(pause);
            }
            Err(error) => {
                self.inbox[0].report(Err(error.to_string()));
                thread::sleep(Duration::from_millis(100));
            }
        }
        let delivered = self.inbox[0].take();
        self.values.extend(reading::columns(&delivered.readings).2);
        self.rejected += delivered.rejects.count;
    }

    /// Gives it a moment to subscribe. One that needs a reading to say that it is well takes all of that.
    fn connect(&mut self) {
        let started = Instant::now();
        self.until("a start", |it| it.is_well() || started.elapsed() > Duration::from_secs(2));
    }

    fn is_well(&self) -> bool {
        self.inbox[0].health() == Some(&Ok(()))
    }

    fn until(&mut self, what: &str, has_come: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while !has_come(self) {
            assert!(
                started.elapsed() < PATIENCE,
                "waited for {what}: {:?}",
                self.inbox[0].health()
            );
            self.poll();
        }
    }

    fn acknowledge(&mut self) {
        self.feed.as_mut().map_or(Ok(()), |feed| feed.acknowledge()).expect("acknowledging fails");
    }
}

/// Checks that rows arrive in order, that text stays text, and that an outage refuses nothing for good.
pub fn check_sink(rig: &mut impl SinkRig) {
    const KEYS: [&str; 5] = ["plain", "a b,c=d", "q\"uote'", "+/#/../?x&y%41{z}", "Zähler ⚡"];
    let (origin, start) = (rig.sink(), Timestamp::now());
    let open = || origin.open_appender(&reading::schema(), None);
    let rows = |numbers: std::ops::Range<u16>| {
        let keys = Texts::from_iter(numbers.clone().map(|at| KEYS[usize::from(at) % KEYS.len()]));
        let times = numbers.clone().map(|at| start + Duration::from_millis(at.into()));
        reading::batch(keys, times.collect(), numbers.map(f64::from).collect())
    };
    let mut appender = open().expect("the sink does not open");
    appender.append(&[]).expect("the sink refuses to take nothing");
    append(appender.as_mut(), &rows(0..10)).expect("the sink refuses rows");
    await_rows(rig, &rows(0..10));

    rig.stop();
    let outcome = append(appender.as_mut(), &rows(10..15));
    assert!(matches!(outcome, Err(Error::Failed(_))), "in an outage it gives {outcome:?}");
    rig.start();
    let started = Instant::now();
    while let Err(error) = open().and_then(|mut it| append(it.as_mut(), &rows(10..15))) {
        assert!(started.elapsed() < PATIENCE, "after an outage it gives {error}");
        thread::sleep(Duration::from_millis(100));
    }
    await_rows(rig, &rows(0..15));
}

fn append(appender: &mut dyn Appender, rows: &Batch) -> Result<(), Error> {
    let portions = jadeflow_flow::portions(std::slice::from_ref(rows), appender.rows_at_once());
    portions.iter().try_for_each(|portion| appender.append(portion).map(drop))
}

fn await_rows(rig: &mut impl SinkRig, rows: &Batch) {
    let (keys, _, values) = reading::columns(rows);
    let wanted = Vec::from_iter(keys.iter().map(String::from).zip(values.iter().copied()));
    let started = Instant::now();
    while rig.received().len() < wanted.len() && started.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(rig.received(), wanted);
}
