//! An HTTP client for one server, which keeps its secrets.

use std::{io::Read, path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jadeflow_flow::Settings;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use ureq::{
    Agent,
    http::{HeaderName, HeaderValue, Method, Request, StatusCode, Uri},
};

use super::{Tls, secret, timeout};
use crate::feed::MAX_MESSAGE_BYTES;

/// Shorter values, such as `1` or `json`, would be hidden all over a reply.
const SHORTEST_SECRET: usize = 6;

/// The settings `url`, `headers`, `username`, `password`, `token`, `tls` and `timeout`.
#[derive(Clone)]
pub(crate) struct Web {
    /// Its path and query may be secret, as a chat webhook's are.
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// The scheme, the host and the port: all that may be shown.
    pub origin: String,
    authorization: Option<String>,
    secrets: Vec<String>,
    tls: Tls,
    timeout: Duration,
    agent: Option<Agent>,
}

pub(crate) struct Reply {
    pub status: StatusCode,
    /// With one byte more than a message may have, if it is too long.
    pub body: Vec<u8>,
}

impl Web {
    /// A `token` is sent under the name of this `scheme`.
    pub fn read(settings: &mut Settings<'_>, folder: &Path, scheme: &str) -> Option<Self> {
        settings.require("url");
        let [url, username, password, token] =
            ["url", "username", "password", "token"].map(|key| secret(settings, key));
        let (headers, tls) = (headers(settings), Tls::read(settings, folder));
        let timeout = timeout(settings, Duration::from_secs(5));
        let basic = username.as_ref().map(|name| {
            BASE64_STANDARD.encode(format!("{name}:{}", password.as_deref().unwrap_or_default()))
        });
        match (&username, &password, &token) {
            (Some(_), _, Some(_)) => {
                settings.refuse("token", "give this or a `username`, not both")
            }
            (None, Some(_), _) => settings.refuse("password", "this needs a `username`"),
            (.., Some(token)) if HeaderValue::from_str(token).is_err() => {
                settings.refuse("token", "must be one line of text")
            }
            _ => {}
        }
        let authorization = (basic.as_ref().map(|basic| format!("Basic {basic}")))
            .or(token.as_ref().map(|token| format!("{scheme} {token}")));
        let url = url?;
        let origin = settings.check("url", origin_of(&url))?;
        if settings.has("tls") && !origin.starts_with("https") {
            settings.refuse("tls", "this needs a `url` that begins with https://");
        }
        let in_url = url[origin.len()..].split(['/', '?', '&', '=']);
        let in_url = in_url.flat_map(|it| [it.into(), percent_decode_str(it).decode_utf8_lossy()]);
        let in_headers = headers.iter().flat_map(|(_, value)| value.split(' ')).map(Into::into);
        let guessed = in_url.chain(in_headers).filter(|text| text.len() >= SHORTEST_SECRET);
        let stated = [password, token, basic].into_iter().flatten().filter(|it| !it.is_empty());
        let secrets = stated.chain(guessed.map(String::from)).collect();
        Some(Self { url, headers, origin, authorization, secrets, tls, timeout, agent: None })
    }

    /// Sends a GET, or a POST if there is a body. Redirects are not followed, since they would pass
    /// the secrets on.
    pub fn send(
        &mut self,
        url: &str,
        headers: &[(String, String)],
        body: Option<&[u8]>,
    ) -> Result<Reply, String> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request = Request::builder().method(method).uri(url);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let agent = self.agent.take().map_or_else(|| self.new_agent(), Ok)?;
        let exchange = || {
            let response = match body {
                Some(body) => agent.run(request.body(body)?)?,
                None => agent.run(request.body(())?)?,
            };
            let (status, mut body) = (response.status(), Vec::new());
            let reader = response.into_body().into_reader();
            reader.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut body)?;
            Ok::<_, ureq::Error>(Reply { status, body })
        };
        let reply = exchange().map_err(|cause| match cause {
            ureq::Error::Timeout(_) => format!("no reply within {:?}", self.timeout),
            ureq::Error::Io(cause) => cause.to_string(),
            other => self.hide(&other.to_string()),
        });
        self.agent = reply.is_ok().then_some(agent);
        reply.map_err(|cause| format!("cannot reach {}: {cause}", self.origin))
    }

    /// Says what was wrong with a reply, without its body.
    pub fn describe(&self, reply: &Reply) -> String {
        let advice =
            if reply.status.is_redirection() { "; give the URL that it leads to" } else { "" };
        format!("{} answered {}{advice}", self.origin, reply.status)
    }

    /// Blanks out the secrets that a server has repeated.
    pub fn hide(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    fn new_agent(&self) -> Result<Agent, String> {
        let mut config = Agent::config_builder()
            .timeout_global(Some(self.timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .user_agent(concat!("jadeflow/", env!("CARGO_PKG_VERSION")));
        if self.origin.starts_with("https") {
            config = config.tls_config(self.tls.for_http()?);
        }
        Ok(config.build().new_agent())
    }
}

fn origin_of(url: &str) -> Result<String, &'static str> {
    const FORM: &str = "expected a URL such as http://HOST:PORT/PATH, with no blank in it";
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://")).ok_or(FORM)?;
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let origin = &url[..url.len() - rest.len() + authority.len()];
    let is_sound = |uri: Uri| uri.port().is_some() || uri.host() == Some(authority);
    if authority.contains('@') {
        Err("give the `username` and the `password` as settings of their own")
    } else if authority.contains('{') {
        Err("a column may stand in the path or the query, but not in the host")
    } else if !origin.parse().is_ok_and(is_sound) || url.contains(|c: char| !c.is_ascii_graphic()) {
        Err(FORM)
    } else {
        Ok(origin.to_owned())
    }
}

fn headers(settings: &mut Settings<'_>) -> Vec<(String, String)> {
    let header = |(name, value): (String, Value)| {
        let name = HeaderName::try_from(name).ok()?.to_string();
        Some((name, value.as_str().filter(|it| HeaderValue::from_str(it).is_ok())?.to_owned()))
    };
    let headers = match settings.optional("headers") {
        None => Some(Vec::new()),
        Some(Value::Object(table)) => table.into_iter().map(header).collect(),
        Some(_) => None,
    };
    let form = "expected a table such as { X-Api-Key = \"${KEY}\" }, with one line of text in each";
    settings.check("headers", headers.ok_or(form)).unwrap_or_default()
}
