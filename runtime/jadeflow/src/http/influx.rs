//! The paths by which InfluxDB's clients write, of both its versions.

use std::{borrow::Cow, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{ConnectInfo, Request, State},
    http::{
        HeaderName, StatusCode,
        header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER},
        request::Parts,
    },
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use jadeflow_connectors::influx::Tally;
use jadeflow_fleet::{Gateway, Write, WriteError};
use jadeflow_topology::Token;
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// The bytes that all bodies together may take, while they arrive and while they wait.
const ROOM_BYTES: usize = 4 * Gateway::MAX_BODY_BYTES;
const BODY_TIME: Duration = Duration::from_secs(60);
/// The last release of InfluxDB 1, which has both paths too. Clients look for one.
const VERSION: &str = "1.8.10";

struct Endpoint {
    gateway: Gateway,
    token: Option<Token>,
    room: Arc<Semaphore>,
}

struct Failure(StatusCode, String);

pub(super) fn routes(gateway: Gateway, token: Option<Token>) -> Router {
    let health = async || json_reply(json!({ "name": "jadeflow", "status": "pass", "checks": [] }));
    let versioned = async |response: Response| ([("x-influxdb-version", VERSION)], response);
    Router::new()
        .route("/write", post(write))
        .route("/api/v2/write", post(write))
        .route("/query", get(query).post(query))
        .route("/ping", get(StatusCode::NO_CONTENT))
        .route("/health", get(health))
        .layer(map_response(versioned))
        .with_state(Arc::new(Endpoint { gateway, token, room: Semaphore::new(ROOM_BYTES).into() }))
}

