//! Sorts the lines of writes into each sensor's readings and rejects.

use std::{fmt::Display, mem::take};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use jadeflow_flow::{
    Batch, Length, Reject, Rejects, Timestamp,
    reading::{self, Builder, Kind},
    usual_ahead,
};

use super::{
    InfluxSource, MAX_LINE_BYTES, Precision,
    syntax::{self, Field, Flaw, Series},
};

/// What is remembered of series is forgotten past this, so that keys may come and go for ever.
const MAX_MEMORY: usize = 4 << 20;
/// About what a series costs, beyond its text.
const ROUTE_BYTES: usize = 128;
/// Room for as many as came last time is kept, up to this.
const USUAL_READINGS: usize = 10_000;
const KEPT_TEXT_BYTES: usize = 200;

/// A sensor that takes lines.
pub struct Subscriber {
    /// Which lines.
    pub source: InfluxSource,
    /// What its values stand for.
    pub kind: Kind,
    /// The time that each covers, if that is known.
    pub interval: Option<Length>,
}

/// What a write says of its lines.
pub struct Origin {
    /// What rejects call its sender.
    pub sender: String,
    /// Its database or bucket.
    pub database: String,
    /// The unit of its times.
    pub precision: Precision,
    /// It stamps the lines that have no time, and tells which others lie in the future.
    pub arrival: Timestamp,
    /// Whether that time is in doubt. No line is then refused for lying in the future.
    pub is_estimate: bool,
}

/// What writes gave one sensor.
pub struct Gathered {
    /// The readings whose times are known.
    pub readings: Batch,
    /// Those that were stamped with an estimate.
    pub estimated: Batch,
    /// The lines that it refused.
    pub rejects: Rejects,
}

/// What became of one write's lines.
#[derive(Debug, Default)]
pub struct Tally {
    /// The readings that they gave.
    pub readings: u64,
    /// Those that are malformed, or that a sensor refused.
    pub rejected: Rejects,
    /// Those that no sensor takes.
    pub ignored: u64,
    /// The start of the first of those.
    pub first_ignored: Option<String>,
}

/// Reads writes, and gathers what they hold until it is taken.
pub struct Reader {
    inboxes: Vec<Inbox>,
    /// By a measurement and its tags, as written.
    routes: IndexMap<Box<[u8]>, Vec<Route>, RandomState>,
    /// Fleets report in the same order each round, so this one is tried first.
    next_route: usize,
    route_bytes: usize,
}

struct Inbox {
    sensor: Subscriber,
    /// Whether it takes the database of the write in hand.
    is_listening: bool,
    readings: Builder,
    estimated: Builder,
    rejects: Rejects,
}

/// An inbox that takes a series, and the id of its key there or why it has none.
type Route = (usize, Result<u32, String>);

/// A line's place in its write.
struct Line<'a> {
    origin: &'a Origin,
    number: usize,
    /// From its start to the end of the write.
    text: &'a [u8],
}

impl Reader {
    /// For these sensors.
    pub fn new(sensors: impl IntoIterator<Item = Subscriber>) -> Self {
        let inbox = |sensor| {
            let (is_listening, readings, estimated, rejects) = Default::default();
            Inbox { sensor, is_listening, readings, estimated, rejects }
        };
        let inboxes = sensors.into_iter().map(inbox).collect();
        Self { inboxes, routes: IndexMap::default(), next_route: 0, route_bytes: 0 }
    }

    /// Reads the lines of one write.
    pub fn read(&mut self, body: &[u8], origin: &Origin) -> Tally {
        for inbox in &mut self.inboxes {
            inbox.is_listening = inbox.sensor.source.listens_to(&origin.database);
        }
        let (mut tally, mut fields) = (Tally::default(), Vec::new());
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let mut line = Line { origin, number: 1, text };
        loop {
            line.text = syntax::after_blanks(line.text);
            let length = match line.text {
                [] => return tally,
                [b'#' | b'\n', ..] => syntax::first_line(line.text).len(),
                _ => self.read_line(&line, &mut fields, &mut tally).unwrap_or_else(|flaw| {
                    self.reject(&line, flaw, &mut tally);
                    syntax::first_line(line.text).len()
                }),
            };
            if fields.iter().any(|(_, number)| number.is_none()) {
                line.number += memchr::memchr_iter(b'\n', &line.text[..length]).count();
            }
            line.number += 1;
            line.text = line.text.get(length + 1..).unwrap_or_default();
        }
    }

    /// How many readings it has gathered.
    pub fn gathered(&self) -> usize {
        self.inboxes.iter().map(|inbox| inbox.readings.len()).sum()
    }

    /// Each sensor's readings and rejects since the last call.
    pub fn take(&mut self) -> Vec<Gathered> {
        let empty = |Inbox { readings, estimated, rejects, .. }: &mut Inbox| Gathered {
            readings: readings.take(),
            estimated: if estimated.is_empty() { reading::none() } else { take(estimated).take() },
            rejects: take(rejects),
        };
        let gathered = Vec::from_iter(self.inboxes.iter_mut().map(empty));
        if self.inboxes.iter().map(|it| it.readings.keys.memory()).sum::<usize>() > MAX_MEMORY {
            self.inboxes.iter_mut().for_each(|inbox| inbox.readings = Builder::default());
            self.forget_routes();
        }
        for (inbox, Gathered { readings, .. }) in self.inboxes.iter_mut().zip(&gathered) {
            inbox.readings.reserve(readings.len().min(USUAL_READINGS));
        }
        gathered
    }

