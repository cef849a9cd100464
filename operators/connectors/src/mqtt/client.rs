//! One connection to a broker, in either version of the protocol.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
    time::{Duration, Instant},
};

use mqtt_protocol_core::mqtt::{
    Connection, Version,
    common::{ArcPayload, Cursor},
    connection::{Event, TimerKind},
    packet::{
        GenericPacketTrait, Packet, Property, Qos, ReceiveMaximum, SessionExpiryInterval, SubEntry,
        SubOpts, SubscriptionIdentifier, v3_1_1, v5_0,
    },
    result_code::{ConnectReturnCode, MqttError, PubackReasonCode},
    role,
};

use super::{
    broker::{Broker, Stream},
    frames::Frames,
};
use crate::net::bytes_read;

pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// For how long a broker keeps a subscriber's messages while it is away.
const SESSION_EXPIRY: Duration = Duration::from_hours(30 * 24);
const READ_BYTES: usize = 256 << 10;
/// How a broker of each version says that it does not have the one asked for.
const OTHER_VERSION: [&[u8]; 2] = [&[0x20, 2, 0, 1], &[0x20, 3, 0, 0x84, 0]];

/// Builds a packet whose two versions take the same calls.
macro_rules! packet {
    ($client:expr, $kind:ident, |$builder:ident| $calls:expr) => {
        match $client.state.get_protocol_version() {
            Version::V5_0 => {
                let $builder = v5_0::$kind::builder();
                Packet::from($calls.build()?)
            }
            _ => {
                let $builder = v3_1_1::$kind::builder();
                Packet::from($calls.build()?)
            }
        }
    };
}

pub(super) struct Client {
    state: Connection<role::Client>,
    stream: Box<dyn Stream>,
    timeout: Duration,
    frames: Frames,
    incoming: Box<[u8]>,
    outgoing: Vec<u8>,
    news: Vec<News>,
    has_tags: bool,
    ping_at: Option<Instant>,
    /// How many answers the broker owes, and since when it has been silent.
    owed: usize,
    heard: Instant,
}

pub(super) enum News {
    Connected {
        has_tags: bool,
    },
    Subscribed,
    Message {
        topic: String,
        payload: ArcPayload,
        is_retained: bool,
        receipt: Option<u16>,
        tags: Vec<u32>,
    },
    /// With the reason, if the message was refused.
    Published(u16, Option<PubackReasonCode>),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it breaks the protocol: {0:?}")]
    Protocol(MqttError),
    #[error("it does not have this version of MQTT")]
    OtherVersion,
    #[error("it is silent for {0:?}")]
    Silent(Duration),
    #[error("it refuses {0}: {1}")]
    Refusal(&'static str, String),
}

impl From<MqttError> for Fault {
    fn from(error: MqttError) -> Self {
        Self::Protocol(error)
    }
}

impl Client {
    /// A session that `lasts` is kept by the broker between connections.
    pub fn connect(broker: &Broker, id: &str, lasts: bool) -> Result<Self, Fault> {
        let attempt = |version| Self::connect_in(version, broker, id, lasts);
        match attempt(broker.version.unwrap_or(Version::V5_0)) {
            Err(Fault::OtherVersion) if broker.version.is_none() => attempt(Version::V3_1_1),
            outcome => outcome,
        }
    }

    fn connect_in(version: Version, broker: &Broker, id: &str, lasts: bool) -> Result<Self, Fault> {
        let mut client = Self {
            state: Connection::new(version),
            stream: broker.dial()?,
            timeout: broker.timeout,
            frames: Frames::default(),
            incoming: vec![0; READ_BYTES].into(),
            outgoing: Vec::new(),
            news: Vec::new(),
            has_tags: false,
            ping_at: None,
            owed: 0,
            heard: Instant::now(),
        };
        macro_rules! introduce {
            ($builder:expr) => {{
                let seconds = KEEP_ALIVE.as_secs() as u16;
                let mut builder = $builder.client_id(id)?.clean_start(!lasts).keep_alive(seconds);
                if let Some(name) = &broker.username {
                    builder = builder.user_name(name.as_str())?;
                }
                if let Some(password) = &broker.password {
                    builder = builder.password(password.as_str())?;
                }
                Packet::from(builder.build()?)
            }};
        }
        let expiry =
            SessionExpiryInterval::new(SESSION_EXPIRY.as_secs() as u32 * u32::from(lasts))?;
        // A commit acknowledges all that has come meanwhile, so the more the broker sends the better.
        let properties = vec![expiry.into(), ReceiveMaximum::new(u16::MAX)?.into()];
        client.ask(match version {
            Version::V5_0 => introduce!(v5_0::Connect::builder().props(properties)),
            _ => introduce!(v3_1_1::Connect::builder()),
        })?;
        let started = Instant::now();
        while client.news.is_empty() {
            if started.elapsed() > client.timeout {
                return Err(Fault::Silent(client.timeout));
            }
            client.exchange()?;
        }
        client.has_tags = matches!(client.news[0], News::Connected { has_tags: true });
        Ok(client)
    }

