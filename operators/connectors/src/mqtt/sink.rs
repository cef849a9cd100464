//! The sink `mqtt`, which publishes each row with QoS 1.

use std::{path::Path, time::Instant};

use jadeflow_flow::{Appender, Batch, Error, OpenSink, Position, Schema, Settings};

use super::{
    broker::Broker,
    client::{Client, Fault, KEEP_ALIVE, News},
};
use crate::{
    template::{Place, Template},
    writer::json_lines,
};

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
        match self.publish(&messages) {
            Ok(()) => Ok(Position::default()),
            Err(fault @ Fault::BadMessage(_)) => {
                Err(Error::Input(self.broker.failure(fault).to_string()))
            }
            Err(fault) => Err(self.broker.failure(fault)),
        }
    }

    fn rows_at_once(&self) -> usize {
        1000
    }
}

impl Publisher {
    fn publish(&mut self, messages: &[(String, String)]) -> Result<(), Fault> {
        if messages.is_empty() {
            return Ok(());
        }
        let mut client = match self.client.take().filter(|(_, used)| used.elapsed() < KEEP_ALIVE) {
            Some((client, _)) => client,
            None => {
                let id = format!("jadeflow{:015x}", rand::random::<u64>() >> 4);
                Client::connect(&self.broker, &id, false)?
            }
        };
        let (mut unsent, mut unanswered) = (messages.iter(), messages.len());
        while unanswered > 0 {
            while client.has_room()
                && let Some((topic, payload)) = unsent.next()
            {
                client.publish(topic, payload.as_bytes(), self.retains)?;
            }
            let answers = client.poll()?.iter().filter(|it| matches!(it, News::Published)).count();
            unanswered = unanswered.saturating_sub(answers);
        }
        self.client = Some((client, Instant::now()));
        Ok(())
    }
}