    /// Returns the line's length.
    #[inline]
    fn read_line<'a>(
        &mut self,
        line: &Line<'a>,
        fields: &mut Vec<Field<'a>>,
        tally: &mut Tally,
    ) -> Result<usize, Flaw> {
        let text = &line.text[..line.text.len().min(MAX_LINE_BYTES + 1)];
        let guess = self.routes.get_index(self.next_route).map(|(series, _)| &**series);
        let guess = guess.filter(|it| text.get(it.len()) == Some(&b' ') && text.starts_with(it));
        let series = guess.map_or_else(|| syntax::series_text(text), |it| &text[..it.len()]);
        let guess = guess.map(|_| self.next_route);
        let parsed = syntax::fields_and_time(&text[series.len()..], line.origin.precision, fields);
        let length = match parsed {
            Ok((_, rest)) => text.len() - rest.len(),
            Err(_) => syntax::first_line(text).len(),
        };
        let (time, _) = if length > MAX_LINE_BYTES { Err(Flaw::TooLong) } else { parsed }?;
        let known = guess.or_else(|| self.routes.get_index_of(series));
        let place = known.map_or_else(|| self.add_routes(series), Ok)?;
        self.next_route = place + 1;
        let (mut is_wanted, mut refusal) = (false, None);
        for (inbox, key) in &self.routes[place] {
            let Inbox { sensor, is_listening, readings, estimated, rejects } =
                &mut self.inboxes[*inbox];
            let own = fields.iter().rfind(|(name, _)| syntax::is_name(name, &sensor.source.field));
            let Some((_, value)) = own.filter(|_| *is_listening) else { continue };
            is_wanted = true;
            match (key.as_ref().map_err(String::as_str), value, sensor.stamp(time, line.origin)) {
                (Ok(key), Some(value), Ok(stamp)) => {
                    if time.is_none() && line.origin.is_estimate {
                        let key = estimated.keys.intern(readings.keys.dictionary().get(*key));
                        estimated.push(key, stamp, *value);
                    } else {
                        readings.push(*key, stamp, *value);
                    }
                    tally.readings += 1;
                }
                (key, _, time) => {
                    let reason = key.and(time).err().unwrap_or("has a string in place of a number");
                    rejects.add(|| line.reject(reason));
                    refusal = Some(reason);
                }
            }
        }
        if let Some(reason) = refusal {
            tally.rejected.add(|| line.reject(reason));
        } else if !is_wanted {
            tally.ignored += 1;
            tally.first_ignored.get_or_insert_with(|| line.excerpt());
        }
        Ok(length)
    }

    /// Returns their place.
    #[cold]
    fn add_routes(&mut self, text: &[u8]) -> Result<usize, Flaw> {
        let series = Series::parse(text)?;
        if self.route_bytes > MAX_MEMORY {
            self.forget_routes();
        }
        let takers = self.inboxes.iter_mut().enumerate();
        let routes = takers.filter(|(_, it)| it.sensor.source.takes(&series)).map(|(at, it)| {
            (at, it.sensor.source.key_of(&series).map(|key| it.readings.keys.intern(&key)))
        });
        self.routes.insert(text.into(), routes.collect());
        self.route_bytes += text.len() + ROUTE_BYTES;
        Ok(self.routes.len() - 1)
    }

    fn forget_routes(&mut self) {
        self.routes.clear();
        self.route_bytes = 0;
    }

    /// A malformed line counts against the sensors of its measurement or, if none has it, all.
    #[cold]
    fn reject(&mut self, line: &Line<'_>, flaw: Flaw, tally: &mut Tally) {
        let measurement = syntax::measurement(line.text).unwrap_or_default();
        let is_named = |it: &Inbox| it.is_listening && it.sensor.source.measurement == measurement;
        let names_one = self.inboxes.iter().any(is_named);
        let blamed = self.inboxes.iter_mut().filter(|it| it.is_listening);
        let blamed = blamed.filter(|it| is_named(it) || !names_one).map(|it| &mut it.rejects);
        blamed.chain([&mut tally.rejected]).for_each(|rejects| rejects.add(|| line.reject(flaw)));
    }
}

impl Subscriber {
    /// The time of a line's reading, or why it can have none.
    #[inline]
    fn stamp(&self, time: Option<Timestamp>, origin: &Origin) -> Result<Timestamp, &'static str> {
        let ahead = self.source.ahead.unwrap_or(usual_ahead(true));
        let time = match time {
            None if self.kind == Kind::IntervalEnergy => {
                Err("has no time, so its energy would count twice if it were sent again")
            }
            None => Ok(origin.arrival),
            Some(time) if time > origin.arrival.shifted(ahead.nanos()) && !origin.is_estimate => {
                Err("lies in the future; check the write's `precision`, or raise `ahead`")
            }
            Some(time) => Ok(time),
        }?;
        let delay = self.interval.filter(|_| self.source.stamps_end()).map_or(0, Length::nanos);
        Ok(time.shifted(-delay).max(Timestamp::MIN.shifted(1)))
    }
}

impl Line<'_> {
    fn reject(&self, flaw: impl Display) -> Reject {
        let (number, Origin { sender, arrival, .. }) = (self.number, self.origin);
        Reject {
            place: format!("line {number} of a write from {sender} at {:.0}", arrival.to_jiff()),
            reason: format!("the line {flaw}"),
            text: self.excerpt(),
        }
    }

    fn excerpt(&self) -> String {
        let start = syntax::first_line(&self.text[..self.text.len().min(KEPT_TEXT_BYTES)]);
        String::from_utf8_lossy(start.trim_ascii_end()).into_owned()
    }
}