async fn write(
    State(endpoint): State<Arc<Endpoint>>,
    ConnectInfo(sender): ConnectInfo<SocketAddr>,
    request: Request,
) -> Result<StatusCode, Failure> {
    let (head, body) = request.into_parts();
    endpoint.admit(&head)?;
    let precision = parameter(&head, "precision").unwrap_or_default().parse().map_err(invalid)?;
    let is_gzip = match &*header(&head, CONTENT_ENCODING).unwrap_or_default().to_lowercase() {
        "" | "identity" => false,
        "gzip" | "x-gzip" => true,
        other => {
            let cause = format!("the encoding {other:?} is not known; use gzip or none");
            return Err(Failure(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
        }
    };
    let database = parameter(&head, "db").or_else(|| parameter(&head, "bucket"));
    let (database, sender) = (database.unwrap_or_default().into(), sender.ip().to_string());
    let (body, room) = endpoint.receive(body).await?;
    let write = Write { body, is_gzip, sender, database, precision, room };
    verdict(endpoint.gateway.write(write).await?)
}

fn verdict(Tally { readings, rejected, first_ignored, .. }: Tally) -> Result<StatusCode, Failure> {
    let flaws = rejected.first.iter().map(|reject| {
        format!("unable to parse '{}': {} ({})", reject.text, reject.reason, reject.place)
    });
    match (rejected.count, first_ignored) {
        // It would be a lie to acknowledge a write of which nothing is kept.
        (0, Some(line)) if readings == 0 => Err(invalid(format!(
            "no sensor takes any of these lines, such as '{line}'; check the topology's sources"
        ))),
        (0, _) => Ok(StatusCode::NO_CONTENT),
        (count, _) => {
            let extent = if readings > 0 { "partial write: " } else { "" };
            Err(invalid(format!("{extent}{} dropped={count}", Vec::from_iter(flaws).join("\n"))))
        }
    }
}

/// Clients create their database before they write. None is needed, so that always succeeds.
async fn query(
    State(endpoint): State<Arc<Endpoint>>,
    request: Request,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    endpoint.admit(&head)?;
    let (form, _room) = endpoint.receive(body).await?;
    let statement = parameter(&head, "q").or_else(|| field(&form, "q")).unwrap_or_default();
    match statement.trim_start().to_uppercase().starts_with("CREATE DATABASE ") {
        true => Ok(json_reply(json!({ "results": [{ "statement_id": 0 }] }))),
        false => Err(invalid("InfluxQL is not understood; ask with `jadeflow query`".to_owned())),
    }
}

impl Endpoint {
    fn admit(&self, head: &Parts) -> Result<(), Failure> {
        let Some(token) = &self.token else { return Ok(()) };
        let credentials = header(head, AUTHORIZATION).and_then(|value| value.split_once(' '));
        let offered = match credentials {
            Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => {
                BASE64_STANDARD.decode(pair.trim()).ok().and_then(|it| String::from_utf8(it).ok())
            }
            other => other.map(|(_, token)| token.trim().to_owned()),
        };
        // Version 1 puts a user's name before the token, and any will do.
        let password = offered.as_deref().and_then(|pair| Some(pair.split_once(':')?.1));
        let in_address = parameter(head, "p");
        let mut offers =
            [offered.as_deref(), password, in_address.as_deref()].into_iter().flatten();
        match offers.any(|offer| token.is(offer)) {
            true => Ok(()),
            false => Err(Failure(StatusCode::UNAUTHORIZED, "the token is missing or wrong".into())),
        }
    }

    async fn receive(&self, body: Body) -> Result<(Vec<u8>, OwnedSemaphorePermit), WriteError> {
        let unavailable = |cause: &str| WriteError::Unavailable(cause.to_owned());
        let reserve = |bytes: usize| {
            let permit = self.room.clone().try_acquire_many_owned(bytes as u32);
            permit.map_err(|_| unavailable("too many writes are in flight"))
        };
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > Gateway::MAX_BODY_BYTES {
            return Err(WriteError::TooLarge);
        }
        // Each takes some room however small it is, which bounds their number too.
        let mut room = reserve(announced.max(ROOM_BYTES / Gateway::MAX_WRITES))?;
        let (mut bytes, mut chunks) = (Vec::with_capacity(announced), body.into_data_stream());
        let arrival = async {
            while let Some(chunk) = chunks.next().await {
                bytes.extend_from_slice(&chunk.map_err(|_| unavailable("the body broke off"))?);
                if bytes.len() > Gateway::MAX_BODY_BYTES {
                    return Err(WriteError::TooLarge);
                }
                room.merge(reserve(bytes.len().saturating_sub(room.num_permits()))?);
            }
            Ok(())
        };
        timeout(BODY_TIME, arrival)
            .await
            .map_err(|_| unavailable("the body came too slowly"))??;
        Ok((bytes, room))
    }
}

impl From<WriteError> for Failure {
    fn from(error: WriteError) -> Self {
        let status = match error {
            // Telegraf discards a batch at any 4xx, even 429.
            WriteError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            WriteError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            WriteError::NotGzip(_) => StatusCode::BAD_REQUEST,
        };
        Self(status, error.to_string())
    }
}

/// Version 1's clients read `error`, and version 2's `code` and `message`.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(status, message) = self;
        let code = match status {
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::PAYLOAD_TOO_LARGE => "request too large",
            StatusCode::SERVICE_UNAVAILABLE => "unavailable",
            _ => "invalid",
        };
        let retry = status.is_server_error().then_some([(RETRY_AFTER, "1")]);
        let reply = json_reply(json!({ "code": code, "message": message, "error": message }));
        (status, retry, reply).into_response()
    }
}

fn invalid(cause: String) -> Failure {
    Failure(StatusCode::BAD_REQUEST, cause)
}

fn json_reply(value: Value) -> Response {
    ([(CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}

fn header(head: &Parts, name: HeaderName) -> Option<&str> {
    str::from_utf8(head.headers.get(name)?.as_bytes()).ok()
}

fn parameter<'a>(head: &'a Parts, name: &str) -> Option<Cow<'a, str>> {
    field(head.uri.query()?.as_bytes(), name)
}

fn field<'a>(form: &'a [u8], name: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value)
}
