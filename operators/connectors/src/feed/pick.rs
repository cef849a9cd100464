//! Finds one sensor's readings in messages.

use std::{borrow::Cow, slice};

use jadeflow_flow::{Length, Settings, Timestamp, Zone, usual_ahead};
use jiter::JsonValue;

use super::{
    Inbox, Message, Shape,
    message::{number, text},
    path::JsonPath,
};
use crate::file::{EpochUnit, StampParser, WallClock};

/// Where messages keep their records, times and keys. A sensor may overrule its feed's.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    records: JsonPath,
    time: Option<JsonPath>,
    key: Option<Vec<String>>,
    zone: Zone,
    epoch: Option<EpochUnit>,
}

/// What one sensor takes from messages.
#[derive(Debug, Clone)]
pub struct Pick {
    layout: Layout,
    value: JsonPath,
    key: Vec<KeyPart>,
    has_given_any: bool,
}

#[derive(Debug, Clone)]
enum KeyPart {
    /// One of the labels that come with each message, such as a topic's segments.
    Label(usize),
    Field(JsonPath),
}

impl Layout {
    /// Reads `records`, `time`, `key`, `tz` and `epoch`. `zone` is the site's clock.
    pub fn read(settings: &mut Settings<'_>, zone: &Zone) -> Self {
        Self { zone: zone.clone(), ..Self::default() }.overruled_by(settings)
    }

    /// Reads a sensor's `value`, and what it overrules. Its messages come with `labels` of these names.
    pub fn pick(&self, settings: &mut Settings<'_>, labels: &[&str]) -> Pick {
        let layout = self.clone().overruled_by(settings);
        let part = |name: &String| match labels.iter().position(|label| label == name) {
            Some(label) => KeyPart::Label(label),
            None => KeyPart::Field(name.clone().into()),
        };
        let key = match &layout.key {
            Some(names) => names.iter().map(part).collect(),
            None => (0..labels.len()).map(KeyPart::Label).collect(),
        };
        let value = settings.optional("value").unwrap_or_default();
        Pick { layout, value, key, has_given_any: false }
    }

    fn overruled_by(self, settings: &mut Settings<'_>) -> Self {
        Self {
            records: settings.optional("records").unwrap_or(self.records),
            time: settings.optional("time").or(self.time),
            key: settings.list("key").or(self.key),
            zone: settings.optional("tz").unwrap_or(self.zone),
            epoch: settings.optional("epoch").or(self.epoch),
        }
    }
}

impl Pick {
    /// What its readings are like.
    pub fn shape(&self) -> Shape {
        let has_wildcard = self.value.has_wildcard() || self.layout.records.has_wildcard();
        Shape {
            is_keyed: !self.key.is_empty() || has_wildcard,
            is_stamped: self.layout.time.is_some(),
        }
    }

    /// Gives the inbox a message's readings. If any is wrong, the message is also rejected, once.
    ///
    /// Until some message has given a reading, the sensor is failing, so that a wrong setting shows.
    pub fn read(&mut self, message: &Message<'_>, labels: &[&str], inbox: &mut Inbox) {
        if message.arrival.is_some() || self.layout.time.is_some() {
            match self.try_read(message, labels, inbox) {
                Ok(()) => self.has_given_any = true,
                Err(_) if self.has_given_any => {}
                Err(why) => inbox
                    .report(Err(format!("no message so far gives a reading; of the last, {why}"))),
            }
        }
    }

    /// Likewise, but it only returns why there was no reading.
    pub(super) fn try_read(
        &self,
        message: &Message<'_>,
        labels: &[&str],
        inbox: &mut Inbox,
    ) -> Result<(), String> {
        let content = message.content.as_ref();
        let content = content.inspect_err(|why| inbox.reject(message.place, why, message.text))?;
        let (mut first_flaw, mut has_given) = (None, false);
        let mut series_so_far = foldhash::HashSet::default();
        self.layout.records.visit(content, |records, outer| {
            let records = self.spread(records);
            for record in records {
                self.value.visit(record, |value, inner| {
                    let key = self.key(record, labels, outer.iter().chain(inner));
                    let outcome = key.and_then(|key| {
                        let shares_stamp = self.layout.time.is_none() && records.len() > 1;
                        if shares_stamp && !series_so_far.insert(key.clone()) {
                            return Err("two of its records are alike; set `key` or `time`".into());
                        }
                        self.take(message, (record, value), &key, inbox)
                    });
                    has_given |= outcome.is_ok();
                    first_flaw = first_flaw.take().or(outcome.err());
                });
            }
        });
        first_flaw.iter().for_each(|why| inbox.reject(message.place, why, message.text));
        let absent = || format!("it has no value at {:?}", self.value.0);
        if has_given { Ok(()) } else { Err(first_flaw.unwrap_or_else(absent)) }
    }

    /// An array holds records, unless the value's path goes into it.
    fn spread<'a>(&self, records: &'a JsonValue<'a>) -> &'a [JsonValue<'a>] {
        let first_step = self.value.0.split('.').next().unwrap_or_default();
        let is_indexed = first_step.starts_with(['[', '*']) || first_step.parse::<usize>().is_ok();
        match records {
            JsonValue::Array(items) if !is_indexed => items,
            _ => slice::from_ref(records),
        }
    }

    fn key<'a>(
        &self,
        record: &'a JsonValue<'a>,
        labels: &[&'a str],
        wildcards: impl Iterator<Item = &'a String>,
    ) -> Result<String, String> {
        let part = |part: &KeyPart| match part {
            KeyPart::Label(label) => Ok(Cow::Borrowed(labels[*label])),
            KeyPart::Field(path) => (path.find(record).and_then(text))
                .ok_or_else(|| format!("it has no {:?} to key its series", path.0)),
        };
        let parts = self.key.iter().map(part).chain(wildcards.map(|name| Ok(name.into())));
        Ok(parts.collect::<Result<Vec<_>, _>>()?.join("/"))
    }

    fn take<'a>(
        &self,
        message: &Message<'_>,
        (record, value): (&'a JsonValue<'a>, &JsonValue<'_>),
        key: &str,
        inbox: &mut Inbox,
    ) -> Result<(), String> {
        let value = number(value).ok_or_else(|| match &self.value.0[..] {
            "" => "it is not a bare number; name one with `value`".to_owned(),
            path => format!("its {path:?} is not a number"),
        })?;
        let pushed = match (&self.layout.time, message.arrival) {
            (Some(path), _) => inbox.push(key, self.time(record, path, inbox)?, value),
            (None, Some(arrival)) => inbox.push_at(key, arrival, value),
            (None, None) => Ok(()),
        };
        Ok(pushed?)
    }

    fn time<'a>(
        &self,
        record: &'a JsonValue<'a>,
        path: &JsonPath,
        inbox: &Inbox,
    ) -> Result<Timestamp, String> {
        let stamp = path.find(record).and_then(text);
        let stamp = stamp.ok_or_else(|| format!("it has no time at {:?}", path.0))?;
        let placed = StampParser::new(None, self.layout.epoch)
            .parse(stamp.trim().as_bytes(), None)
            .and_then(|stamp| WallClock::new(&self.layout.zone, Length::default()).place(stamp));
        // In the hour that the clocks show twice, a message is from the last one that has come.
        let has_come =
            |later: &Timestamp| *later <= inbox.now().time.shifted(usual_ahead(true).nanos());
        let (earlier, later) = placed.map_err(|flaw| format!("its {:?} {flaw}", path.0))?;
        Ok(later.filter(has_come).unwrap_or(earlier))
    }
}