    /// Where the broker can, it marks each message with the tags of the subscriptions that it is for.
    pub fn subscribe(&mut self, filter: &str, tag: u32) -> Result<(), Fault> {
        let entries = vec![SubEntry::new(filter, SubOpts::new().set_qos(Qos::AtLeastOnce))?];
        let id = self.state.acquire_packet_id()?;
        self.ask(match self.has_tags {
            true => {
                let tagged = v5_0::Subscribe::builder()
                    .props(vec![SubscriptionIdentifier::new(tag)?.into()]);
                tagged.entries(entries).packet_id(id).build()?.into()
            }
            false => packet!(self, Subscribe, |it| it.entries(entries).packet_id(id)),
        })?;
        Ok(self.flush()?)
    }

    /// Whether the broker would take another message before it has answered the last ones.
    pub fn has_room(&self) -> bool {
        const MOST_IN_FLIGHT: usize = 1000;
        self.owed < MOST_IN_FLIGHT && self.state.get_receive_maximum_vacancy_for_send() != Some(0)
    }

    /// Returns the number that its answer will have.
    pub fn publish(&mut self, topic: &str, payload: &[u8], retains: bool) -> Result<u16, Fault> {
        let id = self.state.acquire_packet_id()?;
        self.ask(packet!(self, Publish, |it| it
            .topic_name(topic)?
            .qos(Qos::AtLeastOnce)
            .retain(retains)
            .packet_id(id)
            .payload(payload)))?;
        Ok(id)
    }

    pub fn acknowledge(&mut self, receipts: impl Iterator<Item = u16>) -> Result<(), Fault> {
        for receipt in receipts {
            self.send(packet!(self, Puback, |it| it.packet_id(receipt)))?;
        }
        Ok(self.flush()?)
    }

    /// Sends what is waiting, and returns what has come or comes within 100 ms.
    pub fn poll(&mut self) -> Result<Vec<News>, Fault> {
        if self.news.is_empty() {
            self.exchange()?;
        }
        Ok(std::mem::take(&mut self.news))
    }

    fn exchange(&mut self) -> Result<(), Fault> {
        if self.ping_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.expect_answer();
            let events = self.state.notify_timer_fired(TimerKind::PingreqSend);
            self.handle(events)?;
        }
        self.flush()?;
        let count = bytes_read(self.stream.read(&mut self.incoming))?;
        if count > 0 {
            self.heard = Instant::now();
        } else if self.owed > 0 && self.heard.elapsed() > self.timeout {
            return Err(Fault::Silent(self.timeout));
        }
        self.frames.extend(&self.incoming[..count]);
        while let Some(frame) = self.frames.next()? {
            let events = receive(&mut self.state, frame)?;
            self.handle(events)?;
        }
        Ok(())
    }

    fn ask(&mut self, packet: Packet) -> Result<(), Fault> {
        self.send(packet).map(|()| self.expect_answer())
    }

    fn expect_answer(&mut self) {
        if self.owed == 0 {
            self.heard = Instant::now();
        }
        self.owed += 1;
    }

