//! How to reach a broker.

use std::{
    io::{self, Read, Write},
    path::Path,
    time::Duration,
};

use jadeflow_flow::{Error, Settings};
use mqtt_protocol_core::mqtt::Version;
use rustls::{ClientConnection, StreamOwned};
use serde_json::Value;

use crate::net::{self, Address, GLANCE, Tls};

/// The settings `broker`, `username`, `password`, `tls`, `version` and `timeout`.
#[derive(Clone)]
pub(super) struct Broker {
    pub address: Address,
    pub username: Option<String>,
    pub password: Option<String>,
    /// With none, the newest that the broker has.
    pub version: Option<Version>,
    pub timeout: Duration,
    tls: Option<Tls>,
}

pub(super) trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

impl Broker {
    pub fn read(settings: &mut Settings<'_>, folder: &Path) -> Option<Self> {
        settings.require("broker");
        let [url, username, password] =
            ["broker", "username", "password"].map(|key| net::secret(settings, key));
        if username.is_none() && password.is_some() && !settings.has("username") {
            settings.refuse("password", "this needs a `username`");
        }
        let version = settings.optional("version").and_then(|version: Value| {
            let known = match version.to_string().trim_matches('"') {
                "5" | "5.0" => Ok(Version::V5_0),
                "3.1.1" => Ok(Version::V3_1_1),
                _ => Err("expected \"5\" or \"3.1.1\""),
            };
            settings.check("version", known)
        });
        let tls = Tls::read(settings, folder);
        let timeout = net::timeout(settings, Duration::from_secs(5));
        let parsed = Address::parse(&url?, &[("mqtt", 1883), ("mqtts", 8883)]);
        let (address, scheme) = settings.check("broker", parsed)?;
        if settings.has("tls") && scheme != "mqtts" {
            settings.refuse("tls", "this needs a `broker` that begins with mqtts://");
        }
        let tls = (scheme == "mqtts").then_some(tls);
        Some(Self { address, username, password, version, timeout, tls })
    }

    pub fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let mut socket = self.address.connect(self.timeout)?;
        socket.set_read_timeout(Some(GLANCE))?;
        let Some(tls) = &self.tls else { return Ok(Box::new(socket)) };
        let name = self.address.host.clone().try_into().map_err(io::Error::other)?;
        let config = tls.for_sockets().map_err(io::Error::other)?;
        let mut session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        socket.set_read_timeout(Some(self.timeout))?;
        session.complete_io(&mut socket).map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => io::Error::other("it does not answer TLS"),
            _ => cause,
        })?;
        socket.set_read_timeout(Some(GLANCE))?;
        Ok(Box::new(StreamOwned::new(session, socket)))
    }

    pub fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Failed(format!("broker {}: {cause}", self.address))
    }
}
