//! The sink `mqtt`, which publishes each row with QoS 1.

use std::{collections::HashMap, path::Path, time::Instant};

use jadeflow_flow::{Appender, Batch, Error, OpenSink, Position, Schema, Settings};
use mqtt_protocol_core::mqtt::result_code::{
    MqttError,
    PubackReasonCode::{NotAuthorized, PayloadFormatInvalid, TopicNameInvalid},
};

use super::{
    broker::Broker,
    client::{Client, Fault, KEEP_ALIVE, News},
};
use crate::{
    template::{Place, Template},
    writer::json_lines,
};

const INVALID: &str = "it refuses the message as invalid or too large";
const FORBIDDEN: &str = "it does not allow the message's topic";

/// A topic and a payload.
type Message = (String, String);

pub(crate) struct MqttSink {
    broker: Broker,
    topic: String,
    payload: Option<String>,
    retains: bool,
}

struct Publisher {
    broker: Broker,
    topic: Template,
    /// With none, a row is sent as a JSON object.
    payload: Option<Template>,
    retains: bool,
    schema: Schema,
    /// With when it was last used. Nothing keeps it alive between rows.
    client: Option<(Client, Instant)>,
    /// Those that went out beside one that was refused. They will be offered again, and are then skipped.
    taken: Vec<Message>,
}

impl MqttSink {
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        let (topic, payload) = (settings.required::<String>("topic"), settings.optional("payload"));
        let retains = settings.optional("retain").unwrap_or_default();
        let is_wrong = |c: char| c.is_control() || "+#".contains(c);
        if topic.as_ref().is_some_and(|topic| topic.is_empty() || topic.contains(is_wrong)) {
            settings.refuse("topic", "a topic to publish to is one line of text, with no + or #");
        }
        Some(Self { broker: Broker::read(settings, folder)?, topic: topic?, payload, retains })
    }
}

impl OpenSink for MqttSink {
    fn open_appender(
        &self,
        schema: &Schema,
        _: Option<&Position>,
    ) -> Result<Box<dyn Appender>, Error> {
        let template = |key, text, place| {
            Template::new(text, place, schema).map_err(|cause| Error::at(&[key], cause))
        };
        let payload = self.payload.as_ref().map(|text| template("payload", text, Place::Plain));
        Ok(Box::new(Publisher {
            broker: self.broker.clone(),
            topic: template("topic", &self.topic, Place::Topic)?,
            payload: payload.transpose()?,
            retains: self.retains,
            schema: schema.clone(),
            client: None,
            taken: Vec::new(),
        }))
    }
}

impl Appender for Publisher {
    fn append(&mut self, batches: &[Batch]) -> Result<Position, Error> {
        let mut messages = Vec::new();
        for batch in batches {
            let payloads = match &self.payload {
                Some(payload) => (0..batch.len()).map(|row| payload.fill(batch, row)).collect(),
                None => json_lines(&self.schema, batch)?,
            };
            messages.extend(
                (0..).map(|row| self.topic.fill(batch, row)).take(batch.len()).zip(payloads),
            );
        }
        // Brokers hang up on these.
        let is_wrong = |topic: &str| !(1..=usize::from(u16::MAX)).contains(&topic.len());
        if messages.iter().any(|(topic, _)| is_wrong(topic)) {
            return Err(Error::Input("its topic is empty, or over 65,535 bytes".to_owned()));
        }
        match self.publish(messages).map_err(|fault| self.broker.failure(fault))? {
            None => Ok(Position::default()),
            Some(reason) => Err(Error::Input(self.broker.failure(reason).to_string())),
        }
    }

    fn rows_at_once(&self) -> usize {
        1000
    }
}

impl Publisher {
    /// Returns why the broker has refused any of them for good.
    fn publish(&mut self, messages: Vec<Message>) -> Result<Option<&'static str>, Fault> {
        let mut was_taken = |message: &Message| {
            let found = self.taken.iter().position(|taken| taken == message);
            found.map(|at| self.taken.remove(at)).is_some()
        };
        let (mut taken, unsent): (Vec<_>, Vec<_>) = messages.into_iter().partition(&mut was_taken);
        if unsent.is_empty() {
            return Ok(None);
        }
        let mut client = match self.client.take().filter(|(_, used)| used.elapsed() < KEEP_ALIVE) {
            Some((client, _)) => client,
            None => {
                let id = format!("jadeflow{:015x}", rand::random::<u64>() >> 4);
                Client::connect(&self.broker, &id, false)?
            }
        };
        let (mut unsent, mut in_flight, mut refusal) = (unsent.into_iter(), HashMap::new(), None);
        loop {
            while client.has_room()
                && let Some(message) = unsent.next()
            {
                match client.publish(&message.0, message.1.as_bytes(), self.retains) {
                    Err(Fault::Protocol(MqttError::PacketTooLarge)) => refusal = Some(INVALID),
                    id => _ = in_flight.insert(id?, message),
                }
            }
            if in_flight.is_empty() {
                break;
            }
            for news in client.poll()? {
                let News::Published(id, reason) = news else { continue };
                match (in_flight.remove(&id), reason) {
                    (message, None) => taken.extend(message),
                    (_, Some(TopicNameInvalid | PayloadFormatInvalid)) => refusal = Some(INVALID),
                    (_, Some(NotAuthorized)) if !self.topic.is_constant() => {
                        refusal = Some(FORBIDDEN)
                    }
                    (_, Some(why)) => return Err(Fault::Refusal("a message", format!("{why:?}"))),
                }
            }
        }
        self.client = Some((client, Instant::now()));
        self.taken.extend(refusal.map_or(Vec::new(), |_| taken));
        Ok(refusal)
    }
}