    fn send(&mut self, packet: Packet) -> Result<(), Fault> {
        let events = self.state.send(packet);
        self.handle(events)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.outgoing))?;
        self.stream.flush()
    }

    fn handle(&mut self, events: Vec<Event>) -> Result<(), Fault> {
        for event in events {
            match event {
                Event::RequestSendPacket { packet, .. } => {
                    self.outgoing.extend(packet.to_continuous_buffer());
                }
                Event::NotifyPacketReceived(packet) => {
                    let news = interpret(packet)?;
                    let is_answer = !matches!(news, Some(News::Message { .. }));
                    self.owed = self.owed.saturating_sub(is_answer.into());
                    self.news.extend(news);
                }
                Event::RequestTimerReset { kind: TimerKind::PingreqSend, duration_ms } => {
                    self.ping_at = Some(Instant::now() + Duration::from_millis(duration_ms));
                }
                Event::NotifyError(error) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        const DISCONNECT: [u8; 2] = [0xE0, 0];
        _ = self.stream.write_all(&DISCONNECT);
    }
}

pub(super) fn receive(
    state: &mut Connection<role::Client>,
    mut frame: Cow<'_, [u8]>,
) -> Result<Vec<Event>, Fault> {
    match *frame {
        _ if OTHER_VERSION.contains(&&*frame) => return Err(Fault::OtherVersion),
        // No subscription asks for QoS 2, and `state` panics if such a message repeats the number 0.
        [kind, ..] if kind & 0xF6 == 0x34 => return Err(MqttError::ProtocolError.into()),
        // mosquitto refuses a large message with a code that a PUBACK may not have.
        [0x40, _, _, _, 0x95, ..] => {
            frame.to_mut()[4] = PubackReasonCode::PayloadFormatInvalid as u8;
        }
        _ => {}
    }
    Ok(state.recv(&mut Cursor::new(&*frame)))
}

fn interpret(packet: Packet) -> Result<Option<News>, Fault> {
    macro_rules! message {
        ($publish:expr, $tags:expr) => {
            News::Message {
                topic: $publish.topic_name().to_owned(),
                payload: $publish.payload().clone(),
                is_retained: $publish.retain(),
                receipt: $publish.packet_id(),
                tags: $tags,
            }
        };
    }
    let refusal = |what, why: &dyn std::fmt::Debug| Err(Fault::Refusal(what, format!("{why:?}")));
    Ok(Some(match packet {
        Packet::V5_0Publish(publish) => {
            let tags = publish.props().iter().filter_map(|property| match property {
                Property::SubscriptionIdentifier(tag) => Some(tag.val()),
                _ => None,
            });
            message!(publish, tags.collect())
        }
        Packet::V3_1_1Publish(publish) => message!(publish, Vec::new()),
        Packet::V5_0Connack(answer) if answer.reason_code() as u8 != 0 => {
            return refusal("the connection", &answer.reason_code());
        }
        Packet::V3_1_1Connack(answer) if answer.return_code() != ConnectReturnCode::Accepted => {
            return refusal("the connection", &answer.return_code());
        }
        Packet::V5_0Connack(answer) => {
            let denies = |it: &Property| matches!(it, Property::SubscriptionIdentifierAvailable(is) if is.val() == 0);
            News::Connected { has_tags: !answer.props().iter().any(denies) }
        }
        Packet::V3_1_1Connack(_) => News::Connected { has_tags: false },
        Packet::V5_0Suback(answer) if answer.reason_codes().iter().any(|it| it.is_failure()) => {
            return refusal("a subscription", &answer.reason_codes());
        }
        Packet::V3_1_1Suback(answer) if answer.return_codes().iter().any(|it| it.is_failure()) => {
            return refusal("a subscription", &answer.return_codes());
        }
        Packet::V5_0Suback(_) | Packet::V3_1_1Suback(_) => News::Subscribed,
        Packet::V5_0Puback(answer) => {
            News::Published(answer.packet_id(), answer.reason_code().filter(|it| it.is_failure()))
        }
        Packet::V3_1_1Puback(answer) => News::Published(answer.packet_id(), None),
        Packet::V5_0Disconnect(farewell) => {
            return farewell.reason_code().map_or(Ok(None), |why| refusal("to go on", &why));
        }
        _ => return Ok(None),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_qos_2_breaks_the_protocol() {
        let mut state = Connection::new(Version::V3_1_1);
        let mut take = |frame: &[u8]| receive(&mut state, frame.into());
        take(b"\x20\x02\0\0").unwrap();
        take(b"\x3b\x05\0\x01a\0\x01").unwrap();
        for frame in [b"\x34\x05\0\x01a\0\0", b"\x3d\x05\0\x01a\0\0"] {
            assert!(matches!(take(frame), Err(Fault::Protocol(_))));
        }
    }
}
