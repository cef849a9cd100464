//! What connectors that reach other machines share.

mod tls;
mod web;

use std::{
    io::{self, ErrorKind},
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

use jadeflow_flow::{Length, Settings};
use serde_json::Value;
pub(crate) use tls::Tls;
use ureq::http::Uri;
pub(crate) use web::{Reply, Web};

/// The longest that a poll waits for news, so that a host can stop promptly.
pub(crate) const GLANCE: Duration = Duration::from_millis(100);

/// A server's host and port, which may be shown.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `[SCHEME://]HOST[:PORT]`. The first of the `schemes` is the default, and each has its
    /// usual port. Returns the scheme too. No error repeats the text, which may hold a password.
    pub fn parse(
        text: &str,
        schemes: &[(&'static str, u16)],
    ) -> Result<(Self, &'static str), String> {
        let (name, rest) = text.split_once("://").unwrap_or((schemes[0].0, text));
        let forms = schemes.iter().map(|(name, port)| format!("{name}://HOST:{port}"));
        let wrong = || format!("expected {}", Vec::from_iter(forms.clone()).join(" or "));
        let (scheme, usual_port) = schemes.iter().find(|it| it.0 == name).ok_or_else(wrong)?;
        if rest.contains('@') {
            return Err(
                "give the `username` and the `password` as settings of their own".to_owned()
            );
        }
        let uri: Uri = rest.trim_end_matches('/').parse().map_err(|_| wrong())?;
        let host = uri.host().filter(|host| !host.is_empty()).ok_or_else(wrong)?;
        let has_port = rest.trim_end_matches('/').len() > host.len();
        let port = if has_port { uri.port_u16().ok_or_else(wrong)? } else { *usual_port };
        Ok((Self { host: host.trim_matches(['[', ']']).to_owned(), port }, scheme))
    }

    pub fn connect(&self, timeout: Duration) -> io::Result<TcpStream> {
        let mut outcome = Err(ErrorKind::NotFound.into());
        for address in (&*self.host, self.port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(timeout)).map(|()| stream)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A setting whose value no mistake may repeat.
pub(crate) fn secret(settings: &mut Settings<'_>, key: &'static str) -> Option<String> {
    match settings.optional(key)? {
        Value::String(text) => Some(text),
        _ => settings.check(key, Err("expected text in quotes")),
    }
}

/// Reads `timeout`.
pub(crate) fn timeout(settings: &mut Settings<'_>, usual: Duration) -> Duration {
    let timeout = settings.optional("timeout").map(Length::positive);
    timeout.and_then(|timeout| settings.check("timeout", timeout)).map_or(usual, Duration::from)
}

/// What a read gave, which is nothing if its time ran out. The end of the stream is an error.
pub(crate) fn bytes_read(outcome: io::Result<usize>) -> io::Result<usize> {
    use ErrorKind::{Interrupted, TimedOut, UnexpectedEof, WouldBlock};
    match outcome {
        Ok(0) => Err(io::Error::new(UnexpectedEof, "it has closed the connection")),
        Err(error) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => Ok(0),
        other => other,
    }
}
