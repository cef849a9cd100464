//! The feed `mqtt`. A message is acknowledged only once its readings are on the disk.

use std::time::Duration;

use jadeflow_flow::{Error, Settings};
use mqtt_protocol_core::mqtt::common::ArcPayload;
use twox_hash::XxHash64;

use super::{
    broker::Broker,
    client::{Client, News},
    topic::Filter,
};
use crate::feed::{Feed, FeedSite, Inbox, Layout, Message, OpenFeed, Pick, Shape};

#[derive(Clone)]
pub(crate) struct MqttFeed {
    broker: Broker,
    client_id: String,
    topic: Option<Filter>,
    layout: Layout,
    sensors: Vec<(Filter, Pick)>,
}

struct Subscription {
    feed: MqttFeed,
    client: Client,
    /// Of the messages that have been polled but not acknowledged, in order.
    receipts: Vec<u16>,
    /// The last message's topic and payload, and the tags of its copies so far.
    last: (String, ArcPayload, Vec<u32>),
}

impl MqttFeed {
    pub fn read(settings: &mut Settings<'_>, site: &FeedSite<'_>) -> Option<Self> {
        let (topic, layout) = (settings.optional("topic"), Layout::read(settings, site.zone));
        let client_id = settings.optional("client_id").unwrap_or_else(|| site.id.clone());
        if client_id.is_empty() {
            settings.refuse("client_id", "must not be empty");
        }
        let broker = Broker::read(settings, site.folder)?;
        Some(Self { broker, client_id, topic, layout, sensors: Vec::new() })
    }
}

impl OpenFeed for MqttFeed {
    fn add_sensor(&mut self, settings: &mut Settings<'_>) -> Option<Shape> {
        if self.topic.is_none() {
            settings.require("topic");
        }
        let filter: Option<Filter> = settings.optional("topic").or(self.topic.clone());
        let pick = self.layout.pick(settings, &filter.as_ref().map_or(Vec::new(), Filter::names));
        let shape = pick.shape();
        self.sensors.push((filter?, pick));
        Some(shape)
    }

    /// It subscribes at each connection, since the broker may have forgotten it.
    fn open(&self) -> Result<Box<dyn Feed>, Error> {
        let mut widest = Vec::<&Filter>::new();
        for (filter, _) in &self.sensors {
            if !widest.iter().any(|wider| wider.covers(filter)) {
                widest.retain(|narrower| !filter.covers(narrower));
                widest.push(filter);
            }
        }
        let failure = |fault| self.broker.failure(fault);
        let mut client = Client::connect(&self.broker, &self.client_id, true).map_err(failure)?;
        for filter in widest.into_iter().map(Filter::plain) {
            // A tag has 28 bits, and is never 0.
            let tag = (XxHash64::oneshot(0, filter.as_bytes()) >> 36) as u32 | 1;
            client.subscribe(&filter, tag).map_err(failure)?;
        }
        let (receipts, last) = Default::default();
        Ok(Box::new(Subscription { feed: self.clone(), client, receipts, last }))
    }

    fn claim(&self) -> Option<String> {
        Some(format!("the client id {:?} at {}", self.client_id, self.broker.address))
    }
}

impl Feed for Subscription {
    fn poll(&mut self, inboxes: &mut [Inbox]) -> Result<Duration, Error> {
        for news in self.client.poll().map_err(|fault| self.feed.broker.failure(fault))? {
            match news {
                News::Subscribed => inboxes.iter_mut().for_each(|inbox| inbox.report(Ok(()))),
                News::Message { topic, payload, is_retained, receipt, tags } => {
                    self.receipts.extend(receipt);
                    // A broker may send a copy for each subscription that matches, such as one from
                    // before the topology changed. A message that is published twice has the same tags.
                    let (last_topic, last_payload, seen) = &mut self.last;
                    let is_alike =
                        *last_topic == topic && last_payload.as_slice() == payload.as_slice();
                    if is_alike && !tags.is_empty() && !tags.iter().any(|tag| seen.contains(tag)) {
                        seen.extend(tags);
                        continue;
                    }
                    // A retained message comes again at each subscription, however old it is.
                    let arrival = inboxes.first().filter(|_| !is_retained).map(Inbox::now);
                    let message = Message::new(&topic, payload.as_slice(), arrival);
                    for ((filter, pick), inbox) in self.feed.sensors.iter_mut().zip(&mut *inboxes) {
                        filter.matches(&topic).inspect(|labels| pick.read(&message, labels, inbox));
                    }
                    self.last = (topic, payload, tags);
                }
                News::Connected { .. } | News::Published(..) => {}
            }
        }
        Ok(Duration::ZERO)
    }

    fn awaits_commit(&self) -> bool {
        !self.receipts.is_empty()
    }

    fn acknowledge(&mut self) -> Result<(), Error> {
        let sent = self.client.acknowledge(self.receipts.drain(..));
        sent.map_err(|fault| self.feed.broker.failure(fault))
    }
}
