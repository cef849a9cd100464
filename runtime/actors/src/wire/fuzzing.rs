//! What the fuzz targets check of frames and payloads.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    codec,
    frame::{self, Packet, Request, Response},
};

/// Reads a stream as frames of every kind, and hands each payload to `take`.
pub fn read_frames(stream: &[u8], mut take: impl FnMut(&[u8])) {
    let mut start = 0;
    while let Ok(Some(body)) = frame::body_at(stream, start) {
        assert_eq!(frame::body_at(&stream[..body.end - 1], start), Ok(None));
        if let Some((request, end)) = frame::request_at(stream, start) {
            assert_eq!(end, body.end);
            _ = (request.to_string(), request.withdrawn());
            take(request.payload);
        }
        start = body.end;
        let body = &stream[body];
        let (request, response, packet) =
            (Request::parse(body), Response::parse(body), Packet::parse(body));
        let kinds = [request.is_ok(), response.is_ok(), packet.is_ok()];
        assert!(kinds.into_iter().filter(|is_it| *is_it).count() <= 1);

        let mut again = Vec::new();
        match response {
            Ok(Response::Answer { outcome: Ok(payload), .. }) => take(payload),
            Ok(Response::Answer { ask, outcome: Err(failure) }) => {
                frame::write_failure(&mut again, ask, failure)
            }
            Ok(Response::Credit { lane, actor, bytes }) => {
                frame::write_credit(&mut again, lane, actor, bytes)
            }
            Ok(Response::Progress { direction, bytes }) => {
                frame::write_progress(&mut again, direction, bytes)
            }
            Err(_) => packet.iter().for_each(|packet| packet.write(&mut again)),
        }
        if let Ok(Some(written)) = frame::body_at(&again, 0) {
            assert!(body.starts_with(&again[written]));
        }
    }
}

/// Decodes a payload, and checks that the value can be passed on unchanged.
pub fn decode<T: Serialize + DeserializeOwned>(payload: &[u8]) -> Option<T> {
    let encode = |value: &T| {
        let mut bytes = Vec::new();
        codec::encode(value, &mut bytes, usize::MAX).expect("what came can be sent");
        bytes
    };
    let value = codec::decode(payload).ok()?;
    let sent = encode(&value);
    assert_eq!(encode(&codec::decode(&sent).expect("what is sent can be read")), sent);
    Some(value)
}
